import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest

from tests.batch.stub_fit import run_stub_fit
from tests.support import ROOT, is_running, wait_until
from tfp_profiles.batch.fit_process import IsolatedFit, stop_processes
from tfp_profiles.errors import ServerError


@pytest.fixture
def isolated_fit(request):
    yield IsolatedFit(run_stub_fit, request.node.name, read_timeout=0.2)
    stop_processes(request.node.name)


@pytest.fixture
def run_batch(harness, isolated_fit):
    def run(**text_by_name):
        for name, text in text_by_name.items():
            harness.write_input(name, text)
        return harness.run_batch(isolated_fit)

    return run


def test_one_single_threaded_process_serves_all_inputs_until_it_is_stopped(run_batch, isolated_fit):
    rows = run_batch(a="valid", b="warn", c="bug", d="outage", e="slow")
    assert [row["outcome"] for row in rows] == ["fitted", "fitted", "failed", "postponed", "fitted"]
    assert [row["warnings"] for row in rows] == ["", "odd unit", "", "", ""]
    assert "KeyError('name')" in rows[2]["error"]
    assert (rows[0]["pid"], rows[0]["cpu_count"]) == (rows[4]["pid"], "1")
    assert is_running(int(rows[0]["pid"]))
    stop_processes(isolated_fit.run_id)
    assert not is_running(int(rows[0]["pid"]))
    assert run_batch(f="valid")[-1]["error"] == "the command was stopped."


def test_a_crash_and_a_hang_are_recorded_and_the_next_input_is_fitted(run_batch):
    crash, hang, valid = run_batch(a="crash", b="hang", c="valid")
    assert (crash["outcome"], hang["outcome"], valid["outcome"]) == ("failed", "failed", "fitted")
    assert "Segmentation fault" in crash["error"]
    assert "timed out after 0.2 s" in hang["error"]


def test_a_process_that_failed_on_an_hdf5_file_is_not_reused(run_batch, harness):
    (harness.input_directory / "b").write_bytes(b"\x89HDF")
    before, corrupt, after = run_batch(a="valid", c="valid")
    assert (corrupt["outcome"], after["outcome"]) == ("failed", "fitted")
    assert before["pid"] != after["pid"]
    assert not is_running(int(before["pid"]))


def test_a_killed_process_does_not_fail_its_input(isolated_fit, harness):
    harness.write_input("a", "killed once")
    isolated_fit(harness.input_directory / "a", harness.input_directory / "result")
    assert (harness.input_directory / "result").read_text() == "valid"


def test_a_worker_with_another_version_fits_nothing(isolated_fit):
    with pytest.raises(ServerError, match=r"Install 0\.0\.1"):
        dataclasses.replace(isolated_fit, version="0.0.1")(Path("a"), Path("b"))


def test_a_fit_process_exits_when_its_worker_is_killed(tmp_path):
    (tmp_path / "a").write_text("wait")
    program = """
import pathlib, sys
from tests.batch.stub_fit import run_stub_fit
from tfp_profiles.batch.fit_process import IsolatedFit
IsolatedFit(run_stub_fit, "test", 60)(pathlib.Path(sys.argv[1], "a"), pathlib.Path(sys.argv[1], "result"))
"""
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], cwd=ROOT) as worker:
        try:
            wait_until(lambda: (tmp_path / ".pid").exists() and (tmp_path / ".pid").read_text())
        finally:
            worker.kill()
    pid = int((tmp_path / ".pid").read_text())
    wait_until(lambda: not is_running(pid))
