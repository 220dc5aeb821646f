"""The one-dimensional part of an equilibrium, which the writers for other codes need."""

import dataclasses

import numpy as np

SURFACE_RHO_POL = np.linspace(0, 1, 201)


@dataclasses.dataclass(frozen=True, eq=False)
class FluxSurfaces:
    """Tables on the surfaces at `SURFACE_RHO_POL`. NaN is unknown.

    Attributes:
        source_name: the equilibrium, for messages.
        time: [time], increasing, in s.
        rho_tor: [time, surface].
        psi: [time, surface], in Wb, increasing outward for a positive current (COCOS 11).
        outboard_radius: [time, surface], in m, at the height of the magnetic axis.
        plasma_current: [time], in A.
    """

    source_name: str
    time: np.ndarray
    rho_tor: np.ndarray
    psi: np.ndarray
    outboard_radius: np.ndarray
    plasma_current: np.ndarray
