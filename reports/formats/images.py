"""Save charts as PNG, SVG or PDF, in the app's colours. Markers repeat what colours encode."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
lazy from matplotlib import rc_context
lazy from matplotlib.figure import Figure
lazy from matplotlib.rcsetup import cycler

from stepaway.engine.errors import InputError
from stepaway.engine.files import check_output_path, create_file_atomically
from stepaway.engine.text import sanitise_line
from stepaway.engine.trace.dataset import TermRole
from stepaway.reports.charts.chart import Chart, Series
from stepaway.reports.colours import LIGHT_PALETTE

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
_SERIES_MARKERS = "os^Dv"
_ROW_HEIGHT_INCHES = 4.6
_PANEL_HEIGHT_INCHES = 1.9
_MAX_PANEL_COLUMNS = 4
_FILL_COLOURS = {
    TermRole.TRUE: LIGHT_PALETTE.true,
    TermRole.PROXY: "#e8b98f",
    TermRole.NOISE: "white",
}
_ROLE_STYLES: dict[str, dict[str, Any]] = {
    "fitted": {"marker": "s"},
    "fresh": {"marker": "D", "linestyle": "--"},
    "tuning": {"marker": "v", "linestyle": "-."},
    "true": {"marker": "o"},
    "proxy": {"marker": "o", "fillstyle": "left", "markerfacecoloralt": "white", "linestyle": "-."},
    "noise": {"marker": "o", "markerfacecolor": "white", "linestyle": "--"},
}
_RC_PARAMS: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 13,
    "legend.frameon": False,
    "lines.linewidth": 2,
}


def check_image_path(path: Path, force: bool = False) -> None:
    """Raise InputError unless an image can be saved at `path`. `force` allows overwriting."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: a plot must end in {', '.join(IMAGE_SUFFIXES)}.")
    if find_spec("matplotlib") is None:
        raise InputError('Plots need the extra "plot". In the checkout: pip install ".[plot]"')
    check_output_path(path, force)


def save_image(path: Path, title: str, charts: Sequence[Chart], force: bool = False) -> None:
    """Draw `charts`, two to a row, and write the figure atomically. `force` allows overwriting."""
    check_image_path(path, force)
    column_count = min(len(charts), 2)
    row_count = math.ceil(len(charts) / column_count)
    width_inches = 8 if column_count == 1 else 12.8
    colour_cycle = {"axes.prop_cycle": cycler(color=LIGHT_PALETTE.series_colours)}
    with rc_context(_RC_PARAMS | colour_cycle), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        height_inches = row_count * max(map(_compute_height_inches, charts))
        figure = Figure((width_inches, height_inches), dpi=150, layout="constrained")
        if title:
            figure.suptitle(textwrap.fill(sanitise_line(title), int(9 * width_inches)), fontsize=13)
        subfigures = figure.subfigures(row_count, column_count, squeeze=False)
        for subfigure, chart in zip(subfigures.flat, charts, strict=False):
            if chart.kind == "panels" or (chart.kind == "bars" and len(chart.series) > 1):
                _draw_small_multiples(subfigure, chart)
            else:
                _draw_chart(subfigure.add_subplot(), chart)
        with create_file_atomically(path, force) as temporary_path:
            figure.savefig(temporary_path)


def _compute_grid_shape(chart: Chart) -> tuple[int, int]:
    """Return the numbers of rows and columns of the small multiples of `chart`."""
    panel_count = len(chart.series)
    if chart.kind != "panels":
        return 1, panel_count
    column_count = min(math.ceil(math.sqrt(panel_count)), _MAX_PANEL_COLUMNS)
    return math.ceil(panel_count / column_count), column_count


def _compute_height_inches(chart: Chart) -> float:
    return max(_ROW_HEIGHT_INCHES, _PANEL_HEIGHT_INCHES * _compute_grid_shape(chart)[0])


