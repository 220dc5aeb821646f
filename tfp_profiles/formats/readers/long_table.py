"""Tables with one row for each measured point."""

import unicodedata
from typing import Any

import numpy as np

from tfp_profiles.data import limits
from tfp_profiles.data.frames import MEASUREMENT_FIELDS, Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.cells import Cells
from tfp_profiles.formats.readers.column_names import format_labels
from tfp_profiles.formats.readers.column_selection import ColumnSelection
from tfp_profiles.formats.readers.options import ReadOptions
from tfp_profiles.formats.readers.row_groups import group_rows, validate_single_profiles
from tfp_profiles.preprocessing import time_alignment

Columns = dict[str, np.ndarray]

LABEL_FIELDS = ("shot", "campaign", "frame", "system", "channel")
_POINT_FIELDS = ("position", *MEASUREMENT_FIELDS)
_MAX_CELLS_PER_ROW = 100


def read_long_table(table: Cells, selection: ColumnSelection, options: ReadOptions) -> Frames:
    columns = selection.indices
    rows, table_rows = _read_rows(table, columns)
    if "time" in rows and "frame" not in rows:
        rows["time"] = _align_times(rows, options)
    frame = _encode_rows(rows, "campaign", "shot", "frame", "time")
    profile = _encode_rows(rows | {"in_frame": frame}, "in_frame", "system")
    validate_single_profiles(table, selection.unread, table_rows, profile, rows["position"])
    is_time_guessed = "time" in rows and "time" not in options.columns
    if is_time_guessed and 2 < len(frame) == frame.max() + 1 == len(np.unique(rows["position"])):
        raise ProfileError(
            f"{format_labels([table.labels[columns['time']]])} was read as the time, which leaves one point in each "
            "frame. Say what it is with --columns, as in te=NAME or ignore=NAME."
        )
    channel = _assign_channels(rows, frame, bool(options.ignored_columns))
    shape = (frame.max() + 1, channel.max() + 1)
    limits.check_limit(shape[1], limits.MAX_CHANNELS, "channels")
    if shape[0] * shape[1] > max(_MAX_CELLS_PER_ROW * len(frame), 1e6):
        raise ProfileError(
            "nearly every row has its own time and channel. Check --columns and --time_tolerance."
        )
    fields: dict[str, Any] = {"unread_columns": [table.labels[i] for i in selection.unread]}
    for name, values in rows.items():
        if name in _POINT_FIELDS:
            fields[name] = np.full(shape, np.nan)
            fields[name][frame, channel] = values
        elif name not in ("frame", "channel"):
            owner = channel if name in ("z", "system") else frame
            fields[name] = values[np.unique(owner, return_index=True)[1]]
    return options.build_frames(
        fields, {name: table.units[i] for name, i in columns.items()}, selection.coordinate
    )


def _read_rows(table: Cells, columns: dict[str, int]) -> tuple[Columns, np.ndarray]:
    """Returns the distinct rows, in an order that does not depend on the file's, and their indices in `table`."""
    numeric = [name for name in (*_POINT_FIELDS, "z", "time") if name in columns]
    rows = dict(zip(numeric, table.parse_numbers([columns[name] for name in numeric]), strict=True))
    rows |= {name: np.array(table.get_text(columns[name])) for name in LABEL_FIELDS if name in columns}
    has_value = np.any([np.isfinite(rows[q]) for q in QUANTITY_REGISTRY if q in rows], axis=0)
    is_kept = np.ones(len(has_value), bool)
    for name in [name for name in ("time", *LABEL_FIELDS) if name in rows]:
        is_blank = ~np.isfinite(rows[name]) if name == "time" else rows[name] == ""
        if is_blank.all():
            del rows[name]
            continue
        if (incomplete_rows := np.flatnonzero(is_blank & has_value)).size:
            raise ProfileError(
                f"{table.describe_cell(incomplete_rows[0], columns[name])} gives no {name}. Fill it in on every row."
            )
        is_kept &= ~is_blank
    if not (is_kept & has_value & np.isfinite(rows["position"])).any():
        raise ProfileError("holds no profile: no row has both a position and a value. Check --columns.")
    rows = {
        name: normalize_labels(values[is_kept]) if name in LABEL_FIELDS else values[is_kept]
        for name, values in rows.items()
    }
    first = np.unique(_encode_rows(rows, *rows), return_index=True)[1]
    return {name: values[first] for name, values in rows.items()}, np.flatnonzero(is_kept)[first]


