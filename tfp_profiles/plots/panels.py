"""Matplotlib helpers."""

import numpy as np
from matplotlib.figure import Figure


def create_panels(row_count: int, column_count: int) -> tuple[Figure, np.ndarray]:
    figure = Figure((12, 3 * row_count), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False)


def escape_mathtext(text: str) -> str:
    """Matplotlib parses text between dollar signs as mathtext."""
    return text.replace("$", r"\$")
