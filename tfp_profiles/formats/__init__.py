"""File formats: `readers` and `writers`, behind `read` and `write_result`."""

from tfp_profiles.formats.conversion import convert
from tfp_profiles.formats.reading import read, read_chunks
from tfp_profiles.formats.writers.archive import write_archive
from tfp_profiles.formats.writing import validate_output, write_result

__all__ = ["convert", "read", "read_chunks", "validate_output", "write_archive", "write_result"]
