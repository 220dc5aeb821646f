import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from baselines.methods.mtanh import evaluate_mtanh as evaluate_standard_mtanh
from tfp_profiles.fitting.derived import mtanh
from tfp_profiles.fitting.derived.robust_regression import RegressionProblem, fit_regression

X = np.linspace(0.8, 1.1, 90)[None]


@given(st.floats(0.015, 0.08), st.floats(0.94, 1.0), st.floats(0.02, 0.3), st.floats(-0.05, 0.2))
def test_fit_recovers_the_parameters_of_the_standard_formula(width, position, offset, slope):
    y = evaluate_standard_mtanh([1, width, position, offset, slope], X)
    initial = mtanh.initialize_mtanh(X, y, np.gradient(y, X[0], axis=1))
    inverse_noise = 300 / y
    fit = mtanh.fit_mtanh(X, y, inverse_noise, inverse_noise, np.ones_like(y), initial, np.zeros(1, int))
    expected = [1, np.log(width), position, offset]
    np.testing.assert_allclose(fit.parameters[0, :4], expected, atol=3e-3)
    np.testing.assert_allclose(fit.parameters[0, mtanh.CORE_SLOPE], (1 - offset) * slope / width, atol=0.1)


def test_jacobian_equals_finite_differences():
    parameters = np.array([[1.1, np.log(0.04), 0.971, 0.1, 3.0, 7.0, 15.0]])
    steps = 1e-7 * np.eye(7)
    above, below = (mtanh.evaluate_mtanh(parameters + sign * steps, X)[0] for sign in (1, -1))
    np.testing.assert_allclose(mtanh.evaluate_mtanh(parameters, X)[1][0], (above - below) / 2e-7, atol=1e-6)


def test_regression_finds_the_minimum_that_scipy_finds():
    rng, truth = np.random.default_rng(0), np.array([[1.0, np.log(0.04), 0.97, 0.1, 3.0, 0.0, 0.0]])
    y = mtanh.evaluate_mtanh(truth, X)[0] + 0.02 * rng.standard_t(2, X.shape)
    prior_std = np.array([[3, 1, 0.2, 1, 30, 5, 5]])
    problem = RegressionProblem(X, y, np.full(X.shape, 50.0), truth, prior_std, prior_std / 10)

    def compute_loss(deviation):
        residual = 50 * (y - mtanh.evaluate_mtanh(truth + deviation * prior_std, X)[0])
        return 6 * np.log1p(residual**2 / 5).sum() + deviation @ deviation

    expected = truth + optimize.minimize(compute_loss, np.zeros(7)).x * prior_std
    fit = fit_regression(mtanh.evaluate_mtanh, problem, truth)
    assert np.all(np.abs(fit.parameters - expected) < 0.2 * np.sqrt(np.diag(fit.covariance[0])))
