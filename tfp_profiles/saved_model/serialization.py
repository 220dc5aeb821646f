"""Converts between NumPy arrays and the messages of TF Serving's PredictionService."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from tfp_profiles.saved_model.runner import Arrays
from tfp_profiles.saved_model.tensorflow_internals import TensorProto


def encode_tensors(arrays: Arrays, tensors: Mapping[str, TensorProto]) -> None:
    """Writes `arrays` into `tensors`, a map field of a message. Building it separately would copy it again."""
    for name, array in arrays.items():
        if array.dtype == np.float32:
            tensors[name].dtype = tf.float32.as_datatype_enum
            tensors[name].tensor_shape.CopyFrom(tf.TensorShape(array.shape).as_proto())
            tensors[name].tensor_content = array.tobytes()
        else:
            tensors[name].CopyFrom(tf.make_tensor_proto(array))


def decode_tensors(tensors: Mapping[str, TensorProto]) -> Arrays:
    """Accepts values as `tensor_content` or as lists such as `float_val`. The arrays may be read-only."""
    return {name: _decode_tensor(tensor) for name, tensor in tensors.items()}


def build_request(signature: str, inputs: Arrays, outputs: Sequence[str] | None = None) -> PredictRequest:
    """Returns a request with no model name or version."""
    request = PredictRequest(model_spec={"signature_name": signature}, output_filter=outputs)
    encode_tensors(inputs, request.inputs)
    return request


def _decode_tensor(tensor: TensorProto) -> np.ndarray:
    # `tf.make_ndarray` copies the content three times.
    if content := tensor.tensor_content:
        shape = [dim.size for dim in tensor.tensor_shape.dim]
        return np.frombuffer(content, tf.as_dtype(tensor.dtype).as_numpy_dtype).reshape(shape)
    return tf.make_ndarray(tensor)
