"""Channels, systems and time ranges that a user excludes from the fit."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError

_NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ITEM_PATTERN = re.compile(
    rf"(?:(?P<quantity>{'|'.join(QUANTITY_REGISTRY)}):)?"
    r"(?:(?:channel:)?(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?"
    rf"|system:(?P<system>.+)|time:(?P<start>{_NUMBER_PATTERN}):(?P<stop>{_NUMBER_PATTERN}))"
)


@dataclasses.dataclass(frozen=True)
class Exclusion:
    """One item of `--exclude`. Ranges include both ends."""

    quantity: str | None
    channels: tuple[int, int] | None = None
    system: str | None = None
    times: tuple[float, float] | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := _ITEM_PATTERN.fullmatch(text.strip()):
            quantity = match["quantity"]
            if match["system"]:
                return cls(quantity, system=match["system"])
            if match["start"] and (start := float(match["start"])) <= (stop := float(match["stop"])):
                return cls(quantity, times=(start, stop))
            if match["first"] and (first := int(match["first"])) <= (last := int(match["last"] or first)):
                return cls(quantity, channels=(first, last))
        raise ProfileError(
            f'cannot exclude "{text}". Give channels counted from 0 (19 or 3-7), system:NAME or '
            "time:START:STOP, with a prefix such as te: for one quantity."
        )

    def selects_ions(self, ions: Frames) -> bool:
        """Returns whether it is for this second diagnostic. With no quantity, channels are the first one's."""
        if self.quantity:
            return self.quantity in ions.quantities
        return bool(self.times) or (
            self.system is not None and ions.system is not None and self.system in ions.system.astype(str)
        )

    def apply(self, frames: Frames) -> Frames:
        if self.quantity not in (None, *frames.quantities):
            raise ProfileError(
                f"cannot exclude {self.quantity} points, since the frames hold none. Remove that item."
            )
        names, mask = [self.quantity] if self.quantity else frames.quantities, self.get_mask(frames)
        return frames.replace(**{name: np.where(mask, np.nan, getattr(frames, name)) for name in names})

    def get_mask(self, frames: Frames) -> np.ndarray:
        """Returns which points are excluded. It broadcasts to [frame, channel]."""
        if self.channels:
            if self.channels[1] >= frames.channel_count:
                raise ProfileError(
                    f"cannot exclude channel {self.channels[1]}. Give one from 0 to {frames.channel_count - 1}."
                )
            return _is_in_range(np.arange(frames.channel_count), *self.channels)
        if self.times:
            if frames.time is None:
                raise ProfileError(
                    "cannot exclude a range of time, since the frames have no times. Add them."
                )
            return _is_in_range(frames.time, *self.times)[:, None]
        names = np.array([] if frames.system is None else frames.system).astype(str)
        if self.system not in names.tolist():
            known_names = ", ".join(np.unique(names)) or "none"
            raise ProfileError(
                f'cannot exclude system "{self.system}". The systems named in the file are: {known_names}.'
            )
        return names == self.system


def parse_exclusions(items: Any) -> list[Exclusion]:
    """Parses comma-separated text, a channel index, or an iterable of either."""
    if items is None:
        return []
    item_list = items if isinstance(items, Iterable) and not isinstance(items, str) else [items]
    return [Exclusion.parse(text) for item in item_list for text in str(item).split(",") if text]


def apply_exclusions(frames: Frames, exclusions: list[Exclusion]) -> Frames:
    """Returns the frames with NaN at every excluded point."""
    for exclusion in exclusions:
        if frames.ions is not None and exclusion.selects_ions(frames.ions):
            frames = frames.replace(ions=exclusion.apply(frames.ions))
            if exclusion.quantity or not exclusion.times:
                continue
        frames = exclusion.apply(frames)
    return frames


def _is_in_range(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values >= low) & (values <= high)
