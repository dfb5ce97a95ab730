"""Describe the settings that distinguish runs of one scenario in the list of runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_MAX_VALUE_LENGTH = 24  # a longer value, such as a matrix or a hash, is not shown


def flatten_identity(identity: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings in `identity`, a result of `Study.to_identity`, as text by dotted key.

    The distinct values of a key in several cells or methods are joined by slashes.
    """
    shared_settings = identity.get("shared", ())

    def iterate_settings(settings: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
        for key, value in sorted(settings.items()):
            if isinstance(value, Mapping):
                nested = shared_settings[value["shared"]] if "shared" in value else value
                yield from iterate_settings(nested, f"{prefix}{key}.")
            elif value is not None and key != "name":
                yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)

    values_by_key: dict[str, dict[str, None]] = {}
    for settings in (*identity["cells"], *identity["methods"]):
        for key, text in iterate_settings(settings, ""):
            values_by_key.setdefault(key, {})[text] = None
    return {
        "methods": str(len(identity["methods"])),
        "cells": str(len(identity["cells"])),
        **{key: "/".join(values) for key, values in values_by_key.items()},
        "seed": str(identity["seed"]),
    }


def describe_differences(group: Sequence[Mapping[str, str]]) -> list[str]:
    """Return a phrase for each settings in `group`, such as "candidates 50, seed 7".

    A key is named only if it separates settings that the earlier keys do not. Keys whose values
    are all short are tried first. Equal settings get equal phrases.
    """
    all_keys = dict.fromkeys(key for settings in group for key in settings)
    keys = sorted(
        all_keys,
        key=lambda key: any(len(settings.get(key, "")) > _MAX_VALUE_LENGTH for settings in group),
    )
    phrases: list[tuple[str, ...]] = [() for _ in group]
    for key in keys:
        extended_phrases = [
            (*phrase, _describe_setting(key, settings.get(key, "default")))
            for phrase, settings in zip(phrases, group, strict=True)
        ]
        if len(set(extended_phrases)) > len(set(phrases)):
            phrases = extended_phrases
    return [", ".join(phrase) for phrase in phrases]


def _describe_setting(key: str, value: str) -> str:
    return f"{key} {value if len(value) <= _MAX_VALUE_LENGTH else 'custom'}"
