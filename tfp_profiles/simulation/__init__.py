"""Simulated plasmas, and the instrument that measures them."""
