"""Compares the model with a direct mtanh fit and a change-point GP on simulated narrow pedestals.

python -m baselines.compare_pedestals [--widths=0.015,0.025,0.04] [--scenario=exact] [--tune]
"""

import dataclasses
import functools
import itertools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from absl import flags

import tfp_profiles
from baselines import command, search, tuning
from baselines.methods.registry import PEDESTAL_METHODS, Method
from baselines.pedestal_simulator import PedestalScenario, simulate_pedestal_shot
from tfp_profiles.data.frames import Frames, concatenate_frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES

SCENARIOS = {
    "exact": PedestalScenario(0.0),
    "faulty": PedestalScenario(0.0, gain_std=0.05, outlier_fraction=0.05),
    "moving": PedestalScenario(0.0, gain_std=0.05, outlier_fraction=0.05, position_std=0.004),
    "inexact": PedestalScenario(0.0, is_exact=False),
}
_SHOT_LENGTH, _VALIDATION_SEED = 20, 1000
_SETTINGS_PATH = tuning.SETTINGS_DIRECTORY / "pedestal.json"

_WIDTHS = flags.DEFINE_list("widths", ["0.015", "0.025", "0.04"], "Full widths, in rho_pol.")
_SCENARIOS = flags.DEFINE_multi_enum(
    "scenario", list(SCENARIOS), list(SCENARIOS), "Which to run; repeatable."
)
_SHOT_COUNT = flags.DEFINE_integer("shots", 40, "Shots of 20 frames for each width.", lower_bound=1)
_GP_FRAME_COUNT = flags.DEFINE_integer(
    "gp_frames", 10, "Frames that the GP fits for each width.", lower_bound=0
)
_FIRST_SEED = flags.DEFINE_integer("first_seed", 2000, "Of the shots; use 1000 while tuning.")
_TUNE = flags.DEFINE_bool("tune", False, "Tune the baselines on validation shots and store their settings.")

Fit = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class PedestalProblem:
    """`parameters` are the true [frame] values. Any prefix of the frames comes from as many shots as it can."""

    frames: Frames
    parameters: dict[str, np.ndarray]

    def __getitem__(self, rows: slice) -> PedestalProblem:
        return PedestalProblem(
            self.frames[rows], {name: array[rows] for name, array in self.parameters.items()}
        )

    @property
    def grid(self) -> np.ndarray:
        assert self.frames.truth
        return self.frames.truth.position

    def compute_errors(self, fit: Fit, metric: str) -> np.ndarray:
        """Returns [quantity, frame] errors in percent; infinite where there is no fit.

        `gradient` is the RMS error within one width of the pedestal's position over the RMS gradient there.
        """
        errors = []
        for q in ELECTRON_QUANTITIES:
            width, position = (self.parameters[f"{q}_pedestal_{name}"] for name in ("width", "position"))
            if metric == "gradient":
                is_near = np.abs(self.grid - position[:, None]) <= width[:, None]
                expected = getattr(self.frames.truth, f"{q}_gradient")
                norms = [
                    np.linalg.norm(is_near * array, axis=1)
                    for array in (fit[f"{q}_gradient"] - expected, expected)
                ]
                errors.append(norms[0] / norms[1])
            else:
                name = f"{q}_pedestal_{metric}"
                errors.append(np.abs(fit[name].reshape(len(width), -1)[:, 0] / self.parameters[name] - 1))
        return np.nan_to_num(100 * np.array(errors), nan=np.inf)


def build_problem(scenario: str, widths: list[float], first_seed: int, shot_count: int) -> PedestalProblem:
    shots = [
        simulate_pedestal_shot(
            dataclasses.replace(SCENARIOS[scenario], width=widths[i % len(widths)]),
            _SHOT_LENGTH,
            first_seed + i,
        )
        for i in range(shot_count)
    ]
    order = np.arange(shot_count * _SHOT_LENGTH).reshape(shot_count, -1).T.ravel()
    parameters = {
        name: np.concatenate([shot.parameters[name] for shot in shots])[order] for name in shots[0].parameters
    }
    return PedestalProblem(concatenate_frames([shot.frames for shot in shots])[order], parameters)


