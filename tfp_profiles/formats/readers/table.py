"""CSV, TSV and other text tables."""

import dataclasses
import functools
from collections.abc import Sequence

from tfp_profiles.data.frames import Frames
from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import column_selection, delimited_text, long_table, row_groups, wide_table
from tfp_profiles.formats.readers.cells import Cells
from tfp_profiles.formats.readers.column_names import FIELDS, match_labels, normalize_name
from tfp_profiles.formats.readers.options import ReadOptions


def find_table_header(lines: Sequence[str], options: ReadOptions) -> delimited_text.Header | None:
    return delimited_text.find_header(
        lines,
        functools.partial(column_selection.is_position_label, options=options),
        functools.partial(column_selection.is_known_label, options=options),
    )


def read_table(text: str, options: ReadOptions, is_workbook: bool = False) -> Frames:
    lines = text.split("\n")
    if (header := find_table_header(lines, options)) is None:
        raise ProfileError("holds no profile: it is not a table or another known format. Check the path.")
    table = delimited_text.parse_cells(lines, header, _may_hold_names(header.labels[0], options))
    return read_cells(dataclasses.replace(table, separator="") if is_workbook else table, options)


def read_cells(table: Cells, options: ReadOptions) -> Frames:
    selection = column_selection.select_columns(table.labels, table.units, options, table.parse_numbers)
    has_quantity = bool(set(QUANTITY_REGISTRY) & set(selection.indices))
    if not has_quantity and (time_columns := wide_table.find_time_columns(table, selection, options)):
        return wide_table.read_wide_table(table, selection, time_columns, options)
    column_count = len(table.labels)
    table = row_groups.append_title_columns(table, selection.indices)
    added = {label: index for index, label in enumerate(table.labels) if index >= column_count}
    selection = dataclasses.replace(selection, indices=selection.indices | added)
    column_selection.validate_selection(table.labels, selection, options)
    return long_table.read_long_table(table, selection, options)


def _may_hold_names(label: str, options: ReadOptions) -> bool:
    chosen = [field for field, name in options.columns.items() if match_labels(name, [label])]
    field = chosen[0] if chosen else FIELDS.get(normalize_name(label))
    is_position = column_selection.is_position_label(label, options)
    return not is_position and field in (None, *long_table.LABEL_FIELDS)
