"""Raw measurements made safe for float32 arithmetic: masked, and relative to each frame's own scale."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from tfp_profiles.data.position_filter import mask_position_outliers
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.data.validity import get_valid_mask
from tfp_profiles.model.architecture import Architecture

_MAX_NORMALIZED_VALUE = 1e4


class MaskedObservations(NamedTuple):
    """As given, but free of NaN. `position` is [frame, channel], the rest [frame, quantity, channel]."""

    position: tf.Tensor
    value: tf.Tensor
    error: tf.Tensor
    valid: tf.Tensor
    has_error: tf.Tensor


class NormalizedObservations(NamedTuple):
    """The encoder's input.

    Attributes:
        position: [frame, channel].
        value, error: [frame, quantity, channel] over the scale; the error is 0 where none is reported.
        valid, has_error: the same shape, as 0 or 1.
        scale: [frame, quantity, 1].
    """

    position: tf.Tensor
    value: tf.Tensor
    error: tf.Tensor
    valid: tf.Tensor
    has_error: tf.Tensor
    scale: tf.Tensor


def zero_nonfinite(array: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.math.is_finite(array), array, 0.0)


def mask_invalid_observations(
    inputs: Mapping[str, tf.Tensor], architecture: Architecture
) -> MaskedObservations:
    """Stacks the measurement inputs of a signature, and replaces what is not a valid measurement by 0."""
    xp = tf.experimental.numpy
    value = tf.stack([inputs[q] for q in architecture.quantities], axis=1)
    error = tf.stack([inputs[f"{q}_error"] for q in architecture.quantities], axis=1)
    valid = get_valid_mask(xp, tf.expand_dims(inputs["position"], 1), value, error)
    if architecture.quantities != ELECTRON_QUANTITIES:
        # Charge-exchange analysis writes exactly 0, with a positive error, for a channel that it did not fit.
        valid &= value != 0
    position = zero_nonfinite(inputs["position"])
    valid &= mask_position_outliers(xp, position, tf.reduce_any(valid, axis=1), architecture.is_symmetric)[
        :, None
    ]
    has_error = valid & tf.math.is_finite(error)
    # Replace before any arithmetic: tf.where would still pass a NaN gradient back.
    value, error = tf.where(valid, value, 0.0), tf.where(has_error, error, 0.0)
    return MaskedObservations(position, value, error, valid, has_error)


def normalize_observations(masked: MaskedObservations, scale: tf.Tensor) -> NormalizedObservations:
    return NormalizedObservations(
        position=masked.position,
        value=tf.clip_by_value(masked.value / scale, -_MAX_NORMALIZED_VALUE, _MAX_NORMALIZED_VALUE),
        error=tf.minimum(masked.error / tf.abs(scale), _MAX_NORMALIZED_VALUE),
        valid=tf.cast(masked.valid, tf.float32),
        has_error=tf.cast(masked.has_error, tf.float32),
        scale=scale,
    )
