"""Ion temperature, rotation and impurity density that go with the electron profiles of the transport model."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from baselines.transport_simulator.transport import RHO

_CELL_WIDTH = RHO[1] - RHO[0]


def derive_ion_profiles(
    te: np.ndarray, ne: np.ndarray, major_radius: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns Ti in eV, the angular frequency in rad/s and the impurity density in m^-3; all [frame, RHO]."""
    core_weight, outside_weight = np.exp(-((RHO / 0.7) ** 4)), 0.5 + 0.5 * np.tanh((RHO - 1) / 0.02)

    def rescale_gradient(profile: np.ndarray, core: float, edge: float, outside: float) -> np.ndarray:
        """Returns a profile that is 1 on axis, with these multiples of the log gradient of `profile`."""
        factor = (edge + (core - edge) * core_weight) * (1 - outside_weight) + outside * outside_weight
        log_steps = factor * np.gradient(np.log(profile), axis=1)
        # Ion orbits are wider than those of electrons.
        return np.exp(np.cumsum(gaussian_filter1d(log_steps, rng.uniform(0.005, 0.02) / _CELL_WIDTH), axis=1))

    def sample_history(std: float) -> np.ndarray:
        return np.interp(np.linspace(0, 2, len(te)), range(3), rng.lognormal(0, std, 3))[:, None]

    ti_shape = rescale_gradient(te, rng.uniform(0.6, 1.6), rng.uniform(0.45, 1.0), rng.uniform(0.1, 0.5))
    ti = te[:, :1] * rng.lognormal(-0.1, 0.3) * sample_history(0.1) * ti_shape

    # The beam's torque diffuses as heat does. The intrinsic torque acts at the edge, and may reverse the core.
    driven = rescale_gradient(te, rng.uniform(0.7, 2.0), rng.uniform(0.5, 1.3), rng.uniform(0.2, 1.0))
    mach = rng.uniform(0.08, 0.6) * sample_history(0.3) * driven * (rng.random() < 0.85)
    mach = mach + rng.normal(0, 0.03) * np.exp(
        -(((RHO - rng.uniform(0.9, 1.0)) / rng.uniform(0.04, 0.15)) ** 2)
    )
    mach += rng.normal(0, 0.08) * sample_history(0.3) * np.exp(-((RHO / rng.uniform(0.3, 0.7)) ** 2))
    thermal_speed = 9.8e3 * np.sqrt(ti[:, :1].mean())
    omega = rng.choice([-1, 1]) * (mach + rng.normal(0, 0.015)) * thermal_speed / major_radius

    # Accumulation or screening in the core, and a lower fraction of fully stripped ions outside the plasma.
    peaking = np.exp(rng.normal(0, 0.45) * np.exp(-((RHO / rng.uniform(0.3, 0.7)) ** 2)))
    impurity_shape = rescale_gradient(ne, rng.uniform(0.5, 1.5), rng.uniform(0.8, 1.5), rng.uniform(0.8, 1.3))
    return ti, omega, rng.uniform(0.005, 0.04) * sample_history(0.15) * ne[:, :1] * peaking * impurity_shape
