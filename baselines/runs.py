"""Runs a baseline or the model on a problem, and times it."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from baselines.methods.registry import Method
from baselines.problems import Problem, get_metric_quantity
from tfp_profiles.fitting.fitter import Fitter
from tfp_profiles.fitting.options import FitOptions

Fit = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Run:
    """`fits` has a fit for each metric. `seconds` is for one fit of all quantities in one frame."""

    title: str
    fits: Mapping[str, Fit]
    seconds: float

    def truncate(self, frame_count: int) -> Self:
        fits = {
            metric: {name: array[:frame_count] for name, array in fit.items()}
            for metric, fit in self.fits.items()
        }
        return dataclasses.replace(self, fits=fits)


def run_method(method: Method, problem: Problem, settings: Mapping[str, Any]) -> Run:
    """`settings` are by metric; a metric that has none gets the method's defaults."""
    module, fits = method.module, {}
    fit_cache: dict[tuple[Any, tuple[str, ...]], Fit] = {}
    seconds: dict[tuple[str, ...], float] = {}
    for metric in problem.metric_names:
        metric_settings, quantities = (
            settings.get(metric, module.Settings()),
            method.get_fitted_quantities(get_metric_quantity(metric)),
        )
        if (metric_settings, quantities) not in fit_cache:
            fit_cache[metric_settings, quantities], elapsed = _time_fit(
                lambda part, s=metric_settings, q=quantities: module.fit(
                    part.get_observed_frames(q), part.grid, s
                ),
                problem,
            )
            seconds.setdefault(quantities, elapsed)
        fits[metric] = fit_cache[metric_settings, quantities]
    return Run(method.title, fits, sum(seconds.values()))


def run_model(fitters: Sequence[Fitter], problem: Problem, channel_gains: bool) -> Run:
    """Runs the fitter of each quantity, frame by frame or with the default calibration of each shot."""
    options = FitOptions(channel_gains=channel_gains)

    def fit(part: Problem) -> Fit:
        frames = part.get_observed_frames()
        labels = [array for array in (frames.time, frames.shot) if array is not None]
        order = np.lexsort(labels) if labels else np.arange(len(frames))
        arrays: dict[str, np.ndarray] = {}
        for fitter in fitters:
            quantities = fitter.client.quantities
            fitted = fitter.fit_on_frame_grids(frames[order], part.grid[order], options)
            # A held-out point is compared with the channel's expected reading, which includes its gain.
            arrays |= fitted if frames.truth else {q: fitted[f"{q}_predicted"] for q in quantities}
        return {name: array[np.argsort(order)] for name, array in arrays.items()}

    result, seconds = _time_fit(fit, problem)
    title = "tfp-profiles, with channel gains" if channel_gains else "tfp-profiles"
    return Run(title, dict.fromkeys(problem.metric_names, result), seconds)


def _time_fit(fit: Callable[..., Fit], problem: Problem) -> tuple[Fit, float]:
    """Returns the fit and its CPU seconds per frame. A warm-up call excludes tracing and training."""
    with np.errstate(all="ignore"):
        fit(problem[:1])
        start = time.process_time()
        result = fit(problem)
    return result, (time.process_time() - start) / len(problem)
