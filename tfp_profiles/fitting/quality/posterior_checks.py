"""Runs the frame-wise checks in NumPy, on fits that the exported graph has not checked."""

import dataclasses

import numpy as np

from tfp_profiles.data.status import Status
from tfp_profiles.fitting.quality.frame_quality import FrameQuality
from tfp_profiles.model.quality_checks import FittedPoints, check_fit, combine_quantities, project_misfit
from tfp_profiles.model.sorted_points import SortedPoints, sort_points
from tfp_profiles.saved_model.client import FramePosterior, ModelClient, ObservationBatch


@dataclasses.dataclass(frozen=True)
class PosteriorCheck:
    """
    Attributes:
        misfit_scale: [frame, quantity, knot, 1], a further column of the posterior's scale.
        repeat_factor: [frame, quantity], as in FitCheck.
    """

    quality: FrameQuality
    misfit_scale: np.ndarray
    repeat_factor: np.ndarray


def infer_checked_posterior(
    client: ModelClient, observations: ObservationBatch, smoothing: float, span: np.ndarray | None
) -> FramePosterior:
    """Returns the frame-wise posterior with its flags and widened intervals, for a model of any format."""
    fit = client.infer_posterior(observations, smoothing, span)
    return fit if client.has_quality_checks else apply_frame_checks(client, observations, fit)


def apply_frame_checks(
    client: ModelClient, observations: ObservationBatch, fit: FramePosterior
) -> FramePosterior:
    """Adds to an unchecked `fit` what a checking graph adds. The scale gains a column."""
    quality = FrameQuality.from_fit(fit)
    check = check_profiles(
        client, observations, quality, fit.span, fit.predicted, fit.weight, fit.noise_scale
    )
    quality, is_usable = check.quality, check.quality.is_usable[..., None]
    return fit.replace(
        status=combine_quantities(np, quality.status, quality.flags)[0],
        quantity_status=quality.status,
        quality_flags=quality.flags,
        chi_square=quality.chi_square,
        mean=np.where(is_usable, fit.mean, np.nan),
        scale=np.concatenate([fit.scale * check.repeat_factor[..., None, None], check.misfit_scale], axis=-1),
        predicted=np.where(is_usable, fit.predicted, np.nan),
        weight=fit.weight * is_usable,
    )


def check_profiles(
    client: ModelClient,
    observations: ObservationBatch,
    quality: FrameQuality,
    span: np.ndarray,
    profile: np.ndarray,
    weight: np.ndarray,
    noise_scale: np.ndarray,
) -> PosteriorCheck:
    """Checks the [frame, quantity, channel] `profile` of the usable fits, and adds the outcome to `quality`."""
    arrays = map(_convert_for_checks, (observations.value, observations.error, profile, weight, noise_scale))
    points = sort_observations(observations, client.is_symmetric)
    with np.errstate(over="ignore", invalid="ignore"):
        check = check_fit(np, FittedPoints(*arrays), points, client.quantities, client.is_symmetric)
    quality = quality.add_flags(check.flags, np.maximum(check.status, Status.NOVEL))
    misfit_std = np.where(quality.is_usable[..., None], np.nan_to_num(check.misfit_std), 0)
    misfit_scale = np.zeros((*profile.shape[:2], client.architecture.knot_count, 1), np.float32)
    if len(rows := np.flatnonzero(misfit_std.any(axis=(1, 2)))):
        basis = client.compute_basis(span[rows], observations.position[rows])
        valid = np.isfinite(observations.value[rows])
        misfit_scale[rows, ..., 0] = project_misfit(np, misfit_std[rows].astype(float), valid, basis)
    return PosteriorCheck(
        quality.replace(chi_square=check.chi_square), misfit_scale, check.repeat_factor.astype(np.float32)
    )


def sort_observations(observations: ObservationBatch, is_symmetric: bool) -> SortedPoints:
    is_valid = np.isfinite(observations.value)
    arrays = observations.position, observations.value, np.where(is_valid, observations.error, 0)
    position, value, error = map(_convert_for_checks, arrays)
    return sort_points(np, position, value, error, is_valid, is_symmetric)


def _convert_for_checks(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = array.astype(np.float32)
    return np.where(np.isfinite(array), array, 0)
