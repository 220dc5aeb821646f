import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from baselines import campaigns, search, tuning
from baselines.methods import registry, spline
from baselines.problems import Problem
from baselines.transport_simulator import shots as transport_shots

CHOICES = {"a": range(15), "b": range(5)}


@dataclasses.dataclass(frozen=True)
class Pair:
    a: int = 7
    b: int = 2


@settings(derandomize=True)
@given(st.sampled_from(CHOICES["a"]), st.sampled_from(CHOICES["b"]))
def test_search_finds_the_minimum_of_a_quadratic(a, b):
    assert search.run_pattern_search(
        lambda p: 1 + (p.a - a) ** 2 + (p.b - b) ** 2, Pair(), CHOICES, 99
    ) == Pair(a, b)


def test_search_handles_correlated_settings():
    optimum = search.run_pattern_search(lambda p: 1 + 9 * (p.a - p.b - 5) ** 2 + p.b, Pair(), CHOICES, 99)
    assert optimum == Pair(5, 0)


def test_search_stops_at_max_trial_count():
    trials = []
    search.run_pattern_search(lambda p: trials.append(p) or 1 + p.a + p.b, Pair(), CHOICES, 4)
    assert len(trials) == 4


def test_tuning_improves_every_metric_and_settings_round_trip(tmp_path):
    problem = Problem.from_frames(transport_shots.simulate(12, 1000))
    method = dataclasses.replace(registry.METHODS["spline"], trial_count=10)
    tuned = tuning.tune_method(method, problem)
    for metric in problem.metric_names:
        fits = (spline.fit(problem.frames, problem.grid, s) for s in (tuned[metric], spline.Settings()))
        after, before = (problem.compute_score(fit, metric) for fit in fits)
        assert after < before
    tuning.save_settings(method, "second", tuned, tmp_path)
    assert tuning.load_settings(method, "second", tmp_path) == tuned


@pytest.mark.parametrize(
    "path", sorted(tuning.SETTINGS_DIRECTORY.glob("*/*.json")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_stored_settings_lie_on_the_search_grid(path):
    method = registry.METHODS[path.stem]
    if skip_reason := method.get_skip_reason(path.parent.name):
        pytest.skip(skip_reason)
    stored = tuning.load_settings(method, path.parent.name)
    frames = campaigns.SIMULATORS[path.parent.name](4, 0)
    assert set(stored) == set(Problem.from_frames(frames).metric_names)
    for values in stored.values():
        assert all(
            getattr(values, field) in grid_values for field, grid_values in method.module.CHOICES.items()
        )


def test_seed_sets_are_disjoint():
    seeds = [campaigns.TRAINING_SEED, *campaigns.VALIDATION_SEEDS, *campaigns.TEST_SEEDS]
    assert len(set(seeds)) == len(seeds)


def test_the_slow_methods_frames_come_evenly_from_all_test_campaigns():
    _, counts = np.unique(campaigns.build_test_problem("second")[:40].frames.campaign, return_counts=True)
    assert list(counts) == [2] * 20
