"""The attributes by which an archive or a Dataset names its machine and its ion species."""

from collections.abc import Callable
from typing import Any

from tfp_profiles.data.species import parse_species
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.options import ReadOptions


def read_metadata(get_attribute: Callable[[str], str], options: ReadOptions) -> dict[str, Any]:
    """Returns keywords of Frames. `get_attribute` returns "" for an absent attribute."""
    metadata: dict[str, Any] = {"machine": " ".join(get_attribute("machine").split())[:100] or None}
    for name in ("impurity", "main_ion"):
        if label := get_attribute(name):
            try:
                metadata[name] = parse_species(label)
            except ProfileError:
                options.warn(f'its {name} "{label[:30]}" is not a known ion. Pass --{name}.')
    return metadata
