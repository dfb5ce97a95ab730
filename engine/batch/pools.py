"""Provide worker pools: threads for compiled code, processes for Python code, or a Dask cluster."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stderr, suppress
from functools import partial
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any, Protocol

lazy from distributed import Client
lazy from distributed.comm import parse_address
lazy from distributed.comm.registry import get_backend
lazy from loky import ProcessPoolExecutor

from stepaway.engine.errors import InputError, StepawayError
from stepaway.engine.machine import exit_with_parent
from stepaway.engine.threads import resolve_future

SCHEDULER_LOST_MESSAGE = "The scheduler was lost. What was saved is intact, and can be resumed."
_SINGLE_THREAD_ENV = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
# loky restarts a worker that grows by 300 MB, with a warning about a leak. Ours grow that much by
# loading libraries and workspaces, which `count_workers` has allowed for.
_NO_RESTARTS_ENV = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


class Pool(Protocol):
    """The interface through which `BatchRunner` runs chunks."""

    @property
    def worker_count(self) -> int: ...

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future[Any]:
        """Schedule `function(argument)` on a worker, and return its future."""

    def close(self) -> None:
        """Discard unfinished tasks without waiting for them."""


class ThreadPool:
    """Runs tasks on daemon threads. `ThreadPoolExecutor` would delay exit until a chunk ended."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None ends a thread
        self._is_closed = False
        for _ in range(worker_count):
            threading.Thread(target=self._process_jobs, daemon=True).start()

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put(partial(resolve_future, future, partial(function, argument)))
        return future

    def close(self) -> None:
        self._is_closed = True
        for _ in range(self.worker_count):
            self._jobs.put(None)

    def _process_jobs(self) -> None:
        while (job := self._jobs.get()) and not self._is_closed:
            job()
            del job  # releases the result, which may be large


class ProcessPool:
    """Runs tasks in processes, for `trees` and users' functions, which hold the GIL."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        # Child processes inherit stderr's descriptor, and the app's replacement stream has none.
        with redirect_stderr(sys.__stderr__):
            self._executor = ProcessPoolExecutor(
                worker_count,
                initializer=_prepare_worker,
                initargs=(os.getpid(),),
                env=_SINGLE_THREAD_ENV | _NO_RESTARTS_ENV,
            )
            self._executor.submit(int)  # the first task starts the processes

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future[Any]:
        future: Future[Any] = self._executor.submit(function, argument)
        return future

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


def _prepare_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    exit_with_parent(parent_pid)


def is_worker_killed(future: Future[Any]) -> bool:
    """Return whether Dask abandoned the finished `future` because its workers kept dying."""
    return not future.cancelled() and type(future.exception()).__name__ == "KilledWorker"


class ClusterPool:
    """Runs tasks on a Dask cluster, which repeats a lost worker's chunks with the same results."""

    def __init__(self, address: str) -> None:
        if find_spec("distributed") is None:
            raise InputError(
                'A scheduler needs the extra "cluster". In the checkout: pip install ".[cluster]"'
            )
        try:
            get_backend(parse_address(address)[0])
        except ValueError:
            raise InputError(f"{address} is not an address such as tcp://HOST:8786.") from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise StepawayError(f"No Dask scheduler answers at {address}: {error}") from None
        self._executor = self._client.get_executor(pure=False)

    @property
    def worker_count(self) -> int:
        """The cluster's thread count, queried at each access since workers join and leave."""
        with self._translate_scheduler_errors():
            return int(sum(self._client.nthreads().values()))

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future[Any]:
        with self._translate_scheduler_errors():
            future: Future[Any] = self._executor.submit(function, argument)
        return future

    def close(self) -> None:
        with suppress(StepawayError), self._translate_scheduler_errors():
            self._executor.shutdown(wait=False)
        self._client.close()

    @contextmanager
    def _translate_scheduler_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Dask raises many exception types for a lost scheduler
            raise StepawayError(SCHEDULER_LOST_MESSAGE) from error
