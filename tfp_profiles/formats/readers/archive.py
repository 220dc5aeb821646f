"""The HDF5 archive: our own layout, which anyone can write with plain h5py."""

import functools
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from tfp_profiles.data import limits
from tfp_profiles.data.frames import CHANNEL_FIELDS, FRAME_FIELDS, MEASUREMENT_FIELDS, Frames, Truth
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import hdf5, size_limits
from tfp_profiles.formats.readers.column_names import FIELDS, normalize_name
from tfp_profiles.formats.readers.metadata import read_metadata
from tfp_profiles.formats.readers.options import UNIT_FIELDS, ReadOptions

FORMAT_VERSION = 1
_FIELDS = ("position", *MEASUREMENT_FIELDS, *FRAME_FIELDS, *CHANNEL_FIELDS)


def is_archive(file: h5py.File, options: ReadOptions) -> bool:
    """Other files are left to the reader of Datasets, which knows netCDF's axes and other names."""
    values = [file[q] for q in QUANTITY_REGISTRY if isinstance(file.get(q), h5py.Dataset)]
    is_plain = "format_version" in file.attrs or all("DIMENSION_LIST" not in item.attrs for item in values)
    is_renamed = any(field != name and name in file for field, name in options.columns.items())
    has_alias = any(FIELDS.get(normalize_name(name)) in set(_FIELDS) - set(file) for name in file)
    has_position = isinstance(file.get("position"), h5py.Dataset)
    return bool(values) and has_position and is_plain and not (is_renamed or has_alias or options.group)


def validate_version(file: h5py.File) -> None:
    version = np.asarray(file.attrs.get("format_version", FORMAT_VERSION))
    if version.dtype.kind in "iuf" and (version > FORMAT_VERSION).any():
        raise ProfileError(
            f"has format version {version}, newer than this release reads. Upgrade tfp-profiles."
        )


def read_archive(file: h5py.File, options: ReadOptions) -> Iterator[Frames]:
    datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
    if "status" in datasets and any(f"{q}_std" in datasets for q in QUANTITY_REGISTRY):
        raise ProfileError("is the result of a fit. Give the file of measurements.")
    for field, name in options.columns.items():
        if options.is_single_source and name not in datasets:
            raise ProfileError(f'has no dataset "{name}" for {field}. Correct --columns.')
    datasets = {name: item for name, item in datasets.items() if name not in options.ignored_columns}
    values = next(file[q] for q in QUANTITY_REGISTRY if q in file)
    if values.ndim != 2:
        raise ProfileError(f"{values.name} has shape {values.shape}. Store it as [frame, channel].")
    frame_count, channel_count = values.shape
    if not frame_count or not channel_count:
        raise ProfileError("holds no frames. Check the export that wrote it.")
    limits.check_limit(channel_count, limits.MAX_CHANNELS, "channels")
    is_overruled = "position" in options.columns and options.coordinate
    stated = "" if is_overruled else hdf5.get_text_attribute(datasets["position"], "coordinate")
    coordinate = options.resolve_coordinate(stated or None)
    unit = {
        name: hdf5.get_text_attribute(datasets[name], "units") for name in UNIT_FIELDS if name in datasets
    }
    metadata = read_metadata(functools.partial(hdf5.get_text_attribute, file), options)
    metadata["unread_columns"] = [
        name
        for name, item in datasets.items()
        if name not in _FIELDS and not name.startswith("true_") and not item.is_scale
    ]
    step = max(1, size_limits.POINTS_PER_CHUNK // channel_count)
    for start in range(0, frame_count, step):
        fields = _read_fields(datasets, slice(start, start + step), frame_count)
        yield options.build_frames(fields | metadata, unit, coordinate)


def _read_fields(datasets: dict[str, h5py.Dataset], rows: slice, frame_count: int) -> dict[str, Any]:
    def read_field(name: str) -> np.ndarray:
        dataset = datasets[name]
        is_by_frame = dataset.ndim == 2 or (name in FRAME_FIELDS and dataset.ndim == 1)
        if is_by_frame and len(dataset) != frame_count:
            raise ProfileError(
                f"{name} has {len(dataset)} rows, but there are {frame_count} frames. Correct the export."
            )
        return hdf5.read_values(dataset, rows if is_by_frame else ())

    fields: dict[str, Any] = {name: read_field(name) for name in _FIELDS if name in datasets}
    profiles = [name for q in QUANTITY_REGISTRY if q in datasets for name in (q, f"{q}_gradient")]
    profiles = [name for name in profiles if f"true_{name}" in datasets]
    if profiles and "true_position" in datasets and "true_rho" in datasets:
        names = ("position", "rho", *profiles)
        fields["truth"] = Truth(**{name: read_field(f"true_{name}").astype(float) for name in names})
    return fields
