import contextlib
import dataclasses
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import xarray as xr
from grpc import StatusCode
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tfp_profiles
from tests.support import COMMAND, assert_fits_close, build_model_inputs
from tfp_profiles import ProfileError
from tfp_profiles.errors import ServerError, prefix_errors
from tfp_profiles.formats import write_archive
from tfp_profiles.saved_model import schema, warmup
from tfp_profiles.saved_model.tensorflow_internals import TensorProto
from tfp_profiles.serving import client
from tfp_profiles.serving.server import PredictionService, run_server


class InterceptingService(PredictionService):
    """The real service, with a hook before each response but the manifest's. Like TF Serving, it may batch."""

    manifest_override = None
    may_batch = True

    def Predict(self, request, context):
        response = super().Predict(request, context)
        if self.may_batch:
            context.set_trailing_metadata([])
        if request.model_spec.signature_name != "manifest":
            self.hook(request, response, context)
        elif self.manifest_override:
            response.outputs["json"].string_val[0] = self.manifest_override.to_json().encode()
        return response


@pytest.fixture
def connect_with_hook(local_fitter):
    with contextlib.ExitStack() as stack:

        def connect(hook=lambda *_: None):
            service = InterceptingService({"profiles": local_fitter.runner})
            service.hook = hook
            return service, client.RemoteRunner(stack.enter_context(run_server(service, "127.0.0.1", 0)))

        yield connect


@pytest.fixture(scope="module")
def remote_fitter(server):
    return tfp_profiles.connect(server.address)


def test_600_frames_through_the_command_equal_the_local_fit(server, local_fitter, tmp_path):
    write_archive(tmp_path / "archive.h5", [tfp_profiles.simulate(600, seed=1)])
    command = [COMMAND, "fit", "archive.h5", "--output=fit.h5", f"--server={server.address}"]
    subprocess.run([*command, "--nochannel_gains"], cwd=tmp_path, check=True)
    served = xr.load_dataset(tmp_path / "fit.h5", engine="h5netcdf", decode_timedelta=False)
    assert_fits_close(
        served, local_fitter.fit(tfp_profiles.read(tmp_path / "archive.h5"), channel_gains=False)
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"samples": 3},
        {"smooth_time": True},
        {"pool": (0, 99)},
    ],
    ids=str,
)
def test_whole_shot_options_equal_the_local_fit(remote_fitter, local_fitter, frames, options):
    served, expected = remote_fitter.fit(frames, **options), local_fitter.fit(frames, **options)
    assert_fits_close(served, expected)
    assert served.attrs == expected.attrs


def test_the_manifest_comes_from_the_server(remote_fitter, local_fitter):
    assert remote_fitter.manifest == local_fitter.manifest


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(channel_count=st.integers(20, 32), point_count=st.integers(1, 70))
def test_padding_changes_no_output_of_any_signature(
    connect_with_hook, local_fitter, channel_count, point_count
):
    _, runner = connect_with_hook()
    for signature, example in warmup.build_example_inputs(local_fitter.manifest.architecture).items():
        axes = schema.get_input_axes(local_fitter.manifest.architecture.quantities)[signature]
        inputs = {k: v[:, :channel_count] if axes[k] == ("channel",) else v for k, v in example.items()}
        if "grid" in inputs:
            inputs["grid"] = np.tile(np.linspace(0, 1, point_count), (2, 1))
        assert_fits_close(runner.run(signature, inputs), local_fitter.runner.run(signature, inputs))


def test_requests_are_padded_with_nan_pinned_and_filtered(connect_with_hook, frames):
    requests = []
    _, runner = connect_with_hook(lambda request, *_: requests.append(request))
    runner.run("serving_default", build_model_inputs(frames[:2]), ["te"])
    (request,) = requests
    for name, used, width in [("te", 140, 160), ("position", 140, 160), ("grid", 21, 32)]:
        array = tf.make_ndarray(request.inputs[name])
        assert array.shape == (2, width)
        assert np.isnan(array[:, used:]).all()
    assert (request.model_spec.version.value, request.output_filter) == (1, ["te"])


def test_requests_to_serve_are_not_padded(connect_with_hook, frames, monkeypatch):
    monkeypatch.setattr(InterceptingService, "may_batch", False)
    requests = []
    _, runner = connect_with_hook(lambda request, *_: requests.append(request))
    runner.run("serving_default", build_model_inputs(frames[:2]))
    assert tf.make_ndarray(requests[0].inputs["te"]).shape == (2, 140)


