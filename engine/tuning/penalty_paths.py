"""Paths of penalised fits: the lasso, ridge, a normal prior, and recursive feature elimination.

`PathDefinition` in `paths.py` describes the begin, advance and finalize kernels of a path.
"""

import math

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.lasso import (
    PATH_ENDED,
    TARGET_REACHED,
    decrease_penalty,
    fill_residual_correlations,
)
from stepaway.engine.fitting.model import (
    FOR_ENTRY_TESTS,
    FOR_REENTRY,
    NO_SLOT,
    Fit,
    drop_column,
    get_divergence_variance,
    refit_model,
    set_model,
    try_add_column,
)
from stepaway.engine.numerics.kernel import Values, elementwise, kernel
from stepaway.engine.numerics.linalg import (
    add_product,
    assign_values,
    compute_weighted_dot,
    dot,
    find_first_at_least,
    find_max,
    find_max_abs,
    gather_values,
    multiply_values,
    scale_values,
    subtract_values,
    sum_values,
    where,
)
from stepaway.engine.search.initialization import fit_terms, fit_terms_for_purpose
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.path import Move, record_move
from stepaway.engine.search.state import Search, record_fit_failure, reset_search
from stepaway.engine.tuning.preconditioner import fill_inverse_diagonal
from stepaway.engine.tuning.quadratic_penalty import (
    drop_penalised_slot,
    initialize_penalised_fit,
    minimise_penalised_loss,
    rebuild_preconditioner,
)
from stepaway.engine.tuning.workspace import (
    MAX_PENALTY_COUNT,
    PATH_ESTIMATE,
    REFIT_ESTIMATE,
    RELAXATION_GAMMAS,
    SELECTED_GAMMA,
    Tuning,
    store_coefficients,
    store_fit_coefficients,
)

RIDGE_POINT_COUNT = 32
PRIOR_POINT_COUNT = 9
# Conjugate gradients amplify rounding up to their tolerance, so an estimate is reproducible only to
# its square root. A looser one would let rounding choose among the points of a flat error curve.
_FOLD_TOLERANCE = 1e-13
_FINAL_TOLERANCE = 1e-22
# The relative difference of squared estimates below which that solver cannot rank them.
_RANKING_TIE_TOLERANCE = 1e-6


@kernel
def _initialize_path(fit: Fit, search: Search, tuning: Tuning, purpose: int) -> bool:
    """Fit the forced terms alone as point 0, and return whether that succeeded.

    It fills `forced_column_mask`, and `lasso.free_mask` with the columns that may be penalised:
    those that are allowed, unforced and not constant.
    """
    reset_search(search)
    record_fit_failure(search, fit_terms_for_purpose(fit, search.forced_mask, search, purpose))
    if search.status.has_failed[0]:
        return False
    term = 0
    for column in range(len(tuning.forced_column_mask)):
        if fit.sample.terms.column_counts[column]:
            term = column
        tuning.forced_column_mask[column] = search.forced_mask[term]
        is_candidate = search.allowed_mask[term] > search.forced_mask[term]
        tuning.lasso.free_mask[column] = is_candidate and fit.sample.scales[column] > 0
    store_fit_coefficients(tuning, PATH_ESTIMATE, fit)
    tuning.path_position.point_index[0] = 0
    tuning.path_position.complexity[0] = 0
    return True


@kernel
def _record_column_move(search: Search, is_entry: bool, column: int, statistic: float) -> None:
    """Append the entry or removal of `column` to the search's path."""
    if search.path.length[0] == len(search.path.term):  # only a trace reads it, so it may wrap
        search.path.length[0] = 0
    action = codes.ENTER if is_entry else codes.REMOVE
    record_move(search.path, Move(action, column, statistic, 1, 0), 0)
    search.status.move_count[0] += 1


# The lasso


