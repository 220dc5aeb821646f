"""Picks the reader for a file or an object."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py

from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.formats.readers import archive, detection, eg, hdf5, ids, ids_measurements, table, workbook
from tfp_profiles.formats.readers.detection import FileFormat
from tfp_profiles.formats.readers.options import ReadOptions


def name_sources(source: Any) -> dict[str, Any]:
    """Returns the one or several sources in `source`, by the name that messages give them."""
    if isinstance(source, Mapping) and not ids.is_ids_object(source) and not hasattr(source, "data_vars"):
        items = [(str(name), item) for name, item in source.items()]
    else:
        sources = list(source) if isinstance(source, list | tuple) else [source]
        items = [
            (str(x) if isinstance(x, str | os.PathLike) else f"dataset {i}", x)
            for i, x in enumerate(sources, 1)
        ]
    if not items or len(dict(items)) < len(items):
        raise ProfileError("give at least one file, and each only once.")
    return dict(items)


def read_source(source: Any, options: ReadOptions, companions: dict[str, Frames]) -> Iterator[Frames]:
    """Yields the chunks of a source's first diagnostic, as they are stored.

    Args:
        companions: receives, before the only chunk, any further diagnostics that are on other channels.
    """
    if isinstance(source, str | os.PathLike):
        with detection.open_input(Path(source)) as path:
            yield from _read_file(path, options, companions)
        return
    with prefix_errors(options.name):
        if isinstance(source, Frames):
            if source.ions is not None:
                companions["ions"] = _apply_options(source.ions, options)
            yield _apply_options(source, options)
        elif ids.is_ids_object(source):
            yield _read_ids(source, options, companions)
        else:
            import xarray as xr

            from tfp_profiles.formats.readers import dataset

            if not isinstance(source, xr.Dataset):
                raise ProfileError(
                    f"is a {type(source).__name__}. Give a path, an xarray Dataset, Frames, an ODS or an IDS."
                )
            yield from dataset.read_dataset(source, options)


def _apply_options(frames: Frames, options: ReadOptions) -> Frames:
    fields = {
        k: v for k, v in vars(frames).items() if k not in ("coordinate", "units", "ions") and v is not None
    }
    return options.build_frames(fields, frames.units, options.resolve_coordinate(frames.coordinate))


def _read_ids(source: Any, options: ReadOptions, companions: dict[str, Frames]) -> Frames:
    (_, first), *others = ids_measurements.read_ids(source, options).items()
    companions.update(others)
    return first


def _read_file(path: Path, options: ReadOptions, companions: dict[str, Frames]) -> Iterator[Frames]:
    match file_format := detection.detect_format(path):
        case FileFormat.IDS:
            yield _read_ids(path, options, companions)
            return
        case FileFormat.TEXT:
            text = detection.read_text(path)
            yield eg.read_eg(text, options) if eg.is_eg(text) else table.read_table(text, options)
            return
        case FileFormat.WORKBOOK:
            yield workbook.read_workbook(path, options)
            return
        case FileFormat.HDF5:
            with h5py.File(path, "r") as file:
                archive.validate_version(file)
                hdf5.validate_sizes(file, path)
                if archive.is_archive(file, options):
                    yield from archive.read_archive(file, options)
                    return
    # These load xarray.
    from tfp_profiles.formats.readers import array_files, dataset

    match file_format:
        case FileFormat.NPZ:
            yield from array_files.read_npz(path, options)
        case FileFormat.MATLAB:
            yield from array_files.read_matlab(path, options)
        case _:
            yield from dataset.read_netcdf(path, file_format == FileFormat.HDF5, options)
