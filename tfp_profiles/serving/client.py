"""Runs a model on TF Serving or `tfp-profiles serve`."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence

import grpc
import numpy as np
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfp_profiles.data.coordinates import get_coordinate_family
from tfp_profiles.errors import ProfileError, ServerError, prefix_errors
from tfp_profiles.saved_model import schema, serialization
from tfp_profiles.saved_model.manifest import Manifest, get_bundled_model_name
from tfp_profiles.saved_model.runner import Arrays, Runner, get_axis_sizes
from tfp_profiles.serving import padding

DEFAULT_MODEL_NAME = "profiles"
NO_BATCHING_METADATA = ("tfp-profiles-batching", "off")
"""Trailing metadata by which `serve` says that it merges no requests, so that they need no padding."""

# Deadlines, retries included: for the first request, which only reads the manifest, and for each later one.
CONNECT_TIMEOUT_SECONDS = 10.0
CALL_TIMEOUT_SECONDS = 60.0

# Predict is idempotent, so it is safe to retry. TF Serving returns UNAVAILABLE when its queue is full,
# and FAILED_PRECONDITION when another caller's request of a different width falls into the same batch.
_RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.2s",
    "maxBackoff": "2s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE", "FAILED_PRECONDITION"],
}
# A message is megabytes long, so flow control should not pause it, nor split it into small frames.
TRANSPORT_OPTIONS = {
    "grpc.http2.max_frame_size": 2**24 - 1,
    "grpc.http2.lookahead_bytes": 2**26,
    "grpc.http2.bdp_probe": 0,
}
_CHANNEL_OPTIONS = TRANSPORT_OPTIONS | {
    "grpc.service_config": json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": _RETRY_POLICY}]}),
    # By default gRPC would not retry a request over 256 kB, nor receive a response over 4 MiB.
    "grpc.per_rpc_retry_buffer_size": 2**26,
    "grpc.max_receive_message_length": -1,
    # The next retry should reach a restarted server. The default backoff grows to minutes.
    "grpc.initial_reconnect_backoff_ms": 200,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.enable_http_proxy": 0,
}


class ModelNotFoundError(ServerError):
    """The server has no model of the requested name and version."""


_ERROR_BY_CODE = {
    grpc.StatusCode.INVALID_ARGUMENT: ProfileError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: ProfileError,
    grpc.StatusCode.NOT_FOUND: ModelNotFoundError,
}


class RemoteRunner(Runner):
    """Pins the version that is newest when it connects."""

    def __init__(self, server: str, model_name: str = DEFAULT_MODEL_NAME) -> None:
        _validate_address(server)
        self.server, self.model_name = server, model_name
        self.version: int | None = None
        self._needs_padding = True
        self._stub = PredictionServiceStub(grpc.insecure_channel(server, list(_CHANNEL_OPTIONS.items())))
        self.version, self._manifest_json = self._fetch_manifest()
        with prefix_errors(f'{server}, model "{model_name}"'):
            self.manifest = Manifest.from_json(self._manifest_json)

    def call(self, signature: str, inputs: Arrays, outputs: Sequence[str] | None) -> Arrays:
        quantities = self.manifest.architecture.quantities
        input_axes = schema.get_input_axes(quantities)[signature]
        padded_inputs = padding.add_padding(inputs, input_axes) if self._needs_padding else inputs
        request = serialization.build_request(signature, padded_inputs, outputs)
        return padding.remove_padding(
            serialization.decode_tensors(self._predict(request).outputs),
            schema.get_output_axes(quantities)[signature],
            get_axis_sizes(inputs, input_axes),
        )

    def run(
        self, signature: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None
    ) -> Arrays:
        result = super().run(signature, inputs, outputs)
        # A server may restart with another model under the same version number.
        if self._fetch_manifest() != (self.version, self._manifest_json):
            raise ServerError(f'{self.server}: "{self.model_name}" is now another model. Connect again.')
        return result

    def _fetch_manifest(self) -> tuple[int, bytes]:
        response = self._predict(serialization.build_request("manifest", {"frame": np.zeros(1, np.float32)}))
        return response.model_spec.version.value, b"".join(response.outputs["json"].string_val)

    def _predict(self, request: PredictRequest) -> PredictResponse:
        timeout = CONNECT_TIMEOUT_SECONDS if self.version is None else CALL_TIMEOUT_SECONDS
        request.model_spec.name = self.model_name
        if self.version is not None:
            request.model_spec.version.value = self.version
        try:
            response, call = self._stub.Predict.with_call(request, timeout=timeout)
        except grpc.RpcError as error:
            cause = self._describe_failure(error.code(), " ".join((error.details() or "").split()), timeout)
            raise _ERROR_BY_CODE.get(error.code(), ServerError)(f"{self.server}: {cause}") from None
        self._needs_padding = NO_BATCHING_METADATA not in (call.trailing_metadata() or ())
        return response

    def _describe_failure(self, code: grpc.StatusCode, details: str, timeout: float) -> str:
        match code:
            case grpc.StatusCode.UNAVAILABLE:
                return f"the server is not available ({details}). Check the address, and that it is running."
            case grpc.StatusCode.DEADLINE_EXCEEDED:
                return f"no response within {timeout:g} s. Check the address and the server's load."
            case grpc.StatusCode.NOT_FOUND if self.version is None:
                return f'there is no model "{self.model_name}" ({details}). Check --model_name.'
            case grpc.StatusCode.NOT_FOUND:
                return f'version {self.version} of "{self.model_name}" is no longer served. Connect again.'
        return f"the server returned {code.name} ({details}). Check its limits, its model and its log."


def connect_runner(
    server: str, model_name: str, coordinate: str, quantities: tuple[str, ...]
) -> RemoteRunner:
    """Returns the server's model for `quantities` on `coordinate`.

    That is the model `model_name`, unless it is for other quantities, or is the default name's bundled model for
    the other coordinate family. Then it is the server's bundled model of the right kind, if the server has it.
    """
    runner = RemoteRunner(server, model_name)
    family = get_coordinate_family(coordinate)
    is_other_family = runner.manifest.coordinate in {"flux", "chord"} - {family}
    if runner.manifest.architecture.quantities != quantities or (
        is_other_family and model_name == DEFAULT_MODEL_NAME
    ):
        with contextlib.suppress(ModelNotFoundError):
            return RemoteRunner(server, get_bundled_model_name(coordinate, quantities))
    return runner


def _validate_address(server: str) -> None:
    if not (match := re.fullmatch(r"[^/\s]+:(\d+)", server)) or not 0 < int(match[1]) < 2**16:
        raise ProfileError(f'"{server}" is not a server\'s address. Give HOST:PORT, as in 127.0.0.1:8500.')
