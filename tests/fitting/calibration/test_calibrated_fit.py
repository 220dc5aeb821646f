import tracemalloc

import numpy as np
import pytest
import xarray as xr

import tfp_profiles
from tfp_profiles.data.frames import concatenate_frames
from tfp_profiles.evaluation import metrics
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.summary import Summary
from tfp_profiles.simulation.machine import Machine
from tools import measure_shot

GAINS = np.exp(0.07 * np.random.default_rng(1).normal(size=80))
POSITIONS = np.linspace(-1.1, 1.12, 80)


def test_gains_are_recovered_within_their_errors(fitter, create_shot):
    result = fitter.fit(create_shot(ne=GAINS)).isel(frame=0)
    error = result["ne_gain"].values - GAINS
    assert error.std() < 0.035
    assert 0.4 < np.sqrt(np.mean((error / result["ne_gain_std"].values) ** 2)) < 1.5
    assert np.abs(result["te_gain"] - 1).max() < 0.015
    assert np.median(np.abs(result["ne_predicted"] / result["ne_measured"] - 1)) < 0.035
    assert not result["ne_channel_status"].any()


def test_gains_follow_the_channel_when_positions_move(fitter, create_shot, compute_truth):
    position = POSITIONS + 0.04 * np.sin(np.arange(40))[:, None]
    te, ne = (
        moved / fixed for moved, fixed in zip(compute_truth(position), compute_truth(POSITIONS), strict=True)
    )
    result = fitter.fit(create_shot(te=te, ne=ne * GAINS).replace(position=position))
    assert np.corrcoef(result["ne_gain"][0], GAINS)[0, 1] > 0.85


def test_faulty_channels_are_reported(fitter, create_shot):
    te, ne = np.ones((40, 80)), np.ones(80)
    te[:, 19], te[:, 60], ne[30] = np.random.default_rng(0).lognormal(size=40), 8.0, 0.5
    summary = Summary()
    result = summary.add(fitter.fit(create_shot(te=te, ne=ne)))
    assert "te channels (cannot be calibrated, excluded): 19, 60\n" in str(summary)
    assert str(summary).endswith("ne channels (large gain error, recalibrated): 30")
    assert not result["te_weight"][:, [19, 60]].any()
    assert result["ne_weight"][:, 30].median() > 0.7
    assert result["ne_gain"][0, 30] == pytest.approx(0.5, rel=0.03)


def test_stationary_structure_is_not_attributed_to_gains(fitter):
    retention, coverage = measure_shot.measure_island_retention(fitter, 2000, 0.07)
    assert retention > max(
        0.65, measure_shot.measure_island_retention(fitter, 2000, 0.07, channel_gains=False)[0]
    )
    assert coverage > 0.7


def test_averaging_does_not_remove_the_uncertainty_of_the_mean_gain(fitter, create_shot):
    result = fitter.fit(create_shot(200, ne=GAINS), pool=(0, 9), grid=[0.5])
    assert (result["ne_std"] / result["ne"]).item() > 0.07 / np.sqrt(80)


def test_the_shift_between_the_sides_is_reported_and_removed(fitter, create_shot, compute_truth):
    frames = create_shot()
    result = fitter.fit(frames.replace(position=frames.position + 0.02), grid=[0.9]).isel(frame=20)
    assert result["side_shift"] == pytest.approx(0.04, abs=0.012)
    assert result["side_shift_edge"] == pytest.approx(0.04, abs=0.008)
    assert result["te"].item() == pytest.approx(compute_truth(0.9)[0], rel=0.05)
    assert np.isnan(fitter.fit(create_shot(10, position=np.linspace(0, 1.1, 40)))["side_shift"]).all()


def test_a_sentinel_position_has_the_effect_of_a_missing_channel(fitter, create_shot):
    frames, is_sentinel = create_shot(20, ne=GAINS), np.arange(80) == 33
    actual, expected = (
        fitter.fit(frames.replace(position=np.where(is_sentinel, value, POSITIONS + 0.02)))
        for value in (9999, np.nan)
    )
    assert actual["side_shift"][0] == pytest.approx(0.04, abs=0.015)
    for name in ("side_shift", "ne", "ne_std"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=2e-3)


def test_a_second_system_has_its_own_gain_and_shift(fitter, create_shot):
    position = np.append(np.linspace(0, 1.1, 50), np.linspace(0.5, 1.1, 25))
    is_edge = np.arange(75) >= 50
    frames = create_shot(position=position, ne=1 + 0.2 * is_edge, system=np.where(is_edge, "edge", "core"))
    result = fitter.fit(frames.replace(position=position + 0.02 * is_edge)).isel(frame=0)
    gain, shift = result["ne_gain"].values, result["system_shift"].values
    assert np.median(gain[is_edge]) / np.median(gain[~is_edge]) == pytest.approx(1.2, abs=0.04)
    assert shift[-1] == pytest.approx(0.02, abs=0.007)
    assert np.isnan(shift[0])


def test_alternating_lasers_are_calibrated(fitter, create_shot):
    laser_gain = np.resize([1.05, 1 / 1.05], 60)
    result = fitter.fit(create_shot(60, ne=laser_gain[:, None]), grid=[0.3])
    np.testing.assert_allclose(result["ne_laser_gain"], laser_gain, atol=0.01)
    assert result["ne"].std() / result["ne"].mean() < 0.02
    np.testing.assert_allclose(
        (result["ne_predicted"] / result["ne_measured"]).median("channel"), 1, atol=0.02
    )


