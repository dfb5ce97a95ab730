"""Exact best-subset selection by branch and bound, dropping terms from the full model."""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.codes import UNTESTABLE
from stepaway.engine.fitting.model import Fit, add_term, compute_deviance, drop_term, refit_model
from stepaway.engine.fitting.removal_tests import compute_removal_tests
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import (
    TIE_TOLERANCE,
    assign_values,
    find_first_at_least,
    find_max,
)
from stepaway.engine.search.criteria import (
    ModelDimensions,
    compute_model_penalty,
    is_size_criterion,
    resize_dimensions,
)
from stepaway.engine.search.hierarchy import is_hierarchical
from stepaway.engine.search.initialization import fit_terms
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.state import Search, get_model_dimensions, record_fit_failure

MAX_SUBSET_CANDIDATES = 20


class SubsetTree(NamedTuple):
    """The stack of a depth-first search, in which the depth is the number of dropped terms."""

    ranked_terms: Ints  # the unforced terms, strongest first
    cursor: Ints  # by depth, the index in `ranked_terms` of the term dropped there
    deviance: Floats  # by depth, before that term is dropped


def allocate_subset_tree() -> SubsetTree:
    """Return a stack for a search over up to MAX_SUBSET_CANDIDATES unforced terms."""
    capacity = MAX_SUBSET_CANDIDATES + 1
    return SubsetTree(
        np.zeros(capacity, np.int64), np.zeros(capacity, np.int64), np.zeros(capacity)
    )


@kernel
def find_best_subset(
    fit: Fit, search: Search, tree: SubsetTree, parameters: MethodParameters, term_count: int
) -> None:
    """Replace the full model in `fit` by its best hierarchical subset under the criterion.

    Under a size criterion, that is the subset of `term_count` terms, including the forced ones,
    with the smallest deviance. Otherwise `term_count` is ignored.

    Every model in a branch has the terms ranked before its cursor that were not already dropped,
    and no subset has a smaller deviance than its superset. Together these give a lower bound on the
    criterion in the branch.
    """
    model = fit.model
    best_mask = search.term_scratch
    candidate_count = _sort_terms_by_statistic(fit, search, tree)
    full_dimensions = get_model_dimensions(fit, search, parameters)
    depth = 0
    tree.cursor[0] = candidate_count
    tree.deviance[0] = compute_deviance(fit)
    best_score = tree.deviance[0] + _compute_subset_penalty(parameters, term_count, full_dimensions)
    assign_values(best_mask, model.included_mask)
    while depth >= 0:
        tree.cursor[depth] -= 1
        index = tree.cursor[depth]
        if index <= (tree.cursor[depth - 1] if depth else -1):  # no branch is left: backtrack
            depth -= 1
            if depth >= 0:
                add_term(fit, tree.ranked_terms[tree.cursor[depth]])
            continue
        lower_bound = tree.deviance[depth] + _compute_min_branch_penalty(
            parameters, term_count, full_dimensions, index - depth, depth + 1
        )
        if lower_bound < best_score:
            drop_term(fit, tree.ranked_terms[index])
            refit_model(fit)
            depth += 1
            tree.cursor[depth] = candidate_count
            tree.deviance[depth] = compute_deviance(fit)
            dimensions = resize_dimensions(
                full_dimensions, model.column_count[0], full_dimensions.term_count - depth
            )
            penalty = _compute_subset_penalty(parameters, term_count, dimensions)
            score = tree.deviance[depth] + penalty
            is_better = score < best_score - TIE_TOLERANCE
            if is_better and is_hierarchical(model.included_mask, fit.sample.terms):
                best_score = score
                assign_values(best_mask, model.included_mask)
    record_fit_failure(search, fit_terms(fit, best_mask, search, parameters))


@kernel
def _compute_subset_penalty(
    parameters: MethodParameters, term_count: int, dimensions: ModelDimensions
) -> float:
    """Return a model's penalty. A size criterion's is 0 at `term_count` terms, or else infinite."""
    if is_size_criterion(parameters.criterion):
        return 0.0 if dimensions.term_count == term_count else math.inf
    return compute_model_penalty(parameters.criterion, dimensions)


@kernel
def _compute_min_branch_penalty(
    parameters: MethodParameters,
    term_count: int,
    full_dimensions: ModelDimensions,
    retained_count: int,
    dropped_count: int,
) -> float:
    """Return a lower bound on the penalty of the models in a branch.

    They all have `retained_count` unforced terms in common, and lack at least `dropped_count`.
    Every criterion's penalty has its minimum at the smallest or the largest of them.
    """
    min_term_count = full_dimensions.forced_term_count + retained_count
    max_term_count = full_dimensions.term_count - dropped_count
    if is_size_criterion(parameters.criterion):
        return 0.0 if min_term_count <= term_count <= max_term_count else math.inf
    min_dimensions = resize_dimensions(full_dimensions, min_term_count, min_term_count)
    max_dimensions = resize_dimensions(full_dimensions, max_term_count, max_term_count)
    return min(
        compute_model_penalty(parameters.criterion, min_dimensions),
        compute_model_penalty(parameters.criterion, max_dimensions),
    )


@kernel
def _sort_terms_by_statistic(fit: Fit, search: Search, tree: SubsetTree) -> int:
    """Fill `tree.ranked_terms` by descending removal statistic, and return the number of terms.

    Weak terms go last, so that they are dropped first and a good bound is found early.
    """
    compute_removal_tests(fit, search.removal_tests)
    statistics = search.removal_tests.statistic
    ranked_count = 0
    while find_max(statistics) >= 0:
        term = find_first_at_least(statistics, find_max(statistics))
        statistics[term] = UNTESTABLE
        if not search.forced_mask[term]:
            tree.ranked_terms[ranked_count] = term
            ranked_count += 1
    return ranked_count
