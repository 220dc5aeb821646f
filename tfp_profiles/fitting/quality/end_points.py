"""Corrects the two ways in which a frame-wise fit misjudges the points at the ends of its data."""

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.matrices import compute_cholesky, compute_covariance
from tfp_profiles.fitting.quality.posterior_checks import apply_frame_checks, sort_observations
from tfp_profiles.model.quality_checks import MIN_INLIER_WEIGHT, MIN_REDUNDANT_POINTS
from tfp_profiles.saved_model.client import FramePosterior, ModelClient, ObservationBatch, PosteriorWithPrior

# Of the peak: a fit that has fallen below the first has left the plasma, and then must not rise by the second.
_MAX_OUTSIDE_FRACTION, _MAX_RISE_FRACTION = 0.25, 0.01
# A reading persists if an adjacent frame has it within this many errors plus this fraction.
_PERSISTENCE_Z, _PERSISTENCE_FRACTION = 2.0, 0.25
# A frame is refitted if it misses a persistent reading by this many standard deviations.
_REFIT_Z = 1.5
# Of ln(value) in a refit: the structure between adjacent channels, and a channel's gain.
_STRUCTURE_STD, _GAIN_STD = 0.6, 0.05


def find_outside_outliers(
    client: ModelClient, observations: ObservationBatch, fit: FramePosterior
) -> np.ndarray:
    """Returns the [frame, quantity, channel] points outside the plasma toward which the fit rises.

    A rise counts only if the fit itself calls one of those points an outlier.
    """
    result = np.zeros(observations.value.shape, bool)
    if client.link is not Link.LOG:
        return result
    points = sort_observations(observations, client.is_symmetric)
    profile, weight = (
        np.take_along_axis(array, points.order, axis=-1) for array in (fit.predicted, fit.weight)
    )
    is_valid = (points.valid > 0) & np.isfinite(profile)
    is_outlier = is_valid & (weight < MIN_INLIER_WEIGHT) & (points.value > profile)
    inlier_profile = np.where(is_valid & ~is_outlier, profile, 0)
    # The center of mass lies inside the plasma even if the highest point does not.
    mass = np.cumsum(inlier_profile, axis=-1, dtype=float)
    is_right = mass >= mass[..., -1:] / 2
    peak = np.max(
        inlier_profile * (mass > 0.1 * mass[..., -1:]) * (mass < 0.9 * mass[..., -1:]), -1, keepdims=True
    )
    is_selected = np.zeros_like(result)
    for is_half, step in ((is_right, 1), (~is_right, -1))[: 1 if client.is_symmetric else 2]:
        minimum = np.minimum.accumulate(np.where(is_valid & is_half, profile, np.inf)[..., ::step], -1)[
            ..., ::step
        ]
        is_outside = is_valid & (minimum < _MAX_OUTSIDE_FRACTION * peak)
        limit = 1.1 * minimum + _MAX_RISE_FRACTION * peak
        is_high = is_outside & (points.value > limit)
        rises = np.any(is_outside & (profile > limit), -1, keepdims=True) & np.any(
            is_high & is_outlier, -1, keepdims=True
        )
        is_selected |= rises & is_high
    np.put_along_axis(result, points.order, is_selected, axis=-1)
    return result


def refit_persistent_points(
    fit_input: FitInput, observations: ObservationBatch, fit: FramePosterior
) -> FramePosterior:
    """Makes the fit of a frame with few points follow those that it rejected, if adjacent frames confirm them.

    With so few points a frame cannot tell an outlier from structure, but an outlier does not repeat.
    """
    client, value = fit_input.client, observations.value
    is_sparse = np.isfinite(value).sum(axis=-1) < MIN_REDUNDANT_POINTS
    has_failed = (fit.quantity_status == Status.FAILED) & (fit.quality_flags == QualityFlag.POOR_FIT)
    is_candidate = is_sparse & ((fit.quantity_status <= Status.NOVEL) | has_failed)
    if client.link is not Link.LOG or not is_candidate.any():
        return fit
    is_trusted = _find_persistent_points(fit_input, observations) & is_candidate[..., None]
    tolerance = _REFIT_Z * np.hypot(np.nan_to_num(observations.error), _GAIN_STD * value)
    is_rejected = ~(np.abs(value - fit.predicted) < tolerance)
    needs_refit = np.any(is_trusted & is_rejected, axis=-1) | (is_sparse & has_failed)
    if not len(rows := np.flatnonzero(needs_refit.any(axis=1))):
        return fit
    start = client.infer_with_prior(observations[rows], fit_input.options.smoothing, fit.span[rows])
    start = start.replace(quantity_status=fit.quantity_status[rows], quality_flags=fit.quality_flags[rows])
    refit = _solve_with_trusted_points(
        client, observations[rows], start, is_trusted[rows], is_candidate[rows]
    )
    refit = apply_frame_checks(client, observations[rows], refit)
    padding = [(0, 0)] * 3 + [(fit.scale.shape[-1] - refit.scale.shape[-1], 0)]
    refit = refit.replace(scale=np.pad(refit.scale, padding))
    return fit.replace_rows([(rows, refit)])


