"""Find each cell's number, its text, or that it is missing. Every cell is parsed once."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stepaway.datasets.cells import SAMPLE_ROWS, Mask, Metadata, RawColumn, RawTable
from stepaway.datasets.options import ColumnOptions, Header, TableOptions, resolve_options
from stepaway.datasets.spelling import (
    MISSING_TOKENS,
    NOT_APPLICABLE_TOKENS,
    extract_number,
    find_decimal_mark,
    normalize_text,
    parse_number,
)
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Floats, Ints

_NUMBER_WITH_UNIT = re.compile(r"(\W{0,3})\d(?:[\d.,' ]*\d)?(\D{0,12})")  # with a sign or a unit
_POSSIBLE_NUMBER = re.compile(r"[^\w/:]*\d[\d.,'’ ]*([eE][-+]?\d+)?[^\w/:]*|.?inf(inity)?", re.I)


@dataclass(frozen=True)
class ParsedColumn:
    """A column's cells as numbers and as text, before its type is decided."""

    name: str
    options: ColumnOptions
    metadata: Metadata
    numbers: Floats  # NaN where a cell is missing or is not a number
    texts: NDArray[np.object_] | None  # None for a column of numbers; missing cells are None
    is_blank: Mask  # missing, and not by a code such as "NA"
    not_applicable_token: str = ""  # a spelling of "N/A" that makes a fifth of the cells missing

    def take_rows(self, row_indices: Ints) -> Self:
        """Return a column with only the rows at `row_indices`."""
        texts = None if self.texts is None else self.texts[row_indices]
        return replace(
            self,
            numbers=self.numbers[row_indices],
            texts=texts,
            is_blank=self.is_blank[row_indices],
        )

    @cached_property
    def is_present(self) -> Mask:
        """A mask of the cells that are not missing."""
        return np.asarray(pd.notna(self.numbers if self.texts is None else self.texts))

    @cached_property
    def is_non_numeric(self) -> Mask:
        """A mask of the cells that are present, but are not numbers."""
        return self.is_present & np.isnan(self.numbers)

    @cached_property
    def is_mostly_numeric(self) -> bool:
        """Whether most cells, or most distinct cells, are numbers.

        A number with a unit counts as a number if at least two distinct cells have that unit.
        """
        if self.texts is None or not self.is_non_numeric.any():
            return True
        texts = self.texts[self.is_present][: 20 * SAMPLE_ROWS]
        counts = Counter(texts[self.is_non_numeric[self.is_present][: len(texts)]].tolist())
        units = {
            text: (match := _NUMBER_WITH_UNIT.fullmatch(text)) and match.groups() for text in counts
        }
        unit_counts = Counter(units.values())
        words = [
            text
            for text, unit in units.items()
            if not unit or (unit_counts[unit] < 2 and any(unit))
        ]
        return 2 * sum(counts[word] for word in words) <= len(texts) or 2 * len(words) < len(
            set(texts)
        )

    @cached_property
    def is_integer_valued(self) -> bool:
        """Whether every present cell is a whole number. For speed, a prefix is tested first."""
        numbers = self.numbers[self.is_present]
        return all((part == np.floor(part)).all() for part in (numbers[:20], numbers))

    @cached_property
    def value_indices(self) -> Ints:
        """Each cell's index among the sorted distinct values, ignoring case; −1 if missing."""
        values = pd.Series(self.texts).str.lower() if self.is_non_numeric.any() else self.numbers
        return np.asarray(pd.factorize(values, sort=True)[0])

    def get_text(self, row_index: int) -> str:
        """Return the normalised text of the cell at `row_index`; "" if it is missing."""
        return normalize_text(
            self.numbers[row_index].item() if self.texts is None else self.texts[row_index]
        )

    def get_labels(self) -> pd.Series:
        """Return the text of each cell that is present, indexed by row."""
        if self.texts is not None:
            return pd.Series(self.texts, dtype=object).dropna()
        codes = pd.Series(self.numbers).dropna()
        return codes.map({code: normalize_text(code) for code in codes.unique().tolist()}).astype(
            object
        )


@dataclass(frozen=True)
class ParsedTable:
    """A table of parsed columns, with the options by which it was read."""

    header: Header
    options: TableOptions
    columns: Sequence[ParsedColumn]
    row_numbers: Ints
    format: str
    path: str
    decimal: str | None  # None where the table does not make it clear
    notes: Sequence[str] = ()  # on the rows that were dropped

    @property
    def source(self) -> str:
        return self.header.source

    def take_rows(self, row_indices: Ints) -> Self:
        """Return a table with only the rows at `row_indices`, which must be strictly increasing."""
        if len(row_indices) == len(self.row_numbers):
            return self
        columns = [column.take_rows(row_indices) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[row_indices])

    def get_columns(self, role: str) -> list[ParsedColumn]:
        """Return the columns to which the options give `role`."""
        return [column for column in self.columns if column.options.has_role(role)]

    def get_names(self, role: str) -> set[str]:
        """Return the names of the columns to which the options give `role`."""
        return {column.name for column in self.get_columns(role)}

    def describe_cell(self, column: ParsedColumn, row_index: Any) -> str:
        """Return a cell's location and contents, as the start of an error message."""
        location = f'{self.source}, row {self.row_numbers[row_index]}, column "{column.name}"'
        return f'{location}: "{column.get_text(row_index)[:60]}"'


