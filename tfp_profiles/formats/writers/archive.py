"""Writes Frames as an HDF5 archive."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfp_profiles.data.frames import CHANNEL_FIELDS, FRAME_FIELDS, Frames
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.archive import FORMAT_VERSION
from tfp_profiles.preprocessing import systems

if TYPE_CHECKING:
    import xarray as xr


def write_archive(path: str | Path, chunks: Iterable[Frames]) -> None:
    """Writes frames one chunk after another, in the first chunk's units."""
    from tfp_profiles.formats.writers import netcdf

    netcdf.write_netcdf(path, map(ArchiveSchema().build_dataset, chunks))


class ArchiveSchema:
    """What all chunks of one archive must share, learned from those seen so far."""

    def __init__(self) -> None:
        self._first: Frames | None = None
        self._units: dict[str, str] = {}
        self._metadata: dict[str, str] = {}
        self._by_channel: dict[str, list[Any]] = {name: [] for name in CHANNEL_FIELDS}

    def build_dataset(self, frames: Frames) -> xr.Dataset:
        import xarray as xr

        frames = self._conform(frames)
        metadata = {
            name: str(x) for name in ("machine", "impurity", "main_ion") if (x := getattr(frames, name))
        }
        for name, value in metadata.items():
            if self._metadata.setdefault(name, value) != value and name != "machine":
                raise ProfileError(
                    f"{name} is {value} here but {self._metadata[name]} before. Write separate archives."
                )
        dataset = xr.Dataset(attrs={"format_version": FORMAT_VERSION} | metadata)
        fields_by_dims = {
            ("frame", "channel"): frames.point_fields,
            ("frame",): FRAME_FIELDS,
            ("channel",): CHANNEL_FIELDS,
        }
        for dims, fields in fields_by_dims.items():
            for name in fields:
                if (array := getattr(frames, name)) is not None:
                    unit = frames.units.get("position" if name == "z" else name.removesuffix("_error"))
                    dataset[name] = (dims, array, {"units": unit} if unit else {})
        dataset["position"].attrs["coordinate"] = frames.coordinate
        for name, array in vars(frames.truth).items() if frames.truth else ():
            dataset[f"true_{name}"] = (("frame", "true_point"), array.astype(np.float32))
        return dataset

    def _conform(self, frames: Frames) -> Frames:
        first = self._first = frames[:1] if self._first is None else self._first
        frames = systems.convert_to_shared_units(frames, self._units, first.coordinate)
        for name in ("shot", "campaign", "system", "truth"):
            actual, expected = _describe_type(getattr(frames, name)), _describe_type(getattr(first, name))
            if actual != expected:
                raise ProfileError(
                    f"{name} is {actual} here but {expected} before. "
                    "Write separate archives: `train` takes several."
                )
        z = np.zeros(frames.channel_count) if frames.z is None else frames.z.round(9)
        by_channel = {
            "z": [str(x + 0.0) for x in z],
            "system": [] if frames.system is None else frames.system.tolist(),
        }
        for name, values in by_channel.items():
            known = self._by_channel[name]
            if values[: len(known)] != known[: len(values)]:
                raise ProfileError(
                    f"its channels differ in {name} from those before, and an archive holds one {name} for "
                    "each channel. Write separate archives: `train` takes several."
                )
            known += values[len(known) :]
        # An absent z means zero, but would read back as NaN in channels that only this chunk has.
        return frames.replace(z=z) if frames.z is None and first.z is not None else frames


def _describe_type(field: Any) -> str:
    if not isinstance(field, np.ndarray):
        return "absent" if field is None else "present"
    return "text" if field.dtype.kind in "OSU" else "a number"
