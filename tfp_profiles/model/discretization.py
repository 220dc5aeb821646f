"""A frame's points on its knots: all that the solves and the encoder need of their positions."""

from typing import NamedTuple

import tensorflow as tf

from tfp_profiles.model import banded
from tfp_profiles.model.knots import Knots
from tfp_profiles.model.observations import NormalizedObservations
from tfp_profiles.model.spline import Spline


class Discretization(NamedTuple):
    """
    Attributes:
        rows: [frame, channel, knot], the design matrix.
        interval: [frame, channel], as in Design.
        outer_products: [frame, channel, quantity * 16], of each row with itself.
    """

    knots: Knots
    rows: tf.Tensor
    interval: tf.Tensor
    outer_products: tf.Tensor


def discretize_observations(
    spline: Spline, observations: NormalizedObservations, knots: Knots
) -> Discretization:
    design = spline.build_design(observations.position, knots)
    outer_products = banded.compute_outer_products(design.value, design.value, observations.value.shape[1])
    return Discretization(knots, design.to_dense(design.value), design.interval, outer_products)
