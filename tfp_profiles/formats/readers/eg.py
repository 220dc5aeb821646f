"""LHD's "eg" text files: `thomson` against major radius, and `tsmap_calib` against reff."""

import dataclasses
import math
import re
from typing import Any

import numpy as np

from tfp_profiles.data import limits
from tfp_profiles.data.frames import MEASUREMENT_FIELDS, Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import column_names, column_selection
from tfp_profiles.formats.readers.options import ReadOptions

_FAILED_FIT = 99999
_MAX_REFF_OVER_A99 = 1.5


def is_eg(text: str) -> bool:
    return bool(re.search(r"^# *DimName *=", text[:20_000], re.IGNORECASE | re.MULTILINE))


def read_eg(text: str, options: ReadOptions) -> Frames:
    lines = [line.strip() for line in text.split("\n")]
    header = _parse_header(lines)
    labels = header["dimname"] + header["valname"]
    lowered = [label.lower() for label in labels]
    if len(header["dimname"]) != 2 or "time" not in lowered[:2]:
        raise ProfileError(
            f"holds no profile: its values stand against {column_names.format_labels(header['dimname'])}, "
            "not against time and radius. Give a thomson or tsmap_calib file."
        )
    is_tsmap = "reff" in lowered
    if "ne_calfir" in lowered and "ne" not in options.columns:
        # `dne` is there too, but belongs to `ne_original`.
        calibrated = {"ne": "ne_calFIR", "ne_error": "dne_calFIR"}
        options = dataclasses.replace(options, columns=calibrated | options.columns)
    if is_tsmap and not (options.coordinate or options.is_mapped or "position" in options.columns):
        options = dataclasses.replace(options, coordinate="reff")
    unit = header.get("dimunit", [""] * 2) + header.get("valunit", [""] * len(header["valname"]))
    if len(unit) != len(labels):
        raise ProfileError(f"its header has {len(unit)} units for {len(labels)} names. Correct ValUnit.")
    selection = column_selection.select_columns(labels, unit, options)
    column_selection.validate_selection(labels, selection, options)
    columns = {k: v for k, v in selection.indices.items() if k in ("position", *MEASUREMENT_FIELDS, "time")}
    coordinate = selection.coordinate

    table = _parse_rows(lines, header, len(labels))
    table = table if lowered[0] == "time" else table.swapaxes(1, 2)
    limits.check_limit(table.shape[2], limits.MAX_CHANNELS, "channels")
    fields: dict[str, Any] = {field: table[index].copy() for field, index in columns.items()}
    if (fields["time"] != fields["time"][:, :1]).any():
        raise ProfileError(
            "the time changes within a frame, so rows are not in DimSize's order. Export it again."
        )
    fields["time"] = fields["time"][:, 0]
    for q in set(ELECTRON_QUANTITIES) & set(fields):
        if q == "te":
            fields[q][(fields[q] == _FAILED_FIT) | (fields.get("te_error", 0) == _FAILED_FIT)] = np.nan
        if is_tsmap:
            fields[q][fields[q] == 0] = np.nan
    if "reff/a99" in lowered and coordinate != "major_radius":
        fields["position"][np.abs(table[lowered.index("reff/a99")]) > _MAX_REFF_OVER_A99] = np.nan
    fields["unread_columns"] = [labels[index] for index in selection.unread]
    if re.fullmatch(r"\d{1,18}", shot := header.get("shotno", [""])[0]):
        fields["shot"] = np.array(int(shot))
    return options.build_frames(fields, {field: unit[index] for field, index in columns.items()}, coordinate)


def _parse_header(lines: list[str]) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    for line in lines:
        if line.startswith("#") and (match := re.match(r"#\s*(\w+)\s*=(.*)", line)):
            items = match[2].rstrip(", ").split(",")
            header.setdefault(match[1].lower(), [item.strip(" \t'\"") for item in items])
    if not {"dimname", "valname"} <= set(header):
        raise ProfileError("its header lacks DimName or ValName. If it was cut short, copy it again.")
    return header


def _parse_rows(lines: list[str], header: dict[str, list[str]], width: int) -> np.ndarray:
    """[column, first dimension, second dimension]."""
    sizes = header.get("dimsize", [])
    if len(sizes) != 2 or not all(re.fullmatch(r"0*[1-9]\d{0,17}", size) for size in sizes):
        raise ProfileError("its header has no DimSize of two positive numbers. Correct it.")
    shape = [int(size) for size in sizes]
    rows = [row for line in lines if (row := line.rstrip(", ")) and not row.startswith("#")]
    if len(rows) != math.prod(shape):
        raise ProfileError(f"has {len(rows):,} rows, but DimSize claims {math.prod(shape):,}. Copy it again.")
    try:
        table = np.loadtxt(rows, delimiter=",", ndmin=2, comments=None)
    except ValueError as error:
        reason = str(error).split("; use")[0]
        raise ProfileError(f"its data are not numbers between commas ({reason}). Copy it again.") from None
    if table.shape[1] != width:
        raise ProfileError(f"has {table.shape[1]} columns, but its header names {width}. Correct ValName.")
    return table.T.reshape(width, *shape)
