"""Runs fits in child processes, so that a crash or a hang in a C library costs one input and no worker.

A worker keeps one process for each of its threads and reuses it, so the model is loaded once.
"""

import contextlib
import dataclasses
import logging.handlers
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from tfp_profiles.batch.task import ENVIRONMENT_ERRORS, FitFunction, FitReport, InputSource, describe_error
from tfp_profiles.errors import ProfileError, ServerError
from tfp_profiles.version import __version__

_THREAD_COUNT_VARIABLES = ("PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")

_lock = threading.Lock()
# The value is the `run_id` that is using the process, or None while it is idle.
_owner_by_process: dict[_FitProcess, str | None] = {}
_stopped_run_ids: set[str] = set()
_read_timeout = 0.0


@dataclasses.dataclass(frozen=True)
class IsolatedFit:
    """A FitFunction that calls `fit` in a child process.

    Attributes:
        run_id: identifies the command to `stop_processes`.
        read_timeout: seconds that a block under `limit_read_time` may take.
    """

    fit: FitFunction
    run_id: str
    read_timeout: float
    thread_count: int = 1
    working_directory: Path = dataclasses.field(default_factory=Path.cwd)
    version: str = __version__

    def __call__(self, source: InputSource, result_path: Path) -> FitReport:
        if self.version != __version__:
            raise ServerError(f"the worker has tfp-profiles {__version__}. Install {self.version} there.")
        response = self._call_process(source, result_path, may_reuse=True)
        if isinstance(response, int) and response != -signal.SIGALRM:
            # An earlier input may have corrupted the process, or someone may have killed it.
            response = self._call_process(source, result_path, may_reuse=False)
        if isinstance(response, FitReport):
            return response
        raise self._describe_exit(source, response) if isinstance(response, int) else response

    def _call_process(self, source: InputSource, path: Path, may_reuse: bool) -> FitReport | Exception | int:
        """Returns the exit code if the process died."""
        with _lock:
            if self.run_id in _stopped_run_ids:
                return ServerError("the command was stopped.")
            idle = (process for process, owner in _owner_by_process.items() if may_reuse and owner is None)
            process = next(idle, None) or _FitProcess(self.thread_count)
            _owner_by_process[process] = self.run_id
        response = process.send_request((self, source, path))
        # A corrupt file can damage the HDF5 library's memory without a crash, and so affect later inputs.
        is_suspect = type(response) is ProfileError and _is_hdf5(self.working_directory / str(source))
        with _lock:
            is_stopped = _owner_by_process.pop(process, None) is None
            if is_stopped or is_suspect or isinstance(response, int):
                process.kill()
            else:
                _owner_by_process[process] = None
        return response

    def _describe_exit(self, source: InputSource, exit_code: int) -> Exception:
        if exit_code == -signal.SIGALRM:
            return ProfileError(
                f"{source}: reading timed out after {self.read_timeout:g} s. If the file is corrupt, copy it "
                "again. If it is only large or slow to read, increase --timeout."
            )
        if exit_code == -signal.SIGKILL:
            return MemoryError()
        if exit_code >= 0 or exit_code == -signal.SIGTERM:
            return ServerError(
                f"the fit process exited with code {exit_code}. See the worker's log, or pass --verbose."
            )
        return ProfileError(
            f"{source}: crashed the fit process twice ({signal.strsignal(-exit_code)}). The file is probably "
            "corrupt. Copy it again."
        )


def stop_processes(run_id: str) -> None:
    """Kills this worker's idle processes, and those that `run_id` is using. Its queued tasks start none."""
    with _lock:
        _stopped_run_ids.add(run_id)
        for process in [process for process, owner in _owner_by_process.items() if owner in (None, run_id)]:
            del _owner_by_process[process]
            process.kill()


@contextlib.contextmanager
def limit_read_time() -> Iterator[None]:
    """In a fit process, ends the process if the block exceeds `read_timeout`. Elsewhere it sets no limit."""
    if not _read_timeout:
        yield
        return
    # SIGALRM has no handler, so the kernel ends the process even while a C library holds the GIL.
    signal.setitimer(signal.ITIMER_REAL, _read_timeout)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _is_hdf5(path: Path) -> bool:
    """Reads only the signature, since the worker itself must not pass the file to the library."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"\x89HDF"
    return False


class _FitProcess:
    """Not a multiprocessing.Process, since dask's workers are daemonic and may not start one."""

    def __init__(self, thread_count: int) -> None:
        self._connection, child_connection = Pipe()
        environment = os.environ | dict.fromkeys(_THREAD_COUNT_VARIABLES, str(thread_count))
        # dask's nanny sets this, which makes glibc unmap every large array when it is freed.
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)
        with child_connection:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    f"import {__name__} as m; m.serve_requests({child_connection.fileno()})",
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[child_connection.fileno()],
                env=environment | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                # Signals for the command's process group must not look like a crash on the current input.
                process_group=0,
            )

    def send_request(self, request: tuple[IsolatedFit, InputSource, Path]) -> FitReport | Exception | int:
        try:
            self._connection.send(request)
            return self._connection.recv()
        except EOFError, OSError:
            self._connection.close()
            # Waits before closing stdin, which would replace the exit code.
            exit_code = self._process.wait()
            self._process.communicate()
            return exit_code

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def serve_requests(descriptor: int) -> None:
    """The main function of a fit process."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    connection, warnings = Connection(descriptor), logging.handlers.BufferingHandler(sys.maxsize)
    logging.getLogger("tfp_profiles").addHandler(warnings)
    with contextlib.suppress(EOFError):
        while True:
            request, source, result_path = connection.recv()
            connection.send(_handle_request(request, source, result_path, warnings.buffer))
            warnings.flush()


def _handle_request(
    request: IsolatedFit, source: InputSource, result_path: Path, log_records: list[logging.LogRecord]
) -> FitReport | Exception:
    global _read_timeout
    _read_timeout = request.read_timeout
    try:
        os.chdir(request.working_directory)
        report = request.fit(source, result_path)
    except Exception as error:
        # A library's exception class may be impossible to send, or to import in the worker.
        types = (*ENVIRONMENT_ERRORS, MemoryError)
        return next((t for t in types if isinstance(error, t)), ProfileError)(describe_error(source, error))
    if messages := list(dict.fromkeys(record.getMessage() for record in log_records)):
        warnings = " ".join([*messages, str(report.columns.get("warnings", ""))]).strip()
        return FitReport("\n".join([report.text, *messages]), report.columns | {"warnings": warnings})
    return report


def _exit_with_parent() -> None:
    """Standard input is a pipe that only the parent holds, so it reaches its end when the parent dies."""
    os.read(0, 1)
    os._exit(1)
