"""What all readers of HDF5 files share."""

from pathlib import Path

import h5py
import numpy as np

from tfp_profiles.formats.readers import size_limits


def get_text_attribute(node: h5py.Dataset | h5py.Group, name: str) -> str:
    """Returns "" if there is no such attribute."""
    value = node.attrs.get(name, "")
    items = [] if isinstance(value, h5py.Empty) else np.ravel(value).tolist()
    return " ".join(item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items)


def read_values(dataset: h5py.Dataset, rows: slice | tuple[()] = ()) -> np.ndarray:
    """Reads text as str, and numbers by the CF conventions: fill values are NaN, and packed values unpacked."""
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr("utf-8", "replace")[rows], str)
    values, attributes = np.asarray(dataset[rows]), dataset.attrs
    for name in ("_FillValue", "missing_value"):
        if name in attributes:
            fill = np.asarray(attributes[name], values.dtype if values.dtype.kind == "f" else float)
            values = np.where(is_fill, np.nan, values) if (is_fill := np.isin(values, fill)).any() else values
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = (
            np.asarray(attributes.get(*item), float).item()
            for item in (("scale_factor", 1), ("add_offset", 0))
        )
        values = values.astype(float) * scale + offset
    return values


def validate_sizes(file: h5py.File, path: Path) -> None:
    file.visititems(
        lambda name, node: size_limits.validate_declared_size(getattr(node, "nbytes", 0), path, name)
    )
