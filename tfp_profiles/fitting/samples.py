"""Samples whole profiles from the posterior."""

from collections.abc import Iterator

import numpy as np

from tfp_profiles.data import limits
from tfp_profiles.data.shots import group_rows_by_shot
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.profiles import FittedProfiles
from tfp_profiles.fitting.variables import Variables, create_variables
from tfp_profiles.saved_model.client import ModelClient

# Of one quantity, counted as samples times grid points.
_MAX_VALUES_PER_FRAME, _MAX_VALUES_PER_FIT = 2_000_000, 100_000_000
_POINTS_PER_BLOCK = 200_000


def validate_sample_count(frame_count: int, sample_count: int, point_count: int) -> None:
    value_count = sample_count * point_count
    limits.check_limit(
        value_count, _MAX_VALUES_PER_FRAME, "sampled values for each frame (samples x grid points)"
    )
    limits.check_limit(
        frame_count * value_count, _MAX_VALUES_PER_FIT, "sampled values (frames x samples x grid points)"
    )


def create_sample_variables(profiles: FittedProfiles, rng: np.random.Generator) -> Variables:
    fit_input = profiles.fit_input
    samples = _sample_profiles(
        fit_input.client,
        profiles.posterior,
        fit_input.conversion.convert_grid(profiles.grid)[0],
        group_rows_by_shot(profiles.frames),
        fit_input.options.samples,
        rng,
    )
    variables: Variables = {}
    for index, name in enumerate(fit_input.client.quantities):
        variables |= create_variables(
            f"{name}_samples",
            ("sample", "point"),
            samples[:, index],
            unit=profiles.units[name],
            description=f"{name}: samples of the posterior",
        )
    return variables


def _sample_profiles(
    client: ModelClient,
    posterior: ShotPosterior,
    grid: np.ndarray,
    shot_rows: list[np.ndarray],
    sample_count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Returns [frame, quantity, sample, point] values on a [frame, point] grid in the model's coordinate.

    Within a shot, a sample has the same calibration error in every frame.
    """
    quantity_count = len(client.quantities)
    samples = np.empty((len(grid), quantity_count, sample_count, grid.shape[1]), np.float32)
    designs = _iterate_designs(client, posterior.span, grid, np.concatenate(shot_rows))
    for rows in shot_rows:
        shot_noise = rng.standard_normal(
            (quantity_count, posterior.calibration_scale.shape[-1], sample_count), np.float32
        )
        for row, (basis, extrapolation_std) in zip(rows, designs, strict=False):
            frame_noise = rng.standard_normal((posterior.scale.shape[-1], sample_count), np.float32)
            coefficients = posterior.mean[row, ..., None] + posterior.scale[row] @ frame_noise
            coefficients += posterior.calibration_scale[row] @ shot_noise
            offset = rng.standard_normal((quantity_count, sample_count, 1), np.float32) * extrapolation_std
            samples[row] = client.evaluate_spline(basis, coefficients.mT, offset)
    np.copyto(samples, np.nan, where=np.isnan(grid)[:, None, None])
    return samples


def _iterate_designs(
    client: ModelClient, span: np.ndarray, grid: np.ndarray, order: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the basis and the extrapolation error of each row in `order`, with one block in memory."""
    for rows in np.array_split(order, -(-grid.size // _POINTS_PER_BLOCK)):
        design = client.compute_design(span[rows], grid[rows])
        yield from zip(design.value, design.extrapolation_std, strict=True)
