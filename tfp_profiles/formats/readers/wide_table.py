"""Tables with one row for each channel, and columns named after times."""

import dataclasses
import re
from typing import Any

import numpy as np

from tfp_profiles.data import limits, units
from tfp_profiles.data.frames import MEASUREMENT_FIELDS, Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import long_table
from tfp_profiles.formats.readers.cells import Cells
from tfp_profiles.formats.readers.column_names import ERROR_WORDS, FIELDS, format_labels
from tfp_profiles.formats.readers.column_selection import ColumnSelection
from tfp_profiles.formats.readers.options import ReadOptions
from tfp_profiles.formats.readers.row_groups import validate_single_profiles

_TIME = re.compile(
    r"(?:(?<![a-z])t ?= ?|@ ?)?(?P<dash>-)?(?P<time>\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)"
    r" ?(?P<unit>[mu]?s(?:ec)?(?![a-z]))?"
)
_UNIT = re.compile(r" ?[\[(]([^\])]*)[\])]")


@dataclasses.dataclass(frozen=True)
class TimeColumn:
    """`before_dash` is the character before a dash in front of the time: "" if it surely is a sign, None if no dash."""

    index: int
    field: str
    time: float
    unit: str
    time_unit: str
    before_dash: str | None


def find_time_columns(table: Cells, selection: ColumnSelection, options: ReadOptions) -> list[TimeColumn]:
    """Returns the columns named like `1.25`, `1.25_err`, `Te_1.25 [eV]` or `dne t=20ms`."""
    found = []
    for index in selection.unread:
        label = table.labels[index][:200].replace("\N{MINUS SIGN}", "-")
        # "Te (t=1.25)" has its time in brackets, where "Te (1e3 eV)" has a unit.
        label = _UNIT.sub(
            lambda x: f" {x[1]} " if _TIME.fullmatch(x[1].lower()) and not x[1].isdigit() else x[0], label
        )
        name = _UNIT.sub("", label).lower()
        if not (match := _TIME.search(name)):
            continue
        rest = re.sub(r"[\W_]", "", name[: match.start()] + name[match.end() :])
        if rest not in ("", *ERROR_WORDS) and FIELDS.get(rest) not in MEASUREMENT_FIELDS:
            continue
        stated = [*_UNIT.findall(label), table.units[index]]
        is_time = [
            bool(text and (_TIME.fullmatch(text.lower()) or units.find_conversion_factor(text, "s")))
            for text in stated
        ]
        unit = next((text for text, flag in zip(stated, is_time, strict=True) if not flag), "")
        time_unit = match["unit"] or next((text for text in stated if text.lower() in ("s", "ms", "us")), "")
        before_dash = None
        if match["dash"]:
            prefix = name[: match.start("dash")]
            before_dash = prefix[-1:] if re.search(r"[a-z] ?$", prefix) else ""
        time = float(match["time"].replace(",", "."))
        found.append(
            TimeColumn(index, FIELDS.get(rest, rest and "_error"), time, unit, time_unit, before_dash)
        )
    if unnamed := [column.unit for column in found if not column.field]:
        quantity = _infer_quantity(unnamed[0], options)
        found = [
            dataclasses.replace(c, field=quantity + c.field) if c.field in ("", "_error") else c
            for c in found
        ]
    return _apply_signs([column for column in found if column.field != "_error"], table.labels)


def _apply_signs(columns: list[TimeColumn], labels: list[str]) -> list[TimeColumn]:
    """A dash that joins every name to its time, as in `Te-0.1`, is no minus sign."""
    if columns and all(column.before_dash for column in columns):
        if all(column.before_dash != " " for column in columns):
            return columns
        if columns[-1].time >= columns[0].time:
            raise ProfileError(
                f"the dash in {format_labels([labels[columns[0].index]])} may be a minus sign or a separator. "
                "Name the columns like Te_0.1 or Te t=-0.1."
            )
    is_separator = any(c.before_dash and c.before_dash != " " for c in columns) and all(
        c.before_dash is not None for c in columns
    )
    return [
        c
        if c.before_dash is None or (is_separator and c.before_dash)
        else dataclasses.replace(c, time=-c.time)
        for c in columns
    ]


def _infer_quantity(unit: str, options: ReadOptions) -> str:
    chosen = [q for q in QUANTITY_REGISTRY if options.columns.get(q) == "*"]
    candidates = chosen or [
        q
        for q in (*ELECTRON_QUANTITIES, "vtor", "omega_tor")
        if unit and units.find_conversion_factor(unit, QUANTITY_REGISTRY[q].unit)
    ]
    if not candidates:
        raise ProfileError(
            "does not say what the columns named by numbers hold. If they are times, pass --columns='te=*' or "
            "'ne=*'. If they are data, add a header row."
        )
    return candidates[0]


def read_wide_table(
    table: Cells, selection: ColumnSelection, time_columns: list[TimeColumn], options: ReadOptions
) -> Frames:
    limits.check_limit(len(table.rows), limits.MAX_CHANNELS, "channels")
    indices = selection.indices
    if frame_fields := {"time", "frame", "shot", "campaign"} & set(indices):
        raise ProfileError(
            f"has columns named by time, and a {min(frame_fields)} column too. Give one row for each point."
        )
    if len({column.time_unit for column in time_columns} - {""}) > 1:
        raise ProfileError("the times in the header are in different units. Use one.")
    unread = tuple(sorted(set(selection.unread) - {column.index for column in time_columns}))
    per_channel: list[str] = [name for name in ("position", "z") if name in indices]
    numbers = table.parse_numbers([indices[name] for name in per_channel] + [c.index for c in time_columns])
    order = np.lexsort(numbers[::-1])
    fields: dict[str, Any] = dict(zip(per_channel, numbers[:, order], strict=False))
    if "system" in indices:
        fields["system"] = long_table.normalize_labels(np.array(table.get_text(indices["system"]))[order])
    system = np.unique(fields.get("system", np.zeros(len(order))), return_inverse=True)[1]
    validate_single_profiles(table, unread, order, system, fields["position"])
    if unread:
        fields["unread_columns"] = [table.labels[i] for i in unread]
        options.warn(
            f"did not read {format_labels(fields['unread_columns'])}. "
            "Name columns like 1.25, 1.25_err, Te_1.25 or ne_err_1.25."
        )
    times = np.unique([column.time for column in time_columns])
    stated = {name: table.units[indices[name]] for name in per_channel}
    seen = set()
    for column, values in zip(time_columns, numbers[len(per_channel) :, order], strict=True):
        if (column.field, column.time) in seen:
            raise ProfileError(
                f"{format_labels([table.labels[column.index]])} gives {column.field} at {column.time:g} a second "
                "time. Rename or remove it."
            )
        seen.add((column.field, column.time))
        if column.unit:
            values = values * units.get_conversion_factor(
                column.unit, stated.setdefault(column.field, column.unit)
            )
        if column.field not in fields:
            fields[column.field] = np.full((len(times), len(order)), np.nan)
        fields[column.field][np.searchsorted(times, column.time)] = values
    for field, time in sorted(seen):
        if ((quantity := field.removesuffix("_error")), time) not in seen:
            raise ProfileError(f"has {field} at {time:g} but no {quantity}. Check the names of the columns.")
    stated["time"] = max(column.time_unit for column in time_columns)
    return options.build_frames(fields | {"time": times}, stated, selection.coordinate)
