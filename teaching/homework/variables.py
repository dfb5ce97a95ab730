"""Write a list of variable names in one cell, and parse a list in any notation that people use."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from stepaway.teaching.homework.normalization import (
    fold_case,
    is_word_character,
    normalize_name,
    strip_accents,
    strip_punctuation,
)

EMPTY_MODEL_WORDS = ("none", "nothing", "empty", "nil", "no variables", "intercept only")
_FILLER_WORDS = {*map(strip_punctuation, EMPTY_MODEL_WORDS), "no", "na", "null", "nullmodel"}
_FILLER_WORDS |= {"intercept", "only", "and", "1"}
_FILLER_PUNCTUATION = re.compile(r"""[-–—.&*•\s"'`“”‘’()\[\]{}]*""")
_KEY_ITEM = re.compile(r'("(?:[^"]|"")*"|[^;]*)(?:;|$)')
_ITEM_SEPARATOR = re.compile(r"[;,+|\n]|(?<=\s)(?:and|&)(?=\s)", re.IGNORECASE)
_WORD_SEPARATOR = re.compile(r"\s*/\s*|\s+")
_BRACKETED = re.compile(r"c?\((.*)\)|\[(.*)\]|\{(.*)\}", re.DOTALL)
_QUOTED = re.compile(r"""["'`“‘](.+)["'`”’]""")
_MAX_PADDING = 20  # characters of spaces and quotes that a spelling may add to a name


def _normalize_like_r(text: str) -> str:
    """Return `text` as R's read.csv renames a column, case-folded."""
    return "".join(c if c == "_" or is_word_character(c) else "." for c in fold_case(text))


# Loose spellings, the strictest first. The first form that matches any name decides.
_SYMBOL_PRESERVING_FORMS: tuple[Callable[[str], str], ...] = (
    fold_case,
    _normalize_like_r,
    lambda text: re.sub(r"[\s_.-]", "", fold_case(text)),
)
_LOOSE_FORMS: tuple[Callable[[str], str], ...] = (
    *_SYMBOL_PRESERVING_FORMS,
    strip_punctuation,
    lambda text: strip_punctuation(strip_accents(text)),
)


def format_names(names: Iterable[str]) -> str:
    """Join `names` with semicolons, quoting as CSV does any that holds `;` or `"`."""
    return ";".join(map(_quote_name, names))


def split_names(cell: str) -> list[str]:
    """Invert `format_names`."""
    return [normalize_name(_unquote_name(item)) for item in _KEY_ITEM.findall(cell) if item.strip()]


def _quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if ";" in name or '"' in name else name


def _unquote_name(item: str) -> str:
    name = item[1:-1].replace('""', '"')
    return name if _quote_name(name) == item else item


class ParsedList(NamedTuple):
    """One interpretation of a text. The counts say how far it is from the exact spellings."""

    names: tuple[str, ...] = ()
    unresolved: tuple[str, ...] = ()  # items that match no name, or several
    ignored_count: int = 0  # empty items and filler words
    respelled_count: int = 0  # names that differ in more than case
    adjusted_count: int = 0  # names that differ in case; quotes, brackets or a formula removed

    @property
    def cost(self) -> tuple[int, ...]:
        """The sort key of this interpretation; the lowest is the most plausible."""
        counts = self.ignored_count, self.respelled_count, self.adjusted_count
        return len(self.unresolved), *counts, len(self.names)

    def concatenate(self, other: ParsedList) -> ParsedList:
        """Return this list followed by `other`, with their counts added."""
        return ParsedList(
            self.names + other.names,
            self.unresolved + other.unresolved,
            self.ignored_count + other.ignored_count,
            self.respelled_count + other.respelled_count,
            self.adjusted_count + other.adjusted_count,
        )


