"""Turns cached frames into a training batch, with the shapes and faults that the archive may lack."""

import numpy as np

from tfp_profiles.data.quantities import Link, get_point_fields
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.training.example_cache import Arrays

_HELD_OUT_FRACTION = 0.15
_POSITION_JITTER = 0.004
_PERTURBED_FRACTION = 0.1
_CORRUPTED_FRACTION = 0.13
_MAX_INLIER_LOG_GAIN = 0.3
# The part of a pseudo-label's standard deviation that is added to its values as noise. The rest comes from gains,
# which the frame's points share. Chosen for nominal coverage on simulated validation campaigns.
_LABEL_NOISE_FRACTION = 0.66


def hold_out_channels(batch: Arrays, quantities: tuple[str, ...], rng: np.random.Generator) -> Arrays:
    """Returns the points alone, with a fixed number of each frame's channels moved to `held_out_` fields."""
    frame_count, channel_count = batch["position"].shape
    held_out_count = max(1, round(_HELD_OUT_FRACTION * channel_count))
    columns = np.argsort(rng.random((frame_count, channel_count)), axis=1)
    parts = {"held_out_": columns[:, :held_out_count], "": columns[:, held_out_count:]}
    return {
        prefix + name: np.take_along_axis(batch[name], part, 1)
        for prefix, part in parts.items()
        for name in get_point_fields(quantities)
    }


def randomize_calibration_signs(
    batch: Arrays, architecture: Architecture, rng: np.random.Generator
) -> Arrays:
    """Returns each frame as another campaign might have measured it.

    `q_calibration` is each channel's log gain, or its offset for a signed quantity. It is removed.
    """
    batch = dict(batch)
    for q in architecture.quantities:
        calibration = batch.pop(f"{q}_calibration")
        change = (-2 * calibration * rng.integers(0, 2, calibration.shape)).astype(np.float32)
        if architecture.link == Link.IDENTITY:
            batch[q] = batch[q] + change
        else:
            factor = np.exp(np.where(np.abs(calibration) < _MAX_INLIER_LOG_GAIN, change, 0))
            batch |= {name: batch[name] * factor for name in (q, f"{q}_error")}
    return batch


def augment_batch(batch: Arrays, architecture: Architecture, rng: np.random.Generator) -> Arrays:
    """Frames that get a synthetic shape or fault have their `elbo_weight` set to 0."""
    batch = {name: array.copy() for name, array in batch.items()}
    quantities, frame_count = architecture.quantities, len(batch["position"])

    def sample_frames(fraction: float) -> np.ndarray:
        return rng.random((frame_count, 1)) < fraction

    is_perturbed = np.zeros((frame_count, 1), bool)
    if f"{quantities[0]}_calibration" in batch:
        batch, is_perturbed = (
            randomize_calibration_signs(batch, architecture, rng),
            sample_frames(_PERTURBED_FRACTION),
        )
        for q in quantities:
            std = batch.pop(f"target_{q}_std")
            batch[f"target_{q}"] += _LABEL_NOISE_FRACTION * std * rng.normal(size=std.shape)
        perturb_profiles(batch, is_perturbed, architecture, rng)
    dropped_quantity_index, drop_errors = rng.integers(0, 50, frame_count), sample_frames(0.03)
    for index, q in enumerate(quantities):
        batch[q][(dropped_quantity_index == index) & (len(quantities) > 1)] = np.nan
        batch[f"{q}_error"][drop_errors & (batch[f"{q}_error"] > 0)] = np.nan
    is_corrupted = sample_frames(_CORRUPTED_FRACTION)
    _inject_faults(batch, np.flatnonzero(is_corrupted), architecture, rng)
    batch["elbo_weight"] *= ~(is_perturbed | is_corrupted)
    # A fit with time smoothing uses its shot's knots, and a caller may ask for uniform ones.
    other_knots = rng.uniform([0.5, 0.0], 1.0, (frame_count, 2)) * ~sample_frames(0.1)
    batch["density_weights"] = np.where(sample_frames(0.2), other_knots, [1.0, 0.0])
    return {name: array.astype(np.float32, copy=False) for name, array in batch.items()}


def perturb_profiles(
    batch: Arrays, is_selected: np.ndarray, architecture: Architecture, rng: np.random.Generator
) -> None:
    """Jitters every frame's positions in place. Selected frames also get a peak, a dip or a moved edge."""
    size = (len(is_selected), 1)
    low, high = batch["target_position"][:, :1], batch["target_position"][:, -1:]
    center = low + (high - low) * rng.uniform(0, 0.9, size)
    std = (high - low) * np.exp(rng.uniform(np.log(0.018), np.log(0.12), size)) + 1e-30
    centers = [center, -center] if architecture.is_symmetric else [center]

    def compute_gaussian(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns its values and slopes. On a flux coordinate it has a mirror image."""
        offsets = np.nan_to_num([(position - each) / std for each in centers])
        heights = np.exp(-0.5 * offsets**2)
        return heights.sum(axis=0), -(heights * offsets).sum(axis=0) / std

    (at_points, _), (at_targets, slope) = (
        compute_gaussian(batch["position"]),
        compute_gaussian(batch["target_position"]),
    )
    is_moved = is_selected & (rng.random(size) < 0.25)
    origin = 0 if architecture.is_symmetric else (low + high) / 2
    stretch = 1 + rng.normal(0, _POSITION_JITTER, size) - is_moved * rng.uniform(-0.03, 0.25, size)
    for q in architecture.quantities:
        height = rng.normal(0.08, 0.3, size) * (is_selected & ~is_moved) * (architecture.link == Link.LOG)
        batch[q] *= np.exp(height * at_points)
        batch[f"{q}_error"] *= np.exp(height * at_points)
        batch[f"target_{q}"] += height * at_targets
        batch[f"target_{q}_slope"] = (batch[f"target_{q}_slope"] + height * slope) / stretch
    for name in ("position", "target_position"):
        batch[name] = origin + (batch[name] - origin) * stretch


def _inject_faults(
    batch: Arrays, rows: np.ndarray, architecture: Architecture, rng: np.random.Generator
) -> None:
    """Gives the frames in `rows` scattered outliers, or a run of bad adjacent channels, in place."""
    position, size = batch["position"][rows], (len(rows), 1)
    rank = np.argsort(np.argsort(position, axis=1), axis=1)
    count = np.isfinite(position).sum(axis=1, keepdims=True)
    is_in_run = np.abs(rank - count * rng.random(size)) < count * rng.uniform(0.01, 0.045, size)
    has_run = rng.random(size) < 0.65
    is_faulty = np.where(has_run, is_in_run, rng.random(position.shape) < rng.uniform(0.03, 0.2, size))
    for q in architecture.quantities:
        offset = rng.choice([-1, 1], size) * rng.uniform(0.4, 1.5, size)
        scatter = np.where(has_run, rng.uniform(-0.4, 1, size).clip(0) ** 2, rng.uniform(0.3, 1.2, size))
        change = is_faulty * (offset + scatter * rng.normal(size=position.shape))
        if architecture.link == Link.IDENTITY:
            batch[q][rows] += 0.6 * change * np.abs(batch[f"target_{q}"][rows]).max(axis=1, keepdims=True)
        else:
            batch[q][rows] *= np.exp(change)
        batch[f"{q}_error"][rows] *= np.exp(change * rng.uniform(0, 1.3, size))
