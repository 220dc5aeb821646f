"""What the positions of a shot's channels make identifiable: shifts between views, and shared structure."""

import dataclasses

import numpy as np

from tfp_profiles.data.coordinates import FLUX_COORDINATES

_MIN_SHARED_CHANNELS = 3
# Of the edge position: both sides must have channels here for the shift at half radius, and at the edge.
_SIDE_SHIFT_RADII = (0.5, 0.9)
# Standard deviations of Gaussian bumps, in plasma radii.
_BUMP_WIDTHS = (0.035, 0.07)
# The assumed edge position, as a fraction of the measured range, on a coordinate that is not normalized.
_EDGE_FRACTION = 0.85


@dataclasses.dataclass(frozen=True)
class ChannelGeometry:
    """
    Attributes:
        order: the channel indices by position, on a flux coordinate by distance from the axis.
        valid_order, signed_order: the channels that measured something, in that order and by signed position.
        system_membership: [channel, system], 1 for the channels of each system but the largest.
        shift_membership: [channel, shift], 1 for the channels that each shift moves. The shifts between the
            sides come first, and then those of systems.
        has_side_shift: whether there is one at half radius, and one at the edge.
        edge_position: of the plasma boundary.
        bumps: [channel, bump], shapes of narrow structure, by width and then by position.
        asymmetry_patterns: [channel, 2], smooth shapes of a difference between the sides where they overlap.
    """

    order: np.ndarray
    valid_order: np.ndarray
    signed_order: np.ndarray
    system_membership: np.ndarray
    shift_membership: np.ndarray
    has_side_shift: np.ndarray
    edge_position: float
    bumps: np.ndarray
    asymmetry_patterns: np.ndarray

    def compute_shift_patterns(self, position: np.ndarray) -> np.ndarray:
        """Returns the [frame, channel, shift] error that a unit of each shift adds to the signed positions.

        A unit between the sides moves the outboard side outward and the inboard side inward, by half each.
        """
        position, count = np.nan_to_num(position), self.has_side_shift.sum()
        patterns = np.sign(position)[..., None] * self.shift_membership
        if count == 2:
            edge_weight = (np.minimum((position / self.edge_position) ** 2, 1.0) - 0.25) / 0.75
            patterns[..., :count] = np.stack([1 - edge_weight, edge_weight], axis=-1) / 2
        elif count:
            patterns[..., 0] = 0.5
        return patterns

    def split_shifts(self, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the two shifts between the sides, and each channel's system shift; NaN if not estimated."""
        count, side_shifts = self.has_side_shift.sum(), np.full(2, np.nan)
        side_shifts[self.has_side_shift] = shifts[:count]
        membership = self.shift_membership[:, count:]
        return side_shifts, np.where(membership.any(axis=1), membership @ shifts[count:], np.nan)


def build_channel_geometry(
    position: np.ndarray, system: np.ndarray | None, coordinate: str
) -> ChannelGeometry:
    """`position` is each channel's median signed position, and NaN for a channel with no valid point."""
    is_valid, radius, is_flux = np.isfinite(position), np.abs(position), coordinate in FLUX_COORDINATES
    groups = [] if system is None else [is_valid & (system == name) for name in np.unique(system[is_valid])]
    reference, *other_systems = sorted(groups, key=lambda members: -members.sum()) or [is_valid]
    edge = _EDGE_FRACTION * np.quantile(radius[is_valid], 0.98) if coordinate == "reff" else 1.0
    low, high = _find_overlap(radius[position < 0], radius[position > 0]) if is_flux else (0.0, 0.0)
    half_radius, near_edge = edge * np.array(_SIDE_SHIFT_RADII)
    has_side_shift = np.array([low < near_edge - 0.2 * edge and high > half_radius, high > near_edge])
    shifted = [np.ones_like(is_valid)] * has_side_shift.sum()
    if is_flux:
        shifted += [m for m in other_systems if np.ptp(_find_overlap(radius[m], radius[reference])) > 0]
    system_membership, shift_membership = (
        np.array(masks, float).reshape(-1, len(position)).T for masks in (other_systems, shifted)
    )
    order = np.argsort(radius if is_flux else position)
    signed = np.where((radius >= low) & (radius <= high), np.clip(position / edge, -1, 1), 0)
    return ChannelGeometry(
        order,
        order[is_valid[order]],
        np.argsort(position)[: is_valid.sum()],
        system_membership,
        shift_membership,
        has_side_shift,
        float(edge),
        _build_bumps(radius if is_flux else position, is_flux),
        np.stack([signed, signed * np.abs(signed)], axis=1),
    )


def _find_overlap(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Returns the range in which both sets of positions have several channels, or (0, 0)."""
    low = max(view.min(initial=np.inf) for view in (first, second))
    high = min(view.max(initial=-np.inf) for view in (first, second))
    counts = [np.sum((view >= low) & (view <= high)) for view in (first, second)]
    return (low, high) if min(counts) >= _MIN_SHARED_CHANNELS else (0.0, 0.0)


def _build_bumps(position: np.ndarray, is_flux: bool) -> np.ndarray:
    low, high = np.nanquantile(position, [0.01, 0.99])
    radius = max(high if is_flux else (high - low) / 2, 1e-30)
    columns = [np.empty((len(position), 0))]
    for width in radius * np.array(_BUMP_WIDTHS):
        centers = np.arange(low, high, width / 1.5)
        shapes = np.nan_to_num(np.exp(-0.5 * ((position[:, None] - centers) / width) ** 2))
        columns.append(shapes[:, np.sum(shapes**2, axis=0) >= _MIN_SHARED_CHANNELS])
    return np.hstack(columns)
