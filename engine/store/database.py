"""Open a run's SQLite file, and translate failures into user-facing errors."""

import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

lazy import psutil

from stepaway.engine.errors import InputError

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"stpw")
JOURNAL_SUFFIXES = ("-journal", "-wal", "-shm")  # of SQLite's sidecar files
_LOCAL_FILESYSTEMS = (
    "ext",
    "xfs",
    "btrfs",
    "zfs",
    "f2fs",
    "tmpfs",
    "overlay",
    "apfs",
    "hfs",
    "ntfs",
)
_WRITE_ACCESS_ERROR_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR)
_NON_CORRUPTION_ERROR_CODES = (
    *_WRITE_ACCESS_ERROR_CODES,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_FULL,
)


class IncompatibleRunError(InputError):
    """The file is accessible, but holds no run that can be read or resumed."""


@contextmanager
def open_read_transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection with a consistent snapshot, even of a file that is being written.

    Raise `InputError` if the file cannot be read, and `IncompatibleRunError` if it is not a run
    file, has a newer format or is corrupt. A decoding error within the block counts as corruption.
    """
    if not path.is_file():
        raise InputError(f"There is no run file at {path}.")
    file_type_error = IncompatibleRunError(
        f"{path} is not a stepaway run file, and is left as it is."
    )
    try:
        with ExitStack() as stack:
            connection = _begin_read_transaction(path, stack)
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise file_type_error
            if read_format_version(connection) > FORMAT_VERSION:
                raise IncompatibleRunError(
                    f"{path} was written by a newer stepaway. Upgrade to open it."
                )
            yield connection
    except InputError:
        raise
    except (sqlite3.Error, OSError, zlib.error, ValueError, LookupError, TypeError) as error:
        error_code = get_sqlite_error_code(error)
        if error_code == sqlite3.SQLITE_NOTADB:
            raise file_type_error from None
        if isinstance(error, OSError) or error_code in _NON_CORRUPTION_ERROR_CODES:
            raise InputError(f"Cannot read {path}: {error}.") from None
        raise IncompatibleRunError(f"{path} is damaged, and is left as it is ({error}).") from None


def _begin_read_transaction(path: Path, stack: ExitStack) -> sqlite3.Connection:
    """Return a connection in a read transaction, which `stack` closes.

    A journal left by a crash must be replayed. Without write access, that is done on a copy.
    """

    def begin_transaction(database_path: Path) -> sqlite3.Connection:
        connection = stack.enter_context(closing(sqlite3.connect(database_path, timeout=60)))
        connection.execute("BEGIN")
        connection.execute("PRAGMA schema_version")  # the first read takes the snapshot
        return connection

    try:
        return begin_transaction(path.resolve())
    except sqlite3.OperationalError as error:
        if get_sqlite_error_code(error) not in _WRITE_ACCESS_ERROR_CODES:
            raise
    copy_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "run")
    for suffix in ("", "-journal", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path.resolve()}{suffix}", f"{copy_path}{suffix}")
    return begin_transaction(copy_path)


def get_sqlite_error_code(error: Exception) -> int:
    """Return SQLite's primary result code for `error`, or 0 if it has none."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def read_format_version(connection: sqlite3.Connection) -> int:
    """Return the `FORMAT_VERSION` with which the file was last written."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def is_missing_or_empty(path: Path) -> bool:
    """Return whether `path` is absent or has 0 bytes, after rolling back any interrupted save."""
    if path.exists() and Path(f"{path.resolve()}-journal").exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(path.resolve())) as connection:
            connection.execute("PRAGMA schema_version")
    return not path.exists() or path.stat().st_size == 0


def is_on_local_disk(path: Path) -> bool:
    """Return whether `path` is on a local file system, where a write-ahead log is safe.

    Such a log does not block readers, but requires that all of them be on this machine.
    """
    mounts = [
        mount
        for mount in psutil.disk_partitions(all=True)
        if path.resolve().is_relative_to(mount.mountpoint)
    ]
    innermost_mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return bool(
        innermost_mount
        and "remote" not in innermost_mount.opts
        and innermost_mount.fstype.lower().startswith(_LOCAL_FILESYSTEMS)
    )
