"""Test the terms that could enter or leave, and find the strongest or the weakest."""

import math

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import (
    FOR_ENTRY_TESTS,
    Fit,
    compute_diverged_lr_tests,
    compute_entry_lr_tests,
    compute_entry_tests,
    compute_removal_lr_tests,
    convert_to_deviance_gain,
    get_residual_df,
)
from stepaway.engine.fitting.removal_tests import compute_removal_tests
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.distributions import compute_log_p_value
from stepaway.engine.numerics.kernel import Floats, Values, elementwise, in_place, kernel
from stepaway.engine.numerics.linalg import (
    TIE_TOLERANCE,
    find_first_at_least,
    find_max,
    subtract_values,
    where,
)
from stepaway.engine.search.criteria import compute_criterion_penalty, is_information_criterion
from stepaway.engine.search.hierarchy import exclude_orphans
from stepaway.engine.search.initialization import fit_terms_for_purpose
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.state import Search, get_model_dimensions

# The values of `sign` in `find_extreme_term`.
STRONGEST = 1
WEAKEST = -1


@kernel
def score_entries(
    fit: Fit, search: Search, uses_likelihood_ratio: bool, is_exhaustive: bool
) -> None:
    """Fill `search.entry_tests` for each candidate, and `search.term_scratch` with their mask.

    A candidate is an allowed term outside the model whose parents are all included.
    `is_exhaustive` is passed to `compute_entry_lr_tests`.
    """
    candidate_mask = search.term_scratch
    subtract_values(candidate_mask, search.allowed_mask, fit.model.included_mask)
    exclude_orphans(candidate_mask, fit.sample.terms, fit.model.included_mask)
    compute_entry_tests(fit, candidate_mask, search.entry_tests)
    if uses_likelihood_ratio:
        compute_entry_lr_tests(fit, search.entry_tests, is_exhaustive)


@kernel
def score_removals(
    fit: Fit,
    search: Search,
    uses_likelihood_ratio: bool,
    removable_mask: Floats,
    retention_threshold: float,
) -> None:
    """Fill `search.removal_tests` for each included term in `removable_mask`.

    Other terms are UNTESTABLE. `retention_threshold` is passed to `compute_removal_lr_tests`.
    """
    compute_removal_tests(fit, search.removal_tests)
    _mask_statistics(search.removal_tests.statistic, removable_mask)
    if uses_likelihood_ratio:
        compute_removal_lr_tests(fit, search.removal_tests, retention_threshold)
    else:
        compute_diverged_lr_tests(fit, search.removal_tests)


@in_place
def _mask_statistics(statistic: Values, mask: Values) -> Values:
    return where(mask > 0, statistic, codes.UNTESTABLE)


@kernel
def find_extreme_term(
    fit: Fit, search: Search, parameters: MethodParameters, tests: TermTests, sign: int
) -> int:
    """Return the STRONGEST or the WEAKEST term in `tests`, as `sign` says; or NO_TERM if none.

    Single-column terms compare by their statistics, and others by `compute_term_score`. The first
    term wins a tie. It overwrites `search.term_scratch`.
    """
    terms = fit.sample.terms
    signed_statistics = search.term_scratch
    _fill_signed_statistics(signed_statistics, tests.statistic, terms.single_column_mask, sign)
    maximum = find_max(signed_statistics)
    best_term = codes.NO_TERM
    if maximum > -math.inf:
        best_term = find_first_at_least(signed_statistics, maximum - TIE_TOLERANCE * abs(maximum))
    for term in terms.multicolumn_terms:
        if tests.statistic[term] < 0:
            continue
        if best_term != codes.NO_TERM:
            best_score = compute_term_score(fit, search, parameters, tests, best_term)
            score = compute_term_score(fit, search, parameters, tests, term)
            improvement = sign * (score - best_score)
            tolerance = TIE_TOLERANCE * min(abs(best_score), 1e9)
            if not (improvement > tolerance or (improvement >= -tolerance and term < best_term)):
                continue
        best_term = term
    return best_term


@elementwise
def _fill_signed_statistics(statistic: Values, single_column_mask: Values, sign: int) -> Values:
    return where((statistic >= 0) & (single_column_mask > 0), sign * statistic, -math.inf)


@kernel
def compute_term_score(
    fit: Fit, search: Search, parameters: MethodParameters, tests: TermTests, term: int
) -> float:
    """Return the evidence for `term` on a scale that is comparable across degrees of freedom.

    Under an information criterion it is the term's decrease in deviance minus its penalty, or −inf
    if it adds no rank. Under any other criterion it is −log p.
    """
    statistic = tests.statistic[term]
    df = tests.df[term]
    is_included = fit.model.included_mask[term] > 0
    residual_df = get_residual_df(fit, 0 if is_included else df)
    if not is_information_criterion(parameters.criterion):
        return -compute_log_p_value(statistic, df, residual_df)
    if df == 0:
        return -math.inf
    dimensions = get_model_dimensions(fit, search, parameters)
    penalty = compute_criterion_penalty(parameters.criterion, dimensions, df, is_included)
    return convert_to_deviance_gain(fit, statistic, df, residual_df) - penalty


@kernel
def compute_first_step_score(fit: Fit, search: Search, parameters: MethodParameters) -> float:
    """Fit the forced terms alone, and return `compute_term_score` of the strongest candidate.

    Return −inf if no candidate can be tested.
    """
    if fit_terms_for_purpose(fit, search.forced_mask, search, FOR_ENTRY_TESTS) != codes.RUNNING:
        return -math.inf
    score_entries(fit, search, False, False)
    term = find_extreme_term(fit, search, parameters, search.entry_tests, STRONGEST)
    if term == codes.NO_TERM:
        return -math.inf
    return compute_term_score(fit, search, parameters, search.entry_tests, term)
