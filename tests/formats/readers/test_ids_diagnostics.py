"""IMAS beyond Thomson channels: fitted points, charge exchange, ECE, metadata, and objects in memory."""

import numpy as np
import pytest

from tests.formats import samples
from tests.formats.readers.test_ids_thomson import EXPECTED, build_tree, iterate_leaves, write_json
from tests.formats.samples import assert_frames_equal
from tfp_profiles import ProfileError, read
from tfp_profiles.data.species import parse_species

RHO_TOR = np.linspace(0, 1, 101)
# With this grid, psi_n equals rho_tor.
GRID = {"rho_tor_norm": RHO_TOR, "rho_pol_norm": np.sqrt(RHO_TOR)}
CARBON = {"label": "C", "z_ion": 6.0, "element": [{"a": 12.0, "z_n": 6.0}], "density": [1e18]}
DEUTERIUM = {"label": "H", "z_ion": 1.0, "element": [{"a": 2.0, "z_n": 1.0}], "density": [3e19]}


def write_core_profiles(directory, te_fit, **nodes):
    item = {"electrons": {"temperature_fit": te_fit}, **nodes}
    return write_json(directory, core_profiles={"time": [2.0], "profiles_1d": [item]})


def build_charge_exchange(velocity_node="velocity_phi"):
    channels = []
    for r in (1.9, 2.0):
        ion = {
            "a": 12.0,
            "z_n": 6.0,
            "z_ion": 6.0,
            "t_i": {"data": [500 * r, 600 * r], "data_error_upper": [9.0, 9.0]},
        }
        ion[velocity_node] = {"data": [3e4 * r, -1e4 * r], "data_error_upper": [1e3 * r] * 2}
        position = {"r": {"data": [r, r], "time": [1.0, 1.03]}, "z": {"data": [0.05], "time": [1.0]}}
        channels.append({"position": position, "ion": [ion]})
    return {"ids_properties": {"homogeneous_time": 1}, "time": [1.005, 1.03], "channel": channels}


def test_line_integrals_and_unweighted_points_are_left_out_and_sigma_is_the_error(tmp_path):
    fit = {"psi_norm": [0.1, 0.2, 0.3, 0.4], "measured": [9, 8, 7, 6], "sigma": [1, 2, 3, 4]}
    frames = read(write_core_profiles(tmp_path, fit | {"local": [1, 0, 1, 1], "weight": [1, 1, 0, 0.5]}))
    assert (frames.coordinate, frames.usable("te").tolist()) == ("psi_n", [[True, False, False, True]])
    assert frames.te_error.tolist() == [[1, 2, 3, 4]]


def test_a_files_own_grid_converts_coordinates(tmp_path):
    path = write_core_profiles(tmp_path, {"rho_tor_norm": [0.25, 0.81], "measured": [9, 8]}, grid=GRID)
    np.testing.assert_allclose(read(path, coordinate="rho_pol").position, [[0.5, 0.9]])
    other = samples.build_frames(1, 2, position=[0.36, 0.64], coordinate="psi_n", units={})
    np.testing.assert_allclose(
        read(other, equilibrium=path, coordinate="rho_tor").position, [[0.36, 0.64]], atol=1e-4
    )
    with pytest.raises(ProfileError, match=r"cannot be put on psi_n.*--equilibrium"):
        read(write_core_profiles(tmp_path, {"rho_tor_norm": [0.25], "measured": [9]}), coordinate="psi_n")


@pytest.mark.parametrize(
    "description",
    [
        {"dataset_description": {"data_entry": {"pulse": 4711, "machine": "JET"}}},
        {"dataset_description": {"pulse": 4711, "machine": "JET"}},
        {"summary": {"pulse": 4711, "machine": "JET"}},
    ],
)
def test_the_shot_and_the_machine_in_each_data_dictionary(tmp_path, description):
    frames = read(write_json(tmp_path, thomson_scattering=build_tree(), **description))
    assert (frames.shot.tolist(), frames.machine) == ([4711] * 3, "JET")


def test_distance_from_the_separatrix_is_a_position_that_can_be_mapped(tmp_path):
    channels = [
        {"distance_separatrix_midplane": {"data": [d]}, "t_e": {"data": [90.0]}} for d in (-0.05, 0.01)
    ]
    path = write_json(tmp_path, thomson_scattering={"time": [1.0], "channel": channels})
    assert (read(path).coordinate, read(path).position.tolist()) == (
        "distance_separatrix_midplane",
        [[-0.05, 0.01]],
    )
    mapped = read(path, equilibrium=samples.write_geqdsk(tmp_path / "eq"))
    np.testing.assert_allclose(mapped.position, [[0.9, 1.02]], atol=1e-4)


