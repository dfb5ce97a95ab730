"""Confirm the entry tests of candidates by repeating them on the validation rows."""

from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.codes import RUNNING, UNTESTABLE
from stepaway.engine.fitting.model import (
    FOR_ENTRY_TESTS,
    Fit,
    add_term,
    clear_model,
    compute_entry_tests,
    get_residual_df,
    refit_model,
)
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import load_sample
from stepaway.engine.fitting.term_tests import TermTests, allocate_term_tests
from stepaway.engine.numerics.kernel import Floats, Ints, tuning_kernel
from stepaway.engine.numerics.linalg import dot
from stepaway.engine.search.parameters import allocate_critical_value_cache, is_significant


class ValidationTester(NamedTuple):
    """The validation rows, with a second fit on which to test candidates."""

    fit: Fit  # of the validation rows
    x: Floats  # (columns, validation rows)
    response: Response
    row_indices: Ints  # (validation rows,) 0, 1, 2, …
    tests: TermTests
    confirmed_mask: Floats  # (columns,) 1 at each candidate that passed
    critical_value_cache: Floats  # (methods, …) for `is_significant`


def allocate_validation_tester(
    fit: Fit, x: Floats, response: Response, method_count: int
) -> ValidationTester:
    """Return a tester that will load the validation rows, `x` and `response`, into `fit`."""
    column_count = len(fit.sample.x)
    return ValidationTester(
        fit=fit,
        x=x,
        response=response,
        row_indices=np.arange(len(response.y), dtype=np.int64),
        tests=allocate_term_tests(column_count),
        confirmed_mask=np.zeros(column_count),
        critical_value_cache=allocate_critical_value_cache(method_count),
    )


@tuning_kernel
def load_validation_sample(tester: ValidationTester) -> None:
    """Load the current contents of `tester.x` and `tester.response` into `tester.fit`."""
    load_sample(tester.fit.sample, tester.x, tester.response, tester.row_indices)


@tuning_kernel
def confirm_candidates(
    tester: ValidationTester, fit: Fit, candidate_mask: Floats, method_index: int, alpha: float
) -> None:
    """Fill `tester.confirmed_mask` for the terms in `candidate_mask`.

    The model of `fit` is refitted on the validation rows. A candidate is confirmed if its entry
    test there is significant at `alpha`, and its effect has the same sign as in `fit`. None is
    confirmed if that model cannot be fitted.
    """
    validation_fit = tester.fit
    tests = tester.tests
    clear_model(validation_fit, FOR_ENTRY_TESTS)
    for term in range(len(candidate_mask)):
        if fit.model.included_mask[term]:
            add_term(validation_fit, term)
    is_fitted = refit_model(validation_fit) == RUNNING
    compute_entry_tests(validation_fit, candidate_mask, tests)
    cache = tester.critical_value_cache[method_index]
    training_products = fit.residualized_candidates.residual_product
    validation_products = validation_fit.residualized_candidates.residual_product
    for term in range(len(candidate_mask)):
        tester.confirmed_mask[term] = False
        if not is_fitted:
            tests.statistic[term] = UNTESTABLE
        elif tests.statistic[term] > 0:
            df = tests.df[term]
            residual_df = get_residual_df(validation_fit, df)
            if is_significant(cache, alpha, tests.statistic[term], df, residual_df):
                stop = term + fit.sample.terms.column_counts[term]
                agreement = dot(training_products[term:stop], validation_products[term:stop])
                tester.confirmed_mask[term] = agreement > 0


@tuning_kernel
def exclude_unconfirmed(tester: ValidationTester, tests: TermTests) -> None:
    """Set the statistic in `tests` to UNTESTABLE for each term that `tester` did not confirm."""
    for term in range(len(tests.statistic)):
        if not tester.confirmed_mask[term]:
            tests.statistic[term] = UNTESTABLE
