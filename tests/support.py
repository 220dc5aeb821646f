import sysconfig
import time
from pathlib import Path

import numpy as np
import psutil

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY, get_point_fields

COMMAND = str(Path(sysconfig.get_path("scripts")) / "tfp-profiles")
ROOT = Path(__file__).parents[1]
GRID = np.linspace(0, 0.5, 21)

_SCALE_BY_MEAN = {"mean": "scale", "prior_mean": "prior_scale"}
_QUANTITY_BY_SAMPLES = {f"{q}_samples": q for q in QUANTITY_REGISTRY}
_WEIGHTS = {f"{q}_weight" for q in QUANTITY_REGISTRY}


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def get_file_sizes(directory):
    files = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory): path.stat().st_size for path in files}


def build_model_inputs(frames, quantities=ELECTRON_QUANTITIES):
    """Returns the inputs of `serving_default` for `frames` on GRID."""
    arrays = {name: getattr(frames, name) for name in get_point_fields(quantities)}
    arrays["grid"] = np.tile(GRID, (len(frames), 1))
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def assert_fits_close(actual, expected, names=None, tolerance=0.02):
    """Compares results or signature outputs element by element, allowing for float32 rounding.

    A variable with a standard deviation may differ by `tolerance` times that deviation. Any other may differ by
    `tolerance` / 2 of its own value. NaNs and integers must match exactly.
    """
    names = list(expected if names is None else names)
    assert names
    for name in names:
        actual_values, expected_values = np.asarray(actual[name]), np.asarray(expected[name])
        assert actual_values.shape == expected_values.shape, name
        if expected_values.dtype.kind != "f":
            np.testing.assert_array_equal(actual_values, expected_values, err_msg=name)
            continue
        unit = _get_comparison_unit(expected, name).astype(float)
        # Where the unit is zero or undefined, as for a gradient on axis, only float32 rounding is allowed.
        unit = np.fmax(unit, 1e-4 * np.abs(expected_values))
        unit = np.where(np.isfinite(unit) & (unit > 0), unit, 1e-4)
        np.testing.assert_allclose(
            actual_values / unit, expected_values / unit, rtol=0, atol=tolerance, err_msg=name
        )


def _get_comparison_unit(arrays, name):
    if f"{name}_std" in arrays:
        return np.asarray(arrays[f"{name}_std"])
    if name in _QUANTITY_BY_SAMPLES:
        return np.asarray(arrays[f"{_QUANTITY_BY_SAMPLES[name]}_std"])[:, None]
    if _SCALE_BY_MEAN.get(name) in arrays:
        return np.linalg.norm(arrays[_SCALE_BY_MEAN[name]], axis=-1)
    if name in _SCALE_BY_MEAN.values():
        return np.linalg.norm(arrays[name], axis=-1, keepdims=True)
    if name == "target" and "precision" in arrays:
        return np.maximum(arrays["precision"], 1.0) ** -0.5
    if name in _WEIGHTS:
        return np.full(1, 0.5)
    return np.abs(np.asarray(arrays[name])) / 2
