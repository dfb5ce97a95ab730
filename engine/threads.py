"""Run background tasks that can be cancelled, and that never delay the interpreter's exit."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

_THREAD_STATE = threading.local()


class TaskCancelledError(Exception):
    """The current thread's task was cancelled. `run_until_cancelled` catches this."""


def resolve_future(future: Future[Any], task: Callable[[], Any]) -> None:
    """Call `task` and store its result or exception in `future`, unless `future` is cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)


class DaemonExecutor(ThreadPoolExecutor):
    """Runs each task on a new daemon thread, which is not joined at exit."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        task = partial(fn, *args, **kwargs)
        threading.Thread(target=resolve_future, args=(future, task), daemon=True).start()
        return future


@contextmanager
def run_until_cancelled(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Exit the block at this thread's first `check_cancelled` for which `is_cancelled()` holds."""
    _THREAD_STATE.is_cancelled = is_cancelled
    try:
        with suppress(TaskCancelledError):
            yield
    finally:
        del _THREAD_STATE.is_cancelled


def check_cancelled() -> None:
    """Raise `TaskCancelledError` if an enclosing `run_until_cancelled` block was cancelled."""
    is_cancelled = getattr(_THREAD_STATE, "is_cancelled", None)
    if is_cancelled is not None and is_cancelled():
        raise TaskCancelledError
