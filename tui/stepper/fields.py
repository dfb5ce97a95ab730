"""Convert a data source to the text fields of the settings form, and the fields back again."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from stepaway.api.selection import Replicate
from stepaway.engine.designs.matrix import CorrelationMatrix
from stepaway.engine.families import FAMILIES
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import PROCEDURES, Method
from stepaway.engine.settings import EXPLICIT_EFFECT_KEYS, Effect, Settings
from stepaway.reports.numbers import describe_cell, describe_method
from stepaway.scenarios.building import TABLE_PROCEDURES, build_scenario, build_table_method
from stepaway.scenarios.overrides import apply_settings, parse_count, parse_value
from stepaway.scenarios.schema import MAX_REPLICATES, ScenarioFile
from stepaway.scenarios.sources import FILE_KEYS
from stepaway.scenarios.validation import InvalidKeyError, list_choices
from stepaway.scenarios.writing import format_inline_toml
from stepaway.tui.data_sources import (
    DataSource,
    GeneratedSource,
    UserTableSource,
    add_edited_suffix,
)
from stepaway.tui.widgets.field_list import Field

# The settings that lessons change most often, which the form lists first, in this order.
_MAIN_KEYS = (
    "method.procedure",
    "method.enter",
    "method.remove",
    "method.criterion",
    "data.candidates",
    "data.observations",
    "data.true_variables",
    "data.sigma_y",
    "data.process",
    "data.correlation",
)
_MAIN_SECTION = "Main settings"
_SECTIONS_BY_PREFIX = {"method": "More method settings", "data": "More data settings"}
_SAMPLING_SECTION = "Random sample"
_NAMING_KEYS = ("data.effect.by_name", "data.matrix", "data.table")  # they can name candidates
_AUTOMATIC = "automatic"  # the choice that leaves an optional key unset
_MAX_INLINE_MATRIX_ROWS = 6
_COUNT_KEYS = ("data.observations", "data.holdout", "data.validation", "data.candidates")
_GENERATED_ONLY_KEYS = ("method.nuisance", "method.confirm")
# The TOML brackets that the user may omit.
_BRACKETS_BY_KEY = {
    "values": ("[", "]"),
    "by_position": ("[", "]"),
    "keep": ("[", "]"),
    "by_name": ("{", "}"),
    "prior": ("{", "}"),
}
_EXAMPLES_BY_KEY = {
    "values": "1, 2",
    "by_position": "3, 1.5, 0, 2",
    "keep": "x1, x2",
    "by_name": "dose = 1, age = 0.5",
    "prior": "x1 = { mean = 1, sd = 0.5 }",
}
_LISTED_EFFECT_KEYS = tuple(f"effect.{key}" for key in EXPLICIT_EFFECT_KEYS)
# Maps mutually exclusive settings to the settings that any one of them replaces.
_ALTERNATIVE_KEYS = {
    _LISTED_EFFECT_KEYS: ("true_variables", "effect.min", "effect.max", "effect.sign"),
    ("snr", "r_squared"): ("sigma_y",),
}


class SettingsFields:
    """The form's `fields` for `data_source`, and the parser of their edited values.

    In every method, `texts` maps a field's key, such as "data.candidates", to its current text.
    """

    def __init__(self, data_source: DataSource) -> None:
        self._data_source = data_source
        if isinstance(data_source, UserTableSource):
            fields = _make_table_fields(data_source)
        else:
            fields = _make_generated_fields(data_source)
        self.fields = _move_main_fields_first(fields)

    @cached_property
    def _initial_texts(self) -> dict[str, str]:
        return {field.key: field.text for field in self.fields}

    def list_applicable_keys(self, texts: Mapping[str, str]) -> list[str]:
        """Return the keys of the fields that have an effect, given the values of the others."""
        texts_by_name = {key.partition(".")[2]: text.strip() for key, text in texts.items()}
        method = _construct_from_choices(Method, texts_by_name)
        if isinstance(self._data_source, UserTableSource):
            family = self._data_source.family
            return [key for key in texts if method.uses_setting(key.partition(".")[2], family)]
        data = _construct_from_choices(DataSettings, texts_by_name)
        family = FAMILIES[texts_by_name["response"]]

        def is_applicable(key: str) -> bool:
            section, _, name = key.partition(".")
            if section == "data":
                return self._is_data_key_used(data, name, texts_by_name)
            return section != "method" or method.uses_setting(name, family)

        return list(filter(is_applicable, texts))

    def _is_data_key_used(
        self, data: DataSettings, name: str, texts_by_name: Mapping[str, str]
    ) -> bool:
        """Return whether to show the data setting `name`. Names have no "data." prefix."""
        key = f"data.{name}"
        if name == "combine":
            return self._initial_texts[key] != "none" or texts_by_name["candidates"] == "2"
        if name == "candidates":
            return not data.uses_setting("table")
        for alternatives, replaced_names in _ALTERNATIVE_KEYS.items():
            if name in alternatives or name in replaced_names:
                set_names = [other for other in alternatives if _is_set(texts_by_name[other])]
                if set_names:  # the first alternative with a value hides the rest of its group
                    return name == set_names[0] and data.uses_setting(name)
        if name == "effect.values":
            return bool(self._initial_texts[key])
        return data.uses_setting(name)

    def build_document(self, texts: Mapping[str, str]) -> dict[str, Any]:
        """Return a scenario document of the applicable fields that have values."""
        settings = {
            key: self._parse_field(key, texts[key].strip())
            for key in self.list_applicable_keys(texts)
            if key != "replicate" and _is_set(texts[key])
        }
        is_always_tuned = PROCEDURES[texts["method.procedure"]].is_always_tuned
        if is_always_tuned and settings.get("method.criterion") == "p-value":
            del settings["method.criterion"]  # an explicit default would cause a "no effect" note
        return apply_settings({}, settings)

    def _parse_field(self, key: str, text: str) -> Any:
        """Return the document value for the non-empty `text`, or raise `InvalidKeyError`."""
        name = key.rpartition(".")[2]
        if name in FILE_KEYS and isinstance(self._data_source, GeneratedSource):
            if text == self._initial_texts[key]:
                return getattr(self._data_source.data_settings, name)
            if text.startswith(("[", "{")):
                return parse_value(text)
            return {"file": os.path.abspath(os.path.expanduser(text))}
        if name in _BRACKETS_BY_KEY:
            opening, closing = _BRACKETS_BY_KEY[name]
            value = parse_value(text if text.startswith(opening) else f"{opening}{text}{closing}")
            if isinstance(value, str):
                raise InvalidKeyError(key, f"write it as in {_EXAMPLES_BY_KEY[name]}.")
            return [str(term_name) for term_name in value] if name == "keep" else value
        value = parse_count(text) if key in _COUNT_KEYS else parse_value(text)
        if isinstance(value, list):
            raise InvalidKeyError(key, "give one value; only a scenario file can list several.")
        return value

    def build_data_source(self, texts: Mapping[str, str]) -> DataSource:
        """Return the data source that `texts` describe, or raise `InvalidKeyError`.

        A scenario keeps its name and title unless a setting that has an effect was changed. Themed
        names are kept unless a setting that names the candidates was changed.
        """
        original = self._data_source
        document = self.build_document(texts)
        if isinstance(original, UserTableSource):
            method = build_table_method(document["method"], original.table.dataset)
            return replace(original, method=method)
        scenario = build_scenario(add_edited_suffix(original.name), document)
        index = _parse_replicate_index(texts["replicate"].strip())
        edited = GeneratedSource(Replicate(scenario, index))
        unchanged = original.replace_index(index)
        if _get_comparison_key(edited) == _get_comparison_key(unchanged):
            return unchanged
        is_renamed = any(texts[key] != self._initial_texts[key] for key in _NAMING_KEYS)
        replicate = Replicate(replace(scenario, title=_describe_changes(edited)), index)
        return GeneratedSource(replicate, theme="" if is_renamed else original.theme)


def get_automatic_placeholders(data: DataSettings) -> dict[str, str]:
    """Return placeholders, by key, for the settings at defaults that depend on other settings."""
    values: dict[str, float] = {}
    if data.holdout == data.observations:
        values["data.holdout"] = data.holdout
    if data.validation is None:
        values["data.validation"] = data.observations
    if (data.effect.min, data.effect.max) == (data.default_effect.min, data.default_effect.max):
        values |= {"data.effect.min": data.effect.min, "data.effect.max": data.effect.max}
    placeholders = {key: f"{value:g} (automatic)" for key, value in values.items()}
    if data.is_derived("sampling"):
        placeholders["data.sampling"] = _AUTOMATIC
    return placeholders


def _move_main_fields_first(fields: list[Field]) -> list[Field]:
    """Return `fields` with those in `_MAIN_KEYS` first, in a section of their own."""
    fields_by_key = {field.key: field for field in fields}
    main_fields = [fields_by_key.pop(key) for key in _MAIN_KEYS if key in fields_by_key]
    return [
        *(replace(field, section=_MAIN_SECTION) for field in main_fields),
        *fields_by_key.values(),
    ]


def _make_table_fields(data_source: UserTableSource) -> list[Field]:
    procedure_field, *other_fields = _make_method_fields(data_source.method)
    return [
        replace(procedure_field, choices=list(TABLE_PROCEDURES)),
        *(field for field in other_fields if field.key not in _GENERATED_ONLY_KEYS),
    ]


def _make_generated_fields(data_source: GeneratedSource) -> list[Field]:
    return [
        *_make_method_fields(data_source.method),
        *_make_data_fields(data_source.data_settings),
        _make_field(ScenarioFile(seed=data_source.seed), "", "seed"),
        Field(
            "replicate",
            str(data_source.index),
            "which simulated data set, from 0",
            placeholder="0",
            section=_SAMPLING_SECTION,
        ),
    ]


def _make_method_fields(method: Method) -> list[Field]:
    return [_make_field(method, "method.", name) for name in Method.model_fields if name != "name"]


def _make_data_fields(data: DataSettings) -> list[Field]:
    fields = []
    for name in DataSettings.model_fields:
        if name == "effect":
            fields += [_make_field(data.effect, "data.effect.", key) for key in Effect.model_fields]
        else:
            fields.append(_make_field(data, "data.", name))
    # Defaults that depend on other settings are left unset, so that they follow later edits.
    placeholders = get_automatic_placeholders(data)
    for index, field in enumerate(fields):
        if field.key in placeholders:
            text = _AUTOMATIC if field.choices else ""
            fields[index] = replace(field, text=text, placeholder=placeholders[field.key])
    return fields


def _make_field(settings: Settings, prefix: str, name: str) -> Field:
    """Return the field for the setting `name` of `settings`. Its key is `prefix` + `name`."""
    field_info = type(settings).model_fields[name]
    value = getattr(settings, name)
    if not isinstance(value, Settings):
        value = settings.get_document_value(name)
    choices = ["false", "true"] if isinstance(value, bool) else list_choices(type(settings), name)
    if choices and field_info.default is None:
        choices = [_AUTOMATIC, *choices]
        value = value or _AUTOMATIC
    description = field_info.description or ""
    placeholder = _format_value(field_info.default) or "none"
    section = _SECTIONS_BY_PREFIX.get(prefix.partition(".")[0], _SAMPLING_SECTION)
    return Field(prefix + name, _format_value(value), description, choices, placeholder, section)


def _format_value(value: Any) -> str:
    """Return `value` as the text of a field. Lists and tables lose their outer brackets."""
    if (
        isinstance(value, CorrelationMatrix)
        and not value.file
        and len(value.rows) <= _MAX_INLINE_MATRIX_ROWS
    ):
        text = format_inline_toml(value.get_document_value("rows"))
        return text.replace(".0,", ",").replace(".0]", "]")
    if isinstance(value, Settings):
        return str(value)
    if isinstance(value, list | tuple):
        return ", ".join(
            item if isinstance(item, str) and "," not in item else _format_value(item)
            for item in value
        )
    if isinstance(value, dict):
        return format_inline_toml(value)[2:-2]
    return "" if value is None else str(value).lower().removesuffix(".0")


def _construct_from_choices[M: BaseModel](model: type[M], texts_by_name: Mapping[str, str]) -> M:
    """Return an unvalidated `model` from the multiple-choice fields, which cannot be mistyped."""
    values: dict[str, Any] = {
        name: texts_by_name[name] for name in model.model_fields if list_choices(model, name)
    }
    if model is Method and _is_set(texts_by_name["screen"]):
        values["screen"] = 1.0  # only its presence affects which settings apply
    return model.model_construct(**values)


def _is_set(text: str) -> bool:
    return text.strip() not in ("", "none", _AUTOMATIC)


def _parse_replicate_index(text: str) -> int:
    index = parse_count(text or "0")
    if type(index) is not int or not 0 <= index < MAX_REPLICATES:
        raise InvalidKeyError(
            "replicate", f"it must be a whole number from 0 to {MAX_REPLICATES - 1:,}, got {text}."
        )
    return index


def _get_comparison_key(data_source: GeneratedSource) -> tuple[object, ...]:
    """Return a key that is equal for sources with the same data and effective method."""
    return data_source.data_identity, data_source.method.get_effective_settings(data_source.family)


def _describe_changes(data_source: GeneratedSource) -> str:
    """Return a title of the non-default data settings and the method, to identify an edited run."""
    data = data_source.data_settings
    defaults = DataSettings()
    changed_names = [
        name
        for name, value in data
        if data.uses_setting(name)
        and str(value) != str(getattr(defaults, name))
        and not (name == "holdout" and data.holdout == data.observations)
    ]
    parts = [describe_cell(data, changed_names), describe_method(data_source.method)]
    return ", ".join(filter(None, parts))
