"""Sends the inputs that need a fit to the workers, and publishes each outcome through the journal."""

import dataclasses
import enum
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Protocol

from tfp_profiles.batch.directory_scanner import FileFingerprint, get_fingerprint
from tfp_profiles.batch.journal import ProcessingJournal, Record
from tfp_profiles.batch.output_names import ERROR_SUFFIX, OUTPUT_SUFFIXES
from tfp_profiles.batch.task import FitFunction, InputSource, Task, TaskResult, describe_error
from tfp_profiles.errors import ProfileError, ServerError

LOST_SCHEDULER_MESSAGE = (
    "the connection to the scheduler was lost. Restart it, and run this command again to resume."
)
_WAIT_TIMEOUT_SECONDS = 0.5


class Outcome(enum.StrEnum):
    FITTED = "fitted"
    FAILED = "failed"
    POSTPONED = "postponed"


@dataclasses.dataclass(frozen=True)
class InputReport:
    """
    Attributes:
        message: one line for the log; "" if the outcome is from an earlier run.
        is_outage: whether a worker, a server or the disk failed, so that other inputs will probably fail too.
    """

    source: InputSource
    outcome: Outcome
    message: str = ""
    is_outage: bool = False


class TaskExecutor(Protocol):
    def submit_task(self, task: Task) -> Future[TaskResult]: ...

    def get_max_task_count(self) -> int: ...


@dataclasses.dataclass(frozen=True)
class ProcessorConfig:
    """
    Attributes:
        settings: a key of the model and the flags that determine a result.
        failure_settings: a key of those and of the flags that only determine whether a fit fails.
        refits_outdated: whether to fit an unchanged input again if its result is missing or has other settings.
        validate_output: raises unless its path may be replaced. Its second argument says whether the journal
            lists that path as this input's output.
        overwrite: whether to replace the result of another input that has the same name.
    """

    fit: FitFunction
    result_suffix: str
    settings: str
    failure_settings: str
    refits_outdated: bool
    validate_output: Callable[[Path, bool], None]
    overwrite: bool = False


@dataclasses.dataclass(frozen=True)
class _PendingInput:
    source: InputSource
    fingerprint: FileFingerprint
    previous: Record | None