def tune_settings(method: Method, scenario: str) -> Any:
    """Returns the settings with the least winsorized error: of the width for the mtanh, of the gradient for the GP."""
    problem = build_problem(
        scenario, list(map(float, _WIDTHS.value)), _VALIDATION_SEED, method.tuning_frame_count
    )
    problem, metric = problem[: method.tuning_frame_count], "gradient" if method.is_slow else "width"

    def compute_score(settings: Any) -> float:
        errors = problem.compute_errors(method.module.fit(problem.frames, problem.grid, settings), metric)
        return float(np.mean(np.minimum(errors, 3 * np.median(errors))))

    return search.run_pattern_search(
        compute_score, method.module.Settings(), method.module.CHOICES, method.trial_count
    )


def fit_model(problem: PedestalProblem) -> Fit:
    """Runs the default fit with `--derived`, on frames sorted into their shots."""
    order = np.argsort(np.asarray(problem.frames.shot), kind="stable")
    result = tfp_profiles.fit(problem.frames[order], derived=True, grid=problem.grid[0]).isel(
        frame=np.argsort(order)
    )
    return {str(name): variable.values for name, variable in result.data_vars.items()}


def compare_methods(problem: PedestalProblem, settings: Mapping[str, Any]) -> dict[str, float]:
    """Returns median errors and the model's rates in percent, over Te and ne."""

    def compute_median(part: PedestalProblem, fit: Fit, metric: str) -> float:
        return float(
            np.median(part.compute_errors({k: v[: len(part.frames)] for k, v in fit.items()}, metric))
        )

    def fit_baseline(name: str, part: PedestalProblem) -> Fit:
        module = PEDESTAL_METHODS[name].module
        return module.fit(part.frames, part.grid, module.Settings(**settings[name]))

    model, subset = fit_model(problem), problem[: 5 * _SHOT_COUNT.value]
    stack = functools.partial(_stack_quantities, model)
    row = {"found": 100 * float(np.mean(stack("pedestal_status") == 0))}
    row["stated width error"] = 100 * float(
        np.nanmedian(stack("pedestal_width_std") / stack("pedestal_width"))
    )
    for name in ("width", "height"):
        z = np.abs(
            stack(f"pedestal_{name}") - _stack_quantities(problem.parameters, f"pedestal_{name}")
        ) / stack(f"pedestal_{name}_std")
        row[f"{name} coverage"] = 100 * float(np.mean(z[np.isfinite(z)] < 1.96))
    row["height"], direct = compute_median(problem, model, "height"), fit_baseline("mtanh", subset)
    row |= {
        "width": compute_median(subset, model, "width"),
        "width, mtanh": compute_median(subset, direct, "width"),
    }
    if _GP_FRAME_COUNT.value and not PEDESTAL_METHODS["change_point_gp"].get_skip_reason(None):
        subset = problem[: _GP_FRAME_COUNT.value]
        row["gradient, GP"] = compute_median(subset, fit_baseline("change_point_gp", subset), "gradient")
    return row | {
        "gradient": compute_median(subset, model, "gradient"),
        "gradient, mtanh": compute_median(subset, direct, "gradient"),
    }


def _stack_quantities(arrays: Fit, suffix: str) -> np.ndarray:
    return np.array([arrays[f"{q}_{suffix}"] for q in ELECTRON_QUANTITIES])


def get_settings_key(method: Method, scenario: str) -> str:
    """A slow method is tuned only on one scenario with outliers and one without."""
    if method.is_slow:
        scenario = "faulty" if SCENARIOS[scenario].outlier_fraction else "exact"
    return f"{method.name} {scenario}"


def main(_: list[str]) -> None:
    settings = json.loads(_SETTINGS_PATH.read_text())
    if _TUNE.value:
        for method, scenario in itertools.product(PEDESTAL_METHODS.values(), _SCENARIOS.value):
            if (key := get_settings_key(method, scenario)).endswith(
                f" {scenario}"
            ) and not method.get_skip_reason(None):
                settings[key] = dataclasses.asdict(tune_settings(method, scenario))
                _SETTINGS_PATH.write_text(json.dumps(settings, indent=2) + "\n")
        return
    rows = {}
    for scenario, width in itertools.product(_SCENARIOS.value, _WIDTHS.value):
        by_method = {
            name: settings[get_settings_key(method, scenario)] for name, method in PEDESTAL_METHODS.items()
        }
        problem = build_problem(scenario, [float(width)], _FIRST_SEED.value, _SHOT_COUNT.value)
        rows[scenario, width] = compare_methods(problem, by_method)
    print(pd.DataFrame.from_dict(rows, orient="index").round(1).to_string())


if __name__ == "__main__":
    command.run_command(main)
