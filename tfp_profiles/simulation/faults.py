"""Instrument faults: those that last a whole campaign, and those of single frames."""

import numpy as np

from tfp_profiles.simulation.machine import Machine


class ChannelFaults:
    """The state of the channels in one campaign. Each campaign samples its own, so campaigns drift apart."""

    def __init__(self, machine: Machine, rng: np.random.Generator) -> None:
        count, rate = machine.channel_count, machine.fault_rate
        self.gain = np.exp(rng.normal(size=(2, 1, count)) * [[[machine.te_gain]], [[machine.ne_gain]]])
        if machine.has_heavy_tailed_gains:
            self.gain **= np.sqrt(2.5 / rng.chisquare(4, self.gain.shape)).clip(max=6)
        is_miscalibrated = rng.random((2, 1, count)) < 0.008 * rate
        size = is_miscalibrated.sum()
        self.gain[is_miscalibrated] *= np.exp(rng.choice([-1, 1], size) * rng.uniform(0.4, 1.5, size))
        vignetting = np.linspace(-1, 1, count) * rng.normal(0, 0.4)
        self.sensitivity = np.exp(rng.normal(0, 0.15) + vignetting + rng.normal(0, 0.2, count))
        self.background = machine.background * np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.3, count))
        is_near_wall = np.abs(machine.get_channel_positions()) > 1
        has_stray_light = (
            rng.random(count) < rate * np.where(is_near_wall, 0.08, 0.005) + machine.stray_light_fraction
        )
        self.stray_light = has_stray_light * machine.photons * np.exp(rng.normal(-3, 1.2, count))
        self.is_dead = rng.random(count) < 0.01 * rate
        self.is_stuck = rng.random(count) < 0.004 * rate
        for name, array in vars(self).items():
            setattr(self, name, np.tile(array, machine.pulse_count))


def sample_blind_mask(machine: Machine, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns which [frame, channel] positions receive no laser light: those beyond a point in the plasma."""
    if not machine.blind_fraction:
        return np.zeros(position.shape, bool)
    low, high = np.clip(machine.view, -0.8, 0.8)
    threshold = low + (high - low) * rng.uniform(0.15, 0.9, (len(position), 1))
    is_beyond = rng.choice([-1, 1]) * (position - threshold) > 0
    return is_beyond & (rng.random(threshold.shape) < machine.blind_fraction) & (high - low > 0.3)


def inject_faults(
    values: np.ndarray, errors: np.ndarray, machine: Machine, faults: ChannelFaults, rng: np.random.Generator
) -> None:
    """Adds faults in place to [quantity, frame, channel] values and errors in keV and 1e19 m^-3."""
    _, frame_count, channel_count = values.shape

    def sample_mask(rate: float) -> np.ndarray:
        """Most faults of a channel affect both quantities."""
        is_faulty = rng.random((frame_count, channel_count)) < rate * machine.fault_rate
        return is_faulty & (rng.random(values.shape) < 0.75)

    def apply_factor(mask: np.ndarray, factor: np.ndarray) -> None:
        values[mask] *= factor[mask]
        errors[mask] *= (factor ** rng.uniform(0, 1.2, values.shape))[mask]

    apply_factor(sample_mask(0.012), 1 + np.exp(rng.normal(0.3, 1.0, values.shape)))  # Spikes.
    is_low = sample_mask(0.004)  # Low outliers with tiny errors.
    factor = np.exp(rng.uniform(-4.5, -0.5, is_low.sum()))
    values[is_low] *= factor
    errors[is_low] *= factor * rng.uniform(0.2, 1, is_low.sum())

    # Runs of adjacent bad channels: most are short, and a few cover most of the frame.
    max_length = np.where(rng.random((frame_count, 1)) < 0.15, 0.8, 0.08) * channel_count
    offset = np.arange(channel_count) - rng.integers(0, channel_count, (frame_count, 1))
    in_run = np.abs(offset) <= rng.uniform(0.2, 1, (frame_count, 1)) * max_length / 2
    in_run = (
        in_run
        & (rng.random((frame_count, 1)) < 0.02 * machine.fault_rate)
        & (rng.random((2, frame_count, 1)) < 0.8)
    )
    scatter = np.where(max_length > 0.1 * channel_count, 1.2, rng.uniform(0.05, 1.2, (frame_count, 1)))
    log_offset = rng.choice([-1, 1], (2, frame_count, 1)) * rng.uniform(0.5, 1.5, (2, frame_count, 1))
    apply_factor(in_run, np.exp(log_offset + scatter * rng.normal(size=values.shape)))

    # A spectral fit that stays at its initial values.
    is_stuck = sample_mask(0.001) | faults.is_stuck
    values[is_stuck] = np.broadcast_to([[[0.1]], [[1.0]]], values.shape)[is_stuck]
    errors[is_stuck] = 0.05 * values[is_stuck]

    # Sentinel values that files use for a failed fit, and a temperature floor.
    has_failed = sample_mask(0.008) | faults.is_dead
    has_failed[0] |= errors[0] > 30 * np.abs(values[0])
    sentinel = np.broadcast_to(rng.integers(0, 4, channel_count), values.shape)
    values[has_failed] = np.array([np.nan, 0.0, np.nan, 0.0])[sentinel[has_failed]]
    errors[has_failed] = np.array([np.nan, 0.0, np.inf, -1.0])[sentinel[has_failed]]
    values[0][sample_mask(0.001)[0]] = 0.005
    errors[1][faults.is_dead & (sentinel[1] == 1)] = 0.01 * machine.ne
