"""The poloidal flux of a tokamak on an (R, Z) grid, at one time."""

import functools

import numpy as np
from scipy import interpolate, ndimage, spatial

from tfp_profiles.errors import ProfileError

_RAY_FRACTIONS = np.append(np.linspace(0, 0.998, 24), 1)[:, None]
_MAX_AXIS_PSI_N = 0.1
# Between the map and what its file states: psi_n at the axis, and the median psi_n on the boundary.
_AXIS_TOLERANCE = 0.005
_BOUNDARY_TOLERANCE = 0.04
_EXTRAPOLATED_CELL_COUNT = 6.0
_EXTRAPOLATION_NODE_COUNT = 30


class FluxMap:
    """Normalizing by the axis and boundary values removes the sign and the 2 pi of every convention.

    Args:
        r, z: the grid, in m.
        psi: [r, z].
        stated_axis: (R, Z) of the magnetic axis by the file, or NaN.
        outline: [2, point], (R, Z) of points on the boundary by the file.
    """

    def __init__(
        self,
        r: np.ndarray,
        z: np.ndarray,
        psi: np.ndarray,
        psi_axis: float,
        psi_boundary: float,
        stated_axis: tuple[float, float] = (np.nan, np.nan),
        outline: np.ndarray | None = None,
    ) -> None:
        is_grid = all(
            x.ndim == 1 and len(x) > 3 and np.isfinite(x).all() and (np.diff(x) > 0).all() for x in (r, z)
        )
        if not is_grid or psi.shape != (len(r), len(z)):
            raise ProfileError(
                f"psi has shape {psi.shape}, which is not [R, Z] on an increasing grid of {r.size} x {z.size}. "
                "Export it again."
            )
        with np.errstate(all="ignore"):
            grid = (psi - psi_axis) / np.float64(psi_boundary - psi_axis)
        self._r, self._z, self._stated_axis = r, z, stated_axis
        outline = np.empty((2, 0)) if outline is None else outline
        self._outline = outline[:, np.isfinite(outline).all(axis=0) & (outline[0] > 0)]
        self._is_filled = _find_filled_nodes(grid)
        self._is_valid = np.count_nonzero(~self._is_filled) >= min(_EXTRAPOLATION_NODE_COUNT, grid.size)
        self._grid = _extrapolate(grid, self._is_filled) if self._is_valid and self._is_filled.any() else grid

    @functools.cached_property
    def _spline(self) -> interpolate.RectBivariateSpline:
        return interpolate.RectBivariateSpline(self._r, self._z, self._grid)

    @functools.cached_property
    def axis(self) -> tuple[float, float] | None:
        """(R, Z) of the magnetic axis, or None for a reconstruction that failed."""
        if not self._is_valid:
            return None
        # Coils make deeper minima than the plasma does.
        is_minimum = (self._grid == ndimage.minimum_filter(self._grid, size=3)) & ~self._is_filled
        misfit = np.where(is_minimum, np.abs(self._grid), np.inf)[1:-1, 1:-1]
        if misfit.min() > _MAX_AXIS_PSI_N:
            return None
        i, j = np.unravel_index(misfit.argmin(), misfit.shape)
        r, z = np.linspace(self._r[i], self._r[i + 2], 41), np.linspace(self._z[j], self._z[j + 2], 41)
        i, j = np.unravel_index(self._spline(r, z).argmin(), (41, 41))
        return float(r[i]), float(z[j])

    def find_contradiction(self) -> str | None:
        """Says how a map with an axis disagrees with the axis or the boundary that its file states."""
        assert self.axis
        r, z = self._stated_axis
        if (
            r > 0
            and np.isfinite(z)
            and abs(self._spline.ev(r, z) - self._spline.ev(*self.axis)) > _AXIS_TOLERANCE
        ):
            return f"psi has its extremum at {np.round(self.axis, 3)} m, but the axis is at {np.round([r, z], 3)} m"
        if self._outline.size:
            misfit = np.abs(self._spline.ev(*self._outline) - 1)
            if (median := np.median(misfit)) > _BOUNDARY_TOLERANCE:
                return f"psi_n differs from 1 by {median:.2f} on the boundary"
        elif len(self._r) == len(self._z) and (elongation := self._find_transposed_elongation()):
            return f"the plasma has an elongation of {elongation:.2f}, and there is no boundary outline to confirm it"
        return None

    def compute_psi_n(self, r: np.ndarray, z: np.ndarray) -> np.ndarray:
        """NaN off the grid, where psi was filled in, and where psi falls again, as beyond an X-point."""
        assert self.axis
        is_on_grid = (r >= self._r[0]) & (r <= self._r[-1]) & (z >= self._z[0]) & (z <= self._z[-1])
        r, z = np.where(is_on_grid, r, self.axis[0]), np.where(is_on_grid, z, self.axis[1])
        ray = self._spline.ev(
            *(start + _RAY_FRACTIONS * (end - start) for start, end in zip(self.axis, (r, z), strict=True))
        )
        has_turned = ((ray[:-1] > 0.9) & (np.diff(ray, axis=0) < 0)).any(axis=0)
        i, j = (np.searchsorted(axis, x).clip(1, len(axis) - 1) for axis, x in ((self._r, r), (self._z, z)))
        corners = self._is_filled[[i - 1, i - 1, i, i], [j - 1, j, j - 1, j]]
        is_supported = ~corners.any(axis=0) | (~corners.all(axis=0) & (ray[-1] <= 1))
        return np.where(is_on_grid & is_supported & ~has_turned, ray[-1].clip(min=0), np.nan)

    def compute_outboard_radius(self, rho_pol: np.ndarray) -> np.ndarray:
        """Returns R of these surfaces at the height of the axis, or NaN beyond the grid."""
        assert self.axis
        return self.axis[0] + self._compute_distance(rho_pol, self._r[-1] - self.axis[0], 0)

    def _compute_distance(self, rho_pol: np.ndarray, r_extent: float, z_extent: float) -> np.ndarray:
        """Returns the distance from the axis to these surfaces, along the ray (`r_extent`, `z_extent`)."""
        assert self.axis
        fraction = np.linspace(0, 1, 400)
        psi_n = self._spline.ev(self.axis[0] + fraction * r_extent, self.axis[1] + fraction * z_extent)
        rho = np.sqrt(np.maximum.accumulate((psi_n - psi_n[0]) / (1 - psi_n[0])))
        return np.interp(rho_pol, rho, fraction, right=np.nan) * np.hypot(r_extent, z_extent)

    def _find_transposed_elongation(self) -> float | None:
        """Returns the elongation if no tokamak has it, while the transposed map would be ordinary."""
        assert self.axis
        ends = [(r - self.axis[0], 0) for r in self._r[[0, -1]]] + [
            (0, z - self.axis[1]) for z in self._z[[0, -1]]
        ]
        distance = np.array([self._compute_distance(np.array(0.7), *end) for end in ends])
        width, elongation = distance[:2].sum() / 0.7, distance[2:].sum() / distance[:2].sum()
        transposed = (np.ptp(self._z) / np.ptp(self._r)) ** 2 / elongation
        max_elongation = 2 + 1.5 * width / 2 / self.axis[0]
        is_implausible = elongation < 0.8 or elongation > max_elongation
        return float(elongation) if is_implausible and 0.95 < transposed < max_elongation else None


