"""Estimates each shot's channel biases and position shifts, from fits to a subset of its frames."""

import dataclasses
from typing import Any

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.data.status import QualityFlag
from tfp_profiles.fitting.calibration.changes import MIN_SEGMENT_FRAMES, Segment, split_at_gain_changes
from tfp_profiles.fitting.calibration.channel_geometry import ChannelGeometry, build_channel_geometry
from tfp_profiles.fitting.calibration.channel_means import (
    ChannelMeans,
    compute_channel_means,
    get_range_length,
)
from tfp_profiles.fitting.calibration.gains import BiasPosterior, solve_biases
from tfp_profiles.fitting.calibration.residuals import compute_weighted_median
from tfp_profiles.fitting.calibration.shot_calibration import ChannelStatus, ShotCalibration
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.model.sorted_points import get_neighbors
from tfp_profiles.saved_model.client import Design, ObservationBatch, PosteriorWithPrior

# With fewer channels, a profile can take any shape that the biases could.
_MIN_CHANNELS = 8
_MIN_SUBSET_SIZE, _MAX_SUBSET_SIZE = 10, 48
_MAX_ITERATIONS = 4
# As fractions of the spline's range: the prior of a shift, and the step after which the fits are repeated.
_SHIFT_PRIOR_STD, _RELINEARIZATION_STEP = 0.04, 0.008
_SUSPECT_BIAS, _REJECTION_BIAS, _REJECTION_SCATTER = np.log(1.25), np.log(3.0), 3.0
_NEIGHBOR_SCATTER = 1.7
_MAX_FAULTY_FRACTION = 0.4
# An asymmetry widens the interval if it is this significant, and sets a flag if each side is also this far off.
_ASYMMETRY_Z, _FLAG_ASYMMETRY = 3.0, 0.09


def estimate_calibrations(
    fit_input: FitInput, observations: ObservationBatch, is_clean: np.ndarray
) -> list[ShotCalibration]:
    """Returns the calibration of each segment with enough frames that are [frame] `is_clean`.

    All segments share the calls to the model.
    """
    client, shots, subsets, segments = fit_input.client, [], [], []
    for shot_rows in fit_input.get_shot_rows_by_time():
        for rows, geometry, segment in _split_shot(fit_input, observations, shot_rows, is_clean):
            shots.append(ShotCalibration.create_identity(rows, geometry, client.link, len(client.quantities)))
            subsets.append(observations[_select_subset(segment.rows)])
            segments.append(segment)
    active = list(range(len(shots)))
    for _ in range(_MAX_ITERATIONS):
        if not active:
            break
        parts = [shots[i].correct_observations(subsets[i], reject=False) for i in active]
        joined = ObservationBatch.concatenate(parts)
        fit = client.infer_with_prior(joined, fit_input.options.smoothing)
        design = client.compute_design(fit.span, joined.position)
        unconverged = []
        for i, part, stop in zip(active, parts, np.cumsum([len(part) for part in parts]), strict=True):
            part_rows, previous = slice(stop - len(part), stop), shots[i]
            shots[i] = _update_calibration(previous, part, fit[part_rows], design[part_rows])
            if np.any(
                np.abs(shots[i].shift - previous.shift)
                > _RELINEARIZATION_STEP * get_range_length(fit[part_rows])
            ):
                unconverged.append(i)
        active = unconverged
    return [
        dataclasses.replace(
            shot,
            flags=shot.flags | segment.has_changed * QualityFlag.CALIBRATION_CHANGED,
            common_std=np.maximum(shot.common_std, segment.step / 2),
        )
        for shot, segment in zip(shots, segments, strict=True)
    ]


def has_sufficient_snr(observations: ObservationBatch) -> np.ndarray:
    """Returns which frames have at least 40% as many channels with SNR above 2 as the best frames do."""
    is_valid = np.isfinite(observations.value).any(axis=1)
    counts = np.sum(is_valid & ~np.any(np.abs(observations.value) / 2 <= observations.error, axis=1), axis=1)
    return counts >= max(0.4 * np.quantile(counts, 0.95), 1)


def build_shot_geometry(fit_input: FitInput, observations: ObservationBatch) -> ChannelGeometry:
    """Uses the median position of each channel's valid points."""
    is_valid = np.isfinite(observations.value).any(axis=1)
    position = np.where(
        is_valid.any(axis=0), compute_weighted_median(observations.position, is_valid * 1.0), np.nan
    )
    return build_channel_geometry(position, fit_input.frames.system, fit_input.frames.coordinate)


def _split_shot(
    fit_input: FitInput, observations: ObservationBatch, shot_rows: np.ndarray, is_clean: np.ndarray
) -> list[tuple[np.ndarray, ChannelGeometry, Segment]]:
    """Returns all rows of each segment, the shot's geometry, and the segment's rows that inform its biases."""
    is_informative = is_clean[shot_rows]
    if is_informative.sum() >= MIN_SEGMENT_FRAMES:
        is_informative[is_informative] = has_sufficient_snr(observations[shot_rows[is_informative]])
    rows = shot_rows[is_informative]
    if (
        len(rows) < MIN_SEGMENT_FRAMES
        or np.isfinite(observations.value[rows]).any(axis=(0, 1)).sum() < _MIN_CHANNELS
    ):
        return []
    geometry = build_shot_geometry(fit_input, observations[_select_subset(rows)])
    segments = split_at_gain_changes(
        observations, rows, geometry.signed_order, fit_input.client.link is Link.LOG
    )
    starts = np.flatnonzero(np.isin(shot_rows, [segment.rows[0] for segment in segments[1:]]))
    return [
        (part, geometry, segment) for part, segment in zip(np.split(shot_rows, starts), segments, strict=True)
    ]


