"""Axes and marks on a braille canvas, with margins small enough for a plot five rows high."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.text import Text
from textual.geometry import Region

from stepaway.engine.text import sanitise_line
from stepaway.tui.widgets.lines import LineWidget
from stepaway.tui.widgets.ticks import compute_row_scale, compute_ticks, format_tick, label_rows

_BRAILLE_BLANK = 0x2800
_BRAILLE_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]], np.uint8)  # by dot row and column
# In a smaller plot, too many full-cell points would overlap.
_MIN_CELLS_PER_POINT = 7
_MIN_ROWS_FOR_POINTS = 16


class Plot(LineWidget):
    """A canvas of `row_count` × `column_count` cells, on which subclasses implement `draw_plot`.

    Arguments called `x` and `y` are in data units, and need the axes to be drawn first.
    Those called `column` and `row` are cell indices, from the top left.
    """

    _plot_area = Region()  # the cells inside the axes
    _x_limits = (0.0, 1.0)
    _y_limits = (0.0, 1.0)
    column_count = 0
    row_count = 0
    min_left_margin = 1  # columns for the y axis and its labels

    def draw_plot(self) -> None:
        """Draw on the blank canvas. Not called if the widget is too small for axes."""
        raise NotImplementedError

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        self.column_count = width
        self.row_count = height
        self._cells = [[(" ", "")] * width for _ in range(height)]  # (glyph, style)
        if width > 14 and height > 2:
            self.draw_plot()
        return [_join_cells(row) for row in self._cells]

    @contextmanager
    def restrict_canvas(self, region: Region) -> Iterator[None]:
        """Make `region` the whole canvas, with its own cell indices, inside the `with` block."""
        outer_cells = self._cells
        outer_size = self.column_count, self.row_count
        outer_rows = outer_cells[region.y : region.bottom]
        self._cells = [row[region.x : region.right] for row in outer_rows]
        self.column_count, self.row_count = region.size
        try:
            yield
        finally:
            for outer_row, row in zip(outer_rows, self._cells, strict=True):
                outer_row[region.x : region.right] = row
            self._cells = outer_cells
            self.column_count, self.row_count = outer_size

    def write_text(self, start_column: int, row: int, text: str, style: str = "") -> None:
        """Write `text`, clipped to the canvas. A glyph that is not one cell wide becomes "?"."""
        for column, glyph in enumerate(sanitise_line(text), start_column):
            if 0 <= column < self.column_count and 0 <= row < self.row_count:
                self._cells[row][column] = glyph if cell_len(glyph) == 1 else "?", style

    def fill_empty_cells(self, cells: Iterable[tuple[int, int]], glyph: str, style: str) -> None:
        """Write `glyph` in each (column, row) of `cells` that is still blank."""
        for column, row in cells:
            if self._cells[row][column][0] == " ":
                self._cells[row][column] = glyph, style

    def draw_label(self, start_columns: Iterable[int], row: int, text: str, style: str) -> bool:
        """Write `text` at the first of `start_columns` that hides only dotted lines.

        Return whether there is such a column.
        """
        row_text = "".join(glyph for glyph, _ in self._cells[row])
        for start in start_columns:
            covered_text = row_text[start : start + len(text)]
            if start >= 0 and len(covered_text) == len(text) and not covered_text.strip(" ┊┈"):
                self.write_text(start, row, text, style)
                return True
        return False

    def draw_y_axis(
        self,
        span: tuple[float, float],
        top_margin: int = 0,
        max_tick: float = math.inf,
        quoted_values: Sequence[float] = (),
    ) -> None:
        """Draw a y axis that includes `span`, below `top_margin` rows, and set the plot area.

        Ticks above `max_tick` are omitted. So are all, if their labels would fill half the width.
        Each of `quoted_values` replaces the label of any tick in its row.
        """
        top_margin = min(top_margin, self.row_count - 2)
        height = self.row_count - top_margin - 1
        scale = compute_row_scale(*_pad_degenerate_span(span), height)
        self._y_limits = scale.limits
        labels = {
            tick: f"{label}┤"
            for tick, label in label_rows(scale, height, quoted_values).items()
            if round(tick, 9) <= max_tick
        }
        if any(len(label) > self.column_count // 2 for label in labels.values()):
            labels = {}
        margin = max([self.min_left_margin, *map(len, labels.values())])
        self._plot_area = Region(margin, top_margin, self.column_count - margin, height)
        for row in range(top_margin, top_margin + height):
            self.write_text(margin - 1, row, "│", self.palette.muted)
        for tick, label in labels.items():
            row = int(self.to_cell_coordinates(0, tick)[1])
            self.write_text(0, row, label.rjust(margin), self.palette.muted)

    def draw_x_axis(
        self,
        span: tuple[float, float],
        ticks: Sequence[tuple[float, str]] | None = None,
        is_integer: bool = False,
    ) -> None:
        """Label the x axis over `span`, below the plot area that `draw_y_axis` has set.

        `ticks` holds (value, label) pairs; by default they are computed. The two outer labels are
        written first, and a label that would touch another is omitted.
        """
        self._x_limits = _pad_degenerate_span(span)
        if ticks is None:
            max_intervals = min(self._plot_area.width // 5, 14)
            values = compute_ticks(*self._x_limits, max_intervals, 1 if is_integer else 0)
            ticks = [(value, format_tick(value)) for value in values]
        used_columns: set[int] = set()
        for value, label in (*ticks[:1], *ticks[-1:], *ticks[1:-1]):
            start = int(self.to_cell_coordinates(value, 0)[0]) - (len(label) - 1) // 2
            start = max(min(start, self.column_count - len(label)), 0)
            if used_columns.isdisjoint(range(start - 1, start + len(label) + 1)):
                self.write_text(start, self._plot_area.bottom, label, self.palette.muted)
                used_columns.update(range(start, start + len(label)))

    def to_cell_coordinates(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return the fractional (column, row) of scalars or arrays, clipped to the axes."""
        x_min, x_max = self._x_limits
        y_min, y_max = self._y_limits
        area = self._plot_area
        x_fraction = (x - x_min) / (x_max - x_min)
        y_fraction = (y_max - y) / (y_max - y_min)
        return (
            area.x + np.clip(x_fraction, 0, 1) * (area.width - 0.01),
            area.y + np.clip(y_fraction * area.height, 0, area.height - 0.01),
        )

    def draw_polyline(self, x: Any, y: Any, style: str) -> None:
        """Join the points with finite `y` by braille dots, omitting parts outside the y axis."""
        is_finite = np.isfinite(y)
        if is_finite.sum() < 2:
            return
        x = x[is_finite]
        y = y[is_finite]
        sample_count = 4 * self._plot_area.width + 8 * len(x) + 8 * self._plot_area.height
        sample_indices = np.linspace(0, len(x) - 1, sample_count)
        x = np.interp(sample_indices, np.arange(len(x)), x)
        y = np.interp(sample_indices, np.arange(len(y)), y)
        y_min, y_max = self._y_limits
        tolerance = 1e-9 * (y_max - y_min)
        is_in_range = (y >= y_min - tolerance) & (y <= y_max + tolerance)
        self.draw_dots(x[is_in_range], y[is_in_range], style)

    def draw_dots(self, x: Any, y: Any, style: str) -> None:
        """Draw each finite point as one braille dot, of which a cell has 4 rows and 2 columns."""
        is_finite = np.isfinite(x) & np.isfinite(y)
        columns, rows = self.to_cell_coordinates(x[is_finite], y[is_finite])
        row_indices, dot_rows = np.divmod((4 * rows).astype(int), 4)
        column_indices, dot_columns = np.divmod((2 * columns).astype(int), 2)
        patterns = np.zeros((self.row_count, self.column_count), np.uint8)
        dot_bits = _BRAILLE_BITS[dot_rows, dot_columns]
        np.bitwise_or.at(patterns, (row_indices, column_indices), dot_bits)
        for row, column in np.argwhere(patterns).tolist():
            self._cells[row][column] = chr(_BRAILLE_BLANK + patterns.item(row, column)), style

    def draw_points(self, x: Any, y: Any, style: str) -> None:
        """Draw each finite point as a full cell, or as a braille dot if the plot is crowded.

        Full cells are preferred because a braille dot is hard to see on a projector.
        """
        area = self._plot_area
        if area.height < _MIN_ROWS_FOR_POINTS or area.area < _MIN_CELLS_PER_POINT * len(x):
            self.draw_dots(x, y, style)
            return
        is_finite = np.isfinite(x) & np.isfinite(y)
        for column, row in zip(*self.to_cell_coordinates(x[is_finite], y[is_finite]), strict=True):
            self._cells[int(row)][int(column)] = "•", style

    def draw_marker(self, x: float, y: float, glyph: str, style: str) -> None:
        """Write `glyph` at the point, if `y` is finite."""
        if math.isfinite(y):
            column, row = self.to_cell_coordinates(x, y)
            self.write_text(int(column), int(row), glyph, style)

    def draw_vertical_bar(self, x_start: float, x_stop: float, y: float, style: str) -> None:
        """Draw a bar up to `y` from 0, which is the centre of the bottom row, in eighths of a row.

        A positive `y` of less than a quarter of a row is drawn as a line.
        """
        if y <= 0:
            return
        start, top_row = self.to_cell_coordinates(x_start, y)
        stop, _ = self.to_cell_coordinates(x_stop, y)
        zero_row = self._plot_area.bottom - 1
        eighth_count = round(8 * (zero_row - top_row))  # above the top edge of `zero_row`
        gap = 1 if stop - start > 3 else 0
        width = max(round(stop) - round(start) - gap, 1)
        self.write_text(round(start), zero_row, ("▀" if eighth_count > -2 else "─") * width, style)
        for row_offset in range(math.ceil(eighth_count / 8)):
            glyph = " ▁▂▃▄▅▆▇█"[min(eighth_count - 8 * row_offset, 8)]
            self.write_text(round(start), zero_row - 1 - row_offset, glyph * width, style)


def _join_cells(cells: Sequence[tuple[str, str]]) -> Text:
    """Return one row of (glyph, style) cells as text, with one span for each run of a style."""
    runs = groupby(cells, itemgetter(1))
    return Text.assemble(*(("".join(map(itemgetter(0), run)), style) for style, run in runs))


def _pad_degenerate_span(span: tuple[float, float]) -> tuple[float, float]:
    """Return `span`, widened if its ends are equal: by a tenth of their value; 0 to (0, 1)."""
    low, high = map(float, span)
    if high - low > 1e-9 * abs(high):
        return low, high
    if high == 0:
        return 0, 1
    return low - abs(high) / 10, high + abs(high) / 10
