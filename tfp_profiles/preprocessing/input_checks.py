"""Faults that only the absolute size of a value shows, and that a fit is therefore blind to."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY, Link
from tfp_profiles.errors import log_warning

_LARGER_UNITS = {"eV": "keV", "m^-3": "cm^-3"}
_INITIAL_VALUES = {"te": 100.0, "ne": 1e19}
_MIN_UNCONVERGED_COUNT = 3


def get_unit_warning(name: str, values: np.ndarray, unit: str) -> str | None:
    """Says why `unit` cannot be right for these values of the quantity `name`, if it cannot."""
    quantity = QUANTITY_REGISTRY[name]
    low, high = quantity.plausible_range
    values = np.abs(values) if quantity.link == Link.IDENTITY else values
    values = values[np.isfinite(values) & (values > 0)]
    if not values.size or (factor := units.find_conversion_factor(unit, quantity.unit)) is None:
        return None
    typical = float(np.quantile(values, 0.75))
    if low < typical * factor < high:
        return None
    example = quantity.unit if typical * factor > high else _LARGER_UNITS.get(quantity.unit, quantity.unit)
    return (
        f'{name} is about {typical:.2g} "{unit}", which no fusion plasma has. '
        f"Give the right unit, as in --units={name}={example}."
    )


def warn_of_implausible_units(frames: Frames, source_name: str) -> None:
    for name in frames.quantities:
        if message := get_unit_warning(name, getattr(frames, name), frames.units[name]):
            log_warning(source_name, message)


def _find_initial_values(frames: Frames) -> np.ndarray:
    """Marks points where the spectral fit never left 100 eV and 1e19 m^-3.

    One such point may be chance, and is an outlier if not. Several would outvote their neighbors.
    """
    is_unconverged = np.ones(frames.te.shape, bool)
    for q in ("ne", "te"):
        factor = units.find_conversion_factor(frames.units[q], QUANTITY_REGISTRY[q].unit)
        if factor is None:
            return np.zeros_like(is_unconverged)
        is_unconverged &= (
            np.abs(getattr(frames, q) - _INITIAL_VALUES[q] / factor) < 1e-7 * _INITIAL_VALUES[q] / factor
        )
    return is_unconverged & (is_unconverged.sum(axis=1, keepdims=True) >= _MIN_UNCONVERGED_COUNT)


def screen_chunks(chunks: Iterable[Frames], source_name: str) -> Iterator[Frames]:
    """Warns of one file's implausible units, and drops its unconverged points with one warning."""
    count = 0
    for index, frames in enumerate(chunks):
        if index == 0:
            warn_of_implausible_units(frames, source_name)
        is_unconverged = _find_initial_values(frames)
        if is_unconverged.any():
            count += int(is_unconverged.sum())
            frames = frames.replace(
                te=np.where(is_unconverged, np.nan, frames.te), ne=np.where(is_unconverged, np.nan, frames.ne)
            )
        yield frames
    if count:
        log_warning(
            source_name,
            f"dropped {count} points at exactly 100 eV and 1e19 m^-3, the first guess of a spectral fit.",
        )
