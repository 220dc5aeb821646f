"""The measured points that IMAS `core_profiles` keeps beside its fitted profiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfp_profiles.data import limits
from tfp_profiles.data.coordinates import NORMALIZED_COORDINATES, convert_psi_to_rho, convert_rho_to_psi
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.species import Species
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import ids, ids_species
from tfp_profiles.formats.readers.ids_channels import STANDARD_UNITS
from tfp_profiles.formats.readers.options import ReadOptions

_POSITION_NAMES = {"rho_tor": "rho_tor_norm", "psi_n": "psi_norm", "rho_pol": "rho_pol_norm"}

# For each quantity, its `*_fit` node in each time slice, or {}.
type _FitNodes = Mapping[str, Sequence[ids.Tree]]


def read_electron_points(tree: ids.Tree, options: ReadOptions) -> Frames | None:
    slices = ids.get_structures(tree, "profiles_1d")
    paths = {"te": "electrons/temperature_fit", "ne": "electrons/density_fit"}
    return _build_frames(
        tree, {q: [_find_fit([item], path) for item in slices] for q, path in paths.items()}, options
    )


def read_ion_points(tree: ids.Tree, options: ReadOptions) -> Frames | None:
    """Points under an ion with no species belong to the file's only impurity."""
    main_ion, impurities = ids_species.list_species(tree)
    slices = ids.get_structures(tree, "profiles_1d")
    ions = [ids.get_structures(item, "ion") for item in slices]
    only_impurity = impurities[0] if len(impurities) == 1 else None

    def get_species(ion: ids.Tree) -> Species | None:
        return ids_species.read_species(ion) or only_impurity

    measured = [get_species(ion) for group in ions for ion in group if _find_fit([ion], "density_fit")]
    measured = list(dict.fromkeys(x for x in measured if x is None or x in impurities))
    if len(measured) > 1 or measured == [None]:
        options.warn(
            f"n_impurity is that of {measured[0]}, the first of several impurities with measured points."
            if measured[0]
            else "the points of n_impurity name no species, and the file has not exactly one impurity. Pass --impurity."
        )
    nodes = {
        "ti": [
            _find_fit(x, "temperature_fit") or _find_fit([item], "t_i_average_fit")
            for x, item in zip(ions, slices, strict=True)
        ],
        "omega_tor": [_find_fit(group, "rotation_frequency_tor_fit") for group in ions],
        "n_impurity": [
            _find_fit([ion for ion in group if get_species(ion) in measured[:1]], "density_fit")
            for group in ions
        ],
    }
    frames = _build_frames(tree, nodes, options)
    return (
        None
        if frames is None
        else frames.replace(impurity=measured[0] if measured else only_impurity, main_ion=main_ion)
    )


def read_grid(item: ids.Tree) -> tuple[np.ndarray, np.ndarray]:
    """Returns psi_n and rho_tor on the grid of one of `profiles_1d`, or empty arrays."""
    rho_tor, rho_pol, psi = (
        ids.get_numbers(item, f"grid/{x}") for x in ("rho_tor_norm", "rho_pol_norm", "psi")
    )
    is_increasing = rho_tor.size > 2 and (np.diff(rho_tor) > 0).all()
    psi_n = convert_rho_to_psi(rho_pol)
    if is_increasing and psi_n.size != rho_tor.size:
        axis, boundary = read_psi_range(item)
        with np.errstate(all="ignore"):
            psi_n = (psi - axis) / np.float64(boundary - axis)
    is_valid = is_increasing and psi_n.size == rho_tor.size and (np.diff(psi_n) > 0).all()
    return (psi_n, rho_tor) if is_valid else (np.empty(0), np.empty(0))


def read_psi_range(item: ids.Tree) -> tuple[float, float]:
    """Returns psi on the axis and on the boundary in one of `profiles_1d`, or NaN."""
    stated = np.array(
        [ids.get_first_number(item, f"grid/{x}") for x in ("psi_magnetic_axis", "psi_boundary")]
    )
    rho_tor, psi = ids.get_numbers(item, "grid/rho_tor_norm"), ids.get_numbers(item, "grid/psi")
    if rho_tor.size == psi.size > 2 and rho_tor[0] < 0.02 and rho_tor[-1] > 0.999:
        stated = np.where(np.isnan(stated), np.interp([0, 1], rho_tor, psi), stated)
    return float(stated[0]), float(stated[1])


def _find_fit(nodes: Sequence[ids.Tree], path: str) -> ids.Tree:
    return next(
        (ids.get_node(node, path) for node in nodes if ids.get_numbers(node, f"{path}/measured").size), {}
    )


