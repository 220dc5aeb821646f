"""Cubic B-splines on evenly spaced knots over 0 to 1, with zero slope at 0 if `is_even`."""

import functools

import numpy as np

from baselines.methods import framewise

_POWERS_TO_SPLINES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_OFFSETS = np.arange(4)


def build_design_matrix(x: np.ndarray, knot_count: int, is_even: bool, is_slope: bool = False) -> np.ndarray:
    """[point, spline] values, or derivatives if `is_slope`."""
    index, offset = _locate_interval(x, knot_count, is_even)
    matrix = np.zeros((len(x), knot_count + is_even))
    powers = np.vander(offset, 4, True)
    if is_slope:
        powers = np.roll(powers, 1, axis=1) * _OFFSETS * (knot_count + is_even - 3)
    matrix[np.arange(len(x))[:, None], index] = powers @ _POWERS_TO_SPLINES
    return _fold_mirror_column(matrix) if is_even else matrix


def evaluate_curve(
    x: np.ndarray, coefficients: np.ndarray, is_even: bool, covariance: np.ndarray | None = None
) -> framewise.Curve:
    """The exponential of a spline. Beyond 0 to 1 it is linear in the log if falling, and else constant."""
    inside = np.clip(x, 0, 1)
    index, t = _locate_interval(inside, len(coefficients), is_even)
    full = np.concatenate([coefficients[1:2], coefficients]) if is_even else coefficients
    a, b, c, d = _POWERS_TO_SPLINES @ full[index].T
    slope = (b + t * (2 * c + 3 * t * d)) * (len(full) - 3)
    slope[slope * (x - inside) > 0] = 0
    log_value = a + t * (b + t * (c + t * d)) + slope * (x - inside)
    if covariance is None:
        return framewise.convert_log_curve(log_value, slope)
    value_rows, slope_rows = (
        build_design_matrix(inside, len(coefficients), is_even, is_slope) for is_slope in (False, True)
    )
    value_rows += slope_rows * (x - inside)[:, None]
    pairs = ((value_rows, value_rows), (value_rows, slope_rows), (slope_rows, slope_rows))
    return framewise.convert_log_curve(
        log_value, slope, tuple((u @ covariance * v).sum(axis=1) for u, v in pairs)
    )


def evaluate_linear_curve(x: np.ndarray, coefficients: np.ndarray, is_even: bool) -> framewise.Curve:
    """The spline itself. Beyond 0 to 1 it is constant."""
    inside = np.clip(x, 0, 1)
    value, slope = (
        build_design_matrix(inside, len(coefficients), is_even, is_slope) @ coefficients
        for is_slope in (False, True)
    )
    return {"": value, "_gradient": np.where(x == inside, slope, 0)}


@functools.cache
def build_second_differences(knot_count: int, is_even: bool) -> tuple[np.ndarray, np.ndarray]:
    """The [difference, spline] operator, and the x of each difference."""
    matrix = np.diff(np.eye(knot_count + is_even), 2, axis=0)
    return _fold_mirror_column(matrix) if is_even else matrix, np.linspace(0, 1, len(matrix))


def _locate_interval(x: np.ndarray, knot_count: int, is_even: bool) -> tuple[np.ndarray, np.ndarray]:
    intervals = knot_count + is_even - 3
    interval = np.minimum((x * intervals).astype(int), intervals - 1)
    return interval[:, None] + _OFFSETS, x * intervals - interval


def _fold_mirror_column(matrix: np.ndarray) -> np.ndarray:
    """Ties the spline centered one knot below 0 to its mirror image."""
    matrix[:, 2] += matrix[:, 0]
    return np.ascontiguousarray(matrix[:, 1:])
