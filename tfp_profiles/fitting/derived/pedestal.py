"""The pedestal of each profile, from an mtanh fit to its calibrated points."""

import dataclasses
import enum

import numpy as np

from tfp_profiles.fitting.derived import mtanh
from tfp_profiles.fitting.derived.edge_points import EdgePoints
from tfp_profiles.fitting.derived.robust_regression import RegressionFit

_MIN_POINT_COUNT = 6
# A curve is not fitted if the steepest descent of its smooth profile is wider than this, in plasma radii.
_MAX_INITIAL_WIDTH = 0.22
# A pedestal is narrow, falls most of the way to zero, and is much steeper than the profile inside it.
_MAX_RELATIVE_WIDTH, _MAX_RELATIVE_OFFSET, _MAX_SLOPE_RATIO = 0.12, 0.45, 0.67
# A fit is poor if its residuals exceed both the noise by this factor, and this fraction of the height.
_MAX_NOISE_FACTOR, _MAX_RELATIVE_RESIDUAL = 2.0, 0.05
_MAX_RELATIVE_HEIGHT_STD, _MAX_RELATIVE_WIDTH_STD = 1 / 3, 0.5
# A tanh of full width w is a logistic distribution of variance (pi w)^2 / 48.
_SQUARED_WIDTH_PER_VARIANCE = 48 / np.pi**2
# Of the width. The estimate of the broadening is linear, and overshoots beyond this.
_MAX_BROADENING = 0.4


class PedestalStatus(enum.IntEnum):
    """FOUND, or the first criterion that failed."""

    FOUND = 0
    NO_PROFILE = 1
    TOO_FEW_POINTS = 2
    TOO_WIDE = 3
    NO_STEP = 4
    NOT_COVERED = 5
    POOR_FIT = 6
    UNRESOLVED = 7


@dataclasses.dataclass(frozen=True)
class PedestalFit:
    """
    Attributes:
        status: [frame, curve].
        parameters: by name, the [frame, curve] value and standard deviation in the frames' units; NaN unless
            the status is FOUND.
    """

    status: np.ndarray
    parameters: dict[str, tuple[np.ndarray, np.ndarray]]


