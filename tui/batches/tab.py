"""The Batches tab: a list of scenarios to queue, a list of runs, and one run's results."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.timer import Timer
from textual.widgets import OptionList

from stepaway.api.runs import override_replicate_count
from stepaway.api.selection import Replicate
from stepaway.engine.aggregation.results import Results
from stepaway.engine.errors import StepawayError
from stepaway.engine.methods import Method
from stepaway.engine.store.locking import has_writer
from stepaway.engine.store.run_file import RunInfo, read_run_info
from stepaway.engine.text import sanitise_line
from stepaway.reports.document import Block
from stepaway.scenarios.loading import list_scenarios, load_scenario
from stepaway.scenarios.overrides import parse_count
from stepaway.scenarios.schema import Scenario
from stepaway.scenarios.stored_runs import list_stored_runs, make_default_run_path
from stepaway.tui.background import TaskQueue
from stepaway.tui.batches.results import ResultsView
from stepaway.tui.batches.run_rows import render_run_rows
from stepaway.tui.batches.tasks import AuditTask, ListedTask, RunTask
from stepaway.tui.data_sources import DataSource, GeneratedSource, UserTableSource
from stepaway.tui.palette import get_palette
from stepaway.tui.stepper.derived_sources import build_comparison_scenario
from stepaway.tui.tab import OpenInStepper, StatusChanged, Tab, make_binding, make_clicker_bindings
from stepaway.tui.widgets.box import Column
from stepaway.tui.widgets.dialogs import ErrorDialog, Prompt
from stepaway.tui.widgets.lines import Paragraph, fit_text_to_width
from stepaway.tui.widgets.menu import Menu

STEPPER_REPLICATE_COUNT = 100_000  # for a batch started in the Step tab; a tenth for a slow method
_POLL_INTERVAL_SECONDS = 0.2  # between progress updates while a task runs
_SCAN_INTERVAL_SECONDS = 1.0  # between scans of the run files
_HELP_PARAGRAPHS = (
    "A batch repeats a scenario on new simulated data sets, called replicates. Each figure is an "
    "average over them, ± its Monte Carlo standard error, which shrinks as more are run.",
    "Runs are saved as they go. Quitting pauses them, and space resumes one. A headless run is "
    "one that `stepaway run` is working on.",
)
_UNCONTROLLABLE_STATE_MESSAGES = {
    "done": "That run has finished.",
    "headless": "Another process is running that batch.",
}


class BatchesTab(Tab):
    """Shows either the lists of runs and scenarios, or `results_view`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move_cursor(1)", "choose", key_display="↑↓", priority=True),
        Binding("up", "move_cursor(-1)", show=False, priority=True),
        make_binding("s", "open_in_stepper", "step", "Open this scenario in the Step tab", True),
        make_binding("space", "toggle_pause", "pause/resume", "Pause this run, or resume it", True),
        make_binding("k", "cancel_task", "cancel", "Cancel this run, and keep its results so far"),
        make_binding("o", "open_file", "open file", "Open a scenario file or a run file"),
        make_binding("escape", "show_lists", "list", "Back to the list", "esc"),
        *make_clicker_bindings("Go on: open the chosen line, or go through its results"),
    ]

    def __init__(self, task_queue: TaskQueue) -> None:
        super().__init__(id="batches")
        self.task_queue = task_queue
        self.results_view = ResultsView()
        self.tasks: list[ListedTask] = []  # newest first
        self._run_menu = Menu(id="runs")
        self._scenario_menu = Menu(id="scenarios")
        self._description = Paragraph(classes="about")
        self._browser = Column(self._run_menu, self._scenario_menu, self._description, id="browser")
        self._scenario_paths: list[Path] = []  # one for each line of `_scenario_menu`
        self._listed_tasks: list[ListedTask] = []  # one for each line of `_run_menu`
        self._modification_times: dict[Path, float] = {}
        self._timer: Timer | None = None
        self._is_active_tab = False
        self._last_scan_time = 0.0

    def compose(self) -> ComposeResult:
        self._run_menu.border_title = "Runs"
        self._scenario_menu.border_title = "Scenarios"
        self.results_view.display = False
        yield self._browser
        yield self.results_view

    @property
    def help_blocks(self) -> Sequence[Block]:
        if self.results_view.display:
            return [*self.results_view.build_glossary_tables(), *_HELP_PARAGRAPHS]
        return _HELP_PARAGRAPHS

    def get_hint(self) -> str:
        if self.results_view.display:
            return "→ shows the next view, and esc the list. ? explains each metric."
        return "↑↓ choose, and enter opens. ] goes to the next tab."

    @property
    def status_items(self) -> Sequence[str]:
        return [
            f"batch {100 * task.progress.completed_count // task.progress.total_count}%"
            for task in self.tasks
            if task.state == "running"
        ]

    def activate_tab(self) -> None:
        self._is_active_tab = True
        self._last_scan_time = 0.0
        if self.results_view.display:
            self.results_view.focus()
            if self.results_view.displayed_task:
                self.results_view.show_task(self.results_view.displayed_task)
        else:
            self._update_scenario_menu()
            (self._run_menu if self.tasks else self._scenario_menu).focus()
        self._poll_tasks()

    def deactivate_tab(self) -> None:
        self._is_active_tab = False

    def _find_run_task(self, path: Path) -> RunTask | None:
        run_tasks = (task for task in self.tasks if isinstance(task, RunTask))
        return next((task for task in run_tasks if task.path == path), None)

    def run_data_source(
        self, data_source: DataSource, comparison_method: Method | None = None
    ) -> None:
        """Start an audit of a user's table or a batch of generated data, ahead of the queue.

        A batch also runs `comparison_method`, if there is one, on the same replicates.
        """
        if isinstance(data_source, UserTableSource):
            self._start_task(AuditTask(data_source), preempts=True)
            return
        try:
            is_slow = (
                data_source.method.needs_tuning_kernels
                or data_source.method.runs_in_python
                or (comparison_method is not None and comparison_method.needs_tuning_kernels)
            )
            replicate_count = STEPPER_REPLICATE_COUNT // (10 if is_slow else 1)
            if comparison_method:
                scenario = build_comparison_scenario(
                    data_source, comparison_method, replicate_count
                )
            else:
                scenario = data_source.to_batch_scenario(replicate_count)
            self.run_scenario(scenario, preempts=True)
        except StepawayError as error:
            self.app.push_screen(ErrorDialog(error))

    def run_scenario(self, scenario: Scenario, preempts: bool = False) -> None:
        """Queue `scenario` with its default run file, and show its results.

        With `preempts` it goes ahead of the running task. A run that another process is writing is
        only shown. One that is running with a different replicate count is restarted.
        """
        path = make_default_run_path(scenario).resolve()
        task = self._find_run_task(path) or RunTask(path, scenario)
        if task.state == "headless":
            self._show_task(task)
            return
        if (
            task.state == "running"
            and task.progress.total_count != Results.make_empty(scenario.study).total_count
        ):
            self.task_queue.stop_task(task, "paused")
        if task.state != "running":
            task.set_scenario(scenario)
        self._start_task(task, preempts)

    def resume_runs(self, runs: Sequence[RunInfo]) -> None:
        """Queue the stored `runs` in order, and show the results of the first."""
        tasks = [self._apply_run_info(run_info) for run_info in runs]
        for task in tasks:
            self.task_queue.add_task(task)
        self._show_task(tasks[0])

    def _start_task(self, task: ListedTask, preempts: bool) -> None:
        if task not in self.tasks:
            self.tasks.insert(0, task)
        self.task_queue.add_task(task, preempts)
        self._show_task(task)

    def _show_task(self, task: ListedTask) -> None:
        self._browser.display = False
        self.results_view.display = True
        self.results_view.focus()
        self.results_view.show_task(task)
        self._poll_tasks()

    def _poll_tasks(self) -> None:
        """Update the progress on screen, and repeat while a task runs or this tab is active.

        An active tab polls even when idle, since other processes may write run files.
        """
        if self._timer:
            self._timer.stop()
        is_busy = self.task_queue.is_busy
        if self._is_active_tab:
            if time.monotonic() - self._last_scan_time > 0.9 * _SCAN_INTERVAL_SECONDS:
                self._last_scan_time = time.monotonic()
                self._scan_run_files()
            if self.results_view.display:
                self.results_view.update_results()
            else:
                self._update_run_menu()
        self.post_message(StatusChanged())
        if is_busy or self._is_active_tab:
            interval = _POLL_INTERVAL_SECONDS if is_busy else _SCAN_INTERVAL_SECONDS
            self._timer = self.set_timer(interval, self._poll_tasks)

    @work(thread=True, group="scan")
    def _scan_run_files(self) -> None:
        """Read each run file that is new, has changed, or is being written by another process."""
        task_paths = [task.path for task in self.tasks if task.path]
        stored_paths = [path.resolve() for path in list_stored_runs()]
        for path in dict.fromkeys([*stored_paths, *task_paths]):
            with suppress(StepawayError, OSError):  # not a run file, or still being created
                task = self._find_run_task(path)
                modification_time = path.stat().st_mtime
                has_same_time = self._modification_times.get(path) == modification_time
                is_unchanged = has_same_time and not has_writer(path)
                if task and (task.is_active or (is_unchanged and task.state != "headless")):
                    continue
                run_info = read_run_info(path)
                self._modification_times[path] = modification_time
                self.app.call_from_thread(self._apply_run_info, run_info)

    def _apply_run_info(self, run_info: RunInfo) -> RunTask:
        """Update the task of this run file, or add one to the list, and return it."""
        if task := self._find_run_task(run_info.path):
            if not self.task_queue.is_saving(task):
                task.apply_run_info(run_info)
        else:
            task = RunTask(run_info.path, None, run_info)
            self.tasks.append(task)
        if not self.results_view.display:
            self._update_run_menu()
        return task

    def _update_run_menu(self) -> None:
        palette = get_palette(self.app.current_theme)
        self._listed_tasks = list(self.tasks)
        lines = render_run_rows(self._listed_tasks, palette)
        self._run_menu.show_options(
            lines
            or [Text("There are no runs yet. Choose a scenario and press enter.", palette.muted)]
        )

    def _update_scenario_menu(self) -> None:
        muted = get_palette(self.app.current_theme).muted
        title_by_path = list_scenarios()
        self._scenario_paths = list(title_by_path)
        lines = [
            Text.assemble(f"{fit_text_to_width(path.stem, 26)} ", (sanitise_line(title), muted))
            for path, title in title_by_path.items()
        ]
        self._scenario_menu.show_options(lines)

    def on_option_list_option_highlighted(self) -> None:
        self._update_description()

    def on_descendant_focus(self) -> None:
        self._update_description()
        self.refresh_bindings()

    def _update_description(self) -> None:
        """Describe the highlighted line of the focused menu."""
        if self._scenario_menu.has_focus and (index := self._scenario_menu.highlighted) is not None:
            try:
                scenario = load_scenario(self._scenario_paths[index])
                description = f"{scenario.title}. {scenario.description}".lstrip(". ")
            except StepawayError as error:
                description = str(error)
            self._description.show_text(description)
        elif self._run_menu.has_focus:
            description = ""
            if task := self._selected_task:
                description = task.error_message or f"{task.title}  {task.path or ''}"
            self._description.show_text(description)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self._run_menu:
            if self._selected_task:
                self._show_task(self._selected_task)
        elif scenario := self._load_selected_scenario():
            self.app.push_screen(self._make_replicates_prompt(scenario))

    def _make_replicates_prompt(self, scenario: Scenario) -> Prompt:
        """Return a prompt for a replicate count, which then queues `scenario`."""

        def queue_scenario(text: str) -> None:
            resized_scenario = override_replicate_count(scenario, parse_count(text))
            self.call_later(self.run_scenario, resized_scenario)
            make_default_run_path(resized_scenario)  # raises now if the run cannot be saved

        cell_count = len(scenario.study.cells)
        hint = (
            f"Replicates for each of its {cell_count:,} cells" if cell_count > 1 else "Replicates"
        )
        initial_value = str(scenario.study.replicate_count)
        return Prompt(f"Queue {scenario.name}", hint, initial_value, queue_scenario)

    def _load_selected_scenario(self) -> Scenario | None:
        """Return the highlighted scenario; if it is invalid, show the error and return None."""
        try:
            return load_scenario(self._scenario_paths[self._scenario_menu.highlighted or 0])
        except StepawayError as error:
            self.app.push_screen(ErrorDialog(error))
            return None

    @property
    def _selected_task(self) -> ListedTask | None:
        """The task whose results are displayed, or else the one highlighted in the focused list."""
        if self.results_view.display:
            return self.results_view.displayed_task
        index = self._run_menu.highlighted or 0
        if self._run_menu.has_focus and index < len(self._listed_tasks):
            return self._listed_tasks[index]
        return None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return {
            "open_in_stepper": self._scenario_menu.has_focus,
            "toggle_pause": not self._scenario_menu.has_focus,
            "cancel_task": not self._scenario_menu.has_focus,
            "move_cursor": not self.results_view.display,
            "open_file": not self.results_view.display,
            "show_lists": self.results_view.display,
        }.get(action, True)

    def action_advance_clicker(self, direction: int) -> None:
        """Handle a presentation clicker's forward (1) or back (-1) key."""
        if self.results_view.display:
            if not self.results_view.handle_clicker(direction):
                self.action_show_lists()
        elif isinstance(menu := self.screen.focused, Menu):
            if direction > 0:
                menu.action_select()
            else:
                self.action_move_cursor(-1)

    def action_move_cursor(self, offset: int) -> None:
        """Move by `offset` rows through the runs and the scenarios, as one circular list."""
        run_count = len(self._listed_tasks)
        if self._run_menu.has_focus and run_count:
            index = (self._run_menu.highlighted or 0) + offset
        elif self._run_menu.has_focus:  # on the line that says that there are no runs
            index = min(offset, 0)
        else:
            index = run_count + (self._scenario_menu.highlighted or 0) + offset
        index %= run_count + len(self._scenario_paths)
        menu = self._run_menu if index < run_count else self._scenario_menu
        menu.highlighted = index if index < run_count else index - run_count
        menu.focus()

    def action_open_in_stepper(self) -> None:
        if scenario := self._load_selected_scenario():
            self.post_message(OpenInStepper(GeneratedSource(Replicate(scenario))))

    def action_toggle_pause(self) -> None:
        if (task := self._selected_task) and self._check_controllable(task):
            if task.is_active:
                self.task_queue.stop_task(task, "paused")
            else:
                self.task_queue.add_task(task)
            self._poll_tasks()

    def action_cancel_task(self) -> None:
        if (task := self._selected_task) and self._check_controllable(task):
            self.task_queue.stop_task(task, "cancelled")
            self._poll_tasks()

    def _check_controllable(self, task: ListedTask) -> bool:
        """Return whether `task` can be paused or cancelled, and notify the user if it cannot."""
        if message := _UNCONTROLLABLE_STATE_MESSAGES.get(task.state):
            self.notify(message)
            return False
        return True

    def action_open_file(self) -> None:
        def open_path(text: str) -> Prompt | None:
            path = Path(os.path.expanduser(text))
            if path.suffix.lower() in (".toml", ""):
                return self._make_replicates_prompt(load_scenario(text))
            self.call_later(self._show_task, self._apply_run_info(read_run_info(path.resolve())))
            return None

        hint = "A scenario file (.toml), or a run file"
        self.app.push_screen(Prompt("Open", hint, "", open_path))

    def action_show_lists(self) -> None:
        displayed_task = self.results_view.displayed_task
        self._browser.display = True
        self.results_view.display = False
        self.activate_tab()
        if displayed_task in self._listed_tasks:
            self._run_menu.highlighted = self._listed_tasks.index(displayed_task)
