"""Validation of a command's paths, before any slow work."""

import os
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from tfp_profiles.errors import ProfileError


def validate_inputs(arguments: Sequence[str]) -> list[Path]:
    if not arguments:
        raise flags.Error("give a file to read")
    for name in arguments:
        if not os.path.exists(name):
            raise ProfileError(f"{name}: there is no such file. Check the path.")
    return [Path(name) for name in arguments]


def reject_arguments(arguments: Sequence[str]) -> None:
    if arguments:
        raise flags.Error(f'"{arguments[0]}" is not a flag')


def validate_output(
    name: str,
    protected: Sequence[str | Path] = (),
    is_directory: bool | None = False,
    kind: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Returns `name` as a writable path.

    Args:
        protected: paths that the command reads or also writes. A pattern or a directory of GEQDSK files counts
            as the files that it names.
        is_directory: whether the output is a directory to which files are added; None if its format decides.
        kind: "figure" or "archive", to refuse an existing file that is not ours unless `overwrite` is set.
    """
    from tfp_profiles.formats import output_protection
    from tfp_profiles.formats.readers.equilibrium import list_equilibrium_paths

    path = Path(name)
    output_protection.validate_not_an_input(
        path, [*protected, *list_equilibrium_paths(protected)], bool(is_directory)
    )
    if path.exists() and is_directory not in (None, path.is_dir()):
        raise ProfileError(f"{path}: is {'not ' if is_directory else ''}a directory. Give another name.")
    if kind:
        output_protection.validate_replacement(path, kind, overwrite)
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not (is_directory and path.exists()) and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ProfileError(f"{path}: cannot write in {nearest}. Give another path.")
    return path
