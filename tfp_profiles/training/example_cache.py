"""Training frames in a temporary file, so that any row is one read away and memory does not grow with them."""

import array
import hashlib
import os
import tempfile
from collections.abc import Mapping, Sequence

import numpy as np

Arrays = dict[str, np.ndarray]


class ExampleCache:
    """Frames of any channel counts, with the labels that a fit of each should reproduce, in float32."""

    def __init__(self, channel_count: int = 0) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the cache
        self._offsets = array.array("q", [0])
        self._hash = hashlib.sha256()
        self.channel_count = channel_count

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def get_digest(self) -> str:
        """Returns a digest of the measurements."""
        return self._hash.hexdigest()[:16]

    def append(self, points: Mapping[str, np.ndarray], labels: Mapping[str, np.ndarray]) -> None:
        """Every call gives the same names.

        Args:
            points: [frame, channel] arrays: the measurements, and optionally each `q_calibration`.
            labels: [frame, any] arrays whose widths are the same in every call.
        """
        self._point_names, self._label_widths = list(points), {name: a.shape[1] for name, a in labels.items()}
        self.channel_count = max(self.channel_count, points["position"].shape[1])
        with np.errstate(over="ignore"):
            rows = np.hstack([*labels.values(), *points.values()], dtype=np.float32)
        self._file.write(rows.tobytes())
        self._file.flush()
        self._hash.update(
            np.hstack([a for name, a in points.items() if not name.endswith("_calibration")]).tobytes()
        )
        self._offsets.extend(self._offsets[-1] + 4 * rows.shape[1] * np.arange(1, len(rows) + 1))

    def read_batch(self, rows: Sequence[int] | np.ndarray) -> Arrays:
        """Returns the labels, and the points padded with NaN to the widest frame in the cache."""
        label_ends = np.cumsum(list(self._label_widths.values()))
        labels = np.empty((len(rows), label_ends[-1]), np.float32)
        points = np.full((len(self._point_names), len(rows), self.channel_count), np.nan, np.float32)
        for index, row in enumerate(rows):
            start, stop = self._offsets[row], self._offsets[row + 1]
            numbers = np.frombuffer(os.pread(self._file.fileno(), stop - start, start), np.float32)
            labels[index], measured = (
                numbers[: label_ends[-1]],
                numbers[label_ends[-1] :].reshape(len(points), -1),
            )
            points[:, index, : measured.shape[1]] = measured
        arrays = [*points, *np.split(labels, label_ends[:-1], axis=1)]
        return dict(zip([*self._point_names, *self._label_widths], arrays, strict=True))
