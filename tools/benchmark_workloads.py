"""The inputs and timed calls that the benchmarks share. The seeds are ones that nothing was tuned on."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfp_profiles
from baselines.methods import spline
from baselines.pedestal_simulator import PedestalScenario, simulate_pedestal_shot
from baselines.transport_simulator import charge_exchange
from tfp_profiles.data.frames import Frames, concatenate_frames
from tfp_profiles.fitting.grid import build_default_grid
from tfp_profiles.simulation.machine import Machine

SHOT_LENGTH = 250
_SEED = 9000
_PROGRAM = Path(sys.executable).with_name("tfp-profiles")
_MAX_SPLINE_FRAME_COUNT = 1000
_MIN_TOTAL_SECONDS, _MAX_RUN_COUNT = 2.0, 30

Workload = Callable[[], object]


def simulate_thomson(frame_count: int, channel_count: int) -> Frames:
    machine = Machine(channel_count=channel_count, empty_fraction=0.0)
    frames = tfp_profiles.simulate(max(frame_count, SHOT_LENGTH), _SEED, machine, SHOT_LENGTH)
    # A part of a shot is taken from its flat top.
    return frames[max(SHOT_LENGTH - frame_count, 0) // 2 :][:frame_count]


def simulate_faults(frame_count: int, channel_count: int) -> Frames:
    """Of three frames, one has sides that disagree and one has blind channels, so that the checks act."""
    frames, rng = simulate_thomson(frame_count, channel_count), np.random.default_rng(_SEED)
    fault, fraction = np.arange(frame_count)[:, None] % 3, np.linspace(0, 1, channel_count)
    ne = frames.ne * np.where(fault == 0, 0.7 + 0.6 * fraction, 1)
    return frames.replace(
        ne=np.where((fault == 1) & (fraction > 0.6), frames.ne_error * rng.normal(size=ne.shape), ne)
    )


def simulate_pedestals(frame_count: int, channel_count: int) -> Frames:
    scenario = PedestalScenario(
        0.03, False, gain_std=0.05, outlier_fraction=0.02, channel_count=channel_count
    )
    seeds = range(_SEED, _SEED - (-frame_count // SHOT_LENGTH))
    return concatenate_frames([simulate_pedestal_shot(scenario, SHOT_LENGTH, s).frames for s in seeds])[
        :frame_count
    ]


def simulate_ions(frame_count: int, channel_count: int) -> Frames:
    """Ti, rotation and impurity density, in shots of 20 frames."""
    frames = charge_exchange.simulate(2 * frame_count + 2, _SEED, channel_count=channel_count)
    return frames[frames.usable("ti").any(axis=1)][:frame_count]


def measure_seconds(workload: Workload) -> float:
    """Returns the shortest wall time of the runs that fit in two seconds."""
    times: list[float] = []
    while sum(times) < _MIN_TOTAL_SECONDS and len(times) < _MAX_RUN_COUNT:
        start = time.perf_counter()
        workload()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_spline_seconds(frames: Frames) -> float:
    """Extrapolates from the first frames, since the spline fits one frame at a time."""
    subset = frames[:_MAX_SPLINE_FRAME_COUNT]
    grid = np.tile(build_default_grid([subset]), (len(subset), 1))
    return measure_seconds(partial(spline.fit, subset, grid)) * len(frames) / len(subset)


def measure_import_seconds() -> float:
    command = [sys.executable, "-c", "import tensorflow"]
    return min(
        measure_seconds(partial(subprocess.run, command, check=True, capture_output=True)) for _ in range(3)
    )


def run_command(*arguments: object) -> None:
    subprocess.run([_PROGRAM, *map(str, arguments)], check=True, capture_output=True)


@contextlib.contextmanager
def run_server(model_directory: Path | None) -> Iterator[str]:
    """Serves `model_directory`, or the bundled models, on a free loopback port. Yields the address."""
    model_flags = [f"--model={model_directory}"] if model_directory else []
    with subprocess.Popen([_PROGRAM, "serve", *model_flags, "--port=0"], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().decode().split()[-1]
        finally:
            server.terminate()


def build_saved_model_workload(model_directory: Path, frames: Frames) -> Workload:
    """Calls `serving_default` through TensorFlow alone, one shot at a time."""
    model = tf.saved_model.load(str(model_directory))
    arrays = {name: getattr(frames, name) for name in frames.point_fields}
    arrays["grid"] = np.tile(build_default_grid([frames]), (len(frames), 1))
    batches = [
        {name: tf.constant(array[start : start + SHOT_LENGTH], tf.float32) for name, array in arrays.items()}
        for start in range(0, len(frames), SHOT_LENGTH)
    ]
    model.signatures["serving_default"](**batches[0])
    return lambda: [model.signatures["serving_default"](**batch)["status"].numpy() for batch in batches]
