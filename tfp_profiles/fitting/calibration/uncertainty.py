"""Propagates the errors that remain after calibration to the spline coefficients."""

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.calibration.shot_calibration import MODE_COUNT, ShotCalibration
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.statistics import compute_quantile
from tfp_profiles.model.quality_checks import project_misfit
from tfp_profiles.model.sorted_points import get_neighbors
from tfp_profiles.saved_model.client import FramePosterior, ObservationBatch

# The significance, in two adjacent channels, of a median residual that widens the interval.
_PERSISTENT_MISFIT_Z = 3.0
# The biases come from a subset of the frames, so more frames do not make a residual more significant.
_MAX_INDEPENDENT_FRAMES = 30
_MAX_LOG_MISFIT = 1.0
# Of the spline's range: a smaller shift adds nothing to the interval.
_MIN_DISPLACEMENT = 0.003
# The columns after those of the modes.
_SYSTEM_COLUMN, _STRUCTURE_COLUMN, COMMON_COLUMN, INTERFEROMETER_COLUMN = range(-4, 0)


def compute_calibration_scale(
    fit_input: FitInput, observations: ObservationBatch, fit: FramePosterior, shots: list[ShotCalibration]
) -> np.ndarray:
    """Returns the `calibration_scale` of ShotPosterior."""
    client = fit_input.client
    column_count = MODE_COUNT - _SYSTEM_COLUMN if shots else 1
    calibration_scale = np.zeros((*fit.mean.shape, column_count), np.float32)
    is_fitted = np.isfinite(fit.mean).all(axis=-1).any(axis=1)
    selected = np.concatenate([shot.rows[is_fitted[shot.rows]] for shot in shots] or [np.zeros(0, int)])
    if not len(selected):
        return calibration_scale
    bases, start = client.compute_basis(fit.span[selected], observations.position[selected]), 0
    mapping_std = _compute_mapping_std(fit_input, observations.position, fit)
    for shot in shots:
        rows = shot.rows[is_fitted[shot.rows]]
        if not len(rows):
            continue
        basis, start = bases[start : start + len(rows)], start + len(rows)
        patterns = np.concatenate([shot.bias_scale, shot.system_std[..., None]], axis=-1).astype(np.float32)
        information = basis.mT[:, None] @ (fit.precision[rows, ..., None] * patterns)
        # The last column is the misfit, which is no part of the response to the points.
        scale = fit.scale[rows, ..., :-1]
        calibration_scale[rows, ..., :_STRUCTURE_COLUMN] = np.nan_to_num(scale @ (scale.mT @ information))
        # The fits did not see this structure, and their response would suppress it.
        valid = np.isfinite(observations.value[rows]).astype(np.float32)
        misfit = _find_persistent_misfit(shot, observations[rows], fit.predicted[rows], fit.noise_scale[rows])
        structure_std = valid * np.sqrt(shot.structure_std**2 + misfit**2 + mapping_std[rows] ** 2)
        calibration_scale[rows, ..., _STRUCTURE_COLUMN] = project_misfit(np, structure_std, valid, basis)
        calibration_scale[rows, ..., COMMON_COLUMN] = shot.common_std[:, None]
    return calibration_scale


def _compute_mapping_std(fit_input: FitInput, position: np.ndarray, fit: FramePosterior) -> np.ndarray:
    """Returns half of what the shifts changed in the spline at each point: the unshifted view may be the right one."""
    original, std = fit_input.observations.position, np.zeros(fit.predicted.shape)
    rows = np.flatnonzero(
        np.any(np.abs(position - original) > _MIN_DISPLACEMENT * np.diff(fit.span[:, :2]), axis=1)
    )
    if len(rows):
        before, after = (
            fit_input.client.compute_basis(fit.span[rows], x[rows]) for x in (original, position)
        )
        std[rows] = np.nan_to_num(np.abs(fit.mean[rows] @ (after - before).mT)) / 2
    return np.minimum(std, _MAX_LOG_MISFIT) if fit_input.client.link is Link.LOG else std


def _find_persistent_misfit(
    shot: ShotCalibration, observations: ObservationBatch, profile: np.ndarray, noise_scale: np.ndarray
) -> np.ndarray:
    """Returns the [quantity, channel] residual of a structure that is too weak to show in a single frame."""
    order, unit = shot.geometry.valid_order, profile if shot.link is Link.LOG else 1.0
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        residual = (observations.value - profile) / unit
        count = np.minimum(np.isfinite(residual).sum(axis=0), _MAX_INDEPENDENT_FRAMES)
        median = np.nan_to_num(compute_quantile(residual))
        z = np.nan_to_num(median * np.sqrt(count) / (1.25 * compute_quantile(noise_scale / unit)))[:, order]
    left, right = (np.sign(z) * neighbor for neighbor in get_neighbors(np, z, (-1, 1)))
    misfit = np.zeros(median.shape)
    misfit[:, order] = np.abs(median[:, order]) * (
        np.minimum(np.abs(z), np.maximum(left, right)) > _PERSISTENT_MISFIT_Z
    )
    return np.minimum(misfit, _MAX_LOG_MISFIT) if shot.link is Link.LOG else misfit
