"""p-files: profiles over psi_n with their derivatives, one file for each time."""

from pathlib import Path

import numpy as np

from tfp_profiles import atomic
from tfp_profiles.errors import ProfileError
from tfp_profiles.preprocessing.export_preprocessing import Export
from tfp_profiles.preprocessing.export_selection import describe_missing_ions

# By block, in the usual order: the profile, the unit as the format spells it, and the factor to that unit.
_BLOCKS = {
    "ne": ("ne", "10^20/m^3", 1e-20),
    "te": ("te", "KeV", 1e-3),
    "ni": ("n_main_ion", "10^20/m^3", 1e-20),
    "ti": ("ti", "KeV", 1e-3),
    "ptot": ("p_total", "KPa", 1e-3),
    "omeg": ("omega_tor", "kRad/s", 1e-3),
    "nz1": ("n_impurity", "10^20/m^3", 1e-20),
    "vtor1": ("omega_tor", "km/s", 1e-3),
}
_CONSEQUENCES = {
    "ti": "GACODE and pyrokinetics will not read them",
    "n_main_ion": "GACODE will not read them, and pyrokinetics will find no ions",
}


def write_pfiles(path: Path, export: Export) -> list[str]:
    """Writes a directory of p<shot>.<ms> files, with _<microseconds> where a time has any. Returns notes."""
    rows = export.rows
    names = [_format_file_name(export.shot, time) for time in export.time[rows]]
    if len(set(names)) < len(names):
        raise ProfileError(
            "two frames are within a microsecond, so their files would share a name. Write .h5."
        )
    radius = export.grid.interpolate_surfaces(export.result, "surface_outboard_radius")
    with atomic.write_atomically(path, replaces_directory=True) as temporary_path:
        temporary_path.mkdir()
        for row, name in zip(rows.tolist(), names, strict=True):
            (temporary_path / name).write_text(
                "".join(_format_lines(export, row, radius[row])), encoding="ascii"
            )
    return [
        f"{count} of {len(rows)} p-files have no {name}: {_CONSEQUENCES[name]}. {advice}"
        for name, (count, advice) in describe_missing_ions(export).items()
    ]


def _format_lines(export: Export, row: int, radius: np.ndarray) -> list[str]:
    """`radius` is [point], on the outboard side, where the format gives velocities."""
    profiles = {name: profile for name, profile in export.profiles.items() if profile.is_present[row]}
    psi_n, lines = export.grid.position, []
    # A block that belongs to the first impurity needs that in the list of species.
    species = [profiles[name].species for name in ("n_impurity", "n_main_ion") if name in profiles]
    has_species = "n_main_ion" in profiles and all(species)
    # The format has no comments. Its readers pass over words before the species' title. After a block's title, which is
    # the fallback, such words cost only OMFIT's reader the name of the derivative.
    assumed = f" assumed:{','.join(export.assumptions)}" if export.assumptions else ""
    for block, (name, unit, factor) in _BLOCKS.items():
        if name not in profiles or (block.endswith("1") and not (has_species and "n_impurity" in profiles)):
            continue
        value, gradient = profiles[name].value[row] * factor, profiles[name].gradient[row] * factor
        if block == "vtor1":
            if not np.isfinite(radius).all():
                continue
            value, gradient = value * radius, gradient * radius + value * np.gradient(radius, psi_n)
        comment = assumed if profiles[name].assumption and not has_species else ""
        lines.append(f"{len(psi_n)} psinorm {block}({unit}) d{block}/dpsiN{comment}\n")
        lines += [
            f" {x:.8f}   {y:.8f}   {slope:.8f}\n" for x, y, slope in zip(psi_n, value, gradient, strict=True)
        ]
    if has_species:
        lines.append(f"{len(species)}{assumed} N Z A of ION SPECIES\n")
        lines += [f" {x.atomic_number:.6f}   {x.charge:.6f}   {x.mass_number:.6f}\n" for x in species if x]
    return lines


def _format_file_name(shot: int, time: float) -> str:
    milliseconds, microseconds = divmod(round(abs(time) * 1e6), 1000)
    return f"p{shot:06d}.{'-' * bool(time < 0)}{milliseconds:05d}" + (
        f"_{microseconds:03d}" if microseconds else ""
    )
