"""The installed program, as a user runs it."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr

import tfp_profiles
from tests.support import assert_fits_close
from tfp_profiles.formats import write_archive


@pytest.fixture(scope="module")
def directory(tmp_path_factory, run_command):
    directory = tmp_path_factory.mktemp("commands")
    assert (
        run_command("simulate", "--frames=60", "--seed=2", "--output=shot.h5", cwd=directory).returncode == 0
    )
    (directory / "truncated.h5").write_bytes((directory / "shot.h5").read_bytes()[:30_000])
    (directory / "photo.png").write_bytes(b"\x89PNG from another program")
    (directory / "notes.txt").write_text("Nothing was measured today.\n")
    with h5py.File(directory / "empty.h5", "w") as file:
        file["te"], file["position"] = np.zeros((0, 5)), np.arange(5.0)
        file["position"].attrs["coordinate"] = "reff"
    return directory


def test_fit_writes_what_python_gives_with_a_short_summary_and_empty_stderr(directory, run_command):
    (directory / "flags").write_text("--output=fit.h5\n--grid=0,0.6,13\n")
    process = run_command("fit", "shot.h5", "--flagfile=flags", "--plot=fit.png", cwd=directory)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.startswith("60 frames: ")
    assert (directory / "fit.png").read_bytes().startswith(b"\x89PNG")
    stored = xr.load_dataset(directory / "fit.h5", engine="h5netcdf")
    assert_fits_close(stored, tfp_profiles.fit(tfp_profiles.read(directory / "shot.h5"), grid=(0, 0.6, 13)))
    assert stored["status"].attrs["flag_meanings"] == "ok novel no_plasma too_few_points failed"
    assert stored["te_gradient"].attrs["units"] == "keV/m"


def test_evaluate_prints_scores_and_writes_a_self_contained_report(directory, run_command):
    name = "<script>$_$.h5"
    frames = tfp_profiles.read(directory / "shot.h5").replace(shot=None, campaign=None)
    write_archive(directory / name, [frames])
    process = run_command("evaluate", name, "--report=report.html", cwd=directory)
    assert (process.returncode, process.stderr) == (0, "")
    assert "median |log ratio|" in process.stdout
    assert "te_edge_gradient" in process.stdout
    report = (directory / "report.html").read_text()
    assert report.count('src="data:image/png') == report.count("src=") == 9
    assert "&lt;script&gt;" in report
    assert "<script" not in report


def test_convert_joins_files(directory, run_command):
    assert (
        run_command("simulate", "--frames=7", "--channels=20", "--output=small.h5", cwd=directory).returncode
        == 0
    )
    assert run_command("convert", "small.h5", "shot.h5", "--output=both.h5", cwd=directory).returncode == 0
    np.testing.assert_array_equal(
        tfp_profiles.read(directory / "both.h5").te[7:], tfp_profiles.read(directory / "shot.h5").te
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit missing.h5 --output=x.h5", "missing.h5: there is no such file"),
        ("fit truncated.h5 --output=x.h5", "truncated.h5"),
        ("fit empty.h5 --output=x.h5", "no frames"),
        ("fit notes.txt --output=x.h5", "notes.txt"),
        ("fit shot.h5 --output=./shot.h5", "overwrite"),
        ("fit shot.h5 --output=truncated.h5", "--overwrite"),
        ("fit shot.h5 --output=empty.h5 --equilibrium=empty.h5 --overwrite", "which the command needs"),
        ("fit shot.h5 --output=x.h5 --plot=photo.png", "--overwrite"),
        ("fit shot.h5 --output=x.h5 --plot=x.doc", "x.doc"),
        ("fit shot.h5 --output=x.h5 --model=missing", "holds no model"),
        ("fit shot.h5 --output=x.h5 --grid=0,1,99999999", "limit"),
        ("fit shot.h5 --output=x.h5 --smoth_time", "smooth_time"),
        ("fit shot.h5", "output"),
        ("train shot.h5 --output=x.h5 --steps=0", "steps"),
        ("simulate --output=x.h5 --channels=99999", "limit"),
        ("fitt", "not a command"),
    ],
)
def test_usage_errors_give_one_line_without_tensorflow_and_leave_no_output(
    directory, run_command, line, cause
):
    process = run_command(*line.split(), cwd=directory, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    (message,) = [row for row in process.stderr.splitlines() if not row.startswith("import time:")]
    assert process.returncode != 0
    assert cause in message
    assert " tensorflow\n" not in process.stderr
    assert not (directory / "x.h5").exists()


@pytest.mark.parametrize(
    "name", ["fit", "batch", "train", "evaluate", "convert", "simulate", "serve", "watch"]
)
def test_help_does_not_import_tensorflow(run_command, name):
    process = run_command(name, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert process.returncode == 0
    assert process.stdout.startswith(f"usage: tfp-profiles {name}")
    assert " tensorflow\n" not in process.stderr


def test_importing_changes_nothing_and_fitting_needs_neither_tfp_nor_our_keras():
    program = """
import logging, os, sys
before = dict(os.environ), logging.root.level
import tfp_profiles
frames = tfp_profiles.simulate(5)
assert (dict(os.environ), logging.root.level) == before
tfp_profiles.fit(frames)
assert not {"tensorflow_probability", "tf_keras", "gpflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
