"""Pressure, normalized gradients and peaking factors, with errors to first order in those of the logarithms."""

import numpy as np
from scipy.constants import elementary_charge

from tfp_profiles.data import units
from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.grid import get_measured_range
from tfp_profiles.fitting.profiles import FittedProfiles
from tfp_profiles.fitting.variables import Variables, create_curve_variables, create_variables
from tfp_profiles.saved_model.client import Curves

_QUADRATURE_RADII = (np.arange(48) + 0.5) / 48
# A peaking factor needs measurements from inside the first of these radii to outside the second.
_MAX_INNER_RADIUS, _MIN_OUTER_RADIUS = 0.25, 0.85


def validate_minor_radius(frames: Frames, minor_radius: float | None) -> None:
    if minor_radius and frames.is_flux and frames.coordinate != "reff":
        raise ProfileError(f"{frames.coordinate} is not a length, so --minor_radius does not apply. Omit it.")


def get_separatrix_position(frames: Frames, minor_radius: float | None) -> float | None:
    """Returns it in the frames' coordinate, or None if it is not known."""
    if frames.coordinate == "reff":
        return minor_radius
    return 1.0 if frames.is_flux else None


def get_pressure_unit(te_unit: str, ne_unit: str) -> tuple[str, float]:
    """Returns the unit of pressure, and the factor that converts te * ne to it."""
    try:
        factor = units.get_conversion_factor(te_unit, "eV") * units.get_conversion_factor(ne_unit, "m^-3")
    except ProfileError:
        return units.UNKNOWN, 1.0
    return "Pa", factor * elementary_charge


def create_pressure_variables(profiles: FittedProfiles) -> Variables:
    """Returns `pe` with its gradients, and `eta_e`. ln(pe) is the sum of two splines, and so is a spline."""
    posterior, (unit, factor) = (
        profiles.posterior,
        get_pressure_unit(profiles.units["te"], profiles.units["ne"]),
    )
    mean = posterior.mean.sum(axis=1, keepdims=True) + np.log(factor)
    scale = np.concatenate(
        [posterior.scale.sum(axis=1), *posterior.calibration_scale.swapaxes(0, 1)], axis=-1
    )
    model_grid, jacobian = profiles.fit_input.conversion.convert_grid(profiles.grid)
    # The signature's quantity axis has two entries: each takes half of the noise, and the variances add.
    scale = np.pad(scale, [(0, 0), (0, 0), (0, scale.shape[-1] % 2)])
    halves = profiles.fit_input.client.compute_curves(
        mean.repeat(2, axis=1), np.stack(np.split(scale, 2, axis=-1), axis=1), posterior.span, model_grid
    ).scale_gradients(jacobian)
    stds = {
        name: np.hypot.reduce(array, axis=1, keepdims=True)
        for name, array in vars(halves).items()
        if name.endswith("std")
    }
    pressure = halves.replace(**stds)
    return create_curve_variables(
        "pe", pressure, 0, unit, profiles.frames.units["position"]
    ) | create_variables(
        "eta_e",
        ("point",),
        *_compute_eta(profiles.curves, pressure),
        description="d ln te / d ln ne; NaN where the gradient of ne is consistent with zero",
    )


def _compute_eta(electrons: Curves, pressure: Curves) -> tuple[np.ndarray, np.ndarray]:
    """Returns eta_e and its standard deviation, which is undefined where the density's gradient may be zero."""
    te_gradient, ne_gradient = electrons.log_gradient.swapaxes(0, 1)
    te_variance, ne_variance = electrons.log_gradient_std.swapaxes(0, 1) ** 2
    ne_gradient = np.where(ne_gradient**2 > 4 * ne_variance, ne_gradient, np.nan)
    eta = te_gradient / ne_gradient
    covariance = (pressure.log_gradient_std[:, 0] ** 2 - te_variance - ne_variance) / 2
    variance = np.maximum(te_variance - 2 * eta * covariance + eta**2 * ne_variance, 0)
    return eta, np.sqrt(variance) / np.abs(ne_gradient)


def create_scale_length_variables(profiles: FittedProfiles) -> Variables:
    """Returns a / L, positive for a profile that decreases outward (on a chord: toward greater positions)."""
    frames, curves = profiles.frames, profiles.curves
    radius = 1.0 if frames.coordinate == "rho_tor" else profiles.fit_input.options.minor_radius
    variables: Variables = {}
    if radius is None:
        return variables
    outward_sign = np.where(frames.is_flux & (profiles.grid < 0), -1, 1).astype(np.float32)
    for q, name in enumerate(profiles.fit_input.client.quantities):
        variables |= create_variables(
            f"{name}_a_over_l",
            ("point",),
            -radius * outward_sign * curves.log_gradient[:, q],
            radius * curves.log_gradient_std[:, q],
            description=f"{name}: minor radius over the gradient scale length",
        )
    return variables


def create_peaking_variables(profiles: FittedProfiles) -> Variables:
    """Returns the value on axis over the volume average, for a volume proportional to radius squared."""
    fit_input, frames, posterior = profiles.fit_input, profiles.frames, profiles.posterior
    client, conversion = fit_input.client, fit_input.conversion
    boundary = get_separatrix_position(frames, fit_input.options.minor_radius)
    variables: Variables = {}
    if boundary is None:
        return variables
    edge = conversion.convert_position(np.array(boundary))
    grid = np.tile(np.append(0, _QUADRATURE_RADII) * edge, (len(frames), 1))
    basis = client.compute_design(posterior.span, grid).value
    # The spline of the difference from the axis gives the ratio to the value on axis.
    ratio = client.evaluate_spline(basis[:, 1:].astype(float) - basis[:, :1], posterior.mean.astype(float))
    terms = ratio * _QUADRATURE_RADII / _QUADRATURE_RADII.sum()
    low, high = conversion.convert_position(get_measured_range(frames)).T / edge
    is_measured = (low < _MAX_INNER_RADIUS) & (high > _MIN_OUTER_RADIUS)
    peaking = np.where(is_measured[:, None], 1 / terms.sum(axis=-1), np.nan)
    sensitivity = basis[:, :1] - (terms * peaking[..., None]) @ basis[:, 1:]
    std = peaking * np.linalg.norm(sensitivity[:, :, None] @ posterior.marginal_scale, axis=(-2, -1))
    for q, name in enumerate(client.quantities):
        variables |= create_variables(
            f"{name}_peaking",
            (),
            peaking[:, q].astype(np.float32),
            std[:, q].astype(np.float32),
            description=f"{name}: value on axis over the volume average",
        )
    return variables
