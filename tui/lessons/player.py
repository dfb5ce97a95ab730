"""Play one lesson, page by page, with a live stepper or a live batch beside its text."""

from dataclasses import dataclass
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.message import Message
from textual.timer import Timer
from textual.widgets import Static
from textual.worker import get_current_worker

from stepaway.api.selection import Replicate
from stepaway.engine.errors import StepawayError
from stepaway.engine.threads import run_until_cancelled
from stepaway.engine.trace.frames import Trace
from stepaway.reports.charts.batch import BATCH_CHARTS, build_batch_chart
from stepaway.reports.document import Report
from stepaway.reports.numbers import format_count
from stepaway.teaching.handout import HANDOUT_SUFFIXES, build_handout
from stepaway.teaching.lessons import DATA_VIEWS, Lesson, Page
from stepaway.teaching.pages import PageEvaluator, compute_page_traces, get_page_theme
from stepaway.teaching.progress_file import edit_progress, load_progress
from stepaway.tui.background import TaskQueue
from stepaway.tui.data_sources import GeneratedSource
from stepaway.tui.in_memory_batches import InMemoryBatchCache
from stepaway.tui.lessons.prose import render_page_text
from stepaway.tui.palette import get_palette
from stepaway.tui.stepper.replicate_grid import ReplicateGridView, ReplicateSelected
from stepaway.tui.stepper.trace_view import END_INDEX, TraceView
from stepaway.tui.tab import Hint, OpenInStepper, StatusChanged, make_binding, make_clicker_bindings
from stepaway.tui.widgets.box import Column
from stepaway.tui.widgets.chart import ChartView
from stepaway.tui.widgets.dialogs import ErrorDialog
from stepaway.tui.widgets.export import make_export_prompt
from stepaway.tui.widgets.lines import Paragraph, ReportView

_MAX_CLICKS_PER_PAGE = 12  # after this many steps, a clicker jumps to the verdict
_POLL_INTERVAL_SECONDS = 0.25  # between updates while the page's batch runs
_PARTIAL_TRACE_VIEWS = ("errors", "model")  # values of `show`, and CSS classes that hide panels


@dataclass
class PageTraced(Message):
    """The result of `compute_page_traces` for `page`."""

    page: Page
    traces: dict[tuple[int, int], Trace]


class LessonFinished(Message):
    """Posted when the user goes past the last page."""


