"""Each channel's residuals from the frame-wise fits of a shot, and their scatter."""

import dataclasses

import numpy as np
from scipy.ndimage import rank_filter

from tfp_profiles.fitting.statistics import MAD_TO_STD

_DEGREES_OF_FREEDOM = 4.0
# The model counts gain errors as noise, so the scatter about a channel's own median can be well below 1.
_MIN_SCATTER = 0.4
# A channel's scatter is shrunk toward the shot's with the weight of this many frames.
_SCATTER_PRIOR_FRAMES = 6
_MAX_RATIO = 30.0
# Corrupted values reach 1e40, which no weight would cancel.
_MAX_RESIDUAL = 100.0
_MAX_RELATIVE_NOISE = 0.4


@dataclasses.dataclass(frozen=True)
class Residuals:
    """Of one quantity.

    Attributes:
        value: [frame, channel], in the spline's link, linearized about the channel's median; 0 if missing.
        precision: [frame, channel], low for a point that is an outlier within its channel; 0 if missing.
        scatter: [channel], about the channel's median, relative to the model's or the other channels'.
    """

    value: np.ndarray
    precision: np.ndarray
    scatter: np.ndarray


def compute_residuals(residual: np.ndarray, noise: np.ndarray, order: np.ndarray, is_log: bool) -> Residuals:
    """
    Args:
        residual, noise: [frame, channel], over the fit if `is_log` and otherwise over its peak; NaN if missing.
        order: the channel indices, sorted by position.
    """
    is_valid = np.isfinite(residual) & np.isfinite(noise) & (noise > 0)
    residual, noise = np.where(is_valid, residual, 0.0), np.where(is_valid, noise, np.inf)
    residual = residual.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
    weight = 1 / (noise**2 + 0.05**2)
    center = compute_weighted_median(residual, weight)
    offset = residual - center
    if is_log:
        has_signal = compute_weighted_median(noise, weight) < _MAX_RELATIVE_NOISE * np.maximum(
            1 + center, 1.0
        )
        gain = np.where(has_signal, (1 + center).clip(1 / _MAX_RATIO, _MAX_RATIO), 1.0)
        center, offset = np.log(gain), (1 + residual) / gain - 1
    z = offset / noise

    count = is_valid.sum(axis=0)
    channel_scatter = MAD_TO_STD * compute_weighted_median(np.abs(z), is_valid * 1.0)
    channel_scatter *= np.sqrt(count / np.maximum(count - 1.5, 0.5))
    shot_scatter = (
        max(float(np.median(channel_scatter[count > 1])), _MIN_SCATTER) if (count > 1).any() else 1.0
    )
    sum_of_squares = count * channel_scatter**2 + _SCATTER_PRIOR_FRAMES * shot_scatter**2
    scatter = np.maximum(np.sqrt(sum_of_squares / (count + _SCATTER_PRIOR_FRAMES)), 0.8 * shot_scatter)
    precision = (
        (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + (z / scatter) ** 2) / (noise * scatter) ** 2
    )
    # Where several neighbors scatter, as in front of a wall, the fit is as likely the cause as they are.
    neighbor_scatter = np.empty_like(scatter)
    neighbor_scatter[order] = rank_filter(scatter[order], rank=-3, size=7, mode="constant", cval=shot_scatter)
    relative_scatter = scatter / np.maximum(neighbor_scatter, max(shot_scatter, 1.0))
    return Residuals(is_valid * (center + offset), precision, relative_scatter)


def compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Reduces the first of two axes."""
    order = np.argsort(values, axis=0)
    cumulative = np.cumsum(np.take_along_axis(weights, order, axis=0), axis=0)
    columns = np.arange(values.shape[1])
    return values[order[np.argmax(cumulative >= cumulative[-1] / 2, axis=0), columns], columns]
