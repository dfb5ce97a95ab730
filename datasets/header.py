"""Find the header: one or two rows that name the response. Any rows above it are titles."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from statistics import median_high
from typing import Any

from stepaway.datasets.options import Header
from stepaway.datasets.spelling import is_same_name, normalize_text
from stepaway.engine.errors import InputError

type Grid = Sequence[Sequence[Any]]

_MAX_TITLE_ROWS = 30


def find_header(source: str, rows: Grid, required_name: str | None) -> tuple[Header, int] | None:
    """Return the header that has `required_name` and the index of the row after it, or None."""
    index = _find_header_row(rows, required_name)
    if index is None:  # the name may be made of two rows
        upper_indices = range(min(len(rows), _MAX_TITLE_ROWS)) if required_name else range(0)
        names = []
    else:
        upper_indices = range(index, max(index - 2, -1), -1)
        names = list(map(normalize_text, rows[index]))
    if index is None or _count_naming_errors(names, rows[index + 1 : index + 3]):
        for upper_index in upper_indices:
            header = _join_rows(source, rows, upper_index)
            if header and (required_name is None or header.has_column(required_name)):
                return header, upper_index + 2
    return None if index is None else (Header(source, names), index + 1)


def _count_naming_errors(names: Sequence[str], body: Grid) -> int:
    """Return how many columns have a repeated name, or cells in `body` but no name."""
    counts = Counter(names)
    return sum(
        counts[name] > 1 if name else any(map(normalize_text, cells))
        for name, *cells in zip_longest(names, *body, fillvalue="")
    )


def _join_rows(source: str, rows: Grid, index: int) -> Header | None:
    """Return the header that rows `index` and `index + 1` make, if it is better than either.

    An upper cell spans the blank or equal cells to its right. A column is named for the one cell
    that tells it from the others, or else for both.
    """
    if index + 2 >= len(rows) or not _count_filled_cells(rows[index]):
        return None
    if _count_text_cells(rows[index + 1]) < max(_count_filled_cells(rows[index + 1]), 2):
        return None
    pairs = [
        (normalize_text(upper_cell), normalize_text(lower_cell))
        for upper_cell, lower_cell in zip_longest(*rows[index : index + 2], fillvalue="")
    ]
    upper_names = [name for name, _ in pairs]
    lower_names = [name for _, name in pairs]
    spans = accumulate(pairs, lambda left, pair: (pair[0] or (pair[1] and left[0]), pair[1]))
    groups = [group for group, _ in spans]
    group_sizes = Counter(groups)
    lower_counts = Counter(lower_names)
    full_names = [
        normalize_text(f"{group} {name}") for group, name in zip(groups, lower_names, strict=True)
    ]
    names = []
    for group, name, full_name in zip(groups, lower_names, full_names, strict=True):
        if group and group_sizes[group] == 1:
            names.append(group)
        else:
            names.append(name if lower_counts[name] == 1 and name not in groups else full_name)
    body = rows[index + 2 : index + 4]
    error_count = _count_naming_errors(names, body)
    is_data = any(
        _count_text_cells(row) == _count_filled_cells(row) > 0
        for row in rows[index + 2 : index + 3]
    )
    if is_data or error_count >= _count_naming_errors(upper_names, body):
        return None
    return Header(source, names, full_names)


def get_median_width(rows: Grid) -> int:
    """Return the median number of filled cells in the rows that have any."""
    return median_high([filled for row in rows if (filled := _count_filled_cells(row))] or [0])


def _find_header_row(rows: Grid, required_name: str | None) -> int | None:
    """Return the index of a single header row that has `required_name`, or None.

    Titles are skipped because they are narrower than the table. A name that recurs in many later
    rows is taken to be data.
    """
    min_width = max(get_median_width(rows) / 2 + 0.1, 2)
    wide_indices = [
        index for index, row in enumerate(rows) if _count_filled_cells(row) >= min_width
    ]
    if required_name is None:
        return next((index for index in wide_indices[:3] if _is_mostly_text(rows[index])), None)
    # A substring test on the first word rules out most rows cheaply.
    prefix = normalize_text(required_name).casefold().partition(" ")[0]
    matching_indices = [
        i for i in wide_indices if prefix in normalize_text(" ".join(map(str, rows[i]))).casefold()
    ]
    matching_indices = [
        i for i in matching_indices if any(is_same_name(cell, required_name) for cell in rows[i])
    ]
    for index in reversed([index for index in matching_indices if index in wide_indices[:3]]):
        is_rare = (
            sum(other_index > index for other_index in matching_indices) <= len(wide_indices) / 10
        )
        if index == wide_indices[0] or (is_rare and _is_mostly_text(rows[index])):
            return index
    if len(matching_indices) == 1:
        row = rows[matching_indices[0]]
        if _count_text_cells(row) == _count_filled_cells(row):
            return matching_indices[0]
    return None


def make_missing_header_error(
    source: str, required_name: str | None, grids: Sequence[Grid]
) -> InputError:
    """Return an error that lists the likeliest header among several readings of a file."""
    rows = (row for grid in grids for row in grid[:_MAX_TITLE_ROWS])
    likeliest = max(rows, key=_count_text_cells, default=[])
    if required_name is None or _count_filled_cells(likeliest) < 2:
        return InputError(f"{source} has no header row with two columns or more.")
    return Header(source, list(map(normalize_text, likeliest))).make_unknown_column_error(
        required_name
    )


def _is_mostly_text(row: Sequence[Any]) -> bool:
    return _count_text_cells(row) > _count_filled_cells(row) / 2


def _count_filled_cells(row: Sequence[Any]) -> int:
    return sum(not isinstance(cell, str) or bool(cell.strip()) for cell in row)


def _count_text_cells(row: Sequence[Any]) -> int:
    """Return the number of cells that have a letter, other than the "e" of an exponent."""
    return sum(isinstance(cell, str) and bool(re.search(r"[^\W\deE]|^[eE]", cell)) for cell in row)
