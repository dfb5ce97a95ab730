"""Build the charts of a batch's results."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stepaway.engine.aggregation.accumulator import MetricAccumulator
from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.aggregation.results import Results
from stepaway.engine.metrics import METRICS
from stepaway.engine.numerics.kernel import Ints
from stepaway.reports.charts.chart import Chart, ChartOptions, Series
from stepaway.reports.charts.grid_axis import lay_out_grid_chart, locate_axis_values
from stepaway.reports.charts.variables import build_estimates_chart, build_inclusion_chart
from stepaway.reports.failures import describe_chart_failures, get_comparable_accumulator
from stepaway.reports.numbers import capitalise_first, describe_cell, format_count, format_percent
from stepaway.scenarios.grids import format_axis_suffix

BATCH_CHARTS = ("size", "true", "scatter", "grid", "methods", "inclusion", "estimates")


def list_chart_names(results: Results, cell_index: int) -> list[str]:
    """Return the names in `BATCH_CHARTS` that apply to this study and cell."""
    study = results.study
    has_variable_results = VariableResults(results, cell_index).is_available
    is_applicable = {
        "true": study.cells[cell_index].true_variables > 0,
        "grid": bool(study.data_axes or study.method_axes),
        "methods": len(study.methods) > 1,
        "inclusion": has_variable_results,
        "estimates": has_variable_results,
    }
    return [name for name in BATCH_CHARTS if is_applicable.get(name, True)]


def build_batch_chart(name: str, results: Results, options: ChartOptions) -> Chart:
    """Return the chart called `name`, one of `BATCH_CHARTS`, with a note on any failures."""
    chart = _dispatch_chart(name, results, options)
    if name not in ("grid", "methods"):
        note = describe_chart_failures(results, [options.cell], [options.method], None)
        return replace(chart, note=note)
    study = results.study
    title = capitalise_first(study.adapt_nuisance_term(chart.title))
    return replace(chart, title=title, y_label=study.adapt_nuisance_term(chart.y_label))


def _dispatch_chart(name: str, results: Results, options: ChartOptions) -> Chart:
    """Call the builder for `name`. Without a grid axis, "grid" falls back to "methods"."""
    if name == "scatter":
        return _build_error_scatter(results, options)
    if name == "size":
        return _build_metric_histogram(results, options, "selected")
    if name == "true":
        return _build_metric_histogram(results, options, "true_selected")
    if name == "inclusion":
        return build_inclusion_chart(VariableResults(results, options.cell), options)
    if name == "estimates":
        return build_estimates_chart(VariableResults(results, options.cell), options)
    if name == "grid":
        study = results.study
        if options.axis in study.method_axes or (study.method_axes and not study.data_axes):
            return _build_method_axis_chart(results, options)
        if study.data_axes:
            return _build_data_axis_chart(results, options)
    return _build_method_bar_chart(results, options)


def resolve_chart_metric(results: Results, options: ChartOptions, name: str) -> str:
    """Return `options.metric`; by default, model size for "grid" and otherwise holdout error."""
    holdout_metric = f"{results.study.cells[options.cell].family.error_metric}_out"
    return options.metric or ("selected" if name == "grid" else holdout_metric)


def _build_metric_histogram(results: Results, options: ChartOptions, metric: str) -> Chart:
    """Return the histogram of `metric`, which is "selected" or "true_selected"."""
    value_counts = results.get_accumulator(options.cell, options.method).get_value_counts(metric)
    min_last_bin = (
        results.study.cells[options.cell].true_variables if metric == "true_selected" else 0
    )
    counts = np.array(
        [value_counts[value] for value in range(max([min_last_bin, *value_counts]) + 1)]
    )
    if metric == "selected":
        return build_size_histogram(counts)
    return _build_percent_histogram(
        counts, min_last_bin, "True variables found", "true variables found"
    )


def build_size_histogram(counts: Ints) -> Chart:
    """Return the histogram of model sizes, where `counts[k]` replicates selected k variables."""
    title = f"Model size (largest {max(len(counts) - 1, 0)})"
    return _build_percent_histogram(counts, 0, title, "variables in the final model")


def _build_percent_histogram(counts: Ints, min_last_bin: int, title: str, x_label: str) -> Chart:
    """Return `counts` as percentages, up to the 99.9th percentile or `min_last_bin` if greater."""
    percentages = 100 * counts / max(int(counts.sum()), 1)
    # A few outliers would compress the other bins. The size histogram's title gives the maximum.
    last_bin = max(int(np.searchsorted(percentages.cumsum(), 99.9)), min_last_bin)
    percentages = percentages[: last_bin + 1]
    series = [Series("", np.arange(float(len(percentages))), percentages)] if counts.any() else []
    return Chart("histogram", title, x_label, "% of replicates", series, has_percent_y=True)


def _build_error_scatter(results: Results, options: ChartOptions) -> Chart:
    """Return a scatter plot of holdout against training error, over the retained replicates."""
    training_errors, holdout_errors = results.get_prediction_errors(options.cell, options.method)
    error_name = results.study.cells[options.cell].family.labels.error_name
    title = f"Holdout against training {error_name}"
    series = []
    if len(holdout_errors):
        replicates = format_count(len(holdout_errors), "replicate")
        percent = format_percent(float((holdout_errors > training_errors).mean()))
        title = f"Holdout {error_name} is larger in {percent} of {replicates}"
        series.append(Series("", training_errors, holdout_errors))
    return Chart("scatter", title, f"training {error_name}", f"holdout {error_name}", series)


def _build_data_axis_chart(results: Results, options: ChartOptions) -> Chart:
    """Return a metric along a data axis: by default, the axis with the most values.

    There is a line for each method; or, with one method, for each value of a second axis. The
    remaining axes are fixed at their values in `options.cell`.
    """
    study = results.study
    metric = resolve_chart_metric(results, options, "grid")
    axes_by_length = sorted(
        study.data_axes, key=lambda key: -len({getattr(data, key) for data in study.cells})
    )
    axis = options.axis or axes_by_length[0]
    other_axes = [key for key in axes_by_length if key != axis]
    series_axes = other_axes[:1] if len(study.methods) == 1 else []
    fixed_axes = [key for key in other_axes if key not in series_axes]
    selected_data = study.cells[options.cell]
    points_by_label: dict[str, list[tuple[int, int]]] = {}
    for cell_index, data in enumerate(study.cells):
        if all(getattr(data, key) == getattr(selected_data, key) for key in fixed_axes):
            for method_index, method_label in enumerate(study.method_labels):
                label = describe_cell(data, series_axes) or method_label
                points_by_label.setdefault(label, []).append((cell_index, method_index))
    cell_indices = sorted({index for points in points_by_label.values() for index, _ in points})
    x_by_value = locate_axis_values([getattr(study.cells[index], axis) for index in cell_indices])
    x_by_cell = {index: x_by_value[getattr(study.cells[index], axis)] for index in cell_indices}
    all_series = []
    for label, points in points_by_label.items():
        points.sort(key=lambda point: x_by_cell[point[0]])
        x = np.array([x_by_cell[cell_index] for cell_index, _ in points])
        all_series.append(replace(_build_metric_series(label, results, metric, points), x=x))
    title = f"{METRICS[metric].label} by {axis}"
    if fixed_axes:
        title += f" ({describe_cell(selected_data, fixed_axes)})"
    note = _build_failure_note(results, cell_indices, metric)
    return lay_out_grid_chart(_build_line_chart(title, axis, metric, all_series, note), x_by_value)


def _build_method_axis_chart(results: Results, options: ChartOptions) -> Chart:
    """Return a metric along a method axis, in one cell.

    Methods that differ only along the axis form a line. Any other method is a horizontal line,
    for comparison.
    """
    study = results.study
    metric = resolve_chart_metric(results, options, "grid")
    axis = options.axis or study.method_axes[0]
    axis_values = [getattr(method, axis) for method in study.methods]
    groups: dict[str, list[int]] = {}  # method indices, by all their other settings
    for method_index, method in enumerate(study.methods):
        groups.setdefault(method.model_dump_json(exclude={"name", axis}), []).append(method_index)
    varied_indices = [index for group in groups.values() if len(group) > 1 for index in group]
    if not varied_indices:
        return _build_method_bar_chart(results, options)
    x_by_value = locate_axis_values([axis_values[index] for index in varied_indices])
    all_series = []
    for group in groups.values():
        label = study.methods[group[0]].label
        if len(group) > 1:
            method_indices = sorted(group, key=lambda index: x_by_value[axis_values[index]])
            x = [x_by_value[axis_values[index]] for index in method_indices]
            label = label.replace(format_axis_suffix(axis, axis_values[group[0]]), "")
        else:
            method_indices = [group[0]] * len(x_by_value)
            x = list(x_by_value.values())
        points = [(options.cell, method_index) for method_index in method_indices]
        series = _build_metric_series(label, results, metric, points)
        all_series.append(replace(series, x=np.array(x, float)))
    title = f"{METRICS[metric].label} by {axis}"
    if study.data_axes:
        title += f" ({describe_cell(study.cells[options.cell], study.data_axes)})"
    note = _build_failure_note(results, [options.cell], metric)
    return lay_out_grid_chart(_build_line_chart(title, axis, metric, all_series, note), x_by_value)


def _build_line_chart(
    title: str, axis: str, metric: str, series: Sequence[Series], note: str
) -> Chart:
    y_label = _format_metric_axis_label(metric)
    is_percent = METRICS[metric].is_proportion
    return Chart("lines", title, axis, y_label, series, has_percent_y=is_percent, note=note)


def _build_method_bar_chart(results: Results, options: ChartOptions) -> Chart:
    """Return a metric in one cell, with a bar for each method."""
    metric = resolve_chart_metric(results, options, "methods")
    labels = results.study.method_labels
    points = [(options.cell, method_index) for method_index in range(len(labels))]
    series = _build_metric_series("", results, metric, points)
    title = f"{METRICS[metric].label} by method"
    note = _build_failure_note(results, [options.cell], metric)
    y_label = _format_metric_axis_label(metric)
    return Chart("bars", title, "method", y_label, [series], labels, note=note)


def _build_failure_note(results: Results, cell_indices: Sequence[int], metric: str) -> str:
    return describe_chart_failures(results, cell_indices, range(len(results.study.methods)), metric)


def _build_metric_series(
    label: str, results: Results, metric: str, points: Sequence[tuple[int, int]]
) -> Series:
    """Return `metric` and its standard error at each (cell index, method index) of `points`.

    x is 0, 1, 2…, and proportions are scaled to percentages.
    """
    estimates = [
        MetricAccumulator(
            get_comparable_accumulator(results, cell_index, metric), method_index
        ).estimate_metric(metric)
        for cell_index, method_index in points
    ]
    values, mcses = np.array([(estimate.value, estimate.mcse) for estimate in estimates], float).T
    scale = 100 if METRICS[metric].is_proportion else 1
    return Series(label, np.arange(float(len(points))), scale * values, scale * mcses)


def _format_metric_axis_label(metric: str) -> str:
    return METRICS[metric].label + (" (%)" if METRICS[metric].is_proportion else "")
