"""Assemble the sheets' R and Python code, which repeats a method on one student's files."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import NamedTuple

from stepaway.engine.methods import Method
from stepaway.engine.text import escape_spreadsheet_cell
from stepaway.engine.trace.dataset import Dataset

type _Setting = str | float | list[str] | dict[str, list[str]]


class Language(NamedTuple):
    """The syntax in which a language assigns the settings, and separates the fragments."""

    name: str
    assignment_operator: str
    list_template: str
    mapping_template: str  # with the fields keys and values, which are lists' items, and pairs
    fragment_separator: str


LANGUAGES = (
    Language("R", "<-", "c({})", "setNames(list({values}), c({keys}))", "\n\n"),
    Language("Python", "=", "[{}]", "{{{pairs}}}", "\n\n\n"),
)


def build_selection_code(language: Language, dataset: Dataset, method: Method) -> str:
    """Return a program that prints the model that `method` selects, and its R².

    `dataset` is any student's: its forced and categorical terms have the same names for all.
    """
    settings: dict[str, _Setting] = {
        "TRAINING_FILE": "your-file.csv",
        "KEEP": [term.name for term in dataset.terms if term.is_forced],
        "LEVELS": {term.name: list(term.levels) for term in dataset.terms if term.levels},
    }
    for key in ("screen", "enter", "remove", "size"):
        if method.uses_setting(key, dataset.family) and getattr(method, key) is not None:
            settings[key.upper()] = getattr(method, key)
    keys = ["data", f"{dataset.family.name}_fit", *_list_test_fragments(dataset, method)]
    keys += ["candidates", *_list_search_fragments(method), "answer"]
    fragments = _load_fragments(language)
    parts = [fragments["imports"], _format_settings(language, settings)]
    return language.fragment_separator.join([*parts, *(fragments[key] for key in keys)])


def build_holdout_code(language: Language, dataset: Dataset) -> str:
    """Return the continuation of `build_selection_code` that measures the model on the holdout."""
    fragments = _load_fragments(language)
    keys = "holdout", f"{dataset.family.name}_measure", "retest"
    settings = _format_settings(language, {"HOLDOUT_FILE": "your-file-holdout.csv"})
    return "\n\n".join([settings, *(fragments[key] for key in keys)])


def _load_fragments(language: Language) -> dict[str, str]:
    path = resources.files(__package__) / f"starter_{language.name.lower()}.toml"
    return {key: code.strip() for key, code in tomllib.loads(path.read_text("utf-8")).items()}


def _list_test_fragments(dataset: Dataset, method: Method) -> list[str]:
    if dataset.family.has_quadratic_loss:
        return ["f_test", "nested_tests"]
    if method.build_parameters().uses_likelihood_ratio:
        return ["likelihood_ratio_test", "nested_tests"]
    return ["likelihood_ratio_test", "score_and_wald_tests"]


def _list_search_fragments(method: Method) -> list[str]:
    keys = [f"screen_{method.screen_in}"] if method.screen else []
    start = "start_full" if method.starts_from_full else "start_empty"
    if method.direction is None:
        return [*keys, method.criterion, "criterion", start, "best_subset"]
    moves = ["add"] if method.adds_terms else []
    if method.removes_terms:
        moves.insert(0 if method.starts_from_full else len(moves), "remove")
    steps = "_".join(moves)
    if method.has_fixed_size:
        rule = "size"
    elif method.uses_p_values:
        rule = "p_value"
        if method.adds_terms:
            keys.append("sidak" if method.uses_sidak else "unadjusted")
    else:
        rule = "criterion"
        keys += [method.criterion, "criterion"]
        if len(moves) > 1:
            steps = "best"
    return [*keys, *(f"{move}_by_{rule}" for move in moves), f"steps_{steps}", start, "stepwise"]


def _format_settings(language: Language, settings: Mapping[str, _Setting]) -> str:
    return "\n".join(
        f"{name} {language.assignment_operator} {_format_value(language, value)}"
        for name, value in settings.items()
    )


def _format_value(language: Language, value: _Setting) -> str:
    """Return `value` as a literal. Text is spelled as it is in the students' files."""

    def format_items(items: Iterable[_Setting]) -> list[str]:
        return [_format_value(language, item) for item in items]

    if isinstance(value, str):
        return '"' + "".join(map(_escape_character, escape_spreadsheet_cell(value))) + '"'
    if isinstance(value, list):
        return language.list_template.format(", ".join(format_items(value)))
    if isinstance(value, dict):
        keys = format_items(value)
        values = format_items(value.values())
        pairs = ", ".join(map("{}: {}".format, keys, values, strict=True))
        return language.mapping_template.format(
            keys=", ".join(keys), values=", ".join(values), pairs=pairs
        )
    return repr(value)


def _escape_character(character: str) -> str:
    """Return `character` in ASCII for a string literal, in a form that R and Python share."""
    if character in '"\\':
        return f"\\{character}"
    if character.isascii():
        return character
    code_point = ord(character)
    return f"\\u{code_point:04x}" if code_point <= 0xFFFF else f"\\U{code_point:08x}"
