"""Summarise an audit in sentences that claim no more than its checks support."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict

from stepaway.datasets.options import list_entries
from stepaway.engine.audit.checks import AlternativeChecks, Checks
from stepaway.engine.audit.cross_validation import CrossValidationResult
from stepaway.engine.audit.separation import find_separated_levels
from stepaway.engine.fitting.codes import StopReason
from stepaway.engine.methods import Method
from stepaway.engine.sampling.row_structure import RowStructure
from stepaway.engine.trace.frames import Trace
from stepaway.reports.audit_result import AuditResult
from stepaway.reports.dataset_description import (
    count_incomplete_rows,
    describe_excluded_columns,
    describe_leaks,
    describe_structure,
    describe_structure_options,
)
from stepaway.reports.document import Command
from stepaway.reports.narration.narrator import Narrator
from stepaway.reports.narration.verdict import SUSPICIOUS_R_SQUARED
from stepaway.reports.numbers import (
    format_count,
    format_list,
    format_number,
    format_p_phrase,
    format_percent,
)
from stepaway.scenarios.writing import format_inline_toml

_MAX_INCOMPLETE_PROPORTION = 0.2  # of rows; above it, the summary warns of missing values
_MIN_SUCCESS_PROPORTION = 0.9  # of a check's runs, which must have a model for it to be quoted
_STABLE_THRESHOLD = 0.9  # a term selected in at least this proportion of subsamples is stable
_UNSTABLE_THRESHOLD = 0.6  # a term selected in less than this proportion is unstable
_ALPHA = 0.05  # of the permutation test
HOLDOUT_LABELS = {"independent": "new rows", "groups": "new groups", "time": "later rows"}
_NULL_DATA_PHRASES = {
    "independent": "in permuted data",
    "groups": "in unrelated data with such groups",
    "time": "in unrelated series that wander and drift as these do",
}


def summarise_audit(audit: AuditResult) -> list[str]:
    """Return warnings on the data and the fit; then, if there is no leak, the checks' results."""
    trace = audit.trace
    checks = audit.checks
    structure = audit.table.structure
    sentences = [
        *describe_leaks(trace.dataset, audit.leak_terms),
        *_describe_incomplete_rows(audit),
        *_describe_fit_warnings(audit),
        *describe_excluded_columns(audit.table),
    ]
    if audit.leak_terms:
        return [*sentences, "There is no verdict while a leak is among the candidates."]
    if checks is None or trace.has_failed:
        return [*sentences, "No checks were run. Any p-values above overstate the evidence."]
    if trace.method.kind.is_data_dependent and trace.method.kind.selects_terms:
        sentences += _describe_significance(trace, checks, structure)
        sentences += _describe_stability(trace, checks)
    sentences += _describe_cross_validation(trace, checks, structure)
    return [*sentences, "No check can show that a column has a real effect."]


def suggest_plasmode_command(audit: AuditResult) -> tuple[str, Command] | None:
    """Return an explanation, and the command for a scenario with the fitted model as its truth.

    Return None if there is a leak, no model or an infinite estimate.
    """
    trace = audit.trace
    table = audit.table.parsed_table
    if audit.leak_terms or trace.has_failed or trace.final_state.diverged_mask.any():
        return None
    arguments = ["stepaway", "new", "study.toml", "--from", table.path or "mine.csv"]
    for option, value in asdict(table.options).items():
        entries = list_entries(value)
        if option == "drop" and not table.options.use:
            entries = list(table.get_names(option))
        arguments += [f"--{option}={entry}" for entry in sorted(map(str, entries)) if entry]
    for key, value in trace.method.get_effective_settings(trace.dataset.family).items():
        if getattr(trace.method, key) != Method.model_fields[key].default:
            value_text = value if isinstance(value, str) else format_inline_toml(value)
            arguments.append(f"--set=method.{key}={value_text}")
    file_hint = "" if table.path else ", with the table saved as mine.csv"
    return (
        "If this model were true, how often would the search find it? This writes a scenario on "
        f"these columns{file_hint}, and `stepaway run study.toml --by variable` answers.",
        Command(shlex.join(arguments)),
    )


def get_apparent_error(trace: Trace) -> float:
    """Return the final model's error on its training rows."""
    return trace.final_state.fit_measures[f"{trace.dataset.error_metric}_in"]


def _describe_incomplete_rows(audit: AuditResult) -> Iterator[str]:
    table = audit.table
    incomplete_count = count_incomplete_rows(table)
    row_count = len(table.is_complete_row)
    if incomplete_count > _MAX_INCOMPLETE_PROPORTION * row_count:
        text = f"{incomplete_count:,} of {row_count:,} rows were lost to missing cells."
        yield f"{text} {table.missing_data_advice}".strip()


