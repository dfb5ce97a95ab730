"""Draw a `Chart` in the terminal."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from rich.cells import cell_len
from rich.text import Text
from textual.geometry import Region

from stepaway.engine.aggregation.sums import Estimate
from stepaway.engine.text import sanitise_line
from stepaway.reports.charts.chart import ROLE_MARKERS, Chart, Series
from stepaway.reports.charts.grid_axis import convert_to_bars
from stepaway.reports.numbers import format_count, format_estimate, format_number
from stepaway.tui.palette import TRUTH_GLYPHS
from stepaway.tui.widgets.box import Row
from stepaway.tui.widgets.lines import fit_text_to_width, render_bar
from stepaway.tui.widgets.plot import Plot

_SOLID_BAR_TRANSLATION = str.maketrans("━╸", "█▌")
_SERIES_MARKERS = "●○■x+"
_MIN_PANEL_WIDTH = 18
_MIN_PANEL_HEIGHT = 6
_MIN_BAR_WIDTH = 8
_MAX_BAR_LABEL_WIDTH = 28
_BORDER_LABEL_MARGIN = 4  # the columns of a border that its label cannot use


class ChartView(Plot):
    """A widget that draws a `Chart` with the method `_plot_<kind>`."""

    _chart: Chart | None = None

    def show_chart(self, chart: Chart | None) -> None:
        """Display `chart`, or an empty frame titled "Working…" if it is None."""
        self._chart = chart
        self.invalidate_lines()

    def draw_plot(self) -> None:
        chart = self._chart
        if chart is None:
            self.border_title = Text("Working…")
            self.border_subtitle = Text("")
            return
        self._write_note(chart.note)
        title_height = len(self._wrap_title(chart)[1:])
        if chart.kind == "panels" and not self._choose_panel_grid(chart, title_height):
            chart = convert_to_bars(chart)
        title_lines = self._set_border_labels(chart)
        title_height = min(len(title_lines), max(self.row_count - 4, 0))
        for row, line in enumerate(title_lines[:title_height]):
            self.write_text(2, row, line, self.palette.muted)
        region = Region(0, title_height, self.column_count, self.row_count - title_height)
        with self.restrict_canvas(region):
            if not any(np.isfinite(series.y).any() for series in chart.series):
                self.write_text(1, 1, "Nothing to plot so far.", self.palette.muted)
                return
            if chart.kind not in ("bars", "layers", "panels"):
                self.write_text(0, 0, f"↑ {chart.y_label}", self.palette.muted)
            getattr(self, f"_plot_{chart.kind}")(chart)

    def _set_border_labels(self, chart: Chart) -> list[str]:
        """Label the borders, and return the lines of the title that the top one cannot hold."""
        role_by_label = {
            series.label: series.role
            for series in chart.series
            if series.label and series.draw_style != "level"
        }
        if chart.kind == "layers" and len(role_by_label) > 1:
            self._set_layer_legend(chart, role_by_label)
            return []
        subtitle = f"{chart.x_label} →"
        if chart.kind == "bars":
            subtitle = chart.y_label
        elif chart.kind in ("layers", "panels"):
            subtitle = f"↑ {chart.y_label}  → {chart.x_label}"
        self.border_subtitle = Text(sanitise_line(subtitle))
        lines = self._wrap_title(chart)
        self.border_title = Text("".join(lines[:1]))
        return lines[1:]

    def _wrap_title(self, chart: Chart) -> list[str]:
        return textwrap.wrap(sanitise_line(chart.title), self.column_count - _BORDER_LABEL_MARGIN)

    def _set_layer_legend(self, chart: Chart, role_by_label: dict[str, str]) -> None:
        """Put the legend in the top border, and the title in the bottom.

        If the legend is too wide, its last entry moves to the bottom, beside the y label.
        """
        max_width = self.column_count - _BORDER_LABEL_MARGIN
        entries = [
            Text(
                f"{ROLE_MARKERS.get(role, '')} {sanitise_line(label)}",
                self.palette.get_role_colour(role),
            )
            for label, role in role_by_label.items()
        ]
        subtitle = Text(sanitise_line(chart.title))
        if Text(" ").join(entries).cell_len > max_width:
            last_entry = entries.pop()
            subtitle = Text.assemble(last_entry, "  ", subtitle)
            if subtitle.cell_len > max_width:
                subtitle = Text.assemble(last_entry, " ", sanitise_line(chart.y_label))
        self.border_title = Text(" ").join(entries)
        self.border_subtitle = subtitle

    def _write_note(self, note: str) -> None:
        """Write `note` on the bottom rows, and leave at least three rows for the plot."""
        if max_lines := max(self.row_count - 3, 0):
            lines = textwrap.wrap(note, self.column_count - 2, max_lines=max_lines, placeholder="…")
            for row, line in enumerate(lines, self.row_count - len(lines)):
                self.write_text(1, row, line, self.palette.muted)
            self.row_count -= len(lines)

    def _plot_layers(self, chart: Chart) -> None:
        """Draw lines and points on shared axes, then the reference lines, then the markers."""
        x_span, y_span = chart.axis_limits
        marked_values = [
            float(series.y[series.marker_index])
            for series in chart.series
            if series.marker_index is not None
        ]
        self.draw_y_axis(y_span, quoted_values=marked_values if chart.quotes_markers else ())
        self.draw_x_axis(x_span, is_integer=chart.has_integer_x)
        palette = self.palette
        for series in chart.series:
            if series.draw_style != "level":
                draw = self.draw_polyline if series.draw_style == "line" else self.draw_points
                draw(series.x, series.y, palette.get_role_colour(series.role))
        for x, label in chart.reference_lines:
            column = int(self.to_cell_coordinates(x, 0)[0])
            self._draw_vertical_line(column, palette.accent)
            start_columns = [column + 1, column - len(label)]
            self.draw_label(start_columns, self._plot_area.y, label, palette.accent)
        self._draw_horizontal_lines(chart)
        for series in chart.series:
            if series.marker_index is not None:
                x = series.x[series.marker_index]
                y = series.y[series.marker_index]
                if y > self._y_limits[1]:
                    glyph = "↑"
                elif y < self._y_limits[0]:
                    glyph = "↓"
                else:
                    glyph = ROLE_MARKERS[series.role]
                self.draw_marker(x, y, glyph, palette.get_role_colour(series.role))

    def _draw_vertical_line(self, column: int, style: str) -> None:
        rows = range(self._plot_area.y, self._plot_area.bottom)
        self.fill_empty_cells([(column, row) for row in rows], "┊", style)

    def _draw_horizontal_lines(self, chart: Chart) -> None:
        """Draw each constant series as a dotted line. Those in the same row share one label.

        A label that would hide a curve goes in an adjacent row, with an arrow to its line.
        """
        area = self._plot_area
        style = self.palette.muted
        labels_by_row: dict[int, list[str]] = {}
        for series in chart.series:
            if series.draw_style == "level":
                row = int(self.to_cell_coordinates(0, series.y[0])[1])
                labels_by_row.setdefault(row, []).append(series.label)
        for row, labels in labels_by_row.items():
            label = ", ".join(labels)
            cells = [(column, row) for column in range(area.x, area.right)]
            self.fill_empty_cells(cells, "┈", style)
            if self.draw_label([area.right - len(label) - 1], row, f"┈{label}", style):
                continue
            start_columns = range(area.right - len(label) - 2, area.x - 1, -1)
            if self.draw_label(start_columns, row, f"┈{label}┈", style):
                continue
            for label_row, arrow in ((row + 1, "↑"), (row - 1, "↓")):
                is_free = area.y <= label_row < area.bottom and label_row not in labels_by_row
                if is_free and self.draw_label(start_columns, label_row, f"{arrow} {label}", style):
                    break

    def _plot_density(self, chart: Chart) -> None:
        """Draw a histogram with equal bins centred on `x`, and two labelled reference lines."""
        series = chart.series[0]
        half_width = (series.x[1] - series.x[0]) / 2
        bin_edges = np.append(series.x - half_width, series.x[-1] + half_width)
        self.draw_y_axis((0, series.y.max()), top_margin=2, max_tick=100)
        self.draw_x_axis((bin_edges[0], bin_edges[-1]))
        # One bar for each screen column, with the height of the bin that holds its centre.
        column_edges = np.linspace(bin_edges[0], bin_edges[-1], self._plot_area.width + 1)
        bin_indices = np.searchsorted(bin_edges, (column_edges[1:] + column_edges[:-1]) / 2) - 1
        colour = self.palette.get_truth_colour(series.truths[0])
        heights = series.y[bin_indices]
        for start, stop, height in zip(column_edges[:-1], column_edges[1:], heights, strict=True):
            self.draw_vertical_bar(start, stop, height, colour)
        line_columns = [int(self.to_cell_coordinates(x, 0)[0]) for x, _ in chart.reference_lines]
        styles = "bold", f"bold {self.palette.accent}"
        for index, (_, name) in enumerate(chart.reference_lines):
            glyph = "◆▼"[index]
            column = line_columns[index]
            other_column = line_columns[1 - index]
            # The labels point away from each other. At a tie, the first goes on the left.
            if column < other_column or (column == other_column and index == 0):
                label = f"{name} {glyph}"
                start = column - len(name) - 1
            else:
                label = f"{glyph} {name}"
                start = column + 1 if column == other_column else column
            self.draw_label(range(max(start, 0), self.column_count), 1, label, styles[index])
            self._draw_vertical_line(column, styles[index])

    def _plot_histogram(self, chart: Chart) -> None:
        """Draw the frequencies of 0, 1, 2…, in wider bins if they outnumber the columns."""
        frequencies = chart.series[0].y
        bin_width = math.ceil(len(frequencies) / max(self.column_count - 7, 1))
        bin_starts = np.arange(0, len(frequencies), bin_width)
        heights = np.add.reduceat(frequencies, bin_starts)
        self.draw_y_axis((0, heights.max()), top_margin=1, max_tick=100)
        # Each bar gets an integer number of columns, so that all look equally wide.
        plot_width = self._plot_area.width
        x_range = plot_width / max(plot_width // len(bin_starts), 1) * bin_width
        self.draw_x_axis((-0.5, x_range - 0.5), is_integer=True)
        for start, height in zip(bin_starts.tolist(), heights.tolist(), strict=True):
            self.draw_vertical_bar(start - 0.5, start + bin_width - 0.5, height, self.palette.true)

    def _plot_scatter(self, chart: Chart) -> None:
        """Draw holdout against training error, and the line y = x. Outliers are only counted."""
        x = chart.series[0].x
        y = chart.series[0].y
        low = min(x.min(), y.min())
        high = max(x.max(), np.quantile(y, 0.995))
        self.draw_y_axis((low, high), top_margin=1)
        self.draw_x_axis((low, x.max()))
        diagonal = np.array([low, x.max()])
        self.draw_dots(x[y <= high], y[y <= high], self.palette.holdout)
        self.draw_polyline(diagonal, diagonal, self.palette.accent)
        legend = "── holdout = training"
        self.draw_label([self.column_count - len(legend) - 1], 0, legend, self.palette.accent)
        if outlier_count := int((y > high).sum()):
            note = f"↑ {outlier_count:,} more, up to {format_number(y.max())}"
            self.write_text(self.column_count - len(note) - 1, 1, note, self.palette.holdout)

    def _plot_lines(self, chart: Chart) -> None:
        """Draw each series as a line with markers over `tick_labels`, below a wrapped legend."""
        markers = _SERIES_MARKERS[: len(chart.series)]
        colours = self.palette.series_colours[: len(chart.series)]
        column = len(chart.y_label) + 5
        row = 0
        if len(chart.series) > 1:
            for series, marker, colour in zip(chart.series, markers, colours, strict=True):
                if column + len(series.label) + 2 > self.column_count and row < self.row_count - 4:
                    column = 2
                    row += 1
                legend = f"{marker} {series.label}"
                self.write_text(column, row, legend, colour)
                column += len(legend) + 2
        self._draw_grid_axes(chart, top_margin=row + 1)
        for series, colour in zip(chart.series, colours, strict=True):
            self.draw_polyline(chart.apply_x_scale(series.x), series.y, colour)
        self._draw_dodged_markers(chart, markers, colours)

    def _draw_dodged_markers(self, chart: Chart, markers: str, colours: Sequence[str]) -> None:
        """Mark each point of each series. Markers that share a cell are drawn side by side."""
        markers_by_cell: dict[tuple[int, int], dict[str, str]] = {}  # each maps glyph to colour
        for series, marker, colour in zip(chart.series, markers, colours, strict=True):
            is_finite = np.isfinite(series.y)
            x = chart.apply_x_scale(series.x[is_finite])
            for column, row in zip(*self.to_cell_coordinates(x, series.y[is_finite]), strict=True):
                markers_by_cell.setdefault((int(column), int(row)), {})[marker] = colour
        for (column, row), colour_by_marker in markers_by_cell.items():
            marker_count = len(colour_by_marker)
            start = max(column - (marker_count - 1) // 2, self._plot_area.x)
            start = min(start, self.column_count - marker_count)
            for offset, (marker, colour) in enumerate(colour_by_marker.items()):
                self.write_text(start + offset, row, marker, colour)

    def _draw_grid_axes(self, chart: Chart, top_margin: int) -> None:
        """Draw axes that include every series of `chart`, with x ticks at `tick_positions`."""
        self.draw_y_axis(chart.axis_limits[1], top_margin, 100 if chart.has_percent_y else math.inf)
        x_values = chart.apply_x_scale(chart.tick_positions)
        padding = np.ptp(x_values) / 25
        ticks = list(zip(x_values.tolist(), chart.tick_labels, strict=True))
        self.draw_x_axis((x_values[0] - padding, x_values[-1] + padding), ticks)

    def _choose_panel_grid(self, chart: Chart, top_margin: int = 0) -> tuple[int, int] | None:
        """Return the squarest (rows, columns) of legible panels, or None if they do not fit."""
        panel_count = len(chart.series)
        max_rows = (self.row_count - top_margin) // _MIN_PANEL_HEIGHT
        max_columns = self.column_count // _MIN_PANEL_WIDTH
        if max_rows * max_columns < panel_count:
            return None
        grid_columns = max(math.ceil(math.sqrt(panel_count)), math.ceil(panel_count / max_rows))
        grid_columns = min(grid_columns, max_columns)
        return math.ceil(panel_count / grid_columns), grid_columns

    def _plot_panels(self, chart: Chart) -> None:
        """Draw each series as a line in its own panel. All panels have the same axes."""
        grid_shape = self._choose_panel_grid(chart)
        assert grid_shape is not None
        grid_rows, grid_columns = grid_shape
        width = self.column_count // grid_columns
        height = self.row_count // grid_rows
        for index, series in enumerate(chart.series):
            row, column = divmod(index, grid_columns)
            with self.restrict_canvas(Region(column * width, row * height, width - 1, height)):
                self.write_text(0, 0, fit_text_to_width(series.label, width - 1), "bold")
                self._draw_grid_axes(chart, top_margin=1)
                if not np.isfinite(series.y).any():
                    self.write_text(self._plot_area.x + 1, 1, "no values", self.palette.muted)
                x = chart.apply_x_scale(series.x)
                self.draw_polyline(x, series.y, self.palette.true)
                for point_x, point_y in zip(x, series.y, strict=True):
                    self.draw_marker(point_x, point_y, "●", self.palette.true)

    def _plot_bars(self, chart: Chart) -> None:
        """Draw a column of labels, and beside it a panel of horizontal bars for each series."""
        truths = chart.series[0].truths
        prefixes = [f"{TRUTH_GLYPHS[truth]} " for truth in truths] or [""] * len(chart.tick_labels)
        labels = [prefix + label for prefix, label in zip(prefixes, chart.tick_labels, strict=True)]
        heading = chart.x_label if len(chart.series) > 1 else ""
        heading_height = 1 if heading else 0
        label_width = max(map(cell_len, [heading, *labels]))
        label_width = min(label_width, _MAX_BAR_LABEL_WIDTH, self.column_count // 2)
        available_width = self.column_count - label_width - 2
        estimate_texts = _format_bar_estimates(
            chart, available_width // len(chart.series) - _MIN_BAR_WIDTH
        )
        panel_count = min(len(chart.series), available_width // (len(estimate_texts[0][0]) + 1))
        if heading_height + len(labels) > self.row_count or panel_count < len(chart.series):
            labels = labels[: self.row_count - heading_height - 1]
            omitted_count = len(chart.tick_labels) * len(chart.series) - len(labels) * panel_count
            message = f"A larger window shows {format_count(omitted_count, 'more value')}."
            self.write_text(1, self.row_count - 1, message, self.palette.muted)
            self.row_count -= 1
        self.write_text(1, 0, fit_text_to_width(heading, label_width), "bold")
        rows_per_bar = min((self.row_count - heading_height) // len(labels), 4)
        bar_rows = [
            range(start, start + rows_per_bar)
            for start in range(heading_height, self.row_count, rows_per_bar)[: len(labels)]
        ]
        for index, (label, rows) in enumerate(zip(labels, bar_rows, strict=True)):
            colour = self.palette.get_truth_colour(truths[index]) if truths else ""
            self.write_text(1, rows[len(rows) // 2], fit_text_to_width(label, label_width), colour)
        # A series with `truths` holds percentages, so its full scale is 100.
        low, high = (0, 100) if truths else chart.axis_limits[1]
        for index, series in enumerate(chart.series[:panel_count]):
            panel_width = available_width // panel_count
            texts = estimate_texts[index]
            region = Region(label_width + 2 + index * panel_width, 0, panel_width, self.row_count)
            with self.restrict_canvas(region):
                if heading_height:
                    self.write_text(0, 0, fit_text_to_width(series.label, panel_width - 1), "bold")
                self._draw_bar_panel(series, texts, bar_rows, (min(low, 0), max(high, 0)))

    def _draw_bar_panel(
        self,
        series: Series,
        estimate_texts: Sequence[str],
        bar_rows: Sequence[range],
        span: tuple[float, float],
    ) -> None:
        """Draw each estimate and its bar, from 0, in `bar_rows`. Negative bars point left."""
        first_column = len(estimate_texts[0]) + 1
        full_width = max(self.column_count - first_column - 1, 0)
        full_scale = span[1] - span[0] or 1
        zero_column = first_column + round(-span[0] / full_scale * full_width)
        for index, rows in enumerate(bar_rows):
            self.write_text(0, rows[len(rows) // 2], estimate_texts[index])
            proportion = float(np.nan_to_num(series.y[index])) / full_scale
            if proportion < 0:
                bar_text = "━" * round(-proportion * full_width)
                start_column = zero_column - len(bar_text)
            else:
                bar_text = render_bar(proportion, full_width)
                start_column = zero_column
            colour = self.palette.get_truth_colour(series.truths[index]) if series.truths else ""
            if len(rows) > 1:  # solid bars, separated by a blank row
                bar_text = bar_text.translate(_SOLID_BAR_TRANSLATION)
            for row in rows[1:] or rows:
                self.write_text(start_column, row, bar_text, colour or self.palette.true)


def _format_bar_estimates(chart: Chart, max_width: int) -> list[list[str]]:
    """Return each series' estimates at one width; with standard errors if within `max_width`."""
    for includes_error in (True, False):
        texts = [_format_series_estimates(series, includes_error) for series in chart.series]
        width = max(len(text) for series_texts in texts for text in series_texts)
        if width <= max_width:
            break
    return [[text.rjust(width) for text in series_texts] for series_texts in texts]


def _format_series_estimates(series: Series, includes_error: bool) -> list[str]:
    assert series.standard_errors is not None
    estimates = (
        Estimate(value, np.nan_to_num(error)) if np.isfinite(value) else Estimate()
        for value, error in zip(series.y.tolist(), series.standard_errors.tolist(), strict=True)
    )
    return [format_estimate(estimate, includes_error=includes_error) for estimate in estimates]


class ChartPair(Row):
    """Two chart views, of which the second is hidden when there is only one chart."""

    def __init__(self) -> None:
        self._chart_views = ChartView(), ChartView()
        super().__init__(*self._chart_views)

    def show_charts(self, charts: Sequence[Chart], stacked: bool = False) -> None:
        """Show `charts` side by side, or if `stacked` one above the other with aligned x axes."""
        self.set_class(stacked, "stacked")
        self._chart_views[1].display = len(charts) > 1
        for view, chart in zip(self._chart_views, charts, strict=False):
            view.min_left_margin = 7 if stacked else 1
            view.show_chart(chart)
