"""Run a whole compiled method: load its rows, screen, search, and fit the final model.

Throughout, `x` is (columns, rows), and `row_indices` selects rows of `x` and `response`.
"""

from collections.abc import Callable

import numpy as np

from stepaway.engine.fitting.codes import RUNNING
from stepaway.engine.fitting.model import compute_deviance
from stepaway.engine.fitting.response import Response
from stepaway.engine.methods import FINALIZING_PROCEDURES, Method
from stepaway.engine.methods.bayes import build_prior_array
from stepaway.engine.methods.selector import Selector, fill_default_intervals, load_rows, run_search
from stepaway.engine.numerics.kernel import Floats, Ints, kernel, make_kernel_switch
from stepaway.engine.search.hierarchy import (
    include_parents,
)
from stepaway.engine.search.parameters import NO_FINALIZER, MethodParameters
from stepaway.engine.search.path_sharing import try_resume_search
from stepaway.engine.search.ranking import compute_first_step_score
from stepaway.engine.search.stepwise import advance_search

_dispatch_finalizer = make_kernel_switch(
    [procedure.finalize_model for procedure in FINALIZING_PROCEDURES]
)


def set_forced_terms_and_priors(
    selector: Selector,
    method_index: int,
    method: Method,
    forced_terms: Ints,
    get_column_labels: Callable[[], list[str]],
) -> None:
    """Store the forced terms, the inner method and the priors of `method` at `method_index`.

    `forced_terms` holds the first column of each term in `method.keep`; their parent terms are
    forced too. `get_column_labels` is called only for a method that has priors.
    """
    forced_mask = selector.forced_masks[method_index]
    forced_mask[forced_terms] = 1.0
    include_parents(forced_mask, selector.fit.sample.terms)
    if inner_method := method.inner_method:
        selector.inner_parameters[method_index] = tuple(inner_method.build_parameters(method_index))
    if method.kind.has_posterior:
        forced_column_mask = np.repeat(forced_mask, selector.fit.sample.terms.column_counts)
        selector.tuning.priors[method_index] = build_prior_array(
            method, get_column_labels(), forced_column_mask
        )


@kernel
def run_method(
    selector: Selector,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> None:
    """Select among the allowed terms, and estimate the final model.

    `load_rows` must have loaded `row_indices`.
    """
    run_search(selector, parameters, x, response, row_indices)
    finalize_method(selector, parameters, x, response, row_indices)


@kernel
def continue_previous_path(
    selector: Selector,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> bool:
    """Run a method from the end of the previous method's search path, if it shares that path.

    Return False if it cannot, in which case the caller must run it from the start.
    """
    fit = selector.fit
    search = selector.search
    if not (parameters.shares_previous_path and try_resume_search(fit, search, parameters)):
        return False
    while search.status.stop_code[0] == RUNNING:
        advance_search(fit, search, parameters)
    finalize_method(selector, parameters, x, response, row_indices)
    return True


@kernel
def run_method_on_rows(
    selector: Selector,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
    first_step_statistic: Floats,
) -> None:
    """Load `row_indices` and run a method on them, leaving its path in `selector.search`.

    The order of `row_indices` determines the folds. `first_step_statistic` is filled as by
    `record_first_step_statistic`.
    """
    load_rows(selector, parameters, x, response, row_indices)
    record_first_step_statistic(selector, parameters, first_step_statistic)
    run_method(selector, parameters, x, response, row_indices)


@kernel
def record_first_step_statistic(
    selector: Selector, parameters: MethodParameters, out: Floats
) -> None:
    """Fill `out`, (2,), with the best first entry's score and the deviance before that entry.

    Do nothing if `out` is empty. Otherwise the fit is left with the forced terms alone.
    """
    if len(out):
        out[0] = compute_first_step_score(selector.fit, selector.search, parameters)
        out[1] = compute_deviance(selector.fit)


@kernel
def finalize_method(
    selector: Selector,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> None:
    """Run the procedure's `finalize_model`, if any, and fill in the intervals unless it does."""
    if parameters.finalizer_index != NO_FINALIZER:
        _dispatch_finalizer(
            parameters.finalizer_index, selector, parameters, x, response, row_indices
        )
    if not (parameters.has_own_intervals or selector.search.status.has_failed[0]):
        fill_default_intervals(selector, parameters.has_tests)
