"""Finds the measurements among a file's columns or variables."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.coordinates import NORMALIZED_COORDINATES, POLOIDAL_COORDINATES
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, ION_QUANTITIES, QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.column_names import (
    FIELDS,
    POSITIONS,
    format_labels,
    list_error_names,
    match_labels,
    normalize_name,
)
from tfp_profiles.formats.readers.options import ReadOptions
from tfp_profiles.preprocessing.chords import is_vertical

# A bare symbol denotes a quantity only if it has that quantity's unit: T is also time.
_SYMBOL_FIELDS = {
    name: (q + suffix, QUANTITY_REGISTRY[q].unit)
    for q, symbol in (("te", "t"), ("ne", "n"))
    for suffix, names in (("", [symbol]), ("_error", list_error_names(symbol)))
    for name in names
}
_NAMES_WITHOUT_SPECIES = ("t", "temp", "temperature", "n", "dens", "density")


@dataclasses.dataclass(frozen=True)
class ColumnSelection:
    """`indices` gives each field's column. `unread` holds the columns that were not understood."""

    indices: dict[str, int]
    coordinate: str
    unread: tuple[int, ...]


def is_position_label(label: str, options: ReadOptions) -> bool:
    is_chosen = "position" in options.columns and bool(match_labels(options.columns["position"], [label]))
    is_required = "position" in options.columns and options.is_single_source
    return is_chosen or (not is_required and normalize_name(label) in POSITIONS)


def is_known_label(label: str, options: ReadOptions) -> bool:
    is_chosen = any(match_labels(name, [label]) for name in options.columns.values())
    return is_chosen or normalize_name(label) in FIELDS or normalize_name(label) in POSITIONS


def select_columns(
    labels: Sequence[str],
    column_units: Sequence[str],
    options: ReadOptions,
    read_numbers: Callable[[Sequence[int]], Sequence[np.ndarray] | np.ndarray] | None = None,
    stated_coordinates: Sequence[str] | None = None,
) -> ColumnSelection:
    """Assigns columns to fields, by `options.columns` and otherwise by name.

    Args:
        read_numbers: returns the values of columns, to tell a vertical chord.
        stated_coordinates: each column's `coordinate` attribute, or "".
    """
    names = [normalize_name(label) for label in labels]
    if "status" in names and any({f"{name}std", f"{name}gradient"} <= set(names) for name in names):
        raise ProfileError("is the result of a fit. Give the file of measurements.")
    chosen = {
        field: _match_one_label(name, labels)
        for field, name in options.columns.items()
        if name != "*" and (options.is_single_source or match_labels(name, labels))
    }
    taken = {*chosen.values(), *(i for name in options.ignored_columns for i in match_labels(name, labels))}
    names = ["" if index in taken else name for index, name in enumerate(names)]
    indices = _assign_by_name(labels, names, column_units, chosen)
    if "position" in chosen:
        stated = options.coordinate or POSITIONS.get(normalize_name(labels[chosen["position"]]))
    else:
        indices["position"] = _find_position(labels, names, options)
        stated = POSITIONS[names[indices["position"]]]
    if stated_coordinates and not ("position" in chosen and options.coordinate):
        stated = stated_coordinates[indices["position"]] or stated
    may_be_vertical = stated == "major_radius" and "z" in indices and options.may_choose_height
    if may_be_vertical and read_numbers and is_vertical(*read_numbers([indices["position"], indices["z"]])):
        indices["position"], stated = indices["z"], "height"
    coordinate = options.resolve_coordinate(stated, labels[indices["position"]])
    if coordinate != "major_radius":
        indices.pop("z", None)
    unread = [
        i for i, name in enumerate(names) if name and name not in POSITIONS and i not in indices.values()
    ]
    return ColumnSelection(indices, coordinate, tuple(unread))


