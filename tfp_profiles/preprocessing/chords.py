"""The geometry of channels in the (R, Z) plane."""

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError

# Both are fractions of the chord's length.
_MAX_RADIAL_EXTENT = 0.02
_MAX_DISTANCE_FROM_CHORD = 0.05
_MIN_VERTICAL_SLOPE = 2.0
_MIN_CHORD_CHANNEL_COUNT = 4


def is_vertical(radius: np.ndarray, z: np.ndarray) -> bool:
    """Whether all channels are at one major radius, so that only their height tells them apart."""
    radius, z = radius[np.isfinite(radius)], z[np.isfinite(z)]
    return bool(radius.size and z.size and np.ptp(radius) < _MAX_RADIAL_EXTENT * np.ptp(z))


def get_channel_geometry(frames: Frames) -> np.ndarray:
    """Returns [2, channel]: the mean R and the Z of frames on `major_radius`."""
    is_finite = np.isfinite(frames.position)
    with np.errstate(invalid="ignore"):
        radius = np.where(is_finite, frames.position, 0).sum(axis=0) / is_finite.sum(axis=0)
    return np.array([radius, np.zeros_like(radius) if frames.z is None else frames.z])


def resolve_chord(frames: Frames) -> Frames:
    """Moves a vertical chord from `major_radius` to `height`, and rejects channels on several chords."""
    parts = [part for part in (frames, frames.ions) if part is not None]
    if frames.coordinate != "major_radius" or all(part.z is None for part in parts):
        return frames
    points = np.hstack([get_channel_geometry(part) for part in parts])
    points = points[:, np.isfinite(points).all(axis=0)]
    if is_vertical(*points):
        return _convert_to_height(frames)
    if points.shape[1] > 2 and np.ptp(points[1]) > 0:
        centered = points - points.mean(axis=1, keepdims=True)
        along, across = np.linalg.svd(centered, full_matrices=False)[0].T @ centered
        if np.abs(across).max() > _MAX_DISTANCE_FROM_CHORD * np.ptp(along):
            raise ProfileError(
                f"its channels are on several chords (R from {points[0].min():.4g} to {points[0].max():.4g}, Z from "
                f"{points[1].min():.4g} to {points[1].max():.4g}), which have no common coordinate. Pass "
                "--equilibrium, or give one chord."
            )
    return frames


def find_vertical_chords(frames: Frames) -> list[np.ndarray]:
    """Returns the channels of each steep chord: a whole system, or else channels that share a major radius."""
    radius, z = get_channel_geometry(frames)
    system = np.zeros(len(z)) if frames.system is None else frames.system
    chords = []
    for label in np.unique(system):
        members = np.flatnonzero((system == label) & np.isfinite(radius + z))
        if members.size and np.ptp(z[members]) > _MIN_VERTICAL_SLOPE * np.ptp(radius[members]):
            chords.append(members)
        elif members.size:
            rounded = radius[members].round(6)
            chords += [members[rounded == value] for value in np.unique(rounded)]
    return [chord for chord in chords if len(chord) >= _MIN_CHORD_CHANNEL_COUNT and np.ptp(z[chord]) > 0]


def _convert_to_height(frames: Frames) -> Frames:
    position = np.where(np.isfinite(frames.position), get_channel_geometry(frames)[1], np.nan)
    ions = None if frames.ions is None else _convert_to_height(frames.ions)
    return frames.replace(position=position, coordinate="height", z=None, truth=None, ions=ions)
