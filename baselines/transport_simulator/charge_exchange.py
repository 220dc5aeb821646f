"""Charge-exchange frames with a known truth, independent of the training simulator. Never train on them."""

import dataclasses
import functools

import numpy as np

from baselines.transport_simulator import transport
from baselines.transport_simulator.devices import MachineKind
from baselines.transport_simulator.geometry import MappedProfiles, map_profiles
from baselines.transport_simulator.ion_profiles import derive_ion_profiles
from baselines.transport_simulator.shots import SHOT_LENGTH, get_position_unit, simulate_campaigns
from tfp_profiles.data.frames import Frames, Truth

# The measurements of a channel with a signal-to-noise ratio below this are noise, as its line fit fails.
_MIN_SIGNAL_TO_NOISE = 2.5


@dataclasses.dataclass(frozen=True)
class Spectrometer:
    """One campaign's diagnostic. Arrays are [channel].

    Attributes:
        radius: major radius of each channel.
        precision: relative error of the line's intensity, at the typical signal.
        background: passive emission, relative to the typical signal.
        instrument_width: of the spectrometer's response, as a fraction of the central Ti.
        velocity_offset: in m/s, from the wavelength calibration.
        error_factor: reported over true statistical error.
    """

    kind: MachineKind
    radius: np.ndarray
    precision: np.ndarray
    background: float
    instrument_width: float
    ti_gain: np.ndarray
    density_gain: np.ndarray
    velocity_offset: np.ndarray
    is_dead: np.ndarray
    error_factor: float


def simulate(
    frame_count: int,
    seed: int = 0,
    coordinate: str = "rho_pol",
    kind: str | None = None,
    channel_count: int | None = None,
) -> Frames:
    """Returns `ti`, `n_impurity`, and `vtor` on `major_radius` or else `omega_tor`.

    The arguments are those of `shots.simulate`; `channel_count` is otherwise drawn from 16 to 64.
    A frame with the beam off has no measurement and no truth.
    """
    rng = np.random.default_rng([seed, 3])
    sample_spectrometer = functools.partial(_sample_spectrometer, channel_count)
    return simulate_campaigns(frame_count, seed, coordinate, kind, sample_spectrometer, _simulate_shot, rng)


