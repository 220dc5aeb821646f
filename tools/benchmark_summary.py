"""The headline speed ratios, at 140 channels, from one run: python -m tools.benchmark_summary [FILE].

FILE is the shot on which the whole command is timed. By default it is simulated.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from absl import app

import tfp_profiles
from tfp_profiles import formats
from tfp_profiles.data.frames import Frames
from tfp_profiles.saved_model.manifest import get_bundled_model_directory
from tools import benchmark_workloads as workloads
from tools.benchmark_workloads import SHOT_LENGTH, measure_seconds, measure_spline_seconds, simulate_thomson

_CHANNEL_COUNT = 140


def measure_fit_seconds(frames: Frames, **options: Any) -> float:
    tfp_profiles.fit(frames[:SHOT_LENGTH], **options)
    return measure_seconds(partial(tfp_profiles.fit, frames, **options))


def generate_ratios(path: Path | None, directory: Path) -> Iterator[tuple[str, float, float]]:
    """Yields a description, the measured seconds and the seconds of its reference."""
    shot, archive = (simulate_thomson(count, _CHANNEL_COUNT) for count in (SHOT_LENGTH, 3000))
    framewise = measure_fit_seconds(archive, channel_gains=False)
    yield "Frame by frame, 3,000 frames / spline", framewise, measure_spline_seconds(archive)
    default, spline_seconds = measure_fit_seconds(shot), measure_spline_seconds(shot)
    yield "Default fit, 250 frames / spline", default, spline_seconds
    yield (
        "With --smooth_time --derived / spline",
        measure_fit_seconds(shot, smooth_time=True, derived=True),
        spline_seconds,
    )

    frame, model_directory = simulate_thomson(1, _CHANNEL_COUNT), get_bundled_model_directory(shot.coordinate)
    workload = workloads.build_saved_model_workload(model_directory, frame)
    yield (
        "One frame through the SavedModel / spline",
        measure_seconds(workload),
        measure_spline_seconds(frame),
    )
    with workloads.run_server(model_directory) as address:
        remote = tfp_profiles.connect(address)
        remote.fit(shot)
        yield "gRPC on loopback / local default fit", measure_seconds(partial(remote.fit, shot)), default

    if path is None:
        formats.write_archive(path := directory / "shot.h5", [shot])
    command = partial(workloads.run_command, "fit", path, f"--output={directory / 'fit.h5'}")
    yield (
        "The command / import tensorflow",
        min(measure_seconds(command) for _ in range(3)),
        workloads.measure_import_seconds(),
    )

    yield "10 times the frames / default fit", measure_fit_seconds(archive[: 10 * SHOT_LENGTH]), default
    yield (
        "10 times the channels / default fit",
        measure_fit_seconds(simulate_thomson(SHOT_LENGTH, 10 * _CHANNEL_COUNT)),
        default,
    )
    grid = tfp_profiles.fit(frame)["position"].values
    yield (
        "10 times the grid points / default fit",
        measure_fit_seconds(shot, grid=(grid[0], grid[-1], 10 * len(grid))),
        default,
    )


def main(argv: list[str]) -> None:
    print("| Path / reference | ms | Reference, ms | Time ratio | Speed ratio |\n|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as directory:
        for name, seconds, reference in generate_ratios(Path(argv[1]) if argv[1:] else None, Path(directory)):
            cells = (
                f"{1000 * seconds:.1f}",
                f"{1000 * reference:.1f}",
                f"{seconds / reference:.2f}",
                f"{reference / seconds:.2f}",
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    app.run(main)
