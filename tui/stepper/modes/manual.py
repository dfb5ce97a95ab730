"""Manual mode, in which the user adds and removes terms instead of the search."""

from dataclasses import replace

from stepaway.engine.trace.frames import Trace
from stepaway.engine.trace.manual import ManualSelection
from stepaway.tui.stepper.modes.base import Mode, ModeHost
from stepaway.tui.stepper.modes.stepping import SteppingMode
from stepaway.tui.stepper.trace_view import END_INDEX
from stepaway.tui.tab import Hint

_MOVE_ACTIONS = ("toggle_term", "focus_candidates", "focus_model", "finish_selection")
_DISABLED_WHILE_ACTIVE = (
    "step_frames",
    "go_to_frame",
    "pick_frame",
    "toggle_playback",
    "change_speed",
    "toggle_mark",
    "reveal_truth",
    "run_batch",
    "toggle_grid",
    "toggle_comparison",
    "change_nuisance_count",
)


class ManualMode(Mode):
    """Replaces the search's trace in the main view with a trace of the user's moves."""

    _selection: ManualSelection  # set on entering the mode

    def __init__(self, host: ModeHost, stepping: SteppingMode) -> None:
        super().__init__(host)
        self._stepping = stepping

    @property
    def is_active(self) -> bool:
        """Whether the main view shows a manual trace. Opening a data source ends the mode."""
        narrator = self._trace_view.narrator
        return bool(narrator and narrator.trace.reference_trace)

    @property
    def accepts_moves(self) -> bool:
        """Whether the mode is active and the user has not finished the selection."""
        return self.is_active and self._selection.trace.stop_reason is None

    def allows_action(self, action: str) -> bool:
        if action in _MOVE_ACTIONS:
            return self.accepts_moves
        if action == "undo_move":
            return self.is_active
        return not (self.is_active and action in _DISABLED_WHILE_ACTIVE)

    def get_hint(self) -> str:
        if self.accepts_moves:
            return "enter adds or removes, u undoes, v finishes, and esc leaves manual mode."
        return "u lets you change your model, and esc leaves manual mode." if self.is_active else ""

    def handle_clicker(self, direction: int) -> bool:
        if not self.is_active or (direction > 0 and self._stepping.is_at_end):
            return False
        if direction > 0:
            self.action_toggle_term()
        else:
            self.action_undo_move()
        return True

    @property
    def can_cancel(self) -> bool:
        return self.is_active

    def cancel_activity(self) -> None:
        self.action_toggle_manual_mode()

    def action_toggle_manual_mode(self) -> None:
        self._stepping.pause_playback()
        if self.is_active:
            self._exit_mode()
        else:
            self._enter_mode()
        self._host.restore_focus()

    def action_focus_candidates(self) -> None:
        self._trace_view.candidate_panel.focus()

    def action_focus_model(self) -> None:
        self._trace_view.model_panel.focus()

    def action_toggle_term(self) -> None:
        """Add or remove the term under the cursor, or show why that is not possible."""
        view = self._trace_view
        panel = view.model_panel if view.model_panel.has_focus else view.candidate_panel
        term = panel.cursor_term
        if view.narrator is None or term is None:
            return
        if refusal_reason := self._selection.toggle_term(term):
            self._show_hint(f"{view.narrator.term_names[term]} cannot move: {refusal_reason}.")
        view.candidate_panel.cursor_index = 0
        view.filter_text = ""
        self._show_trace(self._selection.trace)

    def action_undo_move(self) -> None:
        if not self._selection.undo_move():
            self._show_hint("There is no move to undo. Press esc to leave manual mode.")
        self._show_trace(self._selection.trace)
        self._host.restore_focus()

    def action_finish_selection(self) -> None:
        """Show the verdict on the user's model, and reveal the truth if it is hidden."""
        self._selection.finish_selection()
        self._show_trace(self._selection.trace)
        self._trace_view.reveal_truth()
        self._host.restore_focus()

    def _enter_mode(self) -> None:
        """Start from the displayed model, or from the first frame if the truth is hidden."""
        view_state = self._trace_view.view_state
        if view_state is None or not view_state.trace.stop_reason:
            self._show_hint("Manual mode starts only after the search has finished.")
            return
        frame_index = 0 if view_state.narrator.hides_truth else view_state.frame_index
        self._selection = ManualSelection(view_state.trace, frame_index)
        self._trace_view.marked_terms = None
        self._show_trace(self._selection.trace)

    def _exit_mode(self) -> None:
        narrator = self._trace_view.narrator
        search_trace = self._selection.trace.reference_trace
        if narrator and search_trace:
            self._trace_view.marked_terms = frozenset() if narrator.hides_truth else None
            self._show_trace(search_trace)

    def _show_trace(self, trace: Trace) -> None:
        if self._trace_view.narrator:
            self._trace_view.narrator = replace(self._trace_view.narrator, trace=trace)
            self._trace_view.go_to_frame(END_INDEX)

    def _show_hint(self, text: str) -> None:
        self._trace_view.post_message(Hint(text))
