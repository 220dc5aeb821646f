import subprocess
import sys

import numpy as np
import pytest

from tests.formats.samples import assert_frames_equal, write_file
from tfp_profiles import ProfileError, read

THOMSON = """# [Parameters]
# ShotNo =12
# DimName = 'Time', 'R'
# DimSize =2, 2
# DimUnit = 'ms','mm'
# ValName = 'laser number', 'Te', 'dTe', 'n_e', 'dn_e'
# ValUnit = 'arb', 'eV', 'eV', 'arb', 'arb'
# [data]
33,2409,1,90,99999,7,2
33,2436,1,20,3,8,0
33,2409,2,99999,5,9,2
33,2436,2,21,4,-1,2
"""
TSMAP = """# ShotNo = 12
# DimName = 'Time', 'R'
# DimSize = 1, 4
# DimUnit = 's', 'm'
# ValName = 'reff', 'Te', 'dTe', 'ne_original', 'dne', 'ne_calFIR', 'dne_calFIR', 'Te_fit', 'reff/a99'
# ValUnit = 'm', 'keV', 'keV', 'arb', 'arb', 'e19m-3', 'e19m-3', 'keV', ''
# [data]
4.0, 3.2, -0.3, 1.5, 0.1, 900, 90, 2.0, 0.2, 1.4, -0.5
4.0, 3.7, 0.06, 0.0, 0.1, 950, 95, 2.1, 0.3, 2.4, 0.1
4.0, 4.3, 0.54, 0.4, 0.1, 500, 50, 1.0, 0.4, 0.3, 0.9
4.0, 4.9, 1.20, 9.0, 0.1, 5, 1, 0.1, 0.5, 0.0, 2.0
"""


def test_thomson_keeps_a_repeated_time_and_masks_failed_fits(tmp_path):
    frames = read(write_file(tmp_path / "a.dat", THOMSON))
    assert (frames.time.tolist(), frames.shot.tolist()) == ([33, 33], [12, 12])
    assert frames.units == {"position": "mm", "te": "eV", "ne": "arb", "time": "ms"}
    np.testing.assert_array_equal(frames.te, [[np.nan, 20], [np.nan, 21]])
    assert frames.usable("ne").tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize(
    "change",
    [str.upper, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"), lambda t: t.replace("'", '"')],
)
def test_header_variants(tmp_path, change):
    assert_frames_equal(
        read(write_file(tmp_path / "b.dat", change(THOMSON))), read(write_file(tmp_path / "a.dat", THOMSON))
    )


def test_tsmap_gives_the_calibrated_measurements_on_reff(tmp_path):
    path = write_file(tmp_path / "a.dat", TSMAP)
    frames = read(path)
    assert (frames.coordinate, frames.units["ne"]) == ("reff", "e19m-3")
    np.testing.assert_array_equal(frames.position, [[-0.3, 0.06, 0.54, np.nan]])
    np.testing.assert_array_equal(frames.te, [[1.5, np.nan, 0.4, 9]])
    np.testing.assert_array_equal(
        [frames.ne[0], frames.ne_error[0]], [[2, 2.1, 1, 0.1], [0.2, 0.3, 0.4, 0.5]]
    )
    assert read(path, coordinate="major_radius").position.tolist() == [[3.2, 3.7, 4.3, 4.9]]
    assert read(path, coordinate="rho_tor", columns="position=reff/a99").position[0, 0] == -0.5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("=2, 2", "=99999999999, 99999999999", "DimSize claims"),
        ("33,2436,2,21,4,-1,2\n", "", "has 3 rows"),
        ("4,-1,2", "4", "not numbers between commas"),
        ("'Time', 'R'", "'Time'", "holds no profile"),
        ("33,2436,1", "34,2436,1", "time changes within a frame"),
        ("'arb', 'eV'", "'eV'", "6 units for 7 names"),
    ],
)
def test_broken_files(tmp_path, old, new, cause):
    with pytest.raises(ProfileError, match=cause):
        read(write_file(tmp_path / "a.dat", THOMSON.replace(old, new)))


def test_reading_loads_no_slow_library(tmp_path):
    code = "import sys, tfp_profiles; tfp_profiles.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code, write_file(tmp_path / "a.dat", THOMSON)], text=True
    )
    assert not {"pandas", "pint", "xarray", "scipy", "imas", "tensorflow"} & set(loaded.split())
