"""The positions at which a result gives its profiles."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from tfp_profiles.data import limits
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.position_filter import mask_position_outliers
from tfp_profiles.errors import ProfileError

_DEFAULT_POINT_COUNT = 111
_DEFAULT_FLUX_STOP = 1.1


def parse_grid(grid: ArrayLike, name: str = "grid") -> np.ndarray:
    """Parses `START,STOP,COUNT` as text or as a tuple, or a list or array of positions."""
    try:
        numbers = np.array(grid.split(",") if isinstance(grid, str) else grid, dtype=float)
    except TypeError, ValueError:
        numbers = np.array(np.nan)
    is_range = isinstance(grid, str) or (isinstance(grid, tuple) and len(grid) == 3)
    is_valid = numbers.ndim == 1 and numbers.size > 0 and np.isfinite(numbers).all()
    if not is_valid or (is_range and (len(numbers) != 3 or numbers[2] < 1 or numbers[2] % 1)):
        raise ProfileError(f"{name} is {grid!r:.60}. Give START,STOP,COUNT, or an array of finite numbers.")
    count = int(numbers[2]) if is_range else len(numbers)
    limits.check_limit(count, limits.MAX_GRID_POINTS, "grid points")
    return np.linspace(numbers[0], numbers[1], count) if is_range else numbers


def build_default_grid(chunks: Iterable[Frames]) -> np.ndarray:
    """Spans the measured range or, on a flux coordinate, from the axis to just outside the plasma."""
    low, high = np.inf, -np.inf
    for frames in chunks:
        if frames.is_flux and frames.coordinate != "reff":
            return np.linspace(0, _DEFAULT_FLUX_STOP, _DEFAULT_POINT_COUNT)
        lows, highs = get_measured_range(frames).T
        low = min(low, 0.0 if frames.is_flux else np.fmin.reduce(lows, initial=np.inf))
        high = max(high, np.fmax.reduce(highs, initial=-np.inf))
    if high <= low:
        low, high = 0.0, 1.0
    return np.linspace(low, high, _DEFAULT_POINT_COUNT)


def get_measured_range(frames: Frames) -> np.ndarray:
    """Returns the [frame, 2] extreme positions of the valid points; on a flux coordinate, of |position|."""
    is_used = np.any([frames.usable(name) for name in frames.quantities], axis=0)
    is_used = mask_position_outliers(np, np.where(is_used, frames.position, 0.0), is_used, frames.is_flux)
    position = np.where(is_used, frames.position, np.nan)
    position = np.abs(position) if frames.is_flux else position
    return np.stack([np.fmin.reduce(position, axis=1), np.fmax.reduce(position, axis=1)], axis=1)
