"""The modified tanh of a pedestal, fitted to the points of many curves at once.

With d = position - x and step = (1 + tanh(2 d / width)) / 2, so that `width` is the full width:

    f = step (height + core_slope d + curvature max(d, 0)^2) + (1 - step) offset exp(decay_rate min(d + width / 2, 0))

Without `curvature` and `decay_rate` this is the usual mtanh. They are nuisance parameters with priors centered
on zero: they keep the shape of the core and of the scrape-off layer from biasing the others.
Positions are in units of the plasma radius, and values are of order 1.
"""

import dataclasses

import numpy as np

from tfp_profiles.fitting.derived.robust_regression import (
    RegressionFit,
    RegressionProblem,
    compute_covariance,
    fit_regression,
    minimize_loss,
    select_noise,
)

HEIGHT, LOG_WIDTH, POSITION, OFFSET, CORE_SLOPE, CURVATURE, DECAY_RATE = range(7)
_PRIOR_STD = np.array([3.0, 1.5, 0.2, 1.0, 30.0, 15.0, 30.0])
_MAX_STEP = np.array([0.7, 0.5, np.nan, 0.5, 10.0, 30.0, 10.0])
# The fitted window extends from the position by this many widths, and at least by this distance.
_INNER_WIDTHS, _MIN_INNER_DISTANCE = 2.0, 0.2
_OUTER_WIDTHS, _MIN_OUTER_DISTANCE = 1.5, 0.08
_COARSE_TOLERANCE, _MAX_COARSE_ITERATIONS = 0.1, 8
# Of the height: how far a real profile may be from the formula.
_SHAPE_ERROR = 0.015
_NUISANCE_PARAMETERS = [CURVATURE, DECAY_RATE]
# That a nuisance parameter is zero; and the most independent curves that a group counts as, since its curves
# share their gain errors.
_LOG_PRIOR_ODDS, _MAX_GROUP_WEIGHT = 6.0, 4


