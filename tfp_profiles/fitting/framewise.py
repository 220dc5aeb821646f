"""Fits every frame of a batch: screens the shots, calibrates them, and fits and checks the corrected points."""

import dataclasses

import numpy as np

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit, FrameCalibration
from tfp_profiles.fitting.calibration.carry_over import carry_over_calibrations, combine_calibrations
from tfp_profiles.fitting.calibration.density_scaling import match_interferometer, remove_laser_gains
from tfp_profiles.fitting.calibration.estimation import estimate_calibrations
from tfp_profiles.fitting.calibration.frame_shifts import refine_frame_shifts
from tfp_profiles.fitting.calibration.shot_calibration import ShotCalibration
from tfp_profiles.fitting.calibration.uncertainty import compute_calibration_scale
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.quality.end_points import find_outside_outliers, refit_persistent_points
from tfp_profiles.fitting.quality.frame_quality import FrameQuality
from tfp_profiles.fitting.quality.posterior_checks import infer_checked_posterior
from tfp_profiles.fitting.quality.repeated_points import MergedPoints, merge_repeated_points
from tfp_profiles.fitting.quality.shot_screening import ShotScreening, screen_shots
from tfp_profiles.fitting.shared_knots import compute_shot_ranges, project_onto_shot_knots
from tfp_profiles.saved_model.client import FramePosterior, ObservationBatch


def fit_frames(fit_input: FitInput, share_knots: bool) -> CalibratedFit:
    """With `share_knots`, the frames of a shot are returned on the same knots."""
    options, observations = fit_input.options, fit_input.observations
    span = compute_shot_ranges(fit_input) if share_knots else None
    if options.channel_gains:
        fit = _fit_with_calibration(fit_input, span)
    else:
        posterior = infer_checked_posterior(fit_input.client, observations, options.smoothing, span)
        fit = _assemble_fit(fit_input, observations, posterior, [])
    if options.line_integrals and fit_input.client.quantities == ELECTRON_QUANTITIES:
        fit = match_interferometer(fit_input, fit)
    if share_knots:
        fit = dataclasses.replace(fit, posterior=project_onto_shot_knots(fit_input, fit.posterior))
    return fit


def _fit_with_calibration(fit_input: FitInput, span: np.ndarray | None) -> CalibratedFit:
    merged = merge_repeated_points(fit_input.observations, fit_input.frames.system)
    screening = screen_shots(fit_input, merged.observations if merged else fit_input.observations)
    carried = carry_over_calibrations(fit_input, screening.observations)
    estimated = estimate_calibrations(
        fit_input, _correct_shots(screening.observations, carried), screening.is_clean
    )
    shots = combine_calibrations(carried, estimated)
    observations = _correct_shots(screening.observations, shots)
    observations, posterior, frame_shifts = _fit_and_refine(fit_input, observations, span, shots)
    fit = _assemble_fit(fit_input, observations, posterior, shots)
    fit = dataclasses.replace(
        fit, calibration=fit.calibration.replace(side_shift=fit.calibration.side_shift + frame_shifts)
    )
    fit = fit.replace_quality(_add_shot_flags(fit.quality, screening, shots))
    if shots and fit_input.client.quantities == ELECTRON_QUANTITIES:
        fit = remove_laser_gains(fit_input, fit, screening.is_clean)
    return _expand_repeats(fit, merged) if merged else fit


def _correct_shots(observations: ObservationBatch, shots: list[ShotCalibration]) -> ObservationBatch:
    return observations.replace_rows([(s.rows, s.correct_observations(observations[s.rows])) for s in shots])


def _fit_and_refine(
    fit_input: FitInput, observations: ObservationBatch, span: np.ndarray | None, shots: list[ShotCalibration]
) -> tuple[ObservationBatch, FramePosterior, np.ndarray]:
    """Fits all frames, and again those that need a correction. Returns their final points, fit and side shifts."""
    client, smoothing = fit_input.client, fit_input.options.smoothing
    fit = infer_checked_posterior(client, observations, smoothing, span)
    observations, fit, shifts = refine_frame_shifts(fit_input, observations, fit, shots, span)
    is_masked = find_outside_outliers(client, observations, fit)
    if len(rows := np.flatnonzero(is_masked.any(axis=(1, 2)))):
        observations = observations.replace(value=np.where(is_masked, np.nan, observations.value))
        refit = infer_checked_posterior(
            client, observations[rows], smoothing, None if span is None else span[rows]
        )
        fit = fit.replace_rows([(rows, refit)])
    return observations, refit_persistent_points(fit_input, observations, fit), shifts


def _assemble_fit(
    fit_input: FitInput, observations: ObservationBatch, fit: FramePosterior, shots: list[ShotCalibration]
) -> CalibratedFit:
    calibration_scale = compute_calibration_scale(fit_input, observations, fit, shots)
    return CalibratedFit(
        ShotPosterior(fit.status, fit.span, fit.mean, fit.scale, calibration_scale),
        FrameQuality.from_fit(fit),
        FrameCalibration.from_shots(observations.value.shape, shots),
        observations,
        fit.predicted,
        fit.noise_scale,
        fit.weight,
        fit.precision,
    )


def _add_shot_flags(
    quality: FrameQuality, screening: ShotScreening, shots: list[ShotCalibration]
) -> FrameQuality:
    flags = np.zeros(quality.flags.shape, int)
    for shot in shots:
        flags[shot.rows] = shot.flags
    flags[screening.has_masked_channels] |= QualityFlag.CHANNELS_BLIND.value
    return (
        quality.add_flags(flags)
        .discard_fits(screening.has_dropout[:, None], QualityFlag.CHANNELS_BLIND, Status.FAILED)
        .discard_fits(screening.is_stray_light[:, None], QualityFlag.NO_PLASMA, Status.NO_PLASMA)
    )


def _expand_repeats(fit: CalibratedFit, merged: MergedPoints) -> CalibratedFit:
    """Gives every point of a merged group the group's calibration and weight."""
    names = ("log_gain", "log_gain_std", "offset", "offset_std", "channel_status")
    calibration = fit.calibration.replace(
        **{name: merged.expand_channels(getattr(fit.calibration, name)) for name in names}
    )
    return dataclasses.replace(
        fit, calibration=calibration, weight=merged.weight * merged.expand_channels(fit.weight)
    )