def _describe_fit_warnings(audit: AuditResult) -> Iterator[str]:
    """Yield warnings on an early stop, failure, separation, a near-perfect fit or a cycle."""
    trace = audit.trace
    if trace.refused_term_index is not None:
        name = trace.dataset.terms[trace.refused_term_index].name
        yield f"The search stopped early, as adding {name} gives {trace.stop_reason}."
    elif trace.has_failed:
        yield from Narrator.from_trace(trace).narrate_verdict()
    if trace.stop_reason == StopReason.SEPARATION and not audit.leak_terms:
        yield "There may be too few rows for so many columns, or a column made from the response."
    yield from _describe_diverged_estimates(trace)
    if audit.coefficient_table and audit.coefficient_table.r_squared > SUSPICIOUS_R_SQUARED:
        column_count = len(trace.final_state.column_indices)
        row_count = trace.final_state.row_count
        text = "The fit is suspiciously perfect"
        if audit.leak_terms:
            yield f"{text}."
        elif 2 * column_count > row_count:
            yield f"{text}: {column_count:,} columns can fit almost any {row_count:,} rows."
        else:
            yield f"{text}: check that no selected column is made from the response."
    if trace.stop_reason == StopReason.CYCLE:
        yield "The search cycled, so its final model is just where it was halted."


def _describe_diverged_estimates(trace: Trace) -> Iterator[str]:
    """Yield warnings on infinite estimates, naming the separated levels where they are known."""
    dataset = trace.dataset
    state = trace.final_state
    diverged_columns = state.column_indices[state.diverged_mask[1:]]
    unexplained_names = []
    for term_index in dict.fromkeys(dataset.term_by_column[diverged_columns].tolist()):
        levels = [
            f"{label} ({format_count(row_count, 'row')})"
            for label, row_count in find_separated_levels(dataset, term_index).items()
        ]
        if levels:
            yield (
                f"The response never varies within {format_list(levels, 6)}. That is partial "
                "separation: there is no finite estimate to report for it, and the other "
                "estimates rest on the other rows."
            )
        else:
            unexplained_names.append(dataset.terms[term_index].name)
    if unexplained_names:
        names = format_list(unexplained_names, 6)
        yield f"Partial separation leaves no finite estimate for {names}."


def _get_unforced_terms(trace: Trace) -> list[int]:
    """Return the indices of the final model's terms that were not forced into it."""
    terms = trace.dataset.terms
    return [index for index in trace.final_state.term_indices if not terms[index].is_forced]


def _is_permutation_significant(checks: Checks) -> bool:
    return checks.shuffles.p_value is not None and checks.shuffles.p_value <= _ALPHA


def _describe_significance(trace: Trace, checks: Checks, structure: RowStructure) -> Iterator[str]:
    """Yield the conclusions of the permutation test and the decoy check."""
    if not _get_unforced_terms(trace) and trace.refused_term_index is None:
        yield "The search selected nothing. That is no proof that nothing matters."
    elif checks.alternative and checks.shuffles.independent_p_value is not None:
        yield from _describe_both_structures(
            trace, checks.shuffles.independent_p_value, checks.alternative
        )
    elif checks.shuffles.p_value is None:
        yield f"There is no permutation test, as {checks.withheld['shuffles']}."
    else:
        p_value = checks.shuffles.p_value
        yield (
            f"{_get_result_phrase(trace)} is {_get_comparison_phrase(p_value)} what this search "
            f"finds by chance {_NULL_DATA_PHRASES[structure.kind]} ({format_p_phrase(p_value)})."
        )
    decoys = checks.decoys
    if decoys and decoys.any_in.replicates >= _MIN_SUCCESS_PROPORTION * checks.resamples:
        percent = format_percent(decoys.any_in.value or 0)
        yield f"A decoy, which is known to be noise, entered the model in {percent} of runs."


def _get_result_phrase(trace: Trace) -> str:
    return "What it added to the kept columns" if trace.dataset.forced_mask.any() else "The result"


def _get_comparison_phrase(p_value: float) -> str:
    return "better than" if p_value <= _ALPHA else "within"


def _describe_p_value(p_value: float) -> str:
    conclusion = "chance seldom does as well" if p_value <= _ALPHA else "chance could do as well"
    return f"{conclusion} ({format_p_phrase(p_value)})"


