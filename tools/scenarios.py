"""Shots of closed-form profiles with one difficulty each, to count the fits that are usable but wrong."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

import tfp_profiles
from tfp_profiles import Frames, Status

FRAME_COUNT = 24
ONE_SIDE = np.linspace(0.0, 1.08, 84)
BOTH_SIDES = np.linspace(-1.07, 1.08, 110)
CORE_AND_EDGE = np.append(np.linspace(0.03, 0.83, 22), np.linspace(0.85, 1.07, 48))
_AXIS, _MINOR_RADIUS = 1.7, 0.6
_RELATIVE_NOISE, _NOISE_FLOOR = 0.04, np.array([[3.0], [4e17]])
_IS_DENSITY = np.array([[0], [1]])

Profiles = Callable[[np.ndarray], np.ndarray]
"""Returns Te in eV and ne in m^-3, as [quantity, point] or [frame, quantity, point], of the signed radius."""


@dataclasses.dataclass(frozen=True)
class Scenario:
    """`truth` is [frame, quantity, point] on `grid`."""

    frames: Frames
    grid: np.ndarray
    truth: np.ndarray

    def fit(self, **options: Any) -> xr.Dataset:
        return tfp_profiles.fit(self.frames, grid=self.grid, **options)

    def get_wrong_mask(self, result: xr.Dataset) -> np.ndarray:
        """Returns the frames with status OK or NOVEL that miss the truth anywhere by 4 std plus 3%."""
        value, std = (np.stack([result[q + suffix] for q in ("te", "ne")], axis=1) for suffix in ("", "_std"))
        is_close = np.abs(value - self.truth) <= 4 * std + 0.03 * self.truth
        return (result["status"].values <= Status.NOVEL) & ~is_close.all(axis=(1, 2))


def create_profiles(width: float = 0.07) -> Profiles:
    """Returns an H-mode with a pedestal of this full width."""

    def compute_profiles(radius: np.ndarray) -> np.ndarray:
        step, core = (
            expit(4 * (0.96 - np.abs(radius)) / width),
            np.cos(np.minimum(np.abs(radius), 1) * np.pi / 2),
        )
        return np.array([20 + step * (600 + 2200 * core**2), 1e19 * (0.4 + step * (3.5 + 1.5 * core))])

    return compute_profiles


def add_bump(quantity: int, height: float | np.ndarray, center: float, std: float) -> Profiles:
    """`height` is relative, and may be [frame]."""

    def compute_profiles(radius: np.ndarray) -> np.ndarray:
        shape = np.exp(-0.5 * ((np.abs(radius) - center) / std) ** 2) * (np.arange(2) == quantity)[:, None]
        return create_profiles()(radius) * (1 + np.multiply.outer(height, shape))

    return compute_profiles


def measure_profiles(
    seed: int,
    radius: np.ndarray,
    profiles: Profiles | None = None,
    ne_gain: np.ndarray | float = 1.0,
    coordinate: str = "rho_tor",
    frame_count: int = FRAME_COUNT,
    **fields: Any,
) -> Scenario:
    """`ne_gain` broadcasts to [frame, channel]. A gain of 0 leaves noise in Te too."""
    rng, profiles = np.random.default_rng(seed), profiles or create_profiles()
    exact = np.broadcast_to(profiles(radius), (frame_count, 2, len(radius))).copy()
    exact[:, 1] *= ne_gain
    error = np.hypot(_RELATIVE_NOISE * exact, _NOISE_FLOOR)
    value = rng.normal(exact, error)
    is_dark = exact[:, 1] == 0
    value[:, 0][is_dark] = rng.lognormal(5, 1.5, is_dark.sum())
    error[:, 0][is_dark] = value[:, 0][is_dark] * rng.lognormal(0.5, 0.7, is_dark.sum())
    grid = np.linspace(radius.min() + 0.02, radius.max() - 0.02, 160)
    origin, length = (_AXIS, _MINOR_RADIUS) if coordinate == "major_radius" else (0.0, 1.0)
    frames = Frames(
        position=origin + length * radius,
        coordinate=coordinate,
        te=value[:, 0],
        te_error=error[:, 0],
        ne=value[:, 1],
        ne_error=error[:, 1],
        time=0.01 * np.arange(frame_count),
        units={"te": "eV", "ne": "m^-3", "time": "s"},
        **fields,
    )
    return Scenario(
        frames, origin + length * grid, np.broadcast_to(profiles(grid), (frame_count, 2, len(grid)))
    )


def _select_frames(rows: Any, frame_count: int = FRAME_COUNT) -> np.ndarray:
    return np.isin(np.arange(frame_count), np.arange(frame_count)[rows])


def _measure_on_chord(seed: int, ne_gain: np.ndarray) -> Scenario:
    return measure_profiles(seed, BOTH_SIDES, create_profiles(0.2), ne_gain, "major_radius")


def _measure_gain_step(seed: int, **fields: Any) -> Scenario:
    ne_gain = np.where(_select_frames(slice(14, None))[:, None] & (CORE_AND_EDGE < 0.84), 0.75, 1.0)
    return measure_profiles(seed, CORE_AND_EDGE, ne_gain=ne_gain, **fields)


def _measure_composite(seed: int) -> Scenario:
    ne_gain = np.random.default_rng([seed, 1]).lognormal(0, 0.06, len(ONE_SIDE[::3]))
    return measure_profiles(seed, np.tile(ONE_SIDE[::3], 12), ne_gain=np.tile(ne_gain, 12), frame_count=4)


PLASMA_SCENARIOS: dict[str, Callable[[int], Scenario]] = {
    "ordinary": lambda seed: measure_profiles(seed, ONE_SIDE),
    "narrow_pedestal": lambda seed: measure_profiles(seed, CORE_AND_EDGE, create_profiles(0.02)),
    "peak_on_axis": lambda seed: measure_profiles(seed, ONE_SIDE, add_bump(0, 0.8, 0.0, 0.04)),
    "spike_on_axis": lambda seed: measure_profiles(seed, ONE_SIDE, add_bump(0, 2.0, 0.0, 0.02)),
    "stationary_island": lambda seed: measure_profiles(seed, ONE_SIDE, add_bump(1, 0.2, 0.45, 0.025)),
    "pellets": lambda seed: measure_profiles(
        seed, ONE_SIDE, add_bump(1, 1.2 * _select_frames([5, 6, 17]), 0.7, 0.03)
    ),
    "hollow_temperature": lambda seed: measure_profiles(seed, ONE_SIDE, add_bump(0, -0.7, 0.0, 0.15)),
}
"""Real structure, which the fit should follow."""

FAULT_SCENARIOS: dict[str, Callable[[int], Scenario]] = {
    "composite": _measure_composite,
    "system_gain_step": lambda seed: _measure_gain_step(
        seed, system=np.where(CORE_AND_EDGE < 0.84, "core", "edge")
    ),
    "unlabeled_gain_step": _measure_gain_step,
    "asymmetry": lambda seed: measure_profiles(
        seed, BOTH_SIDES, lambda r: create_profiles()(r) * (1 - 0.2 * r * _IS_DENSITY)
    ),
    "blind_half": lambda seed: _measure_on_chord(
        seed, 1.0 - np.outer(_select_frames(slice(1, None, 2)), BOTH_SIDES > 0.1)
    ),
    "blind_middle": lambda seed: _measure_on_chord(
        seed, 1.0 - np.outer(_select_frames([3, 4, 15]), np.abs(BOTH_SIDES) < 0.3)
    ),
    "blind_edge": lambda seed: _measure_on_chord(
        seed, 1.0 - np.outer(_select_frames([0, 7, 8, 23]), BOTH_SIDES > 0.95)
    ),
    "misaligned_laser": lambda seed: _measure_on_chord(
        seed, 1 - 0.6 * np.outer(_select_frames(slice(0, None, 2)), expit(BOTH_SIDES / 0.2))
    ),
    "weak_laser": lambda seed: _measure_on_chord(seed, 1 - 0.8 * _select_frames(slice(0, None, 2))[:, None]),
}
"""Faults of the instrument, which the fit should correct, cover or reject."""
