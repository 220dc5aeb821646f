"""How the program ends when the system stops it or runs out of a resource."""

import errno
import os
import signal
import subprocess

import pytest

import tfp_profiles
from tests.support import COMMAND, wait_until
from tfp_profiles.cli import simulate
from tfp_profiles.cli.main import main
from tfp_profiles.formats import write_archive


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
def test_a_termination_signal_leaves_no_temporary_file(tmp_path, signal_number):
    # `env` and `prlimit` replace preexec_fn, which is unsafe beside gRPC's threads.
    command = ["env", "--default-signal", COMMAND, "simulate", "--frames=10000000", "--output=archive.h5"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: any(path.is_file() for path in tmp_path.rglob("*")))
            process.send_signal(signal_number)
            assert process.wait(60) == 128 + signal_number
            assert process.stderr.read() == f"tfp-profiles: stopped by {signal_number.name}.\n"
        finally:
            process.kill()
    assert os.listdir(tmp_path) == []


def test_a_result_that_does_not_fit_on_the_disk_gives_one_line_and_no_partial_output(tmp_path):
    write_archive(tmp_path / "shot.h5", [tfp_profiles.simulate(20)])
    command = ["prlimit", "--fsize=50000", COMMAND, "fit", "shot.h5", "--output=fit.h5", "--nochannel_gains"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert (process.returncode, "Free space" in line, os.listdir(tmp_path)) == (1, True, ["shot.h5"])


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate memory")])
def test_running_out_of_memory_gives_one_line_with_a_next_step(monkeypatch, capfd, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(simulate, "run", raise_error)
    assert main(["simulate", "--output=archive.h5"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "out of memory" in line
    assert "--grid" in line
