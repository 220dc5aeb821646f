"""The paper's variational Gaussian process, in GPflow: Student-t noise of one scale about exp(GP).

As in the paper it ignores the reported errors, and fits the kernel and the noise scale to each frame.
"""

import dataclasses
import functools
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf

from baselines.methods import framewise, robust
from tfp_profiles.data.frames import Frames

_DOF = 3.0
_INITIAL_MEAN = -1.0
_DIFFERENCE_STEP = 2e-3


@dataclasses.dataclass(frozen=True)
class Settings:
    """The kernel, its initial parameters, and the iteration limit.

    Attributes:
        length: correlation length, as a fraction of the range.
        kernel: a class of `gpflow.kernels`.
        variance: of log f.
        scale: of the noise, relative to the profile's scale.
        iteration_count: of L-BFGS, over the variational and kernel parameters together.
    """

    length: float = 0.4
    kernel: str = "Matern52"
    variance: float = 3.0
    scale: float = 0.03
    iteration_count: int = 240


CHOICES = {
    "kernel": ("Matern32", "Matern52", "SquaredExponential"),
    "length": (0.1, 0.2, 0.4, 0.8, 1.6),
}


class _EvenKernel(gpflow.kernels.Kernel):
    """Makes a kernel's functions even about the axis."""

    def __init__(self, base: Any) -> None:
        super().__init__()
        self.base = base

    def K(self, X: Any, X2: Any = None) -> tf.Tensor:
        X2 = X if X2 is None else X2
        return (self.base.K(X, X2) + self.base.K(X, -X2)) / 2

    def K_diag(self, X: Any) -> tf.Tensor:
        return tf.linalg.diag_part(self.K(X))


class _LogLinkStudentT(gpflow.likelihoods.StudentT):
    def _scalar_log_prob(self, X: Any, F: Any, Y: Any) -> tf.Tensor:
        return super()._scalar_log_prob(X, tf.exp(F), Y)


class _ReusableVGP:
    """One model that takes any number of points, so that TensorFlow traces it once for all frames."""

    def __init__(self, kernel: str, is_even: bool) -> None:
        self._base = getattr(gpflow.kernels, kernel)()
        data = tuple(tf.Variable(np.zeros((1, 1)), shape=[None, 1], trainable=False) for _ in range(2))
        mean = gpflow.mean_functions.Constant(_INITIAL_MEAN)
        kernel = _EvenKernel(self._base) if is_even else self._base
        self._model = gpflow.models.VGP(data, kernel, _LogLinkStudentT(df=_DOF), mean, num_latent_gps=1)
        self._optimizer = gpflow.optimizers.Scipy()
        self._predict = tf.function(
            lambda x: self._model.predict_f(x, full_cov=True), [tf.TensorSpec([None, 1], tf.float64)]
        )

    def fit(
        self, settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray
    ) -> framewise.Curve:
        model = self._model
        self._initialize(settings, points)
        self._optimizer.minimize(
            model.training_loss, model.trainable_variables, options={"maxiter": settings.iteration_count}
        )
        mean, covariance = self._predict(
            np.concatenate([grid - _DIFFERENCE_STEP / 2, grid + _DIFFERENCE_STEP / 2])[:, None]
        )
        below, above = mean.numpy().reshape(2, -1)
        (low, both), (_, high) = np.einsum("ipjp->ijp", covariance.numpy().reshape(2, len(grid), 2, -1))
        moments = (
            (low + high + 2 * both) / 4,
            (high - low) / (2 * _DIFFERENCE_STEP),
            (low + high - 2 * both) / _DIFFERENCE_STEP**2,
        )
        return framewise.convert_log_curve((below + above) / 2, (above - below) / _DIFFERENCE_STEP, moments)

    def _initialize(self, settings: Settings, points: framewise.ScaledObservations) -> None:
        """From a Laplace approximation: from the prior, L-BFGS needs thousands of steps."""
        model, count = self._model, len(points.x)
        self._base.lengthscales.assign(settings.length)
        self._base.variance.assign(settings.variance)
        model.likelihood.scale.assign(settings.scale)
        model.mean_function.c.assign(_INITIAL_MEAN)
        for variable, array in zip(model.data, (points.x, points.value), strict=True):
            variable.assign(array[:, None])
        model.num_data.assign(count)
        kernel_factor = np.linalg.cholesky(
            model.kernel(points.x[:, None]) + gpflow.default_jitter() * np.eye(count)
        )
        unit = np.exp(_INITIAL_MEAN)
        homoscedastic = dataclasses.replace(
            points, value=points.value / unit, error=np.full(count, settings.scale / unit)
        )
        mean, precision = robust.fit_student_t(
            homoscedastic, robust.NoiseSettings(floor=0.0, dof=_DOF), kernel_factor, np.eye(count)
        )
        model.q_mu.assign(mean[:, None])
        model.q_sqrt.assign(np.linalg.cholesky(robust.invert_positive_definite(precision))[None])


_get_model = functools.cache(_ReusableVGP)


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    settings = settings or Settings()
    process = _get_model(settings.kernel, frames.is_flux)
    return framewise.fit_quantities(frames, grid, functools.partial(process.fit, settings))
