import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles.fitting.calibration.gains import solve_low_rank


@given(st.integers(0, 10**6))
def test_the_low_rank_solution_equals_the_dense_marginal(seed):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(9, 3)), rng.normal(size=9)
    prior_std, noise_variance = rng.lognormal(size=3), rng.lognormal(size=9)
    actual = solve_low_rank(design, prior_std, target, noise_variance)
    precision = np.linalg.inv(design * prior_std**2 @ design.T + np.diag(noise_variance))
    np.testing.assert_allclose(actual.apply_marginal_precision(np.eye(9)), precision, atol=1e-8)
    np.testing.assert_allclose(actual.mean, prior_std**2 * (design.T @ precision @ target), atol=1e-8)
    residual, variance = actual.compute_leave_one_out()
    np.testing.assert_allclose(variance, 1 / np.diag(precision), rtol=1e-6)
    np.testing.assert_allclose(residual, precision @ target / np.diag(precision), atol=1e-6)
