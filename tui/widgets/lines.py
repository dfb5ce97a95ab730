"""Widgets that draw only their visible lines. No text given to them is parsed as markup."""

from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import work
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from stepaway.engine.text import sanitise_line
from stepaway.reports.colours import Palette
from stepaway.reports.document import Report, Table
from stepaway.reports.formats.terminal import Line, to_lines
from stepaway.tui.palette import get_palette
from stepaway.tui.textual_overrides import SinglePaintWidget

# A report with this many table rows is laid out on a worker thread, since it would delay a key.
_MAX_SYNC_ROW_COUNT = 500


def fit_text_to_width(text: str, width: int) -> str:
    """Return `text` padded or truncated to `width` cells. Truncated text ends with an ellipsis."""
    text = sanitise_line(text)
    if cell_len(text) > width > 0:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, width)


def render_bar(proportion: float, width: int) -> str:
    """Return `width` cells with a bar over `proportion` of them, to the nearest half cell."""
    full_count, half_count = divmod(round(2 * width * min(max(proportion, 0), 1)), 2)
    return ("━" * full_count + "╸" * half_count).ljust(width)


def compute_top_index(cursor_index: int, top_index: int, height: int) -> int:
    """Return the first row to show: the nearest to `top_index` that keeps the cursor visible."""
    return min(max(top_index, cursor_index + 1 - height), cursor_index)


@lru_cache(1024)
def _combine_styles(base_style: Style, style: Style | str) -> Style:
    return base_style + (Style.parse(style) if isinstance(style, str) else style)


def to_strip(line: Text, width: int, base_style: Style, console: Console) -> Strip:
    """Return `line` as a strip of exactly `width` cells, with its styles over `base_style`."""
    base_style = _combine_styles(base_style, line.style)
    plain = line.plain
    segments = []
    offset = 0
    for start, end, style in sorted(line.spans, key=lambda span: span.start):
        if start < offset:  # overlapping spans need Rich's slower renderer
            return Strip(line.render(console)).adjust_cell_length(width).apply_style(base_style)
        if start > offset:
            segments.append(Segment(plain[offset:start], base_style))
        segments.append(Segment(plain[start:end], _combine_styles(base_style, style)))
        offset = end
    segments.append(Segment(plain[offset:], base_style))
    return Strip(segments).adjust_cell_length(width, base_style)


class LineWidget(SinglePaintWidget):
    """A widget whose subclasses implement `draw_lines`.

    The lines are drawn only when the widget is painted, so a hidden widget costs nothing. They
    are cached until the size or the style changes, or `invalidate_lines` is called.
    """

    _line_cache: tuple[Size, Style, Sequence[Text]] | None = None

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        """Return the lines for a content area of this size. It may also set the border titles."""
        raise NotImplementedError

    @property
    def palette(self) -> Palette:
        return get_palette(self.app.current_theme)

    def invalidate_lines(self) -> None:
        """Discard the cached lines and request a repaint."""
        self._line_cache = None
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self.invalidate_lines()

    def prepare_paint(self) -> None:
        size = self.size
        if self._line_cache is None or self._line_cache[0] != size:
            self._line_cache = size, self.visual_style.rich_style, self.draw_lines(*size)

    def render_line(self, y: int) -> Strip:
        size, base_style, lines = self._line_cache or (self.size, self.rich_style, ())
        if y >= len(lines):
            return Strip.blank(size.width, base_style)
        return to_strip(lines[y], size.width, base_style, self.app.console)


class Paragraph(LineWidget):
    """Wrapped text in a box of fixed size, so that changing the text needs no layout."""

    _text = Text()

    def show_text(self, text: Text | str) -> None:
        """Display `text`. A plain string is sanitised; a `Text` must have been already."""
        text = Text(sanitise_line(text)) if isinstance(text, str) else text
        if text != self._text or text.style != self._text.style:
            self._text = text
            self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        lines = list(self._text.wrap(self.app.console, max(width, 1)))
        if len(lines) > height > 0:
            lines[height - 1].truncate(width - 1)
            lines[height - 1].append("…")
        return lines


class ReportView(ScrollView, can_focus=True, inherit_bindings=False):
    """A `Report` that is laid out for the widget's width and scrolls vertically."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "scroll_up", show=False),
        Binding("down", "scroll_down", show=False),
        Binding("pageup", "page_up", show=False),
        Binding("pagedown", "page_down", show=False),
        Binding("home", "scroll_home", show=False),
        Binding("end", "scroll_end", show=False),
    ]
    _report = Report("", ())
    _lines: Sequence[Line] = ()
    _layout_width = 0  # the widget width that `_lines` were laid out for
    _base_style = Style()

    @property
    def plain_text(self) -> str:
        """The first `_MAX_SYNC_ROW_COUNT` lines, without styles."""
        return "\n".join(line.plain for line in self._lines[:_MAX_SYNC_ROW_COUNT])

    @property
    def allow_vertical_scroll(self) -> bool:
        """Always True, so that scroll keys work before the scrollbar has been laid out."""
        return True

    def show_report(self, report: Report) -> None:
        """Display `report`. If the widget has no size yet, it is laid out at the first paint."""
        self._report = report
        self._layout_width = self.size.width
        width = max(self._layout_width - 1, 20)
        row_count = sum(len(block.rows) for block in report.blocks if isinstance(block, Table))
        if not self._layout_width:
            self.refresh()
        elif row_count < _MAX_SYNC_ROW_COUNT:
            self._set_lines(report, to_lines(report, width))
        else:
            self._lay_out_report(report, width)

    @work(thread=True, exclusive=True)
    def _lay_out_report(self, report: Report, width: int) -> None:
        self.app.call_from_thread(self._set_lines, report, to_lines(report, width))

    def _set_lines(self, report: Report, lines: Sequence[Line]) -> None:
        if report is self._report:
            self._lines = lines
            self.virtual_size = Size(0, len(lines))
            self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._layout_width != self.size.width:
            self.show_report(self._report)
        self._base_style = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line = self._lines[y].to_rich_text() if y < len(self._lines) else Text()
        return to_strip(line, self._layout_width, self._base_style, self.app.console)
