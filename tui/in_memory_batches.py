"""Batches without a run file, for lesson pages and replicate grids."""

import threading
from collections.abc import Sequence

from stepaway.api.runs import BatchJob
from stepaway.scenarios.schema import Scenario
from stepaway.tui.background import Task, TaskQueue


class InMemoryBatch(Task):
    """A short batch that starts at once, beside any other task."""

    is_exclusive = False

    def __init__(self, scenario: Scenario) -> None:
        self.job = BatchJob(scenario, shows_previews=True)

    def run_until_stopped(self, stop_event: threading.Event) -> bool:
        self.job.stop_event = stop_event
        return self.job.run_batch().complete


class InMemoryBatchCache:
    """Keeps one `InMemoryBatch` for each distinct study."""

    def __init__(self, task_queue: TaskQueue) -> None:
        self.task_queue = task_queue
        self._batches: list[InMemoryBatch] = []

    def get_batch(self, scenario: Scenario) -> InMemoryBatch:
        """Return the batch for the study of `scenario`. A new one is created, but not started."""
        for batch in self._batches:
            if batch.job.scenario.study == scenario.study:
                return batch
        self._batches.append(InMemoryBatch(scenario))
        return self._batches[-1]

    def request_batches(self, scenarios: Sequence[Scenario]) -> None:
        """Start the unfinished batches of `scenarios`, and cancel all other active batches."""
        requested_batches = list(map(self.get_batch, scenarios))
        for batch in self._batches:
            if batch.is_active and batch not in requested_batches:
                self.task_queue.stop_task(batch, "cancelled")
        for batch in requested_batches:
            if batch.state != "done":
                self.task_queue.add_task(batch)
