import numpy as np
import pytest

import tfp_profiles
from baselines.pedestal_simulator import PedestalScenario, simulate_pedestal_shot
from tfp_profiles.data.frames import concatenate_frames
from tfp_profiles.fitting.derived.pedestal import PedestalStatus

RHO = np.linspace(0.5, 1.1, 90)


def fit_shots(fitter, scenario, shot_count, frame_count, **options):
    """Returns the result, and the true parameters of each of its frames."""
    shots = [simulate_pedestal_shot(scenario, frame_count, 2000 + index) for index in range(shot_count)]
    result = fitter.fit(concatenate_frames([shot.frames for shot in shots]), derived=True, **options)
    return result, {name: np.concatenate([s.parameters[name] for s in shots]) for name in shots[0].parameters}


def create_frames(te, position=RHO, coordinate="rho_pol", **fields):
    return tfp_profiles.Frames(position=position, coordinate=coordinate, te=te, te_error=0.02 * te, **fields)


def evaluate_pedestal(rho, width=0.06, center=0.96):
    return 0.02 + 0.5 * (1 - np.tanh(2 * (rho - center) / width)) * (0.98 + 2 * (center - rho))


@pytest.mark.parametrize("width", [0.015, 0.04, 0.08])
def test_parameters_are_accurate_and_their_intervals_cover(fitter, width):
    result, truth = fit_shots(fitter, PedestalScenario(width), 30, 2)
    for q in ("te", "ne"):
        assert np.mean(result[f"{q}_pedestal_status"] == PedestalStatus.FOUND) >= 0.95
        assert result[f"{q}_pedestal_width_std"].median() < 0.2 * width
    for name, expected in truth.items():
        assert np.nanmedian(np.abs(result[name] / expected - 1)) < 0.1, name
        z = ((result[name] - expected) / result[f"{name}_std"]).values
        assert np.mean(np.abs(z) < 1.96) >= 0.85, name
        assert np.nanstd(z) > 0.25, name


def test_outliers_and_gain_errors_do_not_bias_the_width(fitter):
    result, _ = fit_shots(fitter, PedestalScenario(0.04, gain_std=0.05, outlier_fraction=0.05), 8, 10)
    for q in ("te", "ne"):
        error = np.abs(result[f"{q}_pedestal_width"].values - 0.04)
        assert np.nanmedian(error) < 0.1 * 0.04
        assert np.mean(error < 1.96 * result[f"{q}_pedestal_width_std"].values) > 0.85


def test_pooling_resolves_a_pedestal_that_no_frame_resolves(fitter):
    rng = np.random.default_rng(0)
    position = np.linspace(0.7, 1.08, 14) + rng.uniform(-0.015, 0.015, (40, 1))
    te = evaluate_pedestal(position, 0.015, 0.98) * rng.normal(1, 0.02, position.shape)
    frames = create_frames(te, position, time=np.arange(40.0))
    framewise, pooled = (fitter.fit(frames, derived=True, pool=pool, grid=[0.98]) for pool in (None, (0, 40)))
    assert not np.any(framewise["te_pedestal_width_std"] < 0.05 * 0.015)
    assert pooled["te_pedestal_width"].item() == pytest.approx(0.015, rel=0.1)


def test_error_of_the_position_includes_a_shift_between_the_sides(fitter):
    rho, stds = np.linspace(-1.1, 1.1, 160), []
    te = evaluate_pedestal(np.abs(rho)) * np.random.default_rng(0).normal(1, 0.02, (12, 160))
    for shift in (0.0, 0.02):
        result = fitter.fit(create_frames(te, rho * (1 + shift * (rho > 0))), derived=True)
        stds.append(result["te_pedestal_position_std"].median())
        assert np.all(
            np.abs(result["te_pedestal_position"] - 0.96) < 2 * result["te_pedestal_position_std"] + 1e-3
        )
    assert stds[0] < 0.003 < 0.007 < stds[1]


