"""Runs a SavedModel in this process.

It uses the session runtime, as TF Serving does. That loads faster than `tf.saved_model.load`, and computes
only the requested outputs.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfp_profiles.errors import ProfileError
from tfp_profiles.saved_model import tensorflow_internals
from tfp_profiles.saved_model.manifest import Manifest
from tfp_profiles.saved_model.runner import Arrays, DamagedModelError, Runner


class LocalRunner(Runner):
    """Runs on the CPU, unless it is called inside a `tf.device` block.

    It creates one session for each signature and device on first use, since start-up time grows with the graph.
    """

    def __init__(self, model_directory: Path) -> None:
        self.model_directory, self.manifest = model_directory, Manifest.read(model_directory)
        with _translate_load_errors(model_directory):
            meta_graph = tensorflow_internals.read_saved_model(model_directory).meta_graphs[0]
        self.signatures = {k: v for k, v in meta_graph.signature_def.items() if not k.startswith("__")}
        self._graph_def, self._lock = meta_graph.graph_def, threading.Lock()
        self._sessions: dict[tuple[str, str], tf.compat.v1.Session] = {}

    def call(self, signature: str, inputs: Arrays, outputs: Sequence[str] | None) -> Arrays:
        return self._bind_call(signature, outputs)(inputs)

    def _bind_call(self, signature: str, outputs: Sequence[str] | None) -> Callable[[Arrays], Arrays]:
        definition, session = self.signatures[signature], self._get_session(signature)
        fetches = {name: definition.outputs[name].name for name in outputs or definition.outputs}

        def call(inputs: Arrays) -> Arrays:
            try:
                return session.run(fetches, {definition.inputs[k].name: array for k, array in inputs.items()})
            except tf.errors.ResourceExhaustedError:
                raise MemoryError from None

        return call

    def _get_session(self, signature: str) -> tf.compat.v1.Session:
        device = tensorflow_internals.get_device_scope()
        with self._lock:
            if (signature, device) not in self._sessions:
                config = build_session_config(tensorflow_internals.get_process_config(), device)
                with (
                    _translate_load_errors(self.model_directory),
                    tf.Graph().as_default() as graph,
                    tf.device(device),
                ):
                    # Operations that the export pinned to the CPU keep that device.
                    tf.graph_util.import_graph_def(
                        tensorflow_internals.extract_signature_graph(
                            self._graph_def, self.signatures[signature]
                        ),
                        name="",
                    )
                self._sessions[signature, device] = tf.compat.v1.Session(graph=graph, config=config)
            return self._sessions[signature, device]


def build_session_config(process_config: tf.compat.v1.ConfigProto, device: str) -> tf.compat.v1.ConfigProto:
    """A session with a configuration ignores `tf.config`, so this copies the device settings from there."""
    config = tf.compat.v1.ConfigProto(
        device_count=process_config.device_count,
        gpu_options=process_config.gpu_options,
        log_device_placement=process_config.log_device_placement,
        allow_soft_placement=True,
        # The operations are too small to parallelize, so each call runs on its caller's thread. The first
        # session also sizes the process's intra-op pool, so a size that the caller set is kept.
        intra_op_parallelism_threads=process_config.intra_op_parallelism_threads or 1,
        inter_op_parallelism_threads=-1,
    )
    device_type = tf.DeviceSpec.from_string(device).device_type or "CPU"
    if device_type != "GPU":
        # A session reserves the memory of every GPU that it can see, even one that it does not use.
        config.device_count["GPU"] = 0
        config.ClearField("gpu_options")
    elif not process_config.device_count["GPU"]:
        raise ProfileError(
            f"tf.device requests {device}, but TensorFlow sees no GPU. Fit outside that block."
        )
    # The graph was optimized at export, and holds its weights as constants.
    config.graph_options.rewrite_options.optimizers.extend(["function", "dependency", "remap"])
    config.graph_options.rewrite_options.meta_optimizer_iterations = 1
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return config


@contextlib.contextmanager
def _translate_load_errors(model_directory: Path) -> Iterator[None]:
    try:
        yield
    except DecodeError, IndexError, ValueError, tf.errors.NotFoundError:
        raise DamagedModelError(
            f"{model_directory}: the model's files are damaged. Copy or train it again."
        ) from None
