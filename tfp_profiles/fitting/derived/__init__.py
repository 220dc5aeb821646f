"""Quantities derived from the fitted profiles."""
