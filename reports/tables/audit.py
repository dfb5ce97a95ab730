"""Build an audit's report: how the data were read, the naive estimates and the checks."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from stepaway.engine.audit.checks import Checks
from stepaway.engine.audit.coefficient_table import CoefficientTable
from stepaway.engine.audit.cross_validation import CrossValidationResult
from stepaway.engine.audit.permutation_test import PermutationTestResult
from stepaway.engine.sampling.row_structure import RowStructure
from stepaway.engine.trace.frames import Trace
from stepaway.reports.audit_result import AuditResult
from stepaway.reports.dataset_description import (
    build_dataset_blocks,
    build_dataset_record,
    build_structure_record,
    describe_row_assumptions,
    describe_structure,
)
from stepaway.reports.document import Block, Heading, Report, Table
from stepaway.reports.glossary import define_measures
from stepaway.reports.narration.audit_summary import (
    HOLDOUT_LABELS,
    get_apparent_error,
    suggest_plasmode_command,
    summarise_audit,
)
from stepaway.reports.numbers import (
    MISSING_TEXT,
    capitalise_first,
    describe_method,
    format_count,
    format_estimate,
    format_fixed,
    format_number,
    format_p_phrase,
    format_p_value,
    format_percent,
)
from stepaway.reports.tables.trace import (
    build_model_table,
    build_path_blocks,
    build_trace_record,
    build_unselected_blocks,
    compute_odds_ratio,
)

_MAX_UNSELECTED_TERMS = 8  # in the stability table, after the selected terms
_SUBSAMPLE_UNITS = {"independent": "rows", "groups": "groups", "time": "rows in one stretch"}


def build_audit_report(audit: AuditResult) -> Report:
    """Return the report of `audit`. Its CSV records are those of `build_term_records`."""
    table = audit.table
    trace = audit.trace
    checks = audit.checks
    blocks = [
        Heading("What was read"),
        *build_dataset_blocks(table),
        describe_row_assumptions(table),
        Heading(f"Selection: {describe_method(trace.method)}"),
        *build_path_blocks(trace),
        *define_measures([trace.dataset.error_metric]),
    ]
    if audit.coefficient_table:
        blocks += _build_coefficient_blocks(trace, audit.coefficient_table)
        blocks += build_unselected_blocks(trace)
    elif not trace.has_failed:
        blocks.append(build_model_table(trace))
    if checks and not (audit.leak_terms or trace.has_failed):
        blocks += _build_check_blocks(trace, checks, table.structure)
    summary = summarise_audit(audit)
    blocks += [Heading("In short"), " ".join(summary)]
    if suggestion := suggest_plasmode_command(audit):
        blocks += [Heading("Next"), *suggestion]
    term_records = build_term_records(trace, checks)
    json_data = build_trace_record(trace) | {
        "data": build_dataset_record(table, table.structure),
        "leaks": [trace.dataset.terms[term_index].name for term_index in audit.leak_terms],
        "final_table": asdict(audit.coefficient_table) if audit.coefficient_table else None,
        "checks": _build_checks_record(trace, checks) if checks else None,
        "terms": term_records,
        "summary": summary,
        "next": suggestion[-1].text if suggestion else None,
    }
    title = f"Audit of {table.dataset.response_name} in {table.parsed_table.source}"
    return Report(title, blocks, lambda: term_records, json_data)


def build_term_records(trace: Trace, checks: Checks | None) -> list[dict[str, Any]]:
    """Return a record for each term, with its final test and its decoy and stability results.

    A selected term has "p_value", and an unselected term has the "entry_" fields. Only a selected
    term of one column has "estimate". Fields that do not apply are None.
    """
    final_state = trace.final_state
    coefficients = trace.coefficients
    decoys = checks.decoys if checks else None
    stability = checks.stability if checks else None
    records = []
    for term_index, term in enumerate(trace.dataset.terms):
        is_selected = term_index in final_state.term_indices
        test = final_state.get_term_test(term_index)
        entry_test = None if is_selected else test
        estimate = coefficients.get(term.column_labels[0]) if len(term.column_labels) == 1 else None
        records.append(
            {
                "term": term.name,
                "selected": is_selected,
                "estimate": estimate,
                "p_value": test.p_value if test and is_selected else None,
                "entry_statistic": entry_test.statistic if entry_test else None,
                "entry_df": entry_test.df if entry_test else None,
                "entry_p_value": entry_test.p_value if entry_test else None,
                "decoy_ahead": decoys.ahead[term_index] if decoys else None,
                "subsample_chosen": stability.chosen[term_index] if stability else None,
                "subsample_positive": stability.positive[term_index] if stability else None,
            }
        )
    return records


def _build_coefficient_blocks(trace: Trace, coefficient_table: CoefficientTable) -> list[Block]:
    """Return the table of naive estimates, and a line with R² and the overall test."""
    labels = trace.dataset.family.labels
    headers = ["", "estimate", "std. error", "p", "95% from", "to"]
    if labels.exp_coefficient:
        headers.append(labels.exp_coefficient)
    rows = []
    for row_index, record in enumerate(coefficient_table.rows):
        row = [
            record.name,
            format_number(record.estimate, 4),
            format_number(record.standard_error),
            format_p_value(record.p_value),
            format_number(record.low),
            format_number(record.high),
        ]
        if labels.exp_coefficient:
            is_intercept = row_index == 0
            row.append("" if is_intercept else format_number(compute_odds_ratio(record.estimate)))
        rows.append(row)
    fit_text = f"{labels.r_squared} {format_fixed(coefficient_table.r_squared, 4)}"
    if coefficient_table.overall_p_value >= 0:  # false for NaN
        fit_text += f"; overall {format_p_phrase(coefficient_table.overall_p_value)}"
    return [
        Table("Naive estimates, which ignore the selection", headers, rows),
        f"{fit_text}.",
    ]


def _build_check_blocks(trace: Trace, checks: Checks, structure: RowStructure) -> Iterator[Block]:
    """Yield a section for each of the four checks."""
    yield Heading("1. Decoys: permuted copies of the columns, added as known noise")
    yield _describe_decoy_check(checks)
    yield Heading("2. Permutation test: the same search on data with no real effect")
    yield from _build_permutation_blocks(trace, checks)
    yield Heading("3. Stability: the same search on subsamples")
    yield _describe_stability_check(checks, structure)
    yield _build_term_table(trace, checks)
    yield Heading("4. Cross-validated error: the selection is repeated in each fold")
    yield from _build_cross_validation_blocks(trace, checks, structure)


def _describe_withheld_check(checks: Checks, check_name: str) -> str:
    return f"Withheld: {checks.withheld[check_name]}."


def _describe_decoy_check(checks: Checks) -> str:
    decoys = checks.decoys
    if decoys is None:
        return _describe_withheld_check(checks, "decoys")
    return (
        f"With {format_count(decoys.count, 'decoy')} added, at least one entered the model "
        f"{format_estimate(decoys.any_in, is_proportion=True)} of the time. "
        f"On average, {format_estimate(decoys.mean_in)} entered."
        f"{_describe_failed_runs(decoys.any_in.replicates, checks.resamples)}"
    )


def _build_permutation_blocks(trace: Trace, checks: Checks) -> Iterator[Block]:
    """Yield the permutation test under the assumed row structure, and under any alternative."""
    alternative = checks.alternative
    p_value = checks.shuffles.independent_p_value or checks.shuffles.p_value
    if p_value is None:
        yield _describe_withheld_check(checks, "shuffles")
    else:
        result = replace(checks.shuffles, p_value=p_value)
        text = _describe_permutation_test(trace, result, checks.resamples)
        yield f"If the rows are independent: {text}" if alternative else text
    if alternative is None:
        return
    assumption = f"If the rows are {describe_structure(alternative.structure)}:"
    if alternative.shuffles.p_value is not None:
        text = _describe_permutation_test(trace, alternative.shuffles, checks.resamples)
        yield f"{assumption} {text}"
    elif p_value is not None:
        yield f"{assumption} {_describe_withheld_check(checks, 'shuffles')}"


def _describe_stability_check(checks: Checks, structure: RowStructure) -> str:
    stability = checks.stability
    if stability is None:
        return _describe_withheld_check(checks, "stability")
    fitted_count = stability.same_model.replicates
    return (
        f"{format_count(fitted_count, 'subsample')}, each {stability.share:.0%} of the "
        f"{_SUBSAMPLE_UNITS[structure.kind]}, "
        f"gave {format_count(stability.models, 'different model')}, of "
        f"{format_estimate(stability.size)} terms on average. They gave your model "
        f"{format_estimate(stability.same_model, is_proportion=True)} of the time."
        f"{_describe_failed_runs(fitted_count, checks.resamples)}"
    )


def _build_cross_validation_blocks(
    trace: Trace, checks: Checks, structure: RowStructure
) -> Iterator[Block]:
    """Yield the cross-validated error under each row structure, and a table of models' errors."""
    if checks.error is None:
        yield _describe_withheld_check(checks, "error")
        return
    alternative = checks.alternative
    result_by_header = {trace.dataset.family.labels.error_name: checks.error}
    text = _describe_cv_error(trace, checks.error, structure)
    yield f"If the rows are independent: {text}" if alternative else text
    if alternative and alternative.error:
        text = _describe_cv_error(trace, alternative.error, alternative.structure)
        yield f"If the rows are {describe_structure(alternative.structure)}: {text}"
        result_by_header = {
            HOLDOUT_LABELS[structure.kind]: checks.error,
            HOLDOUT_LABELS[alternative.structure.kind]: alternative.error,
        }
    field_by_label = {
        "your method": "cross_validated",
        "the lasso": "lasso",
        "the full model": "full",
        "the null model": "no_model",
    }
    rows = [
        [label, *(format_number(getattr(result, field), 4) for result in result_by_header.values())]
        for label, field in field_by_label.items()
    ]
    yield Table("On the same folds", ["", *result_by_header], rows)
    if any(MISSING_TEXT in row for row in rows):
        yield f"{MISSING_TEXT} means that some fold had too few rows, or events, for that model."


