"""Generate, validate and look up the names of candidates."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from stepaway.engine.designs.design import Candidate
from stepaway.engine.errors import suggest_spelling
from stepaway.engine.settings import SettingError

_MAX_LISTED_NAMES = 8  # in an error message
_MAX_SPELLING_CHOICES = 2000


def make_named_candidates(leading_names: Sequence[str], candidate_count: int) -> list[Candidate]:
    """Return candidates called `leading_names`, and then "x" plus their own number, from 1."""
    numbered_names = (f"x{index + 1}" for index in range(len(leading_names), candidate_count))
    return [Candidate(name) for name in (*leading_names, *numbered_names)]


def check_candidate_names(leading_names: Sequence[str], candidate_count: int) -> None:
    """Raise `SettingError` if a name is reserved, or is that of a numbered candidate."""
    for number, name in enumerate(leading_names, 1):
        if name in ("y", "sample", "intercept"):
            raise SettingError("effect.by_name", f'tables and saved data need the name "{name}"')
        is_numbered = re.fullmatch(r"x[1-9]\d{0,8}", name)
        if is_numbered and len(leading_names) < int(name[1:]) <= candidate_count:
            raise SettingError(
                "effect.by_name",
                f'it names the leading candidates in order, so "{name}" would be both number '
                f"{number} and number {name[1:]}. Use by_position",
            )


def find_forced_terms(keep: Sequence[str], list_names: Callable[[], Iterable[str]]) -> list[int]:
    """Return the index in `list_names()` of each name in `keep`. It is called only if needed."""
    if not keep:
        return []
    index_by_name = {name: index for index, name in enumerate(list_names())}
    return [find_index_by_name(name, index_by_name, "keep") for name in keep]


def find_index_by_name(name: str, index_by_name: Mapping[str, int], key: str) -> int:
    """Return the index of `name`, or raise `SettingError` for `key`.

    Without an exact match, accept a unique one that ignores case and extra whitespace in `name`.
    """
    if name in index_by_name:
        return index_by_name[name]
    known_names = list(index_by_name)
    normalised_name = " ".join(name.split()).casefold()
    matches = [label for label in known_names if label.casefold() == normalised_name]
    if len(matches) == 1:
        return index_by_name[matches[0]]
    level_labels = [
        label for label in known_names if label.casefold().startswith(f"{normalised_name}[")
    ]
    if level_labels:
        listing = ", ".join(level_labels[:_MAX_LISTED_NAMES])
        raise SettingError(key, f'"{name}" is a category. Name its levels: {listing}')
    listing = ", ".join(known_names[:_MAX_LISTED_NAMES])
    if len(known_names) > _MAX_LISTED_NAMES:
        listing += ", …"
    hint = suggest_spelling(name, known_names[:_MAX_SPELLING_CHOICES])
    raise SettingError(key, f'there is no candidate "{name}".{hint} There are: {listing}')
