"""Gradient errors on narrow tanh pedestals: python -m tools.measure_resolution [--model=MODEL]."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from absl import app, flags

import tfp_profiles
from tfp_profiles.data.frames import Frames

WIDTHS = (0.015, 0.025, 0.06)
LAYOUTS = ("dense edge", "pooled points", "even chord")
_RELATIVE_NOISE = 0.05
# The value outside, the height of the step and the height of the core above it.
_SHAPES = {"te": (20.0, 700.0, 2200.0), "ne": (0.4, 4.5, 1.5)}
_CHORD_AXIS, _CHORD_RADIUS = 1.7, 0.6


def compute_profile(quantity: str, rho: np.ndarray, center: float, width: float) -> np.ndarray:
    outside, step, core = _SHAPES[quantity]
    return (
        outside
        + (step + core * np.clip(1 - rho**2, 0, None) ** 1.5)
        * (1 - np.tanh(2 * (np.abs(rho) - center) / width))
        / 2
    )


def simulate_pedestal(
    layout: str, width: float, center: float, frame_count: int, rng: np.random.Generator
) -> Frames:
    """Every layout has at least two points across the width."""
    rho = {
        "dense edge": np.r_[np.linspace(0.03, 0.85, 14), np.linspace(0.89, 1.07, 36)],
        "pooled points": np.r_[rng.uniform(0, 0.9, 120), rng.uniform(0.9, 1.08, 180)],
        "even chord": np.linspace(-1.1, 1.1, max(round(4.4 / width), 140) + 1),
    }[layout]
    fields: dict[str, Any] = {}
    for q in _SHAPES:
        true = np.tile(compute_profile(q, rho, center, width), (frame_count, 1))
        fields |= {
            q: true * (1 + _RELATIVE_NOISE * rng.standard_normal(true.shape)),
            f"{q}_error": _RELATIVE_NOISE * true,
        }
    if layout == "even chord":
        return Frames(position=_CHORD_AXIS + _CHORD_RADIUS * rho, coordinate="major_radius", **fields)
    return Frames(position=rho, coordinate="rho_pol", **fields)


def measure_pedestals(
    fit: Callable[[Frames, np.ndarray], Mapping[Any, Any]], seed: int, layouts: tuple[str, ...] = LAYOUTS
) -> pd.DataFrame:
    """Scores the gradient within one width of the center, for four centers of ten frames each."""
    rng, rows = np.random.default_rng(seed), []
    for layout, width, _ in itertools.product(layouts, WIDTHS, range(4)):
        center = rng.uniform(0.95, 0.99)
        rho = np.linspace(center - width, center + width, 41)
        origin, length = (_CHORD_AXIS, _CHORD_RADIUS) if layout == "even chord" else (0.0, 1.0)
        result = fit(simulate_pedestal(layout, width, center, 10, rng), origin + length * rho)
        for q in _SHAPES:
            true = np.subtract(*(compute_profile(q, rho + step, center, width) for step in (1e-6, -1e-6))) / (
                2e-6 * length
            )
            residual, std = (
                np.asarray(result[f"{q}_gradient"]) - true,
                np.asarray(result[f"{q}_gradient_std"]),
            )
            squares = {"error": np.mean(residual**2), "std": np.mean(std**2)}
            scores = {name: square / np.mean(true**2) for name, square in squares.items()}
            rows.append(
                {
                    "layout": layout,
                    "width": width,
                    "quantity": q,
                    **scores,
                    "coverage": np.mean(np.abs(residual) <= 1.96 * std),
                }
            )
    table = pd.DataFrame(rows).groupby(["layout", "width", "quantity"]).mean(skipna=False)
    table[["error", "std"]] **= 0.5
    return (100 * table).unstack("quantity").round(1)


def main(_: list[str]) -> None:
    fit = functools.partial(tfp_profiles.fit, model=flags.FLAGS.model, channel_gains=False)
    print(measure_pedestals(lambda frames, grid: fit(frames, grid=grid), flags.FLAGS.seed).to_string())


if __name__ == "__main__":
    flags.DEFINE_string("model", None, "Default: the bundled ones.")
    flags.DEFINE_integer("seed", 2000, "Use 1000 while tuning.")
    app.run(main)
