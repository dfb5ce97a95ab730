"""Build the reports and tables of a batch's results."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stepaway.engine.aggregation.accumulator import MetricAccumulator
from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.sums import Estimate, estimate_proportion
from stepaway.engine.families import FAMILIES, Family
from stepaway.engine.fitting.codes import STOP_REASONS
from stepaway.engine.metrics import METRICS, list_family_metrics
from stepaway.reports.document import Block, Report, Table
from stepaway.reports.failures import find_common_replicates
from stepaway.reports.glossary import define_measures
from stepaway.reports.narration.batch_summary import format_metric_estimate, summarise_batch
from stepaway.reports.numbers import (
    describe_cell,
    describe_method,
    format_count,
    format_estimate,
    format_percent,
)
from stepaway.reports.tables.batch_records import build_batch_records, build_variable_records
from stepaway.reports.tables.expected_figures import build_figure_blocks
from stepaway.reports.tables.pivot import PivotEntry, build_pivot_table, format_axis_values
from stepaway.reports.tables.variables import build_variable_blocks, build_variable_entries
from stepaway.scenarios.figures import compare_figure
from stepaway.scenarios.grids import find_matching_cells
from stepaway.scenarios.schema import Scenario, TableLayout

_SELECTION_METRICS = ("selected", "true_selected", "nuisance_share", "all_true")
_INFERENCE_METRICS = ("coverage", "selection_bias")
_MAX_DISTRIBUTION_BINS = 12


def build_batch_report(scenario: Scenario, results: Results, include_tables: bool) -> Report:
    """Return the batch's report.

    Without `include_tables` it has only the records, which is faster for a large grid.
    """
    blocks = _build_batch_blocks(scenario, results) if include_tables else []
    return Report(_format_title(scenario), blocks, lambda: build_batch_records(results))


def build_variable_report(
    scenario: Scenario,
    results: Results,
    include_tables: bool,
    cell_indices: Sequence[int],
    method_indices: Sequence[int],
) -> Report:
    """Return the report by variable. Without `include_tables` it has only the records."""
    blocks: list[Block] = []
    if include_tables:
        blocks = [
            describe_batch_size(results),
            *build_variable_blocks(results, cell_indices, method_indices),
            *_build_abnormal_stop_blocks(results),
            *_build_methods_table(results),
        ]
    return Report(
        _format_title(scenario),
        blocks,
        lambda: build_variable_records(results, cell_indices, method_indices),
    )


def _format_title(scenario: Scenario) -> str:
    return f"{scenario.name}: {scenario.title}" if scenario.title else scenario.name


def _build_batch_blocks(scenario: Scenario, results: Results) -> list[Block]:
    """Return the report's blocks, with default tables if the scenario's layouts produce none."""
    layouts: Sequence[TableLayout] = scenario.tables
    tables = [table for layout in layouts for table in build_layout_table(layout, results)]
    if not tables:
        layouts = build_default_layouts(results)
        tables = [table for layout in layouts for table in build_layout_table(layout, results)]
    comparisons = [(figure, compare_figure(figure, results)) for figure in scenario.figures]
    summary = summarise_batch(results)
    return [
        *([summary] if summary else []),
        describe_batch_size(results),
        *tables,
        _define_report_terms(results, layouts),
        *_build_common_replicates_table(results),
        *build_difference_table(results),
        *_build_abnormal_stop_blocks(results),
        *_build_methods_table(results),
        *build_figure_blocks(comparisons, results.study),
    ]


def _define_report_terms(results: Results, layouts: Sequence[TableLayout]) -> str:
    """Return a paragraph that defines the two samples, and the measures that the report shows."""
    layout_metrics = [name for layout in layouts for name in (*layout.metrics, *layout.medians)]
    metric_names = []
    for family in dict.fromkeys(data.family for data in results.study.cells):
        metric_names += [family.error_metric, *_filter_family_metrics(layout_metrics, family)]
    samples = "Each model is fitted on training rows, and tested on new holdout rows."
    return " ".join([samples, *define_measures(metric_names)])


def _build_methods_table(results: Results) -> list[Table]:
    """Return a table of the methods, or [] for a single one, which `describe_batch_size` covers."""
    rows = [[method.label, describe_method(method)] for method in results.study.methods]
    return [Table("Methods", ["", ""], rows, label_column_count=2)] if len(rows) > 1 else []


def describe_batch_size(results: Results) -> str:
    """Return the replicate count, any partial progress, the seed and, if only one, the method."""
    study = results.study
    completed_counts = results.completed_counts
    text = format_count(study.replicate_count, "replicate")
    if len(completed_counts) > 1:
        text += f" in each of {len(completed_counts):,} cells"
    if not results.is_complete:
        count_range = f"{min(completed_counts):,}"
        if max(completed_counts) > min(completed_counts):
            count_range += f" to {max(completed_counts):,}"
        percent = format_percent(results.completed_count / results.total_count)
        text = f"Partial, {percent} done: {count_range} of {text}"
    text += f"; seed {study.seed}"
    if len(study.methods) == 1:
        text += f"; {describe_method(study.methods[0])}"
    return f"{text}. Each ± is one Monte Carlo standard error."


def build_default_layouts(results: Results) -> list[TableLayout]:
    """Return the table layouts for a scenario that specifies none.

    One cell with up to four methods gets a single table. A larger study gets tables for selection,
    for each family's prediction error, and for inference.
    """
    study = results.study
    has_true_variables = any(data.true_variables for data in study.cells)
    metrics = ["screened"] if any(method.screen for method in study.methods) else []
    if has_true_variables:
        metrics += _SELECTION_METRICS
    else:
        metrics += ["selected", "empty", "overall_significant"]
    if len(study.cells) == 1 and len(study.methods) <= 4:
        if has_true_variables:
            metrics.append("exact_model")
        metrics += ["separation", *study.cells[0].family.default_metrics, *_INFERENCE_METRICS]
        return [TableLayout(metrics=tuple(metrics), columns="method")]
    family_names = dict.fromkeys(data.response for data in study.cells)
    error_layouts = [
        TableLayout(
            title="On the training and the holdout rows",
            metrics=FAMILIES[family_name].default_metrics,
            where={"response": family_name} if len(family_names) > 1 else {},
        )
        for family_name in family_names
    ]
    return [
        TableLayout(title="What was selected", metrics=tuple(metrics)),
        *error_layouts,
        TableLayout(title="Coverage and bias of the estimates", metrics=_INFERENCE_METRICS),
    ]


def build_layout_table(
    layout: TableLayout, results: Results, differences: bool = False
) -> list[Table]:
    """Return a list with the table that `layout` specifies, or [] if it has no entries.

    With `differences`, the metrics are paired differences from the study's baseline method.
    Failure rates are added if any replicate had no model.
    """
    study = results.study
    cell_indices: Sequence[int] = range(len(study.cells))
    if layout.where:
        cell_indices = find_matching_cells(study.cells, layout.where)
    if layout.variables:
        entries = build_variable_entries(results, cell_indices, layout.metrics, layout.variables)
        for variable_name in layout.variables:
            entries += _list_failure_entries(
                results, cell_indices, study.method_labels, variable_name
            )
        keys = [*study.data_axes, "variable", "method", "metric"]
        return build_pivot_table(layout, keys, _group_by_row(entries))
    bins = []
    if layout.distribution:
        bins = _compute_distribution_bins(layout.distribution, results, cell_indices)
    entries = [
        entry
        for cell_index in cell_indices
        for entry in _generate_cell_entries(layout, results, cell_index, bins, differences)
    ]
    if differences or "failed" not in layout.metrics:
        method_labels = [
            label for label in study.method_labels if not (differences and label == study.baseline)
        ]
        entries += _list_failure_entries(
            results, cell_indices, method_labels, differences=differences
        )
    return build_pivot_table(layout, [*study.data_axes, "method", "metric"], _group_by_row(entries))


def _generate_cell_entries(
    layout: TableLayout, results: Results, cell_index: int, bins: Sequence[range], differences: bool
) -> Iterator[PivotEntry]:
    """Yield each method's metrics, medians and distribution over `bins`, for one cell."""
    study = results.study
    family = study.cells[cell_index].family
    axis_values = format_axis_values(study, cell_index)
    metrics = _filter_family_metrics(layout.metrics, family)
    estimates = results.cells[cell_index].accumulator.compute_estimates(metrics, differences)
    estimates_by_method = np.transpose(estimates).tolist()  # (methods, metrics, fields)
    for method_index, method_label in enumerate(study.method_labels):
        row_key = (*axis_values, method_label)
        if not (differences and method_label == study.baseline):
            for metric, fields in zip(metrics, estimates_by_method[method_index], strict=True):
                estimate = Estimate.from_floats(*fields)
                text = format_metric_estimate(results, cell_index, method_index, metric, estimate)
                yield (*row_key, study.adapt_nuisance_term(METRICS[metric].label)), text
        for metric in _filter_family_metrics(layout.medians, family):
            median = results.estimate_median(cell_index, method_index, metric)
            text = f"{format_estimate(median)} (n = {median.replicates:,})"
            yield (*row_key, study.adapt_nuisance_term(f"median {METRICS[metric].label}")), text
        if layout.distribution:
            accumulator = results.get_accumulator(cell_index, method_index)
            counts = accumulator.get_value_counts(layout.distribution)
            for values in bins:
                label = f"{values[0]}" if len(values) == 1 else f"{values[0]} to {values[-1]}"
                bin_count = sum(counts[value] for value in values)
                proportion = estimate_proportion(bin_count, counts.total())
                yield (*row_key, label), format_estimate(proportion, is_proportion=True)


