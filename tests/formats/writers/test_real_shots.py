"""From real files to the outputs for transport codes, in one command."""

import numpy as np
import pytest
import xarray as xr

from tests.formats.writers.test_kinetic_output import read_pfiles
from tfp_profiles.cli.main import main


def run_fit(*arguments):
    assert main(["fit", *map(str, arguments), "--verbose"]) == 0


def assert_complete(contents, blocks):
    assert contents
    for content in contents.values():
        profiles = {name: block["data"] for name, block in content["profiles"].items()}
        assert blocks <= profiles.keys() and [species["Z"] for species in content["species"]] == [6, 1]
        np.testing.assert_allclose(profiles["ni"] + 6 * profiles["nz1"], profiles["ne"], rtol=2e-3)


def test_diiid_needs_no_flags_for_pfiles_with_ions(real_data, tmp_path):
    source = real_data / "diiid/169958_profiles.h5"
    run_fit(source, f"--output={tmp_path}/fit.pfiles")
    run_fit(source, f"--output={tmp_path}/fit.h5")
    contents, result = read_pfiles(tmp_path / "fit.pfiles"), xr.load_dataset(tmp_path / "fit.h5")
    assert_complete(contents, {"ne", "te", "ni", "ti", "ptot"})
    for name, content in contents.items():
        frame = result.isel(frame=np.abs(result["time"].values - int(name[-5:]) / 1000).argmin())
        rho_tor = np.interp(np.sqrt(0.5), frame["surface_rho_pol"], frame["surface_rho_tor"])
        expected = np.interp(rho_tor, frame["position"], frame["ti"]) / 1000
        assert content["profiles"]["ti"]["data"][200] == pytest.approx(expected, rel=2e-3)


def test_mast_gives_complete_pfiles_from_thomson_charge_exchange_and_the_flux_map(real_data, tmp_path):
    thomson, cx, flux = (real_data / f"mast/27873{suffix}.h5" for suffix in ("", "_cx", "_flux"))
    run_fit(thomson, cx, f"--equilibrium={flux}", "--zeff=1.5", f"--output={tmp_path}/fit.pfiles")
    contents = read_pfiles(tmp_path / "fit.pfiles")
    assert_complete(contents, {"ne", "te", "ni", "ti", "ptot"})
    assert any("omeg" in content["profiles"] for content in contents.values())
