"""Moves frames from one coordinate to another.

Flux coordinates are negative inboard of the axis or, on a vertical chord through both edges, below it.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.coordinates import POLOIDAL_COORDINATES, convert_psi_to_rho, convert_rho_to_psi
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.status import QualityFlag
from tfp_profiles.errors import ProfileError, log_warning
from tfp_profiles.preprocessing.chords import find_vertical_chords

if TYPE_CHECKING:
    from tfp_profiles.preprocessing.equilibrium import Equilibrium, EquilibriumSlice

# As a fraction of the time between maps: enough for rounded timestamps to count as the same time.
_TIME_TOLERANCE = 0.01
# The shorter side of a vertical chord that crosses the midplane, as a fraction of the chord's length.
_MIN_SIDE_FRACTION = 0.2


def convert_poloidal_coordinate(frames: Frames, coordinate: str) -> Frames:
    """Between rho_pol and psi_n, its square. Frames on any other coordinate are returned as they are."""
    if {frames.coordinate, coordinate} != set(POLOIDAL_COORDINATES):
        return frames
    convert = convert_rho_to_psi if coordinate == "psi_n" else convert_psi_to_rho
    return _replace_positions(frames, convert(frames.position), coordinate)


def map_to_psi_n(chunks: Iterable[Frames], equilibrium: Equilibrium, source_name: str) -> Iterator[Frames]:
    """Maps one source's chunks, and reports once on the frames that the equilibrium does not cover."""
    frame_count, outside_count, has_position, times = 0, 0, False, []
    for frames in chunks:
        if frames.coordinate in POLOIDAL_COORDINATES:
            has_position = True
            yield convert_poloidal_coordinate(frames, "psi_n").replace(flux_surfaces=equilibrium.surfaces)
            continue
        if frames.coordinate == "rho_tor":
            mapped = _convert_toroidal_coordinate(frames, equilibrium, "psi_n")
        else:
            mapped = _map_chord(frames, equilibrium)
        if len(equilibrium.slices) > 1 and frames.time is not None:
            seconds = frames.time * _get_unit_factor(frames, "time", "s")
            times += [np.fmin.reduce(seconds), np.fmax.reduce(seconds)]
        frame_count += len(frames)
        outside_count += int(np.count_nonzero(np.asarray(mapped.quality_flags)))
        has_position |= bool(np.isfinite(mapped.position).any())
        yield mapped.replace(flux_surfaces=equilibrium.surfaces)
    coverage = f"{equilibrium.name} covers {equilibrium.time[0]:g} to {equilibrium.time[-1]:g} s"
    if not has_position and outside_count == frame_count and times:
        first, last = np.fmin.reduce(times), np.fmax.reduce(times)
        advice = (
            "Give an equilibrium of this shot that covers them, or a single map, which serves every frame."
        )
        for factor, unit in ((1e-3, "ms"), (1e3, "s")):
            if first * factor <= equilibrium.time[-1] and last * factor >= equilibrium.time[0]:
                advice = (
                    f"If the frames' times are in {unit}, pass --units=time={unit}. Otherwise g{advice[1:]}"
                )
        raise ProfileError(f"the frames run from {first:g} to {last:g} s, but {coverage}. {advice}")
    if not has_position:
        raise ProfileError(
            f"no point lies within the plasma or the grid of {equilibrium.name}. Check the shot, and the --units "
            "of position."
        )
    if outside_count:
        log_warning(
            source_name,
            f"{outside_count} of {frame_count} frames have no equilibrium and are not fitted: {coverage}, less any "
            "failed reconstructions. To fit them, give one that covers them, or omit --equilibrium.",
        )
    if len(equilibrium.slices) == 1 and frame_count > 1:
        log_warning(
            source_name,
            f"one equilibrium maps all {frame_count} frames. If the plasma moves, give one for each time.",
        )


def map_from_psi_n(frames: Frames, equilibrium: Equilibrium, coordinate: str) -> Frames:
    if frames.ions is not None:
        frames = frames.replace(ions=map_from_psi_n(frames.ions, equilibrium, coordinate))
    if coordinate == "rho_tor":
        return _convert_toroidal_coordinate(frames, equilibrium, coordinate)
    return convert_poloidal_coordinate(frames, coordinate)


