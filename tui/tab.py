"""The interface between the app and its tabs: the base class, messages and binding helpers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from textual.binding import Binding
from textual.message import Message

from stepaway.reports.document import Block
from stepaway.tui.widgets.box import Column
lazy from stepaway.engine.methods import Method
lazy from stepaway.tui.data_sources import DataSource


def make_binding(
    keys: str, action: str, label: str, tooltip: str, footer_key: str | bool = False
) -> Binding:
    """Return a binding that the help and the command palette list under `tooltip`.

    The footer shows `label` after the key if `footer_key` is True, or after `footer_key` if that is
    a string.
    """
    key_display = footer_key if isinstance(footer_key, str) else None
    return Binding(
        keys,
        action,
        label,
        show=bool(footer_key),
        key_display=key_display,
        tooltip=tooltip,
        id=action,
    )


def make_clicker_bindings(forward_tooltip: str) -> list[Binding]:
    """Return priority bindings of PageDown and PageUp to `action_advance_clicker`, with 1 and -1.

    These are the only keys that a presentation clicker sends.
    """
    bindings = (
        make_binding("pagedown", "advance_clicker(1)", "on", forward_tooltip),
        make_binding("pageup", "advance_clicker(-1)", "back", "Go back"),
    )
    return [replace(binding, priority=True) for binding in bindings]


class Tab(Column):
    """The base class of the Step, Batches and Lessons tabs."""

    @property
    def help_blocks(self) -> Sequence[Block]:
        """Paragraphs and tables for the help screen."""
        return ()

    @property
    def status_items(self) -> Sequence[str]:
        """Text for the right of the top bar. Only the first item is ever truncated."""
        return ()

    def get_hint(self) -> str:
        """Return the footer text to show after a key that has no active binding."""
        return "? lists the keys."

    async def prebuild_widgets(self) -> None:
        """Mount, during idle time, widgets that a key would otherwise have to wait for."""

    def activate_tab(self) -> None:
        """Take the focus. Called when the tab becomes visible."""

    def deactivate_tab(self) -> None:
        """Stop work that is needed only while the tab is visible."""


class StatusChanged(Message):
    """Asks the app to read `Tab.status_items` again."""


@dataclass
class Hint(Message):
    """Asks the app to show `text` in the footer until the next key."""

    text: str


@dataclass
class OpenInStepper(Message):
    """Asks the app to open `data_source` in the Step tab, with `note` below the panels."""

    data_source: DataSource
    starts_at_end: bool = False
    note: str = ""


@dataclass
class RunAsBatch(Message):
    """Asks the Batches tab to run a batch of generated data, or an audit of the user's table."""

    data_source: DataSource
    comparison_method: Method | None = None  # a second method to run on the same data
