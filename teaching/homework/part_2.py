"""Score part 2: the measure on the holdout data, and the variables that a student then believes."""

import math
import re
import unicodedata
from collections.abc import Set

from stepaway.datasets.spelling import parse_number

UNDEFINED_MEASURE = "NA"  # in the key, for a measure that depends on the software
_RELATIVE_TOLERANCE = 0.0101  # whether it was rounded or truncated to three significant digits


def parse_measure(text: str) -> float:
    """Return a number written like "21.3" or "RMSE = 21,3"; NaN if unparsable."""
    digits = re.sub(r"^[^\d]*[=:]|\s", "", unicodedata.normalize("NFKC", text))
    is_decimal_comma = digits.rfind(",") > digits.rfind(".")
    value = parse_number(digits, "," if is_decimal_comma else ".")
    return math.nan if value is None else value


def is_measure_correct(text: str, key_text: str) -> bool:
    """Return whether `text` agrees with `key_text`. Any number agrees with an undefined one."""
    value = parse_measure(text)
    if key_text in (UNDEFINED_MEASURE, ""):  # a spreadsheet or pandas may save it as empty
        return math.isfinite(value) or text == UNDEFINED_MEASURE
    expected = parse_measure(key_text)
    values = value, parse_measure(text.replace(",", ""))  # "1,230" has two readings
    return any(abs(option - expected) <= _RELATIVE_TOLERANCE * expected for option in values)


def score_beliefs(
    believed: Set[str], model: Set[str], true_names: Set[str], has_correct_measure: bool
) -> float:
    """Return Youden's J of `believed` among the variables of `model`, or 0 if it is negative.

    J is the proportion of true variables believed, minus that of nuisance variables, so believing
    all or none scores 0. If `model` lacks either kind, all or none is the correct answer, which
    then counts only with `has_correct_measure`.
    """
    true_in_model = model & true_names
    nuisance_in_model = model - true_names
    if not (true_in_model and nuisance_in_model) and not has_correct_measure:
        return 0.0
    sensitivity = len(believed & true_in_model) / len(true_in_model) if true_in_model else 1.0
    false_positive_rate = len(believed - true_names) / (len(nuisance_in_model) or len(model) or 1)
    return max(sensitivity - false_positive_rate, 0.0)
