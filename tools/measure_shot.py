"""Measures whole-shot inference.

    python -m tools.measure_shot [--model=MODEL] [--parts=accuracy,overhead,carry_over,island,real]

The real shots are read from the directory in TFP_PROFILES_REAL_DATA, and always use the bundled models.
"""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

import tfp_profiles
from baselines.methods import spline
from tfp_profiles.data.frames import Frames, Truth, concatenate_frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.evaluation import metrics
from tfp_profiles.fitting.fitter import Fitter, resolve_fitter
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.simulation.faults import ChannelFaults
from tfp_profiles.simulation.machine import Machine
from tfp_profiles.simulation.shots import simulate_shot

OPTIONS_BY_LABEL: dict[str, dict[str, Any]] = {
    "frame by frame": {"channel_gains": False},
    "gains": {},
    "gains and time": {"smooth_time": True},
}
UNEVEN_GAINS = Machine(ne_gain=0.07)


def simulate_pellet_shot(seed: int, frame_count: int, machine: Machine = UNEVEN_GAINS) -> Frames:
    """Simulates a shot with a pellet and with its own gains."""
    faults = ChannelFaults(machine, np.random.default_rng([seed, 1]))
    return simulate_shot(machine, faults, frame_count, np.random.default_rng(seed), pellet=True).replace(
        shot=seed
    )


def get_jump_mask(truth: Truth) -> np.ndarray:
    """Returns which frames are adjacent to a jump in the true profiles."""
    logs = np.log([truth.te, truth.ne])
    change = np.nan_to_num(np.abs(np.diff(logs, axis=1) * (truth.rho[1:] < 1)).max(axis=(0, 2)))
    jump = change > np.maximum(0.03, 4 * median_filter(change, 7))
    return np.append(jump, False) | np.append(False, jump)


def compute_errors(fitter: Fitter, frames: Frames, **options: Any) -> tuple[np.ndarray, dict[str, float]]:
    """Returns the [metric, frame] errors, and the coverage of each 95% credible interval."""
    assert frames.truth
    fit = fitter.fit_on_frame_grids(frames, frames.truth.position, FitOptions(**options))
    coverage = {
        name: percentage
        for name, percentage in metrics.compute_coverage(frames.truth, fit).items()
        if name.endswith("95")
    }
    return np.array(list(metrics.compute_errors(frames.truth, fit).values())), coverage


def print_row(name: str, numbers: Iterable[float], digits: int = 2) -> None:
    print(f"  {name:44}" + "".join(f"{number:9.{digits}f}" for number in numbers), flush=True)


def measure_accuracy(fitter: Fitter, seed: int) -> None:
    frames = concatenate_frames([simulate_pellet_shot(seed + i, 300) for i in range(10)])
    assert frames.truth
    print("Ten shots of 300 frames. Mean errors: Te profile, Te edge gradient, ne profile, ne edge gradient")
    baseline_error = np.array(
        list(metrics.compute_errors(frames.truth, spline.fit(frames, frames.truth.position)).values())
    )
    found = {name: compute_errors(fitter, frames, **options) for name, options in OPTIONS_BY_LABEL.items()}
    common = np.isfinite([baseline_error, *(error for error, _ in found.values())]).all(axis=(0, 1))
    print_row("robust spline, %", baseline_error[:, common].mean(axis=1))
    for name, (error, _) in found.items():
        print_row(
            f"{name}, over the spline",
            error[:, common].mean(axis=1) / baseline_error[:, common].mean(axis=1),
            3,
        )
    is_at_jump = get_jump_mask(frames.truth) & common
    framewise, calibrated, smoothed = (error[:, is_at_jump].mean(axis=1) for error, _ in found.values())
    print_row(f"{is_at_jump.sum()} frames at jumps, over frame by frame", smoothed / framewise)
    print_row("the same, over gains alone", smoothed / calibrated)
    print("95% coverage: core and edge of Te, its gradient, ne and its gradient")
    for name, (_, coverage) in found.items():
        print_row(name, coverage.values(), 1)


def measure_calibration_overhead(fitter: Fitter, seed: int) -> None:
    print("Default over --nochannel_gains")
    exact = Machine(te_gain=0.0, ne_gain=0.0)
    cases = {"no": (exact, [(100, 10), (6, 60)]), "7%": (UNEVEN_GAINS, [(6, 60), (3, 60)])}
    for name, (machine, sizes) in cases.items():
        for length, count in sizes:
            frames = concatenate_frames(
                [simulate_pellet_shot(seed + i, length, machine) for i in range(count)]
            )
            on, off = (
                np.nanmean(compute_errors(fitter, frames, channel_gains=on)[0], axis=1)
                for on in (True, False)
            )
            print_row(f"{name} gain errors, {length} frames", on / off, 3)