@pytest.mark.parametrize("length", [3, 6, 40])
def test_calibration_adds_no_error_to_exact_channels(fitter, length):
    machine = Machine(te_gain=0.0, ne_gain=0.0)
    frames = concatenate_frames(
        [measure_shot.simulate_pellet_shot(2000 + i, length, machine) for i in range(200 // length)]
    )
    on, off = (
        np.nanmean(measure_shot.compute_errors(fitter, frames, channel_gains=on)[0], 1)
        for on in (True, False)
    )
    assert np.all(on < 1.05 * off)


def test_shots_are_independent_of_batch_and_chunk_boundaries(fitter, create_shot, monkeypatch):
    shots = [create_shot(12, ne=np.roll(GAINS, i), seed=i, shot=i) for i in range(3)]
    frames, options = concatenate_frames(shots), {"smooth_time": True, "grid": (0, 1, 5)}
    expected = xr.concat([fitter.fit(shot, **options) for shot in shots], "frame")
    monkeypatch.setattr("tfp_profiles.data.shots._MAX_BATCH_FRAMES", 30)
    streamed = xr.concat(
        fitter.fit_chunks([frames[:5], frames[5:17], frames[17:]], FitOptions(**options)), "frame"
    )
    for result in (streamed, fitter.fit(frames, **options)):
        for name in ("te", "ne", "ne_std", "ne_gain", "shot"):
            np.testing.assert_allclose(result[name], expected[name], rtol=5e-3)


def test_many_short_shots_share_few_calls_and_a_framewise_fit_makes_one(fitter, create_shot, monkeypatch):
    calls, run = [], fitter.runner.run
    monkeypatch.setattr(fitter.runner, "run", lambda name, *rest: calls.append(name) or run(name, *rest))
    frames = create_shot(120, shot=np.arange(120) // 6)
    fitter.fit(frames, channel_gains=False)
    assert calls == ["serving_default"]
    fitter.fit(frames)
    assert calls.count("posterior") <= 5


def test_gains_predict_held_out_points_of_real_shots(real_data):
    for name, limits in {"lhd/thomson@115500.dat": (0.95, 0.5), "mast/28819.h5": (1.0, 0.8)}.items():
        frames = tfp_profiles.read(real_data / name)
        observed, held_out = metrics.hold_out_channels(frames)
        results = [tfp_profiles.fit(observed, channel_gains=on) for on in (True, False)]
        for q, limit in zip(("te", "ne"), limits, strict=True):
            on, off = (
                np.nanmedian(np.abs(metrics.compute_log_ratios(frames, held_out, q, r[f"{q}_predicted"])))
                for r in results
            )
            assert on < limit * off


def test_lasers_that_differ_widely_are_calibrated_and_the_interval_covers_both(
    fitter, create_shot, compute_truth
):
    result = fitter.fit(create_shot(30, ne=np.resize([1.0, 1.7], 30)[:, None]), grid=[0.3])
    assert result["ne_laser_gain"][1] / result["ne_laser_gain"][0] == pytest.approx(1.7, rel=0.02)
    assert np.all(np.abs(result["ne"] - compute_truth(0.3)[1]) < 2 * result["ne_std"])


def test_the_shift_between_the_edges_is_found_without_core_channels(fitter, create_shot):
    edge = np.linspace(0.75, 1.1, 25)
    frames = create_shot(12, position=np.append(-edge, edge - 0.005))
    result = fitter.fit(frames.replace(position=frames.position + 0.015))
    assert result["side_shift_edge"][0] == pytest.approx(0.03, abs=0.006)
    assert np.isnan(result["side_shift"]).all()
    assert not result["te_channel_status"].any()


def test_memory_is_linear_in_channels(fitter, create_shot):
    frames = create_shot(6, position=np.linspace(-1.1, 1.12, 4000), ne=np.resize(GAINS, 4000))
    tracemalloc.start()
    try:
        result = fitter.fit(frames, grid=[0.5])
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.corrcoef(result["ne_gain"][0], np.resize(GAINS, 4000))[0, 1] > 0.9
    # One [channel, channel] matrix would take 128 MB.
    assert peak_bytes < 120e6


def test_a_frame_with_another_mapping_error_gets_its_own_shift(fitter, create_shot):
    frames, offset = create_shot(20), np.where(np.arange(20) < 4, 0.0, 0.02)
    result = fitter.fit(frames.replace(position=frames.position + offset[:, None]))
    np.testing.assert_allclose(result["side_shift_edge"], 2 * offset, atol=0.012)
    assert not result["status"].any()


def test_the_interval_covers_a_shift_of_one_side_alone(fitter, create_shot, compute_truth):
    frames = create_shot(12)
    result = fitter.fit(
        frames.replace(position=frames.position + 0.05 * (POSITIONS < 0)), grid=[0.8, 0.9, 1.0]
    )
    assert np.all(np.abs(result["te"] - compute_truth(result["position"])[0]) < 4 * result["te_std"])


def test_enormous_outliers_do_not_reach_the_gains(fitter, create_shot):
    frames = create_shot(12, ne=GAINS)
    expected = fitter.fit(frames)["ne_gain"][0]
    frames.ne[::5, [10, 70]] = 1e25
    np.testing.assert_allclose(fitter.fit(frames)["ne_gain"][0], expected, atol=0.05)
