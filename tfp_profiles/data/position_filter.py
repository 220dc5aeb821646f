"""Masks positions that are sentinel values or failed mappings, which would stretch the knots and the grid."""

from typing import Any

# How many times further from the center than all the rest.
_MIN_DISTANCE_RATIO = 5.0


def mask_position_outliers(xp: Any, position: Any, used: Any, even: bool) -> Any:
    """`used` without the few points, if any, that lie far beyond all others.

    Args:
        xp: NumPy, or TensorFlow's version of it.
        position: [frame, channel], finite.
        used: [frame, channel], boolean.
        even: the center is the axis.
    """
    zero, one = xp.zeros_like(position), xp.ones_like(position)

    def count_points(mask: Any) -> Any:
        return xp.sum(xp.where(mask, one, zero), axis=1, keepdims=True)

    def compute_distance(mask: Any) -> Any:
        total = xp.sum(xp.where(mask, position, zero), axis=1, keepdims=True)
        return xp.abs(position if even else position - total / xp.maximum(count_points(mask), one))

    def get_maximum(array: Any, mask: Any) -> Any:
        return xp.max(xp.where(mask, array, zero), axis=1, keepdims=True)

    # Twice, for sentinel values of two sizes.
    for _ in range(2):
        initial_distance = compute_distance(used)
        near = used & (2 * initial_distance <= get_maximum(initial_distance, used))
        refined_distance, far = compute_distance(near), used & ~near
        is_contiguous = far & (refined_distance <= _MIN_DISTANCE_RATIO * get_maximum(refined_distance, near))
        used = used & ~(
            far & (count_points(is_contiguous) < 1) & (count_points(near) > 2 * count_points(far))
        )
    return used
