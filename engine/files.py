"""Write output files safely: no file is overwritten or deleted unless `force` is set.

The exception is a resumed run's own output, which `store/` verifies before it writes.
A command's input files are never overwritten, even with `force`.
Temporary files have hidden names that no user would choose.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from stepaway.engine.errors import InputError, OutputExistsError

_INPUT_PATHS: ContextVar[set[Path]] = ContextVar("input_paths")


@contextmanager
def protect_inputs(paths: Iterable[Path] = ()) -> Iterator[set[Path]]:
    """Within the block, refuse to write over `paths` or any file given to `record_input`.

    Yields the set of protected paths. A nested block shares the set of the outer one.
    """
    protected = _INPUT_PATHS.get(set())
    protected.update(paths)
    with _INPUT_PATHS.set(protected):
        yield protected


def record_input(path: Path) -> None:
    """Protect `path`, if this is called within `protect_inputs`."""
    _INPUT_PATHS.get(set()).add(path.resolve())


def _is_input(path: Path) -> bool:
    """Return whether `path` is a protected input. Inodes are compared, so links count too."""
    input_paths = filter(os.path.isfile, _INPUT_PATHS.get(()))
    return os.path.isfile(path) and any(map(path.samefile, input_paths))


def make_exists_error(path: Path, reason: str = "exists already") -> InputError:
    """Return the error for refusing to overwrite `path`. `reason` follows the path in its text."""
    return OutputExistsError(f"{path} {reason}, and is left as it is. Choose another name.")


def check_output_path(path: Path, force: bool = False) -> None:
    """Raise `InputError` unless `path` may be written. Call it before any expensive computation.

    An existing regular file requires `force`. A pipe or a device, such as /dev/stdout, does not,
    since it holds no data to lose.
    """
    if os.path.isdir(path):
        raise InputError(f"{path} is a directory, not a file.")
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: there is no directory {path.parent}.")
    if _is_input(path):
        raise InputError(
            f"{path} is an input of this command, and is never replaced. Choose another name."
        )
    if os.path.isfile(path) and not force:
        raise make_exists_error(path)


def get_sidecar_path(path: Path, suffix: str) -> Path:
    """Return the path of a hidden file beside `path`, named after it and ending in `suffix`."""
    resolved_path = path.resolve()
    checksum = zlib.crc32(os.fsencode(resolved_path.name))
    return resolved_path.with_name(f".{resolved_path.name[:40]}.stepaway-{checksum:x}-{suffix}")


@contextmanager
def create_file_atomically(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` if the block succeeds.

    A pipe or a device is yielded itself. `OSError` and `ValueError` become `InputError`.
    """
    check_output_path(path, force)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            yield path
            return
        temporary_path = get_sidecar_path(path, os.urandom(4).hex() + path.suffix)
        try:
            yield temporary_path
            check_output_path(path, force)  # another process may have created it meanwhile
            temporary_path.replace(path.resolve())
        finally:
            with suppress(OSError):
                temporary_path.unlink()
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None


def write_text(path: Path, fragments: Iterable[str], force: bool = False) -> None:
    """Write the concatenation of `fragments` to `path` atomically, as UTF-8."""
    with (
        create_file_atomically(path, force) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.writelines(fragments)