def _describe_failed_runs(fitted_count: int, run_count: int) -> str:
    """Return a sentence, with a leading space, on the runs that gave no model; or "" if none."""
    if fitted_count == run_count:
        return ""
    return f" {run_count - fitted_count:,} of {run_count:,} runs gave no model."


def _describe_permutation_test(
    trace: Trace, result: PermutationTestResult, resample_count: int
) -> str:
    assert result.p_value is not None
    qualifier = " beyond the kept columns" if trace.dataset.forced_mask.any() else ""
    return (
        f"It selected {format_estimate(result.size)} terms on average. Its R²{qualifier} had a "
        f"median of {format_fixed(result.median_fit)}, and a 95th percentile of "
        f"{format_fixed(result.high_fit)}. Yours is {format_fixed(result.fit)}. "
        f"Of {resample_count:,} permutations, {result.fit_as_good:,} fitted as well, and "
        f"{result.first_step_as_good:,} had as strong a first step. "
        f"Taken together, {format_p_phrase(result.p_value)}."
    )


def _describe_cv_error(trace: Trace, result: CrossValidationResult, structure: RowStructure) -> str:
    """Return sentences with the apparent, cross-validated and null-model errors."""
    scheme = f"{result.folds} folds, {format_count(result.repeats, 'time')}"
    if structure.kind == "time":
        scheme = f"all that follow each of {result.folds} points in the second half"
    return (
        f"{capitalise_first(trace.dataset.family.labels.error_name)} is "
        f"{format_number(get_apparent_error(trace), 4)} on the training rows, and "
        f"{format_number(result.cross_validated, 4)} on {HOLDOUT_LABELS[structure.kind]} "
        f"({scheme}). For the null model, which uses no candidate, it is "
        f"{format_number(result.no_model, 4)}."
        f"{_describe_failed_runs(result.fits, result.folds * result.repeats)}"
    )


