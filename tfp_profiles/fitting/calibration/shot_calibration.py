"""The calibration of the frames of one shot that have constant gains."""

import dataclasses
import enum
from typing import Self

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.calibration.channel_geometry import ChannelGeometry
from tfp_profiles.saved_model.client import ObservationBatch

MODE_COUNT = 21
"""How many patterns of the biases' error are propagated. A fit hardly follows the finer ones."""


class ChannelStatus(enum.IntEnum):
    OK = 0
    SUSPECT = 1
    """Has a large but constant bias: calibrated and used."""
    REJECTED = 2
    """Cannot be calibrated: excluded."""


@dataclasses.dataclass(frozen=True)
class ShotCalibration:
    """A bias is a log gain or, under the identity link, an offset. Errors are in the unit of the biases.

    Attributes:
        rows: of the frames in their batch.
        bias, bias_std, status: [quantity, channel]. `bias_std` is NaN if not estimated.
        bias_scale: [quantity, channel, mode], the error of the biases that cannot be told from the profile.
        system_std: [quantity, channel], of the bias of the channel's system.
        structure_std: [quantity, channel], of the profile, where it may have been taken for biases.
        common_std: [quantity], of the whole profile, where it is unknown which channels are right.
        flags: [quantity], QualityFlag bits for all the frames.
        shift, shift_std: [shift], in the order of `geometry`.
    """

    rows: np.ndarray
    geometry: ChannelGeometry
    link: Link
    bias: np.ndarray
    bias_std: np.ndarray
    status: np.ndarray
    bias_scale: np.ndarray
    system_std: np.ndarray
    structure_std: np.ndarray
    common_std: np.ndarray
    flags: np.ndarray
    shift: np.ndarray
    shift_std: np.ndarray

    @classmethod
    def create_identity(
        cls, rows: np.ndarray, geometry: ChannelGeometry, link: Link, quantity_count: int
    ) -> Self:
        channel_count, shift_count = geometry.shift_membership.shape
        shape = (quantity_count, channel_count)
        return cls(
            rows,
            geometry,
            link,
            bias=np.zeros(shape),
            bias_std=np.full(shape, np.nan),
            status=np.zeros(shape, np.int8),
            bias_scale=np.zeros((*shape, MODE_COUNT)),
            system_std=np.zeros(shape),
            structure_std=np.zeros(shape),
            common_std=np.zeros(quantity_count),
            flags=np.zeros(quantity_count, int),
            shift=np.zeros(shift_count),
            shift_std=np.full(shift_count, np.nan),
        )

    def correct_observations(self, observations: ObservationBatch, reject: bool = True) -> ObservationBatch:
        """Removes the biases and shifts and, if `reject`, masks the rejected channels."""
        gain, offset = (np.exp(self.bias), 0.0) if self.link is Link.LOG else (1.0, self.bias)
        value = np.where(
            reject & (self.status == ChannelStatus.REJECTED), np.nan, (observations.value - offset) / gain
        )
        position = observations.position
        if len(self.shift):
            position = position - self.geometry.compute_shift_patterns(position) @ self.shift
        return ObservationBatch(position, value, observations.error / gain)
