import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles.fitting.temporal.random_walk_smoother import smooth_series, solve_random_walk

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(2, 12))
def test_solution_equals_the_dense_posterior(seed, frame_count):
    rng = np.random.default_rng(seed)
    value, noise = rng.normal(size=(3, frame_count)), rng.lognormal(size=(3, frame_count))
    step_variance = rng.lognormal(size=(3, frame_count - 1))
    actual, difference = solve_random_walk(value, noise, step_variance), np.diff(np.eye(frame_count), axis=0)
    for i in range(3):
        covariance = np.linalg.inv(np.diag(1 / noise[i]) + difference.T / step_variance[i] @ difference)
        np.testing.assert_allclose(actual.mean[i], covariance @ (value[i] / noise[i]), atol=1e-9)
        np.testing.assert_allclose(actual.variance[i], np.diag(covariance))


@given(SEEDS, st.integers(5, 90), st.sampled_from([1, 10]))
def test_only_the_edges_of_a_step_or_spike_are_jumps(seed, start, length):
    value = np.random.default_rng(seed).normal(size=(4, 110))
    value[0, start : start + length] += 30
    actual = smooth_series(value, np.ones_like(value), np.ones(109))
    assert np.flatnonzero(actual.is_jump).tolist() == [start - 1, start + length - 1]
    assert actual.mean[0, start] - actual.mean[0, start - 1] > 25
    assert np.mean(actual.mean[1:] ** 2) < 0.3


def test_independent_frames_are_not_smoothed():
    value = 20 * np.random.default_rng(0).normal(size=(4, 100))
    assert np.abs(smooth_series(value, np.ones_like(value), np.ones(99)).mean - value).max() < 1
