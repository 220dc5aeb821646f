"""Corrects the shift between the sides in the frames whose mapping error differs from their shot's."""

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.calibration.shot_calibration import ShotCalibration
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.quality.posterior_checks import infer_checked_posterior
from tfp_profiles.model.quality_checks import MIN_INLIER_WEIGHT
from tfp_profiles.saved_model.client import FramePosterior, ObservationBatch

# As fractions of the spline's range: the prior of a frame's own shift, and the least one that is tried.
_PRIOR_STD, _MIN_SHIFT = 0.03, 0.005
_MIN_CHI_SQUARE = 16.0
# The floor of a point's standard deviation, as fractions of the fit and of its peak.
_RELATIVE_FLOOR, _PEAK_FLOOR = 0.03, 0.003
_MIN_COST_DECREASE = 2.0


def refine_frame_shifts(
    fit_input: FitInput,
    observations: ObservationBatch,
    fit: FramePosterior,
    shots: list[ShotCalibration],
    span: np.ndarray | None,
) -> tuple[ObservationBatch, FramePosterior, np.ndarray]:
    """Returns the corrected points, their fit, and the [frame, 2] further shifts at half radius and at the edge.

    Two shifts are tried: that which the residuals suggest, and none at all, since at a pedestal a wrong shift
    turns one side into outliers and leaves no residual to follow. A frame keeps the one that fits best.
    """
    further_shifts = np.zeros((len(observations), 2))
    trials = _propose_shifts(fit_input, observations, fit, shots)
    if not trials:
        return observations, fit, further_shifts
    rows, shifts, displacement = (np.concatenate(arrays) for arrays in zip(*trials, strict=True))
    moved = observations[rows].replace(position=observations.position[rows] - displacement)
    refit = infer_checked_posterior(
        fit_input.client, moved, fit_input.options.smoothing, None if span is None else span[rows]
    )
    is_reference = _get_reference_mask(fit)[rows]
    decrease = _compute_cost(observations[rows], fit[rows], is_reference) - _compute_cost(
        moved, refit, is_reference
    )
    order = np.argsort(-decrease)
    best = order[np.unique(rows[order], return_index=True)[1]]
    best = best[decrease[best] > _MIN_COST_DECREASE]
    further_shifts[rows[best]] = shifts[best]
    return (
        observations.replace_rows([(rows[best], moved[best])]),
        fit.replace_rows([(rows[best], refit[best])]),
        further_shifts,
    )


def _propose_shifts(
    fit_input: FitInput, observations: ObservationBatch, fit: FramePosterior, shots: list[ShotCalibration]
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Returns groups of rows, each with [row, 2] further shifts and the [row, channel] displacements."""
    is_reference, length, trials = _get_reference_mask(fit), np.diff(fit.span[:, :2]), []
    has_misfit = np.any(is_reference & (fit.scale[..., -1] > 0), axis=(1, 2))
    outlier_count = np.sum(
        is_reference & (fit.weight < MIN_INLIER_WEIGHT) & np.isfinite(observations.value), axis=(1, 2)
    )
    for shot in (shot for shot in shots if shot.geometry.has_side_shift.any()):
        has_shift, rows = shot.geometry.has_side_shift, shot.rows
        shot_shift = shot.shift[: has_shift.sum()]
        is_large = np.abs(shot_shift).max() > _MIN_SHIFT * length[rows, 0]
        rows = rows[has_misfit[rows] | (is_large & (outlier_count[rows] > 0))]
        if not len(rows):
            continue
        patterns = shot.geometry.compute_shift_patterns(fit_input.observations.position[rows])[
            ..., : len(shot_shift)
        ]
        estimate = _regress_shifts(fit_input, observations[rows], fit[rows], patterns)
        for shift in estimate, np.broadcast_to(-shot_shift, estimate.shape):
            if (is_tried := np.abs(shift).max(axis=1) > _MIN_SHIFT * length[rows, 0]).any():
                padded = shift[is_tried] @ np.eye(2)[has_shift]
                trials.append((rows[is_tried], padded, np.matvec(patterns[is_tried], shift[is_tried])))
    return trials


def _regress_shifts(
    fit_input: FitInput, observations: ObservationBatch, fit: FramePosterior, patterns: np.ndarray
) -> np.ndarray:
    """Returns the significant [frame, shift] estimates, and 0 for the others.

    A shift is antisymmetric and the spline is symmetric, so one linear regression of the residuals suffices.
    """
    residual = np.where(_get_reference_mask(fit), observations.value - fit.predicted, np.nan)
    if fit_input.client.link is Link.LOG:
        residual = np.clip(residual / (fit.predicted + 1e-30), -1, 1)
    basis_slope = fit_input.client.compute_design(fit.span, observations.position).slope
    jacobian = -np.nan_to_num((fit.mean - fit.mean[..., :1]) @ basis_slope.mT)[..., None] * patterns[:, None]
    weighted = jacobian.mT * (np.nan_to_num(fit.precision) * np.isfinite(residual))[:, :, None]
    vector = np.sum(weighted @ np.nan_to_num(residual)[..., None], axis=1)
    prior_precision = np.eye(patterns.shape[-1]) / (_PRIOR_STD * np.diff(fit.span[:, :2])[..., None]) ** 2
    shift = np.linalg.solve(np.sum(weighted @ jacobian, axis=1) + prior_precision, vector)
    return shift[..., 0] * (np.sum(shift * vector, axis=1) > _MIN_CHI_SQUARE)


def _get_reference_mask(fit: FramePosterior) -> np.ndarray:
    """Returns [frame, quantity, 1]: the first quantity with a fit, which alone sets a shift."""
    is_fitted = np.isfinite(fit.mean).all(axis=-1, keepdims=True)
    return is_fitted & (np.cumsum(is_fitted, axis=1) == 1)


def _compute_cost(
    observations: ObservationBatch, fit: FramePosterior, is_reference: np.ndarray
) -> np.ndarray:
    """Returns a robust [frame] misfit against the reported errors, which is high for a fit that failed."""
    profile = fit.predicted.astype(float)
    peak = np.fmax.reduce(np.abs(profile), axis=-1, keepdims=True)
    variance = (
        np.nan_to_num(observations.error) ** 2 + (_RELATIVE_FLOOR * profile) ** 2 + (_PEAK_FLOOR * peak) ** 2
    )
    cost = np.nan_to_num(2.5 * np.log1p((observations.value - profile) ** 2 / variance / 4), nan=100.0)
    return np.sum(cost * (is_reference & np.isfinite(observations.value)), axis=(1, 2))
