"""Name, list and find the run files in the user's data directory."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stepaway.engine.designs.table import WITH_REPLACEMENT
from stepaway.engine.errors import InputError
from stepaway.engine.store.run_file import read_run_info
from stepaway.engine.study import Study
from stepaway.scenarios.catalogue import get_data_directory
from stepaway.scenarios.loading import load_scenario
from stepaway.scenarios.schema import Scenario

RUN_SUFFIX = ".sqlite"
_HASH_LENGTH = 8  # hexadecimal digits at the end of a run file's stem


def make_default_run_path(scenario: Scenario, directory: Path | None = None) -> Path:
    """Return the path of the run file of `scenario` in `directory`, creating the directory.

    `directory` defaults to the user's runs directory. The name includes the study's fingerprint, so
    only the same study resumes the file.
    """
    directory = directory or get_data_directory("runs")
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make {directory}: {error.strerror}. Use --out.") from None
    fingerprint = scenario.study.compute_fingerprint()[:_HASH_LENGTH]
    return directory / f"{_slugify_name(scenario.name)}-{fingerprint}{RUN_SUFFIX}"


def _slugify_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", name, flags=re.ASCII).strip("-")[:60] or "run"


def list_stored_runs() -> list[Path]:
    """Return the run files in the user's data directory, the most recently modified first."""
    paths_with_times = []
    for path in get_data_directory("runs").glob(f"*{RUN_SUFFIX}"):
        with suppress(OSError):  # deleted since the listing, or a broken symbolic link
            paths_with_times.append((path.stat().st_mtime, path))
    return [path for _, path in sorted(paths_with_times, reverse=True)]


def find_run(source: str) -> tuple[Path, Scenario | None]:
    """Return the run file that `source` refers to, and its current scenario if one can be loaded.

    `source` is a run file, a scenario file or a name. A scenario file refers to the run with
    identical settings, if there is one. Otherwise, and for a name, it is the latest run under that
    name.
    """
    path = Path(source)
    is_scenario_file = path.suffix.lower() == ".toml"
    if not is_scenario_file and os.path.isfile(path):
        return path, None
    name = path.stem if is_scenario_file else source
    scenario = None
    name_matches = []
    with suppress(InputError):  # the file may have been deleted or made invalid since the run
        scenario = load_scenario(source)
    study = scenario.study if scenario and is_scenario_file else None
    for run_path in list_stored_runs():
        with suppress(InputError):  # not a run file, or one that is still being created
            if study and study.has_identity(read_run_info(run_path).identity):
                return run_path, scenario
            if (
                run_path.stem == name
                or read_run_info(run_path).scenario["name"].casefold() == name.casefold()
            ):
                name_matches.append(run_path)
    if not name_matches and (scenario or is_scenario_file):
        raise InputError(f"There is no run of {source} yet. Start one with: stepaway run {source}")
    return (name_matches[0], scenario) if name_matches else (path, None)


def link_external_run(scenario: Scenario, path: Path) -> None:
    """Create a symbolic link to the run at `path` in the data directory, for the app to list.

    Do nothing if the run is already in that directory, or if the link cannot be created.
    """
    with suppress(InputError, OSError):
        default_path = make_default_run_path(scenario)
        if not path.resolve().is_relative_to(default_path.parent.resolve()):
            path_hash = hashlib.sha256(bytes(path.resolve())).hexdigest()[:_HASH_LENGTH]
            default_path.with_stem(default_path.stem[:-_HASH_LENGTH] + path_hash).symlink_to(
                path.resolve()
            )


def find_study_with_replacement(study: Study, path: Path) -> Study | None:
    """Return `study` with its tables sampled with replacement, if `path` holds a run of that.

    Only cells that leave `sampling` unset are changed. Run files that do not store the key were
    drawn with replacement, and so their scenario files still resume them.
    """
    cells = tuple(
        cell
        if "sampling" in cell.model_fields_set or not cell.uses_setting("sampling")
        else cell.model_copy(update={"sampling": WITH_REPLACEMENT})
        for cell in study.cells
    )
    changed = replace(study, cells=cells)
    with suppress(InputError):  # the writer reports what is wrong with the file
        if cells != study.cells and changed.has_identity(read_run_info(path).identity):
            return changed
    return None
