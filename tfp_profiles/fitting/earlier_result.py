"""Reads the channel calibration of an earlier result."""

import contextlib
import dataclasses
import os
from typing import Any

import numpy as np
import xarray as xr

from tfp_profiles.data.quantities import QUANTITY_REGISTRY, Link
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.saved_model.schema import get_correction_name

# The frames at the end of a result that are searched for a calibrated one.
_MAX_SEARCHED_FRAMES = 2_000


@dataclasses.dataclass(frozen=True)
class EarlierBiases:
    """One quantity's [channel] log gains or offsets. `std` is NaN for a channel that has none.

    Attributes:
        unit: of an offset.
    """

    bias: np.ndarray
    std: np.ndarray
    channel_status: np.ndarray
    unit: str


def read_earlier_biases(source: Any) -> dict[str, EarlierBiases]:
    """Returns, by quantity, the biases in the last calibrated frame of a result or of its file."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not isinstance(source, xr.Dataset):
        raise ProfileError(
            f"calibration is {source!r:.60}. Give the result of an earlier fit, or its .h5 file."
        )
    with prefix_errors(os.fspath(source) if is_path else "calibration"):
        try:
            with (
                xr.open_dataset(source, engine="h5netcdf")
                if is_path
                else contextlib.nullcontext(source) as result
            ):
                biases = {name: part for name in QUANTITY_REGISTRY if (part := _read_quantity(result, name))}
        except (OSError, ValueError, KeyError) as error:
            raise ProfileError(
                f"cannot be read as a result ({error}). Give an .h5 file that `fit` wrote."
            ) from None
        if not biases:
            raise ProfileError(
                "holds no channel gains. Give the result of a default fit of at least 5 frames and 8 channels."
            )
    return biases


def _read_quantity(result: xr.Dataset, name: str) -> EarlierBiases | None:
    is_log = QUANTITY_REGISTRY[name].link is Link.LOG
    key = get_correction_name(name)
    if f"{name}_channel_status" not in result:
        return None
    # A result of one frame may have lost its frame axis by indexing.
    value, std, status = (
        np.atleast_2d(result[k][-_MAX_SEARCHED_FRAMES:] if result[k].ndim == 2 else result[k])
        for k in (key, f"{key}_std", f"{name}_channel_status")
    )
    if not len(rows := np.flatnonzero(np.isfinite(std).any(axis=1))):
        return None
    value, std, status, unit = (
        value[rows[-1]].astype(float),
        std[rows[-1]],
        status[rows[-1]],
        result[key].attrs["units"],
    )
    if not is_log:
        return EarlierBiases(value, std, status, unit)
    log_gain = np.log(value)
    if name == "ne" and "ne_laser_gain" in result:
        log_gain -= np.log(np.atleast_1d(result["ne_laser_gain"])[-_MAX_SEARCHED_FRAMES:][rows[-1]])
    if unit != "1":
        # The factor from arbitrary units to an interferometer's is no calibration of the channels.
        log_gain -= np.median(log_gain)
    return EarlierBiases(log_gain, std / value, status, unit)
