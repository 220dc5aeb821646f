"""The coordinates of a profile, and the transform between psi_n and rho_pol."""

import numpy as np

FLUX_COORDINATES = ("reff", "rho_tor", "rho_pol", "psi_n")
CHORD_COORDINATES = ("major_radius", "height", "distance_separatrix_midplane")
COORDINATES = FLUX_COORDINATES + CHORD_COORDINATES
NORMALIZED_COORDINATES = ("rho_tor", "rho_pol", "psi_n")
POLOIDAL_COORDINATES = ("rho_pol", "psi_n")


def get_coordinate_family(coordinate: str) -> str:
    return "flux" if coordinate in FLUX_COORDINATES else "chord"


def get_fitted_coordinate(coordinate: str) -> str:
    """A profile is even in a radius but not in psi_n, which is therefore fitted in its signed square root."""
    return "rho_pol" if coordinate == "psi_n" else coordinate


def convert_psi_to_rho(psi_n: np.ndarray) -> np.ndarray:
    """Returns rho_pol. The sign, which is negative inboard of the axis, is preserved."""
    return np.sign(psi_n) * np.sqrt(np.abs(psi_n))


def convert_rho_to_psi(rho_pol: np.ndarray) -> np.ndarray:
    """The inverse of `convert_psi_to_rho`."""
    return rho_pol * np.abs(rho_pol)
