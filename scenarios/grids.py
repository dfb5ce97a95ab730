"""Expand lists of values into grids: of cells in `[data]`, and of methods in `[[method]]`."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.settings import Settings, wrap_in_list
from stepaway.engine.study import Study
from stepaway.scenarios.sources import FILE_KEYS, expand_source_shorthand
from stepaway.scenarios.validation import InvalidKeyError, make_unknown_key_error


def expand_grid(
    axes: Mapping[str, Sequence[Any]], prefix: str, max_size: int, item_noun: str
) -> Iterator[dict[str, Any]]:
    """Return the Cartesian product of `axes` as dicts, with the last key changing fastest.

    An empty axis, a repeated value or over `max_size` combinations raises `InvalidKeyError`. Its
    key starts with `prefix`, and its message calls the combinations `item_noun`.
    """
    for key, values in axes.items():
        if not values:
            raise InvalidKeyError(prefix + key, "a list needs at least one value.", [])
    if (size := math.prod(map(len, axes.values()))) > max_size:
        raise InvalidKeyError(
            prefix[:-1], f"the grid has {size:,} {item_noun}; the limit is {max_size:,}."
        )
    for key, values in axes.items():
        if any(value in values[:index] for index, value in enumerate(values)):
            raise InvalidKeyError(prefix + key, "a value is listed twice.", values)
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def get_method_axes(section: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
    """Return the values of each key of a `[[method]]` section. `name` and `keep` are never axes."""
    return {
        key: [value] if key in ("name", "keep") else wrap_in_list(value)
        for key, value in section.items()
    }


def format_axis_suffix(key: str, value: Any) -> str:
    """Return the suffix, such as " enter=0.05", that an axis value adds to a method's name."""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return f" {key}={text.lower()}"


def find_matching_cells(cells: Sequence[DataSettings], settings: Mapping[str, Any]) -> list[int]:
    """Return the indices of the `cells` that applying `settings` would leave unchanged.

    Values are compared after validation, so equivalent notations match.
    """
    matches = []
    for index, cell in enumerate(cells):
        changes = {
            key: value
            for key, value in settings.items()
            if not _matches_file_setting(cell, key, value)
        }
        with suppress(ValueError):
            if not changes or DataSettings.model_validate(dict(cell) | changes) == cell:
                matches.append(index)
    return matches


def _matches_file_setting(cell: DataSettings, key: str, value: Any) -> bool:
    """Return whether `value` names the file that `cell` has for `key`, without reading the file."""
    cell_value = getattr(cell, key, None)
    value = expand_source_shorthand(key, value)
    if key in FILE_KEYS and isinstance(cell_value, Settings) and isinstance(value, Mapping):
        return value.items() <= cell_value.to_document().items()
    return False


def check_data_keys(settings: Mapping[str, Any], prefix: str) -> None:
    """Raise `InvalidKeyError` for a key of `settings` that is not a `[data]` key."""
    for key in settings:
        if key not in DataSettings.model_fields:
            raise make_unknown_key_error(key, DataSettings, prefix)


def find_cell(study: Study, settings: Mapping[str, Any], key: str) -> int:
    """Return the index of the one cell that matches `settings`, or raise an error for `key`."""
    check_data_keys(settings, f"{key}.")
    matches = find_matching_cells(study.cells, settings)
    if len(matches) != 1:
        hint = f" The grid's axes are: {', '.join(study.data_axes)}." if study.data_axes else ""
        raise InvalidKeyError(
            key, f"it must match one cell, and matches {len(matches)}.{hint}", settings
        )
    return matches[0]
