"""Runs a method frame by frame on normalized positions and values, and restores the units of its curves."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY, Link

MIN_POINT_COUNT = 4
DEFAULT_RELATIVE_ERROR = 0.05
"""Relative error of a point that reports none."""

Curve = dict[str, np.ndarray]
"""[point] arrays by the suffix of their result names: "", "_gradient", and perhaps the two with "_std"."""


@dataclasses.dataclass(frozen=True)
class ScaledObservations:
    """One quantity's measurements, sorted by `x`, in units that put the profile's peak near 1.

    `x` runs from 0 to 1: from the axis outwards if `is_flux`, else along the chord.
    `center` is the x of the plasma's core, roughly: 0 or 1 for a one-sided view, and else 0.5.
    """

    x: np.ndarray
    value: np.ndarray
    error: np.ndarray
    is_flux: bool
    is_signed: bool = False
    center: float = 0.0


def fit_frames(
    frames: Frames,
    grid: np.ndarray,
    method: Callable[[dict[str, ScaledObservations], np.ndarray], Mapping[str, Curve]],
) -> dict[str, np.ndarray]:
    """Calls `method(points by quantity, x of the grid)` on each frame. Too few points give NaN."""
    result = {
        q + suffix: np.full(grid.shape, np.nan) for q in frames.quantities for suffix in ("", "_gradient")
    }
    position, _ = _fold_position(frames.position, frames)
    folded_grid, slope = _fold_position(grid, frames)
    is_signed = {q: QUANTITY_REGISTRY[q].link is Link.IDENTITY for q in frames.quantities}
    # A dead charge-exchange channel reads exactly 0, which is no measurement.
    usable = {
        q: frames.usable(q) & ((q in ELECTRON_QUANTITIES) | (getattr(frames, q) != 0)) for q in is_signed
    }
    has_measurement = np.any(list(usable.values()), axis=0)
    for i in range(len(frames)):
        positive = {q: usable[q][i] & (is_signed[q] | (getattr(frames, q)[i] > 0)) for q in frames.quantities}
        present = [q for q in frames.quantities if positive[q].sum() >= MIN_POINT_COUNT]
        is_requested = np.isfinite(grid[i])
        if not present or not is_requested.any():
            continue
        measured = position[i, has_measurement[i]]
        start = 0.0 if frames.is_flux else measured.min()
        span = measured.max() - start
        if span == 0:
            continue
        order = np.argsort(position[i])
        points, scales = {}, {}
        for q in present:
            columns = order[usable[q][i, order]]
            value, error = getattr(frames, q)[i, columns], getattr(frames, f"{q}_error")[i, columns]
            sorted_values = np.sort(np.abs(value) if is_signed[q] else value[value > 0])
            scales[q] = scale = sorted_values[int(0.8 * len(sorted_values))]
            error = np.where(np.isnan(error), DEFAULT_RELATIVE_ERROR * np.hypot(value, 0.01 * scale), error)
            points[q] = ScaledObservations(
                (position[i, columns] - start) / span,
                value / scale,
                error / scale,
                frames.is_flux,
                is_signed[q],
            )
        if not frames.is_flux:
            center = _estimate_center(points)
            points = {q: dataclasses.replace(p, center=center) for q, p in points.items()}
        jacobian = slope[i, is_requested] / span
        factors = {"": 1.0, "_std": 1.0, "_gradient": jacobian, "_gradient_std": np.abs(jacobian)}
        for q, curve in method(points, (folded_grid[i, is_requested] - start) / span).items():
            for suffix, array in curve.items():
                if q + suffix not in result:
                    result[q + suffix] = np.full(grid.shape, np.nan)
                factor = span if suffix == "_pedestal_width" else factors[suffix] * scales[q]
                result[q + suffix][i, is_requested] = array * factor
    return result


def fit_quantities(
    frames: Frames, grid: np.ndarray, method: Callable[[ScaledObservations, np.ndarray], Curve]
) -> dict[str, np.ndarray]:
    """As `fit_frames`, for a method that fits each quantity independently."""
    return fit_frames(frames, grid, lambda points, x: {q: method(p, x) for q, p in points.items()})


def convert_log_curve(
    log_value: np.ndarray, slope: np.ndarray, covariance: tuple[np.ndarray, ...] = ()
) -> Curve:
    """Converts log f and its slope. `covariance` is (variance of log f, covariance, variance of slope)."""
    value = np.exp(log_value)
    curve = {"": value, "_gradient": value * slope}
    if covariance:
        log_variance, cross_covariance, slope_variance = covariance
        curve["_std"] = value * np.sqrt(np.maximum(log_variance, 0))
        gradient_variance = slope_variance + 2 * slope * cross_covariance + slope**2 * log_variance
        curve["_gradient_std"] = value * np.sqrt(np.maximum(gradient_variance, 0))
    return curve


def compute_edge_weight(x: np.ndarray, center: float, start: float) -> np.ndarray:
    """Rises from 0 in the core to 1 beyond `start`, a fraction of the distance from `center` to the last point."""
    radius = np.abs(x - center) / max(center, 1 - center)
    return 0.5 + 0.5 * np.tanh((radius - start) / 0.1)


def _estimate_center(points: Mapping[str, ScaledObservations]) -> float:
    """A chord ends in the core where every quantity is still above half of its peak."""
    starts_high = all(np.sort(np.abs(p.value[:3]))[1] > 0.5 for p in points.values())
    ends_high = all(np.sort(np.abs(p.value[-3:]))[1] > 0.5 for p in points.values())
    return 0.5 if starts_high == ends_high else float(ends_high)


def _fold_position(position: np.ndarray, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """The coordinate to fit in, and its derivative with respect to `position`."""
    if not frames.is_flux:
        return position, np.ones_like(position)
    if frames.coordinate != "psi_n":
        return np.abs(position), np.sign(position)
    radius = np.sqrt(np.abs(position))
    return radius, np.sign(position) / np.maximum(2 * radius, 1e-6)
