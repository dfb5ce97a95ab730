"""Screen the candidates with one test each, before any search."""

from stepaway.engine.fitting.codes import RUNNING, is_fit_failure
from stepaway.engine.fitting.model import (
    FOR_ENTRY_TESTS,
    FOR_REMOVAL,
    TEST_ALL_TERMS,
    Fit,
    clear_model,
    get_residual_df,
    refit_model,
)
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.kernel import kernel
from stepaway.engine.search.hierarchy import include_parents
from stepaway.engine.search.initialization import fit_terms_for_purpose
from stepaway.engine.search.parameters import MethodParameters, is_significant
from stepaway.engine.search.ranking import score_entries, score_removals
from stepaway.engine.search.state import SCREENING_TEST, Search


@kernel
def screen_candidates(fit: Fit, search: Search, parameters: MethodParameters) -> int:
    """Restrict `search.allowed_mask` to the terms that are significant at `screening_alpha`.

    Each is tested alone, or in the full model if `screens_in_full_model`. Forced terms, and the
    parents of allowed terms, stay allowed. It overwrites the model of `fit`. Return RUNNING, or
    the stop code that says why the full model cannot be fitted.
    """
    uses_likelihood_ratio = parameters.uses_likelihood_ratio
    if parameters.screens_in_full_model:
        status_code = fit_terms_for_purpose(fit, search.allowed_mask, search, FOR_REMOVAL)
        if is_fit_failure(status_code):
            return status_code
        score_removals(fit, search, uses_likelihood_ratio, fit.model.included_mask, TEST_ALL_TERMS)
    else:
        clear_model(fit, FOR_ENTRY_TESTS)
        if refit_model(fit) != RUNNING:
            return RUNNING
        score_entries(fit, search, uses_likelihood_ratio, True)
    tests = get_screening_tests(search, parameters)
    cache = search.critical_value_cache[parameters.method_index, SCREENING_TEST]
    for term in range(len(search.allowed_mask)):
        df = tests.df[term]
        residual_df = get_residual_df(fit, 0 if parameters.screens_in_full_model else df)
        if is_significant(
            cache, parameters.screening_alpha, tests.statistic[term], df, residual_df
        ):
            search.allowed_mask[term] = 1.0
        else:
            search.allowed_mask[term] = search.forced_mask[term]
    include_parents(search.allowed_mask, fit.sample.terms)
    return RUNNING


@kernel
def get_screening_tests(search: Search, parameters: MethodParameters) -> TermTests:
    """Return the tests of `search` that `screen_candidates` fills under `parameters`."""
    return search.removal_tests if parameters.screens_in_full_model else search.entry_tests
