"""A direct robust mtanh fit to the edge points of each frame, as pedestal analyses do it with SciPy."""

import dataclasses
import functools

import numpy as np
from scipy import optimize

from baselines.methods import framewise, robust
from tfp_profiles.data.frames import Frames

_MIN_POINT_COUNT = 7
_INITIAL_WIDTHS = (0.02, 0.06)
_DIFFERENCE_STEP = 1e-6


@dataclasses.dataclass(frozen=True)
class Settings:
    """
    Attributes:
        start: of the fitted window, as a fraction of the measured range.
        floor: relative error added in quadrature to the reported one.
        loss, loss_scale: `loss` and `f_scale` of `scipy.optimize.least_squares`.
    """

    start: float = 0.75
    floor: float = 0.02
    loss: str = "soft_l1"
    loss_scale: float = 2.0


CHOICES = {
    "loss": ("linear", "huber", "soft_l1", "cauchy"),
    "loss_scale": (1.0, 1.5, 2.0, 3.0),
    "floor": (0.0, 0.02, 0.05, 0.1),
    "start": (0.65, 0.7, 0.75, 0.8, 0.85),
}


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    """Also returns `q_pedestal_width`, repeated along the grid. The curves are valid in the window only."""
    return framewise.fit_quantities(frames, grid, functools.partial(_fit_points, settings or Settings()))


def evaluate_mtanh(parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
    height, width, position, offset, slope = parameters
    z = 2 * (position - x) / width
    return offset + (height - offset) / 2 * (1 + np.tanh(z)) * (1 + slope * z / 2)


def _fit_points(
    settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray
) -> framewise.Curve:
    is_edge = points.x >= settings.start
    if is_edge.sum() < _MIN_POINT_COUNT:
        return {}
    x, value = points.x[is_edge], points.value[is_edge]
    median = np.exp(robust.compute_running_median(points, 5))[is_edge]
    error = np.hypot(points.error[is_edge], settings.floor * median)
    height = np.median(median[: len(x) // 3])
    position = x[np.argmin(np.abs(median - (height + median.min()) / 2))]
    solutions = [
        optimize.least_squares(
            lambda parameters: (evaluate_mtanh(parameters, x) - value) / error,
            [height, width, position, median.min(), 0.05],
            bounds=([0, 1e-3, x[0] - 0.1, -np.inf, -1], [np.inf, 0.5, x[-1] + 0.1, np.inf, 2]),
            x_scale=[height, width, width, height, 0.3],
            loss=settings.loss,
            f_scale=settings.loss_scale,
        )
        for width in _INITIAL_WIDTHS
    ]
    best = min(solutions, key=lambda solution: solution.cost).x
    below, above = (evaluate_mtanh(best, grid + sign * _DIFFERENCE_STEP) for sign in (-1, 1))
    return {
        "": (below + above) / 2,
        "_gradient": (above - below) / (2 * _DIFFERENCE_STEP),
        "_pedestal_width": np.full(len(grid), best[1]),
    }
