"""Training frames, each labeled with the best profile that its whole shot supports.

A frame's own points cannot show which of their features are plasma: its campaign repeats the same gain errors,
and a prior would learn them. So the initial model fits whole shots, with gains and time smoothing, and the
encoder is trained to reach those profiles from one frame.
"""

import array
from collections.abc import Iterable

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import Link, get_point_fields
from tfp_profiles.data.status import Status
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.fitter import Fitter
from tfp_profiles.fitting.grid import get_measured_range
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.progress import track_progress
from tfp_profiles.training.example_cache import ExampleCache
from tfp_profiles.training.labels import FINE_POINT_COUNT, build_labels

_HELD_OUT_FRACTION = 0.15
_TIME_BLOCK_COUNT = 13
# Of the peak: lower values are taken to lie beyond the plasma.
_OUTSIDE_PLASMA_FRACTION = 0.015


class PseudoLabelDataset:
    """
    Attributes:
        training_rows, held_out_rows: of `cache`.
        split: what was held out: campaigns, shots or blocks of time.
    """

    def __init__(self, shots: Iterable[tuple[str, Frames]], teacher: Fitter) -> None:
        self.cache, input_count = ExampleCache(), 0
        self._groups = {"campaigns": _GroupCodes(), "shots": _GroupCodes()}
        self._times = array.array("d")
        for name, frames in track_progress(shots, "fitting shots", size=lambda shot: len(shot[1])):
            input_count += len(frames)
            frames = self._generate_pseudo_labels(frames, teacher)
            self._groups["campaigns"].extend(frames.campaign, None, len(frames))
            self._groups["shots"].extend(frames.shot, name, len(frames))
            self._times.extend(np.zeros(len(frames)) if frames.time is None else frames.time)
        if len(self.cache) < _TIME_BLOCK_COUNT:
            raise ProfileError(
                f"the initial model fitted {len(self.cache)} of {input_count} frames, and training needs "
                f"{_TIME_BLOCK_COUNT}. Inspect the input with `fit --plot`."
            )
        self.split, group = self._select_split()
        group_count = group.max() + 1
        held_out_count = max(round(_HELD_OUT_FRACTION * group_count), 1)
        is_held_out = np.isin(
            group, ((np.arange(held_out_count) + 0.5) * group_count / held_out_count).astype(int)
        )
        self.training_rows, self.held_out_rows = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)

    def _generate_pseudo_labels(self, frames: Frames, teacher: Fitter) -> Frames:
        """Caches the frames that the teacher could fit, and returns them."""
        architecture = teacher.manifest.architecture
        quantities, is_log = architecture.quantities, architecture.link == Link.LOG
        low, high = get_measured_range(frames).T
        grid = np.linspace(0 * low if frames.is_flux else low, high, FINE_POINT_COUNT, axis=1)
        fit = teacher.fit_on_frame_grids(frames, grid, FitOptions(smooth_time=True))
        is_fitted = fit["status"] <= Status.NOVEL
        points = {name: getattr(frames, name)[is_fitted] for name in get_point_fields(quantities)}
        curves: dict[str, np.ndarray] = {}
        is_outside = np.zeros(grid[is_fitted].shape, bool)
        for q in quantities:
            points[f"{q}_calibration"] = (np.log(fit[f"{q}_gain"]) if is_log else fit[f"{q}_offset"])[
                is_fitted
            ]
            curves |= {name: fit[name][is_fitted] for name in (q, f"{q}_std", f"{q}_gradient")}
            is_outside |= is_log & (
                curves[q] < _OUTSIDE_PLASMA_FRACTION * curves[q].max(axis=1, keepdims=True)
            )
        self.cache.append(points, build_labels(quantities, grid[is_fitted], curves, is_outside))
        return frames[is_fitted]

    def _select_split(self) -> tuple[str, np.ndarray]:
        """Adjacent frames are near copies, and a campaign shares its calibration, so they stay in one group."""
        for split, groups in self._groups.items():
            if len(groups.code_by_label) > 1 and None not in groups.code_by_label:
                return split, np.array(groups.row_codes)
        rank = np.argsort(np.argsort(self._times, kind="stable"))
        return "blocks of time", rank * _TIME_BLOCK_COUNT // len(rank)


class _GroupCodes:
    """A small integer for each row's label."""

    def __init__(self) -> None:
        self.code_by_label: dict[str | None, int] = {}
        self.row_codes = array.array("i")

    def extend(self, labels: np.ndarray | None, default: str | None, row_count: int) -> None:
        keys = [default] * row_count if labels is None else labels.astype(str).tolist()
        self.row_codes.extend(self.code_by_label.setdefault(key, len(self.code_by_label)) for key in keys)
