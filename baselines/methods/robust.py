"""Student-t reweighting of a fit to log y, with an initialization that is robust to outliers."""

import dataclasses

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack

from baselines.methods.framewise import ScaledObservations

TOLERANCE = 0.02
"""Reweighting stops when the fit moves by less than this many standard deviations at every point."""
MAX_ITERATION_COUNT = 60


@dataclasses.dataclass(frozen=True)
class NoiseSettings:
    """Student-t noise on the reported errors.

    Attributes:
        floor: relative error added in quadrature to the reported one.
        dof: degrees of freedom.
        window: points in the running median that gives the initial precisions.
        linear: whether the noise is on y, where values at or below zero count too, or on log y.
    """

    floor: float = 0.05
    dof: float = 4.0
    window: int = 7
    linear: bool = True


CHOICES = {
    "floor": (0.005, 0.01, 0.02, 0.035, 0.05, 0.08, 0.12, 0.2),
    "dof": (1.0, 2.0, 4.0, 8.0, 16.0, 50.0),
    "linear": (False, True),
    "window": (1, 3, 5, 7, 11, 17),
}


class PseudoObservations:
    """Each point's `target` for log f and its `precision`, given the `fitted` log f so far."""

    def __init__(self, points: ScaledObservations, noise: NoiseSettings) -> None:
        self._points, self._noise, self._is_first = points, noise, True
        positive = points.value > 0
        safe_value = np.where(positive, points.value, 1.0)
        self._log_variance = np.where(positive, (points.error / safe_value) ** 2 + noise.floor**2, np.inf)
        self.target = np.log(safe_value)
        self.fitted = compute_running_median(points, noise.window)
        self.precision = _compute_precision(self.target - self.fitted, self._log_variance, noise.dof)

    def update(self, fitted: np.ndarray) -> bool:
        """One EM iteration, with a Gauss-Newton step on the linear scale. Returns True on convergence."""
        noise, step = self._noise, fitted - self.fitted
        if not self._is_first and (step * step * self.precision).max() < TOLERANCE**2:
            return True
        self.fitted = fitted if self._is_first else self.fitted + step.clip(-1, 1)
        self._is_first = False
        if noise.linear:
            inverse = np.exp(-self.fitted)
            residual = self._points.value * inverse - 1
            self.target = self.fitted + residual
            variance = (self._points.error * inverse) ** 2 + noise.floor**2
        else:
            residual, variance = self.target - self.fitted, self._log_variance
        self.precision = _compute_precision(residual, variance, noise.dof)
        return False


def fit_student_t(
    points: ScaledObservations, noise: NoiseSettings, design: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of log f on a [point, coefficient] design, and their precision matrix.

    `penalty` is the precision of their prior, which has mean zero.
    """
    pseudo_observations = PseudoObservations(points, noise)
    for _ in range(MAX_ITERATION_COUNT):
        coefficients, precision = solve_weighted(pseudo_observations, design, penalty)
        if pseudo_observations.update(design @ coefficients):
            break
    return coefficients, precision


def fit_linear_student_t(
    target: np.ndarray,
    error: np.ndarray,
    initial: np.ndarray,
    dof: float,
    design: np.ndarray,
    penalty: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_student_t`, for `target` itself and a fixed `error`. `initial` is a robust estimate of `target`."""
    fitted = initial
    for _ in range(MAX_ITERATION_COUNT):
        weighted = design.T * _compute_precision(target - fitted, error**2, dof)
        precision = weighted @ design + penalty
        coefficients = solve_positive_definite(precision, weighted @ target)
        previous, fitted = fitted, design @ coefficients
        if np.abs((fitted - previous) / error).max() < TOLERANCE:
            break
    return coefficients, precision


def solve_weighted(
    pseudo_observations: PseudoObservations, design: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One iteration of `fit_student_t`."""
    weighted = design.T * pseudo_observations.precision
    precision = weighted @ design + penalty
    return solve_positive_definite(precision, weighted @ pseudo_observations.target), precision


def compute_running_median(points: ScaledObservations, window: int) -> np.ndarray:
    """Returns the running median of log y at every point. It preserves steps and removes spikes."""
    positive = points.value > 0
    median = ndimage.median_filter(np.log(points.value[positive]), window, mode="mirror")
    return np.interp(points.x, points.x[positive], median)


def solve_positive_definite(matrix: np.ndarray, right_hand_side: np.ndarray) -> np.ndarray:
    """Solves a positive definite system. The checks of `scipy.linalg.solve` cost more than the solve."""
    _, solution, info = lapack.dposv(matrix, right_hand_side)
    return solution if info == 0 else np.linalg.lstsq(matrix, right_hand_side, rcond=None)[0]


def invert_positive_definite(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a positive definite matrix."""
    factor, info = lapack.dpotrf(matrix)
    if info:
        return np.linalg.pinv(matrix)
    inverse_factor, _ = lapack.dtrtri(factor)
    return inverse_factor @ inverse_factor.T


def _compute_precision(residual: np.ndarray, variance: np.ndarray, dof: float) -> np.ndarray:
    return (dof + 1) / (dof * variance + residual * residual)
