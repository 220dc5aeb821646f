"""Calls a model's signatures on NumPy arrays, in this process or on a server."""

import abc
import functools
import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tfp_profiles.errors import ProfileError
from tfp_profiles.saved_model import schema
from tfp_profiles.saved_model.manifest import Manifest

Arrays = dict[str, np.ndarray]

POSITION_AXES = ("channel", "point")
"""The axes that index positions. The caller chooses their sizes, which set the cost of a frame."""

# Small enough to stay in the processor's cache, and large enough to amortize the overhead of a call.
_MAX_POSITIONS_PER_CALL = 32_000
MAX_FRAMES_PER_CALL = 64
_MAX_UNSPLIT_FRAME_COUNT = 16
THREAD_COUNT = min(os.process_cpu_count() or 1, 8)


class DamagedModelError(ProfileError):
    """The model cannot be loaded, whatever the frames are."""


class Runner(abc.ABC):
    manifest: Manifest

    @abc.abstractmethod
    def call(self, signature: str, inputs: Arrays, outputs: Sequence[str] | None) -> Arrays:
        """Makes one thread-safe call on float32 `inputs`. With `outputs`, only those are computed."""

    def run(
        self, signature: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] | None = None
    ) -> Arrays:
        """Like `call`, for any positive number of frames: splits them into batches that run concurrently."""
        with np.errstate(over="ignore"):
            arrays = {name: np.asarray(array, np.float32) for name, array in inputs.items()}
        axes = schema.get_input_axes(self.manifest.architecture.quantities)[signature]
        axis_sizes = get_axis_sizes(arrays, axes)
        batch_count = _get_batch_count(axis_sizes)
        call = self._bind_call(signature, outputs)
        if batch_count == 1:
            return {name: np.require(array, requirements="W") for name, array in call(arrays).items()}
        bounds = np.linspace(0, axis_sizes["frame"], batch_count + 1).round().astype(int)
        slices = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        results: Arrays = {}
        with ThreadPoolExecutor(THREAD_COUNT) as executor:
            batches = ({name: array[rows] for name, array in arrays.items()} for rows in slices)
            # Each batch is copied as it arrives, so that the outputs are never in memory twice.
            for rows, batch in zip(
                slices, executor.map(call, batches, buffersize=2 * THREAD_COUNT), strict=True
            ):
                for name, array in batch.items():
                    if name not in results:
                        results[name] = np.empty((axis_sizes["frame"], *array.shape[1:]), array.dtype)
                    results[name][rows] = array
        return results

    def _bind_call(self, signature: str, outputs: Sequence[str] | None) -> Callable[[Arrays], Arrays]:
        """Returns `call` as a function of the inputs. It is called on the thread that called `run`."""
        return functools.partial(self.call, signature, outputs=outputs)


def get_axis_sizes(arrays: Arrays, axes: schema.Axes) -> dict[str, int]:
    """Returns the size of each named axis of `arrays`, including `frame`."""
    return {
        axis: size
        for name, array in arrays.items()
        for axis, size in zip(("frame", *axes[name]), array.shape, strict=True)
    }


def _get_batch_count(axis_sizes: Mapping[str, int]) -> int:
    """Rounding depends on the batches' shapes, so the count does not depend on the number of cores."""
    frame_count = axis_sizes["frame"]
    position_count = max(sum(axis_sizes.get(axis, 0) for axis in POSITION_AXES), 1)
    max_batch_size = min(max(_MAX_POSITIONS_PER_CALL // position_count, 1), MAX_FRAMES_PER_CALL)
    if frame_count <= min(max_batch_size, _MAX_UNSPLIT_FRAME_COUNT):
        return 1
    # An even count keeps two cores equally busy.
    return min(2 * math.ceil(frame_count / (2 * max_batch_size)), frame_count)
