"""TRANSP U-files: one for each quantity, over rho_tor and time."""

import re
from pathlib import Path

from tfp_profiles import atomic
from tfp_profiles.errors import ProfileError
from tfp_profiles.preprocessing.export_preprocessing import Export
from tfp_profiles.preprocessing.export_selection import describe_missing_ions
from tfp_profiles.version import __version__

# The extension, the label, the unit, and the factor to that unit.
_FILES = {
    "te": ("TER", "Electron temperature", "eV", 1.0),
    "ne": ("NER", "Electron density", "cm**-3", 1e-6),
    "ti": ("TI2", "Ion temperature", "eV", 1.0),
    "omega_tor": ("OMG", "Toroidal rotation", "rad/sec", 1.0),
    "zeff": ("ZF2", "Effective charge", "", 1.0),
}
# Machines whose four letters in TRANSP are not the start of their name.
_DEVICE_CODES = {
    "DIIID": "D3D",
    "ALCATORCMOD": "CMOD",
    "ASDEXUPGRADE": "AUGD",
    "AUG": "AUGD",
    "KSTAR": "KSTR",
}


def write_ufiles(path: Path, export: Export) -> list[str]:
    """Writes a directory with F<shot>.TER, F<shot>.NER and so on. Returns notes."""
    if len({f"{time:.6E}" for time in export.time}) < len(export.time):
        raise ProfileError("two times are equal in the seven digits that a U-file holds. Write .h5 instead.")
    with atomic.write_atomically(path, replaces_directory=True) as temporary_path:
        temporary_path.mkdir()
        for name in _FILES.keys() & export.profiles.keys():
            text = "".join(f" {line}\n" for line in _format_lines(export, name))
            (temporary_path / f"F{export.shot}.{_FILES[name][0]}").write_text(text, encoding="ascii")
    missing = describe_missing_ions(export)
    return [
        f"There is no {_FILES[name][0]} file, so TRANSP needs {name} from elsewhere. {missing[key][1]}"
        for name, key in (("ti", "ti"), ("zeff", "n_main_ion"))
        if name not in export.profiles and key in missing
    ]


def _format_lines(export: Export, name: str) -> list[str]:
    _, label, unit, factor = _FILES[name]
    profile = export.profiles[name]
    rho, time = export.grid.position, export.time[profile.is_present]
    machine = re.sub(r"[^A-Z0-9]", "", str(export.result.attrs.get("machine", "")).upper())
    device = _DEVICE_CODES.get(machine, machine[:4] or "UNKN")
    header = [
        # The header has six digits for the shot.
        (f"{export.shot if export.shot < 10**6 else 0:6d}{device:4} 2 0 6", "-SHOT #- F(X,Y) DATA -UF2DWR-"),
        ("", "-SHOT DATE-  UFILES ASCII FILE SYSTEM"),
        ("  0", "-NUMBER OF ASSOCIATED SCALAR QUANTITIES-"),
        ("rho_tor", "-INDEPENDENT VARIABLE LABEL: X-"),
        (f"{'Time':20}Seconds", "-INDEPENDENT VARIABLE LABEL: Y-"),
        (f"{label:20}{unit}", "-DEPENDENT VARIABLE LABEL-"),
        ("2", "-PROC CODE- 0:RAW 1:AVG 2:SM 3:AVG+SM"),
        (f"{len(rho):10d}", "-# OF X PTS-"),
        (f"{len(time):10d}", "-# OF Y PTS- X,Y,F(X,Y) DATA FOLLOW:"),
    ]
    lines = [f"{value:30};{meaning}" for value, meaning in header]
    for block in (rho, time, profile.value[profile.is_present].ravel() * factor):
        lines += ["".join(f"{x:13.6E}" for x in block[i : i + 6]) for i in range(0, len(block), 6)]
    return [
        *lines,
        ";----END-OF-DATA-----------------COMMENTS:-----------",
        f"tfp-profiles {__version__}. X is the square root of normalized toroidal flux.",
        f"Frames left out: {export.frame_count - len(time)}",
        *([f"Not measured. Assumed: {profile.assumption}"] if profile.assumption else []),
    ]
