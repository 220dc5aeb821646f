"""The work that a worker does for one input: compute its digest, and fit it into a scratch directory."""

import dataclasses
import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from tfp_profiles.batch.system_errors import OUT_OF_MEMORY_MESSAGE, describe_os_error
from tfp_profiles.errors import ProfileError, ServerError
from tfp_profiles.saved_model.runner import DamagedModelError

type InputSource = Path | int
"""A file, or the number of a shot on a data server."""

ENVIRONMENT_ERRORS = (ServerError, DamagedModelError, OSError)
"""Errors that the input did not cause. They postpone it, and are not recorded in the journal."""


@dataclasses.dataclass(frozen=True)
class FitReport:
    """The summary of one fit, as text and as cells of summary.csv."""

    text: str
    columns: dict[str, int | str] = dataclasses.field(default_factory=dict)


type FitFunction = Callable[[InputSource, Path], FitReport]
"""Fits an input and writes the result to a path."""


@dataclasses.dataclass(frozen=True)
class TaskResult:
    """
    Attributes:
        result_path: in a new scratch directory; None if the digest was `Task.current_digest`.
        error: why the input cannot be fitted; "" after a success.
        is_retryable: whether the same input and flags may succeed in a later run.
    """

    digest: str | None
    result_path: Path | None = None
    report: FitReport = dataclasses.field(default_factory=lambda: FitReport(""))
    error: str = ""
    is_retryable: bool = False


@dataclasses.dataclass(frozen=True)
class Task:
    """
    Attributes:
        working_directory: of the command, which `source` is relative to.
        current_digest: of the content that already has a result, if any has.
    """

    fit: FitFunction
    source: InputSource
    result_name: str
    working_directory: Path
    scratch_directory: Path
    current_digest: str | None


def run_task(task: Task) -> TaskResult:
    if not task.scratch_directory.is_dir():
        raise ServerError(
            f"the worker cannot access {task.scratch_directory}. Put the inputs and --output on a file system "
            "that the workers mount at the same path."
        )
    is_file = isinstance(task.source, Path)
    digest = _compute_digest(task.working_directory / str(task.source)) if is_file else None
    if digest and digest == task.current_digest:
        return TaskResult(digest)
    # A directory for each attempt, since the scheduler repeats a task whose worker was lost.
    result_path = Path(tempfile.mkdtemp(dir=task.scratch_directory)) / task.result_name
    try:
        return TaskResult(digest, result_path, task.fit(task.source, result_path))
    except ENVIRONMENT_ERRORS:
        shutil.rmtree(result_path.parent, ignore_errors=True)
        raise
    except MemoryError:
        message = f"{task.source}: {OUT_OF_MEMORY_MESSAGE} Fewer --workers also need less."
        return TaskResult(digest, result_path, error=message, is_retryable=True)
    except Exception as error:  # The command is unattended, so a bug must not stop the next input.
        # A shot that the data server lacks now may be written later.
        return TaskResult(
            digest, result_path, error=describe_error(task.source, error), is_retryable=not is_file
        )


def describe_error(source: InputSource, error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno:
        return describe_os_error(error)
    return str(error) if isinstance(error, ProfileError | OSError) else f"{source}: {error!r}"


def _compute_digest(path: Path) -> str | None:
    """Returns None for a file without read permission, which the fit then reports."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:
        return None
