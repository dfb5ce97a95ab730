"""Write each replicate's outcomes or estimates as CSV or Parquet, by replicate, cell and method."""

import hashlib
import io
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyarrow.csv
lazy import pyarrow.parquet

from stepaway.engine.errors import InputError, StepawayError
from stepaway.engine.files import check_output_path, create_file_atomically, make_exists_error
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.store.row_layouts import INDEX_FIELD_COUNT, RowLayout
from stepaway.engine.study import Study

_ROW_GROUP_SIZE = 100_000
_CHECKSUM_BYTE_COUNT = 4096  # the bytes before a checkpoint that its checksum covers


class RowWriter:
    """Appends complete replicates, so that a later run can resume from the last `flush_rows`.

    Parquet cannot be appended to, so its records go to a spool file that is converted once it is
    complete. Bytes after the last checkpoint, as a crash leaves them, are kept: they must equal
    what the run would write there. The caller must hold `hold_write_lock` on the file.
    """

    def __init__(
        self,
        path: Path,
        layout_class: type[RowLayout],
        study: Study,
        checkpoints: Mapping[str, Any],
        force: bool = False,
    ) -> None:
        """Open `path`, and resume at the furthest of `checkpoints` that matches its contents.

        If none matches a non-empty file, raise `OutputExistsError`. With `force`, truncate the file
        to that checkpoint, or to 0 bytes.
        """
        self._path = path
        self._study = study
        self._overwrites = force
        self._is_parquet = path.suffix.lower() == ".parquet"
        self._stream_path = Path(f"{path}.partial") if self._is_parquet else path
        self.layout = layout_class(study, self._is_parquet)
        self._pending_records: list[Floats] = []
        self._received_counts = [0] * len(study.cells)  # replicates of each cell
        self._is_converted = self._is_parquet and self._is_parquet_complete()
        self.replicate_count = study.replicate_count if self._is_converted else 0  # in the file
        self._byte_count = 0
        if self._is_converted:
            return
        with self._translate_os_errors():
            self._is_new_file = not self._stream_path.exists()
            self._file = self._stream_path.open("a+b", buffering=0)
            if checkpoint := self._find_checkpoint(checkpoints):
                self.replicate_count = checkpoint["replicates"]
                self._byte_count = checkpoint["bytes"]
            if force:
                self._file.truncate(self._byte_count)
            elif not checkpoint and self._file.seek(0, os.SEEK_END):
                self._file.close()
                raise self._make_foreign_file_error(self._stream_path)

    def add_chunk(
        self,
        cell_index: int,
        start_index: int,
        replicate_count: int,
        outcomes: Any,
        coefficient_records: Any,
    ) -> None:
        """Buffer the next chunk of a cell, without the replicates that the file has already.

        Those are run again when another output file lacks them.
        """
        records = self.layout.build_records(cell_index, start_index, outcomes, coefficient_records)
        self._pending_records.append(records[records[:, 0] >= self.replicate_count])
        self._received_counts[cell_index] = start_index + replicate_count

    def flush_rows(self) -> dict[str, Any]:
        """Write the replicates that every cell has completed. Return {path hash: checkpoint}."""
        if self._is_converted:
            return {}
        with self._translate_os_errors():
            completed_count = min(self._received_counts)
            if completed_count > self.replicate_count:
                records = np.concatenate(self._pending_records)
                completed_mask = records[:, 0] < completed_count
                completed_records = records[completed_mask]
                order = np.lexsort(completed_records.T[1::-1])  # by replicate, then cell
                self._append_records(completed_records[order])
                self._pending_records = [records[~completed_mask]]
                self.replicate_count = completed_count
            path_hash = hashlib.sha256(bytes(self._path.resolve())).hexdigest()[:16]
            return {path_hash: self._compute_checkpoint(self.replicate_count, self._byte_count)}

    def close(self) -> None:
        """Close the file, and convert a complete spool file to Parquet.

        Delete a converted spool file or a new empty file, unless it holds unverified bytes.
        """
        if self._is_converted:
            return
        with self._translate_os_errors():
            is_fully_verified = self._file.seek(0, os.SEEK_END) == self._byte_count
            self._file.close()
            is_spool_complete = (
                self._is_parquet and self.replicate_count >= self._study.replicate_count
            )
            if is_spool_complete:
                self._write_parquet()
            is_new_and_empty = self._is_new_file and not self._byte_count
            if is_fully_verified and (is_spool_complete or is_new_and_empty):
                self._stream_path.unlink()

    def _find_checkpoint(self, checkpoints: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the furthest checkpoint whose checksum matches the file, or None.

        The path hashes are ignored, so a checkpoint stays valid if the file is moved.
        """
        matches = [
            checkpoint
            for checkpoint in checkpoints.values()
            if self._compute_checkpoint(checkpoint["replicates"], checkpoint["bytes"]) == checkpoint
        ]
        return max(matches, key=lambda checkpoint: checkpoint["bytes"], default=None)

    def _is_parquet_complete(self) -> bool:
        """Return whether the Parquet file exists and holds exactly the study's replicates.

        Raise `OutputExistsError` if it may not be replaced. An unmodified file from a shorter run
        of the same study may be, and with `force` any file may be.
        """
        if not self._path.exists():
            return False
        with suppress(OSError, ValueError):
            footer = pyarrow.parquet.read_metadata(self._path)
            metadata = {
                key.decode(): value.decode() for key, value in (footer.metadata or {}).items()
            }
            is_from_study = (
                footer.schema.to_arrow_schema().names == self._build_schema().names
                and metadata.get("study") == self._study.compute_fingerprint()
                and metadata.get("rows") == str(footer.num_rows)
            )
            if is_from_study and int(metadata["replicates"]) <= self._study.replicate_count:
                return int(metadata["replicates"]) == self._study.replicate_count
        if not self._overwrites:
            raise self._make_foreign_file_error(self._path)
        return False

    def _make_foreign_file_error(self, path: Path) -> InputError:
        return make_exists_error(path, "holds something that this run did not write")

    def _append_records(self, records: Floats) -> None:
        """Encode `records`, verify any bytes that the file has in their range, and add the rest."""
        buffer = io.BytesIO()
        if self._is_parquet:
            buffer.write(records.astype("<f8").tobytes())
        else:
            options = pyarrow.csv.WriteOptions(include_header=self.replicate_count == 0)
            pyarrow.csv.write_csv(self.layout.build_table(records), buffer, options)
        encoded_bytes = buffer.getbuffer()
        self._file.seek(self._byte_count)
        existing_bytes = self._file.read(len(encoded_bytes))
        if existing_bytes != encoded_bytes[: len(existing_bytes)]:
            raise self._make_foreign_file_error(self._stream_path)
        try:
            remaining_bytes = encoded_bytes[len(existing_bytes) :]
            while remaining_bytes:
                remaining_bytes = remaining_bytes[self._file.write(remaining_bytes) :]
        except OSError:
            self._file.truncate(self._byte_count + len(existing_bytes))  # leave no partial row
            raise
        self._byte_count += len(encoded_bytes)

    @property
    def _record_length(self) -> int:
        return INDEX_FIELD_COUNT + len(self.layout.fields)

    def _build_schema(self) -> Any:
        return self.layout.build_table(np.zeros((0, self._record_length))).schema

    def _write_parquet(self) -> None:
        """Convert the spool file to Parquet atomically, one row group at a time."""
        row_count = self._byte_count // (8 * self._record_length)
        metadata = {
            "study": self._study.compute_fingerprint(),
            "replicates": str(self.replicate_count),
            "rows": str(row_count),
        }
        schema = self._build_schema().with_metadata(metadata)
        self._is_parquet_complete()  # raises if another file has been created there meanwhile
        with (
            create_file_atomically(self._path, force=True) as temporary_path,
            self._stream_path.open("rb") as spool_file,
            pyarrow.parquet.ParquetWriter(temporary_path, schema) as writer,
        ):
            for start in range(0, row_count, _ROW_GROUP_SIZE):
                value_count = min(_ROW_GROUP_SIZE, row_count - start) * self._record_length
                values = np.fromfile(spool_file, "<f8", value_count)
                writer.write_table(self.layout.build_table(values.reshape(-1, self._record_length)))

    def _compute_checkpoint(self, replicate_count: int, byte_count: int) -> dict[str, Any]:
        """Return the checkpoint at offset `byte_count`.

        Its checksum, of the field names and the preceding bytes, identifies this run's file.
        """
        self._file.seek(max(byte_count - _CHECKSUM_BYTE_COUNT, 0))
        preceding_bytes = self._file.read(min(byte_count, _CHECKSUM_BYTE_COUNT))
        fields_checksum = zlib.crc32(" ".join(self.layout.fields).encode())
        checksum = zlib.crc32(preceding_bytes, fields_checksum)
        return {"replicates": replicate_count, "bytes": byte_count, "checksum": checksum}

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StepawayError(f"Could not write {self._path}: {error.strerror}.") from None


def check_rows_path(path: Path) -> None:
    """Raise `InputError` unless `path` is a valid .csv or .parquet output path. It may exist."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: a file of rows or estimates must end in .csv or .parquet.")
    check_output_path(path, force=True)