def _build_frames(tree: ids.Tree, nodes: _FitNodes, options: ReadOptions) -> Frames | None:
    if not (nodes := {quantity: fits for quantity, fits in nodes.items() if any(fits)}):
        return None
    slices = ids.get_structures(tree, "profiles_1d")
    available = [
        coordinate
        for coordinate, name in _POSITION_NAMES.items()
        if any(np.isfinite(ids.get_numbers(fit, name)).any() for fits in nodes.values() for fit in fits)
    ]
    if not available:
        raise ProfileError(
            f"its measured points have no {' or '.join(_POSITION_NAMES.values())}. Add one to the export."
        )
    coordinate = options.coordinate or available[0]
    if coordinate not in NORMALIZED_COORDINATES:
        raise ProfileError(f"its measured points are on {available[0]}, not {coordinate}. Omit --coordinate.")
    # Each block is a set of channels: [field, frame, channel]. Quantities at the same positions share one.
    blocks: list[dict[str, np.ndarray]] = []
    for quantity, fits in nodes.items():
        counts = [ids.get_numbers(fit, "measured").size for fit in fits]
        limits.check_limit(max(counts), limits.MAX_CHANNELS, "channels")
        position, value, error = points = np.full((3, len(slices), max(counts)), np.nan)
        for row, (item, fit, count) in enumerate(zip(slices, fits, counts, strict=True)):
            points[:, row, :count] = _read_positions(fit, item, coordinate, count), *_read_values(fit, count)
        if np.isnan(position).all():
            raise ProfileError(
                f"its points of {quantity} cannot be put on {coordinate}: it has no grid/rho_pol_norm or grid/psi "
                "beside grid/rho_tor_norm. Pass --equilibrium."
            )
        is_shared = [
            x["position"].shape == position.shape and not (abs(x["position"] - position) > 0).any()
            for x in blocks
        ]
        if not any(is_shared):
            blocks.append({"position": position})
        block = blocks[is_shared.index(True) if any(is_shared) else -1]
        block |= {
            "position": np.fmax(block["position"], position),
            quantity: value,
            f"{quantity}_error": error,
        }
    fields: dict[str, Any] = {
        name: np.hstack([block.get(name, np.nan * block["position"]) for block in blocks])
        for name in {name for block in blocks for name in block}
    }
    if not any(np.isfinite(fields[quantity]).any() for quantity in nodes):
        raise ProfileError(
            "all its measured points are unset, line-integrated or of zero weight. Check the export."
        )
    return options.build_frames(
        fields | {"time": ids.get_slice_times(tree, "profiles_1d")}, STANDARD_UNITS, coordinate
    )


def _read_values(fit: ids.Tree, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A line integral (`local` = 0) and a point that the file's own fit left out are missing."""
    error = ids.get_error(fit, "measured", count)
    error = np.where(np.isnan(error), ids.get_sized_array(fit, "sigma", count), error)
    value = ids.get_sized_array(fit, "measured", count)
    for name in ("local", "weight"):
        flags = ids.get_numbers(fit, name)
        value = np.where(
            (flags if flags.size == 1 else ids.get_sized_array(fit, name, count)) == 0, np.nan, value
        )
    return value, error


def _read_positions(fit: ids.Tree, item: ids.Tree, coordinate: str, count: int) -> np.ndarray:
    """Takes the points' own `coordinate`, or converts another by the grid of their time slice."""
    stated = {key: ids.get_sized_array(fit, name, count) for key, name in _POSITION_NAMES.items()}
    if np.isfinite(stated[coordinate]).any():
        return stated[coordinate]
    psi_n = stated["psi_n"] if np.isfinite(stated["psi_n"]).any() else convert_rho_to_psi(stated["rho_pol"])
    rho_pol = convert_psi_to_rho(psi_n)
    grid_psi_n, grid_rho_tor = read_grid(item)
    grid_rho_pol = convert_psi_to_rho(grid_psi_n)
    if coordinate == "rho_tor":
        return _interpolate_signed(rho_pol, grid_rho_pol, grid_rho_tor)
    if np.isnan(rho_pol).all():
        rho_pol = _interpolate_signed(stated["rho_tor"], grid_rho_tor, grid_rho_pol)
    return rho_pol if coordinate == "rho_pol" else convert_rho_to_psi(rho_pol)


def _interpolate_signed(position: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    if not source.size:
        return np.nan * position
    return np.copysign(np.interp(np.abs(position), source, target, right=np.nan), position)
