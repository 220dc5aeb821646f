"""Which frames can be fitted. No rule uses an absolute size."""

import numpy as np
import tensorflow as tf

from tfp_profiles.data.quantities import Link
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.array_namespace import TENSORFLOW
from tfp_profiles.model.observations import MaskedObservations
from tfp_profiles.model.sorted_points import SortedPoints, sort_points

MIN_POINT_COUNT = 4
# Of the channels. A plasma that covers a quarter of them passes even if some of those are faulty.
_MIN_SIGNAL_FRACTION = 0.13
# Noise cannot give this fraction of a density's channels a signal. It can those of a temperature.
_CERTAIN_SIGNAL_FRACTION = 0.5
_TEMPERATURES = ("te", "ti")
# With fewer channels, a profile is too coarse to be told from noise by its smoothness.
_MIN_SMOOTHNESS_CHANNELS = 20


def sort_masked_points(data: MaskedObservations, architecture: Architecture) -> SortedPoints:
    position, value, error = (tf.stop_gradient(array) for array in (data.position, data.value, data.error))
    return sort_points(TENSORFLOW, position, value, error, data.valid, architecture.is_symmetric)


def screen_frames(data: MaskedObservations, points: SortedPoints, architecture: Architecture) -> tf.Tensor:
    """Returns the [frame, quantity] status before fitting: OK, NO_PLASMA or TOO_FEW_POINTS."""
    is_repeat = (points.position[..., 1:] == points.position[..., :-1]) & (points.valid[..., 1:] > 0)
    has_min_point_count = _count(data.valid) - _count(is_repeat) >= MIN_POINT_COUNT
    status = tf.constant(Status.OK.value)
    # Zero is an ordinary value of a signed quantity.
    if architecture.link is Link.LOG:
        has_plasma = _detect_plasma(data, points, has_min_point_count, architecture.quantities)
        status = tf.where(has_plasma[:, None], status, Status.NO_PLASMA.value)
    return tf.where(has_min_point_count, status, Status.TOO_FEW_POINTS.value)


def apply_screening(screening: tf.Tensor, status: tf.Tensor, flags: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the status and flags of the fit, or those of the `screening` where it rejected the frame."""
    # Values that are all negative have no signal either, but their sign is the more useful cause.
    is_negative = tf.bitwise.bitwise_and(flags[:, :1], QualityFlag.NEGATIVE_VALUES.value) > 0
    has_no_plasma, is_absent = screening == Status.NO_PLASMA.value, screening == Status.TOO_FEW_POINTS.value
    cause = tf.where(is_negative, QualityFlag.NEGATIVE_VALUES.value, QualityFlag.NO_PLASMA.value)
    flags = tf.where(is_absent, QualityFlag.TOO_FEW_POINTS.value, tf.where(has_no_plasma, cause, flags))
    screening = tf.where(has_no_plasma & is_negative, Status.FAILED.value, screening)
    return tf.where(screening == Status.OK.value, status, screening), flags


def _detect_plasma(
    data: MaskedObservations,
    points: SortedPoints,
    has_min_point_count: tf.Tensor,
    quantities: tuple[str, ...],
) -> tf.Tensor:
    """Returns which frames have enough channels with a signal-to-noise ratio above 2, or a smooth profile."""
    has_error = data.has_error & has_min_point_count[..., None]
    has_signal = has_error & (data.value > 2 * data.error)
    error_count, signal_count = _count(has_error), _count(has_signal)
    fraction, has_errors = signal_count / tf.maximum(error_count, 1.0), error_count >= MIN_POINT_COUNT
    smooth_fraction = _count_smooth_runs(points.value) / tf.maximum(_count(data.valid) - 3, 1.0)
    is_smooth = tf.reduce_all(~has_min_point_count | (smooth_fraction >= _MIN_SIGNAL_FRACTION), axis=1)

    # One quantity alone has a signal by chance more often than two do, so it must also look like a profile.
    is_density = np.array([name not in _TEMPERATURES for name in quantities])
    is_certain = (fraction >= _CERTAIN_SIGNAL_FRACTION) & is_density
    needs_no_shape = tf.reduce_any(
        is_certain | (has_errors & (error_count < _MIN_SMOOTHNESS_CHANNELS)), axis=1
    )
    is_detected = tf.reduce_all(~has_errors | _has_enough_signal(signal_count, error_count), axis=1)
    has_plasma = is_detected & (is_smooth | needs_no_shape)
    if len(quantities) == 1:
        return has_plasma
    # Te and ne may be in the same channels, or each in its own.
    pair_count = _count(tf.reduce_all(has_error, axis=1))
    has_plasma |= tf.reduce_prod(fraction, axis=1) >= _MIN_SIGNAL_FRACTION
    has_paired_signal = _has_enough_signal(_count(tf.reduce_all(has_signal, axis=1)), pair_count)
    return tf.where(pair_count >= MIN_POINT_COUNT, has_paired_signal, has_plasma)


def _has_enough_signal(signal_count: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return signal_count >= tf.maximum(_MIN_SIGNAL_FRACTION * count, 2.0)


def _count_smooth_runs(value: tf.Tensor) -> tf.Tensor:
    """Counts the runs of four neighbors whose logarithms have little curvature.

    Equal values are a floor or a sentinel, not a profile, unless the whole frame is flat.
    """
    log_value = tf.math.log(tf.where(value > 0, value, np.nan))
    step = log_value[..., 1:] - log_value[..., :-1]
    is_flat = tf.reduce_all(~(tf.abs(step) > 0), axis=-1, keepdims=True)
    curvature, step = step[..., 1:] - step[..., :-1], step[..., 1:]
    is_gentle = (tf.abs(curvature) < 0.3 + 0.5 * tf.abs(step)) & ((step != 0) | is_flat)
    return _count(is_gentle[..., 1:] & is_gentle[..., :-1])


def _count(mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(mask, tf.float32), axis=-1)
