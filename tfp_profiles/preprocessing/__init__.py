"""Transformations and checks of frames before the fit."""
