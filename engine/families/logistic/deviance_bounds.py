"""Bounds on a column's likelihood-ratio statistic G in logistic regression, without a trial fit.

Any probabilities m with Xᵀ(y − m) = 0 bound the deviance of the model X from below, by twice their
entropy (Lagrange duality). Let μ be the fitted probabilities. A Newton step that changes the log
odds by c gives such an m, namely μ + weight × c, if that lies in [0, 1]. With K = 2 KL(m ‖ μ),

    G ≤ K for an entry,    G ≥ 2 s Wald − K for a proportion s of the step that removes a column.

Near separation, some elements of m fall outside [0, 1]. They are reflected back, with a correction
that leaves Xᵀm unchanged. A few iterations of that give a valid m for most columns.
"""

import math

import numpy as np

from stepaway.engine.families.glm import hooks
from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.families.logistic.likelihood import Binomial
from stepaway.engine.numerics.blocks import (
    add_row_squares,
    find_row_max_abs,
    gather_rows,
    multiply_matrices,
    project_out_basis,
    project_out_directions,
    rowwise,
    scale_rows,
    subtract_rows,
    summed_rowwise,
)
from stepaway.engine.numerics.kernel import Floats, Values, elementwise, in_place, kernel, summed
from stepaway.engine.numerics.linalg import assign_values, copy_strided, find_max_abs, where

_MAX_REFLECTION_ITERATIONS = 8
# An element of m is reflected once it passes this fraction of the distance from μ to 0 or 1.
_FRACTION_TO_BOUNDARY = 0.95


@hooks.bound_all_entries.register(Binomial)
def _bound_all_entries(likelihood: Binomial, fit: GlmFit, score_statistics: Floats) -> None:
    """Bound every candidate's G from above. Far from separation, that prunes most candidates."""
    candidates = fit.residualized_candidates
    max_abs_eta_changes = fit.lr_bounds.workspace
    find_row_max_abs(max_abs_eta_changes, fit.sample.x, fit.sample.row_count[0])
    _bound_entry_eta_change(
        max_abs_eta_changes,
        candidates.residual_product,
        candidates.squared_norm,
        candidates.total_squared_norm,
        _compute_max_leverage(fit),
    )
    _tighten_upper_bounds(
        fit.lr_bounds.upper_bound,
        fit.lr_bounds.lower_bound,
        score_statistics,
        fit.sample.terms.single_column_mask,
        max_abs_eta_changes,
    )


@in_place
def _bound_entry_eta_change(
    max_abs_x: Values,
    residual_product: Values,
    squared_norm: Values,
    total_squared_norm: Values,
    max_leverage: float,
) -> Values:
    """Return an upper bound on any row's |change in η| in the Newton step that adds a column.

    `max_abs_x` is the column's largest absolute value. Its projection on the model is bounded by
    the Cauchy–Schwarz inequality.
    """
    max_abs_projection = np.sqrt(np.maximum(total_squared_norm - squared_norm, 0.0) * max_leverage)
    max_abs_residualized = max_abs_x + max_abs_projection
    return max_abs_residualized * np.abs(residual_product) / np.maximum(squared_norm, 1e-200)


@in_place
def _tighten_upper_bounds(
    upper_bound: Values,
    lower_bound: Values,
    score_statistic: Values,
    is_single_column: Values,
    max_abs_eta_change: Values,
) -> Values:
    """Apply G ≤ K to a testable single column whose step changes no η by more than 1."""
    max_ratio = bound_divergence_ratio(-np.minimum(max_abs_eta_change, 1.0))
    new_bound = np.minimum(upper_bound, score_statistic * max_ratio)
    bound_applies = (score_statistic >= 0) & (is_single_column > 0) & (max_abs_eta_change <= 1)
    return where(bound_applies & (lower_bound < upper_bound), new_bound, upper_bound)


@hooks.bound_all_removals.register(Binomial)
def _bound_all_removals(likelihood: Binomial, fit: GlmFit, wald_statistics: Floats) -> None:
    """Bound every model column's G from below. `fill_basis` must have been called."""
    _tighten_lower_bounds(
        fit.lr_bounds.lower_bound,
        fit.lr_bounds.upper_bound,
        wald_statistics,
        fit.sample.terms.single_column_mask,
        _compute_max_leverage(fit),
    )


