"""The finished profiles of one model, from which samples and derived quantities are computed."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.temporal.resampling import ResampledPosterior
from tfp_profiles.saved_model.client import Curves


@dataclasses.dataclass(frozen=True)
class FittedProfiles:
    """`fit_input` and `calibrated` have a row for each input frame, and the others for each result frame.

    Attributes:
        frames: the source frame of each result frame.
        grid: [frame, point], in the user's coordinate.
        curves: on `grid`, with gradients in the user's coordinate.
        units: of each quantity's profile.
    """

    fit_input: FitInput
    calibrated: CalibratedFit
    resampled: ResampledPosterior
    frames: Frames
    grid: np.ndarray
    curves: Curves
    units: Mapping[str, str]

    @property
    def posterior(self) -> ShotPosterior:
        return self.resampled.posterior
