"""Likelihood-ratio tests in a GLM, with a trial fit only for the terms that could be selected.

Each term's statistic G is bounded first, so most terms need no fit. The bounds are computed for a
block of columns at a time, so interpreted code makes few calls to NumPy. They are rigorous, so
pruning never changes a path.

`sign` is +1 for entries and −1 for removals, so the best term has the largest `sign` × G. A term's
G is known exactly when its two bounds in `fit.lr_bounds` are equal.
"""

import math

import numpy as np

from stepaway.engine.families.glm import hooks
from stepaway.engine.families.glm.fit import fill_basis
from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.families.glm.trial import run_trial_fit
from stepaway.engine.fitting.model import (
    compute_deviance,
    compute_diverged_lr_tests,
    compute_entry_lr_tests,
    compute_removal_lr_tests,
    get_divergence_variance,
)
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.kernel import (
    Floats,
    Values,
    elementwise,
    in_place,
    kernel,
    poll_cancellation,
)
from stepaway.engine.numerics.linalg import assign_values, find_first_at_least, find_max, where

_BOUND_MARGIN = 1e-6  # far above the rounding error of a bound


@compute_entry_lr_tests.register(GlmFit)
def _compute_entry_lr_tests(fit: GlmFit, tests: TermTests, is_exhaustive: bool) -> None:
    _compute_lr_tests(fit, tests.statistic, 1.0, is_exhaustive, 0.0)


@compute_removal_lr_tests.register(GlmFit)
def _compute_removal_lr_tests(fit: GlmFit, tests: TermTests, retention_threshold: float) -> None:
    is_exhaustive = retention_threshold < 0 or fit.model.aliased_count[0] > 0
    _compute_lr_tests(fit, tests.statistic, -1.0, is_exhaustive, -retention_threshold)


@kernel
def _compute_lr_tests(
    fit: GlmFit, statistics: Floats, sign: float, is_exhaustive: bool, min_signed_statistic: float
) -> None:
    """Replace the score or Wald `statistics`, (columns,), by G. Untestable terms are unchanged.

    Unless `is_exhaustive`, a single-column term is pruned if its `sign` × G provably is not the
    largest, or is below `min_signed_statistic`. It then gets 0 for entry, or infinity for removal.
    """
    current_deviance = compute_deviance(fit)
    bounds = fit.lr_bounds
    terms = fit.sample.terms
    if is_exhaustive or len(terms.multicolumn_terms) > 0:
        for term in range(len(statistics)):
            if statistics[term] >= 0 and (is_exhaustive or not terms.single_column_mask[term]):
                run_trial_fit(fit, term, current_deviance, -math.inf)
    if not is_exhaustive:
        _find_extreme_lr_statistic(fit, statistics, sign, current_deviance, min_signed_statistic)
    pruned_value = 0.0 if sign > 0 else math.inf
    _replace_by_lr_statistics(statistics, bounds.lower_bound, bounds.upper_bound, pruned_value)


@in_place
def _replace_by_lr_statistics(
    statistic: Values, lower_bound: Values, upper_bound: Values, pruned_value: float
) -> Values:
    """Return G if it is known exactly, or else `pruned_value`. An untestable term is unchanged."""
    return where(
        statistic < 0, statistic, where(lower_bound == upper_bound, lower_bound, pruned_value)
    )


@kernel
def _find_extreme_lr_statistic(
    fit: GlmFit,
    statistics: Floats,
    sign: float,
    current_deviance: float,
    min_signed_statistic: float,
) -> None:
    """Fit single-column terms in order of `sign` × `statistics`, until no other can be the best.

    The results are stored in `fit.lr_bounds`.
    """
    priorities = fit.lr_bounds.workspace
    has_block_bounds = False
    if sign > 0:
        hooks.bound_all_entries(fit.likelihood, fit, statistics)
    else:
        fill_basis(fit)
        hooks.bound_all_removals(fit.likelihood, fit, statistics)
    while True:
        threshold = _fill_trial_priorities(
            fit, priorities, statistics, sign, current_deviance, min_signed_statistic
        )
        max_priority = find_max(priorities)
        if max_priority == -math.inf:
            break
        # Block bounds are computed once, as soon as there is a finite, positive G to compare with.
        if has_block_bounds or not 0 < sign * threshold < math.inf:
            term = find_first_at_least(priorities, max_priority)
            run_trial_fit(fit, term, current_deviance, threshold)
        else:
            _bound_pending_columns(fit, priorities, sign, sign * threshold)
            has_block_bounds = True


