"""Drop the rows that are not data: blank ones, remarks, footnotes, and summaries of other rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from stepaway.datasets.cells import Mask
from stepaway.datasets.parsing import ParsedColumn, ParsedTable
from stepaway.datasets.summaries import find_summary_rows
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Floats, Ints

_MAX_SAMPLED_COLUMNS = 6
_MAXIMUM_LABEL = r"(?i)(points|marks) possible|out of|maximum|max(imum)?\W+(score|points|marks?)"


def drop_non_data_rows(table: ParsedTable) -> ParsedTable:
    """Return `table` without its non-data rows, and with a note on each that is not blank.

    A table from a DataFrame is returned unchanged.
    """
    if table.format == "frame":
        return table
    rows_by_kind = _classify_rows(table) if len(table.row_numbers) > 2 else {}
    is_data = np.any([column.is_present for column in table.columns], axis=0)
    notes = []
    for kind, row_indices in rows_by_kind.items():
        is_data[row_indices] = False
        for row_index in row_indices:
            text = next(filter(None, (column.get_text(row_index) for column in table.columns)))
            notes.append(f'row {table.row_numbers[row_index]} ("{text[:40]}", {kind})')
    table = table.take_rows(np.flatnonzero(is_data))
    column_count = len(table.header.names)
    for column in table.columns[column_count:]:
        if column.is_present.any():
            row_index = int(column.is_present.argmax())
            raise InputError(
                f"{table.source}, row {table.row_numbers[row_index]}: "
                f'"{column.get_text(row_index)[:60]}" lies beyond the header\'s '
                f"{column_count} columns. Name every column, and put quotes around values that "
                "hold the separator."
            )
    return replace(table, columns=table.columns[:column_count], notes=notes)


def _classify_rows(table: ParsedTable) -> dict[str, Ints]:
    """Return the indices of the rows that are not data, keyed by a description of their kind."""
    used_columns = [column for column in table.columns if not column.options.has_role("drop")]
    response_column = (table.get_columns("response") or used_columns[-1:] or table.columns)[0]
    other_columns = [column for column in used_columns if column is not response_column]
    numeric_columns = list(
        islice(filter(_is_numeric, [response_column, *other_columns]), _MAX_SAMPLED_COLUMNS)
    )
    values = np.reshape(
        [column.numbers for column in numeric_columns], (-1, len(table.row_numbers))
    ).T
    # Larger values overflow when squared. Typing the column reports them.
    values = np.where(abs(values) < 1e100, values, np.nan)
    word_counts = sum(
        (column.is_non_numeric for column in numeric_columns), np.zeros(len(values), int)
    )
    number_counts = np.isfinite(values).sum(axis=1)
    filled_counts = np.sum([column.is_present for column in table.columns], axis=0)

    lacks_response = ~response_column.is_present
    is_lone = (filled_counts == 1) & (lacks_response | (word_counts > 0))
    is_remark = lacks_response & (word_counts > 0)
    is_remark |= (number_counts == 0) & (is_lone | (word_counts > 1))
    if numeric_columns:
        has_word = np.any([column.is_non_numeric for column in table.columns], axis=0)
        is_prose = has_word & (2 * number_counts < len(numeric_columns))
        is_remark |= _find_footnotes(is_prose | is_remark, filled_counts == 0)
    is_remark &= filled_counts > 0
    row_indices = np.flatnonzero((filled_counts > 0) & ~is_remark)
    rows_by_kind = {"a remark": np.flatnonzero(is_remark)}
    if not numeric_columns or len(row_indices) < 3:
        return rows_by_kind

    text_columns = (
        column
        for column in table.columns
        if column is not response_column and not column.is_mostly_numeric
    )
    label_column = next(text_columns, None)
    labels = pd.Series(
        label_column.texts[row_indices]
        if label_column and label_column.texts is not None
        else [""] * len(row_indices),
        dtype=str,
    )
    is_maximum = _find_maximum_rows(
        values[row_indices], labels, [column.is_present[row_indices] for column in table.columns]
    )
    rows_by_kind["the highest possible values"] = row_indices[is_maximum]
    row_indices = row_indices[~is_maximum]
    # A label is atypical if its pattern of letters and digits is unique, while most are not.
    is_unique = ~labels[~is_maximum].str.replace(r"\d+", "0", regex=True).duplicated(False)
    is_atypical = (is_unique & (is_unique.sum() < 3 + len(row_indices) / 4)).to_numpy()
    is_atypical = is_atypical | (word_counts[row_indices] > 0)
    is_summary = find_summary_rows(pd.DataFrame(values[row_indices]), is_atypical, table.source)
    rows_by_kind["a summary"] = row_indices[is_summary]
    return rows_by_kind


def _is_numeric(column: ParsedColumn) -> bool:
    metadata = column.metadata
    is_declared_otherwise = metadata.stored_type != "undeclared" or metadata.levels
    has_numbers = bool(np.isfinite(column.numbers).any())
    return not is_declared_otherwise and has_numbers and column.is_mostly_numeric


def _find_footnotes(is_prose: Mask, is_empty: Mask) -> Mask:
    """Return a mask of the rows from the first blank one that only prose or blanks follow."""
    is_trailing = np.logical_and.accumulate((is_prose | is_empty)[::-1])[::-1]
    return np.logical_or.accumulate(is_trailing & is_empty)


def _find_maximum_rows(values: Floats, labels: pd.Series, presence_masks: Sequence[Mask]) -> Mask:
    """Return a mask of any first or last row of highest possible values, as in a gradebook.

    Its label says so; or no other row exceeds it, and it lacks a cell that they all have. `values`
    is (rows, columns), and `presence_masks` has the filled cells of each column of the table.
    """
    is_maximum = np.zeros(len(values), bool)
    if len(values) <= 4:
        return is_maximum
    for row_index in (0, -1):
        row_values = values[row_index][np.isfinite(values[row_index])]
        other_values = np.delete(values, row_index, axis=0)[:, np.isfinite(values[row_index])]
        lacks_cell = any(
            not mask[row_index] and mask.sum() == len(mask) - 1 for mask in presence_masks
        )
        is_bound = (
            len(row_values) > 1
            and not (other_values > row_values).any()
            and (other_values < row_values).mean() > 0.8
        )
        is_labelled = labels.iloc[[row_index]].str.fullmatch(_MAXIMUM_LABEL).any()
        is_alone = (labels == labels.iloc[row_index]).sum() == 1
        is_maximum[row_index] = (is_labelled and is_alone) or (lacks_cell and is_bound)
    return is_maximum