def parse_table(table: RawTable, options: TableOptions) -> ParsedTable:
    """Return `table` with every cell parsed. Columns beyond the header get the name ""."""
    names = list(table.header.names)
    resolved = resolve_options(table.header, options)
    for _ in table.columns[len(names) :]:
        names.append("")
        resolved.append(ColumnOptions(frozenset(), frozenset(), False))
    decimal = options.decimal or table.decimal
    if table.format != "delimited" and not decimal:
        decimal = find_decimal_mark(
            column.values.head(SAMPLE_ROWS)
            for column, column_options in zip(table.columns, resolved, strict=True)
            if column.values.dtype.kind == "O"
            and not column_options.has_role("drop", "categorical")
        )
    columns = [
        _parse_column(name, column, column_options, decimal, table.has_nulls)
        for name, column, column_options in zip(names, table.columns, resolved, strict=True)
    ]
    parsed = ParsedTable(
        table.header, options, columns, table.row_numbers, table.format, table.path, decimal
    )
    if table.separator:
        _require_closed_quotes(table, parsed)
    return parsed


def _parse_column(
    name: str, raw: RawColumn, options: ColumnOptions, decimal: str | None, has_nulls: bool
) -> ParsedColumn:
    """Return the numbers and texts of `raw`, with missing-value codes and tokens made missing.

    If `has_nulls`, the format has its own null, so a token such as "NA" is missing only in a column
    of numbers. Each distinct cell is parsed once.
    """
    missing_words = {code.casefold() for code in options.missing_codes}
    missing_numbers = {parse_number(code, None) for code in options.missing_codes} - {None}
    missing_numbers |= {
        code for code, text in raw.metadata.value_labels.items() if text.casefold() in missing_words
    }
    texts = None
    not_applicable = ""
    if raw.values.dtype.kind in "iuf":
        numbers = raw.values.to_numpy(float, na_value=np.nan)
        is_blank = np.isnan(numbers)
        is_coded = np.zeros(len(numbers), bool)
    else:
        indices, cells = pd.factorize(raw.values)
        # A null has index −1, which selects the appended "".
        distinct = pd.Series([*map(normalize_text, cells.tolist()), ""], dtype=object)
        extracts_numbers = options.has_role("numeric")
        values = [
            _parse_cell(*pair, decimal, extracts_numbers)
            for pair in zip(cells.tolist(), distinct, strict=False)
        ]
        numbers = np.array([*values, None], float)[indices]
        texts = distinct.to_numpy()[indices]
        is_blank = (distinct == "").to_numpy()[indices]
        is_token = distinct.isin(MISSING_TOKENS).to_numpy()[indices]
        is_coded = np.zeros(len(numbers), bool)
        if missing_words:
            is_coded = distinct.str.casefold().isin(missing_words).to_numpy()[indices]
        is_numeric = 2 * np.isfinite(numbers).sum() > (~is_token).sum()
        reads_as_numbers = is_numeric and not raw.metadata.levels
        if not options.only_blank_is_missing and (reads_as_numbers or not has_nulls):
            counts = Counter(texts[is_token & ~is_coded].tolist())
            frequent = (word for word in NOT_APPLICABLE_TOKENS if counts[word] > len(texts) / 5)
            not_applicable = next(frequent, "")
            is_coded |= is_token & ~is_blank
    if missing_numbers:
        is_coded |= np.isin(numbers, np.array(list(missing_numbers), float))
    if raw.declared_missing is not None and not options.only_blank_is_missing:
        is_coded |= raw.declared_missing
    if is_coded.any():
        numbers = np.where(is_coded, np.nan, numbers)
    if texts is not None:
        texts[is_blank | is_coded] = None
    return ParsedColumn(
        name, options, raw.metadata, numbers, texts, is_blank & ~is_coded, not_applicable
    )


def _parse_cell(cell: Any, text: str, decimal: str | None, extracts_numbers: bool) -> float | None:
    """Return the number in `cell`, or None. A stored number is never parsed from its `text`.

    With `extracts_numbers`, booleans and numbers within other text are accepted too.
    """
    if not isinstance(cell, str):
        if isinstance(cell, bool | np.bool_):
            return float(cell) if extracts_numbers else None
        if isinstance(cell, int | float | Decimal | np.integer | np.floating):
            return float(cell)
    if extracts_numbers:
        return extract_number(text, decimal)
    return parse_number(text, decimal) if _POSSIBLE_NUMBER.fullmatch(text) else None


def _require_closed_quotes(raw: RawTable, table: ParsedTable) -> None:
    """Raise `InputError` for a cell that holds whole rows because its quote was not closed."""
    separator_count = len(raw.header.names) - 1
    for cells, column in zip(raw.columns, table.columns, strict=True):
        if not column.is_non_numeric.any():
            continue
        texts = cells.values.astype(str)
        for row_index, text in texts[texts.str.contains("\n", regex=False)].items():
            if text.count(raw.separator) >= separator_count:
                cell = table.describe_cell(column, row_index)
                raise InputError(f"{cell} runs on over other rows. Close its quote.")
