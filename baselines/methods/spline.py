"""The robust spline: penalized cubic B-spline for log f, or for a signed f, with Student-t reweighting."""

import dataclasses
import functools

import numpy as np
from scipy import ndimage

from baselines.methods import bsplines, framewise, robust
from baselines.search import build_search_grid
from tfp_profiles.data.frames import Frames


@dataclasses.dataclass(frozen=True)
class Settings(robust.NoiseSettings):
    """The noise, and the penalty on second differences.

    Attributes:
        knot_count: number of B-spline coefficients.
        smoothing: precision of the second differences in the core, normalized to 50 knots.
        edge_factor: factor on `smoothing` at the edge.
        edge_start: see `framewise.compute_edge_weight`.
    """

    knot_count: int = 50
    smoothing: float = 3000.0
    edge_factor: float = 0.03
    edge_start: float = 0.75


CHOICES = {
    "smoothing": build_search_grid(1, 1e7),
    "edge_factor": build_search_grid(1e-7, 3),
    "edge_start": (0.3, 0.45, 0.6, 0.68, 0.75, 0.8, 0.85, 0.9, 0.95),
    **robust.CHOICES,
    "knot_count": (12, 16, 20, 25, 30, 40, 50, 65, 80, 110, 150),
}


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return framewise.fit_quantities(frames, grid, functools.partial(fit_points, settings or Settings()))


def fit_points(settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray) -> framewise.Curve:
    design = bsplines.build_design_matrix(points.x, settings.knot_count, points.is_flux)
    penalty = _build_penalty(settings, points.is_flux, points.center)
    if points.is_signed:
        median = ndimage.median_filter(points.value, settings.window, mode="mirror")
        # The floor is relative to the profile's scale, or also to the local value.
        error = np.hypot(points.error, settings.floor * (1 if settings.linear else np.hypot(median, 0.2)))
        coefficients, _ = robust.fit_linear_student_t(
            points.value, error, median, settings.dof, design, penalty
        )
        return bsplines.evaluate_linear_curve(grid, coefficients, points.is_flux)
    coefficients, _ = robust.fit_student_t(points, settings, design, penalty)
    return bsplines.evaluate_curve(grid, coefficients, points.is_flux)


@functools.lru_cache(maxsize=4)
def _build_penalty(settings: Settings, is_flux: bool, center: float) -> np.ndarray:
    differences, x = bsplines.build_second_differences(settings.knot_count, is_flux)
    edge = framewise.compute_edge_weight(x, center, settings.edge_start)
    precision = settings.smoothing * (settings.knot_count / 50) ** 3 * settings.edge_factor**edge
    return differences.T * precision @ differences
