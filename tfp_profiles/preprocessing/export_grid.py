"""Moves a result's profiles to the coordinate and the grid that another code needs."""

import json

import numpy as np
import xarray as xr
from scipy import interpolate

from tfp_profiles.data.coordinates import POLOIDAL_COORDINATES, convert_psi_to_rho, convert_rho_to_psi
from tfp_profiles.errors import ProfileError

# Six steps across a pedestal that is 1.5% wide.
_FINE_POINT_COUNT = 401
_ROUNDING = 1e-6


def convert_positions(
    result: xr.Dataset, position: np.ndarray, target: str, source: str | None = None
) -> np.ndarray:
    """Converts [frame, point] distances from the axis, by default from the result's coordinate.

    rho_tor is continued linearly beyond the boundary, and is NaN in frames with no equilibrium.
    """
    source = source or result["position"].attrs["coordinate"]
    if source == target:
        return position
    radius = convert_psi_to_rho(position) if source == "psi_n" else position
    if "rho_tor" in (source, target):
        converted = np.full(position.shape, np.nan)
        for row, rho_tor in enumerate(
            result["surface_rho_tor"].values if "surface_rho_tor" in result else ()
        ):
            if np.isfinite(rho_tor).all():
                x, y = (result["surface_rho_pol"].values, rho_tor)[:: 1 if target == "rho_tor" else -1]
                spline, inside = interpolate.PchipInterpolator(x, y), radius[row].clip(0, 1)
                converted[row] = spline(inside) + spline(inside, 1) * (radius[row] - inside)
        radius = converted
    return convert_rho_to_psi(radius) if target == "psi_n" else radius


class ExportGrid:
    """A grid from 0 to 1 on `coordinate`, and the interpolation of `result` to it.

    The result's own points are kept where the user chose them, or where the coordinate needs no change. Otherwise,
    and for psi_n, whose readers differentiate the pedestal, the grid is fine and even.
    """

    def __init__(self, result: xr.Dataset, coordinate: str) -> None:
        source = result["position"].attrs["coordinate"]
        self._nodes, self._order = np.unique(result["position"].values.astype(float), return_index=True)
        if self._nodes[0] > _ROUNDING or self._nodes[-1] < 1 - _ROUNDING:
            raise ProfileError(
                f"this format needs a grid from 0 to 1, not from {self._nodes[0]:g} to {self._nodes[-1]:g}. "
                "Pass --grid=0,1,401."
            )
        is_default = "options" in result.attrs and json.loads(result.attrs["options"]).get("grid") is None
        is_same_family = source == coordinate or {source, coordinate} == set(POLOIDAL_COORDINATES)
        self.position = np.linspace(0, 1, _FINE_POINT_COUNT)
        if is_same_family and not (is_default and coordinate == "psi_n"):
            inner = convert_positions(result, self._nodes, coordinate)
            self.position = np.concatenate([[0], inner[(inner > _ROUNDING) & (inner < 1 - _ROUNDING)], [1]])
        target = np.tile(self.position, (result.sizes["frame"], 1))
        self.rho_pol = convert_positions(result, target, "rho_pol", coordinate)
        position, above, below = (
            convert_positions(result, target + step, source, coordinate) for step in (0, 1e-7, -1e-7)
        )
        self._jacobian = (above - below) / 2e-7
        self._is_singular_on_axis = coordinate == "psi_n" != source
        self.is_known = np.isfinite(position).all(axis=1)
        index = np.interp(np.nan_to_num(position), self._nodes, np.arange(len(self._nodes))).round(6)
        self._left = np.floor(index).astype(int).clip(max=len(self._nodes) - 2)
        self._fraction = index - self._left

    def interpolate_linearly(self, values: np.ndarray) -> np.ndarray:
        left, right = self._get_neighbors(values)
        return left + self._fraction * (right - left)

    def interpolate_profile(self, values: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the values and their derivative on the new coordinate, by cubic Hermite interpolation."""
        # A positive profile is smoother in its logarithm, and stays positive.
        is_positive = (values > 0).all(axis=1, keepdims=True)
        scale = np.where(is_positive, values, 1)
        (y0, y1), (d0, d1) = map(
            self._get_neighbors, (np.where(is_positive, np.log(scale), values), gradient / scale)
        )
        t, step = self._fraction, np.diff(self._nodes)[self._left]
        quadratic, cubic = 3 * (y1 - y0) - step * (2 * d0 + d1), 2 * (y0 - y1) + step * (d0 + d1)
        y = y0 + t * (step * d0 + t * (quadratic + t * cubic))
        slope = (d0 + t * (2 * quadratic + 3 * t * cubic) / step) * self._jacobian
        y = np.where(is_positive, np.exp(np.where(is_positive, y, 0)), y)
        slope = np.where(is_positive, slope * y, slope)
        if self._is_singular_on_axis:
            slope[:, 0] = slope[:, 1]  # The limit of 0 / 0.
        return y, slope

    def interpolate_surfaces(self, result: xr.Dataset, name: str, is_even: bool = False) -> np.ndarray:
        """Returns [frame, point] for one of the equilibrium's tables, or NaN. An even table is linear in psi_n."""
        if name not in result:
            return np.full(self.rho_pol.shape, np.nan)
        transform = convert_rho_to_psi if is_even else np.asarray
        nodes = transform(result["surface_rho_pol"].values)
        return np.array(
            [
                np.interp(transform(x), nodes, y)
                for x, y in zip(self.rho_pol, result[name].values, strict=True)
            ]
        )

    def _get_neighbors(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ordered = values[:, self._order].astype(float)
        return np.take_along_axis(ordered, self._left, 1), np.take_along_axis(ordered, self._left + 1, 1)
