"""Describe a model that is fitted without steps, or refitted on other rows."""

import math

import numpy as np

from stepaway.engine.evaluate.evaluation import SIGN_PROBABILITY_THRESHOLD
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import ModelState
from stepaway.reports.narration.context import NarrationContext
from stepaway.reports.numbers import capitalise_first, describe_method, format_count, format_number


def describe_fit(context: NarrationContext, state: ModelState) -> str:
    """Return the narration of a frame whose action is "fit"."""
    method = context.trace.method
    size_text = format_count(len(state.term_indices), "variable")
    if math.isnan(state.intercept):
        return f"{method.label} is fitted, and takes no steps."
    if state.first_half_estimates is not None:
        return _describe_split_refit(context, state, state.first_half_estimates)
    if state.has_posterior:
        return f"The prior has its full weight. {describe_posterior(context, state)}"
    if description := method.kind.describe_final_model(method, size_text, state.row_count):
        return description
    return f"{capitalise_first(describe_method(method))} takes no steps. Its model has {size_text}."


def describe_posterior(context: NarrationContext, state: ModelState) -> str:
    """Return how many signs have a high posterior probability and, if visible, the coverage."""
    term_by_column = context.trace.dataset.term_by_column
    column_indices = state.column_indices.tolist()
    confident_columns = [
        column_index
        for i, column_index in enumerate(column_indices)
        if state.compute_sign_probability(i) > SIGN_PROBABILITY_THRESHOLD
    ]
    text = (
        f"For {len(confident_columns):,} of {len(column_indices):,} estimates, the posterior "
        f"probability of the sign is over {SIGN_PROBABILITY_THRESHOLD:.0%}"
    )
    if not context.shows_truth:
        return f"{text}."
    if confident_columns:
        nuisance_count = sum(
            context.get_truth(int(term_by_column[column_index])) != TermRole.TRUE
            for column_index in confident_columns
        )
        verb = "have" if nuisance_count > 1 else "has"
        text += f"; {nuisance_count or 'none'} of those {verb} a true effect of 0"
    covering_count = int((~context.trace.compute_noncoverage_mask(state)).sum())
    coverage_text = format_count(covering_count, "covers", "cover")
    return f"{text}. Of the 95% intervals, {coverage_text} the truth."


def _describe_split_refit(
    context: NarrationContext, state: ModelState, first_half_estimates: np.ndarray
) -> str:
    """Return sentences on the refit to the second half, and how the noise estimates changed."""
    other_rows = f"other {state.row_count:,} rows"
    if not state.term_indices:
        return f"Nothing was chosen, so the {other_rows} have only a mean to estimate."
    text = f"The {other_rows}, unused so far, now refit the model."
    term_indices = context.trace.dataset.term_by_column[state.column_indices].tolist()
    noise_mask = np.array([context.get_truth(index) == TermRole.NOISE for index in term_indices])
    noise_mask &= np.isfinite(first_half_estimates)
    if noise_mask.any():
        # Both means are of estimates signed by their direction in the first half.
        first_mean = abs(first_half_estimates[noise_mask]).mean()
        second_mean = (np.sign(first_half_estimates) * state.estimates)[noise_mask].mean()
        text += (
            f" Noise estimates go from {format_number(first_mean, 2)} to "
            f"{format_number(second_mean, 2)} on average, in their first direction."
        )
    return f"{text} {describe_split_coverage(context, state)}"


def describe_split_coverage(context: NarrationContext, state: ModelState) -> str:
    """Return a sentence on the validity of the intervals of a split-sample refit."""
    dataset = context.trace.dataset
    if not dataset.has_independent_rows:
        return "But these rows are not independent, so the intervals are still too narrow."
    if not context.shows_truth:
        return "The intervals are valid, for this model's own coefficients."
    missed_terms = set(dataset.true_term_indices) - set(state.term_indices)
    # An omitted true term only adds noise if it is independent and the family is collapsible.
    if missed_terms and not (dataset.has_independent_candidates and dataset.family.is_collapsible):
        return "The intervals are for this model's own coefficients, which a missed term may shift."
    return "These intervals are valid."
