"""The amortized encoder (Eq. 21): one iteration takes the last fit and sets up the next linear solve.

With its output layers at zero, an iteration is one step of Student-t reweighting at a fixed residual
variance. The networks learn corrections to that. Points interact only through sums over the knots and over the
frame, so their number and order are free.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.discretization import Discretization
from tfp_profiles.model.knots import Knots
from tfp_profiles.model.layers import apply_to_last_axis, get_layer_variables
from tfp_profiles.model.likelihood import MIN_RELATIVE_NOISE, NOISE_PARAMETER_COUNT, Likelihood, Noise
from tfp_profiles.model.links import LINK_FUNCTIONS, LinkFunction
from tfp_profiles.model.observations import NormalizedObservations
from tfp_profiles.model.spline import Spline, evaluate_spline

transpose = tf.linalg.matrix_transpose

_MESSAGE_WIDTH = 8
# Minimum, initial and maximum log variance of the residual's second difference on the uniform knots.
# Without a basis, the residual must stay flexible.
_RESIDUAL_ONLY_LOG_VARIANCES = (-10.0, -5.0, 1.0)
_JOINT_LOG_VARIANCES = (-18.0, -9.0, 1.0)


class EncoderState(NamedTuple):
    """The last fit. `noise_log_factors` is as in Likelihood, and the rest are [frame, quantity, knot]."""

    coefficients: tf.Tensor
    residual_only_coefficients: tf.Tensor
    residual: tf.Tensor
    log_variance: tf.Tensor
    noise_log_factors: tf.Tensor


class PseudoObservations(NamedTuple):
    """A Gaussian observation of the spline for each point, and the hyperparameters of the next solve.

    `target` and `precision` are [frame, quantity, channel]; the others are as in EncoderState.
    """

    target: tf.Tensor
    precision: tf.Tensor
    log_variance: tf.Tensor
    noise_log_factors: tf.Tensor

    def apply_smoothing(self, smoothing: tf.Tensor) -> PseudoObservations:
        """Divides the residual's variance by the [frame, 1] `smoothing`, within the range of training."""
        minimum, _, maximum = _JOINT_LOG_VARIANCES
        log_variance = self.log_variance - tf.math.log(smoothing)[..., None]
        return self._replace(
            log_variance=tf.clip_by_value(log_variance, minimum, tf.maximum(self.log_variance, maximum))
        )

    def resample(self, knots: Knots) -> PseudoObservations:
        """Moves the variance from the uniform knots to `knots`, and raises it where those are denser."""
        log_variance = evaluate_spline(knots.resampling, self.log_variance)
        return self._replace(log_variance=log_variance + 2 * _compute_log_refinement(knots))


def initialize_pseudo_observations(
    observations: NormalizedObservations, link: LinkFunction, knot_count: int
) -> PseudoObservations:
    """Returns each point's own value as its target, with a wide error, for a flexible spline."""
    target, variance = link.initialize_targets(observations.value, observations.error)
    zero = tf.zeros_like(observations.scale)
    log_variance = zero + tf.fill([knot_count], _RESIDUAL_ONLY_LOG_VARIANCES[1])
    noise_log_factors = tf.tile(zero[..., 0], [1, NOISE_PARAMETER_COUNT])
    return PseudoObservations(target, observations.valid / variance, log_variance, noise_log_factors)


