"""Compare what a paper would report of a final model with the truth."""

import numpy as np

from stepaway.engine.trace.dataset import TermRole
from stepaway.reports.document import Table
from stepaway.reports.narration.context import NarrationContext, format_model_error
from stepaway.reports.numbers import format_count, format_fixed


def build_reported_vs_true_table(context: NarrationContext) -> Table:
    """Return the reported selection, fit and intervals beside their true or holdout values.

    The trace must have a model, and `context.shows_truth` must hold.
    """
    trace = context.trace
    state = trace.final_state
    labels = trace.dataset.family.labels
    kind = trace.method.kind
    rows = []
    if kind.selects_terms and not np.isnan(state.intercept):
        reported_terms = state.significant_terms if kind.has_tests else state.term_indices
        true_count = sum(context.get_truth(index) == TermRole.TRUE for index in reported_terms)
        adjective = "significant" if kind.has_tests else "selected"
        rows.append(
            [
                f"{len(reported_terms):,} {adjective}",
                _describe_true_count(true_count, len(reported_terms)),
            ]
        )
        omitted_count = len(trace.dataset.terms) - len(state.term_indices)
        missed_count = len(set(trace.dataset.true_term_indices) - set(state.term_indices))
        rows.append(
            [f"{omitted_count:,} left out", _describe_true_count(missed_count, omitted_count)]
        )
    training_fit, holdout_fit = map(format_fixed, trace.compute_fit_measures(state))
    rows.append([f"{labels.fit_measure} {training_fit}", f"holdout: {holdout_fit}"])
    training_error = format_model_error(trace, state, "in")
    holdout_error = format_model_error(trace, state, "out")
    rows.append([f"{labels.error_name} {training_error}", f"holdout: {holdout_error}"])
    if state.has_interval.any():
        covering_count = state.has_interval.sum() - trace.compute_noncoverage_mask(state).sum()
        rows.append(["95% intervals", f"{covering_count:,} of {len(state.column_indices):,} cover"])
    return Table("", ["The paper says", "The truth"], rows, label_column_count=2)


def _describe_true_count(true_count: int, term_count: int) -> str:
    """Return a clause that says that `true_count` of `term_count` terms are true."""
    if not term_count:
        return "–"
    return format_count(true_count, "is true", "are true") if true_count else "none is true"
