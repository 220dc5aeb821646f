"""All the weights, and the iterations that lead from a frame's points to its posterior."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from tfp_profiles.data.quantities import get_point_fields
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.banded import assemble_matrix
from tfp_profiles.model.basis import Basis
from tfp_profiles.model.discretization import Discretization, discretize_observations
from tfp_profiles.model.encoder import (
    EncoderIteration,
    EncoderState,
    PseudoObservations,
    initialize_pseudo_observations,
)
from tfp_profiles.model.gaussian import compute_covariance_root
from tfp_profiles.model.joint import build_joint_distribution, compute_conditional_log_prob
from tfp_profiles.model.knot_density import compute_excess_density
from tfp_profiles.model.likelihood import Likelihood, Noise
from tfp_profiles.model.links import LINK_FUNCTIONS
from tfp_profiles.model.observations import (
    MaskedObservations,
    NormalizedObservations,
    mask_invalid_observations,
    normalize_observations,
)
from tfp_profiles.model.posterior import (
    BlockGaussianPosterior,
    NormalEquations,
    build_normal_equations,
    compute_novelty,
    solve_posterior,
    solve_residual,
)
from tfp_profiles.model.prior import Mixture, Prior, build_residual_precision
from tfp_profiles.model.spline import Spline, evaluate_spline


class EncoderOutput(NamedTuple):
    """A frame's posterior, and the inputs of the last solve.

    Attributes:
        coefficients: [frame, quantity, knot], the posterior mean, for values over `observations.scale`.
        uniform_coefficients: the same of the fit on uniform knots from which the knots were placed.
        prior: on the frame's knots.
    """

    observations: NormalizedObservations
    discretization: Discretization
    coefficients: tf.Tensor
    uniform_coefficients: tf.Tensor
    posterior: BlockGaussianPosterior
    pseudo_observations: PseudoObservations
    equations: NormalEquations
    mixture_weights: tf.Tensor
    prior: Prior

    def compute_scale(self) -> tf.Tensor:
        """Returns a [frame, quantity, knot, noise] square root of each quantity's own covariance."""
        return tf.concat(self.posterior.compute_scales(self.prior.basis), axis=-1)

    def compute_prior_moments(self) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the coefficients' mean and scales, as in `compute_scales`, under the last solve's prior."""
        mean, covariance = self.prior.mixture.match_moments(self.mixture_weights)
        shared = self.prior.basis @ tf.linalg.cholesky(covariance)[:, None]
        precision = build_residual_precision(self.discretization.knots, self.pseudo_observations.log_variance)
        independent = compute_covariance_root(tf.linalg.cholesky(assemble_matrix(precision)))
        return self.prior.compute_coefficients(mean), shared, independent

    def compute_novelty(self) -> tf.Tensor:
        return compute_novelty(self.posterior, self.equations, self.prior, self.mixture_weights)


class ProfileModel(tf.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.link = architecture, LINK_FUNCTIONS[architecture.link]
        self.spline = Spline(architecture)
        self.basis = Basis(architecture)
        self.mixture = Mixture(architecture)
        self.likelihood = Likelihood(self.spline, architecture)
        residual_only_count = architecture.residual_only_iteration_count
        self.iterations = [
            EncoderIteration(self.spline, architecture, is_residual_only=index < residual_only_count)
            for index in range(residual_only_count + architecture.joint_iteration_count)
        ]
        # Keras creates its weights on the first call.
        self.infer(self.mask(dict.fromkeys(get_point_fields(architecture.quantities), tf.ones([1, 1]))))

    def get_variables(self) -> dict[str, tf.Variable]:
        """Returns every variable by the key under which it is stored. The keys are part of the model format."""
        parts: dict[str, Any] = {"basis": self.basis, "mixture": self.mixture, "likelihood": self.likelihood}
        parts |= {f"encoder/{index}": iteration for index, iteration in enumerate(self.iterations)}
        return {f"{name}/{key}": v for name, part in parts.items() for key, v in part.get_variables().items()}

    def get_weights(self) -> dict[str, np.ndarray]:
        return {key: variable.numpy() for key, variable in self.get_variables().items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        for key, variable in self.get_variables().items():
            variable.assign(weights[key])

    def build_prior(self) -> Prior:
        """Returns the learned prior on the uniform knots."""
        mean, basis = self.basis()
        return Prior(mean[None], basis[None], self.mixture())

    def mask(self, inputs: Mapping[str, tf.Tensor]) -> MaskedObservations:
        return mask_invalid_observations(inputs, self.architecture)

    def discretize(
        self, masked: MaskedObservations, span: tf.Tensor | None = None
    ) -> tuple[NormalizedObservations, Discretization]:
        """Normalizes the points, and puts them on uniform knots. A NaN range in `span` is taken from the frame."""
        observations = normalize_observations(masked, self.link.estimate_scale(masked.value, masked.error))
        own_range = self.spline.compute_range(masked.position, tf.reduce_any(masked.valid, axis=1))
        knots = self.spline.place_knots(own_range if span is None else _fill_nan(span[:, :2], own_range))
        return observations, discretize_observations(self.spline, observations, knots)

    def build_joint_distribution(self, masked: MaskedObservations) -> tfd.JointDistribution:
        """Returns the generative model at these positions and errors. Sampling it runs no encoder."""
        return build_joint_distribution(self.build_prior(), self.likelihood, *self.discretize(masked))

    def build_log_density(self, output: EncoderOutput) -> Callable[..., tf.Tensor]:
        """Returns ln p(theta, residual, measured values) at the hyperparameters that the encoder chose."""
        joint = build_joint_distribution(
            output.prior, self.likelihood, output.observations, output.discretization
        )
        fixed = {
            "log_variance": output.pseudo_observations.log_variance,
            "noise_log_factors": output.pseudo_observations.noise_log_factors,
            "value": output.observations.value,
        }
        return lambda theta, residual: compute_conditional_log_prob(
            joint, fixed | {"theta": theta, "residual": residual}
        )

    def compute_elbo_at_mean(self, output: EncoderOutput) -> tf.Tensor:
        """Returns Eq. 20 for each frame, without sampling. It is the log evidence if the posterior is exact."""
        mean = {"theta": output.posterior.theta, "residual": output.posterior.residual}
        return self.build_log_density(output)(**mean) - output.posterior.build_distribution().log_prob(mean)

    def compute_noise(self, output: EncoderOutput) -> Noise:
        noise_log_factors = output.pseudo_observations.noise_log_factors
        return self.likelihood(
            output.coefficients, noise_log_factors, output.observations, output.discretization
        )

    def infer(
        self,
        masked: MaskedObservations,
        span: tf.Tensor | None = None,
        smoothing: tf.Tensor | None = None,
        transform_density: Callable[[tf.Tensor], tf.Tensor] = tf.identity,
    ) -> EncoderOutput:
        """Runs the encoder.

        Args:
            span: [frame, span_width]. What is NaN or None is chosen from the frame.
            smoothing: [frame, 1], which divides the residual's variance.
            transform_density: is applied to the excess knot density that the frame would get.
        """
        observations, discretization = self.discretize(masked, span)
        prior, residual_only_count = self.build_prior(), self.architecture.residual_only_iteration_count

        pseudo = initialize_pseudo_observations(observations, self.link, self.spline.knot_count)
        state = _fit_residual(pseudo, discretization, prior)
        for iteration in self.iterations[:residual_only_count]:
            pseudo = iteration(state, observations, discretization, self.likelihood)
            state = _fit_residual(pseudo, discretization, prior)

        uniform_coefficients = state.coefficients
        if self.architecture.has_adaptive_knots:
            point_count = observations.valid @ discretization.rows
            density = compute_excess_density(self.spline, self.link, uniform_coefficients, point_count)
            density = transform_density(density if span is None else _fill_nan(span[:, 2:], density))
            knots = self.spline.place_knots(tf.concat([discretization.knots.span, density], axis=1))
            discretization, prior = (
                discretize_observations(self.spline, observations, knots),
                prior.resample(knots),
            )
            state = _fit_residual(pseudo.resample(knots), discretization, prior)

        theta = tf.zeros_like(observations.scale[:, 0]) + tf.zeros([prior.basis.shape[-1]])
        for index, iteration in enumerate(self.iterations[residual_only_count:]):
            pseudo = iteration(state, observations, discretization, self.likelihood)
            if smoothing is not None and iteration is self.iterations[-1]:
                pseudo = pseudo.apply_smoothing(smoothing)
            equations, precision = _build_system(pseudo, discretization, prior.compute_coefficients(theta))
            posterior, mixture_weights = solve_posterior(
                equations, precision, prior, theta, select_component=index > 0
            )
            theta = tf.stop_gradient(posterior.theta)
            coefficients = prior.compute_coefficients(posterior.theta, posterior.residual)
            state = EncoderState(
                coefficients,
                state.residual_only_coefficients,
                posterior.residual,
                pseudo.log_variance,
                pseudo.noise_log_factors,
            )
        return EncoderOutput(
            observations,
            discretization,
            coefficients,
            uniform_coefficients,
            posterior,
            pseudo,
            equations,
            mixture_weights,
            prior,
        )


def _build_system(
    pseudo: PseudoObservations, discretization: Discretization, reference: tf.Tensor
) -> tuple[NormalEquations, tf.Tensor]:
    """Returns the normal equations for the difference from `reference`, and the residual's precision."""
    difference = pseudo.target - evaluate_spline(discretization.rows, reference)
    equations = build_normal_equations(discretization, difference, pseudo.precision)
    return equations, build_residual_precision(discretization.knots, pseudo.log_variance)


def _fit_residual(pseudo: PseudoObservations, discretization: Discretization, prior: Prior) -> EncoderState:
    residual = solve_residual(*_build_system(pseudo, discretization, prior.mean))
    coefficients = prior.mean + residual
    return EncoderState(coefficients, coefficients, residual, pseudo.log_variance, pseudo.noise_log_factors)


def _fill_nan(array: tf.Tensor, fallback: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_finite(array), array, fallback)
