"""The top line of the screen: the tab names and the active tab's status."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text
from textual.events import Click
from textual.message import Message

from stepaway.tui.widgets.lines import LineWidget, fit_text_to_width

TAB_NAMES = ("step", "batches", "lessons")


@dataclass
class TabSelected(Message):
    """Posted when the user clicks a tab's name."""

    name: str


class TopBar(LineWidget):
    """Shows the tab names on the left and the status items on the right."""

    _displayed_status: tuple[str, Sequence[str]] = ("step", ())

    def show_status(self, tab_name: str, status_items: Sequence[str]) -> None:
        """Highlight `tab_name` and display `status_items`, repainting only after a change."""
        if (tab_name, status_items) != self._displayed_status:
            self._displayed_status = tab_name, status_items
            self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        tab_name, status_items = self._displayed_status
        palette = self.palette
        line = Text()
        line.append("[", f"bold {palette.accent}")
        for name in TAB_NAMES:
            style = f"bold reverse {palette.true}" if name == tab_name else ""
            line.append(f" {name.capitalize()} ", style)
        line.append("]", f"bold {palette.accent}")
        status_width = width - len(line) - 2
        status = ""
        if status_items:
            # Only the first item is truncated, so that the seed and the replicate stay complete.
            suffix = "".join(f" · {item}" for item in status_items[1:])
            first_width = max(status_width - len(suffix), 1)
            status = fit_text_to_width(status_items[0], first_width).rstrip() + suffix
        return [line.append(f" {status.rjust(status_width)}")]

    def on_click(self, event: Click) -> None:
        end_column = 1
        for name in TAB_NAMES:
            end_column += len(name) + 2
            if event.x < end_column:
                self.post_message(TabSelected(name))
                return
