"""Keeps rows of different shots or times from merging into one frame."""

import re

import numpy as np

from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.cells import Cells
from tfp_profiles.formats.readers.column_names import format_labels

_TITLE_FIELDS = {
    "time": re.compile(
        r"\b(?:t|time)\s*[=:]?\s*(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?![.,]?\d)\s*([mu]?s(?:ec)?\b)?", re.I
    ),
    "shot": re.compile(r"\b(?:shot|pulse|discharge)(?: no\.?| number)?\s*[=:#]?\s*(\d+)()", re.I),
}
_FRAME_LIKE_NAME = re.compile(r"time|zeit|temps|shot|schuss|pulse|discharge|slice|^t[_ ]|[\[(]m?s[\])]", re.I)
_MIN_OVERLAP = 0.6
_MAX_FRAMES_EXAMINED = 50


def group_rows(code: np.ndarray) -> list[np.ndarray]:
    """Returns the rows that share each code, in the order of the codes."""
    order = np.argsort(code, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(code[order])) + 1)


def get_block_indices(table: Cells) -> np.ndarray:
    """Returns [row]: how many empty lines, comments or repeated headers come before it."""
    return np.searchsorted(sorted(table.block_titles), np.arange(len(table.rows)), side="right")


def append_title_columns(table: Cells, indices: dict[str, int]) -> Cells:
    """Adds `time` and `shot` columns, unless among `indices`, from titles such as "shot 4711, t = 0.1 s"."""
    for field, pattern in _TITLE_FIELDS.items():
        matches = {
            row: found[-1] for row, title in table.block_titles.items() if (found := pattern.findall(title))
        }
        if field in indices or len(matches) < 2:
            continue
        starts, position = sorted(matches), table.parse_numbers([indices["position"]])[0]
        parts = [part[np.isfinite(part)] for part in np.split(position, starts)]
        if not _do_overlap([part for part in parts if part.size]):
            continue  # Remarks within one profile.
        units = {unit.lower() for _, unit in matches.values()}
        if 0 not in matches or len(units) > 1:
            raise ProfileError(
                f"some blocks of rows have no {field} in their title, or one in another unit. "
                f"Give the {field} as a column."
            )
        blocks = np.searchsorted(starts, np.arange(len(table.rows)), side="right") - 1
        table = table.append_column(field, units.pop(), [matches[starts[block]][0] for block in blocks])
    return table


def validate_single_profiles(
    table: Cells, unread: tuple[int, ...], rows: np.ndarray, frame: np.ndarray, position: np.ndarray
) -> None:
    """Raises if an unread column, or a break between rows, divides a frame into profiles of the same range.

    Args:
        rows: [point], its row in `table`.
        frame: [point], equal for points of one frame and system.
    """
    groups = [group for group in group_rows(frame) if len(group) > 3]
    groups = sorted(groups, key=len, reverse=True)[:_MAX_FRAMES_EXAMINED]
    groups = [group[np.argsort(rows[group])] for group in groups]
    groups = [group[np.isfinite(position[group])] for group in groups]
    unnamed = [i for i, label in enumerate(table.labels) if not label]
    for column in (*unread, *unnamed):
        text, is_frame_like = (
            np.array(table.get_text(column))[rows],
            bool(_FRAME_LIKE_NAME.search(table.labels[column])),
        )
        votes = [_separates_profiles(text[group], position[group], is_frame_like) for group in groups]
        if votes and np.mean(votes) >= (0.02 if is_frame_like else 0.3):
            name = format_labels([table.labels[column]]) or f"{column + 1}, which has no name,"
            raise ProfileError(
                f"column {name} was not understood, and separates rows that would be one frame. Say what it is "
                "with --columns=time=NAME, shot=NAME, frame=NAME or system=NAME, or pass --columns=ignore=NAME."
            )
    block = get_block_indices(table)[rows]
    for group in groups:
        parts = [position[group][members] for members in group_rows(block[group])]
        is_ordered = all(len(part) > 1 and len(np.unique(np.diff(part) > 0)) == 1 for part in parts)
        if is_ordered and _do_overlap(parts):
            second = group[np.flatnonzero(np.diff(block[group]))[0] + 1]
            raise ProfileError(
                f"line {table.line_numbers[rows[second]]} starts another profile, but nothing gives its time or "
                "shot. Add a time, shot or system column, and name it with --columns if needed."
            )


def _separates_profiles(text: np.ndarray, position: np.ndarray, is_frame_like: bool) -> bool:
    """A quality flag also forms groups, but they are scattered, unequal, and at distinct positions."""
    code = np.unique(text, return_inverse=True)[1]
    parts = [position[members] for members in group_rows(code)]
    sizes = np.array([len(part) for part in parts])
    if len(parts) < 2 or np.median(sizes) < 2 or not _do_overlap(parts):
        return False
    if is_frame_like or np.count_nonzero(np.diff(code)) == len(parts) - 1:
        return True
    gaps = np.diff(np.sort(position))
    has_repeats = np.mean(gaps < 0.1 * np.ptp(position) / sizes.max()) > 0.4
    return bool(
        has_repeats or (np.ptp(sizes) == 0 and np.mean(np.diff(code[np.argsort(position)]) != 0) > 0.9)
    )


def _do_overlap(parts: list[np.ndarray]) -> bool:
    """Whether at least two of these sets of positions each span most of their common range."""
    extents = sorted(np.ptp(part) for part in parts)
    return len(parts) > 1 and bool(extents[-2] >= _MIN_OVERLAP * np.ptp(np.concatenate(parts)) > 0)