@kernel
def _fill_trial_priorities(
    fit: GlmFit,
    priorities: Floats,
    statistics: Floats,
    sign: float,
    current_deviance: float,
    min_signed_statistic: float,
) -> float:
    """Fill `priorities` with `sign` × `statistics` at each column that still needs a trial fit.

    The others get −∞. Return the threshold that a column's `sign` × G must exceed to be the best.
    """
    lower_bound = fit.lr_bounds.lower_bound
    upper_bound = fit.lr_bounds.upper_bound
    single_column_mask = fit.sample.terms.single_column_mask
    _fill_exact_statistics(
        priorities, statistics, single_column_mask, lower_bound, upper_bound, sign
    )
    best_signed_statistic = max(min_signed_statistic, find_max(priorities))
    stop_index = len(priorities)
    if best_signed_statistic > current_deviance - _BOUND_MARGIN:
        # This column reduces the deviance to 0. Later ones can only tie, and the first wins a tie.
        stop_index = find_first_at_least(priorities, current_deviance - _BOUND_MARGIN)
    threshold = best_signed_statistic - _BOUND_MARGIN
    _fill_pending_priorities(
        priorities, statistics, single_column_mask, lower_bound, upper_bound, sign, threshold
    )
    assign_values(priorities[stop_index:], -math.inf)
    return threshold


@elementwise
def _fill_exact_statistics(
    statistic: Values,
    is_single_column: Values,
    lower_bound: Values,
    upper_bound: Values,
    sign: float,
) -> Values:
    """Return `sign` × G for a testable single column whose G is known exactly, or else −∞."""
    is_exact = (statistic >= 0) & (is_single_column > 0) & (lower_bound == upper_bound)
    return where(is_exact, sign * lower_bound, -math.inf)


@elementwise
def _fill_pending_priorities(
    statistic: Values,
    is_single_column: Values,
    lower_bound: Values,
    upper_bound: Values,
    sign: float,
    threshold: float,
) -> Values:
    """Return `sign` × `statistic` if an unknown `sign` × G could exceed `threshold`, or else −∞."""
    max_signed_statistic = np.maximum(sign * lower_bound, sign * upper_bound)
    is_pending = (lower_bound < upper_bound) & (max_signed_statistic > threshold)
    return where(
        (statistic >= 0) & (is_single_column > 0) & is_pending, sign * statistic, -math.inf
    )


@kernel
def _bound_pending_columns(fit: GlmFit, priorities: Floats, sign: float, threshold: float) -> None:
    """Tighten the bounds of each column whose priority is above −∞, one block at a time.

    `threshold` is a value of G, without `sign`.
    """
    column_indices = fit.block.column_indices
    column_count = 0
    for column in range(len(priorities)):
        if priorities[column] > -math.inf:
            column_indices[column_count] = column
            column_count += 1
        if column_count == len(column_indices) or (column_count and column == len(priorities) - 1):
            poll_cancellation()
            if sign > 0:
                hooks.bound_block_entries(fit.likelihood, fit, column_count)
            else:
                hooks.bound_block_removals(fit.likelihood, fit, column_count, threshold)
            column_count = 0


@compute_diverged_lr_tests.register(GlmFit)
def _compute_diverged_lr_tests(fit: GlmFit, tests: TermTests) -> None:
    if not fit.irls_state.is_quasi_separated[0]:
        return
    for term in range(len(tests.statistic)):
        if tests.statistic[term] >= 0 and _has_diverged(fit, term):
            run_trial_fit(fit, term, compute_deviance(fit), -math.inf)
            tests.statistic[term] = fit.lr_bounds.lower_bound[term]


@kernel
def _has_diverged(fit: GlmFit, term: int) -> bool:
    """Return whether any coefficient of `term` has no finite estimate."""
    for column in range(term, term + fit.sample.terms.column_counts[term]):
        slot = fit.model.slot_by_column[column]
        if slot >= 0 and fit.model.variances[slot] > get_divergence_variance(fit):
            return True
    return False
