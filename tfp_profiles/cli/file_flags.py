"""Flags that say how to read measurements and how to write a result."""

from typing import Any

from absl import flags

_READ_FLAGS = (
    "coordinate",
    "columns",
    "units",
    "equilibrium",
    "separatrix_te",
    "time_tolerance",
    "quantities",
    "group",
)
_WRITE_FLAGS = ("output_format", "overwrite", "keep_flagged", "imas_version")


def define_read_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "coordinate",
        None,
        "What the positions are: reff, rho_tor, rho_pol, psi_n, major_radius, height or "
        "distance_separatrix_midplane. "
        "With --equilibrium, what to map them to: rho_pol (the default), rho_tor or psi_n.",
        flag_values=flag_values,
    )
    flags.DEFINE_list(
        "columns",
        None,
        "The file's names for position, a quantity or its error, time, shot, frame, channel, z, system or ignore, "
        "as in te=T_e,position=x. For a table with a column for each time: te=* or ne=*.",
        flag_values=flag_values,
    )
    flags.DEFINE_list(
        "units",
        None,
        "Units that the file omits or has wrong, as in te=keV,ne=cm^-3,position=mm,time=ms.",
        flag_values=flag_values,
    )
    flags.DEFINE_list(
        "equilibrium",
        None,
        "Maps (R, Z) to a flux coordinate: GEQDSK files, an IMAS equilibrium or an HDF5 flux map.",
        flag_values=flag_values,
    )
    flags.DEFINE_float(
        "separatrix_te",
        None,
        "Shifts each frame so that Te at the separatrix is this, in eV.",
        flag_values=flag_values,
    )
    flags.DEFINE_float(
        "time_tolerance",
        None,
        "Timestamps of different systems this close, in the unit of time, are one frame. "
        "By default, a quarter of the time between frames.",
        flag_values=flag_values,
    )
    help_text = (
        "Read only these of te, ne, ti, vtor, omega_tor and n_impurity. By default, all that the files hold."
    )
    flags.DEFINE_list("quantities", None, help_text, flag_values=flag_values)
    help_text = "The netCDF group, MATLAB structure or workbook sheet to read, where several hold profiles."
    flags.DEFINE_string("group", None, help_text, flag_values=flag_values)


def get_read_keywords(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Returns the keywords of `formats.read`."""
    return {name: flag_values[name].value for name in _READ_FLAGS if flag_values[name].value is not None}


def define_overwrite_flag(flag_values: flags.FlagValues) -> None:
    help_text = (
        "Replace an existing file that is not this program's own output of the same kind. Never an input."
    )
    flags.DEFINE_bool("overwrite", False, help_text, flag_values=flag_values)


def define_write_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_enum(
        "output_format",
        None,
        ["netcdf", "csv", "imas", "ufile", "pfile"],
        "By default from the name: .h5 or .nc, .csv, .imas.nc or .imas, .ufiles, .pfiles.",
        flag_values=flag_values,
    )
    define_overwrite_flag(flag_values)
    help_text = "Write flagged and very uncertain frames to U-files and p-files too, which cannot mark them."
    flags.DEFINE_bool("keep_flagged", False, help_text, flag_values=flag_values)
    help_text = "The IMAS data dictionary to write: 3.42.0 for pyrokinetics, or 4 (the default) for TORAX."
    flags.DEFINE_string("imas_version", None, help_text, flag_values=flag_values)


def get_write_keywords(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Returns the keywords of `formats.write_result` and `formats.validate_output`."""
    return {name: flag_values[name].value for name in _WRITE_FLAGS if flag_values[name].value}
