"""From a fit's result to a file: picks the writer, and checks early that it can serve."""

import dataclasses
import importlib
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.coordinates import NORMALIZED_COORDINATES, POLOIDAL_COORDINATES
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.formats import output_protection
from tfp_profiles.formats.readers import ids

if TYPE_CHECKING:
    import xarray as xr


@dataclasses.dataclass(frozen=True)
class _Format:
    """`coordinate` is None for a format that holds the result as it is."""

    suffixes: tuple[str, ...]
    module: str
    function: str
    coordinate: str | None = None


# IMAS comes first, since its suffix also ends in .nc.
_FORMATS = {
    "imas": _Format((".imas.nc", ".imas"), "core_profiles", "write_core_profiles", "rho_tor"),
    "netcdf": _Format((".h5", ".hdf5", ".nc"), "netcdf", "write_netcdf"),
    "csv": _Format((".csv", ".tsv"), "result_table", "write_result_table"),
    "ufile": _Format((".ufiles",), "ufile", "write_ufiles", "rho_tor"),
    "pfile": _Format((".pfiles",), "pfile", "write_pfiles", "psi_n"),
}


def write_result(
    path: str | Path,
    chunks: Iterable[xr.Dataset],
    output_format: str | None = None,
    *,
    overwrite: bool = False,
    keep_flagged: bool = False,
    imas_version: str | None = None,
) -> list[str]:
    """Writes a result atomically, and returns notes for the user on what the output lacks.

    Args:
        output_format: netcdf, csv, imas, ufile or pfile. By default the name's suffix decides.
        overwrite: replaces a file that is not this program's output in this format.
        keep_flagged: writes flagged and very uncertain frames to U-files and p-files, which cannot mark them.
        imas_version: the data dictionary, by default imas-python's.
    """
    path = Path(path)
    name = _resolve_format(path, output_format)
    validate_output(path, None, name, overwrite=overwrite, imas_version=imas_version)
    target = _FORMATS[name]
    write = getattr(importlib.import_module(f"tfp_profiles.formats.writers.{target.module}"), target.function)
    chunks = iter(chunks)
    if (first := next(chunks, None)) is None:
        raise ProfileError(f"{path}: there are no frames to write. Check the input.")
    notes = [f"Columns that were not read: {text}" for text in [first.attrs.get("unread_columns")] if text]
    if target.coordinate is None:
        chunks = itertools.chain(iter([first]), chunks)
        del first
        write(path, chunks)
        return notes
    from tfp_profiles.preprocessing import export_preprocessing, export_selection

    with prefix_errors(path):
        _validate_coordinate(
            name, first["position"].attrs["coordinate"], "surface_psi" in first, "surface_rho_tor" in first
        )
    parts = [first, *chunks]
    with prefix_errors(path):
        export = export_preprocessing.prepare_for_export(parts, target.coordinate)
        export = export if name == "ufile" else export_selection.remove_incomplete_frames(export)
        if name == "imas":
            return [*notes, *export.notes, *write(path, export, imas_version)]
        export = export if keep_flagged else export_selection.remove_suspect_frames(export, name == "pfile")
        return [*notes, *export.notes, *write(path, export)]


def validate_output(
    path: str | Path,
    frames: Frames | None = None,
    output_format: str | None = None,
    *,
    overwrite: bool = False,
    keep_flagged: bool = False,
    imas_version: str | None = None,
) -> None:
    """Raises if `write_result` with these keywords could not write to `path`, or not a fit of `frames`."""
    path = Path(path)
    name = _resolve_format(path, output_format)
    is_directory = name in ("ufile", "pfile") or (name == "imas" and path.suffix != ".nc")
    output_protection.validate_replacement(path, name, overwrite, is_directory)
    with prefix_errors(path):
        if name == "imas":
            with ids.import_imas() as imas:
                if (
                    imas_version not in (None, *(known := imas.dd_zip.dd_xml_versions()))
                    or (imas_version or "4") < "3.39"
                ):
                    usable = [version for version in known if version >= "3.39" and len(version) < 7]
                    raise ProfileError(f'--imas_version cannot be "{imas_version}". Use {", ".join(usable)}.')
        if frames is None or _FORMATS[name].coordinate is None:
            return
        surfaces = frames.flux_surfaces
        has_rho_tor = surfaces is not None and bool(np.isfinite(surfaces.rho_tor).any())
        _validate_coordinate(name, frames.coordinate, surfaces is not None, has_rho_tor)
        for part in (part for part in (frames, frames.ions) if part is not None):
            for quantity in part.quantities:
                actual, expected = part.units[quantity], QUANTITY_REGISTRY[quantity].unit
                # An unknown unit may belong to a quantity that is absent, which only the result shows.
                if actual != units.UNKNOWN and units.find_conversion_factor(actual, expected) is None:
                    raise ProfileError(
                        f'{quantity} is in "{actual}", not convertible to {expected}. Pass --units, or leave it out '
                        "with --quantities."
                    )


def _validate_coordinate(name: str, coordinate: str, has_equilibrium: bool, has_rho_tor: bool) -> None:
    expected = _FORMATS[name].coordinate
    if coordinate == expected or {coordinate, expected} == set(POLOIDAL_COORDINATES):
        return
    if coordinate in NORMALIZED_COORDINATES and has_rho_tor:
        return
    is_poloidal = coordinate in POLOIDAL_COORDINATES
    others = ".pfiles, .h5 or .csv" if is_poloidal else ".h5 or .csv"
    if has_equilibrium and is_poloidal:
        advice = "The equilibrium has no safety factor q. Give one that has, such as GEQDSK files"
    elif coordinate in ("reff", "height"):
        advice = "Give each channel's R and Z, and --equilibrium"
    else:
        advice = "Pass --equilibrium" + (
            " with one that has the safety factor q" if "rho_tor" in (coordinate, expected) else ""
        )
    raise ProfileError(
        f"{name} output needs {expected}, but the profiles are on {coordinate}. {advice}, or write {others}."
    )


def _resolve_format(path: Path, output_format: str | None) -> str:
    by_suffix = (name for name, entry in _FORMATS.items() if path.name.lower().endswith(entry.suffixes))
    if (name := output_format or next(by_suffix, None)) not in _FORMATS:
        suffixes = [suffix for entry in _FORMATS.values() for suffix in entry.suffixes]
        raise ProfileError(
            f"{path}: the format to write is not clear. End the name in {', '.join(suffixes)}, "
            f"or pass --output_format with one of {', '.join(_FORMATS)}."
        )
    return str(name)
