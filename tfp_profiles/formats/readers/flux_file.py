"""Flux maps in flat HDF5."""

import re
from pathlib import Path

import h5py
import numpy as np

from tfp_profiles.data import units
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import hdf5
from tfp_profiles.preprocessing import toroidal_flux
from tfp_profiles.preprocessing.equilibrium import EquilibriumSlice
from tfp_profiles.preprocessing.flux_map import FluxMap

_REQUIRED = ("psi", "psi_axis", "psi_boundary", "r", "z", "time")
_FACTOR_TO_WEBER = {"wb": 1.0, "wb/rad": 2 * np.pi}


def read_flux_file(path: Path) -> list[EquilibriumSlice]:
    with h5py.File(path, "r") as file:
        hdf5.validate_sizes(file, path)
        present = {
            name: file[name] for name in (*_REQUIRED, "q", "ip") if isinstance(file.get(name), h5py.Dataset)
        }
        if missing := [
            name for name in _REQUIRED if name not in present or present[name].dtype.kind not in "fiu"
        ]:
            raise ProfileError(
                f"is not a flux map: it has no {', '.join(missing)}. Give one with {', '.join(_REQUIRED)}."
            )
        data = {
            name: np.array(hdf5.read_values(dataset), float, ndmin=1) for name, dataset in present.items()
        }
        for name, unit in (("r", "m"), ("z", "m"), ("time", "s")):
            data[name] *= units.get_conversion_factor(
                hdf5.get_text_attribute(file[name], "units") or unit, unit
            )
        axes = re.findall(r"\w+", hdf5.get_text_attribute(file["psi"], "axes").lower())
        psi_factor = _FACTOR_TO_WEBER.get(hdf5.get_text_attribute(file["psi"], "units").lower(), np.nan)
    if sorted(axes) != ["r", "time", "z"] or data["psi"].ndim != 3:
        raise ProfileError(
            'does not give the order of the axes of psi. Give it an attribute like axes="time, z, r".'
        )
    psi = data["psi"].transpose([axes.index(name) for name in ("time", "r", "z")])
    q, current = data.get("q", np.empty((len(psi), 0))), data.get("ip", np.full(len(psi), np.nan))
    by_time = (data["time"], data["psi_axis"], data["psi_boundary"], current)
    if q.ndim != 2 or len(q) != len(psi) or any(array.shape != (len(psi),) for array in by_time):
        raise ProfileError(
            "time, psi_axis, psi_boundary, ip and q need one entry for each map. Export it again."
        )
    return [
        EquilibriumSlice(
            time,
            FluxMap(data["r"], data["z"], psi[index], axis, boundary),
            toroidal_flux.integrate_safety_factor(np.linspace(0, 1, q.shape[1]), q[index]),
            (psi_factor * axis, psi_factor * boundary),
            ip,
        )
        for index, (time, axis, boundary, ip) in enumerate(zip(*by_time, strict=True))
    ]
