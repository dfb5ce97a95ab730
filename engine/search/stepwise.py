"""The only stepwise loop.

A batch calls `advance_search` until the search stops. The stepper reads the state between calls.
"""

import math

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import (
    Fit,
    add_term,
    compute_entry_lr_tests,
    drop_term,
    find_removal_by_bounds,
    get_residual_df,
    refit_model,
)
from stepaway.engine.numerics.distributions import compute_log_p_value, compute_sidak_p_value
from stepaway.engine.numerics.kernel import Values, kernel, summed
from stepaway.engine.numerics.linalg import (
    TIE_TOLERANCE,
    assign_values,
    find_max,
    subtract_values,
    sum_values,
)
from stepaway.engine.search.confirmation import confirm_candidates, exclude_unconfirmed
from stepaway.engine.search.criteria import (
    P_VALUE,
    SIZE,
    compute_criterion_penalty,
    is_information_criterion,
    is_size_criterion,
)
from stepaway.engine.search.hierarchy import exclude_required_parents
from stepaway.engine.search.parameters import MethodParameters, is_significant
from stepaway.engine.search.path import Move, is_model_repeated, record_move
from stepaway.engine.search.ranking import (
    STRONGEST,
    WEAKEST,
    compute_term_score,
    find_extreme_term,
    score_entries,
    score_removals,
)
from stepaway.engine.search.state import ENTRY_TEST, REMOVAL_TEST, Search, get_model_dimensions


@kernel
def advance_search(fit: Fit, search: Search, parameters: MethodParameters) -> None:
    """Make one check, apply its move if that qualifies, and record the check in the path.

    A bidirectional search by p-value alternates entry and removal checks. By an information
    criterion, each check takes the better of the best entry and the best removal. When the search
    ends, `search.status.stop_code` is no longer RUNNING.
    """
    status = search.status
    path = search.path
    checks_entry = parameters.adds_terms
    checks_removal = parameters.removes_terms
    if parameters.criterion == SIZE:
        excess_term_count = sum_values(fit.model.included_mask) - parameters.term_count
        if (excess_term_count >= 0 and checks_entry) or (excess_term_count <= 0 and checks_removal):
            status.stop_code[0] = codes.SIZE_REACHED
            record_move(path, Move(codes.NO_ENTRY, codes.NO_TERM, 0.0, 0, 0), status.model_hash[0])
            return
    is_alternating = checks_entry and checks_removal and parameters.criterion == P_VALUE
    if is_alternating:
        checks_removal = (path.length[0] % 2 == 0) == parameters.starts_from_full
        checks_entry = not checks_removal

    move = Move(codes.NO_ENTRY, codes.NO_TERM, 0.0, 0, 0)
    gain = -math.inf
    if checks_entry:
        move, gain = _find_best_entry(fit, search, parameters)
    if checks_removal:
        removal, removal_gain = _find_best_removal(fit, search, parameters)
        if not checks_entry or (removal.term != codes.NO_TERM and removal_gain >= gain):
            move = removal
            gain = removal_gain

    if gain > 0:
        status.idle_check_count[0] = 0
        move = _apply_move(fit, search, parameters, move)
    else:
        status.idle_check_count[0] += 1
        max_idle_check_count = 2 if is_alternating else 1
        if status.idle_check_count[0] >= max_idle_check_count:
            if status.untestable_code[0] == codes.RUNNING:
                status.stop_code[0] = codes.NOTHING_QUALIFIES
            else:
                status.stop_code[0] = status.untestable_code[0]
    record_move(path, move, status.model_hash[0])

    if is_alternating and is_model_repeated(path):
        status.repeated_model_count[0] += 1
    else:
        status.repeated_model_count[0] = 0
    # A cycle repeats a model in both directions. One that is too long to detect fills the path.
    is_cycling = status.repeated_model_count[0] >= 2 or path.length[0] == len(path.term)
    if is_cycling and status.stop_code[0] == codes.RUNNING:
        status.stop_code[0] = codes.CYCLE


