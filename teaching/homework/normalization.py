"""Normal forms of a name, from the strictest to the loosest, for comparing its spellings."""

import re
import unicodedata
from collections import Counter
from itertools import groupby

from stepaway.datasets.spelling import normalize_text
from stepaway.engine.text import sanitise_line

# Letters that have no Unicode decomposition, but that people type as the base letter.
_STROKE_DECOMPOSITIONS = str.maketrans(
    {"đ": "d\u0335", "ħ": "h\u0335", "ł": "l\u0337", "ø": "o\u0338", "ı": "i"}
)


def normalize_name(text: str) -> str:
    """Return the exact spelling of `text`: what survives being written to a CSV and read back.

    The apostrophe that `escape_spreadsheet_cell` adds is not part of a name.
    """
    return normalize_text(re.sub(r"^'(?=\s*[-=+@])", "", normalize_text(sanitise_line(text))))


def fold_case(text: str) -> str:
    """Return `text` case-folded, in Unicode normal form NFKD."""
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())


def is_word_character(character: str) -> bool:
    """Return True for a letter, a digit or a combining mark. `\\w` excludes the marks."""
    return unicodedata.category(character)[0] in "LMN"


def split_words(text: str) -> list[str]:
    """Return the case-folded words of `text`, with their combining marks."""
    runs = groupby(fold_case(text), is_word_character)
    return ["".join(characters) for is_word, characters in runs if is_word]


def strip_punctuation(text: str) -> str:
    """Return the case-folded words of `text`, joined without separators."""
    return "".join(split_words(text))


def strip_accents(text: str) -> str:
    """Return `text` case-folded, without accents. Vowel signs, as in Devanagari, remain."""
    return "".join(character for character in _decompose_text(text) if not _is_accent(character))


def count_accents(text: str) -> Counter[tuple[str, str]]:
    """Count each pair of a base letter and an accent in `text`."""
    accents = Counter[tuple[str, str]]()
    base = ""
    for character in _decompose_text(text):
        if _is_accent(character):
            accents[base, character] += 1
        else:
            base = character
    return accents


def _decompose_text(text: str) -> str:
    return fold_case(text).translate(_STROKE_DECOMPOSITIONS)


def _is_accent(character: str) -> bool:
    """Return True for a mark that people omit: an accent, a nukta, a Hebrew or Arabic point."""
    combining_class = unicodedata.combining(character)
    return combining_class in (1, 7) or 10 <= combining_class <= 35 or combining_class >= 200
