"""Modal dialogs that ask for text, offer a list, or show a report or an error."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from stepaway.engine.errors import StepawayError, format_error
from stepaway.engine.text import sanitise_line, sanitise_lines
from stepaway.reports.document import Report
from stepaway.tui.textual_overrides import MinimalRepaintScreen
from stepaway.tui.widgets.lines import ReportView
from stepaway.tui.widgets.menu import Menu


class NonBlinkingInput(Input):
    """An input whose cursor does not blink, so that an idle app writes nothing to the terminal."""

    def on_mount(self) -> None:
        self.cursor_blink = False


class Dialog(ModalScreen[None], MinimalRepaintScreen):
    """A modal box with `title` in its top border and `key_hints` in its bottom border."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close", "close")]

    def __init__(self, title: str, key_hints: str) -> None:
        super().__init__()
        self._heading = title
        self._key_hints = key_hints

    def compose_body(self) -> ComposeResult:
        """Yield the widgets inside the border."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as container:
            container.border_title = Text(sanitise_line(self._heading))
            container.border_subtitle = self._key_hints
            yield from self.compose_body()

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss()


class Prompt(Dialog):
    """Asks for one line of text, and passes it to `on_submit`.

    If `on_submit` raises `StepawayError`, the prompt shows it and stays open. If it returns a
    `Dialog`, that opens next.
    """

    def __init__(
        self, title: str, hint: str, initial_value: str, on_submit: Callable[[str], object]
    ) -> None:
        super().__init__(title, "enter accept · esc cancel")
        self._hint = hint
        self._initial_value = initial_value
        self._submit_callback = on_submit

    def compose_body(self) -> ComposeResult:
        yield Static(Text(sanitise_lines(self._hint)), classes="hint")
        yield NonBlinkingInput(self._initial_value, compact=True)
        yield Static(classes="error")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if not self.is_active:
            return
        try:
            result = self._submit_callback(event.value.strip())
        except StepawayError as error:
            self.query_one(".error", Static).update(Text(sanitise_lines(str(error))))
        else:
            self.dismiss()
            if isinstance(result, Dialog):
                self.app.push_screen(result)


class Picker[T](Dialog):
    """Lists the keys of `options`, and passes the selected key's value to `on_select`.

    An option whose value is None is disabled. The option with `current_value` starts highlighted.
    """

    def __init__(
        self,
        title: str,
        options: Mapping[str, T | None],
        on_select: Callable[[T], object],
        current_value: Any = None,
    ) -> None:
        super().__init__(title, "enter choose · esc cancel")
        self._options = options
        self._select_callback = on_select
        self._current_value = current_value

    def compose_body(self) -> ComposeResult:
        options = [
            Option(Text(sanitise_line(label)), disabled=value is None)
            for label, value in self._options.items()
        ]
        menu = Menu(*options, compact=True)
        values = list(self._options.values())
        if self._current_value is not None and self._current_value in values:
            menu.highlighted = values.index(self._current_value)
        yield menu

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        value = list(self._options.values())[event.option_index]
        if self.is_active and value is not None:
            self.dismiss()
            self._select_callback(value)


class ReportDialog(Dialog):
    """Shows a scrollable report, such as the help."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,question_mark,enter", "close", "close")]

    def __init__(self, title: str, report: Report) -> None:
        super().__init__(title, "↑↓ scroll · esc close")
        self._report = report

    def compose_body(self) -> ComposeResult:
        yield ReportView()

    def on_mount(self) -> None:
        self.query_one(ReportView).show_report(self._report)


class ErrorDialog(Dialog):
    """Shows an exception's title and message."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,enter", "close", "close")]

    def __init__(self, error: Exception) -> None:
        super().__init__(getattr(error, "title", StepawayError.title), "esc close")
        self._message = sanitise_lines(format_error(error))

    def compose_body(self) -> ComposeResult:
        yield Static(Text(self._message))
