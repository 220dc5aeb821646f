import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_fits_with_its_bundled_models(tmp_path, source):
    pip = [sys.executable, "-m", "pip", "-q"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
    elif not (ROOT / ".git").exists():
        pytest.skip("this is not a git clone")
    requirement = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", requirement], check=True)
    program = """
import tfp_profiles
from tfp_profiles.saved_model.manifest import get_bundled_model_directory
assert (tfp_profiles.fit(tfp_profiles.simulate(5))["status"] <= 1).any()
for coordinate in ("reff", "height"):
    print(get_bundled_model_directory(coordinate))
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    directories = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True
    )
    assert len(directories.splitlines()) == 2
    for directory in map(Path, directories.splitlines()):
        assert directory.is_relative_to(tmp_path / "site")
        assert sum(path.stat().st_size for path in directory.rglob("*")) < 3e6
