"""The posterior of the spline coefficients, which the steps of a whole-shot fit pass on."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from tfp_profiles.saved_model.client import FrameArrays


@dataclasses.dataclass(frozen=True)
class ShotPosterior(FrameArrays):
    """coefficients = mean + scale @ frame noise + calibration_scale @ shot noise, for unit Gaussian noise.

    Attributes:
        status: [frame].
        span: [frame, span].
        mean: [frame, quantity, knot]; NaN for a quantity with no fit.
        scale: [frame, quantity, knot, noise]. Quantities share its noise, and frames do not.
        calibration_scale: [frame, quantity, knot, noise]. The frames of a shot share its noise, so that
            averaging them does not reduce it, and quantities do not.
    """

    status: np.ndarray
    span: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    calibration_scale: np.ndarray

    @property
    def is_fitted(self) -> np.ndarray:
        """[frame, quantity]."""
        return np.isfinite(self.mean).all(axis=-1)

    @property
    def marginal_scale(self) -> np.ndarray:
        """[frame, quantity, knot, noise]: a square root of each quantity's own total covariance."""
        return np.concatenate([self.scale, self.calibration_scale], axis=-1)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Pads a narrower `scale` with columns of zeros."""
        width = max(part.scale.shape[-1] for part in parts)
        return super().concatenate(
            [p.replace(scale=np.pad(p.scale, [(0, 0)] * 3 + [(0, width - p.scale.shape[-1])])) for p in parts]
        )
