"""The IMAS `equilibrium`, and the flux coordinates on the grid of `core_profiles`."""

from typing import Any

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.flux_surfaces import FluxSurfaces
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import ids, ids_fit_points
from tfp_profiles.formats.readers.options import ReadOptions
from tfp_profiles.preprocessing import toroidal_flux
from tfp_profiles.preprocessing.equilibrium import Equilibrium, EquilibriumSlice
from tfp_profiles.preprocessing.flux_map import FluxMap


def read_ids_slices(source: Any) -> list[EquilibriumSlice]:
    """A file with no `equilibrium` may still relate the flux coordinates, in `core_profiles`."""
    tree = ids.load_tree(source, ["equilibrium"]).get("equilibrium", {})
    flags = ids.get_numbers(tree, "code/output_flag")
    slices = [
        EquilibriumSlice(time)
        if index < len(flags) and flags[index] < 0
        else _read_slice(item, time, _get_psi_sign(tree))
        for index, (item, time) in enumerate(
            zip(ids.get_structures(tree, "time_slice"), ids.get_slice_times(tree, "time_slice"), strict=True)
        )
    ]
    slices = slices or _read_grid_slices(
        ids.load_tree(source, ["core_profiles"]).get("core_profiles", {}), 1.0
    )
    if not any(item.flux_map or item.toroidal_flux is not None for item in slices):
        raise ProfileError(
            "has no equilibrium/time_slice/profiles_2d/psi on an (R, Z) grid, and no profile of psi and "
            "rho_tor_norm. Give one that has."
        )
    return slices


def read_flux_surfaces(core_profiles: ids.Tree, options: ReadOptions) -> FluxSurfaces | None:
    slices = _read_grid_slices(
        core_profiles, units.find_conversion_factor(options.units.get("time", "s"), "s") or 1
    )
    by_time = {item.time: item for item in slices if item.toroidal_flux is not None}
    return Equilibrium.from_slices(options.name, list(by_time.values())).surfaces if by_time else None


def _get_psi_sign(tree: ids.Tree) -> int:
    """Data dictionary 4 has COCOS 17, whose psi has the opposite sign."""
    return -1 if ids.get_text(tree, "ids_properties/version_put/data_dictionary").startswith("4") else 1


def _read_slice(item: ids.Tree, time: float, psi_sign: int) -> EquilibriumSlice:
    psi, quantities = ids.get_numbers(item, "profiles_1d/psi"), ids.get_node(item, "global_quantities", {})
    stated = np.array(
        [
            ids.get_first_number(quantities, "psi_axis", "psi_magnetic_axis"),
            ids.get_first_number(item, "global_quantities/psi_boundary", "boundary/psi"),
        ]
    )
    axis, boundary = np.where(np.isnan(stated), psi[[0, -1]], stated) if psi.size else stated
    with np.errstate(all="ignore"):
        psi_n = (psi - axis) / (boundary - axis)
    flux = toroidal_flux.tabulate_stated_flux(psi_n, ids.get_numbers(item, "profiles_1d/rho_tor_norm"))
    if flux is None:
        flux = toroidal_flux.integrate_safety_factor(psi_n, ids.get_numbers(item, "profiles_1d/q"))
    flux_map = None
    for grid in ids.get_structures(item, "profiles_2d"):
        if (values := ids.get_numbers(grid, "psi", 2)).size and not ids.get_numbers(
            grid, "grid_type/index", 0
        ) > 1:
            r, z = ids.get_numbers(grid, "grid/dim1"), ids.get_numbers(grid, "grid/dim2")
            axis_r, axis_z = (ids.get_first_number(quantities, f"magnetic_axis/{x}") for x in "rz")
            outline_r = ids.get_numbers(item, "boundary/outline/r")
            outline = np.array([outline_r, ids.get_sized_array(item, "boundary/outline/z", len(outline_r))])
            flux_map = FluxMap(r, z, values, axis, boundary, (axis_r, axis_z), outline)
            break
    return EquilibriumSlice(
        time, flux_map, flux, (psi_sign * axis, psi_sign * boundary), ids.get_first_number(quantities, "ip")
    )


def _read_grid_slices(tree: ids.Tree, time_factor: float) -> list[EquilibriumSlice]:
    items, sign = ids.get_structures(tree, "profiles_1d"), _get_psi_sign(tree)
    currents = ids.get_numbers(tree, "global_quantities/ip")
    slices = []
    for index, (item, time) in enumerate(zip(items, ids.get_slice_times(tree, "profiles_1d"), strict=True)):
        axis, boundary = ids_fit_points.read_psi_range(item)
        flux = toroidal_flux.tabulate_stated_flux(*ids_fit_points.read_grid(item))
        current = currents[index] if len(currents) == len(items) else np.nan
        slices.append(
            EquilibriumSlice(time * time_factor, None, flux, (sign * axis, sign * boundary), current)
        )
    return slices
