"""The calibrated points behind each frame of a result, with their statistical and systematic errors."""

import dataclasses
from typing import Self

import numpy as np

from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit
from tfp_profiles.saved_model.client import FrameArrays


@dataclasses.dataclass(frozen=True)
class CalibratedPoints(FrameArrays):
    """Positions are in the model's coordinate. A point is valid exactly if its value is not NaN.

    Attributes:
        position: [frame, channel].
        value, noise_scale, weight: [frame, quantity, channel], as in CalibratedFit.
        error: [frame, quantity, channel], as reported, or else `noise_scale`.
        log_gain_std: [frame, quantity, channel]; 0 where no gain was estimated.
        position_scale: [frame, channel, noise], a square root of the covariance of the mapping errors, as
            distances from the axis.
    """

    position: np.ndarray
    value: np.ndarray
    error: np.ndarray
    noise_scale: np.ndarray
    weight: np.ndarray
    log_gain_std: np.ndarray
    position_scale: np.ndarray

    @classmethod
    def from_fit(cls, fit: CalibratedFit) -> Self:
        calibration, position = fit.calibration, fit.observations.position
        # The shift at the edge if it was estimated, else that at half radius.
        side_shift, side_shift_std = (
            np.where(np.isnan(pair[:, 1:]), pair[:, :1], pair[:, 1:])
            for pair in (calibration.side_shift, calibration.side_shift_std)
        )
        # The data do not say which of two shifted views was mapped correctly: half the shift is uncertain.
        position_errors = np.broadcast_arrays(
            side_shift / 2,
            np.sign(position) * side_shift_std / 2,
            np.hypot(calibration.system_shift / 2, calibration.system_shift_std),
        )
        return cls(
            position,
            np.where(np.isfinite(fit.profile), fit.observations.value, np.nan),
            np.where(np.isnan(fit.observations.error), fit.noise_scale, fit.observations.error),
            fit.noise_scale,
            fit.weight,
            np.nan_to_num(calibration.log_gain_std),
            np.nan_to_num(np.stack(position_errors, axis=-1)),
        )
