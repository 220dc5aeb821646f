"""Reads seeded corruptions of the files in a directory. A child process, since HDF5 itself may crash or hang.

Prints each case before it runs and its outcome after, and starts at the case given on the command line.
"""

import itertools
import logging
import random
import signal
import sys
from pathlib import Path

from tests.formats.samples import build_frames
from tfp_profiles import ProfileError, read

_CPU_SECONDS_PER_CASE = 5


def run_cases(directory, iteration_count, first_case):
    cases = itertools.product(sorted(directory.glob("seed_*")), range(iteration_count))
    for index, (seed_path, seed) in itertools.islice(enumerate(cases), first_case, None):
        content, rng = bytearray(seed_path.read_bytes()), random.Random(seed)
        for _ in range(rng.choice([1, 4, 16])):
            content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
        (path := directory / f"corrupt{seed_path.suffix}").write_bytes(content)
        print(index, "started", flush=True)
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS_PER_CASE)
        try:
            read(build_frames(), equilibrium=path) if "flux" in seed_path.name else read(path)
            print(index, "read", flush=True)
        except ProfileError:
            print(index, "refused", flush=True)


if __name__ == "__main__":
    logging.disable()
    run_cases(Path(sys.argv[1]), *map(int, sys.argv[2:]))
