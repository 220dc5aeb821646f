"""Tunes the baselines on validation campaigns: python -m baselines.tune [--simulator=...] [--methods=...]"""

from pathlib import Path

from absl import app, flags

from baselines import campaigns, command, tuning
from baselines.methods import registry

_OUTPUT_DIRECTORY = flags.DEFINE_string(
    "output_directory", str(tuning.SETTINGS_DIRECTORY), "Where the settings are written."
)


def main(argv: list[str]) -> None:
    if argv[1:]:
        raise app.UsageError(f'"{argv[1]}" is not a flag. To tune on a file, give it to baselines.compare.')
    simulator = command.SIMULATOR.value
    validation = campaigns.build_validation_problem(simulator)
    methods = command.select_runnable_methods(
        registry.select_methods(command.METHODS.value), simulator, validation
    )
    for method in (method for method in methods if method.trial_count):
        settings = tuning.tune_method(method, validation[: method.tuning_frame_count])
        tuning.save_settings(method, simulator, settings, Path(_OUTPUT_DIRECTORY.value))
        print(f"Tuned {method.name} on {method.tuning_frame_count} frames.", flush=True)


if __name__ == "__main__":
    command.run_command(main)
