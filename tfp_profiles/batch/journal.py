"""Records the processed inputs, so that a kill at any moment neither loses nor repeats a result.

An output is moved to a staging directory, then recorded, then renamed to its final path. A record is valid only
once its staging directory is empty, so one rename both publishes the output and commits the record. Only the
process that holds the lock does this. Workers write to the scratch directory, so one that outlives a killed
command cannot corrupt the journal.
"""

import contextlib
import dataclasses
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfp_profiles import atomic
from tfp_profiles.batch.directory_scanner import FileFingerprint
from tfp_profiles.errors import ProfileError

_JOURNAL_DIRECTORY = ".watch"


@dataclasses.dataclass(frozen=True)
class Record:
    """The outcome for one input. Field names are JSON keys; release 0.1.0 wrote only the first three.

    Attributes:
        stamp: the input's fingerprint.
        digest: of the input's content; None for an unreadable file or a shot on a server.
        failed_with: None after a success. After a failure, the key of the settings under which it would recur.
        settings: the key of the model and flags.
        source: the input's real path.
        output: the name of the result or error file.
        columns: the input's cells in summary.csv.
    """

    stamp: FileFingerprint
    digest: str | None
    failed_with: str | None = None
    settings: str = ""
    source: str = ""
    output: str = ""
    columns: dict[str, int | str] = dataclasses.field(default_factory=dict)


class ProcessingJournal:
    """Holds one record for each input name. `open_journal` creates it."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self._records, self._staging, self.scratch_directory = (
            output_directory.absolute() / _JOURNAL_DIRECTORY / name
            for name in ("records", "drafts", "scratch")
        )
        shutil.rmtree(self.scratch_directory, ignore_errors=True)
        for directory in (self._records, self._staging, self.scratch_directory):
            directory.mkdir(exist_ok=True)
        for directory in self._staging.iterdir():
            self._roll_back(directory.name)

    def read_record(self, name: str) -> Record | None:
        """Returns None for a new input, and for a record that a power failure corrupted."""
        try:
            return Record(**json.loads((self._records / name).read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return None

    def write_record(self, name: str, record: Record) -> None:
        with atomic.write_atomically(self._records / name) as temporary_path:
            temporary_path.write_text(json.dumps(dataclasses.asdict(record)))

    def publish_output(self, name: str, record: Record, path: Path, stale_names: Iterable[str]) -> None:
        """Moves `path` to the output directory as `record.output`, and removes the outputs in `stale_names`."""
        self._remove_outputs([*stale_names, record.output], record.output)
        (self._staging / name).mkdir()
        try:
            staged_path = path.rename(self._staging / name / record.output)
            self.write_record(name, record)
            staged_path.replace(self.output_directory / record.output)
        finally:
            self._roll_back(name)

    def _remove_outputs(self, names: Iterable[str], replaced_name: str) -> None:
        with tempfile.TemporaryDirectory(dir=self.scratch_directory) as trash_directory:
            for path in (self.output_directory / name for name in names):
                # A rename replaces a file atomically, but cannot replace a directory.
                if path.is_dir() or (os.path.lexists(path) and path.name != replaced_name):
                    path.rename(Path(trash_directory) / path.name)

    def _roll_back(self, name: str) -> None:
        if any((self._staging / name).iterdir()):
            (self._records / name).unlink(missing_ok=True)
        shutil.rmtree(self._staging / name)


@contextlib.contextmanager
def open_journal(output_directory: Path) -> Iterator[ProcessingJournal]:
    (output_directory / _JOURNAL_DIRECTORY).mkdir(parents=True, exist_ok=True)
    with open(output_directory / _JOURNAL_DIRECTORY / "lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ProfileError(
                f"{output_directory}: another `watch` or `batch` writes here. Give another --output."
            ) from None
        journal = ProcessingJournal(output_directory)
        try:
            yield journal
        finally:
            shutil.rmtree(journal.scratch_directory, ignore_errors=True)
