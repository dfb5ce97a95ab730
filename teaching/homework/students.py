"""Students' identities: which names are the same, their file names, and who gave an answer."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import count, groupby

from stepaway.teaching.homework.normalization import (
    count_accents,
    is_word_character,
    normalize_name,
    split_words,
    strip_accents,
    strip_punctuation,
)

_MAX_STEM_LENGTH = 60  # characters, of up to 4 bytes each


def get_identity_key(name: str) -> str:
    """Return what two spellings of one student share: the words, with all their marks."""
    return " ".join(split_words(name)) or normalize_name(name)


def make_file_names(students: Sequence[str]) -> list[str]:
    """Return distinct file names. Latin accents are kept only where they tell students apart."""
    short_stems = [_make_stem(_strip_latin_accents(student)) for student in students]
    stem_counts = Counter(short_stems)
    files: dict[str, str] = {}  # by case-folded name, as some file systems ignore case
    for student, short_stem in zip(students, short_stems, strict=True):
        stem = short_stem if stem_counts[short_stem] == 1 else _make_stem(student)
        options = (f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv" for number in count(1))
        file = next(option for option in options if option.casefold() not in files)
        files[file.casefold()] = file
    return list(files.values())


def _strip_latin_accents(name: str) -> str:
    return re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", name.lower()))


def _make_stem(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).lower()
    runs = groupby(text, lambda character: character == "_" or is_word_character(character))
    stem = "-".join("".join(characters) for is_word, characters in runs if is_word)
    return unicodedata.normalize("NFC", stem)[:_MAX_STEM_LENGTH] or "student"


def _sort_words(name: str) -> str:
    return " ".join(sorted(split_words(name)))


def _get_accentless_keys(name: str) -> set[str]:
    text = strip_accents(name)
    return {strip_punctuation(text), _sort_words(text)} - {""}


def _parse_student_number(name: str) -> str:
    """Return "7" for "student-07", "Student 7" or "007"; else an empty string."""
    match = re.fullmatch(r"(?:student)?0*(\d+)", strip_punctuation(name))
    return match[1] if match else ""


class StudentIndex:
    """Finds the entries of a key that a typed name may mean."""

    def __init__(self, key: Sequence[Mapping[str, str]]) -> None:
        self._names = [entry["student"] for entry in key]
        files = [entry["file"] for entry in key]
        # The strictest comparison first. The first that matches any student decides.
        self._indexes = [
            _build_index(normalize_name, self._names),
            _build_index(str.casefold, files),
            _build_index(get_identity_key, self._names),
            _build_index(strip_punctuation, self._names),
            _build_index(_sort_words, self._names),
        ]
        self._accentless_index: dict[str, set[int]] = {}
        for index, name in enumerate(self._names):
            for spelling in _get_accentless_keys(name):
                self._accentless_index.setdefault(spelling, set()).add(index)
        self._fallback_indexes = [
            _build_index(get_identity_key, [file.removesuffix(".csv") for file in files]),
            _build_index(strip_punctuation, files),
            _build_index(_parse_student_number, self._names),
        ]

    def find_students(self, name: str) -> set[int]:
        """Return the indices in the key of every student that `name` matches equally well."""
        return (
            _search_indexes(self._indexes, name)
            or self._find_without_accents(name)
            or _search_indexes(self._fallback_indexes, name)
        )

    def _find_without_accents(self, name: str) -> set[int]:
        """Return the students that match `name` if either spelling may omit accents.

        Contradictory accents mean different people.
        """
        typed_accents = count_accents(name)
        matches: set[int] = set()
        for spelling in _get_accentless_keys(name):
            for index in self._accentless_index.get(spelling, ()):
                listed_accents = count_accents(self._names[index])
                if typed_accents <= listed_accents or listed_accents <= typed_accents:
                    matches.add(index)
        return matches


type _Index = tuple[Callable[[str], str], dict[str, set[int]]]


def _build_index(normalize: Callable[[str], str], names: Sequence[str]) -> _Index:
    """Return `normalize`, and the indices of `names` by their normalised spelling."""
    indices: dict[str, set[int]] = {}
    for index, name in enumerate(names):
        if spelling := normalize(name):
            indices.setdefault(spelling, set()).add(index)
    return normalize, indices


def _search_indexes(indexes: Sequence[_Index], name: str) -> set[int]:
    """Return the matches for `name` in the first of `indexes` that has any."""
    matches = (indices.get(normalize(name)) for normalize, indices in indexes)
    return next(filter(None, matches), set())