def _group_by_row(entries: Sequence[PivotEntry]) -> list[PivotEntry]:
    """Return `entries` reordered so that those which differ only in their metric are adjacent."""
    groups: dict[tuple[str, ...], list[PivotEntry]] = {}
    for key_values, text in entries:
        groups.setdefault(key_values[:-1], []).append((key_values, text))
    return [entry for group in groups.values() for entry in group]


def _list_failure_entries(
    results: Results,
    cell_indices: Sequence[int],
    method_labels: Sequence[str],
    variable_name: str | None = None,
    differences: bool = False,
) -> list[PivotEntry]:
    """Return the proportion of replicates with no model; with `differences`, the pair count.

    The list is empty if no replicate of these cells failed.
    """
    study = results.study
    entries: list[PivotEntry] = []
    if not any(results.count_failures(cell_index).any() for cell_index in cell_indices):
        return entries
    for cell_index in cell_indices:
        row_key = format_axis_values(study, cell_index)
        if variable_name:
            row_key.append(variable_name)
        for label in method_labels:
            accumulator = results.get_accumulator(cell_index, study.method_labels.index(label))
            if differences:
                metric = f"{study.cells[cell_index].family.error_metric}_out"
                pair_count = accumulator.estimate_difference(metric).replicates
                entries.append(((*row_key, label, "both had a model"), f"{pair_count:,}"))
            else:
                text = format_estimate(accumulator.estimate_metric("failed"), is_proportion=True)
                entries.append(((*row_key, label, METRICS["failed"].label), text))
    return entries


