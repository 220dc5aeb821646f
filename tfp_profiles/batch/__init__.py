"""Fitting many files: directory scan, journal and workers."""