def _describe_both_structures(
    trace: Trace, independent_p_value: float, alternative: AlternativeChecks
) -> Iterator[str]:
    """Yield the permutation test's conclusion for independent rows and for `alternative`."""
    alternative_p_value = alternative.shuffles.p_value
    structure_text = describe_structure(alternative.structure)
    comparison = _get_comparison_phrase(independent_p_value)
    if (
        alternative_p_value is not None
        and _get_comparison_phrase(alternative_p_value) == comparison
    ):
        yield (
            f"{_get_result_phrase(trace)} is {comparison} what this search finds by chance, "
            f"whether the rows are independent ({format_p_phrase(independent_p_value)}) "
            f"or {structure_text} ({format_p_phrase(alternative_p_value)})."
        )
        return
    yield "The verdict depends on the assumption that the rows are independent."
    if alternative_p_value is None:
        alternative_text = f"there is no verdict, as {alternative.withheld['shuffles']}"
    else:
        alternative_text = _describe_p_value(alternative_p_value)
    yield f"If they are, {_describe_p_value(independent_p_value)}."
    yield f"If they are {structure_text}, {alternative_text}."
    yield describe_structure_options(alternative.structure)


def _describe_stability(trace: Trace, checks: Checks) -> Iterator[str]:
    """Yield how often subsamples gave the same model, and which terms are stable or unstable."""
    stability = checks.stability
    selected_terms = _get_unforced_terms(trace)
    fitted_count = stability.same_model.replicates if stability else 0
    if fitted_count < _MIN_SUCCESS_PROPORTION * checks.resamples:
        failed_percent = format_percent(1 - fitted_count / checks.resamples)
        yield f"{failed_percent} of subsamples gave no model, so these data barely support one."
    elif stability and selected_terms:
        yield (
            f"Subsamples gave {format_count(stability.models, 'different model')}, and this one "
            f"{format_percent(stability.same_model.value or 0)} of the time."
        )
        # Subsamples share most of their rows, so a column selected by chance also recurs. A term
        # is therefore called stable only if the permutation test is significant.
        stable_terms = [
            index
            for index in selected_terms
            if stability.chosen[index] >= _STABLE_THRESHOLD and _is_permutation_significant(checks)
        ]
        unstable_terms = [
            index for index in selected_terms if stability.chosen[index] < _UNSTABLE_THRESHOLD
        ]
        for term_indices, frequency in (
            (stable_terms, f"at least {_STABLE_THRESHOLD:.0%}"),
            (unstable_terms, f"under {_UNSTABLE_THRESHOLD:.0%}"),
        ):
            if term_indices:
                names = format_list([trace.dataset.terms[index].name for index in term_indices])
                verb = "was" if len(term_indices) == 1 else "were"
                yield f"In {frequency} of subsamples, {names} {verb} selected again."


def _describe_cross_validation(
    trace: Trace, checks: Checks, structure: RowStructure
) -> Iterator[str]:
    """Yield the cross-validated error beside the apparent error and those of other models."""
    if result := checks.error:
        error_name = trace.dataset.family.labels.error_name
        opening = "If the rows are independent: on" if checks.alternative else "On"
        yield (
            f"{opening} {HOLDOUT_LABELS[structure.kind]}, expect {error_name} nearer the "
            f"cross-validated {format_number(result.cross_validated)} than the training "
            f"{format_number(get_apparent_error(trace))}, {_describe_null_comparison(result)}."
        )
        error_by_model = {"the lasso": result.lasso, "the full model": result.full}
        comparisons = [
            f"{model_name} has {format_number(error)}"
            for model_name, error in error_by_model.items()
            if error is not None
        ]
        if comparisons:
            yield f"On the same folds, {format_list(comparisons)}."
        if (
            checks.shuffles.p_value is not None
            and not _is_permutation_significant(checks)
            and result.cross_validated < result.no_model
            and not trace.dataset.forced_mask.any()
        ):
            yield "That gain may also be due to chance."
    if (alternative := checks.alternative) and (result := alternative.error):
        yield (
            f"If the rows are {describe_structure(alternative.structure)}: on "
            f"{HOLDOUT_LABELS[alternative.structure.kind]}, "
            f"expect {format_number(result.cross_validated)}, {_describe_null_comparison(result)}."
        )


def _describe_null_comparison(result: CrossValidationResult) -> str:
    """Return a phrase that compares the cross-validated error with the null model's."""
    relation = "no better than" if result.cross_validated >= result.no_model else "against"
    return f"{relation} {format_number(result.no_model)} for the null model"
