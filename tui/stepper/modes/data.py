"""Data mode, in which plots and tables of the data replace the panels; and finding a variable."""

from stepaway.tui.stepper.modes.base import Mode
lazy from stepaway.tui.stepper.prompts import make_find_prompt

_NO_PAGE = ""  # the value of `TraceView.data_page` while the panels are displayed
_DISABLED_WHILE_ACTIVE = (
    "show_data",
    "toggle_manual_mode",
    "toggle_term",
    "focus_candidates",
    "focus_model",
    "finish_selection",
    "toggle_mark",
    "reveal_truth",
    "toggle_grid",
    "toggle_comparison",
)


class DataMode(Mode):
    """Controls the main view's `data_page` and `filter_text`. Escape clears both."""

    @property
    def is_active(self) -> bool:
        return self._trace_view.data_page != _NO_PAGE

    def allows_action(self, action: str) -> bool:
        if action == "show_next_data_page":
            return self.is_active
        return not (self.is_active and action in _DISABLED_WHILE_ACTIVE)

    def get_hint(self) -> str:
        if self.is_active:
            return "d shows the next picture, → takes a step, and esc goes back."
        return ""

    def handle_clicker(self, direction: int) -> bool:
        if not self.is_active:
            return False
        self._cycle_pages([*self._trace_view.data_view.pages, _NO_PAGE], direction)
        return True

    @property
    def can_cancel(self) -> bool:
        return self.is_active or bool(self._trace_view.filter_text)

    def cancel_activity(self) -> None:
        self._trace_view.data_page = _NO_PAGE
        self._trace_view.filter_text = ""

    def action_show_data(self) -> None:
        self._show_page(self._trace_view.data_view.pages[0])

    def action_show_next_data_page(self) -> None:
        self._cycle_pages(self._trace_view.data_view.pages, 1)

    def action_find_variable(self) -> None:
        if self._trace_view.view_state:
            self._trace_view.app.push_screen(make_find_prompt(self._trace_view))

    def _cycle_pages(self, pages: list[str], offset: int) -> None:
        """Move by `offset` through `pages`, or to the first if the current page is not listed."""
        page = self._trace_view.data_page
        index = (pages.index(page) + offset) % len(pages) if page in pages else 0
        self._show_page(pages[index])

    def _show_page(self, page: str) -> None:
        self._trace_view.data_page = page
        self._host.restore_focus()
