"""The inverse of the penalised Hessian H = XᵀWX + D, where W and D are diagonal.

If X has no more columns than rows, H itself is factorised. Otherwise Woodbury's identity gives
H⁻¹ = D⁻¹ − D⁻¹ Xᵀ √W (I + √W X D⁻¹ Xᵀ √W)⁻¹ √W X D⁻¹, and the smaller, inner matrix is factorised.
Every `design` argument is Xᵀ, with shape (slots, rows).
"""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.factor import factorise_gram, shrink_factor, solve_with_factor
from stepaway.engine.numerics.kernel import Floats, Ints, Values, elementwise, in_place, kernel
from stepaway.engine.numerics.linalg import (
    add_outer_product,
    add_weighted_rows,
    allocate_aligned_zeros,
    assign_values,
    copy_strided,
    dot,
    fill_cross_products,
    matvec,
    multiply_values,
    scale_values,
    sum_column_squares,
)

# The matrix that is factorised: none, H itself, or the inner matrix of Woodbury's identity.
NOT_BUILT, BY_COLUMNS, BY_ROWS = range(3)
_MIN_PENALTY = 1e-8  # replaces a penalty of 0, so that D is invertible


class HessianPreconditioner(NamedTuple):
    """A factorisation of H. In the shapes, `order` is min(columns, rows)."""

    state: Ints  # (1,) NOT_BUILT, BY_COLUMNS or BY_ROWS
    inverse_factor: Floats  # (order, order) of `gram`
    gram: Floats  # (order, order) the matrix that was factorised
    weighted_design: Floats  # (columns × rows,) workspace for a weighted X, or its transpose
    sqrt_weights: Floats  # (rows,) √W
    inverse_penalties: Floats  # (columns,) D⁻¹
    workspace: Floats  # (3, max(columns, rows))


def allocate_preconditioner(column_count: int, row_count: int) -> HessianPreconditioner:
    """Return a preconditioner in the state NOT_BUILT, for a design of up to these dimensions."""
    order = min(column_count, row_count)
    return HessianPreconditioner(
        state=np.full(1, NOT_BUILT, np.int64),
        inverse_factor=allocate_aligned_zeros(order, order),
        gram=allocate_aligned_zeros(order, order),
        weighted_design=np.zeros(column_count * row_count),
        sqrt_weights=np.zeros(row_count),
        inverse_penalties=np.zeros(column_count),
        workspace=np.zeros((3, max(column_count, row_count))),
    )


@kernel
def build_preconditioner(
    preconditioner: HessianPreconditioner, design: Floats, weight: Floats, penalties: Floats
) -> None:
    """Factorise H. `weight` and `penalties` are the diagonals of W and D, and set the sizes."""
    column_count = len(penalties)
    row_count = len(weight)
    gram = preconditioner.gram
    buffer = preconditioner.weighted_design[: column_count * row_count]
    _fill_inverse_penalties(preconditioner.inverse_penalties[:column_count], penalties)
    if column_count <= row_count:
        weighted_columns = buffer.reshape(column_count, row_count)
        for slot in range(column_count):
            multiply_values(weighted_columns[slot], weight, design[slot])
        fill_cross_products(gram, weighted_columns, design, column_count, row_count)
        for slot in range(column_count):
            gram[slot, slot] += 1 / preconditioner.inverse_penalties[slot]
        preconditioner.state[0] = BY_COLUMNS
    else:
        weighted_rows = buffer.reshape(row_count, column_count)
        column_scales = preconditioner.workspace[0, :column_count]
        _fill_square_roots(preconditioner.sqrt_weights[:row_count], weight)
        _fill_square_roots(column_scales, preconditioner.inverse_penalties)
        for row in range(row_count):
            copy_strided(weighted_rows[row], design[:column_count, row])
            _scale_by_product(weighted_rows[row], column_scales, preconditioner.sqrt_weights[row])
        fill_cross_products(gram, weighted_rows, weighted_rows, row_count, column_count)
        for row in range(row_count):
            gram[row, row] += 1.0
        preconditioner.state[0] = BY_ROWS
    order = min(column_count, row_count)
    factorise_gram(preconditioner.inverse_factor, gram, preconditioner.workspace[0, :order])