class EncoderIteration(tf_keras.layers.Layer):
    def __init__(self, spline: Spline, architecture: Architecture, is_residual_only: bool) -> None:
        super().__init__()
        self._spline, self._link = spline, LINK_FUNCTIONS[architecture.link]
        self._has_adaptive_knots = architecture.has_adaptive_knots
        self._log_variances = _RESIDUAL_ONLY_LOG_VARIANCES if is_residual_only else _JOINT_LOG_VARIANCES
        width, quantity_count = architecture.hidden_width, len(architecture.quantities)
        dense, convolution = tf_keras.layers.Dense, tf_keras.layers.Conv1D
        self.point_layer = dense(width, activation="relu")
        self.message_layer = dense(_MESSAGE_WIDTH, activation="tanh")
        self.frame_layer = dense(width, activation="relu")
        self.noise_layer = dense(quantity_count * NOISE_PARAMETER_COUNT, kernel_initializer="zeros")
        self.knot_layer = dense(width)
        self.frame_to_knot_layer = dense(width)
        self.convolutions = [convolution(width, 5, padding="same", activation="relu") for _ in range(2)]
        self.variance_layer = dense(quantity_count, kernel_initializer="zeros")
        self.variance_offset = self.add_weight(
            "variance_offset", [quantity_count, spline.knot_count], initializer="zeros"
        )
        self.context_layer = dense(_MESSAGE_WIDTH)
        self.point_update_layer = dense(width, activation="relu")
        self.correction_layer = dense(3 * quantity_count, kernel_initializer="zeros")

    def call(
        self,
        state: EncoderState,
        observations: NormalizedObservations,
        discretization: Discretization,
        likelihood: Likelihood,
    ) -> PseudoObservations:
        rows, knots = discretization.rows, discretization.knots
        noise = likelihood(state.coefficients, state.noise_log_factors, observations, discretization)
        derivative, noise_scale = (
            self._link.get_derivative(noise.profile),
            noise.get_one_sided_scale(observations.value),
        )
        step = tf.clip_by_value(
            self._link.compute_step(observations.value, noise.profile, noise_scale), -20.0, 20.0
        )
        precision = (
            observations.valid * noise.compute_weight(observations.value) * (derivative / noise_scale) ** 2
        )
        is_used = tf.reduce_max(observations.valid, axis=1, keepdims=True)
        count = precision.shape[1]
        knot_sums = tf.concat([precision, precision * step, is_used], axis=1) @ rows
        information, misfit, nearby_count = tf.split(knot_sums, [count, count, 1], axis=1)

        leverage = precision / (evaluate_spline(rows, information) + precision + 1)
        point = apply_to_last_axis(
            self.point_layer, transpose(self._build_point_features(noise, observations, step, leverage))
        )
        point_count = tf.reduce_sum(is_used, axis=-1)
        pooled = (is_used @ point)[:, 0] / (point_count + 1)
        frame = self.frame_layer(tf.concat([pooled, tf.math.log1p(point_count) / 2 - 2], -1))

        messages = (transpose(apply_to_last_axis(self.message_layer, point)) * is_used) @ rows
        features = [
            messages / (nearby_count + 0.5),
            tf.math.log1p(nearby_count),
            tf.math.log1p(information) / 4 - 1,
            _apply_softsign(misfit * tf.math.rsqrt(information + 1)),
            *self._build_shape_features(state, knots),
        ]
        knot = apply_to_last_axis(self.knot_layer, transpose(tf.concat(features, axis=1)))
        knot = tf.nn.relu(knot + self.frame_to_knot_layer(frame)[:, None])
        for layer in self.convolutions:
            knot += layer(knot)

        context = rows @ apply_to_last_axis(self.context_layer, knot)
        corrections = apply_to_last_axis(
            lambda x: self.correction_layer(self.point_update_layer(x)), tf.concat([point, context], axis=-1)
        )
        log_precision_offset, step_logit, shift = tf.split(transpose(corrections), 3, axis=1)
        precision = tf.minimum(
            precision * tf.exp(tf.minimum(log_precision_offset, 6.0)), MIN_RELATIVE_NOISE**-2
        )
        step = step * 2 * tf.sigmoid(step_logit) + 0.2 * shift * noise.scale / (noise.scale + derivative)
        noise_log_factors = state.noise_log_factors + self.noise_layer(frame)
        return PseudoObservations(
            noise.eta + step, precision, self._compute_log_variance(knot, knots), noise_log_factors
        )

    def get_variables(self) -> dict[str, tf.Variable]:
        return {"variance_offset": self.variance_offset} | get_layer_variables(
            point=self.point_layer,
            message=self.message_layer,
            frame=self.frame_layer,
            noise=self.noise_layer,
            knot=self.knot_layer,
            frame_to_knot=self.frame_to_knot_layer,
            convolution_0=self.convolutions[0],
            convolution_1=self.convolutions[1],
            variance=self.variance_layer,
            context=self.context_layer,
            point_update=self.point_update_layer,
            correction=self.correction_layer,
        )

    def _compute_log_variance(self, knot_embedding: tf.Tensor, knots: Knots) -> tf.Tensor:
        minimum, initial, maximum = self._log_variances
        logit = transpose(apply_to_last_axis(self.variance_layer, knot_embedding)) / 2
        logit += knots.resample(tf.convert_to_tensor(self.variance_offset))
        logit += float(np.log((initial - minimum) / (maximum - initial)))
        # The variance of a second difference between neighbors falls as the cube of their spacing.
        return minimum + (maximum + 3 * _compute_log_refinement(knots) - minimum) * tf.sigmoid(logit)

    def _build_point_features(
        self, noise: Noise, observations: NormalizedObservations, step: tf.Tensor, leverage: tf.Tensor
    ) -> tf.Tensor:
        """Returns [frame, feature, channel], which is zero for a missing point."""
        has_error, log_error = observations.has_error, tf.math.log(observations.error + 1e-6)
        log_derivative = tf.math.log(self._link.get_derivative(noise.profile))
        log_magnitude = tf.math.log(tf.abs(observations.value) + 1e-6)
        z = _apply_softsign((observations.value - noise.profile) / noise.scale)
        features = [
            tf.ones_like(z),
            has_error,
            z / 2,
            tf.abs(z) - 1,
            tf.tanh(step),
            noise.eta / 3,
            tf.tanh((tf.math.log(noise.scale) - log_derivative + 2.5) / 3) * 2,
            tf.tanh((log_error - log_derivative + 3) / 3) * 2 * has_error,
            tf.tanh((log_error - log_magnitude + 3) / 3) * 2 * has_error,
            leverage,
        ]
        return tf.concat([feature * observations.valid for feature in features], axis=1)

    def _build_shape_features(self, state: EncoderState, knots: Knots) -> list[tf.Tensor]:
        """Returns features that are each [frame, feature, knot]."""
        both = tf.concat([state.coefficients, state.residual], axis=1)
        curvature, residual_curvature = tf.split(knots.compute_second_difference(both), 2, axis=1)
        slope = knots.compute_first_difference(state.coefficients)
        features = [
            self._spline.normalize_location(knots.location),
            state.coefficients / 3,
            _apply_softsign(5 * slope),
            _apply_softsign(30 * curvature) / 2,
            _apply_softsign(residual_curvature * tf.exp(-state.log_variance / 2)),
            _apply_softsign(20 * state.residual) / 2,
            _apply_softsign(30 * (state.coefficients - state.residual_only_coefficients)),
            state.log_variance / 4 + 2,
        ]
        if self._has_adaptive_knots:
            # The slope and curvature features above saturate on a narrow pedestal.
            features += [
                tf.math.log(knots.spacing),
                _apply_softsign(slope),
                _apply_softsign(2 * curvature * knots.spacing),
            ]
        return features


def _compute_log_refinement(knots: Knots) -> tf.Tensor:
    """Returns ln of how many times denser than the uniform ones the knots are; 0 where they are sparser."""
    return tf.nn.relu(-tf.math.log(knots.spacing))


def _apply_softsign(array: tf.Tensor) -> tf.Tensor:
    """Linear near zero, and within +-5."""
    return array / (1 + 0.2 * tf.abs(array))
