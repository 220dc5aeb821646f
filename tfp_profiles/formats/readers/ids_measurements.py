"""All the measurements in an IMAS or OMAS data entry."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from tfp_profiles.data.coordinates import NORMALIZED_COORDINATES
from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import ids, ids_channels, ids_fit_points, ids_species
from tfp_profiles.formats.readers.options import ReadOptions

_NAMES = ("thomson_scattering", "charge_exchange", "ece", "core_profiles", "dataset_description", "summary")
# Data dictionary 3, then 4.0, then 4.1.
_DESCRIPTION_PATHS = ("dataset_description/data_entry", "dataset_description", "summary")
_MAX_PERIOD_IN_SECONDS = 0.5

type _Reader = tuple[str, Callable[[ids.Tree, ReadOptions], Frames | None]]


def read_ids(source: Any, options: ReadOptions) -> dict[str, Frames]:
    """Returns the frames of each diagnostic. Only a fault of the first is an error, and others are left out."""
    if options.columns and options.is_single_source:
        raise ProfileError("IMAS fixes its own names. Leave out --columns.")
    # The units are the standard's and not stated by the file, so the user may always correct them.
    options = dataclasses.replace(options, is_single_source=True)
    tree = ids.load_tree(source, _NAMES)
    # Each diagnostic's alternative sources, in order of preference.
    diagnostics: dict[str, list[_Reader]] = {
        "electrons": [
            ("thomson_scattering", ids_channels.read_thomson),
            ("core_profiles", ids_fit_points.read_electron_points),
        ],
        "ece": [("ece", ids_channels.read_ece)],
        "ions": [
            ("charge_exchange", ids_channels.read_charge_exchange),
            ("core_profiles", ids_fit_points.read_ion_points),
        ],
    }
    found: dict[str, Frames] = {}
    for diagnostic, readers in diagnostics.items():
        try:
            for name, read in readers[:: -1 if options.coordinate in NORMALIZED_COORDINATES else 1]:
                if (frames := read(tree.get(name, {}), options)) is not None:
                    found[diagnostic] = frames
                    break
        except ProfileError as error:
            if not found:
                raise
            options.warn(f"{name} is left out: {error}")
        if diagnostic in found and len(found) == 1:
            is_flux = found[diagnostic].is_flux and not options.is_mapped
            coordinate = found[diagnostic].coordinate if is_flux else options.coordinate
            options = dataclasses.replace(options, coordinate=coordinate, is_merged=True)
    if not found:
        raise ProfileError(
            "holds no profile: no thomson_scattering, charge_exchange or ece channel has data, and core_profiles "
            "has no measured points. Give a file with one of these."
        )
    _warn_of_milliseconds(next(iter(found.values())), options)
    metadata = _read_metadata(tree, options)
    return {
        name: frames.replace(
            **{key: value for key, value in metadata.items() if getattr(frames, key) is None}
        )
        for name, frames in found.items()
    }


def _read_metadata(tree: ids.Tree, options: ReadOptions) -> dict[str, Any]:
    shots = (ids.get_first_number(tree, f"{path}/pulse") for path in _DESCRIPTION_PATHS)
    main_ion, impurities = ids_species.list_species(tree.get("core_profiles", {}))
    metadata: dict[str, Any] = {
        "shot": next((int(shot) for shot in shots if 0 < shot < 1e18), None),
        "machine": ids.get_text(tree, *(f"{path}/machine" for path in _DESCRIPTION_PATHS)) or None,
        "main_ion": main_ion,
        "impurity": impurities[0] if len(impurities) == 1 else None,
    }
    if not options.is_mapped and options.coordinate in NORMALIZED_COORDINATES:
        from tfp_profiles.formats.readers import ids_equilibrium  # Loads SciPy.

        metadata["flux_surfaces"] = ids_equilibrium.read_flux_surfaces(tree.get("core_profiles", {}), options)
    return metadata


def _warn_of_milliseconds(frames: Frames, options: ReadOptions) -> None:
    times = np.unique(frames.time[np.isfinite(frames.time)]) if frames.time is not None else np.empty(0)
    is_slow = len(times) > 1 and np.diff(times).min() > _MAX_PERIOD_IN_SECONDS and times[-1] > 100
    if is_slow and "time" not in options.units:
        options.warn(
            f"its times run from {times[0]:g} to {times[-1]:g} s. If they are ms, pass --units=time=ms."
        )
