"""Write a run file. Each save is one transaction, so a crash loses only the last second."""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from stepaway.engine.aggregation.results import CellResults, Results
from stepaway.engine.aggregation.retained import can_retain_in_memory
from stepaway.engine.errors import OutputExistsError, StepawayError
from stepaway.engine.fitting.codes import COLLINEARITY_TOLERANCE, NO_CONVERGENCE
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.store import database, format_1
from stepaway.engine.store.database import FORMAT_VERSION, IncompatibleRunError
from stepaway.engine.store.encoding import encode_accumulator
from stepaway.engine.store.run_file import make_retained_reader, read_metadata, read_results
from stepaway.engine.study import ENGINE_VERSION, Study

_SCHEMA = (
    f"PRAGMA application_id = {database.APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE run (key TEXT PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE TABLE tallies (cell INTEGER PRIMARY KEY, tallies BLOB NOT NULL)",
    "CREATE TABLE kept (cell INTEGER, first INTEGER, outcomes BLOB, fields TEXT NOT NULL, "
    "PRIMARY KEY (cell, first))",
)
_BUSY_TIMEOUT_SECONDS = 0.2  # for a save, while another program holds the file


class DatabaseBusyError(StepawayError):
    """Another program has locked the file. Nothing was saved, and a later save will catch up."""