class LessonPlayer(Column, can_focus=True):
    """Shows the current page's text and its exhibit: a trace, replicate grid, chart or table."""

    BINDINGS: ClassVar[list[BindingType]] = [
        make_binding("1", "predict_choice(0)", "predict", "Make your prediction", "number"),
        *(
            make_binding(
                str(index + 1), f"predict_choice({index})", "predict", "Make your prediction"
            )
            for index in range(1, 6)
        ),
        make_binding("enter", "change_page(1)", "next", "Go to the next page", "enter"),
        *make_clicker_bindings("Go on: to the answer, the next step or the next page"),
        make_binding("backspace", "change_page(-1)", "back", "Go back a page", "bksp"),
        make_binding(
            "right", "step_trace(1)", "step", "Take a step in the stepper on this page", "←→"
        ),
        make_binding("left", "step_trace(-1)", "back", "Go back a step"),
        make_binding("end,v", f"step_trace({END_INDEX})", "verdict", "Jump to the verdict"),
        make_binding(
            "s", "open_in_stepper", "open in Step", "Open these settings in the Step tab", True
        ),
        make_binding("x", "export_handout", "handout", "Export this lesson as a handout"),
    ]

    def __init__(self, task_queue: TaskQueue) -> None:
        super().__init__()
        self.lesson: Lesson | None = None
        self.page_index = 0
        self.batch_cache = InMemoryBatchCache(task_queue)
        self._predictions: dict[int, int | None] = {}  # choice index by page index; None if skipped
        self._traces: dict[tuple[int, int], Trace] = {}
        self._timer: Timer | None = None
        self._text_view = Static()
        self._footnote_view = Paragraph(classes="aside")
        self.trace_view = TraceView()
        self._chart_view = ChartView()
        self._table_view = ReportView()
        self.grid_view = ReplicateGridView()
        self._click_count = 0  # net steps taken with a clicker on this page

    def compose(self) -> ComposeResult:
        yield VerticalScroll(self._text_view, id="prose")
        yield Column(
            self.trace_view,
            self.grid_view,
            self._chart_view,
            self._table_view,
            self._footnote_view,
            id="exhibit",
        )

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.update_page())

    def on_resize(self) -> None:
        self.call_after_refresh(self.update_page)  # once the screen's -wide class is up to date

    @property
    def page(self) -> Page:
        assert self.lesson is not None
        return self.lesson.pages[self.page_index]

    @property
    def is_question_open(self) -> bool:
        """Whether the page has a question that has been neither answered nor skipped."""
        return bool(self.lesson and self.page.question) and self.page_index not in self._predictions

    @property
    def page_evaluator(self) -> PageEvaluator:
        """An evaluator of the current page, on the results and traces computed so far."""
        batch = self.batch_cache.get_batch(self.page.scenario)
        return PageEvaluator(self.page, batch.job.latest_run.results, self._traces)

    def start_lesson(self, lesson: Lesson) -> None:
        """Open `lesson` at the page where the user left it."""
        self.lesson = lesson
        self._predictions = {}
        page_index = load_progress().get_lesson_progress(lesson.key).page
        self._open_page(page_index if page_index < len(lesson.pages) else 0)

    def _open_page(self, page_index: int) -> None:
        assert self.lesson is not None
        self.page_index = page_index
        self._traces = {}
        self._click_count = 0
        self.trace_view.reset_trace()
        with edit_progress() as progress:
            progress.get_lesson_progress(self.lesson.key).page = page_index
        # Start the batches of this page and the next, and any later one that is slow to start.
        self.batch_cache.request_batches(
            [
                page.scenario
                for offset, page in enumerate(self.lesson.pages[page_index:])
                if page.needs_batch and (offset < 2 or page.scenario.study.needs_processes)
            ]
        )
        self._trace_page(self.page)
        self.post_message(StatusChanged())
        self._update_layout()

    @work(thread=True, exclusive=True)
    def _trace_page(self, page: Page) -> None:
        worker = get_current_worker()
        try:
            with run_until_cancelled(lambda: worker.is_cancelled):
                self.post_message(PageTraced(page, compute_page_traces(page)))
        except StepawayError as error:
            self.app.call_from_thread(self.app.push_screen, ErrorDialog(error))

    def on_page_traced(self, message: PageTraced) -> None:
        if message.page is self.page:
            self._traces = message.traces
            self._update_layout()

    def _update_layout(self) -> None:
        """Display and focus the page's exhibit, without anything that answers an open question."""
        page = self.page
        exhibit = page.settings.show
        trace_view = self.trace_view
        evaluator = self.page_evaluator
        is_question_open = self.is_question_open
        narrator = evaluator.make_narrator(is_question_open) if page.shows_trace else None
        trace_view.display = narrator is not None
        for class_name in _PARTIAL_TRACE_VIEWS:
            trace_view.set_class(exhibit == class_name, class_name)
        has_table = exhibit == "table" or bool(page.settings.rows)
        self._chart_view.display = exhibit in BATCH_CHARTS and not is_question_open
        self._table_view.display = has_table and not is_question_open
        self.grid_view.display = exhibit == "wall" and not is_question_open
        batch_views = [
            view for view in (self.grid_view, self._chart_view, self._table_view) if view.display
        ]
        self.set_class(not (page.shows_trace or batch_views), "text-only")
        self.grid_view.set_playing(False)
        if self.grid_view.display:
            batch = self.batch_cache.get_batch(page.scenario)
            self.grid_view.start_playback(
                lambda: batch.job.latest_run.results, page.scope.cell_index, page.scope.method_index
            )
        if narrator:
            trace_view.reset_trace(evaluator.find_frame_index(is_question_open))
            trace_view.data_page = exhibit if exhibit in DATA_VIEWS else ""
            trace_view.response_name = narrator.response_alias
            trace_view.narrator = narrator
            column_index = evaluator.column_index if trace_view.data_page else None
            trace_view.data_view.select_column(column_index)
            is_partial = exhibit in _PARTIAL_TRACE_VIEWS
            (trace_view.model_panel if is_partial else trace_view.focus_target).focus()
        else:
            next((view for view in batch_views if view.can_focus), self).focus()
        self.refresh_bindings()
        self.update_page()

    def update_page(self) -> None:
        """Redraw the page from the latest results, and repeat while its batch is active."""
        if self._timer:
            self._timer.stop()
        if self.lesson is None:
            return
        page = self.page
        is_batch_active = self.batch_cache.get_batch(page.scenario).is_active
        evaluator = self.page_evaluator
        text = render_page_text(
            evaluator,
            self.is_question_open,
            self._predictions.get(self.page_index),
            get_palette(self.app.current_theme),
            is_wide=self.screen.has_class("-wide"),
        )
        if text != self._text_view.content:
            self._text_view.update(text)
        if self._chart_view.display:
            self._chart_view.show_chart(
                build_batch_chart(page.settings.show, evaluator.results, evaluator.chart_view)
            )
        if self._table_view.display:
            self._table_view.show_report(Report("", evaluator.build_tables()))
        self._update_footnote(evaluator)
        if not (is_batch_active and page.needs_batch):  # the correct choice can no longer change
            self._record_prediction(evaluator)
        if is_batch_active:
            self._timer = self.set_timer(_POLL_INTERVAL_SECONDS, self.update_page)

    def _update_footnote(self, evaluator: PageEvaluator) -> None:
        """Display the footnote, on two lines if it is wider than the exhibit."""
        footnote = self._format_footnote(evaluator)
        self._footnote_view.styles.height = (
            2 if len(footnote) > self._footnote_view.size.width else 1
        )
        self._footnote_view.show_text(footnote)

    def _format_footnote(self, evaluator: PageEvaluator) -> str:
        """Return the line below the exhibit: the source of its numbers, or the batch's error."""
        page = self.page
        results = evaluator.results
        batch = self.batch_cache.get_batch(page.scenario)
        if batch.error_message:
            return batch.error_message
        if page.shows_trace and evaluator.trace is None:
            return "Working…"
        if page.shows_trace:
            view_state = None if self.is_question_open else self.trace_view.view_state
            return evaluator.describe_provenance(view_state.frame_index if view_state else None)
        if self.is_question_open or not page.needs_batch or page.settings.show == "wall":
            return evaluator.describe_provenance()
        count_text = format_count(min(results.completed_counts), "replicate")
        if len(results.cells) > 1:
            count_text += " of each setting"
        if batch.job.progress.is_compiling:
            return f"The engine is compiling, so these results use only {count_text}."
        suffix = "" if results.is_complete else " so far"
        return f"These results were computed from {count_text}{suffix}."

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.lesson is None:
            return False
        if action == "predict_choice":
            return self.is_question_open and parameters[0] in range(len(self.page.choices))
        if action == "step_trace":
            return self.page.shows_trace and not self.is_question_open
        if action == "open_in_stepper":
            return not self.is_question_open and (
                self.page.settings.show != "text" or self.page is self.lesson.pages[-1]
            )
        if action == "change_page" and parameters == (1,):
            return not self.is_question_open
        return True

    def get_hint(self) -> str:
        """Return the footer text to show after a key that has no active binding."""
        if self.is_question_open:
            return f"Predict first: press a number from 1 to {len(self.page.choices)}."
        step_hint = "→ takes a step; " if self.page.shows_trace else ""
        return f"{step_hint}enter turns the page, and backspace turns back."

    def action_predict_choice(self, choice_index: int | None) -> None:
        """Answer the open question, or skip it if `choice_index` is None."""
        self._predictions[self.page_index] = choice_index
        self._update_layout()

    def _record_prediction(self, evaluator: PageEvaluator) -> None:
        """Save whether this page's prediction is correct. Only the first attempt is kept."""
        choice_index = self._predictions.get(self.page_index)
        correct_index = evaluator.find_correct_choice()
        if self.lesson and choice_index is not None and correct_index is not None:
            with edit_progress() as progress:
                scores = progress.get_lesson_progress(self.lesson.key).predictions
                scores.setdefault(self.page.prediction_key, choice_index == correct_index)

    def action_advance_clicker(self, direction: int) -> None:
        """Handle a presentation clicker's forward (1) or back (-1) key.

        Forward does the first that applies: skip the question, complete the replicate grid, take a
        step, go to the next page. Back undoes the clicker's steps, and then goes back a page.
        """
        is_forward = direction > 0
        if is_forward and self.is_question_open:
            self.action_predict_choice(None)
        elif is_forward and self.grid_view.display and not self.grid_view.is_complete:
            self.grid_view.action_add_all_rows()
        elif self._can_clicker_step(is_forward):
            self._click_count += direction
            jumps_to_end = is_forward and self._click_count > _MAX_CLICKS_PER_PAGE
            self.action_step_trace(END_INDEX if jumps_to_end else direction)
        else:
            self.action_change_page(direction)

    def _can_clicker_step(self, is_forward: bool) -> bool:
        view_state = self.trace_view.view_state if self.trace_view.display else None
        if view_state is None or self.is_question_open or self.page.settings.show in DATA_VIEWS:
            return False
        return not view_state.is_at_end if is_forward else self._click_count > 0

    def on_replicate_selected(self, message: ReplicateSelected) -> None:
        self.action_open_in_stepper(message.replicate_index)

    def action_change_page(self, offset: int) -> None:
        assert self.lesson is not None
        self._record_prediction(self.page_evaluator)
        page_index = self.page_index + offset
        if page_index == len(self.lesson.pages):
            with edit_progress() as progress:
                lesson_progress = progress.get_lesson_progress(self.lesson.key)
                lesson_progress.page = 0
                lesson_progress.finished = True
            self.post_message(LessonFinished())
        elif page_index >= 0:
            self._open_page(page_index)

    def action_step_trace(self, offset: int) -> None:
        """Move the trace by `offset` steps, or to its verdict if `offset` is `END_INDEX`."""
        if offset == 1 and self.trace_view.view_state and self.trace_view.view_state.is_at_end:
            self.post_message(Hint("That was the last step. Press enter for the next page."))
        if offset == END_INDEX:
            self.trace_view.go_to_frame(END_INDEX)
        else:
            self.trace_view.step_frames(offset)
        self._update_footnote(self.page_evaluator)

    def action_open_in_stepper(self, replicate_index: int | None = None) -> None:
        """Open the page's replicate at its start, or else `replicate_index` at its verdict."""
        page = self.page
        starts_at_end = replicate_index is not None
        index = page.settings.replicate if replicate_index is None else replicate_index
        replicate = Replicate(page.scenario, index, page.scope.cell_index, page.scope.method_index)
        note = "[ goes back to the lesson."
        source = GeneratedSource(replicate, theme=get_page_theme(page))
        self.post_message(OpenInStepper(source, starts_at_end, note))

    def action_export_handout(self) -> None:
        lesson = self.lesson
        assert lesson is not None
        stop_event = self.batch_cache.task_queue.shutdown_event
        writers = dict.fromkeys(
            HANDOUT_SUFFIXES,
            lambda path: build_handout(lesson, stop_event=stop_event).write_files(path),
        )
        self.app.push_screen(
            make_export_prompt(self.app, "Export a handout", f"{lesson.name}.md", writers)
        )
