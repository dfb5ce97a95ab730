"""The scheduler for the app's background work: runs, audits and in-memory batches."""

import os
import sys
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import ClassVar, Literal, NamedTuple

from stepaway.engine.errors import format_error

# "headless": another process is writing the run. "partial": incomplete, and not yet queued.
type TaskState = Literal[
    "queued", "running", "paused", "cancelled", "failed", "done", "headless", "partial"
]

_NICENESS_INCREMENT = 10


class Task(ABC):
    """Work that runs on its own thread, and can be stopped and queued again."""

    is_exclusive: ClassVar[bool] = True  # if False, it starts at once, beside other tasks
    state: TaskState = "partial"
    error_message = ""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @abstractmethod
    def run_until_stopped(self, stop_event: threading.Event) -> bool:
        """Run until finished or until `stop_event` is set. Return whether the task finished."""


class _TaskThread(NamedTuple):
    thread: threading.Thread
    stop_event: threading.Event


class TaskQueue:
    """Runs exclusive tasks one at a time, since each uses every core, and other tasks at once."""

    def __init__(self) -> None:
        self.shutdown_event = threading.Event()
        self._pending_tasks: list[Task] = []
        self._running_tasks: dict[Task, _TaskThread] = {}
        self._lock = threading.RLock()

    @property
    def is_busy(self) -> bool:
        return bool(self._running_tasks)

    def is_saving(self, task: Task) -> bool:
        """Return whether the thread of `task` is alive. After a stop, it still writes its file."""
        return task in self._running_tasks

    def add_task(self, task: Task, preempts: bool = False) -> None:
        """Queue `task`. With `preempts`, it preempts the exclusive task, which resumes after it."""
        with self._lock:
            if task.state == "running":
                return
            preempted_tasks = [
                other
                for other in self._running_tasks
                if preempts and other.is_exclusive and other.state == "running"
            ]
            for queued_task in (*preempted_tasks, task):
                self.stop_task(queued_task, "queued")
                self._pending_tasks.insert(0 if preempts else len(self._pending_tasks), queued_task)
            task.error_message = ""
            self._start_ready_tasks()

    def stop_task(self, task: Task, state: TaskState) -> None:
        """Dequeue `task` or signal its thread to stop, and set its `state`. Does not wait."""
        with self._lock:
            if task in self._running_tasks:
                self._running_tasks[task].stop_event.set()
            self._pending_tasks = [other for other in self._pending_tasks if other is not task]
            task.state = state

    def stop_all_tasks(self, timeout_seconds: float) -> None:
        """Pause every active task, and wait up to `timeout_seconds` for their final saves."""
        self.shutdown_event.set()
        deadline = time.monotonic() + timeout_seconds
        with self._lock:
            for task in (*self._pending_tasks, *self._running_tasks):
                if task.is_active:
                    self.stop_task(task, "paused")
            threads = [running.thread for running in self._running_tasks.values()]
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _start_ready_tasks(self) -> None:
        """Start each pending task that is not blocked. The caller must hold the lock."""
        for task in list(self._pending_tasks):
            is_blocked = task.is_exclusive and any(
                other.is_exclusive for other in self._running_tasks
            )
            if not is_blocked and task not in self._running_tasks:
                self._pending_tasks.remove(task)
                task.state = "running"
                stop_event = threading.Event()
                thread = threading.Thread(
                    target=self._run_task, args=(task, stop_event), daemon=True
                )
                self._running_tasks[task] = _TaskThread(thread, stop_event)
                thread.start()

    def _run_task(self, task: Task, stop_event: threading.Event) -> None:
        is_finished = False
        if task.is_exclusive:
            _lower_thread_priority()
        try:
            is_finished = task.run_until_stopped(stop_event)
        except Exception as error:  # no failure may block the pending tasks
            task.error_message = format_error(error)
            self.stop_task(task, "failed")
        with self._lock:
            if is_finished and task not in self._pending_tasks:
                task.state = "done"
            del self._running_tasks[task]
            self._start_ready_tasks()


def _lower_thread_priority() -> None:
    """Run this thread, and the workers that it starts, below the thread that handles keys."""
    if sys.platform == "linux":  # elsewhere a priority applies to the whole process
        with suppress(OSError):
            main_niceness = os.getpriority(os.PRIO_PROCESS, os.getpid())
            os.setpriority(os.PRIO_PROCESS, 0, main_niceness + _NICENESS_INCREMENT)
