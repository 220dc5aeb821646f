"""Fits each file that appears in a directory once, and again whenever its content changes."""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from tfp_profiles.batch import directory_scanner
from tfp_profiles.batch.directory_scanner import DirectoryScanner, FileFingerprint
from tfp_profiles.batch.processor import InputProcessor, Outcome, format_report


class Watcher:
    """`postponed` holds the last message of each file that will be tried again."""

    def __init__(self, scanner: DirectoryScanner, processor: InputProcessor) -> None:
        self._scanner, self._processor = scanner, processor
        self._processed: dict[Path, FileFingerprint] = {}
        self.postponed: dict[Path, str] = {}

    def poll_directory(self, should_stop: Callable[[], bool] = lambda: False) -> Iterator[str]:
        """Processes the files that are unchanged since the last poll, and yields a log line for each."""
        stable_files = self._scanner.list_stable_files()
        pending = {
            path: stable for path, stable in stable_files.items() if self._processed.get(path) != stable
        }
        open_files = directory_scanner.list_files_open_for_writing() if pending else set()
        # Lazy, so that each file is checked immediately before it is submitted.
        sources = (
            path
            for path in itertools.takewhile(lambda _: not should_stop(), pending)
            if os.path.realpath(path) not in open_files
            and directory_scanner.get_fingerprint(path) == pending[path]
        )
        for report in self._processor.process_inputs(sources):
            path = Path(str(report.source))
            previous_message = self.postponed.pop(path, None)
            if report.outcome is Outcome.POSTPONED:
                self.postponed[path] = report.message
            else:
                self._processed[path] = pending[path]
            if report.message not in ("", previous_message):
                yield format_report(report)