def _map_chord(frames: Frames, equilibrium: Equilibrium) -> Frames:
    if frames.coordinate not in ("major_radius", "distance_separatrix_midplane"):
        raise ProfileError(
            f"positions on {frames.coordinate} cannot be mapped. Give each channel's R and Z, or leave out "
            "--equilibrium."
        )
    axes = [item.flux_map.axis for item in equilibrium.slices if item.flux_map and item.flux_map.axis]
    if not axes:
        raise ProfileError(
            f"{equilibrium.name} has no psi on an (R, Z) grid, which positions on {frames.coordinate} need. "
            "Give an equilibrium that has, such as GEQDSK files."
        )
    factor = _get_unit_factor(frames, "position", "m")
    position = frames.position * factor
    z = np.zeros(frames.channel_count) if frames.z is None else frames.z * factor
    psi_n, radius, axis_radius = (
        np.zeros(position.shape),
        np.zeros(position.shape),
        np.zeros((len(frames), 1)),
    )
    is_outside = np.zeros(len(frames), bool)
    for row, weight, item in _iterate_neighboring_slices(frames, equilibrium):
        if not (item and (flux_map := item.flux_map) and flux_map.axis):
            is_outside[row] = True
            continue
        r, height = position[row], z
        if frames.coordinate == "distance_separatrix_midplane":
            r, height = r + flux_map.compute_outboard_radius(np.array(1.0)), np.full(len(z), flux_map.axis[1])
        psi_n[row] += weight * flux_map.compute_psi_n(r, height)
        radius[row] += weight * r
        axis_radius[row] += weight * flux_map.axis[0]
    is_negative, axis_z = radius < axis_radius, np.median([axis[1] for axis in axes])
    for chord in find_vertical_chords(frames):
        if min(axis_z - z[chord].min(), z[chord].max() - axis_z) > _MIN_SIDE_FRACTION * np.ptp(z[chord]):
            is_negative[:, chord] = z[chord] < axis_z
    mapped = _replace_positions(frames, np.where(is_negative, -psi_n, psi_n), "psi_n", is_outside)
    return (
        _convert_velocity(mapped, np.where(radius > 0, radius, np.nan))
        if "vtor" in frames.quantities
        else mapped
    )


def _convert_velocity(frames: Frames, radius: np.ndarray) -> Frames:
    """The angular frequency is constant on a flux surface, and the velocity is not. `radius` is in m."""
    if "omega_tor" in frames.quantities:
        return frames.replace(vtor=None)
    factor = _get_unit_factor(frames, "vtor", "m/s") / radius
    return frames.replace(
        vtor=None,
        omega_tor=frames.vtor * factor,
        omega_tor_error=frames.vtor_error * factor,
        units=frames.units | {"omega_tor": "rad/s"},
    )


def _convert_toroidal_coordinate(frames: Frames, equilibrium: Equilibrium, coordinate: str) -> Frames:
    """Between psi_n and rho_tor. The toroidal flux is defined only on closed surfaces, so the rest is NaN."""
    if all(item.toroidal_flux is None for item in equilibrium.slices):
        alternative = "use --coordinate=rho_pol or psi_n, and write .h5, .csv or .pfiles"
        raise ProfileError(
            f"rho_tor needs the safety factor q or rho_tor_norm, and {equilibrium.name} has neither. Give an "
            f"equilibrium that has, such as GEQDSK files, or {alternative if coordinate == 'rho_tor' else 'omit it'}."
        )
    source, target = np.abs(frames.position), np.zeros(frames.position.shape)
    is_outside = np.zeros(len(frames), bool)
    for row, weight, item in _iterate_neighboring_slices(frames, equilibrium):
        if not item or (flux := item.toroidal_flux) is None:
            is_outside[row] = True
            continue
        psi_n = np.linspace(0, 1, len(flux))
        if coordinate == "rho_tor":
            target[row] += weight * np.sqrt(np.interp(source[row], psi_n, flux, right=np.nan))
        else:
            target[row] += weight * np.interp(source[row] ** 2, flux, psi_n, right=np.nan)
    return _replace_positions(frames, np.copysign(target, frames.position), coordinate, is_outside)


def _iterate_neighboring_slices(
    frames: Frames, equilibrium: Equilibrium
) -> Iterator[tuple[int, float, EquilibriumSlice | None]]:
    """Yields each frame's row with the weight and the slice on either side of it, or None outside them all."""
    known, slices = equilibrium.time, equilibrium.slices
    if len(slices) == 1:
        yield from ((row, 1.0, slices[0]) for row in range(len(frames)))
        return
    if frames.time is None:
        raise ProfileError("has no times, but there are several equilibria. Give one, or add the times.")
    for row, time in enumerate(frames.time * _get_unit_factor(frames, "time", "s")):
        before = int(np.clip(np.searchsorted(known, time) - 1, 0, len(known) - 2))
        fraction = (time - known[before]) / (known[before + 1] - known[before])
        if min(abs(fraction), abs(fraction - 1)) <= _TIME_TOLERANCE:
            yield row, 1.0, slices[before + round(fraction)]
        elif 0 < fraction < 1:
            yield from ((row, 1 - fraction, slices[before]), (row, fraction, slices[before + 1]))
        else:
            yield row, 1.0, None


def _get_unit_factor(frames: Frames, name: str, unit: str) -> float:
    if frames.units[name] == units.UNKNOWN:
        raise ProfileError(
            f"{name} has no unit, which the equilibrium needs. Pass --units={name}={unit} or the like."
        )
    return units.get_conversion_factor(frames.units[name], unit)


def _replace_positions(
    frames: Frames, position: np.ndarray, coordinate: str, is_outside: np.ndarray | None = None
) -> Frames:
    flags = frames.quality_flags
    if is_outside is not None:
        position = np.where(is_outside[:, None], np.nan, position)
        flags = (0 if flags is None else flags) | is_outside * int(QualityFlag.OUTSIDE_EQUILIBRIUM)
    unit = frames.units | {"position": "1"}
    return frames.replace(
        position=position, coordinate=coordinate, units=unit, z=None, truth=None, quality_flags=flags
    )
