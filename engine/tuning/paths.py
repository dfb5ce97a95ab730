"""The table of path kinds, and the kernels that follow any of them.

A path is a sequence of models, its points, numbered from the simplest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import Fit
from stepaway.engine.numerics.kernel import kernel, make_kernel_switch
from stepaway.engine.numerics.linalg import assign_values
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.screening import screen_candidates
from stepaway.engine.search.state import Search, record_fit_failure
from stepaway.engine.tuning import penalty_paths, search_paths
from stepaway.engine.tuning.workspace import SELECTED_POINT, Tuning

NO_LIMIT = 2**40


class PathDefinition(NamedTuple):
    """The kernels and properties of one kind of path.

    Each kernel takes (fit, search, tuning, parameters), and `advance_kernel` also `target_point`.
    The first two update `tuning.path_position` and the estimates in `tuning`. They set the search's
    stop code when the path ends.
    """

    begin_kernel: Callable[..., None]
    advance_kernel: Callable[..., None]  # by one move or one point, or directly to `target_point`
    finalize_kernel: Callable[..., None]  # makes the current point the model of `fit`
    is_descending: bool = False  # it begins with the most complex model
    initial_max_complexity: int = NO_LIMIT  # the limit of the first pass of cross-validation
    has_data_dependent_grid: bool = False  # its penalties are set from all the rows


FORWARD, BACKWARD, SUBSETS, LASSO, RIDGE, PRIOR, ELIMINATION = range(7)
PATH_DEFINITIONS = (  # in the order of those codes
    PathDefinition(
        search_paths.begin_stepwise_path,
        search_paths.advance_stepwise_path,
        search_paths.finalize_search_path,
        initial_max_complexity=24,
    ),
    PathDefinition(
        search_paths.begin_stepwise_path,
        search_paths.advance_stepwise_path,
        search_paths.finalize_search_path,
        is_descending=True,
    ),
    PathDefinition(
        search_paths.begin_subset_path,
        search_paths.advance_subset_path,
        search_paths.finalize_search_path,
    ),
    PathDefinition(
        penalty_paths.begin_lasso_path,
        penalty_paths.advance_lasso_path,
        penalty_paths.finalize_penalised_path,
        initial_max_complexity=48,
        has_data_dependent_grid=True,
    ),
    PathDefinition(
        penalty_paths.begin_quadratic_path,
        penalty_paths.advance_ridge_path,
        penalty_paths.finalize_penalised_path,
        initial_max_complexity=8,
        has_data_dependent_grid=True,
    ),
    PathDefinition(
        penalty_paths.begin_quadratic_path,
        penalty_paths.advance_prior_path,
        penalty_paths.finalize_prior_path,
    ),
    PathDefinition(
        penalty_paths.begin_elimination_path,
        penalty_paths.advance_elimination_path,
        penalty_paths.finalize_elimination_path,
        is_descending=True,
    ),
)

# These take the path kind, followed by the arguments of its kernel.
_dispatch_begin = make_kernel_switch([path.begin_kernel for path in PATH_DEFINITIONS])
advance_path = make_kernel_switch([path.advance_kernel for path in PATH_DEFINITIONS])
finalize_path = make_kernel_switch([path.finalize_kernel for path in PATH_DEFINITIONS])

# The properties as arrays, which compiled code can index by path kind.
IS_DESCENDING = np.array([path.is_descending for path in PATH_DEFINITIONS], np.int64)
INITIAL_MAX_COMPLEXITY = np.array(
    [path.initial_max_complexity for path in PATH_DEFINITIONS], np.int64
)
HAS_DATA_DEPENDENT_GRID = np.array(
    [path.has_data_dependent_grid for path in PATH_DEFINITIONS], np.int64
)


@kernel
def begin_path(fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters) -> None:
    """Screen the candidates on the loaded rows, if the method screens, and start its path there."""
    assign_values(search.allowed_mask, tuning.unscreened_mask)
    status_code = codes.RUNNING
    if parameters.screening_alpha:
        status_code = screen_candidates(fit, search, parameters)
    _dispatch_begin(parameters.path_kind, fit, search, tuning, parameters)
    record_fit_failure(search, status_code)


@kernel
def fit_selected_point(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Follow the path on the loaded rows to the selected point, and make that the model of `fit`.

    If the path ends sooner, its last model is used. The stop code is TUNED, or NO_SEARCH for a
    posterior, unless the path ended sooner for a reason other than NO_CANDIDATES.
    """
    target_point = tuning.curve.selected_indices[SELECTED_POINT]
    point_index = tuning.path_position.point_index
    status = search.status
    is_descending = IS_DESCENDING[parameters.path_kind]
    begin_path(fit, search, tuning, parameters)
    while status.stop_code[0] == codes.RUNNING and (
        point_index[0] > target_point if is_descending else point_index[0] < target_point
    ):
        advance_path(parameters.path_kind, fit, search, tuning, parameters, target_point)
    if not status.has_failed[0]:
        is_at_target = point_index[0] == target_point
        if is_at_target or status.stop_code[0] in (codes.RUNNING, codes.NO_CANDIDATES):
            status.stop_code[0] = codes.NO_SEARCH if parameters.has_posterior else codes.TUNED
        finalize_path(parameters.path_kind, fit, search, tuning, parameters)
