"""mkgp's Gaussian process with a Gibbs kernel. Its noise is Gaussian, so outliers are removed first."""

import contextlib
import dataclasses
import functools
import io

import numpy as np
from mkgp.core import kernels
from mkgp.core.routines import GaussianProcess

from baselines.methods import framewise, spline
from tfp_profiles.data.frames import Frames


@dataclasses.dataclass(frozen=True)
class Settings:
    """The kernel, whose length dips at the edge, and the filter.

    Attributes:
        length: correlation length in the core, as a fraction of the range.
        edge_factor: factor on `length` at the edge.
        amplitude: the kernel's standard deviation.
        is_log: whether the process is for log f or for f.
        edge_position, edge_width: of the length minimum, relative to the distance from the core to the last point.
        floor: relative error added in quadrature to the reported one.
        rejection_threshold: points further than this many errors from a robust spline are removed.
        iteration_count: of mkgp's own search for the kernel's parameters on each frame.
    """

    length: float = 0.3
    edge_factor: float = 0.4
    amplitude: float = 0.5
    is_log: bool = True
    edge_position: float = 0.85
    edge_width: float = 0.15
    floor: float = 0.05
    rejection_threshold: float = 3.0
    iteration_count: int = 0


CHOICES = {
    "is_log": (False, True),
    "length": (0.09, 0.13, 0.2, 0.3, 0.45, 0.7, 1.0),
    "edge_factor": (0.08, 0.15, 0.25, 0.4, 0.65, 0.95),
    "amplitude": (0.15, 0.3, 0.5, 1.0, 2.0, 4.0),
    "edge_position": (0.7, 0.78, 0.85, 0.92, 1.0),
    "edge_width": (0.05, 0.1, 0.15, 0.25, 0.4),
    "floor": (0.01, 0.02, 0.035, 0.05, 0.08),
    "rejection_threshold": (2.0, 3.0, 4.5),
    "iteration_count": (0, 10),
}


def fit(frames: Frames, grid: np.ndarray, settings: Settings | None = None) -> dict[str, np.ndarray]:
    return framewise.fit_quantities(frames, grid, functools.partial(_fit_points, settings or Settings()))


def _fit_points(
    settings: Settings, points: framewise.ScaledObservations, grid: np.ndarray
) -> framewise.Curve:
    spline_fit = spline.fit_points(spline.Settings(), points, points.x)[""]
    error = np.hypot(points.error, settings.floor * spline_fit)
    keep = np.abs(points.value - spline_fit) <= settings.rejection_threshold * error
    if settings.is_log:
        keep &= (points.value > 0) & (error < spline_fit)
    if keep.sum() < framewise.MIN_POINT_COUNT:
        return {}
    value = points.value
    if settings.is_log:
        value, error = np.log(np.where(keep, value, 1)), error / spline_fit

    # The length has one minimum, so each side of a two-sided chord gets a fit of its own.
    ends = [1 - points.center] if points.center != 0.5 else [0.0, 1.0]
    fits = [_run_regression(settings, points, keep, value, error, end, grid) for end in ends]
    mean, std, slope, slope_std = np.where(grid < 0.5, fits[0], fits[-1])
    if settings.is_log:
        return framewise.convert_log_curve(mean, slope, (std**2, np.zeros_like(std), slope_std**2))
    return {"": mean, "_std": std, "_gradient": slope, "_gradient_std": slope_std}


def _run_regression(
    settings: Settings,
    points: framewise.ScaledObservations,
    keep: np.ndarray,
    value: np.ndarray,
    error: np.ndarray,
    end: float,
    grid: np.ndarray,
) -> np.ndarray:
    """Returns [mean, std, slope, slope std] on the grid, with the minimum length towards `end`."""
    distance, depth = end - points.center, 1 - settings.edge_factor
    warping = kernels.IG_WarpingFunction(
        settings.length,
        depth * settings.length,
        settings.edge_width * abs(distance),
        points.center + settings.edge_position * distance,
        0.99,
    )
    process = GaussianProcess()
    process.set_kernel(kernels.Gibbs_Kernel(settings.amplitude, wfunc=warping))
    axis = {"dxdata": np.zeros(1), "dydata": np.zeros(1), "dyerr": np.full(1, 1e-3)} if points.is_flux else {}
    process.set_raw_data(xdata=points.x[keep], ydata=value[keep], yerr=error[keep], **axis)
    process.set_conditioner(condnum=1e-12)  # By default it merges close points, and inflates their errors.
    if settings.iteration_count:
        process.set_search_parameters(1e-2, "adam", [1e-2, 0.4, 0.8], maxiter=settings.iteration_count)
    else:
        process.set_search_parameters("None")
    with contextlib.redirect_stdout(io.StringIO()):
        process.GPRFit(grid.copy(), hsgp_flag=False)
    return np.array(process.get_gp_results(noise_flag=False))
