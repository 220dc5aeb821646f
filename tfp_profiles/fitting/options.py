"""The options of a fit. Each is declared once, for the Python keyword and for the flag."""

# `_declare_option` returns a `dataclasses.field`, not a mutable default.
# ruff: noqa: RUF009

import dataclasses
import difflib
import json
import numbers
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tfp_profiles.data import limits
from tfp_profiles.errors import ProfileError
from tfp_profiles.fitting.grid import parse_grid
from tfp_profiles.preprocessing.exclusion import Exclusion, parse_exclusions

if TYPE_CHECKING:
    import xarray as xr

    from tfp_profiles.fitting.earlier_result import EarlierBiases
    from tfp_profiles.formats.readers.auxiliary_tables import Table


def _declare_option(
    default: Any, flag_type: type, description: str, bounds: tuple[float, float] | None = None
) -> Any:
    """`flag_type` is the type of the flag's value, and `bounds` the inclusive range of a number."""
    metadata = {"flag_type": flag_type, "description": description, "bounds": bounds}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class FitOptions:
    """Validated on construction, without a model. Times and lengths are in the frames' units.

    In Python, START,STOP and START,STOP,COUNT are tuples, `grid` and `times` may be lists or arrays, and a
    text file may be replaced by an array of its rows.
    """

    grid: ArrayLike | None = _declare_option(None, str, "START,STOP,COUNT of the output positions.")
    channel_gains: bool = _declare_option(True, bool, "Calibrate the channels against each other.")
    calibration: str | os.PathLike[str] | xr.Dataset | None = _declare_option(
        None, str, "An earlier result for the same channels, whose gains and offsets are the starting point."
    )
    smooth_time: bool = _declare_option(False, bool, "Smooth the profiles in time. Jumps stay sharp.")
    times: ArrayLike | None = _declare_option(
        None, str, "START,STOP,COUNT of the times at which to give smoothed profiles."
    )
    pool: ArrayLike | None = _declare_option(
        None, str, "START,STOP of a time window whose frames give one profile."
    )
    events: ArrayLike | os.PathLike[str] | None = _declare_option(
        None, str, "A text file of ELM or sawtooth times, for --phase."
    )
    phase: ArrayLike | None = _declare_option(
        None, str, "START,STOP of the part of the cycle to pool, between 0 and 1."
    )
    exclude: str | int | Sequence[str | int] | None = _declare_option(
        None,
        list,
        "Comma-separated points to exclude: channels counted from 0 (19 or 3-7), system:NAME, "
        "time:START:STOP. A prefix such as te: or ti: limits an item to one quantity.",
    )
    smoothing: float = _declare_option(
        1.0, float, "Above 1 for smoother profiles, below 1 for more detail.", (1e-4, 1e4)
    )
    interferometer: ArrayLike | os.PathLike[str] | None = _declare_option(
        None, str, "A text file of time and line integral in m^-2 along the same chord, for absolute density."
    )
    interferometer_error: float = _declare_option(0.02, float, "The interferometer's relative error.", (0, 1))
    derived: bool = _declare_option(
        False, bool, "Add pressure, eta_e, a/L, peaking factors and the pedestal."
    )
    minor_radius: float | None = _declare_option(
        None, float, "In the unit of position, for a/L and peaking factors.", (1e-3, 1e5)
    )
    ti_over_te: float | None = _declare_option(
        None, float, "The assumed ratio of Ti to Te, where Ti is not measured.", (0.01, 100)
    )
    zeff: float | None = _declare_option(
        None, float, "The assumed effective charge, where no impurity density is measured.", (1, 100)
    )
    main_ion: str | None = _declare_option(None, str, "The main ion species. Default: the file's, or D.")
    impurity: str | None = _declare_option(None, str, "The impurity species. Default: the file's, or C.")
    samples: int = _declare_option(
        0, int, "The number of profiles to sample from each frame's posterior.", (0, limits.MAX_SAMPLES)
    )
    seed: int = _declare_option(0, int, "The random seed of the samples.", (0, 2**63))

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _validate_field(field, getattr(self, field.name))
        if self.minor_radius is not None and not self.derived:
            raise ProfileError("minor_radius is used only by the derived quantities. Add --derived.")
        if self.calibration is not None and not self.channel_gains:
            raise ProfileError(
                "calibration gives channel gains, which --nochannel_gains turns off. Give one."
            )
        if self.grid is not None:
            parse_grid(self.grid)
        if (self.events is None) != (self.phase is None):
            raise ProfileError(
                "events and phase require each other. Give both, as in --events=elms.txt --phase=0.7,1."
            )
        if self.pools_frames and (self.smooth_time or self.times is not None):
            raise ProfileError("pool and events cannot be combined with smooth_time or times. Give one.")
        if self.phase is not None and not 0 <= self.phase_range[0] < self.phase_range[1] <= 1:
            raise ProfileError(f"phase is {self.phase!r}. Give START,STOP between 0 and 1.")
        for name in (
            "requested_times",
            "pool_window",
            "event_table",
            "exclusions",
            "line_integrals",
            "earlier_biases",
        ):
            getattr(self, name)  # Parses the option now, so that an error precedes the fit.

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        known_names = [field.name for field in dataclasses.fields(cls)]
        for name in keywords.keys() - known_names:
            suggestions = difflib.get_close_matches(name, known_names, 1) or known_names
            raise ProfileError(f'"{name}" is not an option of a fit. Use {", ".join(suggestions)}.')
        return cls(**keywords)

    def to_json(self) -> str:
        def serialize_value(value: Any) -> Any:
            return os.fspath(value) if isinstance(value, os.PathLike) else np.asarray(value).tolist()

        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if self.calibration is not None and not isinstance(self.calibration, str | os.PathLike):
            values["calibration"] = "xarray.Dataset"
        return json.dumps(values, default=serialize_value)

    @property
    def pools_frames(self) -> bool:
        return self.pool is not None or self.events is not None

    @property
    def resamples_frames(self) -> bool:
        """Whether the result's frames differ from the input's."""
        return self.pools_frames or self.times is not None

    @property
    def combines_frames(self) -> bool:
        """Whether the coefficients of different frames are averaged."""
        return self.smooth_time or self.resamples_frames

    @property
    def needs_posterior(self) -> bool:
        """Whether the fit needs more than one call of `serving_default`."""
        is_shot_wise = self.channel_gains or self.combines_frames or self.interferometer is not None
        return is_shot_wise or self.derived or self.samples > 0 or self.smoothing != 1

    @cached_property
    def requested_times(self) -> np.ndarray | None:
        return None if self.times is None else parse_grid(self.times, "times")

    @cached_property
    def pool_window(self) -> tuple[float, float] | None:
        return None if self.pool is None else _parse_range("pool", self.pool)

    @cached_property
    def phase_range(self) -> tuple[float, float]:
        return _parse_range("phase", self.phase)

    @cached_property
    def event_table(self) -> Table | None:
        return _read_table(self.events, "events", ("time",))

    @cached_property
    def line_integrals(self) -> Table | None:
        return _read_table(self.interferometer, "interferometer", ("time", "line integral"))

    @cached_property
    def earlier_biases(self) -> dict[str, EarlierBiases]:
        if self.calibration is None:
            return {}
        # Imported here: `--help` imports this module, and xarray takes a second to import.
        from tfp_profiles.fitting.earlier_result import read_earlier_biases

        return read_earlier_biases(self.calibration)

    @cached_property
    def exclusions(self) -> list[Exclusion]:
        return parse_exclusions(self.exclude)