@kernel
def _find_best_entry(fit: Fit, search: Search, parameters: MethodParameters) -> tuple[Move, float]:
    """Return the strongest candidate as a NO_ENTRY move, and a gain that is > 0 if it qualifies.

    It also sets `untestable_code` and `tested_term_count` in the status.
    """
    status = search.status
    tests = search.entry_tests
    score_entries(fit, search, False, False)
    status.untestable_code[0] = codes.RUNNING
    status.tested_term_count[0] = 1
    if parameters.uses_sidak or parameters.confirmation_alpha or search.is_traced:
        status.tested_term_count[0] = int(_count_tested(tests.statistic))
    if parameters.confirmation_alpha:
        confirm_candidates(
            search.validation_tester,
            fit,
            search.term_scratch,
            parameters.method_index,
            parameters.confirmation_alpha,
        )
        exclude_unconfirmed(search.validation_tester, tests)
    if parameters.uses_likelihood_ratio:
        compute_entry_lr_tests(fit, tests, False)
    term = find_extreme_term(fit, search, parameters, tests, STRONGEST)
    if term == codes.NO_TERM:
        are_all_unconfirmed = parameters.confirmation_alpha != 0 and status.tested_term_count[0] > 0
        if not are_all_unconfirmed:
            status.untestable_code[0] = _get_untestable_code(fit, search)
        return Move(codes.NO_ENTRY, codes.NO_TERM, 0.0, 0, 0), -math.inf
    df = tests.df[term]
    move = Move(codes.NO_ENTRY, term, tests.statistic[term], df, get_residual_df(fit, df))
    margin = _compute_inclusion_margin(fit, search, parameters, move, ENTRY_TEST)
    return move, margin - TIE_TOLERANCE


@summed
def _count_tested(statistic: Values) -> Values:
    return statistic >= 0


@kernel
def _get_untestable_code(fit: Fit, search: Search) -> int:
    """Return the stop code that says why no candidate could be tested for entry."""
    has_candidates = sum_values(search.allowed_mask) > sum_values(fit.model.included_mask)
    if has_candidates and fit.model.column_count[0] >= fit.sample.row_count[0] - 2:
        return codes.NO_DEGREES_OF_FREEDOM
    return codes.NO_CANDIDATES


@kernel
def _find_best_removal(
    fit: Fit, search: Search, parameters: MethodParameters
) -> tuple[Move, float]:
    """Return the weakest removable term as a NO_REMOVAL move, and a gain that is > 0 if it leaves.

    A term that adds no rank to the model has an infinite gain.
    """
    tests = search.removal_tests
    removable_mask = search.term_scratch
    subtract_values(removable_mask, 1.0, search.forced_mask)
    exclude_required_parents(removable_mask, fit.sample.terms, fit.model.included_mask)
    # A term whose statistic exceeds its penalty cannot leave, so only a trace needs its exact test.
    retention_threshold = math.inf
    if is_information_criterion(parameters.criterion) and not search.is_traced:
        dimensions = get_model_dimensions(fit, search, parameters)
        penalty = compute_criterion_penalty(parameters.criterion, dimensions, 1, True)
        retention_threshold = max(penalty, 0.0)
    if not search.status.is_next_removal_known[0]:
        score_removals(
            fit, search, parameters.uses_likelihood_ratio, removable_mask, retention_threshold
        )
    term = find_extreme_term(fit, search, parameters, tests, WEAKEST)
    if term == codes.NO_TERM:
        if not parameters.adds_terms and find_max(tests.statistic) < 0:
            search.status.untestable_code[0] = codes.NO_CANDIDATES
        return Move(codes.NO_REMOVAL, codes.NO_TERM, 0.0, 0, 0), -math.inf
    df = tests.df[term]
    move = Move(codes.NO_REMOVAL, term, tests.statistic[term], df, get_residual_df(fit, 0))
    if df == 0:
        return move, math.inf
    margin = _compute_inclusion_margin(fit, search, parameters, move, REMOVAL_TEST)
    return move, -margin - TIE_TOLERANCE


