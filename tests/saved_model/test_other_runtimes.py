"""The export as other programs load it: through the C API, TensorFlow alone, and TF Serving."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf

import tfp_profiles
from tests.support import GRID, ROOT, assert_fits_close, build_model_inputs
from tfp_profiles.saved_model import warmup
from tfp_profiles.saved_model.local_runner import LocalRunner
from tfp_profiles.saved_model.manifest import get_bundled_model_directory

TENSORFLOW_ONLY_PROGRAM = """
import sys
sys.modules["tfp_profiles"] = sys.modules["tensorflow_probability"] = None
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
inputs = {name: tf.constant(array) for name, array in np.load("inputs.npz").items()}
np.savez("outputs.npz", **model.signatures["serving_default"](**inputs))
"""


@pytest.fixture(scope="module")
def load_model(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("needs gcc on Linux")
    wheel, program = Path(tf.sysconfig.get_lib()), tmp_path_factory.mktemp("c") / "load_model"
    libraries = ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2", f"-Wl,-rpath,{wheel}"]
    build = ["gcc", "-Wall", "-Werror", ROOT / "tools/load_model.c", "-isystem", wheel / "include"]
    subprocess.run([*build, f"-L{wheel}", *libraries, "-o", program], check=True)
    return lambda directory: subprocess.run([program, directory], capture_output=True, text=True)


@pytest.mark.parametrize("coordinate", [None, "reff", "height"], ids=["fresh", "flux", "chord"])
def test_the_c_api_replays_the_warm_up_and_matches_python(load_model, local_fitter, coordinate):
    runner = LocalRunner(get_bundled_model_directory(coordinate)) if coordinate else local_fitter.runner
    process = load_model(runner.model_directory)
    assert process.returncode == 0, process.stderr
    printed = {
        (s, name): np.array(values, float) for s, name, *values in map(str.split, process.stdout.splitlines())
    }
    for signature, inputs in warmup.build_example_inputs(runner.manifest.architecture).items():
        expected = runner.call(signature, inputs, None)
        if signature == "manifest":
            expected["json"] = np.frombuffer(expected["json"][0], np.uint8)
        assert_fits_close(
            {k: printed.pop((signature, k)).reshape(v.shape) for k, v in expected.items()}, expected
        )
    assert not printed


def test_the_c_program_fails_on_a_model_without_weights(load_model, exported_model, tmp_path):
    shutil.copytree(
        exported_model.directory, tmp_path / "1", ignore=shutil.ignore_patterns("variables.data*")
    )
    process = load_model(tmp_path / "1")
    assert process.returncode == 1
    assert "load_model: " in process.stderr


def test_tensorflow_alone_gets_the_numbers_of_the_frame_wise_fit(
    exported_model, local_fitter, frames, tmp_path
):
    np.savez(tmp_path / "inputs.npz", **build_model_inputs(frames))
    subprocess.run(
        [sys.executable, "-c", TENSORFLOW_ONLY_PROGRAM, exported_model.directory], cwd=tmp_path, check=True
    )
    outputs = dict(np.load(tmp_path / "outputs.npz"))
    assert {"status", "te", "ne_gradient_std", "te_weight"} <= set(outputs)
    assert_fits_close(outputs, local_fitter.fit(frames, grid=GRID, channel_gains=False), list(outputs))


@pytest.mark.parametrize("name", ["mean", "scale", "grid"])
def test_profiles_has_the_right_gradient_inside_a_tf_function(traced_loss, local_fitter, name):
    inputs = warmup.build_example_inputs(local_fitter.manifest.architecture)["profiles"]
    inputs["grid"] = 0.1 + 0.8 * inputs["grid"]
    inputs["scale"] += 0.2
    # The second frame has no fit, which must not put NaN into any gradient.
    inputs["mean"][1] = np.nan
    direction = np.random.default_rng(0).uniform(0.5, 1, inputs[name].shape).astype(np.float32)
    gradient = traced_loss(inputs)[1][name].numpy()
    above, below = (traced_loss(inputs | {name: inputs[name] + h * direction})[0] for h in (1e-3, -1e-3))
    assert abs(float(above - below)) > 1e-4
    assert np.sum(gradient * direction) == pytest.approx(float(above - below) / 2e-3, rel=0.01)


@pytest.fixture(scope="module")
def traced_loss(exported_model):
    model = tf.saved_model.load(str(exported_model.directory))

    @tf.function(autograph=False)
    def compute_loss_and_gradients(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            curves = model.signatures["profiles"](**inputs)
            loss = tf.reduce_sum((curves["te"] * curves["ne"] + curves["te_std"])[0])
        return loss, tape.gradient(loss, inputs)

    return compute_loss_and_gradients


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs tensorflow_model_server")
def test_tf_serving_gives_the_local_fit(exported_model, local_fitter, frames, tmp_path):
    configs = ROOT / "tfp_profiles/serving/configs"
    models = (
        (configs / "models.config")
        .read_text()
        .replace("/models/profiles", str(exported_model.directory.parent))
    )
    (tmp_path / "models.config").write_text(models)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [f"--port={port}", f"--model_config_file={tmp_path / 'models.config'}", "--enable_batching"]
    flags.append(f"--batching_parameters_file={configs / 'batching.config'}")
    with subprocess.Popen(["tensorflow_model_server", *flags]) as process:
        try:
            with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
                grpc.channel_ready_future(channel).result(timeout=180)
            for channel_gains in (False, True):
                served = tfp_profiles.fit(frames, server=f"127.0.0.1:{port}", channel_gains=channel_gains)
                assert_fits_close(served, local_fitter.fit(frames, channel_gains=channel_gains))
        finally:
            process.kill()
