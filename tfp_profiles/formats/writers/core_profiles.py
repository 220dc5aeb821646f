"""A result as IMAS `core_profiles`, with `summary`: a netCDF file, or a directory of HDF5 files."""

import datetime
from pathlib import Path
from typing import Any

import numpy as np

from tfp_profiles import atomic
from tfp_profiles.data import units
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.data.validity import get_valid_mask
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import ids
from tfp_profiles.formats.writers import ids_summary
from tfp_profiles.preprocessing.export_grid import convert_positions
from tfp_profiles.preprocessing.export_preprocessing import Export, ExportProfile
from tfp_profiles.preprocessing.export_selection import describe_missing_ions
from tfp_profiles.version import __version__

# TORAX reads `density`, and pyrokinetics `density_thermal`.
_DENSITY_NODES = ("density", "density_thermal")
_VALID, _SUSPECT, _INVALID = 0, -1, -2


def write_core_profiles(path: Path, export: Export, version: str | None) -> list[str]:
    """Returns notes on the codes that will not read the output."""
    rows = export.rows
    is_netcdf = path.suffix == ".nc"
    with ids.import_imas() as imas, atomic.write_atomically(path, replaces_directory=True) as temporary_path:
        factory = imas.IDSFactory(version)
        structures = [
            _build_core_profiles(factory, export, rows),
            *ids_summary.build_summaries(factory, export, rows),
        ]
        for structure in structures:
            structure.ids_properties.creation_date = datetime.datetime.now(datetime.UTC).isoformat(
                timespec="seconds"
            )
        if not is_netcdf and set("?#;&") & set(str(temporary_path.absolute())):
            raise ProfileError(
                "an IMAS path cannot hold ?, #, ; or &. Write elsewhere, or to a .imas.nc file."
            )
        _probe_free_space(temporary_path, export)
        # imas-python picks its backend by the name.
        uri = (
            str(temporary_path.with_suffix(".nc"))
            if is_netcdf
            else f"imas:hdf5?path={temporary_path.absolute()}"
        )
        with imas.DBEntry(uri, "w", dd_version=factory.version) as entry:
            for structure in structures:
                entry.put(structure)
        if is_netcdf:
            temporary_path.with_suffix(".nc").rename(temporary_path)
    return _list_reader_notes(export, rows, factory.version, is_netcdf)


