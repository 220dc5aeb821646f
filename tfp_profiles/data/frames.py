"""Measurements with their units and coordinate: the one type that all parts share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tfp_profiles.data import limits
from tfp_profiles.data import units as unit_names
from tfp_profiles.data.coordinates import COORDINATES, FLUX_COORDINATES, NORMALIZED_COORDINATES
from tfp_profiles.data.flux_surfaces import FluxSurfaces
from tfp_profiles.data.quantities import (
    ELECTRON_QUANTITIES,
    ION_QUANTITIES,
    QUANTITY_REGISTRY,
    get_point_fields,
)
from tfp_profiles.data.species import Species
from tfp_profiles.data.validity import get_valid_mask
from tfp_profiles.errors import ProfileError, prefix_errors

POINT_FIELDS = get_point_fields(ELECTRON_QUANTITIES)
"""The [frame, channel] arrays of Thomson scattering. `Frames.point_fields` names those of any frames."""
MEASUREMENT_FIELDS = get_point_fields(tuple(QUANTITY_REGISTRY))[1:]
FRAME_FIELDS = ("time", "shot", "campaign")
CHANNEL_FIELDS = ("z", "system")
METADATA_FIELDS = ("machine", "impurity", "main_ion", "flux_surfaces")


class Truth:
    """The profiles behind simulated frames, each [frame, point] in the frames' units.

    `rho` is the distance from the axis, 1 at the plasma boundary. Each quantity `q` has `q` and `q_gradient`.
    """

    def __init__(
        self, position: np.ndarray, rho: np.ndarray, *electrons: np.ndarray, **profiles: np.ndarray
    ) -> None:
        self.position, self.rho = position, rho
        vars(self).update(
            zip(("te", "te_gradient", "ne", "ne_gradient"), electrons, strict=False), **profiles
        )

    def __getattr__(self, name: str) -> np.ndarray:
        raise AttributeError(f"Truth has no {name!r}")


class Frames:
    """One diagnostic's measurements. NaN is missing, and so is a point whose error is not positive.

    Args:
        position: [frame, channel] or [channel].
        coordinate: one of COORDINATES.
        units: by name, for `position`, `time` and each quantity. Errors share their value's unit, and `z`
            shares the position's.
        time, shot, campaign: [frame].
        z, system: [channel].
        truth: for simulated frames.
        ions: the same shot's ion measurements, on their own channels and times. Indexing leaves them whole.
        quality_flags: [frame], the `QualityFlag` bits that preprocessing set.
        impurity, main_ion: the species, where the file names them.
        flux_surfaces: from the equilibrium, if there was one.
        unread_columns: names in the file that were not understood.
        measurements: `te`, `te_error`, `ti` and so on, each [frame, channel], or [channel] for one frame.
            Any may be left out, and then reads as all NaN.
    """

    def __init__(
        self,
        *,
        position: ArrayLike,
        coordinate: str,
        units: Mapping[str, str] | None = None,
        time: ArrayLike | None = None,
        shot: ArrayLike | None = None,
        campaign: ArrayLike | None = None,
        z: ArrayLike | None = None,
        system: ArrayLike | None = None,
        truth: Truth | None = None,
        ions: Frames | None = None,
        quality_flags: ArrayLike | None = None,
        machine: str | None = None,
        impurity: Species | None = None,
        main_ion: Species | None = None,
        flux_surfaces: FluxSurfaces | None = None,
        unread_columns: Sequence[str] = (),
        **measurements: ArrayLike | None,
    ) -> None:
        if unknown_names := set(measurements) - set(MEASUREMENT_FIELDS):
            raise TypeError(f"Frames got an unexpected keyword argument {min(unknown_names)!r}")
        given = [name for name in QUANTITY_REGISTRY if measurements.get(name) is not None]
        if not given:
            raise ProfileError(f"holds no profile. Give at least one of {', '.join(QUANTITY_REGISTRY)}.")
        if coordinate not in COORDINATES:
            raise ProfileError(f'coordinate "{coordinate}" is not known. Use {", ".join(COORDINATES)}.')
        shape = np.atleast_2d(_convert_to_floats(given[0], measurements[given[0]])).shape
        if len(shape) != 2:
            raise ProfileError(f"values have shape {shape}. Give them as [frame, channel].")
        limits.check_limit(shape[1], limits.MAX_CHANNELS, "channels")
        quantities = complete_quantities(given)
        self.coordinate = coordinate
        self.units = _complete_units(units or {}, coordinate, quantities)
        self.position = _broadcast_points("position", position, shape)
        for name in get_point_fields(quantities)[1:]:
            setattr(self, name, _broadcast_points(name, measurements.get(name), shape))
        self.time = _broadcast_labels(
            "time", None if time is None else _convert_to_floats("time", time), shape[0]
        )
        self.shot = _broadcast_labels("shot", shot, shape[0])
        self.campaign = _broadcast_labels("campaign", campaign, shape[0])
        self.quality_flags = _broadcast_labels("quality_flags", quality_flags, shape[0])
        self.z = _broadcast_labels("z", None if z is None else _convert_to_floats("z", z), shape[1])
        self.system = _broadcast_labels("system", system, shape[1])
        self.truth, self.ions, self.flux_surfaces = truth, ions, flux_surfaces
        self.machine, self.impurity, self.main_ion = machine, impurity, main_ion
        self.unread_columns = tuple(unread_columns)

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in MEASUREMENT_FIELDS:
            raise AttributeError(f"Frames has no attribute {name!r}")
        return np.full(self.position.shape, np.nan)

    def __len__(self) -> int:
        return len(self.position)

    def __repr__(self) -> str:
        return f"Frames({len(self)} frames, {self.channel_count} channels, {self.coordinate}, {self.units})"

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[index])
        fields = {name: getattr(self, name) for name in (*self.point_fields, *FRAME_FIELDS, "quality_flags")}
        truth = self.truth and Truth(**{name: array[rows] for name, array in vars(self.truth).items()})
        return self.replace(truth=truth, **{k: v[rows] for k, v in fields.items() if v is not None})

    @property
    def quantities(self) -> tuple[str, ...]:
        """Those held, in the registry's order. `te` and `ne` are held together."""
        return tuple(name for name in QUANTITY_REGISTRY if name in vars(self))

    @property
    def point_fields(self) -> tuple[str, ...]:
        return get_point_fields(self.quantities)

    @property
    def channel_count(self) -> int:
        return self.position.shape[1]

    channels = channel_count

    @property
    def is_flux(self) -> bool:
        return self.coordinate in FLUX_COORDINATES

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{**vars(self), **changes})

    def select_quantities(self, quantities: Iterable[str]) -> Self:
        """Returns the same frames and channels with only these quantities, and without `ions`."""
        selected = tuple(quantities)
        removed = get_point_fields(tuple(name for name in self.quantities if name not in selected))[1:]
        return self.replace(
            ions=None, **dict.fromkeys(removed) | {name: getattr(self, name) for name in selected}
        )

    def split_diagnostics(self) -> tuple[Frames | None, Frames | None]:
        """Returns the electron measurements and the ion measurements, each None if there are none."""
        electrons, ions = (
            self.select_quantities(held) if (held := [q for q in group if q in self.quantities]) else None
            for group in (ELECTRON_QUANTITIES, ION_QUANTITIES)
        )
        return electrons, ions if self.ions is None else self.ions

    def usable(self, quantity: str) -> np.ndarray:
        """[frame, channel]: which points of `quantity` are measurements."""
        return get_valid_mask(np, self.position, getattr(self, quantity), getattr(self, f"{quantity}_error"))

    def get_unit_factors(self, units: Mapping[str, str]) -> dict[str, float]:
        """What converts `position`, `time` and each quantity to `units`; 1 where either unit is unknown."""
        factors = dict.fromkeys(self.units, 1.0)
        for name, unit in units.items():
            if unit_names.UNKNOWN not in (unit, self.units.get(name, unit_names.UNKNOWN)):
                with prefix_errors(name):
                    factors[name] = unit_names.get_conversion_factor(self.units[name], unit)
        return factors

    def to_units(self, units: Mapping[str, str]) -> Self:
        """The same frames in other units. An unknown unit is taken to be the one asked for."""
        factors = self.get_unit_factors(units)
        for q in self.quantities:
            factors |= {f"{q}_error": factors[q], f"{q}_gradient": factors[q] / factors["position"]}
        factors["z"] = factors["position"]

        def scale_arrays(owner: object) -> dict[str, np.ndarray]:
            return {k: v * factors[k] for k, v in vars(owner).items() if k in factors and v is not None}

        known = {name: unit for name, unit in units.items() if unit != unit_names.UNKNOWN}
        truth = self.truth and Truth(**vars(self.truth) | scale_arrays(self.truth))
        ions = None if self.ions is None else self.ions.to_units(units)
        return self.replace(units=self.units | known, truth=truth, ions=ions, **scale_arrays(self))


