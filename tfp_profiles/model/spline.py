"""The cubic B-spline that represents every profile: its span, its knots and its design matrix."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.banded import expand_rows
from tfp_profiles.model.knots import Knots, build_knots, evaluate_bsplines

# The uniform knots are uniform in a cubic warp of position, which makes them denser at the plasma edge.
_KNOT_WARP_COEFFICIENT = 0.3
_SPAN_MARGIN = 0.03
_MAX_SPAN_RATIO = 1.25
# Beyond the span the slope decays over this length, and the standard deviation grows at this rate.
# Both are per half-span.
_EXTRAPOLATION_LENGTH = 0.05
_EXTRAPOLATION_STD_RATE = 5.0


class Design(NamedTuple):
    """The rows of the design matrix at [frame, point] positions.

    Attributes:
        value, slope: [frame, point, 4], the weights of coefficients `interval` - 1 to `interval` + 2 in the
            spline and in its derivative.
        value_extrapolation_std, slope_extrapolation_std: [frame, point], zero within the span.
    """

    value: tf.Tensor
    slope: tf.Tensor
    interval: tf.Tensor
    value_extrapolation_std: tf.Tensor
    slope_extrapolation_std: tf.Tensor
    knot_count: int

    def to_dense(self, weights: tf.Tensor) -> tf.Tensor:
        """Returns `value` or `slope` as [frame, point, knot]."""
        return expand_rows(weights, self.interval, self.knot_count)


class Spline:
    """
    Attributes:
        density_position: [density point], where the excess knot density is tabulated, in the unit span.
        density_location: the same in uniform-knot units.
    """

    def __init__(self, architecture: Architecture) -> None:
        self.is_symmetric, self.knot_count = architecture.is_symmetric, architecture.knot_count
        self._min_span = architecture.span
        self._uniform_knots = np.arange(0 if self.is_symmetric else 1, self.knot_count - 1, dtype=np.float32)
        self.unit_span = np.array([[0 if self.is_symmetric else -1, 1]], np.float32)
        self.density_position = np.linspace(
            self.unit_span[0, 0], 1, architecture.span_width - 2, dtype=np.float32
        )
        self.density_location = self._warp(self.density_position)[0]

    def compute_range(self, position: tf.Tensor, is_used: tf.Tensor) -> tf.Tensor:
        """Returns the [frame, 2] range that covers the used positions. Both arguments are [frame, channel]."""
        position = tf.abs(position) if self.is_symmetric else position
        low = tf.reduce_min(tf.where(is_used, position, np.inf), axis=1)
        high = tf.reduce_max(tf.where(is_used, position, -np.inf), axis=1)
        low = tf.zeros_like(low) if self.is_symmetric else low
        if self._min_span:
            low, high = tf.minimum(low, self._min_span[0]), tf.maximum(high, self._min_span[1])
        else:
            margin = _SPAN_MARGIN * (high - low) / (1 if self.is_symmetric else 2)
            low, high = low if self.is_symmetric else low - margin, high + margin
        return tf.where((high > low)[:, None], tf.stack([low, high], axis=1), [0.0, 1.0])

    def exceeds_trained_span(self, span: tf.Tensor) -> tf.Tensor:
        """[frame]: the points reach far beyond those that a model with a fixed span was trained on."""
        low, high = self._min_span or (-np.inf, np.inf)
        return span[:, 1] - span[:, 0] > _MAX_SPAN_RATIO * (high - low)

    def normalize_location(self, location: tf.Tensor) -> tf.Tensor:
        """Maps the locations of the first and the last uniform coefficient to the ends of the unit span."""
        low = self.unit_span[0, 0]
        return low + location * ((1 - low) / (self.knot_count - 1))

    def place_knots(self, span: tf.Tensor) -> Knots:
        """Returns the knots of a [frame, span] span. With two columns, they are the uniform ones."""
        uniform = tf.zeros_like(span[:, :1]) + self._uniform_knots
        uniform_knots = build_knots(span, uniform, self.is_symmetric)
        if span.shape[1] == 2:
            return uniform_knots
        # Each interval gets an equal part of the integral of 1 + excess density.
        mass = (1 + (span[:, 2:-1] + span[:, 3:]) / 2) * np.diff(self.density_location)
        cumulative = tf.pad(tf.cumsum(mass, axis=1), [[0, 0], [1, 0]])
        quantile = cumulative[:, -1:] * np.linspace(0, 1, len(self._uniform_knots), dtype=np.float32)
        cell = tf.clip_by_value(tf.searchsorted(cumulative, quantile) - 1, 0, mass.shape[1] - 1)
        fraction = (quantile - tf.gather(cumulative, cell, batch_dims=1)) / tf.gather(
            mass, cell, batch_dims=1
        )
        cell_start, cell_end = (tf.gather(self.density_location, cell + offset) for offset in (0, 1))
        interior = cell_start + fraction * (cell_end - cell_start)
        interior.set_shape(uniform.shape)
        knots = build_knots(span, interior, self.is_symmetric)

        location = knots.location[:, 0]
        inside = tf.clip_by_value(location, self._uniform_knots[0], self._uniform_knots[-1])
        value, slope, interval = evaluate_bsplines(uniform_knots.breakpoints, inside, self.is_symmetric)
        resampling = expand_rows(value + slope * (location - inside)[..., None], interval, self.knot_count)
        return knots._replace(resampling=resampling)

    def build_design(self, position: tf.Tensor, knots: Knots) -> Design:
        """Returns the design at finite [frame, point] positions."""
        low, high = knots.span[:, :1], knots.span[:, 1:2]
        origin, length = (0.0, high) if self.is_symmetric else ((low + high) / 2, (high - low) / 2)
        signed = tf.clip_by_value((position - origin) / length, -100.0, 100.0)
        direction = tf.sign(signed) if self.is_symmetric else 1.0
        normalized = tf.abs(signed) if self.is_symmetric else signed
        inside = tf.clip_by_value(normalized, -1.0, 1.0)
        overshoot = normalized - inside

        location, jacobian = self._warp(inside)
        value, slope, interval = evaluate_bsplines(knots.breakpoints, location, self.is_symmetric)
        saturation = tf.tanh(overshoot / _EXTRAPOLATION_LENGTH)
        value += slope * (jacobian * _EXTRAPOLATION_LENGTH * saturation)[..., None]
        slope *= (jacobian * (1 - saturation * saturation) * direction / length)[..., None]
        stds = (
            _EXTRAPOLATION_STD_RATE * tf.abs(overshoot),
            _EXTRAPOLATION_STD_RATE * tf.abs(saturation) / length,
        )
        return Design(value, slope, interval, *stds, self.knot_count)

    def _warp(self, normalized: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the location of positions in the unit span, and its derivative."""
        first, last = float(self._uniform_knots[0]), float(self._uniform_knots[-1])
        scale = (last - first) / (1 if self.is_symmetric else 2)
        cubic = _KNOT_WARP_COEFFICIENT * normalized * normalized
        warped = (1 - _KNOT_WARP_COEFFICIENT + cubic) * normalized
        return last + (warped - 1) * scale, scale * (1 - _KNOT_WARP_COEFFICIENT + 3 * cubic)


def evaluate_spline(rows: tf.Tensor, coefficients: tf.Tensor) -> tf.Tensor:
    """[frame, point, knot] rows on [..., frame, quantity, knot] give [..., frame, quantity, point]."""
    return tf.matmul(coefficients, rows, transpose_b=True)
