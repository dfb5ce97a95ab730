"""The widget that shows one frame of a trace in panels. The Step tab and lessons both embed it."""

import sys
from dataclasses import replace

from rich.text import Text
from textual import getters
from textual.app import ComposeResult
from textual.reactive import var
from textual.widget import Widget

from stepaway.reports.colours import Palette
from stepaway.reports.narration.narrator import Narrator
from stepaway.reports.numbers import describe_method
from stepaway.teaching.themes import make_themed_names
from stepaway.tui.painting import PaintBatchingApp
from stepaway.tui.palette import get_palette
from stepaway.tui.stepper.candidate_panel import CandidatePanel
from stepaway.tui.stepper.data_view import DataView
from stepaway.tui.stepper.history import FrameSelected, HistoryStrip, StepLog
from stepaway.tui.stepper.model_panel import ModelPanel
from stepaway.tui.stepper.plots import ErrorPlot, PathPlot, SlopePlots
from stepaway.tui.stepper.text_fitting import GrowingParagraph, SentenceParagraph
from stepaway.tui.stepper.verdict import VerdictPanel
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.box import Column

END_INDEX = sys.maxsize  # a frame index that always selects the last frame
_LARGE_MODEL_COLUMN_COUNT = 20  # above this, the model panel takes the slope plots' space
_INPUT_REACTIVES = (
    "narrator",
    "requested_index",
    "marked_terms",
    "response_name",
    "badge",
    "comparison_label",
    "notice",
    "filter_text",
    "data_page",
)