@in_place
def _tighten_lower_bounds(
    lower_bound: Values,
    upper_bound: Values,
    wald_statistic: Values,
    is_single_column: Values,
    max_leverage: float,
) -> Values:
    """Apply G ≥ 2 s Wald − K to a single column, with a step size s that keeps m in [0, 1]."""
    max_abs_eta_change = np.sqrt(max_leverage * np.maximum(wald_statistic, 0.0))
    step_size = 1 / (1 + max_abs_eta_change)
    max_ratio = bound_divergence_ratio(-step_size * max_abs_eta_change)
    new_bound = step_size * wald_statistic * (2 - step_size * max_ratio)
    bound_applies = (is_single_column > 0) & (lower_bound < upper_bound)
    return where(bound_applies, np.maximum(lower_bound, new_bound), lower_bound)


@kernel
def _compute_max_leverage(fit: GlmFit) -> float:
    """Return the largest xᵢᵀ(XᵀWX)⁻¹xᵢ, which is the squared norm of row i in `fit.basis`."""
    leverages = fit.row_scratch[: fit.sample.row_count[0]]
    assign_values(leverages, 0.0)
    add_row_squares(leverages, 1.0, fit.basis[: fit.model.column_count[0] + 1])
    return find_max_abs(leverages)


@hooks.bound_block_entries.register(Binomial)
def _bound_block_entries(likelihood: Binomial, fit: GlmFit, column_count: int) -> None:
    """Bound G from above, from each column's exact change in η in the Newton step that adds it."""
    block = fit.block
    candidates = fit.residualized_candidates
    row_count = fit.sample.row_count[0]
    gather_rows(block.eta_change, fit.sample.x, block.column_indices[:column_count], row_count)
    basis = fit.basis[: fit.model.column_count[0] + 1]
    project_out_basis(
        block.eta_change[:column_count], basis, fit.irls_state.weight[:row_count], block.workspace
    )
    for i in range(column_count):
        column = block.column_indices[i]
        block.column_scratch[i] = (
            candidates.residual_product[column] / candidates.squared_norm[column]
        )
    scale_rows(block.eta_change, block.column_scratch[:column_count], row_count)
    _tighten_block_bounds(fit, column_count, 0.0, True)


@hooks.bound_block_removals.register(Binomial)
def _bound_block_removals(
    likelihood: Binomial, fit: GlmFit, column_count: int, threshold: float
) -> None:
    """Bound G from below, from each column's exact change in η in a partial step towards 0."""
    block = fit.block
    model = fit.model
    model_size = model.column_count[0]
    row_count = fit.sample.row_count[0]
    for i in range(column_count):
        column = block.column_indices[i]
        slot = model.slot_by_column[column]
        copy_strided(block.correction[i, :model_size], model.inverse_factor[:model_size, slot])
        step_size = _compute_step_size(_compute_wald_statistic(fit, column), threshold)
        block.column_scratch[i] = -step_size * model.coefficients[slot] / model.variances[slot]
    multiply_matrices(
        block.eta_change[:column_count], block.correction, fit.basis[:model_size], row_count
    )
    scale_rows(block.eta_change, block.column_scratch[:column_count], row_count)
    _tighten_block_bounds(fit, column_count, threshold, False)


@kernel
def _compute_wald_statistic(fit: GlmFit, column: int) -> float:
    slot = fit.model.slot_by_column[column]
    return float(fit.model.coefficients[slot] ** 2 / fit.model.variances[slot])


@kernel
def _compute_step_size(wald_statistic: float, threshold: float) -> float:
    """Return the proportion s of the removal step with which to prove G > `threshold`.

    A short step suffices for a large `wald_statistic`, and is more likely to keep m in [0, 1].
    """
    return threshold / wald_statistic if wald_statistic > threshold else 1.0


