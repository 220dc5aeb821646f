"""Gathers files of measurements into one archive."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfp_profiles.errors import log_warning, prefix_errors
from tfp_profiles.formats import output_protection
from tfp_profiles.formats.readers.column_names import format_labels
from tfp_profiles.formats.readers.equilibrium import list_equilibrium_paths
from tfp_profiles.formats.reading import Reader
from tfp_profiles.formats.writers.archive import ArchiveSchema

if TYPE_CHECKING:
    import xarray as xr


def convert(
    paths: Sequence[str | Path], output: str | Path, overwrite: bool = False, **options: Any
) -> list[str]:
    """Writes the files' frames to one archive, in the first file's units, and returns notes for the user.

    Files that give no shot number are numbered -1, -2 and so on, which no real shot has.
    """
    from tfp_profiles.formats.writers import netcdf

    output_protection.validate_not_an_input(
        Path(output), [*paths, *list_equilibrium_paths(options.get("equilibrium"))]
    )
    output_protection.validate_replacement(Path(output), "archive", overwrite)
    reader, schema = Reader(**options), ArchiveSchema()
    synthetic_shot_ids: dict[tuple[int, int], int] = {}
    unread_columns: dict[str, None] = {}

    def build_datasets() -> Iterator[xr.Dataset]:
        for index, path in enumerate(paths):
            for frames in reader.read_chunks(path, is_single_source=len(paths) == 1, keeps_chords=True):
                if frames.ions is not None:
                    names = ",".join(frames.ions.quantities)
                    log_warning(
                        path, f"left out {names}, on other channels. Convert them with --quantities={names}."
                    )
                unread_columns.update(dict.fromkeys(frames.unread_columns))
                shot = np.full(len(frames), -1) if frames.shot is None else frames.shot
                if shot.dtype.kind in "iu":
                    # The negative numbers of an earlier conversion are assigned anew, so that they stay distinct.
                    shot = np.array(
                        [
                            n
                            if n >= 0
                            else synthetic_shot_ids.setdefault((index, n), -1 - len(synthetic_shot_ids))
                            for n in shot.tolist()
                        ]
                    )
                with prefix_errors(path):
                    yield schema.build_dataset(
                        frames.replace(shot=shot, truth=None if paths[1:] else frames.truth)
                    )

    netcdf.write_netcdf(output, build_datasets())
    return [f"Columns that were not read: {format_labels(list(unread_columns))}"] if unread_columns else []