def validate_selection(labels: Sequence[str], selection: ColumnSelection, options: ReadOptions) -> None:
    """Rejects a file with no profile, and warns where an unread column may hold what is missing."""
    fields = selection.indices
    quantities = [q for q in QUANTITY_REGISTRY if q in fields]
    if not quantities:
        raise ProfileError(
            f"holds no profile: none of {format_labels(labels)} is {', '.join(QUANTITY_REGISTRY)}. "
            "If one is, name it as in --columns=te=NAME."
        )
    for q in QUANTITY_REGISTRY:
        if f"{q}_error" in fields and q not in fields:
            raise ProfileError(f"has errors for {q} but no values. Name them with --columns={q}=NAME.")
    missing = [q for q in ELECTRON_QUANTITIES if q not in fields and quantities[0] in ELECTRON_QUANTITIES]
    missing += [f"{q}_error" for q in quantities if f"{q}_error" not in fields]
    missing += [] if {"time", "frame"} & set(fields) else ["time"]
    if missing and selection.unread:
        unread = format_labels([labels[i] for i in selection.unread])
        options.warn(f"found no {' or '.join(missing)}. If it is among {unread}, pass --columns.")


def _assign_by_name(
    labels: Sequence[str], names: Sequence[str], column_units: Sequence[str], chosen: dict[str, int]
) -> dict[str, int]:
    found: dict[str, int] = {}
    for index, (name, unit) in enumerate(zip(names, column_units, strict=True)):
        field = FIELDS.get(name)
        if name in _SYMBOL_FIELDS and unit:
            if units.find_conversion_factor(unit, _SYMBOL_FIELDS[name][1]):
                field = _SYMBOL_FIELDS[name][0]
                if field in chosen or any(FIELDS.get(other) == field for other in names):
                    field = None
            elif units.normalize_unit(unit) in ("K", "arb"):
                field = None
        if field is None or field in chosen:
            continue
        if field in found:
            raise ProfileError(
                f"{format_labels([labels[found[field]], labels[index]])} could both be {field}. "
                f"Choose with --columns={field}=NAME."
            )
        found[field] = index
    has_ions = any(q in found | chosen for q in ION_QUANTITIES)
    for electron, ion in (("te", "ti"), ("ne", "n_impurity")):
        is_ambiguous = electron in found and names[found[electron]] in _NAMES_WITHOUT_SPECIES
        if has_ions and is_ambiguous and ion not in found | chosen:
            raise ProfileError(
                f"{format_labels([labels[found[electron]]])} could be {electron} or {ion}. "
                f"Choose with --columns={electron}=NAME or --columns={ion}=NAME."
            )
    return found | chosen


def _find_position(labels: Sequence[str], names: Sequence[str], options: ReadOptions) -> int:
    found = {i: POSITIONS[name] for i, name in enumerate(names) if name in POSITIONS}
    requested = "major_radius" if options.is_mapped else options.coordinate
    choices = (
        [i for i in found if requested and found[i] == requested]
        or [i for i in found if requested in POLOIDAL_COORDINATES and found[i] in POLOIDAL_COORDINATES]
        or [i for i in found if requested in NORMALIZED_COORDINATES and names[i] == "rho"]
        or [i for i in found if found[i] not in ("height", "distance_separatrix_midplane")]
        or list(found)
    )
    if not choices:
        raise ProfileError(
            f"holds no profile: none of {format_labels(labels)} is a position. "
            "If one is, pass --columns=position=NAME."
        )
    if len(choices) > 1:
        raise ProfileError(
            f"{format_labels([labels[i] for i in choices])} could each be the position. "
            "Choose with --coordinate or --columns=position=NAME."
        )
    if options.is_mapped and names[choices[0]] == "rho":
        raise ProfileError('does not say what coordinate "rho" is. Name it rho_pol or rho_tor.')
    return choices[0]


def _match_one_label(name: str, labels: Sequence[str]) -> int:
    if len(matches := match_labels(name, labels)) != 1:
        raise ProfileError(
            f'"{name}" matches {len(matches)} of {format_labels(labels)}. Give --columns a name that is there once.'
        )
    return matches[0]