def _validate_field(field: dataclasses.Field, value: Any) -> None:
    flag_type, bounds = field.metadata["flag_type"], field.metadata["bounds"]
    if flag_type is bool and not isinstance(value, bool | np.bool_):
        raise ProfileError(f"{field.name} is {value!r}. Give True or False.")
    if bounds is None or (value is None and field.default is None):
        return
    number_type, noun = (numbers.Integral, "an integer") if flag_type is int else (numbers.Real, "a number")
    if isinstance(value, bool) or not isinstance(value, number_type) or not bounds[0] <= value <= bounds[1]:
        raise ProfileError(f"{field.name} is {value!r}. Give {noun} from {bounds[0]:,} to {bounds[1]:,}.")


def _parse_range(name: str, value: Any) -> tuple[float, float]:
    try:
        start, stop = map(float, value.split(",") if isinstance(value, str) else value)
    except TypeError, ValueError:
        start = stop = np.nan
    if not start <= stop:
        raise ProfileError(f"{name} is {value!r}. Give START,STOP, with the smaller first.")
    return start, stop


def _read_table(source: Any, option: str, columns: tuple[str, ...]) -> Table | None:
    if source is None:
        return None
    # Imported here: `--help` imports this module, and the readers take a second to import.
    from tfp_profiles.formats.readers.auxiliary_tables import Table

    return Table.read(source, option, columns)
