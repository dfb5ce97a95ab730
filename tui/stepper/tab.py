"""The Step tab, which holds the data source and routes keys and messages to its modes."""

from collections.abc import Sequence
from contextlib import suppress
from inspect import isawaitable
from typing import ClassVar

from textual.actions import parse
from textual.app import ComposeResult
from textual.binding import BindingType

from stepaway.engine.errors import StepawayError
from stepaway.teaching.replicate_rank import describe_replicate_rank
from stepaway.tui.background import TaskQueue
from stepaway.tui.data_sources import DataSource, GeneratedSource
from stepaway.tui.stepper.history import FrameSelected
from stepaway.tui.stepper.keys import DATA_HELP_BY_SOURCE, SCREEN_HELP, STEP_BINDINGS
from stepaway.tui.stepper.live_trace_view import LiveTraceView, TraceViewChanged
from stepaway.tui.stepper.modes.base import Mode
from stepaway.tui.stepper.modes.blind import BlindMode
from stepaway.tui.stepper.modes.comparison import ComparisonMode
from stepaway.tui.stepper.modes.data import DataMode
from stepaway.tui.stepper.modes.grid import GridMode
from stepaway.tui.stepper.modes.manual import ManualMode
from stepaway.tui.stepper.modes.source import SourceMode
from stepaway.tui.stepper.modes.stepping import SteppingMode
from stepaway.tui.stepper.replicate_grid import ReplicateSelected
from stepaway.tui.stepper.text_fitting import GrowingParagraph
from stepaway.tui.stepper.trace_view import END_INDEX
from stepaway.tui.tab import StatusChanged, Tab
from stepaway.tui.widgets.box import Row


