"""Fits a shot's diagnostics, each quantity with its own model, and joins the results."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, ION_QUANTITIES
from tfp_profiles.data.shots import group_rows_by_shot
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.derived.ions import compute_ion_variables, resolve_species
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.pipeline import BatchResult, fit_batch
from tfp_profiles.fitting.result import build_dataset
from tfp_profiles.preprocessing.exclusion import apply_exclusions
from tfp_profiles.preprocessing.result_metadata import attach_metadata
from tfp_profiles.saved_model.client import ModelClient

ClientResolver = Callable[[str, tuple[str, ...]], ModelClient]
"""Returns the model for a coordinate and quantities."""


def join_diagnostics(diagnostics: Sequence[Frames]) -> Frames:
    """Returns the electron frames of one shot, with its ion frames as `ions`."""
    split = [frames.split_diagnostics() for frames in diagnostics]
    electrons, ions = ([pair[index] for pair in split if pair[index] is not None] for index in (0, 1))
    if len(diagnostics) == 1:
        return diagnostics[0]
    if len(electrons) != 1 or len(ions) != 1:
        raise ProfileError(
            f"there are {len(electrons)} Frames with Te or ne and {len(ions)} with ion quantities. Give one of "
            "each, or pass all sources to one call of `read`, which joins the systems of a diagnostic."
        )
    assert electrons[0] is not None and ions[0] is not None
    shared_units = {name: electrons[0].units[name] for name in ("position", "time")}
    return electrons[0].replace(ions=ions[0].to_units(shared_units))


def group_quantities(frames: Frames) -> list[tuple[str, ...]]:
    """Returns the quantities of each model that `frames` need, without those of `frames.ions`."""
    electrons = [ELECTRON_QUANTITIES] if ELECTRON_QUANTITIES[0] in frames.quantities else []
    return electrons + [(name,) for name in frames.quantities if name in ION_QUANTITIES]


def fit_diagnostics(
    resolve_client: ClientResolver,
    frames: Frames,
    grid: np.ndarray,
    options: FitOptions,
    rng: np.random.Generator,
) -> xr.Dataset:
    """Returns the result of a batch of whole shots, on the frames of the diagnostic that holds the others."""
    ion_source = frames if frames.ions is None else frames.ions
    species = resolve_species(
        options, ion_source.main_ion or frames.main_ion, ion_source.impurity or frames.impurity
    )
    included, clients = apply_exclusions(frames, options.exclusions), []

    def fit_quantities(
        source: Frames, options: FitOptions, times: np.ndarray | None = None
    ) -> list[BatchResult]:
        results = []
        for quantities in group_quantities(source):
            clients.append(client := resolve_client(source.coordinate, quantities))
            selected = source if source.quantities == quantities else source.select_quantities(quantities)
            results.append(fit_batch(client, selected, grid, options, rng, times))
        return results

    fits, ion_fits = fit_quantities(included, options), []
    if included.ions is not None:
        ions, times = _match_times(included, included.ions, fits[0].time)
        ion_options = dataclasses.replace(
            options, times=None, smooth_time=options.smooth_time or options.times is not None
        )
        ion_fits = fit_quantities(ions, ion_options, None if options.pools_frames else times)
    result = build_dataset(frames, grid, fits, ion_fits, [client.manifest for client in clients], options)
    if ion_variables := compute_ion_variables(result, options, *species):
        result = result.assign(ion_variables)
    return attach_metadata(result, frames)


def _match_times(
    electrons: Frames, ions: Frames, result_times: np.ndarray | None
) -> tuple[Frames, np.ndarray]:
    """Returns the ion frames and the times of the result. Frames with no times are paired in order."""
    if ions.coordinate != electrons.coordinate:
        raise ProfileError(
            f"Te and ne are on {electrons.coordinate}, but {ions.quantities[0]} is on {ions.coordinate}. "
            "Map both with --equilibrium and --coordinate, or fit one with --quantities."
        )
    if max(len(group_rows_by_shot(frames)) for frames in (electrons, ions)) > 1:
        raise ProfileError(
            "ion measurements on their own times are for one shot, but there are several. Fit each by itself."
        )
    has_times = [frames.time is not None and np.isfinite(frames.time).any() for frames in (electrons, ions)]
    if all(has_times):
        assert electrons.time is not None
        return ions, electrons.time if result_times is None else result_times
    if len(ions) != len(electrons) or result_times is not None:
        raise ProfileError(
            f"the {'ion' if has_times[0] else 'electron'} measurements have no times, so {len(ions):,} ion frames "
            f"cannot be matched with {len(electrons):,} electron frames. Add the times to the file."
        )
    index = np.arange(len(ions), dtype=float)
    return ions.replace(time=index), index
