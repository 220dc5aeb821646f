import numpy as np
import pytest
from scipy.integrate import trapezoid

import tfp_profiles
from tfp_profiles import ProfileError
from tfp_profiles.fitting.summary import Summary
from tfp_profiles.simulation.machine import Machine
from tools import measure_shot

GRID = np.linspace(0, 1, 101)
GAINS = np.exp(0.07 * np.random.default_rng(1).normal(size=80))


@pytest.fixture(scope="module")
def result(fitter, create_shot):
    return fitter.fit(create_shot(12, ne=GAINS), derived=True, samples=3000, grid=GRID)


def test_samples_have_the_stated_median_and_standard_deviation(result):
    """With 3,000 samples, 8% of a standard deviation is six standard errors."""
    assert result["te_samples"].dims == ("frame", "sample", "point")
    for q in ("te", "ne"):
        np.testing.assert_allclose(result[f"{q}_samples"].std("sample"), result[f"{q}_std"], rtol=0.08)
        assert np.all(np.abs(result[f"{q}_samples"].median("sample") - result[q]) < 0.15 * result[f"{q}_std"])


def test_a_shots_frames_share_each_samples_calibration(result):
    assert np.corrcoef(result["ne_samples"][[0, 5], :, 40])[0, 1] > 0.15


def test_samples_are_determined_by_the_seed(fitter, create_shot):
    first, again, other = (
        fitter.fit(create_shot(2), samples=3, seed=seed)["te_samples"] for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert not np.any(first == other)


def test_derived_quantities_and_errors_equal_those_of_the_samples(result):
    frame, inner = result.isel(frame=3), slice(75, 95)
    te, ne = (frame[f"{q}_samples"].values.astype(float) for q in ("te", "ne"))
    te_slope, ne_slope = (np.gradient(np.log(f), GRID, axis=1) for f in (te, ne))
    pressure = 1602.18 * te * ne
    sampled = {
        "pe": pressure,
        "pe_gradient": pressure * (te_slope + ne_slope),
        "te_a_over_l": -te_slope,
        "eta_e": te_slope / np.where(GRID > 0.5, ne_slope, np.nan),
        "ne_peaking": ne[:, 0] / trapezoid(2 * GRID * ne, GRID),
    }
    assert frame["pe"].attrs["units"] == "Pa"
    for name, samples in sampled.items():
        part = inner if samples.ndim == 2 else ...
        low, median, high = np.quantile(samples, [0.1587, 0.5, 0.8413], axis=0)
        np.testing.assert_allclose(frame[name].values[part], median[part], rtol=0.03, err_msg=name)
        np.testing.assert_allclose(
            frame[f"{name}_std"].values[part], (high - low)[part] / 2, rtol=0.2, err_msg=name
        )
    assert np.isnan(frame["eta_e"][0])


def test_a_over_l_needs_a_minor_radius(fitter, create_shot):
    frames = create_shot(1, coordinate="reff")
    assert "te_a_over_l" not in fitter.fit(frames, derived=True)
    result = fitter.fit(frames, derived=True, minor_radius=0.5, grid=[-0.5, 0.5])
    np.testing.assert_allclose(result["te_a_over_l"], 1.0, rtol=0.2)


def test_no_pedestal_gives_nan(result):
    summary = Summary()
    assert np.isnan(summary.add(result)["te_pedestal_width"]).all()
    assert "ne has no pedestal" in str(summary)


@pytest.fixture(scope="module")
def chord_shot():
    """A shot on a chord, and the true line integral in m^-2."""
    frames = measure_shot.simulate_pellet_shot(
        2000, 30, Machine(coordinate="major_radius", view=(-1.25, 1.25), empty_fraction=0)
    )
    return frames, np.column_stack([frames.time, 1e19 * trapezoid(frames.truth.ne, frames.truth.position)])


@pytest.mark.parametrize(("factor", "unit", "size"), [(1.3, "1e19 m^-3", 1e19), (420.0, "arb", 1.0)])
def test_an_interferometer_makes_the_density_absolute(chord_shot, factor, unit, size):
    frames, signal = chord_shot
    frames = frames.replace(
        ne=factor * frames.ne, ne_error=factor * frames.ne_error, units=frames.units | {"ne": unit}
    )
    result = tfp_profiles.fit(
        frames, interferometer=signal, interferometer_error=0.05, grid=frames.truth.position[0]
    )
    assert np.nanmedian(result["ne"] * size / (1e19 * frames.truth.ne)) == pytest.approx(1, abs=0.02)
    assert np.nanmin(result["ne_std"] / result["ne"]) > 0.05
    assert np.nanmedian(result["ne_predicted"] / frames.ne) == pytest.approx(1, abs=0.02)
    assert result["ne"].attrs["units"] == ("m^-3" if unit == "arb" else unit)


def test_an_interferometer_that_is_inconsistent_is_rejected(chord_shot):
    frames, signal = chord_shot
    half = frames.replace(position=np.where(np.arange(frames.channel_count) > 70, frames.position, np.nan))
    for shot_frames, table, cause in (
        (frames, signal * [1, 1e-19], "in m\\^-2"),
        (frames, signal + np.array([100, 0]), "no positive value at the time"),
        (half, signal, "do not cross the whole plasma"),
    ):
        with pytest.raises(ProfileError, match=cause):
            tfp_profiles.fit(shot_frames, interferometer=table)
