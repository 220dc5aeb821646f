"""What `fit`, `batch` and `watch` do with one shot: read, fit and write it according to the flags."""

import dataclasses
import glob
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from absl import flags

from tfp_profiles.batch.fit_process import limit_read_time
from tfp_profiles.batch.task import FitReport, InputSource
from tfp_profiles.cli import file_flags, fit_flags
from tfp_profiles.cli.process_setup import import_tensorflow_for_inference
from tfp_profiles.data.frames import Frames
from tfp_profiles.errors import prefix_errors
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.formats.readers import mdsplus
from tfp_profiles.saved_model.manifest import find_model_directory

_SHOT_PLACEHOLDER = "{shot}"
_PATH_OPTIONS = ("events", "interferometer", "calibration")


def define_job_flags(flag_values: flags.FlagValues) -> None:
    fit_flags.define_model_flags(flag_values)
    fit_flags.define_option_flags(flag_values)
    file_flags.define_read_flags(flag_values)
    file_flags.define_write_flags(flag_values)


@dataclasses.dataclass(frozen=True)
class FitJob:
    """Holds only the flags' values, so that it can be sent to a worker."""

    model_keywords: dict[str, Any]
    option_keywords: dict[str, Any]
    read_keywords: dict[str, Any]
    write_keywords: dict[str, Any]
    mdsplus_config: mdsplus.MdsplusConfig | None = None

    @classmethod
    def from_flags(
        cls, flag_values: flags.FlagValues, mdsplus_config: mdsplus.MdsplusConfig | None = None
    ) -> Self:
        return cls(
            fit_flags.get_model_keywords(flag_values),
            fit_flags.get_option_keywords(flag_values),
            file_flags.get_read_keywords(flag_values),
            file_flags.get_write_keywords(flag_values),
            mdsplus_config,
        )

    def __call__(self, source: InputSource, output: Path) -> FitReport:
        return self.fit_shot([source], output)

    def list_auxiliary_paths(self, sources: Sequence[InputSource] = ()) -> list[Path]:
        """Returns the files that the flags name. Those that depend on the shot need `sources`."""
        from tfp_profiles.formats.readers.equilibrium import list_equilibrium_paths

        options = filter(None, map(self.option_keywords.get, _PATH_OPTIONS))
        return [*map(Path, options), *list_equilibrium_paths(self._get_read_keywords(sources)["equilibrium"])]

    def validate_flags(self, output: Path) -> None:
        """Raises for flags that would fail on every input. `output` is an example of a result's path."""
        from tfp_profiles import formats

        FitOptions(**self.option_keywords)
        # Validates the keywords now, and would read the source only on iteration.
        formats.read_chunks(Path(), **self._get_read_keywords([]))
        formats.validate_output(output, **self.write_keywords)

    def fit_shot(self, sources: Sequence[InputSource], output: Path, plot: Path | None = None) -> FitReport:
        """`sources` are the files of one shot, or one shot number."""
        # Imported here, so that `--help` and a usage error do not wait for them.
        from tfp_profiles import formats, plots
        from tfp_profiles.cli.source import Source
        from tfp_profiles.fitting.fitter import resolve_fitter
        from tfp_profiles.fitting.summary import Summary
        from tfp_profiles.progress import track_progress

        if plot:
            plots.validate_plot_path(plot)
        with limit_read_time():
            options = FitOptions(**self.option_keywords)
            chunks = Source(self._open_sources(sources), self._get_read_keywords(sources))
        formats.validate_output(output, chunks.first, **self.write_keywords)
        if model := self.model_keywords["model"]:
            find_model_directory(model)  # Reports a wrong path before the slow import.
        import_tensorflow_for_inference()
        fitter, summary = resolve_fitter(chunks.first.coordinate, **self.model_keywords), Summary()
        with prefix_errors(f"shot {sources[0]}" if self.mdsplus_config else str(sources[0])):
            results = fitter.fit_chunks(_TimeLimitedChunks(chunks), options)
            results = track_progress(map(summary.add, results), size=lambda result: result.sizes["frame"])
            notes = formats.write_result(output, results, **self.write_keywords)
        if plot:
            plots.draw(summary.example, plot)
        lines = [str(summary), *notes, f"Wrote {output}{f' and {plot}' if plot else ''}"]
        return FitReport("\n".join(lines), summary.to_row() | {"warnings": " ".join(notes)})

    def _open_sources(self, sources: Sequence[InputSource]) -> list[Any] | dict[str, Any]:
        if self.mdsplus_config:
            return mdsplus.read_shot(self.mdsplus_config, int(str(sources[0])))
        return list(sources)

    def _get_read_keywords(self, sources: Sequence[InputSource]) -> dict[str, Any]:
        """Substitutes the name of `sources` for {shot} in each equilibrium. With no sources it drops those."""
        shot = glob.escape(Path(str(sources[0])).stem) if sources else None
        patterns = [
            pattern.replace(_SHOT_PLACEHOLDER, shot or "")
            for pattern in self.read_keywords.get("equilibrium", [])
            if shot or _SHOT_PLACEHOLDER not in pattern
        ]
        return self.read_keywords | {"equilibrium": patterns or None}


@dataclasses.dataclass(frozen=True)
class _TimeLimitedChunks:
    chunks: Iterable[Frames]

    def __iter__(self) -> Iterator[Frames]:
        with limit_read_time():
            iterator = iter(self.chunks)
        while True:
            with limit_read_time():
                frames = next(iterator, None)
            if frames is None:
                return
            yield frames
