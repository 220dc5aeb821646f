"""The status, flags and chi-square of each frame and quantity."""

import dataclasses
from typing import Self

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.variables import (
    Variables,
    create_enum_variable,
    create_flags_variable,
    create_variables,
)
from tfp_profiles.model.quality_checks import combine_quantities
from tfp_profiles.saved_model.client import FrameArrays, FrameFit


@dataclasses.dataclass(frozen=True)
class FrameQuality(FrameArrays):
    """All are [frame, quantity]."""

    status: np.ndarray
    flags: np.ndarray
    chi_square: np.ndarray

    @classmethod
    def from_fit(cls, fit: FrameFit) -> Self:
        return cls(fit.quantity_status, fit.quality_flags, fit.chi_square)

    @property
    def is_usable(self) -> np.ndarray:
        return self.status <= Status.NOVEL

    def add_flags(self, flags: np.ndarray | int, status: np.ndarray | Status = Status.NOVEL) -> Self:
        """Sets `flags` on the usable fits, and raises the status to `status` where it sets any."""
        flags = np.where(self.is_usable, flags, 0)
        status = np.where(flags > 0, np.maximum(self.status, status), self.status)
        return self.replace(status=status, flags=self.flags | flags)

    def discard_fits(self, is_discarded: np.ndarray, flag: QualityFlag, status: Status) -> Self:
        """Gives the selected fits `status`, with `flag` as its only cause. An absent quantity stays absent."""
        is_discarded = is_discarded & (self.status != Status.TOO_FEW_POINTS)
        return self.replace(
            status=np.where(is_discarded, status, self.status), flags=np.where(is_discarded, flag, self.flags)
        )

    def mask_posterior(self, posterior: ShotPosterior) -> ShotPosterior:
        """Returns `posterior` with this status, and without the fits that are not usable."""
        return posterior.replace(
            status=combine_quantities(np, self.status, self.flags)[0],
            mean=np.where(self.is_usable[..., None], posterior.mean, np.nan),
        )


def add_input_flags(quality: FrameQuality, frames: Frames, rows: np.ndarray) -> FrameQuality:
    """Adds the flags that preprocessing set on `rows` of `frames`. They also explain a frame that has no fit."""
    if frames.quality_flags is None:
        return quality
    flags = frames.quality_flags[rows, None]
    return quality.replace(status=np.maximum(quality.status, flags > 0), flags=quality.flags | flags)


def create_frame_status_variables(qualities: list[FrameQuality]) -> Variables:
    """Returns `status` and `quality_flags`, which cover the quantities of all `qualities`."""
    status, flags = combine_quantities(
        np, np.hstack([q.status for q in qualities]), np.hstack([q.flags for q in qualities])
    )
    return {
        "status": create_enum_variable((), status, Status),
        "quality_flags": create_flags_variable(flags, "the causes of a status other than 0"),
    }


def create_quality_variables(quality: FrameQuality, quantities: tuple[str, ...]) -> Variables:
    variables: Variables = {}
    chi_square = np.where(quality.is_usable, quality.chi_square, np.nan).astype(np.float32)
    for index, name in enumerate(quantities):
        variables[f"{name}_status"] = create_enum_variable((), quality.status[:, index], Status)
        variables[f"{name}_quality_flags"] = create_flags_variable(
            quality.flags[:, index], f"{name}: the causes of a status other than 0"
        )
        variables |= create_variables(
            f"{name}_chi_square", (), chi_square[:, index], description=f"{name}: chi-square per inlier"
        )
    return variables
