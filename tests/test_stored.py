"""Files of every format version, as a release wrote them from simulated data. Never rewrite one."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import tfp_profiles
from tests.support import build_model_inputs
from tfp_profiles.saved_model.export import restore_model
from tfp_profiles.saved_model.manifest import FORMAT_VERSION
from tfp_profiles.simulation.machine import Machine

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())
every_version = pytest.mark.parametrize("directory", VERSIONS, ids=lambda directory: directory.name)


def read_stored_files(directory):
    return tfp_profiles.read(directory / "archive.h5"), xr.load_dataset(
        directory / "result.h5", engine="h5netcdf"
    )


@every_version
def test_a_stored_model_gives_the_stored_result_on_the_stored_archive(directory, tmp_path):
    frames, result = read_stored_files(directory)
    actual = tfp_profiles.load(directory / "model").fit(
        frames, channel_gains=False, grid=result["position"].values
    )
    xr.testing.assert_allclose(actual[list(result)], result, rtol=0.01, atol=0.01)
    tfp_profiles.draw(result, tmp_path / "fit.png")


@every_version
def test_a_stored_model_is_restored_with_the_weights_that_gave_the_stored_result(directory):
    (frames, result), model = read_stored_files(directory), restore_model(directory / "model")
    output = model.infer(model.mask(build_model_inputs(frames)))
    predicted = model.compute_noise(output).profile * output.observations.scale
    np.testing.assert_allclose(
        predicted, np.stack([result["te_predicted"], result["ne_predicted"]], 1), rtol=0.002
    )


@pytest.mark.parametrize("directory", VERSIONS[1:], ids=lambda directory: directory.name)
def test_a_stored_result_calibrates_a_single_frame_and_is_drawn(directory, tmp_path):
    frames, path = read_stored_files(directory)[0], directory / "calibrated_result.h5"
    stored = xr.load_dataset(path, engine="h5netcdf")
    actual = tfp_profiles.fit(frames[6], calibration=path)
    assert stored["ne_gain"][6].std() > 0.01
    np.testing.assert_allclose(actual["ne_gain"][0], stored["ne_gain"][6], rtol=1e-4)
    tfp_profiles.draw(stored, tmp_path / "fit.html")


def test_a_format_1_model_is_fine_tuned_into_the_current_format(tmp_path):
    config = tfp_profiles.TrainConfig(steps=5, learning_rate=1e-5)
    frames = tfp_profiles.simulate(60, 0, Machine(coordinate="rho_pol", channel_count=40), shot_length=20)
    tfp_profiles.train(frames, tmp_path, config, init=VERSIONS[0] / "model")
    tuned, original = (tfp_profiles.load(path) for path in (tmp_path, VERSIONS[0] / "model"))
    assert (original.manifest.format_version, tuned.manifest.format_version) == (1, FORMAT_VERSION)
    actual, expected = (fitter.fit(frames[2:10], channel_gains=False) for fitter in (tuned, original))
    assert np.median(np.abs(actual["te"] - expected["te"]) / expected["te_std"]) < 0.3


def test_files_from_a_newer_release_are_refused(tmp_path):
    directory = shutil.copytree(VERSIONS[-1], tmp_path / "newer")
    with h5py.File(directory / "archive.h5", "r+") as file:
        file.attrs["format_version"] = 99
    manifest = directory / "model/assets.extra/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    for open_file, name in ((tfp_profiles.read, "archive.h5"), (tfp_profiles.load, "model")):
        with pytest.raises(tfp_profiles.ProfileError, match=r"newer.*Upgrade"):
            open_file(directory / name)
