"""The relation between the poloidal and the toroidal flux."""

import numpy as np
from scipy import integrate, interpolate

PSI_N = np.linspace(0, 1, 1001)
"""The normalized poloidal fluxes at which this module gives the normalized toroidal flux."""

_MAX_AXIS_Q_DEVIATION = 0.3


def tabulate_stated_flux(psi_n: np.ndarray, rho_tor: np.ndarray) -> np.ndarray | None:
    """From a file's own table, or None unless that increases from the axis to the boundary."""
    if psi_n.shape != rho_tor.shape:
        return None
    is_finite = np.isfinite(psi_n + rho_tor)
    order = np.argsort(psi_n[is_finite])
    psi_n, flux = psi_n[is_finite][order], rho_tor[is_finite][order] ** 2
    if len(psi_n) < 3 or not ((np.diff(psi_n) > 0) & (np.diff(flux) > 0)).all():
        return None
    if abs(psi_n[0]) > 0.01 or flux[0] > 0.01 or psi_n[-1] < 0.98:
        return None
    table = interpolate.PchipInterpolator(psi_n, flux)(PSI_N)
    return (table - table[0]) / (table[-1] - table[0])


def integrate_safety_factor(psi_n: np.ndarray, q: np.ndarray) -> np.ndarray | None:
    """Returns None if q is not known over nearly all of the plasma."""
    if psi_n.shape != q.shape or not (np.diff(psi_n) > 0).all():
        return None
    is_valid = np.isfinite(q) & (q != 0) & (psi_n > -0.01) & (psi_n < 1.01)
    psi_n, q = psi_n[is_valid], np.abs(q[is_valid])
    if len(q) < 2 or psi_n[0] > 0.1 or psi_n[-1] < 0.9:
        return None
    if len(q) > 8:
        psi_n, q = _repair_ends(psi_n, q)
    flux = integrate.cumulative_trapezoid(np.interp(PSI_N, psi_n, q), PSI_N, initial=0)
    return flux / flux[-1]


def _repair_ends(psi_n: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes give any value for q on the axis, where it is 0 / 0, and on a separatrix, where it diverges."""
    if psi_n[0] > 1e-6:
        psi_n, q = np.append(0, psi_n), np.append(np.inf, q)
    on_axis = max(q[1] + (q[1] - q[2]) * (psi_n[1] - psi_n[0]) / (psi_n[2] - psi_n[1]), q[1] / 2)
    if abs(q[0] / on_axis - 1) > _MAX_AXIS_Q_DEVIATION:
        q = np.append(on_axis, q[1:])
    is_inside = psi_n < 1 - 1e-6
    (x0, x1), (q0, q1) = psi_n[is_inside][-2:], q[is_inside][-2:]
    # The end value that gives the last trapezoid the area of q = a - b ln(1 - psi_n).
    divergent = q1 + 2 * max(q1 - q0, 0) / np.log((1 - x0) / (1 - x1))
    if is_inside.all() or not 0.7 * q1 < q[-1] < 1.2 * divergent:
        return np.append(psi_n[is_inside], 1), np.append(q[is_inside], divergent)
    return psi_n, q
