"""From a Gaussian over spline coefficients to profiles, gradients and their standard deviations."""

from typing import NamedTuple

import tensorflow as tf

from tfp_profiles.model import banded
from tfp_profiles.model.links import LinkFunction, LogLink
from tfp_profiles.model.spline import Design, evaluate_spline


class SplineMoments(NamedTuple):
    """Of the spline and its derivative. Each is [frame, quantity, point]."""

    value: tf.Tensor
    slope: tf.Tensor
    value_variance: tf.Tensor
    slope_variance: tf.Tensor
    covariance: tf.Tensor


def compute_spline_moments(
    design: Design, link: LinkFunction, mean: tf.Tensor, *scales: tf.Tensor
) -> SplineMoments:
    """
    Args:
        mean: [frame, quantity, knot].
        scales: [frame, quantity, knot, any], which side by side are a square root of each quantity's covariance.
    """
    blocks = banded.compute_covariance_blocks(scales, design.interval)
    unit = link.get_extrapolation_unit(mean)
    value_extrapolation = tf.square(unit * design.value_extrapolation_std[:, None])
    slope_extrapolation = tf.square(unit * design.slope_extrapolation_std[:, None])
    return SplineMoments(
        evaluate_spline(design.to_dense(design.value), mean),
        evaluate_spline(design.to_dense(design.slope), mean),
        banded.compute_bilinear_form(design.value, blocks, design.value) + value_extrapolation,
        banded.compute_bilinear_form(design.slope, blocks, design.slope) + slope_extrapolation,
        banded.compute_bilinear_form(design.slope, blocks, design.value),
    )


def compute_curves(moments: SplineMoments, link: LinkFunction) -> dict[str, tf.Tensor]:
    """Returns the curves by the suffix of their name in a result, with first-order standard deviations."""
    eta, slope, value_variance, slope_variance, covariance = moments
    value_std, slope_std = _compute_std(value_variance), _compute_std(slope_variance)
    if not isinstance(link, LogLink):
        return {"": eta, "_std": value_std, "_gradient": slope, "_gradient_std": slope_std}
    profile = tf.exp(eta)
    return {
        "": profile,
        "_std": profile * value_std,
        "_gradient": profile * slope,
        "_gradient_std": profile
        * _compute_std(slope_variance + 2 * slope * covariance + slope * slope * value_variance),
        "_log_gradient": slope,
        "_log_gradient_std": slope_std,
    }


def _compute_std(variance: tf.Tensor) -> tf.Tensor:
    """The slope's variance is zero on axis, where a plain square root has no derivative."""
    return tf.sqrt(tf.maximum(variance, 1e-30))
