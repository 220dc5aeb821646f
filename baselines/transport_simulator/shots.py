"""Thomson frames with a known truth, independent of the training simulator. Never train on them."""

from collections.abc import Callable

import numpy as np

from baselines.transport_simulator import detector, devices, transport
from baselines.transport_simulator.geometry import map_profiles
from tfp_profiles.data.coordinates import FLUX_COORDINATES
from tfp_profiles.data.frames import Frames, Truth, concatenate_frames
from tfp_profiles.errors import ProfileError

COORDINATES = (*FLUX_COORDINATES, "major_radius")
SHOT_LENGTH = 20
SHOTS_PER_CAMPAIGN = 5


def simulate(frame_count: int, seed: int = 0, coordinate: str = "rho_pol", kind: str | None = None) -> Frames:
    """Shots of 20 frames, the first with no plasma, in campaigns of five shots.

    Each campaign has a new diagnostic. Unless `kind` names one of `devices.KINDS`, the kinds cycle with
    the seed and the campaign. The truth spans the channels, and starts at the axis on a flux
    coordinate.
    """
    rng = np.random.default_rng([seed, 2])
    return simulate_campaigns(frame_count, seed, coordinate, kind, devices.sample_device, _simulate_shot, rng)


def simulate_campaigns[Diagnostic](
    frame_count: int,
    seed: int,
    coordinate: str,
    kind: str | None,
    sample_diagnostic: Callable[[devices.MachineKind, np.random.Generator], Diagnostic],
    simulate_shot: Callable[[Diagnostic, str, np.random.Generator], Frames],
    rng: np.random.Generator,
) -> Frames:
    """Validates the arguments of `simulate`, and runs `simulate_shot` with a new diagnostic per campaign."""
    if coordinate not in COORDINATES:
        raise ProfileError(f'cannot simulate on "{coordinate}". Use {", ".join(COORDINATES)}.')
    if kind is not None and kind not in devices.KINDS:
        raise ProfileError(f'there is no machine of kind "{kind}". Use {", ".join(devices.KINDS)}.')
    if frame_count < 1:
        raise ProfileError(f"cannot simulate {frame_count} frames. Pass a frame_count of at least 1.")
    names, shots = list(devices.KINDS), []
    for shot in range(-(-frame_count // SHOT_LENGTH)):
        campaign, shot_index = divmod(shot, SHOTS_PER_CAMPAIGN)
        if shot_index == 0:
            diagnostic = sample_diagnostic(devices.KINDS[kind or names[(seed + campaign) % len(names)]], rng)
        shots.append(simulate_shot(diagnostic, coordinate, rng).replace(shot=shot + 1, campaign=campaign + 1))
    return concatenate_frames(shots)[:frame_count]


def get_position_unit(coordinate: str) -> str:
    return "m" if coordinate in ("reff", "major_radius") else "1"


def _simulate_shot(device: devices.Device, coordinate: str, rng: np.random.Generator) -> Frames:
    log_profiles = np.log(transport.evolve_profiles(device.kind, SHOT_LENGTH, rng))
    mapped = map_profiles(log_profiles, device.kind, device.radius, coordinate, rng)
    (te, ne), true_value = np.exp(mapped.value), np.exp(mapped.grid_value)
    ne[0], true_value[:, 0] = 0.0, np.nan
    true_gradient = true_value * mapped.grid_gradient
    points: dict = detector.measure_profiles(device, mapped.rho, te, ne, rng)
    return Frames(
        position=mapped.position,
        coordinate=coordinate,
        units={"position": get_position_unit(coordinate), "te": "eV", "ne": "m^-3", "time": "s"},
        time=0.02 * np.arange(SHOT_LENGTH),
        truth=Truth(
            mapped.grid, mapped.grid_rho, true_value[0], true_gradient[0], true_value[1], true_gradient[1]
        ),
        **points,
    )
