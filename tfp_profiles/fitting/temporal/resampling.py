"""Applies the temporal options to each shot of a batch, which determines the frames of the result."""

import dataclasses
from typing import Any

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.status import Status
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.temporal import pooling, smoother
from tfp_profiles.fitting.temporal.principal_components import group_by_fitted_quantities
from tfp_profiles.fitting.variables import Variables, create_variables


@dataclasses.dataclass(frozen=True)
class ResampledPosterior:
    """The frames of the result. The arrays are [frame].

    Attributes:
        source_rows: the input frame whose measurements accompany each result frame.
        effective_frame_count, is_jump: as in SmoothedShot.
        pooled: only with `--pool` or `--events`.
    """

    posterior: ShotPosterior
    source_rows: np.ndarray
    time: np.ndarray
    effective_frame_count: np.ndarray
    is_jump: np.ndarray
    pooled: pooling.PooledFit | None = None


def get_frame_times(frames: Frames, options: FitOptions) -> np.ndarray:
    """Returns the [frame] times, or evenly spaced ones if the frames have none and `options` allow it."""
    if frames.time is not None and np.isfinite(frames.time).any():
        return frames.time
    if options.resamples_frames or options.interferometer is not None:
        raise ProfileError(
            "the frames have no times, which --times, --pool, --events and --interferometer need. "
            "Add them to the file."
        )
    return np.arange(len(frames), dtype=float)


def resample_posterior(fit_input: FitInput, calibrated: CalibratedFit) -> ResampledPosterior:
    """Smooths, pools or interpolates the frames as the options ask. With no such option it changes nothing."""
    frames, options, posterior = fit_input.frames, fit_input.options, calibrated.posterior
    time = get_frame_times(frames, options)
    if not options.combines_frames:
        return _smooth_shots(posterior, time, [])
    selected_rows = [_select_rows(frames, rows, options) for rows in fit_input.shot_rows]
    if not options.resamples_frames:
        return _smooth_shots(posterior, time, selected_rows)
    if options.requested_times is None:
        return _pool_shots(fit_input, calibrated, time, selected_rows)
    parts = []
    for rows, selected in zip(fit_input.shot_rows, selected_rows, strict=True):
        group = next((selected[g] for g in group_by_fitted_quantities(posterior[selected])), selected[:0])
        if len(group) < smoother.MIN_FRAMES:
            parts.append(_create_empty_result(posterior, rows[0], options.requested_times))
        else:
            no_plasma_times = time[selected[posterior.status[selected] == Status.NO_PLASMA]]
            parts.append(_interpolate_shot(posterior, time, group, options.requested_times, no_plasma_times))
    arrays: dict[str, Any] = {
        field.name: np.concatenate([getattr(part, field.name) for part in parts])
        for field in dataclasses.fields(ResampledPosterior)[1:-1]
    }
    return ResampledPosterior(ShotPosterior.concatenate([part.posterior for part in parts]), **arrays)


def create_time_variables(resampled: ResampledPosterior, options: FitOptions) -> Variables:
    variables: Variables = {}
    if options.combines_frames:
        variables |= create_variables(
            "frames_averaged",
            (),
            resampled.effective_frame_count.astype(np.float32),
            description="effective number of frames in the fit",
        )
    if options.smooth_time and not options.resamples_frames:
        is_jump = resampled.is_jump.astype(np.int8)
        variables |= create_variables("jump", (), is_jump, description="1 if a jump precedes the frame")
    return variables


def _select_rows(frames: Frames, rows: np.ndarray, options: FitOptions) -> np.ndarray:
    """Returns the `rows` of one shot that are combined, sorted by time."""
    time = get_frame_times(frames, options)[rows]
    is_selected = np.isfinite(time)
    if options.pool_window:
        is_selected &= (time >= options.pool_window[0]) & (time <= options.pool_window[1])
    if options.event_table:
        events = options.event_table.get_shot_rows(frames, rows)[:, 0]
        is_selected &= pooling.get_phase_mask(time, events, options.phase_range)
    return rows[is_selected][np.argsort(time[is_selected], kind="stable")]


def _smooth_shots(
    posterior: ShotPosterior, time: np.ndarray, shot_rows: list[np.ndarray]
) -> ResampledPosterior:
    is_jump, effective_frame_count = np.zeros(len(time), bool), posterior.is_fitted.any(axis=1).astype(float)
    updates = []
    for group in (rows[g] for rows in shot_rows for g in group_by_fitted_quantities(posterior[rows])):
        if len(group) >= smoother.MIN_FRAMES:
            shot = smoother.smooth_shot(posterior[group], time[group])
            updates.append((group, shot.posterior))
            is_jump[group], effective_frame_count[group] = shot.is_jump, shot.effective_frame_count
    if updates:
        # Smoothing adds a column to the scale.
        padded = posterior.replace(scale=np.pad(posterior.scale, [(0, 0)] * 3 + [(0, 1)]))
        posterior = padded.replace_rows(updates)
    return ResampledPosterior(posterior, np.arange(len(time)), time, effective_frame_count, is_jump)


def _interpolate_shot(
    posterior: ShotPosterior,
    time: np.ndarray,
    rows: np.ndarray,
    times: np.ndarray,
    no_plasma_times: np.ndarray,
) -> ResampledPosterior:
    shot = smoother.smooth_shot(posterior[rows], time[rows])
    interpolated, nearest = smoother.interpolate_shot(shot, times, no_plasma_times)
    frame_count = shot.effective_frame_count[nearest] * interpolated.is_fitted.any(axis=1)
    return ResampledPosterior(interpolated, rows[nearest], times, frame_count, np.zeros(len(times), bool))


def _pool_shots(
    fit_input: FitInput, calibrated: CalibratedFit, time: np.ndarray, selected_rows: list[np.ndarray]
) -> ResampledPosterior:
    is_fitted = calibrated.posterior.is_fitted.any(axis=1)
    pooled_rows = [rows[is_fitted[rows]] for rows in selected_rows]
    pooled = pooling.pool_frames(fit_input, calibrated, pooled_rows)
    mean_time = np.array([time[rows].mean() if len(rows) else np.nan for rows in pooled_rows])
    source_rows = np.array([rows[0] for rows in fit_input.shot_rows])
    for shot, rows in enumerate(pooled_rows):
        if len(rows):
            # The result takes its flags from the source frame, which must therefore have the pooled status.
            is_atypical = calibrated.posterior.status[rows] != pooled.posterior.status[shot]
            source_rows[shot] = rows[np.lexsort([np.abs(time[rows] - mean_time[shot]), is_atypical])[0]]
    frame_count = np.array([len(rows) for rows in pooled_rows])
    return ResampledPosterior(
        pooled.posterior, source_rows, mean_time, frame_count, np.zeros(len(source_rows), bool), pooled
    )


def _create_empty_result(posterior: ShotPosterior, row: int, time: np.ndarray) -> ResampledPosterior:
    source_rows = np.full(len(time), row)
    template = posterior[source_rows]
    empty = template.replace(
        mean=np.full_like(template.mean, np.nan), status=np.full_like(template.status, Status.TOO_FEW_POINTS)
    )
    return ResampledPosterior(empty, source_rows, time, np.zeros(len(time)), np.zeros(len(time), bool))