class TraceView(Column):
    """Shows frame `requested_index` of the trace in `narrator`.

    Setting any of `_INPUT_REACTIVES` updates `displayed_state` and `panel_state`, to which the
    child widgets are bound.
    """

    narrator: var[Narrator | None] = var(None, init=False)
    requested_index = var(0, init=False)  # may exceed the frames computed so far
    marked_terms: var[frozenset[int] | None] = var(None, init=False)  # None if marking is off
    response_name = var("", init=False)  # "" unless the response has a meaningful name
    badge = var("", init=False)  # highlighted in the status line
    comparison_label = var("", init=False)  # if not empty, it replaces the method's description
    notice = var("", init=False)  # explains why the requested frame is not available
    filter_text = var("", init=False)  # filters the candidate panel
    data_page = var("", init=False)  # a page of `data_view`, or "" to display the panels

    # The latest state that had frames. It stays on screen while the next trace is computed.
    displayed_state: var[StepViewState | None] = var(None, init=False)
    # Follows `displayed_state`, except while a data page hides the panels.
    panel_state: var[StepViewState | None] = var(None, init=False)
    has_no_frames = var(False, init=False, toggle_class="empty")

    app = getters.app(PaintBatchingApp)

    def __init__(self, has_all_panels: bool = True) -> None:
        """Without `has_all_panels`, omit the widgets that half of a comparison never displays."""
        super().__init__(classes="" if has_all_panels else "paired")
        self._has_all_panels = has_all_panels
        self.candidate_panel = CandidatePanel()
        self.model_panel = ModelPanel()
        self.data_view = DataView()
        self.error_plot = ErrorPlot()
        self._slope_plots = SlopePlots()
        self._status_line = GrowingParagraph(classes="status")
        self._narration = SentenceParagraph(classes="story")
        self._side_column = Column(classes="side")
        self._panels = Column(classes="panels")
        self._panels.display = False

    def compose(self) -> ComposeResult:
        yield self._status_line
        yield self._narration
        with self._panels:
            with self._side_column:
                yield VerdictPanel().data_bind(view_state=TraceView.panel_state)
                yield self.candidate_panel.data_bind(
                    view_state=TraceView.panel_state, filter_text=TraceView.filter_text
                )
                yield PathPlot().data_bind(view_state=TraceView.panel_state)
            yield self.model_panel.data_bind(view_state=TraceView.panel_state)
            if self._has_all_panels:
                yield self._slope_plots.data_bind(view_state=TraceView.panel_state)
            yield self.error_plot.data_bind(view_state=TraceView.panel_state)
            if self._has_all_panels:
                yield StepLog().data_bind(view_state=TraceView.panel_state)
        if self._has_all_panels:
            yield self.data_view.data_bind(
                view_state=TraceView.displayed_state, page=TraceView.data_page
            )
        yield HistoryStrip().data_bind(view_state=TraceView.displayed_state)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._update_panels())
        for name in _INPUT_REACTIVES:
            self.watch(self, name, self._update_panels, init=name == "narrator")

    @property
    def view_state(self) -> StepViewState | None:
        """The state at the computed frame nearest to `requested_index`, or None if none exists."""
        if self.narrator is None or not self.narrator.trace.frames:
            return None
        trace = self.narrator.trace
        frame_index = min(self.requested_index, len(trace.frames) - 1)
        is_placeholder = (
            frame_index < self.requested_index
            and trace.stop_reason is None
            and not trace.reference_trace
        )
        return StepViewState(
            self.narrator, frame_index, self.marked_terms, self.response_name, is_placeholder
        )

    @property
    def focus_target(self) -> Widget:
        """The child that should receive the arrow keys."""
        if self.data_page:
            return self.data_view
        shows_candidates = (
            self.candidate_panel.display
            and self._side_column.display
            and self._side_column.classes == {"side"}
        )
        if shows_candidates and not self.model_panel.is_marking:
            return self.candidate_panel
        return self.model_panel

    def reset_trace(self, frame_index: int = 0, allows_marking: bool = False) -> None:
        """Discard the trace, and request `frame_index` of the next one."""
        self.notice = ""
        self.narrator = None
        self.requested_index = frame_index
        self.marked_terms = frozenset() if allows_marking else None

    def set_paired(self, is_paired: bool) -> None:
        """Use the layout for half of the Step tab if `is_paired`, and for all of it otherwise."""
        self.update_classes({"single": not is_paired, "paired": is_paired}, update=False)
        affected_nodes = (
            self._status_line,
            self._narration,
            self._panels,
            *self._panels.children,
            *self._side_column.children,
        )
        self.app.stylesheet.update_nodes(affected_nodes, animate=True)

    def go_to_frame(self, frame_index: int) -> None:
        """Request the frame at `frame_index`, or frame 0 if it is negative."""
        self.requested_index = max(frame_index, 0)

    def step_frames(self, offset: int) -> None:
        """Move by `offset` frames. Forward moves accumulate while the trace is incomplete."""
        view_state = self.view_state
        if view_state and (offset < 0 or view_state.trace.stop_reason is not None):
            self.go_to_frame(view_state.frame_index + offset)
        else:
            self.go_to_frame(self.requested_index + offset)

    def on_frame_selected(self, message: FrameSelected) -> None:
        if not (self.view_state and self.view_state.trace.reference_trace):
            self.go_to_frame(message.frame_index)

    def apply_name_theme(self, narrator: Narrator, theme: str, replicate_index: int) -> None:
        """Show the trace of `narrator`, with the terms and the response named from `theme`."""
        names, self.response_name = make_themed_names(
            theme, narrator.trace.dataset, replicate_index
        )
        self.narrator = replace(narrator, term_names=names, response_alias=self.response_name)

    def toggle_term_mark(self) -> None:
        """Mark or unmark the term under the cursor as believed true, and move the cursor down."""
        if self.model_panel.is_marking and (term := self.model_panel.cursor_term) is not None:
            self.marked_terms = (self.marked_terms or frozenset()) ^ {term}
            self.model_panel.action_move_rows(1)

    def reveal_truth(self) -> None:
        """Stop hiding the truth, and go to the last frame."""
        if self.narrator:
            self.narrator = replace(self.narrator, hides_truth=False)
            self.go_to_frame(END_INDEX)

    def _update_panels(self) -> None:
        view_state = self.view_state
        palette = get_palette(self.app.current_theme)
        if view_state is None and not self.notice:
            return
        self.app.defer_paint()
        shows_data = bool(view_state and self.data_page)
        self.has_no_frames = view_state is None
        self._panels.display = not (self.has_no_frames or shows_data)
        self.data_view.display = shows_data
        self._narration.display = not shows_data
        if view_state is None:
            self._status_line.show_text("")
            self._narration.show_text(self.notice)
            return
        self._status_line.show_text(self._render_status(view_state, palette))
        self._update_layout(view_state)
        self._narration.show_text(view_state.render_narration(palette))
        self.displayed_state = view_state
        if not self.data_page:
            self.panel_state = view_state

    def _render_status(self, view_state: StepViewState, palette: Palette) -> Text:
        """Return the status line: the step, any notice or badge, and the method."""
        status = Text()
        status.append(f" {_format_step_label(view_state)} ", "bold reverse")
        is_frame_pending = self.requested_index > view_state.frame_index
        badge = self.notice if self.notice and is_frame_pending else self.badge
        if badge:
            status.append(f" {badge}", f"bold {palette.accent}")
        if self.comparison_label:
            return status.append(f" {self.comparison_label}", f"bold {palette.accent}")
        trace = view_state.trace
        method_label = "manual mode" if trace.reference_trace else describe_method(trace.method)
        return status.append(f" {method_label}", palette.muted)

    def _update_layout(self, view_state: StepViewState) -> None:
        """Set the CSS classes that choose and size the panels.

        Each class goes on the smallest widget possible, since Textual restyles all descendants.
        """
        had_candidate_focus = self.candidate_panel.has_focus
        selects_terms = view_state.trace.method.kind.selects_terms
        shows_verdict = VerdictPanel.is_applicable(view_state) and not self.filter_text
        if self.has_class("named") != bool(self.response_name):
            self.set_class(bool(self.response_name), "named", update=False)
            self.app.stylesheet.update_nodes([self._panels], animate=True)
        self._side_column.update_classes({"shrinks": not selects_terms, "judged": shows_verdict})
        initial_state = view_state.trace.frames[0].state
        column_count = max(len(view_state.state.column_indices), len(initial_state.column_indices))
        for panel in (self.model_panel, self._slope_plots):
            panel.set_class(column_count > _LARGE_MODEL_COLUMN_COUNT, "large")
        if had_candidate_focus and (shows_verdict or not selects_terms):
            # The candidate panel may now be hidden, and keys must still reach the tab.
            self.screen.set_focus(self.model_panel)


def _format_step_label(view_state: StepViewState) -> str:
    """Return the frame's heading, such as "Step 2 of 10", "Your move 3" or "Verdict"."""
    trace = view_state.trace
    heading = view_state.narrator.get_frame_heading(view_state.frame_index)
    if view_state.is_manual:
        return f"Your move {view_state.frame_index + 1}"
    if heading == "Check":
        return f"Check after step {trace.count_steps_through(view_state.frame_index)}"
    if heading.startswith("Step") and trace.stop_reason:
        return f"{heading} of {trace.count_steps_through(len(trace.frames))}"
    return heading
