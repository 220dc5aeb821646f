"""Frames of random simulated machines, with their true profiles as labels."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, get_point_fields
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.simulation.charge_exchange import simulate_ion_shot
from tfp_profiles.simulation.faults import ChannelFaults
from tfp_profiles.simulation.machine import sample_machine
from tfp_profiles.simulation.shots import simulate_shot
from tfp_profiles.training.example_cache import Arrays, ExampleCache
from tfp_profiles.training.labels import FINE_POINT_COUNT, build_labels

Example = tuple[Arrays, Arrays]

_SHOT_LENGTH = 7
_OUTSIDE_RHO = 1.08
# The ELBO grows with the points, and the other losses do not.
_FULL_ELBO_CHANNEL_COUNT = 150


def generate_synthetic_examples(
    machine_count: int, architecture: Architecture, max_channel_count: int, rng: np.random.Generator
) -> Iterator[Example]:
    """Yields the points and labels of one shot of each machine, as `ExampleCache.append` takes them."""
    coordinate = "rho_pol" if architecture.is_symmetric else "major_radius"
    for _ in range(machine_count):
        shot, is_modeled = _simulate_random_shot(architecture.quantities, coordinate, max_channel_count, rng)
        # The first and the last frame are in the ramps, which are a small part of a real shot.
        rows = slice(None) if rng.random() < 0.4 else slice(1, -1)
        example = _build_example(shot[rows], architecture.quantities, is_modeled)
        is_flipped = not architecture.is_symmetric and rng.random() < 0.3
        yield _transform_positions(example, architecture.quantities, 0.0, -1.0 if is_flipped else 1.0)


def build_replay_dataset(
    machine_count: int, architecture: Architecture, channel_count: int, rng: np.random.Generator
) -> ExampleCache:
    """Returns synthetic examples that lie within the architecture's span, padded to `channel_count`.

    Without them, an encoder that is trained on a few quiescent shots learns to reject a steep edge as outliers.
    """
    assert architecture.span
    cache, (span_start, span_stop) = ExampleCache(channel_count), architecture.span
    for points, labels in generate_synthetic_examples(machine_count, architecture, channel_count, rng):
        low, high = np.sort(labels["target_position"][0, [0, -1]])
        inner_margin, outer_margin = (span_stop - span_start) * rng.uniform(0.02, 0.1, 2)
        start = 0.0 if architecture.is_symmetric else span_start + inner_margin
        scale = (span_stop - outer_margin - start) / (high - low)
        example = points, labels | {"elbo_weight": 0 * labels["elbo_weight"]}
        cache.append(*_transform_positions(example, architecture.quantities, start - scale * low, scale))
    return cache


def _simulate_random_shot(
    quantities: tuple[str, ...], coordinate: str, max_channel_count: int, rng: np.random.Generator
) -> tuple[Frames, bool]:
    """Also returns whether the likelihood, whose points are independent, describes the shot."""
    if quantities != ELECTRON_QUANTITIES:
        shot = simulate_ion_shot(
            quantities[0], coordinate, _SHOT_LENGTH, rng, max_channel_count, FINE_POINT_COUNT
        )
        return shot, True
    machine = dataclasses.replace(sample_machine(rng, coordinate, max_channel_count), empty_fraction=0.0)
    shot = simulate_shot(machine, ChannelFaults(machine, rng), _SHOT_LENGTH, rng, None, FINE_POINT_COUNT)
    return shot, not machine.blind_fraction and machine.pulse_count == 1


def _build_example(frames: Frames, quantities: tuple[str, ...], is_modeled: bool) -> Example:
    truth = frames.truth
    assert truth
    curves = {q + suffix: getattr(truth, q + suffix) for q in quantities for suffix in ("", "_gradient")}
    elbo_weight = is_modeled * min(1.0, _FULL_ELBO_CHANNEL_COUNT / frames.channel_count)
    labels = build_labels(quantities, truth.position, curves, truth.rho > _OUTSIDE_RHO, elbo_weight)
    return {name: getattr(frames, name) for name in get_point_fields(quantities)}, labels


def _transform_positions(
    example: Example, quantities: tuple[str, ...], shift: float, scale: float
) -> Example:
    points, labels = example
    labels = labels | {f"target_{q}_slope": labels[f"target_{q}_slope"] / scale for q in quantities}
    labels["target_position"] = shift + scale * labels["target_position"]
    return points | {"position": shift + scale * points["position"]}, labels
