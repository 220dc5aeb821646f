"""The calibrated points of the plasma edge, and the propagation of their systematic errors."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfp_profiles.data.coordinates import convert_rho_to_psi
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.fitting.derived.quantities import get_pressure_unit
from tfp_profiles.fitting.grid import get_measured_range
from tfp_profiles.fitting.profiles import FittedProfiles
from tfp_profiles.fitting.temporal.points import CalibratedPoints

# The edge on a normalized flux coordinate.
_EDGE_RANGE = (0.65, 1.25)
_MIN_RELATIVE_ERROR = 0.003


@dataclasses.dataclass(frozen=True)
class EdgePoints:
    """Positions are in the frames' coordinate, unsigned on a flux coordinate. All arrays are finite.

    A curve is a fitted quantity, or the electron pressure, whose points are the products of Te and ne.

    Attributes:
        units: of each curve, by name.
        exponents: [curve, quantity], of each quantity in each curve.
        shot_index: [frame].
        radius: [frame], the approximate minor radius.
        is_fitted: [frame, curve].
        x: [frame, point], ascending.
        peak: [frame, curve], the largest value of the smooth fit at `x`.
        y, profile, slope: [frame, curve, point], relative to `peak`; the last two of the smooth fit.
        inverse_noise, inverse_error: [frame, curve, point], of `y`, and 0 for a missing point. The first is from
            the model's likelihood, and the second from the reported error and that of the gain.
        weight, log_gain_std: [frame, curve, point].
        basis: [frame, point, knot].
        position_scale: [frame, point, noise].
        calibration_scale, variation_scale: [frame, quantity, knot, noise], as in ShotPosterior and PooledFit.
    """

    units: dict[str, str]
    exponents: np.ndarray
    shot_index: np.ndarray
    radius: np.ndarray
    is_fitted: np.ndarray
    x: np.ndarray
    peak: np.ndarray
    y: np.ndarray
    inverse_noise: np.ndarray
    inverse_error: np.ndarray
    profile: np.ndarray
    slope: np.ndarray
    weight: np.ndarray
    log_gain_std: np.ndarray
    basis: np.ndarray
    position_scale: np.ndarray
    calibration_scale: np.ndarray
    variation_scale: np.ndarray

    def compute_systematic_variance(
        self, sensitivity: np.ndarray, value: np.ndarray, slope: np.ndarray
    ) -> np.ndarray:
        """Returns the [frame, curve, parameter] variance from gains, mapping and pooled frames' variation.

        Args:
            sensitivity: [frame, curve, parameter, point], the parameters' derivatives with respect to `y`.
            value, slope: [frame, curve, point], of the fitted function, in the units of `y` and `x`.
        """
        log_sensitivity = sensitivity * value[:, :, None]
        gain_variance = np.matvec(log_sensitivity**2, self.log_gain_std**2)
        coefficient_sensitivity = log_sensitivity.astype(np.float32) @ self.basis[:, None]
        for q, exponent in enumerate(self.exponents.T):
            response = coefficient_sensitivity @ self.calibration_scale[:, None, q]
            gain_variance += exponent[:, None] * np.vecdot(response, response)
        mapping = (sensitivity * slope[:, :, None]) @ self.position_scale[:, None]
        return gain_variance + np.vecdot(mapping, mapping) + self.compute_variation_variance(log_sensitivity)

    def compute_variation_variance(self, log_sensitivity: np.ndarray) -> np.ndarray:
        """Returns the part of that variance that is the pooled frames' variation, from derivatives by ln y."""
        scale = np.einsum("cq,fqkn->fckn", self.exponents, self.variation_scale)
        response = log_sensitivity @ (self.basis[:, None] @ scale)
        return np.vecdot(response, response)


