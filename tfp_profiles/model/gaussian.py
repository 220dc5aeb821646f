"""Gaussians given by the lower Cholesky factor of their precision."""

import tensorflow as tf
from tensorflow_probability import distributions as tfd


def build_normal_from_precision(mean: tf.Tensor, cholesky: tf.Tensor) -> tfd.Distribution:
    scale = tf.linalg.LinearOperatorInversion(tf.linalg.LinearOperatorLowerTriangular(cholesky).adjoint())
    return tfd.MultivariateNormalLinearOperator(mean, scale)


def solve_transposed(cholesky: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    return tf.linalg.triangular_solve(cholesky, right, adjoint=True)


def compute_covariance_root(cholesky: tf.Tensor) -> tf.Tensor:
    """Returns a square root of the covariance: the transposed inverse of `cholesky`."""
    return solve_transposed(cholesky, tf.eye(cholesky.shape[-1]))


def invert_from_cholesky(cholesky: tf.Tensor) -> tf.Tensor:
    root = compute_covariance_root(cholesky)
    return tf.matmul(root, root, transpose_b=True)
