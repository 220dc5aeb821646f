"""How a profile f follows from the spline eta: f = exp(eta) for a positive quantity, f = eta for a signed one.

A model works on values divided by each frame's own scale. All tensors are [frame, quantity, any].
"""

import abc

import tensorflow as tf

from tfp_profiles.data.quantities import Link

_INITIAL_STD = 0.3
_MAX_RELATIVE_ERROR = 1e4


class LinkFunction(abc.ABC):
    @abc.abstractmethod
    def invert(self, eta: tf.Tensor) -> tf.Tensor:
        """Returns f."""

    @abc.abstractmethod
    def get_derivative(self, profile: tf.Tensor) -> tf.Tensor:
        """Returns df / d eta, given f."""

    @abc.abstractmethod
    def get_affine_map(self, scale: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the factor and the offset that turn eta of f / `scale` into eta of f."""

    @abc.abstractmethod
    def get_extrapolation_unit(self, coefficients: tf.Tensor) -> tf.Tensor:
        """Returns the [frame, quantity, 1] unit of eta in which a design gives its extrapolation errors."""

    @abc.abstractmethod
    def estimate_scale(self, value: tf.Tensor, error: tf.Tensor) -> tf.Tensor:
        """Returns the [frame, quantity, 1] typical value. Invalid points have value 0."""

    @abc.abstractmethod
    def initialize_targets(self, value: tf.Tensor, error: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns eta of each point and its variance, which is at least 0.3 ** 2."""

    @abc.abstractmethod
    def compute_step(self, value: tf.Tensor, profile: tf.Tensor, noise_scale: tf.Tensor) -> tf.Tensor:
        """Returns the change of eta that would take the profile to each point."""


class LogLink(LinkFunction):
    def invert(self, eta: tf.Tensor) -> tf.Tensor:
        return tf.exp(eta)

    def get_derivative(self, profile: tf.Tensor) -> tf.Tensor:
        return profile

    def get_affine_map(self, scale: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.ones_like(scale), tf.math.log(scale)

    def get_extrapolation_unit(self, coefficients: tf.Tensor) -> tf.Tensor:
        return tf.ones_like(coefficients[..., :1])

    def estimate_scale(self, value: tf.Tensor, error: tf.Tensor) -> tf.Tensor:
        """A robust geometric mean of the well-measured values."""
        is_positive = value > 0
        value = tf.where(is_positive, value, 1.0)
        log_value, relative_error = tf.math.log(value), tf.minimum(error / value, _MAX_RELATIVE_ERROR)
        weight = tf.where(is_positive, 1 / (1 + tf.square(relative_error / _INITIAL_STD)), 0.0)
        center = _compute_weighted_mean(log_value, weight)
        for _ in range(2):
            center = _compute_weighted_mean(log_value, weight / (1 + tf.square(log_value - center)))
        return tf.exp(center)

    def initialize_targets(self, value: tf.Tensor, error: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        positive = tf.maximum(value, tf.clip_by_value(error / 2, 0.01, 0.1))
        return tf.math.log(positive), _INITIAL_STD**2 + (error / positive) ** 2 + (1 - value / positive) ** 2

    def compute_step(self, value: tf.Tensor, profile: tf.Tensor, noise_scale: tf.Tensor) -> tf.Tensor:
        """ln(value / f) at a high signal-to-noise ratio, and linear in the value near and below zero."""

        def make_positive(array: tf.Tensor) -> tf.Tensor:
            ratio = tf.maximum(array / noise_scale, -30.0)
            return ratio + tf.sqrt(ratio**2 + 1)

        log_ratio = tf.math.log(make_positive(value) / make_positive(profile))
        return log_ratio * tf.sqrt(1 + (noise_scale / profile) ** 2)


class IdentityLink(LinkFunction):
    def invert(self, eta: tf.Tensor) -> tf.Tensor:
        return eta

    def get_derivative(self, profile: tf.Tensor) -> tf.Tensor:
        return tf.ones_like(profile)

    def get_affine_map(self, scale: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return scale, tf.zeros_like(scale)

    def get_extrapolation_unit(self, coefficients: tf.Tensor) -> tf.Tensor:
        return tf.stop_gradient(tf.reduce_max(tf.abs(coefficients), axis=-1, keepdims=True))

    def estimate_scale(self, value: tf.Tensor, error: tf.Tensor) -> tf.Tensor:
        """The typical magnitude, with the prevailing sign, so that negating the values negates the fit."""
        magnitude = LogLink().estimate_scale(tf.where(value != 0, tf.abs(value) + error, 0.0), error)
        weight = 1 / (1 + tf.square(tf.minimum(error / magnitude, _MAX_RELATIVE_ERROR) / _INITIAL_STD))
        balance = tf.reduce_sum(weight * tf.tanh(value / magnitude), axis=-1, keepdims=True)
        return tf.where(balance < 0, -magnitude, magnitude)

    def initialize_targets(self, value: tf.Tensor, error: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Values are clipped, since no logarithm bounds the influence of an outlier."""
        clipped = tf.clip_by_value(value, -5.0, 5.0)
        return clipped, _INITIAL_STD**2 + error**2 + (value - clipped) ** 2

    def compute_step(self, value: tf.Tensor, profile: tf.Tensor, noise_scale: tf.Tensor) -> tf.Tensor:
        return value - profile


LINK_FUNCTIONS: dict[Link, LinkFunction] = {Link.LOG: LogLink(), Link.IDENTITY: IdentityLink()}


def _compute_weighted_mean(value: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    total = tf.reduce_sum(weight * value, axis=-1, keepdims=True)
    return tf.math.divide_no_nan(total, tf.reduce_sum(weight, axis=-1, keepdims=True))
