"""The figure of a shot: a few frames with their points, all frames against time, and the quality flags."""

import textwrap

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from tfp_profiles.data.quantities import QUANTITY_REGISTRY, Link
from tfp_profiles.data.status import QualityFlag, Status, format_flags
from tfp_profiles.plots.panels import escape_mathtext
from tfp_profiles.plots.quantity_data import (
    COLORS,
    ChannelData,
    extract_channel_data,
    format_label,
    get_status,
    list_measured_quantities,
)

_PANEL_COUNT = 4
_ROW_HEIGHT, _FLAG_LINE_HEIGHT = 3.1, 0.22


def build_shot_figure(result: xr.Dataset) -> Figure:
    quantities = list_measured_quantities(result)
    panel_rows, flagged_rows = _select_panel_rows(result, quantities), _group_rows_by_flag(result, quantities)
    heights = [_ROW_HEIGHT * len(quantities)]
    if flagged_rows:
        heights.append(0.8 + _FLAG_LINE_HEIGHT * len(flagged_rows))
    figure = Figure((3.3 * (len(panel_rows) + 1.2), sum(heights)), layout="constrained")
    sections = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    grid = sections[0].subplots(len(quantities), len(panel_rows) + 1, squeeze=False)
    for q, panels in zip(quantities, grid, strict=True):
        channels = extract_channel_data(result, q)
        for axes, row in zip(panels, panel_rows, strict=False):
            draw_frame(axes, result, channels, q, row, f"frame {row}")
        panels[0].set_ylabel(format_axis_label(QUANTITY_REGISTRY[q].symbol, result[q]))
        _draw_history(panels[-1], result, q)
    grid[0, 0].legend(fontsize="small", loc="lower center")
    if flagged_rows:
        _draw_flags(sections[1].subplots(), result, flagged_rows)
    return figure


def draw_frame(axes: Axes, result: xr.Dataset, channels: ChannelData, q: str, row: int, title: str) -> None:
    """Draws one quantity of the frame at `row`. Points are clipped to the axis limits."""
    grid, fit, half_width = (
        result["position"].values,
        result[q].values[row],
        1.96 * result[f"{q}_std"].values[row],
    )
    position, value, error = channels.position[row], channels.calibrated[row], channels.calibrated_error[row]
    is_outlier, is_rejected = channels.is_outlier[row], channels.is_rejected[row]
    reference = fit[np.isfinite(fit)]
    if not len(reference) and np.isfinite(value).any():
        reference = np.quantile(value[np.isfinite(value)], [0.1, 0.85])
    if len(reference) and np.any(reference):
        low, high = 1.35 * min(reference.min(), 0), 1.35 * max(reference.max(), 0)
        margin = 0.01 * (high - low)
        axes.set_ylim(low - 4 * margin, high + margin)
        value, error = value.clip(low - 3 * margin, high), error.clip(0, high - low)
    is_inlier = ~is_outlier & ~is_rejected
    axes.errorbar(
        position[is_inlier],
        value[is_inlier],
        error[is_inlier],
        fmt=".",
        color="0.25",
        ecolor="0.8",
        ms=4,
        lw=0.7,
        label="calibrated" if channels.correction_name else "measured",
    )
    axes.plot(position[is_outlier], value[is_outlier], "x", color="tab:orange", ms=5, label="outlier")
    if channels.is_rejected.any():
        axes.plot(
            position[is_rejected],
            value[is_rejected],
            "s",
            color="tab:purple",
            ms=4,
            mfc="none",
            label="rejected channel",
        )
    axes.fill_between(
        grid,
        fit - half_width,
        fit + half_width,
        color=COLORS[q],
        alpha=0.25,
        lw=0,
        label="95% interval",
        zorder=3,
    )
    axes.plot(grid, fit, color=COLORS[q], lw=1.2, label="fit", zorder=4)
    (status, flags), time = get_status(result, q), result["time"].values[row]
    title += f", t = {time:.5g}" if np.isfinite(time) else ""
    axes.set_title(f"{title}: {Status(status[row]).name.lower()}", fontsize="medium", pad=14)
    if flags[row]:
        causes, box = (
            textwrap.fill(format_flags(flags[row]), 32),
            {"fc": "white", "ec": "darkred", "alpha": 0.85},
        )
        axes.text(0.03, 0.96, causes, transform=axes.transAxes, va="top", color="darkred", bbox=box, zorder=5)
    axes.set_xlabel(format_axis_label(result["position"].attrs["coordinate"], result["position"]))


