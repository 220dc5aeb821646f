"""A result as CSV or TSV: one row for each frame and grid point."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tfp_profiles import atomic
from tfp_profiles.data import units
from tfp_profiles.data.status import Status


def write_result_table(path: Path, chunks: Iterable[xr.Dataset]) -> None:
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    with (
        atomic.write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        start = 0
        for chunk in chunks:
            _build_table(chunk, start).to_csv(
                file, sep=separator, header=not start, index=False, lineterminator="\n"
            )
            start += chunk.sizes["frame"]


def _build_table(chunk: xr.Dataset, start: int) -> pd.DataFrame:
    count, points = chunk.sizes["frame"], chunk.sizes["point"]
    shot = chunk["shot"].values
    by_frame = {
        "frame": start + np.arange(count),
        "shot": [escape_formula(str(name)) for name in shot] if shot.dtype.kind in "OSU" else shot,
        _format_label("time", chunk["time"]): chunk["time"].values,
        "status": [Status(code).name.lower() for code in chunk["status"].values],
    }
    columns = {label: np.repeat(values, points) for label, values in by_frame.items()}
    position = chunk["position"]
    columns[_format_label(position.attrs["coordinate"], position)] = np.tile(position.values.round(12), count)
    for name, variable in chunk.data_vars.items():
        if variable.dims == ("frame", "point"):
            columns[_format_label(str(name), variable)] = variable.values.ravel()
    return pd.DataFrame(columns)


def _format_label(name: str, variable: xr.DataArray) -> str:
    unit = " ".join(variable.attrs.get("units", "1").split())
    return name if unit in ("1", units.UNKNOWN) else f"{name} [{unit}]"


def escape_formula(name: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return (
        f"'{name}"
        if name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r"))
        else name
    )
