"""Allow one writer for each file. The operating system releases the lock of a killed process."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock, Timeout

from stepaway.engine.errors import InputError
from stepaway.engine.files import check_output_path, get_sidecar_path


@contextmanager
def hold_write_lock(path: Path) -> Iterator[None]:
    """Hold the exclusive lock on `path` within the block, or raise `InputError`."""
    check_output_path(path, force=True)
    lock = FileLock(get_sidecar_path(path, "lock"), thread_local=False)
    try:
        lock.acquire(timeout=0.3)  # `has_writer` holds it briefly
    except Timeout:
        raise InputError(f"{path} is being written by another run.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # delete it before release, while no other process can hold it
            Path(lock.lock_file).unlink()
        lock.release()


def has_writer(path: Path) -> bool | None:
    """Return whether a run holds the lock on `path`, even one that is compiling or suspended.

    Return None if the lock cannot be tested, as in a read-only directory.
    """
    if not get_sidecar_path(path, "lock").exists():
        return False
    try:
        with FileLock(get_sidecar_path(path, "lock"), timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return None
