import numpy as np
import pytest

from tfp_profiles import ProfileError, read


@pytest.mark.parametrize(
    ("name", "shape", "coordinate", "te_unit"),
    [
        ("lhd/thomson@115500.dat", (246, 140), "major_radius", "eV"),
        ("mast/27873.h5", (109, 130), "major_radius", "eV"),
        ("mast/28819_rho.h5", (108, 130), "rho_pol", "eV"),
        ("cmod/1160930033_edge.csv", (81, 19), "psi_n", "keV"),
        ("diiid/169958_profiles.h5", (7, 51), "rho_tor", "eV"),
        ("vest/thomson_scattering.json", (10, 5), "major_radius", "eV"),
        ("vest/thomson_scattering.h5", (10, 5), "major_radius", "eV"),
        ("globus/42119_T(R).csv", (9, 11), "major_radius", "eV"),
    ],
)
def test_each_reads_without_flags(real_data, name, shape, coordinate, te_unit):
    if name == "vest/thomson_scattering.h5":
        pytest.importorskip("imas")
    frames = read(real_data / name)
    assert (frames.te.shape, frames.coordinate, frames.units["te"]) == (shape, coordinate, te_unit)


def test_eg_files_without_a_profile_say_so(real_data):
    for path in [(real_data / "lhd/firc@115500.dat"), *(real_data / "eg_headers").iterdir()]:
        with pytest.raises(ProfileError, match="holds no profile"):
            read(path)


def test_mast_maps_to_the_positions_that_another_code_found(real_data):
    mapped = read((real_data / "mast/28819.h5"), equilibrium=(real_data / "mast/28819_flux.h5")).position
    expected = read(real_data / "mast/28819_rho.h5").position
    is_inside = np.isfinite(mapped).any(axis=1)
    assert (len(mapped), (~is_inside).sum()) == (114, 6)
    assert np.mean(np.abs(mapped[is_inside] - expected)[np.abs(expected) > 0.2] < 0.03) >= 0.95


def test_diiid_gives_carbon_beside_the_electrons(real_data):
    frames = read(real_data / "diiid/169958_profiles.h5", coordinate="psi_n")
    assert (frames.machine, str(frames.ions.impurity), str(frames.ions.main_ion)) == ("DIII-D", "C", "D")
    assert frames.ions.quantities == ("ti", "n_impurity") and frames.ions.usable("ti").any(axis=1).all()


def test_vest_maps_alike_by_its_geqdsk_and_by_its_ods(real_data):
    path = real_data / "vest/ods_48224.json"
    by_ods, by_geqdsk = (
        read(path, equilibrium=x, coordinate="rho_tor") for x in (path, path.with_name("g048224.00300"))
    )
    np.testing.assert_allclose(by_geqdsk.ions.position, by_ods.ions.position, atol=0.01)
    np.testing.assert_allclose(by_geqdsk.flux_surfaces.psi, by_ods.flux_surfaces.psi, rtol=1e-6)
