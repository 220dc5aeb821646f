"""The decay length of the scrape-off layer, from an exponential fit to its calibrated points."""

import numpy as np

from tfp_profiles.fitting.derived.edge_points import EdgePoints
from tfp_profiles.fitting.derived.robust_regression import RegressionProblem, fit_regression

# The length of the fitted range, in plasma radii. Further out, the profile usually flattens.
_MAX_RANGE = 0.1
_MIN_POINT_COUNT, _MIN_SIGNAL_TO_NOISE = 4, 2.0
_MAX_RELATIVE_STD, _MAX_NOISE_FACTOR = 1 / 3, 2.0
# Of the log amplitude, and of the decay rate per plasma radius.
_PRIOR_STD, _MAX_STEP = np.array([5.0, 300.0]), np.array([1.0, 30.0])


def fit_decay_lengths(points: EdgePoints, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [frame, curve] e-folding length outside `start`, and its standard deviation.

    They are NaN where `start` is NaN, or the points do not determine the length.
    """
    radius = points.radius[:, None, None]
    x = (points.x[:, None] - start[..., None]) / radius
    is_used = (x >= 0) & (x <= _MAX_RANGE) & (points.inverse_noise > 0)
    has_signal = is_used & (points.profile * points.inverse_noise > _MIN_SIGNAL_TO_NOISE)
    is_measured = has_signal.sum(axis=2) >= _MIN_POINT_COUNT

    x, first = np.where(is_used, x, 0)[is_measured], has_signal[is_measured].argmax(axis=1)[:, None]
    first_x, first_value, first_slope = (
        np.take_along_axis(array, first, axis=1)
        for array in (x, points.profile[is_measured], (points.slope * radius)[is_measured])
    )
    initial = np.hstack([np.log(first_value), np.clip(-first_slope / first_value, 0, 30)])
    problem = RegressionProblem(
        x - first_x,
        points.y[is_measured],
        (points.inverse_noise * is_used)[is_measured],
        initial,
        *(np.broadcast_to(array, initial.shape) for array in (_PRIOR_STD, _MAX_STEP)),
    )
    fit = fit_regression(_evaluate_exponential, problem, initial).expand(is_measured)

    rate = fit.parameters[..., 1]
    slope = -rate[..., None] * fit.value / radius
    variance = points.compute_systematic_variance(fit.sensitivity[:, :, 1:], fit.value, slope)[..., 0]
    rate_std = np.sqrt(variance + fit.covariance[..., 1, 1])
    is_good = (
        fit.has_converged & (fit.noise_factor < _MAX_NOISE_FACTOR) & (rate_std < _MAX_RELATIVE_STD * rate)
    )
    is_good &= fit.is_inlier.sum(axis=2) >= np.maximum(0.75 * is_used.sum(axis=2), _MIN_POINT_COUNT)
    rate = np.where(is_good, rate, np.nan)
    return radius[..., 0] / rate, radius[..., 0] * rate_std / rate**2


def _evaluate_exponential(parameters: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value = np.exp(np.minimum(parameters[:, :1] - parameters[:, 1:] * x, 20))
    return value, np.stack([value, -x * value], axis=1)
