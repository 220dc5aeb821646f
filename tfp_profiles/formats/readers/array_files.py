"""NumPy's .npz and MATLAB's .mat: arrays with names, but with no names for their axes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import dataset, groups, hdf5, size_limits
from tfp_profiles.formats.readers.options import ReadOptions

_ATTRIBUTE_NAMES = ("machine", "impurity", "main_ion")


def read_npz(path: Path, options: ReadOptions) -> Iterator[Frames]:
    with np.load(path, allow_pickle=False) as file:
        size_limits.validate_decompressed_size(sum(member.file_size for member in file.zip.infolist()))
        arrays = {}
        for name in file.files:
            try:
                arrays[name] = file[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                options.warn(
                    f'"{name[:30]}" holds Python objects, which are never unpickled. Save it as numbers.'
                )
            except MemoryError:
                raise ProfileError(
                    f'"{name[:30]}" claims far more data than the file holds. Export it again.'
                ) from None
    return _read_arrays(arrays, options)


def read_matlab(path: Path, options: ReadOptions) -> Iterator[Frames]:
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            hdf5.validate_sizes(file, path)
            return _read_arrays(_convert_matlab_group(file), options)
    from scipy.io import loadmat

    return _read_arrays(loadmat(path, appendmat=False, simplify_cells=True), options)


def _convert_matlab_group(group: h5py.Group) -> dict[str, Any]:
    """Version 7.3 stores arrays transposed, and text as 16-bit code units."""
    arrays: dict[str, Any] = {}
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            arrays |= {} if name.startswith("#") else {name: _convert_matlab_group(node)}
        elif node.dtype.kind in "fiu" and "MATLAB_empty" not in node.attrs:
            is_text = hdf5.get_text_attribute(node, "MATLAB_class") == "char"
            arrays[name] = node[()].astype("<u2").tobytes().decode("utf-16-le") if is_text else node[()].T
    return arrays


def _flatten_structures(arrays: Mapping[str, Any], path: str = "") -> dict[str, dict[str, np.ndarray]]:
    structures: dict[str, dict[str, np.ndarray]] = {path: {}}
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            structures |= _flatten_structures(value, f"{path}/{name}".lstrip("/"))
        elif not name.startswith("__") and not isinstance(value, list):
            array = np.asarray(value).squeeze()
            if array.dtype.names:
                structures[path] |= {field: array[field] for field in array.dtype.names}
            elif array.dtype.kind in "fiubSU" or all(isinstance(item, str) for item in array.flat):
                structures[path][name] = array.astype(str) if array.dtype.kind in "OS" else array
    return structures


def _read_arrays(tree: Mapping[str, Any], options: ReadOptions) -> Iterator[Frames]:
    """An axis is known by its length. Text called `NAME_units` or `coordinate` is an attribute."""
    structures = _flatten_structures(tree)
    group = groups.select_group(
        list(structures), lambda name: groups.has_quantity(structures[name], options), options
    )
    arrays = structures[group]
    text = {name: str(array) for name, array in arrays.items() if array.dtype.kind == "U" and not array.ndim}
    variables = {}
    for name, array in arrays.items():
        if name not in text or name in ("shot", "campaign", "system"):
            dims = [
                f"phony_dim_{size}" + "_" * array.shape[:axis].count(size)
                for axis, size in enumerate(array.shape)
            ]
            unit = text.get(f"{name}_units", text.get(f"{name}_unit"))
            attributes = {"units": unit} if unit else {}
            if name == "position" and "coordinate" in text:
                attributes["coordinate"] = text["coordinate"]
            is_integer = name.lower() == "shot" and array.dtype.kind == "f" and not (array % 1).any()
            variables[name] = xr.Variable(dims, array.astype(int) if is_integer else array, attributes)
    attributes = {name: text[name] for name in _ATTRIBUTE_NAMES if name in text}
    return dataset.read_dataset(xr.Dataset(variables, attrs=attributes), options)
