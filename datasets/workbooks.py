"""Read the one sheet of a workbook that holds the table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from stepaway.datasets.cells import SAMPLE_ROWS, RawColumn, RawTable, check_shape
from stepaway.datasets.frames import convert_series
from stepaway.datasets.header import find_header, make_missing_header_error
from stepaway.datasets.options import TableOptions
from stepaway.datasets.spelling import is_same_name
from stepaway.engine.errors import InputError, suggest_spelling

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def read_workbook(path: Path, options: TableOptions) -> RawTable:
    """Return the table on the one sheet that has a matching header, or raise `InputError`."""
    required_name = options.required_header
    supports_merges = path.suffix.lower() != ".ods"
    matches = {}
    samples = []
    size_errors = []
    with CalamineWorkbook.from_path(path) as book:
        for name in _list_sheet_names(book, options.sheet, path.name):
            sheet = book.get_sheet_by_name(name, load_merged_cells=supports_merges)
            try:
                check_shape(f'{path.name}, sheet "{name}",', sheet.total_height, sheet.total_width)
            except InputError as error:  # it matters only if no other sheet has the table
                size_errors.append(error)
                continue
            merged_ranges = sheet.merged_cell_ranges if supports_merges else []
            samples.append(_read_rows(sheet, merged_ranges, SAMPLE_ROWS))
            if header_match := find_header(path.name, samples[-1], required_name):
                matches[name] = sheet, merged_ranges, *header_match
    if not matches:
        raise (
            size_errors[0]
            if size_errors
            else make_missing_header_error(path.name, required_name, samples)
        )
    if len(matches) > 1:
        description = f'"{required_name}"' if required_name else "A table"
        raise InputError(f"{description} is on sheets {', '.join(matches)}. Give --sheet.")
    ((sheet, merged_ranges, header, body_start),) = matches.values()
    body = _read_rows(sheet, merged_ranges)[body_start:]
    columns = [_convert_cells([row[i] for row in body]) for i in range(len(header.names))]
    return RawTable(header, columns, body_start + 1 + np.arange(len(body)), "workbook")


def _list_sheet_names(book: Any, requested: str | None, source: str) -> list[str]:
    """Return the requested sheet, or else all that are visible."""
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if not requested:
        return visible
    if matches := [name for name in book.sheet_names if is_same_name(name, requested)]:
        return matches
    raise InputError(
        f'{source} has no sheet "{requested}".{suggest_spelling(str(requested), visible)}'
    )


def _read_rows(
    sheet: Any, merged_ranges: Sequence[Any], row_count: int | None = None
) -> list[list[Any]]:
    """Return the first `row_count` rows of `sheet`, or all rows if it is None.

    Vertically merged cells repeat their value. Horizontally merged cells do not: they are titles.
    """
    rows = sheet.to_python(skip_empty_area=False, nrows=row_count, preserve_errors=True)
    for (first_row, column_index), (last_row, _) in merged_ranges:
        for row in rows[first_row + 1 : last_row + 1]:
            row[column_index : column_index + 1] = rows[first_row][column_index : column_index + 1]
    return list(rows)


def _convert_cells(cells: Sequence[Any]) -> RawColumn:
    """Return `cells` as a column, with error cells such as #DIV/0! declared missing."""
    is_error = np.array([isinstance(cell, CellError) for cell in cells], bool)
    values = pd.Series(cells, dtype=object)
    column = convert_series(values.mask(is_error | (values == ""), None))
    return replace(column, declared_missing=is_error)
