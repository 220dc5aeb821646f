import itertools
import signal
import threading
from pathlib import Path

from absl import flags

from tfp_profiles.batch.directory_scanner import DirectoryScanner
from tfp_profiles.batch.watcher import Watcher
from tfp_profiles.cli import worker_flags
from tfp_profiles.cli.fit_job import FitJob, define_job_flags
from tfp_profiles.errors import ProfileError
from tfp_profiles.saved_model.runner import THREAD_COUNT

USAGE = "DIRECTORY --output=DIRECTORY [--model=MODEL]"


def define(flag_values: flags.FlagValues) -> None:
    worker_flags.define_worker_flags(flag_values, "1")
    help_text = "Seconds between polls. A file is complete when two polls find it unchanged."
    flags.DEFINE_float("interval", 2.0, help_text, 0.01, 3600, flag_values=flag_values)
    flags.DEFINE_bool("once", False, "Fit the files that are there, then stop.", flag_values=flag_values)
    define_job_flags(flag_values)


def run(flag_values: flags.FlagValues, arguments: list[str]) -> None:
    if len(arguments) != 1:
        raise flags.Error("give one directory to watch")
    if not (input_directory := Path(arguments[0])).is_dir():
        raise ProfileError(f"{input_directory}: is not a directory. Check the path.")
    worker_count, thread_count = flag_values.workers, 1
    if not flag_values.scheduler:
        # Shots arrive one at a time, so by default each fit uses all cores.
        worker_count = worker_count or 1
        thread_count = max(THREAD_COUNT // worker_count, 1)
    stop, job = threading.Event(), FitJob.from_flags(flag_values)

    def request_stop(*_: object) -> None:
        """The submitted files finish. A second SIGTERM has the usual effect."""
        stop.set()
        signal.signal(signal.SIGTERM, previous_handler)

    with worker_flags.open_processor(
        flag_values, job, worker_count, thread_count, refits_outdated=False
    ) as processor:
        previous_handler = signal.signal(signal.SIGTERM, request_stop)
        watcher = Watcher(DirectoryScanner(input_directory, flag_values.pattern), processor)
        print(f"Watching {input_directory}, and writing to {flag_values.output}", flush=True)
        for poll_count in itertools.count(1):
            for message in watcher.poll_directory(stop.is_set):
                print(message, flush=True)
            if (flag_values.once and poll_count == 2) or stop.wait(flag_values.interval):
                break
    if flag_values.once and watcher.postponed:
        raise ProfileError(f"{input_directory}: some files were postponed, as printed above. Run this again.")
