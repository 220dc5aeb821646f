"""The result variables of the plasma edge: pedestal, separatrix values and scrape-off-layer decay length."""

import numpy as np

from tfp_profiles.fitting.derived.edge_points import EdgePoints, select_edge_points
from tfp_profiles.fitting.derived.pedestal import PedestalStatus, fit_pedestals
from tfp_profiles.fitting.derived.quantities import get_separatrix_position
from tfp_profiles.fitting.derived.scrape_off_layer import fit_decay_lengths
from tfp_profiles.fitting.profiles import FittedProfiles
from tfp_profiles.fitting.variables import Variables, create_enum_variable, create_variables, divide_units


def create_edge_variables(profiles: FittedProfiles) -> Variables:
    """Returns [frame] variables in the frames' coordinate and units."""
    frames, points = profiles.frames, select_edge_points(profiles)
    separatrix = get_separatrix_position(frames, profiles.fit_input.options.minor_radius)
    pedestals = fit_pedestals(points, separatrix or 0.0, profiles.resampled.effective_frame_count)
    parameters = pedestals.parameters
    # One width outside its position, the step has fallen to 2% of its height.
    pedestal_end = parameters["position"][0] + parameters["width"][0]
    estimates = {f"pedestal_{name}": pair for name, pair in parameters.items() if name != "separatrix"}
    estimates["sol_decay_length"] = fit_decay_lengths(points, np.fmax(pedestal_end, separatrix or np.nan))
    if separatrix:
        is_found = pedestals.status == PedestalStatus.FOUND
        value, std = np.where(
            is_found, parameters["separatrix"], _evaluate_profiles(profiles, points, separatrix)
        )
        is_measured = _is_between_points(points, separatrix) | is_found
        estimates["separatrix"] = np.where(is_measured, value, np.nan), np.where(is_measured, std, np.nan)

    variables: Variables = {}
    length_unit = frames.units["position"]
    for index, (name, unit) in enumerate(points.units.items()):
        variables[f"{name}_pedestal_status"] = create_enum_variable(
            (), pedestals.status[:, index], PedestalStatus
        )
        descriptions = {
            "pedestal_height": (unit, "height of the mtanh, offset included"),
            "pedestal_width": (length_unit, "full width of the mtanh"),
            "pedestal_position": (length_unit, "center of the mtanh"),
            "pedestal_offset": (unit, "level of the mtanh outside the step"),
            "pedestal_core_slope": (divide_units(unit, length_unit), "gradient of the mtanh inside the step"),
            "separatrix": (unit, "value at the separatrix"),
            "sol_decay_length": (length_unit, "e-folding length in the scrape-off layer"),
        }
        for suffix, (value, std) in estimates.items():
            variables |= create_variables(
                f"{name}_{suffix}",
                (),
                value[:, index].astype(np.float32),
                std[:, index].astype(np.float32),
                unit=descriptions[suffix][0],
                description=f"{name}: {descriptions[suffix][1]}",
                coordinate=frames.coordinate,
            )
    return variables


def _evaluate_profiles(
    profiles: FittedProfiles, points: EdgePoints, x: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the smooth fit of each [frame, curve] at `x`, and its standard deviation with mapping errors."""
    posterior, rows = profiles.posterior, np.arange(len(points.x))
    position, jacobian = profiles.fit_input.conversion.convert_grid(np.full((len(rows), 1), x))
    design = profiles.fit_input.client.compute_design(posterior.span, position)
    nearest = np.abs(points.x - x).argmin(axis=1)
    mean = np.nan_to_num(posterior.mean)
    # Relative to the nearest point, whose value is known in each curve's unit.
    log_ratio = np.matvec(mean, design.value[:, 0] - points.basis[rows, nearest]) @ points.exponents.T
    value = points.peak * points.profile[rows, :, nearest] * np.exp(log_ratio)
    noise = points.exponents @ np.vecmat(design.value, np.nan_to_num(posterior.scale))
    calibration = np.vecmat(design.value, posterior.calibration_scale)
    log_slope = np.matvec(mean, design.slope[:, 0] * jacobian) @ points.exponents.T
    mapping = log_slope[..., None] * points.position_scale[rows, None, nearest]
    variance = np.vecdot(noise, noise) + np.vecdot(calibration, calibration) @ points.exponents.T
    return value, value * np.sqrt(variance + np.vecdot(mapping, mapping))


def _is_between_points(points: EdgePoints, x: float) -> np.ndarray:
    """Returns which [frame, curve] has valid points on both sides of `x`."""
    is_valid, is_inside = points.inverse_noise > 0, points.x[:, None] <= x
    return (is_valid & is_inside).any(axis=2) & (is_valid & (points.x[:, None] >= x)).any(axis=2)
