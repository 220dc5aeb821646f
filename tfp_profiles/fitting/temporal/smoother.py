"""Smooths one shot's profiles in time, and interpolates between its frames."""

import dataclasses

import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d

from tfp_profiles.data.status import Status
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.temporal.principal_components import (
    PrincipalComponents,
    compute_principal_components,
)
from tfp_profiles.fitting.temporal.random_walk_smoother import smooth_series

MIN_FRAMES = 2
# Of the typical interval. It separates frames with one time stamp, which may still differ.
_MIN_INTERVAL = 1e-3
# In standard deviations of a frame's own fit: smoothing may move it freely by the first, and not by the second.
_MAX_FREE_SHIFT, _REJECTED_SHIFT = 2.0, 3.5
# The value of a cubic B-spline at a knot, from the three nearest coefficients.
_KNOT_STENCIL = np.array([1, 4, 1]) / 6


@dataclasses.dataclass(frozen=True)
class SmoothedShot:
    """
    Attributes:
        time: [frame].
        step_variance: [component, frame - 1].
        is_jump: [frame], whether a jump precedes the frame.
        effective_frame_count: [frame], the factor by which the noise variance decreased.
    """

    posterior: ShotPosterior
    time: np.ndarray
    components: PrincipalComponents
    step_variance: np.ndarray
    is_jump: np.ndarray
    effective_frame_count: np.ndarray


def smooth_shot(posterior: ShotPosterior, time: np.ndarray) -> SmoothedShot:
    """Smooths at least MIN_FRAMES frames of the kind that `compute_principal_components` takes."""
    intervals = np.diff(time)
    typical_interval = np.quantile(intervals[intervals > 0], 0.75) if intervals.any() else 1.0
    components = compute_principal_components(posterior)
    series = smooth_series(
        components.value, components.noise_variance, np.maximum(intervals / typical_interval, _MIN_INTERVAL)
    )
    value = components.condition_on_neighbors(series.mean, series.variance)
    scale = components.rescale_covariance(series.variance + components.systematic_variance)
    smoothed = posterior.replace(mean=components.reconstruct_mean(value), scale=scale)
    return SmoothedShot(
        limit_shift(posterior, smoothed),
        time,
        components,
        series.step_variance,
        is_jump=np.append(False, series.is_jump),
        effective_frame_count=components.noise_variance.sum(axis=0) / series.variance.sum(axis=0),
    )


def limit_shift(framewise: ShotPosterior, smoothed: ShotPosterior) -> ShotPosterior:
    """Returns `smoothed` with the frame's own mean and variance at the knots where the two disagree.

    A local feature of one frame, such as a small pellet, may be too weak for a jump in any component.
    The scale gains one column.
    """
    stencil = convolve1d(np.eye(framewise.mean.shape[-1], dtype=np.float32), _KNOT_STENCIL, mode="mirror")
    shift, knot_scale = np.nan_to_num(smoothed.mean - framewise.mean), stencil @ framewise.scale
    std = np.nan_to_num(np.sqrt(np.vecdot(knot_scale, knot_scale)))
    z = maximum_filter1d(np.abs(shift @ stencil.T) / np.maximum(std, 1e-30), 3)
    fraction = np.clip((z - _MAX_FREE_SHIFT) / (_REJECTED_SHIFT - _MAX_FREE_SHIFT), 0, 1)
    return smoothed.replace(
        mean=smoothed.mean - fraction * shift,
        scale=np.concatenate([smoothed.scale, (np.sqrt(fraction) * std)[..., None]], axis=-1),
    )


def interpolate_shot(
    shot: SmoothedShot, times: np.ndarray, no_plasma_times: np.ndarray
) -> tuple[ShotPosterior, np.ndarray]:
    """Returns the posterior at `times`, and the index of the frame nearest to each.

    There is no profile outside the frames' time range, or in an interval that holds one of `no_plasma_times`.
    Within a jump the credible interval covers both sides, since the time of the jump is unknown.
    """
    left = np.clip(np.searchsorted(shot.time, times) - 1, 0, len(shot.time) - 2)
    start, stop = shot.time[left], shot.time[left + 1]
    fraction = (times - start) / np.maximum(stop - start, 1e-300).clip(min=np.abs(times - start) / 2)
    # The tolerance makes a frame's own time, after rounding, always give that frame.
    is_at_frame = np.minimum(np.abs(fraction), np.abs(1 - fraction)) < 1e-4
    no_plasma_times = np.sort(no_plasma_times)
    is_in_gap = np.searchsorted(no_plasma_times, stop) > np.searchsorted(no_plasma_times, start, "right")
    has_profile = is_at_frame | ((fraction > 0) & (fraction < 1) & ~is_in_gap)
    fraction = fraction.clip(0, 1)
    nearest = left + (fraction > 0.5)
    posterior, components = shot.posterior[nearest], shot.components
    before, after = shot.posterior.mean[left], shot.posterior.mean[left + 1]
    mean = before + fraction[:, None, None].astype(np.float32) * (after - before)
    bridge_scale = components.build_independent_scale(fraction * (1 - fraction) * shot.step_variance[:, left])
    unfitted_status = np.where(is_in_gap, Status.NO_PLASMA, Status.TOO_FEW_POINTS)
    interpolated = posterior.replace(
        status=np.where(has_profile, posterior.status, unfitted_status),
        mean=np.where(has_profile[:, None, None], mean, np.nan),
        scale=np.concatenate([posterior.scale, bridge_scale], axis=-1),
    )
    return interpolated, nearest
