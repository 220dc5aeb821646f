"""Maps profiles on flux surfaces to a diagnostic's channels and to the grid of the truth."""

import dataclasses

import numpy as np
from scipy.interpolate import CubicSpline

from baselines.transport_simulator import transport
from baselines.transport_simulator.devices import MachineKind

TRUTH_POINT_COUNT = 128
_SIGNED_RHO = np.concatenate([-transport.RHO[::-1], transport.RHO])


@dataclasses.dataclass(frozen=True)
class MappedProfiles:
    """
    Attributes:
        position, rho: [frame, channel]. `position` includes the mapping error.
        value: [profile, frame, channel].
        grid, grid_rho: [frame, point].
        grid_value, grid_gradient: [profile, frame, point].
    """

    position: np.ndarray
    rho: np.ndarray
    value: np.ndarray
    grid: np.ndarray
    grid_rho: np.ndarray
    grid_value: np.ndarray
    grid_gradient: np.ndarray


def map_profiles(
    profiles: np.ndarray,
    kind: MachineKind,
    channel_radius: np.ndarray,
    coordinate: str,
    rng: np.random.Generator,
) -> MappedProfiles:
    """Interpolates [profile, frame, RHO] `profiles`, for a plasma with a random size, shift and drift."""
    shift, size = rng.uniform(0.03, 0.14), rng.uniform(0.96, 1.03)
    drift = np.cumsum(rng.normal(0, 0.003, profiles.shape[1]))
    mapping_error = rng.normal(0, 0.003)
    rows = []
    for row, frame_drift in enumerate(drift):
        signed_distance = size * _SIGNED_RHO + shift * (1 - _SIGNED_RHO**2) + frame_drift
        radius = kind.major_radius + kind.minor_radius * signed_distance
        rho = np.interp(channel_radius, radius, _SIGNED_RHO)
        profile = CubicSpline(transport.RHO, profiles[:, row], axis=1)
        if coordinate == "major_radius":
            position, axis, axis_rho = channel_radius, radius, np.abs(_SIGNED_RHO)
            grid = np.linspace(max(position[0], radius[0]), position[-1], TRUTH_POINT_COUNT)
        else:
            position = _convert_rho(np.abs(rho + mapping_error), coordinate, kind)
            axis_rho = np.concatenate([[0], transport.RHO])
            axis = _convert_rho(axis_rho, coordinate, kind)
            grid = _convert_rho(np.linspace(0, np.abs(rho).max(), TRUTH_POINT_COUNT), coordinate, kind)
        curve = CubicSpline(axis, profile(axis_rho), axis=1)
        grid_rho = np.interp(grid, axis, axis_rho)
        rows.append(
            (position, np.abs(rho), profile(np.abs(rho)), grid, grid_rho, curve(grid), curve(grid, 1))
        )
    return MappedProfiles(*(np.stack(arrays, axis=-2) for arrays in zip(*rows, strict=True)))


def _convert_rho(rho: np.ndarray, coordinate: str, kind: MachineKind) -> np.ndarray:
    """The flux coordinate of the surface at `rho`, for a safety factor that rises outwards."""
    if coordinate == "reff":
        return kind.minor_radius * rho
    if coordinate == "rho_tor":
        return rho
    psi = np.log1p(1.5 * rho**2) / np.log1p(1.5)
    return psi if coordinate == "psi_n" else np.sqrt(psi)
