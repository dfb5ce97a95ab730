"""Build charts of a batch's results for each variable."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.settings import SettingError
from stepaway.engine.trace.dataset import TermRole, find_proxy_labels
from stepaway.reports.charts.chart import Chart, ChartOptions, Series
from stepaway.reports.numbers import format_percent
from stepaway.reports.tables.variables import choose_displayed_variables

_MAX_BARS = 16
_MAX_BINS = 48


def build_inclusion_chart(variable_results: VariableResults, options: ChartOptions) -> Chart:
    """Return a bar chart of the percentage of replicates that selected each variable."""
    variable_indices = choose_displayed_variables(variable_results, options.method, _MAX_BARS)
    inclusion = variable_results.compute_estimates("inclusion")
    series = Series(
        "",
        np.arange(float(len(variable_indices))),
        100 * inclusion.value[options.method, variable_indices],
        100 * inclusion.mcse[options.method, variable_indices],
        _classify_variables(variable_results, variable_indices),
    )
    names = variable_results.names
    title = "How often each variable is selected"
    if len(variable_indices) < len(names):
        title += f" ({len(variable_indices)} of {len(names):,})"
    tick_labels = [names[index] for index in variable_indices]
    return Chart("bars", title, "variable", "% of replicates", [series], tick_labels)


def _classify_variables(
    variable_results: VariableResults, variable_indices: Sequence[int]
) -> list[TermRole]:
    """Return each variable's role. Proxies are identified only if the true columns are fixed."""
    data = variable_results.results.study.cells[variable_results.cell_index]
    proxy_labels = set()
    if data.effect.has_fixed_columns and data.design.is_loaded(data):
        proxy_labels = find_proxy_labels(data)
    roles = []
    for index in variable_indices:
        if variable_results.true_coefficients[index]:
            roles.append(TermRole.TRUE)
        elif variable_results.names[index] in proxy_labels:
            roles.append(TermRole.PROXY)
        else:
            roles.append(TermRole.NOISE)
    return roles


def build_estimates_chart(variable_results: VariableResults, options: ChartOptions) -> Chart:
    """Return a histogram of one variable's estimates, over the replicates that selected it.

    The title gives the percentage that did not. For a pooled variable, the histogram is of the
    estimate minus the true coefficient.
    """
    if not variable_results.plotted_indices:
        return Chart("density", "Estimates", "estimate", "% of replicates", [])
    variable_index = resolve_plotted_variable(variable_results, options.variable)
    name = variable_results.names[variable_index]
    is_pooled = variable_results.is_pooled(variable_index)
    true_coefficient = float(variable_results.true_coefficients[variable_index])
    centre = 0.0 if is_pooled else true_coefficient
    errors = variable_results.get_estimation_errors(options.method, variable_index)
    failed = variable_results.results.load_retained_outcomes(
        variable_results.cell_index, ["failed"]
    )
    model_count = int((failed[:, options.method] == 0).sum())
    if is_pooled:
        title = f"One {name.removeprefix('other ')} variable"
    else:
        title = f"{name} (true coefficient {true_coefficient:.4g})"
    if len(errors) < model_count:
        title += f": not selected in {format_percent(1 - len(errors) / model_count)}"
    x_label = "estimate, when selected"
    if is_pooled and true_coefficient:
        x_label = "estimate minus true value, when selected"
    if not len(errors):
        return Chart("density", title, x_label, "% of replicates", [])
    # The range excludes outliers, but includes an error of 0 and an estimate of 0.
    lower, upper = np.quantile(errors, [0.002, 0.998])
    lower = min(lower, 0, -centre)
    upper = max(upper, 0, -centre)
    bin_count = min(_MAX_BINS, max(len(errors) // 8, 8))
    counts, edges = np.histogram(errors, bin_count, (lower, upper + 1e-9 * (upper - lower)))
    x = centre + (edges[1:] + edges[:-1]) / 2
    roles = _classify_variables(variable_results, [variable_index])
    series = Series("", x, 100 * counts / model_count, truths=roles)
    reference_lines = [(centre, "true value"), (centre + float(errors.mean()), "mean")]
    return Chart(
        "density", title, x_label, "% of replicates", [series], reference_lines=reference_lines
    )


def resolve_plotted_variable(variable_results: VariableResults, name: str | None) -> int:
    """Return the index of the variable `name`, or of a forced variable if `name` is None.

    Only variables with retained estimates qualify. The fallback is the first true one of those,
    or else the first.
    """
    plotted_indices = variable_results.plotted_indices
    methods = variable_results.results.study.methods
    forced_names = [forced_name for method in methods for forced_name in method.keep]
    for requested_name in [name] if name else forced_names:
        with suppress(SettingError):
            if (index := variable_results.find_variable(requested_name)) in plotted_indices:
                return index
    true_indices = (index for index in plotted_indices if variable_results.true_coefficients[index])
    return next(true_indices, plotted_indices[0])
