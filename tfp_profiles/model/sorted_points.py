"""Each frame's valid points in order of position, and sums over their neighbors.

`xp` is `numpy`, or `array_namespace.TENSORFLOW` in the exported graph. Arrays are [frame, quantity, channel].
"""

from typing import Any, NamedTuple

# Of the position: separates mirror-image positions, so that the order of the channels does not matter.
_SIDE_TIE_BREAK = 1e-5
_INVALID_POSITION = 1e38


class SortedPoints(NamedTuple):
    """Valid points come first. `value`, `error` and `side` are 0 at the others.

    Attributes:
        order: the channel of each point.
        position: on a flux coordinate, the distance from the axis, so that the two sides interleave.
        valid: 0 or 1.
        error: 0 where none is reported.
        side: -1 at a negative position, and otherwise 1.
    """

    order: Any
    position: Any
    valid: Any
    value: Any
    error: Any
    side: Any


def sort_points(
    xp: Any, position: Any, value: Any, error: Any, is_valid: Any, is_symmetric: bool
) -> SortedPoints:
    """`position` is [frame, channel]. All are finite float32, with 0 for a missing value or error."""
    position = xp.where(is_valid, position[:, None], _INVALID_POSITION)
    key = xp.abs(position) + _SIDE_TIE_BREAK * position if is_symmetric else position
    order = xp.argsort(key, axis=-1, stable=True)
    position, value, error = (xp.take_along_axis(array, order, axis=-1) for array in (position, value, error))
    valid = convert_to_float(xp, position < _INVALID_POSITION)
    side = valid - 2 * convert_to_float(xp, position < 0)
    return SortedPoints(order, position * (side if is_symmetric else valid), valid, value, error, side)


def convert_to_float(xp: Any, mask: Any) -> Any:
    return xp.astype(mask, xp.float32)


def count_points(xp: Any, mask: Any) -> Any:
    """Returns the [frame, quantity] number of true elements."""
    return xp.sum(convert_to_float(xp, mask), axis=-1)


def get_neighbors(xp: Any, array: Any, offsets: tuple[int, ...]) -> list[Any]:
    """Returns `array[..., i + offset]` at each index i, for each offset; 0 beyond the ends."""
    radius = max(map(abs, offsets))
    padded = xp.pad(array, [(0, 0)] * (len(array.shape) - 1) + [(radius, radius)])
    return [padded[..., radius + offset : (offset - radius) or None] for offset in offsets]


def sum_windows(xp: Any, array: Any, level_count: int) -> list[Any]:
    """Returns the sums over the 3, 9, 27 and so on points around each point. A cumulative sum is much slower."""
    margin, sums = (3**level_count - 1) // 2, []
    array = xp.pad(array, [(0, 0), (0, 0), (margin, margin)])
    for step in (3**level for level in range(level_count)):
        array, margin = (
            array[..., : -2 * step] + array[..., step:-step] + array[..., 2 * step :],
            margin - step,
        )
        sums.append(array[..., margin : -margin or None])
    return sums


def get_position_range(xp: Any, points: SortedPoints) -> Any:
    """Returns the [frame, quantity, 1] distance from the first to the last valid point."""
    return xp.max((points.position - points.position[..., :1]) * points.valid, axis=-1, keepdims=True)
