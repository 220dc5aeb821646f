"""A polychromator: photon counts in a few filters, and the nonlinear fit that gives Te and ne."""

import functools

import numpy as np
from scipy.special import ndtr

# Filter edges as shifts to the blue, in thermal widths of the machine's typical temperature.
_FILTER_EDGES = np.array([0.03, 0.12, 0.3, 0.7, 1.4, 2.8])
_LOG_TE = np.linspace(np.log(0.001), np.log(30.0), 96)


def _compute_filter_response(log_te: np.ndarray) -> np.ndarray:
    """[..., filter]: the fraction of scattered light in each filter."""
    width = np.exp(0.5 * log_te)[..., None]
    return 2 * np.diff(ndtr(_FILTER_EDGES / width - 0.06 * width), axis=-1)


@functools.cache
def _get_response_table() -> np.ndarray:
    return _compute_filter_response(_LOG_TE)


def measure_photons(
    te: np.ndarray, photons: np.ndarray, background: np.ndarray, stray: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Counts photons and fits them. Heavy tails and negative densities arise from the fit itself.

    Args:
        te: [frame, channel], relative to the typical temperature.
        photons: [frame, channel], scattered into all filters; proportional to the density.
        background: per filter, measured between pulses and subtracted. Broadcasts with `te`.
        stray: laser light that leaks into the nearest filter and is not subtracted. Broadcasts with `te`.

    Returns:
        Values and errors, each [quantity, frame, channel] in the units of `te` and `photons`.
    """
    expected = photons[..., None] * _compute_filter_response(np.log(te)) + background[..., None]
    expected[..., 0] += stray
    counts = rng.poisson(expected)
    signal = counts - rng.poisson(np.broadcast_to(background[..., None], counts.shape))
    weight = 1 / (counts + background[..., None] + 1)

    # The density enters linearly, so search over the temperature alone and refine on a parabola.
    explained = ((weight * signal) @ _get_response_table().T) ** 2 / (weight @ _get_response_table().T ** 2)
    best = explained.argmax(axis=-1).clip(1, len(_LOG_TE) - 2)
    left, middle, right = (np.take_along_axis(explained, best[..., None] + k, -1)[..., 0] for k in (-1, 0, 1))
    offset = 0.5 * (right - left) / np.maximum(2 * middle - left - right, 1e-12)
    log_te = _LOG_TE[best] + offset.clip(-1, 1) * (_LOG_TE[1] - _LOG_TE[0])

    shape = _compute_filter_response(log_te)
    slope = (_compute_filter_response(log_te + 1e-3) - shape) / 1e-3
    shape_shape, shape_slope, slope_slope = (
        (weight * a * b).sum(-1) for a, b in ((shape, shape), (shape, slope), (slope, slope))
    )
    amplitude = (weight * signal * shape).sum(-1) / shape_shape
    determinant = np.maximum(shape_shape * slope_slope - shape_slope**2, 1e-30)
    te_error = np.exp(log_te) * np.sqrt(shape_shape / determinant) / np.maximum(np.abs(amplitude), 1e-3)
    return np.stack([np.exp(log_te), amplitude]), np.stack([te_error, np.sqrt(slope_slope / determinant)])


def add_gaussian_noise(
    values: np.ndarray, relative_error: float, floor: np.ndarray | float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns noisy values and their errors, for a diagnostic that photon statistics do not describe."""
    errors = np.hypot(relative_error * values, floor)
    noisy = values + errors * rng.standard_normal(values.shape)
    # Half of all diagnostics derive the error from the measured value.
    return noisy, np.hypot(relative_error * noisy, floor) if rng.random() < 0.5 else errors
