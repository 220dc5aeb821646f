"""A progress bar, shown on a terminal once the work has taken a moment."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tqdm import tqdm


def track_progress[Chunk](
    chunks: Iterable[Chunk], description: str = "", total: int | None = None, size: Callable[[Any], int] = len
) -> Iterator[Chunk]:
    with tqdm(desc=description, total=total, unit=" frames", disable=None, delay=1, leave=False) as bar:
        for chunk in chunks:
            yield chunk
            bar.update(size(chunk))
