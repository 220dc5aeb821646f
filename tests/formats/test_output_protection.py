"""No output destroys a file, and none is left half written."""

import errno
import re
import subprocess
import sys

import pytest

from tests.formats.samples import build_frames, build_result, write_file, write_flux_map
from tests.support import ROOT
from tfp_profiles import ProfileError, formats
from tfp_profiles.cli.main import main


def read_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.h5", "b.h5"):
        formats.write_archive(name, [build_frames()])
    write_flux_map(tmp_path / "flux.h5")
    (tmp_path / "link.h5").symlink_to("flux.h5")
    write_file(tmp_path / "scan.png", b"\x89PNG of another program")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit a.h5 --equilibrium=flux.h5 --output=flux.h5 --overwrite", "would overwrite flux.h5"),
        ("fit a.h5 --equilibrium=fl*.h5 --output=link.h5 --overwrite", "would overwrite flux.h5"),
        ("fit a.h5 --output=b.h5", "is not netcdf output.*--overwrite"),
        ("fit a.h5 --output=. --output_format=pfile --overwrite", "would overwrite a.h5"),
        ("fit a.h5 --output=fit.h5 --plot=scan.png", "is not figure output.*--overwrite"),
        ("convert --output a.h5 b.h5", "may hold measurements.*--overwrite"),
        ("convert a.h5 --equilibrium=flux.h5 --output=flux.h5 --overwrite", "would overwrite flux.h5"),
        ("simulate --frames=1 --output=a.h5", "may hold measurements.*--overwrite"),
    ],
)
def test_a_slip_on_the_command_line_changes_no_file(working_directory, capsys, command, cause):
    before = read_contents(working_directory)
    assert main([*command.split(), "--verbose"]) == 1
    assert re.search(cause, capsys.readouterr().err)
    assert read_contents(working_directory) == before


@pytest.mark.parametrize("name", ["fit.h5", "fit.csv", "fit.tsv", "fit.ufiles", "fit.imas.nc", "fit.imas"])
def test_our_own_output_is_replaced(tmp_path, name):
    formats.write_result(tmp_path / name, [build_result()])
    before = read_contents(tmp_path)
    formats.write_result(tmp_path / name, [build_result(time=(1.0, 2.0, 3.0))])
    assert read_contents(tmp_path).keys() == before.keys() and read_contents(tmp_path) != before


def test_overwrite_replaces_a_directory_only_if_it_holds_nothing_else(tmp_path):
    path, result = tmp_path / "fit.pfiles", build_result("psi_n")
    formats.write_result(path, [result])
    with pytest.raises(ProfileError, match="--overwrite"):
        formats.write_result(path, [result])
    formats.write_result(path, [result.isel(frame=[0])], overwrite=True)
    assert [item.name for item in path.iterdir()] == ["p004711.00100"]
    write_file(path / "notes.txt", "mine")
    with pytest.raises(ProfileError, match=r'holds "notes\.txt"'):
        formats.write_result(path, [result], overwrite=True)


def test_a_full_disk_is_an_os_error_and_leaves_nothing(tmp_path):
    code = """
import resource, sys
from tests.formats.samples import build_result
from tfp_profiles import formats
cases = [("fit.h5", size) for size in (0, 2_000, 20_000, 40_000)]
for name, size in [*cases, ("fit.csv", 100), ("fit.ufiles", 100), ("fit.imas.nc", 9_000)]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        formats.write_result(f"{sys.argv[1]}/{name}", [build_result()] * (3 if size == 40_000 else 1))
    except OSError as error:
        print(error.errno, error.filename.endswith(name))
"""
    child = subprocess.run(
        [sys.executable, "-B", "-c", code, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert (child.returncode, child.stdout.splitlines()) == (0, [f"{errno.EFBIG} True"] * 7), child.stderr
    assert not list(tmp_path.iterdir())
