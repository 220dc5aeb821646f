"""Applies the gains that all channels of the density share: those of the lasers, and the interferometer's."""

import dataclasses

import numpy as np

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.data.status import Status
from tfp_profiles.fitting.calibration import interferometer
from tfp_profiles.fitting.calibration.calibrated_fit import CalibratedFit
from tfp_profiles.fitting.calibration.lasers import estimate_laser_gains
from tfp_profiles.fitting.calibration.uncertainty import COMMON_COLUMN, INTERFEROMETER_COLUMN
from tfp_profiles.fitting.inputs import FitInput

_IS_DENSITY = np.array([name == "ne" for name in ELECTRON_QUANTITIES])
_NE_INDEX = ELECTRON_QUANTITIES.index("ne")


def remove_laser_gains(fit_input: FitInput, fit: CalibratedFit, is_clean: np.ndarray) -> CalibratedFit:
    """Only the calibrated frames that are [frame] `is_clean` inform the gains."""
    (log_gain, std, common_std), fault = np.zeros((3, len(is_clean))), np.zeros(len(is_clean), int)
    for rows in fit_input.get_shot_rows_by_time():
        if np.isfinite(fit.calibration.log_gain_std[rows, _NE_INDEX]).any():
            order = np.argsort(np.fmax.reduce(fit.observations.position[rows], axis=0))
            profile = np.where(is_clean[rows, None, None], fit.profile[rows], np.nan)
            lasers = estimate_laser_gains(profile[..., order], fit.precision[rows][..., order])
            log_gain[rows], std[rows], fault[rows] = lasers.log_gain, lasers.std, lasers.fault
            # Which laser is right is unknown.
            common_std[rows] = np.abs(lasers.log_gain).max() / 2
    if fault.any():
        fit = fit.replace_quality(fit.quality.add_flags(fault[:, None] * _IS_DENSITY, Status.FAILED))
    if not log_gain.any():
        return fit
    scale = fit.posterior.calibration_scale.copy()
    scale[:, _NE_INDEX, :, COMMON_COLUMN] = np.hypot(
        scale[:, _NE_INDEX, :, COMMON_COLUMN], common_std[:, None]
    )
    fit = dataclasses.replace(
        fit,
        posterior=fit.posterior.replace(calibration_scale=scale),
        calibration=fit.calibration.replace(laser_log_gain=log_gain),
    )
    return _divide_density(fit, log_gain, std)


def match_interferometer(fit_input: FitInput, fit: CalibratedFit) -> CalibratedFit:
    log_gain, std = np.zeros((2, len(fit.profile)))
    scale, log_gain_std = fit.posterior.calibration_scale.copy(), fit.calibration.log_gain_std.copy()
    for rows in fit_input.shot_rows:
        if fit.posterior.is_fitted[rows, _NE_INDEX].any():
            scaling = interferometer.estimate_scaling(fit_input, fit.posterior[rows], rows)
            log_gain[rows], std[rows] = scaling.log_gain, scaling.std
            scale[rows, _NE_INDEX] -= scaling.line_integral_scale
            scale[rows, _NE_INDEX, :, INTERFEROMETER_COLUMN] = scaling.std
            log_gain_std[rows, _NE_INDEX] = np.nan_to_num(log_gain_std[rows, _NE_INDEX])
    fit = dataclasses.replace(
        fit,
        posterior=fit.posterior.replace(calibration_scale=scale),
        calibration=fit.calibration.replace(log_gain_std=log_gain_std),
    )
    return _divide_density(fit, log_gain, std)


def _divide_density(fit: CalibratedFit, log_gain: np.ndarray, std: np.ndarray) -> CalibratedFit:
    """Moves a [frame] log gain, with its standard deviation, from the density to the calibration."""
    log_gain, std = (np.outer(array, _IS_DENSITY)[..., None] for array in (log_gain, std))
    gain, observations, calibration = np.exp(log_gain), fit.observations, fit.calibration
    return dataclasses.replace(
        fit,
        posterior=fit.posterior.replace(mean=(fit.posterior.mean - log_gain).astype(np.float32)),
        calibration=calibration.replace(
            log_gain=calibration.log_gain + log_gain, log_gain_std=np.hypot(calibration.log_gain_std, std)
        ),
        observations=observations.replace(value=observations.value / gain, error=observations.error / gain),
        profile=fit.profile / gain,
        noise_scale=fit.noise_scale / gain,
    )
