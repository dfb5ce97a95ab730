"""Locate bundled and user-defined scenarios and lessons, and the user's data directory."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from stepaway.engine.errors import InputError, suggest_spelling

_PACKAGE_DIRECTORY = Path(__file__).parent


def get_data_directory(name: str) -> Path:
    """Return the path of `name`, such as "runs" or "scenarios", in the user's data directory.

    The environment variable STEPAWAY_DATA overrides the platform's default directory.
    """
    root = os.environ.get("STEPAWAY_DATA") or platformdirs.user_data_path("stepaway")
    return Path(root) / name


def list_toml_files(directory: Path) -> list[Path]:
    """Return the sorted paths of the TOML files in `directory`, excluding hidden files."""
    return sorted(path for path in directory.glob("*.[tT][oO][mM][lL]") if path.name[0] != ".")


def is_bundled(path: Path) -> bool:
    """Return whether `path` is a file that is distributed with this package."""
    return path.is_relative_to(_PACKAGE_DIRECTORY)


def list_bundled_scenarios() -> dict[str, Path]:
    """Return the paths of the bundled scenarios by name, with the "smith" scenarios first."""
    paths = sorted(
        list_toml_files(_PACKAGE_DIRECTORY / "bundled"),
        key=lambda path: (not path.stem.startswith("smith"), path.stem),
    )
    return {path.stem: path for path in paths}


def list_bundled_lessons() -> dict[str, Path]:
    """Return the paths of the bundled lessons by name, which is the stem without a leading zero."""
    return {
        path.stem.removeprefix("0"): path
        for path in list_toml_files(_PACKAGE_DIRECTORY / "bundled" / "lessons")
    }


def read_title(path: Path) -> str:
    """Return the title of the bundled file at `path`, without validating the file."""
    return str(tomllib.loads(path.read_text("utf-8"))["title"])


def locate_scenario(source: str | Path, base_directory: Path | None = None) -> Path:
    """Return the path of a bundled or saved scenario's name, or of a file in `base_directory`.

    `base_directory` defaults to the working directory. A bundled name overrides a saved one.
    """
    user_scenarios = {
        path.stem.lower(): path for path in list_toml_files(get_data_directory("scenarios"))
    }
    return _locate_file(
        source, user_scenarios | list_bundled_scenarios(), "scenario", base_directory
    )


def locate_lesson(source: str | Path) -> Path:
    """Return the path of a lesson file or of a bundled lesson.

    A bundled lesson such as "4-crowding-out" also matches "4" and "crowding-out".
    """
    lessons = list_bundled_lessons()
    aliases = {part: path for name, path in lessons.items() for part in name.split("-", 1)}
    return _locate_file(source, lessons | aliases, "lesson", None)


def _locate_file(
    source: str | Path, paths_by_name: Mapping[str, Path], kind: str, base_directory: Path | None
) -> Path:
    """Resolve `source` as a name, or else as a path. `kind` is the noun for the error message."""
    if isinstance(source, str) and source.lower() in paths_by_name:
        return paths_by_name[source.lower()]
    path = (base_directory or Path()) / os.path.expanduser(source)
    if not os.path.exists(path):
        directory_files = (
            map(str, list_toml_files(path.parent)) if os.path.isdir(path.parent) else []
        )
        hint = suggest_spelling(str(source), [*paths_by_name, *directory_files])
        raise InputError(
            f'There is no {kind} or file named "{source}".{hint}'
            " `stepaway list` shows the bundled ones."
        )
    return path
