"""Ions, equilibria and quality flags in the outputs for other codes."""

import json

import numpy as np
import pytest
from freeqdsk import peqdsk

import tfp_profiles
from tests.formats import samples
from tests.formats.writers.kinetic_result import build_kinetic_result, compute_profile, convert_to_psi_n
from tfp_profiles import ProfileError, formats
from tfp_profiles.data.status import QualityFlag

FIRST, SECOND, THIRD = (f"p004711.00{time}" for time in (100, 200, 300))


@pytest.fixture
def result(tmp_path):
    return build_kinetic_result(samples.write_geqdsk(tmp_path / "eq"))


def read_pfiles(directory):
    contents = {}
    for path in sorted(directory.iterdir()):
        with path.open() as file:
            contents[path.name] = peqdsk.read(file)
    return contents


def read_ufile(path):
    """Returns X, Y and F[Y, X]."""
    lines = path.read_text().partition(" ;----END")[0].splitlines()
    x_count, y_count = int(lines[7][:31]), int(lines[8][:31])
    numbers = np.array([float(line[i : i + 13]) for line in lines[9:] for i in range(1, len(line), 13)])
    x, y, values = np.split(numbers, [x_count, x_count + y_count])
    return x, y, values.reshape(y_count, x_count)


def test_a_complete_pfile(tmp_path, result):
    assert formats.write_result(tmp_path / "fit.pfiles", [result]) == []
    content = read_pfiles(tmp_path / "fit.pfiles")[FIRST]
    blocks, psi_n = content["profiles"], content["profiles"]["te"]["psinorm"]
    assert [[x[key] for key in "NZA"] for x in content["species"]] == [[6, 6, 12], [1, 1, 2]]
    for block, name, factor in [
        ("ti", "ti", 1e3),
        ("ni", "n_main_ion", 1e20),
        ("nz1", "n_impurity", 1e20),
        ("omeg", "omega_tor", 1e3),
    ]:
        np.testing.assert_allclose(blocks[block]["data"], compute_profile(name, psi_n) / factor, atol=1e-6)
        np.testing.assert_allclose(
            blocks[block]["derivative"], np.diff(compute_profile(name, [0, 1]))[0] / factor, rtol=1e-4
        )
    np.testing.assert_allclose(
        blocks["vtor1"]["data"], blocks["omeg"]["data"] * (1.7 + 0.5 * np.sqrt(psi_n)), rtol=1e-3
    )


def test_the_default_grid_is_refined_for_a_narrow_pedestal(tmp_path):
    def compute_pedestal(psi_n):
        step = np.tanh((0.975 - psi_n) / 0.015)
        return 0.55 + 0.5 * step, -0.5 * (1 - step**2) / 0.015

    result = samples.build_result("psi_n", status=(0,), time=(100.0,), grid=np.linspace(0, 1.1, 111))
    result["te"][0], result["te_gradient"][0] = compute_pedestal(result["position"].values)
    formats.write_result(tmp_path / "fit.pfiles", [result.assign_attrs(options=json.dumps({"grid": None}))])
    te = read_pfiles(tmp_path / "fit.pfiles")[FIRST]["profiles"]["te"]
    np.testing.assert_allclose(te["data"], compute_pedestal(te["psinorm"])[0], rtol=2e-3)
    assert np.gradient(te["data"], te["psinorm"]).min() == pytest.approx(-0.5 / 0.015, rel=0.02)


def test_ufiles_of_ions_on_rho_tor_name_the_machine_and_the_assumption(tmp_path, result):
    result["zeff"].attrs["assumption"] = "zeff=1.6"
    formats.write_result(tmp_path / "fit.ufiles", [result])
    for extension, name in (("TI2", "ti"), ("OMG", "omega_tor"), ("ZF2", "zeff")):
        rho_tor, _, values = read_ufile(path := tmp_path / f"fit.ufiles/F4711.{extension}")
        np.testing.assert_allclose(
            values[1], compute_profile(name, convert_to_psi_n(rho_tor)), atol=1e-5 * values.max()
        )
    assert path.read_text().startswith("   4711D3D ") and "Assumed: zeff=1.6" in path.read_text()


