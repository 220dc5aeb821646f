"""The real pyrokinetics and TORAX read our output. `make test-transport-codes` installs and runs them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.formats import samples
from tests.formats.writers.kinetic_result import build_kinetic_result, compute_profile, convert_to_psi_n
from tfp_profiles import formats


def run_code(name, *arguments):
    if not (interpreter := os.environ.get(variable := f"TFP_PROFILES_{name.upper()}_PYTHON")):
        pytest.skip(f"{variable} does not name a Python that has {name}")
    script = Path(__file__).with_name(f"read_with_{name}.py")
    child = subprocess.run([interpreter, "-I", script, *arguments], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("name", "member", "file_type", "impurity"),
    [
        ("fit.pfiles", "p004711.00100", "pFile", "impurity"),
        ("fit.imas", "core_profiles.h5", "IMAS", "carbon"),
    ],
)
def test_pyrokinetics_reads_the_values_that_were_written(tmp_path, name, member, file_type, impurity):
    geqdsk = samples.write_geqdsk(tmp_path / "eq")
    formats.write_result(tmp_path / name, [build_kinetic_result(geqdsk)], imas_version="3.42.0")
    actual = run_code("pyrokinetics", tmp_path / name / member, file_type, geqdsk)
    expected = {
        "electron": ("ne", "te", -1),
        "deuterium": ("n_main_ion", "ti", 1),
        impurity: ("n_impurity", "ti", 6),
    }
    assert actual.keys() == expected.keys()
    for species, (density, temperature, charge) in expected.items():
        values = [*(compute_profile(x, 0.5) for x in (density, temperature, "omega_tor")), charge]
        assert list(actual[species].values()) == pytest.approx(values, rel=1e-4)


def test_torax_converts_the_values_that_were_written(tmp_path):
    formats.write_result(
        tmp_path / "fit.imas.nc", [build_kinetic_result(samples.write_geqdsk(tmp_path / "eq"))]
    )
    actual = run_code("torax", tmp_path / "fit.imas.nc")
    psi_n = convert_to_psi_n(actual["rho_tor"])
    for key, name, factor in (("T_e", "te", 1e3), ("T_i", "ti", 1e3), ("n_e", "ne", 1)):
        np.testing.assert_allclose(actual[key], compute_profile(name, psi_n) / factor, rtol=1e-4)
    np.testing.assert_allclose(actual["C"], 0.02, rtol=1e-4)
    np.testing.assert_allclose(actual["Ip"], -1e6)
    assert actual["main_ion"] == ["D"] and np.ptp(actual["psi"]) == pytest.approx(0.8 * np.pi)
