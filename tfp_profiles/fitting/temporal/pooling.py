"""One fit to the points of selected frames: a time window, or a phase of a cycle such as that of ELMs."""

import dataclasses

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.data.status import Status
from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.temporal.points import CalibratedPoints
from tfp_profiles.fitting.temporal.principal_components import (
    compute_principal_components,
    group_by_fitted_quantities,
)
from tfp_profiles.saved_model.client import ModelClient, ObservationBatch

# A model is trained on frames of some hundred points, so the pooled points are averaged in narrow bins.
_MIN_BIN_COUNT = 160
_DEGREES_OF_FREEDOM = 4.0
_REWEIGHTING_COUNT = 3
# Added to the relative noise in the weights, so that the brightest frames do not dominate the mean.
_RELATIVE_NOISE_FLOOR = 0.02
_PROJECTION_POINT_COUNT = 400


@dataclasses.dataclass(frozen=True)
class PooledFit:
    """One frame for each shot.

    Attributes:
        points: the bins.
        variation_scale: [frame, quantity, knot, noise], the error of the mean that comes from the plasma's
            variation between the frames. It is also part of `posterior.scale`.
    """

    posterior: ShotPosterior
    points: CalibratedPoints
    variation_scale: np.ndarray


def get_phase_mask(time: np.ndarray, events: np.ndarray, phase: tuple[float, float]) -> np.ndarray:
    """Returns which times lie in the `phase` range of a cycle, which is 0 at one event and 1 at the next."""
    events = np.unique(events)
    if len(events) < 2:
        return np.zeros(len(time), bool)
    cycles = np.interp(time, events, np.arange(len(events)), left=np.nan, right=np.nan)
    return (cycles % 1 >= phase[0]) & (cycles % 1 <= phase[1])