@pytest.mark.parametrize(("version", "psi_sign"), [("3.42.0", 1), (None, -1)])
def test_imas_with_ions_psi_flags_and_a_pedestal(tmp_path, result, version, psi_sign):
    imas = pytest.importorskip("imas")
    result["quality_flags"][1], result["status"][1], result["ti_quality_flags"][2] = (
        QualityFlag.POOR_FIT,
        1,
        2,
    )
    for name, value in {"height": 500, "width": 0.04, "position": 0.97}.items():
        result[f"te_pedestal_{name}"] = ("frame", [value, np.nan, value], {"units": "eV"})
    formats.write_result(path := tmp_path / "fit.imas.nc", [result], imas_version=version)
    with imas.DBEntry(str(path), "r") as entry:
        profiles, summary = (entry.get(name, autoconvert=False) for name in ("core_profiles", "summary"))
    profiles.validate()
    item = profiles.profiles_1d[0]
    psi_n = convert_to_psi_n(item.grid.rho_tor_norm.value)
    np.testing.assert_allclose(item.grid.psi, psi_sign * 2 * np.pi * (0.4 * psi_n - 0.3), atol=1e-4)
    assert [(ion.name.value, ion.element[0].a.value) for ion in item.ion] == [("D", 2), ("C", 12)]
    for node, name in [
        (item.t_i_average, "ti"),
        (item.ion[0].density, "n_main_ion"),
        (item.ion[1].density, "n_impurity"),
    ]:
        np.testing.assert_allclose(node, compute_profile(name, psi_n), rtol=1e-4)
    validity = [
        (x.electrons.density_validity.value, x.ion[0].temperature_validity.value)
        for x in profiles.profiles_1d
    ]
    assert validity == [(0, 0), (-1, 0), (0, -1)]
    assert summary.pedestal_fits.mtanh.t_e.pedestal_width.value.value == pytest.approx(
        [2 * 0.97 * 0.04, -9e40, 2 * 0.97 * 0.04]
    )
    assert (tfp_profiles.read(path).shot[0], tfp_profiles.read(path).machine) == (4711, "DIII-D")


def test_flagged_and_uncertain_frames_are_left_out_unless_kept(tmp_path, result):
    result["quality_flags"][:] = [QualityFlag.UNLIKE_ARCHIVE, QualityFlag.SIDES_DISAGREE, 0]
    result["te_std"][0, 95], result["ne_std"][2, 3] = 1e4, 3e19
    notes = formats.write_result(tmp_path / "a.pfiles", [result])
    assert list(read_pfiles(tmp_path / "a.pfiles")) == [FIRST]
    assert (
        "1 with sides_disagree; 1 with a standard deviation over half" in notes[0]
        and "--keep_flagged" in notes[1]
    )
    formats.write_result(tmp_path / "a.ufiles", [result])
    assert read_ufile(tmp_path / "a.ufiles/F4711.TI2")[1].tolist() == [0.1]
    formats.write_result(tmp_path / "b.pfiles", [result], keep_flagged=True)
    assert list(read_pfiles(tmp_path / "b.pfiles")) == [FIRST, SECOND, THIRD]
    with pytest.raises(ProfileError, match=r"every fitted frame.*--keep_flagged"):
        formats.write_result(tmp_path / "c.pfiles", [result.isel(frame=[1, 2])])


def test_a_fault_of_ti_removes_a_pfile_but_only_the_ufile_of_ti(tmp_path, result):
    result["ti_quality_flags"][0], result["ti"][1] = QualityFlag.POOR_FIT, np.nan
    notes = formats.write_result(tmp_path / "fit.pfiles", [result])
    assert (
        list(read_pfiles(tmp_path / "fit.pfiles")) == [THIRD]
        and "ti that has poor_fit; 1 with no ti" in notes[0]
    )
    formats.write_result(tmp_path / "fit.ufiles", [result])
    assert [len(read_ufile(tmp_path / f"fit.ufiles/F4711.{name}")[1]) for name in ("TER", "TI2")] == [3, 1]


def test_without_ions_the_notes_name_the_codes_and_the_flags(tmp_path):
    notes = " ".join(formats.write_result(tmp_path / "fit.pfiles", [samples.build_result("psi_n")]))
    assert all(word in notes for word in ("GACODE", "pyrokinetics", "--ti_over_te", "--zeff"))
    assert "SPECIES" not in (tmp_path / "fit.pfiles" / FIRST).read_text()


def test_an_equilibrium_without_q_gets_advice_that_works(tmp_path):
    frames = tfp_profiles.read(
        samples.build_frames(), equilibrium=samples.write_flux_map(tmp_path / "flux.h5")
    )
    with pytest.raises(ProfileError, match=r"has no safety factor q.*or write \.pfiles"):
        formats.validate_output(tmp_path / "fit.imas.nc", frames)
    formats.validate_output(tmp_path / "fit.pfiles", frames)


def test_with_an_assumption_only_complete_frames_are_written(tmp_path, result):
    result["ti"][2] = np.nan
    notes = formats.write_result(tmp_path / "a.pfiles", [result], keep_flagged=True)
    assert len(read_pfiles(tmp_path / "a.pfiles")) == 3 and "1 of 3 p-files have no ti" in notes[0]
    result["n_main_ion"].attrs["assumption"] = "zeff=1.6"
    for keep_flagged in (False, True):
        notes = formats.write_result(
            path := tmp_path / f"{keep_flagged}.pfiles", [result], keep_flagged=keep_flagged
        )
        assert list(read_pfiles(path)) == [FIRST, SECOND] and "assumed:zeff=1.6" in (path / FIRST).read_text()
        assert len(notes) == 1 and notes[0].startswith("Left out 1 fitted frames with no ti")
