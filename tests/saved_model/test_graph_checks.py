"""The checks and the calibration that the exported graph does by itself."""

import numpy as np

from tests.support import GRID, build_model_inputs
from tfp_profiles import Status
from tfp_profiles.data.status import QualityFlag
from tfp_profiles.fitting.conversion import CoordinateConversion
from tfp_profiles.fitting.quality.frame_quality import FrameQuality
from tfp_profiles.fitting.quality.posterior_checks import check_profiles
from tools.scenarios import BOTH_SIDES, FAULT_SCENARIOS, ONE_SIDE, measure_profiles


def test_the_graph_and_numpy_agree(local_fitter):
    client, frames = local_fitter.client, FAULT_SCENARIOS["asymmetry"](0).frames[:6]
    frames.te[2, 50:60] *= np.resize([0.3, 0.35], 10)
    observations = CoordinateConversion(frames, client.manifest).build_observations(frames)
    fit = client.infer_posterior(observations)
    unchecked = FrameQuality(0 * fit.quantity_status, 0 * fit.quality_flags, fit.chi_square)
    expected = check_profiles(
        client, observations, unchecked, fit.span, fit.predicted, fit.weight, fit.noise_scale
    )
    assert np.mean(fit.quality_flags[:, 1] & QualityFlag.SIDES_DISAGREE.value > 0) > 0.5
    np.testing.assert_array_equal(fit.quality_flags, expected.quality.flags)
    np.testing.assert_allclose(fit.chi_square, expected.quality.chi_square, rtol=1e-3)
    np.testing.assert_allclose(fit.scale[..., -1:], expected.misfit_scale, atol=1e-3)


def test_a_chord_given_to_the_flux_model_fails(local_fitter):
    frames = measure_profiles(0, BOTH_SIDES, coordinate="major_radius", frame_count=3).frames
    outputs = local_fitter.runner.run("serving_default", build_model_inputs(frames))
    assert np.all(outputs["status"] == Status.FAILED)
    assert np.all(outputs["quality_flags"] & QualityFlag.WRONG_COORDINATE.value)
    assert np.isnan(outputs["te"]).all()


def test_noisy_te_and_ne_in_separate_channels_are_plasma(local_fitter):
    rng, frames = np.random.default_rng(0), measure_profiles(0, ONE_SIDE[:72:2], frame_count=10).frames
    fields = {}
    for q, is_measured in ("te", np.arange(36) % 2 == 0), ("ne", np.arange(36) % 2 == 1):
        error = np.where(is_measured, 0.35 * getattr(frames, q), np.nan)
        fields |= {q: getattr(frames, q) + error * rng.normal(size=error.shape), f"{q}_error": error}
    assert np.all(
        local_fitter.runner.run("serving_default", build_model_inputs(frames.replace(**fields)))["status"]
        == Status.OK
    )


def test_the_calibrated_signature_matches_the_default_fit(local_fitter):
    std_ratios = []
    for seed in range(5):
        ne_gain = np.random.default_rng(seed).lognormal(0, 0.08, len(ONE_SIDE))
        ne_gain[10] = 7.0
        frames = measure_profiles(seed, ONE_SIDE, ne_gain=ne_gain).frames
        expected = local_fitter.fit(frames, grid=GRID)
        gains = {
            f"{q}_gain": expected[f"{q}_gain"].where(expected[f"{q}_channel_status"] < 2).values
            for q in ("te", "ne")
        }
        actual = local_fitter.runner.run("calibrated", build_model_inputs(frames) | gains)
        for q in ("te", "ne"):
            assert np.max(np.abs(actual[q] - expected[q]) / expected[f"{q}_std"]) < 0.05
        std_ratios.append([np.median(actual[f"{q}_std"] / expected[f"{q}_std"]) for q in ("te", "ne")])
        assert not actual["ne_weight"][:, 10].any()
        np.testing.assert_allclose(
            actual["ne_predicted"][:, 11:], expected["ne_predicted"][:, 11:], rtol=0.01
        )
    # In some shots, the default fit also widens the interval where a run of gains may be plasma.
    np.testing.assert_allclose(np.median(std_ratios, axis=0), 1, atol=0.1)
