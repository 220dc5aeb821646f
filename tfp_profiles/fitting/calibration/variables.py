"""The result variables that describe the calibration."""

from collections.abc import Mapping

import numpy as np

from tfp_profiles.data.coordinates import get_fitted_coordinate
from tfp_profiles.data.quantities import Link
from tfp_profiles.fitting.calibration.calibrated_fit import FrameCalibration
from tfp_profiles.fitting.calibration.shot_calibration import ChannelStatus
from tfp_profiles.fitting.inputs import FitInput
from tfp_profiles.fitting.variables import Variables, create_enum_variable, create_variables, divide_units


def create_calibration_variables(
    fit_input: FitInput, calibration: FrameCalibration, profile_units: Mapping[str, str]
) -> Variables:
    frames, options = fit_input.frames, fit_input.options
    variables: Variables = {}
    if not options.channel_gains and not options.line_integrals:
        return variables
    with np.errstate(over="ignore"):
        gain = np.exp(calibration.log_gain).astype(np.float32)
    for index, name in enumerate(fit_input.client.quantities):
        measured_unit, profile_unit = frames.units[name], profile_units[name]
        if fit_input.client.link is Link.LOG:
            variables |= create_variables(
                f"{name}_gain",
                ("channel",),
                gain[:, index],
                gain[:, index] * calibration.log_gain_std[:, index].astype(np.float32),
                unit="1" if measured_unit == profile_unit else divide_units(measured_unit, profile_unit),
                description=f"{name}: ratio of the channel's reading to the true value",
            )
        else:
            variables |= create_variables(
                f"{name}_offset",
                ("channel",),
                calibration.offset[:, index].astype(np.float32),
                calibration.offset_std[:, index].astype(np.float32),
                unit=measured_unit,
                description=f"{name}: the channel's reading minus the true value",
            )
        if options.channel_gains:
            variables[f"{name}_channel_status"] = create_enum_variable(
                ("channel",), calibration.channel_status[:, index], ChannelStatus
            )
    if options.channel_gains and "ne" in fit_input.client.quantities:
        variables |= create_variables(
            "ne_laser_gain",
            (),
            np.exp(calibration.laser_log_gain).astype(np.float32),
            description="ne: the factor of the gain that follows the cycle of the lasers",
        )
    if options.channel_gains and frames.is_flux:
        variables |= _create_shift_variables(fit_input, calibration)
    return variables


def _create_shift_variables(fit_input: FitInput, calibration: FrameCalibration) -> Variables:
    side, side_std = calibration.side_shift, calibration.side_shift_std
    side_description = "outboard minus inboard position of one surface"
    variables: Variables = {}
    for name, axes, value, std, description in (
        ("side_shift", (), side[:, 0], side_std[:, 0], f"{side_description}, at half radius"),
        ("side_shift_edge", (), side[:, 1], side_std[:, 1], f"{side_description}, at the edge"),
        (
            "system_shift",
            ("channel",),
            calibration.system_shift,
            calibration.system_shift_std,
            "outward mapping error of the channel's system, relative to the largest system",
        ),
    ):
        variables |= create_variables(
            name,
            axes,
            (value / fit_input.conversion.length_factor).astype(np.float32),
            (std / fit_input.conversion.length_factor).astype(np.float32),
            unit=fit_input.frames.units["position"],
            description=description,
            coordinate=get_fitted_coordinate(fit_input.frames.coordinate),
        )
    return variables