def select_edge_points(profiles: FittedProfiles) -> EdgePoints:
    """Selects the outer edge of each result frame; on a chord, the edge at greater positions."""
    fit_input, frames, posterior, pooled = (
        profiles.fit_input,
        profiles.frames,
        profiles.posterior,
        profiles.resampled.pooled,
    )
    if pooled is None:
        points = CalibratedPoints.from_fit(profiles.calibrated)[profiles.resampled.source_rows]
    else:
        points = pooled.points
    position = np.abs(points.position) if frames.is_flux else points.position
    x = convert_rho_to_psi(position) if frames.coordinate == "psi_n" else position
    x = x / fit_input.conversion.length_factor
    start, stop, radius = _locate_edge(frames, fit_input.options.minor_radius)
    is_edge = (x >= start[:, None]) & (x <= stop[:, None]) & np.isfinite(points.value).any(axis=1)

    # Sort the edge points to the front, and pad each frame by repeating its last one.
    count = is_edge.sum(axis=1, keepdims=True)
    index = np.arange(max(count.max(), 1))
    order = np.argsort(np.where(is_edge, x, np.inf), axis=1, kind="stable")
    columns = np.take_along_axis(order, np.minimum(index, np.maximum(count - 1, 0)), axis=1)
    rows = np.arange(len(x))[:, None]
    x, position = np.nan_to_num(x[rows, columns]), np.nan_to_num(position[rows, columns])
    value, error, noise, weight, log_gain_std = (
        np.take_along_axis(array, columns[:, None], axis=2).astype(float)
        for array in (points.value, points.error, points.noise_scale, points.weight, points.log_gain_std)
    )
    design, jacobian = (
        fit_input.client.compute_design(posterior.span, position),
        fit_input.conversion.convert_grid(x)[1],
    )
    log_profile = (posterior.mean @ design.value.mT).astype(float)
    log_slope = posterior.mean @ design.slope.mT * jacobian[:, None]

    units = {name: profiles.units[name] for name in fit_input.client.quantities}
    exponents, is_fitted = np.eye(len(units)), posterior.is_fitted
    with np.errstate(all="ignore"):
        ratio, error, noise = (array / np.exp(log_profile) for array in (value, error, noise))
        if tuple(units) == ELECTRON_QUANTITIES:
            units["pe"], factor = get_pressure_unit(units["te"], units["ne"])
            exponents, is_fitted = np.vstack([exponents, [1, 1]]), _append_curve(is_fitted, np.all)
            ratio, weight = _append_curve(ratio, np.prod), _append_curve(weight, np.min)
            error, noise, log_gain_std = (
                _append_curve(a, np.hypot.reduce) for a in (error, noise, log_gain_std)
            )
            log_profile, log_slope = _append_curve(log_profile, np.sum), _append_curve(log_slope, np.sum)
            log_profile[:, -1] += np.log(factor)
        log_peak = log_profile.max(axis=2, keepdims=True)
        profile = np.exp(log_profile - log_peak)
        y, inverse_noise = ratio * profile, 1 / (noise * profile)
        inverse_error = 1 / (np.hypot(error, np.maximum(log_gain_std, _MIN_RELATIVE_ERROR)) * profile)
        is_valid = (index < count)[:, None] & (np.abs(y) < 1e6) & (inverse_noise < 1e9)
        peak = np.exp(log_peak[..., 0])
    return EdgePoints(
        units,
        exponents,
        np.zeros(len(x), int) if frames.shot is None else np.unique(frames.shot, return_inverse=True)[1],
        np.where(radius > 0, radius, 1.0),
        is_fitted,
        x,
        np.nan_to_num(peak, nan=1.0),
        np.where(is_valid, y, 0),
        np.where(is_valid, inverse_noise, 0),
        np.where(is_valid, inverse_error, 0),
        np.nan_to_num(profile),
        np.nan_to_num(profile * log_slope),
        np.where(is_valid, weight, 0),
        log_gain_std,
        design.value,
        points.position_scale[rows, columns] / jacobian[..., None],
        posterior.calibration_scale,
        np.zeros((*posterior.mean.shape, 0)) if pooled is None else pooled.variation_scale,
    )


def _append_curve(array: np.ndarray, reduction: Callable[..., np.ndarray]) -> np.ndarray:
    return np.concatenate([array, reduction(array, axis=1, keepdims=True)], axis=1)


def _locate_edge(frames: Frames, minor_radius: float | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each frame's first and last edge position, and its minor radius, in the frames' coordinate.

    The radius only sets the scale of the window and of the maximum width, so an approximation suffices.
    """
    low, high = get_measured_range(frames).T
    ones, no_limit = np.ones(len(frames)), np.full(len(frames), np.inf)
    if frames.coordinate == "reff":
        return high / 2, no_limit, ones * (minor_radius or high / 1.1)
    if frames.is_flux:
        # Near the separatrix, psi_n changes twice as fast as the radius.
        return ones * _EDGE_RANGE[0], ones * _EDGE_RANGE[1], ones * (2 if frames.coordinate == "psi_n" else 1)
    crosses_plasma = high - low > 0.3 * np.abs(high)
    radius = np.maximum((high - low) / 2, np.abs(high) / (4 if frames.coordinate == "major_radius" else 1))
    return (
        np.where(crosses_plasma, low + 0.6 * (high - low), -np.inf),
        no_limit,
        ones * (minor_radius or radius),
    )
