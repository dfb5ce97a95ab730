"""The workspace and the status of a search."""

from typing import Any, NamedTuple

import numpy as np

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import Fit
from stepaway.engine.fitting.sample import Sample
from stepaway.engine.fitting.term_tests import TermTests, allocate_term_tests
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import dot, sum_values
from stepaway.engine.search.criteria import ModelDimensions
from stepaway.engine.search.parameters import (
    ALL_NUISANCE,
    MethodParameters,
    allocate_critical_value_cache,
)
from stepaway.engine.search.path import SearchPath, allocate_search_path

# The kinds of test. Each has its own alpha, and so its own critical value cache.
ENTRY_TEST, REMOVAL_TEST, SCREENING_TEST = range(3)


class SearchStatus(NamedTuple):
    """The counters and flags of a search. Each is (1,), so that kernels can update it."""

    stop_code: Ints  # a code from `fitting/codes.py`
    has_failed: Ints  # the search ended with no model at all
    move_count: Ints  # entries and removals
    allowed_term_count: Ints  # when the search started
    idle_check_count: Ints  # consecutive checks that moved nothing
    untestable_code: Ints  # the stop code if no term could be tested, or else RUNNING
    model_hash: Ints  # the XOR of `term_hashes` over all moves
    repeated_model_count: Ints  # consecutive checks that gave an earlier model
    # Candidates that the latest entry check could test. It is left at 1 unless the search is
    # traced, or uses Šidák's adjustment or confirmation.
    tested_term_count: Ints
    posterior_df: Ints  # of the t posterior, for a Bayesian fit
    is_next_removal_known: Ints  # bounds have determined the next removal, with no refit


class Search(NamedTuple):
    """The state of a search, apart from its fit. Methods that run in turn share one."""

    allowed_mask: Floats  # (columns,) 1 at each term that may be in the model
    forced_mask: Floats  # (columns,) 1 at each term that must be
    entry_tests: TermTests
    removal_tests: TermTests
    status: SearchStatus
    path: SearchPath
    term_hashes: Ints  # (columns,) fixed random integers
    critical_value_cache: Floats  # (methods, kinds of test, …) for `is_significant`
    selection_estimates: Floats  # (columns,) on the selection rows, if other rows refit the model
    term_scratch: Floats  # (columns,) workspace with a value for each term
    is_traced: bool  # the stepper may read any term's test between checks
    validation_tester: Any  # a `ValidationTester`, in a build that has tuning


def allocate_search(
    sample: Sample, method_count: int = 1, is_traced: bool = False, validation_tester: Any = None
) -> Search:
    """Return a search over the terms of `sample`, with all of them allowed and none forced."""
    column_count = len(sample.x)
    return Search(
        allowed_mask=(sample.terms.column_counts > 0).astype(np.float64),
        forced_mask=np.zeros(column_count),
        entry_tests=allocate_term_tests(column_count),
        removal_tests=allocate_term_tests(column_count),
        status=SearchStatus(*np.zeros((len(SearchStatus._fields), 1), np.int64)),
        path=allocate_search_path(min(column_count, len(sample.response.y))),
        term_hashes=np.random.default_rng(0).integers(1, 2**62, column_count),
        critical_value_cache=allocate_critical_value_cache(method_count, 3),
        selection_estimates=np.zeros(column_count),
        term_scratch=np.zeros(column_count),
        is_traced=is_traced,
        validation_tester=validation_tester,
    )


@kernel
def reset_search(search: Search) -> None:
    """Clear the path and the status of `search`, and count its allowed terms."""
    status = search.status
    search.path.length[0] = 0
    status.stop_code[0] = codes.RUNNING
    status.has_failed[0] = False
    status.move_count[0] = 0
    status.idle_check_count[0] = 0
    status.untestable_code[0] = codes.RUNNING
    status.model_hash[0] = 0
    status.repeated_model_count[0] = 0
    status.is_next_removal_known[0] = False
    status.allowed_term_count[0] = int(sum_values(search.allowed_mask))


@kernel
def record_fit_failure(search: Search, status_code: int) -> None:
    """Stop `search` with no model if `status_code` is a failure. Otherwise do nothing."""
    if codes.is_fit_failure(status_code):
        search.status.stop_code[0] = status_code
        search.status.has_failed[0] = True


@kernel
def get_model_dimensions(fit: Fit, search: Search, parameters: MethodParameters) -> ModelDimensions:
    """Return the dimensions of the current model of `fit`, for a criterion's penalty.

    Every term of the sample counts as allowed, even one that was screened out, unless the method
    limits its nuisance candidates.
    """
    model = fit.model
    terms = fit.sample.terms
    if parameters.max_nuisance_count != ALL_NUISANCE:
        allowed_count = sum_values(search.allowed_mask)
    else:
        allowed_count = sum_values(terms.single_column_mask) + len(terms.multicolumn_terms)
    term_count = int(sum_values(model.included_mask))
    forced_count = int(dot(search.forced_mask, model.included_mask))
    return ModelDimensions(
        fit.sample.row_count[0], model.column_count[0], term_count, forced_count, int(allowed_count)
    )
