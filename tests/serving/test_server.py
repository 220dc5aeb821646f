"""`tfp-profiles serve`, through requests made from TF Serving's protos alone."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import (
    PredictionServiceServicer,
    PredictionServiceStub,
)

from tests.support import assert_fits_close, build_model_inputs
from tfp_profiles import ProfileError
from tfp_profiles.cli.main import main
from tfp_profiles.saved_model.tensorflow_internals import TensorProto
from tfp_profiles.serving.server import run_server

SOAK_SECONDS = float(os.environ.get("SOAK_SECONDS", 0))


def call_predict(stub, inputs, output_filter=(), **spec):
    tensors = {k: v if isinstance(v, TensorProto) else tf.make_tensor_proto(v) for k, v in inputs.items()}
    request = PredictRequest(
        model_spec={"name": "profiles"} | spec, inputs=tensors, output_filter=output_filter
    )
    return {name: tf.make_ndarray(t) for name, t in stub.Predict(request, timeout=120).outputs.items()}


def capture_rpc_error(call, *arguments, **keywords):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **keywords)
    return caught.value


def build_tensor_proto(*shape, **values):
    dims = [{"size": size} for size in shape]
    return TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": dims}, **values or {"float_val": [1]})


def test_it_listens_on_loopback(server):
    assert server.address.startswith("127.0.0.1:")


def test_predict_gives_the_local_result_for_either_encoding(stub, local_fitter, frames):
    inputs = build_model_inputs(frames)
    expected = local_fitter.runner.run("serving_default", inputs)
    assert_fits_close(call_predict(stub, inputs), expected)
    listed = {
        name: build_tensor_proto(*array.shape, float_val=array.ravel()) for name, array in inputs.items()
    }
    assert_fits_close(
        call_predict(stub, listed, version={"value": 1}, signature_name="serving_default"), expected
    )


def test_output_filter_selects_outputs(stub):
    inputs = {"span": np.float32([[0, 1]]), "grid": build_tensor_proto(1, 8)}
    assert set(call_predict(stub, inputs, ["value", "slope"], signature_name="design")) == {"value", "slope"}


def test_metadata_gives_the_version_and_the_signatures(stub, local_fitter):
    request = GetModelMetadataRequest(model_spec={"name": "profiles"}, metadata_field=["signature_def"])
    response, signatures = stub.GetModelMetadata(request), SignatureDefMap()
    assert response.metadata["signature_def"].Unpack(signatures)
    assert dict(signatures.signature_def) == local_fitter.runner.signatures
    assert (response.model_spec.name, response.model_spec.version.value) == ("profiles", 1)
    request.model_spec.name = "other"
    assert capture_rpc_error(stub.GetModelMetadata, request).code() == StatusCode.NOT_FOUND
    request.metadata_field[0] = "other"
    assert capture_rpc_error(stub.GetModelMetadata, request).code() == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("keywords", "code"),
    [
        ({"name": "other"}, StatusCode.NOT_FOUND),
        ({"version": {"value": 2}}, StatusCode.NOT_FOUND),
        ({"version": {"value": 0}}, StatusCode.NOT_FOUND),
        ({"name": ""}, StatusCode.INVALID_ARGUMENT),
        ({"version_label": "stable"}, StatusCode.INVALID_ARGUMENT),
        ({"signature_name": "other"}, StatusCode.FAILED_PRECONDITION),
        ({"output_filter": ["other"]}, StatusCode.INVALID_ARGUMENT),
        ({"output_filter": ["te", "te"]}, StatusCode.INVALID_ARGUMENT),
    ],
)
def test_invalid_names_get_tf_servings_codes(stub, frames, keywords, code):
    assert capture_rpc_error(call_predict, stub, build_model_inputs(frames[:2]), **keywords).code() == code


FIELDS = ["position", "te", "te_error", "ne", "ne_error", "grid"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"te": None}, "missing or extra"),
        ({"ti": build_tensor_proto(2, 8)}, "missing or extra"),
        ({"te": np.ones((2, 8))}, "float32"),
        ({"te": build_tensor_proto(8)}, "has shape"),
        ({"te": build_tensor_proto(2, 8, 1)}, "has shape"),
        ({"grid": build_tensor_proto(2, -1)}, "has shape"),
        (dict.fromkeys(FIELDS, build_tensor_proto(0, 8)), "has shape"),
        ({"position": build_tensor_proto(2, 1)}, "channel axis has size 1"),
        ({"grid": build_tensor_proto(1, 8)}, "frame axis has size"),
        ({"te": build_tensor_proto(2, 8, float_val=[1, 2, 3])}, "does not hold"),
        ({"te": build_tensor_proto(2, 8, float_val=[])}, "does not hold"),
        ({"te": build_tensor_proto(2, 8, tensor_content=bytes(63))}, "does not hold"),
        (dict.fromkeys(FIELDS, build_tensor_proto(1001, 8)), "1,001 frames"),
        (dict.fromkeys(FIELDS, build_tensor_proto(1000, 251)), "502,000 channels and grid points"),
        ({"grid": build_tensor_proto(2, 10**12)}, "on one axis"),
        ({"grid": build_tensor_proto(8000, 8000)}, "64,000,000 values"),
    ],
)
def test_malformed_inputs_are_invalid_arguments(stub, changes, cause):
    inputs = dict.fromkeys(FIELDS, build_tensor_proto(2, 8)) | changes
    error = capture_rpc_error(
        call_predict, stub, {name: tensor for name, tensor in inputs.items() if tensor is not None}
    )
    assert error.code() == StatusCode.INVALID_ARGUMENT
    assert cause in error.details()


@pytest.mark.parametrize(("name", "size", "cause"), [("span", 3, "3 columns"), ("smoothing", 2, "(-1, 1)")])
def test_an_axis_that_the_model_fixes_is_enforced(stub, name, size, cause):
    widths = dict.fromkeys(FIELDS[:-1], 8) | {"span": 2, "smoothing": 1, name: size}
    inputs = {name: build_tensor_proto(2, width) for name, width in widths.items()}
    error = capture_rpc_error(call_predict, stub, inputs, signature_name="posterior")
    assert (error.code(), cause in error.details()) == (StatusCode.INVALID_ARGUMENT, True)


def test_an_oversized_message_is_rejected_and_the_server_continues(stub):
    inputs = dict.fromkeys(FIELDS, build_tensor_proto(2, 8))
    error = capture_rpc_error(
        call_predict, stub, inputs | {"te": build_tensor_proto(2, 8, tensor_content=bytes(65 * 2**20))}
    )
    assert error.code() == StatusCode.RESOURCE_EXHAUSTED
    assert call_predict(stub, inputs)["status"].shape == (2,)


def test_a_port_in_use_is_not_shared(server):
    port = int(server.address.rpartition(":")[2])
    with (
        pytest.raises(ProfileError, match="in use"),
        run_server(PredictionServiceServicer(), "127.0.0.1", port),
    ):
        pass


def test_a_missing_model_is_one_line(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert main(["serve", f"--model={tmp_path}", "--port=0"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert f"{tmp_path}: holds no model" in line


def test_eight_concurrent_clients_each_get_their_own_responses(server, local_fitter, frames):
    """With SOAK_SECONDS=60 it runs for a minute, and also checks the server's memory."""
    inputs, memory = build_model_inputs(frames), []
    expected = local_fitter.runner.run("serving_default", inputs)
    deadline = time.monotonic() + SOAK_SECONDS

    def run_client(seed):
        rng = np.random.default_rng(seed)
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(server.address, options) as channel:
            for count in itertools.count():
                if count >= 10 and time.monotonic() > deadline:
                    return count
                rows = rng.integers(len(frames), size=rng.integers(1, 33))
                response = call_predict(
                    PredictionServiceStub(channel), {k: v[rows] for k, v in inputs.items()}
                )
                assert_fits_close(response, {name: array[rows] for name, array in expected.items()})
                if SOAK_SECONDS:
                    pages = int(Path(f"/proc/{server.pid}/statm").read_text().split()[1])
                    memory.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)

    with ThreadPoolExecutor(8) as pool:
        request_count = sum(pool.map(run_client, range(8)))
    if SOAK_SECONDS:
        quarters = [round(np.median(part)) for part in np.array_split(memory, 4)]
        print(f"{request_count} requests; the server's median memory by quarter, in MB: {quarters}")
        assert quarters[3] < 1.03 * quarters[1]
