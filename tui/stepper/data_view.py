"""The pages that show the data: a variable's slope, predictions, series, rows and the equation."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.reactive import var

from stepaway.engine.text import sanitise_line
from stepaway.reports.charts.by_name import build_trace_charts
from stepaway.reports.charts.captions import build_caption
from stepaway.reports.charts.data import choose_default_column
from stepaway.reports.document import Report
from stepaway.reports.tables.data import build_equation_blocks, build_rows_table
from stepaway.tui.palette import get_palette
from stepaway.tui.stepper.text_fitting import SentenceParagraph
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.box import Column
from stepaway.tui.widgets.chart import ChartPair
from stepaway.tui.widgets.lines import Paragraph, ReportView

PAGE_LABELS = {
    "data": "Slope",
    "predictions": "Predicted",
    "series": "Over time",
    "rows": "Rows",
    "equation": "Equation",
}
_PER_VARIABLE_PAGES = ("data", "series", "rows")
_TABLE_PAGES = ("rows", "equation")
_MAX_TABLE_COLUMNS = 40
_RESERVED_TABLE_WIDTH = 30  # terminal cells, for the columns that are not candidates
_MIN_COLUMN_WIDTH = 7
_COLUMN_GAP = 2


class DataView(Column, can_focus=True):
    """Shows `page` for the frame in `view_state`. A column is an index into the design matrix."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move_selection(1)", "choose", key_display="↑↓", priority=True),
        Binding("up", "move_selection(-1)", show=False, priority=True),
    ]
    view_state: var[StepViewState | None] = var(None, init=False)
    page = var("", init=False)  # a key of PAGE_LABELS, or "" while hidden
    requested_column: int | None = None  # None selects each frame's default column
    _is_update_scheduled = False

    def __init__(self) -> None:
        super().__init__()
        self._caption = SentenceParagraph(classes="caption")
        self._menu = Paragraph(classes="menu")
        self._chart_pair = ChartPair()
        self._table_view = ReportView()
        self._table_view.can_focus = False

    def compose(self) -> ComposeResult:
        yield self._caption
        yield self._menu
        yield self._chart_pair
        yield self._table_view

    @property
    def pages(self) -> list[str]:
        """The available pages. "series" is omitted if the rows are independent."""
        has_series = self.view_state and not self.view_state.trace.dataset.has_independent_rows
        return [page for page in PAGE_LABELS if page != "series" or has_series]

    def watch_view_state(self) -> None:
        self._schedule_update()

    def watch_page(self) -> None:
        self._table_view.scroll_home(animate=False)
        self._schedule_update()

    def find_variable(self, text: str) -> bool:
        """Select a column that matches `text`, ignoring case, and return whether one does.

        An exact name takes precedence over part of a name or a role such as "true".
        """
        assert self.view_state is not None
        narrator = self.view_state.narrator
        term_by_column = self.view_state.trace.dataset.term_by_column
        query = text.casefold()
        names = {
            column: narrator.get_column_label(column).casefold()
            for column in _order_columns(self.view_state)
        }
        matches = [column for column, name in names.items() if name == query]
        if not matches:
            matches = [
                column
                for column, name in names.items()
                if query in name or query == narrator.get_truth(int(term_by_column[column]))
            ]
        self.select_column(matches[0] if matches else self.requested_column)
        return bool(matches)

    def select_column(self, column: int | None) -> None:
        """Show `column`, or each frame's default column if it is None."""
        self.requested_column = column
        self._schedule_update()

    def action_move_selection(self, offset: int) -> None:
        """Scroll a table by `offset` lines, or move a chart by `offset` columns."""
        if self.page in _TABLE_PAGES:
            self._table_view.scroll_relative(y=offset, animate=False)
        elif view_state := self.view_state:
            columns = _order_columns(view_state)
            index = columns.index(self._get_displayed_column(view_state))
            self.select_column(columns[(index + offset) % len(columns)])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.page != "predictions"

    def _get_displayed_column(self, view_state: StepViewState) -> int:
        column_count = len(view_state.trace.dataset.x)
        if self.requested_column is None or self.requested_column >= column_count:
            return choose_default_column(view_state.narrator, view_state.frame_index)
        return self.requested_column

    def _schedule_update(self) -> None:
        """Request one update, even if the state, the page and the column all change."""
        if self.page and not self._is_update_scheduled:
            self._is_update_scheduled = self.call_later(self._update_contents)

    def _update_contents(self) -> None:
        self._is_update_scheduled = False
        view_state = self.view_state
        page = self.page
        if view_state is None or not page:
            return
        narrator = view_state.narrator
        frame_index = view_state.frame_index
        column = self._get_displayed_column(view_state)
        self._caption.show_text(build_caption(narrator, frame_index, page, column))
        self._menu.show_text(self._render_menu(view_state, column))
        self._chart_pair.display = page not in _TABLE_PAGES
        self._table_view.display = page in _TABLE_PAGES
        if page == "rows":
            columns = self._choose_table_columns(view_state, column)
            table = build_rows_table(narrator, frame_index, columns)
            self._table_view.show_report(Report("", [table]))
        elif page == "equation":
            self._table_view.show_report(Report("", build_equation_blocks(narrator, frame_index)))
        else:
            charts = build_trace_charts(narrator, frame_index, page, column)
            self._chart_pair.show_charts(charts, page == "series")
        self.refresh_bindings()

    def _choose_table_columns(self, view_state: StepViewState, first_column: int) -> list[int]:
        """Return `first_column`, followed by as many other columns as fit the screen's width."""
        columns: list[int] = []
        available_width = self.app.size.width - _RESERVED_TABLE_WIDTH
        ordered_columns = _order_columns(view_state)[:_MAX_TABLE_COLUMNS]
        for column in dict.fromkeys([first_column, *ordered_columns]):
            label = view_state.narrator.get_column_label(column)
            available_width -= max(len(label), _MIN_COLUMN_WIDTH) + _COLUMN_GAP
            if available_width > 0 or not columns:
                columns.append(column)
        return columns

    def _render_menu(self, view_state: StepViewState, column: int) -> Text:
        """Return the page labels, followed by the name of `column` if the page depends on it."""
        palette = get_palette(self.app.current_theme)
        text = Text()
        for page in self.pages:
            style = "bold reverse" if page == self.page else palette.muted
            text.append(f" {PAGE_LABELS[page]} ", style)
        if self.page in _PER_VARIABLE_PAGES:
            term = int(view_state.trace.dataset.term_by_column[column])
            label = sanitise_line(view_state.narrator.get_column_label(column))
            colour = view_state.get_term_colour(term, palette)
            text.append(f"   {view_state.get_term_glyph(term)} {label}", f"bold {colour}")
            is_in_model = term in view_state.model_terms
            text.append(" is in the model" if is_in_model else " is left out", palette.muted)
        return text


def _order_columns(view_state: StepViewState) -> list[int]:
    """Return the model's columns in display order, then the rest by decreasing test statistic."""
    statistics = view_state.state.statistics[view_state.trace.dataset.term_by_column]
    model_columns = view_state.state.column_indices[view_state.display_order].tolist()
    return list(dict.fromkeys([*model_columns, *(-statistics).argsort(kind="stable").tolist()]))
