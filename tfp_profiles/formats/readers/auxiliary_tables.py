"""Small tables that go with a fit, such as event times, from a file or an array."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any, Self

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.formats.readers import delimited_text, detection, workbook
from tfp_profiles.formats.readers.cells import Cells, is_missing, is_number
from tfp_profiles.formats.readers.column_names import (
    ERROR_WORDS,
    SHOT_NAMES,
    TIME_NAMES,
    format_labels,
    normalize_name,
)
from tfp_profiles.formats.readers.delimited_text import Header

_MAX_BYTES = 100_000_000
_MAX_HEADER_LINE = 200
_TIME_PREFIXES = ("start", "begin", "onset", "event", "elm", "crash", "sawtooth")
_NAMES = {
    "shot": SHOT_NAMES,
    "time": (*TIME_NAMES, *(x for p in _TIME_PREFIXES for t in ("", *TIME_NAMES) for x in (p + t, t + p))),
    "line integral": ("lineintegral", "nl", "nel", "neline", "nedl", "linedensity", "value"),
}
_IGNORED_NAME = re.compile(
    rf"(?:{'|'.join(ERROR_WORDS)}|d(?=n)).*|.*(?:{'|'.join(ERROR_WORDS)})|t?(?:end|stop)(?:time)?"
)


@dataclasses.dataclass(frozen=True)
class Table:
    """`rows` is [row, column], with the time first. `shot` is [row], or None in a table for a single shot.

    A line integral is in m^-2. Where `time_unit` is "", times are in the frames' unit.
    """

    name: str
    rows: np.ndarray
    shot: np.ndarray | None
    time_unit: str = ""

    @classmethod
    def read(cls, source: Any, option: str, columns: tuple[str, ...]) -> Self:
        """Reads `columns` by name or else by position, perhaps after a shot. Rows with a NaN are left out."""
        is_file = isinstance(source, str | os.PathLike)
        name, time_unit = str(source) if is_file else option, ""
        with prefix_errors(name):
            if is_file:
                rows, time_unit = _read_file(Path(source), columns)
            else:
                try:
                    rows = np.array(source, float)
                except TypeError, ValueError:
                    rows = np.empty(0)
            rows = rows[:, None] if rows.ndim == 1 else rows
            has_valid_shape = rows.ndim == 2 and rows.shape[1] - len(columns) in (0, 1)
            if not has_valid_shape or not len(rows := rows[np.isfinite(rows).all(axis=1)]):
                raise ProfileError(f"is not a table of numbers. {_describe_layout(columns)}")
            shot = rows[:, 0] if rows.shape[1] > len(columns) else None
            if shot is not None and (fractions := shot[shot % 1 != 0]).size:
                raise ProfileError(
                    f"{fractions[0]:g} in the first column is not a shot number. {_describe_layout(columns)}"
                )
        return cls(name, rows[:, -len(columns) :], shot, time_unit)

    def get_shot_rows(self, frames: Frames, rows: np.ndarray) -> np.ndarray:
        """Returns the part of the table for the shot in `frames[rows]`, in the frames' unit of time."""
        table = self.rows.copy()
        if self.time_unit and frames.units["time"] != units.UNKNOWN:
            with prefix_errors(self.name):
                table[:, 0] *= units.get_conversion_factor(self.time_unit, frames.units["time"])
        if self.shot is None:
            return table
        if frames.shot is None or frames.shot.dtype.kind not in "iuf":
            raise ProfileError(
                f"{self.name} has a column of shots, but the frames have no shot numbers. Remove it."
            )
        return table[self.shot == frames.shot[rows[0]]]


def _describe_layout(columns: tuple[str, ...]) -> str:
    return (
        f"Give rows of {' and '.join(columns)}, with the shot in front if there are several, or a header with "
        f"the names {', '.join(('shot', *columns))}."
    )


def _read_file(path: Path, columns: tuple[str, ...]) -> tuple[np.ndarray, str]:
    """Returns [row, column] and the unit of time."""
    if not path.is_file():
        raise ProfileError("cannot be read: there is no such file. Check the path.")
    with detection.open_input(path) as readable:
        if readable.stat().st_size > _MAX_BYTES:
            raise ProfileError(f"is over {_MAX_BYTES:,} bytes. Give fewer rows.")
        match detection.detect_format(readable):
            case detection.FileFormat.TEXT:
                cells = _parse_table(detection.read_text(readable), columns)
            case detection.FileFormat.WORKBOOK:
                sheets = [text for text in workbook.read_sheets(readable).values() if text.strip()]
                if len(sheets) != 1:
                    raise ProfileError(f"has {len(sheets)} sheets with data. Give a workbook with one.")
                cells = dataclasses.replace(_parse_table(sheets[0], columns), separator="")
            case _:
                raise ProfileError(f"is not a table. {_describe_layout(columns)}")
    indices = _assign_columns(cells, columns)
    rows = cells.parse_numbers(list(indices.values())).T
    if "line integral" in indices and (unit := cells.units[indices["line integral"]]):
        if (factor := units.find_conversion_factor(unit, "m^-2")) is None:
            raise ProfileError(f'its values are in "{unit[:30]}". Give the line integral, in m^-2 or cm^-2.')
        rows[:, -1] *= factor
    is_unread = len(cells.labels) > len(indices)
    if is_unread and "shot" not in indices:
        _validate_one_shot(cells, indices)
    return rows, cells.units[indices["time"]]


