"""DriftAccumulator metrics by campaign or shot, which show when to retrain and which channels to recalibrate."""

import collections

import numpy as np
import pandas as pd

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.status import Status
from tfp_profiles.evaluation import metrics
from tfp_profiles.saved_model.client import FrameDiagnostics

# Residuals are clipped, so that a single outlier cannot make a channel suspect.
_MAX_RESIDUAL = 0.7
_MIN_POINT_COUNT = 5
_SUSPECT_RESIDUAL = 0.2


class DriftAccumulator:
    """Accumulates sums by campaign, else by shot, else by file."""

    def __init__(self, quantities: tuple[str, ...]) -> None:
        self.quantities = quantities
        self._frame_sums: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
        self._channel_sums: dict[tuple[str, str], np.ndarray] = {}

    def add_frames(self, name: str, frames: Frames, fit: FrameDiagnostics) -> None:
        group_field = next(
            (group_field for group_field in ("campaign", "shot") if getattr(frames, group_field) is not None),
            None,
        )
        labels = (
            np.char.add(f"{group_field} ", getattr(frames, group_field).astype(str))
            if group_field
            else np.full(len(frames), name)
        )
        fitted, all_points = fit.status <= Status.NOVEL, np.ones(frames.position.shape, bool)
        point_counts = sum(frames.usable(q).sum(axis=1) for q in self.quantities)
        ratios = {
            q: metrics.compute_relative_residuals(frames, all_points, q, fit.predicted[:, index])
            for index, q in enumerate(self.quantities)
        }
        for label in dict.fromkeys(labels.tolist()):
            rows = (labels == label) & fitted
            status = fit.status[labels == label]
            self._frame_sums[label].update(
                fitted=rows.sum(),
                novel=np.sum(status == Status.NOVEL),
                failed=np.sum(status == Status.FAILED),
                bound=fit.bound[rows].sum(),
                point_count=np.sum(point_counts * rows),
            )
            for q, ratio in ratios.items():
                sums = np.stack(
                    [
                        np.nansum(ratio[rows].clip(-_MAX_RESIDUAL, _MAX_RESIDUAL), 0),
                        np.isfinite(ratio[rows]).sum(0),
                    ]
                )
                previous = self._channel_sums.get((label, q), np.zeros((2, 0)))
                width = max(previous.shape[1], frames.channel_count)
                padded = [np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in (previous, sums)]
                self._channel_sums[label, q] = padded[0] + padded[1]

    def compute_channel_residuals(self, quantity: str) -> pd.DataFrame:
        """[group, channel]: the mean relative residual."""
        means = {}
        for label in self._frame_sums:
            total, count = self._channel_sums[label, quantity]
            means[label] = pd.Series(total / np.where(count >= _MIN_POINT_COUNT, count, np.nan))
        return pd.DataFrame(means).T

    def build_table(self) -> pd.DataFrame:
        sums = pd.DataFrame.from_dict(self._frame_sums, orient="index")
        table = sums[["fitted", "failed"]].assign(
            **{
                "novel %": 100 * sums["novel"] / sums["fitted"],
                "evidence per point": sums["bound"] / sums["point_count"],
            }
        )
        for q in self.quantities:
            residuals = self.compute_channel_residuals(q)
            table[f"{q} channel RMS %"] = 100 * (residuals**2).mean(axis=1) ** 0.5
            suspects = [np.flatnonzero(np.abs(row) > _SUSPECT_RESIDUAL) for row in residuals.to_numpy()]
            table[f"suspect {q} channels"] = [" ".join(map(str, channels)) or "none" for channels in suspects]
        return table
