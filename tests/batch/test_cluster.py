"""Real dask clusters, with a stub for the fit."""

import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.batch.stub_fit import run_stub_fit
from tests.support import ROOT, is_running, wait_until
from tfp_profiles.batch import cluster as cluster_module
from tfp_profiles.batch.cluster import open_cluster
from tfp_profiles.batch.fit_process import IsolatedFit
from tfp_profiles.errors import ProfileError, ServerError
from tools.local_scheduler import run_local_scheduler


def run_batch_on(harness, cluster):
    return harness.run_batch(IsolatedFit(run_stub_fit, cluster.run_id, 0.2), executor=cluster)


def list_listening_addresses():
    return {c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}


def test_the_local_cluster_listens_on_loopback_with_tls_and_stops_its_processes(harness, tmp_path):
    for index in range(6):
        harness.write_input(str(index), "valid")
    previous_addresses = list_listening_addresses()
    with open_cluster(None, 2, tmp_path) as cluster:
        assert {address.ip for address in list_listening_addresses() - previous_addresses} == {"127.0.0.1"}
        assert cluster.address.startswith("tls://127.0.0.1:")
        pids = {int(row["pid"]) for row in run_batch_on(harness, cluster)}
    assert len(pids) == 2
    assert not any(map(is_running, pids))


def test_an_existing_cluster_survives_bad_inputs_and_a_killed_worker_and_reports_a_lost_scheduler(
    harness, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    pid_file = harness.input_directory / ".pid"

    def wait_for_fit_process():
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        return psutil.Process(int(pid_file.read_text()))

    for name, text in {"a": "crash", "b": "hang", "c": "wait", "d": "valid"}.items():
        harness.write_input(name, text)
    with (
        ThreadPoolExecutor(1) as executor,
        run_local_scheduler(2) as scheduler,
        open_cluster(scheduler.address, None, tmp_path) as cluster,
    ):
        rows = executor.submit(run_batch_on, harness, cluster)
        first = wait_for_fit_process()
        (worker,) = [worker for worker in scheduler.workers if worker.pid == first.ppid()]
        worker.kill()
        wait_until(lambda: pid_file.read_text() not in ("", f"{first.pid}\n"))
        pid_file.unlink()
        assert [row["outcome"] for row in rows.result(120)] == ["failed", "failed", "fitted", "fitted"]

        harness.write_input("e", "wait")
        rows = executor.submit(run_batch_on, harness, cluster)
        wait_for_fit_process()
        scheduler.process.kill()
        with pytest.raises(ServerError, match="connection to the scheduler was lost"):
            rows.result(120)


def test_an_unreachable_scheduler_is_reported_in_one_line(monkeypatch, tmp_path):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ServerError, match=r"within 0\.3 s"), open_cluster(address, None, tmp_path):
            pass


@pytest.mark.parametrize("address", ["127.0.0.1", "http://127.0.0.1:1", "tcp://127.0.0.1:port"])
def test_a_malformed_scheduler_address_names_the_flag(address, tmp_path):
    with pytest.raises(ProfileError, match="--scheduler cannot be"), open_cluster(address, None, tmp_path):
        pass
