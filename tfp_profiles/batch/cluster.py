"""Starts a local dask cluster, or connects to an existing scheduler."""

import contextlib
import logging
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

import dask
import distributed

from tfp_profiles.batch.fit_process import stop_processes
from tfp_profiles.batch.processor import LOST_SCHEDULER_MESSAGE
from tfp_profiles.batch.task import Task, TaskResult, run_task
from tfp_profiles.errors import ProfileError, ServerError

CONNECT_TIMEOUT_SECONDS = 10.0
_REFRESH_INTERVAL_SECONDS = 2.0

_LOCAL_CONFIG = {
    # Nothing is served over HTTP, and the monitors' CPU time and history are not needed.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.low-level-log-length": 0,
    # The worker is in this process, so a missed heartbeat only means that the process was suspended.
    "distributed.scheduler.worker-ttl": None,
}


class Cluster:
    """Runs tasks on a dask client. `open_cluster` creates it."""

    def __init__(self, client: distributed.Client, address: str, max_task_count: int | None = None) -> None:
        self.run_id = uuid.uuid4().hex
        self._client, self.address, self._max_task_count = client, address, max_task_count
        self._executor = client.get_executor(pure=False)
        self._thread_count, self._refresh_time = 1, 0.0

    def submit_task(self, task: Task) -> Future[TaskResult]:
        self._require_scheduler()
        return self._executor.submit(run_task, task)

    def get_max_task_count(self) -> int:
        """Returns how many tasks to keep submitted: two for each worker thread, so that none is idle."""
        self._require_scheduler()
        if time.monotonic() > self._refresh_time:
            self._refresh_time = time.monotonic() + _REFRESH_INTERVAL_SECONDS
            with contextlib.suppress(OSError):
                had_workers, self._thread_count = self._thread_count, sum(self._client.nthreads().values())
                if had_workers and not self._thread_count:
                    logging.getLogger("tfp_profiles").warning("%s: waiting for a worker.", self.address)
        return self._max_task_count or max(2 * self._thread_count, 1)

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise ServerError(LOST_SCHEDULER_MESSAGE)


@contextlib.contextmanager
def open_cluster(
    scheduler: str | None, worker_count: int | None, scratch_directory: Path
) -> Iterator[Cluster]:
    """With `scheduler`, `worker_count` limits the concurrent tasks. Otherwise it is the local cluster's size."""
    with contextlib.ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_connect(scheduler))
            cluster = Cluster(client, scheduler, worker_count)
            stack.callback(_stop_remote_processes, client, cluster.run_id)
        else:
            stack.enter_context(dask.config.set(_LOCAL_CONFIG, temporary_directory=str(scratch_directory)))
            local_cluster = stack.enter_context(
                _start_local_cluster(worker_count or get_default_worker_count())
            )
            client = stack.enter_context(distributed.Client(local_cluster, set_as_default=False))
            cluster = Cluster(client, local_cluster.scheduler_address)
            stack.callback(stop_processes, cluster.run_id)
        yield cluster


def get_default_worker_count() -> int:
    """Returns one for each usable core, but at most one for each GiB of usable memory."""
    return max(min(dask.system.CPU_COUNT, distributed.system.MEMORY_LIMIT // 2**30), 1)


def _start_local_cluster(worker_count: int) -> distributed.LocalCluster:
    return distributed.LocalCluster(
        # Each thread only waits for its fit process, so one dask worker in this process is enough.
        n_workers=1,
        threads_per_worker=worker_count,
        processes=False,
        memory_limit=0,
        host="127.0.0.1",
        dashboard_address=None,
        # A scheduler runs any code it is sent, and other users of this machine can reach loopback.
        security=True,
        silence_logs=logging.CRITICAL,
    )


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except OSError:
        raise ServerError(
            f"{address}: no scheduler responded within {CONNECT_TIMEOUT_SECONDS:g} s. Check --scheduler, and "
            "that `dask scheduler` is running."
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise ProfileError(
            f'--scheduler cannot be "{address}" ({error}). Give an address such as tcp://127.0.0.1:8786.'
        ) from None


def _stop_remote_processes(client: distributed.Client, run_id: str) -> None:
    if client.status == "running":
        # A worker that is unreachable, or that lacks this package, has no process to stop.
        with contextlib.suppress(OSError):
            client.run(stop_processes, run_id, on_error="ignore")
