"""Give a column its type: as the user says, as its file declares, or as its cells are written."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from stepaway.datasets.parsing import ParsedColumn, ParsedTable
from stepaway.datasets.questions import Question, format_option, make_question
from stepaway.datasets.spelling import extract_number, normalize_text, parse_number
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Floats

MAX_CATEGORY_CODES = 12  # distinct whole numbers that could well be a category's codes
_MAX_MAGNITUDE = 1e100  # beyond it, and below its inverse, squares overflow or vanish
_MISSING_CODE = re.compile(r"-?(9+[6-9]?|77+|88+)(\.9+)?|-1")
_NON_ANSWER = re.compile(
    r"(?i)\b(do(n.?t| not) know|dk|refus\w*|declined|missing|unknown|n/?a|inap\w*|skip\w*"
    r"|no (answer|response|opinion|data)|not (applicable|asked|stated|sure|ascertained|known)"
    r"|can.?t (say|choose)|prefer not|wei(ß|ss) nicht|keine angabe|ne sait pas|no sabe)\b"
)
_MAX_QUOTED_VALUES = 8


@dataclass(frozen=True)
class Column:
    """A column with its type decided, and its values as numbers."""

    name: str
    kind: Literal["number", "category", "tick"]  # in a tick column a mark is 1, and a blank is 0
    values: Floats  # NaN where missing; a category has indices among its levels
    levels: Sequence[str] = ()
    codes: Sequence[float] = ()  # of each level, where the file stores numbers


def infer_column_type(table: ParsedTable, column: ParsedColumn, has_codes: bool = False) -> Column:
    """Return `column` as numbers, a category or ticks; or raise a `Question`.

    With `has_codes`, numbers are a category's codes.
    """
    options = column.options
    if options.has_role("numeric"):
        return _read_numbers(table, column)
    if options.has_role("categorical") or column.metadata.levels:
        return _read_category(table, column)
    if table.format != "frame" and _is_checkbox_column(column):
        values = np.where(column.is_present, 1.0, np.where(column.is_blank, 0.0, np.nan))
        return Column(column.name, "tick", values)
    if has_codes or _is_category(column):
        return _read_category(table, column)
    _check_value_labels(column)
    return _read_numbers(table, column)


def _is_checkbox_column(column: ParsedColumn) -> bool:
    """Return whether each cell is blank, missing, or has one and the same mark."""
    if not (column.is_blank.any() and column.is_present.any()):
        return False
    if column.is_non_numeric.any():
        return bool(column.value_indices.max() == 0)
    return bool((column.numbers[column.is_present] == 1).all())


def _is_category(column: ParsedColumn) -> bool:
    """Return whether `column` is categorical, or raise a `Question` if the evidence conflicts."""
    metadata = column.metadata
    is_included = column.options.has_role("include")
    if not column.is_mostly_numeric:
        return True
    if column.texts is not None and not is_included and _has_leading_zeros(column):
        return True
    if metadata.stored_type == "text" and not is_included:
        declaration = "is stored as text"
    elif metadata.measurement in ("nominal", "ordinal"):
        declaration = f"is declared {metadata.measurement}"
    else:
        return metadata.measurement != "scale" and _is_fully_labelled(column)
    distinct_count = int(column.value_indices.max()) + 1
    has_few_codes = distinct_count <= MAX_CATEGORY_CODES and (
        column.is_integer_valued or column.is_non_numeric.any()
    )
    if distinct_count <= 2 or has_few_codes or _is_mostly_labelled(column):
        return True
    if is_included:
        return False
    raise make_question(
        f'"{column.name}" {declaration}, but it holds {distinct_count:,} different numbers.',
        _list_type_answers(column.name),
    )


def _list_type_answers(name: str) -> dict[str, str]:
    """Return the options that make column `name` numeric or categorical, with their meanings."""
    return {
        format_option("numeric", name): "they are quantities",
        format_option("categorical", name): "they name categories",
    }


def _has_leading_zeros(column: ParsedColumn) -> bool:
    texts = column.get_labels().drop_duplicates()
    return bool(texts.str.isdecimal().all() and texts.str.match(r"0\d").any())


def _list_codes(column: ParsedColumn) -> list[float]:
    """Return the sorted distinct numbers in `column`."""
    return [float(code) for code in np.unique(column.numbers[column.is_present])]


def _is_fully_labelled(column: ParsedColumn) -> bool:
    labels = column.metadata.value_labels
    return bool(labels) and labels.keys() >= set(_list_codes(column))


def _is_mostly_labelled(column: ParsedColumn) -> bool:
    codes = _list_codes(column)
    return 2 * len(column.metadata.value_labels.keys() & codes) > len(codes)


def _check_value_labels(column: ParsedColumn) -> None:
    """Raise a `Question` about value labels, unless they only describe the points of a scale."""
    labels = column.metadata.value_labels
    if not labels or column.options.has_role("include") or column.options.only_blank_is_missing:
        return
    codes = _list_codes(column)
    labelled = [code for code in codes if code in labels]
    unlabelled = [code for code in codes if code not in labels]
    suspected_codes = [code for code in labelled if _NON_ANSWER.search(labels[code])]
    if unlabelled and not suspected_codes:
        # A scale's end is next to its other values. A code stands apart from them.
        step = max(np.diff(unlabelled).max(initial=1), (unlabelled[-1] - unlabelled[0]) / 10)
        suspected_codes = [
            code for code in labelled if not unlabelled[0] - step <= code <= unlabelled[-1] + step
        ]
        if column.metadata.measurement == "scale" and _is_mostly_labelled(column):
            suspected_codes = []
    is_partly_named = column.metadata.measurement != "scale" and len(labelled) > 3
    if len(codes) > 2 and (suspected_codes or is_partly_named):
        quoted = ", ".join(
            f'{normalize_text(code)} "{labels[code]}"' for code in labelled[-_MAX_QUOTED_VALUES:]
        )
        answers = {}
        if suspected_codes and len(suspected_codes) < len(codes) / 2:
            entries = (f"{column.name}={normalize_text(code)}" for code in suspected_codes)
            answers[format_option("missing", *entries)] = "those stand for no value"
        raise make_question(
            f'"{column.name}" may not be all one scale. Its labels include {quoted}.',
            answers | _list_type_answers(column.name),
        )


def _read_category(table: ParsedTable, column: ParsedColumn) -> Column:
    """Return `column` as a category, with levels in declared order or else in sorted order."""
    if word := column.not_applicable_token:
        raise make_question(
            f'Many cells of "{column.name}" are "{word}", which may be a level of its own.',
            {
                format_option("missing", f"{column.name}="): "it is a level",
                format_option("missing", f"{column.name}={word}"): "it stands for no value",
            },
        )
    codes = []
    if column.texts is None and not column.metadata.levels:
        codes = _list_codes(column)
        names = [column.metadata.value_labels.get(code) or normalize_text(code) for code in codes]
        counts = Counter(names)
        levels = [
            name if counts[name] == 1 else f"{name} ({normalize_text(code)})"
            for name, code in zip(names, codes, strict=True)
        ]
        indices = column.value_indices
    else:
        labels = column.get_labels()
        if column.metadata.levels:
            present = set(labels.unique())
            levels = [label for label in column.metadata.levels if label in present]
        else:
            labels = _merge_spellings(table, column, labels)
            levels = sorted(labels.unique(), key=_get_natural_sort_key)
        indices = pd.Index(levels, dtype=object).get_indexer(
            labels.reindex(range(len(column.numbers)))
        )
    return Column(column.name, "category", np.where(indices < 0, np.nan, indices), levels, codes)


def _merge_spellings(table: ParsedTable, column: ParsedColumn, labels: pd.Series) -> pd.Series:
    """Return `labels` with variants such as "male", "Male" and "male." spelled as the first.

    Short labels that differ only in case, such as the genotypes "aa" and "AA", raise a `Question`.
    """
    first_spellings: dict[str, str] = {}
    spellings = {}
    for row_index, text in labels.drop_duplicates().items():
        is_short = len(text) < 3 and text.casefold() != "no"
        key = text if is_short else unicodedata.normalize("NFKC", text).rstrip(".\0") or text
        spellings[text] = first_spellings.setdefault(key.casefold(), text)
        if is_short and column.options.has_role("categorical"):
            spellings[text] = text
        elif is_short and spellings[text] != text:
            raise make_question(
                f'{table.describe_cell(column, row_index)} differs from "{spellings[text]}" '
                "only in case. If they are the same, make them alike.",
                {format_option("categorical", column.name): "they are different levels"},
            )
    return labels.map(spellings)


def _get_natural_sort_key(label: str) -> tuple[float, str, str]:
    """Return a key that sorts numbers by value, followed by other labels alphabetically."""
    number = parse_number(label, ".")
    return np.inf if number is None else number, label.casefold(), label


def _read_numbers(table: ParsedTable, column: ParsedColumn) -> Column:
    """Return `column` as numbers, or raise an error about text, extreme values or missing codes."""
    numbers = column.numbers
    if column.is_non_numeric.any():
        raise _make_non_numeric_question(table, column)
    if column.texts is not None:
        texts = column.get_labels()
        is_percent = texts[numbers[texts.index] != 0].str.endswith("%")
        if is_percent.nunique() > 1:
            row_index = (is_percent == (is_percent.mean() < 0.5)).idxmax()
            cell = table.describe_cell(column, row_index)
            raise Question(f"{cell} is in a column where only some numbers have a % sign.")
    magnitude = np.fmax.reduce(np.abs(numbers), initial=0)
    if magnitude > _MAX_MAGNITUDE or 0 < magnitude < 1 / _MAX_MAGNITUDE:
        cell = table.describe_cell(column, np.nanargmax(abs(numbers)))
        raise InputError(f"{cell} is too extreme to fit. Correct it, or rescale the column.")
    is_confirmed = column.options.has_role("include", "numeric")
    if table.format != "frame" and not (is_confirmed or column.options.only_blank_is_missing):
        _check_missing_codes(table, column)
    return Column(column.name, "number", numbers)


def _make_non_numeric_question(table: ParsedTable, column: ParsedColumn) -> Question:
    """Return the question about a column of numbers in which some cells are not."""
    words = column.get_labels().loc[np.flatnonzero(column.is_non_numeric)].drop_duplicates()
    cell = table.describe_cell(column, words.index[0])
    if any(parse_number(words.iloc[0], mark) is not None for mark in ".,"):
        if table.decimal:
            return Question(
                f'{cell} does not fit the decimal mark of the others, "{table.decimal}".'
            )
        answers = {'--decimal "."': "1.234 is just over 1", '--decimal ","': "1,234 is just over 1"}
        return make_question(f"{cell} could be read in two ways.", answers)
    words_without_number = [word for word in words if extract_number(word, table.decimal) is None]
    options = []
    meanings = []
    if len(words_without_number) < len(words):
        options.append(format_option("numeric", column.name))
        meanings.append("take the one number in each cell")
    if words_without_number:
        entries = (f"{column.name}={word}" for word in words_without_number[:_MAX_QUOTED_VALUES])
        options.append(format_option("missing", *entries))
        meanings.append(f"{'it stands' if len(words) == 1 else 'the words stand'} for no value")
    answers = {" ".join(options): "; ".join(meanings)}
    if not column.options.has_role("response"):
        answers[format_option("categorical", column.name)] = "every value names a category"
    if words.iloc[0] in words_without_number:
        return make_question(f"{cell} is not a number. If it means 0, write 0.", answers)
    return make_question(f"{cell} has a unit or a word beside its number.", answers)


def _check_missing_codes(table: ParsedTable, column: ParsedColumn) -> None:
    """Raise a `Question` about an extreme value such as −999 that lies far from the others."""
    numbers = column.numbers
    for code in (np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)):
        if not _MISSING_CODE.fullmatch(f"{code:.9g}") or code in column.metadata.value_labels:
            continue
        margin = 2 if abs(code) > 90 else 0  # 998 goes with 999
        other_values = np.unique(numbers[abs(numbers - code) > margin])
        min_count = 3 if code == -1 else 2
        is_far = len(other_values) >= min_count and abs(other_values - code).min() >= np.ptp(
            other_values
        )
        if is_far or (
            len(other_values) > 4 and code < 0 <= other_values[0] and not (other_values % 1).any()
        ):
            codes = np.unique(numbers[abs(numbers - code) <= margin])
            entries = (f"{column.name}={value:g}" for value in codes)
            raise make_question(
                f"{table.describe_cell(column, (numbers == code).argmax())} looks like a code.",
                {
                    format_option("missing", *entries): "it stands for no value",
                    format_option("include", column.name): "it is a real value",
                },
            )
