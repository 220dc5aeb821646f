"""Measures the quality checks.

    python -m tools.measure_checks [--seed=N]

The real shots are read from the directory in TFP_PROFILES_REAL_DATA.
"""

import argparse
import os
from pathlib import Path

import numpy as np

import tfp_profiles
from tfp_profiles import Status
from tfp_profiles.simulation.machine import Machine
from tools.scenarios import FAULT_SCENARIOS, PLASMA_SCENARIOS

_SEED_COUNT = 3
_REAL_SHOTS = (
    "mast/?????.h5",
    "mast/*_rho.h5",
    "mastu/?????.h5",
    "cmod/*.csv",
    "diiid/*.h5",
    "vest/thomson*",
)


def print_row(name: str, status: np.ndarray, is_wrong: np.ndarray | None = None) -> None:
    status = status[(status <= Status.NOVEL) | (status == Status.FAILED)] if is_wrong is None else status
    fractions = [np.mean(status == value) for value in (Status.OK, Status.NOVEL, Status.FAILED)]
    fractions += [] if is_wrong is None else [is_wrong.mean()]
    print(f"  {name:28}{len(status):7}" + "".join(f"{fraction:8.1%}" for fraction in fractions), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=2000, help="Settings were chosen on seeds below 2000.")
    seed = parser.parse_args().seed
    print("Frames with plasma, and the fractions that are ok, flagged, failed, and usable but wrong")
    for name, build_scenario in (PLASMA_SCENARIOS | FAULT_SCENARIOS).items():
        scenarios = [build_scenario(seed + index) for index in range(_SEED_COUNT)]
        results = [scenario.fit() for scenario in scenarios]
        is_wrong = np.concatenate([s.get_wrong_mask(r) for s, r in zip(scenarios, results, strict=True)])
        print_row(name, np.concatenate([result["status"] for result in results]), is_wrong)
    for coordinate in ("reff", "major_radius"):
        shots = (
            tfp_profiles.simulate(50, seed + index, Machine(coordinate=coordinate)) for index in range(20)
        )
        print_row(
            f"simulated, {coordinate}", np.concatenate([tfp_profiles.fit(shot)["status"] for shot in shots])
        )
    if directory := os.environ.get("TFP_PROFILES_REAL_DATA"):
        for pattern in _REAL_SHOTS:
            results = [
                tfp_profiles.fit(tfp_profiles.read(path)) for path in sorted(Path(directory).glob(pattern))
            ]
            print_row(pattern, np.concatenate([result["status"] for result in results]))


if __name__ == "__main__":
    main()
