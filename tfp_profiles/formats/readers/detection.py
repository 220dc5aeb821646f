"""Tells formats apart by their content, since their names vary from lab to lab."""

import contextlib
import enum
import errno
import gzip
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import h5py

from tfp_profiles.errors import ProfileError, prefix_errors
from tfp_profiles.formats.readers import ids, size_limits


class FileFormat(enum.Enum):
    IDS = enum.auto()
    HDF5 = enum.auto()
    NETCDF3 = enum.auto()
    WORKBOOK = enum.auto()
    NPZ = enum.auto()
    MATLAB = enum.auto()
    TEXT = enum.auto()


_FORMAT_BY_SIGNATURE = {
    b"MATLAB ": FileFormat.MATLAB,
    b"CDF\x01": FileFormat.NETCDF3,
    b"CDF\x02": FileFormat.NETCDF3,
    b"\xd0\xcf\x11\xe0": FileFormat.WORKBOOK,
}


def detect_format(path: Path) -> FileFormat:
    if path.is_dir():
        return FileFormat.IDS
    if not path.is_file():
        raise ProfileError("there is no such file. Check the path.")
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise ProfileError("is empty. Check the export that wrote it.")
    for signature, file_format in _FORMAT_BY_SIGNATURE.items():
        if start.startswith(signature) and b"\0" in start:
            return file_format
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as container:
            names = container.namelist()
        if all(name.endswith(".npy") for name in names):
            return FileFormat.NPZ
        if {"[Content_Types].xml", "content.xml"} & set(names):
            return FileFormat.WORKBOOK
        raise ProfileError("is a zip file, but neither a workbook nor .npz. Extract it.")
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as hdf5:
            return FileFormat.IDS if ids.is_ids_file(hdf5) else FileFormat.HDF5
    if b"\0" in start:
        raise ProfileError(
            "is neither UTF-8 text, HDF5, netCDF, a workbook, .npz nor .mat. If it is a table, save it as CSV in "
            "UTF-8. Pickles are never opened."
        )
    return (
        FileFormat.IDS if start.decode("utf-8-sig", "replace").lstrip().startswith("{") else FileFormat.TEXT
    )


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


@contextlib.contextmanager
def open_input(path: Path) -> Iterator[Path]:
    """Yields `path`, or a decompressed copy of a gzip file. Every failure inside becomes a ProfileError.

    A corrupt file makes HDF5, xarray and the other parsers raise nearly any built-in exception. Exhausted memory
    or disk space is no fault of the file, and passes unchanged.
    """
    try:
        with prefix_errors(path), _decompress(path) as readable:
            yield readable
    except ProfileError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        if isinstance(error, PermissionError):
            raise ProfileError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from None
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise ProfileError(
            f"{path}: cannot be read ({reason}). It is corrupt or was cut short: copy or export it again."
        ) from None


@contextlib.contextmanager
def _decompress(path: Path) -> Iterator[Path]:
    is_compressed = False
    if path.is_file():
        with path.open("rb") as file:
            is_compressed = file.read(2) == b"\x1f\x8b"
    if not is_compressed:
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory) / (path.stem if path.suffix.lower() == ".gz" else path.name)
        with gzip.open(path) as source, copy.open("wb") as target:
            while block := source.read(1 << 24):
                size_limits.validate_decompressed_size(target.tell() + len(block))
                target.write(block)
        yield copy
