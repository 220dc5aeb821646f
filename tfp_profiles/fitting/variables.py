"""Builds the variables of a result, with their axes, units and descriptions."""

import enum
from typing import Any

import numpy as np
import xarray as xr

from tfp_profiles.data.status import QualityFlag
from tfp_profiles.data.units import UNKNOWN
from tfp_profiles.saved_model.client import Curves

Variables = dict[str, xr.Variable]


def create_variables(
    name: str,
    axes: tuple[str, ...],
    value: np.ndarray,
    std: np.ndarray | None = None,
    *,
    description: str,
    unit: str = "1",
    **attributes: Any,
) -> Variables:
    """Returns the variable `name` and, with `std`, also `name`_std. `axes` are those after `frame`."""
    attributes = {"units": unit, **attributes}
    variables = {name: xr.Variable(("frame", *axes), value, attributes | {"long_name": description})}
    if std is not None:
        attributes["long_name"] = f"standard deviation of {name}"
        variables[f"{name}_std"] = xr.Variable(("frame", *axes), std, attributes)
    return variables


def create_enum_variable(
    axes: tuple[str, ...], value: np.ndarray, members: type[enum.IntEnum]
) -> xr.Variable:
    """Returns a variable with the CF attributes `flag_values` and `flag_meanings`."""
    attributes = {
        "flag_values": np.array(list(members), np.int8),
        "flag_meanings": " ".join(member.name.lower() for member in members),
    }
    return xr.Variable(("frame", *axes), value.astype(np.int8), attributes)


def create_flags_variable(flags: np.ndarray, description: str) -> xr.Variable:
    """Returns [frame] QualityFlag bits with the CF attributes `flag_masks` and `flag_meanings`."""
    attributes = {
        "flag_masks": np.array(list(QualityFlag), np.int16),
        "flag_meanings": " ".join(str(flag.name).lower() for flag in QualityFlag),
        "long_name": description,
    }
    return xr.Variable("frame", flags.astype(np.int16), attributes)


def create_curve_variables(
    name: str, curves: Curves, index: int, unit: str, position_unit: str, is_signed: bool = False
) -> Variables:
    """Returns the profile and gradients of the quantity at `index` of `curves`, named after `name`."""
    rows = [
        (name, curves.value, curves.std, unit, "posterior median"),
        (
            f"{name}_gradient",
            curves.gradient,
            curves.gradient_std,
            divide_units(unit, position_unit),
            "derivative with respect to position",
        ),
        (
            f"{name}_log_gradient",
            curves.log_gradient,
            curves.log_gradient_std,
            divide_units("1", position_unit),
            "derivative of the logarithm",
        ),
    ]
    variables: Variables = {}
    for key, value, std, curve_unit, text in rows[:-1] if is_signed else rows:
        variables |= create_variables(
            key, ("point",), value[:, index], std[:, index], unit=curve_unit, description=f"{name}: {text}"
        )
    return variables


def divide_units(numerator: str, denominator: str) -> str:
    if UNKNOWN in (numerator, denominator):
        return UNKNOWN
    if denominator == "1":
        return numerator
    return f"{numerator}/{denominator}" if denominator.isalpha() else f"{numerator}/({denominator})"
