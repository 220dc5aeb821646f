import numpy as np
import pytest

from baselines.methods import spline
from tfp_profiles import Status
from tfp_profiles.data.frames import concatenate_frames
from tfp_profiles.evaluation import metrics
from tools import measure_shot

STEP = np.where(np.arange(60) < 30, 1.0, 1.4)[:, None]


def test_smoothing_has_lower_error_than_the_spline_and_nominal_coverage(fitter):
    frames = concatenate_frames([measure_shot.simulate_pellet_shot(2000 + i, 300) for i in range(3)])
    errors, coverage = measure_shot.compute_errors(fitter, frames, smooth_time=True)
    subset = frames[::9]
    baseline_error = list(
        metrics.compute_errors(subset.truth, spline.fit(subset, subset.truth.position)).values()
    )
    assert np.all(np.nanmean(errors, axis=1) < 0.7 * np.nanmean(baseline_error, axis=1))
    assert min(coverage.values()) > 90
    assert np.mean(list(coverage.values())) < 99.5


def test_a_jump_stays_sharp_while_noise_falls(fitter, create_shot, compute_truth):
    frames = create_shot(60, ne=STEP)
    smooth, framewise = (fitter.fit(frames, grid=[0.4], smooth_time=on) for on in (True, False))
    np.testing.assert_allclose(smooth["ne"], compute_truth(0.4)[1] * STEP, rtol=0.02)
    assert np.flatnonzero(smooth["jump"]).tolist() == [30]
    assert smooth["te"].std() < 0.6 * framewise["te"].std()


def test_uneven_repeated_and_shuffled_times(fitter, create_shot, compute_truth):
    rng = np.random.default_rng(0)
    time = np.repeat(rng.uniform(0, 1, 30), 2)
    rise = 1 + time[:, None]
    result = fitter.fit(create_shot(60, te=rise, time=time), smooth_time=True, grid=[0.4])
    np.testing.assert_array_equal(result["time"], time)
    np.testing.assert_allclose(result["te"], compute_truth(0.4)[0] * rise, rtol=0.03)


@pytest.mark.parametrize("time", [None, np.zeros(12), np.where(np.arange(12) == 6, np.nan, np.arange(12))])
def test_invalid_frames_do_not_stop_a_shot(fitter, create_shot, compute_truth, time):
    frames = create_shot(12, time=time)
    frames.te[2], frames.ne[2], frames.ne[4], frames.position[8] = np.nan, np.nan, np.nan, np.inf
    frames.te[10, ::9] = 1e300
    result = fitter.fit(frames, smooth_time=True, derived=True, samples=2, grid=[0.4])
    assert np.flatnonzero(np.isnan(result["te"])).tolist() == [2, 8]
    assert np.flatnonzero(np.isnan(result["ne_samples"][:, 0])).tolist() == [2, 4, 8]
    assert np.nanmax(np.abs(result["te"] / compute_truth(0.4)[0] - 1)) < 0.05


@pytest.mark.parametrize("options", [{"smooth_time": True}, {"pool": (0, 1)}, {"times": [0.0, 0.005]}])
@pytest.mark.parametrize("frames", [1, 2, 8])
def test_tiny_shots_empty_shots_and_single_quantities(fitter, create_shot, options, frames):
    empty = create_shot(frames, te=np.nan, ne=np.nan, shot=2)
    result = fitter.fit(
        concatenate_frames([create_shot(frames, ne=np.nan, shot=1), empty]), derived=True, **options
    )
    first = result["shot"].values == 1
    assert np.all(result["status"][~first] == Status.TOO_FEW_POINTS)
    assert np.isnan(result["ne"]).all()
    assert np.isfinite(result["te_std"][first]).all() == (frames > 1 or "times" not in options)


def test_profiles_at_requested_times(fitter, create_shot, compute_truth):
    frames, level = create_shot(60, ne=STEP), compute_truth(0.4)[1]
    result = fitter.fit(frames, times=[-0.01, 0.0, 0.105, 0.295, 0.59, 0.6], grid=[0.4]).isel(point=0)
    assert result["status"].values.tolist() == [3, 0, 0, 0, 0, 3]
    np.testing.assert_allclose(result["ne"][[0, 1, 2, 4, 5]] / level, [np.nan, 1, 1, 1.4, np.nan], rtol=0.02)
    # Halfway through the jump, either side may be the truth.
    assert result["ne"][3] - 1.96 * result["ne_std"][3] < level
    assert result["ne"][3] + 1.96 * result["ne_std"][3] > 1.4 * level


def test_no_profile_is_interpolated_where_there_was_no_plasma(fitter, create_shot):
    frames = create_shot(20)
    frames.ne[8:12] = frames.ne_error[8:12] * np.random.default_rng(0).normal(size=(4, 80))
    assert fitter.fit(frames, times=[0.07, 0.095])["status"].values.tolist() == [Status.OK, Status.NO_PLASMA]


def test_pooling_a_window_or_a_phase(fitter, create_shot, compute_truth, tmp_path):
    window = fitter.fit(create_shot(60, ne=STEP), pool=(0.295, 1), grid=[0.4])
    assert window["frames_averaged"].item() == 30
    assert window["time"].item() == pytest.approx(0.445)
    assert window["ne"].item() == pytest.approx(1.4 * compute_truth(0.4)[1], rel=0.015)

    (events := tmp_path / "elms.txt").write_text(
        "time\n# Crashes\n" + "\n".join(str(i / 10 - 0.005) for i in range(7))
    )
    recovering = 1 + 0.05 * (np.arange(60) % 10)[:, None]
    late = fitter.fit(create_shot(60, te=recovering), events=events, phase=(0.8, 1), grid=[0.4])
    assert late["frames_averaged"].item() == 12
    assert late["te"].item() == pytest.approx(1.425 * compute_truth(0.4)[0], rel=0.02)


@pytest.mark.parametrize("height", [0.1, 0.2, 0.6])
def test_smoothing_does_not_erase_a_pellet(fitter, create_shot, compute_truth, height):
    def compute_factor(rho):
        has_pellet = np.isin(np.arange(60), [7, 30, 31, 50])[:, None]
        return 1 + height * has_pellet * np.exp(-0.5 * ((np.abs(rho) - 0.6) / 0.05) ** 2)

    grid = np.linspace(0.4, 0.8, 21)
    frames = create_shot(60, ne=compute_factor(np.linspace(-1.1, 1.12, 80)))
    result, expected = (
        fitter.fit(frames, grid=grid, smooth_time=True),
        compute_truth(grid)[1] * compute_factor(grid),
    )
    assert np.all(np.abs(result["ne"] - expected) < 4 * result["ne_std"] + 0.03 * expected)
    assert result["frames_averaged"].median() > 3
