"""Detect keys that have no effect: reject the misleading ones, and list notes on the others.

An unused axis would label the same results in several ways, and an unused analysis key would name
an analysis that is not run, so both are rejected. Any other unused parameter only gets a note.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stepaway.engine.designs.table import WITH_REPLACEMENT, TableSettings
from stepaway.engine.families import Family
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import PROCEDURES, Method
from stepaway.engine.settings import wrap_in_list
from stepaway.scenarios.grids import get_method_axes
from stepaway.scenarios.validation import InvalidKeyError

# Method keys that choose an analysis. The other keys only set its parameters.
_ANALYSIS_KEYS = (
    *("start", "criterion", "rule", "adjust", "confirm", "screen_in", "test"),
    *("search", "relax", "prior"),
)


def check_data_axes(
    axes: Mapping[str, Sequence[Any]], cells: Sequence[DataSettings], methods: Sequence[Method]
) -> None:
    """Reject an axis of `[data]` along which no cell differs in any setting that has an effect.

    `cells` are the combinations of `axes`, with the last key changing fastest.
    """
    stride = len(cells)
    for key, values in axes.items():
        stride //= len(values)
        if len(values) == 1:
            continue
        first_value_indices = [
            index for index in range(len(cells)) if index // stride % len(values) == 0
        ]
        pairs = (
            (cells[index], cells[index + step * stride])
            for index in first_value_indices
            for step in range(1, len(values))
        )
        if all(
            _get_effective_settings(cell, methods) == _get_effective_settings(other_cell, methods)
            for cell, other_cell in pairs
        ):
            reason = cells[0].get_unused_reason(key) or _UNUSED_KEY_REASONS.get(key, "here")
            raise _make_axis_error(f"data.{key}", reason)


_UNUSED_KEY_REASONS = {
    "validation": 'without criterion = "validation" or confirm',
    "effect": "without true variables, or beside listed coefficients",
    "true_variables": "beside listed coefficients",
}


def _get_effective_settings(data: DataSettings, methods: Sequence[Method]) -> dict[str, Any]:
    """Return the settings on which the results of `methods` depend."""
    settings = {key: value for key, value in data if data.uses_setting(key)}
    settings["effect"] = data.effect.to_document() if data.true_variables else None
    if not any(method.needs_validation_rows for method in methods):
        del settings["validation"]
    return settings


def _make_axis_error(key: str, reason: str) -> InvalidKeyError:
    return InvalidKeyError(
        key,
        f"it has no effect {reason}, so each value of this list would give the same results. "
        f"Remove it, as with --set {re.sub(r'\[\d+]', '', key)}=none.",
    )


def check_method_keys(
    settings: Mapping[str, Any], methods: Sequence[Method], families: Sequence[Family], prefix: str
) -> None:
    """Reject an axis that none of `methods` uses, and a key that requests another analysis.

    `settings` holds the keys, with their values as written, from which `methods` were built.
    """
    if "criterion" in settings:
        for method in methods:
            allowed_criteria = ("p-value", method.tuning_criterion)
            if method.kind.is_always_tuned and method.criterion not in allowed_criteria:
                raise InvalidKeyError(
                    f"{prefix}criterion",
                    f'{method.procedure} is tuned by "cv" or "validation", and by nothing else.',
                    method.criterion,
                )
    for key, values in get_method_axes(settings).items():
        if any(method.uses_setting(key, family) for method in methods for family in families):
            continue
        reason = _explain_unused_key(key, methods[0], families[0])
        if len(values) > 1:
            raise _make_axis_error(prefix + key, reason)
        if key in _ANALYSIS_KEYS and any(_is_ignored(key, method, families) for method in methods):
            error_message = (
                f"it has no effect {reason}. Remove it, or choose a method that uses it."
            )
            raise InvalidKeyError(prefix + key, error_message, settings[key])


def _is_ignored(key: str, method: Method, families: Sequence[Family]) -> bool:
    """Return whether the unused analysis `key` requests something other than what `method` does."""
    value = getattr(method, key)
    if key == "start" and method.direction:
        return value == "full" and not method.starts_from_full
    if key == "test":  # an F test is a likelihood-ratio test, and so is a step by AIC
        has_choice = any(key in family.method_keys for family in families)
        return value != "score" and has_choice and not method.uses_likelihood_criterion
    return bool(value != Method.model_fields[key].default)


def list_data_notes(settings: Mapping[str, Any], cells: Sequence[DataSettings]) -> Iterator[str]:
    """Yield notes on the `[data]` `settings` that have no effect, and on unexpected defaults."""
    for key, value in settings.items():
        default = DataSettings.model_fields[key].default
        is_changed = default is None or value != default
        if is_changed and not any(cell.uses_setting(key) for cell in cells):
            yield f"data.{key} has no effect {cells[0].get_unused_reason(key)}."
    samplings = [
        cell.get_extra_settings(TableSettings).sampling
        for cell in cells
        if cell.uses_setting("sampling")
    ]
    if "sampling" not in settings and WITH_REPLACEMENT in samplings:
        yield "Where data.observations exceeds the table's rows, they are drawn with replacement."
    if (
        "table" in settings
        and "effect" not in settings
        and any(cell.true_variables for cell in cells)
    ):
        yield "With no data.effect, true columns are drawn at random, with effects for each unit."
    if all(cell.effect.explicit_values is not None for cell in cells):
        (effect_key,) = cells[0].effect.to_document()
        effects = [
            effect for effect in wrap_in_list(settings["effect"]) if isinstance(effect, Mapping)
        ]
        for key in dict.fromkeys(
            key for effect in effects for key in effect if key in ("min", "max", "sign")
        ):
            yield f"data.effect.{key} has no effect beside effect.{effect_key}."
        true_counts = {cell.true_variables for cell in cells}
        if effect_key != "values" and not true_counts.issuperset(
            wrap_in_list(settings.get("true_variables", []))
        ):
            yield f"data.true_variables has no effect: effect.{effect_key} decides which are true."


def list_random_position_notes(
    methods: Sequence[Method], cells: Sequence[DataSettings]
) -> Iterator[str]:
    """Yield a note if `keep` or `prior` names candidates while the true columns are random."""
    if any(cell.true_variables and not cell.has_fixed_true_columns for cell in cells):
        for key in ("keep", "prior"):
            if any(getattr(method, key) for method in methods):
                yield (
                    f"method.{key} names candidates, but the true ones are at random positions. "
                    "data.effect.by_position or by_name fixes them."
                )


def list_unused_method_notes(
    keys: Sequence[str], methods: Sequence[Method], families: Sequence[Family], prefix: str
) -> Iterator[str]:
    """Yield a note for each of `keys` that none of `methods` uses with any of `families`."""
    for key in keys:
        if key == "criterion" and all(
            method.tuning_criterion not in (None, method.criterion) for method in methods
        ):
            description = f'{methods[0].procedure}, which is tuned by "cv" or "validation"'
            yield f"{prefix}{key} has no effect on {description}."
        elif not any(method.uses_setting(key, family) for method in methods for family in families):
            reason = _explain_unused_key(key, methods[0], families[0])
            yield f"{prefix}{key} has no effect {reason}."


def _explain_unused_key(key: str, method: Method, family: Family) -> str:
    """Return the phrase that completes the sentence "`key` has no effect ..."."""
    if key == "screen_in":
        return "without screen"
    if key == "test" and "test" not in family.method_keys:
        return f"on a {family.name} response"
    if key in ("folds", "rule") and (method.has_criterion or method.tuning_criterion):
        criteria = '"cv" or "validation"' if key == "rule" else '"cv"'
        return f"without criterion = {criteria}"
    if key in ("enter", "remove", "test", "size", "adjust", "confirm") and method.has_criterion:
        if key == "size":
            return 'without criterion = "size"'
        if not method.uses_p_values:
            return f'by {method.criterion}; criterion = "p-value" would use it'
        clause = "only adds; enter" if method.adds_terms else "only removes; remove"
        return f"on {method.direction}, which {clause} is its threshold"
    if key == "start" and method.direction:
        return f'on {method.direction}; only "bidirectional" has a choice of start'
    supporting_procedures = [
        name for name, procedure in PROCEDURES.items() if procedure.has_extra_setting(key)
    ]
    used_keys = [
        name for name in method.get_effective_settings(family) if name not in ("procedure", "keep")
    ]
    reason = f"on {method.procedure}"
    if used_keys:
        reason += f", whose keys are {', '.join(used_keys)}"
    if supporting_procedures:
        reason += f"; it is for {', '.join(supporting_procedures)}"
    return reason
