"""The weights of a SavedModel, stored by key so that no attribute name is part of the file format."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_FORMAT_1_ITERATION_LAYERS = (
    *("point", "message", "frame", "noise", "knot", "frame_to_knot", "convolution_0", "convolution_1"),
    *("variance", "context", "point_update", "correction"),
)


def build_checkpoint_root(variables: Mapping[str, tf.Variable]) -> tf.Module:
    """Returns a module that tracks `variables` without their layers, each of which would be traced."""
    root = tf.Module()
    root.weights = dict(variables)
    return root


def read_weights(model_directory: Path, format_version: int) -> dict[str, np.ndarray]:
    """Returns the stored weights by key."""
    reader = tf.train.load_checkpoint(str(model_directory / "variables" / "variables"))
    weights = {
        # A checkpoint escapes "/" in a dictionary key as ".S".
        name.removeprefix("weights/").removesuffix(_VALUE_SUFFIX).replace(".S", "/"): reader.get_tensor(name)
        for name in reader.get_variable_to_shape_map()
        if name.endswith(_VALUE_SUFFIX)
    }
    return _migrate_format_1(weights) if format_version == 1 else weights


def _migrate_format_1(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1 stores a list, in the order of these keys."""
    keys = ["basis/column_scales", "basis/hidden/kernel", "basis/hidden/bias", "basis/output/kernel"]
    keys += [f"likelihood/{layer}/{part}" for layer in ("hidden", "output") for part in ("kernel", "bias")]
    keys += [f"mixture/{name}" for name in ("factors", "log_stds", "logits", "means")]
    iteration_keys = ["variance_offset"]
    iteration_keys += [
        f"{layer}/{part}" for layer in _FORMAT_1_ITERATION_LAYERS for part in ("kernel", "bias")
    ]
    for iteration in range((len(weights) - len(keys)) // len(iteration_keys)):
        keys += [f"encoder/{iteration}/{key}" for key in iteration_keys]
    return {key: weights[str(index)] for index, key in enumerate(keys)}
