"""The workspace of a selection, and the kernels that a procedure's `finalize_model` may call.

Throughout, `x` is (columns, rows), and `row_indices` selects rows of `x` and `response`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stepaway.engine.families import Family
from stepaway.engine.fitting.codes import RUNNING
from stepaway.engine.fitting.model import Fit
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import allocate_sample, load_sample
from stepaway.engine.inference.intervals import (
    Intervals,
    allocate_intervals,
    fill_naive_intervals,
    fill_wald_intervals,
)
from stepaway.engine.numerics.kernel import Floats, Ints, Values, elementwise, kernel
from stepaway.engine.numerics.linalg import assign_values
from stepaway.engine.sampling.streams import (
    METHOD_SUBSTREAM,
    RandomStream,
    allocate_stream,
    select_substream,
)
from stepaway.engine.search.confirmation import allocate_validation_tester, load_validation_sample
from stepaway.engine.search.initialization import start_search
from stepaway.engine.search.parameters import (
    ALL_NUISANCE,
    METHOD_PARAMETERS_DTYPE,
    NO_PATH,
    MethodParameters,
)
from stepaway.engine.search.screening import screen_candidates
from stepaway.engine.search.state import Search, allocate_search, record_fit_failure
from stepaway.engine.search.stepwise import advance_search
from stepaway.engine.search.subset import SubsetTree, allocate_subset_tree
from stepaway.engine.tuning.curve import run_tuned_search
from stepaway.engine.tuning.workspace import allocate_tuning


class Selector(NamedTuple):
    """All the workspace that selection needs. It is reused for one replicate after another."""

    fit: Fit
    search: Search
    subset_tree: SubsetTree
    forced_masks: Floats  # (methods, columns) 1 at each term that a method forces into the model
    all_row_indices: Ints  # (rows,) 0, 1, 2, …
    intervals: Intervals  # of the final model
    stream: RandomStream  # for a method's random draws; it has the replicate's key
    # (methods,) records as from `build_parameter_records`: each method's inner method, if any.
    inner_parameters: Any
    tuning: Any  # a `Tuning`, or None in a build without tuning kernels


def allocate_selector(
    term_widths: Sequence[int] | Ints,
    row_count: int,
    family: Family,
    method_count: int = 1,
    is_traced: bool = False,
    validation_data: tuple[Floats, Response] | None = None,
    parent_pairs: Sequence[tuple[int, int]] = (),
) -> Selector:
    """Return a selector for `method_count` methods, on samples of up to `row_count` rows.

    `term_widths` is each term's number of columns. `parent_pairs` has pairs of indices into it: a
    term, and a term that it requires. `is_traced` keeps every term's tests available between steps.
    The selector supports tuning only if `validation_data`, the x and the response of the validation
    rows, is passed. Those arrays may be empty.
    """
    sample = allocate_sample(term_widths, family.allocate_response(row_count), parent_pairs)
    tuning = None
    validation_tester = None
    if validation_data is not None:
        x, response = validation_data
        tuning = allocate_tuning(sample, family, method_count, x, response)
        validation_sample = allocate_sample(
            term_widths, family.allocate_response(max(len(response.y), 1))
        )
        validation_tester = allocate_validation_tester(
            family.allocate_fit(validation_sample), x, response, method_count
        )
    return Selector(
        fit=family.allocate_fit(sample),
        search=allocate_search(sample, method_count, is_traced, validation_tester),
        subset_tree=allocate_subset_tree(),
        forced_masks=np.zeros((method_count, len(sample.x))),
        all_row_indices=np.arange(row_count, dtype=np.int64),
        intervals=allocate_intervals(len(sample.x)),
        stream=allocate_stream(),
        inner_parameters=np.zeros(method_count, METHOD_PARAMETERS_DTYPE).view(np.recarray),
        tuning=tuning,
    )


def make_empty_validation() -> tuple[Floats, Response]:
    """Return a `validation` argument with no rows, which enables tuning by cross-validation."""
    return np.zeros((0, 0)), Response(np.zeros(0))


@kernel
def count_search_rows(parameters: MethodParameters, row_indices: Ints) -> int:
    """Return how many leading `row_indices` the search uses: half if the sample is split."""
    return len(row_indices) // 2 if parameters.splits_sample else len(row_indices)


@kernel
def load_rows(
    selector: Selector,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> None:
    """Load into `selector.fit.sample` those of `row_indices` that the search uses."""
    search_row_indices = row_indices[: count_search_rows(parameters, row_indices)]
    load_sample(selector.fit.sample, x, response, search_row_indices)


@kernel
def run_inner_method(
    selector: Selector,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> None:
    """Load `row_indices`, run the inner method of `parameters`, and leave its model in `selector`.

    A `finalize_model` kernel may call this any number of times, with other rows or another
    response. The inner method selects among the allowed terms, and its `finalize_model` is not run.
    """
    inner_parameters = selector.inner_parameters[parameters.method_index]
    load_rows(selector, inner_parameters, x, response, row_indices)
    run_search(selector, inner_parameters, x, response, row_indices)


@kernel
def restart_method_stream(selector: Selector) -> None:
    """Rewind `selector.stream` to the start of this replicate's substream for methods.

    A method calls this before its first draw, so its draws depend on no other method. That
    substream overlaps none from which data are drawn.
    """
    select_substream(selector.stream, METHOD_SUBSTREAM)


@kernel
def run_search(
    selector: Selector,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> None:
    """Run any screen, and then the stepwise search or the tuned path.

    `load_rows` must have loaded `row_indices`.
    """
    fit = selector.fit
    search = selector.search
    if parameters.path_kind != NO_PATH:
        search_row_indices = row_indices[: count_search_rows(parameters, row_indices)]
        run_tuned_search(fit, search, selector.tuning, parameters, x, response, search_row_indices)
    else:
        if parameters.confirmation_alpha:
            load_validation_sample(search.validation_tester)
        status_code = (
            screen_candidates(fit, search, parameters) if parameters.screening_alpha else RUNNING
        )
        start_search(fit, search, parameters)
        record_fit_failure(search, status_code)
        while search.status.stop_code[0] == RUNNING:
            advance_search(fit, search, parameters)


@kernel
def fill_default_intervals(selector: Selector, has_tests: bool) -> None:
    """Store the naive intervals if `has_tests`; or else those of the fit's posterior, if any."""
    if has_tests:
        fill_naive_intervals(selector.intervals, selector.fit)
    else:
        df = selector.search.status.posterior_df[0]
        fill_wald_intervals(selector.intervals, selector.fit, 1.0, df, math.inf)


@kernel
def set_allowed_terms(selector: Selector, parameters: MethodParameters, true_mask: Floats) -> None:
    """Set the search's `forced_mask` and `allowed_mask` for the method of `parameters`.

    Every term is allowed if `parameters.max_nuisance_count` is `ALL_NUISANCE`. Otherwise only the
    forced terms, the terms in `true_mask`, and the first `max_nuisance_count` others are.
    """
    search = selector.search
    terms = selector.fit.sample.terms
    assign_values(search.forced_mask, selector.forced_masks[parameters.method_index])
    if parameters.max_nuisance_count == ALL_NUISANCE:
        _union_masks(search.allowed_mask, search.forced_mask, terms.single_column_mask)
        for term in terms.multicolumn_terms:
            search.allowed_mask[term] = 1.0
        return
    _union_masks(search.allowed_mask, search.forced_mask, true_mask)
    remaining_count = parameters.max_nuisance_count
    for term in range(len(true_mask)):
        if remaining_count == 0:
            break
        if terms.column_counts[term] and not search.allowed_mask[term]:
            search.allowed_mask[term] = 1.0
            remaining_count -= 1


@elementwise
def _union_masks(first_mask: Values, second_mask: Values) -> Values:
    return np.maximum(first_mask, second_mask)
