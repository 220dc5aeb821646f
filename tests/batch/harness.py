"""Runs `watch` and `batch` in this process, with stubs for the fit and the cluster."""

import contextlib
import csv
from concurrent.futures import Future
from pathlib import Path

from tfp_profiles.batch.campaign import fit_campaign, list_campaign_files
from tfp_profiles.batch.directory_scanner import DirectoryScanner
from tfp_profiles.batch.journal import open_journal
from tfp_profiles.batch.processor import InputProcessor, ProcessorConfig
from tfp_profiles.batch.summary_table import write_summary_table
from tfp_profiles.batch.task import FitReport, run_task
from tfp_profiles.batch.watcher import Watcher
from tfp_profiles.errors import ProfileError


class InlineExecutor:
    def submit_task(self, task):
        future = Future()
        try:
            future.set_result(run_task(task))
        except Exception as error:
            future.set_exception(error)
        return future

    def get_max_task_count(self):
        return 1


class Harness:
    """`fit` copies a file, and rejects one that starts with "bad". `fitted` lists its calls."""

    def __init__(self, root, output_name="out"):
        self.input_directory, self.output_directory, self.fitted = (
            Path(root) / "in",
            Path(root) / output_name,
            [],
        )
        self.input_directory.mkdir(exist_ok=True)

    def fit(self, source, result):
        self.fitted.append(source.name)
        if (text := source.read_text()).startswith("bad"):
            raise ProfileError(f"{source.name}: {text}")
        result.write_text(text)
        return FitReport(f"Wrote {result}", {"frame_count": len(text)})

    @contextlib.contextmanager
    def open_processor(self, fit=None, settings="default", executor=None, **changes):
        fields = {"result_suffix": ".fit.h5", "refits_outdated": False, "validate_output": lambda *_: None}
        config = ProcessorConfig(
            fit or self.fit, settings=settings, failure_settings=settings, **fields | changes
        )
        with open_journal(self.output_directory) as journal:
            yield InputProcessor(journal, executor or InlineExecutor(), config)

    def run_watch(self, fit=None, poll_count=3, pattern="*", after_poll=lambda: None, **keywords):
        messages = []
        with self.open_processor(fit, **keywords) as processor:
            watcher = Watcher(DirectoryScanner(self.input_directory, pattern), processor)
            for _ in range(poll_count):
                messages += watcher.poll_directory()
                after_poll()
        return messages

    def run_batch(self, fit=None, sources=None, **keywords):
        """Returns the rows of summary.csv."""
        sources = sources or list_campaign_files([self.input_directory], "*", self.output_directory)
        with self.open_processor(fit, refits_outdated=True, **keywords) as processor:
            path = write_summary_table(processor.journal, fit_campaign(processor, sources))
        with path.open(newline="") as file:
            return list(csv.DictReader(file))

    def write_input(self, name, text):
        (self.input_directory / name).write_text(text)

    def read_outputs(self):
        return {path.name: path.read_text() for path in self.output_directory.glob("*.fit.*")}