def _probe_free_space(path: Path, export: Export) -> None:
    """Raises OSError on a full disk, where HDF5 inside imas-python would crash."""
    values_per_frame = 40 * len(export.grid.position) + 24 * export.result.sizes["channel"]
    with path.open("wb") as file:
        for _ in range(2 + 8 * values_per_frame * len(export.time) // 500_000):
            file.write(bytes(500_000))
    path.unlink()


def _build_core_profiles(factory: Any, export: Export, rows: np.ndarray) -> Any:
    profiles, result, tree = export.profiles, export.result, factory.core_profiles()
    tree.ids_properties.homogeneous_time = 1
    tree.ids_properties.comment = ". ".join(
        [f"Frames left out: {export.frame_count - len(rows)}"]
        + [f"Not measured, but assumed: {assumption}" for assumption in export.assumptions]
    )
    tree.code.name, tree.code.version = "tfp-profiles", __version__
    tree.code.output_flag = result["status"].values[rows].astype(np.int32)
    tree.time = export.time[rows]
    if "plasma_current" in result and np.isfinite(result["plasma_current"][rows]).all():
        tree.global_quantities.ip = result["plasma_current"].values[rows]
    # Data dictionary 4 has COCOS 17, whose psi has the opposite sign.
    psi = export.grid.interpolate_surfaces(result, "surface_psi", is_even=True) * (
        1 if factory.version < "4" else -1
    )
    points = {name: _collect_points(export, name) for name in profiles if f"{name}_measured" in result}
    tree.profiles_1d.resize(len(rows))
    for row, item in zip(rows, tree.profiles_1d, strict=True):
        item.time, item.grid.rho_tor_norm = export.time[row], export.grid.position
        if np.isfinite(export.grid.rho_pol[row]).all():
            item.grid.rho_pol_norm = export.grid.rho_pol[row]
        if np.isfinite(psi[row]).all():
            item.grid.psi, item.grid.psi_magnetic_axis, item.grid.psi_boundary = (
                psi[row],
                psi[row, 0],
                psi[row, -1],
            )
        present = {name: profile for name, profile in profiles.items() if profile.is_present[row]}
        for name, nodes in (("te", ("temperature",)), ("ne", _DENSITY_NODES)):
            _fill_profile(item.electrons, nodes, present.get(name), row)
            if name in present:
                _fill_points(item.electrons[f"{nodes[0]}_fit"], points[name][:, row])
        for name, node in (("ti", "t_i_average"), ("zeff", "zeff"), ("p_total", "pressure_thermal")):
            _fill_profile(item, (node,), present.get(name), row)
        _fill_ions(item, present, row)
        for name, fit in (
            ("ti", item.t_i_average_fit),
            ("n_impurity", item.ion[-1].density_fit if item.ion else None),
        ):
            if name in present and name in points and not present[name].assumption and fit is not None:
                _fill_points(fit, points[name][:, row])
    return tree


def _fill_ions(item: Any, profiles: dict[str, ExportProfile], row: int) -> None:
    """The main ion, then the impurity, both with the measured temperature and rotation."""
    densities: list[ExportProfile | None] = [
        profiles[x] for x in ("n_main_ion", "n_impurity") if x in profiles
    ]
    if not densities and "omega_tor" in profiles:
        densities = [None]
    item.ion.resize(len(densities))
    for ion, density in zip(item.ion, densities, strict=True):
        if density and (species := density.species):
            for node in {"name", "label"} & set(dir(ion)):
                ion[node] = species.name
            ion.z_ion, ion.multiple_states_flag = float(species.charge), 0
            ion.element.resize(1)
            ion.element[0].a, ion.element[0].z_n, ion.element[0].atoms_n = (
                float(species.mass_number),
                species.atomic_number,
                1,
            )
        _fill_profile(ion, _DENSITY_NODES, density, row)
        _fill_profile(ion, ("temperature",), profiles.get("ti"), row)
        _fill_profile(ion, ("rotation_frequency_tor",), profiles.get("omega_tor"), row)


def _fill_profile(parent: Any, nodes: tuple[str, ...], profile: ExportProfile | None, row: int) -> None:
    if hasattr(parent, validity_node := f"{nodes[0]}_validity"):
        is_suspect = profile and (profile.is_flagged[row] or profile.faults[row])
        parent[validity_node] = _SUSPECT if is_suspect else _VALID if profile else _INVALID
    for node in nodes if profile else ():
        assert profile
        parent[node], parent[f"{node}_error_upper"] = profile.value[row], profile.std[row]


def _collect_points(export: Export, name: str) -> np.ndarray:
    """Returns [field, frame, channel]: rho_tor, value, error, prediction and weight. Ions give their nearest frame."""
    result, measured = export.result, export.result[f"{name}_measured"]
    frame_axis, channel_axis = measured.dims
    variables = [
        f"{channel_axis}_position",
        *(name + x for x in ("_measured", "_measured_error", "_predicted", "_weight")),
    ]
    points = np.array([result[variable].values for variable in variables], float)
    if frame_axis != "frame":
        distance = np.abs(result["time"].values[:, None] - result["ion_time"].values)
        points = points[
            :, np.where(np.isfinite(points[3]).any(axis=1), np.nan_to_num(distance), np.inf).argmin(axis=1)
        ]
    points[0] = convert_positions(result, np.abs(points[0]), "rho_tor")
    unit = QUANTITY_REGISTRY[name].unit
    # With an interferometer, the points may be in arbitrary units while the profile is not.
    points[1:4] *= units.find_conversion_factor(measured.attrs["units"], unit) or np.nan
    return points


def _fill_points(fit: Any, points: np.ndarray) -> None:
    is_valid = get_valid_mask(np, *points[:3]) & np.isfinite(points[3:]).all(axis=0)
    position, measured, error, predicted, weight = points[:, is_valid]
    fit.measured, fit.rho_tor_norm, fit.reconstructed, fit.weight = measured, position, predicted, weight
    if np.isfinite(error).all():
        fit.measured_error_upper = error
        fit.chi_squared = (weight * (predicted - measured) / error) ** 2


def _list_reader_notes(export: Export, rows: np.ndarray, version: str, is_netcdf: bool) -> list[str]:
    notes = [
        f"{count} of {len(rows)} time slices have no {name}: TORAX will not read this file, nor pyrokinetics those "
        f"slices. {advice}"
        for name, (count, advice) in describe_missing_ions(export).items()
    ]
    if "surface_psi" not in export.result:
        notes.append("There is no grid/psi, which pyrokinetics and a TORAX run need. Pass --equilibrium")
    if version >= "4" and "plasma_current" in export.result and (export.result["plasma_current"] > 0).any():
        notes.append(
            "TORAX negates the plasma current, which is positive here: give its configuration abs(Ip)"
        )
    if version < "4":
        notes.append("TORAX reads data dictionary 4: omit --imas_version")
    if is_netcdf or version >= "4":
        notes.append("pyrokinetics reads only a .imas directory that was written with --imas_version=3.42.0")
    return notes
