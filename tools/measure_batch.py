"""Throughput, memory and correctness of `batch`: python -m tools.measure_batch [--shots=200] [CORRUPT_FILE...].

It fits simulated shots on one and on two workers of a local cluster and through a separate scheduler. Then it
kills a worker and the command during a run, and resumes it.
"""

import contextlib
import csv
import dataclasses
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import psutil
import xarray as xr
from absl import app, flags

import tfp_profiles
from tfp_profiles.formats import write_archive
from tools.local_scheduler import run_local_scheduler

_SHOTS = flags.DEFINE_integer("shots", 200, "How many shots to simulate.", lower_bound=20)
_FRAMES = flags.DEFINE_integer("frames", 50, "Frames in a shot.", lower_bound=1)
_TIMEOUT = flags.DEFINE_float("timeout", 5.0, "The --timeout of `batch`.")
_PROGRAM = Path(sys.executable).with_name("tfp-profiles")
# By then each worker has loaded the model.
_START_UP_SHOT_COUNT = 8


@dataclasses.dataclass(frozen=True)
class Sample:
    """The state after one input. `memory` is the resident size in MB of the command and its workers."""

    time: float
    memory: float


@contextlib.contextmanager
def start_batch(inputs: Sequence[object], output: Path, *options: str) -> Iterator[subprocess.Popen]:
    command = [_PROGRAM, "batch", *inputs, f"--output={output}", f"--timeout={_TIMEOUT.value}", *options]
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        yield process


def read_samples(process: subprocess.Popen, workers: Sequence[subprocess.Popen] = ()) -> Iterator[Sample]:
    roots, memory = [psutil.Process(root.pid) for root in (process, *workers)], 0.0
    for index, line in enumerate(process.stdout or ()):
        # Listing the processes takes milliseconds of the cores that are being measured.
        if index % 10 == 7:
            with contextlib.suppress(psutil.NoSuchProcess):
                memory = (
                    sum(p.memory_info().rss for root in roots for p in (root, *root.children(True))) / 1e6
                )
        if line.startswith("["):
            yield Sample(time.perf_counter(), memory)


def measure_throughput(label: str, samples: list[Sample]) -> float:
    steady = samples[_START_UP_SHOT_COUNT - 1 :]
    throughput = (len(steady) - 1) / (steady[-1].time - steady[0].time)
    print(
        f"{label}: {throughput:.2f} shots/s; "
        f"{samples[19].memory:.0f} MB after 20 shots, {samples[-1].memory:.0f} MB at the end",
        flush=True,
    )
    return throughput


def get_result_versions(output: Path) -> dict[str, int]:
    return {path.name: path.stat().st_mtime_ns for path in output.glob("*.fit.h5")}


def compare_results(label: str, output: Path, expected_by_name: dict[str, xr.Dataset]) -> None:
    with (output / "summary.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    differences = []
    for name, expected in expected_by_name.items():
        actual = xr.load_dataset(output / f"{name}.fit.h5", engine="h5netcdf", decode_timedelta=False)
        np.testing.assert_array_equal(actual["status"], expected["status"])
        differences += [
            float((abs(actual[q] - expected[q]) / expected[f"{q}_std"]).max()) for q in ("te", "ne")
        ]
    print(f"{label}: {len(rows)} rows; largest difference from a plain fit {np.nanmax(differences):.2g} std")
    for row in rows:
        if row["outcome"] != "fitted":
            print(f"    {row['outcome']}: {row['error']}")


def main(argv: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        root, expected_by_name = Path(directory), {}
        for seed in range(_SHOTS.value):
            path = root / "shots" / f"{seed:04}.h5"
            write_archive(
                path,
                [tfp_profiles.simulate(_FRAMES.value, seed, shot_length=_FRAMES.value)],
            )
            expected_by_name[path.name] = tfp_profiles.fit(tfp_profiles.read(path))[
                ["status", "te", "te_std", "ne", "ne_std"]
            ]
        valid_inputs, all_inputs = [root / "shots"], [*argv[1:], root / "shots"]

        throughputs = []
        for worker_count in (1, 2):
            with start_batch(valid_inputs, root / str(worker_count), f"--workers={worker_count}") as process:
                throughputs.append(
                    measure_throughput(f"--workers={worker_count}", list(read_samples(process)))
                )
        with start_batch(all_inputs, root / "2", "--workers=2") as process:
            process.communicate()
        compare_results("--workers=2", root / "2", expected_by_name)

        with run_local_scheduler(2) as scheduler:
            option = f"--scheduler={scheduler.address}"
            with start_batch(valid_inputs, root / "scheduler", option) as process:
                throughputs.append(
                    measure_throughput("--scheduler", list(read_samples(process, scheduler.workers)))
                )
            with start_batch(all_inputs, root / "killed", option) as process:
                for index, _ in enumerate(read_samples(process)):
                    if index == _SHOTS.value // 4:
                        scheduler.workers[0].kill()
                    elif index == _SHOTS.value // 2:
                        process.kill()
            before = get_result_versions(root / "killed")
            with start_batch(all_inputs, root / "killed", option) as process:
                process.communicate()
        refit_count = len(before.items() - get_result_versions(root / "killed").items())
        print(f"Killed after {len(before)} results, of which the second run fitted {refit_count} again")
        compare_results("Resumed", root / "killed", expected_by_name)
        print(
            f"Two workers over one: {throughputs[1] / throughputs[0]:.2f} locally, "
            f"{throughputs[2] / throughputs[0]:.2f} through --scheduler"
        )


if __name__ == "__main__":
    app.run(main)