class InputProcessor:
    def __init__(self, journal: ProcessingJournal, executor: TaskExecutor, config: ProcessorConfig) -> None:
        self.journal, self._executor, self._config = journal, executor, config

    def process_inputs(self, sources: Iterable[InputSource]) -> Iterator[InputReport]:
        """Yields a report for each of `sources` in order of completion. It consumes `sources` lazily."""
        running: dict[Future[TaskResult], _PendingInput] = {}
        for source in sources:
            try:
                step = self._plan_input(source)
            except (OSError, ProfileError) as error:
                step = InputReport(source, Outcome.POSTPONED, _format_line(str(error)))
            if isinstance(step, InputReport):
                yield step
                continue
            running[self._executor.submit_task(self._build_task(step))] = step
            while running and len(running) >= self._executor.get_max_task_count():
                yield from self._collect_results(running)
        while running:
            self._executor.get_max_task_count()  # Raises if the scheduler was lost.
            yield from self._collect_results(running)

    def _plan_input(self, source: InputSource) -> InputReport | _PendingInput:
        config, name = self._config, get_input_name(source)
        fingerprint, previous = _get_source_fingerprint(source), self.journal.read_record(name)
        if fingerprint is None:
            raise ProfileError(f"{source}: is no longer a file. Check the path.")
        if previous and previous.stamp == fingerprint:
            if self._has_current_result(previous):
                return InputReport(source, Outcome.FITTED)
            if previous.failed_with == config.failure_settings:
                return InputReport(source, Outcome.FAILED)
        result_path = self.journal.output_directory / (name + config.result_suffix)
        config.validate_output(result_path, bool(previous and previous.output in ("", result_path.name)))
        return _PendingInput(source, fingerprint, previous)

    def _has_current_result(self, record: Record) -> bool:
        if record.failed_with is not None:
            return False
        return not self._config.refits_outdated or (
            record.settings == self._config.settings
            and (self.journal.output_directory / record.output).exists()
        )

    def _build_task(self, pending: _PendingInput) -> Task:
        previous = pending.previous
        return Task(
            self._config.fit,
            pending.source,
            get_input_name(pending.source) + self._config.result_suffix,
            Path.cwd(),
            self.journal.scratch_directory,
            previous.digest if previous and self._has_current_result(previous) else None,
        )

    def _collect_results(self, running: dict[Future[TaskResult], _PendingInput]) -> Iterator[InputReport]:
        # With a timeout, so that the caller detects new workers and a lost scheduler.
        completed = wait(running, _WAIT_TIMEOUT_SECONDS, FIRST_COMPLETED).done
        for future in [future for future in running if future in completed]:
            if future.cancelled():
                raise ServerError(LOST_SCHEDULER_MESSAGE)
            pending = running.pop(future)
            try:
                report = self._finish_input(pending, future.result())
            except Exception as error:
                message = _format_line(describe_error(pending.source, error))
                report = InputReport(pending.source, Outcome.POSTPONED, message, is_outage=True)
            yield report

    def _finish_input(self, pending: _PendingInput, result: TaskResult) -> InputReport:
        source, previous = pending.source, pending.previous
        try:
            if _get_source_fingerprint(source) != pending.fingerprint:
                return InputReport(
                    source, Outcome.POSTPONED, "changed while it was read, so the fit is dropped."
                )
            if previous and result.result_path is None:
                record = dataclasses.replace(
                    previous, stamp=pending.fingerprint, source=_get_real_path(source)
                )
                self.journal.write_record(get_input_name(source), record)
                return InputReport(source, Outcome.FITTED)
            if previous and (other := self._find_name_collision(source, previous, result)):
                message = (
                    f"{previous.output} is the result of {other}. Give another --output, or --overwrite."
                )
                return InputReport(source, Outcome.POSTPONED, _format_line(message))
            return self._publish_outcome(pending, result)
        finally:
            if result.result_path:
                shutil.rmtree(result.result_path.parent, ignore_errors=True)

    def _find_name_collision(self, source: InputSource, previous: Record, result: TaskResult) -> str | None:
        """Returns the path of another existing file whose result `source` would replace."""
        is_other_file = previous.source != _get_real_path(source) and os.path.isfile(previous.source)
        is_replaced = previous.failed_with is None and previous.digest != result.digest
        return previous.source if is_other_file and is_replaced and not self._config.overwrite else None

    def _publish_outcome(self, pending: _PendingInput, result: TaskResult) -> InputReport:
        assert result.result_path
        source, name, path = pending.source, get_input_name(pending.source), result.result_path
        text = (result.error or result.report.text).replace(f"{path.parent}{os.sep}", "")
        message, columns, failed_with = _format_line(text), result.report.columns, None
        if result.error:
            path = path.with_name(name + ERROR_SUFFIX)
            path.write_text(message + "\n", encoding="utf-8")
            columns, failed_with = (
                {"error": message},
                "" if result.is_retryable else self._config.failure_settings,
            )
        record = Record(
            pending.fingerprint,
            result.digest,
            failed_with,
            self._config.settings,
            _get_real_path(source),
            path.name,
            columns,
        )
        # Results of the same content stay, so that a run with a wrong flag or another format deletes none.
        has_changed = pending.previous and result.digest and pending.previous.digest != result.digest
        stale_suffixes = OUTPUT_SUFFIXES if has_changed else [ERROR_SUFFIX]
        self.journal.publish_output(name, record, path, [name + suffix for suffix in stale_suffixes])
        return InputReport(source, Outcome.FAILED if result.error else Outcome.FITTED, message)


def get_input_name(source: InputSource) -> str:
    return source.name if isinstance(source, Path) else str(source)


def format_report(report: InputReport) -> str:
    prefix = "" if report.outcome is Outcome.FITTED else f"{report.outcome}: "
    return _format_line(f"{get_input_name(report.source)}: {prefix}{report.message}")


def _get_source_fingerprint(source: InputSource) -> FileFingerprint | None:
    return get_fingerprint(source) if isinstance(source, Path) else []


def _get_real_path(source: InputSource) -> str:
    return os.path.realpath(source) if isinstance(source, Path) else ""


def _format_line(text: str) -> str:
    """Returns `text` on one line, with the undecodable bytes of file names escaped."""
    return "; ".join(text.splitlines()).encode(errors="backslashreplace").decode()
