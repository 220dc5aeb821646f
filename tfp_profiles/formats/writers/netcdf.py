"""Writes datasets one after another along `frame`, as HDF5 that is also netCDF-4."""

import collections
import itertools
import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from tfp_profiles import atomic
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.writers.deferred_errors import DeferredErrorFile

_UNLIMITED_DIMENSIONS = ("frame", "channel")
_MAX_FRAMES_PER_BLOCK = 2_048
_MIN_FRAMES_PER_BLOCK = 64
_VALUES_PER_BLOCK = 100_000


def write_netcdf(path: str | Path, chunks: Iterable[xr.Dataset]) -> None:
    """Holds at most two chunks in memory. Channels and variables that a chunk lacks are NaN."""
    with (
        atomic.write_atomically(path) as temporary_path,
        DeferredErrorFile(temporary_path) as stream,
        # HDF5 calls back into `stream`, where an interrupt would fail its write. Signals reach only the main thread.
        ThreadPoolExecutor(1) as writer,
    ):
        file, frame_count = writer.submit(h5netcdf.File, stream, "w").result(), 0
        try:
            iterator = iter(chunks)
            pending = collections.deque(itertools.islice(iterator, 2))
            # With an unlimited dimension, h5netcdf takes a time that is quadratic in the variable count.
            unlimited_dims = _UNLIMITED_DIMENSIONS if len(pending) > 1 else ()
            while (chunk := pending.popleft() if pending else next(iterator, None)) is not None:
                writer.submit(_append_chunk, file, chunk, frame_count, unlimited_dims).result()
                stream.raise_error()
                frame_count += chunk.sizes["frame"]
                del chunk
        finally:
            writer.submit(file.close).result()
        stream.raise_error()
        if not frame_count:
            raise ProfileError("there are no frames to write. Check the input.")


def _append_chunk(
    file: h5netcdf.File, chunk: xr.Dataset, start: int, unlimited_dims: tuple[str, ...]
) -> None:
    stop = start + chunk.sizes["frame"]
    file.attrs.update({key: value for key, value in chunk.attrs.items() if key not in file.attrs})
    for dim, size in {**chunk.sizes, "frame": stop}.items():
        _resize_dimension(file, str(dim), size, dim in unlimited_dims)
    for name, variable in chunk.variables.items():
        if name not in file.variables:
            _create_variable(file, chunk, str(name), is_resizable=bool(unlimited_dims))
        if file[name].attrs.get("units") != variable.attrs.get("units"):
            file[name].attrs.update(variable.attrs)  # A quantity that earlier chunks did not have.
        region = tuple(
            slice(start, stop) if dim == "frame" else slice(0, size) for dim, size in variable.sizes.items()
        )
        is_text = variable.dtype.kind in "OSU"
        file[name][region] = variable.values.astype(str).astype(object) if is_text else variable.values


def _resize_dimension(file: h5netcdf.File, dim: str, size: int, is_unlimited: bool) -> None:
    if dim not in file.dimensions:
        file.dimensions[dim] = None if is_unlimited else size
    if is_unlimited:
        file.resize_dimension(dim, max(size, file.dimensions[dim].size))
    elif size != file.dimensions[dim].size:
        raise ProfileError(
            f"{dim} has {size} entries here but {file.dimensions[dim].size} before. Write two files."
        )


def _create_variable(file: h5netcdf.File, chunk: xr.Dataset, name: str, is_resizable: bool) -> None:
    variable = chunk.variables[name]
    kind = variable.dtype.kind
    stored = file.create_variable(
        name,
        variable.dims,
        dtype=h5py.string_dtype() if kind in "OSU" else np.int8 if kind == "b" else variable.dtype,
        fillvalue=np.nan if kind == "f" else None,
        chunks=_get_block_shape(variable) if is_resizable and variable.dims else None,
    )
    stored.attrs.update(variable.attrs)
    coordinates = [str(key) for key in chunk[name].coords if key not in (name, *variable.dims)]
    if coordinates and name in chunk.data_vars:
        stored.attrs["coordinates"] = " ".join(coordinates)


def _get_block_shape(variable: xr.Variable) -> tuple[int, ...]:
    sizes = {dim: max(size, 1) for dim, size in variable.sizes.items()}
    if "frame" in sizes:
        values_per_frame = math.prod(sizes.values()) // sizes["frame"]
        sizes["frame"] = min(
            max(sizes["frame"], _MIN_FRAMES_PER_BLOCK),
            _MAX_FRAMES_PER_BLOCK,
            max(1, _VALUES_PER_BLOCK // values_per_frame),
        )
    return tuple(sizes.values())
