"""Validates the options against a whole input, before any frame is fitted."""

from collections import Counter
from collections.abc import Iterable

from tfp_profiles.data import limits
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.shots import batch_whole_shots, get_max_batch_size, group_rows_by_shot
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.calibration import interferometer
from tfp_profiles.fitting.derived.quantities import validate_minor_radius
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.samples import validate_sample_count
from tfp_profiles.fitting.temporal.resampling import get_frame_times

_MAX_RESAMPLED_FRAMES = 5_000


def validate_options_for_input(chunks: Iterable[Frames], options: FitOptions, point_count: int) -> None:
    """`point_count` is the size of the grid. `chunks` is read only if an option depends on it."""
    if not (options.samples or options.resamples_frames or options.line_integrals or options.minor_radius):
        return
    result_frame_count, segment_counts = 0, Counter[tuple[str, ...]]()
    for frames in filter(len, batch_whole_shots(chunks)):
        validate_minor_radius(frames, options.minor_radius)
        get_frame_times(frames, options)
        if options.line_integrals:
            interferometer.validate_coordinate(frames)
        shot_rows = group_rows_by_shot(frames)
        if options.resamples_frames or options.line_integrals or options.event_table:
            labels = [label for label in (frames.campaign, frames.shot) if label is not None]
            segment_counts.update(tuple(str(label[rows[0]]) for label in labels) for rows in shot_rows)
        if options.resamples_frames and max(segment_counts.values()) > 1:
            raise ProfileError(
                "--pool, --events and --times need each shot to be contiguous and to have at most "
                f"{get_max_batch_size(frames):,} frames. Give a file with a part of the shot."
            )
        time_count = 1 if options.requested_times is None else len(options.requested_times)
        frame_count = len(shot_rows) * time_count if options.resamples_frames else len(frames)
        limits.check_limit(frame_count, _MAX_RESAMPLED_FRAMES, "profiles at requested times (shots x times)")
        result_frame_count += frame_count
    validate_sample_count(result_frame_count, options.samples, point_count)
    for table in (options.event_table, options.line_integrals):
        if table and table.shot is None and len(segment_counts) > 1:
            raise ProfileError(
                f"there are several shots, but {table.name} is for one. Put the shot in its first column."
            )