def measure_carry_over(fitter: Fitter, seed: int) -> None:
    print("Single frames, over their own shot's default fit: with another shot's gains, and with none")
    errors = []
    for index in range(6):
        earlier, shot = np.split(np.arange(100), 2)
        campaign = tfp_profiles.simulate(100, seed + index, UNEVEN_GAINS)
        frames, calibration = campaign[shot], fitter.fit(campaign[earlier])
        single = frames.replace(shot=np.arange(len(frames)))
        fits = (frames, None), (single, calibration), (single, None)
        errors.append([compute_errors(fitter, part, calibration=gains)[0] for part, gains in fits])
    own, carried, none = np.nanmean(errors, axis=(0, 3))
    print_row("--calibration", carried / own)
    print_row("no calibration", none / own)


def measure_island_retention(
    fitter: Fitter, seed: int, gain_std: float, **options: Any
) -> tuple[float, float]:
    """Returns the fitted fraction of a stationary, narrow 25% bump in ne, and the 95% coverage around it."""
    rng, position, grid = np.random.default_rng(seed), np.linspace(-1.1, 1.12, 80), np.linspace(0.4, 0.7, 13)
    shots, length = 10, 40

    def compute_profiles(rho: np.ndarray, bump: float = 0.25) -> np.ndarray:
        edge = 0.5 - 0.5 * np.tanh((np.abs(rho) - 0.92) / 0.12)
        island = 1 + bump * np.exp(-0.5 * ((np.abs(rho) - 0.55) / 0.05) ** 2)
        return np.array(
            [2 * np.exp(-2 * rho**2) * edge + 0.02, (3 * (1 - 0.3 * rho**2) * edge + 0.1) * island]
        )

    gains = np.exp(rng.normal(size=(2, shots, len(position))) * [[[0]], [[gain_std]]]).repeat(length, axis=1)
    exact = compute_profiles(position)[:, None] * gains
    (te, ne), (te_error, ne_error) = rng.normal(exact, 0.03 * exact), 0.03 * exact
    frames = Frames(
        position=position,
        coordinate="rho_tor",
        te=te,
        te_error=te_error,
        ne=ne,
        ne_error=ne_error,
        shot=np.arange(shots).repeat(length),
    )
    result, true, plain = (
        fitter.fit(frames, grid=grid, **options),
        compute_profiles(grid)[1],
        compute_profiles(grid, 0)[1],
    )
    retention = (result["ne"].values - plain)[:, 6].mean() / (true - plain)[6]
    return retention, np.mean(np.abs(result["ne"].values - true) < 1.96 * result["ne_std"].values)


def measure_island(fitter: Fitter, seed: int) -> None:
    print(
        f"A stationary bump, bundled model: % of its height retained and % coverage: {', '.join(OPTIONS_BY_LABEL)}"
    )
    for gain_std in (0.0, 0.03, 0.07):
        fractions = [
            measure_island_retention(resolve_fitter("rho_tor"), seed, gain_std, **options)
            for options in OPTIONS_BY_LABEL.values()
        ]
        print_row(f"{gain_std:.0%} gain errors", 100 * np.ravel(fractions), 0)


def compute_held_out_errors(frames: Frames, **options: Any) -> np.ndarray:
    """Returns the [quantity] median absolute log ratio of held-out points to their predictions."""
    ratios = []
    for seed in range(3):
        observed, held_out = metrics.hold_out_channels(frames, seed)
        result = tfp_profiles.fit(observed, **options)
        ratios.append(
            [
                metrics.compute_log_ratios(frames, held_out, q, result[f"{q}_predicted"])
                for q in ELECTRON_QUANTITIES
            ]
        )
    return np.nanmedian(np.abs(ratios), axis=(0, 2, 3))


def measure_real_shots(fitter: Fitter, seed: int) -> None:
    if not (directory := os.environ.get("TFP_PROFILES_REAL_DATA")):
        print("Set TFP_PROFILES_REAL_DATA to measure real shots.")
        return
    print(f"Held-out points of real shots, median % error in Te and ne: {', '.join(OPTIONS_BY_LABEL)}")
    for path in (Path(directory, "mast", name) for name in ("27873.h5", "28819.h5", "28819_rho.h5")):
        frames = tfp_profiles.read(path)
        print_row(
            path.name,
            100
            * np.concatenate(
                [compute_held_out_errors(frames, **options) for options in OPTIONS_BY_LABEL.values()]
            ),
        )


def main() -> None:
    parts = {
        "accuracy": measure_accuracy,
        "overhead": measure_calibration_overhead,
        "carry_over": measure_carry_over,
        "island": measure_island,
        "real": measure_real_shots,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", help="For the simulated shots. Default: the bundled one.")
    parser.add_argument("--seed", type=int, default=2000, help="Settings were chosen on 1000 to 1999.")
    parser.add_argument("--parts", default=",".join(parts))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts.split(",")) - set(parts):
        parser.error(f"there is no part {unknown.pop()}. Choose from {', '.join(parts)}.")
    fitter = resolve_fitter(UNEVEN_GAINS.coordinate, arguments.model)
    for name in arguments.parts.split(","):
        parts[name](fitter, arguments.seed)


if __name__ == "__main__":
    main()
