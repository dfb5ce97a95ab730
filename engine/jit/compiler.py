"""Compile once, in a process of its own, into the user's cache directory.

A separate process never delays an exit, never blocks the app's thread, and releases its
memory. The directory is named for all engine sources and for the processor. Each build has
its own, and only the holder of its lock writes there, as numba's own index is not safe to share.
"""

import atexit
import gc
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO

import platformdirs
lazy from filelock import FileLock
lazy from llvmlite import binding

from stepaway.engine.errors import StepawayError
from stepaway.engine.jit.builds import Build
lazy from stepaway.engine.jit.entry_points import compile_entry_point, load_entry_point
lazy from stepaway.engine.machine import exit_with_parent

COMPILING_MESSAGE = (
    "Compiling the engine for this machine. That happens once, and takes 20 to 40 seconds."
)

_ENGINE_DIRECTORY = Path(__file__).resolve().parents[1]
_MANIFEST_NAME = "manifest.json"  # written last, so a build without it was interrupted
_LOAD_LOCK = threading.Lock()
_START_LOCK = threading.Lock()
_COMPILER_PROCESSES: dict[Build, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}
_START_TIMES: dict[Build, float] = {}
_EXPECTED_COMPILE_SECONDS = {"batch": 22, "tuned": 40, "audit": 28}


def compute_cache_key() -> str:
    """Return a hash of all that the machine code depends on: engine sources, libraries and CPU."""
    entry = _ENGINE_DIRECTORY / "jit" / "entry_points.py"  # numba itself watches this file's time
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    cpu_overrides = [
        os.environ.get(f"NUMBA_{key}") for key in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")
    ]
    libraries = [version(name) for name in ("numba", "llvmlite", "numpy")]
    stamp = entry, entry.stat().st_mtime, sys.version, libraries, processor, cpu_overrides
    digest = hashlib.sha256(repr(stamp).encode())
    for source in sorted(_ENGINE_DIRECTORY.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


@cache
def get_cache_directory() -> Path:
    """Create and return the directory for this engine's machine code on this processor."""
    root = os.environ.get("STEPAWAY_CACHE") or platformdirs.user_cache_path("stepaway")
    directory = Path(root, compute_cache_key())
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:  # a read-only home: compile for this process and its children alone
        root = tempfile.mkdtemp(prefix="stepaway-")
        os.environ["STEPAWAY_CACHE"] = root
        atexit.register(shutil.rmtree, root, ignore_errors=True)
        directory = Path(root, directory.name)
    return directory


def _get_build_directory(build: Build) -> Path:
    return get_cache_directory() / "-".join(build)


def is_compiled(build: Build) -> bool:
    """Return whether the build's cache files are all as its compiler left them."""
    directory = _get_build_directory(build)
    try:
        return (directory / _MANIFEST_NAME).read_bytes() == _list_cache_files(directory)
    except OSError:
        return False


def _list_cache_files(directory: Path) -> bytes:
    """Return the name and size of each of numba's index and data files."""
    paths = sorted(directory.rglob("*.nb[ic]"))
    return json.dumps([(path.name, path.stat().st_size) for path in paths]).encode()


def get_entry_point(build: Build) -> Callable[..., None]:
    """Return the compiled function of `build`, compiling it first if it is not cached."""
    with _LOAD_LOCK:
        return _compile_and_load(build)


@cache
def _compile_and_load(build: Build) -> Callable[..., None]:
    ensure_compiled([build], lambda: True)
    return load_entry_point(build, _get_build_directory(build))


def make_compile_notifier() -> Callable[[], bool]:
    """Return a `keep_waiting` callback that prints `COMPILING_MESSAGE` to stderr once."""

    @cache
    def print_notice() -> bool:
        print(COMPILING_MESSAGE, file=sys.stderr)
        return True

    return print_notice


def ensure_compiled(builds: Iterable[Build], keep_waiting: Callable[[], bool]) -> bool:
    """Compile any of `builds` that is not cached, and return whether all are ready.

    `keep_waiting` is polled meanwhile. If it returns False, this returns False at once, and the
    compiler goes on for a later caller until this process ends.
    """
    with _START_LOCK:
        children = [
            _ensure_compiler_process(build) for build in set(builds) if not is_compiled(build)
        ]
    while any(child.poll() is None for child, _ in children):
        if not keep_waiting():
            return False
        time.sleep(0.05)
    for child, log in children:
        if child.returncode:
            log.seek(0)
            detail = log.read().decode(errors="replace").strip()[-500:]
            raise StepawayError(f"The engine could not be compiled. {detail}")
    return True


def compile_in_background(build: Build) -> None:
    """Start compiling `build`, unless it is cached, at a lower priority than the app."""
    with _START_LOCK:
        if not is_compiled(build):
            _ensure_compiler_process(build, low_priority=True)


def estimate_compile_seconds(builds: Iterable[Build]) -> float:
    """Return roughly how many more seconds the slowest of `builds` needs to compile."""
    remaining_seconds = (
        _EXPECTED_COMPILE_SECONDS[build.variant]
        - (time.monotonic() - _START_TIMES.get(build, time.monotonic()))
        for build in builds
        if not is_compiled(build)
    )
    return max([2.0, *remaining_seconds])


def _ensure_compiler_process(
    build: Build, low_priority: bool = False
) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
    """Return the process that is compiling `build`, and its stderr. Start one if none runs."""
    if build not in _COMPILER_PROCESSES or _COMPILER_PROCESSES[build][0].poll() is not None:
        log = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as its process)
        child = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "stepaway.engine.jit.compiler",
                *build,
                str(os.getpid()),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,  # Ctrl+C is for us to pass on
        )
        _COMPILER_PROCESSES[build] = child, log
        _START_TIMES[build] = time.monotonic()
        if low_priority and hasattr(os, "setpriority"):
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, child.pid, 5)
    return _COMPILER_PROCESSES[build]


def compile_in_process(build: Build) -> None:
    """Compile `build` into the cache in this process, which is left with numba patched."""
    directory = _get_build_directory(build)
    with FileLock(directory.with_suffix(".lock")):
        if not is_compiled(build):
            gc.disable()  # numba creates little garbage, and collections would take long
            shutil.rmtree(directory, ignore_errors=True)  # an incomplete build
            compile_entry_point(build, directory)
            (directory / _MANIFEST_NAME).write_bytes(_list_cache_files(directory))


if __name__ == "__main__":
    exit_with_parent(int(sys.argv[3]))
    compile_in_process(Build._make(sys.argv[1:3]))
    os._exit(0)  # skip the slow teardown of numba's objects
