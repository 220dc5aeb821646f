"""Carries what a file says about its shot from the frames to the result."""

from typing import TYPE_CHECKING

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.flux_surfaces import SURFACE_RHO_POL
from tfp_profiles.data.frames import Frames

if TYPE_CHECKING:
    import xarray as xr

# The field of FluxSurfaces, and the variable's name, unit and description.
_VARIABLES = {
    "rho_tor": ("surface_rho_tor", "1", "square root of the normalized toroidal flux"),
    "psi": ("surface_psi", "Wb", "poloidal flux, COCOS 11"),
    "outboard_radius": ("surface_outboard_radius", "m", "major radius at the height of the magnetic axis"),
    "plasma_current": ("plasma_current", "A", "from the equilibrium"),
}


def attach_metadata(result: xr.Dataset, frames: Frames) -> xr.Dataset:
    """Adds the machine's name, the unread columns, and the equilibrium's tables at the result's times."""
    attributes = {"machine": frames.machine, "unread_columns": ", ".join(frames.unread_columns)}
    result = result.assign_attrs({name: text for name, text in attributes.items() if text})
    if (surfaces := frames.flux_surfaces) is None:
        return result
    factor = units.find_conversion_factor(frames.units["time"], "s") or np.nan
    index = np.zeros(result.sizes["frame"])
    if len(surfaces.time) > 1:
        index = np.interp(result["time"].values * factor, surfaces.time, np.arange(len(surfaces.time)))
    nearest, weight = np.nan_to_num(index).round().astype(int), index % 1
    before, after = (function(np.nan_to_num(index)).astype(int) for function in (np.floor, np.ceil))
    variables = {}
    for field, (name, unit, description) in _VARIABLES.items():
        table = getattr(surfaces, field)
        if np.isfinite(table).any():
            values = (table[before].T * (1 - weight) + table[after].T * weight).T
            values = np.where(np.isnan(values), table[nearest], values)
            variables[name] = (
                ("frame", "surface")[: table.ndim],
                values,
                {"units": unit, "long_name": description},
            )
    coordinate = ("surface", SURFACE_RHO_POL, {"units": "1", "coordinate": "rho_pol"})
    return result.assign(variables).assign_coords(surface_rho_pol=coordinate)
