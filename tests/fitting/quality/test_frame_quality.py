import numpy as np
import pytest

import tfp_profiles
from tests.support import ROOT
from tfp_profiles import Frames, Status
from tfp_profiles.data.frames import concatenate_frames
from tfp_profiles.data.status import QualityFlag
from tfp_profiles.fitting.summary import Summary
from tfp_profiles.simulation.machine import Machine
from tools.scenarios import BOTH_SIDES, FAULT_SCENARIOS, ONE_SIDE, measure_profiles


def test_corrupted_te_does_not_discard_ne(fitter, create_shot, compute_truth):
    frames = create_shot(8)
    frames.te[3] *= np.random.default_rng(0).lognormal(0, 1, 80)
    result = fitter.fit(frames, grid=[0.4]).isel(point=0)
    assert (result["status"][3], result["te_status"][3]) == (Status.FAILED, Status.FAILED)
    assert result["te_quality_flags"][3] & QualityFlag.POOR_FIT.value
    assert np.isnan(result["te"][3])
    assert result["ne_status"][3] == Status.OK
    assert result["ne"][3] == pytest.approx(compute_truth(0.4)[1], rel=0.05)


def test_an_absent_quantity_has_its_own_status(fitter, create_shot):
    result = fitter.fit(create_shot(2, ne=np.nan))
    assert not result[["status", "quality_flags", "te_status"]].to_dataarray().any()
    assert np.all(result["ne_status"] == Status.TOO_FEW_POINTS)
    assert np.all(result["ne_quality_flags"] == QualityFlag.TOO_FEW_POINTS)


def test_chi_square_is_that_of_the_inliers_against_their_reported_errors(fitter, create_shot):
    frames = create_shot(4)
    frames.te[:, 30] *= 5
    result = fitter.fit(frames.replace(ne_error=frames.ne_error / 2), channel_gains=False)
    for q, expected in (("te", 0.85), ("ne", 3.4)):
        z = (result[f"{q}_measured"] - result[f"{q}_predicted"]) / result[f"{q}_measured_error"]
        np.testing.assert_allclose(
            result[f"{q}_chi_square"], (z**2).where(result[f"{q}_weight"] >= 0.3).mean("channel"), rtol=1e-3
        )
        assert result[f"{q}_chi_square"].mean() == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize("options", [{}, {"channel_gains": False}])
def test_signed_data_given_as_te_fail(fitter, options):
    position = np.linspace(0, 1, 40)
    te = 3e4 * (0.6 - position) + 1e3 * np.random.default_rng(0).normal(size=(6, 40))
    result = fitter.fit(
        Frames(position=position, coordinate="rho_tor", te=te, te_error=np.full(40, 1e3)), **options
    )
    assert np.all(result["status"] == Status.FAILED)
    assert np.all(result["quality_flags"] & QualityFlag.NEGATIVE_VALUES.value)


def test_a_chord_labeled_as_a_flux_coordinate_fails(fitter):
    frames = measure_profiles(0, BOTH_SIDES, coordinate="major_radius", frame_count=3).frames
    result = fitter.fit(frames.replace(coordinate="reff"), channel_gains=False)
    assert np.all(result["status"] == Status.FAILED)
    assert np.all(result["quality_flags"] & QualityFlag.WRONG_COORDINATE.value)


def test_flags_of_the_input_reach_the_result(fitter, create_shot):
    flag = QualityFlag.OUTSIDE_EQUILIBRIUM
    frames = create_shot(3, quality_flags=[0, flag, flag])
    frames.position[2] = np.nan
    result = fitter.fit(frames)
    assert result["status"].values.tolist() == [Status.OK, Status.NOVEL, Status.TOO_FEW_POINTS]
    assert result["quality_flags"].values.tolist() == [0, flag, flag | QualityFlag.TOO_FEW_POINTS]


def test_the_result_and_the_summary_name_each_cause():
    summary = Summary()
    attributes = summary.add(FAULT_SCENARIOS["blind_middle"](0).fit())["quality_flags"].attrs
    masks = dict(zip(attributes["flag_meanings"].split(), attributes["flag_masks"], strict=True))
    assert masks["channels_blind"] == QualityFlag.CHANNELS_BLIND
    assert "24 frames: 21 ok, 3 novel\n  3 flagged channels_blind: channels inside" in str(summary)
    assert (
        summary.to_row().items() >= {"frame_count": 24, "status_novel": 3, "flag_channels_blind": 3}.items()
    )


def test_a_model_of_format_1_is_checked_too():
    scenario = FAULT_SCENARIOS["asymmetry"](0)
    result = scenario.fit(model=ROOT / "tests/stored/1/model", channel_gains=False)
    assert not scenario.get_wrong_mask(result).any()
    assert np.mean(result["quality_flags"] & QualityFlag.SIDES_DISAGREE.value > 0) > 0.8


def test_stray_light_is_no_plasma_but_a_thin_plasma_is(fitter):
    rng, frames = np.random.default_rng(0), measure_profiles(0, ONE_SIDE[::7], frame_count=12).frames
    frames.ne[:6], frames.ne_error[:6] = frames.ne[:6] / 50, frames.ne_error[:6] / 10
    frames.ne[:4], frames.te[:4] = rng.lognormal(np.log(8e17), 0.4, (4, 12)), rng.lognormal(3, 1, (4, 12))
    frames.te_error[:4] = frames.te[:4] * rng.uniform(0.3, 0.6, (4, 12))
    assert fitter.fit(frames)["status"].values.tolist() == [Status.NO_PLASMA] * 4 + [Status.OK] * 8


@pytest.mark.parametrize("coordinate", ["reff", "major_radius"])
def test_ordinary_simulated_frames_are_ok(coordinate):
    shots = [
        tfp_profiles.simulate(40, seed, Machine(coordinate=coordinate)).replace(shot=seed)
        for seed in range(2000, 2010)
    ]
    frames = concatenate_frames(shots)
    assert np.mean(tfp_profiles.fit(frames)["status"][np.isfinite(frames.truth.te[:, 0])] == Status.OK) > 0.97


def test_most_real_frames_are_ok(real_data):
    paths = [real_data / name for name in ("mast/28819_rho.h5", "mastu/45312.h5", "cmod/1160930033_edge.csv")]
    status = np.concatenate([tfp_profiles.fit(tfp_profiles.read(path))["status"] for path in paths])
    assert np.mean(status == Status.OK) > 0.85
