"""The input of a method, and the metrics that score its fit."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY, Link
from tfp_profiles.evaluation import metrics

HELD_OUT_METRIC_KINDS = ("mean", "median")


@dataclasses.dataclass(frozen=True)
class Problem:
    """Frames to be scored against their truth, or else on their `held_out` [frame, channel] points."""

    frames: Frames
    held_out: np.ndarray

    @classmethod
    def from_frames(cls, frames: Frames) -> Self:
        """Drops the frames that have nothing to score."""
        if frames.truth:
            problem = cls(frames, np.zeros(frames.position.shape, bool))
        else:
            problem = cls(frames, metrics.hold_out_channels(frames)[1])
        return problem[
            np.flatnonzero(
                np.any([problem.get_scored_mask(q).any(axis=1) for q in frames.quantities], axis=0)
            )
        ]

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.frames[rows], self.held_out[rows])

    @property
    def metric_names(self) -> list[str]:
        quantities = [q for q in self.frames.quantities if self.get_scored_mask(q).any()]
        truth_kinds = (
            ("profile", "gradient", "edge_gradient") if self.has_ions else ("profile", "edge_gradient")
        )
        return [
            f"{q}_{kind}"
            for kind in (truth_kinds if self.frames.truth else HELD_OUT_METRIC_KINDS)
            for q in quantities
        ]

    @property
    def has_ions(self) -> bool:
        return self.frames.quantities != ELECTRON_QUANTITIES

    @property
    def grid(self) -> np.ndarray:
        return self.frames.truth.position if self.frames.truth else self.frames.position

    def get_observed_frames(self, quantities: tuple[str, ...] | None = None) -> Frames:
        """Returns the frames with held-out points, and all but `quantities`, masked."""
        masks = {
            q + end: self.held_out | (quantities is not None and q not in quantities)
            for q in self.frames.quantities
            for end in ("", "_error")
        }
        return self.frames.replace(
            **{k: np.where(v, np.nan, getattr(self.frames, k)) for k, v in masks.items()}
        )

    def get_scored_mask(self, quantity: str) -> np.ndarray:
        """Returns the mask of scored entries: [frame, 1] against a truth, or else [frame, channel]."""
        if self.frames.truth:
            return np.isfinite(getattr(self.frames.truth, quantity)).any(axis=1, keepdims=True)
        return np.isfinite(metrics.compute_relative_residuals(self.frames, self.held_out, quantity, 1.0))

    def compute_errors(self, fit: Mapping[str, np.ndarray], metric: str) -> np.ndarray:
        """The error in percent on each scored frame or point; NaN where there is no fit."""
        q = get_metric_quantity(metric)
        if self.frames.truth:
            return metrics.compute_errors(self.frames.truth, fit)[metric][self.get_scored_mask(q)[:, 0]]
        predicted = fit[q]
        if QUANTITY_REGISTRY[q].link is Link.LOG:
            # A non-positive prediction has no logarithm, and would otherwise be excluded from the score.
            predicted = np.maximum(predicted, 1e-3 * getattr(self.frames, q))
        residuals = metrics.compute_relative_residuals(self.frames, self.held_out, q, predicted)
        return 100 * np.abs(residuals[self.get_scored_mask(q)])

    def compute_score(self, fit: Mapping[str, np.ndarray], metric: str) -> float:
        """Returns the metric over the fitted entries; infinite if there are none."""
        errors = self.compute_errors(fit, metric)
        errors = errors[~np.isnan(errors)]
        average = np.median if metric.endswith("median") else np.mean
        return float(average(errors)) if errors.size else np.inf


def get_metric_quantity(metric: str) -> str:
    return next(q for q in QUANTITY_REGISTRY if metric.startswith(f"{q}_"))
