"""Tests that the terminal's plots put each value where their ticks say that it is."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from stepaway.reports.charts.chart import Chart, Series
from stepaway.reports.charts.grid_axis import lay_out_grid_chart, locate_axis_values
from stepaway.reports.colours import DARK_PALETTE
from stepaway.tui.widgets.chart import ChartView


class DetachedChartView(ChartView):
    """A chart view that draws without an app."""

    palette = DARK_PALETTE
    border_title = None
    border_subtitle = None


def render_chart(chart, width=78, height=18):
    view = DetachedChartView()
    view.show_chart(chart)
    return [line.plain for line in view.draw_lines(width, height)]


def read_y_ticks(lines):
    """Return the value of each labelled row, by row index."""
    matches = ((row, re.match(r" *(\S+)┤", line)) for row, line in enumerate(lines))
    return {row: float(match[1].replace(",", "")) for row, match in matches if match}


def make_grid_chart(x_values, y_rows, **fields):
    x = np.array(x_values, float)
    series = [
        Series(f"m{index}", x, np.array(y, float), np.zeros(len(x)))
        for index, y in enumerate(y_rows)
    ]
    chart = Chart("lines", "Title", "n", "y", series, **fields)
    return lay_out_grid_chart(chart, locate_axis_values(x_values))


def test_marker_is_within_half_a_row_of_the_value_that_the_ticks_give():
    rng = np.random.default_rng(2018)
    for _ in range(1500):
        span = 10 ** rng.uniform(-6, 9)
        low = span * rng.choice([0, -0.5, 1, 30, -1000]) * rng.uniform(0.5, 2)
        value = rng.choice([low, low + span, low + span * rng.random()])
        series = Series("", np.ones(1), np.array([value]), role="fresh", marker_index=0)
        chart = Chart("layers", "", "", "", [series], x_limits=(0, 2), y_limits=(low, low + span))
        lines = render_chart(chart, 60, int(rng.integers(3, 46)))
        tick_rows, ticks = np.array(list(read_y_ticks(lines).items())).T
        assert len(ticks) >= 2
        row_step = (ticks[0] - ticks[-1]) / (tick_rows[-1] - tick_rows[0])
        assert -np.diff(ticks) == pytest.approx(row_step * np.diff(tick_rows), rel=1e-6)
        (marker_row,) = [row for row, line in enumerate(lines) if "◆" in line]
        row_value = ticks[0] - row_step * (marker_row - tick_rows[0])
        assert abs(value - row_value) <= 0.500001 * row_step


def test_value_in_the_legend_never_shares_a_row_with_a_different_label():
    rng = np.random.default_rng(2020)
    labelled_count = 0
    for _ in range(500):
        values = rng.uniform(17.1, 27.6, 2)
        all_series = [
            Series("", np.array([x]), np.array([value]), role=role, marker_index=0)
            for x, value, role in zip((0.5, 1.5), values, ("fitted", "fresh"), strict=True)
        ]
        limits = {"x_limits": (0, 2), "y_limits": (17.1, 27.6)}
        chart = Chart("layers", "", "", "", all_series, quotes_markers=True, **limits)
        lines = render_chart(chart, 38, int(rng.integers(4, 30)))
        for row, tick in read_y_ticks(lines).items():
            for glyph, value in zip("■◆", values, strict=True):
                if glyph in lines[row]:
                    labelled_count += 1
                    assert tick == pytest.approx(value, abs=0.05)
    assert labelled_count > 100


def test_equal_lines_all_keep_their_markers():
    lines = render_chart(make_grid_chart([1, 2], [[3, 4]] * 4))
    assert "".join(lines).count("●○■x") == 2


@pytest.mark.parametrize(
    ("x_values", "transform"), [([10, 20, 25, 50], np.array), ([10, 50, 200, 1000], np.log)]
)
def test_markers_are_to_scale_and_above_their_x_labels(x_values, transform):
    lines = render_chart(make_grid_chart(x_values, [[1, 1, 1, 1]]))
    (marker_line,) = [line for line in lines if "●" in line]
    columns = np.array([match.start() for match in re.finditer("●", marker_line)])
    scaled = transform(x_values)
    expected_columns = np.interp(scaled, scaled[[0, -1]], columns[[0, -1]])
    assert columns == pytest.approx(expected_columns, abs=1)
    labels = re.finditer(r"\S+", lines[-1])
    for column, value, label in zip(columns, x_values, labels, strict=True):
        assert label[0] == f"{value:,}"
        assert label.start() <= column < label.end()


@pytest.mark.parametrize("height", range(5, 30, 3))
def test_share_axis_begins_at_zero_and_has_no_tick_above_100(height):
    chart = make_grid_chart([1, 2], [[80, 100]], has_percent_y=True)
    ticks = read_y_ticks(render_chart(chart, height=height))
    assert ticks[height - 2] == 0
    assert max(ticks.values()) <= 100
    assert 0 not in read_y_ticks(render_chart(replace(chart, has_percent_y=False))).values()


def test_histogram_bar_ends_at_the_centre_of_the_row_of_its_tick():
    series = Series("", np.arange(2.0), np.array([40.0, 20.0]))
    lines = render_chart(Chart("histogram", "", "", "", [series]), height=7)
    line_by_tick = {tick: lines[row] for row, tick in read_y_ticks(lines).items()}
    assert re.fullmatch(r"40┤▄+ +", line_by_tick[40])
    assert re.fullmatch(r"20┤█+ ▄+ +", line_by_tick[20])
    assert re.fullmatch(r" 0┤▀+ ▀+ +", line_by_tick[0])


@pytest.mark.parametrize("x_values", [[1, 2], [1, 2, 3, 4]], ids=["bars", "panels"])
def test_thirteen_methods_are_all_named_or_else_counted(x_values):
    chart = make_grid_chart(x_values, [np.add(x_values, index) for index in range(13)])
    text = "\n".join(render_chart(chart))
    assert re.findall(r"m\d+", text) == [f"m{index}" for index in range(13)]
    assert "larger window" not in text
    text = "\n".join(render_chart(chart, height=10))
    omitted_count = (13 - len(re.findall(r"m\d+", text))) * len(x_values)
    assert f"A larger window shows {omitted_count} more values." in text


def test_small_multiples_become_bars_where_their_panels_would_be_illegible():
    chart = make_grid_chart([1, 2, 3, 4], [np.arange(4) + index for index in range(13)])
    large_text = "".join(render_chart(chart, 158, 38))
    small_text = "".join(render_chart(chart, 78, 17))
    assert (large_text.count("●"), "━" in large_text) == (13 * 4, False)
    assert (small_text.count("●"), "━" in small_text) == (0, True)


def test_negative_bar_points_left_of_zero():
    series = Series("", np.arange(2.0), np.array([-1.0, 3.0]), np.zeros(2))
    lines = render_chart(Chart("bars", "", "", "", [series], ["a", "b"]), height=3)
    negative_bar, positive_bar = (re.search("━+", line) for line in lines[:2])
    assert negative_bar.end() == positive_bar.start()
    assert len(positive_bar[0]) == pytest.approx(3 * len(negative_bar[0]), abs=2)


@pytest.mark.parametrize("y", [[0, 0], [1e9, 1e9 + 7], [np.nan, -2]], ids=str)
def test_grid_charts_draw_at_every_small_size(y):
    charts = [
        make_grid_chart([1, 2], [y] * 2, note="A note. " * 9),
        make_grid_chart([1, 2], [y] * 7, note="A note. " * 9),
        make_grid_chart([1, 2, 30, 400], [y * 2] * 7),
    ]
    for chart, width, height in product(charts, (15, 19, 40), range(3, 9)):
        assert [len(line) for line in render_chart(chart, width, height)] == [width] * height
