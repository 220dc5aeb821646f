"""Quantities, coordinates, units and measurements. NumPy only."""
