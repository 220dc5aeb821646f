"""An equilibrium over time, whatever file it came from."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from tfp_profiles.data.coordinates import convert_rho_to_psi
from tfp_profiles.data.flux_surfaces import SURFACE_RHO_POL, FluxSurfaces
from tfp_profiles.errors import ProfileError, log_warning
from tfp_profiles.preprocessing.flux_map import FluxMap
from tfp_profiles.preprocessing.toroidal_flux import PSI_N


@dataclasses.dataclass(frozen=True)
class EquilibriumSlice:
    """One time. None and NaN are unknown, or a reconstruction that failed.

    Attributes:
        time: in s.
        toroidal_flux: normalized, at `toroidal_flux.PSI_N`.
        psi_range: on the axis and on the boundary, in Wb, in COCOS 11 if the current is unknown.
        plasma_current: in A.
    """

    time: float
    flux_map: FluxMap | None = None
    toroidal_flux: np.ndarray | None = None
    psi_range: tuple[float, float] = (np.nan, np.nan)
    plasma_current: float = np.nan


@dataclasses.dataclass(frozen=True)
class Equilibrium:
    """`slices` are in order of time. Each of their maps has an axis."""

    name: str
    slices: list[EquilibriumSlice]

    @classmethod
    def from_slices(cls, name: str, slices: Sequence[EquilibriumSlice]) -> Self:
        """Sorts and validates. A few bad maps among good ones count as failed reconstructions."""
        slices = sorted(slices, key=lambda item: item.time)
        time = np.array([item.time for item in slices])
        if (duplicates := time[1:][np.diff(time) == 0]).size:
            raise ProfileError(f"there are two equilibria for {duplicates[0]:g} s. Give one for each time.")
        maps = {i: item.flux_map for i, item in enumerate(slices) if item.flux_map}
        causes = {i: flux_map.find_contradiction() for i, flux_map in maps.items() if flux_map.axis}
        if maps and not causes:
            raise ProfileError(
                "holds no flux map with a magnetic axis at psi_axis. Check the reconstruction."
            )
        if contradictions := {i: cause for i, cause in causes.items() if cause}:
            index, cause = next(iter(contradictions.items()))
            message = (
                f"the flux map{f' at {time[index]:g} s' if len(time) > 1 else ''} contradicts itself: {cause}"
            )
            if 2 * len(contradictions) > len(causes):
                raise ProfileError(
                    f"{message}. Check whether psi is stored transposed, and its axis, boundary and grid."
                )
            log_warning(name, f"{message}. {len(contradictions)} such maps are not used.")
        failed = {i for i in maps if i not in causes or i in contradictions}
        return cls(
            name, [EquilibriumSlice(item.time) if i in failed else item for i, item in enumerate(slices)]
        )

    @functools.cached_property
    def time(self) -> np.ndarray:
        return np.array([item.time for item in self.slices])

    @functools.cached_property
    def surfaces(self) -> FluxSurfaces:
        psi_n = convert_rho_to_psi(SURFACE_RHO_POL)
        rho_tor, psi, radius = np.full((3, len(self.slices), len(psi_n)), np.nan)
        for row, item in enumerate(self.slices):
            if item.toroidal_flux is not None:
                rho_tor[row] = np.sqrt(np.interp(psi_n, PSI_N, item.toroidal_flux))
            if item.flux_map:
                radius[row] = item.flux_map.compute_outboard_radius(SURFACE_RHO_POL)
            axis, boundary = item.psi_range
            # In COCOS 11, psi increases outward where the current is positive.
            sign = -1 if (boundary - axis) * item.plasma_current < 0 else 1
            psi[row] = sign * (axis + psi_n * (boundary - axis))
        current = np.array([item.plasma_current for item in self.slices])
        return FluxSurfaces(self.name, self.time, rho_tor, psi, radius, current)
