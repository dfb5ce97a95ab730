"""Decide the family of the model from the response, and which of two values is the event."""

import re
from dataclasses import dataclass

import numpy as np

from stepaway.datasets.cells import Mask
from stepaway.datasets.columns import Column
from stepaway.datasets.options import TableOptions
from stepaway.datasets.parsing import ParsedColumn, ParsedTable
from stepaway.datasets.questions import format_option, make_question
from stepaway.datasets.spelling import extract_number, is_same_name, normalize_text, parse_number
from stepaway.engine.errors import InputError, suggest_spelling
from stepaway.engine.families import FAMILIES, Family, get_default_family
from stepaway.engine.numerics.kernel import Floats

_EVENT_LABEL = re.compile(
    r"y(es)?|t(rue)?|ja|oui|s[ií]|event|case|dead|death|died|success|pos\w*", re.I
)
_NON_EVENT_LABEL = re.compile(
    r"(n|no|not|non|none|nein|false|f|neg\w*|control|absent)(\W.*)?", re.I
)
# These three are searched for in a name's words, which are joined by spaces.
_TIME_NAME = re.compile(
    r"\b(\w{0,4}time|t|tte|os|pfs|dfs|rfs|surv\w*|follow ?up|fu|duration|tenure|t?stop"
    r"|(year|month|week|day|hour)s?)\d?\b"
)
_SURVIVAL_NAME = re.compile(r"\b(surv(ival)? ?(time|years|months|weeks|days)|futime|time to)\b")
_STATUS_NAME = re.compile(
    r"^((vital|fu|os|pfs|dfs|rfs|surv\w*|event|death|p) ?)?stat(us)?$|^(os|pfs|dfs|rfs|delta)$"
    r"|\b(event|cens|censor\w*|dead|death|died|deceased|alive|relapse\w*|recur\w*|fail\w*|churn\w*)\b"
)
_CLASS_NAME = re.compile(r"\b(class|type|group|category|code|diagnosis|cause|species|outcome)\b")
_MAX_CLASS_CODES = 4
_MAX_NAMED_CLASS_CODES = 10


@dataclass(frozen=True)
class TypedResponse:
    """The response's numeric values, and the family of its model."""

    values: Floats  # of the complete rows
    family: Family
    event: str | None = None  # the value that is coded as 1, if there are two


def get_requested_family(options: TableOptions) -> Family | None:
    """Return the family that `options` names, or None. An unknown name raises `InputError`."""
    if options.family is None:
        return None
    name = normalize_text(options.family).lower()
    if name not in FAMILIES:
        hint = " Censoring is not supported." if name == "cox" else suggest_spelling(name, FAMILIES)
        raise InputError(f'--family must be {" or ".join(FAMILIES)}, not "{options.family}".{hint}')
    return FAMILIES[name]


def read_response(column: Column, is_complete: Mask, options: TableOptions) -> TypedResponse:
    """Return the response of the complete rows. Two values are binary, unless `--family` is set."""
    values = column.values[is_complete]
    distinct = np.unique(values)
    labels = [
        column.levels[int(value)] if column.levels else normalize_text(value)
        for value in distinct[:6].tolist()
    ]
    codes = [column.codes[int(value)] for value in distinct] if column.codes else []
    family = get_requested_family(options) or get_default_family(len(distinct) == 2)
    is_binary = family.is_binary
    if len(distinct) == 2 and (is_binary or column.levels or options.event is not None):
        event_index = _find_event(labels, codes, options.event)
        return TypedResponse(
            (values == distinct[event_index]).astype(float), family, labels[event_index]
        )
    preview = ", ".join(labels) + ("…" if len(distinct) > 6 else "")
    description = f'The response "{column.name}" has {len(distinct):,} values ({preview}).'
    if is_binary or options.event is not None:
        raise InputError(f"{description} An event needs two.")
    if not column.levels:
        return TypedResponse(values, family)
    if column.codes and options.family:
        return TypedResponse(np.array(column.codes)[values.astype(int)], family)
    evidence = f"{description} It must be numbers, or have two values."
    answers = {}
    if column.codes:
        answers["--family linear"] = "fit its codes as a quantity"
    elif all(extract_number(label, ".") is not None for label in column.levels):
        answers[format_option("numeric", column.name)] = "fit the one number in each cell"
    if len(distinct) <= _MAX_CLASS_CODES:
        answers |= _list_class_answers(column.name, labels)
    raise make_question(evidence, answers)


