"""Writes summary.csv: one row for each input of a batch."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfp_profiles import atomic
from tfp_profiles.batch.journal import ProcessingJournal
from tfp_profiles.batch.output_names import SUMMARY_NAME
from tfp_profiles.batch.processor import InputReport, Outcome, get_input_name
from tfp_profiles.formats.writers.result_table import escape_formula as escape_formula

_FIRST_COLUMNS = ("file", "outcome", "result", "error", "warnings")


def write_summary_table(journal: ProcessingJournal, reports: Sequence[InputReport]) -> Path:
    # Two passes over the journal, so that the rows are never all in memory.
    columns = dict.fromkeys(_FIRST_COLUMNS)
    for row in _build_rows(journal, reports):
        columns |= dict.fromkeys(row)
    path = journal.output_directory / SUMMARY_NAME
    with (
        atomic.write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.DictWriter(file, list(columns))
        writer.writeheader()
        writer.writerows(_build_rows(journal, reports))
    return path


def is_summary_table(path: Path) -> bool:
    header = ",".join(_FIRST_COLUMNS).encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header


def _build_rows(journal: ProcessingJournal, reports: Sequence[InputReport]) -> Iterator[dict[str, str]]:
    for report in reports:
        row: dict[str, int | str] = {"file": str(report.source), "outcome": report.outcome}
        if report.outcome is Outcome.POSTPONED:
            row["error"] = report.message
        elif record := journal.read_record(get_input_name(report.source)):
            row |= record.columns | ({"result": record.output} if report.outcome is Outcome.FITTED else {})
        yield {name: escape_formula(str(value)) for name, value in row.items()}
