"""The read-only input that the steps of one model's fit share."""

import dataclasses
from typing import Self

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.shots import group_rows_by_shot
from tfp_profiles.fitting.conversion import CoordinateConversion
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.saved_model.client import ModelClient, ObservationBatch


@dataclasses.dataclass(frozen=True)
class FitInput:
    """A batch of whole shots, with the model and the options to fit it with.

    Attributes:
        frames: in the user's coordinate, after exclusions.
        observations: the same points in the model's coordinate, uncalibrated.
        shot_rows: the rows of each shot.
    """

    client: ModelClient
    options: FitOptions
    frames: Frames
    conversion: CoordinateConversion
    observations: ObservationBatch
    shot_rows: list[np.ndarray]

    @classmethod
    def from_frames(cls, client: ModelClient, frames: Frames, options: FitOptions) -> Self:
        conversion = CoordinateConversion(frames, client.manifest)
        observations = conversion.build_observations(frames)
        return cls(client, options, frames, conversion, observations, group_rows_by_shot(frames))

    def get_shot_rows_by_time(self) -> list[np.ndarray]:
        """Returns the rows of each shot sorted by time, or in input order if there are no times."""
        time = self.frames.time
        return [
            rows if time is None else rows[np.argsort(time[rows], kind="stable")] for rows in self.shot_rows
        ]
