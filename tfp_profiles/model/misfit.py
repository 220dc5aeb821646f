"""Finds structure in the residuals of a fit: runs of neighbors on one side of it, and sides that disagree.

Residuals are compared with the reported errors and with the scatter between neighbors. The model's own noise
estimate is not used, since it grows to accommodate any misfit. `xp` and the axes are as in `sorted_points`.
"""

from typing import Any, NamedTuple

from tfp_profiles.model.sorted_points import SortedPoints, convert_to_float, get_neighbors, sum_windows

# The floor of a point's standard deviation, as fractions of the fit and of its peak.
_RELATIVE_FLOOR, _PEAK_FLOOR = 0.02, 0.001
_BRIGHT_FRACTION = 0.2
# The geometric mean of |a - b| + 0.2 for independent standard normal a and b.
_DIFFERENCE_GEOMETRIC_MEAN = 1.07
# In standard deviations: the residual that each point of a run needs to widen the interval.
_PAIR_Z, _TRIPLE_Z, _STEEP_POINT_Z, _SPARSE_POINT_Z = 3.5, 2.0, 3.0, 3.0
# A residual counts for at most this many standard deviations in a window's mean.
_MAX_WINDOW_Z = 3.0
# A relative residual is over the fit plus this fraction of its peak, and counts for at most the second.
_REFERENCE_PEAK_FRACTION, _MAX_WINDOW_RESIDUAL = 0.02, 0.6
# The significance of a window's mean that widens the interval, and that sets a flag.
_WIDENING_Z, _FLAG_Z = 3.5, 5.0
# A flagged misfit is also larger than these fractions of the fit plus its peak.
_FLAG_RELATIVE_SIZE, _FLAG_PEAK_SIZE = 0.08, 0.04
_FLAG_TRIPLE_Z = 3.0
# The change of the fit between a point's two neighbors, over their sum.
_STEEP_CONTRAST = 0.2


class Misfit(NamedTuple):
    """
    Attributes:
        size: the unexplained residual at each point, and 0 where it is consistent with noise.
        is_run, is_asymmetric: the points of a misfit that is significant and large enough for a flag.
        is_steep: the points at which the fit is steep.
    """

    size: Any
    is_run: Any
    is_asymmetric: Any
    is_steep: Any


def find_misfit(xp: Any, points: SortedPoints, profile: Any, is_sparse: Any, is_symmetric: bool) -> Misfit:
    """`points` and `profile` are in units of the peak. In a frame that `is_sparse`, one point is a run."""
    residual, magnitude = points.value - profile, xp.abs(profile)
    std = xp.sqrt(points.error**2 + (_RELATIVE_FLOOR * profile) ** 2 + _PEAK_FLOOR**2)
    scatter = _estimate_scatter(xp, residual / std, magnitude > _BRIGHT_FRACTION, 2 if is_symmetric else 1)
    std = std * xp.where(is_sparse, 1.0, scatter)
    z, flag_size = residual / std, _FLAG_RELATIVE_SIZE * magnitude + _FLAG_PEAK_SIZE

    sign, abs_z = xp.sign(z), xp.abs(z)
    left_z, right_z = (sign * neighbor for neighbor in get_neighbors(xp, z, (-1, 1)))
    pair_z = xp.minimum(abs_z, xp.maximum(left_z, right_z))
    triple_z = xp.minimum(abs_z, xp.minimum(left_z, right_z))
    left, right = get_neighbors(xp, profile, (-1, 1))
    is_steep = (xp.abs(left - right) > _STEEP_CONTRAST * (xp.abs(left) + xp.abs(right))) & (left * right > 0)
    # On a steep gradient, a value between those of the neighbors suggests that the gradient is displaced.
    is_displaced = is_steep & (abs_z > _STEEP_POINT_Z) & ((points.value - left) * (points.value - right) < 0)
    is_unexplained = (pair_z > _PAIR_Z) | (triple_z > _TRIPLE_Z) | is_displaced
    size = xp.where(is_unexplained | (is_sparse & (abs_z > _SPARSE_POINT_Z)), xp.abs(residual), 0.0)
    # An error of a quarter of the channel spacing in position is no reason for a flag.
    flag_size += xp.where(is_steep, xp.abs(left - right) / 8, 0.0)
    is_run = (triple_z > _FLAG_TRIPLE_Z) & (size > flag_size)

    # The significance of a window comes from z, and its size from the relative residuals. Both are clipped,
    # so that one outlier counts for little. Windows have 9 points for a run, and 27 for the sides.
    reference = (magnitude + _REFERENCE_PEAK_FRACTION) * points.valid
    relative = xp.clip(
        residual / (magnitude + _REFERENCE_PEAK_FRACTION), -_MAX_WINDOW_RESIDUAL, _MAX_WINDOW_RESIDUAL
    )
    terms = [points.valid, xp.clip(z, -_MAX_WINDOW_Z, _MAX_WINDOW_Z), relative]
    terms += [term * points.side for term in terms] if is_symmetric else []
    sums = sum_windows(xp, xp.concat(terms, axis=1), 3 if is_symmetric else 2)
    run_z, run_size = _test_windows(xp, *xp.split(sums[1], len(terms), axis=1)[:3])
    run_size *= reference
    size, is_run = xp.maximum(size, run_size), is_run | ((run_z > _FLAG_Z) & (run_size > flag_size))

    is_asymmetric = xp.zeros_like(is_run)
    if is_symmetric:
        # The regressions on the side, which are zero in a window that holds one side only.
        count, z_sum, relative_sum, side_sum, side_z_sum, side_relative_sum = xp.split(
            sums[2], len(terms), axis=1
        )
        mean_side = side_sum / xp.maximum(count, 1.0)
        side_z, side_size = _test_windows(
            xp,
            count - mean_side * side_sum,
            side_z_sum - mean_side * z_sum,
            side_relative_sum - mean_side * relative_sum,
        )
        side_size *= reference
        size, is_asymmetric = xp.maximum(size, side_size), (side_z > _FLAG_Z) & (side_size > flag_size)
    return Misfit(size * points.valid, is_run, is_asymmetric, is_steep)


def _estimate_scatter(xp: Any, z: Any, is_bright: Any, lag: int) -> Any:
    """Returns the [frame, quantity, 1] scatter of `z`, at least 1, from differences, which a misfit leaves alone."""
    bright = convert_to_float(xp, is_bright)
    weight = bright[..., lag:] * bright[..., :-lag]
    log_difference = xp.log(xp.abs(z[..., lag:] - z[..., :-lag]) + 0.2)
    mean = xp.sum(weight * log_difference, axis=-1, keepdims=True) / (
        xp.sum(weight, axis=-1, keepdims=True) + 1e-3
    )
    return xp.maximum(xp.exp(mean) / _DIFFERENCE_GEOMETRIC_MEAN, 1.0)


def _test_windows(xp: Any, count: Any, z_sum: Any, relative_sum: Any) -> tuple[Any, Any]:
    """Returns each window's significance, and its mean relative residual where that widens the interval."""
    count = xp.maximum(count, 1.0)
    significance = xp.abs(z_sum) / xp.sqrt(count)
    return significance, convert_to_float(xp, significance > _WIDENING_Z) * xp.abs(relative_sum) / count
