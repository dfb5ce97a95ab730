"""Describe how typical one replicate is of its batch."""

from stepaway.engine.aggregation.results import Results
from stepaway.engine.fitting.codes import StopReason
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import Trace
from stepaway.reports.numbers import format_percent

_MIN_REPLICATES = 100
# For each unusual stop reason: the metric that counts it, and the phrase that describes it.
_STOP_REASON_METRICS = {
    StopReason.CYCLE: ("cycled", "end in a cycle"),
    StopReason.SEPARATION: ("separation", "end in separation"),
}


def has_too_few_replicates(results: Results, cell_index: int) -> bool:
    """Return whether too few replicates of the cell are complete to draw a conclusion."""
    return results.completed_counts[cell_index] < min(
        _MIN_REPLICATES, results.study.replicate_count
    )


def describe_replicate_rank(
    trace: Trace,
    results: Results,
    cell_index: int,
    method_index: int,
    includes_final_model: bool = True,
) -> str:
    """Return a sentence that compares the replicate in `trace` with the batch `results`.

    It gives the proportion of replicates that have this one's most notable feature, and the
    proportion with a larger holdout error. Unless `includes_final_model`, it describes only the
    course of the search. Return "" if there is nothing to say, or too few replicates are complete.
    """
    accumulator = results.get_accumulator(cell_index, method_index)
    replicate_count = accumulator.replicate_count
    final_state = trace.final_state
    if has_too_few_replicates(results, cell_index):
        return ""
    if trace.has_failed:
        failure_rate = accumulator.estimate_metric("failed").value or 0
        return f"Of {replicate_count:,} replicates, {format_percent(failure_rate)} give no model."
    terms = trace.dataset.terms
    selected_terms = final_state.term_indices
    nuisance_count = sum(terms[index].role != TermRole.TRUE for index in selected_terms)
    if trace.stop_reason in _STOP_REASON_METRICS:
        metric, feature = _STOP_REASON_METRICS[trace.stop_reason]
        proportion = accumulator.estimate_metric(metric).value
    elif not trace.method.starts_from_full and len(trace.move_frames) > len(selected_terms):
        proportion = results.compute_removal_proportion(cell_index, method_index)
        feature = "remove a variable"
    elif includes_final_model:
        min_count = max(nuisance_count, 1)
        proportion = results.estimate_proportion_at_least(
            cell_index, method_index, "nuisance_selected", min_count
        ).value
        feature = results.study.adapt_nuisance_term(
            f"select {min_count} or more nuisance variables"
        )
    else:
        return ""
    clauses = []
    if proportion:
        clauses.append(f"{format_percent(proportion)} {feature}")
    holdout_error = final_state.fit_measures[f"{trace.dataset.error_metric}_out"]
    proportion_worse = results.compute_proportion_worse(cell_index, method_index, holdout_error)
    if includes_final_model and proportion_worse is not None:
        label = trace.dataset.family.labels.error_name
        clauses.append(
            f"{format_percent(proportion_worse)} have a higher holdout {label} than this one"
        )
    failure_count = int(results.count_failures(cell_index)[method_index])
    if failure_count and trace.stop_reason in _STOP_REASON_METRICS:
        # A stop reason's denominator includes the failures, unlike that of `proportion_worse`.
        return f"Of {replicate_count:,} replicates, {format_percent(proportion or 0)} {feature}."
    if not clauses:
        return ""
    qualifier = " with a model" if failure_count else ""
    return (
        f"Of {replicate_count - failure_count:,} replicates{qualifier}, {', and '.join(clauses)}."
    )
