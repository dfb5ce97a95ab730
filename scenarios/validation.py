"""Validate settings, and convert pydantic's errors to messages that name the user's keys."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from stepaway.engine.designs import DESIGNS
from stepaway.engine.errors import InputError, suggest_spelling
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import PROCEDURES, Method
from stepaway.engine.settings import Effect, SettingError
from stepaway.scenarios.schema import ScenarioFile

MODEL_BY_PREFIX: dict[str, type[BaseModel]] = {
    "data.": DataSettings,
    "method.": Method,
    "data.effect.": Effect,
    "": ScenarioFile,
}
_TYPE_DESCRIPTIONS = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text in quotes",
    "dict": "a table of keys",
    "model": "a table of keys",
    "list": "a list",
    "tuple": "a list",
}
_BOUND_PHRASES = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


class InvalidKeyError(InputError):
    """An error in one key. The app's form shows `error_message` beside the field named by `key`."""

    def __init__(self, key: str, error_message: str, value: Any = ...) -> None:
        value_text = "" if value is ... else f" = {format_value_preview(value)}"
        super().__init__(f"{key}{value_text}: {error_message}")
        self.key = key
        self.error_message = error_message


def validate_settings[M: BaseModel](
    model: type[M], settings: Mapping[str, Any], prefix: str = ""
) -> M:
    """Return `settings` as a `model`, or raise `InvalidKeyError` with `prefix` before the key."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        # A misspelt key often explains the other errors, so it goes first.
        first_error = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise _convert_validation_error(model, first_error, prefix) from None


def make_unknown_key_error(key: str, model: type[BaseModel], prefix: str = "") -> InvalidKeyError:
    """Return the error for a `key` that `model` lacks, suggesting another section or spelling."""
    allowed = list(model.model_fields)
    qualified_keys = [
        section_prefix + key
        for section_prefix, section_model in MODEL_BY_PREFIX.items()
        if key in section_model.model_fields
    ]
    hint = (
        f' Did you mean "{qualified_keys[0]}"?'
        if qualified_keys
        else suggest_spelling(key, allowed)
    )
    if qualified_keys == [key] and prefix:
        hint = " It belongs at the top of the file, above the first [table]."
    return InvalidKeyError(prefix + key, f"unknown key.{hint} Allowed: {', '.join(allowed)}.")


def require_choice(key: str, value: str, allowed: Sequence[str]) -> None:
    """Raise `InvalidKeyError` for `key` unless `value` is one of `allowed`."""
    if value not in allowed:
        raise InvalidKeyError(
            key, f"it must be one of {', '.join(allowed)}.{suggest_spelling(value, allowed)}", value
        )


def list_choices(model: type[BaseModel], key: str) -> list[str]:
    """Return the literal values that `key` of `model` accepts; none if it is not a `Literal`.

    Procedures and designs that wrap user-defined code are omitted.
    """
    annotation = model.model_fields[key].annotation
    choices = _list_literals(annotation)
    hidden = [name for name, procedure in PROCEDURES.items() if not procedure.is_builtin]
    hidden += [design.process for design in DESIGNS if not design.is_builtin]
    return [str(choice) for choice in choices if choice not in hidden]


def _list_literals(annotation: Any) -> list[Any]:
    """Return the values of a `Literal`, which may be optional or annotated."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) in (Union, Annotated):
        return [value for argument in get_args(annotation) for value in _list_literals(argument)]
    return []


def _convert_validation_error(model: type[BaseModel], error: Any, prefix: str) -> InvalidKeyError:
    """Return the `InvalidKeyError` for `error`, one entry of `ValidationError.errors()`."""
    error_type = error["type"]
    location = error["loc"]
    value = error["input"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, SettingError):
        return InvalidKeyError(prefix + _format_key_path((*location, cause.key)), f"{cause}.")
    names = [part for part in location if isinstance(part, str)]
    if not names:
        return InvalidKeyError(prefix.rstrip("."), "it must be a table of keys.", value)
    for name in names[:-1]:
        model = next(_find_nested_models(model.model_fields[name].annotation), model)
    key = prefix + _format_key_path(location)
    if error_type == "extra_forbidden":
        return make_unknown_key_error(names[-1], model, key.removesuffix(names[-1]))
    if error_type == "missing":
        return InvalidKeyError(key, "this key is required.")
    is_bound_error = "than" in error_type  # such as "greater_than_equal"
    type_name = error_type.split("_")[0]
    if key == "format":
        error_message = "this stepaway reads format 1; a later one needs a newer stepaway."
    elif error_type == "literal_error":
        allowed = list_choices(model, names[-1])
        hint = suggest_spelling(value, allowed) if isinstance(value, str) else ""
        error_message = f"it must be one of {', '.join(allowed)}.{hint}"
    elif cause:
        error_message = f"{cause}."
    elif is_bound_error or (type_name in _TYPE_DESCRIPTIONS and error_type != "string_too_long"):
        if getattr(model.model_fields.get(names[-1]), "annotation", None) is int:
            type_name = "int"
        elif is_bound_error:
            type_name = "float"
        range_text = _describe_range(model, names[-1], error.get("ctx", {}))
        error_message = f"it must be {_TYPE_DESCRIPTIONS[type_name]}{range_text}."
    else:
        error_message = f"{error['msg']}."
    if len(names) == 2 and names[-1] == "by_name" and len(location) > 2:  # stored as pairs
        key = f"{prefix}effect.by_name"
    return InvalidKeyError(key, error_message, value)


def _describe_range(model: type[BaseModel], name: str, violated_bounds: Mapping[str, Any]) -> str:
    """Return a phrase such as ", at least 1 and below 10" for field `name`; "" if unbounded."""
    limits = dict(violated_bounds)
    for constraint in model.model_fields[name].metadata if name in model.model_fields else ():
        limits |= {
            bound: getattr(constraint, bound)
            for bound in _BOUND_PHRASES
            if hasattr(constraint, bound)
        }
    parts = [
        f"{phrase} {limits[bound]:,}" for bound, phrase in _BOUND_PHRASES.items() if bound in limits
    ]
    return f", {' and '.join(part.removesuffix('.0') for part in parts)}" if parts else ""


def _find_nested_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _find_nested_models(argument)


def _format_key_path(location: Sequence[str | int]) -> str:
    """Return a pydantic error location as a key such as "expect[1].value", counting from 1."""
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).removeprefix(".")


def format_value_preview(value: Any) -> str:
    """Return `value` as JSON text, truncated to at most 60 characters."""
    text = json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
    return text if len(text) < 60 else text[:57] + "..."
