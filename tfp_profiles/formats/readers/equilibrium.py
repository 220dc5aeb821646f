"""Finds the files of an equilibrium, and picks the reader for each."""

import glob
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.formats.readers import detection, ids

if TYPE_CHECKING:
    from tfp_profiles.preprocessing.equilibrium import Equilibrium

_GEQDSK_PATTERNS = ("g*", "*.geq", "*.geqdsk", "*.eqdsk")


def read_equilibrium(source: Any) -> Equilibrium:
    """`source` is a path, a pattern, a directory of GEQDSK files, a list of these, an ODS or an IDS."""
    # These load SciPy.
    from tfp_profiles.formats.readers import flux_file, geqdsk, ids_equilibrium
    from tfp_profiles.preprocessing.equilibrium import Equilibrium

    if ids.is_ids_object(source):
        with prefix_errors(name := "the equilibrium"):
            return Equilibrium.from_slices(name, ids_equilibrium.read_ids_slices(source))
    readers = {
        detection.FileFormat.IDS: ids_equilibrium.read_ids_slices,
        detection.FileFormat.HDF5: flux_file.read_flux_file,
    }
    paths, slices = list_equilibrium_paths(source), []
    for path in paths:
        with detection.open_input(path) as readable:
            read = readers.get(detection.detect_format(readable))
            found = read(readable) if read else [geqdsk.read_geqdsk(readable)]
            if len(paths) + len(found) > 2 and not np.isfinite([item.time for item in found]).all():
                raise ProfileError("does not give its time. Name GEQDSK files like g123456.01500, in ms.")
        slices += found
    with prefix_errors(name := str(source if isinstance(source, str | os.PathLike) else source[0])):
        if not slices:
            raise ProfileError("holds no flux map. Check the export that wrote it.")
        return Equilibrium.from_slices(name, slices)


def list_equilibrium_paths(source: Any) -> list[Path]:
    if source is None or ids.is_ids_object(source):
        return []
    names = [source] if isinstance(source, str | os.PathLike) else source
    return [path for name in names for path in _expand_path(Path(name))]


def _expand_path(path: Path) -> list[Path]:
    if path.is_dir() and not (path / "master.h5").exists():
        matches = {item for pattern in _GEQDSK_PATTERNS for item in path.glob(pattern, case_sensitive=False)}
        return sorted(item for item in matches if item.is_file()) or [path]
    return [path] if path.exists() else [Path(name) for name in sorted(glob.glob(str(path)))] or [path]