def evaluate_mtanh(parameters: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [..., point] values and their [..., parameter, point] derivatives."""
    height, log_width, position, offset, core_slope, curvature, decay_rate = np.moveaxis(parameters, -1, 0)[
        ..., None
    ]
    distance, steepness = position - x, 2 * np.exp(-log_width)
    inside, outside = np.maximum(distance, 0), np.minimum(distance + 1 / steepness, 0)
    step = 0.5 + 0.5 * np.tanh(steepness * distance)
    complement, decay = 1 - step, np.exp(np.minimum(decay_rate * outside, 5))
    core, background = height + (core_slope + curvature * inside) * distance, offset * decay
    step_slope, tail = 2 * steepness * step * complement * (core - background), complement * background
    tail_slope = tail * decay_rate * (outside < 0)
    jacobian = np.empty((*parameters.shape, x.shape[-1]), step.dtype)
    jacobian[..., HEIGHT, :] = step
    jacobian[..., LOG_WIDTH, :] = -step_slope * distance + tail_slope / steepness
    jacobian[..., POSITION, :] = step_slope + step * (core_slope + 2 * curvature * inside) + tail_slope
    jacobian[..., OFFSET, :] = complement * decay
    jacobian[..., CORE_SLOPE, :] = step * distance
    jacobian[..., CURVATURE, :] = jacobian[..., CORE_SLOPE, :] * inside
    jacobian[..., DECAY_RATE, :] = tail * outside
    return step * core + tail, jacobian


def fit_mtanh(
    x: np.ndarray,
    y: np.ndarray,
    inverse_noise: np.ndarray,
    inverse_error: np.ndarray,
    initial_weight: np.ndarray,
    initial: np.ndarray,
    group: np.ndarray,
) -> RegressionFit:
    """Fits each curve in a window around its step.

    A coarse fit selects the window, the noise and the priors of the nuisance parameters for the final one.

    Args:
        x, y, inverse_noise, inverse_error: [curve, point], as in EdgePoints.
        initial_weight: [curve, point], near 0 for a suspected outlier. Only the coarse fit uses it.
        initial: [curve, parameter].
        group: [curve], equal for the curves of one quantity in one shot.
    """
    prior_mean = np.where(np.arange(initial.shape[1]) <= POSITION, initial, 0.0)
    prior_std = np.tile(_PRIOR_STD, (len(x), 1))
    coarse_inverse_noise = inverse_noise * np.sqrt(initial_weight) * _compute_window(initial, x)
    problem = RegressionProblem(x, y, coarse_inverse_noise, prior_mean, prior_std, _compute_max_step(initial))
    coarse, _ = minimize_loss(evaluate_mtanh, problem, initial, _COARSE_TOLERANCE, _MAX_COARSE_ITERATIONS)

    window = _compute_window(coarse, x) * (inverse_noise > 0)
    with_shape_error = inverse_noise / np.hypot(1, _SHAPE_ERROR * inverse_noise)
    candidates = np.stack([inverse_error, inverse_noise, with_shape_error])
    selected = select_noise(y - evaluate_mtanh(coarse, x)[0], candidates, window)
    problem = problem.replace(inverse_noise=selected * window, max_step=_compute_max_step(coarse))

    prior_std = _shrink_nuisance_priors(coarse, compute_covariance(evaluate_mtanh, problem, coarse), group)
    fit = fit_regression(evaluate_mtanh, problem.replace(prior_std=prior_std), coarse)
    # The errors keep the wide priors, since the shrinkage may be wrong.
    rescaled = problem.replace(inverse_noise=problem.inverse_noise / fit.noise_factor[:, None])
    return dataclasses.replace(fit, covariance=compute_covariance(evaluate_mtanh, rescaled, fit.parameters))


def _shrink_nuisance_priors(parameters: np.ndarray, covariance: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Returns prior standard deviations that hold a nuisance parameter near zero, unless there is evidence
    for it in the curve itself or in the mean of its `group`."""
    std = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)[:, _NUISANCE_PARAMETERS])
    z, count = parameters[:, _NUISANCE_PARAMETERS] / std, np.bincount(group)[group, None]
    group_z = np.stack([np.bincount(group, column)[group] for column in z.T], axis=1) / count
    chi_square = np.maximum(z**2, group_z**2 * np.minimum(count, _MAX_GROUP_WEIGHT))
    # A prior of this variance shrinks the estimate by the probability that the parameter is not zero.
    odds = np.exp(np.minimum(chi_square / 2 - _LOG_PRIOR_ODDS, 30))
    prior_std = np.tile(_PRIOR_STD, (len(z), 1))
    prior_std[:, _NUISANCE_PARAMETERS] = np.minimum(std * np.sqrt(odds), 2 * _PRIOR_STD[_NUISANCE_PARAMETERS])
    return prior_std


def _compute_window(parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Returns [curve, point] weights. They end smoothly, so that rounding cannot add or remove a point."""
    width, distance = np.exp(parameters[:, [LOG_WIDTH]]), parameters[:, [POSITION]] - x
    margin = np.minimum(
        np.maximum(_INNER_WIDTHS * width, _MIN_INNER_DISTANCE) - distance,
        np.maximum(_OUTER_WIDTHS * width, _MIN_OUTER_DISTANCE) + distance,
    )
    return np.clip(0.5 + margin / 0.01, 0, 1)


def _compute_max_step(parameters: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(_MAX_STEP), 0.4 * np.exp(parameters[:, [LOG_WIDTH]]), _MAX_STEP)


def initialize_mtanh(x: np.ndarray, profile: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Returns parameters for the steepest descent of a smooth [..., point] `profile` whose peak is 1."""
    # Relative to the value too, or the core's gradient would be chosen over that of a low pedestal.
    steepest = np.argmin(slope * np.abs(slope) / (profile + 0.1), axis=-1, keepdims=True)
    position, value, descent = (
        np.take_along_axis(array, steepest, axis=-1)[..., 0] for array in (x, profile, -slope)
    )
    offset = profile.min(axis=-1)
    width = np.where(descent > 0, 2 * (value - offset) / np.maximum(descent, 1e-9), 1)
    initial = np.zeros((*offset.shape, len(_PRIOR_STD)))
    initial[..., HEIGHT], initial[..., OFFSET] = 2 * value - offset, offset
    initial[..., LOG_WIDTH], initial[..., POSITION] = np.log(width.clip(0.01, 1)), position
    return initial