@pytest.mark.parametrize(("coordinate", "exponent", "width"), [("rho_pol", 1, 0.06), ("psi_n", 2, 0.115)])
def test_parameters_are_in_the_frames_coordinate(fitter, coordinate, exponent, width):
    result = fitter.fit(create_frames(evaluate_pedestal(RHO), RHO**exponent, coordinate), derived=True)
    assert result["te_pedestal_width"].item() == pytest.approx(width, rel=0.05)
    assert result["te_pedestal_width"].attrs["coordinate"] == coordinate
    assert result["te_pedestal_core_slope"].item() == pytest.approx(-2 / exponent, rel=0.25)
    assert result["te_pedestal_offset"].item() == pytest.approx(0.02, rel=0.15)
    assert result["te_separatrix"].item() == pytest.approx(evaluate_pedestal(1.0), rel=0.03)


def test_pressure_pedestal_is_that_of_the_product(fitter):
    pressure, ne = 1e4 * evaluate_pedestal(RHO, 0.04), 4e19 * evaluate_pedestal(RHO, 0.06, 0.98)
    frames = create_frames(
        pressure / ne / 1.602e-19, ne=ne, ne_error=0.02 * ne, units={"te": "eV", "ne": "m^-3"}
    )
    result = fitter.fit(frames, derived=True)
    assert result["pe_pedestal_height"].item() == pytest.approx(1e4, rel=0.02)
    assert result["pe_pedestal_width"].item() == pytest.approx(0.04, rel=0.03)
    assert result["pe_pedestal_height"].attrs["units"] == "Pa"


def test_decay_length_and_separatrix_value_without_a_pedestal(fitter):
    te = np.where(RHO < 1, 0.05 + (1 - RHO) / 0.8, 0.05 * np.exp((1 - RHO) / 0.04))
    result = fitter.fit(create_frames(te), derived=True)
    assert result["te_pedestal_status"].item() != PedestalStatus.FOUND
    assert result["te_sol_decay_length"].item() == pytest.approx(0.04, rel=0.03)
    assert result["te_separatrix"].item() == pytest.approx(0.05, rel=0.05)
    inside = fitter.fit(create_frames(np.where(RHO < 0.98, te, np.nan)), derived=True)
    assert np.isnan([inside["te_sol_decay_length"], inside["te_separatrix"]]).all()


@pytest.mark.parametrize(
    ("te", "expected"),
    [
        (evaluate_pedestal(RHO, 0.2, 0.9), "TOO_WIDE"),
        (evaluate_pedestal(RHO) + 2, "NO_STEP"),
        (np.where(RHO < 0.975, evaluate_pedestal(RHO), np.nan), "NOT_COVERED"),
        (np.where(RHO < 0.68, evaluate_pedestal(RHO), np.nan), "TOO_FEW_POINTS"),
        (np.full(len(RHO), np.nan), "NO_PROFILE"),
    ],
)
def test_status_names_the_failed_criterion(fitter, te, expected):
    result = fitter.fit(create_frames(te), derived=True)
    assert PedestalStatus(result["te_pedestal_status"].item()).name == expected
    assert np.isnan(result["te_pedestal_width"].item())
    assert result["te_pedestal_status"].attrs["flag_meanings"].startswith("found no_profile")


def test_pooled_cmod_widths_agree_with_a_direct_fit(real_data):
    frames = tfp_profiles.read(real_data / "cmod/1160930033_edge.csv")
    result = tfp_profiles.fit(frames, pool=(1.0, 1.4), derived=True)
    for q, expected in (("te", 0.025), ("ne", 0.022)):
        std = result[f"{q}_pedestal_width_std"].item()
        assert abs(result[f"{q}_pedestal_width"].item() - expected) < 1.96 * std < 0.5 * expected


def test_every_diiid_frame_has_a_temperature_pedestal(real_data):
    result = tfp_profiles.fit(tfp_profiles.read(real_data / "diiid/169958_profiles.h5"), derived=True)
    assert result["te_pedestal_status"].values.tolist() == [PedestalStatus.FOUND] * 7
