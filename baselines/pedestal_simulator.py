"""Shots with a closed-form pedestal, for measuring the error of pedestal parameters and edge gradients."""

import dataclasses
from typing import Any

import numpy as np

from tfp_profiles.data.frames import Frames, Truth

# Of the channels, this fraction is an edge system between the two positions.
_EDGE_CHANNEL_FRACTION, _EDGE_RANGE = 0.74, (0.88, 1.08)
_TRUTH_POSITIONS = np.linspace(0.85, 1.06, 211)
# By quantity: the pedestal height, and relative to it the offset, the core slope and the absolute noise.
_SHAPES = {"te": (800.0, 0.025, 4.0, 0.003), "ne": (4e19, 0.08, 1.0, 0.007)}


@dataclasses.dataclass(frozen=True)
class PedestalScenario:
    """
    Attributes:
        width: the full width of the tanh, in rho_pol.
        is_exact: whether the profile outside 0.7 is exactly an mtanh. If not, the core is curved and the
            scrape-off layer decays exponentially.
        noise: relative standard deviation, which is reported exactly.
        gain_std: of each channel's log gain, constant in a shot.
        outlier_fraction: of points that are multiplied by a factor of 1.5 to 4, or its inverse.
        position_std: of the pedestal's position from frame to frame.
        channel_count: 61 gives the edge system a spacing of 0.45% of the radius.
    """

    width: float
    is_exact: bool = True
    noise: float = 0.05
    gain_std: float = 0.0
    outlier_fraction: float = 0.0
    position_std: float = 0.0
    channel_count: int = 61


@dataclasses.dataclass(frozen=True)
class PedestalShot:
    """`parameters` are the true [frame] values, by the names of the result's variables."""

    frames: Frames
    parameters: dict[str, np.ndarray]


def simulate_pedestal_shot(scenario: PedestalScenario, frame_count: int, seed: int) -> PedestalShot:
    """Simulates a shot on rho_pol, whose mean pedestal position and heights depend on `seed`."""
    rng, shape = np.random.default_rng(seed), (frame_count, scenario.channel_count)
    edge_count = round(_EDGE_CHANNEL_FRACTION * shape[1])
    channels = np.append(
        np.linspace(0.02, 0.86, shape[1] - edge_count), np.linspace(*_EDGE_RANGE, edge_count)
    )
    position = rng.normal(
        1 - scenario.width / 2 + rng.uniform(-0.005, 0.005), scenario.position_std, (frame_count, 1)
    )
    grid = np.tile(_TRUTH_POSITIONS, (frame_count, 1))
    fields: dict[str, Any] = {}
    truth: dict[str, np.ndarray] = {}
    parameters: dict[str, np.ndarray] = {}
    for q, (typical_height, offset, slope, noise_floor) in _SHAPES.items():
        height = typical_height * rng.lognormal(0, 0.2)
        exact, separatrix, truth[q], above, below = (
            height * _evaluate_shape(scenario, position, offset, slope, x)
            for x in (channels, np.ones(1), grid, grid + 1e-6, grid - 1e-6)
        )
        truth[f"{q}_gradient"] = (above - below) / 2e-6
        gain, error = (
            rng.lognormal(0, scenario.gain_std, shape[1]),
            np.hypot(scenario.noise * exact, noise_floor * height),
        )
        outlier_factor = rng.uniform(1.5, 4, shape) ** rng.choice([-1, 1], shape)
        factor = gain * np.where(rng.random(shape) < scenario.outlier_fraction, outlier_factor, 1)
        fields |= {q: factor * rng.normal(exact, error), f"{q}_error": gain * error}
        parameters |= {
            f"{q}_pedestal_height": np.full(frame_count, height),
            f"{q}_pedestal_width": np.full(frame_count, scenario.width),
            f"{q}_pedestal_position": position[:, 0],
            f"{q}_separatrix": separatrix[:, 0],
        }
    frames = Frames(
        position=channels,
        coordinate="rho_pol",
        units={"te": "eV", "ne": "m^-3", "time": "s"},
        time=0.02 * np.arange(frame_count),
        shot=seed,
        truth=Truth(grid, grid, **truth),
        **fields,
    )
    return PedestalShot(frames, parameters)


def _evaluate_shape(
    scenario: PedestalScenario, position: np.ndarray, offset: float, slope: float, x: np.ndarray
) -> np.ndarray:
    """Returns the profile for a pedestal height of 1."""
    # Linear outside 0.7, and a parabola with zero slope on axis inside it.
    distance = position - np.where(x > 0.7, x, 0.35 + x**2 / 1.4)
    step = 0.5 + 0.5 * np.tanh(2 * distance / scenario.width)
    if scenario.is_exact:
        return offset + step * (1 - offset + slope * distance)
    core = 1 + slope * np.maximum(1 - (x / position) ** 2, 0) ** 1.5 * 0.8
    return step * core + (1 - step) * 1.5 * offset * np.exp(-np.maximum(x - 1, 0) / 0.05)
