"""Scores a model's predictive distribution on points that were held out of the fit."""

import dataclasses

import numpy as np
from scipy import stats

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import Link
from tfp_profiles.evaluation import metrics
from tfp_profiles.evaluation.inference import FRAMEWISE_OPTIONS, infer_diagnostics
from tfp_profiles.fitting.fitter import Fitter


@dataclasses.dataclass(frozen=True)
class PredictiveDistribution:
    """A Student-t distribution for each measurement. Arrays are [frame, channel]."""

    location: np.ndarray
    scale: np.ndarray
    degrees_of_freedom: np.ndarray


@dataclasses.dataclass(frozen=True)
class HeldOutScores:
    """[frame, channel] arrays of one quantity, NaN for a point that is not scored.

    Attributes:
        residual: as `compute_relative_residuals` gives it.
        quantile: the predictive CDF at the measured value; uniform if the model is calibrated.
    """

    residual: np.ndarray
    quantile: np.ndarray


def score_held_out_points(frames: Frames, fitter: Fitter, seed: int) -> dict[str, HeldOutScores]:
    """Holds out random channels of each frame, and returns their scores by quantity."""
    observed, held_out = metrics.hold_out_channels(frames, seed)
    scores = {}
    for q, predictive in predict_measurements(observed, fitter).items():
        residual = metrics.compute_relative_residuals(frames, held_out, q, predictive.location)
        is_scored, quantile = np.isfinite(residual), np.full(residual.shape, np.nan)
        z = (getattr(frames, q) - predictive.location)[is_scored] / predictive.scale[is_scored]
        quantile[is_scored] = stats.t.cdf(z, predictive.degrees_of_freedom[is_scored])
        scores[q] = HeldOutScores(residual, quantile)
    return scores


def predict_measurements(observed: Frames, fitter: Fitter) -> dict[str, PredictiveDistribution]:
    """Returns the predictive distribution of every channel, from the valid points of `observed` alone.

    A reported error carries information about its value, so it is held out with the value. The noise scale
    of a masked channel is therefore interpolated from the valid channels of its frame: relative to the fit,
    unless the quantity is signed.
    """
    fit = fitter.fit_on_frame_grids(observed, observed.position, FRAMEWISE_OPTIONS)
    diagnostics = infer_diagnostics(observed, fitter)
    position = np.abs(observed.position) if observed.is_flux else observed.position
    distributions = {}
    for index, q in enumerate(fitter.client.quantities):
        reference = fit[q] if fitter.client.link is Link.LOG else 1.0
        with np.errstate(divide="ignore", invalid="ignore"):
            log_scale = np.log(diagnostics.noise_scale[:, index] / reference)
        noise_scale = reference * np.exp(_interpolate_masked(position, log_scale, observed.usable(q)))
        distributions[q] = PredictiveDistribution(
            fit[q], np.hypot(noise_scale, fit[f"{q}_std"]), diagnostics.noise_df[:, index]
        )
    return distributions


def _interpolate_masked(position: np.ndarray, values: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Interpolates the valid `values` of each frame to all its positions. Arrays are [frame, channel]."""
    interpolated, is_valid = np.full(values.shape, np.nan), is_valid & np.isfinite(values)
    for row, order in enumerate(np.argsort(position, axis=1)):
        if len(columns := order[is_valid[row, order]]):
            interpolated[row] = np.interp(position[row], position[row, columns], values[row, columns])
    return interpolated
