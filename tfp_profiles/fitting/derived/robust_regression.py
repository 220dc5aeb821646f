"""Nonlinear regression with Student-t noise and Gaussian priors, vectorized over many small problems."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import softmax

from tfp_profiles.saved_model.client import FrameArrays

Model = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps [curve, parameter] and [curve, point] to [curve, point] values and their [curve, parameter, point]
derivatives."""

_DEGREES_OF_FREEDOM = 5.0
# The mean reweighted precision over the Fisher information of a Student-t location.
_VARIANCE_FACTOR = (_DEGREES_OF_FREEDOM + 3) / (_DEGREES_OF_FREEDOM + 1)
_MAX_ITERATIONS = 20
# The expected decrease of chi-square at which a fit has converged: 0.1 standard deviations from the optimum.
_TOLERANCE = 0.01
_BACKTRACKING_FACTOR = 0.3
_MAX_INLIER_RESIDUAL = 4.0
# The estimate of the noise factor is shrunk toward 1 with the weight of this many points.
_NOISE_PRIOR_COUNT = 4.0
_FIRST_CANDIDATE_LOG_ODDS = 3.0


@dataclasses.dataclass(frozen=True)
class RegressionProblem(FrameArrays):
    """
    Attributes:
        x, y, inverse_noise: [curve, point], finite. `inverse_noise` is 0 for a point that is not fitted.
        prior_mean, prior_std: [curve, parameter].
        max_step: [curve, parameter], in one iteration.
    """

    x: np.ndarray
    y: np.ndarray
    inverse_noise: np.ndarray
    prior_mean: np.ndarray
    prior_std: np.ndarray
    max_step: np.ndarray


@dataclasses.dataclass(frozen=True)
class RegressionFit:
    """
    Attributes:
        parameters: [curve, parameter].
        covariance: [curve, parameter, parameter], for noise of `noise_factor` times the stated scale.
        sensitivity: [curve, parameter, point], the derivatives of `parameters` with respect to `y`.
        value, jacobian: of the model.
        is_inlier: [curve, point].
        noise_factor, has_converged: [curve].
    """

    parameters: np.ndarray
    covariance: np.ndarray
    sensitivity: np.ndarray
    value: np.ndarray
    jacobian: np.ndarray
    is_inlier: np.ndarray
    noise_factor: np.ndarray
    has_converged: np.ndarray

    def expand(self, is_fitted: np.ndarray) -> Self:
        """Returns arrays with the leading axes of the mask `is_fitted`, and zeros for the other curves."""
        fields = {
            name: np.zeros(is_fitted.shape + array.shape[1:], array.dtype)
            for name, array in vars(self).items()
        }
        for name, array in fields.items():
            array[is_fitted] = getattr(self, name)
        return type(self)(**fields)


def minimize_loss(
    model: Model,
    problem: RegressionProblem,
    initial: np.ndarray,
    tolerance: float = _TOLERANCE,
    max_iterations: int = _MAX_ITERATIONS,
) -> tuple[np.ndarray, np.ndarray]:
    """Runs Gauss-Newton with backtracking. Returns the parameters, and which curves have converged."""
    # Single precision is twice as fast, and backtracking tolerates an inexact step.
    problem = RegressionProblem(*(array.astype(np.float32) for array in vars(problem).values()))
    parameters, step = initial.astype(np.float32), np.zeros(initial.shape, np.float32)
    loss, decrement = np.full((2, len(initial)), np.inf)
    active, part = np.arange(len(initial)), problem
    for _ in range(max_iterations):
        trial = parameters[active] + step[active]
        value, jacobian = model(trial, part.x)
        residual, deviation = (
            (part.y - value) * part.inverse_noise,
            (trial - part.prior_mean) / part.prior_std,
        )
        trial_loss = (_DEGREES_OF_FREEDOM + 1) * np.log1p(residual**2 / _DEGREES_OF_FREEDOM).sum(axis=1)
        trial_loss += np.vecdot(deviation, deviation)
        weighted, matrix = _build_normal_equations(part, jacobian, residual)
        gradient = np.matvec(weighted, part.y - value) - deviation / part.prior_std
        newton_step = np.linalg.solve(matrix, gradient[..., None])[..., 0]
        excess = np.maximum(np.abs(newton_step / part.max_step).max(axis=1, keepdims=True), 1)

        is_better = trial_loss < loss[active]
        accepted, rejected = active[is_better], active[~is_better]
        parameters[accepted], loss[accepted] = trial[is_better], trial_loss[is_better]
        step[accepted] = (newton_step / excess)[is_better]
        decrement[accepted] = np.vecdot(newton_step, gradient)[is_better]
        step[rejected] *= _BACKTRACKING_FACTOR
        decrement[rejected] *= _BACKTRACKING_FACTOR
        is_active = decrement[active] > tolerance
        if not is_active.any():
            break
        if not is_active.all():
            active, part = active[is_active], part[is_active]
    return parameters.astype(float), decrement <= 10 * tolerance


