"""Read the files that a scenario names: a correlation matrix, or a table of candidates."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from stepaway.datasets.user_files import check_input_file
from stepaway.engine.designs.design import Candidate
from stepaway.engine.designs.matrix import CorrelationMatrix
from stepaway.engine.designs.table import TableSettings, TableSource
from stepaway.engine.errors import InputError
from stepaway.engine.machine import require_memory
from stepaway.engine.study import Study
from stepaway.scenarios.matrix_file import read_matrix
from stepaway.scenarios.validation import InvalidKeyError, validate_settings
lazy from stepaway.datasets.files import read_table_file
lazy from stepaway.datasets.options import TableOptions
lazy from stepaway.datasets.preparation import prepare_table

FILE_KEYS = ("matrix", "table")


def expand_source_shorthand(key: str, value: Any) -> Any:
    """Return `value` with any shorthand for `data.matrix` or `data.table` expanded to a mapping.

    A path becomes `{"file": ...}`. A matrix given as nested lists, an array or a DataFrame becomes
    `{"rows": ...}`. Any other list is an axis, and is expanded element by element.
    """
    if isinstance(value, list | tuple):
        if key == "matrix" and value and all(isinstance(row, list | tuple) for row in value):
            return {"rows": value}
        return [expand_source_shorthand(key, element) for element in value]
    if hasattr(value, "columns"):
        if key == "table":
            raise InvalidKeyError(
                "data.table", "save the DataFrame, as with to_parquet, and name the file."
            )
        has_names = all(isinstance(name, str) for name in value.columns)
        return {"rows": value.to_numpy().tolist()} | (
            {"names": [*value.columns]} if has_names else {}
        )
    if hasattr(value, "tolist"):  # an array
        return expand_source_shorthand(key, value.tolist())
    return {"file": str(value)} if isinstance(value, str | Path) else value


def read_source(key: str, value: Any, directory: Path) -> Any:
    """Return the validated `value` of `key`, one of `FILE_KEYS`, with its file's contents loaded.

    The file's path is relative to `directory`. A `value` that is not a mapping is returned
    unchanged.
    """
    if not isinstance(value, Mapping):
        return value
    try:
        if key == "table":
            source = validate_settings(TableSource, value, "data.table.")
            return _read_table(source, (directory / os.path.expanduser(source.file)).resolve())
        if isinstance(value.get("file"), str):
            if "rows" in value:
                raise InvalidKeyError("data.matrix.file", "give either this or rows.")
            value = {**value, **read_matrix(directory / os.path.expanduser(value["file"]))}
        return validate_settings(CorrelationMatrix, value, "data.matrix.")
    except InvalidKeyError:
        raise
    except InputError as error:
        hint = " Here, each --option is a key of data.table." if " --" in str(error) else ""
        raise InvalidKeyError(f"data.{key}", f"{error}{hint}") from None


def reload_tables(study: Study) -> Study:
    """Return `study`, which came from a run file, with its tables loaded from their files.

    Raise `InputError` if a table has changed since the run was created.
    """
    cells = list(study.cells)
    for index, cell in enumerate(cells):
        table = cell.get_extra_settings(TableSettings).table
        if table and table.found and not cell.design.is_loaded(cell):
            reloaded = _read_table(table, Path(table.found.path))
            if reloaded.found != table.found:
                raise InputError(f"{table.found.path} has changed since this run was made from it.")
            cells[index] = cell.model_copy(update={"table": reloaded})
            study = replace(study, cells=tuple(cells))
    return study


def _read_table(source: TableSource, path: Path) -> TableSource:
    check_input_file(path, 2**62)
    file_status = path.stat()
    return _read_table_cached(
        source.model_copy(update={"found": None}),
        path,
        file_status.st_mtime_ns,
        file_status.st_size,
    )


@lru_cache(4)
def _read_table_cached(source: TableSource, path: Path, *file_version: int) -> TableSource:
    """Return `source` with the candidates in `path`. `file_version` only keys the cache."""
    options = TableOptions(**source.model_dump(exclude={"file", "found"}))
    dataset = prepare_table(read_table_file(path, options), options, is_fitted=False).dataset
    require_memory(dataset.x.nbytes + 8 * len(dataset.x) ** 2)
    candidates = [Candidate(term.name, term.levels) for term in dataset.terms]
    return source.attach_contents(str(path), dataset.x, candidates)
