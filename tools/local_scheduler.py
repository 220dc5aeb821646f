"""A dask scheduler and its workers as separate processes on loopback, for tests and measurements."""

import contextlib
import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_START_TIMEOUT_SECONDS = 120


@dataclasses.dataclass(frozen=True)
class LocalScheduler:
    address: str
    process: subprocess.Popen
    workers: list[subprocess.Popen]


@contextlib.contextmanager
def run_local_scheduler(worker_count: int) -> Iterator[LocalScheduler]:
    """The workers have no nanny, so one that is killed stays dead."""
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:

        def start_process(*arguments: str) -> subprocess.Popen:
            options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *options]
            process = stack.enter_context(subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler_file = Path(directory) / "scheduler.json"
        scheduler = start_process("scheduler", "--port=0", f"--scheduler-file={scheduler_file}")
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            if scheduler.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("`dask scheduler` did not start.")
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        options = ["--nthreads=1", "--no-nanny", f"--local-directory={directory}"]
        yield LocalScheduler(
            address, scheduler, [start_process("worker", address, *options) for _ in range(worker_count)]
        )
