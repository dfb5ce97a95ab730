"""The bottom line of the screen: the active keys, or a hint.

Textual's `Footer` mounts a widget for each key whenever the bindings change, which blanks the line
for a frame and takes longer than drawing a step.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text
from textual.events import Click
from textual.reactive import var

from stepaway.tui.widgets.lines import LineWidget, fit_text_to_width

_PERMANENT_KEY_COUNT = 2  # help and quit come last, and are never dropped to save width


class _FooterEntry(NamedTuple):
    key: str  # Textual's name for it
    key_display: str
    label: str


class KeyFooter(LineWidget):
    """Lists as many active bindings as fit. Clicking one presses its key."""

    hint = var("", init=False)  # replaces the keys while it is not empty
    _key_end_columns: Sequence[tuple[int, str]] = ()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(
            self, lambda _: self.invalidate_lines(), immediate=True
        )

    def _list_entries(self) -> list[_FooterEntry]:
        """Return one entry for each active action whose binding is marked for the footer."""
        entry_by_action: dict[str, _FooterEntry] = {}
        for _, binding, *_ in self.screen.active_bindings.values():
            if binding.show:
                key_display = self.app.get_key_display(binding)
                entry = _FooterEntry(binding.key, key_display, binding.description)
                entry_by_action.setdefault(binding.action, entry)
        return list(entry_by_action.values())

    def watch_hint(self) -> None:
        self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        accent_style = f"bold {self.palette.accent}"
        if self.hint:
            self._key_end_columns = ()
            return [Text(fit_text_to_width(f" {self.hint}", width), accent_style)]
        entries = self._list_entries()
        while _measure_entries(entries) > width and len(entries) > _PERMANENT_KEY_COUNT:
            del entries[-_PERMANENT_KEY_COUNT - 1]
        gap = "  " if _measure_entries(entries) + len(entries) <= width else " "
        line = Text(" ")
        key_end_columns = []
        for entry in entries:
            line.append(entry.key_display, accent_style).append(f" {entry.label}{gap}")
            key_end_columns.append((len(line), entry.key))
        self._key_end_columns = key_end_columns
        return [line]

    def on_click(self, event: Click) -> None:
        for end_column, key in self._key_end_columns:
            if event.x < end_column:
                self.app.simulate_key(key)
                return


def _measure_entries(entries: Sequence[_FooterEntry]) -> int:
    """Return the width of `entries` with single spaces between them."""
    return sum(len(entry.key_display) + len(entry.label) + 2 for entry in entries)
