"""Each method's best settings for values metric: search, and storage in `settings/`."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from baselines import search
from baselines.methods.registry import Method
from baselines.problems import Problem, get_metric_quantity

SETTINGS_DIRECTORY = Path(__file__).parent / "settings"


def tune_method(method: Method, problem: Problem) -> dict[str, Any]:
    """Settings by metric. Each search starts from the best result of the earlier searches."""
    module = method.module
    candidates, best = [module.Settings()], {}

    @functools.cache
    def compute_scores(settings: Any, quantities: tuple[str, ...]) -> dict[str, float]:
        with np.errstate(all="ignore"):
            fit = module.fit(problem.get_observed_frames(quantities), problem.grid, settings)
            return {name: problem.compute_score(fit, name) for name in problem.metric_names}

    def get_score(metric: str, settings: Any) -> float:
        return compute_scores(settings, method.get_fitted_quantities(get_metric_quantity(metric)))[metric]

    for metric in problem.metric_names:
        objective = functools.partial(get_score, metric)
        best[metric] = search.run_pattern_search(
            objective, min(candidates, key=objective), module.CHOICES, method.trial_count
        )
        candidates.append(best[metric])
    return {metric: min(candidates, key=functools.partial(get_score, metric)) for metric in best}


def save_settings(
    method: Method, simulator: str, settings: dict[str, Any], settings_directory: Path = SETTINGS_DIRECTORY
) -> None:
    path = settings_directory / simulator / f"{method.name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (f'  "{metric}": {json.dumps(dataclasses.asdict(values))}' for metric, values in settings.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def load_settings(
    method: Method, simulator: str, settings_directory: Path = SETTINGS_DIRECTORY
) -> dict[str, Any]:
    """Settings by metric; empty if the method has not been tuned on this simulator."""
    path = settings_directory / simulator / f"{method.name}.json"
    stored = json.loads(path.read_text()) if path.exists() else {}
    return {metric: method.module.Settings(**fields) for metric, fields in stored.items()}
