import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import tfp_profiles
from tests.support import ROOT, assert_fits_close, build_model_inputs, get_file_sizes
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.curves import compute_curves, compute_spline_moments
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.saved_model import export, serialization, warmup
from tfp_profiles.saved_model.manifest import Manifest, get_bundled_model_directory, list_versions
from tfp_profiles.saved_model.signatures import Signatures


def test_a_version_is_complete_when_it_first_appears(exported_model):
    assert exported_model.files_at_first_poll == get_file_sizes(exported_model.directory)
    assert [path.name for path in exported_model.directory.parent.iterdir()] == ["1"]


def test_a_failed_export_leaves_no_version(tmp_path, monkeypatch):
    def fail(directory):
        assert (directory / "saved_model.pb").exists()
        raise OSError("no space left")

    monkeypatch.setattr(Signatures, "trace", lambda self: {})
    monkeypatch.setattr(export, "prune_saved_model", fail)
    with pytest.raises(OSError, match="no space"):
        export.export_model(ProfileModel(Architecture()), Manifest(Architecture(), "flux"), tmp_path)
    assert not list(tmp_path.iterdir())


def test_exports_that_chose_the_same_number_each_get_their_own(tmp_path, monkeypatch):
    temporary_paths = [tmp_path / f".path{index}" for index in range(8)]
    for path in temporary_paths:
        path.mkdir()
        (path / "owner").write_text(path.name)
    monkeypatch.setattr(export, "list_versions", lambda parent: [])
    with ThreadPoolExecutor(8) as pool:
        directories = list(pool.map(lambda path: export.publish_version(path, tmp_path), temporary_paths))
    assert list_versions(tmp_path) == list(range(1, 9))
    assert [(directory / "owner").read_text() for directory in directories] == [
        path.name for path in temporary_paths
    ]


def test_the_export_agrees_with_the_eager_model(exported_model, local_fitter, frames):
    inputs, model = build_model_inputs(frames[2:12]), export.restore_model(exported_model.directory)
    output = model.infer(model.mask(inputs))
    design = model.spline.build_design(inputs["grid"], output.discretization.knots)
    mean = output.coefficients + np.log(output.observations.scale)
    defaults = {"span": tf.fill([10, model.architecture.span_width], np.nan), "smoothing": tf.ones([10, 1])}
    misfit_scale = Signatures(model, local_fitter.manifest).fit_frames(inputs | defaults)["misfit_scale"]
    curves = compute_curves(
        compute_spline_moments(design, model.link, mean, output.compute_scale(), misfit_scale), model.link
    )
    expected = {
        q + suffix: curve[:, index]
        for suffix, curve in curves.items()
        for index, q in enumerate(("te", "ne"))
    }
    assert_fits_close(local_fitter.runner.run("serving_default", inputs), expected)


def test_every_product_and_factorization_is_pinned_to_the_cpu(exported_model):
    graph = (
        SavedModel.FromString((exported_model.directory / "saved_model.pb").read_bytes())
        .meta_graphs[0]
        .graph_def
    )
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    products = [node for node in nodes if re.search("MatMul|Einsum|Conv|Cholesky|TriangularSolve", node.op)]
    assert len(products) > 100
    assert {node.device for node in products} == {"/device:CPU:0"}


def test_warm_up_calls_every_signature_and_each_can_be_batched(exported_model, local_fitter):
    path = exported_model.directory / "assets.extra" / "tf_serving_warmup_requests"
    logs = [PredictionLog.FromString(record.numpy()) for record in tf.data.TFRecordDataset(str(path))]
    requests = {log.predict_log.request.model_spec.signature_name: log.predict_log.request for log in logs}
    assert set(requests) == set(local_fitter.runner.signatures)
    for name, request in requests.items():
        inputs = {
            key: array[[0, 0, 0, 0, 0]] for key, array in serialization.decode_tensors(request.inputs).items()
        }
        assert set(inputs) == set(local_fitter.runner.signatures[name].inputs)
        assert {array.shape[:1] for array in local_fitter.runner.call(name, inputs, None).values()} == {(5,)}


def test_warm_up_frames_are_fitted(local_fitter):
    inputs = warmup.build_example_inputs(local_fitter.manifest.architecture)["serving_default"]
    assert (local_fitter.runner.call("serving_default", inputs, None)["status"] <= 1).all()


def test_the_graph_holds_nothing_that_a_stock_server_lacks_or_that_fails_a_batch(exported_model):
    for directory in (
        exported_model.directory,
        get_bundled_model_directory("reff"),
        get_bundled_model_directory("height"),
    ):
        graph = SavedModel.FromString((directory / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
        functions = list(graph.library.function)
        nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
        assert not [
            x for x in nodes + functions if "_XlaMustCompile" in x.attr and x.attr["_XlaMustCompile"].b
        ]
        assert not {n.op for n in nodes if "PyFunc" in n.op or n.op in ("Assert", "CheckNumerics")}
        assert sum(get_file_sizes(directory).values()) < 3_000_000


def test_the_model_config_is_one_that_tf_serving_can_parse():
    text = (ROOT / "tfp_profiles/serving/configs/models.config").read_text()
    (config,) = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    assert (config.name, config.base_path) == ("profiles", "/models/profiles")


@pytest.mark.parametrize(
    "corrupt",
    [lambda raw: b"", lambda raw: raw[: len(raw) // 2], lambda raw: raw.replace(b"Cholesky", b"Cholesk_")],
    ids=["empty", "cut", "unknown operation"],
)
def test_a_damaged_model_is_named(exported_model, frames, tmp_path, corrupt):
    graph = shutil.copytree(exported_model.directory, tmp_path / "1") / "saved_model.pb"
    graph.write_bytes(corrupt(graph.read_bytes()))
    with pytest.raises(tfp_profiles.ProfileError, match="files are damaged"):
        tfp_profiles.load(tmp_path).fit(frames)
