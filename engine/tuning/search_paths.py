"""Paths of unpenalised fits: a stepwise search with no threshold, and the best subset of each size.

A point's index and its complexity are both the number of unforced terms in its model.
"""

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import Fit
from stepaway.engine.numerics.kernel import kernel
from stepaway.engine.numerics.linalg import dot, sum_values
from stepaway.engine.search.initialization import fit_terms, start_search
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.state import Search, record_fit_failure
from stepaway.engine.search.stepwise import advance_search
from stepaway.engine.search.subset import find_best_subset
from stepaway.engine.tuning.workspace import PATH_ESTIMATE, Tuning, store_fit_coefficients


@kernel
def begin_stepwise_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Start a forward or backward search, and store its first model as the current point."""
    start_search(fit, search, parameters)
    _store_current_point(fit, search, tuning)


@kernel
def advance_stepwise_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters, target_point: int
) -> None:
    """Take one step of the search, regardless of `target_point`, and store the new point."""
    advance_search(fit, search, parameters)
    _store_current_point(fit, search, tuning)


@kernel
def begin_subset_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Start at the model of the forced terms. The search fails if the full model has no fit."""
    start_search(fit, search, parameters)
    if not search.status.has_failed[0]:
        search.status.stop_code[0] = codes.RUNNING
        record_fit_failure(search, fit_terms(fit, search.forced_mask, search, parameters))
    _store_current_point(fit, search, tuning)


@kernel
def advance_subset_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters, target_point: int
) -> None:
    """Move to the best subset of `target_point` unforced terms. The path ends at the full model."""
    record_fit_failure(search, fit_terms(fit, search.allowed_mask, search, parameters))
    term_count = target_point + int(dot(search.forced_mask, fit.model.included_mask))
    full_term_count = sum_values(fit.model.included_mask)
    find_best_subset(fit, search, tuning.subset_tree, parameters, term_count)
    if term_count >= full_term_count and not search.status.has_failed[0]:
        search.status.stop_code[0] = codes.NO_CANDIDATES
    _store_current_point(fit, search, tuning)


@kernel
def _store_current_point(fit: Fit, search: Search, tuning: Tuning) -> None:
    """Store the model of `fit` as the current point of `tuning`, unless the search has failed."""
    if not search.status.has_failed[0]:
        store_fit_coefficients(tuning, PATH_ESTIMATE, fit)
        included_mask = fit.model.included_mask
        selected_count = int(sum_values(included_mask) - dot(search.forced_mask, included_mask))
        tuning.path_position.point_index[0] = selected_count
        tuning.path_position.complexity[0] = selected_count


@kernel
def finalize_search_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Do nothing, since `fit` already holds the model at the current point."""
