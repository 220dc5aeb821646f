"""Small inputs whose right answers are known in closed form."""

import h5py
import numpy as np
import xarray as xr
from freeqdsk import geqdsk

from tfp_profiles import Frames
from tfp_profiles.data.frames import CHANNEL_FIELDS, FRAME_FIELDS

MINOR_RADIUS = 0.5
ELONGATION = 1.6
R_GRID, Z_GRID = np.linspace(0.9, 2.6, 33), np.linspace(-1.3, 1.3, 41)


def write_file(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def assert_frames_equal(actual, expected):
    assert (actual.coordinate, actual.units) == (expected.coordinate, expected.units)
    for name in expected.point_fields + FRAME_FIELDS + CHANNEL_FIELDS:
        a, b = getattr(actual, name), getattr(expected, name)
        assert (a is None) == (b is None), name
        if a is not None and a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=1e-12, err_msg=name)
        elif a is not None:
            assert a.tolist() == b.tolist(), name


def build_frames(count=3, channels=5, **changes):
    te = 100.0 * np.arange(count)[:, None] + np.linspace(2000, 200, channels)
    fields = {
        "position": np.linspace(1.8, 2.2, channels),
        "coordinate": "major_radius",
        "te": te,
        "te_error": te / 20,
        "ne": te * 2e16,
        "ne_error": te * 1e15,
        "time": 1 + 0.02 * np.arange(count),
        "units": {"position": "m", "te": "eV", "ne": "m^-3", "time": "s"},
    }
    return Frames(**fields | changes)


def compute_psi_n(r, z, axis=1.7):
    """Nested ellipses."""
    return ((r - axis) ** 2 + (z / ELONGATION) ** 2) / MINOR_RADIUS**2


def compute_q(psi):
    return 1 + 2 * psi


def compute_rho_tor(psi):
    return np.sqrt((psi + psi**2) / 2)


def compute_psi_grid(axis=1.7):
    return compute_psi_n(R_GRID[:, None], Z_GRID, axis)


def write_geqdsk(path, axis=1.7, sign=1, grid=None):
    count = len(R_GRID)
    data = {
        "nx": count, "ny": len(Z_GRID), "rdim": 1.7, "zdim": 2.6, "rcentr": 1.7, "rleft": 0.9, "zmid": 0.0,
        "rmagx": axis, "zmagx": 0.0, "simagx": -0.3 * sign, "sibdry": 0.1 * sign, "bcentr": 2.0,
        "cpasma": 1e6, "fpol": np.ones(count), "pres": np.zeros(count),
        "qpsi": sign * compute_q(np.linspace(0, 1, count)),
        "psi": sign * (0.4 * (compute_psi_grid(axis) if grid is None else grid) - 0.3),
    }  # fmt: skip
    with path.open("w") as file:
        geqdsk.write(data, file)
    return path


def write_flux_map(path, times=(1.0, 1.04), axes=(1.7, 1.7)):
    with h5py.File(path, "w") as file:
        file["psi"] = [2 - compute_psi_grid(axis).T for axis in axes]
        file["psi"].attrs["axes"] = "time, z, r"
        file.update(
            r=R_GRID, z=Z_GRID, time=times, psi_axis=[2.0] * len(times), psi_boundary=[1.0] * len(times)
        )
    return path


def compute_te_kev(x):
    return 2.1 - 1.6 * x**2


def compute_ne_e19(x):
    return 5.0 - 3.0 * x**2


def build_result(coordinate="rho_tor", status=(0, 3, 1), grid=None, time=(100.0, 200.0, 300.0), units=None):
    """A fit of parabolas, which frame `i` scales by `i + 1`."""
    unit = {"te": "keV", "ne": "1e19 m^-3", "time": "ms"} | (units or {})
    grid = np.linspace(0, 1.1, 12) if grid is None else grid
    channels = np.array([-0.3, 0.2, 0.6, 1.05])
    scale = np.where(np.array(status) < 2, 1 + np.arange(len(status)), np.nan)[:, None]
    attributes = {"units": "1", "coordinate": coordinate}
    variables = {
        "status": ("frame", np.int8(status)),
        "channel_position": (("frame", "channel"), np.tile(channels, (len(status), 1)), attributes),
        "extrapolated": (("frame", "point"), np.zeros((len(status), len(grid)), np.int8)),
    }
    for name, shape, slope in (("te", compute_te_kev, -3.2), ("ne", compute_ne_e19, -6.0)):
        measured = shape(channels) * [1.1, np.nan, 1, 1]
        arrays = {
            "": ("point", shape(grid)),
            "_std": ("point", shape(grid) / 10),
            "_gradient": ("point", slope * grid),
            "_predicted": ("channel", shape(channels)),
            "_measured": ("channel", measured),
            "_measured_error": ("channel", shape(channels) / 20),
        }
        for suffix, (dim, values) in arrays.items():
            variables[name + suffix] = (("frame", dim), np.float32(scale * values), {"units": unit[name]})
        variables[f"{name}_weight"] = (("frame", "channel"), np.tile([0.5, 0, 1, 1], (len(status), 1)))
    coordinates = {
        "position": ("point", grid, attributes),
        "time": ("frame", np.array(time), {"units": unit["time"]}),
        "shot": ("frame", np.full(len(status), 4711)),
    }
    return xr.Dataset(
        variables, coordinates, {"format_version": 1, "model": "test", "package_version": "0.1.0"}
    )
