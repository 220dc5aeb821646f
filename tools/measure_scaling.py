"""Time and peak memory of the commands against the archive's size: python -m tools.measure_scaling 20000 1000000."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from absl import app, flags

_CHANNELS = flags.DEFINE_integer("channels", 140, "Of the simulated archives.")
_PROGRAM = Path(sys.executable).with_name("tfp-profiles")


def measure_command(arguments: str, working_directory: str) -> tuple[float, float]:
    """Returns the wall time in seconds and the peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [_PROGRAM, *arguments.split()], cwd=working_directory, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`{arguments}` failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main(argv: list[str]) -> None:
    for frame_count in map(int, argv[1:]):
        commands = (
            f"simulate --frames={frame_count} --channels={_CHANNELS.value} --shot_length=250 --output=simulated.h5",
            "convert simulated.h5 --output=archive.h5",
            "train archive.h5 --output=model --steps=200",
            "fit archive.h5 --output=fit.h5",
        )
        with tempfile.TemporaryDirectory() as working_directory:
            for arguments in commands:
                seconds, gigabytes = measure_command(arguments, working_directory)
                print(
                    f"{frame_count} frames, {arguments.split()[0]}: {seconds:.1f} s, {gigabytes:.2f} GB",
                    flush=True,
                )


if __name__ == "__main__":
    app.run(main)
