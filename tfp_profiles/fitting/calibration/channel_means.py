"""Reduces the fits to a shot's frames to one estimate of each channel's bias, with its errors.

A rough pattern in the mean residuals can only be bias. A smooth one competes with the profile, so for that
subspace each frame's spline is marginalized exactly. The cost is linear in channels.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy.ndimage import maximum_filter1d

from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.calibration.residuals import compute_residuals
from tfp_profiles.fitting.calibration.shot_calibration import ShotCalibration
from tfp_profiles.fitting.matrices import compute_cholesky, compute_covariance
from tfp_profiles.saved_model.client import Design, ObservationBatch, PosteriorWithPrior

# The spline's error, over the square of its change between knots. It keeps unresolved gradients out of the biases.
_RESOLUTION_ERROR = 0.1
# Of the spline's range: the variation of a shift between frames, which would otherwise become biases.
_SHIFT_JITTER_STD = 0.01
_MIN_RELATIVE_EIGENVALUE = 1e-9


@dataclasses.dataclass(frozen=True)
class ChannelMeans:
    """One quantity's measurements in its spline's link, over `unit`. The first axis is the channel.

    Attributes:
        residual: from the frame-wise fits, plus the biases that were removed before them.
        deviation: the bias plus the effect of the shifts, estimated under a flat prior.
        variance: of both, with the spline's own error where the profile is steep; huge if nothing was measured.
        prior_scale: [channel, any], a square root of the covariance that the unknown profile adds to it.
        shift_jacobian: [channel, shift], of `deviation`.
        shift_precision, shift_information: the normal equations of the shifts from the profiles' variation,
            which no bias can mimic.
        scatter: as in Residuals.
        unit: 1 under the log link, and otherwise the profile's peak.
    """

    residual: np.ndarray
    deviation: np.ndarray
    variance: np.ndarray
    prior_scale: np.ndarray
    shift_jacobian: np.ndarray
    shift_precision: np.ndarray
    shift_information: np.ndarray
    scatter: np.ndarray
    unit: float

    def decouple_shifts(self, std: float) -> Self:
        """Returns means that say next to nothing about the shifts, as if they had others of their own."""
        return dataclasses.replace(
            self,
            prior_scale=np.hstack([self.prior_scale, std * self.shift_jacobian]),
            shift_precision=0 * self.shift_precision,
            shift_information=0 * self.shift_information,
        )


def compute_channel_means(
    previous: ShotCalibration, observations: ObservationBatch, fit: PosteriorWithPrior, design: Design, q: int
) -> ChannelMeans:
    """Averages quantity `q` over frames that `previous` has corrected."""
    geometry, is_log, length = previous.geometry, previous.link is Link.LOG, get_range_length(fit)
    rows = np.flatnonzero(np.isfinite(fit.mean[:, q]).all(axis=-1))
    profile, mean = fit.predicted[rows, q].astype(float), fit.mean[rows, q]
    unit = 1.0 if is_log else float(np.median(np.abs(mean).max(axis=1))) + 1e-30
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        norm = profile if is_log else unit
        residuals = compute_residuals(
            (observations.value[rows, q] - profile) / norm,
            fit.noise_scale[rows, q] / norm,
            geometry.order,
            is_log,
        )
    slope = (design.slope[rows] @ (mean - mean[:, :1])[..., None])[..., 0] / unit
    jacobian = -slope[..., None] * geometry.compute_shift_patterns(observations.position[rows])
    knot_change = np.abs(slope) * length / mean.shape[-1]
    knot_change[:, geometry.order] = maximum_filter1d(knot_change[:, geometry.order], 3)
    resolution_variance = (_RESOLUTION_ERROR * knot_change**2) ** 2
    # The spline's error is the same in all frames, so averaging does not reduce it.
    precision = residuals.precision / (1 + len(rows) * residuals.precision * resolution_variance) + 1e-8

    total_precision, basis = precision.sum(axis=0), design.value[rows] / np.float32(unit)
    weight = precision / total_precision
    residual = np.sum(weight * residuals.value, axis=0)
    subspace = _orthonormalize(
        np.einsum("fc,fck->ck", weight, np.concatenate([basis, jacobian], axis=-1)), total_precision
    )
    rough_bias = residual - subspace @ (subspace.T @ (total_precision * residual))

    jitter = jacobian * (_SHIFT_JITTER_STD * length + np.abs(previous.shift))
    # A shot's frames are correlated, so together they count as one sample of the prior. Counted once for
    # each frame, the prior would move any stationary structure into the biases.
    prior_root = compute_cholesky(len(rows) * compute_covariance(fit.prior_scale[rows, q]))
    target = residuals.value - rough_bias + (basis @ (mean - fit.prior_mean[rows, q])[..., None])[..., 0]
    # The unknowns are the smooth biases and the shifts. The last column is the target.
    columns = np.concatenate(
        [np.broadcast_to(subspace, (len(rows), *subspace.shape)), jacobian, target[..., None]], axis=-1
    )
    system = _marginalize_frames(np.concatenate([basis @ prior_root, jitter], axis=-1), columns, precision)
    size = subspace.shape[1]
    information, directions = np.linalg.eigh(system[:size, :size])
    information = information.clip(_MIN_RELATIVE_EIGENVALUE, 1)
    solution = directions / information @ (directions.T @ system[:size, size:])
    response, shift_system = subspace @ solution, system[size:-1, size:] - system[size:-1, :size] @ solution
    removed_bias = previous.bias[q] / unit
    return ChannelMeans(
        residual=residual + removed_bias,
        deviation=rough_bias + removed_bias + response @ np.append(previous.shift, 1),
        variance=1 / total_precision,
        prior_scale=subspace @ directions * np.sqrt(1 / information - 1),
        shift_jacobian=response[:, :-1],
        shift_precision=shift_system[:, :-1],
        shift_information=shift_system @ np.append(previous.shift, 1),
        scatter=residuals.scatter,
        unit=unit,
    )


def get_range_length(fit: PosteriorWithPrior) -> float:
    return float(np.median(fit.span[:, 1] - fit.span[:, 0]))


def _orthonormalize(columns: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Returns a [channel, any] basis of `columns` that is orthonormal under the weights `precision`."""
    columns = columns / (np.sqrt(precision @ columns**2) + 1e-30)
    eigenvalues, eigenvectors = np.linalg.eigh(columns.T * precision @ columns)
    is_kept = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    return columns @ (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))


def _marginalize_frames(design: np.ndarray, columns: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Returns the sum over frames of columns' @ inverse(design @ design' + diag(1 / precision)) @ columns.

    Args:
        design, columns: [frame, channel, any].
        precision: [frame, channel].
    """
    weighted = design.mT * precision[:, None]
    projections = weighted @ columns
    solutions = np.linalg.solve(weighted @ design + np.eye(design.shape[-1]), projections)
    whitened = np.concatenate(columns * np.sqrt(precision)[..., None])
    return whitened.T @ whitened - np.concatenate(projections).T @ np.concatenate(solutions)
