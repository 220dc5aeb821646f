"""Decides which timestamps of different systems belong to one frame."""

from collections.abc import Sequence

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import log_warning

_PERIOD_FRACTION = 0.25
_UNLABELED_PERIOD_FRACTION = 0.01
_SINGLE_TIME_FRACTION = 1e-3
_AVERAGING_HALF_WINDOW = 5e-4


def match_timestamps(
    systems: Sequence[np.ndarray], tolerance: float | None, source_name: str
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The frames' sorted times, and for each system the frame of each of its timestamps.

    A timestamp joins the nearest frame within the tolerance unless another timestamp of its system is nearer to that
    frame. Otherwise it opens a frame, so no measurement is lost or used twice.
    """
    tolerance = _get_default_tolerance(systems) if tolerance is None else tolerance
    times, indices = systems[0], [np.arange(len(systems[0]))]
    for timestamps in systems[1:]:
        nearest = _find_nearest(times, timestamps)
        distance = np.abs(times[nearest] - timestamps)
        close = np.array([i for i in np.argsort(distance, kind="stable") if distance[i] <= tolerance], int)
        joined = close[np.unique(nearest[close], return_index=True)[1]]
        if not joined.size:
            log_warning(
                source_name,
                f"no timestamps of two systems are within {tolerance:.3g} of each other, so they stay in "
                "separate frames. To join them, check --units or raise --time_tolerance.",
            )
        unmatched = np.setdiff1d(np.arange(len(timestamps)), joined)
        nearest[unmatched] = len(times) + np.arange(len(unmatched))
        times = np.concatenate([times, timestamps[unmatched]])
        indices.append(nearest)
    order = np.argsort(times, kind="stable")
    rank = np.argsort(order)
    return times[order], [rank[index] for index in indices]


def join_unlabeled_timestamps(time: np.ndarray, position: np.ndarray, tolerance: float | None) -> np.ndarray:
    """[row]: the frame's time, for rows whose system is not named.

    By default, close timestamps that cover the same positions stay apart: they are a burst of one system.
    """
    timestamps, timestamp = np.unique(time, return_inverse=True)
    low, high = np.full((2, len(timestamps)), np.nan)
    np.fmin.at(low, timestamp, position)
    np.fmax.at(high, timestamp, position)
    is_given = tolerance is not None
    if tolerance is None and len(timestamps) > 2:
        # Two steps span a whole period even where every frame has two timestamps.
        tolerance = _UNLABELED_PERIOD_FRACTION * float(np.median(timestamps[2:] - timestamps[:-2]))
    elif tolerance is None:
        tolerance = _SINGLE_TIME_FRACTION * 0.1 * np.abs(timestamps).max()
    first = np.arange(len(timestamps))
    for i in np.flatnonzero(np.diff(timestamps) <= tolerance) + 1:
        j = first[i - 1]
        overlap, extent = (
            min(high[i], high[j]) - max(low[i], low[j]),
            max(high[i], high[j]) - min(low[i], low[j]),
        )
        if timestamps[i] - timestamps[j] <= tolerance and (is_given or overlap < 0.8 * extent):
            first[i] = j
    return timestamps[first][timestamp]


def average_around_times(frames: Frames, times: np.ndarray, tolerance: float | None) -> Frames:
    """Returns a fast diagnostic at `times`: the mean within 0.5 ms, else the nearest sample within `tolerance`.

    The errors are averaged too, since those of a radiometer are mostly of its calibration.
    """
    assert frames.time is not None
    tolerance = _get_default_tolerance([times]) if tolerance is None else tolerance
    half_window = min(
        tolerance, _AVERAGING_HALF_WINDOW * (units.find_conversion_factor("s", frames.units["time"]) or 0)
    )
    order = np.argsort(frames.time)
    starts = np.searchsorted(frames.time[order], times - half_window)
    stops = np.searchsorted(frames.time[order], times + half_window, side="right")
    nearest = _find_nearest(frames.time, times)
    is_valid = np.any([frames.usable(q) for q in frames.quantities], axis=0)
    points = {field: np.full((len(times), frames.channel_count), np.nan) for field in frames.point_fields}
    for row, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        if abs(frames.time[nearest[row]] - times[row]) <= tolerance:
            samples = order[start:stop] if stop > start else nearest[row : row + 1]
            with np.errstate(invalid="ignore"):
                for field, means in points.items():
                    total = np.sum(getattr(frames, field)[samples], axis=0, where=is_valid[samples])
                    means[row] = total / is_valid[samples].sum(axis=0)
    return frames[nearest].replace(time=times, **points)


def _get_default_tolerance(systems: Sequence[np.ndarray]) -> float:
    distinct = [np.unique(timestamps[np.isfinite(timestamps)]) for timestamps in systems]
    if periods := [np.median(np.diff(timestamps)) for timestamps in distinct if len(timestamps) > 1]:
        return _PERIOD_FRACTION * float(min(periods))
    return _SINGLE_TIME_FRACTION * float(np.abs(np.concatenate(distinct)).max(initial=0))


def _find_nearest(times: np.ndarray, timestamps: np.ndarray) -> np.ndarray:
    order = np.argsort(times, kind="stable")
    after = np.searchsorted(times[order], timestamps).clip(max=len(times) - 1)
    before, after = order[(after - 1).clip(min=0)], order[after]
    return np.where(np.abs(times[after] - timestamps) < np.abs(times[before] - timestamps), after, before)
