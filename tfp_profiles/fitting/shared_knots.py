"""Gives each shot one set of knots, so that the coefficients of its frames can be averaged."""

import numpy as np

from tfp_profiles.fitting.calibration.estimation import has_sufficient_snr
from tfp_profiles.fitting.grid import get_measured_range
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.posterior import ShotPosterior

# The shot's knot density is this norm of its frames' densities: a feature of a few frames keeps most knots.
_DENSITY_NORM_ORDER = 4
_GRID_POINTS_PER_KNOT = 3


def compute_shot_ranges(fit_input: FitInput) -> np.ndarray:
    """Returns a [frame, span] with one range for each shot, and a knot density that the model is to choose."""
    low, high = get_measured_range(fit_input.frames).T
    extreme_rows = []
    for rows in fit_input.shot_rows:
        high_snr_rows = rows[has_sufficient_snr(fit_input.observations[rows])]
        candidates = high_snr_rows if len(high_snr_rows) else rows
        # The 5% quantiles: one frame with a failed mapping would set the extremes.
        extreme_rows += [
            candidates[np.argsort(end[candidates])[len(candidates) // 20]] for end in (low, -high)
        ]
    extreme_spans = fit_input.client.infer_posterior(fit_input.observations[np.array(extreme_rows)]).span
    span = np.full((len(low), fit_input.client.architecture.span_width), np.nan)
    for rows, start, stop in zip(
        fit_input.shot_rows, extreme_spans[::2, 0], extreme_spans[1::2, 1], strict=True
    ):
        span[rows, :2] = start, stop
    return span


def project_onto_shot_knots(fit_input: FitInput, posterior: ShotPosterior) -> ShotPosterior:
    """Re-expresses fits that share a range on one knot density for each shot, by least squares."""
    client, span = fit_input.client, posterior.span.copy()
    is_fitted, updates = posterior.is_fitted.any(axis=1), []
    for rows in fit_input.shot_rows:
        density = span[rows[is_fitted[rows]], 2:]
        span[rows, 2:] = (
            np.mean(density**_DENSITY_NORM_ORDER, axis=0) ** (1 / _DENSITY_NORM_ORDER) if len(density) else 0
        )
        if not density.any():
            continue
        rows, shot_span = rows[is_fitted[rows]], span[rows[:1]]
        grid = _build_knot_grid(shot_span[0], client.architecture.knot_count * _GRID_POINTS_PER_KNOT)
        projection = np.linalg.pinv(client.compute_basis(shot_span, grid[None])[0].astype(float)).astype(
            np.float32
        )
        part = posterior[rows]
        transform = (projection @ client.compute_basis(part.span, np.tile(grid, (len(rows), 1))))[:, None]
        # Relative to the mean coefficient, since the rows of `transform` sum to 1 only up to rounding.
        level = part.mean.mean(axis=-1, keepdims=True)
        projected = part.replace(
            span=span[rows],
            mean=level + (transform @ (part.mean - level)[..., None])[..., 0],
            scale=transform @ part.scale,
            calibration_scale=transform @ part.calibration_scale,
        )
        updates.append((rows, projected))
    return posterior.replace(span=span).replace_rows(updates)


def _build_knot_grid(span: np.ndarray, point_count: int) -> np.ndarray:
    """Returns positions over the range of one `span` row, as dense as its knots."""
    density = 1 + span[2:]
    mass = np.append(0, np.cumsum(density[1:] + density[:-1]))
    return np.interp(np.linspace(0, mass[-1], point_count), mass, np.linspace(span[0], span[1], len(density)))