def _build_term_table(trace: Trace, checks: Checks) -> Table:
    """Return the checks' results for the selected terms, then the others selected most often."""
    records = build_term_records(trace, checks)
    selected = [records[term_index] for term_index in trace.final_state.term_indices]
    unselected = [record for record in records if not record["selected"]]
    unselected.sort(key=lambda record: -(record["subsample_chosen"] or 0))
    keys = ("subsample_chosen", "subsample_positive", "decoy_ahead")
    rows = [
        [record["term"], "yes" if record["selected"] else "no"]
        + [MISSING_TEXT if record[key] is None else format_percent(record[key]) for key in keys]
        for record in selected + unselected[:_MAX_UNSELECTED_TERMS]
    ]
    title = "Each selected term" + (", and the likeliest others" if unselected else "")
    headers = ["", "selected", "selected again", "positive if selected", "a decoy was ahead"]
    return Table(title, headers, rows, label_column_count=2)


def _build_checks_record(trace: Trace, checks: Checks) -> dict[str, Any]:
    """Return the JSON record of `checks`, without the per-term results, which are in "terms"."""
    record = asdict(checks)
    if checks.decoys:
        del record["decoys"]["ahead"]
    if checks.stability:
        del record["stability"]["chosen"]
        del record["stability"]["positive"]
    if checks.error:
        record["error"]["apparent"] = get_apparent_error(trace)
    if checks.alternative:
        record["alternative"]["structure"] = build_structure_record(checks.alternative.structure)
        if checks.alternative.error:
            record["alternative"]["error"]["apparent"] = get_apparent_error(trace)
    return record