def _update_calibration(
    previous: ShotCalibration, observations: ObservationBatch, fit: PosteriorWithPrior, design: Design
) -> ShotCalibration:
    """Returns the next iterate, from the `fit` to the `observations` that `previous` has corrected."""
    is_fitted = np.isfinite(fit.mean).all(axis=-1)
    indices = np.flatnonzero(is_fitted.sum(axis=0) >= MIN_SEGMENT_FRAMES)
    if not len(indices):
        return previous
    means = [compute_channel_means(previous, observations, fit, design, q) for q in indices.tolist()]
    shift_prior_std = _SHIFT_PRIOR_STD * get_range_length(fit)
    # The density need not be equal on the two sides of a surface, so where Te is measured it sets the shifts.
    means[1:] = [part.decouple_shifts(shift_prior_std) for part in means[1:]]
    posteriors, shift, shift_std = solve_biases(means, previous.geometry, shift_prior_std)
    fields: dict[str, Any] = {}
    for q, posterior, quantity_means in zip(indices, posteriors, means, strict=True):
        update = _interpret_posterior(posterior, quantity_means, previous.geometry)
        if not _is_plausible(posterior, update["status"], previous.geometry):
            continue
        for name, value in update.items():
            fields.setdefault(name, getattr(previous, name).copy())[q] = value
    return dataclasses.replace(previous, shift=shift, shift_std=shift_std, **fields)


def _interpret_posterior(
    posterior: BiasPosterior, means: ChannelMeans, geometry: ChannelGeometry
) -> dict[str, Any]:
    """Returns one quantity's fields of ShotCalibration."""
    own_bias, unit = posterior.bias - posterior.system_bias, means.unit
    is_suspect = posterior.is_outlier & (np.abs(own_bias) > np.maximum(_SUSPECT_BIAS, 3 * posterior.std))
    # Adjacent channels scatter together if the fits follow a narrow structure in only some of the frames.
    is_structure, order = posterior.is_structure.copy(), geometry.valid_order
    is_structure[order] |= np.maximum(*get_neighbors(np, means.scatter[order], (-1, 1))) > _NEIGHBOR_SCATTER
    is_erratic = (means.scatter > _REJECTION_SCATTER) & ~is_structure
    is_rejected = (is_suspect & (np.abs(own_bias) > _REJECTION_BIAS)) | is_erratic
    # The other biases are shrunk toward zero.
    is_measured = ~posterior.is_outlier & (means.variance < posterior.inlier_std**2 / 8)
    asymmetry = _estimate_asymmetry(own_bias, is_measured, geometry)
    system_bias = np.abs(posterior.system_bias).max()
    return {
        "bias": unit * posterior.bias,
        "bias_std": unit * posterior.std,
        "status": np.where(is_rejected, ChannelStatus.REJECTED, is_suspect),
        "bias_scale": unit * posterior.scale,
        "system_std": unit * posterior.system_std,
        "structure_std": unit * np.hypot(posterior.structure_std, asymmetry / 2),
        # The largest system is the reference only by convention.
        "common_std": unit * system_bias / 2,
        "flags": (asymmetry.max() > _FLAG_ASYMMETRY) * QualityFlag.SIDES_DISAGREE.value
        | (system_bias > _SUSPECT_BIAS) * QualityFlag.SYSTEMS_DISAGREE.value,
    }


def _is_plausible(posterior: BiasPosterior, status: np.ndarray, geometry: ChannelGeometry) -> bool:
    """A calibration that would condemn most channels says more about the fits than about the channels."""
    bias, status = posterior.bias[geometry.valid_order], status[geometry.valid_order]
    is_faulty = (status == ChannelStatus.REJECTED) | ~(np.abs(bias) < _REJECTION_BIAS)
    return bool(np.isfinite(bias).all() and is_faulty.mean() < _MAX_FAULTY_FRACTION)


def _estimate_asymmetry(bias: np.ndarray, is_measured: np.ndarray, geometry: ChannelGeometry) -> np.ndarray:
    """Returns the [channel] magnitude of the smooth antisymmetric part of `bias`, if it is significant.

    The biases bring the two sides together, but such a pattern is plasma or mapping error, not calibration.
    """
    design = geometry.asymmetry_patterns[is_measured]
    if np.count_nonzero(design[:, 0]) < _MIN_CHANNELS:
        return np.zeros(len(bias))
    coefficients = np.linalg.lstsq(design, bias[is_measured])[0]
    fitted = design @ coefficients
    variance = np.var(bias[is_measured] - fitted) * len(design) / (len(design) - design.shape[1])
    chi_square = np.sum(fitted**2) / (variance + 1e-12) - design.shape[1]
    return np.abs(geometry.asymmetry_patterns @ coefficients) * (chi_square > _ASYMMETRY_Z**2)


def _select_subset(rows: np.ndarray) -> np.ndarray:
    """Selects half of `rows`, within bounds. A golden-ratio sequence aliases with no laser cycle."""
    count = min(max(len(rows) // 2, _MIN_SUBSET_SIZE), _MAX_SUBSET_SIZE)
    return rows[np.sort(np.argsort(np.arange(len(rows)) * (np.sqrt(5) - 1) / 2 % 1)[:count])]
