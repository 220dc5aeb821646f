"""What is taken from an equilibrium's file, and when it is refused."""

import gzip
import json

import numpy as np
import pytest

from tests.formats import samples
from tests.formats.samples import build_frames, write_file, write_geqdsk
from tfp_profiles import ProfileError, read
from tfp_profiles.formats.readers.equilibrium import read_equilibrium

PSI_N = np.linspace(0, 1, 33)
RADIUS = np.linspace(1.75, 2.195, 12)
CHORD = build_frames(1, 12, position=RADIUS)


def write_ods(directory, psi=None, grid=(samples.R_GRID, samples.Z_GRID), **nodes):
    psi = samples.compute_psi_grid() if psi is None else psi
    item = {
        "global_quantities": {"psi_axis": 0, "psi_boundary": 1, "magnetic_axis": {"r": 1.7, "z": 0}},
        "profiles_2d": [{"grid": {"dim1": grid[0], "dim2": grid[1]}, "psi": psi}],
    }
    tree = {"equilibrium": {"time": [1], "time_slice": [item | nodes]}}
    return write_file(directory / "eq.json", json.dumps(tree, default=np.ndarray.tolist))


@pytest.mark.parametrize(
    ("name", "header", "time"),
    [
        ("g132010.003058_kinetic", "EFITD #132010 1000ms", 3.058),
        ("g132010.03058_250", "EFITD #132010 3058ms", 3.05825),
        ("G132010.03058.2kinetic.gz", "EFITD", 3.058),
        ("run_g132010.03058-efit02", "EFITD", 3.058),
        ("12345A01.geq", "TRXPL 06Jun2020 D3D.20 12345A01 t= 0.2", 0.2),
        ("a.geqdsk", "TRXPL t~ 2.5000E-01", 0.25),
        ("a.geqdsk", "time = 250 ms", 0.25),
        ("a.geqdsk", "EFITD 04/19/2018 #132010 3058ms", 3.058),
    ],
)
def test_the_time_of_a_geqdsk(tmp_path, name, header, time):
    text = f"{header:48}   3  33  41\n" + write_geqdsk(tmp_path / "eq").read_text().split("\n", 1)[1]
    path = write_file(tmp_path / name, gzip.compress(text.encode()) if name.endswith("gz") else text)
    assert read_equilibrium(path).time == pytest.approx([time])


@pytest.mark.parametrize(
    ("index", "value"), [(-1, np.inf), (-1, 1e3), (-1, 0), (-1, np.nan), (0, 40), (0, 0), (0, -9e40)]
)
def test_rho_tor_survives_a_bad_q_at_either_end(tmp_path, index, value):
    q = samples.compute_q(PSI_N)
    q[index] = value
    frames = read(
        CHORD, equilibrium=write_ods(tmp_path, profiles_1d={"psi": PSI_N, "q": q}), coordinate="rho_tor"
    )
    np.testing.assert_allclose(
        frames.position[0], samples.compute_rho_tor(samples.compute_psi_n(RADIUS, 0)), atol=1e-3
    )


def test_a_files_own_rho_tor_comes_before_its_q(tmp_path):
    profiles = {"psi": PSI_N, "q": np.ones(33), "rho_tor_norm": samples.compute_rho_tor(PSI_N)}
    frames = read(CHORD, equilibrium=write_ods(tmp_path, profiles_1d=profiles), coordinate="rho_tor")
    np.testing.assert_allclose(
        frames.position[0], samples.compute_rho_tor(samples.compute_psi_n(RADIUS, 0)), atol=1e-3
    )


@pytest.mark.parametrize("fill", [1.0, 0.0, 1.7, np.nan])
def test_a_map_that_is_filled_in_outside_is_right_up_to_the_boundary(tmp_path, fill):
    psi, radius = samples.compute_psi_grid(), np.array([1.8, 2.1, 2.18, 2.198, 2.21, 2.3])
    chord = build_frames(1, 6, position=radius)
    frames = read(chord, equilibrium=write_ods(tmp_path, np.where(psi > 1, fill, psi)), coordinate="psi_n")
    np.testing.assert_allclose(
        frames.position[0], np.where(radius < 2.2, samples.compute_psi_n(radius, 0), np.nan), atol=1e-4
    )


def test_a_map_that_contradicts_its_axis_or_boundary_is_refused(tmp_path):
    angle = np.linspace(0, 6, 20)
    outline = {"r": 1.7 + 0.4 * np.cos(angle), "z": 0.64 * np.sin(angle)}
    r, z = np.linspace(0.9, 2.5, 33), np.linspace(-1.7, 1.7, 33)
    for keywords, cause in [
        ({"psi": samples.compute_psi_grid(1.8)}, "but the axis is at"),
        ({"boundary": {"outline": outline}}, "differs from 1 by 0.36 on the boundary"),
        ({"psi": samples.compute_psi_n(r, z[:, None]), "grid": (r, z)}, "elongation of 2.8"),
    ]:
        with pytest.raises(ProfileError, match=f"contradicts itself.*{cause}"):
            read(CHORD, equilibrium=write_ods(tmp_path, **keywords))
