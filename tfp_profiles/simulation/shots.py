"""Combines plasma, geometry, instrument and faults into shots with a known truth."""

from collections.abc import Iterator

import numpy as np

from tfp_profiles.data.coordinates import CHORD_COORDINATES
from tfp_profiles.data.frames import Frames, Truth, concatenate_frames
from tfp_profiles.errors import ProfileError
from tfp_profiles.simulation import faults, instrument
from tfp_profiles.simulation.asymmetry import PoloidalAsymmetry
from tfp_profiles.simulation.coordinate_labels import CoordinateLabels
from tfp_profiles.simulation.machine import Machine
from tfp_profiles.simulation.shapes import Plasma

_SHOTS_PER_CAMPAIGN = 12
_FRAME_PERIOD = 0.02


def simulate(frames: int, seed: int = 0, machine: Machine | None = None, shot_length: int = 50) -> Frames:
    """A simulated archive, held in memory."""
    return concatenate_frames(list(simulate_campaigns(frames, seed, machine, shot_length)))


def simulate_campaigns(
    frames: int, seed: int = 0, machine: Machine | None = None, shot_length: int = 50
) -> Iterator[Frames]:
    """Campaign after campaign, each with its own calibration, until there are `frames` frames."""
    if frames < 1 or shot_length < 1 or seed < 0:
        raise ProfileError(
            f"frames is {frames}, shot_length is {shot_length} and seed is {seed}. Give at least 1, 1 and 0."
        )
    machine = machine or Machine()
    rng = np.random.default_rng(seed)
    starts = range(0, frames, shot_length)
    for campaign, first in enumerate(range(0, len(starts), _SHOTS_PER_CAMPAIGN), 1):
        channel_faults = faults.ChannelFaults(machine, rng)
        shots = [
            simulate_shot(machine, channel_faults, min(shot_length, frames - start), rng).replace(shot=shot)
            for shot, start in enumerate(starts[first : first + _SHOTS_PER_CAMPAIGN], first + 1)
        ]
        yield concatenate_frames(shots).replace(campaign=campaign)


def simulate_shot(
    machine: Machine,
    channel_faults: faults.ChannelFaults,
    frame_count: int,
    rng: np.random.Generator,
    pellet: bool | None = None,
    truth_point_count: int = 128,
) -> Frames:
    """Returns one shot, in keV and 1e19 m^-3. `pellet` forces or forbids a broad pellet deposit."""
    plasma = Plasma(machine, frame_count, rng, pellet)
    is_chord = machine.coordinate in CHORD_COORDINATES
    distance_from_middle = np.abs(np.arange(frame_count) + 0.5 - frame_count / 2)[:, None]
    has_plasma = distance_from_middle <= frame_count / 2 * (1 - machine.empty_fraction)
    asymmetry = PoloidalAsymmetry(machine, frame_count, rng)

    def compute_profiles(position: np.ndarray) -> np.ndarray:
        profiles = plasma.compute_profiles(plasma.get_rho(position, is_chord))
        return asymmetry.apply(profiles, position, plasma.central_ne) if is_chord else profiles

    position = np.tile(machine.get_channel_positions(), (frame_count, machine.pulse_count))
    if machine.pulse_count > 1:
        position += rng.normal(0, machine.pulse_jitter, (frame_count, machine.pulse_count)).repeat(
            machine.channel_count, 1
        )
    position = position if is_chord else plasma.map_to_flux(position)
    local = asymmetry.add_filaments(
        compute_profiles(position), plasma.get_rho(position, is_chord), plasma.width
    )
    if machine.flux_asymmetry and not is_chord:
        local[1] *= np.exp(rng.normal(0, machine.flux_asymmetry) * position)
    has_signal = has_plasma & ~faults.sample_blind_mask(machine, position, rng)
    values, errors = _measure_profiles(machine, channel_faults, local, has_signal, rng)

    labels = CoordinateLabels(machine.coordinate, machine.minor_radius)
    grid = labels.build_truth_grid(position, truth_point_count)
    true, gradient = np.where(
        has_plasma, [compute_profiles(grid), labels.differentiate(compute_profiles, grid)], np.nan
    )
    if not is_chord:
        position = position + rng.normal(0, machine.mapping_error) * np.minimum(np.abs(position) / 0.2, 1)
    return Frames(
        position=labels.convert(position),
        coordinate=machine.coordinate,
        te=values[0],
        te_error=errors[0],
        ne=values[1],
        ne_error=errors[1],
        units={"position": labels.unit, "te": "keV", "ne": "1e19 m^-3", "time": "s"},
        time=np.arange(frame_count) * _FRAME_PERIOD,
        truth=Truth(
            position=labels.convert(grid),
            rho=plasma.get_rho(grid, is_chord),
            te=true[0],
            te_gradient=gradient[0],
            ne=true[1],
            ne_gradient=gradient[1],
        ),
    )


def _measure_profiles(
    machine: Machine,
    channel_faults: faults.ChannelFaults,
    profiles: np.ndarray,
    has_signal: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the reported values and errors of [quantity, frame, channel] `profiles`."""
    photons_per_ne = machine.photons / machine.ne * channel_faults.sensitivity
    photons = has_signal * profiles[1] * photons_per_ne
    values, errors = instrument.measure_photons(
        profiles[0] / machine.te, photons, channel_faults.background, channel_faults.stray_light, rng
    )
    unit = np.stack([np.full(len(photons_per_ne), machine.te), 1 / photons_per_ne])[:, None]
    if machine.gaussian_noise:
        relative_error, floor = machine.gaussian_noise
        floors = floor * np.array([machine.te * rng.uniform(0.1, 1), machine.ne])[:, None, None]
        noisy, stated = instrument.add_gaussian_noise(profiles, relative_error, floors, rng)
        values, errors = (
            np.where(has_signal, noisy / unit, values),
            np.where(has_signal, stated / unit, errors),
        )
    values, errors = values * (channel_faults.gain * unit), errors * (channel_faults.gain * unit)
    faults.inject_faults(values, errors, machine, channel_faults, rng)
    values[errors <= 0] *= 1.0 if np.isfinite(machine.error_scale) else np.nan
    return values, errors * machine.error_scale