@kernel
def apply_preconditioner(
    preconditioner: HessianPreconditioner,
    design: Floats,
    row_count: int,
    vector: Floats,
    out: Floats,
) -> None:
    """Fill `out` with H⁻¹ vector. The preconditioner must be built."""
    factor = preconditioner.inverse_factor
    if preconditioner.state[0] == BY_COLUMNS:
        solve_with_factor(out, factor, vector, preconditioner.workspace[0])
        return
    row_values = preconditioner.workspace[1, :row_count]
    multiply_values(out, vector, preconditioner.inverse_penalties)
    assign_values(row_values, 0.0)
    add_weighted_rows(row_values, 1.0, out, design)
    scale_values(row_values, preconditioner.sqrt_weights)
    solve_with_factor(row_values, factor, row_values, preconditioner.workspace[0])
    scale_values(row_values, preconditioner.sqrt_weights)
    matvec(out, design, row_values)
    _apply_woodbury_correction(out, vector, preconditioner.inverse_penalties)


@kernel
def downdate_preconditioner(
    preconditioner: HessianPreconditioner,
    design: Floats,
    row_count: int,
    slot: int,
    column_count: int,
) -> None:
    """Remove the column in `slot` from H, and move the last of the `column_count` columns there.

    Call this before making the same move in `design`. If the downdate would be numerically
    unstable, the state becomes NOT_BUILT.
    """
    factor = preconditioner.inverse_factor
    workspace = preconditioner.workspace
    if preconditioner.state[0] == BY_COLUMNS:
        shrink_factor(factor, slot, workspace[0, :column_count], workspace[1])
    elif preconditioner.state[0] == BY_ROWS:
        leverage = _compute_leverage(preconditioner, design, row_count, slot)
        if leverage > 1 - 1e-9:
            preconditioner.state[0] = NOT_BUILT
        elif leverage > 0:
            coordinates = workspace[2, :row_count]
            solution = workspace[0, :row_count]
            assign_values(solution, 0.0)
            add_weighted_rows(solution, 1.0, coordinates, factor)
            multiplier = (1 / math.sqrt(1 - leverage) - 1) / leverage
            add_outer_product(factor, multiplier, coordinates, solution)
    preconditioner.inverse_penalties[slot] = preconditioner.inverse_penalties[column_count - 1]


@kernel
def fill_inverse_diagonal(
    preconditioner: HessianPreconditioner, design: Floats, row_count: int, out: Floats
) -> None:
    """Fill `out`, (slots in use,), with the diagonal of H⁻¹. The preconditioner must be built."""
    if preconditioner.state[0] == BY_COLUMNS:
        sum_column_squares(out, preconditioner.inverse_factor)
        return
    for slot in range(len(out)):
        leverage = _compute_leverage(preconditioner, design, row_count, slot)
        out[slot] = preconditioner.inverse_penalties[slot] * (1 - leverage)


@kernel
def _compute_leverage(
    preconditioner: HessianPreconditioner, design: Floats, row_count: int, slot: int
) -> float:
    """Return |Fz|², where F is the BY_ROWS factor and z is the column of √W X √D⁻¹ in `slot`.

    It leaves Fz in `workspace[2]`.
    """
    scaled_column = preconditioner.workspace[1, :row_count]
    coordinates = preconditioner.workspace[2, :row_count]
    column_scale = math.sqrt(preconditioner.inverse_penalties[slot])
    assign_values(scaled_column, design[slot])
    _scale_by_product(scaled_column, preconditioner.sqrt_weights, column_scale)
    matvec(coordinates, preconditioner.inverse_factor, scaled_column)
    return dot(coordinates, coordinates)


@elementwise
def _fill_inverse_penalties(penalty: Values) -> Values:
    return 1 / np.maximum(penalty, _MIN_PENALTY)


@elementwise
def _fill_square_roots(value: Values) -> Values:
    return np.sqrt(value)


@in_place
def _scale_by_product(value: Values, element_factor: Values, common_factor: float) -> Values:
    return value * element_factor * common_factor


@in_place
def _apply_woodbury_correction(
    correction: Values, value: Values, inverse_penalty: Values
) -> Values:
    return (value - correction) * inverse_penalty
