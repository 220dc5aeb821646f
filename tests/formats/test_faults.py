"""Inputs that have broken other fitters, each with the right answer."""

import json

import numpy as np
import pytest

import tfp_profiles
from tests.formats import samples
from tests.formats.readers import test_ids_thomson
from tests.formats.samples import write_file
from tfp_profiles import Frames, ProfileError, Status, formats, read

RHO = np.linspace(0.02, 1.08, 60)
GRID = np.linspace(0, 1.1, 111)
INSIDE = (GRID > 0.05) & (GRID < 0.85)
UNITS = {"te": "eV", "ne": "m^-3", "time": "s"}


def compute_truth(q, rho):
    edge = (1 - np.tanh((rho - 0.95) / 0.04)) / 2
    return (
        20 + edge * (600 + 2000 * np.exp(-3 * rho**2)) if q == "te" else 5e17 + edge * (5e19 - 2e19 * rho**2)
    )


def simulate_shot(count=4, rho=RHO, noise=0.04, seed=0, **changes):
    rng, fields = np.random.default_rng(seed), {}
    for q in ("te", "ne"):
        error = np.tile(noise * (compute_truth(q, rho) + 0.02 * compute_truth(q, 0)), (count, 1))
        fields |= {q: compute_truth(q, rho) + error * rng.standard_normal(error.shape), f"{q}_error": error}
    fields |= {"position": rho, "coordinate": "rho_tor", "units": UNITS, "time": 1 + 0.02 * np.arange(count)}
    return Frames(**fields | changes)


def fit_on_grid(frames):
    return tfp_profiles.fit(frames, grid=GRID)


def assert_accurate(result, where=INSIDE, within=0.1):
    """10% is over four standard deviations of a fit to 60 points of 4%."""
    assert (result["status"] <= Status.NOVEL).all()
    for q in ("te", "ne"):
        assert np.abs(result[q].values / compute_truth(q, GRID) - 1)[:, where].max() < within, q


def test_the_edge_never_dips_below_zero():
    frames = simulate_shot()
    frames.te[:, RHO > 1] = 0.5
    result = fit_on_grid(frames)
    assert (result["te"] > 0).all() and np.isfinite(result["te_log_gradient"]).all()
    assert_accurate(result)


def test_an_empty_frame_does_not_stop_the_shot():
    frames = simulate_shot()
    frames.te[1] = frames.ne[1] = np.nan
    result = fit_on_grid(frames)
    assert result["status"][1] == Status.TOO_FEW_POINTS and result["te"][1].isnull().all()
    assert_accurate(result.isel(frame=[0, 2, 3]))


def test_systems_that_disagree_by_a_gain_leave_no_step():
    core, edge = (
        simulate_shot(20, np.linspace(0.02, 0.8, 35)),
        simulate_shot(20, np.linspace(0.6, 1.08, 30), seed=1),
    )
    edge = edge.replace(ne=1.25 * edge.ne, ne_error=1.25 * edge.ne_error, time=edge.time + 1e-5)
    result = fit_on_grid(read([core, edge]))
    # The common factor cannot be known, but the shape can.
    ratio = (result["ne"].values / compute_truth("ne", GRID)).mean(axis=0)[INSIDE]
    assert len(result["time"]) == 20 and ratio.max() / ratio.min() < 1.12


def test_noise_is_not_reported_as_a_profile():
    rng = np.random.default_rng(0)
    frames = simulate_shot(te=rng.lognormal(6, 2, (4, 60)), ne=rng.lognormal(44, 2, (4, 60)))
    assert (fit_on_grid(frames)["status"] != Status.OK).all()


def test_one_high_channel_and_a_cut_edge_give_one_answer_in_either_precision():
    frames = simulate_shot(rho=RHO[RHO < 0.93])
    frames.te[:, 20] *= 30
    rounded = frames.replace(
        **{q: np.float32(getattr(frames, q)) * np.float32(1 + 2e-7) for q in ("te", "ne")}
    )
    result = fit_on_grid(frames)
    assert_accurate(result)
    assert (np.abs(fit_on_grid(rounded)["te"] - result["te"]) < 0.1 * result["te_std"]).all()


def test_a_weak_signal_gets_a_wide_interval_that_covers_the_truth():
    weak, strong = fit_on_grid(simulate_shot(8, noise=0.4)), fit_on_grid(simulate_shot(8))
    assert weak["te_std"][:, INSIDE].mean() > 3 * strong["te_std"][:, INSIDE].mean()
    assert (np.abs(weak["te"] - compute_truth("te", GRID)) < 3 * weak["te_std"])[:, INSIDE].mean() > 0.9


