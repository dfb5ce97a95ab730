"""Fit a model of specified terms, such as the one from which a search starts."""

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import (
    FOR_ENTRY_TESTS,
    FOR_REENTRY,
    FOR_REMOVAL,
    Fit,
    add_term,
    clear_model,
    compress_fit,
    drop_term,
    is_compressible,
    refit_model,
)
from stepaway.engine.numerics.kernel import Floats, kernel
from stepaway.engine.numerics.linalg import sum_values
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.state import Search, reset_search


@kernel
def start_search(fit: Fit, search: Search, parameters: MethodParameters) -> None:
    """Reset `search` and fit its first model: all allowed terms, or only the forced ones.

    If that model cannot be fitted, it sets the stop code and `has_failed`. A method that takes no
    steps stops with NO_SEARCH.
    """
    status = search.status
    reset_search(search)
    initial_mask = search.allowed_mask if parameters.starts_from_full else search.forced_mask
    if (
        parameters.starts_from_full
        and parameters.adds_terms
        and not search.is_traced
        and is_compressible(fit)
    ):
        # With many rows, the search works on the columns' coordinates in the full model's basis,
        # so that the cost of a step does not depend on the row count.
        status_code = fit_terms_for_purpose(fit, initial_mask, search, FOR_REMOVAL)
        compress_fit(fit)
    else:
        status_code = fit_terms(fit, initial_mask, search, parameters)
    status.has_failed[0] = codes.is_fit_failure(status_code)
    takes_steps = parameters.adds_terms or parameters.removes_terms
    if status_code == codes.RUNNING and not takes_steps:
        status.stop_code[0] = codes.NO_SEARCH
    else:
        status.stop_code[0] = status_code


@kernel
def fit_terms(fit: Fit, term_mask: Floats, search: Search, parameters: MethodParameters) -> int:
    """Call `fit_terms_for_purpose` with the purpose that the method needs, and return its code."""
    if parameters.adds_terms or search.is_traced:
        purpose = FOR_ENTRY_TESTS
    elif parameters.allows_reentry:
        purpose = FOR_REENTRY
    else:
        purpose = FOR_REMOVAL
    return fit_terms_for_purpose(fit, term_mask, search, purpose)


@kernel
def fit_terms_for_purpose(fit: Fit, term_mask: Floats, search: Search, purpose: int) -> int:
    """Fit a new model of the forced terms and then those in `term_mask`, prepared for `purpose`.

    A term that is entirely collinear with earlier ones is omitted. Return NO_DEGREES_OF_FREEDOM if
    the model is saturated, and otherwise the code from `refit_model`.
    """
    clear_model(fit, purpose)
    for mask in (search.forced_mask, term_mask):
        if sum_values(mask):
            for term in range(len(mask)):
                if mask[term] and not fit.model.included_mask[term]:
                    added_column_count = add_term(fit, term)
                    if added_column_count == 0:
                        drop_term(fit, term)
    if fit.model.column_count[0] > fit.sample.row_count[0] - 2:
        return codes.NO_DEGREES_OF_FREEDOM
    return int(refit_model(fit))
