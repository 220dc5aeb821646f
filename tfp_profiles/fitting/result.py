"""Assembles the result of a fit as an xarray Dataset."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.pipeline import BatchResult
from tfp_profiles.fitting.quality.frame_quality import create_frame_status_variables, create_quality_variables
from tfp_profiles.fitting.variables import Variables, create_variables
from tfp_profiles.saved_model.manifest import Manifest
from tfp_profiles.version import __version__

FORMAT_VERSION = 2
_ION_AXES = {"frame": "ion_frame", "channel": "ion_channel"}


def build_dataset(
    frames: Frames,
    grid: np.ndarray,
    fits: Sequence[BatchResult],
    ion_fits: Sequence[BatchResult],
    manifests: Sequence[Manifest],
    options: FitOptions,
) -> xr.Dataset:
    """`fits` are those of the quantities of `frames`, and `ion_fits` those of `frames.ions`."""
    first, rows = fits[0], fits[0].measurement_rows
    position_attributes = {"units": frames.units["position"], "coordinate": frames.coordinate}
    variables = collect_variables(fits) | _create_input_variables(frames, fits)
    variables["channel_position"] = xr.Variable(
        ("frame", "channel"), frames.position[rows], position_attributes
    )
    coordinates = {
        "position": ("point", grid, position_attributes),
        "time": (
            "frame",
            _get_times(frames)[rows] if first.time is None else first.time,
            {"units": frames.units["time"]},
        ),
        "shot": ("frame", np.zeros(len(rows), int) if frames.shot is None else frames.shot[rows]),
    }
    if (ions := frames.ions) is not None:
        measurements, ion_rows = _create_input_variables(ions, ion_fits), ion_fits[0].measurement_rows
        measurements["ion_channel_position"] = xr.Variable(
            ("frame", "channel"), ions.position[ion_rows], position_attributes
        )
        for fit in ion_fits:
            variables |= _add_prefix(fit, fit.profile_variables) | create_quality_variables(
                fit.quality, fit.quantities
            )
            measurements |= _add_prefix(fit, fit.measurement_variables)
        variables |= {
            name: xr.Variable([_ION_AXES[str(axis)] for axis in v.dims], v.data, v.attrs)
            for name, v in measurements.items()
        }
        coordinates["ion_time"] = ("ion_frame", _get_times(ions)[ion_rows], {"units": ions.units["time"]})
    attributes = {
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "model": ", ".join(f"{manifest.coordinate} {manifest.identity}" for manifest in manifests),
        "options": options.to_json(),
    }
    return xr.Dataset(variables, coordinates, attributes)


def collect_variables(fits: Sequence[BatchResult]) -> Variables:
    """Returns the variables of models that share their frames. The status is that of Te and ne, if fitted."""
    first = fits[0]
    judged = fits[:1] if first.quantities == ELECTRON_QUANTITIES else fits
    variables = create_frame_status_variables([fit.quality for fit in judged])
    for fit in fits:
        own = fit.profile_variables | fit.measurement_variables
        variables |= (own if fit is first else _add_prefix(fit, own)) | create_quality_variables(
            fit.quality, fit.quantities
        )
    return variables


def _add_prefix(fit: BatchResult, variables: Variables) -> Variables:
    """Starts every name with the fit's quantity, so that `extrapolated`, for one, does not collide."""
    (name,) = fit.quantities
    return {key if key.startswith(name) else f"{name}_{key}": variable for key, variable in variables.items()}


def _create_input_variables(frames: Frames, fits: Sequence[BatchResult]) -> Variables:
    variables: Variables = {}
    for fit in fits:
        for name in fit.quantities:
            for suffix, field in ("_measured", name), ("_measured_error", QUANTITY_REGISTRY[name].error_name):
                value = getattr(frames, field)[fit.measurement_rows]
                variables |= create_variables(
                    name + suffix, ("channel",), value, unit=frames.units[name], description=f"input {field}"
                )
    return variables


def _get_times(frames: Frames) -> np.ndarray:
    return np.full(len(frames), np.nan) if frames.time is None else frames.time