def test_a_time_base_in_ms_or_broken_gives_a_warning(tmp_path, caplog):
    path = test_ids_thomson.write_json(
        tmp_path, thomson_scattering=test_ids_thomson.build_tree() | {"time": [308, 309, 310]}
    )
    read(path)
    assert "--units=time=ms" in caplog.text
    assert read(path, units="time=ms").to_units({"time": "s"}).time[0] == pytest.approx(0.308)
    tree = json.loads(path.read_text())
    tree["thomson_scattering"]["time"].pop()
    with pytest.raises(ProfileError, match="3 entries for 2 times"):
        read(write_file(path, json.dumps(tree)))


def test_cm3_labelled_m3_gives_a_warning_and_never_exported(tmp_path, caplog):
    path = write_file(tmp_path / "a.csv", "rho_tor,ne [m^-3]\n0.1,4e13\n0.5,3e13\n")
    read(path)
    assert "--units=ne=cm^-3" in caplog.text
    assert read(path, units="ne=cm^-3").to_units({"ne": "m^-3"}).ne[0, 0] == pytest.approx(4e19)
    with pytest.raises(ProfileError, match="no fusion plasma"):
        formats.write_result(tmp_path / "fit.ufiles", [samples.build_result(units={"ne": "1e13 m^-3"})])


def test_points_beyond_the_separatrix_are_kept_where_the_coordinate_exists(tmp_path):
    chord, path = (
        samples.build_frames(count=1, position=np.linspace(1.9, 2.3, 5)),
        samples.write_geqdsk(tmp_path / "g"),
    )
    assert read(chord, equilibrium=path).position[0, -1] == pytest.approx(1.2)
    toroidal = read(chord, equilibrium=path, coordinate="rho_tor").position[0]
    assert np.isnan(toroidal[-1]) and np.isfinite(toroidal[:3]).all()


def test_extrapolation_is_marked_and_does_not_ring():
    result = fit_on_grid(simulate_shot(rho=np.linspace(0.3, 0.8, 30)))
    assert (result["extrapolated"] == ((GRID < 0.299) | (GRID > 0.801)))[:, np.r_[0:29, 32:79, 82:111]].all()
    assert (np.diff(result["te"]) < 0.02 * result["te"][:, :1].values).all()
    assert (result["te_std"][:, 0] > 2 * result["te_std"][:, 50]).all()


def test_a_profile_is_never_exported_under_another_coordinate(tmp_path):
    for name, coordinate in (("fit.pfiles", "rho_tor"), ("fit.ufiles", "rho_pol"), ("fit.imas.nc", "psi_n")):
        with pytest.raises(ProfileError, match=f"the profiles are on {coordinate}"):
            formats.write_result(tmp_path / name, [samples.build_result(coordinate)])


def test_slightly_negative_densities_outside_the_plasma():
    frames = simulate_shot()
    frames.ne[:, RHO > 1.03], frames.ne_error[:, RHO > 1.03] = -3e17, 5e17
    result = fit_on_grid(frames)
    assert (result["ne"] > 0).all()
    assert_accurate(result)


def test_a_spectral_fit_that_stayed_at_its_initial_values():
    frames = simulate_shot()
    frames.te[:, 15:35], frames.ne[:, 15:35], frames.te_error[:, 15:35] = 100, 1e19, 5
    result = fit_on_grid(read(frames))
    assert (result["te_weight"][:, 15:35] == 0).all()
    assert_accurate(result, within=0.15)


def test_a_cold_point_with_a_tiny_error_in_a_hot_plasma():
    frames = simulate_shot()
    frames.te[1, [10, 25]], frames.te_error[1, [10, 25]] = 0.3, 0.01
    result = fit_on_grid(frames)
    assert (result["te_weight"][1, [10, 25]] < 0.1).all()
    assert_accurate(result)


def test_negative_and_infinite_errors_are_masks():
    frames = simulate_shot()
    frames.te[:, [5, 20, 30]], frames.te_error[:, [5, 20, 30]] = 9e4, [-1, np.inf, 0]
    result = fit_on_grid(frames)
    assert (result["te_weight"][:, [5, 20, 30]] == 0).all()
    assert_accurate(result)
