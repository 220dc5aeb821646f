"""Lists the input files of a directory, and detects which are completely written."""

import contextlib
import fnmatch
import glob
import os
import stat
from pathlib import Path

from tfp_profiles.batch.output_names import OUTPUT_SUFFIXES

FileFingerprint = list[int]

_IGNORED_SUFFIXES = (".part", ".partial", ".filepart", ".tmp", "~", *OUTPUT_SUFFIXES)


def get_fingerprint(path: Path) -> FileFingerprint | None:
    """Returns values that any write changes, even one that restores mtime; None if `path` is not a file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns] if stat.S_ISREG(status.st_mode) else None


def list_input_files(directory: Path, pattern: str) -> dict[Path, FileFingerprint]:
    """Returns the files that match `pattern` in order of name, except hidden, temporary and output files."""
    names = sorted(fnmatch.filter(os.listdir(directory), pattern))
    paths = (directory / name for name in names if name[0] != "." and not name.endswith(_IGNORED_SUFFIXES))
    return {path: fingerprint for path in paths if (fingerprint := get_fingerprint(path))}


def list_files_open_for_writing() -> set[str]:
    """Returns the real paths that /proc shows to this user as open for writing; none without /proc."""
    paths = set()
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.lstat(descriptor).st_mode & stat.S_IWUSR:
                paths.add(os.readlink(descriptor))
    return paths


class DirectoryScanner:
    def __init__(self, directory: Path, pattern: str) -> None:
        self._directory, self._pattern = directory, pattern
        self._fingerprints: dict[Path, FileFingerprint] = {}

    def list_stable_files(self) -> dict[Path, FileFingerprint]:
        """Returns the input files that have not changed since the last call."""
        previous, self._fingerprints = self._fingerprints, list_input_files(self._directory, self._pattern)
        return {
            path: current for path, current in self._fingerprints.items() if previous.get(path) == current
        }
