"""Shots of a random charge-exchange spectrometer, with a known truth."""

import dataclasses

import numpy as np
from scipy.special import expit

from tfp_profiles.data.coordinates import CHORD_COORDINATES
from tfp_profiles.data.frames import Frames, Truth
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.simulation.coordinate_labels import CoordinateLabels
from tfp_profiles.simulation.ion_shapes import IonProfile
from tfp_profiles.simulation.machine import Machine, sample_log_uniform, sample_machine
from tfp_profiles.simulation.shapes import Plasma

_FRAME_PERIOD = 0.01
_TYPICAL_VALUES = {"ti": 1500.0, "vtor": 1e5, "omega_tor": 6e4, "n_impurity": 5e17}


def simulate_ion_shot(
    quantity: str,
    coordinate: str,
    frame_count: int,
    rng: np.random.Generator,
    max_channel_count: int = 96,
    truth_point_count: int = 128,
    beam_duty_cycle: float = 1.0,
) -> Frames:
    """Returns one shot of an ion quantity, in the registry's unit. Between beam blips there is no measurement."""
    machine, entry = _sample_spectrometer(rng, coordinate, max_channel_count), QUANTITY_REGISTRY[quantity]
    plasma, is_chord = Plasma(machine, frame_count, rng, None), coordinate in CHORD_COORDINATES
    profile = IonProfile(plasma, entry.link, frame_count, rng)
    # A rigidly rotating flux surface moves faster at a greater major radius.
    tilt = is_chord * (rng.uniform(0.2, 0.7) if profile.is_signed else rng.normal(0, 0.08))

    def compute_profile(position: np.ndarray) -> np.ndarray:
        value = profile.compute_profiles(plasma.get_rho(position, is_chord))[0]
        return _TYPICAL_VALUES[quantity] * value * np.exp(tilt * position)

    position = np.tile(machine.get_channel_positions(), (frame_count, 1))
    position = position if is_chord else plasma.map_to_flux(position)
    rho = plasma.get_rho(position, is_chord)
    value, error = _measure_spectra(
        compute_profile(position) / _TYPICAL_VALUES[quantity], profile, position, rho, rng
    )
    _inject_faults(value, error, rho, profile.is_signed, machine.fault_rate, rng)
    value[np.arange(frame_count) % 5 >= 5 * beam_duty_cycle] = np.nan

    labels = CoordinateLabels(coordinate, machine.minor_radius)
    grid = labels.build_truth_grid(position, truth_point_count)
    curves = {
        quantity: compute_profile(grid),
        f"{quantity}_gradient": labels.differentiate(compute_profile, grid),
    }
    measurements: dict = {
        quantity: value * _TYPICAL_VALUES[quantity],
        entry.error_name: error * machine.error_scale * _TYPICAL_VALUES[quantity],
    }
    if not is_chord:
        position = position + rng.normal(0, machine.mapping_error) * np.minimum(np.abs(position) / 0.2, 1)
    return Frames(
        position=labels.convert(position),
        coordinate=coordinate,
        units={"position": labels.unit, quantity: entry.unit, "time": "s"},
        time=np.arange(frame_count) * _FRAME_PERIOD,
        truth=Truth(labels.convert(grid), plasma.get_rho(grid, is_chord), **curves),
        **measurements,
    )


def _sample_spectrometer(rng: np.random.Generator, coordinate: str, max_channel_count: int) -> Machine:
    """The beam crosses the outboard half of the plasma, and sometimes part of the inboard half."""
    inner = rng.choice([rng.uniform(-0.7, 0.25), rng.uniform(0.25, 0.8)], p=[0.88, 0.12])
    outer = rng.uniform(0.98, 1.2) if rng.random() < 0.8 else rng.uniform(0.85, 1.0)
    channel_count = min(
        int(sample_log_uniform(rng, 6, 30) if rng.random() < 0.3 else rng.uniform(28, 96)), max_channel_count
    )
    has_edge_system = outer > 1 and channel_count >= 16 and rng.random() < 0.3
    return dataclasses.replace(
        sample_machine(rng, coordinate),
        channel_count=channel_count,
        view=(float(inner), outer),
        edge_system=(rng.uniform(0.82, 0.9), rng.uniform(0.25, 0.55)) if has_edge_system else None,
        edge_crowding=0.0 if has_edge_system else rng.uniform(0, 3) * (rng.random() < 0.3),
        pulse_count=1,
        mapping_error=sample_log_uniform(rng, 0.001, 0.01),
        narrow_pedestal_fraction=0.15 * has_edge_system,
        local_feature_fraction=0.08,
    )


