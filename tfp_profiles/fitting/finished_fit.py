"""Checks the fit that the temporal options have produced, and predicts each channel's reading from it."""

import dataclasses

import numpy as np

from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.quality.frame_quality import FrameQuality
from tfp_profiles.fitting.quality.posterior_checks import check_profiles
from tfp_profiles.fitting.temporal.resampling import ResampledPosterior


@dataclasses.dataclass(frozen=True)
class FinishedFit:
    """One row for each frame of the result.

    Attributes:
        predicted, weight: [frame, quantity, channel]. `predicted` includes the channel's gain or offset.
    """

    resampled: ResampledPosterior
    quality: FrameQuality
    predicted: np.ndarray
    weight: np.ndarray


def check_finished_fit(
    fit_input: FitInput, calibrated: CalibratedFit, resampled: ResampledPosterior
) -> FinishedFit:
    """A smoothed frame is checked against its own points again. A new frame has the flags of its source."""
    client, options, posterior = fit_input.client, fit_input.options, resampled.posterior
    rows = resampled.source_rows if options.resamples_frames else slice(None)
    quality, profile, weight = calibrated.quality[rows], calibrated.profile[rows], calibrated.weight[rows]
    if options.combines_frames:
        observations = calibrated.observations[rows]
        profile = client.evaluate_spline(
            client.compute_basis(posterior.span, observations.position), posterior.mean
        )
        profile = np.where(np.isnan(observations.position)[:, None], np.nan, profile)
        if options.resamples_frames:
            quality = _restate_quality(quality, posterior)
        else:
            check = check_profiles(
                client, observations, quality, posterior.span, profile, weight, calibrated.noise_scale
            )
            quality = check.quality
            posterior = posterior.replace(
                scale=np.concatenate([posterior.scale, check.misfit_scale], axis=-1)
            )
        resampled = dataclasses.replace(resampled, posterior=quality.mask_posterior(posterior))
        profile, weight = (
            np.where(quality.is_usable[..., None], profile, np.nan),
            weight * quality.is_usable[..., None],
        )
    with np.errstate(over="ignore"):
        predicted = (
            profile * np.exp(calibrated.calibration.log_gain[rows]) + calibrated.calibration.offset[rows]
        )
        return FinishedFit(resampled, quality, predicted.astype(np.float32), weight.astype(np.float32))


def _restate_quality(source: FrameQuality, posterior: ShotPosterior) -> FrameQuality:
    """Returns the quality of new frames, from that of their source frames and their own status."""
    status = posterior.status[:, None]
    is_newly_flagged = (status == Status.NOVEL) & ~source.flags.any(
        axis=1, where=source.is_usable, keepdims=True
    )
    quality = source.add_flags(is_newly_flagged * QualityFlag.POOR_FIT.value)
    is_lost = ~posterior.is_fitted & (quality.is_usable | (status == Status.TOO_FEW_POINTS))
    quality = quality.discard_fits(status == Status.NO_PLASMA, QualityFlag.NO_PLASMA, Status.NO_PLASMA)
    quality = quality.discard_fits(is_lost & (status == Status.FAILED), QualityFlag.POOR_FIT, Status.FAILED)
    is_missing = is_lost & (status != Status.FAILED) & (status != Status.NO_PLASMA)
    return quality.discard_fits(is_missing, QualityFlag.TOO_FEW_POINTS, Status.TOO_FEW_POINTS)
