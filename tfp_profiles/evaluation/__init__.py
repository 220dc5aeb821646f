"""Metrics, drift and the evaluation report."""
