"""The knots of one frame's cubic B-spline, and the B-splines on them.

Locations here are in uniform-knot units: without adaptation, coefficient j and knot j lie at j.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfp_profiles.model.layers import multiply_last_axis

# The knots that define the B-splines of interval i are i - 2 to i + 3.
_SUPPORT_KNOT_COUNT = 6


class Knots(NamedTuple):
    """
    Attributes:
        span: [frame, span], which determines the knots.
        breakpoints: [frame, knot + 3], the locations of knots -2 to `knot_count`.
        location: [frame, 1, knot], the Greville abscissa of each coefficient.
        spacing: [frame, 1, knot], the mean distance from each coefficient to its two neighbors.
        second_difference: [frame, knot, 4], the weights of coefficients j - 1 to j + 2 in the divided second
            difference at j.
        resampling: [frame, knot, knot], which evaluates a spline on uniform knots at `location`; None if
            these knots are the uniform ones.
    """

    span: tf.Tensor
    breakpoints: tf.Tensor
    location: tf.Tensor
    spacing: tf.Tensor
    second_difference: tf.Tensor
    resampling: tf.Tensor | None = None

    def resample(self, table: tf.Tensor) -> tf.Tensor:
        """Turns [row, knot] values on uniform knots into [frame or 1, row, knot] values on these."""
        if self.resampling is None:
            return table[None]
        return tf.linalg.matrix_transpose(multiply_last_axis(self.resampling, tf.transpose(table)))

    def compute_first_difference(self, coefficients: tf.Tensor) -> tf.Tensor:
        """Returns the central divided difference of [..., frame, row, knot] values; 0 at both ends."""
        knot_count = coefficients.shape[-1]
        stencil = np.eye(knot_count, k=-1, dtype=np.float32) - np.eye(knot_count, k=1, dtype=np.float32)
        stencil[:, [0, -1]] = 0
        return multiply_last_axis(coefficients, stencil / 2) / self.spacing

    def compute_second_difference(self, coefficients: tf.Tensor) -> tf.Tensor:
        """Returns the divided second difference of [frame, row, knot] values."""
        previous = tf.concat([coefficients[..., 1:2], coefficients[..., :-1]], axis=-1)
        following = tf.concat([coefficients[..., 1:], coefficients[..., -1:]], axis=-1)
        lower, _, upper, _ = tf.unstack(self.second_difference[:, None], axis=-1)
        return lower * (previous - coefficients) + upper * (following - coefficients)


def build_knots(span: tf.Tensor, interior: tf.Tensor, is_symmetric: bool) -> Knots:
    """Completes the [frame, any] knots that lie within the span by reflecting them about both of its ends."""
    first_index = 0 if is_symmetric else 1
    before = 2 * interior[:, :1] - tf.reverse(interior[:, 1 : 3 + first_index], [1])
    after = 2 * interior[:, -1:] - tf.reverse(interior[:, -3:-1], [1])
    breakpoints = tf.concat([before, interior, after], axis=1)
    location = (breakpoints[:, 1:-2] + breakpoints[:, 2:-1] + breakpoints[:, 3:]) / 3
    step = location[:, 1:] - location[:, :-1]
    lower_step, upper_step = tf.concat([step[:, :1], step], 1), tf.concat([step, step[:, -1:]], 1)
    spacing = (lower_step + upper_step) / 2
    # The first coefficient has a lower neighbor only as the mirror image of its upper one.
    has_neighbors = np.r_[is_symmetric, np.ones(location.shape[1] - 2), 0].astype(np.float32)
    lower, upper = has_neighbors / (spacing * lower_step), has_neighbors / (spacing * upper_step)
    second_difference = tf.stack([lower, -lower - upper, upper, tf.zeros_like(lower)], axis=-1)
    return Knots(span, breakpoints, location[:, None], spacing[:, None], second_difference)


def evaluate_bsplines(
    breakpoints: tf.Tensor, location: tf.Tensor, is_symmetric: bool
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Evaluates the four B-splines that are not zero at each [frame, point] location, by de Boor's recursion.

    Returns:
        Their values and derivatives, each [frame, point, 4], and the [frame, point] interval i. They multiply
        coefficients i - 1 to i + 2.
    """
    frame_count, width = tf.shape(breakpoints)[0], breakpoints.shape[1]
    interval = tf.searchsorted(breakpoints, location, side="right") - 3
    interval = tf.clip_by_value(interval, 0 if is_symmetric else 1, width - _SUPPORT_KNOT_COUNT)
    first_index = interval + width * tf.range(frame_count)[:, None]
    support = tf.stack([first_index + offset for offset in range(_SUPPORT_KNOT_COUNT)])
    distance = tf.gather(tf.reshape(breakpoints, [-1]), support) - location
    value, zero = tf.ones_like(location)[None], tf.zeros_like(location)[None]
    for degree in (1, 2, 3):
        left, right = distance[3 - degree : 3], distance[3 : 3 + degree]
        ratio = value / (right - left)
        value = tf.concat([right * ratio, zero], 0) - tf.concat([zero, left * ratio], 0)
    derivative = 3 * (tf.concat([zero, ratio], 0) - tf.concat([ratio, zero], 0))
    return tf.transpose(value, [1, 2, 0]), tf.transpose(derivative, [1, 2, 0]), interval