@kernel
def begin_lasso_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Start at point −1, with the smallest penalty at which no unforced column is active.

    If the grid is not yet set, that penalty becomes its maximum.
    """
    lasso = tuning.lasso
    path_position = tuning.path_position
    if not _initialize_path(fit, search, tuning, FOR_ENTRY_TESTS):
        return
    assign_values(lasso.signs, 0.0)
    assign_values(lasso.correlation_slopes, 0.0)
    fill_residual_correlations(fit, lasso)
    multiply_values(lasso.workspace, lasso.residual_correlations, lasso.free_mask)
    lasso.penalty[0] = find_max_abs(lasso.workspace) * (1 + 1e-9)
    path_position.penalty[0] = lasso.penalty[0] / math.sqrt(path_position.row_count[0])
    path_position.point_index[0] = -1
    if not path_position.max_penalty[0]:
        path_position.max_penalty[0] = path_position.penalty[0]
        is_wide = sum_values(lasso.free_mask) >= 0.8 * path_position.row_count[0]
        path_position.min_penalty_ratio[0] = 1e-2 if is_wide else 1e-4
    if parameters.is_relaxed:
        fit_terms_for_purpose(tuning.relaxed_fit, search.forced_mask, search, FOR_REENTRY)
        store_fit_coefficients(tuning, REFIT_ESTIMATE, tuning.relaxed_fit)


@kernel
def advance_lasso_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters, target_point: int
) -> None:
    """Decrease the penalty to the next entry or removal, or else to the next point.

    The points are MAX_PENALTY_COUNT penalties on a geometric grid, and the complexity is the number
    of active unforced columns. Only `target_point` of the final fit is solved to a tight tolerance.
    """
    lasso = tuning.lasso
    path_position = tuning.path_position
    model = fit.model
    sqrt_row_count = math.sqrt(path_position.row_count[0])
    next_point = path_position.point_index[0] + 1
    penalty_ratio = path_position.min_penalty_ratio[0] ** (next_point / (MAX_PENALTY_COUNT - 1))
    target_penalty = sqrt_row_count * path_position.max_penalty[0] * penalty_ratio
    previous_column_count = model.column_count[0]
    column_or_code = TARGET_REACHED
    if target_penalty <= lasso.penalty[0] and target_penalty != 0:
        is_final_point = path_position.is_final_fit[0] != 0 and next_point == target_point
        tolerance = 1e-9 if is_final_point else 1e-3
        column_or_code = decrease_penalty(fit, lasso, target_penalty, tolerance)
        if column_or_code != PATH_ENDED:
            column_indices = model.column_indices[: model.column_count[0]]
            store_coefficients(
                tuning, PATH_ESTIMATE, column_indices, lasso.coefficients, model.intercept[0]
            )
    path_position.penalty[0] = lasso.penalty[0] / sqrt_row_count
    path_position.complexity[0] = int(dot(lasso.signs, lasso.signs))
    if model.column_count[0] != previous_column_count:
        is_entry = model.column_count[0] > previous_column_count
        _record_column_move(search, is_entry, column_or_code, path_position.penalty[0])
        if parameters.is_relaxed:
            _update_relaxed_fit(tuning, column_or_code, is_entry)
    if column_or_code == TARGET_REACHED:
        path_position.point_index[0] = next_point
    max_move_count = 100 * (len(model.inverse_factor) + MAX_PENALTY_COUNT)
    if (
        column_or_code == PATH_ENDED
        or search.status.move_count[0] > max_move_count
        or path_position.point_index[0] == MAX_PENALTY_COUNT - 1
    ):
        search.status.stop_code[0] = codes.NO_CANDIDATES


@kernel
def _update_relaxed_fit(tuning: Tuning, column: int, is_entry: bool) -> None:
    """Add or drop `column` in the unpenalised refit, and store that as the REFIT_ESTIMATE.

    If the refit has no finite estimates, its stored intercept is NaN.
    """
    relaxed_fit = tuning.relaxed_fit
    if is_entry:
        try_add_column(relaxed_fit, column)
    elif relaxed_fit.model.slot_by_column[column] != NO_SLOT:
        drop_column(relaxed_fit, column)
    # Adding a column cannot remove separation, so that case needs no fit.
    is_still_separated = is_entry and math.isnan(tuning.intercepts[REFIT_ESTIMATE])
    if (
        is_still_separated
        or codes.is_fit_failure(refit_model(relaxed_fit))
        or get_divergence_variance(relaxed_fit) < math.inf
    ):
        tuning.intercepts[REFIT_ESTIMATE] = math.nan
    else:
        store_fit_coefficients(tuning, REFIT_ESTIMATE, relaxed_fit)


@kernel
def finalize_penalised_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Set the model of `fit` to the current estimates, relaxed by the selected gamma.

    If the refit has no estimates, the selected gamma is reset to 1, which is no relaxation.
    """
    coefficients = tuning.coefficients[PATH_ESTIMATE]
    intercept = tuning.intercepts[PATH_ESTIMATE]
    if parameters.is_relaxed and math.isnan(tuning.intercepts[REFIT_ESTIMATE]):
        tuning.curve.selected_indices[SELECTED_GAMMA] = 0
    gamma = RELAXATION_GAMMAS[tuning.curve.selected_indices[SELECTED_GAMMA]]
    if gamma < 1:
        scale_values(coefficients, gamma)
        add_product(coefficients, 1 - gamma, tuning.coefficients[REFIT_ESTIMATE])
        intercept = gamma * intercept + (1 - gamma) * tuning.intercepts[REFIT_ESTIMATE]
    set_model(fit, intercept, coefficients, tuning.support)


