"""Interpolates one diagnostic's fits to the times of another."""

import numpy as np

from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.fitting.quality.frame_quality import FrameQuality
from tfp_profiles.fitting.temporal.resampling import ResampledPosterior

# In median intervals between the diagnostic's frames: the longest gap that is interpolated, and the
# distance from a fit within which it is used alone.
_MAX_GAP, _MAX_DISTANCE = 2.5, 0.75
# A neighbor with a smaller weight does not pass on its flags.
_MIN_FLAG_WEIGHT = 0.1


def align_to_times(
    source: ResampledPosterior, quality: FrameQuality, times: np.ndarray
) -> tuple[ResampledPosterior, FrameQuality]:
    """Returns one quantity's fits at `times`. `source` holds one shot, whose frames share their knots.

    The coefficients are interpolated linearly, and the interval allows for a change at any time between the
    two frames. A time with no fit nearby has the status of the frame there, or TOO_FEW_POINTS if there is none.
    """
    interval = _get_median_interval(source.time) or _get_median_interval(times)
    # A diagnostic with one frame at the time of the other's one frame has no interval.
    max_distance = _MAX_DISTANCE * interval + 1e-6 * np.abs(times)
    is_fitted = quality.is_usable[:, 0] & np.isfinite(source.time)
    left, right, weight = _find_neighbors(source.time, is_fitted, times)
    is_bridged = source.time[right] - source.time[left] <= _MAX_GAP * interval
    weight = np.where(is_bridged, weight, weight.round())
    nearest = np.where(weight > 0.5, right, left)
    has_fit = is_fitted[nearest] & (
        (is_bridged & (left != right)) | (np.abs(source.time[nearest] - times) <= max_distance)
    )

    before, after, any_weight = _find_neighbors(source.time, np.isfinite(source.time), times)
    rows = np.where(has_fit, nearest, np.where(any_weight > 0.5, after, before))
    is_near = has_fit | (np.abs(source.time[rows] - times) <= max_distance)
    has_both = has_fit & (np.minimum(weight, 1 - weight) > _MIN_FLAG_WEIGHT)
    aligned = quality[rows].add_flags(has_both[:, None] * (quality.flags[left] | quality.flags[right]))
    aligned = aligned.discard_fits(~is_near[:, None], QualityFlag.TOO_FEW_POINTS, Status.TOO_FEW_POINTS)

    mean, posterior, weight = (
        source.posterior.mean,
        source.posterior[rows],
        weight[:, None, None].astype(np.float32),
    )
    change = mean[right] - mean[left]
    bridge_scale = np.nan_to_num(np.sqrt(weight * (1 - weight)) * change)[..., None]
    posterior = posterior.replace(
        mean=mean[left] + weight * change, scale=np.concatenate([posterior.scale, bridge_scale], axis=-1)
    )
    frame_count = source.effective_frame_count[rows] * has_fit
    is_jump = np.diff(np.cumsum(source.is_jump)[rows], prepend=np.cumsum(source.is_jump)[rows[0]]) > 0
    return ResampledPosterior(aligned.mask_posterior(posterior), rows, times, frame_count, is_jump), aligned


def _get_median_interval(time: np.ndarray) -> float:
    intervals = np.diff(np.unique(time[np.isfinite(time)]))
    return float(np.median(intervals)) if len(intervals) else 0.0


def _find_neighbors(
    time: np.ndarray, is_candidate: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the candidate rows before and after each of `times`, and the weight of the second.

    Beyond the candidates both are the first or the last. With no candidate, both are row 0.
    """
    rows = np.flatnonzero(is_candidate) if is_candidate.any() else np.zeros(1, int)
    rows = rows[np.argsort(time[rows], kind="stable")]
    index = np.nan_to_num(np.interp(times, time[rows], np.arange(len(rows))))
    return rows[np.floor(index).astype(int)], rows[np.ceil(index).astype(int)], index % 1
