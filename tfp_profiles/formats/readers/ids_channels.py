"""IMAS diagnostics that are arrays of channels: `thomson_scattering`, `charge_exchange` and `ece`."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfp_profiles.data import limits
from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.formats.readers import ids
from tfp_profiles.formats.readers.ids_species import read_species
from tfp_profiles.formats.readers.options import ReadOptions
from tfp_profiles.preprocessing import chords, systems

STANDARD_UNITS = {name: quantity.unit for name, quantity in QUANTITY_REGISTRY.items()} | {"time": "s"}

_INVALID = -2
# A channel then reads 95% of the black-body intensity.
_MIN_OPTICAL_DEPTH = 3.0
# The nodes that can hold positions, by coordinate.
_POSITION_PATHS = {
    "major_radius": "position/r",
    "height": "position/z",
    "distance_separatrix_midplane": "distance_separatrix_midplane",
    "rho_tor": "position/rho_tor_norm",
}

# A channel's node, and its signal's node for each quantity.
type _Channel = tuple[ids.Tree, dict[str, ids.Tree]]


def read_thomson(tree: ids.Tree, options: ReadOptions) -> Frames | None:
    channels = [
        (channel, _find_signals([channel], {"te": ["t_e"], "ne": ["n_e"]}))
        for channel in ids.get_structures(tree, "channel")
    ]
    return _read_channels(tree, channels, options)


def read_charge_exchange(tree: ids.Tree, options: ReadOptions) -> Frames | None:
    """Reads the ion that the most channels measure, or whichever a channel has instead."""
    paths = {"ti": ["t_i", "t_i_average"], "vtor": ["velocity_phi", "velocity_tor"]}
    nodes = ids.get_structures(tree, "channel")
    ions = [[ion for ion in ids.get_structures(node, "ion") if _find_signals([ion], paths)] for node in nodes]
    counts = collections.Counter(read_species(ion) for channel_ions in ions for ion in channel_ions)
    species = max(counts, key=counts.__getitem__, default=None)
    channels = [
        (
            node,
            _find_signals([*sorted(channel_ions, key=lambda ion: read_species(ion) != species), node], paths),
        )
        for node, channel_ions in zip(nodes, ions, strict=True)
    ]
    if (frames := _read_channels(tree, channels, options)) is None:
        return None
    role = "main_ion" if species and species.atomic_number == 1 else "impurity"
    # Channels are read out at their own times, which does not make them systems.
    return frames.replace(system=None, **{role: species})


def read_ece(tree: ids.Tree, options: ReadOptions) -> Frames | None:
    channels = [
        (channel, _find_signals([channel], {"te": ["t_radiation", "t_e"]}))
        for channel in ids.get_structures(tree, "channel")
    ]
    if (frames := _read_channels(tree, channels, options)) is None:
        return None
    if unknown_count := sum(
        bool(signals) and not _get_samples(node, "optical_depth").size for node, signals in channels
    ):
        options.warn(
            f"{unknown_count} ece channels have no optical_depth, so all their points are used. Leave out those "
            "that are optically thin with --exclude."
        )
    return frames.replace(system=systems.ECE_SYSTEM)


def _find_signals(nodes: Sequence[ids.Tree], paths: dict[str, list[str]]) -> dict[str, ids.Tree]:
    """Returns, for each quantity, the first of its `paths` in `nodes` that holds data."""
    signals = {}
    for quantity, names in paths.items():
        found = (ids.get_node(node, name) for node in nodes for name in names)
        if signal := next((x for x in found if ids.get_numbers(x, "data").size), None):
            signals[quantity] = signal
    return signals


def _read_channels(tree: ids.Tree, channels: Sequence[_Channel], options: ReadOptions) -> Frames | None:
    limits.check_limit(len(channels), limits.MAX_CHANNELS, "channels")
    shared_time = ids.get_numbers(tree, "time")
    is_homogeneous = ids.get_numbers(tree, "ids_properties/homogeneous_time", 0) == 1 and shared_time.size
    # Signals that share a time base form a system: by time base, then by channel, then by field.
    bases: dict[bytes, dict[int, dict[str, np.ndarray]]] = {}
    for index, (channel, signals) in enumerate(channels):
        for quantity, signal in signals.items():
            with prefix_errors(f"channel {index}, {quantity}"):
                candidates = [ids.get_numbers(signal, "time"), ids.get_numbers(channel, "time"), shared_time]
                time = shared_time if is_homogeneous else next((x for x in candidates if x.size), shared_time)
                fields = bases.setdefault(time.tobytes(), {}).setdefault(index, {})
                fields[quantity], fields[f"{quantity}_error"] = _read_signal(signal, len(time))
                fields[quantity][
                    _resample(channel, "optical_depth", time, shared_time) < _MIN_OPTICAL_DEPTH
                ] = np.nan
                for coordinate, path in _POSITION_PATHS.items():
                    fields[coordinate] = _resample(channel, path, time, shared_time)
                    if _get_samples(channel, f"delta_{path}").size:
                        fields[coordinate] += _resample(channel, f"delta_{path}", time, shared_time)
    if not bases:
        return None
    coordinate = _select_coordinate([fields for base in bases.values() for fields in base.values()], options)
    parts = {
        f"time base {number}": _build_system(
            np.frombuffer(time).copy(), list(base.values()), coordinate, options
        )
        for number, (time, base) in enumerate(bases.items(), 1)
    }
    return systems.merge_systems(parts, options.time_tolerance, options.name)


def _select_coordinate(channels: list[dict[str, np.ndarray]], options: ReadOptions) -> str:
    positions = {name: np.concatenate([fields[name] for fields in channels]) for name in _POSITION_PATHS}
    available = [name for name, values in positions.items() if np.isfinite(values).any()]
    if "major_radius" not in available and "distance_separatrix_midplane" in available[1:]:
        available.reverse()
    if not available:
        raise ProfileError(
            "its channels have no position/r, position/z or distance_separatrix_midplane. Add one to the export."
        )
    if options.coordinate in available:
        return str(options.coordinate)
    if options.may_choose_height and chords.is_vertical(positions["major_radius"], positions["height"]):
        return "height"
    if options.coordinate:
        raise ProfileError(
            f"its channels are on {available[0]}, not {options.coordinate}. Pass --equilibrium, or omit --coordinate."
        )
    return available[0]


def _build_system(
    time: np.ndarray, channels: list[dict[str, np.ndarray]], coordinate: str, options: ReadOptions
) -> Frames:
    missing = np.full(len(time), np.nan)
    names = {name for channel in channels for name in channel}
    arrays = {name: np.stack([channel.get(name, missing) for channel in channels], axis=1) for name in names}
    fields: dict[str, Any] = {name: array for name, array in arrays.items() if name not in _POSITION_PATHS}
    if coordinate == "major_radius" and np.isfinite(z := arrays["height"]).any():
        fields["z"] = np.ma.masked_invalid(z).mean(axis=0).filled(np.nan)
    stated = STANDARD_UNITS | {"position": "" if coordinate == "rho_tor" else "m"}
    return options.build_frames(fields | {"position": arrays[coordinate], "time": time}, stated, coordinate)


def _read_signal(signal: ids.Tree, size: int) -> tuple[np.ndarray, np.ndarray]:
    value, error = ids.get_sized_array(signal, "data", size), ids.get_error(signal, "data", size)
    is_invalid = (ids.get_sized_array(signal, "validity_timed", size) == _INVALID) | (
        ids.get_numbers(signal, "validity", 0) == _INVALID
    )
    is_blank = (value == 0) & ~(error > 0)
    return np.where(is_invalid | is_blank, np.nan, value), error


def _get_samples(channel: ids.Tree, path: str) -> np.ndarray:
    """By diagnostic and version, the node at `path` is a scalar, an array or a signal."""
    return ids.get_numbers(channel, f"{path}/data" if isinstance(ids.get_node(channel, path), dict) else path)


def _resample(channel: ids.Tree, path: str, time: np.ndarray, shared_time: np.ndarray) -> np.ndarray:
    """Returns [time]: the node at `path`, or NaN."""
    samples = _get_samples(channel, path)
    if samples.size <= 1:
        return np.full(len(time), samples[0] if samples.size else np.nan)
    paths = (f"{path}/time", f"{path.partition('/')[0]}/time", "time")
    candidates = [*(ids.get_numbers(channel, x) for x in paths), shared_time, time]
    if (base := next((x for x in candidates if x.size == samples.size), None)) is None:
        raise ProfileError(f"{path} has {samples.size} entries, and no time has as many. Correct the export.")
    order = np.argsort(base)
    return samples.copy() if np.array_equal(base, time) else np.interp(time, base[order], samples[order])
