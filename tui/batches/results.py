"""One task's progress and results, updated while it runs."""

import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.message import Message

from stepaway.api.runs import Run
from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.errors import StepawayError
from stepaway.engine.jit.compiler import COMPILING_MESSAGE
from stepaway.engine.metrics import list_family_metrics
from stepaway.engine.progress import Progress
from stepaway.engine.text import sanitise_line
from stepaway.reports.charts.batch import build_batch_chart, list_chart_names
from stepaway.reports.charts.chart import Chart, ChartOptions
from stepaway.reports.colours import Palette
from stepaway.reports.document import Report, Table
from stepaway.reports.formats.images import IMAGE_SUFFIXES
from stepaway.reports.narration.batch_summary import build_glossary_tables
from stepaway.reports.numbers import describe_cell, format_progress
from stepaway.reports.tables.variables import format_true_coefficient
from stepaway.tui.batches.replicates import make_replicate_picker
from stepaway.tui.batches.tasks import ListedTask
from stepaway.tui.palette import get_palette
from stepaway.tui.tab import make_binding
from stepaway.tui.widgets.box import Column, Row
from stepaway.tui.widgets.chart import ChartView
from stepaway.tui.widgets.dialogs import Picker
from stepaway.tui.widgets.export import make_export_prompt, make_report_writers
from stepaway.tui.widgets.lines import Paragraph, ReportView

_PAGE_LABELS = {
    "tables": "Tables",
    "size": "Size",
    "true": "True found",
    "scatter": "Overfitting",
    "grid": "Grid",
    "methods": "Methods",
    "inclusion": "Inclusion",
    "estimates": "Estimates",
}
# A large grid's tables take seconds to build, and hold the GIL that the batch also needs. So
# the interval between two loads is at least this multiple of a load's duration.
_LOAD_INTERVAL_FACTOR = 5


def render_progress_line(task: ListedTask, palette: Palette, bar_width: int) -> Text:
    """Return a progress bar, the state and the counts; also the rate if `task` is running."""
    progress = task.progress
    filled_width = bar_width * progress.completed_count // progress.total_count
    if task.state not in ("running", "headless"):
        progress = Progress(progress.completed_count, progress.total_count)
    return Text.assemble(
        ("━" * filled_width, palette.training if task.state == "done" else palette.true),
        ("╌" * (bar_width - filled_width), palette.muted),
        (f" {task.state} ", "bold"),
        format_progress(progress),
    )


class _ViewKey(NamedTuple):
    """What the user has asked to see."""

    task: ListedTask
    page: str
    chart_options: ChartOptions


@dataclass
class ResultsLoaded(Message):
    """The report and charts that a worker has built for `view_key`."""

    view_key: _ViewKey
    run: Run | None
    report: Report | None
    charts: list[Chart]


