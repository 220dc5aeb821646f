"""The priors: a Gaussian mixture over theta (Eq. 10), and the residual for all other shapes."""

from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from tfp_profiles.model import banded
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.gaussian import invert_from_cholesky
from tfp_profiles.model.knots import Knots
from tfp_profiles.model.layers import multiply_last_axis

# Fixed, since the values were already divided by their own scale: learning it would count them twice.
_AMPLITUDE_STD = 1.5
_MIN_STD = 0.02
# These few weights must change a lot, so a step of the optimizer counts for more.
_PARAMETER_GAIN = 3.0
# Gives the residual a correlation length of _RIDGE_COEFFICIENT ** -0.25 uniform knots.
_RIDGE_COEFFICIENT = 5e-4
# Relative to the second-difference term at any knot spacing. It bounds the condition number of the residual's
# precision for every variance, so that float32 suffices.
_MIN_RELATIVE_RIDGE = 4e-5


class MixtureParameters(NamedTuple):
    """[component], [component, latent], and [component, latent, latent] for the matrices."""

    log_weight: tf.Tensor
    mean: tf.Tensor
    covariance: tf.Tensor
    scale: tf.Tensor
    precision: tf.Tensor

    def build_distribution(self) -> tfd.Distribution:
        components = tfd.MultivariateNormalTriL(self.mean, self.scale)
        return tfd.MixtureSameFamily(tfd.Categorical(logits=self.log_weight), components)

    def match_moments(self, mixture_weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the mean and covariance of the mixture with these [frame, component] weights."""
        mean = mixture_weights @ self.mean
        offset = self.mean - mean[:, None]
        between = tf.matmul(offset * mixture_weights[..., None], offset, transpose_a=True)
        return mean, tf.tensordot(mixture_weights, self.covariance, 1) + between


class Prior(NamedTuple):
    """`mean` is [frame or 1, quantity, knot] and `basis` is [frame or 1, quantity, knot, latent]."""

    mean: tf.Tensor
    basis: tf.Tensor
    mixture: MixtureParameters

    def compute_coefficients(self, theta: tf.Tensor, residual: tf.Tensor | float = 0.0) -> tf.Tensor:
        """Returns the [..., frame, quantity, knot] spline coefficients (Eq. 9)."""
        return self.mean + (self.basis @ theta[..., None, :, None])[..., 0] + residual

    def resample(self, knots: Knots) -> Self:
        """Moves a prior from the uniform knots to `knots`, so that it stays a function of position."""
        if knots.resampling is None:
            return self
        tables = [multiply_last_axis(knots.resampling, table) for table in tf.unstack(self.basis[0])]
        return self._replace(mean=knots.resample(self.mean[0]), basis=tf.stack(tables, axis=1))


class Mixture(tf.Module):
    """Each component is a Gaussian whose covariance is of low rank plus a diagonal."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        shape = (architecture.component_count, architecture.basis_count)
        self._amplitude_padding = [[0, 0], [len(architecture.quantities), 0]]
        self.logits = tf.Variable(tf.zeros(shape[:1]))
        self.means = tf.Variable(tf.zeros(shape))
        self.log_stds = tf.Variable(tf.zeros(shape))
        self.factors = tf.Variable(tf.zeros((*shape, architecture.component_rank)))

    def __call__(self) -> MixtureParameters:
        padding = self._amplitude_padding
        std = tf.pad(
            tf.exp(_PARAMETER_GAIN * self.log_stds) + _MIN_STD, padding, constant_values=_AMPLITUDE_STD
        )
        factors = tf.pad(_PARAMETER_GAIN * self.factors, [*padding, [0, 0]])
        covariance = tf.linalg.diag(std**2) + tf.matmul(factors, factors, transpose_b=True)
        scale = tf.linalg.cholesky(covariance)
        log_weight, mean = (
            tf.nn.log_softmax(_PARAMETER_GAIN * self.logits),
            tf.pad(_PARAMETER_GAIN * self.means, padding),
        )
        return MixtureParameters(log_weight, mean, covariance, scale, invert_from_cholesky(scale))

    def get_variables(self) -> dict[str, tf.Variable]:
        return {
            "logits": self.logits,
            "means": self.means,
            "log_stds": self.log_stds,
            "factors": self.factors,
        }

    def assign_initial_weights(
        self, weights: np.ndarray, means: np.ndarray, stds: np.ndarray, factors: np.ndarray
    ) -> None:
        variables = (self.logits, self.means, self.log_stds, self.factors)
        for variable, value in zip(variables, (np.log(weights), means, np.log(stds), factors), strict=True):
            variable.assign((value / _PARAMETER_GAIN).astype(np.float32))


def build_residual_precision(knots: Knots, log_variance: tf.Tensor) -> tf.Tensor:
    """Returns the residual's precision as banded blocks.

    The second derivative of the residual is white noise in position, whose [frame, quantity, knot] variance
    per uniform knot is exp(`log_variance`).
    """
    _, quantity_count, knot_count = log_variance.shape
    weight = tf.exp(-log_variance) * knots.spacing
    curvature = banded.compute_outer_products(
        knots.second_difference, knots.second_difference, quantity_count
    )
    moving_average = (
        np.abs(np.subtract.outer(np.arange(knot_count), np.arange(knot_count))) <= 1
    ) / np.float32(3)
    ridge = weight * tf.maximum(_RIDGE_COEFFICIENT, _MIN_RELATIVE_RIDGE / tf.square(tf.square(knots.spacing)))
    diagonal = banded.build_diagonal_blocks(multiply_last_axis(ridge, moving_average))
    return banded.scale_blocks(curvature, weight) + diagonal
