"""Checks of the input and of the finished fit, and the refits that they call for."""
