"""Flags and error handling of `compare` and `tune`."""

import sys
from collections.abc import Callable, Sequence

from absl import app, flags

from baselines import campaigns
from baselines.methods import registry
from baselines.problems import Problem
from tfp_profiles.errors import ProfileError

SIMULATOR = flags.DEFINE_enum("simulator", "first", list(campaigns.SIMULATORS), "The source of frames.")
METHODS = flags.DEFINE_list("methods", "all", f"Any of {', '.join([*registry.METHODS, *registry.GROUPS])}.")


def select_runnable_methods(
    methods: Sequence[registry.Method], simulator: str | None, problem: Problem
) -> list[registry.Method]:
    """Returns the methods that can run, and prints the reason for skipping each other one."""
    for method in methods:
        if skip_reason := method.get_skip_reason(simulator, problem.has_ions):
            print(f"Skipping {method.name}, which {skip_reason}.", file=sys.stderr)
    return [method for method in methods if not method.get_skip_reason(simulator, problem.has_ions)]


def run_command(main: Callable[[list[str]], None]) -> None:
    try:
        app.run(main)
    except (ProfileError, OSError) as error:
        sys.exit(str(error))