def pool_frames(fit_input: FitInput, calibrated: CalibratedFit, shot_rows: list[np.ndarray]) -> PooledFit:
    """Fits the points of each of `shot_rows` as one frame. The rows are fitted frames, and may be none."""
    client, framewise = fit_input.client, calibrated.posterior
    points = CalibratedPoints.from_fit(calibrated)
    bins = CalibratedPoints.concatenate(
        [average_in_bins(points[rows], calibrated.profile[rows], client.link) for rows in shot_rows]
    )
    shot_span = framewise.span[[rows[0] if len(rows) else 0 for rows in shot_rows]]
    # The pooled points may resolve more than any frame did, so the model places the knots again.
    span = np.where(np.arange(shot_span.shape[1]) < 2, shot_span, np.nan)
    observations = ObservationBatch(bins.position, bins.value, bins.error)
    fit = client.infer_posterior(observations, fit_input.options.smoothing, span)

    projection = _build_projection(client, shot_span, fit.span)[:, None]
    variation_scale = projection @ np.stack([_estimate_variation(framewise[rows]) for rows in shot_rows])
    calibration_scale = projection @ np.stack(
        [_average_calibration_scale(framewise[rows]) for rows in shot_rows]
    )
    status = [np.sort(framewise.status[rows])[len(rows) // 2] if len(rows) else 0 for rows in shot_rows]
    posterior = ShotPosterior(
        np.where(fit.status > Status.NOVEL, fit.status, status),
        fit.span,
        fit.mean,
        np.concatenate([fit.scale, variation_scale], axis=-1),
        calibration_scale,
    )
    return PooledFit(posterior, bins.replace(noise_scale=fit.noise_scale, weight=fit.weight), variation_scale)


def average_in_bins(points: CalibratedPoints, profile: np.ndarray, link: Link) -> CalibratedPoints:
    """Returns one frame of robust means over bins of equal point count. Equal positions share a bin.

    Each point is split into its frame's fit `profile` and a residual. Only the residual is reweighted, so a
    frame is not an outlier for having another plasma. A positive quantity is averaged in the logarithm.
    """
    bin_count = max(_MIN_BIN_COUNT, points.position.shape[1])
    is_used = np.isfinite(points.value).any(axis=1)
    position = points.position[is_used]
    bin_index = np.searchsorted(np.sort(position), position) * bin_count // max(len(position), 1)

    def sum_bins(array: np.ndarray) -> np.ndarray:
        """Sums [point, column] to [bin, column]."""
        sums = np.zeros((bin_count, array.shape[1]))
        np.add.at(sums, bin_index, array)
        return sums

    def average_bins(array: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return sum_bins(np.where(weight > 0, weight * array, 0)) / sum_bins(weight)

    value, error, noise, weight, log_gain_std, profile = (
        array.swapaxes(1, 2)[is_used].astype(float)
        for array in (
            points.value,
            points.error,
            points.noise_scale,
            points.weight,
            points.log_gain_std,
            profile,
        )
    )
    with np.errstate(all="ignore"):
        if link is Link.LOG:
            level, residual = np.log(profile), value / profile - 1
            error, noise = error / profile, noise / profile
            precision = 1 / (noise**2 + _RELATIVE_NOISE_FLOOR**2)
        else:
            level, residual, precision = profile, value - profile, noise**-2
        is_valid = np.isfinite(level + residual + precision)
        precision = np.where(is_valid, precision, 0)
        weight = precision * np.maximum(weight, 1e-6)
        for _ in range(_REWEIGHTING_COUNT):
            z = (residual - average_bins(residual, weight)[bin_index]) / noise
            weight = np.where(is_valid, precision / (1 + z**2 / _DEGREES_OF_FREEDOM), 0)
        mean_level, mean_residual = average_bins(level, weight), average_bins(residual, weight)
        error = np.sqrt(average_bins(weight * error**2, weight) / sum_bins(weight))
        if link is Link.LOG:
            mean, error = np.exp(mean_level) * (1 + mean_residual), np.exp(mean_level) * error
        else:
            mean = mean_level + mean_residual
        uniform = np.ones((len(position), 1))
        return CalibratedPoints(
            average_bins(position[:, None], uniform).T,
            mean.T[None],
            error.T[None],
            error.T[None],
            np.isfinite(mean).T[None].astype(float),
            np.nan_to_num(average_bins(log_gain_std, weight)).T[None],
            np.nan_to_num(average_bins(points.position_scale[is_used], uniform))[None],
        )


def _estimate_variation(posterior: ShotPosterior) -> np.ndarray:
    """Returns a [quantity, knot, noise] scale of the mean's error from the frames' scatter beyond noise."""
    quantity_count, knot_count = posterior.mean.shape[1:]
    groups = group_by_fitted_quantities(posterior)
    if not groups or len(groups[0]) < 2:
        return np.zeros((quantity_count, knot_count, quantity_count * knot_count), np.float32)
    components = compute_principal_components(posterior[groups[0]])
    excess = np.var(components.value, axis=1, ddof=1) - components.noise_variance.mean(axis=1)
    return components.build_independent_scale(np.maximum(excess, 0)[:, None] / len(groups[0]))[0]


def _average_calibration_scale(posterior: ShotPosterior) -> np.ndarray:
    is_fitted = posterior.is_fitted[..., None, None]
    total = np.where(is_fitted, posterior.calibration_scale, 0).sum(axis=0)
    return total / np.maximum(is_fitted.sum(axis=0), 1).astype(np.float32)


def _build_projection(client: ModelClient, source_span: np.ndarray, target_span: np.ndarray) -> np.ndarray:
    """Returns the [frame, target knot, source knot] least-squares map between two bases on one range."""
    grid = np.linspace(target_span[:, 0], target_span[:, 1], _PROJECTION_POINT_COUNT, axis=1)
    source, target = (client.compute_design(span, grid).value for span in (source_span, target_span))
    return np.linalg.pinv(target, rtol=1e-4) @ source
