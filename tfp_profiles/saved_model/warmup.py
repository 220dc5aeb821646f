"""The requests that TF Serving replays before it offers a version. If one fails, it rejects the version."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.saved_model import schema, serialization
from tfp_profiles.saved_model.runner import Arrays

FILE_NAME = "tf_serving_warmup_requests"

_FRAME_COUNT, _CHANNEL_COUNT, _POINT_COUNT = 2, 32, 16


def write_warmup_requests(directory: Path, architecture: Architecture) -> None:
    with tf.io.TFRecordWriter(str(directory / FILE_NAME)) as writer:
        for signature, inputs in build_example_inputs(architecture).items():
            log = PredictionLog(predict_log={"request": serialization.build_request(signature, inputs)})
            writer.write(log.SerializeToString(deterministic=True))


def build_example_inputs(architecture: Architecture) -> dict[str, Arrays]:
    """Returns inputs for every signature. They come from a formula, so that a model discloses no measurement."""
    span = architecture.span or (0.0, 1.0)

    def build_profile(point_count: int) -> np.ndarray:
        radius = np.linspace(0 if architecture.is_symmetric else -1, 1, point_count)
        return 0.1 + np.outer([1.0, 2.0], 1 - radius**2)

    exponents = 1 / np.arange(1, len(architecture.quantities) + 1)
    value = build_profile(_CHANNEL_COUNT) * (1 + 0.03 * np.sin(np.arange(_CHANNEL_COUNT) ** 2))
    mean = np.log(build_profile(architecture.knot_count))[:, None] * exponents[:, None]
    inputs = {
        "position": np.tile(np.linspace(*span, _CHANNEL_COUNT), (_FRAME_COUNT, 1)),
        "grid": np.tile(np.linspace(*span, _POINT_COUNT), (_FRAME_COUNT, 1)),
        "span": np.tile(span, (_FRAME_COUNT, 1)),
        "smoothing": np.ones((_FRAME_COUNT, 1)),
        "mean": mean,
        "scale": 0.01 + 0.02 * mean[..., None],
        "frame": np.zeros(1),
    }
    for q, exponent in zip(architecture.quantities, exponents, strict=True):
        inputs |= {
            q: value**exponent,
            f"{q}_error": 0.03 * value**exponent,
            schema.get_correction_name(q): np.ones_like(value),
        }
    return {
        signature: {name: inputs[name].astype(np.float32) for name in names}
        for signature, names in schema.get_input_axes(architecture.quantities).items()
    }
