"""Summarise a batch's results in sentences, and build the glossary of metrics."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.sums import Estimate
from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.metrics import METRICS, list_family_metrics
from stepaway.engine.study import Study
from stepaway.reports.document import Table
from stepaway.reports.failures import (
    describe_failures,
    find_common_replicates,
    get_comparable_accumulator,
)
from stepaway.reports.numbers import (
    describe_cell,
    format_count,
    format_estimate,
    format_number,
    format_percent,
)

_TRAINING_ERROR_METRICS = ("rmse_in", "mae_in", "rmse_in_nonempty")


def format_metric_estimate(
    results: Results, cell_index: int, method_index: int, metric: str, estimate: Estimate
) -> str:
    """Return `estimate` of `metric` with its standard error.

    A training error that is only the round-off of perfect fits is shown as "≈ 0".
    """
    if metric in _TRAINING_ERROR_METRICS and estimate.value and 0 < estimate.value < 1e-3:
        accumulator = results.get_accumulator(cell_index, method_index)
        holdout_error = accumulator.estimate_metric("rmse_out").value or 0
        if estimate.value < 1e-4 * holdout_error:
            return "≈ 0"
    return format_estimate(estimate, METRICS[metric].is_proportion)


def summarise_batch(results: Results) -> str:
    """Return a sentence each on selection, prediction error and any failures."""
    study = results.study
    sentences = [*_describe_selection(results), *_describe_prediction_error(results)]
    failures = describe_failures(results, range(len(study.cells)), range(len(study.methods)))
    return " ".join(filter(None, [*sentences, failures]))


def summarise_partial_batch(results: Results) -> str:
    """Return `summarise_batch`, marked as provisional and with the completed replicate count."""
    replicates = format_count(results.completed_count, "replicate")
    return f"Provisional, from {replicates}: {summarise_batch(results)}"


def _collect_metric_values(results: Results, metric: str, cell_indices: list[int]) -> np.ndarray:
    """Return the estimates of `metric`, with shape (cells, methods)."""
    return np.array(
        [results.cells[i].accumulator.compute_estimates([metric]).value[0] for i in cell_indices]
    )


def _describe_selection(results: Results) -> Iterator[str]:
    """Yield a sentence on the nuisance proportion of the first method that selects terms."""
    study = results.study
    cell_indices = [i for i, count in enumerate(results.completed_counts) if count]
    method_index = next(
        (i for i, method in enumerate(study.methods) if method.kind.selects_terms), None
    )
    if method_index is None or not cell_indices:
        return
    model_sizes = _collect_metric_values(results, "selected", cell_indices)[:, method_index]
    proportions = _collect_metric_values(results, "nuisance_share", cell_indices)[:, method_index]
    label = study.method_labels[method_index]
    nuisance_term = study.adapt_nuisance_term("nuisance")
    if np.isnan(model_sizes).all():
        return
    if np.isnan(proportions).all():
        has_failures = any(results.count_failures(i)[method_index] for i in cell_indices)
        opening = "Whenever a model could be fitted" if has_failures else "Every time"
        yield f"{opening}, {label} selected nothing."
    elif len(cell_indices) == 1:
        size = format_number(model_sizes[0], 3 if model_sizes[0] >= 10 else 2)
        percent = format_percent(proportions[0])
        yield (
            f"On average, {label} selected {size} variables, "
            f"and {percent} of them were {nuisance_term}."
        )
    else:
        min_cell = study.cells[cell_indices[np.nanargmin(proportions)]]
        max_cell = study.cells[cell_indices[np.nanargmax(proportions)]]
        min_percent = format_percent(np.nanmin(proportions))
        max_percent = format_percent(np.nanmax(proportions))
        if min_percent == max_percent:
            yield f"In every cell, {max_percent} of what {label} selected was {nuisance_term}."
        else:
            yield (
                f"Of the variables that {label} selected, the share of {nuisance_term} ranged from "
                f"{min_percent} ({describe_cell(min_cell, study.data_axes)}) to "
                f"{max_percent} ({describe_cell(max_cell, study.data_axes)})."
            )


def _describe_prediction_error(results: Results) -> Iterator[str]:
    """Yield a sentence on prediction error, over the cells that share the first cell's family.

    One method's training and holdout errors are compared; several methods are ranked.
    """
    study = results.study
    family = study.cells[0].family
    cell_indices = [
        i
        for i, data in enumerate(study.cells)
        if data.family is family and results.completed_counts[i]
    ]
    if not cell_indices:
        return
    metric = f"{family.error_metric}_out"
    accumulators = [get_comparable_accumulator(results, i, metric) for i in cell_indices]
    holdout_errors = np.array(
        [accumulator.compute_estimates([metric]).value[0] for accumulator in accumulators]
    )
    has_model = np.isfinite(holdout_errors).any(axis=1)
    if not has_model.any():
        yield "No model could be fitted in any replicate."
        return
    holdout_errors = holdout_errors[has_model]
    error_name = family.labels.error_name
    if len(study.methods) > 1:
        yield _describe_method_ranking(results, cell_indices, holdout_errors, error_name)
        return
    training_errors = _collect_metric_values(results, f"{family.error_metric}_in", cell_indices)
    training_errors = training_errors[has_model]
    # The round-off error of a perfect fit is reported as 0.
    training_errors = np.where(training_errors < 1e-4 * holdout_errors, 0, training_errors)
    yield (
        f"Its {error_name} was {_format_range(training_errors)} on the training rows "
        f"and {_format_range(holdout_errors)} on the holdout rows."
    )


def _format_range(values: np.ndarray) -> str:
    """Return "min to max", or one number if the two round to the same text."""
    return " to ".join(dict.fromkeys(map(format_number, (values.min(), values.max()))))


def _describe_method_ranking(
    results: Results, cell_indices: list[int], holdout_errors: np.ndarray, error_name: str
) -> str:
    """Return a sentence on which method had the lowest of `holdout_errors`.

    `holdout_errors` has a column for each method, and a row for each cell that had any model.
    """
    labels = results.study.method_labels
    is_comparable = np.isfinite(holdout_errors).sum(axis=1) > 1
    if not is_comparable.any():
        return "No two methods had a model often enough to be compared."
    basis = "On the holdout rows"
    subsets = [common for i in cell_indices if (common := find_common_replicates(results, i))]
    if subsets and len(cell_indices) == 1:
        basis += f", in {subsets[0].describe_subset(labels)}"
    elif subsets:
        basis += ", with methods compared on the same replicates"
    min_errors = np.nanmin(holdout_errors, axis=1)
    max_errors = np.nanmax(holdout_errors, axis=1)
    if np.allclose(min_errors, max_errors, rtol=1e-9, atol=0):
        return f"{basis}, {error_name} was the same for every method that had a model."
    if len(holdout_errors) == 1:
        return (
            f"{basis}, {error_name} was lowest for {labels[np.nanargmin(holdout_errors)]}, "
            f"{format_number(min_errors[0])}, and highest for "
            f"{labels[np.nanargmax(holdout_errors)]}, {format_number(max_errors[0])}."
        )
    best_indices = np.nanargmin(holdout_errors[is_comparable], axis=1).tolist()
    ((best_index, win_count),) = Counter(best_indices).most_common(1)
    cells = format_count(len(best_indices), "cell")
    return f"{basis}, {labels[best_index]} had the lowest {error_name} in {win_count:,} of {cells}."


def build_glossary_tables(study: Study, displayed_text: str) -> Iterator[Table]:
    """Yield three glossaries: metrics in `displayed_text`, the others, and per-variable metrics."""
    metric_by_name = {
        metric.name: metric for data in study.cells for metric in list_family_metrics(data.family)
    }
    displayed_rows = []
    other_rows = []
    for metric in metric_by_name.values():
        label = study.adapt_nuisance_term(metric.label)
        row = [label, f"{study.adapt_nuisance_term(metric.description)} (key: {metric.name})"]
        # The label must fill a table cell: two spaces or a line boundary lie on each side.
        if re.search(rf"(?m)(^|  ){re.escape(label)}(  |$)", displayed_text):
            displayed_rows.append(row)
        else:
            other_rows.append(row)
    variable_rows = [
        [metric.label, f"{metric.description} (key: {metric.name})"]
        for metric in VARIABLE_METRICS.values()
    ]
    yield Table("What these results mean", ["", ""], displayed_rows, label_column_count=2)
    yield Table("The other metrics", ["", ""], other_rows, label_column_count=2)
    yield Table("For each variable", ["", ""], variable_rows, label_column_count=2)
