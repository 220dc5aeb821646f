"""The entry points of a fit: loads models, and streams frames through the pipeline."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.data.shots import batch_whole_shots
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.diagnostics import (
    ClientResolver,
    fit_diagnostics,
    group_quantities,
    join_diagnostics,
)
from tfp_profiles.fitting.grid import build_default_grid, parse_grid
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.pipeline import fit_batch, is_single_call
from tfp_profiles.fitting.result import collect_variables
from tfp_profiles.fitting.validation import validate_options_for_input
from tfp_profiles.preprocessing.exclusion import apply_exclusions
from tfp_profiles.saved_model.client import ModelClient
from tfp_profiles.saved_model.manifest import Manifest, find_model_directory, get_bundled_model_directory
from tfp_profiles.saved_model.runner import Arrays, Runner

DEFAULT_MODEL_NAME = "profiles"


class Fitter:
    """A loaded model, as returned by `load` and `connect`.

    Args:
        resolve_other: gives the models for the quantities that this one does not fit. By default, the bundled ones.
    """

    def __init__(self, runner: Runner, resolve_other: ClientResolver | None = None) -> None:
        self.runner, self.manifest, self.client = runner, runner.manifest, ModelClient(runner)
        self._resolve_other = resolve_other or _resolve_bundled_client

    def fit(self, frames: Frames | Sequence[Frames], **options: Any) -> xr.Dataset:
        """Fits every frame, or the diagnostics of one shot. The keywords are the fields of FitOptions."""
        frames = frames if isinstance(frames, Frames) else join_diagnostics(frames)
        results = list(self.fit_chunks([frames], FitOptions.from_keywords(options)))
        if len(results) == 1:
            return results[0]
        return xr.concat(
            results, "frame", data_vars="minimal", coords="minimal", compat="override", join="exact"
        )

    def fit_chunks(self, chunks: Iterable[Frames], options: FitOptions) -> Iterator[xr.Dataset]:
        """Yields a result for each batch of frames, all on one grid. Iterates over `chunks` more than once."""
        grid = build_default_grid(chunks) if options.grid is None else parse_grid(options.grid)
        validate_options_for_input(chunks, options, len(grid))
        rng = np.random.default_rng(options.seed)
        for frames in self._iterate_batches(chunks, options):
            self._validate_quantities(frames)
            yield fit_diagnostics(self._resolve_client, frames, grid, options, rng)

    def fit_on_frame_grids(self, frames: Frames, grid: np.ndarray, options: FitOptions) -> Arrays:
        """Returns the variables of this model's quantities as arrays, for a [frame, point] grid."""
        validate_options_for_input([frames], options, grid.shape[1])
        frames = apply_exclusions(frames, options.exclusions).select_quantities(self.client.quantities)
        rng, start, parts = np.random.default_rng(options.seed), 0, []
        for batch in self._iterate_batches([frames], options):
            fit = fit_batch(self.client, batch, grid[start : start + len(batch)], options, rng)
            parts.append(collect_variables([fit]))
            start += len(batch)
        return {name: np.concatenate([part[name].values for part in parts]) for name in parts[0]}

    def _resolve_client(self, coordinate: str, quantities: tuple[str, ...]) -> ModelClient:
        return (
            self.client
            if quantities == self.client.quantities
            else self._resolve_other(coordinate, quantities)
        )

    def _validate_quantities(self, frames: Frames) -> None:
        """A trained model that would fit nothing is a mistake. A bundled one only stands for all of them."""
        groups = group_quantities(frames) + ([] if frames.ions is None else group_quantities(frames.ions))
        if self.manifest.units and self.client.quantities not in groups:
            raise ProfileError(
                f"the model fits {' and '.join(self.client.quantities)}, but the frames hold "
                f"{', '.join(name for group in groups for name in group)}. Omit --model, or give another."
            )

    def _iterate_batches(self, chunks: Iterable[Frames], options: FitOptions) -> Iterator[Frames]:
        is_empty = True
        for frames in chunks if is_single_call(self.client, options) else batch_whole_shots(chunks):
            if len(frames) and frames.channel_count:
                is_empty = False
                yield frames
        if is_empty:
            raise ProfileError("there are no frames to fit. Check the file or the selection.")


def load(model: str | Path) -> Fitter:
    """Loads a version directory, or the newest version below a directory."""
    model_directory = find_model_directory(model)
    # Imported after the path is validated, since it imports TensorFlow.
    from tfp_profiles.saved_model.local_runner import LocalRunner

    return Fitter(LocalRunner(model_directory))


def connect(server: str, model_name: str = DEFAULT_MODEL_NAME) -> Fitter:
    """Uses the model that TF Serving, or `tfp-profiles serve`, has at HOST:PORT."""
    from tfp_profiles.serving.client import RemoteRunner

    return Fitter(RemoteRunner(server, model_name), _create_remote_resolver(server, model_name))


def resolve_fitter(
    coordinate: str,
    model: str | Path | None = None,
    server: str | None = None,
    model_name: str = DEFAULT_MODEL_NAME,
    quantities: tuple[str, ...] = ELECTRON_QUANTITIES,
) -> Fitter:
    """Returns the server's model, the model at the path `model`, or the bundled one for the other arguments."""
    if server and model:
        raise ProfileError(f"both model ({model}) and server ({server}) were given. Give one.")
    if server:
        resolve_client = _create_remote_resolver(server, model_name)
        return Fitter(resolve_client(coordinate, quantities).runner, resolve_client)
    model_directory = (
        find_model_directory(model) if model else get_bundled_model_directory(coordinate, quantities)
    )
    return _load_cached(model_directory.resolve(), Manifest.read(model_directory).to_json())


def fit(
    frames: Frames | Sequence[Frames],
    *,
    model: str | Path | None = None,
    server: str | None = None,
    model_name: str = DEFAULT_MODEL_NAME,
    **options: Any,
) -> xr.Dataset:
    """Fits every frame, with bundled models by default. The other keywords are the fields of FitOptions.

    Args:
        frames: as `read` returns them, or a list of one shot's electron and ion Frames.
    """
    FitOptions.from_keywords(options)  # Validated before the model loads, which takes seconds.
    frames = frames if isinstance(frames, Frames) else join_diagnostics(frames)
    fitter = resolve_fitter(frames.coordinate, model, server, model_name, group_quantities(frames)[0])
    return fitter.fit(frames, **options)


@functools.lru_cache(maxsize=16)
def _load_cached(model_directory: Path, manifest_json: str) -> Fitter:
    """`manifest_json` is part of the cache key, so that a replaced model is loaded again."""
    return load(model_directory)


def _resolve_bundled_client(coordinate: str, quantities: tuple[str, ...]) -> ModelClient:
    return resolve_fitter(coordinate, quantities=quantities).client


def _create_remote_resolver(server: str, model_name: str) -> ClientResolver:
    from tfp_profiles.serving.client import connect_runner

    @functools.cache
    def resolve_client(coordinate: str, quantities: tuple[str, ...]) -> ModelClient:
        return ModelClient(connect_runner(server, model_name, coordinate, quantities))

    return resolve_client