def _measure_spectra(
    true: np.ndarray, profile: IonProfile, position: np.ndarray, rho: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns [frame, channel] values and errors, with the statistics of a Gaussian line on a background."""
    _, temperature, density = profile.compute_profiles(rho)
    channel_count = position.shape[1]
    # The beam is attenuated on its way in from the outboard edge.
    attenuation = np.exp(-rng.uniform(0.3, 3.0) * (position.max() - position))
    signal = attenuation * density ** rng.uniform(0.3, 1) * rng.lognormal(0, 0.2, channel_count)
    signal /= np.quantile(signal, 0.75)
    background = sample_log_uniform(rng, 0.01, 1.5)
    relative_error = (
        sample_log_uniform(rng, 0.005, 0.1) * np.sqrt((signal + background) / (1 + background)) / signal
    )
    error = np.minimum(relative_error, 5.0) * (
        rng.uniform(0.2, 0.8) * np.sqrt(temperature) if profile.is_signed else true
    )
    calibration = sample_log_uniform(rng, 0.002, 0.1 if profile.is_density else 0.05) * rng.standard_t(
        6, channel_count
    )
    value = true + 0.4 * calibration if profile.is_signed else true * np.exp(calibration)
    value = value + error * rng.standard_t(rng.choice([5, 50]), true.shape)
    if not profile.is_signed and rng.random() < 0.5:
        error = error * np.clip(value / true, 0.3, 3)
    return value, error


def _inject_faults(
    value: np.ndarray,
    error: np.ndarray,
    rho: np.ndarray,
    is_signed: bool,
    fault_rate: float,
    rng: np.random.Generator,
) -> None:
    """Adds outliers, corrupted values outside the plasma and dead channels, in place."""
    channel_count = value.shape[1]
    outside_probability = (
        (rng.random() < 0.6) * rng.uniform(0.1, 0.9) * expit((rho - rng.uniform(0.95, 1.08)) / 0.02)
    )
    is_corrupted = rng.random(value.shape) < outside_probability
    corruption = np.exp(
        rng.normal(-1.3, 1.3, value.shape) + (rng.random(value.shape) < 0.03) * rng.uniform(0, 60)
    )
    value[is_corrupted] = (
        corruption * rng.choice([-1, 1], value.shape, p=[0.5, 0.5] if is_signed else [0.2, 0.8])
    )[is_corrupted]
    error[is_corrupted] = (corruption * np.exp(rng.normal(rng.uniform(-3, 0), 1, value.shape)))[is_corrupted]

    is_outlier = (rng.random(value.shape) < 0.012 * fault_rate) | (
        rng.random(channel_count) < 0.008 * fault_rate
    )
    change = rng.choice([-1, 1], value.shape) * rng.uniform(0.2, 1.3, value.shape)
    value[is_outlier] = (value + 0.5 * change if is_signed else value * np.exp(change))[is_outlier]

    is_in_run = np.abs(
        np.arange(channel_count) - rng.uniform(0, channel_count)
    ) < channel_count * rng.uniform(0.01, 0.07)
    is_dead = (is_in_run & (rng.random() < 0.25)) | (rng.random(channel_count) < 0.01 * fault_rate)
    value[:, is_dead] = rng.choice([0.0, np.nan], p=[0.7, 0.3])
    error[:, is_dead] *= np.exp(rng.normal(-0.5, 1))
