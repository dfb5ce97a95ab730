"""Parse and apply overrides of scenario keys, from `--set KEY=VALUE`, Python or a lesson."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from stepaway.engine.errors import InputError
from stepaway.engine.settings import EXPLICIT_EFFECT_KEYS
from stepaway.scenarios.validation import MODEL_BY_PREFIX, InvalidKeyError

_KNOWN_KEYS = {
    prefix + key for prefix, model in MODEL_BY_PREFIX.items() for key in model.model_fields
}
# Each key maps to its group of alternative parameterisations. Setting one removes the others.
_MUTUALLY_EXCLUSIVE_KEYS = {
    key: group for group in (EXPLICIT_EFFECT_KEYS, ("sigma_y", "snr", "r_squared")) for key in group
}


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the parsed value of each "KEY=VALUE" string in `assignments`, by key."""
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (equals and key.strip() and text.strip()):
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as data.candidates=500.")
        settings[key.strip()] = parse_value(text)
    return settings


def parse_value(text: str) -> Any:
    """Return `text` parsed as a TOML value, or None for "none", which unsets a key.

    Strings need no quotes, since shells remove them.
    """
    text = text.strip()
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except ValueError, RecursionError:
        list_body = text[1:-1]
        if text.startswith("[") and text.endswith("]") and "[" not in list_body:
            return [parse_value(part) for part in list_body.split(",")] if list_body.strip() else []
        return None if text.lower() == "none" else text
    return value


def parse_count(text: str) -> Any:
    """Return `text` parsed as by `parse_value`, but allowing thousands separators.

    A count has no fraction, so "10,000" is unambiguous. "none" is returned as text.
    """
    has_digit_groups = all(len(part) == 3 for part in text.strip().split(",")[1:])
    value = parse_value(text.replace(",", "") if has_digit_groups else text)
    return text if value is None else value


def apply_settings(document: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of `document` with `settings` applied. Keys are dotted; None unsets."""
    changed = copy.deepcopy(dict(document))
    for key, value in settings.items():
        if key.count(".") > 2 and ".by_name." not in key:
            raise InvalidKeyError(
                key, "unknown key. Keys look like seed, data.candidates or method.enter."
            )
        _assign_setting(changed, key.split(".", 3), value, key)
    return changed


def extract_method_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` without their "method." prefix. A table accepts no other keys."""
    for key in settings:
        if not key.startswith("method."):
            raise InvalidKeyError(key, "a table takes only a method's keys, such as method.enter.")
    return {key.removeprefix("method."): value for key, value in settings.items()}


def _assign_setting(target: Any, path: list[str], value: Any, key: str) -> None:
    """Set `value` at `path` within `target`, in place. `key` is the full dotted key."""
    if isinstance(target, list):  # every method, or every effect of a grid
        for element in target:
            _assign_setting(element, path, value, key)
    elif not isinstance(target, dict):
        raise InvalidKeyError(
            key, f'"{key.removesuffix("." + ".".join(path))}" has no keys inside it.'
        )
    elif len(path) > 1:
        _assign_setting(target.setdefault(path[0], {}), path[1:], value, key)
    elif value is None and (path[0] in target or key in _KNOWN_KEYS):
        target.pop(path[0], None)
    elif isinstance(value, dict) and key in ("data", "method") and key in target:
        for inner_key, inner_value in value.items():
            _assign_setting(target[key], [inner_key], inner_value, f"{key}.{inner_key}")
    else:
        for excluded_key in set(_MUTUALLY_EXCLUSIVE_KEYS.get(path[0], ())) - {path[0]}:
            target.pop(excluded_key, None)
        target[path[0]] = copy.deepcopy(value)
