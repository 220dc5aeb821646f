"""GEQDSK files."""

import re
import warnings
from pathlib import Path

import numpy as np
from freeqdsk import geqdsk

from tfp_profiles.errors import ProfileError
from tfp_profiles.preprocessing import toroidal_flux
from tfp_profiles.preprocessing.equilibrium import EquilibriumSlice
from tfp_profiles.preprocessing.flux_map import FluxMap

# g<shot>.<ms>, then perhaps _<microseconds>, then perhaps any suffix.
_NAME = re.compile(r"(?<![a-z])g\d+\.(\d{4,6})(?!\d)(?:[_.](\d{1,3})(?![a-z\d]))?", re.IGNORECASE)
_HEADER_TIMES = (
    re.compile(
        r"(?<![a-z])t(?:ime)? *[=~:] *(-?\d*\.?\d+(?:e[-+]?\d+)?)\.? *(m?)(?:s|(?![a-z]))", re.IGNORECASE
    ),
    re.compile(r"(\d+\.?\d*) ?(m?)s(?:ec)?\b", re.IGNORECASE),
)


def read_geqdsk(path: Path) -> EquilibriumSlice:
    with path.open(encoding="utf-8-sig", errors="replace") as file, warnings.catch_warnings(action="ignore"):
        header = file.readline(200)
        size = header.split()[-2:]
        if len(size) < 2 or not all(re.fullmatch(r"[0-9]{1,12}", count) for count in size):
            raise ProfileError(
                "is not an equilibrium. Give GEQDSK files, an IMAS equilibrium or an HDF5 flux map."
            )
        if int(size[0]) * int(size[1]) > path.stat().st_size:
            raise ProfileError(
                f"claims a {size[0]} x {size[1]} grid, more than the file holds. Copy it again."
            )
        file.seek(0)
        data = geqdsk.read(file)
    psi, q = np.array(data.psi, float), np.array(data.qpsi, float)
    outline = np.array([data.rbdry, data.zbdry], float) if data.nbdry else None
    return EquilibriumSlice(
        _parse_time(path.name, header),
        FluxMap(
            data.r_grid[:, 0],
            data.z_grid[0],
            psi,
            data.simagx,
            data.sibdry,
            (data.rmagx, data.zmagx),
            outline,
        ),
        toroidal_flux.integrate_safety_factor(np.linspace(0, 1, len(q)), q),
        # The format's flux is per radian.
        (2 * np.pi * data.simagx, 2 * np.pi * data.sibdry),
        data.cpasma or np.nan,
    )


def _parse_time(name: str, header: str) -> float:
    """Returns the time in s, or NaN. Tools that rewrite a file often keep its old header, so the name decides."""
    if match := _NAME.search(name):
        return float(f"{match[1]}.{match[2] or 0}") / 1000
    for pattern in _HEADER_TIMES:
        if match := pattern.search(header):
            return float(match[1]) / (1000 if match[2] else 1)
    return np.nan
