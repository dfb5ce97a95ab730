"""The dialog that asks for a user's table and its options, and loads it in the background."""

import os
import re
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import closing
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static
from textual.worker import get_current_worker

from stepaway.engine.errors import StepawayError
from stepaway.engine.methods import Method
from stepaway.engine.text import sanitise_lines
from stepaway.scenarios.schema import ScenarioFile
from stepaway.tui.data_sources import DataSource, UserTableSource
from stepaway.tui.widgets.field_list import Field, FieldList, Form
lazy from stepaway.api.auditing import load_table
lazy from stepaway.datasets.options import TableOptions
lazy from stepaway.engine.batch.pools import ProcessPool
lazy from stepaway.reports.dataset_description import describe_dataset, describe_row_assumptions

_LARGE_FILE_BYTES = 2_000_000
_KEY_HINTS = "↑↓ move · enter open · esc cancel"
_DIALOG_OVERHEAD_ROWS = 3  # the border and the hint
_MIN_FIELD_ROWS = 6
_FIELD_DESCRIPTIONS = {
    "file": "CSV, xlsx, Stata, SPSS, SAS…",
    "response": "the column to explain",
    "keep": "columns to keep in the model",
    "drop": "columns to leave out",
    "use": "the only columns to choose from",
    "categorical": "columns of category codes",
    "numeric": "columns to read as numbers",
    "include": "columns to use unquestioned",
    "missing": "missing codes: -999, or age=99",
    "family": "linear or logistic",
    "event": "the value that counts as yes",
    "time": "a column that orders the rows",
    "group": "a column that groups the rows",
    "sheet": "which sheet of a workbook",
    "decimal": "the decimal mark, if in doubt",
    "encoding": "the text encoding, if garbled",
}


def _convert_options_to_fields(message: str) -> str:
    """Return `message` with "--drop" as "drop", or as "drop =" in a question's indented answers."""
    option_pattern = re.compile(rf"(?<!\S)--({'|'.join(_FIELD_DESCRIPTIONS)})\b")
    lines = message.split("\n")
    converted = (
        option_pattern.sub(r"\1 =" if line.startswith("  ") else r"\1", line) for line in lines
    )
    return sanitise_lines("\n".join(converted))


class TableForm(Form):
    """Passes the loaded table to `open_source`, or shows the loader's error or questions."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pagedown", "scroll_message(1)", show=False, priority=True),
        Binding("pageup", "scroll_message(-1)", show=False, priority=True),
    ]

    def __init__(self, open_source: Callable[[DataSource], None]) -> None:
        super().__init__("Open your own table", _KEY_HINTS)
        self._open_source = open_source
        self._message = Static(classes="error")
        self._message_pane = VerticalScroll(self._message, can_focus=False)
        self._message_text = ""
        fields = [Field(key, "", description) for key, description in _FIELD_DESCRIPTIONS.items()]
        self.field_list = FieldList(
            fields, entry_width=27, reserved_row_count=_DIALOG_OVERHEAD_ROWS
        )

    def compose_body(self) -> ComposeResult:
        yield Static(
            "Only file and response are required. Separate column names with commas.",
            classes="hint",
        )
        yield self.field_list
        yield self._message_pane

    def on_resize(self) -> None:
        if self.field_list.is_mounted:
            self._show_message(self._message_text)

    def action_scroll_message(self, page_count: int) -> None:
        pane = self._message_pane
        pane.scroll_relative(y=page_count * max(pane.size.height - 1, 1), animate=False)

    def _show_message(self, text: str) -> None:
        """Show `text` below the fields. It scrolls if it would hide too many of them."""
        self._message_text = text
        self._message.update(Text(text))
        width = min(self.app.size.width, 80) - 6  # without the border, padding and scroll bar
        line_count = len(Text(text).wrap(self.app.console, width)) if text else 0
        available_height = max(self.app.size.height - _DIALOG_OVERHEAD_ROWS - _MIN_FIELD_ROWS, 1)
        height = min(line_count, available_height)
        self._message_pane.styles.height = height
        self._message_pane.scroll_home(animate=False)
        self.field_list.reserve_rows(_DIALOG_OVERHEAD_ROWS + height)
        scroll_keys = "pgdn more · " if line_count > height else ""
        self.query_one(".dialog").border_subtitle = scroll_keys + _KEY_HINTS

    def on_input_submitted(self) -> None:
        texts = {key: text.strip() for key, text in self.field_list.texts.items()}
        if missing_keys := [key for key in ("file", "response") if not texts[key]]:
            self.field_list.focus_field(missing_keys[0])
        else:
            self._show_message("Reading… (esc cancels)")
            self._open_table(texts)

    @work(thread=True, exclusive=True)
    def _open_table(self, texts: dict[str, str]) -> None:
        """Load the table that `texts` describe, in a worker thread, and close the dialog."""
        app = self.app
        path = os.path.expanduser(texts.pop("file").strip("'\""))
        option_values: dict[str, Any] = {key: text for key, text in texts.items() if text}
        option_values["missing"] = texts["missing"].replace(", ", ",").split(",")
        try:
            table = self._run_loader(partial(load_table, path), TableOptions(**option_values), path)
        except StepawayError as error:
            app.call_from_thread(self._show_message, _convert_options_to_fields(str(error)))
            return
        if table and self.is_active:
            notes = [*describe_dataset(table), describe_row_assumptions(table)]
            app.notify(_convert_options_to_fields(" ".join(notes)), timeout=12, markup=False)
            app.call_from_thread(
                self._open_source, UserTableSource(table, Method(), ScenarioFile().seed)
            )
            app.call_from_thread(self.action_close)

    def _run_loader(self, load: Callable[[Any], Any], options: Any, path: str) -> Any:
        """Return `load(options)`, or None if the worker is cancelled.

        A large file at `path` is read in a separate process, since some readers hold the GIL.
        """
        if not os.path.isfile(path) or os.path.getsize(path) < _LARGE_FILE_BYTES:
            return load(options)
        with closing(ProcessPool(1)) as pool:
            future = pool.submit(load, options)
            while not wait([future], timeout=0.1).done:
                if get_current_worker().is_cancelled:
                    return None
            return future.result()
