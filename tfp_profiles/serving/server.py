"""Predict and GetModelMetadata of TF Serving's PredictionService, for one version of each model."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import grpc
import tensorflow as tf
from tensorflow_serving.apis import prediction_service_pb2_grpc as service
from tensorflow_serving.apis.get_model_metadata_pb2 import (
    GetModelMetadataRequest,
    GetModelMetadataResponse,
    SignatureDefMap,
)
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from tfp_profiles.errors import ProfileError
from tfp_profiles.saved_model import schema, serialization, warmup
from tfp_profiles.saved_model.local_runner import LocalRunner
from tfp_profiles.saved_model.runner import MAX_FRAMES_PER_CALL, THREAD_COUNT
from tfp_profiles.serving import request_checks
from tfp_profiles.serving.client import NO_BATCHING_METADATA, TRANSPORT_OPTIONS

_DEFAULT_SIGNATURE = "serving_default"
_HANDLER_THREAD_COUNT = 16
_SHUTDOWN_GRACE_SECONDS = 10


class PredictionService(service.PredictionServiceServicer):
    def __init__(self, runner_by_name: Mapping[str, LocalRunner]) -> None:
        """The first model is warmed up now. The others create their sessions on first use."""
        self._runner_by_name = runner_by_name
        self.version_by_name = {name: _get_version(runner) for name, runner in runner_by_name.items()}
        runner = next(iter(runner_by_name.values()))
        # Each thread that runs the graph retains its own memory arena, so their number is limited.
        self._executor = ThreadPoolExecutor(THREAD_COUNT)
        # The first call compiles the graph, which no client should wait for.
        example = warmup.build_example_inputs(runner.manifest.architecture)[_DEFAULT_SIGNATURE]
        runner.run(_DEFAULT_SIGNATURE, example)

    def Predict(self, request: PredictRequest, context: grpc.ServicerContext) -> PredictResponse:
        spec = self._resolve_model_spec(request.model_spec, context)
        runner = self._runner_by_name[spec.name]
        signatures = runner.signatures
        spec.signature_name = signature = request.model_spec.signature_name or _DEFAULT_SIGNATURE
        if signature not in signatures:
            message = f'there is no signature "{signature:.100}". Choose from {sorted(signatures)}.'
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, message)
        try:
            architecture = runner.manifest.architecture
            axes = schema.get_input_axes(architecture.quantities)[signature]
            request_checks.validate_request(request, signatures[signature], axes, architecture.span_width)
        except ProfileError as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        inputs, output_names = serialization.decode_tensors(request.inputs), list(request.output_filter)
        # A client that sends small requests is already sending them concurrently.
        run = runner.run if len(next(iter(inputs.values()))) > MAX_FRAMES_PER_CALL else runner.call
        try:
            outputs = self._executor.submit(run, signature, inputs, output_names).result()
        except tf.errors.InvalidArgumentError as error:
            context.abort(
                grpc.StatusCode.INVALID_ARGUMENT, f"the model rejected the shapes ({error.message:.300})."
            )
        except MemoryError:
            context.abort(
                grpc.StatusCode.RESOURCE_EXHAUSTED, "out of memory. Send fewer frames in a request."
            )
        context.set_trailing_metadata([NO_BATCHING_METADATA])
        response = PredictResponse(model_spec=spec)
        serialization.encode_tensors(outputs, response.outputs)
        return response

    def GetModelMetadata(
        self, request: GetModelMetadataRequest, context: grpc.ServicerContext
    ) -> GetModelMetadataResponse:
        if set(request.metadata_field) != {"signature_def"}:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, 'set metadata_field to "signature_def".')
        response = GetModelMetadataResponse(model_spec=self._resolve_model_spec(request.model_spec, context))
        signatures = self._runner_by_name[response.model_spec.name].signatures
        response.metadata["signature_def"].Pack(SignatureDefMap(signature_def=signatures))
        return response

    def _resolve_model_spec(self, spec: ModelSpec, context: grpc.ServicerContext) -> ModelSpec:
        models = (f'version {version} of "{name}"' for name, version in self.version_by_name.items())
        message, version = f"this server has only {', '.join(models)}", self.version_by_name.get(spec.name)
        if not spec.name or spec.version_label:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"{message}. Give a name, and no label.")
        if version is None or (spec.HasField("version") and spec.version.value != version):
            context.abort(grpc.StatusCode.NOT_FOUND, message)
        return ModelSpec(name=spec.name, version={"value": version})


def _get_version(runner: LocalRunner) -> int:
    directory_name = runner.model_directory.resolve().name
    return int(directory_name) if directory_name.isdecimal() else 1


@contextlib.contextmanager
def run_server(servicer: service.PredictionServiceServicer, host: str, port: int) -> Iterator[str]:
    """Yields HOST:PORT, with a free port for 0. On exit, in-flight requests may finish."""
    # By default gRPC shares a port that is in use, and two servers would then respond alternately.
    options = [
        ("grpc.so_reuseport", 0),
        *TRANSPORT_OPTIONS.items(),
        ("grpc.max_receive_message_length", request_checks.MAX_REQUEST_BYTES),
    ]
    host = f"[{host.strip('[]')}]" if ":" in host else host
    with ThreadPoolExecutor(_HANDLER_THREAD_COUNT) as executor:
        server = grpc.server(executor, options=options)
        service.add_PredictionServiceServicer_to_server(servicer, server)
        try:
            port = server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise ProfileError(
                f"{host}:{port}: is in use, or is not this machine's. Give another --port or --host."
            ) from None
        server.start()
        try:
            yield f"{host}:{port}"
        finally:
            server.stop(_SHUTDOWN_GRACE_SECONDS).wait()
