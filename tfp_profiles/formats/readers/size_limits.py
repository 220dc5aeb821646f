"""Rejects sizes that a file declares but cannot hold, before anything is allocated."""

from pathlib import Path

from tfp_profiles.errors import ProfileError

POINTS_PER_CHUNK = 100_000
MAX_DECOMPRESSED_BYTES = 1_000_000_000
_MIN_SIZE_LIMIT = 50_000_000
# Twice what gzip reaches on a constant array.
_MAX_COMPRESSION_RATIO = 2_000


def validate_declared_size(byte_count: int, path: str | Path, dataset_name: str) -> None:
    if byte_count > max(_MIN_SIZE_LIMIT, _MAX_COMPRESSION_RATIO * Path(path).stat().st_size):
        raise ProfileError(
            f"{dataset_name} claims {byte_count:,} bytes, far more than the file holds. Export it again."
        )


def validate_decompressed_size(byte_count: int) -> None:
    if byte_count > MAX_DECOMPRESSED_BYTES:
        raise ProfileError(
            f"decompresses to more than {MAX_DECOMPRESSED_BYTES:,} bytes. Give it uncompressed, as HDF5 or in parts."
        )