def _find_persistent_points(fit_input: FitInput, observations: ObservationBatch) -> np.ndarray:
    """Returns the significant points that agree with an adjacent frame's, or lie between the two."""
    is_persistent = np.zeros(observations.value.shape, bool)
    for rows in fit_input.get_shot_rows_by_time():
        value, error = observations.value[rows], np.nan_to_num(observations.error[rows])
        value = np.where(value > 2 * error, value, np.nan)
        padded = np.pad(value, [(1, 1), (0, 0), (0, 0)], constant_values=np.nan)
        before, after = padded[:-2] - value, padded[2:] - value
        tolerance = _PERSISTENCE_Z * error + _PERSISTENCE_FRACTION * value
        is_persistent[rows] = (np.fmin(np.abs(before), np.abs(after)) < tolerance) | (before * after < 0)
    return is_persistent


def _solve_with_trusted_points(
    client: ModelClient,
    observations: ObservationBatch,
    fit: PosteriorWithPrior,
    is_trusted: np.ndarray,
    is_refitted: np.ndarray,
) -> FramePosterior:
    """Solves the [frame, quantity] `is_refitted` again, under a prior with structure at the channel spacing."""
    value, error, knot_count = observations.value, np.nan_to_num(observations.error), fit.mean.shape[-1]
    is_valid = np.isfinite(value)
    with np.errstate(divide="ignore", invalid="ignore"):
        target = np.where(is_trusted, np.log(value), np.nan_to_num(fit.target) * is_valid)
        precision = np.where(
            is_trusted, 1 / ((error / value) ** 2 + _GAIN_STD**2), np.nan_to_num(fit.precision) * is_valid
        )
    index, length = np.arange(knot_count), knot_count / np.maximum(is_valid.sum(axis=-1), 1)
    structure = _STRUCTURE_STD**2 * np.exp(-0.5 * ((index[:, None] - index) / length[..., None, None]) ** 2)
    prior_root = compute_cholesky(
        compute_covariance(fit.prior_scale) + is_refitted[..., None, None] * structure
    )
    basis = client.compute_basis(fit.span, observations.position)
    design = basis[:, None] @ prior_root
    weighted = design.mT * precision[..., None, :]
    root = np.linalg.inv(np.linalg.cholesky(np.eye(knot_count) + weighted @ design)).mT
    deviation = target - fit.prior_mean @ basis.mT
    mean = fit.prior_mean + (prior_root @ root @ (root.mT @ (weighted @ deviation[..., None])))[..., 0]
    # The quantities get separate noise columns, which drops their correlation.
    scale = np.concatenate(
        [(prior_root @ root) * mask[:, None, None] for mask in np.eye(mean.shape[1])], axis=-1
    )
    mean = np.where(is_refitted[..., None], mean, fit.mean)
    predicted = np.where(
        np.isnan(observations.position)[:, None], np.nan, client.evaluate_spline(basis, mean)
    )
    z = np.nan_to_num((value - predicted) / np.hypot(error, _GAIN_STD * predicted))
    flags = np.where(is_refitted, fit.quality_flags & QualityFlag.UNLIKE_ARCHIVE, fit.quality_flags)
    return fit.replace(
        quantity_status=np.where(is_refitted, np.where(flags, Status.NOVEL, Status.OK), fit.quantity_status),
        quality_flags=flags,
        mean=mean,
        scale=scale,
        predicted=predicted,
        precision=precision,
        weight=np.where(is_refitted[..., None], np.minimum(5 / (4 + z**2), 1) * is_valid, fit.weight),
    )