def _draw_small_multiples(subfigure: Any, chart: Chart) -> None:
    """Draw each series of `chart` in its own panel of `subfigure`, with shared axes."""
    row_count, column_count = _compute_grid_shape(chart)
    panels = subfigure.subplots(row_count, column_count, sharex=True, sharey=True, squeeze=False)
    for axes, series in zip(panels.flat, chart.series, strict=False):
        panel_chart = replace(chart, series=[series])
        if chart.kind == "bars":
            _draw_bars(axes, panel_chart)
            heading = f"{chart.x_label} {series.label}"
        else:
            _draw_lines(axes, panel_chart)
            heading = series.label
        if not np.isfinite(series.y).any():
            axes.text(0.5, 0.5, "no values", transform=axes.transAxes, ha="center", fontsize=10)
        axes.set_title(textwrap.fill(sanitise_line(heading), 22), fontsize=11)
        axes.tick_params(labelsize=10, labelbottom=True)
    for axes in panels.flat[len(chart.series) :]:
        axes.set_visible(False)
    if chart.kind == "panels":
        _set_grid_axes(panels[0, 0], chart, 60 // column_count)
        subfigure.supylabel(sanitise_line(chart.y_label), fontsize=13)
    x_label = chart.y_label if chart.kind == "bars" else chart.x_label
    footer_lines = [sanitise_line(x_label), *textwrap.wrap(sanitise_line(chart.note), 64)]
    subfigure.supxlabel("\n".join(footer_lines), fontsize=12)
    subfigure.suptitle(_wrap_title(chart), fontweight="bold", fontsize=13)


def _wrap_title(chart: Chart) -> str:
    return textwrap.fill(sanitise_line(chart.title), 52)


def _set_grid_axes(axes: Any, chart: Chart, width_in_characters: int) -> None:
    """Set the scales and x ticks of a chart of lines, omitting labels that would overlap."""
    if chart.has_log_x:
        axes.set_xscale("log")
        axes.minorticks_off()
    x_values = chart.apply_x_scale(chart.tick_positions)
    centres = (x_values - x_values[0]) / (np.ptp(x_values) or 1) * width_in_characters
    labels = list(map(sanitise_line, chart.tick_labels))
    shown_indices = [0]
    for index in (len(labels) - 1, *range(1, len(labels) - 1)):
        if all(
            abs(centres[index] - centres[other]) > (len(labels[index]) + len(labels[other]) + 1) / 2
            for other in shown_indices
        ):
            shown_indices.append(index)
    shown_labels = [label if index in shown_indices else "" for index, label in enumerate(labels)]
    axes.set_xticks(chart.tick_positions, shown_labels)
    if chart.has_percent_y:
        axes.set_ylim(0, min(max(1.05 * axes.get_ylim()[1], 1), 103))


def _draw_chart(axes: Any, chart: Chart) -> None:
    """Draw the series, reference lines, legend and labels of `chart` on Matplotlib `axes`."""
    draw_by_kind = {
        "layers": _draw_layers,
        "intervals": _draw_intervals,
        "lines": _draw_lines,
        "scatter": _draw_scatter,
        "bars": _draw_bars,
    }
    if chart.series:
        draw_by_kind.get(chart.kind, _draw_histogram)(axes, chart)
    for (x, label), line_style in zip(chart.reference_lines, (":", "--"), strict=False):
        axes.axvline(x, color="black", linestyle=line_style, linewidth=1.4, label=label)
    handles, labels = axes.get_legend_handles_labels()
    if legend := dict(zip(labels, handles, strict=True)):
        axes.legend(legend.values(), [label.removeprefix(" ") for label in legend], fontsize=11)
    if chart.kind == "lines":
        _set_grid_axes(axes, chart, 44)
    elif chart.kind == "histogram" or chart.has_integer_x:
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axes.set_title(_wrap_title(chart), fontweight="bold", fontsize=13)
    if chart.note:
        note = textwrap.fill(sanitise_line(chart.note), 80)
        anchor = {"xycoords": axes.xaxis.label, "textcoords": "offset points", "xytext": (0, -4)}
        axes.annotate(note, (0.5, 0), ha="center", va="top", fontsize=10, **anchor)
    if chart.kind == "bars":  # the bars are horizontal
        axes.set(xlabel=sanitise_line(chart.y_label))
    else:
        axes.set(xlabel=sanitise_line(chart.x_label), ylabel=sanitise_line(chart.y_label))


def _format_legend_label(series: Series) -> str | None:
    """Return the label with a leading space: Matplotlib drops one that begins with "_"."""
    return f" {sanitise_line(series.label)}" if series.label else None


def _draw_layers(axes: Any, chart: Chart) -> None:
    """Overlay lines, dots and horizontal lines, each styled by its role."""
    for series in chart.series:
        style: dict[str, Any] = {
            "color": LIGHT_PALETTE.get_role_colour(series.role),
            "label": _format_legend_label(series),
            **_ROLE_STYLES.get(series.role, {}),
        }
        if series.draw_style == "level":
            _draw_horizontal_line(axes, chart, series)
        elif series.draw_style == "dots":
            axes.plot(series.x, series.y, **style | {"linestyle": ""}, ms=4, alpha=0.6)
        else:
            is_thin = len(chart.series) > 6 and series.role != TermRole.TRUE
            marker_indices = [] if series.marker_index is None else [series.marker_index]
            style |= {
                "markevery": marker_indices,
                "markersize": 9,
                "linewidth": 1 if is_thin else 2.2,
            }
            if len(series.x) == 2 and not marker_indices:
                style |= {"marker": "", "linestyle": "-"}
            axes.plot(series.x, series.y, **style)
    setters = (axes.set_xlim, axes.set_ylim)
    for set_limits, (lower, upper) in zip(setters, chart.axis_limits, strict=True):
        margin = (upper - lower) / 25 or 0.5
        set_limits(lower - margin, upper + margin)


def _draw_horizontal_line(axes: Any, chart: Chart, series: Series) -> None:
    """Draw a labelled line. Where labels would overlap, the first line carries all of them."""
    axes.axhline(series.y[0], color=LIGHT_PALETTE.muted, linewidth=1, linestyle=":")
    min_distance = np.ptp(chart.axis_limits[1]) / 25
    nearby_labels = [
        other.label
        for other in chart.series
        if other.draw_style == "level" and abs(other.y[0] - series.y[0]) < min_distance
    ]
    axes.annotate(
        "\n".join(nearby_labels) if nearby_labels[:1] == [series.label] else "",
        (1, series.y[0]),
        xycoords=("axes fraction", "data"),
        color=LIGHT_PALETTE.muted,
        fontsize=10,
        va="center",
    )


def _draw_intervals(axes: Any, chart: Chart) -> None:
    """Draw a forest plot, with a cross beside each interval that misses its true coefficient."""
    estimates = chart.series[0]
    truth = chart.series[1] if len(chart.series) > 1 else None
    assert estimates.interval_bounds is not None
    axes.axvline(0, color=LIGHT_PALETTE.muted, linewidth=1)
    intervals = zip(estimates.y, *estimates.interval_bounds, strict=True)
    for row_index, (estimate, lower, upper) in enumerate(intervals):
        role = estimates.truths[row_index] if estimates.truths else "fitted"
        style = _ROLE_STYLES[role] | {
            "color": LIGHT_PALETTE.get_role_colour(role),
            "linestyle": "",
            "markersize": 8,
        }
        axes.plot([lower, upper], [row_index, row_index], color=style["color"])
        axes.plot(estimate, row_index, **style, label=str(role) if estimates.truths else None)
        if truth and (truth.y[row_index] < lower or truth.y[row_index] > upper):
            axes.annotate("✗", (1, row_index), xycoords=("axes fraction", "data"), va="center")
    if truth:
        axes.plot(truth.y, truth.x, "D", color="black", markersize=5, label=truth.label)
    _label_rows(axes, chart)
    left, right = axes.get_xlim()
    axes.set_xlim(left, right + 0.3 * (right - left))


def _draw_lines(axes: Any, chart: Chart) -> None:
    """Draw each series as a line with error bars and a distinct marker."""
    for index, series in enumerate(chart.series):
        marker = _SERIES_MARKERS[index]
        label = _format_legend_label(series) if len(chart.series) > 1 else None
        # Later markers are smaller, so that they do not hide those of an equal series.
        marker_size = 5 + 1.5 * (len(chart.series) - index - 1)
        axes.errorbar(
            series.x,
            series.y,
            series.standard_errors,
            marker=marker,
            markersize=marker_size,
            capsize=3,
            label=label,
        )


def _draw_scatter(axes: Any, chart: Chart) -> None:
    """Draw the points and the line y = x."""
    (series,) = chart.series
    style = {"s": 3, "alpha": 0.3, "linewidths": 0, "rasterized": True}
    axes.scatter(series.x, series.y, color=LIGHT_PALETTE.holdout, **style)
    minimum = min(series.x.min(), series.y.min())
    axes.axline((minimum, minimum), slope=1, color="black", linewidth=1, label="holdout = training")


def _draw_histogram(axes: Any, chart: Chart) -> None:
    """Draw a histogram of counts, or a density in the colour of its variable's role."""
    (series,) = chart.series
    if chart.kind == "density":
        colour = LIGHT_PALETTE.get_truth_colour(series.truths[0])
        axes.bar(series.x, series.y, series.x[1] - series.x[0], color=colour, alpha=0.6)
    else:
        axes.bar(series.x, series.y)


def _draw_bars(axes: Any, chart: Chart) -> None:
    """Draw labelled horizontal bars, coloured by term role if the series has roles."""
    (series,) = chart.series
    assert series.standard_errors is not None
    if not series.truths:
        axes.barh(series.x, series.y, xerr=series.standard_errors, capsize=3)
    for role in TermRole:
        mask = np.array([truth == role for truth in series.truths])
        if mask.any():
            axes.barh(
                series.x[mask],
                series.y[mask],
                xerr=series.standard_errors[mask],
                capsize=2,
                color=_FILL_COLOURS[role],
                edgecolor=LIGHT_PALETTE.get_truth_colour(role),
                label=str(role),
            )
    _label_rows(axes, chart)


def _label_rows(axes: Any, chart: Chart) -> None:
    """Label y = 0, 1, 2… with `tick_labels`, from the top down."""
    row_count = max(len(chart.tick_labels), 1)
    axes.set_yticks(
        range(len(chart.tick_labels)),
        map(sanitise_line, chart.tick_labels),
        fontsize=min(12, 240 / row_count),
    )
    axes.set_ylim(row_count - 0.5, -0.5)
