"""Plasma profiles and how they evolve in a shot. None is drawn from the model's own family."""

import numpy as np
from scipy.special import expit

from tfp_profiles.simulation.local_features import LocalFeature, compute_mirrored_gaussian
from tfp_profiles.simulation.machine import Machine, sample_log_uniform


def _compute_tanh_step(rho: np.ndarray, center: np.ndarray | float, width: np.ndarray | float) -> np.ndarray:
    """The tanh of a pedestal of full width `width`: 1 inside and 0 outside."""
    return expit(4 * (center - rho) / width) * expit(4 * (center + rho) / width)


class Plasma:
    """One shot. Its parameters are numbers, or [frame, 1] where they move in time."""

    def __init__(
        self, machine: Machine, frame_count: int, rng: np.random.Generator, pellet: bool | None
    ) -> None:
        self._rng = rng
        self._phase = np.linspace(0, 1, frame_count)[:, None]
        tokamak = machine.tokamak
        ramp = 0.25 + 0.75 * np.tanh(self._phase / 0.06) * np.tanh((1 - self._phase) / 0.04)
        self.central_te = (
            machine.te * sample_log_uniform(rng, 0.4, 2.2) * ramp * np.exp(self._sample_drift(0.2))
        )
        self.central_ne = (
            machine.ne * sample_log_uniform(rng, 0.35, 2.5) * ramp**0.5 * np.exp(self._sample_drift(0.25))
        )
        self.boundary = rng.uniform(0.96, 1.03) + self._sample_drift(0.012)
        if machine.irregularity and not machine.edge_system and rng.random() < 0.2:
            self.boundary = self.boundary * (1 - rng.uniform(0, 0.55) * self._phase ** rng.uniform(1, 4))
        self.axis_shift = rng.uniform(0, 0.2) + self._sample_drift(0.02)

        self.te_flatness = rng.uniform(1.8, 3.2) * np.exp(self._sample_drift(0.08))
        self.te_peaking = rng.uniform(1.0, 2.2) * np.exp(self._sample_drift(0.12))
        self.ne_peaking = rng.uniform(-0.4, 1.0 if tokamak else 0.6) + self._sample_drift(0.1)
        self.ne_flatness = rng.uniform(2.0, 4.0)

        h_mode = (rng.random() < (0.65 if tokamak else 0.25)) * expit(
            (self._phase - rng.uniform(0, 0.5)) / 0.01
        )
        narrow = sample_log_uniform(rng, 0.03, 0.09) if tokamak else rng.uniform(0.07, 0.12)
        self.width = (rng.uniform(0.12, 0.24) * (1 - h_mode) + narrow * h_mode) * np.exp(
            self._sample_drift(0.1)
        )
        elm = tokamak * h_mode * rng.uniform(0, 0.4) * np.exp(-self._sample_cycle_phase() / 0.25)
        self.te_pedestal = (rng.uniform(0.03, 0.12) + rng.uniform(0.08, 0.35) * h_mode) * (1 - elm)
        self.ne_pedestal = 1 - 0.5 * elm
        self.ne_shift = rng.uniform(0.0, 0.35) * self.width
        self.te_outside = sample_log_uniform(rng, 0.005, 0.03) / self.central_te
        self.ne_outside = sample_log_uniform(rng, 0.02, 0.25 if tokamak else 0.1) * (1 + 2 * elm)
        self.decay_length = rng.uniform(0.05, 0.2)

        self.barrier = self._sample_with_probability(0.2, 0.2, 0.9) * expit(
            (self._phase - rng.uniform(0, 0.6)) / 0.05
        )
        self.barrier_geometry = (rng.uniform(0.2, 0.55) + self._sample_drift(0.02), rng.uniform(0.08, 0.2))
        self.island = self._sample_with_probability(0.2, 0.6, 1.0)
        self.island_geometry = (rng.uniform(0.4, 0.85) + self._sample_drift(0.01), rng.uniform(0.035, 0.07))
        self.sawtooth = (
            tokamak * self._sample_with_probability(0.5, 0.6, 1.0) * (1 - self._sample_cycle_phase())
        )
        self.inversion = rng.uniform(0.2, 0.45)
        self.peak = self._sample_with_probability(machine.off_axis_fraction, 0.2, 0.5) * np.ones(2)
        self.peak_geometry = (rng.uniform(0.25, 0.7) + self._sample_drift(0.02), rng.uniform(0.04, 0.09))

        age = self._phase - rng.uniform(0.3, 0.7)
        has_pellet = rng.random() < 0.2 if pellet is None else pellet
        self.pellet = has_pellet * rng.uniform(0.3, 0.9) * (age >= 0) * np.exp(-np.abs(age) / 0.15)
        self.pellet_geometry = (rng.uniform(0.5, 0.8), rng.uniform(0.1, 0.16) + 0.5 * np.abs(age))

        self.wavenumbers = np.exp(rng.uniform(np.log(2), np.log(30), 8))
        sizes = machine.irregularity * np.minimum(1, 6 / self.wavenumbers)
        self.waves = [[self._sample_drift(size) for size in sizes] for _ in range(2)]
        self.ne_width = self.width
        if machine.irregularity:
            self._widen_parameter_ranges(tokamak)
        if machine.narrow_pedestal_fraction and rng.random() < machine.narrow_pedestal_fraction:
            self._narrow_pedestal()
        has_feature = machine.local_feature_fraction and rng.random() < machine.local_feature_fraction
        self._feature = LocalFeature(machine, frame_count, rng) if has_feature else None

    def _narrow_pedestal(self) -> None:
        rng = self._rng
        self.width = sample_log_uniform(rng, 0.008, 0.04) * np.exp(self._sample_drift(0.1))
        self.ne_width = self.width * np.exp(
            rng.normal(0, 0.25) + self._sample_with_probability(0.1, 0.5, 1.8)
        )
        self.ne_shift = self.width * self._sample_with_probability(0.7, -0.2, 0.7)
        self.te_pedestal = rng.uniform(0.08, 0.45) * np.exp(self._sample_drift(0.1))
        self.te_outside = np.minimum(self.te_pedestal * sample_log_uniform(rng, 0.008, 0.2), 0.3)
        self.decay_length = sample_log_uniform(rng, 0.02, 2.0)

    def _widen_parameter_ranges(self, tokamak: bool) -> None:
        """Draws the edge and core parameters from the wider ranges that other machines have."""
        rng = self._rng
        self.width = self.width * np.exp(self._sample_with_probability(0.3, 0.0, 1.0))
        self.ne_width = np.minimum(self.width * np.exp(rng.normal(0, 0.4)), 0.6)
        self.ne_shift = self.ne_shift + self._sample_with_probability(0.25 if tokamak else 0.6, -0.03, 0.14)
        self.ne_peaking = self.ne_peaking + self._sample_with_probability(
            0.35, -0.45, 0.9 if tokamak else 0.2
        )
        self.ne_peaking = np.maximum(self.ne_peaking, -0.7)
        self.ne_outside = np.minimum(
            self.ne_outside * np.exp(self._sample_with_probability(0.5, -0.7, 1.5)), 0.6
        )
        self.decay_length *= np.exp(self._sample_with_probability(0.4, -0.7, 1.3))
        self.te_flatness = self.te_flatness * np.exp(self._sample_with_probability(0.4, -0.35, 0.6))
        self.te_outside = np.minimum(
            self.te_outside * np.exp(self._sample_with_probability(0.4, -1.2, 0.8)), 0.3
        )

    def _sample_drift(self, std: float) -> np.ndarray:
        """[frame, 1]: a slow random variation with standard deviation `std`."""
        rates, offsets = self._rng.uniform(1, 12, 4), self._rng.uniform(0, 2 * np.pi, 4)
        return std * np.sin(self._phase * rates + offsets).sum(axis=1, keepdims=True) / np.sqrt(2)

    def _sample_cycle_phase(self) -> np.ndarray:
        """[frame, 1]: rises from 0 to 1 between one crash and the next."""
        return (self._phase * self._rng.uniform(4, 15) + self._rng.random()) % 1

    def _sample_with_probability(self, probability: float, low: float, high: float) -> float:
        return (self._rng.random() < probability) * self._rng.uniform(low, high)

    def map_to_flux(self, position: np.ndarray) -> np.ndarray:
        """Returns the signed flux radius of chord positions. The axis is shifted outboard."""
        return position - self.axis_shift * (1 - np.minimum(position**2, 1.7))

    def get_rho(self, position: np.ndarray, is_chord: bool) -> np.ndarray:
        """Returns the distance from the axis, which is 1 at the plasma boundary."""
        return np.abs(self.map_to_flux(position) if is_chord else position) / self.boundary

    def compute_profiles(self, rho: np.ndarray) -> np.ndarray:
        """Te in keV and ne in 1e19 m^-3, [quantity, frame, point], at `rho` (1 at the boundary)."""
        center, half_width = self.island_geometry
        inner = rho - self.island * (rho - center) * np.exp(-0.5 * ((rho - center) / half_width) ** 2)
        inner = (inner**4 + self.sawtooth * self.inversion**4) ** 0.25
        outside = np.exp(-np.logaddexp(0, (rho - 1) / 0.02) * 0.02 / self.decay_length)
        barrier = self.barrier * _compute_tanh_step(rho, *self.barrier_geometry)

        core = (np.logaddexp(0, (1 - inner**self.te_flatness) / 0.06) * 0.06) ** self.te_peaking
        edge = _compute_tanh_step(rho, 1 - self.width / 2, self.width)
        te = (self.te_pedestal + (1 - self.te_pedestal) * core + barrier) * edge
        te = te + self.te_outside * (0.3 + 0.7 * outside)

        edge = _compute_tanh_step(rho, 1 - self.width / 2 + self.ne_shift, self.ne_width)
        core = self.ne_pedestal + self.ne_peaking * np.exp(-((inner / 0.65) ** self.ne_flatness))
        ne = (np.maximum(core, 0.2) + 0.2 * barrier) / (1 + 0.5 * self.ne_peaking)
        ne = ne * edge + self.ne_outside * (0.05 + 0.95 * outside) * (1 - edge)

        fueling = 1 + self.pellet * compute_mirrored_gaussian(rho, *self.pellet_geometry)
        shapes = np.stack([self.central_te * te / fueling**0.8, self.central_ne * ne * fueling])
        shapes *= 1 + self.peak[:, None, None] * compute_mirrored_gaussian(rho, *self.peak_geometry)
        for shape, waves in zip(shapes, self.waves, strict=True):
            shape *= np.exp(sum(w * np.cos(k * rho) for k, w in zip(self.wavenumbers, waves, strict=True)))
        return shapes * self._feature.compute_factor(rho) if self._feature else shapes