class RunWriter:
    """Creates or resumes a study's run file. The caller must hold `hold_write_lock` on it."""

    def __init__(
        self, path: Path, study: Study, scenario: Mapping[str, Any], force: bool = False
    ) -> None:
        """Open or create `path`, and load `saved_results`. `scenario` is stored as metadata.

        If the file cannot be resumed, raise `OutputExistsError` or, with `force`, replace it.
        """
        self.path = path
        self._study = study
        self._scenario = scenario
        self._connection: sqlite3.Connection | None = None
        self._has_written = False
        self._retained_field_lists: set[str] = set()
        try:
            self.saved_results, self._metadata = self._open_run_file()
        except IncompatibleRunError as error:
            if not force:
                raise OutputExistsError(f"{error} Choose another file.") from None
            self.recreate_file()

    def recreate_file(self) -> None:
        """Delete the run file and its journals, and create one with no results."""
        self._close_connection()
        for suffix in (*database.JOURNAL_SUFFIXES, ""):
            Path(f"{self.path.resolve()}{suffix}").unlink(missing_ok=True)
        self.saved_results, self._metadata = self._open_run_file()

    def _open_run_file(self) -> tuple[Results, dict[str, Any]]:
        """Create the file if needed, check that it can be resumed, and read it."""
        if database.is_missing_or_empty(self.path):
            with self._open_write_transaction() as connection:
                for statement in _SCHEMA:
                    connection.execute(statement)
                metadata = {
                    "study": self._study.to_identity(include_paths=True),
                    "versions": _get_versions(),
                    **self._build_status_metadata(Results.make_empty(self._study)),
                }
                _write_metadata(connection, metadata)
        with database.open_read_transaction(self.path) as connection:
            metadata = read_metadata(connection)
            if not self._study.has_identity(metadata["study"]):
                stored_description = (
                    _describe_changed_table(metadata["study"], self._study)
                    or "another scenario or seed"
                )
                raise IncompatibleRunError(
                    f"{self.path} holds a run of {stored_description}, and is left as it is."
                )
            results = read_results(self.path, connection, self._study)
        if not _is_engine_compatible(metadata["versions"]["engine"], results):
            raise IncompatibleRunError(
                f"{self.path} was made by stepaway {metadata['versions']['stepaway']}, whose "
                "engine gives other numbers. It can be reported, but not continued."
            )
        return results, metadata

    @property
    def row_checkpoints(self) -> Mapping[str, Any]:
        """The `RowWriter` checkpoints that the file held when it was opened, by path hash."""
        return dict(self._metadata.get("rows", {}))

    def save_results(
        self, results: Results, rate: float, row_checkpoints: Mapping[str, Any]
    ) -> Results:
        """Write the changes since `saved_results` in one transaction, migrating an old format.

        `rate` is in replicates per second. Return `results`, with the retained chunks offloaded to
        the file if they are too large for memory. Raise `DatabaseBusyError` if the file is locked.
        """
        if not self._has_written:
            self._set_journal_mode("WAL" if database.is_on_local_disk(self.path) else "DELETE")
        metadata: dict[str, Any] = {
            "rows": {**self.row_checkpoints, **row_checkpoints},
            "versions": _get_versions(),
        }
        if not self._has_written:  # a table may have moved since the run was last resumed
            metadata["study"] = self._study.to_identity(include_paths=True)
        with self._open_write_transaction() as connection:
            if database.read_format_version(connection) == 1:
                format_1.migrate_database(connection)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for cell_index, (saved_cell, cell) in enumerate(
                zip(self.saved_results.cells, results.cells, strict=True)
            ):
                if cell.accumulator is not saved_cell.accumulator:
                    _write_cell(connection, cell_index, saved_cell, cell)
                if cell.retained_chunks:
                    self._retained_field_lists.add(" ".join(cell.retained_chunks[-1].fields))
            saved_field_lists = self._metadata.get("fields", [])
            metadata["fields"] = sorted({*saved_field_lists, *self._retained_field_lists})
            metadata |= self._build_status_metadata(results, rate, is_writing=True)
            _write_metadata(connection, metadata)
        if not can_retain_in_memory(self._study):
            results = results.offload_retained(make_retained_reader(self.path, self._study))
        self.saved_results = results
        self._has_written = True
        return results

    def close(self) -> None:
        """Record that writing has ended, and close the connection.

        A run that was already complete still gets its scenario's current title and report tables.
        """
        status = self._build_status_metadata(self.saved_results)
        is_exactly_complete = set(self.saved_results.completed_counts) == {
            self._study.replicate_count
        }
        is_outdated = any(self._metadata[key] != status[key] for key in ("replicates", "scenario"))
        if self._has_written or (is_exactly_complete and is_outdated):
            # A failure is harmless, since the "writing" status expires by itself.
            with suppress(StepawayError), self._open_write_transaction() as connection:
                _write_metadata(connection, status)
            # Leave a single file, which can be read in a read-only directory.
            self._set_journal_mode("DELETE")
        self._close_connection()

    def _build_status_metadata(
        self, results: Results, rate: float = 0, is_writing: bool = False
    ) -> dict[str, Any]:
        progress = {
            "done": results.completed_count,
            "rate": rate,
            "at": time.time(),
            "writing": is_writing,
        }
        return {
            "scenario": self._scenario,
            "replicates": self._study.replicate_count,
            "progress": progress,
        }

    def _set_journal_mode(self, mode: str) -> None:
        with suppress(sqlite3.Error):  # an open reader prevents the change, and either mode works
            connection = self._get_connection()
            connection.execute(f"PRAGMA journal_mode = {mode}")
            connection.execute("PRAGMA wal_autocheckpoint = 1")  # keeps the main file current

    def _get_connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(self.path.resolve(), timeout=_BUSY_TIMEOUT_SECONDS)
        return self._connection

    def _close_connection(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _open_write_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in an exclusive transaction, which commits if the block succeeds."""
        try:
            with self._get_connection() as connection:
                connection.execute("BEGIN EXCLUSIVE")
                yield connection
        except sqlite3.Error as error:
            if database.get_sqlite_error_code(error) == sqlite3.SQLITE_BUSY:
                raise DatabaseBusyError(f"Another program is holding {self.path}") from None
            raise StepawayError(
                f"Could not save to {self.path}: {error}. All that was saved before is intact; "
                "once that is fixed, the same command resumes the run."
            ) from None


def _describe_changed_table(stored_identity: Mapping[str, Any], study: Study) -> str | None:
    """Return a phrase naming a table whose contents differ from the stored ones, or None."""
    stored_digests = _get_table_digests(stored_identity)
    for path, digest in _get_table_digests(study.to_identity(include_paths=True)).items():
        if stored_digests.get(path, digest) != digest:
            return f"{path} as it was before it changed"
    return None


def _get_table_digests(identity: Mapping[str, Any]) -> dict[str, str]:
    """Return the SHA-256 of each table in a study's `identity`, by path."""
    return {
        settings["found"]["path"]: settings["found"]["sha256"]
        for settings in identity.get("shared", ())
        if "found" in settings
    }


@cache
def _get_versions() -> dict[str, Any]:
    library_versions = {name: version(name) for name in ("stepaway", "numpy", "numba")}
    return library_versions | {"engine": ENGINE_VERSION}


def _is_engine_compatible(engine_version: int, results: Results) -> bool:
    """Return whether the current engine would reproduce `results`, stored by `engine_version`.

    Engine 1 missed some separations.
    Engines 1 and 2 counted a coefficient of 0 as true, and ran tuned methods with scikit-learn.
    Engines 1 to 3 could skip the best move in a search that refits each candidate.
    Engines 1 to 4 tuned `trees` and `ridge` differently, and could assign a forced column's
    estimate to a categorical term.
    """
    if engine_version > 4:
        return engine_version == ENGINE_VERSION
    cells = results.study.cells
    methods = results.study.methods
    if any(method.procedure in ("trees", "ridge") for method in methods):
        return False
    if any(method.keep for method in methods) and any(map(_has_aliased_category, cells)):
        return False
    if engine_version == 4:
        return True
    if any(data.family.needs_trial_fits for data in cells) and any(
        method.build_parameters().uses_likelihood_ratio for method in methods
    ):
        return False
    if engine_version == 3:
        return True
    if any(method.needs_tuning_kernels for method in methods):
        return False
    if any(map(_has_zero_true_coefficient, cells)):
        return False
    return not (engine_version == 1 and _has_convergence_failure(results))


def _has_zero_true_coefficient(data: DataSettings) -> bool:
    """Return whether a true variable's coefficient is 0 as specified, or cancels in `combine`."""
    effects = data.effect.values or (data.effect.min, data.effect.max)
    cancels = data.combine != "none" and len(effects) > 1 and effects[0] == effects[1]
    return cancels or 0 in (data.effect.values or [data.effect.max])


def _has_convergence_failure(results: Results) -> bool:
    """Return whether any search in `results` stopped with `NO_CONVERGENCE`."""
    accumulators = (
        results.get_accumulator(cell_index, method_index)
        for cell_index in range(len(results.study.cells))
        for method_index in range(len(results.study.methods))
    )
    return any(
        accumulator.get_value_counts("stop_reason")[NO_CONVERGENCE] for accumulator in accumulators
    )


def _has_aliased_category(data: DataSettings) -> bool:
    """Return whether a design has terms of several columns, and linearly dependent columns."""
    if data.column_count == data.candidates:
        return False
    covariance = data.design.build_parameters(data).covariance
    standard_deviations = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(standard_deviations, standard_deviations)
    rank = np.linalg.matrix_rank(correlations, COLLINEARITY_TOLERANCE, hermitian=True)
    return bool(rank < data.column_count)


def _write_metadata(connection: sqlite3.Connection, metadata: Mapping[str, Any]) -> None:
    """Store each item of `metadata` in the `run` table, as JSON with a checksum."""
    for key, value in metadata.items():
        text = json.dumps(value)
        row = key, text, zlib.crc32(text.encode())
        connection.execute("INSERT OR REPLACE INTO run VALUES (?, ?, ?)", row)


def _write_cell(
    connection: sqlite3.Connection, cell_index: int, saved_cell: CellResults, cell: CellResults
) -> None:
    """Replace a cell's accumulator, and insert the retained chunks that `saved_cell` lacks."""
    accumulator_row = cell_index, encode_accumulator(cell.accumulator)
    connection.execute("INSERT OR REPLACE INTO tallies VALUES (?, ?)", accumulator_row)
    chunk_rows = [
        (cell_index, chunk.start_index, chunk.compressed_outcomes, " ".join(chunk.fields))
        for chunk in cell.retained_chunks[len(saved_cell.retained_chunks) :]
    ]
    connection.executemany("INSERT INTO kept VALUES (?, ?, ?, ?)", chunk_rows)
