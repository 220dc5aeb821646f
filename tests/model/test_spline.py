"""Knots, B-splines and banded sums against SciPy and dense NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from tfp_profiles.model import banded
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.knot_density import compute_excess_density
from tfp_profiles.model.knots import evaluate_bsplines
from tfp_profiles.model.links import LogLink
from tfp_profiles.model.spline import Spline

every_spline = given(seed=st.integers(0, 1000), is_symmetric=st.booleans())


def place_random_knots(rng, is_symmetric):
    spline = Spline(Architecture(is_symmetric=is_symmetric))
    density = 5 * np.exp(-(((spline.density_position - rng.uniform(0, 1)) / 0.05) ** 2))
    return spline, spline.place_knots(tf.constant(np.r_[spline.unit_span[0], density][None], tf.float32))


@every_spline
def test_bsplines_agree_with_scipy(seed, is_symmetric):
    rng = np.random.default_rng(seed)
    spline, knots = place_random_knots(rng, is_symmetric)
    location = rng.uniform(0 if is_symmetric else 1, spline.knot_count - 2, (1, 40)).astype(np.float32)
    value, derivative, interval = evaluate_bsplines(knots.breakpoints, location, is_symmetric)
    coefficients, breakpoints = rng.normal(size=spline.knot_count), knots.breakpoints.numpy()[0]
    # SciPy also needs coefficient -1, which is the mirror image of coefficient 1, and its outermost knots.
    expected = BSpline(
        np.r_[breakpoints[0] - 1, breakpoints, breakpoints[-1] + 1], np.r_[coefficients[1], coefficients], 3
    )
    for order, weights in enumerate((value, derivative)):
        actual = banded.expand_rows(weights, interval, spline.knot_count).numpy()[0] @ coefficients
        np.testing.assert_allclose(actual, expected(location[0], order), atol=1e-3)


@every_spline
def test_slope_rows_are_the_derivative_of_value_rows_inside_and_outside_the_span(seed, is_symmetric):
    rng = np.random.default_rng(seed)
    spline, knots = place_random_knots(rng, is_symmetric)
    position, coefficients = (
        rng.uniform(-1.2, 1.2, (1, 30)).astype(np.float32),
        np.cos(knots.location[0, 0] / 4),
    )

    def evaluate(shift):
        design = spline.build_design(position + np.float32(shift), knots)
        return [design.to_dense(weights).numpy()[0].astype(float) for weights in (design.value, design.slope)]

    np.testing.assert_allclose(evaluate(0)[0].sum(axis=1), 1, atol=1e-5)
    difference = (evaluate(5e-4)[0] - evaluate(-5e-4)[0]) @ coefficients / 1e-3
    np.testing.assert_allclose(evaluate(0)[1] @ coefficients, difference, atol=0.04, rtol=0.01)


@every_spline
def test_second_difference_is_the_second_derivative_in_position(seed, is_symmetric):
    _, knots = place_random_knots(np.random.default_rng(seed), is_symmetric)
    curvature = knots.compute_second_difference(0.01 * knots.location**2).numpy()[0, 0]
    np.testing.assert_allclose(curvature[0 if is_symmetric else 1 : -1], 0.02, atol=1e-3)


@pytest.mark.parametrize("is_symmetric", [True, False])
def test_zero_excess_density_gives_the_uniform_knots(is_symmetric):
    spline = Spline(Architecture(is_symmetric=is_symmetric))
    span = tf.constant(np.r_[spline.unit_span[0], 0 * spline.density_position][None], tf.float32)
    np.testing.assert_allclose(
        spline.place_knots(span).breakpoints[0], np.arange(-2, spline.knot_count + 1), atol=1e-3
    )


@every_spline
def test_banded_sums_agree_with_dense_products(seed, is_symmetric):
    rng = np.random.default_rng(seed)
    spline, knots = place_random_knots(rng, is_symmetric)
    design = spline.build_design(rng.uniform(-1, 1, (1, 60)).astype(np.float32), knots)
    value, slope = (design.to_dense(weights).numpy()[0] for weights in (design.value, design.slope))
    precision = rng.uniform(0, 2, (1, 2, 60)).astype(np.float32)
    weighted = banded.scale_blocks(banded.compute_outer_products(design.value, design.value, 2), precision)
    matrix = banded.assemble_matrix(banded.sum_by_interval(weighted, design.interval, spline.knot_count))
    np.testing.assert_allclose(matrix[0], np.einsum("pi,qp,pj->qij", value, precision[0], value), atol=1e-5)
    scale = rng.normal(0, 0.1, (1, 2, spline.knot_count, 7)).astype(np.float32)
    blocks = banded.compute_covariance_blocks([scale[..., :3], scale[..., 3:]], design.interval)
    expected = np.einsum("pi,qin,qjn,pj->qp", slope, scale[0], scale[0], value)
    np.testing.assert_allclose(
        banded.compute_bilinear_form(design.slope, blocks, design.value)[0], expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("width", "point_count", "is_refined"), [(0.02, 4.0, True), (0.3, 4.0, False), (0.02, 0.0, False)]
)
def test_knots_are_added_only_at_a_steep_edge_that_has_points(width, point_count, is_refined):
    spline = Spline(Architecture())
    position = np.interp(np.arange(spline.knot_count), spline.density_location, spline.density_position)
    coefficients = np.tile(np.log(1.05 - np.tanh(2 * (position - 0.9) / width)), (1, 2, 1)).astype(np.float32)
    density = compute_excess_density(
        spline, LogLink(), coefficients, np.full_like(coefficients, point_count)
    ).numpy()[0]
    assert (np.interp(0.9, spline.density_position, density) > 2) == is_refined
    assert density[spline.density_position < 0.75].max() < 0.01
    assert is_refined or density.max() < 0.1
