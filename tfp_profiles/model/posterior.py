"""The Gaussian posterior, given a target and a precision for the spline at each point.

The quantities are coupled only through theta, so each residual is eliminated by itself, which leaves a small
system for theta.
"""

from typing import NamedTuple

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from tfp_profiles.model import banded
from tfp_profiles.model.discretization import Discretization
from tfp_profiles.model.gaussian import (
    build_normal_from_precision,
    compute_covariance_root,
    invert_from_cholesky,
    solve_transposed,
)
from tfp_profiles.model.prior import MixtureParameters, Prior

# Relative to the diagonal: covers float32 rounding in the elimination.
_JITTER = 1e-6


class BlockGaussianPosterior(NamedTuple):
    """A Gaussian, by its mean and the blocks of its precision's Cholesky factor.

    Attributes:
        theta: [frame, latent], with `theta_cholesky` [frame, latent, latent].
        residual: [frame, quantity, knot], with `residual_cholesky` [frame, quantity, knot, knot].
        coupling: [frame, quantity, knot, latent].
    """

    theta: tf.Tensor
    theta_cholesky: tf.Tensor
    residual: tf.Tensor
    residual_cholesky: tf.Tensor
    coupling: tf.Tensor

    def build_distribution(self) -> tfd.JointDistribution:
        def build_residual(theta: tf.Tensor) -> tfd.Distribution:
            shift = self.coupling @ (theta - self.theta)[..., None, :, None]
            mean = self.residual - solve_transposed(self.residual_cholesky, shift)[..., 0]
            return tfd.Independent(build_normal_from_precision(mean, self.residual_cholesky), 1)

        return tfd.JointDistributionNamed(
            {
                "theta": build_normal_from_precision(self.theta, self.theta_cholesky),
                "residual": build_residual,
            }
        )

    def compute_theta_std(self) -> tf.Tensor:
        return tf.norm(compute_covariance_root(self.theta_cholesky), axis=-1)

    def compute_scales(self, basis: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the coefficients' response to unit noise.

        The first, [frame, quantity, knot, latent], is to noise that the quantities share. The second,
        [frame, quantity, knot, knot], is to noise of each quantity alone.
        """
        independent = compute_covariance_root(self.residual_cholesky)
        theta_root = compute_covariance_root(self.theta_cholesky)[:, None]
        return (basis - independent @ self.coupling) @ theta_root, independent


class NormalEquations(NamedTuple):
    """`blocks` is the banded matrix, and `vector` is [frame, quantity, knot, 1]."""

    blocks: tf.Tensor
    vector: tf.Tensor


def build_normal_equations(
    discretization: Discretization, target: tf.Tensor, precision: tf.Tensor
) -> NormalEquations:
    """`target` and `precision` are [frame, quantity, channel]."""
    weighted = banded.scale_blocks(discretization.outer_products, precision)
    blocks = banded.sum_by_interval(weighted, discretization.interval, discretization.rows.shape[-1])
    return NormalEquations(blocks, ((precision * target) @ discretization.rows)[..., None])


def solve_residual(equations: NormalEquations, residual_precision: tf.Tensor) -> tf.Tensor:
    """Returns the [frame, quantity, knot] posterior mean of a model that has the residual alone."""
    cholesky = tf.linalg.cholesky(banded.assemble_matrix(equations.blocks + residual_precision))
    return tf.linalg.cholesky_solve(cholesky, equations.vector)[..., 0]


def solve_posterior(
    equations: NormalEquations,
    residual_precision: tf.Tensor,
    prior: Prior,
    reference_theta: tf.Tensor,
    select_component: bool,
) -> tuple[BlockGaussianPosterior, tf.Tensor]:
    """Returns the posterior, and the [frame, component] mixture weights of its prior.

    `equations` are for the difference from the profile of `reference_theta`. Solving for that small difference
    keeps float32 accurate.
    """
    cholesky = tf.linalg.cholesky(banded.assemble_matrix(equations.blocks + residual_precision))
    right = tf.concat([banded.assemble_matrix(equations.blocks) @ prior.basis, equations.vector], axis=-1)
    eliminated = tf.linalg.triangular_solve(cholesky, right)
    coupling, whitened = eliminated[..., :-1], eliminated[..., -1:]
    direct = tf.matmul(_merge_quantities(prior.basis), _merge_quantities(right), transpose_a=True)
    schur = direct - tf.matmul(_merge_quantities(coupling), _merge_quantities(eliminated), transpose_a=True)
    matrix = schur[..., :-1] + _JITTER * tf.eye(reference_theta.shape[-1]) * direct[..., :-1]
    vector = schur[..., -1]

    if select_component:
        mixture_weights = tf.stop_gradient(
            _compute_responsibilities(matrix, vector, prior.mixture, reference_theta)
        )
    else:
        mixture_weights = tf.exp(prior.mixture.log_weight)[None]
    mean, covariance = prior.mixture.match_moments(mixture_weights)
    precision = invert_from_cholesky(tf.linalg.cholesky(covariance))
    theta_cholesky = tf.linalg.cholesky(matrix + precision)
    step = tf.linalg.cholesky_solve(
        theta_cholesky, vector[..., None] + precision @ (mean - reference_theta)[..., None]
    )
    residual = solve_transposed(cholesky, whitened - coupling @ step[:, None])[..., 0]
    posterior = BlockGaussianPosterior(
        reference_theta + step[..., 0], theta_cholesky, residual, cholesky, coupling
    )
    return posterior, mixture_weights


def compute_novelty(
    posterior: BlockGaussianPosterior, equations: NormalEquations, prior: Prior, mixture_weights: tf.Tensor
) -> tf.Tensor:
    """Returns the [frame] minimum chi-square at which the basis alone gives the fitted profile.

    That is its misfit as the points would measure it, plus the Mahalanobis distance of its theta.
    """
    mean, covariance = prior.mixture.match_moments(mixture_weights)
    precision, data_matrix = (
        invert_from_cholesky(tf.linalg.cholesky(covariance)),
        banded.assemble_matrix(equations.blocks),
    )
    residual, offset = posterior.residual[..., None], (posterior.theta - mean)[..., None]
    data_gradient, prior_gradient = data_matrix @ residual, precision @ offset
    basis = _merge_quantities(prior.basis)
    matrix = tf.matmul(basis, _merge_quantities(data_matrix @ prior.basis), transpose_a=True)
    cholesky = tf.linalg.cholesky(matrix * (1 + _JITTER * tf.eye(mean.shape[-1])) + precision)
    gradient = tf.matmul(basis, _merge_quantities(data_gradient), transpose_a=True) - prior_gradient
    explained = tf.linalg.triangular_solve(cholesky, gradient)
    return tf.reduce_sum(residual * data_gradient, [1, 2, 3]) + tf.reduce_sum(
        offset * prior_gradient - explained**2, [1, 2]
    )


def _compute_responsibilities(
    matrix: tf.Tensor, vector: tf.Tensor, mixture: MixtureParameters, reference_theta: tf.Tensor
) -> tf.Tensor:
    """Returns each component's posterior probability, from its marginal likelihood."""
    offset = mixture.mean - reference_theta[:, None]
    information_vector = tf.einsum("cij,fcj->fci", mixture.precision, offset)
    cholesky = tf.linalg.cholesky(
        tf.stack([matrix + precision for precision in tf.unstack(mixture.precision)], 1)
    )
    explained = tf.linalg.triangular_solve(cholesky, (vector[:, None] + information_vector)[..., None])[
        ..., 0
    ]
    log_determinant = tf.math.log(tf.linalg.diag_part(cholesky) * tf.linalg.diag_part(mixture.scale))
    log_evidence = tf.reduce_sum((explained**2 - information_vector * offset) / 2 - log_determinant, -1)
    return tf.nn.softmax(mixture.log_weight + log_evidence)


def _merge_quantities(array: tf.Tensor) -> tf.Tensor:
    """[frame or 1, quantity, knot, column] to [frame or 1, quantity * knot, column]."""
    return tf.reshape(array, [-1, array.shape[-3] * array.shape[-2], array.shape[-1]])