def test_responses_may_list_their_values_as_tf_serving_does(connect_with_hook, local_fitter, frames):
    def encode_as_lists(request, response, context):
        for tensor in response.outputs.values():
            values = tf.make_ndarray(tensor).ravel()
            listed = {"float_val" if values.dtype.kind == "f" else "int_val": values}
            tensor.CopyFrom(TensorProto(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape, **listed))

    inputs = build_model_inputs(frames)
    assert_fits_close(
        connect_with_hook(encode_as_lists)[1].run("serving_default", inputs),
        local_fitter.runner.run("serving_default", inputs),
    )


@pytest.mark.parametrize("code", [StatusCode.UNAVAILABLE, StatusCode.FAILED_PRECONDITION])
def test_a_transient_failure_is_retried_even_for_a_large_request(connect_with_hook, frames, code):
    failures = [code]
    _, runner = connect_with_hook(
        lambda request, response, context: failures and context.abort(failures.pop(), "busy")
    )
    assert (
        len(runner.call("serving_default", build_model_inputs(frames[np.arange(120) % 40]), None)["te"])
        == 120
    )
    assert not failures


def test_a_rejection_is_one_line_and_is_not_retried(connect_with_hook, frames):
    calls = []

    def reject_request(request, response, context):
        calls.append(request)
        context.abort(StatusCode.INVALID_ARGUMENT, "two\nlines")

    with pytest.raises(ProfileError, match=r"INVALID_ARGUMENT \(two lines\)") as caught:
        connect_with_hook(reject_request)[1].run("serving_default", build_model_inputs(frames[:2]))
    assert len(calls) == 1
    assert not isinstance(caught.value, ServerError)


def test_a_newer_version_is_never_used_instead_of_the_pinned_one(connect_with_hook, frames):
    service, runner = connect_with_hook()
    service.version_by_name["profiles"] = 2
    with pytest.raises(ServerError, match=r"version 1 .* no longer served"):
        runner.run("serving_default", build_model_inputs(frames[:2]))


def test_a_server_error_keeps_its_type_through_a_fit_and_prefix_errors(connect_with_hook, frames):
    service, runner = connect_with_hook()
    service.version_by_name["profiles"] = 2
    with pytest.raises(ServerError, match=r"^shot.h5: 127.0.0.1:\d+: version 1"), prefix_errors("shot.h5"):
        tfp_profiles.Fitter(runner).fit(frames[:2])


def test_another_model_under_the_same_number_is_detected(connect_with_hook, frames):
    service, runner = connect_with_hook()
    service.manifest_override = dataclasses.replace(runner.manifest, identity="other")
    with pytest.raises(ServerError, match="another model"):
        runner.run("serving_default", build_model_inputs(frames[:2]))


def test_stopping_lets_an_in_flight_request_finish(local_fitter, frames):
    service, started, released = (
        InterceptingService({"profiles": local_fitter.runner}),
        threading.Event(),
        threading.Event(),
    )
    service.hook = lambda *_: (started.set(), released.wait(60))
    with ThreadPoolExecutor(1) as pool, run_server(service, "127.0.0.1", 0) as address:
        response = pool.submit(
            client.RemoteRunner(address).call, "serving_default", build_model_inputs(frames[:2]), None
        )
        assert started.wait(60)
        threading.Timer(0.2, released.set).start()
    assert response.result()["status"].shape == (2,)


def test_an_unknown_model_names_the_flag(server):
    with pytest.raises(ProfileError, match=r'no model "other".*--model_name'):
        tfp_profiles.connect(server.address, "other")


@pytest.mark.parametrize(("listens", "cause"), [(False, "not available"), (True, "no response within 0.5 s")])
def test_an_unreachable_or_unresponsive_server_is_reported_in_one_line(monkeypatch, listens, cause):
    if listens:
        monkeypatch.setattr(client, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if listens:
            listener.listen()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(ServerError, match=rf"^{address}: [^\n]*{cause}[^\n]*\Z"):
            tfp_profiles.connect(address)


@pytest.mark.parametrize("address", ["127.0.0.1", "http://127.0.0.1:8500", ":8500", "127.0.0.1:99999"])
def test_a_malformed_address_is_rejected_before_any_connection(address, monkeypatch):
    monkeypatch.delattr("grpc.insecure_channel")
    with pytest.raises(ProfileError, match="HOST:PORT"):
        tfp_profiles.connect(address)
