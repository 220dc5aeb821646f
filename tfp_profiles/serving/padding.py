"""Pads channels and grid points with NaN, since TF Serving batches only requests of equal widths."""

from collections.abc import Mapping

import numpy as np

from tfp_profiles.saved_model.runner import POSITION_AXES, Arrays
from tfp_profiles.saved_model.schema import Axes

_SIZE_MULTIPLE = 32


def add_padding(inputs: Arrays, axes: Axes) -> Arrays:
    """Returns `inputs` with the size of each position axis rounded up to a multiple of 32."""
    padded = {}
    for name, array in inputs.items():
        widths = [
            (0, -size % _SIZE_MULTIPLE if axis in POSITION_AXES else 0)
            for axis, size in zip(("frame", *axes[name]), array.shape, strict=True)
        ]
        padded[name] = np.pad(array, widths, constant_values=np.nan) if np.any(widths) else array
    return padded


def remove_padding(outputs: Arrays, axes: Axes, axis_sizes: Mapping[str, int]) -> Arrays:
    """Returns `outputs` with each position axis truncated to its size in `axis_sizes`."""
    slices = {axis: slice(axis_sizes.get(axis)) for axis in POSITION_AXES}
    return {
        name: array[:, *(slices.get(axis, slice(None)) for axis in axes[name])]
        for name, array in outputs.items()
    }
