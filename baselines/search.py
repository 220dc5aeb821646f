"""Pattern search for the settings with the lowest score, on a discrete grid for each setting."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

Choices = Mapping[str, Sequence[Any]]
_COUPLED_SETTING_COUNT = 3
"""This many leading settings are also varied in generate_pair_moves, since their optima are correlated."""
_MIN_RELATIVE_IMPROVEMENT = 0.001


def build_search_grid(low: float, high: float) -> tuple[float, ...]:
    """The numbers 1, 1.7, 3 and 5.5 times a power of ten, from `low` to `high`."""
    grid_values = (float(f"{mantissa}e{power}") for power in range(-9, 9) for mantissa in (1, 1.7, 3, 5.5))
    return tuple(value for value in grid_values if low <= value <= high)


def run_pattern_search(
    score: Callable[[Any], float], start: Any, choices: Choices, max_trial_count: int
) -> Any:
    """Minimizes `score` from the dataclass `start`, until no move improves it or `max_trial_count` have been scored."""
    best, scores = start, {start: score(start)}
    for moves in (_list_coarse_moves(choices), _list_fine_moves(choices)):
        previous = None
        while previous != best:
            previous = best
            for move in moves:
                while (trial := _apply_move(best, move, choices)) and trial not in scores:
                    if len(scores) >= max_trial_count:
                        return best
                    scores[trial] = score(trial)
                    if scores[trial] < scores[best] * (1 - _MIN_RELATIVE_IMPROVEMENT):
                        best = trial
    return best


def _list_coarse_moves(choices: Choices) -> list[dict[str, int]]:
    """Grids of over 10 values are first traversed with a stride of 2."""
    return [
        {name: sign * (1 + (len(grid_values) > 10))}
        for name, grid_values in choices.items()
        for sign in (1, -1)
    ]


def _list_fine_moves(choices: Choices) -> list[dict[str, int]]:
    def generate_pair_moves() -> Iterator[dict[str, int]]:
        for first, second in itertools.combinations(list(choices)[:_COUPLED_SETTING_COUNT], 2):
            yield from ({first: a, second: b} for a in (1, -1) for b in (1, -1))

    return [*({name: step} for name in choices for step in (1, -1)), *generate_pair_moves()]


def _apply_move(settings: Any, move: Mapping[str, int], choices: Choices) -> Any:
    """Returns None if `move` leaves a grid."""
    indices = {name: choices[name].index(getattr(settings, name)) + step for name, step in move.items()}
    if not all(0 <= index < len(choices[name]) for name, index in indices.items()):
        return None
    return dataclasses.replace(settings, **{name: choices[name][index] for name, index in indices.items()})
