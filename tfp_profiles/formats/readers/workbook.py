"""Excel and OpenDocument workbooks, whose sheets are read as tables."""

import csv
import io
import zipfile
from pathlib import Path

from tfp_profiles.data.frames import Frames
from tfp_profiles.formats.readers import column_selection, groups, size_limits, table
from tfp_profiles.formats.readers.options import ReadOptions


def read_workbook(path: Path, options: ReadOptions) -> Frames:
    sheets = read_sheets(path)

    def has_profile(name: str) -> bool:
        header = table.find_table_header(sheets[name].split("\n"), options)
        return header is not None and any(
            column_selection.is_position_label(x, options) for x in header.labels
        )

    return table.read_table(
        sheets[groups.select_group(list(sheets), has_profile, options)], options, is_workbook=True
    )


def read_sheets(path: Path) -> dict[str, str]:
    """Returns each sheet as tab-separated text."""
    import python_calamine

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as container:
            size_limits.validate_decompressed_size(sum(member.file_size for member in container.infolist()))
    sheets = {}
    with path.open("rb") as file, python_calamine.load_workbook(file) as workbook:
        for name in workbook.sheet_names:
            text = io.StringIO()
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
                map(_format_cell, row) for row in rows
            )
            sheets[name] = text.getvalue()
    return sheets


def _format_cell(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else " ".join(str(value).split())
