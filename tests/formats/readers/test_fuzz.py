"""A corrupt file gives frames or a one-line message, and never a traceback."""

import json
import os
import random
import re
import subprocess
import sys

import h5py
import numpy as np
import pytest

from tests.formats.readers import test_dataset, test_eg, test_ids_thomson, test_table
from tests.formats.samples import build_frames, write_file, write_flux_map, write_geqdsk
from tests.support import ROOT
from tfp_profiles import ProfileError, formats, read

ITERATION_COUNT = int(os.environ.get("TFP_PROFILES_FUZZ_ROUNDS", 200))
PIECES = [
    *",;\t\n \"'#=[](){}-.%\0é²", "", "0", "1", "-1", "nan", "inf", "1e999", "9" * 30,
    "Te", "R", "Z", "time", "shot", "system", "channel", "frame", "rho", "_err", "keV",
    "null", "[]", "{}", "true", "degC", "x" * 5000,
]  # fmt: skip
SEEDS = {
    "long": test_table.CLEAN,
    "labelled": "shot,t,system,channel,R,Z,Te\n1,1,a,1,1.5,0,9\n1,1.001,b,1,2,0.1,3\n1,1.02,a,1,1.5,0,8\n",
    "wide": "R,Z,10,10_err,ne_20 [m^-3]\nmm,mm,eV,eV,\n600,0,3,1,4e19\n500,0,7,5,8e19\n",
    "thomson": test_eg.THOMSON,
    "tsmap": test_eg.TSMAP,
    "omas": json.dumps({"thomson_scattering": test_ids_thomson.build_tree()}, default=np.ndarray.tolist),
}


def mutate_text(text, rng):
    tokens = re.findall(r"[\w.+]+|.", text, re.DOTALL)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(min(len(tokens), 400) + 1)
        stop = start + rng.choice([0, 1, 1, 1, 1, 2, 5, 20])
        tokens[start:stop] = [rng.choice(rng.choice([PIECES, tokens or PIECES]))]
    return "".join(tokens)


def collect_outcomes(text, path, load, rounds):
    rng, seen = random.Random(0), set()
    for _ in range(rounds):
        try:
            seen.add(len(load(write_file(path, mutate_text(text, rng)))) > 0)
        except ProfileError as error:
            assert "\n" not in str(error) and len(str(error)) < 1000
            seen.add("refused")
    return seen


@pytest.mark.parametrize("name", SEEDS)
def test_measurements(tmp_path, name):
    assert collect_outcomes(SEEDS[name], tmp_path / "damaged", read, ITERATION_COUNT) == {True, "refused"}


def test_geqdsk(tmp_path):
    def load(path):
        return read(build_frames(count=1), equilibrium=path, coordinate="rho_tor")

    text = write_geqdsk(tmp_path / "eq").read_text()
    assert collect_outcomes(text, tmp_path / "damaged", load, ITERATION_COUNT // 5) == {True, "refused"}


def test_hdf5_files(tmp_path):
    formats.write_archive(tmp_path / "seed_archive.h5", [build_frames(shot=1, system=list("cccee"))])
    test_dataset.build_dataset().to_netcdf(tmp_path / "seed_dataset.nc", engine="h5netcdf")
    write_flux_map(tmp_path / "seed_flux.h5")
    with h5py.File(tmp_path / "seed_omas.h5", "w") as file:
        for path, value in test_ids_thomson.iterate_leaves(
            {"thomson_scattering": test_ids_thomson.build_tree()}
        ):
            file["/".join(map(str, path))] = value
    count, first_case, outcomes = ITERATION_COUNT // 8, 0, []
    while first_case < 4 * count:
        arguments = ["-m", "tests.formats.readers.fuzz_binary_files", tmp_path, str(count), str(first_case)]
        child = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
        # A negative code is a signal: a crash or a hang inside HDF5.
        assert child.returncode <= 0, child.stderr
        outcomes += child.stdout.split()[1::2]
        first_case = int(child.stdout.split()[-2]) + 1
    assert {"read", "refused"} <= set(outcomes)
    assert outcomes.count("read") + outcomes.count("refused") > 0.9 * 4 * count
