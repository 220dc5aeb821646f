"""Extracts from a result what the figure and the HTML report show of each quantity."""

import dataclasses

import numpy as np
import xarray as xr

from tfp_profiles.data.coordinates import FLUX_COORDINATES
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.data.status import Status
from tfp_profiles.fitting.calibration.shot_calibration import ChannelStatus

OUTLIER_WEIGHT = 0.3
COLORS = {
    "te": "#d62728",
    "ne": "#1f77b4",
    "ti": "#8c564b",
    "vtor": "#2ca02c",
    "omega_tor": "#2ca02c",
    "n_impurity": "#17becf",
}


@dataclasses.dataclass(frozen=True)
class ChannelData:
    """The [frame, channel] measurements of one quantity at each frame of the result.

    Attributes:
        position: unsigned if the grid covers one side of a flux coordinate.
        calibrated, calibrated_error: without the channels' gains or offsets.
        is_rejected: the calibration removed the channel.
        is_outlier: the frame has a fit, in which the point has little or no weight.
        correction, correction_std: the gain or offset; NaN where none was estimated or applied.
        correction_name: `gain`, `offset`, or None if the fit had no calibration.
    """

    position: np.ndarray
    measured: np.ndarray
    measured_error: np.ndarray
    calibrated: np.ndarray
    calibrated_error: np.ndarray
    is_suspect: np.ndarray
    is_rejected: np.ndarray
    is_outlier: np.ndarray
    correction: np.ndarray
    correction_std: np.ndarray
    correction_name: str | None


def list_measured_quantities(result: xr.Dataset) -> list[str]:
    """Returns the quantities with any measurement, or else the first that the result holds."""
    names = [q for q in QUANTITY_REGISTRY if f"{q}_measured" in result]
    return [q for q in names if np.isfinite(result[f"{q}_measured"]).any()] or names[:1]


def extract_channel_data(result: xr.Dataset, q: str) -> ChannelData:
    """Ion measurements on their own times are taken from the frame nearest to each frame of the result."""
    frame_axis, channel_axis = result[f"{q}_measured"].dims
    rows = np.arange(result.sizes["frame"]) if frame_axis == "frame" else _find_nearest_ion_rows(result, q)

    def get_array(name: str, default: float = np.nan) -> np.ndarray:
        if name not in result:
            return np.full((len(rows), result.sizes[channel_axis]), default)
        return np.where(rows[:, None] >= 0, result[name].values[rows], np.nan)

    position, value = get_array(f"{channel_axis}_position"), get_array(f"{q}_measured")
    error, channel_status = np.abs(get_array(f"{q}_measured_error")), get_array(f"{q}_channel_status", 0)
    is_rejected = channel_status == ChannelStatus.REJECTED
    gain = np.where(is_rejected, 1, get_array(f"{q}_gain", 1))
    offset = np.where(is_rejected, 0, get_array(f"{q}_offset", 0))
    name = next((name for name in ("gain", "offset") if f"{q}_{name}" in result), None)
    correction_std = np.where(is_rejected, np.nan, get_array(f"{q}_{name}_std"))
    has_fit = np.isfinite(result[q].values).any(axis=1, keepdims=True)
    return ChannelData(
        np.abs(position) if is_folded(result) else position,
        value,
        error,
        (value - offset) / gain,
        error / gain,
        channel_status == ChannelStatus.SUSPECT,
        is_rejected,
        has_fit & (get_array(f"{q}_weight") < OUTLIER_WEIGHT) & ~is_rejected,
        np.where(np.isfinite(correction_std), get_array(f"{q}_{name}"), np.nan),
        correction_std,
        name,
    )


def get_status(result: xr.Dataset, q: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [frame] status and quality flags of `q`. A result of format 1 has only `status`."""
    status = result.get(f"{q}_status", result["status"]).values
    flags = result.get(f"{q}_quality_flags")
    return status, np.zeros(len(status), int) if flags is None else flags.values


def is_folded(result: xr.Dataset) -> bool:
    """Returns whether the grid covers one side of a flux coordinate, onto which the other is reflected."""
    return result["position"].attrs["coordinate"] in FLUX_COORDINATES and result["position"].values.min() >= 0


def get_unit(variable: xr.DataArray) -> str:
    """Returns the unit to display, which is empty if it is 1 or unknown."""
    unit = variable.attrs.get("units", "1")
    return "" if unit in ("1", "unknown") else unit


def format_label(name: str, variable: xr.DataArray) -> str:
    return f"{name} [{unit}]" if (unit := get_unit(variable)) else name


def _find_nearest_ion_rows(result: xr.Dataset, q: str) -> np.ndarray:
    """Returns for each frame the nearest ion frame that has measurements of `q`, or -1 if none is near."""
    rows = np.flatnonzero(np.isfinite(result[f"{q}_measured"].values).any(axis=1))
    if not len(rows):
        return np.full(result.sizes["frame"], -1)
    # Frames with no times are paired in order.
    time, ion_time = (
        array if np.isfinite(array).any() else np.arange(len(array))
        for array in (result["time"].values, result["ion_time"].values)
    )
    nearest = rows[np.nan_to_num(np.abs(time[:, None] - ion_time[rows]), nan=np.inf).argmin(axis=1)]
    return np.where(get_status(result, q)[0] == Status.TOO_FEW_POINTS, -1, nearest)