def test_points_with_no_species_belong_to_the_only_impurity(tmp_path):
    points = {
        "temperature_fit": {"rho_tor_norm": [0.2, 0.6], "measured": [900, 500]},
        "density_fit": {"rho_tor_norm": [0.3], "measured": [1e18]},
    }
    te_fit = {"rho_tor_norm": [0.5], "measured": [700]}
    ions = read(write_core_profiles(tmp_path, te_fit, ion=[DEUTERIUM, CARBON, points])).ions
    assert (ions.main_ion, ions.impurity) == (parse_species("D"), parse_species("C"))
    assert (ions.ti[ions.usable("ti")].tolist(), ions.position[ions.usable("n_impurity")].tolist()) == (
        [900, 500],
        [0.3],
    )
    main_ion_points = read(write_core_profiles(tmp_path, te_fit, ion=[DEUTERIUM | points, CARBON])).ions
    assert main_ion_points.quantities == ("ti",)


@pytest.mark.parametrize("velocity_node", ["velocity_phi", "velocity_tor"])
def test_charge_exchange_keeps_its_own_times_and_maps_to_angular_frequency(tmp_path, velocity_node):
    path = write_json(
        tmp_path, thomson_scattering=build_tree(), charge_exchange=build_charge_exchange(velocity_node)
    )
    frames = read(path, equilibrium=samples.write_flux_map(tmp_path / "flux.h5"), coordinate="psi_n")
    ions = frames.ions
    np.testing.assert_array_equal(frames.te, EXPECTED.te)
    assert (ions.quantities, ions.time.tolist(), str(ions.impurity)) == (
        ("ti", "omega_tor"),
        [1.005, 1.03],
        "C",
    )
    np.testing.assert_allclose(
        ions.position, [samples.compute_psi_n(np.array([1.9, 2.0]), 0.05)] * 2, atol=1e-6
    )
    np.testing.assert_allclose([ions.omega_tor[:, 0], ions.omega_tor_error[:, 1]], [[3e4, -1e4], [1e3, 1e3]])
    assert read(path, quantities="ti").quantities == ("ti",)


def test_a_broken_ion_diagnostic_does_not_stop_the_electrons(tmp_path, caplog):
    broken = build_charge_exchange() | {"time": [1.0]}
    frames = read(write_json(tmp_path, thomson_scattering=build_tree(), charge_exchange=broken))
    assert_frames_equal(frames, EXPECTED)
    assert frames.ions is None and "charge_exchange is left out" in caplog.text


@pytest.mark.parametrize("is_separate_file", [False, True])
def test_ece_joins_at_the_thomson_times_without_thin_channels(tmp_path, is_separate_file):
    time = np.linspace(0.9, 1.1, 2001) + 5e-5
    channels = [
        {
            "position": {"r": [r], "z": [0.05]},
            "t_radiation": {"data": 1e3 * time},
            "optical_depth": {"data": [depth]},
        }
        for r, depth in ((1.95, 20.0), (2.05, 0.5))
    ]
    ece = {"ids_properties": {"homogeneous_time": 1}, "time": time, "channel": channels}
    if is_separate_file:
        frames = read([write_json(tmp_path, ece=ece), EXPECTED])
    else:
        frames = read(write_json(tmp_path, thomson_scattering=build_tree(), ece=ece))
    assert frames.system[5:].tolist() == ["ece", "ece"]
    np.testing.assert_allclose(frames.te[:, :6], np.c_[EXPECTED.te, 1e3 * EXPECTED.time])
    assert not frames.usable("te")[:, 6].any()


def test_an_ods_in_memory_and_as_netcdf(tmp_path):
    omas = pytest.importorskip("omas")
    from uncertainties import unumpy

    ods = omas.ODS()
    for path, value in iterate_leaves({"thomson_scattering": build_tree()}):
        if path[-2:] == ("t_e", "data"):
            value = unumpy.uarray(value, EXPECTED.te_error[:, path[2]])
        if path[-2:] != ("t_e", "data_error_upper"):
            ods[".".join(map(str, path))] = value
    assert_frames_equal(read(ods), EXPECTED)
    ods.save(str(tmp_path / "ods.nc"))
    assert_frames_equal(read(tmp_path / "ods.nc"), EXPECTED)
