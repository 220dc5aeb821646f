"""The paper's Huber regression (Eq. 2 and 3), on the basis of its least squares fit."""

import dataclasses
import functools

import numpy as np

from baselines.methods import framewise, least_squares, robust
from baselines.search import build_search_grid
from tfp_profiles.data.frames import Frames

_TOLERANCE = 1e-4


@dataclasses.dataclass(frozen=True)
class Settings(least_squares.Settings):
    """`delta` is where the loss turns from quadratic to linear, relative to the profile's scale."""

    delta: float = 0.03


CHOICES = {**least_squares.CHOICES, "delta": build_search_grid(0.003, 0.3)}


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return framewise.fit_quantities(frames, grid, functools.partial(_fit_points, settings or Settings()))


def _fit_points(
    settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray
) -> framewise.Curve:
    design, _ = least_squares.evaluate_basis(points.x, settings, points.is_flux)
    fitted = np.exp(robust.compute_running_median(points, 5))
    for _ in range(robust.MAX_ITERATION_COUNT):
        weight = settings.delta / np.maximum(np.abs(points.value - fitted), settings.delta)
        coefficients = least_squares.solve_ridge(design, points.value, weight, settings.ridge)
        previous, fitted = fitted, design @ coefficients
        if np.abs(fitted - previous).max() < _TOLERANCE:
            break
    return least_squares.evaluate_curve(grid, coefficients, settings, points.is_flux)
