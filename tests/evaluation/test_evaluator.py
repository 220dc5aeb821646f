import numpy as np
import pytest

import tfp_profiles
from baselines.transport_simulator import charge_exchange
from tfp_profiles import formats
from tfp_profiles.evaluation import metrics
from tfp_profiles.evaluation.evaluator import Evaluator
from tfp_profiles.evaluation.held_out import score_held_out_points
from tfp_profiles.fitting.fitter import resolve_fitter


@pytest.fixture(scope="module")
def campaign():
    return tfp_profiles.simulate(100, seed=2001)


def evaluate_frames(frames):
    evaluator = Evaluator(resolve_fitter(frames.coordinate))
    evaluator.add_frames("shot.h5", frames)
    return evaluator


def test_score_of_a_held_out_point_does_not_depend_on_other_held_out_points(frames):
    fitter = resolve_fitter(frames.coordinate)
    is_changed = metrics.hold_out_channels(frames, seed=5)[1] & (np.arange(frames.channel_count) % 2 == 0)
    factor = np.where(is_changed, np.random.default_rng(0).lognormal(0, 0.5, is_changed.shape), 1)
    changed = frames.replace(te=frames.te * factor, te_error=frames.te_error * factor**2)
    expected, actual = (score_held_out_points(each, fitter, 5)["te"].quantile for each in (frames, changed))
    assert np.isfinite(expected[~is_changed]).sum() > 100
    np.testing.assert_allclose(actual[~is_changed], expected[~is_changed], atol=1e-4)


def test_predictive_intervals_have_nominal_coverage(campaign):
    table = evaluate_frames(campaign).build_tables()["Held-out points"]
    assert table["in 68% interval"].between(62, 76).all()
    assert table["in 95% interval"].between(92, 98.5).all()


def test_drift_table_names_a_miscalibrated_channel(campaign):
    gain = np.where(np.arange(campaign.channel_count) == 40, 1.6, 1)
    miscalibrated = campaign.replace(te=campaign.te * gain, te_error=campaign.te_error * gain)
    drifts = [evaluate_frames(each).drift for each in (campaign, miscalibrated)]
    is_named = ["40" in drift.build_table()["suspect te channels"].iloc[0].split() for drift in drifts]
    assert is_named == [False, True]
    before, after = (drift.compute_channel_residuals("te").iloc[0].to_numpy() for drift in drifts)
    np.testing.assert_allclose(np.nan_to_num(after - before), np.log(gain), atol=0.06)


def test_metrics_of_a_fit_with_a_known_error(frames):
    truth = frames.truth
    fit = {name: 1.1 * getattr(truth, name) for name in ("te", "te_gradient", "ne", "ne_gradient")}
    fit |= {f"{name}_std": 0.07 * np.abs(getattr(truth, name)) for name in fit}
    assert np.nanmean(metrics.compute_errors(truth, fit)["ne_edge_gradient"]) == pytest.approx(10)
    coverage = metrics.compute_coverage(truth, fit)
    assert (coverage["te_core_68"], coverage["te_core_95"]) == (0, 100)


def test_command_evaluates_each_ion_quantity_with_its_own_model(run_command, tmp_path):
    formats.write_archive(tmp_path / "cx.h5", [charge_exchange.simulate(40, 2001)])
    process = run_command(
        "evaluate", "cx.h5", "--quantities=ti,omega_tor", "--report=report.html", cwd=tmp_path
    )
    assert process.returncode == 0, process.stderr
    for expected in (
        "Model for ti ",
        "Model for omega_tor ",
        "median |relative residual|",
        "omega_tor_gradient",
    ):
        assert expected in process.stdout
    assert (tmp_path / "report.html").read_text().count("Evaluation of the model for") == 2


def test_residual_of_a_signed_quantity_is_relative_to_the_frames_magnitude():
    value = np.array([-8.0, -4.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 10.0])
    frames = tfp_profiles.Frames(
        position=np.arange(9), coordinate="major_radius", vtor=value, vtor_error=[1] * 8 + [5]
    )
    actual = metrics.compute_relative_residuals(frames, np.ones((1, 9), bool), "vtor", value + 2)
    np.testing.assert_allclose(actual[0], np.where((value == 0) | (value == 10), np.nan, -2 / 8))
