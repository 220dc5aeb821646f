"""Merges the points that one system measured at one position in one frame, as in a composite of pulses.

They share their gain error, so the fit must count them as one point with a smaller statistical error.
"""

import dataclasses

import numpy as np
import pandas as pd

from tfp_profiles.fitting.statistics import MAD_TO_STD
from tfp_profiles.saved_model.client import ObservationBatch

# Valid points per distinct position. Below it, equal positions are coincidences of rounding.
_MIN_MULTIPLICITY = 1.5
_MEDIAN_EFFICIENCY = 1.25
_DEGREES_OF_FREEDOM = 4.0


@dataclasses.dataclass(frozen=True)
class MergedPoints:
    """
    Attributes:
        observations: each group's median in its first channel, and NaN in the others.
        channel: [frame, 1, channel], the first channel of each point's group.
        weight: [frame, quantity, channel], of each original point within its group.
    """

    observations: ObservationBatch
    channel: np.ndarray
    weight: np.ndarray

    def expand_channels(self, array: np.ndarray) -> np.ndarray:
        """Copies each group's entry of a [frame, quantity, channel] array to all of its points."""
        return np.take_along_axis(array, self.channel, axis=-1)


def merge_repeated_points(observations: ObservationBatch, system: np.ndarray | None) -> MergedPoints | None:
    """Returns None if no frame has repeats."""
    position = np.where(np.isfinite(observations.value).any(axis=1), observations.position, np.nan)
    point_count = np.isfinite(position).sum(axis=1)
    distinct_count = point_count - np.sum(np.diff(np.sort(position, axis=1)) == 0, axis=1)
    rows = np.flatnonzero((point_count >= _MIN_MULTIPLICITY * distinct_count) & (point_count > 0))
    if not len(rows):
        return None
    frame_count, channel_count = position.shape
    channel = np.tile(np.arange(channel_count), (frame_count, 1))
    system_ids = np.zeros(channel_count, int) if system is None else np.unique(system, return_inverse=True)[1]
    keys = [rows.repeat(channel_count), np.tile(system_ids, len(rows)), observations.position[rows].ravel()]
    group_ids = pd.Series(channel[rows].ravel()).groupby(keys, dropna=False).ngroup().to_numpy()

    def reduce_groups(array: np.ndarray, reduction: str) -> np.ndarray:
        return (
            pd.Series(array.ravel()).groupby(group_ids).transform(reduction).to_numpy().reshape(array.shape)
        )

    channel[rows] = reduce_groups(channel[rows], "first")
    value, error = observations.value.copy(), observations.error.copy()
    weight = np.isfinite(value).astype(np.float32)
    for q in range(value.shape[1]):
        measured = value[rows, q]
        median, count = reduce_groups(measured, "median"), np.maximum(reduce_groups(measured, "count"), 1)
        reported = reduce_groups(np.where(np.isnan(measured), np.nan, error[rows, q]), "median")
        std = np.fmax(reported, MAD_TO_STD * reduce_groups(np.abs(measured - median), "median"))
        z = (measured - median) / np.maximum(std, 1e-30)
        weight[rows, q] = np.nan_to_num(
            np.minimum((_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + z**2), 1)
        )
        value[rows, q] = np.where(channel[rows] == np.arange(channel_count), median, np.nan)
        factor = np.minimum(_MEDIAN_EFFICIENCY / np.sqrt(count), 1)
        error[rows, q] = np.where(np.isnan(reported), np.nan, factor * std)
    return MergedPoints(observations.replace(value=value, error=error), channel[:, None], weight)
