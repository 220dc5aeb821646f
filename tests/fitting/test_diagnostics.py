"""Ion quantities, alone and beside the electrons."""

import numpy as np
import pytest
import xarray as xr

import tfp_profiles
from tfp_profiles import Frames, ProfileError, Status, formats
from tfp_profiles.fitting.summary import Summary

POSITION, GRID = np.linspace(0.02, 1.0, 36), np.linspace(0.1, 0.9, 9)
ION_TIMES = 0.003 + 0.004 * np.arange(30)
OFFSETS = 1.5e3 * np.random.default_rng(3).normal(size=36)


def compute_ti(rho, time):
    return (60 + 1500 * (1 - rho**2) ** 1.5) * (1 + 3 * time[:, None])


def compute_rotation(rho, time):
    return 5e4 * (0.45 - rho**2) * np.ones((len(time), 1))


def create_ions(time=ION_TIMES):
    """Ti rises in time. The rotation changes sign, and its channels have offsets."""
    rng, ti = np.random.default_rng(0), compute_ti(POSITION, time)
    return Frames(
        position=POSITION,
        coordinate="rho_tor",
        ti=rng.normal(ti, 0.04 * ti),
        ti_error=0.04 * ti,
        omega_tor=rng.normal(compute_rotation(POSITION, time) + OFFSETS, 700),
        omega_tor_error=np.full(36, 700.0),
        time=time,
        units={"ti": "eV", "omega_tor": "rad/s", "time": "s"},
    )


@pytest.fixture(scope="module")
def joint_result(create_shot):
    ions = create_ions()
    ions.ti[14:21] = ions.omega_tor[14:21] = np.nan
    return tfp_profiles.fit([create_shot(15), ions], grid=GRID, derived=True, samples=200)


def test_ions_alone_are_fitted_on_their_own_frames():
    ions = create_ions()
    ions.ti[:, 10:14] = ions.omega_tor[:, 10:14] = 0
    result = tfp_profiles.fit(ions, grid=GRID)
    assert np.mean(result["status"] == Status.OK) > 0.9
    assert result["ti_predicted"].dims == ("frame", "channel")
    assert not {"te", "omega_tor_log_gradient", "omega_tor_gain"} & set(result)
    for name, expected in (
        ("ti", compute_ti(GRID, ION_TIMES)),
        ("omega_tor", compute_rotation(GRID, ION_TIMES)),
    ):
        assert 0.3 < np.sqrt(np.mean(((result[name] - expected) / result[f"{name}_std"]) ** 2)) < 1.5, name
    assert np.all(result["omega_tor"][:, 0] > 1.5e4) and np.all(result["omega_tor"][:, -1] < -1.2e4)
    is_alive = ions.ti[0] > 0
    assert np.corrcoef(result["omega_tor_offset"][0, is_alive], OFFSETS[is_alive])[0, 1] > 0.7


def test_ion_profiles_are_given_at_the_electron_times_that_have_ion_data_nearby(joint_result):
    is_fitted = ~np.isin(np.arange(15), [6, 7, 8, 13, 14])
    np.testing.assert_array_equal(
        joint_result["ti_status"], np.where(is_fitted, Status.OK, Status.TOO_FEW_POINTS)
    )
    assert np.isnan(joint_result["ti"][~is_fitted]).all()
    assert np.all(joint_result["status"] == Status.OK)
    np.testing.assert_allclose(
        joint_result["ti"][is_fitted], compute_ti(GRID, joint_result["time"].values)[is_fitted], rtol=0.08
    )
    for name in ("ti", "omega_tor"):
        np.testing.assert_allclose(
            joint_result[f"{name}_samples"][2].std("sample"), joint_result[f"{name}_std"][2], rtol=0.25
        )


def test_ion_points_have_their_own_axes_in_the_file_and_the_summary(joint_result, tmp_path):
    formats.write_result(path := tmp_path / "fit.h5", [joint_result])
    with xr.open_dataset(path) as stored:
        assert stored["ti_predicted"].dims == stored["ti_gain"].dims == ("ion_frame", "ion_channel")
        assert stored["te_predicted"].shape == (15, 80)
        np.testing.assert_array_equal(stored["ion_time"], ION_TIMES)
        np.testing.assert_allclose(stored["ti_over_te"], stored["ti"] / stored["te"] / 1000, rtol=1e-4)
    summary = Summary()
    summary.add(joint_result)
    assert "\nti: 10 ok, 5 too_few_points" in str(summary)


@pytest.mark.parametrize(
    ("options", "times"), [({"times": [0.025, 0.06]}, [0.025, 0.06]), ({"pool": (0.019, 0.041)}, [0.03])]
)
def test_temporal_options_apply_to_both_diagnostics(create_shot, options, times):
    result = tfp_profiles.fit([create_shot(10), create_ions()], grid=GRID, **options)
    np.testing.assert_allclose(result["time"], times)
    np.testing.assert_allclose(result["ti"], compute_ti(GRID, np.array(times)), rtol=0.05)


def test_ions_on_the_electrons_rows_share_their_axes(create_shot):
    frames = create_shot(2)
    result = tfp_profiles.fit(frames.replace(ti=0.8 * frames.te, ti_error=frames.te_error), grid=GRID)
    assert result["ti_weight"].dims == ("frame", "channel")
    np.testing.assert_allclose(result["ti"] / result["te"], 0.8, rtol=0.06)


def test_exclusions_reach_the_diagnostic_that_they_name(create_shot):
    result = tfp_profiles.fit([create_shot(2), create_ions(ION_TIMES[:4])], exclude="3,ti:5,time:0.009:0.012")
    assert np.flatnonzero(result["ti_weight"][0] == 0).tolist() == [5]
    assert np.flatnonzero(result["te_weight"][0] == 0).tolist() == [3]
    assert np.flatnonzero(~result["omega_tor_weight"].any("ion_channel")).tolist() == [2]


def test_diagnostics_that_cannot_be_joined_are_rejected(create_shot):
    electrons, ions = create_shot(2), create_ions(ION_TIMES[:3])
    for diagnostics, cause in (
        ([electrons, electrons], "2 Frames with Te or ne"),
        ([electrons, ions.replace(coordinate="rho_pol")], "ti is on rho_pol"),
        ([electrons, ions.replace(time=None)], "ion measurements have no times"),
        ([electrons.replace(shot=[1, 2]), ions], "one shot"),
    ):
        with pytest.raises(ProfileError, match=cause):
            tfp_profiles.fit(diagnostics)