def _parse_table(text: str, columns: tuple[str, ...]) -> Cells:
    """The header is the line above the first row, if it has as many cells. As a comment, it needs known names."""
    lines = text.split("\n")
    separators = (
        _find_row_separator(delimited_text.strip_comment(line)) for line in lines[:_MAX_HEADER_LINE]
    )
    index, separator = next(((i, x) for i, x in enumerate(separators) if x), (0, None))
    if separator is None:
        raise ProfileError(f"is not a table of numbers. {_describe_layout(columns)}")
    above = [i for i in range(index) if lines[i].strip(" \t,;")][-2:]
    for header_index in above:
        labels = delimited_text.split_header(lines[header_index], "\t")
        if (
            len(labels) == 1 == len(columns)
            and _get_field(labels[0]) == "time"
            and lines[header_index][0] != "#"
        ):
            return delimited_text.parse_cells(lines, Header(header_index, "\t", labels))
    width = len(next(delimited_text.split_rows([delimited_text.strip_comment(lines[index])], separator)))
    candidates = []
    for header_index in above:
        labels = delimited_text.split_header(lines[header_index], separator)
        known_count = sum(bool(_get_field(label)) for label in labels)
        is_comment = lines[header_index].lstrip().startswith("#")
        has_names = "time" in map(_get_field, labels) and not any(map(is_number, labels))
        is_title = " " in lines[header_index].strip("# ") and all(_get_field(x) == "time" for x in labels)
        if len(labels) == width and (not is_comment or has_names) and (width == 1 or not is_title):
            candidates.append((known_count, header_index, labels))
    _, header_index, labels = max(candidates, default=(0, index - 1, [""] * width))
    return delimited_text.parse_cells(lines, Header(header_index, separator, labels))


def _find_row_separator(line: str) -> str | None:
    """Returns the separator that splits `line` into numbers, or mostly so. None for a title or a header."""
    if is_number(line.strip()) and "," not in line:
        return "\t"
    for separator in ("\t", ";", "|", " ", ","):
        cells = [
            cell for cell in next(delimited_text.split_rows([line], separator), []) if not is_missing(cell)
        ]
        numbers = [cell for cell in cells if is_number(cell) and not cell.endswith(",")]
        is_row = len(numbers) == len(cells) or (
            separator != " " and (is_number(cells[0]) or len(numbers) > 1)
        )
        if separator in line.strip(" ") and numbers and is_row:
            return separator
    return " " if len(line.split()) > 1 and is_number(line.split()[0]) else None


def _get_field(label: str) -> str | None:
    name = normalize_name(label)
    field = next((field for field, names in _NAMES.items() if name in names), None)
    return field or ("ignored" if _IGNORED_NAME.fullmatch(name) else None)


def _assign_columns(cells: Cells, columns: tuple[str, ...]) -> dict[str, int]:
    """Returns the column of `shot`, if there is one, and of each of `columns`, in that order."""
    used = [i for i, label in enumerate(cells.labels) if label or any(cells.get_text(i))]
    if not any(cells.labels):
        if len(used) - len(columns) not in (0, 1):
            raise ProfileError(f"has {len(used)} columns and no header. {_describe_layout(columns)}")
        return dict(zip(("shot", *columns)[-len(used) :], used, strict=True))
    fields = {i: _get_field(cells.labels[i]) for i in used}
    unknown = [i for i in used if fields[i] is None and (cells.labels[i] or i)]
    indices = {name: [i for i in used if fields[i] == name] for name in ("shot", *columns)}
    missing = [name for name in columns if not indices[name]]
    if len(missing) == len(unknown):
        indices |= {name: [index] for name, index in zip(missing, unknown, strict=True)}
    if unclear := [
        name for name, found in indices.items() if len(found) > 1 or (not found and name != "shot")
    ]:
        raise ProfileError(
            f"it is not clear which of {format_labels(cells.labels)} is the {unclear[0]}. "
            f'Name one column "{unclear[0]}".'
        )
    return {name: found[0] for name, found in indices.items() if found}


def _validate_one_shot(cells: Cells, indices: dict[str, int]) -> None:
    """Times that start again where an unread column changes belong to another shot."""
    restarts = np.diff(cells.parse_numbers([indices["time"]])[0]) < 0
    for column in sorted(set(range(len(cells.labels))) - set(indices.values())):
        text = np.array(cells.get_text(column))
        changes = text[1:] != text[:-1]
        if (
            restarts.any()
            and changes[restarts].all()
            and changes.sum() == len(set(text)) - 1 <= len(text) / 2
        ):
            raise ProfileError(
                f"column {format_labels([cells.labels[column]])} was not understood, and the times start again where "
                'it changes. Name it "shot", or remove it.'
            )
