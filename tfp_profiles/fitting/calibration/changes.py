"""Finds the times at which the gains change within a shot.

It uses no fit, which would follow a change that a block of channels shares. The ratio of adjacent channels
changes smoothly with position if the plasma changes, and at isolated channels if their gains do.
"""

import dataclasses

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from tfp_profiles.fitting.statistics import compute_quantile
from tfp_profiles.model.sorted_points import get_neighbors
from tfp_profiles.saved_model.client import ObservationBatch

MIN_SEGMENT_FRAMES = 5
_MAX_DEPTH = 2
_MIN_SNR = 5.0
_MAX_RESIDUAL_Z, _NULL_CHI_SQUARE = 3.0, 9.0
# A change of a log ratio counts if it is this significant and this large.
_MIN_CHANGE_Z, _MIN_CHANGE = 5.0, 0.1
# Of the log ratios' trend, and of one ratio in both segments. Beyond them a change may be a displaced gradient,
# or a stuck channel beside a changing plasma.
_MAX_TREND, _MAX_RATIO = 0.15, 0.3
# Changes of single channels split a shot only if this fraction of the channels has one.
_MIN_CHANGED_FRACTION = 0.1
_TREND_WINDOW, _NOISE_WINDOW = (1, 7), (1, 15)
# A ratio's own noise estimate is uncertain, so it counts only beyond this multiple of its neighbors'.
_MAX_NOISE_RATIO = 1.4
_MAX_GAP_RATIO = 2.5
_REFERENCE_RATIO_COUNT = 140


@dataclasses.dataclass(frozen=True)
class Segment:
    """Frames with constant gains.

    Attributes:
        has_changed: [quantity], its gains differ from those of a segment with smoother profiles.
        step: [quantity], the largest such change that a block of channels shares, in ln(value).
    """

    rows: np.ndarray
    has_changed: np.ndarray
    step: np.ndarray


def split_at_gain_changes(
    observations: ObservationBatch, rows: np.ndarray, order: np.ndarray, has_gains: bool
) -> list[Segment]:
    """Returns the segments of one shot. A quantity with offsets, and not `has_gains`, has one.

    Args:
        rows: the frames with plasma, sorted by time.
        order: the valid channels by signed position.
    """
    value, error = observations.value[rows][..., order], np.nan_to_num(observations.error[rows][..., order])
    log_ratio = np.diff(np.log(np.where(value > _MIN_SNR * error, value, np.nan))).astype(np.float32)
    # Across a gap between channels, the plasma alone can change a ratio unlike its neighbors.
    gap = np.diff(compute_quantile(observations.position[rows][:, order]))
    log_ratio[..., gap > _MAX_GAP_RATIO * np.fmax(*get_neighbors(np, gap, (-1, 1)))] = np.nan
    no_step = np.zeros(value.shape[1])
    return _split_segment(log_ratio, Segment(rows, no_step > 0, no_step), _MAX_DEPTH * has_gains)


