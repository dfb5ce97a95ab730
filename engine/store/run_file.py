"""Read a run file: a SQLite database of a study, its accumulators and its retained replicates.

Those are in the tables `run`, `tallies` and `kept`, respectively.
"""

import json
import sqlite3
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from stepaway.engine.aggregation.results import CellResults, Results
from stepaway.engine.aggregation.retained import (
    MAX_RETAINED_REPLICATES,
    RetainedChunk,
    can_retain_in_memory,
)
from stepaway.engine.errors import InputError
from stepaway.engine.store import encoding, format_1
from stepaway.engine.store.database import open_read_transaction, read_format_version
from stepaway.engine.store.locking import has_writer
from stepaway.engine.study import Study

# A writer counts as saving for this long after its last save. If its lock cannot be tested, that
# also decides whether it counts as running.
_HEARTBEAT_TIMEOUT_SECONDS = 6.0


@dataclass(frozen=True)
class RunInfo:
    """A run file's metadata and progress, without its results."""

    path: Path
    scenario: Mapping[str, Any]  # as it was passed to `RunWriter`
    identity: Mapping[str, Any]  # from `Study.to_identity`
    completed_count: int  # replicates, summed over all cells
    total_count: int
    rate: float  # replicates per second, at the last save
    is_running: bool  # a writer holds the lock, though it may be compiling or suspended
    is_saving: bool  # it is running, and has saved recently


def read_run_info(path: Path) -> RunInfo:
    """Return the metadata and progress of the run file at `path`."""
    is_locked = has_writer(path)  # test first, so that a run that ends meanwhile reads as complete
    with open_read_transaction(path) as connection:
        return _build_run_info(path, read_metadata(connection), is_locked)


def read_run(path: Path) -> tuple[RunInfo, Results]:
    """Return a consistent snapshot of a finished, partial or running run file."""
    is_locked = has_writer(path)
    with open_read_transaction(path) as connection:
        metadata = read_metadata(connection)
        study = Study.from_identity(metadata["study"], metadata["replicates"])
        return _build_run_info(path, metadata, is_locked), read_results(path, connection, study)


def read_metadata(connection: sqlite3.Connection) -> dict[str, Any]:
    """Return the `run` table as parsed JSON by key. Raise `ValueError` on a checksum mismatch."""
    metadata = {}
    for key, text, checksum in connection.execute("SELECT key, json, checksum FROM run"):
        if zlib.crc32(str(text).encode()) != checksum:
            raise ValueError(f"its {key} has been altered")
        metadata[key] = json.loads(text)
    return metadata


def read_results(path: Path, connection: sqlite3.Connection, study: Study) -> Results:
    """Return the stored results. A large study's retained chunks are read from `path` on demand."""
    decode_accumulator = (
        format_1.decode_accumulator
        if read_format_version(connection) == 1
        else encoding.decode_accumulator
    )
    metadata = read_metadata(connection)
    max_replicate_count = max(study.replicate_count, metadata["replicates"])
    fits_in_memory = can_retain_in_memory(replace(study, replicate_count=max_replicate_count))
    cells = list(Results.make_empty(study).cells)
    for cell_index, blob in connection.execute("SELECT cell, tallies FROM tallies"):
        accumulator = decode_accumulator(blob)
        chunks = []
        if fits_in_memory:
            chunks = _read_retained_chunks(
                connection, metadata, cell_index, accumulator.replicate_count
            )
        cells[cell_index] = CellResults(accumulator, tuple(chunks))
    retained_reader = None if fits_in_memory else make_retained_reader(path, study)
    results = Results(study, tuple(cells), retained_reader)
    if results.completed_count != metadata["progress"]["done"]:
        raise ValueError(
            f"it has sums for {results.completed_count} replicates, "
            f"expected {metadata['progress']['done']}"
        )
    return results


def make_retained_reader(path: Path, study: Study) -> partial[list[RetainedChunk]]:
    """Return a `RetainedReader` that opens `path` at each call, and checks that it has `study`."""
    return partial(_read_retained_from_path, path.resolve(), study)


def _read_retained_from_path(path: Path, study: Study, cell_index: int) -> list[RetainedChunk]:
    with open_read_transaction(path) as connection:
        metadata = read_metadata(connection)
        if not study.has_identity(metadata["study"]):
            raise InputError(f"{path} now holds another run.")
        return _read_retained_chunks(connection, metadata, cell_index, 0)


def _read_retained_chunks(
    connection: sqlite3.Connection,
    metadata: Mapping[str, Any],
    cell_index: int,
    accumulated_count: int,
) -> list[RetainedChunk]:
    """Return a cell's retained chunks in order.

    Raise `ValueError` if they have gaps or unknown fields, or if they hold fewer replicates than a
    cell with `accumulated_count` of them retains.
    """
    fields_sql = f"'{format_1.FIELDS}'" if read_format_version(connection) == 1 else "fields"
    query = f"SELECT first, {fields_sql}, outcomes FROM kept WHERE cell = ? ORDER BY first"
    # The `fields` column has no checksum, so it is compared with the metadata, which has one.
    valid_field_lists = [format_1.FIELDS, *metadata.get("fields", [])]
    method_count = len(metadata["study"]["methods"])
    chunks = []
    retained_count = 0
    for start_index, field_list, compressed_outcomes in connection.execute(query, [cell_index]):
        if start_index != retained_count or field_list not in valid_field_lists:
            raise ValueError("some replicates are missing")
        chunk = RetainedChunk(start_index, tuple(field_list.split()), compressed_outcomes)
        chunks.append(chunk)
        retained_count += len(chunk.decompress_outcomes(method_count))
    if retained_count < min(accumulated_count, MAX_RETAINED_REPLICATES):
        raise ValueError("some replicates are missing")
    return chunks


def _build_run_info(path: Path, metadata: Mapping[str, Any], is_locked: bool | None) -> RunInfo:
    """Return the run's `RunInfo`. `is_locked` is the result of `has_writer`."""
    progress = metadata["progress"]
    has_saved_recently = (
        progress["writing"] and time.time() - progress["at"] < _HEARTBEAT_TIMEOUT_SECONDS
    )
    is_running = has_saved_recently if is_locked is None else is_locked
    return RunInfo(
        path=path,
        scenario=metadata["scenario"],
        identity=metadata["study"],
        completed_count=progress["done"],
        total_count=metadata["replicates"] * len(metadata["study"]["cells"]),
        rate=progress["rate"],
        is_running=is_running,
        is_saving=has_saved_recently and is_running,
    )
