"""The lasso for a GLM, by Newton's method on the active columns with their signs held fixed."""

import math

from stepaway.engine.families.glm.irls import (
    MAX_SAFE_ETA_CHANGE,
    apply_newton_step,
    compute_newton_step,
    refactorise_information,
)
from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.fitting.lasso import (
    PATH_ENDED,
    TARGET_REACHED,
    LassoState,
    decrease_penalty,
    fill_residual_correlations,
)
from stepaway.engine.fitting.model import drop_column, try_add_column
from stepaway.engine.numerics.kernel import Values, elementwise, kernel
from stepaway.engine.numerics.linalg import (
    assign_values,
    find_first_at_least,
    find_max,
    gather_values,
    matvec,
    scale_values,
    sum_values,
    where,
)

_MAX_ITERATIONS = 200
_MIN_MEAN_WEIGHT = 1e-4  # below this mean weight, almost every row is fitted exactly
_NO_COLUMN = -1


@decrease_penalty.register(GlmFit)
def _decrease_penalty(
    fit: GlmFit, lasso: LassoState, target_penalty: float, tolerance: float
) -> int:
    """Minimise at `target_penalty`, then activate the column that most violates optimality, if any.

    An inactive column violates it if its |xᵀ(y − μ)| exceeds the penalty. A column that cannot be
    added is excluded from the rest of the path.
    """
    lasso.penalty[0] = target_penalty
    column = _minimise_on_active_set(fit, lasso, tolerance)
    if column == TARGET_REACHED:
        fill_residual_correlations(fit, lasso)
        _fill_inactive_correlations(
            lasso.workspace, lasso.residual_correlations, lasso.signs, lasso.free_mask
        )
        max_correlation = find_max(lasso.workspace)
        if max_correlation > target_penalty * (1 + tolerance):
            column = find_first_at_least(lasso.workspace, max_correlation * (1 - 1e-12))
            if try_add_column(fit, column):
                lasso.signs[column] = math.copysign(1.0, lasso.residual_correlations[column])
            else:
                lasso.free_mask[column] = 0.0
    model_size = fit.model.column_count[0]
    assign_values(lasso.coefficients[:model_size], fit.model.coefficients)
    return column


@kernel
def _minimise_on_active_set(fit: GlmFit, lasso: LassoState, tolerance: float) -> int:
    """Minimise the penalised loss over the active columns, with the signs in `lasso.signs`.

    Return TARGET_REACHED at the minimum. If a coefficient reaches 0 first, drop its column and
    return that column's index. Return PATH_ENDED near separation, or without convergence.
    """
    model = fit.model
    model_size = model.column_count[0]
    row_count = fit.sample.row_count[0]
    coefficients = model.coefficients[:model_size]
    step = fit.coefficient_step[:model_size]
    penalty_gradient = lasso.workspace[:model_size]
    gather_values(penalty_gradient, lasso.signs, model.column_indices[:model_size])
    scale_values(penalty_gradient, lasso.penalty[0])
    previous_eta_change = math.inf
    for _ in range(_MAX_ITERATIONS):
        intercept_step, max_abs_eta_change = compute_newton_step(fit, penalty_gradient)
        if (
            max_abs_eta_change > 0.25 * previous_eta_change
            or max_abs_eta_change > MAX_SAFE_ETA_CHANGE
        ):
            # The factor's weights are out of date.
            weight_sum = sum_values(fit.irls_state.weight[:row_count])
            if weight_sum < _MIN_MEAN_WEIGHT * row_count or not refactorise_information(fit):
                return PATH_ENDED
            intercept_step, max_abs_eta_change = compute_newton_step(fit, penalty_gradient)
        previous_eta_change = max_abs_eta_change
        step_size = min(1.0, MAX_SAFE_ETA_CHANGE / max(max_abs_eta_change, 1e-300))
        leaving_column = _NO_COLUMN
        for slot in range(model_size):
            if (coefficients[slot] + step_size * step[slot]) * penalty_gradient[slot] < 0:
                step_size = -coefficients[slot] / step[slot]
                leaving_column = model.column_indices[slot]
        apply_newton_step(fit, intercept_step, step_size)
        if leaving_column != _NO_COLUMN:
            lasso.signs[leaving_column] = 0.0
            drop_column(fit, leaving_column)
            return leaving_column
        if max_abs_eta_change < tolerance:
            return TARGET_REACHED
    return PATH_ENDED


@elementwise
def _fill_inactive_correlations(correlation: Values, sign: Values, is_free: Values) -> Values:
    """Return |`correlation`| for an inactive column that may enter, and 0 for any other."""
    return where(sign == 0, abs(correlation) * is_free, 0.0)


@fill_residual_correlations.register(GlmFit)
def _fill_residual_correlations(fit: GlmFit, lasso: LassoState) -> None:
    residual = fit.irls_state.residual[: fit.sample.row_count[0]]
    matvec(lasso.residual_correlations, fit.sample.x, residual)
