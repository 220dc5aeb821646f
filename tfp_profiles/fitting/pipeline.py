"""The steps from a batch of whole shots to the variables of one model's result."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.blas_threads import limit_blas_threads
from tfp_profiles.fitting.calibration import interferometer
from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit
from tfp_profiles.fitting.calibration.variables import create_calibration_variables
from tfp_profiles.fitting.derived.variables import compute_derived_variables
from tfp_profiles.fitting.finished_fit import check_finished_fit
from tfp_profiles.fitting.framewise import fit_frames
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.profiles import FittedProfiles
from tfp_profiles.fitting.quality.frame_quality import FrameQuality, add_input_flags
from tfp_profiles.fitting.samples import create_sample_variables
from tfp_profiles.fitting.temporal.resampling import (
    ResampledPosterior,
    create_time_variables,
    resample_posterior,
)
from tfp_profiles.fitting.time_alignment import align_to_times
from tfp_profiles.fitting.variables import Variables, create_curve_variables, create_variables
from tfp_profiles.saved_model.client import Curves, ModelClient


@dataclasses.dataclass(frozen=True)
class BatchResult:
    """
    Attributes:
        quality, profile_variables: a row for each frame of the result.
        time: of those frames, or None if they are the input's.
        measurement_variables: what describes the channels, with a row for each of `measurement_rows`.
        measurement_rows: the input frames whose measurements the result shows.
    """

    quantities: tuple[str, ...]
    quality: FrameQuality
    profile_variables: Variables
    time: np.ndarray | None
    measurement_variables: Variables
    measurement_rows: np.ndarray


@limit_blas_threads()
def fit_batch(
    client: ModelClient,
    frames: Frames,
    grid: np.ndarray,
    options: FitOptions,
    rng: np.random.Generator,
    target_times: np.ndarray | None = None,
) -> BatchResult:
    """Fits whole shots on a [point] or [frame, point] grid.

    Args:
        target_times: for one shot, the times of another diagnostic, to which the profiles are interpolated.
    """
    fit_input = FitInput.from_frames(client, frames, options)
    grid = np.broadcast_to(grid, (len(frames), grid.shape[-1]))
    if target_times is None and is_single_call(client, options):
        return _fit_in_single_call(fit_input, grid)

    calibrated = fit_frames(fit_input, share_knots=options.combines_frames or target_times is not None)
    finished = check_finished_fit(fit_input, calibrated, resample_posterior(fit_input, calibrated))
    resampled, rows = finished.resampled, finished.resampled.source_rows
    quality = add_input_flags(finished.quality, frames, rows)
    if target_times is not None:
        resampled, quality = align_to_times(resampled, quality, target_times)
    has_new_frames = options.resamples_frames or target_times is not None
    profiles = _compute_profiles(fit_input, calibrated, resampled, grid, has_new_frames)
    is_used = np.isfinite(calibrated.observations.value).any(axis=1)
    variables = _create_curve_variables(client, profiles.curves, profiles.units)
    variables |= _create_extrapolation_variable(fit_input, is_used, resampled.source_rows, profiles.grid)
    variables |= create_time_variables(resampled, options)
    if options.derived:
        variables |= compute_derived_variables(profiles)
    if options.samples:
        variables |= create_sample_variables(profiles, rng)
    measurements = _create_channel_variables(fit_input, finished.predicted, finished.weight)
    measurements |= create_calibration_variables(fit_input, calibrated.calibration[rows], profiles.units)
    return BatchResult(
        client.quantities, quality, variables, resampled.time if has_new_frames else None, measurements, rows
    )


def is_single_call(client: ModelClient, options: FitOptions) -> bool:
    """Returns whether `serving_default` gives the whole result."""
    return client.has_quality_checks and not options.needs_posterior


def _fit_in_single_call(fit_input: FitInput, grid: np.ndarray) -> BatchResult:
    client, frames, rows = fit_input.client, fit_input.frames, np.arange(len(grid))
    model_grid, jacobian = fit_input.conversion.convert_grid(grid)
    fit, curves = client.fit_frames(fit_input.observations, model_grid)
    is_used = np.isfinite(fit_input.observations.value).any(axis=1)
    variables = _create_curve_variables(client, curves.scale_gradients(jacobian), frames.units)
    variables |= _create_extrapolation_variable(fit_input, is_used, rows, grid)
    quality = add_input_flags(FrameQuality.from_fit(fit), frames, rows)
    measurements = _create_channel_variables(fit_input, fit.predicted, fit.weight)
    return BatchResult(client.quantities, quality, variables, None, measurements, rows)


def _compute_profiles(
    fit_input: FitInput,
    calibrated: CalibratedFit,
    resampled: ResampledPosterior,
    grid: np.ndarray,
    has_new_frames: bool,
) -> FittedProfiles:
    frames, posterior, units = fit_input.frames, resampled.posterior, dict(fit_input.frames.units)
    if fit_input.options.line_integrals and "ne" in fit_input.client.quantities:
        units["ne"] = interferometer.get_density_unit(frames)[0]
    if has_new_frames:
        frames, grid = frames[resampled.source_rows], grid[resampled.source_rows]
    model_grid, jacobian = fit_input.conversion.convert_grid(grid)
    curves = fit_input.client.compute_curves(
        posterior.mean, posterior.marginal_scale, posterior.span, model_grid
    )
    return FittedProfiles(
        fit_input, calibrated, resampled, frames, grid, curves.scale_gradients(jacobian), units
    )


def _create_curve_variables(client: ModelClient, curves: Curves, units: Mapping[str, str]) -> Variables:
    variables: Variables = {}
    for index, name in enumerate(client.quantities):
        variables |= create_curve_variables(
            name, curves, index, units[name], units["position"], client.link is Link.IDENTITY
        )
    return variables


def _create_extrapolation_variable(
    fit_input: FitInput, is_used: np.ndarray, rows: np.ndarray, grid: np.ndarray
) -> Variables:
    """Marks the points of `grid` beyond the [frame, channel] `is_used` points of the input frames `rows`."""
    position = np.where(is_used, fit_input.frames.position, np.nan)[rows]
    if fit_input.frames.is_flux:
        position, grid = np.abs(position), np.abs(grid)
    is_inside = (grid >= np.fmin.reduce(position, axis=1)[:, None]) & (
        grid <= np.fmax.reduce(position, axis=1)[:, None]
    )
    return create_variables(
        "extrapolated", ("point",), (~is_inside).astype(np.int8), description="1 outside the measured range"
    )


def _create_channel_variables(fit_input: FitInput, predicted: np.ndarray, weight: np.ndarray) -> Variables:
    variables: Variables = {}
    for index, name in enumerate(fit_input.client.quantities):
        variables |= create_variables(
            f"{name}_predicted",
            ("channel",),
            predicted[:, index],
            unit=fit_input.frames.units[name],
            description=f"{name}: expected reading of the channel",
        )
        variables |= create_variables(
            f"{name}_weight",
            ("channel",),
            weight[:, index],
            description=f"{name}: 1 for an inlier, near 0 for an outlier, 0 for a missing point",
        )
    return variables
