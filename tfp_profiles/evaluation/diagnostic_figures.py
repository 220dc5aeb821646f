"""Figures of a model's fits, residuals and noise."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.evaluation.drift import DriftAccumulator
from tfp_profiles.evaluation.evaluator import Evaluator
from tfp_profiles.evaluation.inference import infer_diagnostics
from tfp_profiles.fitting.fitter import Fitter
from tfp_profiles.plots.panels import create_panels, escape_mathtext
from tfp_profiles.plots.quantity_data import COLORS, extract_channel_data
from tfp_profiles.plots.shot import draw_frame, format_axis_label
from tfp_profiles.saved_model.client import FrameDiagnostics


def plot_fits(frames: Mapping[str, Frames], fitter: Fitter) -> Figure:
    figure, grid = create_panels(len(fitter.client.quantities), len(frames))
    for column, (name, frame) in zip(grid.T, frames.items(), strict=True):
        result, noise = fitter.fit(frame, channel_gains=False), infer_diagnostics(frame, fitter)
        position = np.abs(frame.position[0]) if frame.is_flux else frame.position[0]
        half_widths = (noise.noise_scale * stats.t.ppf(0.975, noise.noise_df))[0]
        for axes, q, predicted, half_width in zip(
            column, fitter.client.quantities, noise.predicted[0], half_widths, strict=True
        ):
            draw_frame(axes, result, extract_channel_data(result, q), q, 0, escape_mathtext(name))
            order = [channel for channel in np.argsort(position) if frame.usable(q)[0, channel]]
            center = predicted[order]
            low, high = center - half_width[order], center + half_width[order]
            axes.fill_between(position[order], low, high, color="0.9", zorder=0, label="95% of the noise")
            axes.set_ylabel(format_axis_label(QUANTITY_REGISTRY[q].symbol, result[q]))
    grid[0, 0].legend(fontsize="small")
    return figure


def plot_calibration(evaluator: Evaluator) -> Figure:
    figure, ((residuals, quantiles, coverage),) = create_panels(1, 3)
    nominal = np.linspace(0, 1, 41)
    for q in evaluator.quantities:
        ratio, quantile = np.concatenate(evaluator.residuals[q]), np.concatenate(evaluator.quantiles[q])
        if len(quantile):
            style = {"color": COLORS[q], "label": QUANTITY_REGISTRY[q].symbol}
            residuals.hist(ratio.clip(-1, 1), np.linspace(-1, 1, 81), histtype="step", log=True, **style)
            quantiles.hist(quantile, nominal[::2], histtype="step", density=True, **style)
            coverage.plot(
                nominal, [np.mean(np.abs(quantile - 0.5) <= level / 2) for level in nominal], **style
            )
    coverage.plot([0, 1], [0, 1], "k:", label="calibrated")
    coverage.legend()
    residuals.set(xlabel=evaluator.residual_name, ylabel="points")
    quantiles.set(xlabel="predictive CDF", ylabel="density (uniform if calibrated)")
    coverage.set(xlabel="nominal coverage", ylabel="empirical coverage")
    return figure


def plot_channel_residuals(drift: DriftAccumulator) -> Figure:
    figure, (row,) = create_panels(1, len(drift.quantities))
    for axes, q in zip(row, drift.quantities, strict=True):
        table = drift.compute_channel_residuals(q)
        image = axes.imshow(table, aspect="auto", cmap="RdBu_r", vmin=-0.3, vmax=0.3, interpolation="nearest")
        ticks = np.arange(0, len(table), -(-len(table) // 10))
        axes.set_yticks(ticks, [escape_mathtext(name) for name in table.index[ticks]])
        axes.set(xlabel="channel", title=QUANTITY_REGISTRY[q].symbol)
    figure.colorbar(image, label="mean relative residual")
    return figure


def plot_noise(frames: Frames, fit: FrameDiagnostics) -> Figure:
    figure, grid = create_panels(len(frames.quantities), 4)
    for index, (row, q) in enumerate(zip(grid, frames.quantities, strict=True)):
        value, is_valid = fit.predicted[:, index], frames.usable(q)
        sizes = {
            "scale / |value|": fit.noise_scale[:, index] / np.abs(value),
            "degrees of freedom": fit.noise_df[:, index],
        }
        pairs = [
            (x, y)
            for y in sizes.items()
            for x in ((frames.coordinate, frames.position), (QUANTITY_REGISTRY[q].symbol, value))
        ]
        for axes, ((x_name, x), (y_name, y)) in zip(row, pairs, strict=True):
            axes.plot(x[is_valid], y[is_valid], ".", ms=1, alpha=0.2, color=COLORS[q])
            axes.set(xlabel=x_name, ylabel=y_name, yscale="log" if np.isfinite(value).any() else "linear")
    return figure