class VariableParser:
    """Parses lists of one student's variables.

    A separator may be part of a name, so every segmentation of the text is considered, and the
    one with the lowest `ParsedList.cost` is returned.
    """

    def __init__(self, names: Iterable[str], response: str = "y") -> None:
        self._names = set(names)
        self._response_name = response
        self._max_length = max(map(len, self._names), default=0) + _MAX_PADDING

    def parse_list(self, text: str) -> ParsedList:
        """Return the lowest-cost interpretation of `text` as a list of variable names."""
        if "\n" not in text and self._names.issuperset(names := split_names(text)):
            return ParsedList(tuple(names))
        return _select_lowest_cost(
            self._parse_items(body).concatenate(ParsedList(adjusted_count=int(body != text)))
            for body in self._unwrap_list(text)
        )

    def find_loose_matches(self, item: str) -> list[str]:
        """Return the names that `item` matches under the strictest form that matches any."""
        # Punctuation that separates items is never dropped: "km, h" is not the name "km/h".
        has_separator = "~" in item or _ITEM_SEPARATOR.search(item)
        forms = _SYMBOL_PRESERVING_FORMS if has_separator else _LOOSE_FORMS
        for form, index in zip(forms, self._indexes, strict=False):
            # In R's form, `item` has been renamed already, so only its case is folded.
            key = fold_case(item) if form is _normalize_like_r else form(item)
            if key and key in index:
                return index[key]
        return []

    @cached_property
    def _indexes(self) -> list[dict[str, list[str]]]:
        indexes: list[dict[str, list[str]]] = [{} for _ in _LOOSE_FORMS]
        for name in sorted(self._names):
            for form, index in zip(_LOOSE_FORMS, indexes, strict=True):
                index.setdefault(form(name), []).append(name)
        return indexes

    def _unwrap_list(self, text: str) -> Iterator[str]:
        """Yield `text`, the inside of its brackets, and the right-hand side of its formula."""
        yield text
        if match := _BRACKETED.fullmatch(text):
            yield "".join(match.groups(""))
        response = re.escape(self._response_name)
        if match := re.match(rf"`?{response}`?\s*[~=]|[^;,+|~\n]*~", text, re.IGNORECASE):
            yield text[match.end() :]

    def _parse_items(self, text: str) -> ParsedList:
        if _ITEM_SEPARATOR.search(text):
            return self._segment_text(text, _ITEM_SEPARATOR, self._parse_item)
        return _select_lowest_cost(
            [self._parse_item(text.strip()), self._parse_words(text.strip())]
        )

    def _parse_item(self, item: str) -> ParsedList:
        """Parse the text between two separators: as one name if it can be, else word by word."""
        return self._match_name(item) or _match_filler(item) or self._parse_words(item)

    def _parse_words(self, item: str) -> ParsedList:
        return self._segment_text(item, _WORD_SEPARATOR, self._parse_word)

    def _parse_word(self, word: str) -> ParsedList:
        return self._match_name(word) or _match_filler(word) or ParsedList(unresolved=(word,))

    def _segment_text(
        self, text: str, separator: re.Pattern[str], parse_piece: Callable[[str], ParsedList]
    ) -> ParsedList:
        """Split `text` at `separator`, rejoining consecutive pieces where they spell one name."""
        matches = list(separator.finditer(text))
        starts = [0, *(match.end() for match in matches)]
        ends = [*(match.start() for match in matches), len(text)]
        prefixes = [ParsedList()]  # the best interpretation of the first 0, 1, … pieces
        for last, end in enumerate(ends):
            options = [prefixes[last].concatenate(parse_piece(text[starts[last] : end].strip()))]
            for first in reversed(range(last)):
                if end - starts[first] > self._max_length:
                    prefixes[first] = ParsedList()  # unreachable from now on; bounds the memory
                    break
                if parsed := self._match_name(text[starts[first] : end].strip()):
                    options.append(prefixes[first].concatenate(parsed))
            prefixes.append(_select_lowest_cost(options))
        return prefixes[-1]

    def _match_name(self, item: str) -> ParsedList | None:
        """Return `item` as one name, or as unresolved if it is ambiguous; None if it is neither."""
        spellings = _list_spellings(item)
        for spelling in spellings:
            if "\n" not in spelling and (name := normalize_name(spelling)) in self._names:
                return ParsedList((name,), adjusted_count=int(spelling != item))
        for spelling in reversed(spellings):
            matches = self.find_loose_matches(spelling)
            if len(matches) > 1:
                return ParsedList(unresolved=(spelling,))
            if matches:
                is_respelled = fold_case(matches[0]) != fold_case(spelling)
                if is_respelled and _match_filler(spelling):  # "N/A" is not the name "Na"
                    return None
                return ParsedList(
                    (matches[0],), respelled_count=int(is_respelled), adjusted_count=1
                )
        return None


def _list_spellings(item: str) -> Sequence[str]:
    """Return `item`, followed by `item` without its quotes or its final period."""
    if match := _QUOTED.fullmatch(item):
        return item, match[1], match[1].replace('""', '"')
    return (item, item[:-1]) if re.search(r"[^\W_]\.$", item) else (item,)


def _match_filler(item: str) -> ParsedList | None:
    is_filler = _FILLER_PUNCTUATION.fullmatch(item) or strip_punctuation(item) in _FILLER_WORDS
    return ParsedList(ignored_count=1) if is_filler else None


def find_empty_model_word(names: Iterable[str]) -> str:
    """Return a word for an empty list that is none of `names`; else an empty pair of brackets."""
    parser = VariableParser(names)
    return next((word for word in EMPTY_MODEL_WORDS if not parser.parse_list(word).names), "[]")


def _select_lowest_cost(options: Iterable[ParsedList]) -> ParsedList:
    return min(options, key=lambda parsed: parsed.cost)
