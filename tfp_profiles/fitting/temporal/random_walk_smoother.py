"""Smooths noisy series as random walks that jump at shared times. Time and memory are linear in frames."""

import dataclasses

import numpy as np
from scipy.linalg import lapack
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.special import softmax

# The variance of a unit step over that of the noise: from averaging about 60 frames to averaging none.
_RATE_CANDIDATES = np.geomspace(1e-3, 1e3, 10)
_MAX_JUMP_SEARCHES = 3
# A jump needs the first chi-square in total, counting only each series' excess over the second.
_MIN_JUMP_CHI_SQUARE, _NULL_CHI_SQUARE = 25.0, 4.0
# Of the noise variance: the step variance, at a jump, of a series that shows no step there.
_MIN_JUMP_VARIANCE_FRACTION = 0.05
_MEDIAN_TO_VARIANCE = 3.0


@dataclasses.dataclass(frozen=True)
class SmoothedSeries:
    """
    Attributes:
        mean, variance: [series, frame].
        step_variance: [series, frame - 1].
        is_jump: [frame - 1].
    """

    mean: np.ndarray
    variance: np.ndarray
    step_variance: np.ndarray
    is_jump: np.ndarray


@dataclasses.dataclass(frozen=True)
class RandomWalkPosterior:
    """All are [series, frame]. The last two are filtered variances: given only earlier, or later, frames."""

    mean: np.ndarray
    variance: np.ndarray
    forward_variance: np.ndarray
    backward_variance: np.ndarray


def smooth_series(value: np.ndarray, noise_variance: np.ndarray, intervals: np.ndarray) -> SmoothedSeries:
    """Estimates the rate of each series and the jumps, and returns the posterior.

    Args:
        value, noise_variance: [series, frame].
        intervals: [frame - 1], positive and typically 1.
    """
    median_noise = np.median(noise_variance, axis=1, keepdims=True)
    is_jump, jump_variance = np.zeros(len(intervals), bool), np.zeros((len(value), len(intervals)))
    max_drift_variance = _bound_drift_variance(value, intervals)
    unit_variance, rate, is_stale = (
        median_noise * intervals,
        np.ones((len(value), 1)),
        np.ones(len(value), bool),
    )
    for search in range(_MAX_JUMP_SEARCHES + 1):
        rate[is_stale] = _select_rate(
            *(array[is_stale] for array in (value, noise_variance, unit_variance, jump_variance))
        )
        drift_variance = rate * unit_variance
        posterior = solve_random_walk(value, noise_variance, drift_variance + jump_variance)
        # Each step and its variance, from the frames on either side alone.
        variance = posterior.forward_variance[:, :-1] + posterior.backward_variance[:, 1:]
        step = np.diff(posterior.mean) * (1 + variance / (drift_variance + jump_variance))
        excess = step**2 / (variance + np.minimum(drift_variance, max_drift_variance)) - _NULL_CHI_SQUARE
        chi_square = np.where(is_jump, 0.0, np.maximum(excess, 0).sum(axis=0))
        is_new = (chi_square > _MIN_JUMP_CHI_SQUARE) & (chi_square >= maximum_filter1d(chi_square, 5))
        if search == _MAX_JUMP_SEARCHES or not is_new.any():
            break
        is_jump |= is_new
        # Only a series with a step at a new jump has had its rate inflated by it.
        is_stale = np.any(excess[:, is_new] > 0, axis=1)
        jump_variance = is_jump * (
            np.maximum(step**2 - variance, 0) + _MIN_JUMP_VARIANCE_FRACTION * median_noise
        )
    return SmoothedSeries(posterior.mean, posterior.variance, drift_variance + jump_variance, is_jump)


def solve_random_walk(
    value: np.ndarray, noise_variance: np.ndarray, step_variance: np.ndarray
) -> RandomWalkPosterior:
    """Returns the exact posterior under a flat initial prior. All series form one tridiagonal system."""
    next_precision = np.pad(1 / step_variance, [(0, 0), (0, 1)]).ravel()
    previous_precision = np.roll(next_precision, 1)
    diagonal = 1 / noise_variance.ravel() + next_precision + previous_precision
    forward, factor, _ = lapack.dpttrf(diagonal, -next_precision[:-1])
    backward = lapack.dpttrf(diagonal[::-1], -next_precision[-2::-1])[0][::-1]
    mean = lapack.dpttrs(forward, factor, (value / noise_variance).ravel())[0]
    precisions = forward + backward - diagonal, forward - next_precision, backward - previous_precision
    return RandomWalkPosterior(mean.reshape(value.shape), *(1 / p.reshape(value.shape) for p in precisions))


def _bound_drift_variance(value: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Returns a robust upper bound on each step's variance. A large jump inflates the rate, masking itself."""
    squared_step = np.diff(value) ** 2 / np.maximum(intervals, 1)
    local_median = median_filter(squared_step, (1, 9), mode="mirror")
    median = np.maximum(local_median, np.median(squared_step, axis=1, keepdims=True))
    return _MEDIAN_TO_VARIANCE * median * np.maximum(intervals, 1)


def _select_rate(
    value: np.ndarray, noise_variance: np.ndarray, unit_variance: np.ndarray, jump_variance: np.ndarray
) -> np.ndarray:
    """Returns [series, 1] rates by Stein's unbiased risk estimate. Maximum likelihood undersmooths a trend."""
    risks = []
    for rate in _RATE_CANDIDATES:
        posterior = solve_random_walk(value, noise_variance, rate * unit_variance + jump_variance)
        risks.append(
            np.sum(((value - posterior.mean) ** 2 + 2 * posterior.variance) / noise_variance, axis=1)
        )
    # A weighted mean, so that rounding cannot switch between candidates.
    return np.exp(np.log(_RATE_CANDIDATES) @ softmax(-np.array(risks) / 4, axis=0))[:, None]
