"""The frame-wise fits of a batch to its calibrated points, with the calibration of each frame."""

import dataclasses
from typing import Self

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.calibration.shot_calibration import ShotCalibration
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.quality.frame_quality import FrameQuality
from tfp_profiles.saved_model.client import FrameArrays, ObservationBatch


@dataclasses.dataclass(frozen=True)
class FrameCalibration(FrameArrays):
    """A channel reads exp(log_gain) * true value + offset. A standard deviation or shift is NaN if not estimated.

    Attributes:
        log_gain, log_gain_std: [frame, quantity, channel], of a positive quantity.
        offset, offset_std: the same shape, of a signed quantity.
        channel_status: the same shape.
        laser_log_gain: [frame], a term of the density's `log_gain`.
        side_shift, side_shift_std: [frame, 2], at half radius and at the edge, in the model's coordinate.
        system_shift, system_shift_std: [frame, channel], in the model's coordinate.
    """

    log_gain: np.ndarray
    log_gain_std: np.ndarray
    offset: np.ndarray
    offset_std: np.ndarray
    channel_status: np.ndarray
    laser_log_gain: np.ndarray
    side_shift: np.ndarray
    side_shift_std: np.ndarray
    system_shift: np.ndarray
    system_shift_std: np.ndarray

    @classmethod
    def from_shots(cls, shape: tuple[int, ...], shots: list[ShotCalibration]) -> Self:
        """`shape` is [frame, quantity, channel]. Frames outside `shots` are uncalibrated."""
        (log_gain, offset), (log_gain_std, offset_std) = np.zeros((2, *shape)), np.full((2, *shape), np.nan)
        status, laser_log_gain = np.zeros(shape, np.int8), np.zeros(shape[0])
        side, side_std = np.full((2, shape[0], 2), np.nan)
        system, system_std = np.full((2, shape[0], shape[2]), np.nan)
        for shot in shots:
            bias, bias_std = (log_gain, log_gain_std) if shot.link is Link.LOG else (offset, offset_std)
            bias[shot.rows], bias_std[shot.rows], status[shot.rows] = shot.bias, shot.bias_std, shot.status
            side[shot.rows], system[shot.rows] = shot.geometry.split_shifts(shot.shift)
            side_std[shot.rows], system_std[shot.rows] = shot.geometry.split_shifts(shot.shift_std)
        return cls(
            log_gain,
            log_gain_std,
            offset,
            offset_std,
            status,
            laser_log_gain,
            side,
            side_std,
            system,
            system_std,
        )


@dataclasses.dataclass(frozen=True)
class CalibratedFit:
    """
    Attributes:
        observations: the points that were fitted: without all gains and offsets, at the corrected positions,
            with repeats merged, and NaN where rejected or blind.
        profile: [frame, quantity, channel], the fit at `observations.position`.
        noise_scale: [frame, quantity, channel], of the likelihood, in the unit of `profile`.
        weight, precision: as in FramePosterior.
    """

    posterior: ShotPosterior
    quality: FrameQuality
    calibration: FrameCalibration
    observations: ObservationBatch
    profile: np.ndarray
    noise_scale: np.ndarray
    weight: np.ndarray
    precision: np.ndarray

    def replace_quality(self, quality: FrameQuality) -> Self:
        """Also removes the fits that `quality` calls unusable."""
        is_usable = quality.is_usable[..., None]
        return dataclasses.replace(
            self,
            quality=quality,
            posterior=quality.mask_posterior(self.posterior),
            profile=np.where(is_usable, self.profile, np.nan),
            weight=self.weight * is_usable,
        )
