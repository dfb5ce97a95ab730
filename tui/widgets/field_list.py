"""The fields of a form. They are drawn as lines and share one `Input`, so a form opens quickly."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Click, Key
from textual.message import Message
from textual.widgets import Input

from stepaway.engine.text import sanitise_line
from stepaway.tui.widgets.dialogs import Dialog, NonBlinkingInput
from stepaway.tui.widgets.lines import LineWidget, fit_text_to_width

_MAX_FORM_WIDTH = 80
_LABEL_WIDTH = 15
_FRAME_WIDTH = 4  # border and padding


@dataclass(frozen=True)
class Field:
    """One setting in a form: a selection from `choices` if there are any, or else free text."""

    key: str  # dotted, as for --set
    text: str  # the initial value; empty for the default
    description: str
    choices: Sequence[str] = ()
    placeholder: str = ""
    section: str = ""

    @property
    def label(self) -> str:
        return self.key.split(".", 1)[-1].replace("effect.by_", "by_")


class FieldList(LineWidget, can_focus=True):
    """A scrolling list of fields, whose current values are in `texts`, by key.

    The list has the focus while the current field has choices, and its `Input` has it otherwise.
    `entry_width` is the width of the value column. `reserved_row_count` rows of the screen are left
    for the rest of the dialog.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,tab", "move_cursor(1)", show=False, priority=True),
        Binding("up,shift+tab", "move_cursor(-1)", show=False, priority=True),
        Binding("right,space", "cycle_choice(1)", show=False),
        Binding("left", "cycle_choice(-1)", show=False),
    ]

    COMPONENT_CLASSES: ClassVar[set[str]] = {"fields--entry", "fields--error"}

    class Changed(Message):
        """Posted when a value in `texts` has changed."""

    def __init__(self, fields: Sequence[Field], entry_width: int, reserved_row_count: int) -> None:
        self._input = NonBlinkingInput(compact=True)
        self._input.styles.width = entry_width
        self._entry_width = entry_width
        super().__init__()
        self._fields = {field.key: field for field in fields}
        self.texts = {field.key: field.text for field in fields}
        self.current_key = fields[0].key
        self._typed_prefix = ""
        self._top_index = sys.maxsize  # clamped later, which scrolls the current field to the top
        self._reserved_row_count = reserved_row_count
        self._visible_keys: Sequence[str] = list(self._fields)
        self._error_messages: Mapping[str, str] = {}
        self._placeholders = {field.key: field.placeholder for field in fields}
        self._rows: list[tuple[str, Text]] = []  # (field key or "", line) for each visible row

    def compose(self) -> ComposeResult:
        yield self._input

    def on_mount(self) -> None:
        self.focus_field(self.current_key)

    def show_fields(
        self,
        keys: Sequence[str],
        error_messages: Mapping[str, str],
        placeholders: Mapping[str, str],
    ) -> None:
        """Show the fields in `keys`, those with an error message, and the current field."""
        requested_keys = {*keys, *error_messages, self.current_key}
        self._visible_keys = [key for key in self._fields if key in requested_keys]
        self._error_messages = error_messages
        self._placeholders |= placeholders
        if self._rows:
            self.arrange_rows()

    def reserve_rows(self, row_count: int) -> None:
        """Leave `row_count` rows of the screen for the rest of the dialog."""
        self._reserved_row_count = row_count
        self.arrange_rows()

    def focus_field(self, key: str) -> None:
        """Make the field with `key` the current one, and scroll to it."""
        self.current_key = key
        self._typed_prefix = ""
        is_free_text = not self._fields[key].choices
        with self._input.prevent(Input.Changed):
            self._input.value = self.texts[key]
        self._input.display = is_free_text
        self._input.placeholder = self._placeholders[key]
        self._input.select_all()
        self.screen.set_focus(self._input if is_free_text else self, scroll_visible=False)
        self.arrange_rows()

    def action_move_cursor(self, offset: int) -> None:
        keys = self._visible_keys
        self.focus_field(keys[(keys.index(self.current_key) + offset) % len(keys)])

    def action_cycle_choice(self, offset: int) -> None:
        if choices := self._fields[self.current_key].choices:
            text = self.texts[self.current_key]
            index = choices.index(text) if text in choices else 0
            self._set_current_text(choices[(index + offset) % len(choices)])

    def on_key(self, event: Key) -> None:
        """Select the first choice that starts with the typed prefix, or else with this letter."""
        letter = (event.character or "").lower() if event.is_printable else " "
        choices = self._fields[self.current_key].choices
        for prefix in (self._typed_prefix + letter, letter):
            if matches := [choice for choice in choices if choice.startswith(prefix)]:
                self._typed_prefix = prefix
                self._set_current_text(matches[0])
                return
        self._typed_prefix = ""

    def on_click(self, event: Click) -> None:
        if event.widget is self and event.y < len(self._rows) and (key := self._rows[event.y][0]):
            if key != self.current_key:
                self.focus_field(key)
            elif _LABEL_WIDTH <= event.x < _LABEL_WIDTH + self._entry_width:
                self.action_cycle_choice(-1 if event.x < _LABEL_WIDTH + len("‹ ") else 1)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if event.value != self.texts[self.current_key]:
            self._set_current_text(event.value)

    def _set_current_text(self, text: str) -> None:
        self.texts[self.current_key] = text
        self.post_message(self.Changed())

    def on_mouse_scroll_down(self) -> None:
        self.action_move_cursor(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move_cursor(-1)

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        return [line for _, line in self._rows]

    def arrange_rows(self) -> None:
        """Render the rows, and scroll so that the current field has a line visible on each side."""
        rows = list(self._render_field_rows())
        height = max(self.app.size.height - self._reserved_row_count - 1, 1)  # less the "more" row
        current_indices = [index for index, (key, _) in enumerate(rows) if key == self.current_key]
        if len(rows) > height + 1:
            top_margin = 1 if height > 2 else 0
            top_index = max(self._top_index, current_indices[-1] + 2 - height)
            top_index = max(min(top_index, current_indices[0] - top_margin, len(rows) - height), 0)
            indicators = []
            if top_index > 0:
                indicators.append("↑ more")
            if top_index + height < len(rows):
                indicators.append("↓ more")
            indicator_row = "", Text("  ".join(indicators), self.palette.muted)
            self._rows = [*rows[top_index : top_index + height], indicator_row]
        else:
            top_index = 0
            self._rows = rows
        self._top_index = top_index
        self.styles.height = len(self._rows)
        self._input.styles.offset = _LABEL_WIDTH, current_indices[0] - top_index
        self.invalidate_lines()

    def _render_field_rows(self) -> Iterator[tuple[str, Text]]:
        """Yield (field key, line) for all shown fields. A section heading has the key ""."""
        section = ""
        indent = _LABEL_WIDTH + self._entry_width + 1
        remark_width = max(min(self.app.size.width, _MAX_FORM_WIDTH) - _FRAME_WIDTH - indent, 8)
        for key in self._visible_keys:
            field = self._fields[key]
            if field.section != section:
                section = field.section
                yield "", Text(section, f"bold {self.palette.true}")
            error_message = self._error_messages.get(key)
            remark = f"✗ {sanitise_line(error_message)}" if error_message else field.description
            style = self._get_part_style("error") if error_message else self.palette.muted
            prefix = Text.assemble(
                fit_text_to_width(field.label, _LABEL_WIDTH), self._render_entry(field), " "
            )
            for line in wrap(remark, remark_width) or [""]:
                yield key, prefix.append(line, style)
                prefix = Text(" " * indent)

    def _render_entry(self, field: Field) -> tuple[str, Style]:
        """Return the text and style of the value column for `field`."""
        text = self.texts[field.key]
        style = self._get_part_style("entry")
        if field.choices:
            text = f"‹ {text} ›"
            if field.key == self.current_key:
                style = Style.parse("bold reverse")
        elif not text:
            text = self._placeholders[field.key]
            style += Style.parse(self.palette.muted)
        return fit_text_to_width(text, self._entry_width), style

    def _get_part_style(self, part: str) -> Style:
        return self.get_component_rich_style(f"fields--{part}", partial=True)


class Form(Dialog):
    """A dialog around a `FieldList`, which subclasses assign to `field_list`."""

    AUTO_FOCUS = ""  # the field list sets the focus
    field_list: FieldList

    def on_resize(self) -> None:
        if self.field_list.is_mounted:
            self.field_list.arrange_rows()
