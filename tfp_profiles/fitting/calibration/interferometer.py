"""Absolute density, from an interferometer on the same chord."""

import dataclasses

import numpy as np

from tfp_profiles.data import units
from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.grid import get_measured_range
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.posterior import ShotPosterior
from tfp_profiles.fitting.statistics import MAD_TO_STD

_DENSITY_UNIT = "m^-3"
_QUADRATURE_POINT_COUNT = 128
# Of the peak. With more density at an end of the chord, the interferometer sees plasma that no channel does.
_MAX_END_FRACTION = 0.25
_MAX_GAIN, _MAX_SCATTER = 5.0, 0.2


@dataclasses.dataclass(frozen=True)
class DensityScaling:
    """
    Attributes:
        log_gain, std: ln(measured / true density) of a shot, and its standard deviation.
        line_integral_scale: [1, noise], the part of the density's `calibration_scale` that changes the line
            integral, which the interferometer now determines.
    """

    log_gain: float
    std: float
    line_integral_scale: np.ndarray


def get_density_unit(frames: Frames) -> tuple[str, float]:
    """Returns the unit of the calibrated density, which is the frames' own if physical, and its size in m^-3."""
    factor = units.find_conversion_factor(frames.units["ne"], _DENSITY_UNIT)
    return (_DENSITY_UNIT, 1.0) if factor is None else (frames.units["ne"], factor)


def estimate_scaling(fit_input: FitInput, posterior: ShotPosterior, shot_rows: np.ndarray) -> DensityScaling:
    """Compares the `posterior` of the shot at `shot_rows` with the interferometer."""
    client, options, frames = fit_input.client, fit_input.options, fit_input.frames[shot_rows]
    assert frames.time is not None and options.line_integrals
    index, signal = (
        client.quantities.index("ne"),
        options.line_integrals.get_shot_rows(fit_input.frames, shot_rows),
    )
    time, integral = signal[np.argsort(signal[:, 0])].T
    expected = np.interp(frames.time, time, integral, np.nan, np.nan) if len(time) else np.nan * frames.time
    rows = np.flatnonzero(posterior.is_fitted[:, index] & (expected > 0))
    if not len(rows):
        raise ProfileError(
            "the interferometer has no positive value at the time of any fitted density. "
            "Give its times in the frames' unit, for every shot."
        )
    low, high = get_measured_range(frames)[rows].T
    grid = fit_input.conversion.convert_position(np.linspace(low, high, _QUADRATURE_POINT_COUNT, axis=1))
    basis = client.compute_design(posterior.span[rows], grid).value
    ne = client.evaluate_spline(basis, posterior.mean[rows].astype(float))[:, index]
    if np.median(ne[:, [0, -1]].max(axis=1) / ne.max(axis=1)) > _MAX_END_FRACTION:
        raise ProfileError(
            "the channels do not cross the whole plasma, so they cannot be compared with a line integral. "
            "Omit --interferometer."
        )
    terms = ne * np.convolve(np.ones(_QUADRATURE_POINT_COUNT - 1), [0.5, 0.5]) / (_QUADRATURE_POINT_COUNT - 1)
    unit, unit_factor = get_density_unit(frames)
    length = (high - low) * units.get_conversion_factor(frames.units["position"], "m")
    log_ratio = np.log(terms.sum(axis=1) * length * unit_factor / expected[rows])
    log_gain = float(np.median(log_ratio))
    scatter = MAD_TO_STD * float(np.median(np.abs(log_ratio - log_gain)))
    if scatter > _MAX_SCATTER or (unit == frames.units["ne"] and abs(log_gain) > np.log(_MAX_GAIN)):
        raise ProfileError(
            f"the channels read {np.exp(log_gain):.3g} times the interferometer, varying by {scatter:.0%}. "
            "Give its line integral in m^-2, and its times in the frames' unit."
        )
    sensitivity = (terms / terms.sum(axis=1, keepdims=True))[:, None] @ basis
    return DensityScaling(
        log_gain,
        float(np.hypot(options.interferometer_error, 1.25 * scatter / np.sqrt(len(rows)))),
        np.mean(sensitivity @ posterior.calibration_scale[rows, index], axis=0),
    )


def validate_coordinate(frames: Frames) -> None:
    """Raises ProfileError unless the positions are lengths along a chord."""
    if frames.is_flux:
        raise ProfileError(
            f"a line integral needs lengths along the chord, which {frames.coordinate} does not give. "
            "Fit against major_radius or height, or omit --interferometer."
        )
    units.get_conversion_factor(frames.units["position"], "m")
