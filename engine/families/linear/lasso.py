"""The exact lasso path for least squares, which is linear in the penalty between its knots.

At a knot, one column enters or leaves. With signs s and the Gram matrix G of the active columns,
the coefficients are the least-squares estimates minus penalty × G⁻¹ s.
"""

from stepaway.engine.families.linear.fit import LinearFit
from stepaway.engine.fitting.codes import COLLINEARITY_TOLERANCE
from stepaway.engine.fitting.factor import solve_with_factor
from stepaway.engine.fitting.lasso import (
    TARGET_REACHED,
    LassoState,
    decrease_penalty,
    fill_residual_correlations,
)
from stepaway.engine.fitting.model import drop_column, refit_model, try_add_column
from stepaway.engine.numerics.kernel import Values, elementwise, kernel
from stepaway.engine.numerics.linalg import (
    add_product,
    add_weighted_rows,
    assign_values,
    dot,
    find_first_at_least,
    find_max,
    gather_values,
    matvec,
    where,
)


@decrease_penalty.register(LinearFit)
def _decrease_penalty(
    fit: LinearFit, lasso: LassoState, target_penalty: float, tolerance: float
) -> int:
    """Move to the next knot, or to `target_penalty` if that comes first.

    The path is exact, so `tolerance` is unused. A column that cannot be added is excluded from the
    rest of the path.
    """
    model = fit.model
    candidates = fit.residualized_candidates
    model_size = model.column_count[0]
    _fill_entry_penalties(
        lasso.workspace,
        candidates.residual_product,
        lasso.correlation_slopes,
        candidates.squared_norm,
        lasso.free_mask,
    )
    next_penalty = find_max(lasso.workspace)
    column = TARGET_REACHED
    if next_penalty > target_penalty:
        column = find_first_at_least(lasso.workspace, next_penalty * (1 - 1e-12))
    next_penalty = max(next_penalty, target_penalty)

    # `coefficients` holds the least-squares estimates until the shrinkage is subtracted.
    coefficients = lasso.coefficients[:model_size]
    shrinkage = lasso.workspace[:model_size]  # G⁻¹ s
    assign_values(coefficients, 0.0)
    add_weighted_rows(
        coefficients, 1.0, fit.response_coordinates[:model_size], model.inverse_factor
    )
    gather_values(shrinkage, lasso.signs, model.column_indices[:model_size])
    solve_with_factor(shrinkage, model.inverse_factor, shrinkage, model.scratch)
    for slot in range(model_size):
        sign = lasso.signs[model.column_indices[slot]]
        if coefficients[slot] * sign < next_penalty * shrinkage[slot] * sign < 0:
            # This coefficient reaches 0 before the penalty has decreased to `next_penalty`.
            column = model.column_indices[slot]
            next_penalty = coefficients[slot] / shrinkage[slot]
    lasso.penalty[0] = min(next_penalty, lasso.penalty[0])
    add_product(coefficients, -lasso.penalty[0], shrinkage)
    if column == TARGET_REACHED:
        return column
    if lasso.signs[column]:
        _deactivate_column(fit, lasso, column)
    elif not _try_activate_column(fit, lasso, column):
        lasso.free_mask[column] = 0.0
    return column


@elementwise
def _fill_entry_penalties(
    residual_product: Values, correlation_slope: Values, squared_norm: Values, is_free: Values
) -> Values:
    """Return the penalty λ at which a column enters, or 0 if it cannot.

    That λ solves |`residual_product` + λ × `correlation_slope`| = λ.
    """
    denominator = 1 - where(residual_product < 0, -correlation_slope, correlation_slope)
    can_enter = (is_free * squared_norm > COLLINEARITY_TOLERANCE) & (denominator > 1e-12)
    return where(can_enter, abs(residual_product) / where(can_enter, denominator, 1.0), 0.0)


@kernel
def _try_activate_column(fit: LinearFit, lasso: LassoState, column: int) -> bool:
    """Add `column` with a coefficient of 0, and update `lasso.correlation_slopes`.

    Return False if the column is collinear, or the model has no free slot.
    """
    model = fit.model
    slot = model.column_count[0]
    sign = 1.0 if fit.residualized_candidates.residual_product[column] > 0 else -1.0
    if not try_add_column(fit, column):
        return False
    lasso.signs[column] = sign
    lasso.coefficients[slot] = 0.0
    active_signs = lasso.workspace[: slot + 1]
    gather_values(active_signs, lasso.signs, model.column_indices[: slot + 1])
    # The coordinate of the equiangular direction X G⁻¹ s on the new basis vector.
    coordinate = dot(active_signs, model.inverse_factor[slot])
    add_product(lasso.correlation_slopes, coordinate, fit.residualized_candidates.projection)
    refit_model(fit)
    return True


@kernel
def _deactivate_column(fit: LinearFit, lasso: LassoState, column: int) -> None:
    """Drop `column`, and recompute `lasso.correlation_slopes` for the remaining active columns."""
    model = fit.model
    new_size = model.column_count[0] - 1
    lasso.signs[column] = 0.0
    lasso.coefficients[model.slot_by_column[column]] = lasso.coefficients[new_size]
    drop_column(fit, column)
    direction = fit.scratch[: fit.sample.row_count[0]]  # the equiangular direction X G⁻¹ s
    gather_values(lasso.workspace[:new_size], lasso.signs, model.column_indices[:new_size])
    matvec(model.scratch[:new_size], model.inverse_factor, lasso.workspace[:new_size])
    assign_values(direction, 0.0)
    add_weighted_rows(direction, 1.0, model.scratch[:new_size], fit.basis)
    matvec(lasso.correlation_slopes, fit.sample.x, direction)


@fill_residual_correlations.register(LinearFit)
def _fill_residual_correlations(fit: LinearFit, lasso: LassoState) -> None:
    assign_values(lasso.residual_correlations, fit.residualized_candidates.residual_product)
    add_product(lasso.residual_correlations, lasso.penalty[0], lasso.correlation_slopes)
