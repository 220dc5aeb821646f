"""The cells of a table, and the numbers in them."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.column_names import format_labels

_MISSING = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "\N{EM DASH}", "\N{EN DASH}"}
_MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]*\d[\d.,]*(?:[ed][-+\N{MINUS SIGN}]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = str.maketrans(",dD\N{MINUS SIGN}", ".ee-")
# Values in these units are usually hundreds or thousands.
_SMALL_UNITS = ("mm", "ev")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


@dataclasses.dataclass(frozen=True)
class Cells:
    """A table as text.

    Attributes:
        labels, units: by column.
        rows, line_numbers: by row.
        separator: "" for a workbook or an array, whose numbers were not text.
        block_titles: for each row that follows a break (an empty line, a comment or a header), the text there.
    """

    labels: list[str]
    units: list[str]
    rows: list[list[str]]
    line_numbers: list[int]
    separator: str = ""
    block_titles: dict[int, str] = dataclasses.field(default_factory=dict)

    def get_text(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def parse_numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Returns [column, row]. The columns are parsed together, since they share one decimal mark."""
        if self.separator:
            self._validate_decimal_mark(columns)
        values = np.full((len(columns), len(self.rows)), np.nan)
        for (i, column), (j, row) in itertools.product(enumerate(columns), enumerate(self.rows)):
            if not is_missing(row[column]):
                try:
                    values[i, j] = float(row[column].translate(_SPELLINGS))
                except ValueError:
                    raise ProfileError(
                        f"{self.describe_cell(j, column)} is not a number. Correct or empty it."
                    ) from None
        return values

    def append_column(self, label: str, unit: str, cells: Sequence[str]) -> Self:
        rows = [[*row, cell] for row, cell in zip(self.rows, cells, strict=True)]
        return dataclasses.replace(self, labels=[*self.labels, label], units=[*self.units, unit], rows=rows)

    def describe_cell(self, row: int, column: int) -> str:
        cell = format_labels([self.rows[row][column]]) or "the cell"
        return (
            f"line {self.line_numbers[row]}: {cell} under {format_labels([self.labels[column]]) or 'no name'}"
        )

    def _validate_decimal_mark(self, columns: Sequence[int]) -> None:
        commas, points = (
            [(j, i) for j, row in enumerate(self.rows) for i in columns if mark in row[i]] for mark in ",."
        )
        ambiguous = None
        if commas:
            # A point in 4.1e19 separates no thousands, so it does not contradict decimal commas elsewhere.
            has_plain_point = any("e" not in self.rows[j][i].lower() for j, i in points)
            ambiguous = commas[0] if has_plain_point or self._may_be_thousands(commas) else None
        elif self._may_be_thousands(points):
            suspect_columns = set(filter(self._suggests_thousands, {i for _, i in points}))
            ambiguous = next((cell for cell in points if cell[1] in suspect_columns), None)
        if ambiguous:
            raise ProfileError(
                f"{self.describe_cell(*ambiguous)} has a {'comma' if commas else 'point'} that may mark decimals or "
                "thousands. Save all numbers with decimal points, four decimals and no thousands separator."
            )

    def _may_be_thousands(self, cells: Sequence[tuple[int, int]]) -> bool:
        return all(_THOUSANDS.fullmatch(self.rows[j][i]) for j, i in cells)

    def _suggests_thousands(self, column: int) -> bool:
        """Whether points in a column are more likely thousands separators: 900 beside 1.400, or 1.700 mm."""
        has_hundreds = any(re.fullmatch(r"[-+]?[1-9]\d\d", cell) for cell in self.get_text(column))
        unit = self.units[column].lower()
        return has_hundreds or unit in _SMALL_UNITS or (self.separator == ";" and not unit)
