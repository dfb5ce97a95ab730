"""The interface between the Step tab and its modes."""

from typing import Protocol

from textual.message import Message

from stepaway.tui.data_sources import DataSource
from stepaway.tui.stepper.live_trace_view import LiveTraceView


class ModeHost(Protocol):
    """The part of the Step tab that modes may use. `StepTab` implements and documents it."""

    data_source: DataSource
    trace_view: LiveTraceView
    note: str

    @property
    def trace_views(self) -> list[LiveTraceView]: ...

    def open_source(
        self, data_source: DataSource, at_end: bool = False, blind: bool = False, note: str = ""
    ) -> None: ...

    def show_note(self, text: str) -> None: ...

    def restore_focus(self) -> None: ...

    def post_message(self, message: Message) -> bool: ...


class Mode:
    """One feature of the Step tab. Several modes can be active at once.

    The action `name` in `keys.py` runs the method `action_name` of the one mode that defines it.
    """

    def __init__(self, host: ModeHost) -> None:
        self._host = host
        self._trace_view = host.trace_view

    def allows_action(self, action: str) -> bool:
        """Return whether this mode permits `action`, which may belong to another mode.

        An action is enabled only if every mode permits it.
        """
        return True

    def get_hint(self) -> str:
        """Return the footer text for a key that has no effect, or "" to defer to the next mode."""
        return ""

    def handle_clicker(self, direction: int) -> bool:
        """Act on PageDown (`direction` 1) or PageUp (-1), or return False to defer."""
        return False

    @property
    def can_cancel(self) -> bool:
        """Whether Escape has anything to close or stop in this mode."""
        return False

    def cancel_activity(self) -> None:
        """Act on Escape. It is called only if `can_cancel` is true."""
