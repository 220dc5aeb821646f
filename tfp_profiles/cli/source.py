"""Measurements that can be iterated more than once, in bounded memory."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from tfp_profiles.data.frames import Frames
from tfp_profiles.formats.chunks import Chunks


class Source:
    """A file of one chunk is read once; a longer one is read again for each iteration."""

    def __init__(self, sources: Any, options: Mapping[str, Any]) -> None:
        self._chunks = Chunks(sources, **options)
        self.first, *further_chunks = itertools.islice(self._chunks, 2)
        self._has_several_chunks = bool(further_chunks)

    def __iter__(self) -> Iterator[Frames]:
        return iter(self._chunks if self._has_several_chunks else [self.first])