def complete_quantities(names: Iterable[str]) -> tuple[str, ...]:
    """Returns `names` in the registry's order, with both electron quantities if there is either."""
    held = set(names)
    if held & set(ELECTRON_QUANTITIES):
        held |= set(ELECTRON_QUANTITIES)
    return tuple(name for name in QUANTITY_REGISTRY if name in held)


def concatenate_frames(parts: Sequence[Frames]) -> Frames:
    """One after another, in the first part's units. Parts with fewer channels are padded with NaN."""
    first = parts[0]
    if coordinates := {part.coordinate for part in parts} - {first.coordinate}:
        raise ProfileError(f"cannot join frames on {first.coordinate} with frames on {coordinates.pop()}.")
    units = {name: unit for part in reversed(parts) for name, unit in part.units.items()}
    parts = [part.to_units(units) for part in parts]
    quantities = complete_quantities(name for part in parts for name in part.quantities)
    fields: dict[str, Any] = {
        name: _stack_padded([getattr(part, name) for part in parts]) for name in get_point_fields(quantities)
    }
    for name in FRAME_FIELDS:
        arrays = [getattr(part, name) for part in parts]
        fields[name] = None if any(array is None for array in arrays) else np.concatenate(arrays)
    if any(part.quality_flags is not None for part in parts):
        fields["quality_flags"] = np.concatenate(
            [np.zeros(len(part), int) if part.quality_flags is None else part.quality_flags for part in parts]
        )
    for name in CHANNEL_FIELDS:
        is_equal = all(np.array_equal(getattr(part, name), getattr(first, name)) for part in parts)
        fields[name] = getattr(first, name) if is_equal else None
    truths = [vars(part.truth) for part in parts if part.truth]
    fields["truth"] = None
    if len(truths) == len(parts):
        fields["truth"] = Truth(
            **{name: _stack_padded([truth[name] for truth in truths]) for name in truths[0]}
        )
    return first.replace(units=units, **fields)


