"""Moving through the frames of a trace, by key or by timed playback."""

from textual.timer import Timer

from stepaway.tui.data_sources import GeneratedSource
from stepaway.tui.stepper.live_trace_view import LiveTraceView
from stepaway.tui.stepper.modes.base import Mode, ModeHost
from stepaway.tui.tab import Hint
lazy from stepaway.tui.stepper.prompts import make_history_picker

_STEP_INTERVALS_SECONDS = (4.0, 2.0, 1.0, 0.5, 0.2, 0.07)  # indexed by playback speed
_DEFAULT_SPEED_INDEX = 2


class SteppingMode(Mode):
    """The default mode, which moves all displayed trace views together."""

    def __init__(self, host: ModeHost) -> None:
        super().__init__(host)
        self._speed_index = _DEFAULT_SPEED_INDEX
        self._playback_timer: Timer | None = None

    @property
    def is_at_end(self) -> bool:
        """Whether every view shows its verdict."""
        return all(view.view_state and view.view_state.is_at_end for view in self._host.trace_views)

    @property
    def is_at_start(self) -> bool:
        """Whether every view is at frame 0."""
        return all(view.requested_index == 0 for view in self._host.trace_views)

    def get_hint(self) -> str:
        data_source = self._host.data_source
        if isinstance(data_source, GeneratedSource) and data_source.method.limits_nuisance:
            return "→ takes a step. Blind mode needs every candidate, and > offers more."
        return "→ takes a step, and c lets you choose the variables. ? lists the keys."

    def handle_clicker(self, direction: int) -> bool:
        self.action_step_frames(direction)
        return True

    @property
    def can_cancel(self) -> bool:
        return self._trace_view.is_tracing

    def cancel_activity(self) -> None:
        for view in self._host.trace_views:
            view.stop_tracing()

    def action_step_frames(self, offset: int) -> None:
        self.pause_playback()
        view_states = [view.view_state for view in self._host.trace_views if view.view_state]
        if offset > 0 and view_states and all(state.is_at_end for state in view_states):
            self._host.post_message(
                Hint("That was the last step. n draws new data, and ← goes back.")
            )
        self._step_views(offset)

    def action_go_to_frame(self, frame_index: int) -> None:
        self.pause_playback()
        for view in self._host.trace_views:
            view.go_to_frame(frame_index)

    def action_pick_frame(self) -> None:
        if view_state := self._trace_view.view_state:
            app = self._trace_view.app
            app.push_screen(make_history_picker(app, view_state, self.action_go_to_frame))

    def action_toggle_playback(self) -> None:
        """Pause, or play. Playing from the verdict restarts at the first frame."""
        if self._playback_timer:
            self.pause_playback()
            return
        if self.is_at_end:
            self.action_go_to_frame(0)
        else:
            self._step_views(1)
        self._start_playback()

    def action_change_speed(self, offset: int) -> None:
        """Play at the next faster (`offset` 1) or slower (-1) speed."""
        max_index = len(_STEP_INTERVALS_SECONDS) - 1
        self._speed_index = min(max(self._speed_index + offset, 0), max_index)
        self._start_playback()

    def pause_playback(self) -> None:
        """Stop the playback timer, if it is running, and remove its badge."""
        if self._playback_timer:
            self._playback_timer.stop()
        self._playback_timer = None
        self._trace_view.badge = ""

    def _start_playback(self) -> None:
        if self._playback_timer:
            self._playback_timer.stop()
        seconds = _STEP_INTERVALS_SECONDS[self._speed_index]
        self._playback_timer = self._trace_view.set_interval(seconds, self._advance_playback)
        self._trace_view.badge = f"▶ {seconds:g} s a step (+/-)"

    def _advance_playback(self) -> None:
        self._step_views(1)
        if self.is_at_end:
            self.pause_playback()

    def _step_views(self, offset: int) -> None:
        """Move all views by `offset` frames. The shorter of two traces stays at its verdict."""
        leading_view = max(self._host.trace_views, key=_get_next_frame_index)
        leading_view.step_frames(offset)
        for view in self._host.trace_views:
            view.go_to_frame(leading_view.requested_index)


def _get_next_frame_index(view: LiveTraceView) -> int:
    """Return the frame index that a forward step would reach, or 0 if `view` has no frames."""
    view_state = view.view_state
    if view_state is None:
        return 0
    return view_state.frame_index if view_state.is_at_end else view_state.frame_index + 1
