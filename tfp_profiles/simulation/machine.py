"""The fixed properties of a device and its Thomson scattering system."""

import dataclasses

import numpy as np

from tfp_profiles.data import limits
from tfp_profiles.errors import ProfileError


@dataclasses.dataclass(frozen=True)
class Machine:
    """The defaults are a large stellarator seen from both sides. Lengths are in minor radii.

    Attributes:
        view: first and last channel, as distances from the axis; negative is inboard.
        edge_crowding: how much denser the channels are at the boundary than in the core.
        edge_system: the start of a separate system that reaches to the end of the view, and its fraction of
            the channels.
        pulse_count: how many pulses each frame is a composite of. Each repeats every channel.
        pulse_jitter: standard deviation of the plasma's position between those pulses.
        minor_radius: in meters.
        te, ne: typical central values, in keV and 1e19 m^-3.
        photons: counted per channel at the typical density.
        background: photons of background light in each filter.
        gaussian_noise: a relative error and a floor over the typical value, in place of photon statistics.
        te_gain, ne_gain: relative standard deviation of the channels' fixed calibration errors.
        has_heavy_tailed_gains: whether those errors follow a Student-t distribution, and not a Gaussian.
        error_scale: reported errors over the true counting errors; NaN if none are reported.
        fault_rate: scales how often every fault occurs; 0 for none.
        stray_light_fraction: of the channels that receive stray laser light, with or without a plasma.
        blind_fraction: of the frames in which the channels beyond some point receive no laser light.
        mapping_error: standard deviation of the shift between the two sides.
        flux_asymmetry: standard deviation of d ln ne / d position between the sides of a flux coordinate.
        off_axis_fraction: of the shots with a broad peak away from the axis.
        narrow_pedestal_fraction: of the shots with a pedestal of 0.8 to 4% of the radius.
        local_feature_fraction: of the shots with a narrow peak or dip, a fresh pellet or a hollow Te.
        irregularity: amplitude of random structure that follows no formula, in log units. Above 0, shapes
            also vary more widely and the two sides of a chord differ.
        empty_fraction: of each shot's frames, before and after the plasma.
    """

    tokamak: bool = False
    coordinate: str = "reff"
    channel_count: int = 140
    view: tuple[float, float] = (-1.17, 1.17)
    edge_crowding: float = 0.0
    edge_system: tuple[float, float] | None = None
    pulse_count: int = 1
    pulse_jitter: float = 0.0
    minor_radius: float = 0.62
    te: float = 2.0
    ne: float = 2.0
    photons: float = 6000.0
    background: float = 150.0
    gaussian_noise: tuple[float, float] | None = None
    te_gain: float = 0.025
    ne_gain: float = 0.04
    has_heavy_tailed_gains: bool = False
    error_scale: float = 1.0
    fault_rate: float = 1.0
    stray_light_fraction: float = 0.0
    blind_fraction: float = 0.0
    mapping_error: float = 0.002
    flux_asymmetry: float = 0.0
    off_axis_fraction: float = 0.0
    narrow_pedestal_fraction: float = 0.0
    local_feature_fraction: float = 0.0
    irregularity: float = 0.0
    empty_fraction: float = 0.05

    def __post_init__(self) -> None:
        limits.check_limit(self.channel_count * self.pulse_count, limits.MAX_CHANNELS, "channels")
        if self.channel_count < 1:
            raise ProfileError(f"the machine has {self.channel_count} channels. Give at least 1.")

    def get_channel_positions(self) -> np.ndarray:
        """Returns the [channel] signed distances from the nominal axis, for one pulse."""
        start, fraction = self.edge_system or (self.view[1], 0.0)
        edge = np.linspace(start, self.view[1], round(fraction * self.channel_count) + 1)[1:]
        fine = np.linspace(self.view[0], start, 1000)
        cumulative = np.cumsum(1 + self.edge_crowding * np.exp(-0.5 * ((np.abs(fine) - 0.98) / 0.07) ** 2))
        quantiles = np.linspace(cumulative[0], cumulative[-1], self.channel_count - len(edge))
        return np.concatenate([np.interp(quantiles, cumulative, fine), edge])


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_machine(rng: np.random.Generator, coordinate: str, max_channel_count: int = 640) -> Machine:
    """Returns any device: two-sided, one-sided or edge-only, from five noisy channels to hundreds."""
    outer = rng.uniform(1.02, 1.3) if rng.random() < 0.87 else rng.uniform(0.7, 1.0)
    inner_choices = [
        -rng.uniform(0.9, 1.3),
        rng.uniform(-0.9, 0.2),
        rng.uniform(-0.05, 0.1),
        rng.uniform(0.5, 0.9) * min(outer, 1.0),
    ]
    inner = float(rng.choice(inner_choices, p=[0.5, 0.19, 0.18, 0.13]))
    count_choices: list[float] = [
        int(rng.integers(5, 9)),
        sample_log_uniform(rng, 10, 60),
        rng.uniform(50, 200),
        rng.uniform(200, 380),
    ]
    channel_count = min(int(rng.choice(count_choices, p=[0.04, 0.3, 0.58, 0.08])), max_channel_count)
    has_edge_system = outer > 1 and channel_count >= 16 and rng.random() < (0.15 if inner < -0.9 else 0.45)
    if has_edge_system:
        outer = rng.uniform(1.02, 1.16)
    max_pulse_count = max_channel_count // channel_count if rng.random() < 0.12 and channel_count < 80 else 1
    has_small_gains = rng.random() < 0.1
    machine = Machine(
        tokamak=has_edge_system or inner > 0.5 or rng.random() < 0.6,
        coordinate=coordinate,
        channel_count=channel_count,
        view=(inner, outer),
        edge_crowding=0.0 if has_edge_system else float(rng.choice([0.0, rng.uniform(0, 6)])),
        edge_system=(rng.uniform(max(inner, 0.8), 0.94), rng.uniform(0.3, 0.8)) if has_edge_system else None,
        pulse_count=int(rng.integers(1, max_pulse_count + 1)),
        pulse_jitter=sample_log_uniform(rng, 0.001, 0.03) * (rng.random() < 0.75),
        minor_radius=rng.uniform(0.2, 1.0),
        te=sample_log_uniform(rng, 0.2, 5.0),
        ne=sample_log_uniform(rng, 0.5, 10.0),
        photons=sample_log_uniform(rng, 400, 40_000),
        background=sample_log_uniform(rng, 10, 500),
        gaussian_noise=(sample_log_uniform(rng, 0.015, 0.12), sample_log_uniform(rng, 3e-4, 0.015))
        if rng.random() < 0.08
        else None,
        te_gain=sample_log_uniform(rng, 0.006, 0.08) * (0.1 if has_small_gains else 1),
        ne_gain=sample_log_uniform(rng, 0.008, 0.12) * (0.1 if has_small_gains else 1),
        has_heavy_tailed_gains=rng.random() < 0.55,
        error_scale=np.nan
        if rng.random() < 0.08
        else float(np.exp(rng.normal(0.05, 0.35) * (rng.random() < 0.75))),
        fault_rate=float(rng.choice([0.2, 1.0, 3.0], p=[0.3, 0.45, 0.25])),
        stray_light_fraction=rng.uniform(0, 0.15) * (rng.random() < 0.03),
        blind_fraction=0.7 * (rng.random() < 0.03),
        # A shift that no second side reveals would only widen every pedestal's interval.
        mapping_error=sample_log_uniform(rng, 0.001 if rng.random() < 0.8 else 0.015, 0.035) * (inner < -0.9),
        flux_asymmetry=0.1 * (inner < -0.9 and rng.random() < 0.15),
        off_axis_fraction=0.12,
        narrow_pedestal_fraction=0.6 if has_edge_system or inner > 0.5 or channel_count > 180 else 0.15,
        local_feature_fraction=0.22,
        irregularity=sample_log_uniform(rng, 0.002, 0.08) * (rng.random() < 0.8),
    )
    return _idealize_instrument(machine, rng, max_channel_count) if rng.random() < 0.15 else machine


def _idealize_instrument(machine: Machine, rng: np.random.Generator, max_channel_count: int) -> Machine:
    """Returns an instrument whose Gaussian errors are exact, as after a calibration or in a synthetic diagnostic."""
    gain_factor = 1.0 if rng.random() < 0.3 else 0.0
    is_pooled = machine.edge_system and machine.channel_count < 110 and rng.random() < 0.5
    return dataclasses.replace(
        machine,
        pulse_count=max(min(int(rng.integers(2, 12)), max_channel_count // machine.channel_count), 1)
        if is_pooled
        else 1,
        pulse_jitter=rng.uniform(0.002, 0.02),
        gaussian_noise=(sample_log_uniform(rng, 0.02, 0.1), sample_log_uniform(rng, 1e-4, 0.01)),
        te_gain=gain_factor * machine.te_gain,
        ne_gain=gain_factor * machine.ne_gain,
        error_scale=1.0,
        fault_rate=float(rng.choice([0.0, 1.0], p=[0.7, 0.3])),
        mapping_error=0.0,
        irregularity=machine.irregularity * (rng.random() < 0.4),
    )
