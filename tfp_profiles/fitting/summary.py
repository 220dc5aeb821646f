"""The summary of a fit, accumulated over its chunks."""

from collections import Counter, defaultdict

import numpy as np
import xarray as xr

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, ION_QUANTITIES, QUANTITY_REGISTRY
from tfp_profiles.data.status import FLAG_DESCRIPTIONS, QualityFlag, Status
from tfp_profiles.fitting.calibration.shot_calibration import ChannelStatus

_MAX_LISTED_CHANNELS = 12
_DESCRIPTION_BY_CHANNEL_STATUS = {
    ChannelStatus.SUSPECT: "large gain error, recalibrated",
    ChannelStatus.REJECTED: "cannot be calibrated, excluded",
}
# The counts by status already state these causes.
_SELF_EXPLANATORY_FLAGS = QualityFlag.NO_PLASMA | QualityFlag.TOO_FEW_POINTS


class Summary:
    """
    Attributes:
        example: the first shot with a fitted frame, or else the last chunk's first shot.
    """

    example: xr.Dataset

    def __init__(self) -> None:
        # By the prefix of the variables: "" for the frame, and "ti_" and so on for each ion quantity.
        self._status_counts = defaultdict(
            lambda: np.zeros(len(Status), int), {"": np.zeros(len(Status), int)}
        )
        self._flag_counts = defaultdict[str, Counter[QualityFlag]](Counter)
        self._channel_counts = defaultdict[tuple[str, ChannelStatus], Counter[int]](Counter)
        self._channel_frame_counts, self._pedestal_counts = Counter[str](), Counter[str]()

    def add(self, result: xr.Dataset) -> xr.Dataset:
        """Accumulates one chunk, and returns it unchanged."""
        status, shot = result["status"].values, result["shot"].values
        if not self._status_counts[""][: Status.NO_PLASMA].any():
            first = np.argmax(status < Status.NO_PLASMA)
            self.example = result.isel(frame=(shot == shot[first]) | (np.arange(len(shot)) == first))
        for prefix in ("", *(f"{name}_" for name in ION_QUANTITIES if f"{name}_status" in result)):
            self._status_counts[prefix] += np.bincount(
                result[f"{prefix}status"].values, minlength=len(Status)
            )
            flags = result[f"{prefix}quality_flags"].values
            self._flag_counts[prefix].update(
                {flag: np.count_nonzero(flags & flag.value) for flag in QualityFlag}
            )
        for name in QUANTITY_REGISTRY:
            if f"{name}_channel_status" in result:
                self._add_channels(name, result[f"{name}_channel_status"].values)
            if f"{name}_pedestal_height" in result:
                self._pedestal_counts[name] += int(
                    np.isfinite(result[f"{name}_pedestal_height"].values).sum()
                )
        return result

    def to_row(self) -> dict[str, int | str]:
        """Returns the counts of frames, and the space-separated suspect and rejected channels."""
        row: dict[str, int | str] = {"frame_count": int(self._status_counts[""].sum())}
        row |= {f"status_{status.name.lower()}": int(self._status_counts[""][status]) for status in Status}
        row |= {f"flag_{str(flag.name).lower()}": int(self._flag_counts[""][flag]) for flag in QualityFlag}
        for name in dict.fromkeys([*ELECTRON_QUANTITIES, *self._channel_frame_counts]):
            for status in _DESCRIPTION_BY_CHANNEL_STATUS:
                channels = sorted(self._channel_counts.get((name, status), ()))
                row[f"{name}_{status.name.lower()}_channels"] = " ".join(map(str, channels))
        return row

    def __str__(self) -> str:
        lines = []
        for prefix, counts in self._status_counts.items():
            parts = [f"{counts[status]:,} {status.name.lower()}" for status in Status if counts[status]]
            lines.append(f"{prefix.removesuffix('_') or f'{counts.sum():,} frames'}: {', '.join(parts)}")
            lines += [
                f"  {count:,} flagged {str(flag.name).lower()}: {FLAG_DESCRIPTIONS[flag]}"
                for flag, count in self._flag_counts[prefix].items()
                if count and flag not in _SELF_EXPLANATORY_FLAGS
            ]
        for (name, status), channel_counts in self._channel_counts.items():
            if channel_counts:
                channels = _format_channels(channel_counts, self._channel_frame_counts[name])
                lines.append(
                    f"Suspect {name} channels ({_DESCRIPTION_BY_CHANNEL_STATUS[status]}): {channels}"
                )
        for name, count in self._pedestal_counts.items():
            lines.append(f"{name} has a pedestal in {count:,} frames" if count else f"{name} has no pedestal")
        return "\n".join(lines)

    def _add_channels(self, name: str, channel_status: np.ndarray) -> None:
        self._channel_frame_counts[name] += len(channel_status)
        for status in _DESCRIPTION_BY_CHANNEL_STATUS:
            counts = np.sum(channel_status == status, axis=0)
            self._channel_counts[name, status].update(
                {int(i): int(counts[i]) for i in np.flatnonzero(counts)}
            )


def _format_channels(frame_counts: Counter[int], total: int) -> str:
    """Lists the channels with the highest counts, each with its fraction of `total` if below 1."""
    labels = [
        str(channel) if count == total else f"{channel} ({count / total:.0%} of frames)"
        for channel, count in sorted(frame_counts.most_common(_MAX_LISTED_CHANNELS))
    ]
    omitted_count = len(frame_counts) - len(labels)
    return ", ".join(labels) + (f" and {omitted_count} more" if omitted_count else "")