def _find_filled_nodes(grid: np.ndarray) -> np.ndarray:
    """A fixed-boundary solver leaves NaN or one constant outside the plasma."""
    is_filled = ~(np.abs(grid) < 1e12)
    finite = np.where(is_filled, 1e12, grid)
    is_flat = ndimage.minimum_filter(finite, size=3) == ndimage.maximum_filter(finite, size=3)
    values, counts = np.unique(finite[is_flat], return_counts=True)
    return is_filled | np.isin(finite, values[counts > 0.005 * grid.size])


def _extrapolate(grid: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
    """Continues psi into the filled nodes by local cubics, so that a spline is right up to the boundary."""
    is_near = is_filled & (ndimage.distance_transform_edt(is_filled) <= _EXTRAPOLATED_CELL_COUNT)
    known, targets = np.argwhere(~is_filled), np.argwhere(is_near)
    neighbors = spatial.KDTree(known).query(targets, min(_EXTRAPOLATION_NODE_COUNT, len(known)))[1]
    x, y = np.moveaxis(known[neighbors] - targets[:, None], -1, 0).astype(float)
    design = np.stack([x**i * y**j for i in range(4) for j in range(4 - i)], axis=-1)
    extended = grid.copy()
    extended[is_near] = np.einsum("tn,tn->t", np.linalg.pinv(design)[:, 0], grid[~is_filled][neighbors])
    nearest = ndimage.distance_transform_edt(
        is_filled & ~is_near, return_distances=False, return_indices=True
    )
    return extended[tuple(nearest)]
