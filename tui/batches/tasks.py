"""The background tasks that the Batches tab lists: runs and audits. It has no widgets."""

import threading
import time
from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

from stepaway.api.runs import BatchJob, Run, open_run
from stepaway.engine.progress import Progress
from stepaway.engine.store.run_file import RunInfo
from stepaway.reports.document import Report
from stepaway.scenarios.schema import Scenario
from stepaway.tui.background import Task
from stepaway.tui.batches.differences import flatten_identity
from stepaway.tui.data_sources import UserTableSource
lazy from stepaway.api.auditing import Audit, audit_table
lazy from stepaway.engine.audit.resampler import AuditCancelledError
lazy from stepaway.reports.dataset_description import build_dataset_blocks


class ListedTask(Task):
    """A task with a name, progress and a report. `path` is its run file, if it has one.

    `settings` distinguishes it from other tasks of its name, and `origin` from those that have the
    same settings too.
    """

    def __init__(self, name: str, title: str, progress: Progress) -> None:
        self.name = name
        self.title = title
        self.progress = progress
        self.path: Path | None = None
        self.settings: dict[str, str] = {}
        self.origin = ""

    @abstractmethod
    def build_report(self, format_name: str = "table") -> Report:
        """Return the results so far. It may read a file, so call it on a worker thread."""

    def get_latest_run(self) -> Run | None:
        """Return the run with the results so far, or None if the task is not a batch."""
        return None


class RunTask(ListedTask):
    """A batch that is saved at `path`.

    Pass `scenario` for a new run, or `run_info` for a file that an earlier or headless run wrote.
    """

    def __init__(
        self, path: Path, scenario: Scenario | None, run_info: RunInfo | None = None
    ) -> None:
        super().__init__("", "", Progress(0, 1))
        self.path = path
        self.origin = f"in {Path(path.parent.name, path.name)}"
        self._run_path = path
        self._scenario = scenario
        self._job: BatchJob | None = None
        self._loaded_run: Run | None = None
        if scenario:
            self.set_scenario(scenario)
        if run_info:
            self.apply_run_info(run_info)

    def set_scenario(self, scenario: Scenario) -> None:
        """Set the scenario that the task runs when it next starts."""
        self._scenario = scenario
        self.name = scenario.name
        self.title = scenario.title
        self.settings = flatten_identity(scenario.study.to_identity(include_paths=True))
        self._job = BatchJob(scenario, out=self._run_path, shows_previews=True)
        self.progress = self._job.progress

    def apply_run_info(self, run_info: RunInfo) -> None:
        """Copy the name, progress and state from the run file, unless this task's are newer."""
        if self.is_active:
            return
        if self._job:
            has_more_replicates = run_info.completed_count > self.progress.completed_count
            if not (run_info.is_running or has_more_replicates):
                return
            if not self._job.output_path:  # the job has fewer replicates than its file holds
                return
        if run_info.completed_count != self.progress.completed_count:
            self._loaded_run = None
        self.name = run_info.scenario["name"]
        self.title = run_info.scenario["title"]
        self.settings = flatten_identity(run_info.identity)
        rate = run_info.rate if run_info.is_running else 0
        self.progress = Progress(run_info.completed_count, run_info.total_count, rate)
        self._job = None
        self._scenario = None
        if run_info.completed_count >= run_info.total_count:
            self.state = "done"
        else:
            self.state = "headless" if run_info.is_running else "partial"

    def run_until_stopped(self, stop_event: threading.Event) -> bool:
        scenario = self._scenario or open_run(self._run_path).scenario
        # A scenario that was read from the run file protects that file, which must now be written.
        scenario = replace(scenario, input_paths=scenario.input_paths - {self._run_path})
        job = BatchJob(scenario, out=self._run_path, shows_previews=True)
        job.stop_event = stop_event

        def record_progress(progress: Progress) -> None:
            self._job = job
            self.progress = progress

        run = job.run_batch(record_progress)
        record_progress(Progress(run.results.completed_count, run.results.total_count))
        return run.complete

    def get_latest_run(self) -> Run:
        if job := self._job:
            return job.latest_run
        run = self._loaded_run or open_run(self._run_path)
        self._loaded_run = run
        return run

    def build_report(self, format_name: str = "table") -> Report:
        return self.get_latest_run().build_report(format_name)


class AuditTask(ListedTask):
    """An audit of the user's table. If it is stopped, it starts again from the beginning."""

    def __init__(self, data_source: UserTableSource) -> None:
        title = f"audit of {data_source.table.dataset.response_name}, {data_source.method.label}"
        estimated_total = max(4 * data_source.resample_count, 1)  # until the audit reports its own
        super().__init__(data_source.name, title, Progress(0, estimated_total))
        self.settings = {
            "response": data_source.table.dataset.response_name,
            "method": data_source.method.label,
            "seed": str(data_source.seed),
        }
        self.origin = f"started at {time.strftime('%H:%M:%S')}"
        self._data_source = data_source
        self._audit: Audit | None = None

    def run_until_stopped(self, stop_event: threading.Event) -> bool:
        def record_progress(progress: Progress) -> bool:
            self.progress = progress
            return not stop_event.is_set()

        source = self._data_source
        try:
            self._audit = audit_table(
                source.table,
                source.method,
                source.resample_count,
                source.seed,
                None,
                record_progress,
            )
        except AuditCancelledError:
            return False
        self.progress = Progress(self.progress.total_count, self.progress.total_count)
        return True

    def build_report(self, format_name: str = "table") -> Report:
        if self._audit:
            return self._audit.build_report()
        return Report(
            "", [*build_dataset_blocks(self._data_source.table), "The checks are not finished."]
        )
