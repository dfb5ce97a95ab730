"""Label two compared methods by the settings in which they differ."""

from typing import Any

from stepaway.engine.families import Family
from stepaway.engine.methods import Method
from stepaway.engine.search.criteria import CRITERION_NAMES
from stepaway.engine.text import sanitise_line
from stepaway.reports.numbers import format_count
from stepaway.scenarios.writing import format_inline_toml

_MAX_LABEL_LENGTH = 56  # fits the status line of half an 80-column screen
_OTHER_CRITERION_NAMES = {"p-value": "p-values", "cv": "cross-validation", "size": "a fixed size"}


def label_differences(
    reference: Method, changed: Method, family: Family, is_nuisance_all_noise: bool
) -> tuple[str, str] | None:
    """Return distinct labels for `reference` and `changed`, or None if they are equivalent.

    A setting that only one of them uses is omitted, since it follows from another difference.
    If `is_nuisance_all_noise`, nuisance candidates are called noise.
    """
    reference_settings = reference.get_effective_settings(family)
    changed_settings = changed.get_effective_settings(family)
    keys = [
        key
        for key in Method.model_fields
        if reference_settings.get(key) != changed_settings.get(key)
        and reference.uses_setting(key, family)
        and changed.uses_setting(key, family)
    ]
    if not keys:
        return None
    reference_label, changed_label = (
        sanitise_line(
            ", ".join(
                _describe_setting(key, settings.get(key), is_nuisance_all_noise) for key in keys
            )
        )
        for settings in (reference_settings, changed_settings)
    )
    is_too_long = max(len(reference_label), len(changed_label)) > _MAX_LABEL_LENGTH
    if is_too_long or reference_label == changed_label:
        return f"original {', '.join(keys)}", f"changed {', '.join(keys)}"
    return reference_label, changed_label


def _describe_setting(key: str, value: Any, is_nuisance_all_noise: bool) -> str:
    """Return a phrase for the method setting `key`. `value` is None if it is unset."""
    match key, value:
        case "procedure", _:
            return str(value)
        case "criterion", _:
            return f"by {(CRITERION_NAMES | _OTHER_CRITERION_NAMES).get(value, value)}"
        case "enter", _:
            return f"entry at p < {value:g}"
        case "remove", _:
            return f"removal at p > {value:g}"
        case "adjust", _:
            return "Šidák correction" if value == "sidak" else "no correction"
        case "nuisance", None:
            return "all candidates"
        case "nuisance", _ if value and is_nuisance_all_noise:
            return f"true + {value:,} noise"
        case "nuisance", _:
            return f"true + {format_count(value, 'other')}" if value else "true candidates only"
        case _, None | [] | {} if not value:
            return f"{key} = none"
        case _, str():
            return f"{key} = {value}"
        case _:
            return f"{key} = {format_inline_toml(value)}"
