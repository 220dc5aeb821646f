"""The frame-wise fit with the bundled models, through the Python API."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfp_profiles
from baselines.methods import spline
from tfp_profiles import Frames, ProfileError, Status
from tfp_profiles.data.frames import POINT_FIELDS, concatenate_frames
from tfp_profiles.evaluation import metrics
from tfp_profiles.evaluation.evaluator import fit_at_truth
from tfp_profiles.simulation.machine import Machine

COORDINATES = ["reff", "major_radius"]


def fit_framewise(frames, **options):
    return tfp_profiles.fit(frames, channel_gains=False, **options)


def simulate_frames(coordinate="reff", seed=2, **machine):
    return tfp_profiles.simulate(50, seed, Machine(coordinate=coordinate, **machine))[5:45:5]


def create_parabola(position, noise=0.03, coordinate="rho_pol", radius=1.0, seed=0):
    """Returns one frame of parabolic profiles."""
    position, rng = np.asarray(position, float), np.random.default_rng(seed)
    shape = np.maximum(1 - (position / radius) ** 2, 0)
    fields = {}
    for q, true in (("te", 1000 * shape + 10), ("ne", 3e19 * shape**0.5 + 1e17)):
        error = noise * np.hypot(true, 0.2 * true.max())
        fields |= {q: true + error * rng.normal(size=len(true)), f"{q}_error": error}
    return Frames(position=position, coordinate=coordinate, **fields)


def assert_same_fit(first, second, factor=1.0):
    np.testing.assert_array_equal(first["status"], second["status"])
    for q in ("te", "ne"):
        assert (
            np.nanmax(np.abs(first[q].values * factor - second[q].values) / second[f"{q}_std"].values) < 0.03
        )
        np.testing.assert_allclose(first[f"{q}_std"] * factor, second[f"{q}_std"], rtol=0.02)


@given(seed=st.integers(0, 10_000), coordinate=st.sampled_from(COORDINATES))
def test_fit_ignores_channel_order_padding_and_the_other_frames(seed, coordinate):
    frames, order = simulate_frames(coordinate, seed), np.random.default_rng(seed).permutation(150)
    expected = fit_framewise(frames)
    padded = {
        name: np.pad(getattr(frames, name), [(0, 0), (0, 10)], constant_values=np.nan)
        for name in POINT_FIELDS
    }
    shuffled = frames.replace(**{name: array[:, order] for name, array in padded.items()})
    assert_same_fit(
        fit_framewise(shuffled[2:5], grid=expected["position"].values), expected.isel(frame=slice(2, 5))
    )


@given(value=st.integers(-6, 20), length=st.integers(-3, 3), coordinate=st.sampled_from(COORDINATES))
def test_a_bundled_model_is_invariant_to_units(value, length, coordinate):
    frames = simulate_frames(coordinate)
    values = {name: getattr(frames, name) * 10.0**value for name in POINT_FIELDS[1:]}
    assert_same_fit(
        fit_framewise(frames),
        fit_framewise(frames.replace(position=frames.position * 10.0**length, **values)),
        10.0**value,
    )


@pytest.mark.parametrize("coordinate", COORDINATES)
def test_bundled_models_have_lower_error_than_the_spline_and_nominal_coverage(coordinate):
    frames = concatenate_frames([simulate_frames(coordinate, seed) for seed in range(2000, 2030)])
    result = fit_at_truth(frames)
    errors, spline_errors = (
        metrics.compute_errors(frames.truth, f) for f in (result, spline.fit(frames, frames.truth.position))
    )
    for metric in errors:
        assert np.nanmean(errors[metric]) < np.nanmean(spline_errors[metric]), metric
    assert np.mean(result["status"] == Status.OK) > 0.97
    coverage = metrics.compute_coverage(frames.truth, result)
    assert min(value for name, value in coverage.items() if name.endswith("95")) > 90
    # The intervals of gradients and of the edge are known to be conservative (docs/measurements.md).
    assert all(60 < coverage[f"{q}_core_68"] < 80 for q in ("te", "ne"))
    assert 60 < np.mean([value for name, value in coverage.items() if name.endswith("68")]) < 88


@pytest.mark.parametrize("coordinate", ["rho_pol", "psi_n", "height"])
def test_gradients_are_those_of_the_profile_in_the_users_coordinate(coordinate):
    result = fit_framewise(
        create_parabola(np.linspace(0, 1.05, 60), coordinate=coordinate), grid=(0.05, 0.95, 601)
    ).isel(frame=0)
    difference = np.gradient(result["te"].values.astype(float), result["position"].values)
    np.testing.assert_allclose(result["te_gradient"][1:-1], difference[1:-1], rtol=0.01, atol=5)
    np.testing.assert_allclose(result["te_log_gradient"] * result["te"], result["te_gradient"], rtol=1e-4)


def test_the_gradient_on_axis_is_zero_in_a_radius_but_not_in_psi():
    frames = create_parabola(np.linspace(0, 1.05, 100), noise=0.01)
    assert fit_framewise(frames)["te_gradient"][0, 0] == 0
    in_psi = fit_framewise(frames.replace(position=frames.position**2, coordinate="psi_n")).isel(
        frame=0, point=0
    )
    assert in_psi["te_gradient"] == pytest.approx(-1000, rel=0.5)
    assert abs(in_psi["te_gradient"] + 1000) < 3 * in_psi["te_gradient_std"]


@pytest.mark.parametrize(
    "frames",
    [
        create_parabola(np.linspace(0.05, 0.85, 5)),
        create_parabola(np.linspace(-0.8, 0.8, 5), coordinate="height"),
        create_parabola(np.linspace(-4, 4, 140), coordinate="height"),
        create_parabola(np.linspace(0, 4, 140)),
        create_parabola(np.linspace(0, 1.1, 12).repeat(4)),
        create_parabola(np.linspace(0, 1.1, 1400)),
        create_parabola(np.linspace(0, 1.1, 50)).replace(ne=None, ne_error=None),
        create_parabola(np.linspace(0, 1.1, 50)).replace(te_error=None, ne_error=None),
        create_parabola([*np.linspace(0, 1.1, 50), 9999.0]),
    ],
    ids=[
        "five",
        "five_on_chord",
        "small_on_chord",
        "small",
        "repeated",
        "dense",
        "te_alone",
        "no_errors",
        "sentinel_position",
    ],
)
def test_unusual_but_valid_frames_are_fitted_correctly(frames):
    result = fit_framewise(frames, grid=(0.1, 0.7, 7)).isel(frame=0)
    # A plasma that fills a quarter of the range has a kink at its edge that the knots may not resolve.
    is_small = np.median(np.abs(frames.position)) > 1.5
    assert result["status"] <= (Status.NOVEL if is_small else Status.OK)
    np.testing.assert_allclose(result["te"], 1010 - 1000 * result["position"] ** 2, rtol=0.12)
    assert np.isnan(result["ne"]).all() == np.isnan(frames.ne).all()


def test_zero_negative_and_infinite_errors_mask_their_points():
    frames = create_parabola(np.linspace(0, 1.1, 50))
    te, error, masked_te = frames.te.copy(), frames.te_error.copy(), frames.te.copy()
    te[0, 10:13], error[0, 10:13], masked_te[0, 10:13] = 5000, [0, -1, np.inf], np.nan
    result = fit_framewise(frames.replace(te=te, te_error=error))
    assert_same_fit(result, fit_framewise(frames.replace(te=masked_te)))
    assert not result["te_weight"][0, 10:13].any()
    assert np.isfinite(result["te_predicted"]).all()


def test_invalid_frames_get_a_status_and_do_not_affect_the_others():
    frames, rng = simulate_frames(), np.random.default_rng(0)
    te, ne = frames.te.copy(), frames.ne.copy()
    te[0] = ne[0] = np.nan
    te[1, 3:] = ne[1, 3:] = np.nan
    te[2], ne[2] = np.exp(rng.normal(0, 2, 140)), frames.ne_error[2] * rng.normal(size=140)
    te[3], ne[3] = 1e38, np.inf
    result = fit_framewise(frames.replace(te=te, ne=ne))
    assert list(result["status"].values[:3]) == [
        Status.TOO_FEW_POINTS,
        Status.TOO_FEW_POINTS,
        Status.NO_PLASMA,
    ]
    assert np.isnan(result[["te", "ne_std", "te_gradient"]].isel(frame=slice(3)).to_dataarray()).all()
    assert_same_fit(
        result.isel(frame=slice(4, None)), fit_framewise(frames[4:], grid=result["position"].values)
    )


@pytest.mark.parametrize("coordinate", COORDINATES)
def test_mostly_corrupted_frames_are_correct_or_not_ok(coordinate):
    frames, rng = (
        concatenate_frames([simulate_frames(coordinate, seed) for seed in range(10)]),
        np.random.default_rng(0),
    )
    is_corrupted = rng.random(frames.te.shape) < rng.uniform(0.55, 0.95, (len(frames), 1))
    factors = {q: np.exp(is_corrupted * rng.normal(0, 1.5, is_corrupted.shape)) for q in ("te", "ne")}
    corrupted = {name: getattr(frames, name) * factors[name[:2]] for name in POINT_FIELDS[1:]}
    result = fit_at_truth(frames.replace(**corrupted))
    is_incorrect = (np.abs(result["te"] - frames.truth.te) > 4 * result["te_std"]) & (frames.truth.rho < 1)
    assert not np.any((result["status"] == Status.OK) & (is_incorrect.mean(axis=1) > 0.2))
    assert np.mean(result["status"] != Status.OK) > 0.5


def test_extrapolation_is_marked_and_its_interval_widens():
    result = fit_framewise(create_parabola(np.linspace(0.3, 0.7, 30)), grid=(0, 1.2, 13)).isel(frame=0)
    assert list(np.flatnonzero(result["extrapolated"].values == 0)) in (
        [3, 4, 5, 6],
        [3, 4, 5, 6, 7],
        [4, 5, 6],
    )
    relative = (result["te_std"] / result["te"]).values
    assert relative[-1] > 10 * relative[5]
    assert relative[0] > 1.5 * relative[5]


@pytest.mark.parametrize("grid", ["0,1", "a,b,c", (0, 1, 0), (0, 1, 10**9), [0, np.nan], []])
def test_an_invalid_grid_is_rejected(grid):
    with pytest.raises(ProfileError, match="grid"):
        fit_framewise(simulate_frames(), grid=grid)


def test_no_frames_is_an_error():
    with pytest.raises(ProfileError, match="no frames"):
        fit_framewise(simulate_frames()[:0])


def test_lhd_plasma_is_detected_and_its_faulty_channels_are_downweighted(real_data):
    result = tfp_profiles.fit(tfp_profiles.read(real_data / "lhd/thomson@115500.dat"))
    has_plasma = (np.arange(246) >= 102) & (np.arange(246) <= 222)
    assert np.sum((result["status"].values != Status.NO_PLASMA) != has_plasma) <= 2
    assert np.mean(result["status"][has_plasma] == Status.OK) > 0.95
    assert np.median(result["te_weight"][102:223, 19]) < 0.3
    assert np.median(result["ne_weight"][102:223, 4]) < 0.3


def test_a_steep_real_pedestal_is_resolved(real_data):
    frames = tfp_profiles.read(real_data / "mast/27873.h5")[[55, 62, 68]]
    edge = (frames.position > 1.3) & frames.usable("ne")
    residual = np.abs(fit_framewise(frames)["ne_predicted"].values - frames.ne) / np.nanmedian(frames.ne)
    assert np.percentile(residual[edge], 90) < 0.12