def fit_regression(model: Model, problem: RegressionProblem, initial: np.ndarray) -> RegressionFit:
    """Fits each curve, and estimates from its residuals a factor on its noise."""
    parameters, has_converged = minimize_loss(model, problem, initial)
    value, jacobian = model(parameters, problem.x)
    residual = (problem.y - value) * problem.inverse_noise
    is_used, noise_factor = problem.inverse_noise > 0, np.ones((len(initial), 1))
    weighted, matrix = _build_normal_equations(problem, jacobian, residual)
    leverage = np.sum((np.linalg.inv(matrix) @ weighted) * jacobian, axis=1)
    for _ in range(2):
        is_inlier = is_used & (np.abs(residual) < _MAX_INLIER_RESIDUAL * np.maximum(noise_factor, 1))
        chi_square, count = np.vecdot(is_inlier, residual**2), np.vecdot(is_inlier, 1 - leverage)
        noise_factor = np.sqrt((chi_square + _NOISE_PRIOR_COUNT) / (count + _NOISE_PRIOR_COUNT))[:, None]
    rescaled = problem.replace(inverse_noise=problem.inverse_noise / noise_factor)
    weighted, matrix = _build_normal_equations(rescaled, jacobian, residual / noise_factor)
    inverse = np.linalg.inv(matrix)
    return RegressionFit(
        parameters,
        inverse * _VARIANCE_FACTOR,
        inverse @ weighted,
        value,
        jacobian,
        is_inlier,
        noise_factor[:, 0],
        has_converged,
    )


def select_noise(residual: np.ndarray, candidates: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Returns the inverse noise that best explains the [curve, point] `residual`, among weighted `candidates`.

    Args:
        candidates: [candidate, curve, point] inverse noise scales. Each is rescaled to the residuals.
            The first is preferred unless there is evidence against it.
        window: [curve, point], the weight of each point; 0 where `candidates` are.
    """
    squared, count = (residual * candidates) ** 2, window.sum(axis=1, keepdims=True)
    variance = np.ones((*candidates.shape[:2], 1))
    for _ in range(3):
        weight = window * (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + squared / variance)
        variance = (np.vecdot(weight, squared)[..., None] + _NOISE_PRIOR_COUNT) / (count + _NOISE_PRIOR_COUNT)
    log_inverse_noise = np.log(np.maximum(candidates, 1e-30)) - np.log(variance) / 2
    log_density = log_inverse_noise - (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(
        squared / variance / _DEGREES_OF_FREEDOM
    )
    log_posterior = np.vecdot(log_density, window)
    log_posterior[0] += _FIRST_CANDIDATE_LOG_ODDS
    # A weighted mean, so that rounding cannot switch between candidates.
    probability = softmax(log_posterior, axis=0)[..., None]
    return np.exp(np.sum(probability * log_inverse_noise, axis=0)) * (window > 0)


def compute_covariance(model: Model, problem: RegressionProblem, parameters: np.ndarray) -> np.ndarray:
    """Returns the [curve, parameter, parameter] covariance of the Laplace approximation."""
    value, jacobian = model(parameters, problem.x)
    return (
        np.linalg.inv(
            _build_normal_equations(problem, jacobian, (problem.y - value) * problem.inverse_noise)[1]
        )
        * _VARIANCE_FACTOR
    )


def _build_normal_equations(
    problem: RegressionProblem, jacobian: np.ndarray, residual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the jacobian times the Student-t precisions, and the [curve, parameter, parameter] matrix."""
    precision = (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + residual**2) * problem.inverse_noise**2
    weighted = jacobian * precision[:, None]
    matrix = weighted @ jacobian.mT
    diagonal = np.einsum("cii->ci", matrix)
    # The relative jitter keeps the matrix invertible where a few precise points dominate the prior.
    diagonal += 10 * np.finfo(matrix.dtype).eps * diagonal + problem.prior_std**-2
    return weighted, matrix