# Ridge and Bayes


@kernel
def begin_quadratic_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Start at point 0, the model of the forced terms, which corresponds to an infinite penalty.

    If the grid is not yet set, it sets the maximum penalty.
    """
    if not _initialize_path(fit, search, tuning, FOR_REENTRY):
        return
    penalised_fit = tuning.penalised_fit
    path_position = tuning.path_position
    initialize_penalised_fit(penalised_fit, fit, tuning.lasso.free_mask, tuning.forced_column_mask)
    path_position.penalty[0] = math.inf
    if not path_position.max_penalty[0]:
        # Far above the Hessian's eigenvalues, which grow once columns outnumber rows.
        row_count = path_position.row_count[0]
        mean_weight = sum_values(penalised_fit.weight[:row_count]) / row_count
        aspect_ratio = penalised_fit.column_count[0] / row_count
        path_position.max_penalty[0] = 1000 * mean_weight * max(aspect_ratio, 1.0)


@kernel
def advance_ridge_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters, target_point: int
) -> None:
    """Solve ridge regression at `target_point`, which must be at least 1.

    Point 1 has the maximum penalty, and the penalty falls by a factor of 10 every four points. The
    complexity counts the points past the first 12, at which the penalty dominates the loss.
    """
    penalised_fit = tuning.penalised_fit
    path_position = tuning.path_position
    column_count = penalised_fit.column_count[0]
    penalties = penalised_fit.penalties[:column_count]
    path_position.penalty[0] = path_position.max_penalty[0] * 10 ** (-(target_point - 1) / 4)
    gather_values(penalties, tuning.lasso.free_mask, penalised_fit.column_indices[:column_count])
    scale_values(penalties, path_position.penalty[0])
    tolerance = _FINAL_TOLERANCE if path_position.is_final_fit[0] else _FOLD_TOLERANCE
    _solve_path_point(fit, tuning, target_point, tolerance)
    path_position.complexity[0] = max(target_point - 12, 0)
    if target_point == RIDGE_POINT_COUNT - 1:
        search.status.stop_code[0] = codes.NO_CANDIDATES


@kernel
def advance_prior_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters, target_point: int
) -> None:
    """Solve for the posterior mode at `target_point`, with the prior's precision downweighted.

    The weight is 1 at point 1, falls by a factor of 10 every two points, and is 1e-6 at the last.
    """
    penalised_fit = tuning.penalised_fit
    prior_means = tuning.priors[parameters.method_index, 0]
    prior_precisions = tuning.priors[parameters.method_index, 1]
    prior_weight = 10 ** (-(target_point - 1) / 2) if target_point < PRIOR_POINT_COUNT - 1 else 1e-6
    tuning.path_position.penalty[0] = prior_weight
    for slot in range(penalised_fit.column_count[0]):
        column = penalised_fit.column_indices[slot]
        scale = fit.sample.scales[column]
        penalised_fit.penalties[slot] = prior_weight * prior_precisions[column] * scale * scale
        penalised_fit.prior_means[slot] = prior_means[column] / scale
    rebuild_preconditioner(penalised_fit, fit.sample.row_count[0])
    _solve_path_point(fit, tuning, target_point, _FINAL_TOLERANCE)


@kernel
def finalize_prior_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Set the model of `fit` to the posterior at the current point, and set `posterior_df`.

    Under the prior 1 / σ, each coefficient's posterior is a t distribution. Its df is rows − 1 −
    the number of flat priors. Its squared scale, stored as the variance, is the diagonal of
    (XᵀX + D)⁻¹ × the penalised sum of squares / df, where D is the diagonal of the penalties.
    """
    penalised_fit = tuning.penalised_fit
    row_count = fit.sample.row_count[0]
    column_count = penalised_fit.column_count[0]
    set_model(
        fit, tuning.intercepts[PATH_ESTIMATE], tuning.coefficients[PATH_ESTIMATE], tuning.support
    )
    # The solver's vectors serve as workspace.
    deviations = penalised_fit.direction[:column_count]
    inverse_diagonal = penalised_fit.preconditioned_gradient[:column_count]
    subtract_values(deviations, penalised_fit.coefficients, penalised_fit.prior_means)
    rss = dot(penalised_fit.residual[:row_count], penalised_fit.residual)
    penalised_rss = rss + compute_weighted_dot(deviations, deviations, penalised_fit.penalties)
    fill_inverse_diagonal(
        penalised_fit.preconditioner, penalised_fit.design, row_count, inverse_diagonal
    )
    df = row_count - 1
    for slot in range(column_count):
        if penalised_fit.penalties[slot] == 0:
            df -= 1
    for slot in range(column_count):
        model_slot = fit.model.slot_by_column[penalised_fit.column_indices[slot]]
        if model_slot != NO_SLOT:
            fit.model.variances[model_slot] = inverse_diagonal[slot] * penalised_rss / df
    search.status.posterior_df[0] = df


