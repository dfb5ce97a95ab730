"""Parse the placeholders for computed values in a lesson's text, such as `{batch.selected}`."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.evaluate.outcome import FAMILY_FIELDS
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.metrics import DISTRIBUTION_METRICS, METRICS
from stepaway.engine.study import Study
from stepaway.scenarios.building import check_variable
from stepaway.scenarios.grids import find_cell
from stepaway.scenarios.overrides import parse_value
from stepaway.scenarios.validation import InvalidKeyError, require_choice
from stepaway.teaching.exact import EXACT_FUNCTIONS

RUN_FIELDS = (
    *DISTRIBUTION_METRICS,
    "steps",
    "names",
    "noise",
    "missed",
    "stop_reason",
    *FAMILY_FIELDS,
)
_NAMES_BY_SOURCE = {
    "batch": tuple(METRICS),
    "difference": tuple(METRICS),
    "most": DISTRIBUTION_METRICS,
    "run": RUN_FIELDS,
    "data": tuple(DataSettings.model_fields),
    "exact": tuple(EXACT_FUNCTIONS),
}
# The upper bound of each argument of each exact function, which bounds the time to evaluate a page.
_MAX_EXACT_ARGUMENTS = {
    "streak_chance": (100_000, 100_000),
    "likely_streak": (100_000,),
    "possible_models": (10**9, 30),
    "forward_fits": (10**9, 100_000),
    "one_in": (1, 30),
}


@dataclass(frozen=True)
class Placeholder:
    """A parsed `{source.name ...}`: the value to compute, and its cell and method."""

    source: str
    name: str
    cell_index: int
    method_index: int
    threshold: float | None = None  # if set, the value is the proportion with metric ≥ threshold
    arguments: tuple[float, ...] = ()  # of an exact function
    variable: str | None = None  # if set, `name` is a per-variable metric

    @property
    def needs_batch(self) -> bool:
        """Whether the value is computed from a batch of replicates."""
        return self.source in ("batch", "difference", "most")


type TextTemplate = tuple[str | Placeholder, ...]


@dataclass(frozen=True)
class PlaceholderScope:
    """The default cell and method of the placeholders on a page."""

    study: Study
    cell_index: int
    method_index: int

    def apply_overrides(
        self, data_settings: Mapping[str, Any], method: str | None, key: str
    ) -> PlaceholderScope:
        """Return the scope of the cell with `data_settings` and the method labelled `method`.

        Axes that `data_settings` omits keep their values, and None keeps the method. `key` is for
        error messages.
        """
        study = self.study
        cell_index = self.cell_index
        method_index = self.method_index
        if data_settings:
            axis_values = {axis: getattr(study.cells[cell_index], axis) for axis in study.data_axes}
            cell_index = find_cell(study, axis_values | dict(data_settings), key)
        if method is not None:
            require_choice(f"{key}: method", method, study.method_labels)
            method_index = study.method_labels.index(method)
        return PlaceholderScope(study, cell_index, method_index)


def parse_template(text: str, scope: PlaceholderScope, key: str) -> TextTemplate:
    """Return `text` split into literal strings and placeholders. `key` is for error messages.

    Lines are joined into paragraphs, as in Markdown. `{{` and `}}` are literal braces.
    """
    text = "\n".join(" ".join(part.split()) for part in re.split(r"\n\s*\n", text.strip()))
    parts: list[str | Placeholder] = []
    for token in filter(None, re.split(r"(\{\{|\}\}|\{[^{}]*\}|[{}])", text)):
        if token in ("{", "}"):
            raise InvalidKeyError(
                key, f"a {token} is unmatched. Write {token * 2} for a plain brace."
            )
        if token in ("{{", "}}"):
            parts.append(token[0])
        else:
            parts.append(parse_placeholder(token[1:-1], scope, key) if token[0] == "{" else token)
    return tuple(parts)


def parse_placeholder(text: str, scope: PlaceholderScope, key: str) -> Placeholder:
    """Return the placeholder for `text`, the contents of its braces. `key` is for errors."""
    head, *words = re.findall(r'(?:[^\s"]|"[^"]*")+', text) or [""]
    source, _, name = head.partition(".")
    key = f"{key}: {{{text[:40]}}}"
    require_choice(key, source, list(_NAMES_BY_SOURCE))
    is_per_variable = source == "batch" and any(word.startswith("variable=") for word in words)
    require_choice(
        key, name, list(VARIABLE_METRICS) if is_per_variable else _NAMES_BY_SOURCE[source]
    )
    if source == "exact":
        return Placeholder(source, name, 0, 0, arguments=_parse_exact_arguments(name, words, key))
    if source == "difference" and scope.study.baseline is None:
        raise InvalidKeyError(key, "a difference needs a scenario with a baseline.")
    if not all("=" in word for word in words):
        raise InvalidKeyError(key, "after the name come KEY=VALUE pairs, such as candidates=100.")
    pairs = (word.partition("=") for word in words)
    options = {option: parse_value(value) for option, _, value in pairs}
    threshold = options.pop("at_least", None)
    method = options.pop("method", None)
    if threshold is not None and (source != "batch" or not isinstance(threshold, int | float)):
        raise InvalidKeyError(key, "at_least takes a number, and is for batch values.")
    variable = str(options.pop("variable")) if is_per_variable else None
    target = scope.apply_overrides(options, None if method is None else str(method), key)
    if variable:
        check_variable(variable, [target.study.cells[target.cell_index]], f"{key}: ", "variable")
    return Placeholder(
        source, name, target.cell_index, target.method_index, threshold, variable=variable
    )


def _parse_exact_arguments(name: str, words: list[str], key: str) -> tuple[float, ...]:
    """Return `words` as arguments of the exact function `name`, checking types and bounds."""
    values = [parse_value(word) for word in words]
    parameters = inspect.signature(EXACT_FUNCTIONS[name]).parameters
    limits = list(zip(parameters.values(), _MAX_EXACT_ARGUMENTS[name], strict=True))
    if len(values) != len(limits) or not all(
        isinstance(value, int | parameter.annotation) and 1e-9 <= value <= maximum
        for value, (parameter, maximum) in zip(values, limits, strict=True)
    ):
        usage = " and ".join(
            f"{parameter.name} (above 0, up to {maximum:,})" for parameter, maximum in limits
        )
        raise InvalidKeyError(key, f"it takes {usage}.")
    return tuple(values)
