"""Tabulate a batch's results for each variable."""

from collections.abc import Iterator, Sequence

import numpy as np

from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.sums import Estimate
from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.reports.document import Block, Table
from stepaway.reports.numbers import describe_cell, format_estimate, format_number
from stepaway.reports.tables.pivot import PivotEntry, format_axis_values

_MAX_ROWS = 30  # variables in the table of one cell and method
_POOLED_NOTE = (
    "True variables are at random positions, so they are pooled, with each estimate signed by its "
    "truth. Give effect.by_position or by_name to follow each one."
)


def build_variable_entries(
    results: Results,
    cell_indices: Sequence[int],
    metrics: Sequence[str],
    variable_names: Sequence[str],
) -> list[PivotEntry]:
    """Return pivot entries keyed by the data axes, the variable, the method and the metric."""
    study = results.study
    entries: list[PivotEntry] = []
    for cell_index in cell_indices:
        variable_results = VariableResults(results, cell_index)
        axis_values = format_axis_values(study, cell_index)
        for variable_name in variable_names:
            for method_index, method_label in enumerate(study.method_labels):
                for name in metrics:
                    metric = VARIABLE_METRICS[name]
                    estimate = variable_results.estimate_by_name(name, method_index, variable_name)
                    key_values = (*axis_values, variable_name, method_label, metric.label)
                    entries.append((key_values, format_estimate(estimate, metric.is_proportion)))
    return entries


def build_variable_blocks(
    results: Results, cell_indices: Sequence[int], method_indices: Sequence[int]
) -> Iterator[Block]:
    """Yield a table of variables by metrics for each cell and method, with explanatory notes."""
    study = results.study
    metrics = VARIABLE_METRICS.values()
    is_truncated = False
    if not all(study.cells[index].has_fixed_true_columns for index in cell_indices):
        yield _POOLED_NOTE
    for cell_index in cell_indices:
        variable_results = VariableResults(results, cell_index)
        if not variable_results.names:
            continue
        cell_label = describe_cell(study.cells[cell_index], study.data_axes)
        estimates = np.transpose(  # (methods, variables, metrics, fields)
            [variable_results.compute_estimates(metric.name) for metric in metrics], (2, 3, 0, 1)
        )
        for method_index in method_indices:
            variable_indices = choose_displayed_variables(variable_results, method_index, _MAX_ROWS)
            is_truncated |= len(variable_indices) < len(variable_results.names)
            rows = [
                [variable_results.names[index], format_true_coefficient(variable_results, index)]
                + [
                    format_estimate(Estimate.from_floats(*fields), metric.is_proportion)
                    for metric, fields in zip(
                        metrics, estimates[method_index, index].tolist(), strict=True
                    )
                ]
                for index in variable_indices
            ]
            title = ", ".join(filter(None, [study.method_labels[method_index], cell_label]))
            yield Table(title, ["", "truth", *(metric.label for metric in metrics)], rows)
    yield (
        "An estimate counts as 0 where it was left out. Model s.e., coverage and p < 0.05 are "
        "over the replicates that selected it."
    )
    if is_truncated:
        yield "Shown are the true variables and those selected most often; CSV and JSON have all."


def choose_displayed_variables(
    variable_results: VariableResults, method_index: int, max_count: int
) -> list[int]:
    """Return up to `max_count` variable indices, in ascending order.

    Pooled variables have priority, then true variables, then those selected most often.
    """
    inclusion = np.nan_to_num(variable_results.compute_estimates("inclusion").value[method_index])
    is_pooled = [variable_results.is_pooled(index) for index in range(len(variable_results.names))]
    is_nuisance = variable_results.true_coefficients == 0
    ranking = np.lexsort((-inclusion, is_nuisance, np.logical_not(is_pooled)))
    return sorted(ranking[:max_count].tolist())


def format_true_coefficient(variable_results: VariableResults, variable_index: int) -> str:
    """Return the true coefficient; for pooled true variables, "±" and their mean magnitude."""
    coefficient = float(variable_results.true_coefficients[variable_index])
    if coefficient and variable_results.is_pooled(variable_index):
        return f"±{format_number(coefficient)}"
    return f"{coefficient:.4g}"