class ResultsView(Column, can_focus=True):
    """Shows one page of a task's results: its tables, or one of its charts."""

    BINDINGS: ClassVar[list[BindingType]] = [
        make_binding("right", "cycle_page(1)", "view", "Show the next table or plot", "←→"),
        make_binding("left", "cycle_page(-1)", "previous view", "Show the previous table or plot"),
        make_binding(
            "s", "open_replicate", "replicate", "Open one replicate in the Step tab", True
        ),
        make_binding("C", "choose_option('cell')", "cell", "Choose the cell of the grid"),
        make_binding("M", "choose_option('method')", "method", "Choose the method"),
        make_binding("Y", "choose_option('metric')", "metric", "Choose the metric to plot"),
        make_binding("V", "choose_option('variable')", "variable", "Choose the variable to plot"),
        make_binding("A", "choose_option('axis')", "axis", "Choose the grid axis to plot along"),
        make_binding(
            "x", "export_results", "export", "Export the tables, or this view as an image", True
        ),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.displayed_task: ListedTask | None = None
        self.run: Run | None = None
        self._page = "tables"
        self._chart_options = ChartOptions()
        # The view, and the task's completed count and state, when the last load was started.
        self._requested_view_key: _ViewKey | None = None
        self._requested_task_status: tuple[int, str] | None = None
        self._is_loading_results = False
        self._next_load_time = 0.0
        self._header = Paragraph(classes="header")
        self._menu = Paragraph(classes="menu")
        self._report_view = ReportView()
        self._chart_views = ChartView(), ChartView()

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._menu
        with Row():
            yield self._report_view
            yield Column(*self._chart_views, classes="charts")

    def show_task(self, task: ListedTask) -> None:
        """Display `task`, starting at its tables unless it is already displayed."""
        if task is not self.displayed_task:
            self.displayed_task = task
            self.run = None
            self._page = "tables"
            self._chart_options = ChartOptions()
            self._report_view.show_report(Report("", ["Working…"]))
            self._report_view.scroll_home(animate=False)
        self._update_layout()
        self.update_results()

    def on_resize(self) -> None:
        self._update_layout()

    @property
    def _view_key(self) -> _ViewKey:
        assert self.displayed_task is not None
        return _ViewKey(self.displayed_task, self._page, self._chart_options)

    def update_results(self) -> None:
        """Redraw the header, and start a load if the results are stale and a load is due."""
        task = self.displayed_task
        if task is None:
            return
        self._update_header(task)
        has_view_changed = self._view_key != self._requested_view_key
        if has_view_changed:
            for chart_view in self._chart_views:
                chart_view.show_chart(None)
        task_status = task.progress.completed_count, task.state
        # A preview's results grow while the completed count stays at zero.
        is_previewing = task.is_active and not task.progress.completed_count
        is_stale = has_view_changed or is_previewing or task_status != self._requested_task_status
        is_due = has_view_changed or not task.is_active or time.monotonic() > self._next_load_time
        if is_stale and is_due and not self._is_loading_results:
            self._requested_view_key = self._view_key
            self._requested_task_status = task_status
            self._is_loading_results = True
            self._load_results(task, self._page, self._chart_options)

    def _update_header(self, task: ListedTask) -> None:
        palette = get_palette(self.app.current_theme)
        header = Text.assemble(
            (sanitise_line(task.name), "bold"), " ", (sanitise_line(task.title), palette.muted)
        )
        header.truncate(max(self.app.size.width - 2, 20), overflow="ellipsis")
        self._header.show_text(header.append("\n").append(render_progress_line(task, palette, 16)))

    @work(thread=True)
    def _load_results(self, task: ListedTask, page: str, chart_options: ChartOptions) -> None:
        """Build the report and charts of `page`, and post them as `ResultsLoaded`."""
        run = None
        report = None
        charts = []
        start_time = time.monotonic()
        try:
            run = task.get_latest_run()
            if page == "tables":
                report = _build_report_with_notes(task)
            if run:
                charts = _build_page_charts(run, page, chart_options)
        except StepawayError as error:
            report = Report("", [str(error)])
        self._next_load_time = start_time + _LOAD_INTERVAL_FACTOR * (time.monotonic() - start_time)
        self.post_message(ResultsLoaded(_ViewKey(task, page, chart_options), run, report, charts))

    def on_results_loaded(self, message: ResultsLoaded) -> None:
        self._is_loading_results = False
        if message.view_key == self._view_key:
            is_first_load = self.run is None
            previous_pages = self._list_pages()
            self.run = message.run
            if message.report:
                self._report_view.show_report(message.report)
            for chart_view, chart in zip(self._chart_views, message.charts, strict=False):
                chart_view.show_chart(chart)
            if is_first_load or self._list_pages() != previous_pages:
                self._update_layout()
        # The tab's timer reloads an active task. Any other change must be loaded now.
        if not message.view_key.task.is_active or self._view_key != self._requested_view_key:
            self.update_results()

    def _list_pages(self) -> list[str]:
        if self.run is None:
            return ["tables"]
        return ["tables", *list_chart_names(self.run.results, self._chart_options.cell)]

    def _update_layout(self) -> None:
        """Display the current page's widgets, with as many charts beside the tables as fit."""
        study = self.run.results.study if self.run else None
        shows_tables = self._page == "tables"
        is_single_result = study is not None and len(study.cells) * len(study.methods) == 1
        fits_charts = study is not None and (is_single_result or self.size.width >= 150)
        self.set_class(is_single_result, "single-result")
        self._report_view.display = shows_tables
        self.query_one(".charts").display = fits_charts or not shows_tables
        self._chart_views[1].display = shows_tables and self.size.height >= 30
        if self.has_focus_within or self.has_focus or self.screen.focused is None:
            (self._report_view if shows_tables else self).focus()
        menu_text = self._render_menu()
        self._menu.styles.height = 1 + menu_text.plain.count("\n")
        self._menu.show_text(menu_text)
        self.refresh_bindings()

    def _render_menu(self) -> Text:
        """Return the page names; on a chart page, also a line of the keys that set its options."""
        palette = get_palette(self.app.current_theme)
        text = Text()
        if self.run is None:
            return text
        for page in self._list_pages():
            style = "bold reverse" if page == self._page else palette.muted
            text.append(f" {_PAGE_LABELS[page]} ", style)
        if self._page == "tables":
            return text
        study = self.run.results.study
        label_by_key = {"C": describe_cell(study.cells[self._chart_options.cell], study.data_axes)}
        if self._can_choose_option("method"):
            label_by_key["M"] = study.method_labels[self._chart_options.method]
        for key, option_name in (("Y", "metric"), ("V", "variable"), ("A", "axis")):
            if self._can_choose_option(option_name):
                label_by_key[key] = option_name
        hints = [
            Text.assemble((f" {key}", f"bold {palette.accent}"), f" {sanitise_line(label)} ")
            for key, label in label_by_key.items()
            if label
        ]
        return Text.assemble(text, "\n", *hints) if hints else text

    def _can_choose_option(self, option_name: str) -> bool:
        """Return whether this field of `ChartOptions` can be changed on the current page."""
        assert self.run is not None
        study = self.run.results.study
        return {
            "cell": len(study.cells) > 1,
            "method": len(study.methods) > 1 and self._page not in ("grid", "methods"),
            "metric": self._page in ("grid", "methods"),
            "axis": self._page == "grid" and len(study.data_axes + study.method_axes) > 1,
            "variable": self._page == "estimates",
        }[option_name]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.run is None:
            return action == "export_results"
        return action != "choose_option" or self._can_choose_option(str(parameters[0]))

    def build_glossary_tables(self) -> list[Table]:
        """Return the help screen's definitions of the metrics in the displayed report."""
        if self.run is None:
            return []
        return list(build_glossary_tables(self.run.results.study, self._report_view.plain_text))

    def handle_clicker(self, direction: int) -> bool:
        """Scroll the tables by a screen, or else change page. `direction` is 1 or -1.

        Return False, having done nothing, for -1 at the top of the tables.
        """
        view = self._report_view
        can_scroll = view.scroll_y < view.max_scroll_y if direction > 0 else view.scroll_y > 0
        if self._page == "tables" and can_scroll:
            view.scroll_relative(y=direction * (view.size.height - 1), animate=False)
        elif self._page == "tables" and direction < 0:
            return False
        else:
            self.action_cycle_page(direction)
        return True

    def action_cycle_page(self, offset: int) -> None:
        pages = self._list_pages()
        self._page = pages[(pages.index(self._page) + offset) % len(pages)]
        self._update_layout()
        self.update_results()

    def action_choose_option(self, option_name: str) -> None:
        """Open a picker for the field `option_name` of the chart options."""
        assert self.run is not None

        def set_option(value: Any) -> None:
            self._chart_options = replace(self._chart_options, **{option_name: value})
            if self._page not in self._list_pages():
                self._page = "tables"
            self._update_layout()
            self.update_results()

        choices = _list_option_choices(self.run, self._chart_options.cell, option_name)
        current_value = getattr(self._chart_options, option_name)
        self.app.push_screen(
            Picker(f"Choose the {option_name}", choices, set_option, current_value)
        )

    def action_open_replicate(self) -> None:
        assert self.run is not None
        self.app.push_screen(make_replicate_picker(self, self.run, self._chart_options))

    def action_export_results(self) -> None:
        if self.displayed_task is None:
            return
        task, page, chart_options = self._view_key
        run = self.run
        if run and page in ("inclusion", "estimates"):
            writers = dict(make_report_writers(partial(run.build_report, by="variable")))
        else:
            writers = dict(make_report_writers(task.build_report))
        if run:
            writers |= dict.fromkeys(IMAGE_SUFFIXES, partial(_save_plot, run, page, chart_options))
        file_name = f"{task.name}-results.csv" if page == "tables" else f"{task.name}-{page}.png"
        self.app.push_screen(make_export_prompt(self.app, "Export", file_name, writers))


def _build_report_with_notes(task: ListedTask) -> Report:
    """Return the report of `task`, preceded by its error and by any reason for a delay."""
    blocks = task.build_report().blocks
    notes = [task.error_message]
    if task.is_active:
        notes.append(task.progress.wait_message)
        if task.progress.is_compiling:
            notes.append(f"{COMPILING_MESSAGE} Until then, results arrive slowly.")
    return Report("", [*filter(None, notes), *blocks])


def _build_page_charts(run: Run, page: str, chart_options: ChartOptions) -> list[Chart]:
    """Return the chart named `page`, or the two charts that go beside the tables."""
    if page != "tables":
        return [build_batch_chart(page, run.results, chart_options)]
    charts = [build_batch_chart(name, run.results, chart_options) for name in ("size", "scatter")]
    method_labels = run.results.study.method_labels
    if len(method_labels) == 1:
        return charts
    label = method_labels[chart_options.method]
    return [replace(chart, title=f"{label}: {chart.title}") for chart in charts]


def _list_option_choices(run: Run, cell_index: int, option_name: str) -> dict[str, Any]:
    """Return the values that the field `option_name` of `ChartOptions` can take, by label."""
    study = run.results.study
    match option_name:
        case "cell":
            return {
                f"{index:>3}  {describe_cell(cell, study.data_axes)}": index
                for index, cell in enumerate(study.cells)
            }
        case "method":
            return {label: index for index, label in enumerate(study.method_labels)}
        case "metric":
            metrics = list_family_metrics(study.cells[cell_index].family)
            return {f"{metric.name}: {metric.description}": metric.name for metric in metrics}
        case "axis":
            return {axis: axis for axis in study.data_axes + study.method_axes}
        case _:  # "variable"
            variables = VariableResults(run.results, cell_index)
            choices = {}
            for index in variables.plotted_indices:
                name = variables.names[index]
                choices[
                    f"{name:<24} true coefficient {format_true_coefficient(variables, index)}"
                ] = name
            return choices


def _save_plot(run: Run, page: str, chart_options: ChartOptions, path: Path) -> None:
    run.plot(
        path,
        None if page == "tables" else page,
        cell=chart_options.cell,
        method=run.results.study.method_labels[chart_options.method],
        metric=chart_options.metric,
        axis=chart_options.axis,
        variable=chart_options.variable,
    )
