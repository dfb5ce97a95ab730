"""Parse the written forms of names, numbers and missing values."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

NOT_APPLICABLE_TOKENS = ("N/A", "n/a", "N.A.", "n.a.")
MISSING_TOKENS = frozenset(
    {"", ".", "?", "NA", "na", *NOT_APPLICABLE_TOKENS, "NaN", "nan", "NaT", "<NA>", "\\N"}
    | {"NULL", "null", "Null", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!"}
)
_NUMBER_WITH_MARK = re.compile(r"[^\w.,]{0,3}(\d*(?:[\s.,']\d{3})*)([.,])(\d+)([eE].?\d+)?\W{0,2}")
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"([-+]?) ?([1-9]\d{{0,2}}(?:[ '’{thousands_mark}]\d{{3}})+|\d*)(?:[{mark}](\d*))?"
        r"([eE][-+]?\d+)? ?(%?)",
        re.ASCII,
    )
    for mark, thousands_mark in (".,", ",.")
}
_SIGN_TRANSLATION = str.maketrans({"−": "-", "–": "-"} | dict.fromkeys("$€£¥"))
_EMBEDDED_NUMBER = re.compile(r"(?:(?<!\w)[-+−])?(?:\d[\d.,]*\d|\d|(?<!\w)[.,]\d+)%?", re.ASCII)


def normalize_text(cell: Any) -> str:
    """Return a cell as normalised text, with single spaces; "" for a null."""
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:.15g}"
    return "" if cell is None else unicodedata.normalize("NFC", " ".join(str(cell).split()))


def is_same_name(first: Any, second: Any) -> bool:
    """Return whether two names are equal, ignoring spacing and case."""
    return normalize_text(first).casefold() == normalize_text(second).casefold()


def extract_number(text: str, decimal: str | None) -> float | None:
    """Return the one number in `text`, as in "5 - Very much"; None if it has none or several."""
    if (number := parse_number(text, decimal)) is not None:
        return number
    numbers = _EMBEDDED_NUMBER.findall(text)
    return parse_number(numbers[0], decimal) if len(numbers) == 1 else None


def parse_number(text: str, decimal: str | None) -> float | None:
    """Return the number that `text` denotes, or None.

    If the `decimal` mark is None, both "." and "," are tried, and an ambiguous `text` gives None.
    """
    if decimal is None:
        readings = {parse_number(text, mark) for mark in ".,"} - {None}
        return readings.pop() if len(readings) == 1 else None
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return math.inf
    text = text.translate(_SIGN_TRANSLATION).strip().removeprefix("'")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    match = _NUMBER_PATTERNS[decimal].fullmatch(text)
    if not match or not (match[2] or match[3]):
        return None
    integer_part = re.sub(r"\D", "", match[2])
    return float(f"{match[1]}{integer_part}.{match[3] or 0}{match[4] or ''}") / (
        100 if match[5] else 1
    )


def find_decimal_mark(
    columns: Iterable[Sequence[object]], separator: str | None = None
) -> str | None:
    """Return the decimal mark that the text cells of `columns` use, or None if it is ambiguous.

    A number such as 1,234 or 1.234 is no evidence by itself. `separator` is the file's delimiter.
    """
    observed_marks = set()
    is_ambiguous = False
    for column in columns:
        texts = [cell.strip() for cell in column if isinstance(cell, str)]
        for match in filter(None, map(_NUMBER_WITH_MARK.fullmatch, texts)):
            integer_part, mark, fraction, exponent = match.groups()
            if mark in integer_part:  # a repeated mark separates thousands
                observed_marks.add("." if mark == "," else ",")
            elif len(fraction) != 3 or exponent or not re.fullmatch(r"[1-9]\d{0,2}", integer_part):
                observed_marks.add(mark)
            elif not is_ambiguous and (mark, separator) != (".", ","):
                has_hundreds = any(len(text) == 3 and text.isdecimal() for text in texts)
                is_ambiguous = mark == "," or separator == ";" or has_hundreds
    if not observed_marks:
        return None if is_ambiguous else "."
    if len(observed_marks) == 1:
        return observed_marks.pop()
    return "." if separator == "," else None
