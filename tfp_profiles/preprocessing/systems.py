"""Joins the systems and diagnostics of one shot."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.frames import METADATA_FIELDS, Frames, complete_quantities
from tfp_profiles.data.quantities import get_point_fields
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.preprocessing import time_alignment

ECE_SYSTEM = "ece"
"""The label of a radiometer's channels, which sample far faster than Thomson scattering."""


def join_diagnostics(sources: Mapping[str, Frames], tolerance: float | None, source_name: str) -> Frames:
    """Merges the electron systems, and attaches the merged ion systems as `ions`."""
    if len(sources) == 1:
        return next(iter(sources.values()))
    metadata = _merge_metadata(list(sources.values()))
    coordinate = next(iter(sources.values())).coordinate
    shared_units: dict[str, str] = {}
    electrons: dict[str, Frames] = {}
    ions: dict[str, Frames] = {}
    # Electrons first, so that theirs are the units of position and time.
    for name, frames in sorted(sources.items(), key=lambda item: "te" not in item[1].quantities):
        with prefix_errors(name):
            parts = convert_to_shared_units(frames, shared_units, coordinate).split_diagnostics()
        for group, part in zip((electrons, ions), parts, strict=True):
            group |= {} if part is None else {name: part}
    merged = [
        merge_systems(group, tolerance, source_name).replace(**metadata)
        for group in (_resample_radiometers(electrons, tolerance, source_name), ions)
        if group
    ]
    if (
        len(merged) == 2
        and any(part.time is None for part in merged)
        and any(len(part) > 1 for part in merged)
    ):
        raise ProfileError(
            "a diagnostic has no times, so its frames cannot be matched. Give each a time column."
        )
    return merged[0].replace(ions=merged[1]) if len(merged) == 2 else merged[0]


def merge_systems(systems: Mapping[str, Frames], tolerance: float | None, source_name: str) -> Frames:
    """Returns the channels of all systems, by name, on common frames and in the first one's units.

    Channels that hold different quantities at the same positions, as a file of Te and one of ne do, are one.
    """
    first = next(iter(systems.values()))
    if len(systems) == 1:
        return first
    shared_units: dict[str, str] = {}
    parts = []
    for name, frames in systems.items():
        with prefix_errors(name):
            parts.append(convert_to_shared_units(frames, shared_units, first.coordinate))
    time, frame_indices = _match_frames(parts, tolerance, source_name)
    frame_count = 1 + max(index.max() for index in frame_indices)
    point_fields = get_point_fields(complete_quantities(q for part in parts for q in part.quantities))
    points = {field: np.empty((frame_count, 0)) for field in point_fields}
    z, labels, flags = np.empty(0), [], np.full(frame_count, -1)
    for name, part, rows in zip(systems, parts, frame_indices, strict=True):
        block = {field: np.full((frame_count, part.channel_count), np.nan) for field in point_fields}
        for field in part.point_fields:
            block[field][rows] = getattr(part, field)
        part_z = np.zeros(part.channel_count) if part.z is None else part.z
        source, target = _find_shared_channels(points, z, block, part_z)
        is_new = ~np.isin(np.arange(part.channel_count), source)
        for field in point_fields:
            points[field][:, target] = np.fmax(points[field][:, target], block[field][:, source])
            points[field] = np.hstack([points[field], block[field][:, is_new]])
        z = np.append(z, part_z[is_new])
        labels += (
            [name] * is_new.sum() if part.system is None else [f"{name} {x}" for x in part.system[is_new]]
        )
        # A frame keeps the flags that all its systems have.
        flags[rows] &= 0 if part.quality_flags is None else part.quality_flags
    fields: dict[str, Any] = points | _merge_metadata(parts) | {"time": time}
    fields["z"] = z if any(part.z is not None for part in parts) else None
    fields["system"] = labels if len(labels) > first.channel_count else first.system
    fields["quality_flags"] = flags if any(part.quality_flags is not None for part in parts) else None
    return Frames(coordinate=first.coordinate, units=shared_units, **fields)


