"""Lay out a metric's series along a grid axis: to scale, and in panels if there are many."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stepaway.engine.numerics.kernel import Floats
from stepaway.reports.charts.chart import Chart, Series
from stepaway.reports.numbers import format_setting

_MAX_OVERLAID_LINES = 5  # the number of series colours
_MAX_BAR_PANELS = 3
_LOG_SUFFIX = " (log scale)"
_MIN_LOG_RATIO = 10  # of the largest value to the smallest


def locate_axis_values(values: Sequence[Any]) -> dict[Any, float]:
    """Return the x of each distinct value, ascending: itself if all are numbers, else its index."""
    distinct_values = list(dict.fromkeys(values))
    if _are_numbers(distinct_values):
        return {value: float(value) for value in sorted(distinct_values)}
    return {value: float(index) for index, value in enumerate(distinct_values)}


def lay_out_grid_chart(chart: Chart, x_by_value: dict[Any, float]) -> Chart:
    """Return the "lines" `chart` with its ticks and scale; as bars or panels if it has many lines.

    `x_by_value` is the result of `locate_axis_values`.
    """
    x_values = list(x_by_value.values())
    chart = replace(
        chart, tick_labels=list(map(format_setting, x_by_value)), tick_positions=x_values
    )
    if len(chart.series) > _MAX_OVERLAID_LINES:
        if len(x_values) <= _MAX_BAR_PANELS:
            return convert_to_bars(chart)
        chart = replace(chart, kind="panels")
    if _is_log_scale_more_even(x_values):
        return replace(chart, x_label=chart.x_label + _LOG_SUFFIX, has_log_x=True)
    return chart


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) and math.isfinite(value) for value in values)


def _is_log_scale_more_even(x_values: Sequence[float]) -> bool:
    """Return whether the ascending `x_values` are widely spread, and less crowded as logs."""
    if len(x_values) < 3 or x_values[0] <= 0 or x_values[-1] < _MIN_LOG_RATIO * x_values[0]:
        return False
    return _compute_min_gap(np.log(x_values)) > _compute_min_gap(np.array(x_values))


def _compute_min_gap(x_values: Floats) -> float:
    """Return the smallest gap between the ascending `x_values`, as a proportion of their range."""
    return float(np.diff(x_values).min() / np.ptp(x_values))


def convert_to_bars(chart: Chart) -> Chart:
    """Return `chart` with a panel for each tick, which has a bar for each line."""
    values = np.full((len(chart.tick_positions), len(chart.series)), np.nan)
    standard_errors = values.copy()
    for line_index, line in enumerate(chart.series):
        tick_indices = np.searchsorted(chart.tick_positions, line.x)
        values[tick_indices, line_index] = line.y
        standard_errors[tick_indices, line_index] = line.standard_errors
    bar_indices = np.arange(float(len(chart.series)))
    panels = [
        Series(tick_label, bar_indices, y, errors)
        for tick_label, y, errors in zip(chart.tick_labels, values, standard_errors, strict=True)
    ]
    labels = [line.label for line in chart.series]
    return replace(
        chart,
        kind="bars",
        x_label=chart.x_label.removesuffix(_LOG_SUFFIX),
        series=panels,
        tick_labels=labels,
        tick_positions=(),
        has_log_x=False,
    )