@kernel
def _compute_inclusion_margin(
    fit: Fit, search: Search, parameters: MethodParameters, move: Move, test_kind: int
) -> float:
    """Return a margin that is positive if the criterion favours the model with `move.term`.

    `test_kind` is ENTRY_TEST or REMOVAL_TEST. Under an information criterion the margin is the
    criterion's improvement; otherwise it is ±1. A size criterion always favours the move.
    """
    is_entry = test_kind == ENTRY_TEST
    if is_size_criterion(parameters.criterion):
        return 1.0 if is_entry else -1.0
    if is_information_criterion(parameters.criterion):
        tests = search.entry_tests if is_entry else search.removal_tests
        return compute_term_score(fit, search, parameters, tests, move.term)
    alpha = parameters.entry_alpha if is_entry else parameters.removal_alpha
    if parameters.uses_sidak and is_entry:
        p_value = math.exp(compute_log_p_value(move.statistic, move.df, move.residual_df))
        adjusted_p_value = compute_sidak_p_value(p_value, search.status.tested_term_count[0])
        return 1.0 if adjusted_p_value < alpha else -1.0
    cache = search.critical_value_cache[parameters.method_index, test_kind]
    return 1.0 if is_significant(cache, alpha, move.statistic, move.df, move.residual_df) else -1.0


@kernel
def _try_predict_removal(fit: Fit, search: Search, parameters: MethodParameters) -> bool:
    """Return whether bounds on the Wald tests prove which term the next check will remove.

    If so, no refit is needed, and that term alone has a removal test. Its statistic, which the
    path will record, is an upper bound. This applies only to untraced backward elimination.
    """
    if (
        parameters.adds_terms
        or parameters.uses_likelihood_ratio
        or parameters.criterion != P_VALUE
        or search.is_traced
    ):
        return False
    term, upper_bound = find_removal_by_bounds(fit, search.forced_mask)
    if term == codes.NO_TERM:
        return False
    move = Move(codes.NO_REMOVAL, term, upper_bound, 1, get_residual_df(fit, 0))
    if _compute_inclusion_margin(fit, search, parameters, move, REMOVAL_TEST) > 0:
        return False
    assign_values(search.removal_tests.statistic, codes.UNTESTABLE)
    search.removal_tests.statistic[term] = upper_bound
    search.removal_tests.df[term] = 1
    return True


@kernel
def _apply_move(fit: Fit, search: Search, parameters: MethodParameters, move: Move) -> Move:
    """Add the term of a NO_ENTRY `move`, or drop that of a NO_REMOVAL, and update the status.

    Return the move as ENTER or REMOVE. An entry that causes separation or non-convergence is
    undone, stops the search, and is returned unchanged.
    """
    status = search.status
    is_entry = move.action == codes.NO_ENTRY
    if is_entry:
        add_term(fit, move.term)
    else:
        drop_term(fit, move.term)
    status.is_next_removal_known[0] = _try_predict_removal(fit, search, parameters)
    status.stop_code[0] = codes.RUNNING if status.is_next_removal_known[0] else refit_model(fit)
    if status.stop_code[0] in (codes.SEPARATION, codes.NO_CONVERGENCE):
        if is_entry:  # end on the last model that has valid estimates
            drop_term(fit, move.term)
            status.has_failed[0] = refit_model(fit) != codes.RUNNING
            return move
        status.has_failed[0] = True
    status.move_count[0] += 1
    status.model_hash[0] ^= search.term_hashes[move.term]
    action = codes.ENTER if is_entry else codes.REMOVE
    return Move(action, move.term, move.statistic, move.df, move.residual_df)