def _split_segment(log_ratio: np.ndarray, segment: Segment, depth: int) -> list[Segment]:
    """`log_ratio` is [frame, quantity, channel - 1]."""
    if depth == 0 or len(log_ratio) < 2 * MIN_SEGMENT_FRAMES or log_ratio.shape[-1] < _TREND_WINDOW[1]:
        return [segment]
    noise = np.nan_to_num(1.05 * compute_quantile(np.abs(np.diff(log_ratio, axis=0))), nan=1) + 0.005
    noise = np.maximum(noise / _MAX_NOISE_RATIO, median_filter(noise, _NOISE_WINDOW, mode="mirror"))
    medians, change, is_changed = _compare_parts(
        np.split(log_ratio, [_find_best_split(log_ratio, noise)]), noise
    )
    # A change of one or two channels, or a new peak, is undone by the next ratios. That of a block is not.
    neighbors = np.array(get_neighbors(np, change, (-4, -3, -2, -1, 1, 2, 3, 4)))
    is_isolated = np.abs(neighbors).max(axis=0) < 0.6 * np.abs(change)
    is_isolated &= np.abs(neighbors[2:-2].sum(axis=0)) < 0.6 * np.abs(change)
    step = np.max(np.abs(change) * (is_changed & is_isolated), axis=-1)
    has_changed = (step > 0) | (is_changed.sum(axis=-1) > max(_MIN_CHANGED_FRACTION * change.shape[-1], 4))
    if not has_changed.any():
        return [segment]

    # The changed ratios give the exact frame, by their distances from their earlier and later values.
    before, after = (
        np.nansum(np.minimum(((log_ratio - m) / noise)[:, is_changed] ** 2, 25), axis=1) for m in medians
    )
    split = MIN_SEGMENT_FRAMES + int(
        np.cumsum(before - after)[MIN_SEGMENT_FRAMES - 1 : -MIN_SEGMENT_FRAMES].argmin()
    )
    roughness = [np.sum((m - median_filter(m, _TREND_WINDOW)) ** 2 * is_changed, axis=-1) for m in medians]
    segments = []
    for part, is_rougher in (
        (slice(split), roughness[0] > roughness[1]),
        (slice(split, None), roughness[0] <= roughness[1]),
    ):
        has_part_changed = segment.has_changed | (has_changed & is_rougher)
        child = Segment(segment.rows[part], has_part_changed, np.maximum(segment.step, step * is_rougher))
        segments += _split_segment(log_ratio[part], child, depth - 1)
    return segments


def _find_best_split(log_ratio: np.ndarray, noise: np.ndarray) -> int:
    """Returns the frame that maximizes the cumulative sums of the ratios' departures from their trend."""
    median = compute_quantile(log_ratio)
    anomaly = np.nan_to_num(log_ratio - median)
    anomaly = anomaly[..., 2:-2] - (anomaly[..., :-4] + anomaly[..., 4:]) / 2
    is_gentle = median_filter(np.abs(np.nan_to_num(median, nan=1)), _TREND_WINDOW) < 2 * _MAX_TREND
    z = np.clip(anomaly / noise[..., 2:-2], -_MAX_RESIDUAL_Z, _MAX_RESIDUAL_Z)[:, is_gentle[..., 2:-2]]
    count = np.arange(MIN_SEGMENT_FRAMES, len(z) - MIN_SEGMENT_FRAMES + 1)
    cumulative = np.cumsum(z - z.mean(axis=0), axis=0)[count - 1]
    chi_square = cumulative**2 * (1 / count + 1 / (len(z) - count))[:, None]
    return int(count[np.maximum(chi_square - _NULL_CHI_SQUARE, 0).sum(axis=1).argmax()])


def _compare_parts(parts: list[np.ndarray], noise: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the two parts' median ratios, their change less its trend, and where that is significant."""
    counts = np.array([np.isfinite(part).sum(axis=0) for part in parts])
    is_measured = np.all(
        [c >= max(0.7 * len(p), MIN_SEGMENT_FRAMES) for c, p in zip(counts, parts, strict=True)], axis=0
    )
    medians = np.array([np.where(is_measured, compute_quantile(part), 0) for part in parts])
    change = medians[1] - medians[0]
    change -= median_filter(change, _TREND_WINDOW, mode="mirror")
    std = 1.25 * noise * np.sqrt(np.sum(1 / np.maximum(counts, 1), axis=0))
    trend = np.max(
        [np.abs(median_filter(median, _TREND_WINDOW, mode="nearest")) for median in medians], axis=0
    )
    is_ambiguous = ~is_measured | (trend > _MAX_TREND) | (np.abs(medians).min(axis=0) > _MAX_RATIO)
    is_clear = ~maximum_filter1d(is_ambiguous, 5, mode="constant", cval=1)
    # A few outliers can move the median of a short part, but leave its frames scattered.
    spread = np.max(
        [compute_quantile(np.abs(p - m), 0.8) for p, m in zip(parts, medians, strict=True)], axis=0
    )
    is_clear &= spread < np.abs(change)
    # The more ratios there are, the larger the largest one by chance.
    min_z = _MIN_CHANGE_Z + 0.6 * np.log(max(change.size / _REFERENCE_RATIO_COUNT, 1))
    return medians, change, is_clear & (np.abs(change) > np.maximum(min_z * std, _MIN_CHANGE))