def _build_common_replicates_table(results: Results) -> list[Table]:
    """Return the methods' results on the same replicates, for cells in which some failed."""
    study = results.study
    entries: list[PivotEntry] = []
    for cell_index, data in enumerate(study.cells):
        common = find_common_replicates(results, cell_index)
        if common is None or len(study.method_labels) - len(common.excluded_methods) < 2:
            continue
        for method_index, label in enumerate(study.method_labels):
            row_key = (*format_axis_values(study, cell_index), label)
            accumulator = MetricAccumulator(common.accumulator, method_index)
            for metric in ("true_selected", "nuisance_selected", f"{data.family.error_metric}_out"):
                text = format_estimate(accumulator.estimate_metric(metric))
                entries.append(((*row_key, study.adapt_nuisance_term(METRICS[metric].label)), text))
            if method_index not in common.excluded_methods:
                entries.append(
                    ((*row_key, "replicates"), f"{common.accumulator.replicate_count:,}")
                )
    layout = TableLayout(title="On the same replicates: those in which all of these had a model")
    return build_pivot_table(layout, [*study.data_axes, "method", "metric"], entries)


def build_difference_table(results: Results) -> list[Table]:
    """Return the table of paired differences from the baseline method, or [] without a baseline."""
    study = results.study
    if not study.baseline:
        return []
    error_metrics = dict.fromkeys(f"{data.family.error_metric}_out" for data in study.cells)
    error_names = dict.fromkeys(data.family.labels.error_name for data in study.cells)
    title = f"Paired differences from {study.baseline} (lower {' or '.join(error_names)} is better)"
    layout = TableLayout(
        title=title, metrics=(*error_metrics, "true_selected", "nuisance_selected", "coverage")
    )
    return build_layout_table(layout, results, differences=True)