def pad_columns(array: np.ndarray, width: int) -> np.ndarray:
    """Pads [frame, column] with NaN to `width` columns."""
    return np.pad(array, [(0, 0), (0, width - array.shape[1])], constant_values=np.nan)


def _stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    width = max(array.shape[1] for array in arrays)
    return np.concatenate([pad_columns(array, width) for array in arrays])


def _complete_units(units: Mapping[str, str], coordinate: str, quantities: tuple[str, ...]) -> dict[str, str]:
    allowed = ("position", *QUANTITY_REGISTRY, "time")
    if unknown_names := set(units) - set(allowed):
        raise ProfileError(
            f'there is a unit for "{unknown_names.pop()}". Give units for {", ".join(allowed)}.'
        )
    complete = dict.fromkeys(("position", *ELECTRON_QUANTITIES, *quantities, "time"), unit_names.UNKNOWN)
    if coordinate in NORMALIZED_COORDINATES:
        complete["position"] = "1"
    return complete | {
        k: unit for k, unit in units.items() if k in complete and unit not in ("", unit_names.UNKNOWN)
    }


def _convert_to_floats(name: str, values: ArrayLike | None) -> np.ndarray:
    try:
        return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise ProfileError(f"{name} is not an array of numbers ({error}).") from None


def _broadcast_points(name: str, values: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    if values is None:
        return np.full(shape, np.nan)
    array = _convert_to_floats(name, values)
    if array.shape not in (shape, shape[1:]):
        raise ProfileError(f"{name} has shape {array.shape}, but the values are {shape} [frame, channel].")
    return array if array.shape == shape else np.tile(array, (shape[0], 1))


def _broadcast_labels(name: str, values: ArrayLike | None, length: int) -> np.ndarray | None:
    if values is None:
        return None
    array = np.asarray(values)
    if array.shape not in ((), (length,)):
        raise ProfileError(f"{name} has shape {array.shape}, but needs {length} entries.")
    return array if array.ndim else np.full(length, array)
