"""Serializers, one for each file format."""
