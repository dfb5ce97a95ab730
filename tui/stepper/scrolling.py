"""The base class of the panels that list terms."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.reactive import var

from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.lines import LineWidget, compute_top_index


class ScrollingPanel(LineWidget, can_focus=True):
    """A list that the arrow keys and the mouse wheel scroll, with an optional cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_rows(-1)", show=False),
        Binding("down", "move_rows(1)", show=False),
        Binding("shift+up", "move_rows(-10)", show=False),
        Binding("shift+down", "move_rows(10)", show=False),
    ]
    view_state: var[StepViewState | None] = var(None, init=False)
    top_index = 0  # the first visible row; `scroll_to_cursor` keeps it in range
    cursor_index = 0  # the row on which Enter acts, if `has_cursor`

    @property
    def has_cursor(self) -> bool:
        return bool(self.view_state and self.view_state.is_manual)

    @property
    def cursor_term(self) -> int | None:
        """The index of the term under the cursor, or None if there is none."""
        raise NotImplementedError

    def scroll_to_cursor(self, row_count: int, available_height: int) -> None:
        """Clamp the cursor and `top_index` to `row_count` rows, and keep the cursor visible."""
        self.cursor_index = min(self.cursor_index, max(row_count - 1, 0))
        if self.has_cursor:
            self.top_index = compute_top_index(self.cursor_index, self.top_index, available_height)
        self.top_index = min(self.top_index, max(row_count - available_height, 0))

    def action_move_rows(self, offset: int) -> None:
        """Move the cursor down by `offset` rows, or scroll if there is no cursor."""
        if self.has_cursor:
            self.cursor_index = max(self.cursor_index + offset, 0)
        else:
            self.top_index = max(self.top_index + offset, 0)
        self.invalidate_lines()

    def on_focus(self) -> None:
        self.invalidate_lines()

    def on_blur(self) -> None:
        self.invalidate_lines()

    def on_mouse_scroll_down(self) -> None:
        self.action_move_rows(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move_rows(-1)
