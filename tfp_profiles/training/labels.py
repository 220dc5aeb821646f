"""The profiles that the encoder is trained to reproduce, at points that resolve their steep parts."""

from collections.abc import Mapping

import numpy as np

from tfp_profiles.data.quantities import QUANTITY_REGISTRY, Link
from tfp_profiles.training.example_cache import Arrays

FINE_POINT_COUNT = 480
"""Of the even grid from which the label points are selected."""
_LABEL_POINT_COUNT = 112
_OUTSIDE_PLASMA_WEIGHT = 0.25
# Points get denser where the profile changes by its own size within 1 / _STEEP_SLOPE of the range.
_STEEP_SLOPE = 12.0
_MAX_POINT_DENSITY = 5.0


def build_labels(
    quantities: tuple[str, ...],
    position: np.ndarray,
    curves: Mapping[str, np.ndarray],
    is_outside: np.ndarray,
    elbo_weight: float = 1.0,
) -> Arrays:
    """Returns the labels of frames, under the names that a batch has.

    Args:
        position: [frame, point], an even grid.
        curves: each `q` and `q_gradient` there, and optionally `q_std`.
        is_outside: which points lie beyond the plasma.
        elbo_weight: 0 for frames that the generative model does not describe.
    """
    labels = {"position": position, "weight": np.where(is_outside, _OUTSIDE_PLASMA_WEIGHT, 1.0)}
    density, length = np.ones(position.shape), np.abs(position[:, -1:] - position[:, :1])
    for q in quantities:
        value, gradient = curves[q], curves[f"{q}_gradient"]
        is_log = QUANTITY_REGISTRY[q].link == Link.LOG
        derivative = value if is_log else 1.0
        labels |= {q: np.log(value) if is_log else value, f"{q}_slope": gradient / derivative}
        if f"{q}_std" in curves:
            labels[f"{q}_std"] = curves[f"{q}_std"] / derivative
        magnitude = np.abs(value) + 0.15 * np.abs(value).max(axis=1, keepdims=True) + 1e-30
        density = np.fmax(
            density,
            np.minimum(np.abs(gradient) * length / magnitude / _STEEP_SLOPE * 1.5, _MAX_POINT_DENSITY),
        )
    cumulative = np.cumsum(density, axis=1)
    columns = np.array(
        [np.searchsorted(row, np.linspace(row[0], row[-1], _LABEL_POINT_COUNT)) for row in cumulative], int
    )
    columns = columns.reshape(-1, _LABEL_POINT_COUNT)
    selected = {
        f"target_{name}": np.take_along_axis(array, columns, axis=1) for name, array in labels.items()
    }
    return selected | {"elbo_weight": np.full((len(position), 1), elbo_weight)}
