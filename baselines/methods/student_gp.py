"""A Gaussian process for log f, with Student-t noise on the reported errors and a shorter scale at the edge.

The process is represented at closely spaced B-spline knots, so that its kernel is inverted once for all frames.
"""

import dataclasses
import functools

import numpy as np
from scipy import special

from baselines.methods import bsplines, framewise, robust
from baselines.search import build_search_grid
from tfp_profiles.data.frames import Frames

_KNOT_COUNT = 90
_CONSTANT_VARIANCE = 4.0
_JITTER = 1e-8


@dataclasses.dataclass(frozen=True)
class Settings(robust.NoiseSettings):
    """The noise, and a Matern kernel on a stretched coordinate.

    Attributes:
        length, edge_length: correlation lengths in the core and at the edge, as fractions of the range.
        edge_start: see `framewise.compute_edge_weight`.
        amplitude: standard deviation of log f.
        edge_amplitude_factor: factor on `amplitude` at the edge.
        order: the kernel's smoothness, nu.
    """

    length: float = 1.0
    edge_length: float = 0.3
    edge_start: float = 0.75
    amplitude: float = 1.0
    edge_amplitude_factor: float = 1.7
    order: float = 2.5


CHOICES = {
    "length": (0.1, 0.15, 0.22, 0.33, 0.5, 0.7, 1.0, 1.5, 2.2, 3.3),
    "edge_length": (0.03, 0.05, 0.08, 0.13, 0.2, 0.3, 0.5, 0.8, 1.3, 2.0),
    "order": (1.0, 1.5, 2.0, 2.5, 3.5, 6.0),
    "edge_start": (0.45, 0.6, 0.68, 0.75, 0.85, 0.95),
    "amplitude": build_search_grid(0.1, 10),
    "edge_amplitude_factor": build_search_grid(1, 30),
    **robust.CHOICES,
}


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return framewise.fit_quantities(frames, grid, functools.partial(_fit_points, settings or Settings()))


def _fit_points(
    settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray
) -> framewise.Curve:
    design = bsplines.build_design_matrix(points.x, _KNOT_COUNT, points.is_flux)
    prior = _build_prior_precision(settings, points.is_flux, points.center)
    coefficients, precision = robust.fit_student_t(points, settings, design, prior)
    return bsplines.evaluate_curve(
        grid, coefficients, points.is_flux, robust.invert_positive_definite(precision)
    )


@functools.lru_cache(maxsize=4)
def _build_prior_precision(settings: Settings, is_flux: bool, center: float) -> np.ndarray:
    spacing = 1 / (_KNOT_COUNT + is_flux - 3)
    knots = spacing * (np.arange(_KNOT_COUNT) - (not is_flux))
    edge = framewise.compute_edge_weight(knots, center, settings.edge_start)
    steps = spacing / (settings.length * (settings.edge_length / settings.length) ** edge)
    stretched = np.cumsum(steps) - steps[0]
    correlation = _evaluate_matern(stretched[:, None] - stretched, settings.order)
    if is_flux:
        correlation = (correlation + _evaluate_matern(stretched[:, None] + stretched, settings.order)) / 2
    amplitude = settings.amplitude * settings.edge_amplitude_factor**edge
    kernel = np.outer(amplitude, amplitude) * correlation + _CONSTANT_VARIANCE
    return robust.invert_positive_definite(kernel + _JITTER * np.eye(_KNOT_COUNT))


def _evaluate_matern(distance: np.ndarray, order: float) -> np.ndarray:
    scaled = np.sqrt(2 * order) * np.maximum(np.abs(distance), 1e-12)
    return 2 ** (1 - order) / special.gamma(order) * scaled**order * special.kv(order, scaled)
