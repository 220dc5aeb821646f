"""A source that can be iterated more than once, in bounded memory."""

from collections.abc import Iterator
from typing import Any

from tfp_profiles.data.frames import Frames
from tfp_profiles.formats.reading import read_chunks


class Chunks:
    """Takes the arguments of `read_chunks`, and reads the source again for each iteration."""

    def __init__(self, source: Any, **options: Any) -> None:
        self._source, self._options = source, options

    def __iter__(self) -> Iterator[Frames]:
        return read_chunks(self._source, **self._options)
