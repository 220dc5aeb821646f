"""A change-point Gaussian process with a Student-t likelihood, in GPflow.

A kernel with a short length covers the pedestal, and one with a long length the profile on both sides of it.
The change points, the kernels and a factor on the reported errors are optimized for each frame.
"""

import dataclasses
import functools
from typing import Any

import gpflow
import numpy as np
import tensorflow as tf
from scipy import ndimage

from baselines.methods import framewise, robust
from tfp_profiles.data.frames import Frames

_DOF = 4.0
_DIFFERENCE_STEP = 5e-4


@dataclasses.dataclass(frozen=True)
class Settings:
    """Lengths are fractions of the measured range, and are initial values.

    Attributes:
        edge_length, core_length: of the Matern 5/2 kernels.
        half_width: distance of each change point from the steepest descent.
        steepness: of the sigmoids at the change points, which is not optimized.
        is_log: whether the process is for log f or for f.
        floor: relative error added in quadrature to the reported one.
        iteration_count: of L-BFGS, over the variational and kernel parameters together.
    """

    edge_length: float = 0.04
    core_length: float = 0.5
    half_width: float = 0.04
    steepness: float = 100.0
    is_log: bool = True
    floor: float = 0.02
    iteration_count: int = 100


CHOICES = {
    "edge_length": (0.01, 0.02, 0.04, 0.08, 0.16),
    "half_width": (0.01, 0.02, 0.04, 0.08),
    "steepness": (25.0, 50.0, 100.0, 200.0, 400.0),
    "is_log": (False, True),
    "floor": (0.0, 0.02, 0.05),
}


class _ReportedError(gpflow.functions.Function):
    """The likelihood's scale: a trainable factor on the second column of the inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.factor = gpflow.Parameter(1.0, transform=gpflow.utilities.positive(0.3))

    def __call__(self, inputs: Any) -> tf.Tensor:
        return self.factor * inputs[..., 1:]


class _PositionKernel(gpflow.kernels.ChangePoints):
    """Ignores the second column of the inputs."""

    def __call__(
        self, X: Any, X2: Any = None, *, full_cov: bool = True, presliced: bool = False
    ) -> tf.Tensor:
        return super().K(X[:, :1], X2 if X2 is None else X2[:, :1]) if full_cov else super().K_diag(X[:, :1])


class _ReusableVGP:
    """One model that takes any number of points, so that TensorFlow traces it once for all frames."""

    def __init__(self) -> None:
        self._core, self._edge = gpflow.kernels.Matern52(), gpflow.kernels.Matern52()
        self._kernel = _PositionKernel([self._core, self._edge, self._core], [0.8, 0.9], 100.0)
        gpflow.set_trainable(self._kernel.steepness, False)
        self._error = _ReportedError()
        data = tuple(
            tf.Variable(np.ones((1, width)), shape=[None, width], trainable=False) for width in (2, 1)
        )
        likelihood = gpflow.likelihoods.StudentT(self._error, _DOF)
        self._model = gpflow.models.VGP(data, self._kernel, likelihood, num_latent_gps=1)
        self._optimizer = gpflow.optimizers.Scipy()
        self._predict = tf.function(
            lambda x: self._model.predict_f(x)[0], [tf.TensorSpec([None, 2], tf.float64)]
        )

    def fit(
        self, settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray
    ) -> framewise.Curve:
        self._initialize(settings, points)
        model, options = self._model, {"maxiter": settings.iteration_count}
        self._optimizer.minimize(model.training_loss, model.trainable_variables, options=options)
        x = np.concatenate([grid - _DIFFERENCE_STEP / 2, grid + _DIFFERENCE_STEP / 2])
        below, above = self._predict(np.column_stack([x, np.ones_like(x)])).numpy().reshape(2, -1)
        mean, slope = (below + above) / 2, (above - below) / _DIFFERENCE_STEP
        return framewise.convert_log_curve(mean, slope) if settings.is_log else {"": mean, "_gradient": slope}

    def _initialize(self, settings: Settings, points: framewise.ScaledObservations) -> None:
        """From a Laplace approximation: from the prior, L-BFGS needs thousands of steps."""
        model, median = self._model, np.exp(robust.compute_running_median(points, 3))
        descent = -np.gradient(ndimage.gaussian_filter1d(median, 1.0)) / np.maximum(
            np.gradient(points.x), 1e-3
        )
        center = points.x[np.argmax(descent * (points.x > 0.7))]
        self._kernel.locations.assign([center - settings.half_width, center + settings.half_width])
        self._kernel.steepness.assign(settings.steepness)
        for kernel, length in ((self._core, settings.core_length), (self._edge, settings.edge_length)):
            kernel.lengthscales.assign(length)
            kernel.variance.assign(4.0 if settings.is_log else 0.3)
        self._error.factor.assign(1.0)

        target, error, initial = points.value, np.hypot(points.error, settings.floor * median), median
        if settings.is_log:
            target, error, initial = np.log(np.maximum(target, 0.05 * median)), error / median, np.log(median)
        inputs, count = np.column_stack([points.x, error]), len(target)
        for variable, array in zip(model.data, (inputs, target[:, None]), strict=True):
            variable.assign(array)
        model.num_data.assign(count)
        kernel_factor = np.linalg.cholesky(self._kernel(inputs) + gpflow.default_jitter() * np.eye(count))
        mean, precision = robust.fit_linear_student_t(
            target, error, initial, _DOF, kernel_factor, np.eye(count)
        )
        model.q_mu.assign(mean[:, None])
        model.q_sqrt.assign(np.linalg.cholesky(robust.invert_positive_definite(precision))[None])


_get_model = functools.cache(_ReusableVGP)


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return framewise.fit_quantities(frames, grid, functools.partial(_get_model().fit, settings or Settings()))
