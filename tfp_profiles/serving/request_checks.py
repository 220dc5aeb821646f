"""Validates a Predict request. The runtime enforces no shape, and would broadcast some invalid ones."""

import math

import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from tfp_profiles.data.limits import check_limit
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.saved_model.runner import POSITION_AXES
from tfp_profiles.saved_model.schema import Axes
from tfp_profiles.saved_model.tensorflow_internals import SignatureDef, TensorProto

MAX_REQUEST_BYTES = 64 * 2**20
# TF Serving's default for a batch.
_MAX_FRAME_COUNT = 1_000
_MAX_AXIS_SIZE = 8_192
_MAX_POSITION_COUNT = 500_000


def validate_request(request: PredictRequest, signature: SignatureDef, axes: Axes, span_width: int) -> None:
    """Reads shapes only, so a small request that declares a huge tensor allocates nothing."""
    if mismatched := sorted(set(request.inputs) ^ set(signature.inputs)):
        raise ProfileError(
            f"inputs {mismatched!s:.200} are missing or extra. Send {sorted(signature.inputs)}."
        )
    if len(set(request.output_filter) & set(signature.outputs)) != len(request.output_filter):
        raise ProfileError(
            f"output_filter has an unknown or repeated name. Choose from {sorted(signature.outputs)}."
        )
    axis_sizes: dict[str, int] = {}
    for name, tensor in sorted(request.inputs.items()):
        with prefix_errors(f'input "{name}"'):
            shape = _validate_tensor(tensor, signature.inputs[name])
            for axis, size in zip(("frame", *axes[name]), shape, strict=True):
                if axis_sizes.setdefault(axis, size) != size:
                    raise ProfileError(
                        f"its {axis} axis has size {size}, but another input's has size "
                        f"{axis_sizes[axis]}. Send equal sizes, padded with NaN."
                    )
    if axis_sizes.get("span", 2) not in (2, span_width):
        raise ProfileError(
            f'input "span" has {axis_sizes["span"]} columns. Send the {span_width} that `posterior` returned.'
        )
    check_limit(axis_sizes["frame"], _MAX_FRAME_COUNT, "frames")
    position_count = axis_sizes["frame"] * sum(axis_sizes.get(axis, 0) for axis in POSITION_AXES)
    check_limit(position_count, _MAX_POSITION_COUNT, "channels and grid points over all frames")


def _validate_tensor(tensor: TensorProto, expected: tf.compat.v1.TensorInfo) -> tuple[int, ...]:
    """Returns the shape of `tensor`."""
    if tensor.dtype != tf.float32.as_datatype_enum:
        raise ProfileError("is not float32. Convert it.")
    shape, expected_shape = (tuple(dim.size for dim in t.tensor_shape.dim) for t in (tensor, expected))
    if len(shape) != len(expected_shape) or any(
        size < 1 or expected_size not in (-1, size)
        for size, expected_size in zip(shape, expected_shape, strict=True)
    ):
        raise ProfileError(f"has shape {shape!s:.100}. Send {expected_shape}, where -1 is any positive size.")
    value_count = math.prod(shape)
    check_limit(max(shape), _MAX_AXIS_SIZE, "entries on one axis")
    check_limit(value_count, MAX_REQUEST_BYTES // 4, "values")
    # One value denotes a constant tensor. TensorFlow would also extend a truncated list without an error.
    byte_count = len(tensor.tensor_content)
    if not (byte_count == 4 * value_count if byte_count else len(tensor.float_val) in (1, value_count)):
        raise ProfileError(f"does not hold the {value_count:,} values of its shape {shape}. Send them all.")
    return shape
