"""Format a scenario as a commented TOML file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel

from stepaway.engine.designs.matrix import CorrelationMatrix
from stepaway.engine.designs.table import TableSource
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.settings import wrap_in_list
from stepaway.engine.study import Study
from stepaway.scenarios.grids import get_method_axes
from stepaway.scenarios.schema import ScenarioFile
from stepaway.scenarios.sources import FILE_KEYS, expand_source_shorthand
from stepaway.scenarios.validation import list_choices

_FILE_HEADER = "# A stepaway scenario. Keys behind a # are not set; remove the # to set one."
_COMMON_METHOD_KEYS = (
    "name",
    "procedure",
    "start",
    "criterion",
    "enter",
    "remove",
    "screen",
    "test",
)
_EXAMPLE_VALUES = {
    "screen": 0.1,
    "confirm": 0.05,
    "nuisance": 20,
    "prior": {"x1": {"mean": 1, "sd": 0.5}},
    "name": "my method",
    "snr": 1,
    "r_squared": 0.3,
    "matrix": {"rows": [[1, 0.6], [0.6, 1]]},
    "sampling": "without-replacement",
    "table": {"file": "mine.csv", "response": "sales"},
}
_FIXED_EFFECTS_EXAMPLE = (
    "# effect = { by_position = [3, 1.5, 0, 2] }  # or by_name = { dose = 1, age = 0.5 }"
)


def format_scenario_toml(document: Mapping[str, Any], study: Study) -> str:
    """Return `document` as TOML, with comments that show the unset keys that apply to `study`.

    Expected figures are omitted: they would not hold for an edited scenario.
    """
    optional_settings = {
        key: document[key] for key in ("description", "baseline") if key in document
    }
    lines = [
        _FILE_HEADER,
        *_format_section(
            ScenarioFile, document, ("title", "replicates", "seed", *optional_settings)
        ),
    ]
    lines += ["", "[data]  # a list, such as [10, 100], makes a grid axis"]
    data = document.get("data", {})
    first_cell = study.cells[0]
    # Some defaults depend on other settings, so they are taken from a validated cell.
    defaults = first_cell.to_document() | {"validation": first_cell.validation_row_count}
    offered_keys = [
        key
        for key in DataSettings.model_fields
        if first_cell.uses_setting(key)
        or not (first_cell.uses_setting("table") or key == "sampling")
    ]
    lines += _format_section(DataSettings, data, (*data, *offered_keys), _EXAMPLE_VALUES | defaults)
    if first_cell.effect.explicit_values is None:
        lines.append(_FIXED_EFFECTS_EXAMPLE)
    for method in wrap_in_list(document.get("method", {})):
        lines += ["", "[[method]]  # add more to compare them; a list of values makes one for each"]
        first_variant = Method.model_validate(
            {key: values[0] for key, values in get_method_axes(method).items()}
        )
        used_keys = [
            key for key in Method.model_fields if first_variant.uses_setting(key, first_cell.family)
        ]
        lines += _format_section(Method, method, (*_COMMON_METHOD_KEYS, *used_keys, *method))
    for layout in wrap_in_list(document.get("table", [])):
        lines += [
            "",
            "[[table]]",
            *(f"{key} = {format_inline_toml(layout[key])}" for key in layout),
        ]
    return "\n".join(lines) + "\n"


def rebase_file_paths(
    document: Mapping[str, Any], source_directory: Path, target_directory: Path
) -> dict[str, Any]:
    """Return `document` with its relative paths rebased from one directory to the other."""

    def rebase_value(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(rebase_value, value))
        if "file" not in value or os.path.isabs(os.path.expanduser(value["file"])):
            return value
        path = os.path.relpath(
            (source_directory / value["file"]).resolve(), target_directory.resolve()
        )
        return {**value, "file": Path(path).as_posix()}

    data = dict(document.get("data", {}))
    data |= {
        key: rebase_value(expand_source_shorthand(key, data[key]))
        for key in FILE_KEYS
        if key in data
    }
    return {**document, "data": data}


def _format_section(
    model: type[BaseModel],
    settings: Mapping[str, Any],
    keys: tuple[str, ...],
    example_values: Mapping[str, Any] = _EXAMPLE_VALUES,
) -> Iterator[str]:
    """Yield the TOML lines for `keys` of `model`, with each key's description and choices.

    A key that is not in `settings` is commented out, and has its example value or its default.
    """
    for key in dict.fromkeys(keys):
        field = model.model_fields[key]
        value = settings.get(key, example_values.get(key, field.default))
        setting = f"{'' if key in settings else '# '}{key} = {format_inline_toml(value)}"
        yield f"{setting:<30} # {field.description}" if field.description else setting
        if choices := list_choices(model, key):
            yield f"{'':<30} #   {', '.join(choices)}"


def format_inline_toml(value: Any) -> str:
    """Return `value` as a TOML value on one line.

    A loaded matrix is written as its rows, and a loaded table with its absolute path, so that the
    result is valid in any directory.
    """
    if isinstance(value, CorrelationMatrix):
        value = {"rows": value.rows} | ({"names": value.names} if value.names else {})
    elif isinstance(value, TableSource) and value.found:
        value = value.to_document() | {"file": value.found.path}
    if isinstance(value, Mapping):
        pairs = (
            f"{tomli_w.dumps({key: 0}).removesuffix(' = 0\n')} = {format_inline_toml(element)}"
            for key, element in value.items()
        )
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_inline_toml, value)) + "]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()
