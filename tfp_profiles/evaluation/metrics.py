"""Error metrics of a fit: against a known truth, and on held-out points."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from tfp_profiles.data.frames import Frames, Truth
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY, Link

EDGE_HALF_WIDTH = 0.13
"""In minor radii on each side of the boundary: 8 cm on the default simulated machine."""

_Z_SCORE_BY_LEVEL = {68: 0.9945, 95: 1.96}
_MAX_RESIDUAL = 5.0


def compute_errors(truth: Truth, fit: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Returns [frame] errors in percent, NaN for a frame with no plasma or no fit.

    `q_profile` is the RMS error inside the plasma over the peak. `q_edge_gradient` is the RMS error of the
    gradient near the boundary over its RMS size there; ions also have `q_gradient`, the same inside the plasma.
    `fit` has `q` and `q_gradient` at `truth.position`.
    """
    inside, edge = truth.rho <= 1, np.abs(truth.rho - 1) <= EDGE_HALF_WIDTH
    scores = {}
    for q in _list_scored_quantities(truth, fit):
        value, gradient = getattr(truth, q), getattr(truth, f"{q}_gradient")
        scores[f"{q}_profile"] = (
            100 * _compute_masked_rms(np.asarray(fit[q]) - value, inside) / np.abs(value).max(axis=1)
        )
        residual = np.asarray(fit[f"{q}_gradient"]) - gradient
        regions = (
            {"edge_gradient": edge}
            if q in ELECTRON_QUANTITIES
            else {"gradient": inside, "edge_gradient": edge}
        )
        for name, mask in regions.items():
            scores[f"{q}_{name}"] = (
                100 * _compute_masked_rms(residual, mask) / _compute_masked_rms(gradient, mask)
            )
    return scores


def compute_coverage(truth: Truth, fit: Mapping[str, ArrayLike]) -> dict[str, float]:
    """Returns the percent of true values within the credible intervals, by names like `te_gradient_edge_95`."""
    regions = {"core": truth.rho < 1 - EDGE_HALF_WIDTH, "edge": np.abs(truth.rho - 1) <= EDGE_HALF_WIDTH}
    coverage = {}
    for name in (q + suffix for q in _list_scored_quantities(truth, fit) for suffix in ("", "_gradient")):
        residual, std = (
            np.abs(np.asarray(fit[name]) - getattr(truth, name)),
            np.asarray(fit.get(f"{name}_std", np.nan)),
        )
        for region, mask in regions.items():
            is_scored = mask & np.isfinite(residual) & (std > 0)
            for level, z in _Z_SCORE_BY_LEVEL.items() if is_scored.any() else ():
                coverage[f"{name}_{region}_{level}"] = 100 * float(np.mean((residual <= z * std)[is_scored]))
    return coverage


def hold_out_channels(frames: Frames, seed: int = 0, fraction: float = 0.2) -> tuple[Frames, np.ndarray]:
    """Masks the values and errors of random channels in each frame. Also returns the [frame, channel] mask."""
    held_out = np.random.default_rng(seed).random(frames.position.shape) < fraction
    masked = {name: np.where(held_out, np.nan, getattr(frames, name)) for name in frames.point_fields[1:]}
    return frames.replace(**masked), held_out


def compute_relative_residuals(
    frames: Frames, held_out: np.ndarray, quantity: str, predicted: ArrayLike
) -> np.ndarray:
    """Returns `compute_log_ratios`, or for a signed quantity (measured - predicted) over the frame's magnitude.

    A signed point is scored if its error is under 30% of that magnitude, and it is not the 0 of a dead channel.
    """
    if QUANTITY_REGISTRY[quantity].link is Link.LOG:
        return compute_log_ratios(frames, held_out, quantity, predicted)
    value, error = getattr(frames, quantity), getattr(frames, f"{quantity}_error")
    is_valid = frames.usable(quantity) & (value != 0)
    # The upper quartile, which does not depend on the fit.
    magnitudes = np.sort(np.where(is_valid, np.abs(value), np.nan), axis=1)
    magnitude = np.take_along_axis(magnitudes, 3 * is_valid.sum(axis=1, keepdims=True) // 4, axis=1)
    is_scored = held_out & is_valid & ~(error >= 0.3 * magnitude)
    # Real files hold corrupted readings of 1e26, one of which would set the mean.
    residual = np.clip((value - np.asarray(predicted)) / magnitude, -_MAX_RESIDUAL, _MAX_RESIDUAL)
    return np.where(is_scored, residual, np.nan)


def compute_log_ratios(
    frames: Frames, held_out: np.ndarray, quantity: str, predicted: ArrayLike
) -> np.ndarray:
    """[frame, channel]: ln(measured / predicted) of held-out points with errors under 30%; NaN elsewhere."""
    value, error = getattr(frames, quantity), getattr(frames, f"{quantity}_error")
    is_scored = held_out & frames.usable(quantity) & (value > 0) & ~(error >= 0.3 * value)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(is_scored, np.log(value / np.asarray(predicted)), np.nan)


def _list_scored_quantities(truth: Truth, fit: Mapping[str, ArrayLike]) -> list[str]:
    return [q for q in QUANTITY_REGISTRY if q in vars(truth) and q in fit]


def _compute_masked_rms(array: np.ndarray, mask: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.where(mask, array**2, 0).sum(axis=1) / mask.sum(axis=1))
