"""Real structure that only a few channels see: narrow peaks and dips, fresh pellets and hollow Te."""

import numpy as np

from tfp_profiles.simulation.machine import Machine, sample_log_uniform


def compute_mirrored_gaussian(
    rho: np.ndarray, center: np.ndarray | float, std: np.ndarray | float
) -> np.ndarray:
    """Returns a Gaussian plus its mirror image, so that the gradient on axis is zero."""
    return np.exp(-0.5 * ((rho - center) / std) ** 2) + np.exp(-0.5 * ((rho + center) / std) ** 2)


class LocalFeature:
    """One Gaussian factor on the profiles of a shot."""

    def __init__(self, machine: Machine, frame_count: int, rng: np.random.Generator) -> None:
        kind = rng.choice(["peak", "dip", "pellet", "hollow_te"], p=[0.47, 0.13, 0.22, 0.18])
        self._center = 0.0 if rng.random() < 0.3 else rng.uniform(0.05, 0.88)
        std, heights = sample_log_uniform(rng, 0.012, 0.11), np.zeros(2)
        is_affected = np.array([[1, 0], [0, 1], [1, 1]][rng.choice(3, p=[0.42, 0.42, 0.16])])
        if kind == "peak":
            heights = is_affected * sample_log_uniform(rng, 0.2, 2.2) * rng.uniform(0.7, 1.0, 2)
        elif kind == "dip":
            heights = -is_affected * rng.uniform(0.15, 0.75) * rng.uniform(0.7, 1.0, 2)
        elif kind == "pellet":
            self._center, rise = rng.uniform(0.35, 0.92), sample_log_uniform(rng, 0.3, 3.5)
            heights = np.array([(1 + rise) ** (-rng.uniform(0.3, 1) * (rng.random() < 0.6)) - 1, rise])
        else:
            self._center, std = 0.0, rng.uniform(0.07, 0.35)
            heights = np.array([-rng.uniform(0.3, 0.95), rng.uniform(0, 0.6) * (rng.random() < 0.3)])
        # A feature narrower than the channel spacing could not be told from one bad channel.
        positions = np.sort(machine.get_channel_positions())
        spacing = np.interp(self._center, positions, np.gradient(positions)) if len(positions) > 1 else 1.0
        self._std = max(std, rng.uniform(0.9, 1.5) * spacing)
        self._heights = heights[:, None, None] * rng.uniform(0.75, 1.0, (frame_count, 1))

    def compute_factor(self, rho: np.ndarray) -> np.ndarray:
        """Returns the [quantity, frame, point] factor at [frame, point] `rho`."""
        peak = compute_mirrored_gaussian(np.linspace(0, self._center, 20), self._center, self._std).max()
        return 1 + self._heights * compute_mirrored_gaussian(rho, self._center, self._std) / peak
