"""Scheduling, preemption, failures and thread priorities in the app's task queue."""

import os
import sys
import threading
from contextlib import closing
from queue import SimpleQueue

import pytest

from stepaway.engine.batch.pools import ThreadPool
from stepaway.tui.background import Task, TaskQueue


class BlockingTask(Task):
    """Runs until it is stopped or `finish_event` is set."""

    def __init__(self):
        self.start_semaphore = threading.Semaphore(0)
        self.finish_event = threading.Event()

    def run_until_stopped(self, stop_event):
        self.start_semaphore.release()
        while not (stop_event.is_set() or self.finish_event.wait(0.005)):
            pass
        return self.finish_event.is_set()

    def wait_for_start(self):
        """Return whether the task starts, or starts again, within 30 seconds."""
        return self.start_semaphore.acquire(timeout=30)


class NonExclusiveTask(BlockingTask):
    is_exclusive = False


class FailingTask(Task):
    def run_until_stopped(self, stop_event):
        raise OSError("disk full")


@pytest.fixture
def task_queue():
    task_queue = TaskQueue()
    yield task_queue
    task_queue.stop_all_tasks(30)
    assert not task_queue.is_busy


def test_exclusive_tasks_run_in_sequence_and_non_exclusive_task_starts_at_once(task_queue):
    first_task = BlockingTask()
    second_task = BlockingTask()
    tasks = [first_task, second_task, NonExclusiveTask()]
    for task in tasks:
        task_queue.add_task(task)
    assert [task.state for task in tasks] == ["running", "queued", "running"]
    first_task.finish_event.set()
    assert second_task.wait_for_start()
    assert first_task.state == "done"


def test_preempted_task_resumes_before_queued_tasks(task_queue):
    preempted_task = BlockingTask()
    queued_task = BlockingTask()
    priority_task = BlockingTask()
    task_queue.add_task(preempted_task)
    task_queue.add_task(queued_task)
    assert preempted_task.wait_for_start()
    task_queue.add_task(priority_task, preempts=True)
    assert priority_task.wait_for_start()
    assert preempted_task.state == "queued"
    priority_task.finish_event.set()
    assert preempted_task.wait_for_start()
    assert queued_task.state == "queued"


def test_failed_task_records_its_error_and_does_not_block_the_queue(task_queue):
    failing_task = FailingTask()
    next_task = BlockingTask()
    task_queue.add_task(failing_task)
    task_queue.add_task(next_task)
    assert next_task.wait_for_start()
    assert failing_task.state == "failed"
    assert "disk full" in failing_task.error_message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has per-thread priorities")
def test_only_exclusive_tasks_and_their_workers_run_at_lower_priority(task_queue):
    worker_niceness_values = SimpleQueue()
    main_niceness = os.nice(0)

    class NicenessRecordingTask(Task):
        def run_until_stopped(self, stop_event):
            with closing(ThreadPool(1)) as pool:
                worker_niceness_values.put(pool.submit(os.nice, 0).result())
            return True

    blocking_task = BlockingTask()
    non_exclusive_task = NicenessRecordingTask()
    non_exclusive_task.is_exclusive = False
    for task in (blocking_task, NicenessRecordingTask(), non_exclusive_task):
        task_queue.add_task(task)
    assert worker_niceness_values.get(timeout=30) == main_niceness
    # The thread of `blocking_task` starts the next task, which must not add a second increment.
    blocking_task.finish_event.set()
    assert worker_niceness_values.get(timeout=30) == min(main_niceness + 10, 19)
    assert os.nice(0) == main_niceness
