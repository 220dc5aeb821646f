"""A file whose failed writes are reported later, since HDF5 crashes when one of its writes fails."""

import io
from collections.abc import Buffer
from pathlib import Path


class DeferredErrorFile(io.FileIO):
    """After a write fails, as on a full disk, further writes go to memory until the owner calls `raise_error`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def raise_error(self) -> None:
        if self._error:
            raise self._error

    def write(self, data: Buffer) -> int:
        view, start = memoryview(data).cast("B"), self.tell()
        try:
            while not self._error and (offset := self.tell() - start) < len(view):
                super().write(view[offset:])
        except OSError as error:
            self._error = error
        if self._error:
            self._unwritten.append((start, bytes(view)))
            self.seek(start + len(view))
        return len(view)

    def readinto(self, buffer: Buffer) -> int:
        view, start = memoryview(buffer).cast("B"), self.tell()
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for offset, data in self._unwritten:
            if (low := max(start, offset)) < (high := min(start + len(view), offset + len(data))):
                view[low - start : high - start] = data[low - offset : high - offset]
        self.seek(start + len(view))
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return size or 0
