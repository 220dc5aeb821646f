"""`train` from an archive on disk to a model in use."""

import numpy as np
import pytest

import tfp_profiles
from tfp_profiles import ProfileError, Status, TrainConfig
from tfp_profiles.simulation.charge_exchange import simulate_ion_shot
from tfp_profiles.simulation.machine import Machine

FRAMES = tfp_profiles.simulate(50, seed=2001)[1:-1]


@pytest.fixture(scope="module")
def version_root(tmp_path_factory, run_command):
    version_root = tmp_path_factory.mktemp("training")
    assert (
        run_command(
            "simulate", "--frames=1500", "--shot_length=25", "--output=a.h5", cwd=version_root
        ).returncode
        == 0
    )
    process = run_command("train", "a.h5", "--output=models", "--steps=150", cwd=version_root)
    assert process.returncode == 0
    (warning,) = process.stderr.splitlines()  # Once for the file, though training reads it several times.
    assert "first guess of a spectral fit" in warning
    assert "The trained model was selected" in process.stdout
    return version_root / "models"


@pytest.fixture(scope="module")
def model(version_root):
    return tfp_profiles.load(version_root)


def test_a_trained_model_converts_units_that_it_knows(model):
    plain = model.fit(FRAMES, channel_gains=False)
    other = model.fit(FRAMES.to_units({"te": "eV", "position": "mm"}), channel_gains=False)
    assert other["te_gradient"].attrs["units"] == "eV/mm"
    np.testing.assert_allclose(other["te"], 1000 * plain["te"], rtol=2e-3)
    np.testing.assert_allclose(other["te_gradient"], plain["te_gradient"], rtol=0.01, atol=0.01)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"coordinate": "rho_tor"}, "model is for reff"),
        ({"units": FRAMES.units | {"ne": "arb"}}, 'cannot convert "arb"'),
    ],
)
def test_a_trained_model_refuses_what_it_cannot_convert(model, change, cause):
    with pytest.raises(ProfileError, match=cause):
        model.fit(FRAMES.replace(**change))


def test_plasmas_unlike_the_archive_are_novel(model):
    def compute_novel_fraction(frames):
        return np.mean(model.fit(frames, channel_gains=False)["status"] == Status.NOVEL)

    peaked = tfp_profiles.simulate(200, 2002, Machine(off_axis_fraction=1.0))
    assert compute_novel_fraction(FRAMES) < 0.2
    assert compute_novel_fraction(peaked) > 0.4
    assert compute_novel_fraction(FRAMES.replace(position=3 * FRAMES.position)) > 0.9


def test_fine_tuning_that_loses_exports_the_initial_weights_as_the_next_version(version_root, model):
    frames = tfp_profiles.simulate(150, seed=5)
    # A new width reinitializes the encoder, and two steps cannot compensate for that.
    result = tfp_profiles.train(frames, version_root, TrainConfig(steps=2, width=8), init=version_root)
    assert (result.selected_model, result.model_directory) == ("initial", version_root / "2")
    assert tfp_profiles.load(version_root).manifest.identity == model.manifest.identity


def test_a_model_of_rotation_is_trained_on_the_selected_quantity(tmp_path):
    rotation = simulate_ion_shot("vtor", "major_radius", 60, np.random.default_rng(1))
    frames = rotation.replace(ti=np.abs(rotation.vtor), truth=None)
    with pytest.raises(ProfileError, match="--quantity"):
        tfp_profiles.train(frames, tmp_path)
    tfp_profiles.train(frames, tmp_path, TrainConfig(steps=2, quantity="vtor", objective="elbo"))
    trained, bundled = (
        np.nanmedian(np.abs(tfp_profiles.fit(rotation, model=model)["vtor_predicted"] - rotation.vtor))
        for model in (tmp_path, None)
    )
    assert tfp_profiles.load(tmp_path).manifest.architecture.quantities == ("vtor",)
    assert trained == pytest.approx(bundled, rel=0.1)
