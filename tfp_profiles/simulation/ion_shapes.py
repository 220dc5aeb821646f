"""Ion temperature, impurity density and rotation, built on the electron profiles of a plasma."""

import numpy as np

from tfp_profiles.data.quantities import Link
from tfp_profiles.simulation.local_features import compute_mirrored_gaussian
from tfp_profiles.simulation.machine import sample_log_uniform
from tfp_profiles.simulation.shapes import Plasma

_DENSITY_SHAPE_FRACTION = 0.25


class IonProfile:
    """One shot's profile of order 1. A positive one has the shape of a temperature or of a density."""

    def __init__(self, plasma: Plasma, link: Link, frame_count: int, rng: np.random.Generator) -> None:
        self._plasma, self.is_signed = plasma, link == Link.IDENTITY
        self.is_density = not self.is_signed and rng.random() < _DENSITY_SHAPE_FRACTION
        self._exponent, self._floor = rng.uniform(0.6, 1.4), sample_log_uniform(rng, 0.005, 0.25)
        self._peaking = rng.normal(0.1, 0.4), rng.uniform(0.2, 0.6)
        # Beam torque gives a peaked rotation, and intrinsic torque smaller shapes of either sign.
        self._driven = rng.choice([-1, 1]) * (
            rng.uniform(0.5, 1) if rng.random() < 0.78 else rng.uniform(0, 0.25)
        )
        intrinsic_amplitude = sample_log_uniform(rng, 0.02, 0.35)
        self._intrinsic = [
            (intrinsic_amplitude * rng.normal() * rng.uniform(0.7, 1.3, (frame_count, 1)), center, std)
            for center, std in [
                (rng.uniform(0, 1), rng.uniform(0.15, 0.7)),
                (rng.uniform(0.2, 0.9), sample_log_uniform(rng, 0.05, 0.25)),
                (rng.uniform(0.85, 1.05), sample_log_uniform(rng, 0.03, 0.12)),
            ]
            if rng.random() < 0.6
        ]
        self._edge_rotation = rng.normal(0.05, 0.08) * self._driven

    def compute_profiles(self, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns this profile, the ion temperature and the electron density at [frame, point] `rho`."""
        te, ne = self._plasma.compute_profiles(rho)
        te, ne = te / self._plasma.central_te, ne / self._plasma.central_ne
        peaking = np.exp(self._peaking[0] * np.exp(-0.5 * (rho / self._peaking[1]) ** 2))
        temperature = te**self._exponent * peaking + self._floor
        if not self.is_signed:
            return ne**self._exponent * peaking if self.is_density else temperature, temperature, ne
        intrinsic = sum(
            height * compute_mirrored_gaussian(rho, center, std) for height, center, std in self._intrinsic
        )
        return self._driven * (temperature - self._floor) + self._edge_rotation + intrinsic, temperature, ne
