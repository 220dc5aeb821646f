"""Fits a fixed list of inputs, with a progress display."""

import itertools
import os
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from tqdm import tqdm

from tfp_profiles.batch.directory_scanner import list_input_files
from tfp_profiles.batch.output_names import OUTPUT_SUFFIXES, SUMMARY_NAME
from tfp_profiles.batch.processor import InputProcessor, InputReport, Outcome, format_report
from tfp_profiles.batch.summary_table import is_summary_table
from tfp_profiles.batch.task import InputSource
from tfp_profiles.errors import ProfileError

MAX_CONSECUTIVE_OUTAGE_COUNT = 20


def list_campaign_files(paths: Iterable[Path], pattern: str, output_directory: Path) -> list[Path]:
    """Returns the files in `paths` and, for each directory there, its files that match `pattern`."""
    path_by_name: dict[str, Path] = {}
    for argument in paths:
        for path in list_input_files(argument, pattern) if argument.is_dir() else [argument]:
            if _is_own_output(path, output_directory):
                continue
            if not (first := path_by_name.setdefault(path.name, path)).samefile(path):
                raise ProfileError(
                    f"{first} and {path} have the same name, so their results would too. Run each directory "
                    "with its own --output."
                )
    if not path_by_name:
        raise ProfileError(
            f'no input file matches "{pattern}". Check the paths and --pattern. Subdirectories are not searched.'
        )
    return list(path_by_name.values())


def fit_campaign(processor: InputProcessor, sources: Sequence[InputSource]) -> list[InputReport]:
    """Returns a report for each of `sources`, in their order. It stops submitting during a long outage."""
    reports: dict[InputSource, InputReport] = {}
    outage_count = 0
    submitted = itertools.takewhile(lambda _: outage_count < MAX_CONSECUTIVE_OUTAGE_COUNT, sources)
    # The default lock starts a helper process, and leaks a semaphore if the command is killed.
    tqdm.set_lock(threading.RLock())
    with tqdm(total=len(sources), unit=" shots", disable=None, leave=False) as progress_bar:
        for report in processor.process_inputs(submitted):
            reports[report.source] = report
            progress_bar.update()
            if report.message:
                outage_count = outage_count + 1 if report.is_outage else 0
                progress_bar.write(f"[{len(reports)}/{len(sources)}] {format_report(report)}")
                sys.stdout.flush()
    message = f"not started, since {MAX_CONSECUTIVE_OUTAGE_COUNT} consecutive inputs were postponed."
    return [reports.get(source) or InputReport(source, Outcome.POSTPONED, message) for source in sources]


def _is_own_output(path: Path, output_directory: Path) -> bool:
    if path.name == SUMMARY_NAME:
        return is_summary_table(path)
    return path.name.endswith(OUTPUT_SUFFIXES) and os.path.realpath(path.parent) == os.path.realpath(
        output_directory
    )
