"""From the simulator's positions, which are in minor radii, to those of a named coordinate."""

import dataclasses
from collections.abc import Callable

import numpy as np

from tfp_profiles.data.coordinates import CHORD_COORDINATES, convert_rho_to_psi

_ASPECT_RATIO = 3.0
_DIFFERENCE_STEP = 1e-4


@dataclasses.dataclass(frozen=True)
class CoordinateLabels:
    """`minor_radius` is in meters."""

    coordinate: str
    minor_radius: float

    @property
    def unit(self) -> str:
        return "m" if self.coordinate in (*CHORD_COORDINATES, "reff") else "1"

    def convert(self, position: np.ndarray) -> np.ndarray:
        if self.unit == "m":
            return self.minor_radius * (position + _ASPECT_RATIO * (self.coordinate == "major_radius"))
        return convert_rho_to_psi(position) if self.coordinate == "psi_n" else position

    def build_truth_grid(self, position: np.ndarray, point_count: int) -> np.ndarray:
        """Returns an even [frame, point] grid that covers the [frame, channel] positions."""
        is_chord = self.coordinate in CHORD_COORDINATES
        low, high = (position.min(), position.max()) if is_chord else (0.0, np.abs(position).max())
        return np.tile(np.linspace(low, high, point_count), (len(position), 1))

    def differentiate(self, function: Callable[[np.ndarray], np.ndarray], position: np.ndarray) -> np.ndarray:
        """Returns the derivative of `function` with respect to the named coordinate."""
        upper, lower = position + _DIFFERENCE_STEP, position - _DIFFERENCE_STEP
        if self.coordinate == "psi_n":
            lower = np.maximum(lower, 0)  # A central difference across the axis would give 0.
        return (function(upper) - function(lower)) / (self.convert(upper) - self.convert(lower))
