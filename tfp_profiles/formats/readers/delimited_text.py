"""Delimited text as people save it, split into a header and rows."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.cells import Cells, is_missing, is_number
from tfp_profiles.formats.readers.column_names import split_label

SEPARATORS = ("\t", ";", ",", "|", " ")
_MAX_HEADER_LINE = 200
_WORD = re.compile(r'"[^"]{0,200}"|[^\s\[(]+(?: ?[\[(][^\])]{0,50}[\])])?|[\[(][^\])]{0,50}[\])]')
# After a number. Neither a spreadsheet's error value nor a name such as #2 starts one.
_TRAILING_COMMENT = re.compile(r"(?<=[\d.]) *#(?!\d|N/A|[A-Z/0]+[!?]).*")
_BLOCK_TITLE = re.compile(r'"?(?:(?:shot|pulse|time)[\s=:#]+|t\s*[=:]\s*)-?\d', re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Header:
    """`line_index` counts from 0. It is -1 for names that are not in the file."""

    line_index: int
    separator: str
    labels: list[str]


def find_header(
    lines: Sequence[str], is_required: Callable[[str], bool], is_known: Callable[[str], bool]
) -> Header | None:
    """Returns the line and separator that give a required name and the most other known names."""
    candidates = []
    for index, line in itertools.islice(((i, x) for i, x in enumerate(lines) if x.strip()), _MAX_HEADER_LINE):
        for separator in (separator for separator in SEPARATORS if separator in line):
            labels = split_header(line, separator)
            words = [label for label in labels if not is_number(label)]
            # Any title splits into words at its spaces, so those count only above a row that matches.
            if separator == " " and not has_matching_row(
                lines[index + 1 : index + 6], separator, len(labels)
            ):
                continue
            score = (
                any(map(is_required, words)),
                sum(map(is_known, words)),
                bool(words) and separator != " ",
            )
            candidates.append(((*score, len(labels), -index), Header(index, separator, labels)))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def split_header(line: str, separator: str) -> list[str]:
    return next(split_rows([line.lstrip(" ").removeprefix("#")], separator), [])


def strip_comment(line: str) -> str:
    """Returns "" for a line that is a comment."""
    return "" if line.lstrip().startswith("#") else _TRAILING_COMMENT.sub("", line)


def has_matching_row(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether one of `lines` has `width` cells, at least half of them numbers."""
    rows = (next(split_rows([_TRAILING_COMMENT.sub("", line)], separator), []) for line in lines)
    return any(len(row) == width and 2 * sum(map(is_number, row)) >= width for row in rows)


def split_rows(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    """Yields the cells of each line."""
    if separator == " ":
        yield from ([word.strip('"') for word in _WORD.findall(line)] for line in lines)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for count, row in enumerate(reader, 1):
            if reader.line_num != count:
                raise csv.Error("a cell runs over several lines")
            yield [cell.strip() for cell in row]
    except csv.Error as error:
        raise ProfileError(
            f"is not a table ({error}). Look for a quotation mark that is not closed."
        ) from None


def parse_cells(lines: Sequence[str], header: Header, starts_with_names: bool = False) -> Cells:
    """Reads the rows below `header`.

    Args:
        starts_with_names: whether the first column may hold names, such as those of channels.
    """
    labels, first = header.labels, header.line_index + 1
    width = max((i + 1 for i, label in enumerate(labels) if label), default=len(labels))
    body = [
        _TRAILING_COMMENT.sub("", line) if line[:1] != "#" and "#" in line else line for line in lines[first:]
    ]
    parsed = list(split_rows(body, header.separator))
    name_patterns = {
        _get_name_pattern(row[0]) for row in parsed if _is_data(row, width) and row[0][:1] != "#"
    }
    header_rows = [[cell.lower() for cell in labels]]
    units = [split_label(label)[1] for label in labels]
    rows: list[list[str]] = []
    line_numbers: list[int] = []
    titles = {0: " ".join(lines[max(0, first - 4) : max(0, first - 1)])}
    for line_number, row in enumerate(parsed, first + 1):
        filled = [cell for cell in row if not is_missing(cell)]
        # In a row of units, 1 is the unit of a ratio.
        is_text = any(cell != "1" for cell in filled) and all(x == "1" or not is_number(x) for x in filled)
        is_comment = bool(row) and row[0].startswith("#") and not is_missing(row[0])
        if is_comment and starts_with_names and _is_data(row, width):
            # "#2" among channels 1 and 3 is commented out. Among E1 and E2, or among its like, it is a name.
            name = row[0][1:]
            is_comment = not name[:1].isalnum() or _get_name_pattern(name) in name_patterns
        is_note = is_text and filled == row[:1] and (bool(rows) or len(row[0]) > 3)
        is_title = bool(_BLOCK_TITLE.match(body[line_number - first - 1])) and not _is_data(row, width)
        if not filled or is_comment or is_note or is_title or [cell.lower() for cell in row] in header_rows:
            titles[len(rows)] = f"{titles.get(len(rows), '')[-500:]} {lines[line_number - 1][:200]}"
            continue
        is_unit_row = is_text and not rows and len(header_rows) == 1
        if any(row[len(labels) :]) or (len(row) < width and not (is_unit_row and header.separator != " ")):
            raise ProfileError(
                f"line {line_number} has {len(row)} cells under a header of {width}. Look for a missing or stray "
                "separator, a decimal comma, or a file that was cut short."
            )
        cells = (row + [""] * len(labels))[: len(labels)]
        if is_unit_row:
            header_rows.append([cell.lower() for cell in row])
            given = [re.sub(r"^[\[(](.*)[\])]$", r"\1", cell) for cell in cells]
            units = [old or ("" if is_missing(new) else new) for old, new in zip(units, given, strict=True)]
        else:
            rows.append(cells)
            line_numbers.append(line_number)
    if not rows:
        raise ProfileError("has a header but no rows. Check the export that wrote it.")
    titles.pop(len(rows), None)
    return Cells(labels, units, rows, line_numbers, header.separator, titles)


def _is_data(row: Sequence[str], width: int) -> bool:
    cells = [cell for cell in row[1:width] if not is_missing(cell)]
    return len(row) >= width and 2 * sum(map(is_number, cells)) >= max(len(cells) - 1, 1)


def _get_name_pattern(name: str) -> str:
    return re.sub(r"[\d.]+", "0", name.lower())
