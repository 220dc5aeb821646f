"""From files to Frames: reads each source, then maps, joins and aligns."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tfp_profiles.data.coordinates import COORDINATES, NORMALIZED_COORDINATES
from tfp_profiles.data.frames import Frames, concatenate_frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError, log_warning, prefix_errors
from tfp_profiles.formats.readers import ids
from tfp_profiles.formats.readers.equilibrium import read_equilibrium
from tfp_profiles.formats.readers.options import COLUMN_FIELDS, UNIT_FIELDS, Pairs, ReadOptions, parse_pairs
from tfp_profiles.formats.sources import name_sources, read_source
from tfp_profiles.preprocessing import chords, input_checks, mapping, separatrix, systems


def read(
    source: Any,
    *,
    coordinate: str | None = None,
    columns: Pairs | None = None,
    units: Pairs | None = None,
    equilibrium: Any = None,
    separatrix_te: float | None = None,
    time_tolerance: float | None = None,
    quantities: Sequence[str] | str | None = None,
    group: str | None = None,
) -> Frames:
    """Reads measurements, whatever their format.

    Ions that were measured beside the electrons, on channels or times of their own, are in the result's `ions`.

    Args:
        source: a path, an xarray Dataset, Frames, an `omas.ODS` or an IDS of imas-python; or a list of these, or
            a mapping from names to these, for the systems and diagnostics of one shot.
        coordinate: what the positions are or, with `equilibrium`, what to map them to (by default rho_pol).
        columns: the file's names by field, as in `{"te": "T_e"}`.
        units: units that the file omits or has wrong, as in `{"time": "ms"}`.
        equilibrium: GEQDSK files, an HDF5 flux map, or an IMAS equilibrium as a file, an ODS or an IDS.
        separatrix_te: moves the separatrix to where Te has this value, in eV.
        time_tolerance: timestamps of different systems this close, in the unit of time, are one frame.
        quantities: those to read, by default all.
        group: the netCDF group, MATLAB structure or workbook sheet, where several hold profiles.
    """
    reader = Reader(coordinate, columns, units, equilibrium, separatrix_te, time_tolerance, quantities, group)
    return _concatenate_chunks(reader.read_chunks(source))


def read_chunks(source: Any, **options: Any) -> Iterator[Frames]:
    """As `read`, but a few thousand frames at a time where the format allows."""
    return Reader(**options).read_chunks(source)


class Reader:
    """Validates the options of `read` and loads the equilibrium, once for any number of sources."""

    def __init__(
        self,
        coordinate: str | None = None,
        columns: Pairs | None = None,
        units: Pairs | None = None,
        equilibrium: Any = None,
        separatrix_te: float | None = None,
        time_tolerance: float | None = None,
        quantities: Sequence[str] | str | None = None,
        group: str | None = None,
    ) -> None:
        is_mapped = ids.is_ids_object(equilibrium) or bool(equilibrium)
        allowed = NORMALIZED_COORDINATES if is_mapped else COORDINATES
        if coordinate not in (None, *allowed):
            context = " with --equilibrium" if is_mapped else ""
            raise ProfileError(f'--coordinate cannot be "{coordinate}"{context}. Use {", ".join(allowed)}.')
        if separatrix_te is not None and not 0 < separatrix_te < math.inf:
            raise ProfileError(f"--separatrix_te is {separatrix_te}. Give a positive temperature in eV.")
        if time_tolerance is not None and not 0 <= time_tolerance < math.inf:
            raise ProfileError(f"--time_tolerance is {time_tolerance}. Give zero or a positive time.")
        self._quantities = set(quantities.split(",") if isinstance(quantities, str) else quantities or ())
        if unknown_names := self._quantities - set(QUANTITY_REGISTRY):
            raise ProfileError(
                f'--quantities cannot use "{min(unknown_names)}". Use {", ".join(QUANTITY_REGISTRY)}.'
            )
        if is_mapped and self._quantities & {"vtor", "omega_tor"}:
            self._quantities |= {"vtor", "omega_tor"}
        column_pairs = parse_pairs(columns, "columns", COLUMN_FIELDS)
        self._coordinate, self._separatrix_te = coordinate, separatrix_te
        self._options = ReadOptions(
            coordinate=None if is_mapped else coordinate,
            columns={field: name for field, name in column_pairs if field != "ignore"},
            ignored_columns=tuple(name for field, name in column_pairs if field == "ignore"),
            units=dict(parse_pairs(units, "units", UNIT_FIELDS)),
            group=group,
            time_tolerance=time_tolerance,
            is_mapped=is_mapped,
        )
        self._equilibrium = read_equilibrium(equilibrium) if is_mapped else None

    def read_chunks(
        self, source: Any, is_single_source: bool = True, keeps_chords: bool = False
    ) -> Iterator[Frames]:
        """Yields the frames of one source, or of the several sources of one shot.

        Args:
            is_single_source: False if the options were also meant for other files.
            keeps_chords: accepts channels on several chords, to be mapped later.
        """
        sources = name_sources(source)
        options = dataclasses.replace(
            self._options,
            name=", ".join(sources),
            is_single_source=is_single_source and len(sources) == 1,
            is_merged=len(sources) > 1,
        )
        chunks: Iterable[Frames] = self._read_joined(sources, options, keeps_chords)
        with prefix_errors(options.name, unless_any_of=sources):
            if self._separatrix_te:
                head = list(itertools.islice(chunks, 2))
                alignment = separatrix.SeparatrixAlignment(
                    itertools.chain(head, chunks), self._separatrix_te, options.name
                )
                chunks = alignment.align_chunks(
                    head if len(head) == 1 else self._read_joined(sources, options, keeps_chords)
                )
            for frames in chunks:
                if self._equilibrium:
                    frames = mapping.map_from_psi_n(frames, self._equilibrium, self._coordinate or "rho_pol")
                yield frames

    def _read_joined(
        self, sources: dict[str, Any], options: ReadOptions, keeps_chords: bool
    ) -> Iterator[Frames]:
        """Yields frames on psi_n if there is an equilibrium. Only a single diagnostic comes in several chunks."""

        def join_parts(parts: dict[str, Frames]) -> Frames:
            frames = systems.join_diagnostics(parts, options.time_tolerance, options.name)
            return frames if keeps_chords or options.coordinate else chords.resolve_chord(frames)

        parts: dict[str, Frames] = {}
        optional_parts: list[tuple[str, str, Frames]] = []
        for label, (name, source) in zip(_label_sources(sources), sources.items(), strict=True):
            companions: dict[str, Frames] = {}
            chunks = self._preprocess(
                read_source(source, dataclasses.replace(options, name=name), companions), name
            )
            if (first := next(chunks, None)) is not None:
                chunks = itertools.chain(iter([first]), chunks)
                del first
                if len(sources) == 1 and not companions:
                    yield from (join_parts({label: frames}) for frames in chunks)
                    return
                parts[label] = _concatenate_chunks(chunks)
            optional_parts += [(name, f"{label} {key}", frames) for key, frames in companions.items()]
        joined = join_parts(parts) if parts else None
        for name, label, frames in optional_parts:
            try:
                for preprocessed in list(self._preprocess([frames], label)):
                    joined = join_parts(parts | {label: preprocessed})
                    parts[label] = preprocessed
            except ProfileError as error:
                log_warning(name, f"left out {label}: {str(error).removeprefix(f'{label}: ')}")
        if joined is None:
            raise ProfileError(f"holds none of {', '.join(sorted(self._quantities))}. Check --quantities.")
        yield joined

    def _preprocess(self, chunks: Iterable[Frames], name: str) -> Iterator[Frames]:
        """Selects, screens and maps the chunks of one diagnostic."""
        with prefix_errors(name):
            chunks = iter(chunks)
            first = next(chunks)
            chunks = itertools.chain(iter([first]), chunks)
            if self._quantities:
                if not (selected := self._quantities & set(first.quantities)):
                    return
                chunks = (frames.select_quantities(selected) for frames in chunks)
            del first
            chunks = input_checks.screen_chunks(chunks, name)
            if self._equilibrium:
                chunks = mapping.map_to_psi_n(chunks, self._equilibrium, name)
            for frames in chunks:
                yield mapping.convert_poloidal_coordinate(
                    frames, self._options.coordinate or frames.coordinate
                )


def _label_sources(sources: dict[str, Any]) -> list[str]:
    """Returns the systems' names: a file's stem, unless two files share one."""
    stems = [
        Path(name).stem if isinstance(x, str | os.PathLike) and name == str(x) else name
        for name, x in sources.items()
    ]
    return stems if len(set(stems)) == len(stems) else list(sources)


def _concatenate_chunks(chunks: Iterable[Frames]) -> Frames:
    parts = list(chunks)
    return parts[0] if len(parts) == 1 else concatenate_frames(parts)
