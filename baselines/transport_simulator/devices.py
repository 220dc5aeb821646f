"""Kinds of machine, and the diagnostic that one campaign has."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class MachineKind:
    """Lengths are in m, `te` in eV and `ne` in m^-3.

    Attributes:
        te, ne: typical central values.
        h_mode_probability: probability of an edge barrier.
        channel_count_range: minimum and maximum.
        chord_start: signed rho where the chord starts; negative is the inboard side.
        edge_channel_fraction: fraction of channels that are edge_channel_count about the outboard boundary.
        precision: relative error of ne at the typical density.
    """

    major_radius: float
    minor_radius: float
    te: float
    ne: float
    h_mode_probability: float
    has_sawteeth: bool
    channel_count_range: tuple[int, int]
    chord_start: float
    edge_channel_fraction: float
    precision: float


KINDS = {
    "large tokamak": MachineKind(2.95, 0.92, 4000, 6e19, 0.75, True, (50, 70), -0.05, 0.3, 0.035),
    "medium tokamak": MachineKind(1.68, 0.58, 2500, 5e19, 0.7, True, (35, 60), 0.0, 0.45, 0.03),
    "spherical tokamak": MachineKind(0.88, 0.56, 1000, 3.5e19, 0.5, True, (90, 140), -1.15, 0.0, 0.025),
    "small tokamak": MachineKind(0.62, 0.2, 600, 2.5e19, 0.15, True, (16, 28), -0.3, 0.15, 0.05),
    "stellarator": MachineKind(5.5, 0.52, 3000, 7e19, 0.0, False, (40, 100), -1.1, 0.0, 0.04),
}


@dataclasses.dataclass(frozen=True)
class Device:
    """One campaign's diagnostic. Arrays are [channel].

    Attributes:
        radius: major radius of each channel.
        throughput: light collected, relative to a typical channel.
        error_factor: reported over true statistical error.
        background: noise from plasma light, as a fraction of the typical density.
    """

    kind: MachineKind
    radius: np.ndarray
    throughput: np.ndarray
    te_gain: np.ndarray
    ne_gain: np.ndarray
    error_factor: float
    background: float


def sample_device(kind: MachineKind, rng: np.random.Generator) -> Device:
    channel_count = int(rng.integers(*kind.channel_count_range, endpoint=True))
    edge_channel_count = round(channel_count * kind.edge_channel_fraction)
    core_positions = np.linspace(
        kind.chord_start, 0.84 if edge_channel_count else 1.15, channel_count - edge_channel_count
    )
    nominal = np.concatenate([core_positions, np.linspace(0.87, 1.12, edge_channel_count)])
    nominal += 0.15 * np.gradient(nominal) * rng.normal(size=channel_count)
    return Device(
        kind=kind,
        radius=kind.major_radius + kind.minor_radius * np.sort(nominal),
        throughput=rng.lognormal(0, 0.3, channel_count) * (1 - 0.35 * np.linspace(1, 0, channel_count) ** 2),
        te_gain=np.exp(rng.uniform(0.005, 0.025) * rng.standard_t(5, channel_count)),
        ne_gain=np.exp(rng.uniform(0.01, 0.045) * rng.standard_t(5, channel_count)),
        error_factor=rng.lognormal(0, 0.25),
        background=rng.uniform(0.002, 0.01),
    )
