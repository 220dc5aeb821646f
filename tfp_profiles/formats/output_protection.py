"""Decides whether an output may replace what is at its path."""

import re
from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np

from tfp_profiles.errors import ProfileError

_PROGRAM = b"tfp-profiles"
_SEARCHED_BYTES = 1 << 16
_CSV_HEADER = re.compile(rb"frame([,\t])shot\1time[^,\t]*\1status\1.*_std")
# The names of the files in each kind of output that is a directory.
_MEMBER_NAMES = {
    "imas": r"(master|core_profiles|summary|dataset_description)\.h5",
    "ufile": r"F\d+\.(TER|NER|TI2|OMG|ZF2)",
    "pfile": r"p\d+\.-?\d+(_\d+)?",
}


def validate_not_an_input(path: Path, inputs: Iterable[str | Path], keeps_contents: bool = False) -> None:
    """Raises if writing `path` would destroy one of `inputs`, under any name.

    Args:
        keeps_contents: `path` is a directory to which files are only added.
    """
    target = path.resolve()
    for other in map(Path, inputs):
        is_same = target == other.resolve() or (path.exists() and other.exists() and path.samefile(other))
        is_member = (other / "master.h5").exists() or other.name == "master.h5"
        is_member = (
            is_member and path.is_file() and target.parent in (other.resolve(), other.resolve().parent)
        )
        is_member = is_member and target.parent.joinpath("master.h5").exists() and not _is_result(path)
        if is_same or is_member or (not keeps_contents and other.resolve().is_relative_to(target)):
            raise ProfileError(
                f"{path}: this would overwrite {other}, which the command needs. Give another name."
            )


def validate_replacement(path: Path, kind: str, overwrite: bool, is_directory: bool = False) -> None:
    """Raises unless `path` is new, empty or this program's own output of this `kind`, or `overwrite` is set.

    Args:
        kind: an output format, "figure", or "archive", which holds measurements and so always needs `overwrite`.
    """
    if not path.exists():
        return
    if not (path.is_dir() if is_directory else path.is_file()):
        expected = "a directory" if is_directory else "a regular file"
        raise ProfileError(f"{path}: is not {expected}, as {kind} output is. Give another name.")
    members = list(path.iterdir()) if is_directory else []
    if others := [x.name for x in members if not (x.is_file() and re.fullmatch(_MEMBER_NAMES[kind], x.name))]:
        raise ProfileError(
            f'{path}: holds "{others[0]}", and {kind} output is a new directory. Give another name.'
        )
    if overwrite or not (members if is_directory else path.stat().st_size):
        return
    if kind in ("archive", "pfile"):
        cause = (
            "may hold measurements" if kind == "archive" else "p-files do not say which program wrote them"
        )
        raise ProfileError(f"{path}: exists, and {cause}. Give another name, or pass --overwrite.")
    if not _is_own_output(path, kind, members):
        raise ProfileError(
            f"{path}: exists, and is not {kind} output of tfp-profiles. Give another name, or pass --overwrite."
        )


def _is_own_output(path: Path, kind: str, members: list[Path]) -> bool:
    match kind:
        case "netcdf":
            return _is_result(path)
        case "imas":
            return _is_own_entry(path / "core_profiles.h5" if members else path)
        case "csv":
            return bool(_CSV_HEADER.match(_read_ends(path)))
        case "ufile":
            return all(_PROGRAM in _read_ends(member) for member in members)
    content = _read_ends(path)
    return content.startswith((b"\x89PNG", b"%PDF", b"\xff\xd8", b"<")) and _PROGRAM in content


def _is_result(path: Path) -> bool:
    try:
        with h5py.File(path, "r") as file:
            return "package_version" in file.attrs and "status" in file and "channel_position" in file
    except OSError, KeyError, RuntimeError:
        return False


def _is_own_entry(path: Path) -> bool:
    """An entry to which another program has added structures is no longer ours."""
    try:
        with h5py.File(path, "r") as file:
            node = file.get("core_profiles/0/code.name", file.get("core_profiles/code&name"))
            has_others = any(not re.fullmatch(_MEMBER_NAMES["imas"], f"{name}.h5") for name in file)
            return node is not None and np.ravel(node[()]).tolist() == [_PROGRAM] and not has_others
    except OSError, KeyError, RuntimeError:
        return False


def _read_ends(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_SEARCHED_BYTES)
        file.seek(max(len(start), path.stat().st_size - _SEARCHED_BYTES))
        return start + file.read()
