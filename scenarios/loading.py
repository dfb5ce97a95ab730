"""Load scenarios from TOML files or from Python keywords. Loading never runs code."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from stepaway.datasets.user_files import check_input_file, decode_text
from stepaway.engine.errors import InputError
from stepaway.engine.files import protect_inputs
from stepaway.scenarios.building import build_scenario
from stepaway.scenarios.catalogue import (
    get_data_directory,
    is_bundled,
    list_bundled_scenarios,
    list_toml_files,
    locate_scenario,
)
from stepaway.scenarios.schema import Scenario, ScenarioFile
from stepaway.scenarios.validation import InvalidKeyError
lazy from stepaway.scenarios.keys import ScenarioKeys

MAX_TOML_BYTES = 1_000_000


def load_scenario(source: str | Path, settings: Mapping[str, object] | None = None) -> Scenario:
    """Load a scenario by its name or the path of its file.

    `settings` overrides keys as `--set` does, for example {"data.candidates": 50}.
    """
    path = locate_scenario(source)
    with prefix_errors_with_file(path), protect_inputs() as input_paths:
        scenario = build_scenario(
            path.stem, read_toml(path), _to_builtin_types(settings), path.parent
        )
    return replace(scenario, input_paths=frozenset(input_paths))


def make_scenario(name: str = "scenario", **keys: Unpack[ScenarioKeys]) -> Scenario:
    """Build a scenario from the keys of a scenario file, such as `data={"candidates": 50}`."""
    with protect_inputs() as input_paths:
        scenario = build_scenario(name, _to_builtin_types(keys))
    return replace(scenario, input_paths=frozenset(input_paths))


def _to_builtin_types(value: Any) -> Any:
    """Return `value` with tuples, ranges and NumPy values converted to the types of TOML."""
    if isinstance(value, dict):
        return {key: _to_builtin_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_to_builtin_types(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def list_scenarios() -> dict[Path, str]:
    """Return the title of each available scenario, by path.

    Files in the working directory come first, then the user's data directory, then bundled ones.
    """
    user_paths = [*list_toml_files(Path()), *list_toml_files(get_data_directory("scenarios"))]
    return _read_titles(user_paths) | _read_bundled_titles()


@cache
def _read_bundled_titles() -> dict[Path, str]:
    return _read_titles(list_bundled_scenarios().values())


def _read_titles(paths: Iterable[Path]) -> dict[Path, str]:
    """Return the title of each scenario in `paths`, omitting lessons and other TOML files."""
    titles = {}
    for path in paths:
        try:
            document = read_toml(path)
        except InputError:
            titles[path] = "(cannot be read)"
        else:
            if "page" not in document and document.keys() & ScenarioFile.model_fields.keys():
                titles[path] = str(document.get("title", ""))
    return titles


def resolve_scenario(source: Scenario | str | Path) -> Scenario:
    """Return `source` if it is a scenario, and otherwise load it."""
    return source if isinstance(source, Scenario) else load_scenario(source)


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. A syntax error raises an `InputError` that quotes the line."""
    check_input_file(path, MAX_TOML_BYTES)
    text = path.read_text("utf-8") if is_bundled(path) else decode_text(path.read_bytes(), path)
    lines = re.split("\r\n?|\n", text)
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty. `stepaway new FILE` writes a scenario to start from.")
    try:
        return tomllib.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line = lines[int(line_match[1]) - 1 if line_match else -1].strip()[:80]
        raise InputError(
            f"{path} is not valid TOML: {error}\n  {line}{_suggest_syntax_fix(line)}"
        ) from None


def _suggest_syntax_fix(line: str) -> str:
    """Return a newline and a hint if the invalid `line` has a common mistake, and else ""."""
    if re.search(r"[^\S \t]", line):
        return "\nThat line has a non-breaking space. Type an ordinary one."
    if re.search("[“”‘’]", line):
        return '\nUse straight quotes ("), not curly ones.'
    if re.search(r"=\s*-?\d+[,\s]\d", line):
        return "\nWrite numbers as 10_000 or 0.05, and lists in brackets: [10, 100]."
    if re.search(r"=\s*-?\.\d", line):
        return "\nPut a zero before the point: 0.05."
    if re.search(r"=\s*\[?\s*[A-Za-z]", line):
        return '\nPut words in quotes, such as "forward"; true and false are in lower case.'
    return ""


@contextmanager
def prefix_errors_with_file(path: Path) -> Iterator[None]:
    """Re-raise an `InvalidKeyError` as an `InputError` that starts with the file's name."""
    try:
        yield
    except InvalidKeyError as error:
        name = path.stem if is_bundled(path) else path
        raise InputError(f"{name}: {error}") from None
