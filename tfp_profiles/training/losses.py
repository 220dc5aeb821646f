"""The training objective, for each frame."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfp_profiles.data.quantities import get_point_fields
from tfp_profiles.model.curves import compute_spline_moments
from tfp_profiles.model.discretization import discretize_observations
from tfp_profiles.model.observations import normalize_observations, zero_nonfinite
from tfp_profiles.model.profile_model import EncoderOutput, ProfileModel
from tfp_profiles.model.spline import evaluate_spline
from tfp_profiles.training.config import TrainConfig

Batch = Mapping[str, tf.Tensor]

# Of the label loss. The fit on uniform knots decides the final knots, through which no gradient passes.
_UNIFORM_FIT_WEIGHT = 0.05
_UNIFORM_FIT_TOLERANCE = 0.05


def compute_losses(
    model: ProfileModel, batch: Batch, seed: tf.Tensor, config: TrainConfig
) -> dict[str, tf.Tensor]:
    """Returns [frame] losses in nats. `total` is the one to minimize."""

    def mix_densities(density: tf.Tensor) -> tf.Tensor:
        own, other = tf.split(batch["density_weights"], 2, axis=1)
        return tf.maximum(own * density, other * tf.reverse(density, [0]))

    is_supervised = config.objective == "semi_supervised"
    output = model.infer(model.mask(batch), transform_density=mix_densities if is_supervised else tf.identity)
    if is_supervised:
        # The ELBO rewards a variance that follows the noise, so where there are labels they train it.
        pseudo = output.pseudo_observations
        output = output._replace(
            pseudo_observations=pseudo._replace(log_variance=tf.stop_gradient(pseudo.log_variance))
        )
    losses = {"negative_elbo": compute_negative_elbo(model, output, seed)}
    # The noise factors are a point estimate under their unit normal prior.
    total = tf.reduce_sum(output.pseudo_observations.noise_log_factors**2, axis=-1) / 2
    total += batch["elbo_weight"][:, 0] * losses["negative_elbo"]
    if is_supervised:
        losses["label"], uniform_fit_loss = _compute_label_losses(model, batch, output)
        total += config.label_weight * losses["label"]
        if model.architecture.has_adaptive_knots:
            total += config.label_weight * _UNIFORM_FIT_WEIGHT * uniform_fit_loss
        if config.held_out_weight:
            total += config.held_out_weight * _compute_held_out_loss(model, batch, output)
    return losses | {"total": total}


def build_validator(model: ProfileModel, batch: Mapping[str, np.ndarray]) -> Callable[[], float]:
    """Returns a function that gives the mean loss on the batch's held-out points, or else on its labels."""

    @tf.function(autograph=False)
    def compute_loss(batch: Batch) -> tf.Tensor:
        output = model.infer(model.mask(batch))
        if "held_out_position" in batch:
            return tf.reduce_mean(_compute_held_out_loss(model, batch, output))
        return tf.reduce_mean(_compute_label_losses(model, batch, output)[0])

    return lambda: float(compute_loss(batch))


def compute_negative_elbo(model: ProfileModel, output: EncoderOutput, seed: tf.Tensor) -> tf.Tensor:
    """Eq. 20, with the gradient estimator whose variance vanishes as the encoder becomes exact."""
    return tfp.vi.monte_carlo_variational_loss(
        model.build_log_density(output),
        output.posterior.build_distribution(),
        gradient_estimator=tfp.vi.GradientEstimators.DOUBLY_REPARAMETERIZED,
        stopped_surrogate_posterior=tf.nest.map_structure(
            tf.stop_gradient, output.posterior
        ).build_distribution(),
        seed=seed,
    )


def _compute_held_out_loss(model: ProfileModel, batch: Batch, output: EncoderOutput) -> tf.Tensor:
    """Returns the negative predictive log likelihood of the points that the encoder did not receive."""
    fields = {name: batch[f"held_out_{name}"] for name in get_point_fields(model.architecture.quantities)}
    held_out = normalize_observations(model.mask(fields), output.observations.scale)
    discretization = discretize_observations(model.spline, held_out, output.discretization.knots)
    noise = model.compute_noise(output._replace(observations=held_out, discretization=discretization))
    variance = tf.reduce_sum((discretization.rows[:, None] @ output.compute_scale()) ** 2, axis=-1)
    scale = tf.sqrt(noise.scale**2 + model.link.get_derivative(noise.profile) ** 2 * variance)
    log_likelihood = noise._replace(scale=scale).build_distribution().log_prob(held_out.value)
    return -tf.reduce_sum(held_out.valid * log_likelihood, axis=[1, 2])


def _compute_label_losses(
    model: ProfileModel, batch: Batch, output: EncoderOutput
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the mean negative log probability of the label profiles and slopes under the posterior, and a
    robust distance of the fit on uniform knots from those profiles."""
    spline, knots, position = model.spline, output.discretization.knots, batch["target_position"]
    moments = compute_spline_moments(
        spline.build_design(position, knots), model.link, output.coefficients, output.compute_scale()
    )
    value, slope = (
        tf.stack([batch[f"target_{q}{suffix}"] for q in model.architecture.quantities], 1)
        for suffix in ("", "_slope")
    )
    has_points = tf.reduce_max(output.observations.valid, axis=-1, keepdims=True)
    weight = has_points * tf.cast(tf.math.is_finite(value), tf.float32) * batch["target_weight"][:, None]
    factor, offset = model.link.get_affine_map(output.observations.scale)
    value, slope = (zero_nonfinite(value) - offset) / factor, zero_nonfinite(slope) / factor
    length = (knots.span[:, 1] - knots.span[:, 0])[:, None, None]

    def compute_negative_log_prob(residual: tf.Tensor, variance: tf.Tensor) -> tf.Tensor:
        return -tfp.distributions.StudentT(10.0, 0.0, 0.92 * tf.sqrt(variance)).log_prob(residual)

    loss = compute_negative_log_prob(value - moments.value, moments.value_variance + 1e-6)
    loss += compute_negative_log_prob(
        (slope - moments.slope) * length, moments.slope_variance * length**2 + 1e-4
    )
    uniform_design = spline.build_design(position, spline.place_knots(knots.span[:, :2]))
    uniform_fit = evaluate_spline(uniform_design.to_dense(uniform_design.value), output.uniform_coefficients)
    uniform_loss = tf.math.log1p(tf.square((value - uniform_fit) / _UNIFORM_FIT_TOLERANCE))
    return tf.reduce_mean(loss * weight, [1, 2]), tf.reduce_mean(uniform_loss * weight, [1, 2])