def fit_pedestals(points: EdgePoints, separatrix: float, pooled_frame_count: np.ndarray) -> PedestalFit:
    """Also gives the parameter `separatrix`, the mtanh at that position. `pooled_frame_count` is [frame]."""
    radius = points.radius[:, None]
    x = np.broadcast_to((points.x / radius)[:, None], points.y.shape)
    initial = mtanh.initialize_mtanh(x, points.profile, points.slope * radius[..., None])
    # The priors are for a height of order 1.
    height = np.maximum(initial[..., [mtanh.HEIGHT]], 1e-3)
    initial[..., [mtanh.HEIGHT, mtanh.OFFSET]] /= height
    y, inverse_noise = points.y / height, points.inverse_noise * height
    group = points.shot_index[:, None] * len(points.units) + np.arange(len(points.units))
    is_candidate = points.is_fitted & (initial[..., mtanh.LOG_WIDTH] < np.log(_MAX_INITIAL_WIDTH))
    arguments = x, y, inverse_noise, points.inverse_error * height, points.weight, initial, group
    fit = mtanh.fit_mtanh(*(array[is_candidate] for array in arguments)).expand(is_candidate)

    estimate, std = _propagate_errors(points, fit, x, separatrix, pooled_frame_count)
    point_count = np.where(is_candidate[..., None], fit.is_inlier, inverse_noise > 0).sum(axis=-1)
    failures = {
        PedestalStatus.NO_PROFILE: ~points.is_fitted,
        PedestalStatus.TOO_FEW_POINTS: point_count < _MIN_POINT_COUNT,
        PedestalStatus.TOO_WIDE: ~is_candidate
        | (estimate[..., mtanh.LOG_WIDTH] > np.log(_MAX_RELATIVE_WIDTH)),
        **_check_fit(fit, x, y, inverse_noise, std),
    }
    status = np.select(list(failures.values()), list(failures), PedestalStatus.FOUND)
    found, width = (
        np.where(status == PedestalStatus.FOUND, 1.0, np.nan),
        np.exp(estimate[..., mtanh.LOG_WIDTH]),
    )
    unit, length = found * points.peak * height[..., 0], found * radius

    def convert(index: int, factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return estimate[..., index] * factor, std[..., index] * np.abs(factor)

    return PedestalFit(
        status,
        {
            "height": convert(mtanh.HEIGHT, unit),
            "width": (width * length, width * length * std[..., mtanh.LOG_WIDTH]),
            "position": convert(mtanh.POSITION, length),
            "offset": convert(mtanh.OFFSET, unit),
            "core_slope": convert(mtanh.CORE_SLOPE, -unit / length),
            "separatrix": convert(-1, unit),
        },
    )


def _propagate_errors(
    points: EdgePoints, fit: RegressionFit, x: np.ndarray, separatrix: float, pooled_frame_count: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [frame, curve, 6] estimates and their errors: the usual five parameters, then the separatrix value."""
    radius, parameters = points.radius[:, None, None], fit.parameters
    separatrix_value, separatrix_jacobian = mtanh.evaluate_mtanh(parameters, separatrix / radius)
    selection = np.broadcast_to(
        np.eye(5, parameters.shape[-1]), (*parameters.shape[:2], 5, parameters.shape[-1])
    )
    transform = np.concatenate([selection, separatrix_jacobian.mT], axis=-2)
    sensitivity = transform @ fit.sensitivity
    slope = -fit.jacobian[..., mtanh.POSITION, :] / radius
    variance = np.vecdot(transform @ fit.covariance, transform)
    variance += points.compute_systematic_variance(sensitivity, fit.value, slope)

    # Frames whose pedestals stand at different positions, as mapping errors make them, pool to a wider one.
    position_sensitivity = sensitivity[:, :, [mtanh.POSITION]] * fit.value[:, :, None]
    jitter_variance = (
        points.compute_variation_variance(position_sensitivity)[..., 0] * pooled_frame_count[:, None]
    )
    broadening = (
        _SQUARED_WIDTH_PER_VARIANCE * jitter_variance * np.exp(-2 * parameters[..., mtanh.LOG_WIDTH]) / 2
    )
    variance[..., mtanh.LOG_WIDTH] += np.minimum(broadening, _MAX_BROADENING) ** 2
    return np.concatenate([parameters[..., :5], separatrix_value], axis=-1), np.sqrt(variance)


def _check_fit(
    fit: RegressionFit, x: np.ndarray, y: np.ndarray, inverse_noise: np.ndarray, std: np.ndarray
) -> dict[PedestalStatus, np.ndarray]:
    """Returns which [frame, curve] fails each criterion of shape, coverage, goodness of fit and precision."""
    height, log_width, position, offset, core_slope = np.moveaxis(fit.parameters, -1, 0)[:5]
    width, point_count = np.exp(log_width), np.maximum(fit.is_inlier.sum(axis=-1), 1)
    distance = (x - position[..., None]) / width[..., None]
    has_top, has_foot = (np.any(fit.is_inlier & side, axis=-1) for side in (distance < -0.75, distance > 0.5))
    rms_residual, noise_factor = (
        np.sqrt(np.vecdot(fit.is_inlier, residual**2) / point_count)
        for residual in (y - fit.value, (y - fit.value) * inverse_noise)
    )
    is_poor = (noise_factor > _MAX_NOISE_FACTOR) & (rms_residual > _MAX_RELATIVE_RESIDUAL * height)
    is_step = np.abs(offset) < _MAX_RELATIVE_OFFSET * height
    is_step &= core_slope * width < _MAX_SLOPE_RATIO * (height - offset)
    is_resolved = std[..., mtanh.HEIGHT] < _MAX_RELATIVE_HEIGHT_STD * height
    is_resolved &= std[..., mtanh.LOG_WIDTH] < _MAX_RELATIVE_WIDTH_STD
    return {
        PedestalStatus.NO_STEP: ~is_step,
        PedestalStatus.NOT_COVERED: ~(has_top & has_foot),
        PedestalStatus.POOR_FIT: is_poor | ~fit.has_converged,
        PedestalStatus.UNRESOLVED: ~is_resolved,
    }
