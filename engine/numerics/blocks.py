"""Operations on a block of vectors, each stored as a row of a matrix.

Interpreted, a call costs about the same for a hundred rows as for one. As in `linalg.py`, a matrix
may be larger than needed. Where a function takes `length`, it uses only the first `length`
elements of each row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from stepaway.engine.numerics.kernel import Floats, Function, Ints, elementwise, primitive, summed
from stepaway.engine.numerics.linalg import (
    add_product,
    add_weighted_rows,
    assign_values,
    compute_blocked_matvec,
    compute_weighted_dot,
    find_max_abs,
    matvec,
    multiply_values,
    scale_values,
)


def summed_rowwise(formula: Function) -> Callable[..., None]:
    """Turn `formula` into `sum_rows(out, matrix, *vectors)`, which sums it along each row.

    out[i] = Σ formula(matrix[i], *vectors), over the first len(vectors[0]) elements.
    """
    sum_row = summed(formula)

    def sum_rows_compiled(out: Floats, matrix: Floats, *vectors: Any) -> None:
        for row in range(len(out)):
            out[row] = sum_row(matrix[row, : len(vectors[0])], *vectors)

    def sum_rows(out: Floats, matrix: Floats, *vectors: Any) -> None:
        formula(matrix[: len(out), : len(vectors[0])], *vectors).sum(axis=1, out=out)

    return primitive(sum_rows_compiled)(sum_rows)


def rowwise(formula: Function) -> Callable[..., None]:
    """Turn `formula` into `fill_rows(out, matrix, *vectors)`, which applies it to each row.

    out[i] = formula(matrix[i], *vectors), over the first len(vectors[0]) elements.
    """
    fill_row = elementwise(formula)

    def fill_rows_compiled(out: Floats, matrix: Floats, *vectors: Any) -> None:
        for row in range(len(out)):
            fill_row(out[row, : len(vectors[0])], matrix[row], *vectors)

    def fill_rows(out: Floats, matrix: Floats, *vectors: Any) -> None:
        length = len(vectors[0])
        out[:, :length] = formula(matrix[: len(out), :length], *vectors)

    return primitive(fill_rows_compiled)(fill_rows)


def _gather_rows(out: Floats, matrix: Floats, row_indices: Ints, length: int) -> None:
    for row in range(len(row_indices)):
        assign_values(out[row, :length], matrix[row_indices[row]])


@primitive(_gather_rows)
def gather_rows(out: Floats, matrix: Floats, row_indices: Ints, length: int) -> None:
    """Fill `out` with matrix[row_indices]. `out` may be `matrix` if the indices are increasing."""
    out[: len(row_indices), :length] = matrix[row_indices, :length]


def _scale_rows(matrix: Floats, factors: Floats, length: int) -> None:
    for row in range(len(factors)):
        scale_values(matrix[row, :length], factors[row])


@primitive(_scale_rows)
def scale_rows(matrix: Floats, factors: Floats, length: int) -> None:
    """Multiply row i of `matrix` by factors[i], in place."""
    matrix[: len(factors), :length] *= factors[:, None]


def _find_row_max_abs(out: Floats, matrix: Floats, length: int) -> None:
    for row in range(len(out)):
        out[row] = find_max_abs(matrix[row, :length])


@primitive(_find_row_max_abs)
def find_row_max_abs(out: Floats, matrix: Floats, length: int) -> None:
    """Fill `out` with the largest absolute value in each row of `matrix`."""
    np.abs(matrix[: len(out), :length]).max(axis=1, out=out)


def _add_row_squares(target: Floats, factor: float, matrix: Floats) -> None:
    for row in range(len(matrix)):
        for i in range(len(target)):
            target[i] += factor * matrix[row, i] * matrix[row, i]


@primitive(_add_row_squares)
def add_row_squares(target: Floats, factor: float, matrix: Floats) -> None:
    """Add factor × Σᵢ matrix[i, j]² to each target[j], summing over all rows of `matrix`."""
    block = matrix[:, : len(target)]
    target += factor * np.einsum("ij,ij->j", block, block)


def _multiply_by_transpose(out: Floats, left: Floats, right: Floats, length: int) -> None:
    for row in range(len(left)):
        compute_blocked_matvec(out[row, : len(right)], right, left[row, :length], row % 2 == 1)


@primitive(_multiply_by_transpose)
def multiply_by_transpose(out: Floats, left: Floats, right: Floats, length: int) -> None:
    """Fill the leading (len(left), len(right)) block of `out` with left @ right.T."""
    out[: len(left), : len(right)] = left[:, :length] @ right[:, :length].T


def _multiply_matrices(out: Floats, weights: Floats, matrix: Floats, length: int) -> None:
    for row in range(len(out)):
        assign_values(out[row, :length], 0.0)
        add_weighted_rows(out[row, :length], 1.0, weights[row, : len(matrix)], matrix)


@primitive(_multiply_matrices)
def multiply_matrices(out: Floats, weights: Floats, matrix: Floats, length: int) -> None:
    """Fill `out` with weights @ matrix, using the leading (len(out), len(matrix)) weights."""
    out[:, :length] = weights[: len(out), : len(matrix)] @ matrix[:, :length]


def _subtract_rows(block: Floats, subtrahend: Floats, length: int) -> None:
    for row in range(len(block)):
        add_product(block[row, :length], -1.0, subtrahend[row])


@primitive(_subtract_rows)
def subtract_rows(block: Floats, subtrahend: Floats, length: int) -> None:
    """Subtract row i of `subtrahend` from row i of `block`, in place."""
    block[:, :length] -= subtrahend[: len(block), :length]


def _project_out_basis(block: Floats, basis: Floats, weight: Floats, workspace: Floats) -> None:
    weighted_row = workspace[0, : len(weight)]
    coordinates = workspace[1, : len(basis)]
    for row in range(len(block)):
        multiply_values(weighted_row, weight, block[row])
        matvec(coordinates, basis, weighted_row)
        add_weighted_rows(block[row, : len(weight)], -1.0, coordinates, basis)


@primitive(_project_out_basis)
def project_out_basis(block: Floats, basis: Floats, weight: Floats, workspace: Floats) -> None:
    """Make each row of `block` orthogonal to all rows of `basis`, in place.

    The inner product is weighted by `weight`, and `basis` must be orthonormal under it.
    `workspace` has two rows, of at least len(weight) and len(basis) elements.
    """
    vectors = block[:, : len(weight)]
    basis_vectors = basis[:, : len(weight)]
    vectors -= (vectors * weight) @ basis_vectors.T @ basis_vectors


def _project_out_directions(block: Floats, directions: Floats, weight: Floats) -> None:
    for row in range(len(block)):
        direction = directions[row]
        coefficient = compute_weighted_dot(weight, direction, block[row]) / (
            compute_weighted_dot(weight, direction, direction) + 1e-300
        )
        add_product(block[row, : len(weight)], -coefficient, direction)


@primitive(_project_out_directions)
def project_out_directions(block: Floats, directions: Floats, weight: Floats) -> None:
    """Make row i of `block` orthogonal to row i of `directions`, in place.

    The inner product is weighted by `weight`. A direction of zeros leaves its row unchanged.
    """
    vectors = block[:, : len(weight)]
    directions = directions[: len(block), : len(weight)]
    coefficients = (directions * vectors) @ weight / ((directions * directions) @ weight + 1e-300)
    vectors -= coefficients[:, None] * directions
