"""The model's adaptive residual by itself: a spline for log f with a locally inferred smoothing parameter."""

import dataclasses
import functools

import numpy as np

from baselines.methods import bsplines, framewise, robust
from baselines.search import build_search_grid
from tfp_profiles.data.frames import Frames


@dataclasses.dataclass(frozen=True)
class Settings(robust.NoiseSettings):
    """The noise, and MacKay's update of the variance of the second differences.

    Attributes:
        prior_variance: the variance that the update shrinks towards, normalized to 50 knots.
        prior_dof: the degrees of dof that `prior_variance` counts for.
        window_std: standard deviation of the Gaussian window that pools neighbors, in knots.
        edge_factor: factor on `prior_variance` at the edge.
        initial_variance: the variance in the first iteration.
        coupling: the weight of the other quantity in the pool.
        iteration_count: number of solves.
        knot_count: number of B-spline coefficients.
    """

    prior_variance: float = 1e-4
    prior_dof: float = 0.1
    window_std: float = 2.0
    edge_factor: float = 10.0
    initial_variance: float = 0.01
    coupling: float = 0.3
    iteration_count: int = 8
    knot_count: int = 50


CHOICES = {
    "prior_variance": build_search_grid(1e-7, 0.1),
    "prior_dof": build_search_grid(0.003, 3),
    "window_std": (0.5, 1.0, 1.5, 2.0, 3.0, 4.5, 7.0),
    "edge_factor": build_search_grid(1, 3000),
    "coupling": (0.0, 0.1, 0.3, 1.0),
    "knot_count": (30, 40, 50, 65, 80),
    **robust.CHOICES,
    "initial_variance": (1e-4, 1e-3, 0.01, 0.1, 1.0),
    "iteration_count": (3, 5, 8, 12),
}
_EDGE_START = 0.75


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return framewise.fit_frames(frames, grid, functools.partial(_fit_frame, settings or Settings()))


def _fit_frame(
    settings: Settings, points: dict[str, framewise.ScaledObservations], grid: np.ndarray
) -> dict[str, framewise.Curve]:
    first = next(iter(points.values()))
    differences, x = bsplines.build_second_differences(settings.knot_count, first.is_flux)
    per_knot = (50 / settings.knot_count) ** 3
    edge = framewise.compute_edge_weight(x, first.center, _EDGE_START)
    prior_variance = settings.prior_variance * per_knot * settings.edge_factor**edge
    designs = [bsplines.build_design_matrix(p.x, settings.knot_count, p.is_flux) for p in points.values()]
    pseudo_observations = [robust.PseudoObservations(p, settings) for p in points.values()]
    variance = np.full((len(points), len(x)), settings.initial_variance * per_knot)
    statistics = np.empty((2, *variance.shape))
    fits = {}
    for _ in range(settings.iteration_count):
        for i, q in enumerate(points):
            penalty = differences.T / variance[i] @ differences
            coefficients, precision = robust.solve_weighted(pseudo_observations[i], designs[i], penalty)
            pseudo_observations[i].update(designs[i] @ coefficients)
            covariance = robust.invert_positive_definite(precision)
            effective_dof = 1 - (differences @ covariance * differences).sum(axis=1) / variance[i]
            statistics[:, i] = (differences @ coefficients) ** 2, effective_dof.clip(0, 1)
            fits[q] = coefficients, covariance
        pooled = statistics @ _build_window(len(x), settings.window_std)
        squares, dof = pooled + settings.coupling * (pooled.sum(axis=1, keepdims=True) - pooled)
        variance = (squares + settings.prior_dof * prior_variance) / (dof + settings.prior_dof)
    return {
        q: bsplines.evaluate_curve(grid, mean, first.is_flux, covariance)
        for q, (mean, covariance) in fits.items()
    }


@functools.cache
def _build_window(count: int, width: float) -> np.ndarray:
    """[source, target] Gaussian window, 1 on the diagonal."""
    return np.exp(-0.5 * (np.subtract.outer(np.arange(count), np.arange(count)) / width) ** 2)
