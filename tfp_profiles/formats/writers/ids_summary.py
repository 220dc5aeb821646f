"""The IMAS structures that name the shot and hold the pedestal's parameters."""

from typing import Any

import numpy as np

from tfp_profiles.preprocessing.export_grid import convert_positions
from tfp_profiles.preprocessing.export_preprocessing import Export, get_unit_factor
from tfp_profiles.version import __version__

_NODES = {"te": ("t_e", "eV"), "ne": ("n_e", "m^-3"), "pe": ("pressure_electron", "Pa")}
_UNSET = -9e40


def build_summaries(factory: Any, export: Export, rows: np.ndarray) -> list[Any]:
    """Returns `summary` and, before data dictionary 4.1, `dataset_description`."""
    summary = factory.summary()
    summary.ids_properties.homogeneous_time, summary.time = 1, export.time[rows]
    summary.code.name, summary.code.version = "tfp-profiles", __version__
    for name, (node_name, unit) in _NODES.items():
        if (
            f"{name}_pedestal_width" in export.result
            and np.isfinite(export.result[f"{name}_pedestal_width"]).any()
        ):
            node = summary.pedestal_fits.mtanh[node_name]
            for parameter, (value, std) in _convert_pedestal(export, name, unit).items():
                if hasattr(node, parameter) and np.isfinite(value[rows]).any():
                    node[parameter].value = np.nan_to_num(value[rows], nan=_UNSET)
                    node[parameter].value_error_upper = np.nan_to_num(std[rows], nan=_UNSET)
    structures, description = [summary], summary
    if not hasattr(summary, "pulse"):
        structures.append(description := factory.dataset_description())
        description.ids_properties.homogeneous_time = 2
        description = getattr(description, "data_entry", description)
    if 0 < export.shot < 2**31:
        description.pulse = export.shot
    description.machine = str(export.result.attrs.get("machine", ""))
    return structures


def _convert_pedestal(export: Export, name: str, unit: str) -> dict[str, np.ndarray]:
    """Returns [value or standard deviation, frame] by node. IMAS has lengths in psi_n."""
    result = export.result

    def get_parameter(suffix: str) -> np.ndarray:
        variables = (f"{name}_{suffix}", f"{name}_{suffix}_std")
        return np.array(
            [result[x].values if x in result else np.full(len(export.time), np.nan) for x in variables], float
        )

    position, width = get_parameter("pedestal_position"), get_parameter("pedestal_width")
    edges = position[0][:, None] + width[0][:, None] * [-0.5, 0, 0.5]
    inner, middle, outer = convert_positions(result, edges, "psi_n").T
    stretch, factor = (outer - inner) / width[0], get_unit_factor(result[f"{name}_pedestal_height"], unit)
    return {
        "pedestal_height": get_parameter("pedestal_height") * factor,
        "pedestal_width": width * stretch,
        "pedestal_position": np.array([middle, position[1] * stretch]),
        "offset": get_parameter("pedestal_offset") * factor,
        "d_dpsi_norm": get_parameter("pedestal_core_slope") * factor / stretch,
        "separatrix": get_parameter("separatrix") * factor,
    }