@kernel
def _tighten_block_bounds(fit: GlmFit, column_count: int, threshold: float, is_entry: bool) -> None:
    """Update `fit.lr_bounds` from the first `column_count` steps in `fit.block.eta_change`.

    A step whose m is outside [0, 1] is reflected and tried again. `threshold` sets the step size
    of removals, and is unused if `is_entry`. The block's arrays are overwritten.
    """
    block = fit.block
    bounds = fit.lr_bounds
    row_count = fit.sample.row_count[0]
    weight = fit.irls_state.weight[:row_count]
    residual = fit.irls_state.residual[:row_count]
    y = fit.sample.response.y[:row_count]
    lower_limits = block.eta_change_limits[0, :row_count]
    upper_limits = block.eta_change_limits[1, :row_count]
    _fill_eta_change_limits(lower_limits, y, residual, 1.0)
    _fill_eta_change_limits(upper_limits, y, residual, 0.0)
    for iteration in range(_MAX_REFLECTION_ITERATIONS):
        sum_block_kl_bounds(block.column_scratch[:column_count], block.eta_change, residual, y)
        pending_count = 0
        for i in range(column_count):
            column = block.column_indices[i]
            kl_bound = block.column_scratch[i]
            if is_entry:
                bounds.upper_bound[column] = min(bounds.upper_bound[column], kl_bound)
            else:
                wald_statistic = _compute_wald_statistic(fit, column)
                step_size = _compute_step_size(wald_statistic, threshold)
                lower_bound = 2 * step_size * wald_statistic - kl_bound
                bounds.lower_bound[column] = max(bounds.lower_bound[column], lower_bound)
            if kl_bound == math.inf:
                block.pending_indices[pending_count] = i
                block.column_indices[pending_count] = column
                pending_count += 1
        column_count = pending_count
        if column_count == 0 or iteration == _MAX_REFLECTION_ITERATIONS - 1:
            return
        pending_indices = block.pending_indices[:pending_count]
        directions = block.eta_change if iteration == 0 else block.direction
        gather_rows(block.direction, directions, pending_indices, row_count)
        gather_rows(block.eta_change, block.eta_change, pending_indices, row_count)
        corrections = block.correction[:column_count]
        _fill_reflection_corrections(corrections, block.eta_change, lower_limits, upper_limits)
        project_out_basis(
            corrections, fit.basis[: fit.model.column_count[0] + 1], weight, block.workspace
        )
        if is_entry:
            project_out_directions(corrections, block.direction, weight)
        subtract_rows(block.eta_change[:column_count], corrections, row_count)


@elementwise
def _fill_eta_change_limits(y: Values, residual: Values, opposite_boundary: float) -> Values:
    """Return the change in η that takes m almost to 0 if `opposite_boundary` is 1, or else to 1."""
    distance = np.maximum(np.abs(y - opposite_boundary - residual), 1e-200)
    return (1 - 2 * opposite_boundary) * _FRACTION_TO_BOUNDARY / distance


@rowwise
def _fill_reflection_corrections(
    eta_change: Values, lower_limit: Values, upper_limit: Values
) -> Values:
    """Return the amount to subtract from `eta_change` to reflect it in a limit that it exceeds."""
    return 2 * (eta_change - np.minimum(np.maximum(eta_change, lower_limit), upper_limit))


def _compute_row_kl_bound(eta_change: Values, residual: Values, y: Values) -> Values:
    """Return an upper bound on 2 KL(m ‖ μ) for one row, where m = μ + weight × `eta_change`.

    The bound is infinite if m is outside [0, 1].
    """
    probability = y - residual
    complement = 1 - y + residual
    event_change = complement * eta_change  # m / μ − 1
    non_event_change = -probability * eta_change  # (1 − m) / (1 − μ) − 1
    ratio = complement * bound_divergence_ratio(np.maximum(event_change, -1.0))
    ratio += probability * bound_divergence_ratio(np.maximum(non_event_change, -1.0))
    is_infeasible = np.minimum(event_change, non_event_change) < -1
    return where(is_infeasible, math.inf, -event_change * non_event_change * ratio)


# Upper bounds on K: for one step's change in η, and for each step in a block.
sum_kl_bounds = summed(_compute_row_kl_bound)
sum_block_kl_bounds = summed_rowwise(_compute_row_kl_bound)


@hooks.bound_deviance_decrease.register(Binomial)
def _bound_deviance_decrease(
    likelihood: Binomial, eta_change: Floats, residual: Floats, y: Floats
) -> float:
    return sum_kl_bounds(eta_change, residual, y)


@kernel
def bound_divergence_ratio(t: Values) -> Values:
    """Return an upper bound on 2 ((1 + t) log(1 + t) − t) / t², for `t` ≥ −1.

    That is the ratio of a term of the KL divergence to its quadratic approximation, at a relative
    change of `t` in a probability. The bound decreases in `t`.
    """
    return (3 + t) / (3 + 2 * t)