class StepTab(Tab):
    """Shows one data source step by step. It is the `ModeHost` of the classes in `modes`."""

    BINDINGS: ClassVar[list[BindingType]] = STEP_BINDINGS

    def __init__(self, data_source: DataSource, task_queue: TaskQueue) -> None:
        super().__init__(id="step")
        self.data_source = data_source
        self.note = ""  # shown below the views each time that the main view's trace changes
        self.trace_view = LiveTraceView()
        self.trace_view.add_class("single")
        self._displayed_source = data_source  # lags `data_source` until the main view changes
        self._trace_container = Row(self.trace_view, id="boards")
        self._note_view = GrowingParagraph(classes="aside")

        self.stepping_mode = SteppingMode(self)
        self.data_mode = DataMode(self)
        self.manual_mode = ManualMode(self, self.stepping_mode)
        self.blind_mode = BlindMode(self, self.stepping_mode)
        self.comparison_mode = ComparisonMode(self, self.stepping_mode)
        self.grid_mode = GridMode(
            self, self.stepping_mode, self.comparison_mode, self._trace_container, task_queue
        )
        self.source_mode = SourceMode(
            self, self.stepping_mode, self.manual_mode, self.blind_mode, self.comparison_mode
        )
        self._all_modes: tuple[Mode, ...] = (  # in order of precedence for hints
            self.grid_mode,
            self.manual_mode,
            self.blind_mode,
            self.comparison_mode,
            self.data_mode,
            self.source_mode,
            self.stepping_mode,
        )

    def compose(self) -> ComposeResult:
        yield self._trace_container
        yield self.grid_mode.page
        yield self._note_view

    def on_mount(self) -> None:
        self.watch(self.trace_view, "has_no_frames", self.restore_focus, init=False)
        self.open_source(self.data_source)

    @property
    def help_blocks(self) -> Sequence[str]:
        return DATA_HELP_BY_SOURCE[type(self.data_source)], SCREEN_HELP

    @property
    def status_items(self) -> Sequence[str]:
        return self._displayed_source.status_items

    @property
    def trace_views(self) -> list[LiveTraceView]:
        """The main view, followed by the reference view during a comparison."""
        if self.comparison_mode.is_active:
            return [self.trace_view, self.comparison_mode.reference_view]
        return [self.trace_view]

    async def prebuild_widgets(self) -> None:
        await self.comparison_mode.mount_view()

    def activate_tab(self) -> None:
        # With no frames there is no panel to focus, but the tab must still receive keys.
        self.can_focus = self.trace_view.has_no_frames
        if grid_view := self.grid_mode.displayed_view:
            grid_view.focus()
        elif self.can_focus:
            self.focus()
        else:
            self.trace_view.focus_target.focus()

    def deactivate_tab(self) -> None:
        self.stepping_mode.pause_playback()
        self.grid_mode.hide_grid()

    def restore_focus(self) -> None:
        """Update the enabled keys and the focused widget after a change of mode or view."""
        self.refresh_bindings()
        if self.display:
            self.activate_tab()

    def show_note(self, text: str) -> None:
        """Show `text` below the views, without storing it in `note`. "" hides the line."""
        self._note_view.display = bool(text)
        self._note_view.show_text(text)

    def end_comparison(self) -> None:
        """Leave comparison mode."""
        self.comparison_mode.end_comparison()

    def open_source(
        self, data_source: DataSource, at_end: bool = False, blind: bool = False, note: str = ""
    ) -> None:
        """Trace `data_source`, and show its first frame, or its verdict if `at_end`.

        `blind` hides the truth and implies `at_end`. `note` replaces the scenario's notes.
        """
        changes_type = type(data_source) is not type(self.data_source)
        if self.comparison_mode.is_active and (blind or changes_type):
            self.end_comparison()
        self.data_source = data_source
        self.blind_mode.is_active = blind
        self.note = note
        if isinstance(data_source, GeneratedSource):
            self.source_mode.last_generated_source = data_source
            self.note = note or " ".join(data_source.replicate.scenario.notes)
        if blind:
            self.trace_view.filter_text = ""
        self.grid_mode.hide_grid()
        frame_index = END_INDEX if at_end or blind else 0
        self.trace_view.open_source(
            data_source, frame_index, self.blind_mode.theme if blind else ""
        )
        self.comparison_mode.sync_data_source()
        self.refresh_bindings()

    def on_trace_view_changed(self, message: TraceViewChanged) -> None:
        """Update the top bar and the note in the same paint as the main view."""
        self.comparison_mode.sync_error_axes()
        if message.trace_view is self.trace_view:
            self._displayed_source = self.data_source
            self.show_note(self._format_note())
            self.post_message(StatusChanged())
            self.restore_focus()

    def _format_note(self) -> str:
        """Return `note`, preceded by the replicate's rank if it was opened from a batch."""
        source = self.data_source
        if self.blind_mode.is_active or not (
            isinstance(source, GeneratedSource) and source.batch_results
        ):
            return self.note
        view_state = self.trace_view.view_state
        if view_state and view_state.trace.stop_reason:
            with suppress(StepawayError):  # the run file may have been deleted
                rank = describe_replicate_rank(
                    view_state.trace,
                    source.batch_results,
                    source.replicate.cell_index,
                    source.replicate.method_index,
                )
                return f"{rank} {self.note}"
        return self.note or " "  # the space reserves the line for the rank

    def on_frame_selected(self, message: FrameSelected) -> None:
        if not self.manual_mode.is_active:
            self.stepping_mode.action_go_to_frame(message.frame_index)

    def on_replicate_selected(self, message: ReplicateSelected) -> None:
        self.grid_mode.open_replicate(message.replicate_index)

    def get_hint(self) -> str:
        return next(hint for mode in self._all_modes if (hint := mode.get_hint()))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "cancel_activity":
            return any(mode.can_cancel for mode in self._all_modes)
        if action == "run_in_mode":
            _, action, _ = parse(str(parameters[0]))
        return all(mode.allows_action(action) for mode in self._all_modes)

    async def action_run_in_mode(self, action: str) -> None:
        """Run `action`, such as "step_frames(1)", on the mode that defines it."""
        _, name, arguments = parse(action)
        method_name = f"action_{name}"
        (mode,) = (mode for mode in self._all_modes if hasattr(mode, method_name))
        result = getattr(mode, method_name)(*arguments)
        if isawaitable(result):
            await result

    def action_advance_clicker(self, direction: int) -> None:
        """Offer a presentation clicker's key to the modes, until one handles it."""
        for mode in (
            self.grid_mode,
            self.data_mode,
            self.blind_mode,
            self.manual_mode,
            self.source_mode,
            self.stepping_mode,
        ):
            if mode.handle_clicker(direction):
                return

    def action_cancel_activity(self) -> None:
        """Pass Escape to the first mode that has something to close or stop."""
        for mode in (
            self.grid_mode,
            self.stepping_mode,
            self.data_mode,
            self.manual_mode,
            self.comparison_mode,
        ):
            if mode.can_cancel:
                mode.cancel_activity()
                break
        self.restore_focus()