def convert_to_shared_units(frames: Frames, shared: dict[str, str], coordinate: str) -> Frames:
    """Converts to the `shared` units, and adds to them those of fields that no earlier frames had."""
    if frames.coordinate != coordinate:
        raise ProfileError(
            f"is on {frames.coordinate}, but the first is on {coordinate}. Bring both to one coordinate "
            "with --equilibrium or --coordinate."
        )
    present = ["position", *(q for q in frames.quantities if np.isfinite(getattr(frames, q)).any())]
    present += [] if frames.time is None else ["time"]
    for name in present:
        source_unit, target_unit = frames.units[name], shared.setdefault(name, frames.units[name])
        if source_unit != target_unit and units.UNKNOWN in (source_unit, target_unit):
            raise ProfileError(
                f'the unit of {name} is "{source_unit}" here but "{target_unit}" before. Pass --units={name}=UNIT.'
            )
    absent = {name: unit for name, unit in shared.items() if name not in present}
    if all(frames.units.get(name, unit) == unit for name, unit in shared.items()):
        return frames
    return frames.replace(units=frames.units | absent).to_units(shared)


def _merge_metadata(parts: Sequence[Frames]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for field in ("shot", "campaign"):
        labels = {
            x for part in parts if getattr(part, field) is not None for x in getattr(part, field).tolist()
        }
        if len(labels) > 1:
            raise ProfileError(
                f"these are not the systems of one shot: there are {len(labels)} different {field}s. "
                "Fit them one at a time, or join them with `convert`."
            )
        fields[field] = labels.pop() if labels else None
    impurities = {str(part.impurity) for part in parts if part.impurity and "n_impurity" in part.quantities}
    if len(impurities) > 1:
        raise ProfileError(
            f"n_impurity is of {' and '.join(sorted(impurities))}. Give the density of one impurity."
        )
    by_priority = sorted(parts, key=lambda part: "n_impurity" not in part.quantities)
    for field in METADATA_FIELDS:
        fields[field] = next((getattr(part, field) for part in by_priority if getattr(part, field)), None)
    return fields | {
        "unread_columns": list(dict.fromkeys(name for part in parts for name in part.unread_columns))
    }


def _find_shared_channels(
    merged: dict[str, np.ndarray], merged_z: np.ndarray, block: dict[str, np.ndarray], block_z: np.ndarray
) -> tuple[list[int], list[int]]:
    """Returns the channels of `block` and of `merged` that are at one position and hold no quantity in common."""
    has_rows = [np.isfinite(points["position"]).any(axis=1) for points in (merged, block)]
    if not (is_common := has_rows[0] & has_rows[1]).any():
        return [], []
    held = [
        np.array([np.isfinite(v).any(axis=0) for k, v in x.items() if k != "position"]).T
        for x in (merged, block)
    ]
    with warnings.catch_warnings(action="ignore"):
        medians = [np.nanmedian(points["position"][is_common], axis=0) for points in (merged, block)]
    candidates: dict[tuple[str, str], list[int]] = {}
    for channel, (position, z) in enumerate(zip(medians[0], merged_z, strict=True)):
        if np.isfinite(position) and not (held[0][channel] & held[1].any(axis=0)).any():
            candidates.setdefault((f"{position:.6g}", f"{z:.6g}"), []).append(channel)
    source, target = [], []
    for channel, (position, z) in enumerate(zip(medians[1], block_z, strict=True)):
        if matches := candidates.get((f"{position:.6g}", f"{z:.6g}")):
            difference = np.abs(merged["position"][:, matches[0]] - block["position"][:, channel])
            if not (difference > 1e-5 * abs(position)).any():
                source.append(channel)
                target.append(matches.pop(0))
    return source, target


def _resample_radiometers(
    systems: dict[str, Frames], tolerance: float | None, source_name: str
) -> dict[str, Frames]:
    """Puts the systems labeled `ECE_SYSTEM` on the times of the others, and after them."""
    radiometers = {
        k: v for k, v in systems.items() if v.system is not None and (v.system == ECE_SYSTEM).all()
    }
    others = {name: frames for name, frames in systems.items() if name not in radiometers}
    times = [frames.time for frames in others.values() if frames.time is not None]
    if not radiometers or not times or any(frames.time is None for frames in radiometers.values()):
        return systems
    time = time_alignment.match_timestamps(times, tolerance, source_name)[0]
    for name, frames in radiometers.items():
        label = name if len(radiometers) > 1 or ECE_SYSTEM in others else ECE_SYSTEM
        others[label] = time_alignment.average_around_times(frames, time, tolerance).replace(system=None)
    return others


def _match_frames(
    parts: list[Frames], tolerance: float | None, source_name: str
) -> tuple[np.ndarray | None, list[np.ndarray]]:
    times = [part.time for part in parts if part.time is not None]
    if len(times) == len(parts):
        return time_alignment.match_timestamps(times, tolerance, source_name)
    if any(len(part) > 1 for part in parts):
        raise ProfileError("a system has no times, so its frames cannot be matched. Give each a time column.")
    return (times[0] if times else None), [np.zeros(1, int)] * len(parts)