def format_axis_label(name: str, variable: xr.DataArray) -> str:
    return escape_mathtext(format_label(name, variable))


def _select_panel_rows(result: xr.Dataset, quantities: list[str]) -> np.ndarray:
    """Returns evenly spaced frames among those with the most fits. One is flagged, if any frame is."""
    status = np.array([get_status(result, q)[0] for q in quantities])
    fit_count = np.sum(status <= Status.NOVEL, axis=0)
    candidates = np.flatnonzero(fit_count == fit_count.max())
    rows = candidates[((np.arange(_PANEL_COUNT) + 0.5) / _PANEL_COUNT * len(candidates)).astype(int)]
    flagged = np.flatnonzero(np.isin(status, [Status.NOVEL, Status.FAILED]).any(axis=0))
    if len(flagged) and not np.isin(rows, flagged).any():
        example = flagged[len(flagged) // 2]
        rows[np.abs(rows - example).argmin()] = example
    return np.unique(rows)


def _group_rows_by_flag(result: xr.Dataset, quantities: list[str]) -> dict[str, np.ndarray]:
    """Returns the rows that have each flag, by a label that names the flag and the quantities."""
    flags, groups = np.array([get_status(result, q)[1] for q in quantities]), {}
    for flag in QualityFlag:
        if (is_set := flags & flag > 0).any():
            symbols = [
                QUANTITY_REGISTRY[q].symbol for q, row in zip(quantities, is_set, strict=True) if row.any()
            ]
            rows = np.flatnonzero(is_set.any(axis=0))
            groups[f"{format_flags(flag)} ({', '.join(symbols)}): {len(rows)}"] = rows
    return groups


def _get_time_axis(result: xr.Dataset) -> tuple[np.ndarray, str]:
    if np.isfinite(result["time"]).all():
        return result["time"].values, format_axis_label("time", result["time"])
    return np.arange(result.sizes["frame"]), "frame"


def _draw_flags(axes: Axes, result: xr.Dataset, flagged_rows: dict[str, np.ndarray]) -> None:
    time, label = _get_time_axis(result)
    axes.eventplot(
        [time[rows] for rows in flagged_rows.values()],
        colors="darkred",
        linelengths=0.7,
        lineoffsets=range(len(flagged_rows)),
    )
    axes.update_datalim([(time.min(), 0), (time.max(), 0)])
    axes.autoscale_view()
    axes.set_yticks(range(len(flagged_rows)), list(flagged_rows))
    axes.set(xlabel=label, ylim=(len(flagged_rows) - 0.5, -0.5))
    axes.set_title("Flagged frames, by cause", fontsize="medium")


def _draw_history(axes: Axes, result: xr.Dataset, q: str) -> None:
    time, label = _get_time_axis(result)
    order, quantity = np.argsort(time, kind="stable"), QUANTITY_REGISTRY[q]
    style = {"cmap": "magma"} if quantity.link is Link.LOG else {"cmap": "coolwarm", "norm": CenteredNorm()}
    mesh = axes.pcolormesh(result["position"], time[order], result[q].values[order], rasterized=True, **style)
    axes.figure.colorbar(mesh, ax=axes, label=format_axis_label(quantity.symbol, result[q]))
    axes.set(
        xlabel=format_axis_label(result["position"].attrs["coordinate"], result["position"]), ylabel=label
    )
