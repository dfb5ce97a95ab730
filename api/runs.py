"""Run a scenario as a batch of replicates, and read the results of a run."""

import atexit
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

lazy import pandas as pd

from stepaway.api.printable import Printable
from stepaway.api.selection import Replicate, print_notes
from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.retained import can_retain_in_memory
from stepaway.engine.batch.runner import BatchRunner
from stepaway.engine.errors import InputError
from stepaway.engine.files import protect_inputs
from stepaway.engine.jit.compiler import make_compile_notifier
from stepaway.engine.metrics import METRICS
from stepaway.engine.progress import Progress
from stepaway.engine.store.locking import hold_write_lock
from stepaway.engine.store.row_layouts import CoefficientLayout, OutcomeLayout, RowLayout
from stepaway.engine.store.rows import RowWriter, check_rows_path
from stepaway.engine.store.run_file import read_run
from stepaway.engine.store.run_writer import RunWriter
from stepaway.reports.charts.batch import BATCH_CHARTS, build_batch_chart, list_chart_names
from stepaway.reports.charts.chart import ChartOptions
from stepaway.reports.document import Report
from stepaway.reports.formats.images import save_image
from stepaway.reports.formats.rendering import render_report
from stepaway.reports.numbers import describe_cell
from stepaway.reports.tables.batch import build_batch_report, build_variable_report
from stepaway.scenarios.custom_code import add_custom_code
from stepaway.scenarios.loading import resolve_scenario
from stepaway.scenarios.schema import Scenario, ScenarioFile
from stepaway.scenarios.sources import reload_tables
from stepaway.scenarios.stored_runs import find_study_with_replacement, link_external_run
from stepaway.scenarios.validation import require_choice, validate_settings
lazy from stepaway.api.annotations import DataGenerator, Estimator, ReportFormat, Selector


@dataclass(frozen=True, repr=False)
class Run(Printable):
    """Holds the results of a batch, which may be partial. `run` and `open_run` return one."""

    scenario: Scenario
    results: Results

    @property
    def complete(self) -> bool:
        """Whether every replicate of every cell has finished."""
        return self.results.is_complete

    def build_report(
        self,
        format: str = "table",
        by: str | None = None,
        *,
        cell: int | None = None,
        method: str | None = None,
    ) -> Report:
        """Return the report for `render`. For "json" and "csv" its tables are not built."""
        study = self.results.study
        needs_tables = format not in ("json", "csv")
        if by is None:
            if cell is not None or method:
                raise InputError('cell and method are allowed only with by="variable".')
            return build_batch_report(self.scenario, self.results, needs_tables)
        require_choice("by", by, ["variable"])
        replicate = Replicate.from_scenario(self.scenario, 0, cell or 0, method)
        cell_indices = range(len(study.cells)) if cell is None else [replicate.cell_index]
        method_indices = [replicate.method_index] if method else range(len(study.methods))
        return build_variable_report(
            self.scenario, self._load_labelled_results(), needs_tables, cell_indices, method_indices
        )

    def render(
        self,
        format: ReportFormat = "table",
        by: Literal["variable"] | None = None,
        *,
        cell: int | None = None,
        method: str | None = None,
    ) -> str:
        """Return the report as text in `format`.

        With `by="variable"` it has the results for each variable, which `cell` (an index) and
        `method` (a name) can restrict to one cell or method.
        """
        return render_report(self.build_report(format, by, cell=cell, method=method), format)

    def _load_labelled_results(self) -> Results:
        """Return the results with the names of a table's levels, if the table can still be read.

        A run file does not store those names.
        """
        try:
            return replace(self.results, study=reload_tables(self.results.study))
        except InputError:
            return self.results

    def to_frame(self, by: Literal["variable"] | None = None) -> pd.DataFrame:
        """Return one row for each cell, method and metric, and with `by` for each variable too."""
        records: list[Any] = list(self.build_report("json", by).get_records())  # one for each cell
        if not records:
            return pd.DataFrame()
        metrics = pd.concat(
            [pd.DataFrame(record.columns) for record in records], keys=range(len(records))
        )
        settings = pd.json_normalize([record.shared_fields for record in records])
        frames = (settings.loc[metrics.index.get_level_values(0)], metrics)
        return pd.concat([frame.reset_index(drop=True) for frame in frames], axis="columns")

    def plot(
        self,
        path: str | Path,
        chart: str | None = None,
        *,
        cell: int = 0,
        method: str | None = None,
        metric: str | None = None,
        axis: str | None = None,
        variable: str | None = None,
        force: bool = False,
    ) -> None:
        """Save the chart named `chart`, or all that apply, to a PNG, SVG or PDF file.

        `cell`, `method`, `metric`, `axis` and `variable` choose what the charts show. An existing
        file is overwritten only with `force`.
        """
        study = self.results.study
        method_index = Replicate.from_scenario(self.scenario, 0, cell, method).method_index
        results = self._load_labelled_results()
        choices = {
            "chart": (chart, BATCH_CHARTS),
            "metric": (metric, METRICS),
            "axis": (axis, [*study.data_axes, *study.method_axes]),
        }
        if variable:
            variable_results = VariableResults(results, cell)
            names = [variable_results.names[index] for index in variable_results.plotted_indices]
            choices["variable"] = (variable, names)
        for key, (value, allowed) in choices.items():
            if value is not None:
                require_choice(key, value, list(allowed))
        chart_names = [chart] if chart else list_chart_names(self.results, cell)
        options = ChartOptions(cell, method_index, metric, axis, variable)
        title = self.scenario.title or self.scenario.name
        if chart not in ("grid", "methods"):
            details = [
                study.method_labels[method_index],
                describe_cell(study.cells[cell], study.data_axes),
            ]
            title += f" ({', '.join(filter(None, details))})"
        charts = [build_batch_chart(name, results, options) for name in chart_names]
        with protect_inputs(self.scenario.input_paths):
            save_image(Path(path), title, charts, force)