@kernel
def _solve_path_point(fit: Fit, tuning: Tuning, point: int, tolerance: float) -> None:
    """Minimise the loss under the current penalties, and store the estimates as `point`."""
    penalised_fit = tuning.penalised_fit
    minimise_penalised_loss(penalised_fit, fit, tolerance)
    store_coefficients(
        tuning,
        PATH_ESTIMATE,
        penalised_fit.column_indices[: penalised_fit.column_count[0]],
        penalised_fit.coefficients,
        penalised_fit.intercept[0],
    )
    tuning.path_position.point_index[0] = point


# Recursive feature elimination


@kernel
def begin_elimination_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Start at the ridge fit of all columns, with a penalty of 1 on standardised coefficients.

    A point's index is its number of unforced columns.
    """
    begin_quadratic_path(fit, search, tuning, parameters)
    if search.status.has_failed[0]:
        return
    penalised_fit = tuning.penalised_fit
    for slot in range(penalised_fit.column_count[0]):
        column = penalised_fit.column_indices[slot]
        standardising_factor = fit.sample.scales[column] * tuning.column_sds[column]
        penalised_fit.penalties[slot] = tuning.lasso.free_mask[column] * standardising_factor**2
    rebuild_preconditioner(penalised_fit, fit.sample.row_count[0])
    _solve_elimination_point(fit, search, tuning, int(sum_values(tuning.lasso.free_mask)))


@kernel
def advance_elimination_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters, target_point: int
) -> None:
    """Drop the unforced column with the smallest absolute standardised coefficient, and refit.

    Of tied columns, the one with the largest index is dropped. `target_point` is ignored.
    """
    penalised_fit = tuning.penalised_fit
    column_count = penalised_fit.column_count[0]
    column_indices = penalised_fit.column_indices
    # The solver's vectors serve as workspace.
    negated_importances = penalised_fit.preconditioned_gradient[:column_count]
    tied_columns = penalised_fit.direction[:column_count]
    _fill_negated_importances(
        negated_importances, penalised_fit.coefficients, penalised_fit.penalties
    )
    tie_threshold = (
        find_max(negated_importances) * (1 + _RANKING_TIE_TOLERANCE)
        - _FOLD_TOLERANCE * _RANKING_TIE_TOLERANCE * penalised_fit.initial_deviance[0]
    )
    _fill_tied_columns(tied_columns, negated_importances, tie_threshold, column_indices)
    slot = find_first_at_least(tied_columns, find_max(tied_columns))
    _record_column_move(search, False, column_indices[slot], math.sqrt(-negated_importances[slot]))
    drop_penalised_slot(penalised_fit, fit, slot)
    _solve_elimination_point(fit, search, tuning, tuning.path_position.point_index[0] - 1)


@elementwise
def _fill_tied_columns(negated_importance: Values, tie_threshold: float, column: Values) -> Values:
    """Return the column's index where it ties for least important, and −1 elsewhere."""
    return where(negated_importance >= tie_threshold, 1.0 * column, -1.0)


@elementwise
def _fill_negated_importances(coefficient: Values, penalty: Values) -> Values:
    """Return minus the squared standardised coefficient, or −inf for an unpenalised column."""
    return where(penalty > 0, -penalty * coefficient * coefficient, -math.inf)


@kernel
def _solve_elimination_point(fit: Fit, search: Search, tuning: Tuning, point: int) -> None:
    """Solve and store `point`, and end the path if no unforced column remains."""
    _solve_path_point(fit, tuning, point, _FOLD_TOLERANCE)
    if point == 0:
        search.status.stop_code[0] = codes.NO_CANDIDATES


@kernel
def finalize_elimination_path(
    fit: Fit, search: Search, tuning: Tuning, parameters: MethodParameters
) -> None:
    """Refit, without a penalty, every term that has a column in the current point's model."""
    set_model(
        fit, tuning.intercepts[PATH_ESTIMATE], tuning.coefficients[PATH_ESTIMATE], tuning.support
    )
    assign_values(search.term_scratch, fit.model.included_mask)
    record_fit_failure(search, fit_terms(fit, search.term_scratch, search, parameters))
