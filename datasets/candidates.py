"""Decide whether a column is a candidate. No statistic of the response ever excludes one."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stepaway.datasets.cells import SAMPLE_ROWS
from stepaway.datasets.columns import Column, infer_column_type
from stepaway.datasets.identifiers import (
    MAX_LEVELS,
    check_unnamed_identifier,
    has_code_name,
    is_named_identifier,
)
from stepaway.datasets.parsing import ParsedColumn, ParsedTable

_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(\d\d)?"
    r"|[A-Za-z]{3,9}\.?( \d\d?,)?[ -]\d{4}|\d{4}[- ]?(-\d\d|Q\d))([ T]\d\d?:\d\d.*)?"
)
_TYPING_ROLES = ("categorical", "numeric", "include")


@dataclass(frozen=True)
class Exclusion:
    """Why a column is not a candidate. `reason` is shown to the user."""

    reason: str
    kind: Literal["requested", "identifier", "date", "unusable"] = "unusable"


def read_candidate(table: ParsedTable, column: ParsedColumn, is_fitted: bool) -> Column | Exclusion:
    """Return `column` with its type, or why it is not a candidate; or raise a `Question`.

    Unless `is_fitted`, the table only supplies candidates to a simulation. That draws its own
    response, which no column identifies, so an identifier is excluded only if it has too many
    labels.
    """
    options = column.options
    is_requested = options.has_role("keep", "use", *_TYPING_ROLES)
    if options.has_role("time") and not is_requested:
        return Exclusion("gives the order in time", "requested")
    if options.has_role("group") and not is_requested:
        return Exclusion("names the groups", "requested")
    if options.has_role("drop"):
        return Exclusion("left out on request", "requested")
    if not column.is_present.any():
        if table.format == "workbook" and column.name:
            return Exclusion("empty, or formulas that were never calculated")
        return Exclusion("empty")
    if not column.name:
        return Exclusion("no name")
    if column.metadata.stored_type == "unsupported":
        return Exclusion("neither numbers nor words")
    if is_date(column) and not options.has_role(*_TYPING_ROLES):
        return Exclusion("dates or times", "date")
    if is_fitted and not is_requested and is_named_identifier(column):
        return _exclude_identifier(column)
    has_codes = has_code_name(column)
    is_labels = has_codes or not (column.is_mostly_numeric or options.has_role("numeric"))
    if is_labels and _has_too_many_levels(column, int(column.value_indices.max()) + 1):
        return _exclude_identifier(column)
    typed_column = infer_column_type(table, column, has_codes)
    if _has_too_many_levels(column, len(typed_column.levels)):
        return _exclude_identifier(column)
    if is_fitted and not is_requested:
        check_unnamed_identifier(column, typed_column.levels)
    return typed_column


def is_date(column: ParsedColumn) -> bool:
    """Return whether `column` holds dates: by its stored type, its name and range, or its text."""
    if column.metadata.stored_type == "date":
        return True
    if not column.is_non_numeric.any():  # possibly a spreadsheet's serial day numbers
        is_named = "date" in column.name.lower().split("_")
        return is_named and bool(np.fmin.reduce(column.numbers, initial=np.inf) > 20_000)
    texts = map(column.get_text, np.flatnonzero(column.is_present)[:SAMPLE_ROWS])
    return bool(np.mean([bool(_DATE.fullmatch(text)) for text in texts]) > 0.5)


def _has_too_many_levels(column: ParsedColumn, level_count: int) -> bool:
    """Return whether `level_count` exceeds `MAX_LEVELS` or, unless confirmed, half of the rows."""
    if level_count > MAX_LEVELS:
        return True
    is_confirmed = column.options.has_role("keep", *_TYPING_ROLES)
    return not is_confirmed and level_count > max(column.is_present.sum() / 2, 4)


def _exclude_identifier(column: ParsedColumn) -> Exclusion:
    label_count = column.value_indices.max() + 1
    reason = f"identifier-like, {label_count:,} labels in {column.is_present.sum():,} rows"
    return Exclusion(reason, "identifier")