def _list_class_answers(name: str, labels: list[str]) -> dict[str, str]:
    """Return the option that reduces response `name` to its first two `labels`, and its meaning."""
    option = format_option("missing", *(f"{name}={label}" for label in labels[2:]))
    return {option: f"compare just two classes, such as {labels[0]} and {labels[1]}"}


def _find_event(labels: list[str], codes: list[float], requested: object) -> int:
    """Return the index, 0 or 1, of the event among two sorted values."""
    if requested is None:
        if codes == [0, 1]:
            return 1
        first, second = (label.casefold() for label in labels)
        is_negated = len(first) > 2 and first in second  # as in "NoDisease" or "disease-free"
        is_first_event = (
            is_negated or _EVENT_LABEL.fullmatch(first) or _NON_EVENT_LABEL.fullmatch(second)
        )
        return 0 if is_first_event else 1
    number = parse_number(normalize_text(requested), ".")
    for index, label in enumerate(labels):
        code = codes[index] if codes else parse_number(label, ".")
        if is_same_name(label, requested) or (number is not None and number == code):
            return index
    raise InputError(f'The event must be "{labels[0]}" or "{labels[1]}", not "{requested}".')


def check_response_family(table: ParsedTable, column: ParsedColumn, typed: Column) -> None:
    """Raise a `Question` about numbers that may be class codes or censored survival times."""
    if table.options.family or typed.kind != "number":
        return
    distinct = np.unique(column.numbers[column.is_present])
    if len(distinct) <= 2:
        return
    if distinct[0] >= 0:
        _check_survival_time(table, column)
    is_quantity = column.options.has_role("numeric") or column.metadata.measurement == "scale"
    is_named = _CLASS_NAME.search(_split_name(column.name))
    max_codes = _MAX_NAMED_CLASS_CODES if is_named else _MAX_CLASS_CODES
    has_few_codes = len(distinct) <= min(max_codes, column.is_present.sum() / 2)
    if has_few_codes and column.is_integer_valued and not is_quantity:
        labels = list(map(normalize_text, distinct.tolist()))
        raise make_question(
            f'The response "{column.name}" has only the values {", ".join(labels)}, which may be '
            "codes of classes. A model of more than two classes is not supported.",
            {"--family linear": "they are quantities"} | _list_class_answers(column.name, labels),
        )


def _check_survival_time(table: ParsedTable, column: ParsedColumn) -> None:
    """Raise a `Question` if the names or a status column suggest that `column` is censored."""
    name = _split_name(column.name)
    if not _TIME_NAME.search(name):
        return
    status = next((other for other in table.columns if _is_possible_status(other, column)), None)
    if status is None and not _SURVIVAL_NAME.search(name):
        return
    evidence = f'The response "{column.name}" may be a survival time'
    answers = {"--family linear": "no time is censored, so fit them as they are"}
    if status is not None:
        evidence += f', with "{status.name}" saying which times are censored'
    if status is not None and status.value_indices.max() == 1:
        options = f"{format_option('response', status.name)} {format_option('drop', column.name)}"
        answers[options] = "model whether the event happened, and not when"
    raise make_question(
        f"{evidence}. Censoring is not supported, and least squares on censored times is biased.",
        answers,
    )


def _is_possible_status(column: ParsedColumn, time_column: ParsedColumn) -> bool:
    """Return whether `column` may be the censoring indicator of `time_column`.

    Either its name says so, or it marks almost exactly the rows at the last time.
    """
    if column is time_column or not 1 <= column.value_indices.max(initial=0) <= 3:
        return False
    if _STATUS_NAME.search(_split_name(column.name)):
        return True
    is_last = time_column.numbers == np.nanmax(time_column.numbers)
    last_value = np.bincount(column.value_indices[is_last] + 1).argmax() - 1
    agreement = np.mean((column.value_indices == last_value) == is_last)
    return bool(column.value_indices.max() == 1 and 0.2 < is_last.mean() < 0.9 and agreement > 0.97)


def _split_name(name: str) -> str:
    """Return "os months" for "OS_months" or "osMonths"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
