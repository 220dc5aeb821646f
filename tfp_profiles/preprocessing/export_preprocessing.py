"""Makes a result safe for codes that take every number at face value."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
import xarray as xr

from tfp_profiles.data import units
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, QUANTITY_REGISTRY, Link
from tfp_profiles.data.species import Species, parse_species
from tfp_profiles.data.status import QualityFlag, Status
from tfp_profiles.errors import ProfileError
from tfp_profiles.preprocessing import input_checks
from tfp_profiles.preprocessing.export_grid import ExportGrid

_UNITS = {name: QUANTITY_REGISTRY[name].unit for name in ("te", "ne", "ti", "omega_tor", "n_impurity")}
_UNITS |= {"n_main_ion": "m^-3", "zeff": "1", "p_total": "Pa"}
# The measured quantities behind each derived one, beside Te and ne.
_DEPENDENCIES = {"n_main_ion": ("n_impurity",), "zeff": ("n_impurity",), "p_total": ("ti", "n_impurity")}
_CORE_EXTENT = 0.9
_MAX_RELATIVE_STD = 0.5
_MAX_EXTRAPOLATED_FRACTION = 0.25
_UNCERTAIN = "a standard deviation over half the value in the core"


@dataclasses.dataclass(frozen=True)
class ExportProfile:
    """One quantity, in eV, m^-3, rad/s or Pa.

    Attributes:
        value, std, gradient: [frame, point].
        is_present: [frame], whether it was fitted.
        is_flagged: [frame], whether it has any quality flag.
        faults: [frame], why a format that cannot mark it must leave it out, or "".
        assumption: the flag that it rests on, such as "zeff=2", or "".
    """

    value: np.ndarray
    std: np.ndarray
    gradient: np.ndarray
    is_present: np.ndarray
    is_flagged: np.ndarray
    faults: np.ndarray
    assumption: str
    species: Species | None


@dataclasses.dataclass(frozen=True)
class Export:
    """The fitted frames of one shot in order of time, from the axis to the boundary.

    Attributes:
        result: those frames, as they were fitted.
        time: [frame], in s.
        shot: 0 where there is none, or none that a file name can hold.
        frame_count: of the whole result.
        notes: what was left out, for the user.
    """

    result: xr.Dataset
    grid: ExportGrid
    time: np.ndarray
    profiles: dict[str, ExportProfile]
    shot: int
    frame_count: int
    notes: list[str]

    @property
    def rows(self) -> np.ndarray:
        """The frames that have any profile."""
        return np.flatnonzero(np.any([profile.is_present for profile in self.profiles.values()], axis=0))

    @property
    def assumptions(self) -> list[str]:
        return sorted(
            {x.strip() for profile in self.profiles.values() for x in profile.assumption.split(",")} - {""}
        )


def prepare_for_export(chunks: Sequence[xr.Dataset], coordinate: str) -> Export:
    all_frames = xr.concat(
        chunks, "frame", data_vars="minimal", coords="minimal", compat="override", join="exact"
    )
    if len(np.unique(all_frames["shot"])) > 1:
        raise ProfileError("this format holds one shot, but there are several. Fit them one at a time.")
    status = all_frames["status"].values
    if not (is_fitted := status <= Status.NOVEL).any():
        raise ProfileError("no frame was fitted, so there is nothing to write. Write .h5 or .csv to see why.")
    result = all_frames.isel(frame=is_fitted)
    time = _convert_time(result)
    result = result.isel(frame=np.argsort(time))
    grid = ExportGrid(result, coordinate)
    profiles = {
        name: _build_profile(result, name, grid)
        for name in _UNITS
        if name in result
        and result[name].dims == ("frame", "point")
        and np.isfinite(result[name].values).all(axis=1).any()
    }
    if not any(profile.is_present.any() for profile in profiles.values()):
        raise ProfileError(
            f"no frame has a profile that this format holds on {coordinate}. Write .h5 or .csv."
        )
    _enforce_quasineutrality(profiles)
    notes = []
    if not is_fitted.all():
        causes = count_causes([Status(code).name.lower() for code in status[~is_fitted]])
        notes.append(f"Left out {np.sum(~is_fitted)} of {len(status)} frames that were not fitted: {causes}")
    if not grid.is_known.all():
        notes.append(f"Left out {np.sum(~grid.is_known)} frames for which the equilibrium gives no rho_tor")
    if "vtor" in result and "omega_tor" not in result:
        notes.append("Left out vtor: give it against R with --equilibrium, or give omega_tor")
    if (
        extrapolated := grid.interpolate_linearly(result["extrapolated"].values).mean()
    ) > _MAX_EXTRAPOLATED_FRACTION:
        notes.append(f"{extrapolated:.0%} of the grid points lie outside the measured range")
    shot = str(result["shot"].values[0])
    return Export(
        result, grid, np.sort(time), profiles, int(shot) if shot.isdecimal() else 0, len(status), notes
    )


def count_causes(causes: Sequence[str] | np.ndarray) -> str:
    return "; ".join(f"{count} with {cause}" for cause, count in collections.Counter(causes).most_common())


def get_unit_factor(variable: xr.DataArray, unit: str) -> float:
    actual = variable.attrs.get("units", units.UNKNOWN)
    if (factor := units.find_conversion_factor(actual, unit)) is None:
        raise ProfileError(
            f'this format needs {variable.name} in {unit}, but its unit is "{actual}". '
            f"Pass --units={variable.name}=UNIT, or write .h5 or .csv."
        )
    return factor


def _enforce_quasineutrality(profiles: dict[str, ExportProfile]) -> None:
    """The main-ion density has a floor, so the impurity can have no more than the charge that is left."""
    main_ion, impurity = profiles.get("n_main_ion"), profiles.get("n_impurity")
    if main_ion and impurity and main_ion.species and impurity.species:
        limit, limit_gradient = (
            (getattr(profiles["ne"], x) - main_ion.species.charge * getattr(main_ion, x))
            / impurity.species.charge
            for x in ("value", "gradient")
        )
        is_limited = (impurity.value > 1.001 * limit) & (limit > 0)
        impurity.value[is_limited], impurity.gradient[is_limited] = (
            limit[is_limited],
            limit_gradient[is_limited],
        )


def _convert_time(result: xr.Dataset) -> np.ndarray:
    time = result["time"].values.astype(float)
    if len(time) == 1 and np.isnan(time[0]):
        return np.zeros(1)
    if not np.isfinite(time).all() or len(np.unique(time)) < len(time):
        raise ProfileError(
            "this format needs a different time for each frame. Correct the times, or write .h5."
        )
    return time * get_unit_factor(result["time"], "s")


def _build_profile(result: xr.Dataset, name: str, grid: ExportGrid) -> ExportProfile:
    variable = result[name]
    factor, attributes = get_unit_factor(variable, _UNITS[name]), variable.attrs
    is_measured = name in QUANTITY_REGISTRY and "assumption" not in attributes
    if is_measured and (message := input_checks.get_unit_warning(name, variable.values, attributes["units"])):
        raise ProfileError(message)
    value, gradient = grid.interpolate_profile(
        *(result[x].values.astype(float) * factor for x in (name, f"{name}_gradient"))
    )
    flags, is_uncertain = np.zeros(len(value), int), np.zeros(len(value), bool)
    for source in _DEPENDENCIES.get(name, (name,)):
        if source in result and not (source == "n_impurity" and "assumption" in result[source].attrs):
            flags |= _get_flags(result, source)
            is_uncertain |= _is_uncertain(result, source)
    faults = [
        " and ".join(str(flag.name).lower() for flag in QualityFlag(int(bits)) & ~QualityFlag.UNLIKE_ARCHIVE)
        or (_UNCERTAIN if uncertain else "")
        for bits, uncertain in zip(flags, is_uncertain, strict=True)
    ]
    species = None
    if "species" in attributes:
        species = dataclasses.replace(
            parse_species(attributes["species"]),
            charge=int(attributes["charge"]),
            mass_number=int(attributes["mass_number"]),
        )
    return ExportProfile(
        value,
        grid.interpolate_linearly(result[f"{name}_std"].values) * factor,
        gradient,
        np.isfinite(value).all(axis=1) & grid.is_known,
        flags != 0,
        np.array(faults),
        attributes.get("assumption", ""),
        species,
    )


def _get_flags(result: xr.Dataset, name: str) -> np.ndarray:
    """Te and ne are fitted together, and share their flags. A result of release 0.1.0 has only a status."""
    if name in ELECTRON_QUANTITIES:
        novel = (result["status"] == Status.NOVEL) * int(QualityFlag.UNLIKE_ARCHIVE)
        return result.get("quality_flags", novel).values.astype(int)
    if f"{name}_quality_flags" not in result:
        return np.zeros(result.sizes["frame"], int)
    # Where there was no fit, any value that is there was assumed.
    return np.where(result[f"{name}_status"] <= Status.NOVEL, result[f"{name}_quality_flags"], 0)


def _is_uncertain(result: xr.Dataset, name: str) -> np.ndarray:
    """A signed quantity may cross zero, so its standard deviation is compared with its largest magnitude."""
    is_core = np.abs(result["position"].values) <= _CORE_EXTENT + 1e-9
    magnitude, std = np.abs(result[name].values[:, is_core]), result[f"{name}_std"].values[:, is_core]
    if QUANTITY_REGISTRY[name].link == Link.IDENTITY:
        magnitude = magnitude.max(axis=1, keepdims=True)
    return (std > _MAX_RELATIVE_STD * magnitude).any(axis=1)