class BatchJob:
    """Runs a scenario and writes its files.

    Other threads may read `latest_run` and `progress`, and set `stop_event`.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        workers: int | None = None,
        out: Path | None = None,
        rows: Path | None = None,
        estimates: Path | None = None,
        scheduler: str | None = None,
        shows_previews: bool = False,
        force: bool = False,
    ) -> None:
        """Validate the arguments, which are as for `run`, without starting any work.

        With `shows_previews`, `latest_run` may show provisional results while the kernels compile.
        """
        if workers is not None and workers < 1:
            raise InputError(f"workers must be >= 1, got {workers}.")
        if out and (scenario.study.selectors or scenario.study.custom_generator):
            raise InputError(
                "out cannot be combined with selectors, estimators or generate, "
                "since your own code cannot be kept in a run file."
            )
        if out and not out.parent.is_dir():
            raise InputError(f"{out}: there is no directory {out.parent}.")
        row_outputs: list[tuple[Path | None, type[RowLayout]]] = [
            (rows, OutcomeLayout),
            (estimates, CoefficientLayout),
        ]
        self._row_outputs = [(path, layout) for path, layout in row_outputs if path]
        for path, _ in self._row_outputs:
            check_rows_path(path)
        paths = [path.resolve() for path in (out, rows, estimates) if path]
        for path in paths:
            if paths.count(path) > 1:
                raise InputError(f"out, rows and estimates must differ, got {path} more than once.")
        self.scenario = scenario
        self.output_path = out
        self.stop_event = threading.Event()
        self._worker_count = workers
        self._scheduler_address = scheduler
        self._shows_previews = shows_previews
        self._overwrites = force
        self._batch: BatchRunner | None = None

    @property
    def latest_run(self) -> Run:
        """The results so far, which are empty before the batch starts."""
        batch = self._batch
        results = batch.display_results if batch else Results.make_empty(self.scenario.study)
        return Run(self.scenario, results)

    @property
    def progress(self) -> Progress:
        """The numbers of completed and total replicates, over all cells."""
        if self._batch:
            return self._batch.progress
        study = self.scenario.study
        return Progress(0, study.replicate_count * len(study.cells))

    def run_batch(
        self,
        on_progress: Callable[[Progress], object] = lambda progress: None,
        on_note: Callable[[str], None] = lambda note: None,
    ) -> Run:
        """Resume from any run file, and run until the batch is complete or `stop_event` is set.

        `on_note` receives messages for the user, such as where the run resumes.
        """
        with protect_inputs(self.scenario.input_paths), ExitStack() as stack:
            study = reload_tables(self.scenario.study)
            for path in filter(None, (self.output_path, *(path for path, _ in self._row_outputs))):
                stack.enter_context(hold_write_lock(path))
            if self.output_path and (
                stored_study := find_study_with_replacement(study, self.output_path)
            ):
                on_note(
                    f'{self.output_path} was begun with sampling = "with-replacement", '
                    "and goes on so."
                )
                study = stored_study
            self.scenario = replace(self.scenario, study=study)
            store = self._open_store(stack, on_note) or self._open_temporary_store(stack)
            checkpoints = store.row_checkpoints if store else {}
            row_writers = []
            for path, layout in self._row_outputs:
                writer = RowWriter(path, layout, study, checkpoints, self._overwrites)
                row_writers.append(stack.enter_context(closing(writer)))
                if store and not writer.replicate_count and store.saved_results.completed_count:
                    on_note(f"Running the earlier replicates again, to write them to {path}.")
            self._batch = BatchRunner(
                study,
                worker_count=self._worker_count,
                scheduler_address=self._scheduler_address,
                run_writer=store,
                row_writers=row_writers,
                stop_event=self.stop_event,
                previews=self._shows_previews,
            )
            self._batch.run_study(on_progress)
        return self.latest_run

    def _open_store(self, stack: ExitStack, on_note: Callable[[str], None]) -> RunWriter | None:
        """Open the run file until `stack` exits, or return None if the run is not to be saved.

        A file that holds a longer run is left unchanged, and `output_path` is set to None.
        """
        if self.output_path is None:
            return None
        study = self.scenario.study
        store = RunWriter(self.output_path, study, self.scenario.to_stored(), self._overwrites)
        stack.callback(store.close)
        link_external_run(self.scenario, self.output_path)
        saved = store.saved_results
        if max(saved.completed_counts) > study.replicate_count:
            on_note(f"{self.output_path} holds a longer run, which is kept. This one is not saved.")
            self.output_path = None
            return None
        if 0 < saved.completed_count < saved.total_count:
            on_note(f"Resuming from {saved.completed_count:,} of {saved.total_count:,} replicates.")
        if saved.completed_counts[0] and not VariableResults(saved, 0).is_available:
            on_note(
                f"{self.output_path} was begun by an earlier release, so it lacks the newer "
                "metrics and the results for each variable. To have those, delete it or give "
                "another --out."
            )
        return store

    def _open_temporary_store(self, stack: ExitStack) -> RunWriter | None:
        """Open a temporary run file if the retained replicates would not fit in memory.

        It is deleted when the process exits, since the returned `Run` still reads from it.
        """
        if can_retain_in_memory(self.scenario.study):
            return None
        directory = tempfile.mkdtemp(prefix="stepaway-")
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        store = RunWriter(Path(directory, "run"), self.scenario.study, self.scenario.to_stored())
        return stack.enter_context(closing(store))


def run(
    scenario: Scenario | str | Path,
    *,
    replicates: int | None = None,
    selectors: Mapping[str, Selector] | None = None,
    estimators: Mapping[str, Estimator] | None = None,
    generate: DataGenerator | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    rows: str | Path | None = None,
    estimates: str | Path | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> Run:
    """Run every replicate of a scenario. With `out`, save the run to that file and resume from it.

    `selectors` adds methods by name. Each is a scikit-learn selector, or a function of (x, y) that
    returns a mask or column indices; the selected columns are then fitted without a penalty.
    `estimators` adds scikit-learn estimators, which keep their own coefficients.
    `generate(random, row_count, data)` returns a replicate's x, y and true coefficients.
    docs/reference.md describes the other keywords.
    """
    scenario = override_replicate_count(resolve_scenario(scenario), replicates)
    study = add_custom_code(scenario.study, selectors, estimators, generate)
    job = BatchJob(
        replace(scenario, study=study),
        workers=workers,
        out=Path(out) if out else None,
        rows=Path(rows) if rows else None,
        estimates=Path(estimates) if estimates else None,
        scheduler=scheduler,
        force=force,
    )
    print_notes(scenario.notes)
    notify_compiling = make_compile_notifier()
    printed_messages = set[str]()

    def print_wait_messages(progress: Progress) -> None:
        if progress.is_compiling:
            notify_compiling()
        if progress.wait_message and progress.wait_message not in printed_messages:
            printed_messages.add(progress.wait_message)
            print(progress.wait_message, file=sys.stderr)

    return job.run_batch(print_wait_messages)


def open_run(path: str | Path) -> Run:
    """Read a run file. The run may be finished, interrupted or still in progress."""
    metadata, results = read_run(Path(path))
    scenario = Scenario.from_stored(metadata.scenario, results.study)
    return Run(replace(scenario, input_paths=frozenset([Path(path).resolve()])), results)


def override_replicate_count(scenario: Scenario, replicates: object) -> Scenario:
    """Return `scenario` with `replicates` validated and applied, or unchanged if that is None."""
    if replicates is None:
        return scenario
    replicate_count = validate_settings(ScenarioFile, {"replicates": replicates}).replicates
    return replace(scenario, study=replace(scenario.study, replicate_count=replicate_count))
