"""Runs the baselines and the model on the same frames, and writes a Markdown table.

python -m baselines.compare [FILE...] [--simulator=...] [--model=MODEL] [--methods=...] [--output=table.md]
"""

import dataclasses
import sys
import zlib
from pathlib import Path

import numpy as np
from absl import flags

import tfp_profiles
from baselines import campaigns, command, runs, table, tuning
from baselines.methods import registry
from baselines.problems import Problem
from tfp_profiles.errors import ProfileError
from tfp_profiles.evaluation.inference import resolve_fitters

_MODEL = flags.DEFINE_string("model", None, 'A trained model, or "none". The default is the bundled one.')
_SUBSET = flags.DEFINE_integer("subset", 40, "How many frames the slow methods fit.", lower_bound=1)
_OUTPUT = flags.DEFINE_string("output", None, "A file for the table, which is printed in any case.")


def main(argv: list[str]) -> None:
    methods = registry.select_methods(command.METHODS.value)
    if _OUTPUT.value and not Path(_OUTPUT.value).parent.is_dir():
        raise ProfileError(f"{_OUTPUT.value}: its directory does not exist. Create it first.")
    if argv[1:]:
        problems = {path: _read_problem(path) for path in argv[1:]}
        text = "\n".join(_render_section(path, problem, methods, None) for path, problem in problems.items())
    else:
        simulator = command.SIMULATOR.value
        title = f"Simulated: {len(campaigns.TEST_SEEDS)} campaigns of the {simulator} simulator"
        text = _render_section(title, campaigns.build_test_problem(simulator), methods, simulator)
    print(text)
    if _OUTPUT.value:
        Path(_OUTPUT.value).write_text(text)


def _read_problem(path: str) -> Problem:
    """Shuffles the frames, so that any prefix is a representative sample.

    Frames with no plasma are excluded: only the baselines would fit them, and be tuned and scored on noise.
    """
    frames = tfp_profiles.read(path)
    status = tfp_profiles.fit(frames, channel_gains=False)["status"].values
    problem = Problem.from_frames(frames[status != tfp_profiles.Status.NO_PLASMA])
    if not len(problem):
        raise ProfileError(f"{path}: no held-out point has an error under 30%. Give a file with a plasma.")
    return problem[np.random.default_rng(0).permutation(len(problem))]


def _render_section(
    title: str, problem: Problem, methods: list[registry.Method], simulator: str | None
) -> str:
    subset = problem[: _SUBSET.value]
    full_runs, subset_runs = [], []
    if _MODEL.value != "none":
        fitters = resolve_fitters(problem.frames, _MODEL.value)
        full_runs += [runs.run_model(fitters, problem, channel_gains) for channel_gains in (False, True)]
    for method in command.select_runnable_methods(methods, simulator, problem):
        print(f"Running {method.name}.", file=sys.stderr)
        if simulator or method.is_slow:
            settings = tuning.load_settings(method, simulator or "first")
            if not settings and method.trial_count:
                fallback = "cx" if problem.has_ions else "first"
                settings = tuning.load_settings(method, fallback)
                method = dataclasses.replace(method, title=f"{method.title}, tuned on {fallback}")
        else:
            settings = tuning.tune_method(method, problem[: method.tuning_frame_count])
        if method.is_slow:
            subset_runs.append(runs.run_method(method, subset, settings))
        else:
            full_runs.append(runs.run_method(method, problem, settings))
    if not full_runs and not subset_runs:
        raise ProfileError("there is nothing to run. Give other --methods, or a --model.")
    reference = "against the truth" if problem.frames.truth else "on held-out points"
    parts = [f"## {title}", f"Errors {reference}. Checksum of the frames: {_compute_checksum(problem)}."]
    if full_runs:
        parts += [f"All {len(problem)} frames:", table.render_table(problem, full_runs)]
    subset_runs = [run.truncate(len(subset)) for run in full_runs] + subset_runs
    return (
        "\n\n".join([*parts, f"{len(subset)} of the frames:", table.render_table(subset, subset_runs)]) + "\n"
    )


def _compute_checksum(problem: Problem) -> str:
    """Tables of separate runs can be joined if their checksums are equal."""
    values = np.nan_to_num([getattr(problem.frames, q) for q in problem.frames.quantities]).astype(np.float32)
    return f"{zlib.crc32(values.tobytes()):08x}"


if __name__ == "__main__":
    command.run_command(main)
