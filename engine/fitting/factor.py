"""An inverse factor F of a Gram matrix G, with F G Fᵀ = I, so that G⁻¹ = Fᵀ F.

If G = XᵀX, each row of F holds the weights that combine the columns of X into one vector of an
orthonormal basis. Adding or removing a column of X updates F without refactorising G.
"""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.numerics.kernel import Floats, kernel, primitive
from stepaway.engine.numerics.linalg import (
    add_outer_product,
    add_weighted_rows,
    assign_values,
    clear_strided,
    copy_strided,
    dot,
    matvec,
)

_BLOCK_ROW_COUNT = 24  # rows of a triangular matrix that are processed as one rectangular block


class JointTestWorkspace(NamedTuple):
    """The inputs and workspace of `compute_quadratic_form`, for the test of a multicolumn term.

    In the shapes, `width` is the largest number of columns in any term.
    """

    gram: Floats  # (width, width) lower triangle
    vector: Floats  # (width,)
    # (width,) a column is collinear if its squared norm, given the earlier ones, is at most this
    min_squared_norms: Floats
    inverse_factor: Floats  # (width, width) of `gram`
    workspace: Floats  # (width,)


def allocate_joint_test(max_column_count: int) -> JointTestWorkspace:
    """Return a workspace for the joint tests of terms of up to `max_column_count` columns."""
    matrix_shape = (max_column_count, max_column_count)
    return JointTestWorkspace(
        gram=np.zeros(matrix_shape),
        vector=np.zeros(max_column_count),
        min_squared_norms=np.zeros(max_column_count),
        inverse_factor=np.zeros(matrix_shape),
        workspace=np.zeros(max_column_count),
    )


@kernel
def extend_factor(factor: Floats, projections: Floats, squared_norm: float) -> None:
    """Append a column to `factor`, in slot len(`projections`).

    `projections` holds the column's coordinates in the current basis, and `squared_norm` is the
    squared norm of its component orthogonal to that basis. If that is not positive, the new row
    of `factor` is zero.
    """
    slot = len(projections)
    inverse_norm = 1 / math.sqrt(squared_norm) if squared_norm > 0 else 0.0
    assign_values(factor[slot, :slot], 0.0)
    add_weighted_rows(factor[slot, :slot], -inverse_norm, projections, factor)
    clear_strided(factor[:slot, slot])
    factor[slot, slot] = inverse_norm


def _factorise_gram(factor: Floats, gram: Floats, workspace: Floats) -> None:
    for i in range(len(workspace)):
        for start in range(0, i, _BLOCK_ROW_COUNT):
            stop = min(start + _BLOCK_ROW_COUNT, i)
            matvec(workspace[start:stop], factor[start:], gram[i, :stop])
        squared_norm = max(gram[i, i] - dot(workspace[:i], workspace), 1e-15 * gram[i, i])
        assign_values(factor[i, : len(workspace)], 0.0)
        factor[i, i] = 1 / math.sqrt(squared_norm) if squared_norm > 0 else 0.0
        for start in range(0, i, _BLOCK_ROW_COUNT):
            stop = min(start + _BLOCK_ROW_COUNT, i)
            add_weighted_rows(
                factor[i, :stop], -factor[i, i], workspace[start:stop], factor[start:]
            )


@primitive(_factorise_gram)
def factorise_gram(factor: Floats, gram: Floats, workspace: Floats) -> None:
    """Fill `factor` with the inverse Cholesky factor of the positive definite matrix `gram`.

    The order of the matrix is len(`workspace`), and only its lower triangle is read. `factor` is
    lower triangular too. Its diagonal holds 1 / the norm of each column's component orthogonal to
    the earlier columns.
    """
    order = len(workspace)
    try:  # transposed, because an upper triangular matrix is inverted without pivoting
        factor[:order, :order] = np.linalg.inv(np.linalg.cholesky(gram[:order, :order]).T).T
    except np.linalg.LinAlgError:  # `gram` is numerically singular, which the loop tolerates
        _factorise_gram(factor, gram, workspace)


@kernel
def solve_with_factor(out: Floats, factor: Floats, vector: Floats, workspace: Floats) -> None:
    """Fill `out` with G⁻¹ vector = Fᵀ F vector. `out` may be `vector` itself."""
    matvec(workspace[: len(vector)], factor, vector)
    assign_values(out, 0.0)
    add_weighted_rows(out, 1.0, workspace[: len(vector)], factor)


@kernel
def shrink_factor(factor: Floats, slot: int, reflector: Floats, workspace: Floats) -> None:
    """Remove the column in `slot` from `factor`, and move the last column there.

    The basis is reflected so that only its last vector involves the removed column. The length of
    `reflector` is the number of columns before the removal. On return it holds the Householder
    vector, for `apply_householder`.
    """
    last_slot = len(reflector) - 1
    copy_strided(reflector, factor[: last_slot + 1, slot])
    reflector[last_slot] += math.copysign(
        math.sqrt(dot(reflector, reflector)), reflector[last_slot]
    )
    apply_householder(factor, reflector, workspace[: last_slot + 1])
    copy_strided(factor[:last_slot, slot], factor[:last_slot, last_slot])


@kernel
def apply_householder(matrix: Floats, reflector: Floats, workspace: Floats) -> None:
    """Multiply `matrix` on the left by I − 2vvᵀ / vᵀv, in place, where v is `reflector`.

    Only the first len(`workspace`) columns are transformed.
    """
    assign_values(workspace, 0.0)
    add_weighted_rows(workspace, 1.0, reflector, matrix)
    add_outer_product(matrix, -2 / dot(reflector, reflector), reflector, workspace)


@kernel
def compute_quadratic_form(joint_test: JointTestWorkspace, column_count: int) -> tuple[float, int]:
    """Return vectorᵀ gram⁻¹ vector, and the rank of gram, from the arrays of `joint_test`.

    It uses the first `column_count` columns, and skips each that is collinear with earlier ones.
    """
    quadratic_form = 0.0
    rank = 0
    for i in range(column_count):
        projections = joint_test.workspace[:i]
        matvec(projections, joint_test.inverse_factor, joint_test.gram[i, :i])
        squared_norm = joint_test.gram[i, i] - dot(projections, projections)
        is_independent = squared_norm > joint_test.min_squared_norms[i]
        extend_factor(
            joint_test.inverse_factor, projections, squared_norm if is_independent else 0.0
        )
        coordinate = dot(joint_test.vector[: i + 1], joint_test.inverse_factor[i, : i + 1])
        quadratic_form += coordinate**2
        if is_independent:
            rank += 1
    return quadratic_form, rank
