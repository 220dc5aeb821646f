"""Where a frame needs more knots than the uniform ones."""

import numpy as np
import tensorflow as tf

from tfp_profiles.model.layers import multiply_last_axis
from tfp_profiles.model.links import LinkFunction
from tfp_profiles.model.spline import Spline

# Steepness is the change of the profile per uniform knot, over its value plus this fraction of its peak.
_PEAK_FRACTION = 0.15
# The steepness that one knot resolves. Gentler profiles keep the uniform knots.
_RESOLVED_STEEPNESS = 0.16
_DENSITY_PER_STEEPNESS = 9.0
_MAX_EXCESS_DENSITY = 6.0
_MAX_EXCESS_KNOTS_PER_POINT = 1.5
_MAX_MEAN_EXCESS_DENSITY = 0.6
# In uniform knots. It extends the dense knots to the top of a peak and to the foot of a pedestal.
_BLUR_STD = 0.8


def compute_excess_density(
    spline: Spline, link: LinkFunction, coefficients: tf.Tensor, point_count: tf.Tensor
) -> tf.Tensor:
    """Returns the [frame, density point] excess knot density, in multiples of the uniform one.

    Args:
        coefficients: [frame, quantity, knot], a fit on the uniform knots.
        point_count: [frame, quantity, knot], the valid points near each knot.
    """
    location = spline.density_location
    design = spline.build_design(
        spline.density_position[None], spline.place_knots(tf.constant(spline.unit_span))
    )
    rows = tf.transpose(design.to_dense(design.value)[0])
    profile = link.invert(tf.clip_by_value(multiply_last_axis(coefficients, rows), -20.0, 20.0))
    change = tf.abs(
        multiply_last_axis(
            profile, np.array(np.gradient(np.eye(len(location)), location, axis=1), np.float32)
        )
    )
    point_density = multiply_last_axis(point_count, rows)
    peak = tf.reduce_max(tf.abs(profile) * tf.minimum(4 * point_density, 1.0), axis=-1, keepdims=True)
    steepness = change / (tf.abs(profile) + _PEAK_FRACTION * peak + 1e-6)
    limit = tf.minimum(_MAX_EXCESS_KNOTS_PER_POINT * point_density, _MAX_EXCESS_DENSITY)
    excess = tf.reduce_max(
        tf.nn.relu(tf.minimum(_DENSITY_PER_STEEPNESS * (steepness - _RESOLVED_STEEPNESS), limit)), axis=1
    )

    cell_width = np.gradient(location)
    blur = np.exp(-0.5 * ((location[:, None] - location) / _BLUR_STD) ** 2) * cell_width[:, None]
    # Subnormal weights would slow the product down.
    blur = np.where(blur > 1e-8, blur / blur.sum(axis=0), 0).astype(np.float32)
    excess = tf.sqrt(tf.square(excess) @ blur)
    mean = excess @ (cell_width / cell_width.sum())[:, None]
    return tf.stop_gradient(excess / tf.maximum(mean / _MAX_MEAN_EXCESS_DENSITY, 1.0))
