"""An animated grid with one row for each replicate, beside a histogram of their model sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.timer import Timer

from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.retained import MAX_RETAINED_REPLICATES
from stepaway.reports.replicate_grid import ReplicateGrid
from stepaway.tui.stepper.text_fitting import GrowingParagraph
from stepaway.tui.tab import make_binding
from stepaway.tui.widgets.box import Column, Row
from stepaway.tui.widgets.chart import ChartView
from stepaway.tui.widgets.lines import LineWidget

_TICK_SECONDS = 0.1
_INITIAL_ROWS_PER_TICK = 0.15
_ACCELERATION_FACTOR = 1.035  # multiplies the rows per tick at each tick


@dataclass
class ReplicateSelected(Message):
    """The user has asked to open the replicate at `replicate_index`."""

    replicate_index: int


class _ResultsSource(NamedTuple):
    """A function that returns a batch's latest results, and the cell and method to show."""

    get_results: Callable[[], Results]
    cell_index: int
    method_index: int


class ReplicateGridRows(LineWidget):
    """Draws each replicate's selected true and nuisance terms as a row of glyphs."""

    grid: ReplicateGrid | None = None
    cursor_index: int | None = None  # None keeps the newest rows in view

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        grid = self.grid
        if grid is None:
            return []
        stop = len(grid)
        if self.cursor_index is not None:
            stop = min(max(self.cursor_index + height // 2, height), stop)
        return [self._render_row(grid, i, width) for i in range(max(stop - height, 0), stop)]

    def _render_row(self, grid: ReplicateGrid, replicate_index: int, width: int) -> Text:
        palette = self.palette
        index_style = "bold reverse" if replicate_index == self.cursor_index else palette.muted
        line = Text.assemble((f"{replicate_index:>4}", index_style), " ")
        if np.isnan(grid.true_counts[replicate_index]):
            return line.append("no model", palette.muted)

        true_count = int(grid.true_counts[replicate_index])
        if grid.true_variable_count <= (width - 6) // 2:
            line.append("●" * true_count, palette.true)
            line.append("·" * (grid.true_variable_count - true_count), palette.muted)
        else:
            line.append(f"●×{true_count:<{len(str(grid.true_variable_count))}}", palette.true)

        nuisance_count = int(grid.nuisance_counts[replicate_index])
        available_width = width - len(line) - 1
        if nuisance_count <= available_width:
            glyphs = "○" * nuisance_count
        else:
            glyphs = f"×{nuisance_count}".rjust(max(available_width, 0), "○")
        return line.append(f" {glyphs}", palette.nuisance)


class ReplicateGridView(Column, can_focus=True):
    """Adds the replicates of a running batch at an increasing rate, with their totals."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move_cursor(-1)", "choose", key_display="↑↓"),
        Binding("down", "move_cursor(1)", show=False),
        make_binding(
            "enter", "open_replicate", "open", "Open the chosen replicate in the Step tab", "enter"
        ),
        make_binding(
            "space", "toggle_playback", "play/pause", "Pause or resume the replicates", True
        ),
        make_binding("right", "add_row", "one more", "Add one replicate", "→"),
        make_binding("end,v", "add_all_rows", "all", "Add all the replicates at once", "v"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._totals = GrowingParagraph(classes="totals")
        self._grid_rows = ReplicateGridRows()
        self._chart_view = ChartView()
        self._results_source: _ResultsSource | None = None
        self._full_grid: ReplicateGrid | None = None  # the loaded rows, shown or not
        self._shown_row_count = 1.0  # fractional, since a tick may add less than one row
        self._rows_per_tick = _INITIAL_ROWS_PER_TICK
        self._timer: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self._totals
        yield Row(self._grid_rows, self._chart_view)

    @property
    def is_complete(self) -> bool:
        """Whether playback has requested every row. The batch may not have computed them yet."""
        return self._shown_row_count >= self._target_row_count

    @property
    def _target_row_count(self) -> int:
        if self._results_source is None:
            return 0
        replicate_count = self._results_source.get_results().study.replicate_count
        return min(replicate_count, MAX_RETAINED_REPLICATES)

    @property
    def _loaded_row_count(self) -> int:
        return 0 if self._full_grid is None else len(self._full_grid)

    def start_playback(
        self, get_results: Callable[[], Results], cell_index: int = 0, method_index: int = 0
    ) -> None:
        """Play from the first row. `get_results` is polled for the batch's latest results."""
        self._results_source = _ResultsSource(get_results, cell_index, method_index)
        self._full_grid = None
        self._grid_rows.cursor_index = None
        self._shown_row_count = 1.0
        self._rows_per_tick = _INITIAL_ROWS_PER_TICK
        self.set_playing(True)
        self._update_contents()

    def set_playing(self, is_playing: bool) -> None:
        """Resume or pause the timer that adds rows."""
        if self._timer:
            self._timer.stop()
            self._timer = None
        if is_playing:
            self._timer = self.set_interval(_TICK_SECONDS, self._advance_playback)
        is_paused = not (is_playing or self.is_complete)
        self._grid_rows.border_subtitle = "Paused. Press space to resume." if is_paused else ""

    def _advance_playback(self) -> None:
        """Advance by one tick, unless the batch has yet to compute the rows already requested."""
        if self.is_complete and self._loaded_row_count >= self._target_row_count:
            self.set_playing(False)
        elif self._loaded_row_count >= int(self._shown_row_count):
            self._shown_row_count += self._rows_per_tick
            self._rows_per_tick *= _ACCELERATION_FACTOR
        self._update_contents()

    def _update_contents(self) -> None:
        """Load more rows if needed, and redraw the rows, the totals and the histogram."""
        assert self._results_source is not None
        get_results, cell_index, method_index = self._results_source
        results = get_results()
        if self._full_grid is None or self._loaded_row_count < min(
            self._shown_row_count, results.completed_counts[cell_index], MAX_RETAINED_REPLICATES
        ):
            self._full_grid = ReplicateGrid.from_results(results, cell_index, method_index)
        grid = self._full_grid.take_first(int(self._shown_row_count))
        previous_grid = self._grid_rows.grid
        if previous_grid is None or len(grid) != len(previous_grid) or len(grid) < 2:
            self._totals.show_text(grid.describe_totals())
            self._chart_view.show_chart(grid.build_histogram())
        self._grid_rows.grid = grid
        self._grid_rows.border_title = grid.legend
        self._grid_rows.invalidate_lines()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "open_replicate" or self._grid_rows.cursor_index is not None

    def action_move_cursor(self, offset: int) -> None:
        """Pause, and move the cursor by `offset` rows. It first appears on the last row."""
        self.set_playing(False)
        grid_rows = self._grid_rows
        if not grid_rows.grid:
            return
        last_index = len(grid_rows.grid) - 1
        if grid_rows.cursor_index is None:
            grid_rows.cursor_index = last_index
        else:
            grid_rows.cursor_index = min(max(grid_rows.cursor_index + offset, 0), last_index)
        grid_rows.invalidate_lines()
        self.refresh_bindings()

    def action_open_replicate(self) -> None:
        self.post_message(ReplicateSelected(self._grid_rows.cursor_index or 0))

    def action_toggle_playback(self) -> None:
        self._grid_rows.cursor_index = None
        self.set_playing(self._timer is None)
        self.refresh_bindings()

    def action_add_row(self) -> None:
        self.set_playing(False)
        self._shown_row_count = min(int(self._shown_row_count) + 1, self._target_row_count)
        self._grid_rows.cursor_index = None
        self._update_contents()

    def action_add_all_rows(self) -> None:
        """Request all rows, and keep playing until the batch has computed them."""
        self._shown_row_count = self._target_row_count
        self._grid_rows.cursor_index = None
        self.set_playing(True)
        self._update_contents()
