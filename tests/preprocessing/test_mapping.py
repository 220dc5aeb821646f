import json

import numpy as np
import pytest

from tests.formats import samples
from tests.formats.samples import build_frames, compute_psi_n, write_file, write_flux_map, write_geqdsk
from tfp_profiles import ProfileError, read
from tfp_profiles.data.status import QualityFlag

R, Z = np.array([1.3, 1.6, 1.85, 2.1, 2.25]), np.array([0.0, 0.1, -0.2, 0.3, 0.0])
CHORD = build_frames(position=R, z=Z)
SIGN = np.sign(R - 1.7)
PSI = compute_psi_n(R, Z)
EXPECTED = {
    "psi_n": SIGN * PSI,
    "rho_pol": SIGN * np.sqrt(PSI),
    "rho_tor": SIGN * np.where(PSI <= 1, samples.compute_rho_tor(PSI), np.nan),
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("coordinate", EXPECTED)
def test_geqdsk_in_either_convention(tmp_path, coordinate, sign):
    in_mm = CHORD[0].to_units({"position": "mm"})
    actual = read(in_mm, equilibrium=write_geqdsk(tmp_path / "eq", sign=sign), coordinate=coordinate)
    np.testing.assert_allclose(actual.position[0], EXPECTED[coordinate], atol=1e-4)


def test_maps_are_interpolated_in_time_and_never_extrapolated(tmp_path):
    write_geqdsk(tmp_path / "g004711.01000", axis=1.7)
    write_geqdsk(tmp_path / "g004711.01040", axis=1.74)
    flux_map = write_flux_map(tmp_path / "flux.h5", axes=(1.7, 1.74))
    chord = build_frames(count=4, position=R, z=Z, time=[0.99, 1.0, 1.01, 1.05])
    between = SIGN * (0.75 * PSI + 0.25 * compute_psi_n(R, Z, 1.74))
    for source in (tmp_path / "g*", tmp_path, sorted(tmp_path.glob("g*"), reverse=True), flux_map):
        actual = read(chord, equilibrium=source, coordinate="psi_n")
        np.testing.assert_allclose(actual.position, [R * np.nan, SIGN * PSI, between, R * np.nan], atol=1e-6)
        np.testing.assert_array_equal(actual.te, chord.te)
        assert actual.quality_flags.tolist() == [
            QualityFlag.OUTSIDE_EQUILIBRIUM,
            0,
            0,
            QualityFlag.OUTSIDE_EQUILIBRIUM,
        ]


@pytest.mark.parametrize("version", ["3.39.0", "4.1.1"])
def test_imas_equilibrium(tmp_path, version):
    imas = pytest.importorskip("imas")
    ids = imas.IDSFactory(version).equilibrium()
    ids.ids_properties.homogeneous_time, ids.time = 1, [1.0, 1.04]
    ids.time_slice.resize(2)
    for item in ids.time_slice:
        uneven = np.linspace(0, 1, 30) ** 2
        item.profiles_1d.psi, item.profiles_1d.q = 3 - 2 * uneven, samples.compute_q(uneven)
        item.profiles_2d.resize(1)
        grid = item.profiles_2d[0]
        grid.grid.dim1, grid.grid.dim2, grid.psi = (
            samples.R_GRID,
            samples.Z_GRID,
            3 - 2 * samples.compute_psi_grid(),
        )
    with imas.DBEntry(str(tmp_path / "eq.nc"), "w", dd_version=version) as entry:
        entry.put(ids)
    actual = read(CHORD, equilibrium=tmp_path / "eq.nc", coordinate="rho_tor")
    np.testing.assert_allclose(actual.position, [EXPECTED["rho_tor"]] * 3, atol=1e-4)


def test_a_failed_reconstruction_is_not_bridged(tmp_path):
    grid = {"grid": {"dim1": samples.R_GRID, "dim2": samples.Z_GRID}, "psi": samples.compute_psi_grid()}
    good = {"global_quantities": {"psi_axis": 0, "psi_boundary": 1}, "profiles_2d": [grid]}
    tree = {
        "equilibrium": {
            "time": [1, 1.02, 1.04],
            "time_slice": [good] * 3,
            "code": {"output_flag": [0, -1, 0]},
        }
    }
    actual = read(
        CHORD, equilibrium=write_file(tmp_path / "eq.json", json.dumps(tree, default=np.ndarray.tolist))
    )
    assert np.isfinite(actual.position).all(axis=1).tolist() == [True, False, True]


def test_flux_coordinates_convert_through_q(tmp_path):
    path = write_geqdsk(tmp_path / "eq")
    psi = np.linspace(0.1, 0.9, 5)
    there = read(
        build_frames(position=psi, coordinate="psi_n", units={}), equilibrium=path, coordinate="rho_tor"
    )
    np.testing.assert_allclose(there.position[0], samples.compute_rho_tor(psi), atol=1e-5)
    np.testing.assert_allclose(read(there, equilibrium=path, coordinate="psi_n").position[0], psi, atol=1e-5)


def test_private_flux_and_points_off_the_grid_get_no_position(tmp_path):
    r, z = samples.R_GRID[:, None], samples.Z_GRID
    diverted = (r - 1.7) ** 2 / 0.25 + 3 * (z / 0.8) ** 2 + 2 * (z / 0.8) ** 3
    chord = build_frames(
        count=1, channels=5, position=[1.7, 1.7, 1.7, 1.71, 2.7], z=[-0.4, -1.1, -0.805, -0.83, 0]
    )
    actual = read(chord, equilibrium=write_geqdsk(tmp_path / "eq", grid=diverted), coordinate="psi_n")
    np.testing.assert_allclose(np.abs(actual.position), [[0.5, *[np.nan] * 4]], atol=1e-6)


@pytest.mark.parametrize(
    ("z", "sign"), [([-0.7, -0.3, 0.2, 0.7], [-1, -1, 1, 1]), ([-0.05, 0.2, 0.5, 0.7], [1] * 4)]
)
def test_a_vertical_chord_through_both_edges_is_negative_below_the_axis(tmp_path, z, sign):
    chord = build_frames(1, 4, position=[1.8] * 4, z=z)
    actual = read(chord, equilibrium=write_geqdsk(tmp_path / "eq"), coordinate="psi_n")
    np.testing.assert_allclose(actual.position[0], sign * compute_psi_n(1.8, np.array(z)), atol=1e-6)


def test_invalid_input_is_refused(tmp_path):
    flux_map, text = write_flux_map(tmp_path / "flux.h5"), write_geqdsk(tmp_path / "eq").read_text()
    huge = write_file(tmp_path / "huge", "EFIT 3 900000 900000\n" + text.split("\n", 1)[1])
    untimed = write_file(tmp_path / "untimed", "EFIT 3 33 41\n" + text.split("\n", 1)[1])
    for chord, options, cause in [
        (CHORD, {"equilibrium": flux_map, "coordinate": "rho_tor"}, "safety factor"),
        (CHORD, {"equilibrium": flux_map, "units": "time=ms"}, "covers 1 to 1.04 s.*--units=time=s"),
        (CHORD, {"equilibrium": flux_map, "coordinate": "reff"}, "cannot be"),
        (build_frames(units={"time": "s"}), {"equilibrium": flux_map}, "position has no unit"),
        (build_frames(time=None), {"equilibrium": flux_map}, "no times"),
        (CHORD, {"equilibrium": [flux_map, flux_map]}, "two equilibria"),
        (CHORD, {"equilibrium": [flux_map, untimed]}, "untimed: does not give its time"),
        (CHORD, {"equilibrium": huge}, "huge: claims"),
        (CHORD, {"equilibrium": write_file(tmp_path / "cut", text[:9000])}, "cut: cannot be read"),
        (CHORD, {"separatrix_te": 80}, "Pass --equilibrium"),
    ]:
        with pytest.raises(ProfileError, match=cause):
            read(chord, **options)
