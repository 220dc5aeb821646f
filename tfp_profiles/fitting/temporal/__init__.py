"""Smoothing, resampling and pooling along time."""
