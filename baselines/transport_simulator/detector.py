"""The Thomson measurement model: noise from an error budget, with no spectral fit, and channel faults."""

import numpy as np

from baselines.transport_simulator.devices import Device


def measure_profiles(
    device: Device, rho: np.ndarray, te: np.ndarray, ne: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """One shot's `te`, `ne` and their errors, from the true values at the channels; all [frame, channel]."""
    kind, shape = device.kind, te.shape
    filaments = np.exp(0.25 * np.clip((rho - 0.98) / 0.1, 0, 1) * (rng.gamma(2, 0.7, shape) - 1.4))
    te, ne = te * np.sqrt(filaments), ne * filaments
    shared, independent = rng.standard_t(12, (2, *shape))
    te_std, ne_std = _compute_statistical_errors(device, te, ne)
    measured_ne = ne + ne_std * shared
    measured_te = te * np.exp(te_std * (0.95 * independent - 0.3 * shared))
    has_low_signal = ne < 2 * ne_std
    measured_te = np.where(has_low_signal, kind.te * 10 ** rng.uniform(-2.7, 0.3, shape), measured_te)

    # Dust scatters at the laser's independent wavelength, which reads as a cold, dense plasma.
    dust = 1 + (rng.random(shape) < rng.uniform(0, 0.015)) * rng.lognormal(0, 1, shape)
    neutrons = np.exp((rng.random(shape) < rng.uniform(0, 0.03)) * rng.normal(0.4, 0.6, shape))
    measured_te, measured_ne = (
        measured_te * device.te_gain * neutrons / dust,
        measured_ne * device.ne_gain * dust,
    )
    is_misaligned = rng.random(shape[1]) < 0.02
    measured_ne = measured_ne * np.where(is_misaligned, rng.uniform(0.4, 0.85, shape[1]), 1)
    measured_te = measured_te * np.where(rng.random(shape[1]) < 0.015, rng.lognormal(0, 0.5, shape[1]), 1)

    te_std, ne_std = _compute_statistical_errors(device, measured_te, np.abs(measured_ne))
    reported = device.error_factor * rng.lognormal(0, 0.1, shape)
    points = {
        "te": measured_te,
        "te_error": measured_te * te_std * reported,
        "ne": measured_ne,
        "ne_error": ne_std * reported,
    }
    crate = np.arange(shape[1]) // 4
    is_missing = (rng.random((shape[0], crate[-1] + 1)) < 0.01)[:, crate] | (rng.random(shape[1]) < 0.03)
    is_missing |= has_low_signal & (rng.random(shape) < 0.5)
    return {name: np.where(is_missing, np.nan, array) for name, array in points.items()}


def _compute_statistical_errors(
    device: Device, te: np.ndarray, ne: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The statistical errors of log Te and of ne."""
    kind = device.kind
    variance = kind.precision**2 * ne * kind.ne + (device.background * kind.ne) ** 2
    ne_std = np.sqrt(variance / device.throughput)
    mismatch = 1.3 + 0.08 * np.log(te / (0.25 * kind.te)) ** 2
    return np.minimum(mismatch * ne_std / np.maximum(ne, ne_std), 1.0), ne_std
