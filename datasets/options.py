"""The user's options for reading a table, and their resolution to columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from stepaway.datasets.spelling import is_same_name, normalize_text
from stepaway.engine.errors import InputError, suggest_spelling

COLUMN_LIST_OPTIONS = ("keep", "drop", "use", "categorical", "numeric", "include")


@dataclass(frozen=True)
class TableOptions:
    """The options for reading a table. The fields are named as in `stepaway audit`."""

    response: str | None  # None where only the candidates are needed
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    use: Sequence[str] = ()  # the only candidates, if any are named
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    include: Sequence[str] = ()  # candidates to accept as they are, without questions
    missing: Sequence[object] = ()  # each is CODE, COLUMN=CODE or COLUMN=
    family: str | None = None
    event: str | None = None
    time: str | None = None
    group: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'--decimal must be "." or ",", not "{self.decimal}".')

    @property
    def required_header(self) -> str | None:
        """A name that the header row must hold."""
        if self.response is not None:
            return self.response
        names = (*list_entries(self.drop), *list_entries(self.use), *list_entries(self.categorical))
        return next((name for name in names if "," not in name), None)


@dataclass(frozen=True)
class Header:
    """A table's column names."""

    source: str  # the table's name, for messages
    names: Sequence[str]  # "" for a column that has none
    full_names: Sequence[str] = ()  # from two header rows; options may use these too

    def find_column(self, name: Any) -> int:
        """Return the index of `name`, ignoring spacing, and case too if there is no exact match."""
        name = normalize_text(name)
        matches = [i for i, column_name in enumerate(self.names) if column_name == name]
        for names in (self.names, self.full_names):
            matches = matches or [
                i for i, column_name in enumerate(names) if is_same_name(column_name, name)
            ]
        if not matches or not name:
            raise self.make_unknown_column_error(name)
        if len(matches) > 1:
            raise InputError(
                f'{self.source} has {len(matches)} columns named "{name}". Rename one.'
            )
        return matches[0]

    def has_column(self, name: Any) -> bool:
        """Return whether a column is called `name`, ignoring spacing and case."""
        return any(
            is_same_name(column_name, name)
            for column_name in (*self.names, *self.full_names)
            if column_name
        )

    def make_unknown_column_error(self, name: str) -> InputError:
        """Return the error for the unknown column `name`, which lists the first column names."""
        names = list(filter(None, self.names))
        preview = ", ".join(column_name[:40] for column_name in names[:20]) + (
            ", …" if len(names) > 20 else ""
        )
        hint = "" if preview.isascii() else " If those look garbled, give --encoding."
        return InputError(
            f'{self.source} has no column "{name}".{suggest_spelling(name, names)} '
            f"It has: {preview}.{hint}"
        )


@dataclass(frozen=True)
class ColumnOptions:
    """The options that apply to one column."""

    roles: frozenset[str]  # "response", "time", "group", or among `COLUMN_LIST_OPTIONS`
    missing_codes: frozenset[str]
    only_blank_is_missing: bool  # apart from `missing_codes`

    def has_role(self, *roles: str) -> bool:
        """Return whether the column has any of `roles`."""
        return not self.roles.isdisjoint(roles)


def resolve_options(header: Header, options: TableOptions) -> list[ColumnOptions]:
    """Return the options of each column. An unknown name or a contradiction is an `InputError`."""
    indices = {role: _find_columns(header, getattr(options, role)) for role in COLUMN_LIST_OPTIONS}
    indices["response"] = set(map(header.find_column, list_entries(options.response)))
    for role, keywords in (("time", ("none", "rows")), ("group", ("none",))):
        name = getattr(options, role)
        is_keyword = (
            normalize_text(name).lower() in keywords
            and normalize_text(name).lower() not in header.names
        )
        indices[role] = set() if name is None or is_keyword else {header.find_column(name)}
    if indices["response"] & (indices["time"] | indices["group"]):
        raise InputError("The response cannot also give the time or the groups.")
    used_indices = indices["response"] | indices["keep"] | indices["use"] | indices["include"]
    conflicts = used_indices & indices["drop"] | indices["keep"] & indices["response"]
    conflicts |= indices["categorical"] & indices["numeric"]
    if conflicts:
        raise InputError(f'"{header.names[next(iter(conflicts))]}" has two roles. Give it one.')
    if indices["use"]:
        indices["drop"] |= set(range(len(header.names))) - used_indices

    shared_codes = set[str]()
    codes_by_column: dict[int, set[str]] = {}
    for entry in filter(None, map(normalize_text, list_entries(options.missing))):
        name, _, code = entry.rpartition("=")
        codes = (
            codes_by_column.setdefault(header.find_column(name), set()) if name else shared_codes
        )
        codes.add(code.strip())
    resolved = []
    for index in range(len(header.names)):
        roles = frozenset(role for role, role_indices in indices.items() if index in role_indices)
        codes = codes_by_column.get(index, set())
        only_blank = "" in codes
        codes = codes if only_blank else codes | shared_codes
        resolved.append(ColumnOptions(roles, frozenset(codes - {""}), only_blank))
    return resolved


def _find_columns(header: Header, entries: Any) -> set[int]:
    """Return the indices of the columns that `entries` name.

    An entry may list several names with commas, unless a column has exactly that name.
    """
    indices = set[int]()
    for entry in map(normalize_text, list_entries(entries)):
        is_one_name = "," not in entry or header.has_column(entry)
        indices.update(map(header.find_column, [entry] if is_one_name else entry.split(",")))
    return indices


def list_entries(value: Any) -> list[Any]:
    """Return an option's values, whether it was given a list, one value or None."""
    if value is None:
        return []
    return list(value) if pd.api.types.is_list_like(value) else [value]