def _filter_family_metrics(names: Sequence[str], family: Family) -> list[str]:
    """Return the metric `names` that `family` defines."""
    family_metrics = {metric.name for metric in list_family_metrics(family)}
    return [name for name in names if name in family_metrics]


def _compute_distribution_bins(
    metric: str, results: Results, cell_indices: Sequence[int]
) -> list[range]:
    """Return equal-width bins from 0 that cover the integer `metric` in these cells."""
    counts_by_cell = (
        results.cells[index].accumulator.value_counts.get(metric) for index in cell_indices
    )
    value_count = max([1, *(counts.shape[1] for counts in counts_by_cell if counts is not None)])
    bin_width = math.ceil(value_count / _MAX_DISTRIBUTION_BINS)
    return [range(start, start + bin_width) for start in range(0, value_count, bin_width)]


def _describe_partial_separation(results: Results) -> Iterator[str]:
    """Yield a note for each method that had an infinite estimate in any replicate."""
    study = results.study
    metric = "partial_separation"
    cell_indices = [
        i for i, data in enumerate(study.cells) if _filter_family_metrics([metric], data.family)
    ]
    for method_index, label in enumerate(study.method_labels):
        rates = (
            results.get_accumulator(cell_index, method_index).estimate_metric(metric)
            for cell_index in cell_indices
        )
        if replicate_count := round(sum((rate.value or 0) * rate.replicates for rate in rates)):
            yield (
                f"In {format_count(replicate_count, 'replicate')}, {label} had an estimate with "
                "no finite value (partial separation). Such a variable counts as selected, and is "
                "left out of bias, coverage and model error."
            )


def _build_abnormal_stop_blocks(results: Results) -> Iterator[Block]:
    """Yield the counts of abnormal stop reasons for each method, and for a grid also by cell."""
    study = results.study
    stop_counts = np.zeros(
        (len(study.cells), len(study.method_labels), len(STOP_REASONS)), np.int64
    )
    for cell_counts, cell in zip(stop_counts, results.cells, strict=True):
        if (counts := cell.accumulator.value_counts.get("stop_reason")) is not None:
            cell_counts[:, : counts.shape[1]] = counts
    abnormal_codes = [
        code
        for code, reason in enumerate(STOP_REASONS)
        if not reason.is_normal and stop_counts[..., code].any()
    ]
    failure_counts = np.array(
        [results.count_failures(cell_index) for cell_index in range(len(study.cells))], np.int64
    )
    for method_index, label in enumerate(study.method_labels):
        totals = stop_counts[:, method_index].sum(axis=0)
        phrases = [
            f"{totals[code]:,} with {STOP_REASONS[code]}" for code in abnormal_codes if totals[code]
        ]
        if phrases:
            replicates = format_count(results.completed_count, "replicate")
            text = f"Of {replicates}, {label} ended {', '.join(phrases)}."
            if failure_count := failure_counts[:, method_index].sum():
                text += f" {failure_count:,} left no model to judge, and are in no mean above."
            yield text
    yield from _describe_partial_separation(results)
    if len(study.cells) > 1 and abnormal_codes:
        abnormal_counts = stop_counts[..., abnormal_codes]
        rows = [
            [
                describe_cell(study.cells[cell_index], study.data_axes),
                study.method_labels[method_index],
                *(f"{count:,}" for count in abnormal_counts[cell_index, method_index]),
                f"{failure_counts[cell_index, method_index]:,}",
            ]
            for cell_index, method_index in np.argwhere(abnormal_counts.any(axis=-1))
        ]
        reason_names = [str(STOP_REASONS[code]) for code in abnormal_codes]
        headers = ["cell", "method", *reason_names, "no model"]
        yield Table("Where that happened", headers, rows, label_column_count=2)
