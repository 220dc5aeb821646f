"""xarray Datasets, and the netCDF or plain HDF5 files that open as one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from tfp_profiles.data import limits
from tfp_profiles.data.frames import CHANNEL_FIELDS, FRAME_FIELDS, Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import column_selection, groups, size_limits, table
from tfp_profiles.formats.readers.cells import Cells
from tfp_profiles.formats.readers.column_names import FIELDS, normalize_name, split_label
from tfp_profiles.formats.readers.metadata import read_metadata
from tfp_profiles.formats.readers.options import ReadOptions

_MAX_LONG_FORMAT_ROWS = 5_000_000


def read_netcdf(path: Path, is_hdf5: bool, options: ReadOptions) -> Iterator[Frames]:
    keywords: dict[str, Any] = {"engine": "scipy", "mmap": False}
    attributes = {}
    if is_hdf5:
        with h5py.File(path, "r") as file:
            names = [""]
            file.visititems(lambda name, node: names.append(name) if isinstance(node, h5py.Group) else None)
            group = groups.select_group(
                names, lambda name: groups.has_quantity(file[name or "/"], options), options
            )
        keywords = {"engine": "h5netcdf", "phony_dims": "sort", "group": group or None}
        if group:
            with xr.open_dataset(path, decode_cf=False, engine="h5netcdf", phony_dims="sort") as root:
                attributes = root.attrs
    with xr.open_dataset(
        path, decode_times=False, decode_timedelta=False, cache=False, **keywords
    ) as dataset:
        yield from read_dataset(dataset.assign_attrs(attributes | dataset.attrs), options)


def read_dataset(dataset: xr.Dataset, options: ReadOptions) -> Iterator[Frames]:
    labels, variables = [str(name) for name in dataset.variables], list(dataset.variables.values())
    column_units = [
        str(variable.attrs.get("units", variable.attrs.get("unit", split_label(label)[1])))
        for label, variable in zip(labels, variables, strict=True)
    ]
    for index, variable in enumerate(variables):
        if variable.dtype.kind == "m":
            variables[index], column_units[index] = variable / np.timedelta64(1, "s"), "s"
    selection = column_selection.select_columns(
        labels,
        column_units,
        options,
        lambda indices: [variables[i].values for i in indices],
        [str(variable.attrs.get("coordinate", "")) for variable in variables],
    )
    column_selection.validate_selection(labels, selection, options)
    fields = {
        field: variables[i] for field, i in selection.indices.items() if field not in ("frame", "channel")
    }
    if "time" in fields and fields["time"].dtype.kind == "M":
        raise ProfileError("its times are dates. Give them as time since the start of the shot.")
    metadata = read_metadata(lambda name: str(dataset.attrs.get(name, "")), options)
    if "shot" not in fields and isinstance(dataset.attrs.get("shot"), int | np.integer):
        fields["shot"] = xr.Variable((), dataset.attrs["shot"])
    values = next(fields[q] for q in QUANTITY_REGISTRY if q in fields)
    if values.ndim == 1 and any(fields[name].dims == values.dims for name in FRAME_FIELDS if name in fields):
        columns = dict(zip(labels, zip(variables, column_units, strict=True), strict=True))
        frames = table.read_cells(_convert_to_cells(columns, values), options)
        yield frames.replace(
            **metadata,
            **{"shot": fields["shot"].values} if "shot" in fields and not fields["shot"].ndim else {},
        )
        return
    metadata["unread_columns"] = [labels[i] for i in selection.unread if labels[i] not in dataset.dims]
    unit = {field: column_units[index] for field, index in selection.indices.items()}
    for arrays in _iterate_chunks(fields, _get_axis_sizes(fields, values)):
        yield options.build_frames(arrays | metadata, unit, selection.coordinate)


def _convert_to_cells(columns: dict[str, tuple[xr.Variable, str]], values: xr.Variable) -> Cells:
    """Variables that all run along one dimension are a table with a row for each point."""
    limits.check_limit(values.size, _MAX_LONG_FORMAT_ROWS, "points along one dimension")
    columns = {label: item for label, item in columns.items() if set(item[0].dims) <= set(values.dims)}
    text = [variable.set_dims(values.sizes).values.astype(str).tolist() for variable, _ in columns.values()]
    rows = [list(row) for row in zip(*text, strict=True)]
    return Cells(list(columns), [unit for _, unit in columns.values()], rows, list(range(1, len(rows) + 1)))


def _iterate_chunks(fields: dict[str, xr.Variable], shape: dict[str, int]) -> Iterator[dict[str, np.ndarray]]:
    frame, channel = shape
    limits.check_limit(shape[channel], limits.MAX_CHANNELS, "channels")
    if not all(shape.values()):
        raise ProfileError("holds no frames. Check the export that wrote it.")
    step = max(1, size_limits.POINTS_PER_CHUNK // shape[channel])
    for start in range(0, shape[frame], step):
        chunk = shape | {frame: min(step, shape[frame] - start)}
        arrays = {}
        for field, variable in fields.items():
            dims = [frame] if field in FRAME_FIELDS else [channel] if field in CHANNEL_FIELDS else list(shape)
            if not set(variable.dims) <= set(dims):
                raise ProfileError(f"{field} runs along {variable.dims}. Give it along {tuple(dims)}.")
            rows = variable.isel({frame: slice(start, start + step)}, missing_dims="ignore")
            values = np.array(rows.set_dims({dim: chunk[dim] for dim in dims}).values)
            arrays[field] = values.astype(str) if values.dtype.kind in "OS" else values
        yield arrays


def _get_axis_sizes(fields: dict[str, xr.Variable], values: xr.Variable) -> dict[str, int]:
    """Returns the sizes of the frame and channel dimensions, by name and in that order."""
    size = {str(dim): count for dim, count in values.sizes.items()}
    if values.ndim == 1:
        return {"one frame": 1} | size
    if values.ndim != 2 or len(size) != 2:
        raise ProfileError(f"the values run along {values.dims}. Give them along time and channel only.")
    is_unnamed = all(dim.startswith("phony_dim") for dim in size)
    if is_unnamed and len(set(size.values())) == 1 and values.size > 1:
        raise ProfileError(
            f"the values have shape {values.shape} and no named axes, so either axis could be time. Save them as "
            "netCDF with named dimensions, or as a table."
        )
    frame_dims = {str(dim) for name in FRAME_FIELDS if name in fields for dim in fields[name].dims}
    if fields["position"].ndim == 1:
        frame_dims = set(size) - {str(fields["position"].dims[0])}
    frames = [dim for dim in size if dim in frame_dims] or [
        dim for dim in size if FIELDS.get(normalize_name(dim)) in ("time", "frame", "shot")
    ]
    if len(frames) != 1:
        raise ProfileError(
            f"does not say which of {values.dims} counts frames. Add a time along one of them."
        )
    return {frames[0]: size[frames[0]]} | size
