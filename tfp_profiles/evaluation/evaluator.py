"""Accumulates a model's metrics over chunks of frames: held-out points, errors against a truth, and drift."""

import collections
import dataclasses
import heapq

import numpy as np
import pandas as pd

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import Link
from tfp_profiles.data.status import Status
from tfp_profiles.evaluation import metrics
from tfp_profiles.evaluation.drift import DriftAccumulator
from tfp_profiles.evaluation.held_out import score_held_out_points
from tfp_profiles.evaluation.inference import fit_at_truth, infer_diagnostics
from tfp_profiles.fitting.fitter import Fitter

_WORST_FRAME_COUNT = 3


@dataclasses.dataclass(frozen=True)
class ScoredFrame:
    """`held_out_error` is the mean absolute relative residual of the frame's held-out points."""

    name: str
    frame: Frames
    held_out_error: float


class Evaluator:
    """
    Attributes:
        residuals, quantiles: by quantity, the fields of `HeldOutScores` at the scored points of each chunk.
        worst_frames: the frames with the largest held-out error.
    """

    def __init__(self, fitter: Fitter, seed: int = 0) -> None:
        self.fitter, self._seed = fitter, seed
        self.quantities = fitter.client.quantities
        self.residual_name = "log ratio" if fitter.client.link is Link.LOG else "relative residual"
        self.drift = DriftAccumulator(self.quantities)
        self.status_counts = np.zeros(len(Status), int)
        self.residuals: dict[str, list[np.ndarray]] = {q: [] for q in self.quantities}
        self.quantiles: dict[str, list[np.ndarray]] = {q: [] for q in self.quantities}
        self.first_chunk: Frames | None = None
        self.worst_frames: list[ScoredFrame] = []
        self._truth_errors: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        self._coverage: dict[str, list[tuple[float, int]]] = collections.defaultdict(list)
        self._frame_counts: collections.Counter[str] = collections.Counter()

    @property
    def title(self) -> str:
        manifest = self.fitter.manifest
        return f"{' and '.join(self.quantities)} ({manifest.coordinate} {manifest.identity})"

    def add_frames(self, name: str, frames: Frames) -> None:
        """Adds the next chunk of the file `name`."""
        frames = frames.select_quantities(self.quantities)
        self.first_chunk = self.first_chunk or frames
        diagnostics = infer_diagnostics(frames, self.fitter)
        self.status_counts += np.bincount(diagnostics.status, minlength=len(Status))
        self.drift.add_frames(name, frames, diagnostics)
        self._add_held_out_scores(name, frames)
        self._frame_counts[name] += len(frames)
        if frames.truth:
            fit = fit_at_truth(frames, self.fitter)
            for metric, errors in metrics.compute_errors(frames.truth, fit).items():
                self._truth_errors[metric].append(errors[np.isfinite(errors)])
            for metric, coverage in metrics.compute_coverage(frames.truth, fit).items():
                self._coverage[metric].append((coverage, len(frames)))

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Returns the tables that have rows, by title."""
        errors = {k: np.concatenate(v).mean() for k, v in self._truth_errors.items() if sum(map(len, v))}
        tables = {
            "Frames": pd.DataFrame(
                [self.status_counts], ["count"], [status.name.lower() for status in Status]
            ),
            "Held-out points": self._build_held_out_table(),
            "Error against the truth, in percent": pd.DataFrame(errors, ["mean"]),
            "Coverage of the truth, in percent": self._build_coverage_table(),
            "Drift": self.drift.build_table(),
        }
        return {title: table for title, table in tables.items() if not table.empty}

    def _add_held_out_scores(self, name: str, frames: Frames) -> None:
        scores = score_held_out_points(frames, self.fitter, self._seed + self._frame_counts.total())
        for q, score in scores.items():
            is_scored = np.isfinite(score.residual)
            self.residuals[q].append(score.residual[is_scored].astype(np.float32))
            self.quantiles[q].append(score.quantile[is_scored].astype(np.float32))
        residuals = np.hstack([score.residual for score in scores.values()])
        errors = np.ma.masked_invalid(np.abs(residuals)).mean(axis=1).filled(0)
        candidates = [
            ScoredFrame(f"{name}, frame {self._frame_counts[name] + row}", frames[row], errors[row])
            for row in np.argsort(-errors)[:_WORST_FRAME_COUNT]
            if errors[row] > 0
        ]
        self.worst_frames = heapq.nlargest(
            _WORST_FRAME_COUNT, self.worst_frames + candidates, key=lambda entry: entry.held_out_error
        )

    def _build_held_out_table(self) -> pd.DataFrame:
        rows = {}
        for q in self.quantities:
            errors, quantiles = np.abs(np.concatenate(self.residuals[q])), np.concatenate(self.quantiles[q])
            if len(errors):
                rows[q] = {
                    "points": len(errors),
                    f"mean |{self.residual_name}|": errors.mean(),
                    f"median |{self.residual_name}|": np.median(errors),
                    **{
                        f"in {p}% interval": 100 * np.mean(np.abs(quantiles - 0.5) <= p / 200)
                        for p in (68, 95)
                    },
                }
        return pd.DataFrame.from_dict(rows, orient="index")

    def _build_coverage_table(self) -> pd.DataFrame:
        rows: dict[str, dict[str, float]] = collections.defaultdict(dict)
        for metric, chunks in self._coverage.items():
            curve, region, level = metric.rsplit("_", 2)
            coverages, frame_counts = zip(*chunks, strict=True)
            rows[curve][f"{region} {level}%"] = np.average(coverages, weights=frame_counts)
        return pd.DataFrame.from_dict(rows, orient="index")
