"""What is not constant on a flux surface, and so differs between the two sides of a chord."""

import numpy as np
from scipy.special import expit

from tfp_profiles.simulation.machine import Machine, sample_log_uniform


class PoloidalAsymmetry:
    """Of one shot. A machine with no irregularity has none."""

    def __init__(self, machine: Machine, frame_count: int, rng: np.random.Generator) -> None:
        self._amplitude = amplitude = machine.irregularity
        self._tilt = rng.normal(0, 2 * amplitude)
        if not amplitude:
            return
        self._rng = rng
        self._wavenumbers = np.exp(rng.uniform(np.log(2), np.log(45), 8))
        amplitudes = (
            amplitude * np.minimum(1, 8 / self._wavenumbers) * [[rng.uniform(0, 0.7)], [rng.uniform(0, 1.1)]]
        )
        self._waves = (amplitudes * rng.normal(size=(2, 8)))[:, None, None]
        self._phases = rng.uniform(0, 2 * np.pi, (2, frame_count, 1, 8))
        self._front = (
            (rng.random() < 0.25) * sample_log_uniform(rng, 0.2, 3.0) * rng.uniform(0.3, 1, (frame_count, 1))
        )
        self._front_geometry = (machine.view[0] + rng.uniform(-0.04, 0.08), rng.uniform(0.025, 0.08))
        self._turbulence = (rng.random() < 0.6) * rng.uniform(0, 0.6) * np.array([0.5, 1.0])[:, None, None]

    def apply(self, profiles: np.ndarray, position: np.ndarray, density: np.ndarray) -> np.ndarray:
        """Changes [quantity, frame, point] profiles at signed positions; `density` is the [frame, 1] central one."""
        if not self._amplitude:
            return profiles
        ripple = (self._waves * np.cos(self._wavenumbers * position[..., None] + self._phases)).sum(axis=-1)
        te, ne = profiles * np.exp(ripple)
        # Rotation displaces the density outward, and a cold, dense front can form at the inner wall.
        center, width = self._front_geometry
        front = self._front * np.exp(-0.5 * ((position - center) / width) ** 2) * density
        return np.stack([te, ne * np.exp(self._tilt * position) + front])

    def add_filaments(self, profiles: np.ndarray, rho: np.ndarray, edge_width: np.ndarray) -> np.ndarray:
        """Returns the instantaneous profiles, which fluctuate about their mean near and beyond the boundary."""
        if not self._amplitude:
            return profiles
        envelope = expit((rho - 1) / np.minimum(edge_width / 2, 0.04))
        return profiles * np.exp(self._turbulence * envelope * self._rng.normal(size=profiles.shape))
