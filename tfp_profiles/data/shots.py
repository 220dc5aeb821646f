"""Regroups a stream of frames into batches of whole shots, in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfp_profiles.data.frames import Frames, concatenate_frames

_MAX_BATCH_FRAMES = 2_000
_MAX_BATCH_POINTS = 1_000_000


def group_rows_by_shot(frames: Frames) -> list[np.ndarray]:
    """Returns the rows of each shot, in the order in which the shots first appear."""
    shot_ids = _compute_shot_ids(frames)
    order = np.argsort(shot_ids, kind="stable")
    return sorted(np.split(order, np.flatnonzero(np.diff(shot_ids[order])) + 1), key=lambda rows: rows[0])


def get_max_batch_size(frames: Frames) -> int:
    """Returns the maximum frame count of a batch. A longer shot is split into segments."""
    return min(_MAX_BATCH_FRAMES, _MAX_BATCH_POINTS // max(frames.channel_count, 1))


def batch_whole_shots(chunks: Iterable[Frames]) -> Iterator[Frames]:
    """Yields batches in input order. Their boundaries do not depend on those of `chunks`."""
    buffer: Frames | None = None
    for chunk in chunks:
        buffer = chunk if buffer is None else concatenate_frames([buffer, chunk])
        start, max_size = 0, get_max_batch_size(buffer)
        while len(buffer) - start > max_size:
            boundaries = np.flatnonzero(np.diff(_compute_shot_ids(buffer[start : start + max_size + 1])))
            # Half a batch, so that the last segment of a long shot is never only a few frames.
            stop = start + (boundaries[-1] + 1 if len(boundaries) else max_size // 2)
            yield buffer[start:stop]
            start = stop
        buffer = buffer[start:] if start else buffer
    if buffer is not None:
        yield buffer


def _compute_shot_ids(frames: Frames) -> np.ndarray:
    """Returns [frame] integers that are equal within a shot. Two campaigns may reuse a shot number."""
    shot_ids = np.zeros(len(frames), int)
    for labels in (frames.campaign, frames.shot):
        if labels is not None:
            shot_ids = shot_ids * len(frames) + np.unique(labels, return_inverse=True)[1]
    return shot_ids