def _sample_spectrometer(
    channel_count: int | None, kind: MachineKind, rng: np.random.Generator
) -> Spectrometer:
    count = channel_count or int(rng.integers(16, 65))
    edge_count = round(count * rng.choice([0.0, 0.4]))
    core = np.linspace(rng.uniform(-0.3, 0.1), 0.83 if edge_count else 1.08, count - edge_count)
    nominal = np.concatenate([core, np.linspace(0.86, 1.07, edge_count)])
    first_dead, dead_count = (
        rng.integers(2, count - 2),
        rng.integers(1, 1 + count // 10) * (rng.random() < 0.4),
    )
    return Spectrometer(
        kind=kind,
        radius=kind.major_radius + kind.minor_radius * nominal,
        precision=rng.uniform(0.008, 0.03) * rng.lognormal(0, 0.2, count),
        background=rng.uniform(0.05, 0.5),
        instrument_width=rng.uniform(0.01, 0.08),
        ti_gain=np.exp(rng.uniform(0.005, 0.025) * rng.standard_t(5, count)),
        density_gain=np.exp(rng.uniform(0.02, 0.07) * rng.standard_t(5, count)),
        velocity_offset=rng.uniform(500, 3000) * rng.standard_t(5, count),
        is_dead=(np.arange(count) >= first_dead) & (np.arange(count) < first_dead + dead_count),
        error_factor=rng.lognormal(-0.1, 0.25),
    )


def _simulate_shot(spectrometer: Spectrometer, coordinate: str, rng: np.random.Generator) -> Frames:
    kind, is_chord = spectrometer.kind, coordinate == "major_radius"
    te, ne = transport.evolve_profiles(kind, SHOT_LENGTH, rng)
    ti, omega, n_impurity = derive_ion_profiles(te, ne, kind.major_radius, rng)
    profiles = np.stack([np.log(ti), omega, np.log(n_impurity), np.log(ne)])
    mapped = map_profiles(profiles, kind, spectrometer.radius, coordinate, rng)
    measured = _measure_spectra(spectrometer, mapped, rng)

    period = rng.choice([1, 3, 5], p=[0.6, 0.2, 0.2])
    has_beam = ((period == 1) | (np.arange(SHOT_LENGTH) % period > 0))[:, None]
    (log_ti, omega, log_density, _), (ti_slope, omega_gradient, density_slope, _) = (
        mapped.grid_value,
        mapped.grid_gradient,
    )
    truth = {"ti": np.exp(log_ti), "n_impurity": np.exp(log_density)}
    truth |= {
        "ti_gradient": truth["ti"] * ti_slope,
        "n_impurity_gradient": truth["n_impurity"] * density_slope,
    }
    if is_chord:
        truth |= {"vtor": omega * mapped.grid, "vtor_gradient": omega + omega_gradient * mapped.grid}
    else:
        truth |= {"omega_tor": omega, "omega_tor_gradient": omega_gradient}
        for suffix in ("", "_error"):
            measured[f"omega_tor{suffix}"] = measured.pop(f"vtor{suffix}") / spectrometer.radius
    units = {"position": get_position_unit(coordinate), "time": "s", "ti": "eV", "n_impurity": "m^-3"}
    fields: dict = {name: np.where(has_beam, array, np.nan) for name, array in measured.items()}
    return Frames(
        position=mapped.position,
        coordinate=coordinate,
        units=units | ({"vtor": "m/s"} if is_chord else {"omega_tor": "rad/s"}),
        time=0.02 * np.arange(SHOT_LENGTH),
        truth=Truth(
            mapped.grid, mapped.grid_rho, **{k: np.where(has_beam, v, np.nan) for k, v in truth.items()}
        ),
        **fields,
    )


def _measure_spectra(
    spectrometer: Spectrometer, mapped: MappedProfiles, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Returns [frame, channel] `ti`, `vtor` and `n_impurity` with their errors: the moments of a Gaussian line."""
    (ti, n_impurity, ne), shape = np.exp(mapped.value[[0, 2, 3]]), mapped.position.shape
    velocity, central_ti = mapped.value[1] * spectrometer.radius, ti.max(axis=1).mean()
    # The beam enters from the outboard side, and is attenuated by the density that it has passed.
    column = np.cumsum((ne * np.gradient(spectrometer.radius))[:, ::-1], axis=1)[:, ::-1]
    signal = n_impurity * np.exp(-rng.uniform(0.5, 3) * column / column[:, 0].mean())
    signal /= np.median(signal)
    relative_noise = spectrometer.precision * np.sqrt(signal + spectrometer.background) / signal
    broadening = 1 + spectrometer.instrument_width * central_ti / ti
    stds = {
        "ti": 2 * relative_noise * ti * broadening,
        "vtor": 5.6e3 * relative_noise * np.sqrt(ti * broadening),
        "n_impurity": relative_noise * n_impurity,
    }
    noise = dict(zip(stds, rng.standard_t(8, (3, *shape)), strict=True))
    # An impurity line or a neutron hit in the spectrum moves all three moments.
    is_outlier = rng.random(shape) < rng.uniform(0, 0.03)
    has_failed = (relative_noise * _MIN_SIGNAL_TO_NOISE > 1) | (rng.random(shape) < 4 * (mapped.rho - 1))
    corruption = is_outlier * rng.normal(0, 0.5, (3, *shape)) + has_failed * rng.normal(0.5, 1.5, (3, *shape))
    values = {
        "ti": spectrometer.ti_gain * (ti + stds["ti"] * noise["ti"]) * np.exp(corruption[0]),
        "vtor": velocity + spectrometer.velocity_offset + stds["vtor"] * noise["vtor"] + 3e4 * corruption[1],
        "n_impurity": spectrometer.density_gain
        * (n_impurity + stds["n_impurity"] * noise["n_impurity"])
        * np.exp(corruption[2]),
    }
    is_missing, measured = has_failed & (rng.random(shape) < 0.5), {}
    for name, value in values.items():
        error = stds[name] * spectrometer.error_factor * rng.lognormal(0, 0.1, shape)
        measured[name] = np.where(spectrometer.is_dead, 0.0, np.where(is_missing, np.nan, value))
        measured[f"{name}_error"] = error
    return measured
