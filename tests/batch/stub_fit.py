"""A fit whose input file says how to behave. Fit processes import it, so it needs a module of its own."""

import ctypes
import logging
import os
import signal
import time

from tfp_profiles.batch.fit_process import limit_read_time
from tfp_profiles.batch.task import FitReport
from tfp_profiles.errors import ServerError


def run_stub_fit(source, result):
    match source.read_text(errors="ignore"):
        case "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "hang":
            with limit_read_time():
                # Like HDF5 under h5py, PyDLL holds the GIL, so no Python thread could interrupt it.
                ctypes.PyDLL(None).sleep(600)
        case "slow":
            time.sleep(0.5)
        case "killed once":
            source.write_text("valid")
            os.kill(os.getpid(), signal.SIGKILL)
        case "warn":
            for _ in range(2):
                logging.getLogger("tfp_profiles").warning("odd unit")
        case "outage":
            raise ServerError("down")
        case "bug" | "HDF":
            raise KeyError("name")
        case "wait":
            source.with_name(".pid").write_text(f"{os.getpid()}\n")
            while source.with_name(".pid").exists():
                time.sleep(0.02)
    result.write_text(source.read_text())
    return FitReport("fitted", {"pid": os.getpid(), "cpu_count": os.process_cpu_count()})
