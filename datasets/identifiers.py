"""Recognise a column that names rows, or the subjects that they belong to."""

import re
from collections.abc import Sequence

import numpy as np

from stepaway.datasets.parsing import ParsedColumn
from stepaway.datasets.questions import format_option, make_question

MAX_LEVELS = 200
_MIN_UNITS = 10  # with fewer, clinics or blocks are an ordinary category
_MAX_CATEGORY_CODES = 20

# Whole numbers under such a name are codes, and never quantities.
_CODE_NAME = re.compile(
    r"(?i:(.*[\W_])?id|index|row(names| ?(no|number))?|obs|no\.?|#|unnamed: \d+|\.\.\.1"
    r"|(subject|patient|participant|respondent|case|record)\W?(id|no|number)?)|.*[a-z]I[Dd]"
)
_NUMBER = r"[\W_]?(id|no|nr|num|number|#)\.?"
_SUBJECT = r"subj(ect)?|patient|participant|respondent|person"
_UNIT = (
    r"student|child|employee|customer|animal|rat|mouse|chick|plant|tree|litter|pair|family"
    r"|household|clinic|hospital|cent(er|re)|site|school|class|firm|store|cluster|stratum|case"
    r"|record|index|obs"
)
_SUBJECT_NAME = re.compile(
    rf"(?i)id({_NUMBER})?|mrn|seqn|({_SUBJECT})({_NUMBER})?|(seq|serial|pt|pat){_NUMBER}"
    r"|(p|s|u|hh|sub|usubj|study|user|emp|cust|resp|rec|case)id"
)
_NUMBERED_NAME = re.compile(rf"(?i:.*[\W_]id|({_UNIT}){_NUMBER})|.*[a-z]I[Dd]")
_UNIT_NAME = re.compile(
    rf"(?i){_UNIT}|.*[\W_](clinic|site|cent(er|re)|cluster|stratum|pair|litter)"
)
_TIME_NAME = re.compile(
    r"(?i)(.*[\W_])?(t|time|age|(year|quarter|month|week|day|hour)s?|yr|period)"
)


def has_code_name(column: ParsedColumn) -> bool:
    """Return whether a column that no option names holds whole numbers named like `region_id`."""
    is_plain = not (column.options.roles or column.metadata.value_labels)
    return is_plain and bool(_CODE_NAME.fullmatch(column.name)) and column.is_integer_valued


def is_named_identifier(column: ParsedColumn) -> bool:
    """Return whether a column's name says that it identifies units, and its values agree.

    Its values must be whole numbers or labels. A name that is a mere noun, such as `school`, could
    be a measurement, so there each unit's rows must also lie together or be equally many.
    """
    patterns = _SUBJECT_NAME, _NUMBERED_NAME, _UNIT_NAME
    is_subject, is_numbered, is_unit = (pattern.fullmatch(column.name) for pattern in patterns)
    if not (is_subject or is_numbered or is_unit) or column.metadata.value_labels:
        return False
    if (
        column.is_mostly_numeric
        and not column.is_non_numeric.any()
        and not column.is_integer_valued
    ):
        return False
    label_count = column.value_indices.max() + 1
    if label_count < 3:
        return False
    if (is_subject or is_numbered) and label_count > _MAX_CATEGORY_CODES:
        return True
    if column.is_non_numeric.any() and not column.get_labels().head(100).str.contains(r"\d").all():
        return False
    is_blocked = _is_contiguous(column) or _get_modal_size_proportion(column) == 1
    if is_subject:
        return bool(label_count >= _MIN_UNITS or is_blocked)
    return bool(label_count >= _MIN_UNITS and is_blocked and _has_dense_or_repeated_codes(column))


def check_unnamed_identifier(column: ParsedColumn, levels: Sequence[str]) -> None:
    """Raise a `Question` about values that seem to number the rows, or many groups of rows.

    `levels` are those of the column as it was typed; a column of numbers has none.
    """
    if levels:
        patterns = {re.sub(r"\d+$", "0", label) for label in levels}
        if len(levels) > _MAX_CATEGORY_CODES and len(patterns) == 1 and patterns != {"0"}:
            raise make_question(
                f'"{column.name}" numbers {len(levels):,} groups of rows, from {levels[0]} to '
                f"{levels[-1]}, as an identifier would.",
                {
                    format_option("group", column.name): "it identifies groups of related rows",
                    format_option("categorical", column.name): "it is a candidate",
                },
            )
        return
    if (
        column.is_non_numeric.any()
        or not column.is_integer_valued
        or _TIME_NAME.fullmatch(column.name)
    ):
        return
    numbers = column.numbers[column.is_present]
    label_count = int(column.value_indices.max()) + 1
    if label_count <= _MAX_CATEGORY_CODES:
        return
    is_dense = np.ptp(numbers) < 1.5 * label_count
    steps = np.diff(numbers)
    answers = {format_option("drop", column.name): "it is an identifier"}
    span = f"from {numbers.min():,.0f} to {numbers.max():,.0f}"
    if label_count == len(numbers) and (is_dense or ((steps > 0).all() and np.median(steps) <= 5)):
        evidence = f"gives each row its own whole number, {span}"
    elif is_dense and (_UNIT_NAME.fullmatch(column.name) or _has_equal_blocks(column)):
        evidence = f"numbers {label_count:,} groups of rows, {span}"
        answers = {format_option("group", column.name): "it identifies groups of related rows"}
    else:
        return
    answers[format_option("numeric", column.name)] = "it is a quantity"
    raise make_question(f'"{column.name}" {evidence}, as an identifier would.', answers)


def _has_equal_blocks(column: ParsedColumn) -> bool:
    """Return whether each value's rows are contiguous, and most such blocks have the same size."""
    return _is_contiguous(column) and _get_modal_size_proportion(column) >= 0.8


def _has_dense_or_repeated_codes(column: ParsedColumn) -> bool:
    """Return whether the values are labels, are repeated, or are nearly consecutive numbers.

    This excludes a few distinct measurements, which trivially form groups of equal size.
    """
    indices = column.value_indices[column.is_present]
    if column.is_non_numeric.any() or 2 * (indices.max() + 1) <= len(indices):
        return True
    return bool(np.ptp(column.numbers[column.is_present]) < 2 * len(indices))


def _is_contiguous(column: ParsedColumn) -> bool:
    """Return whether the rows of each value lie together."""
    indices = column.value_indices[column.is_present]
    return bool(np.count_nonzero(np.diff(indices)) == indices.max())


def _get_modal_size_proportion(column: ParsedColumn) -> float:
    """Return the proportion of distinct values that have the most common row count."""
    sizes = np.bincount(column.value_indices[column.is_present])
    return float(np.bincount(sizes).max() / len(sizes))
