"""The generative model of a frame (Fig. 3), as one joint distribution."""

from collections.abc import Mapping

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from tfp_profiles.model.banded import assemble_matrix
from tfp_profiles.model.discretization import Discretization
from tfp_profiles.model.gaussian import build_normal_from_precision
from tfp_profiles.model.likelihood import NOISE_PARAMETER_COUNT, Likelihood
from tfp_profiles.model.observations import NormalizedObservations
from tfp_profiles.model.prior import Prior, build_residual_precision

_LOG_VARIANCE_MEAN, _LOG_VARIANCE_STD = -9.0, 1.0


def build_joint_distribution(
    prior: Prior, likelihood: Likelihood, observations: NormalizedObservations, discretization: Discretization
) -> tfd.JointDistribution:
    """Returns the distribution of whole frames, with one batch member for each frame.

    Its variables are the hyperparameters `log_variance` and `noise_log_factors`, the latent `theta` and
    `residual`, and `value`. It uses the positions, errors and mask of `observations`, and not their values.
    """
    frame_count, quantity_count = tf.shape(observations.valid)[0], observations.valid.shape[1]
    frame_zeros = tf.zeros_like(observations.scale)

    def compute_precision(log_variance: tf.Tensor) -> tf.Tensor:
        if log_variance.shape.rank > 3:  # Samples have further leading axes.
            return tf.map_fn(compute_precision, log_variance)
        return assemble_matrix(build_residual_precision(discretization.knots, log_variance))

    def build_residual(log_variance: tf.Tensor) -> tfd.Distribution:
        cholesky = tf.linalg.cholesky(compute_precision(log_variance))
        return tfd.Independent(build_normal_from_precision(tf.zeros_like(log_variance), cholesky), 1)

    def build_value(theta: tf.Tensor, residual: tf.Tensor, noise_log_factors: tf.Tensor) -> tfd.Distribution:
        coefficients = prior.compute_coefficients(theta, residual)
        noise = likelihood(coefficients, noise_log_factors, observations, discretization).build_distribution()
        return tfd.Independent(tfd.Masked(noise, observations.valid > 0, safe_sample_fn=lambda d: d.loc), 2)

    log_variance_mean = frame_zeros + tf.fill([prior.mean.shape[-1]], _LOG_VARIANCE_MEAN)
    noise_mean = frame_zeros[:, 0] + tf.zeros([quantity_count * NOISE_PARAMETER_COUNT])
    return tfd.JointDistributionNamed(
        {
            "log_variance": tfd.Independent(tfd.Normal(log_variance_mean, _LOG_VARIANCE_STD), 2),
            "noise_log_factors": tfd.Independent(tfd.Normal(noise_mean, 1.0), 1),
            "theta": tfd.BatchBroadcast(prior.mixture.build_distribution(), to_shape=[frame_count]),
            "residual": build_residual,
            "value": build_value,
        }
    )


def compute_conditional_log_prob(joint: tfd.JointDistribution, state: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Returns ln p(theta, residual, value | hyperparameters) for a `state` that has all five variables."""
    parts = joint.log_prob_parts(state)
    return parts["theta"] + parts["residual"] + parts["value"]
