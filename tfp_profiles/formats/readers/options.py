"""What the user says about a file, and how that combines with what the file says."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.coordinates import COORDINATES, NORMALIZED_COORDINATES, POLOIDAL_COORDINATES
from tfp_profiles.data.frames import CHANNEL_FIELDS, FRAME_FIELDS, MEASUREMENT_FIELDS, Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError, log_warning

Pairs = Mapping[str, str] | Sequence[str] | str

COLUMN_FIELDS = (
    "position",
    *MEASUREMENT_FIELDS,
    *FRAME_FIELDS,
    *CHANNEL_FIELDS,
    "frame",
    "channel",
    "ignore",
)
UNIT_FIELDS = ("position", *MEASUREMENT_FIELDS, "time", "z")
# The field whose unit another field shares.
_UNIT_OWNERS = {q.error_name: q.name for q in QUANTITY_REGISTRY.values()} | {"z": "position"}


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The options of `read`, as one file's reader needs them.

    Attributes:
        name: the file, for messages.
        group: the netCDF group, MATLAB structure or workbook sheet to read.
        is_mapped: whether an equilibrium follows.
        is_merged: whether other systems are joined to this one.
        is_single_source: whether this is the only file. Only then does `units` overrule a unit that the file
            states, and must every name in `columns` be in it.
    """

    name: str = ""
    coordinate: str | None = None
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    ignored_columns: tuple[str, ...] = ()
    units: dict[str, str] = dataclasses.field(default_factory=dict)
    group: str | None = None
    time_tolerance: float | None = None
    is_mapped: bool = False
    is_merged: bool = False
    is_single_source: bool = True

    @property
    def may_choose_height(self) -> bool:
        """Whether a reader may reduce a vertical chord's (R, Z) to Z. Mapping and merging need both."""
        return not (self.coordinate or self.is_mapped or self.is_merged)

    def warn(self, message: str) -> None:
        log_warning(self.name, message)

    def resolve_coordinate(self, stated: str | None, label: str = "position") -> str:
        """Returns the coordinate of positions that the file says are on `stated`."""
        if stated is None:
            if not self.coordinate and not self.is_mapped:
                raise ProfileError(
                    f'does not say what coordinate "{label}" is. Pass --coordinate with one of '
                    f"{', '.join(COORDINATES)}."
                )
            return self.coordinate or "major_radius"
        if self.coordinate in (None, stated) or {stated, self.coordinate} == set(POLOIDAL_COORDINATES):
            return stated
        raise ProfileError(
            f'"{label}" is {stated}, not {self.coordinate}. To map it, pass --equilibrium. '
            f"If the file is wrong, also pass --columns=position={label}."
        )

    def build_frames(self, fields: Mapping[str, Any], stated: Mapping[str, str], coordinate: str) -> Frames:
        """Builds Frames from a file's arrays and the units that it states, both by field."""
        fields, unit = dict(fields), self._resolve_units(stated)
        if coordinate in NORMALIZED_COORDINATES:
            if unit["position"] in ("m", "cm", "mm"):
                raise ProfileError(
                    f"positions are in {unit['position']}, but {coordinate} has no unit. Check --coordinate."
                )
            unit["position"] = "1"
            fields.pop("z", None)
        owner_units = {name: text for name, text in unit.items() if name not in _UNIT_OWNERS}
        frames = Frames(coordinate=coordinate, units=owner_units, **fields)
        changes = {}
        for name, owner in _UNIT_OWNERS.items():
            if name not in fields or unit[name] in ("", unit[owner]):
                continue
            if unit[name] == "%" and owner in QUANTITY_REGISTRY:
                changes[name] = getattr(frames, name) * np.abs(getattr(frames, owner)) / 100
            elif not unit[owner]:
                raise ProfileError(
                    f'{name} is in "{unit[name]}" but {owner} has no unit. Pass --units={owner}=UNIT.'
                )
            else:
                changes[name] = getattr(frames, name) * units.get_conversion_factor(unit[name], unit[owner])
        return frames.replace(**changes) if changes else frames

    def _resolve_units(self, stated: Mapping[str, str]) -> dict[str, str]:
        unit = {name: units.normalize_unit(stated.get(name, "")) for name in UNIT_FIELDS}
        unit = {name: "" if text == units.UNKNOWN else text for name, text in unit.items()}
        for name, owner in _UNIT_OWNERS.items():
            if unit[name] == unit[owner]:
                unit[name] = ""  # It follows its owner, also when the user corrects that.
        for name, given in self.units.items():
            if self.is_single_source or not unit[name]:
                unit[name] = units.normalize_unit(given)
            elif units.find_conversion_factor(unit[name], given) != 1:
                self.warn(f'{name} stays in "{unit[name]}". Among several files, --units only fills gaps.')
        return unit


def parse_pairs(given: Pairs | None, flag: str, fields: Sequence[str]) -> list[tuple[str, str]]:
    """Parses a mapping, `"a=b,c=d"` or `["a=b", "c=d"]`. Only the key `ignore` may repeat."""
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    pairs: list[tuple[str, str]] = []
    for item in given.split(",") if isinstance(given, str) else given or ():
        key, _, value = (part.strip() for part in item.partition("="))
        key = key.lower()
        if key not in fields or not value or (key != "ignore" and key in dict(pairs)):
            raise ProfileError(
                f'--{flag} cannot use "{item}". Give NAME=VALUE, once each, where NAME is one of '
                f"{', '.join(fields)}."
            )
        pairs.append((key, value))
    return pairs