def normalize_labels(text: np.ndarray) -> np.ndarray:
    """Returns integers if all are, so that channel 10 follows 9. Otherwise each name in its commonest spelling."""
    digits = [str(label).removeprefix("#").removesuffix(".0") for label in text]
    is_whole = all(label.removeprefix("-").isdecimal() and len(label) < 19 for label in digits)
    if is_whole:
        return np.array([int(label) for label in digits])
    spellings, counts = np.unique(text, return_counts=True)
    canonical = {_fold_case(name): name for name in spellings[np.argsort(counts, kind="stable")]}
    return np.array([canonical[_fold_case(name)] for name in text])


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _encode_rows(rows: Columns, *names: str) -> np.ndarray:
    """[row]: numbers the distinct combinations of these columns in sorted order."""
    code = np.zeros(len(rows["position"]), int)
    for name in names:
        if name in rows:
            distinct, inverse = np.unique(rows[name], return_inverse=True)
            code = np.unique(code * len(distinct) + inverse, return_inverse=True)[1]
    return code


def _rank_rows(code: np.ndarray) -> np.ndarray:
    """[row]: how many earlier rows have the same code."""
    rank = np.zeros_like(code)
    for members in group_rows(code):
        rank[members] = np.arange(len(members))
    return rank


def _align_times(rows: Columns, options: ReadOptions) -> np.ndarray:
    """[row]: one time for the rows that different systems stamped slightly apart."""
    time, system = rows["time"].copy(), _encode_rows(rows, "system")
    for shot in group_rows(_encode_rows(rows, "campaign", "shot")):
        if not system.any():
            time[shot] = time_alignment.join_unlabeled_timestamps(
                time[shot], rows["position"][shot], options.time_tolerance
            )
            continue
        members = [shot[group] for group in group_rows(system[shot])]
        timestamps = [np.unique(time[group], return_inverse=True) for group in members]
        times, indices = time_alignment.match_timestamps(
            [distinct for distinct, _ in timestamps], options.time_tolerance, options.name
        )
        for group, (_, inverse), index in zip(members, timestamps, indices, strict=True):
            time[group] = times[index[inverse]]
    return time


def _assign_channels(rows: Columns, frame: np.ndarray, allows_repeats: bool) -> np.ndarray:
    """[row]: by the channel column, else by position if positions are fixed, else by rank in the frame."""
    rows = rows | {"in_frame": frame}
    if "channel" in rows:
        if (
            duplicates := np.flatnonzero(_rank_rows(_encode_rows(rows, "in_frame", "system", "channel")))
        ).size:
            raise ProfileError(
                f"channel {str(rows['channel'][duplicates[0]])[:30]!r} has two different rows in one frame. "
                "Name the column that tells them apart with --columns: time, shot or system."
            )
        return _encode_rows(rows, "system", "channel", "z")
    rows["repeat"] = _rank_rows(_encode_rows(rows, "in_frame", "system", "position", "z"))
    if not (allows_repeats or {"time", "frame"} & set(rows)) and np.mean(rows["repeat"] > 0) >= 0.5:
        raise ProfileError("positions repeat, but no column gives a time. Name it with --columns=time=NAME.")
    fixed = _encode_rows(rows, "system", "position", "z", "repeat")
    rows["rank"] = _rank_rows(_encode_rows(rows, "in_frame", "system", "z"))
    ranked = _encode_rows(rows, "system", "z", "rank")
    return fixed if fixed.max() + 1 < 2 * (ranked.max() + 1) else ranked
