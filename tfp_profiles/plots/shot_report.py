"""The self-contained, interactive HTML report of a shot."""

import base64
import html
import json
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from plotly.offline import get_plotlyjs

from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.data.status import FLAG_DESCRIPTIONS, QualityFlag, Status, format_flags
from tfp_profiles.plots import quantity_data
from tfp_profiles.plots.quantity_data import COLORS, extract_channel_data, get_status, get_unit, is_folded

_DERIVED_SYMBOLS = {"pe": "pe", "n_main_ion": "n_main_ion", "zeff": "Zeff", "p_total": "p_total"}
_DERIVED_COLOR = "#555555"
_PEDESTAL_PARAMETERS = ("height", "width", "position")


def render_shot_report(result: xr.Dataset) -> str:
    status, time = result["status"].values, result["time"].values
    fitted_rows, has_time = np.flatnonzero(status <= Status.NOVEL), bool(np.isfinite(time).all())
    measured = quantity_data.list_measured_quantities(result)
    derived = [q for q in _DERIVED_SYMBOLS if q in result and "assumption" not in result[q].attrs]
    flag_groups = _build_flag_groups(result, measured)
    data = {
        "captions": _format_captions(result, measured),
        "start": int(fitted_rows[len(fitted_rows) // 2]) if len(fitted_rows) else 0,
        "time": time.tolist() if has_time else None,
        "timeUnit": get_unit(result["time"]),
        "timeLabel": _format_label("time", result["time"]) if has_time else "frame",
        "jumps": np.flatnonzero(result["jump"].values).tolist() if "jump" in result else [],
        "grid": result["position"].values.tolist(),
        "positionLabel": _format_label(result["position"].attrs["coordinate"], result["position"]),
        "isFolded": bool(is_folded(result)),
        "exclusions": _list_exclusions(result),
        "quantities": [_build_quantity_data(result, q) for q in measured + derived],
    }
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "templates"), autoescape=True)
    return environment.get_template("shot_report.html").render(
        data=data,
        flag_groups=flag_groups,
        shot=result["shot"].values[0],
        about=result.attrs,
        plotly=get_plotlyjs(),
    )


def _format_captions(result: xr.Dataset, quantities: list[str]) -> list[str]:
    """Returns for each frame its status, then the causes with the quantities that they concern."""
    flags = np.array([get_status(result, q)[1] for q in quantities]).T
    captions = []
    for status, frame_flags in zip(result["status"].values, flags, strict=True):
        symbols: dict[int, list[str]] = {}
        for q, value in zip(quantities, frame_flags, strict=True):
            symbols.setdefault(value, []).append(QUANTITY_REGISTRY[q].symbol)
        causes = [f"{', '.join(names)}: {format_flags(value)}" for value, names in symbols.items() if value]
        captions.append("; ".join([Status(status).name.lower(), *causes]))
    return captions


def _build_flag_groups(result: xr.Dataset, quantities: list[str]) -> list[dict[str, Any]]:
    """Returns, for each flag that occurs, its frames and whether all their quantities have a profile."""
    status, flags = np.array([get_status(result, q) for q in quantities]).swapaxes(0, 1)
    groups = []
    for flag in QualityFlag:
        is_set = flags & flag > 0
        if len(rows := np.flatnonzero(is_set.any(axis=0))):
            has_profile = ~np.any(is_set & (status > Status.NOVEL), axis=0)
            groups.append(
                {
                    "name": format_flags(flag),
                    "description": FLAG_DESCRIPTIONS[flag],
                    "frames": list(zip(rows.tolist(), has_profile[rows].tolist(), strict=True)),
                    "is_routine": flag in (QualityFlag.NO_PLASMA, QualityFlag.TOO_FEW_POINTS),
                }
            )
    return groups


def _list_exclusions(result: xr.Dataset) -> list[str]:
    """Returns the items of the fit's own `--exclude`, which a new flag must keep."""
    exclude = json.loads(result.attrs.get("options", "{}")).get("exclude")
    return (
        []
        if exclude is None
        else [item for part in np.ravel(exclude) for item in str(part).split(",") if item]
    )


def _build_quantity_data(result: xr.Dataset, q: str) -> dict[str, Any]:
    symbol = QUANTITY_REGISTRY[q].symbol if q in QUANTITY_REGISTRY else _DERIVED_SYMBOLS[q]

    def build_series(name: str, label: str, sign: float = 1.0) -> dict[str, str] | None:
        if name not in result:
            return None
        return {
            "label": _format_label(label, result[name]),
            "value": _encode_array(sign * result[name].values),
            "std": _encode_array(result[f"{name}_std"].values),
        }

    has_pedestal = f"{q}_pedestal_height" in result and np.isfinite(result[f"{q}_pedestal_height"]).any()
    data = {
        "name": q,
        "color": COLORS.get(q, _DERIVED_COLOR),
        "profile": build_series(q, symbol),
        "gradient": build_series(f"{q}_gradient", f"{symbol} gradient"),
        "scaleLength": build_series(f"{q}_a_over_l", f"a/L of {symbol}")
        or build_series(f"{q}_log_gradient", f"1/L of {symbol}", -1),
        "pedestal": {
            parameter: build_series(f"{q}_pedestal_{parameter}", f"pedestal {parameter}")
            for parameter in _PEDESTAL_PARAMETERS * bool(has_pedestal)
        },
    }
    if f"{q}_measured" not in result:
        return data
    channels = vars(extract_channel_data(result, q))
    arrays = {name: _encode_array(array) for name, array in channels.items() if isinstance(array, np.ndarray)}
    return data | {"channels": arrays, "correctionName": channels["correction_name"]}


def _encode_array(array: np.ndarray) -> str:
    """Returns base64 of float32, which is a third of the size of JSON and preserves NaN."""
    with np.errstate(over="ignore"):
        return base64.b64encode(array.astype("<f4").tobytes()).decode()


def _format_label(name: str, variable: xr.DataArray) -> str:
    """Escapes the label, since Plotly parses tags in it and a unit comes from the user's file."""
    return html.escape(quantity_data.format_label(name, variable), quote=False)
