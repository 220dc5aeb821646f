"""Atomic output."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def write_atomically(path: str | Path, replaces_directory: bool = False) -> Iterator[Path]:
    """Yields a hidden path to write a file or directory to, which replaces `path` on success.

    A directory that is not empty is replaced only with `replaces_directory`.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as directory:
        temporary_path, previous = Path(directory) / "output", Path(directory) / "previous"
        try:
            yield temporary_path
        except OSError as error:
            if error.errno and (error.filename is None or str(error.filename).startswith(directory)):
                error.filename = str(path)
            raise
        try:
            if replaces_directory and path.is_dir():
                path.rename(previous)
            os.replace(temporary_path, path)
        finally:
            if os.path.lexists(previous) and not os.path.lexists(path):
                previous.rename(path)
