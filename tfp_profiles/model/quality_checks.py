"""Checks a finished fit against its points, with everything that one frame can show.

The same code runs in the exported graph and in NumPy. `xp` and the axes are as in `sorted_points`.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY, Link
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.model.misfit import find_misfit
from tfp_profiles.model.sorted_points import (
    SortedPoints,
    convert_to_float,
    count_points,
    get_neighbors,
    get_position_range,
)

# With fewer points, one that disagrees with the fit may as well be right.
MIN_REDUNDANT_POINTS = 12
# A point with a lower weight is an outlier.
MIN_INLIER_WEIGHT = 0.3
_MAX_NORMALIZED_VALUE = 1e4
# A frame that is half corrupted reaches about 0.6 by chance, and a real one is seldom under 0.75.
_MIN_AGREEING_FRACTION = 0.65
_MAX_NEGATIVE_FRACTION = 0.1
# Of the fit, for a positive quantity. A larger standard deviation of the logarithm has no meaning.
_MAX_RELATIVE_MISFIT = 1.5
# Positions are repeats if they are closer than this fraction of the mean spacing.
_REPEAT_SPACING = 0.05
# A cliff: the density falls to this fraction between adjacent channels, at most this fraction of the range apart.
_CLIFF_RATIO, _MAX_CLIFF_SPACING = 0.3, 0.03
# Of their peaks: Te and ne at the top of a cliff that a plasma edge is unlikely to explain.
_MIN_CLIFF_HEIGHT = 0.25
# An inner edge: in this inner part of a range that starts off axis, most temperatures are this low.
_INNER_FRACTION, _MIN_INNER_POSITION, _MAX_INNER_TEMPERATURE = 0.15, 0.1, 0.3
# Of the peak of Te. Outside this temperature, where stray light is common, a misfit sets no flag.
_MIN_FLAG_TEMPERATURE = 0.05
# The same for an ion quantity, of its own peak: at the edge, passive emission corrupts charge exchange.
_MIN_FLAG_ION_FRACTION = 0.2


class FitCheck(NamedTuple):
    """
    Attributes:
        status, flags: [frame, quantity] int32.
        chi_square: [frame, quantity], the mean over the inliers.
        misfit_std: [frame, quantity, channel], in channel order: what the spline's error must also include.
        repeat_factor: [frame, quantity], the factor on the posterior's scale for points that share a position.
    """

    status: Any
    flags: Any
    chi_square: Any
    misfit_std: Any
    repeat_factor: Any


class FittedPoints(NamedTuple):
    """Measurements and their fit, in channel order. All are finite float32. A missing value or error is 0."""

    value: Any
    error: Any
    profile: Any
    weight: Any
    noise_scale: Any


def check_fit(
    xp: Any, fitted: FittedPoints, points: SortedPoints, quantities: tuple[str, ...], is_symmetric: bool
) -> FitCheck:
    """`points` are the measurements of `fitted`, sorted."""
    is_log, magnitude = QUANTITY_REGISTRY[quantities[0]].link is Link.LOG, xp.abs(fitted.profile)
    inlier = convert_to_float(xp, fitted.weight >= MIN_INLIER_WEIGHT)
    # Outliers and points with no signal do not show the peak.
    peak_weight = 1e-3 * convert_to_float(xp, fitted.weight > 0) + inlier * convert_to_float(
        xp, fitted.error <= magnitude
    )
    peak = xp.max(magnitude * peak_weight, axis=-1, keepdims=True) + 1e-30
    value, error, profile = (
        xp.clip(array / peak, -_MAX_NORMALIZED_VALUE, _MAX_NORMALIZED_VALUE)
        for array in (
            points.value,
            points.error,
            xp.take_along_axis(fitted.profile, points.order, axis=-1) * points.valid,
        )
    )
    points, point_count = points._replace(value=value, error=error), xp.sum(points.valid, axis=-1)
    is_sparse = point_count < MIN_REDUNDANT_POINTS
    misfit = find_misfit(xp, points, profile, is_sparse[..., None], is_symmetric)
    is_scattered = _compute_agreeing_fraction(xp, points, profile) < _MIN_AGREEING_FRACTION
    failures = {}
    if quantities == ELECTRON_QUANTITIES:
        te_value, te_error, te_profile = (array[:, :1] for array in fitted[:3])
        te_value = te_value * convert_to_float(xp, te_value > 3 * te_error)
        te_value, te_profile = (
            xp.take_along_axis(array, points.order[:, 1:], axis=-1) / peak[:, :1]
            for array in (te_value, te_profile)
        )
        te_profile = xp.concat([profile[:, :1], te_profile], axis=1)
        is_inside = (te_profile > _MIN_FLAG_TEMPERATURE) | (point_count[:, :1, None] < 1)
        failures[QualityFlag.CHANNELS_BLIND] = _follows_cliff(
            xp, _select_quantity(points, 1), te_value, profile[:, 1:]
        )
    else:
        is_inside = xp.abs(profile) > _MIN_FLAG_ION_FRACTION
    is_run, is_asymmetric = misfit.is_run & is_inside, misfit.is_asymmetric & is_inside
    widened = {
        QualityFlag.POOR_FIT: is_scattered | xp.any(is_run & ~misfit.is_steep, axis=-1),
        QualityFlag.UNDER_RESOLVED: xp.any(is_run & misfit.is_steep, axis=-1),
        QualityFlag.SIDES_DISAGREE: xp.any(is_asymmetric, axis=-1),
    }
    if is_log:
        is_negative = value < -xp.maximum(3 * error, 0.1)
        max_count = xp.maximum(_MAX_NEGATIVE_FRACTION * point_count, 1.0)
        failures[QualityFlag.NEGATIVE_VALUES] = count_points(xp, is_negative) > max_count
    if is_symmetric and quantities[0] in ("te", "ti"):
        failures[QualityFlag.WRONG_COORDINATE] = _vanishes_inward(xp, points)
    flags = sum(xp.where(is_set, flag.value, 0) for flag, is_set in (widened | failures).items())
    is_failed = is_scattered & ~is_sparse
    for is_set in failures.values():
        is_failed |= is_set
    status = xp.where(
        is_failed, Status.FAILED.value, xp.where(flags > 0, Status.NOVEL.value, Status.OK.value)
    )

    std = xp.maximum(xp.where(fitted.error > 0, fitted.error, fitted.noise_scale), 1e-6 * peak)
    z = xp.clip((fitted.value - fitted.profile) / std, -_MAX_NORMALIZED_VALUE, _MAX_NORMALIZED_VALUE)
    chi_square = xp.sum(inlier * z**2, axis=-1) / xp.maximum(xp.sum(inlier, axis=-1), 1.0)
    misfit_std = (
        xp.minimum(misfit.size / (profile + 1e-6), _MAX_RELATIVE_MISFIT) if is_log else misfit.size * peak
    )
    misfit_std = xp.take_along_axis(misfit_std, xp.argsort(points.order, axis=-1), axis=-1)
    return FitCheck(status, flags, chi_square, misfit_std, _compute_repeat_factor(xp, points))


def project_misfit(xp: Any, misfit_std: Any, valid: Any, basis: Any) -> Any:
    """Returns [frame, quantity, knot] coefficients whose spline is about half of `misfit_std` around it.

    They are root mean squares with inverse-distance weights, which also fill the gaps between channels.

    Args:
        misfit_std, valid: [frame, quantity, channel] in channel order, `valid` as 0 or 1.
        basis: [frame, channel, knot].
    """
    index = np.arange(basis.shape[-1], dtype=np.float32)
    kernel = 1 / (1 + (index[:, None] - index) ** 2) ** 3
    total, weight = xp.split(xp.concat([misfit_std**2, valid], axis=1) @ basis @ kernel, 2, axis=1)
    return xp.sqrt(xp.maximum(total, 0.0) / xp.maximum(weight, 1e-20))


def combine_quantities(xp: Any, status: Any, flags: Any) -> tuple[Any, Any]:
    """Returns the [frame] status and flags. A quantity with too few points counts only if all have."""
    is_absent = status == Status.TOO_FEW_POINTS.value
    is_ignored = is_absent & ~xp.all(is_absent, axis=1, keepdims=True)
    status, flags = xp.where(is_ignored, 0, status), xp.where(is_ignored, 0, flags)
    return xp.max(status, axis=1), functools.reduce(xp.bitwise_or, xp.unstack(flags, axis=1))


def find_cliffs(xp: Any, ne: SortedPoints, te: Any, direction: int, min_te: float) -> Any:
    """Returns the points after which, in `direction`, the density vanishes at once while Te is high.

    Args:
        ne: in units of its peak.
        te: at the same points, in units of its peak, and 0 where it is not significant.
        direction: 1 or -1.
    """
    offsets = (direction, 2 * direction, 3 * direction)
    # Inverted, so that missing points and the padding are not dark.
    darkness = ne.valid / xp.maximum(ne.value + 2 * ne.error, 1e-6)
    first, second, third = get_neighbors(xp, darkness, offsets)
    # At most the peak, or two adjacent spikes would make a cliff of the plasma beside them.
    height = xp.minimum(xp.minimum(ne.value, 1.0), get_neighbors(xp, ne.value, (-direction,))[0])
    is_cliff = (height > _MIN_CLIFF_HEIGHT) & (
        _CLIFF_RATIO * height * xp.minimum(first, xp.minimum(second, third)) > 1
    )
    previous_te, next_te = get_neighbors(xp, te, (-direction, direction))
    next_position, next_excess = (
        get_neighbors(xp, a, (direction,))[0] for a in (ne.position, ne.value - 3 * ne.error)
    )
    is_adjacent = xp.abs(next_position - ne.position) < _MAX_CLIFF_SPACING * get_position_range(xp, ne)
    is_cold_plasma = (next_excess > 0) & (next_te > 0) & (next_te < 0.5 * te)
    return is_cliff & is_adjacent & (xp.minimum(te, previous_te) > min_te) & ~is_cold_plasma


def _follows_cliff(xp: Any, ne: SortedPoints, te: Any, profile: Any) -> Any:
    """Returns the [frame, 1] fits of the density that took channels with no signal for the edge of the plasma."""
    lower, upper = get_neighbors(xp, profile, (-3, 3))
    falls_inward = find_cliffs(xp, ne, te, -1, _MIN_CLIFF_HEIGHT) & (lower < 0.5 * upper)
    falls_outward = find_cliffs(xp, ne, te, 1, _MIN_CLIFF_HEIGHT) & (upper < 0.5 * lower)
    return xp.any(falls_inward | falls_outward, axis=-1)


def _vanishes_inward(xp: Any, points: SortedPoints) -> Any:
    """Returns the [frame, 1] temperatures that have an inner edge, which none has on a flux coordinate."""
    points = _select_quantity(points, 0)
    position, first = points.position, points.position[..., :1]
    is_inner = (points.valid > 0) & (position < first + _INNER_FRACTION * get_position_range(xp, points))
    cold_count = count_points(xp, is_inner & (points.value < _MAX_INNER_TEMPERATURE))
    is_off_axis = first[..., 0] > _MIN_INNER_POSITION * xp.max(position, axis=-1)
    return is_off_axis & (cold_count > xp.maximum(count_points(xp, is_inner) / 2, 1.0))


def _select_quantity(points: SortedPoints, index: int) -> SortedPoints:
    return SortedPoints(*(array[:, index : index + 1] for array in points))


def _compute_agreeing_fraction(xp: Any, points: SortedPoints, profile: Any) -> Any:
    """Returns the [frame, quantity] fraction of the significant points that lie near the fit."""
    is_significant = xp.abs(points.value) > 3 * points.error
    # With no reported error, a point is significant only where the fit is.
    is_significant &= (points.error > 0) | (xp.abs(profile) > 0.2)
    tolerance = 3 * xp.sqrt(points.error**2 + (0.1 * profile) ** 2 + 0.005**2)
    is_near = is_significant & (xp.abs(points.value - profile) < tolerance)
    return (count_points(xp, is_near) + 1e-3) / (count_points(xp, is_significant) + 1e-3)


def _compute_repeat_factor(xp: Any, points: SortedPoints) -> Any:
    """Points at one position share their gain error, so together they count as one."""
    count = xp.maximum(xp.sum(points.valid, axis=-1, keepdims=True), 1.0)
    is_repeat = xp.abs(points.position[..., 1:] - points.position[..., :-1]) * count
    is_repeat = is_repeat < _REPEAT_SPACING * get_position_range(xp, points)
    is_repeat &= points.side[..., 1:] * points.side[..., :-1] > 0
    return xp.sqrt(count[..., 0] / xp.maximum(count[..., 0] - count_points(xp, is_repeat), 1.0))
