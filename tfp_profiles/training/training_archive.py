"""Many files as one stream of the frames that hold a plasma, in one coordinate and one set of units."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import tensorflow as tf

from tfp_profiles.data import units as unit_names
from tfp_profiles.data.coordinates import get_coordinate_family, get_fitted_coordinate
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import get_point_fields
from tfp_profiles.data.shots import batch_whole_shots, group_rows_by_shot
from tfp_profiles.data.status import Status
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.fitting.conversion import CoordinateConversion
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.observations import mask_invalid_observations
from tfp_profiles.model.screening import screen_frames, sort_masked_points
from tfp_profiles.progress import track_progress
from tfp_profiles.saved_model.manifest import Manifest

MIN_FRAME_COUNT = 20


class TrainingArchive:
    """Reads every file once on construction, so that a bad one stops the run before training starts.

    The units are those of the `initial` model if it has any, and otherwise those of the first file.
    """

    def __init__(self, files: Mapping[str, Iterable[Frames]], initial: Manifest) -> None:
        self._files, self._initial = files, initial
        self.coordinate, self.units = initial.coordinate, dict(initial.units)
        chunks = (frames for name in files for frames in self._read_file(name))
        self.frame_count = sum(map(len, track_progress(chunks, "reading")))
        if self.frame_count < MIN_FRAME_COUNT:
            raise ProfileError(
                f"{', '.join(files)}: {self.frame_count} frames hold a plasma, and training needs "
                f"{MIN_FRAME_COUNT}. Add shots, or fit with a bundled model."
            )

    def sample_shots(self, frame_count: int) -> Iterator[tuple[str, Frames]]:
        """Yields about `frame_count` frames, as whole shots spread evenly over the archive, by file name."""
        sampling_deficit = 0.0
        for name in self._files:
            for frames in batch_whole_shots(self._read_file(name)):
                selected = []
                for rows in group_rows_by_shot(frames):
                    sampling_deficit += len(rows) * frame_count / self.frame_count
                    if sampling_deficit > 0:
                        selected.append(rows)
                        sampling_deficit -= len(rows)
                if selected:
                    yield name, frames[np.concatenate(selected)]

    def _read_file(self, name: str) -> Iterator[Frames]:
        architecture = self._initial.architecture
        with prefix_errors(name):
            for chunk in self._files[name]:
                frames = self._convert_frames(_select_diagnostic(chunk, architecture.quantities))
                with np.errstate(over="ignore"):
                    fields = {
                        field: getattr(frames, field).astype(np.float32)
                        for field in get_point_fields(architecture.quantities)
                    }
                if (has_plasma := _compute_status(fields, architecture).numpy() == Status.OK).any():
                    yield frames[has_plasma]

    def _convert_frames(self, frames: Frames) -> Frames:
        if self.coordinate == get_coordinate_family(frames.coordinate):
            self.coordinate = get_fitted_coordinate(frames.coordinate)
        for field in ("position", *self._initial.architecture.quantities):
            if frames.units[field] != unit_names.UNKNOWN:
                self.units.setdefault(field, frames.units[field])
        conversion = CoordinateConversion(
            frames, Manifest(self._initial.architecture, self.coordinate, self.units)
        )
        position = conversion.convert_position(frames.position)
        return frames.to_units(self.units).replace(position=position, coordinate=self.coordinate)


def _select_diagnostic(frames: Frames, quantities: tuple[str, ...]) -> Frames:
    for diagnostic in frames.split_diagnostics():
        if diagnostic is not None and quantities[0] in diagnostic.quantities:
            return diagnostic.select_quantities(quantities).replace(truth=None)
    raise ProfileError(f"holds no {' or '.join(quantities)}. Leave the file out, or give another --quantity.")


@tf.function(autograph=False, reduce_retracing=True)
def _compute_status(fields: Mapping[str, tf.Tensor], architecture: Architecture) -> tf.Tensor:
    masked = mask_invalid_observations(fields, architecture)
    return tf.reduce_min(
        screen_frames(masked, sort_masked_points(masked, architecture), architecture), axis=1
    )
