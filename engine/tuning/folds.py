"""Assign rows to folds, as scikit-learn's KFold and StratifiedKFold do, and load each in turn.

Least squares depends on the rows only through their means and cross products. So when rows far
outnumber columns, each fold's training rows are compressed to a few synthetic rows.
"""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.response import Response, allocate_response_like, gather_response
from stepaway.engine.fitting.sample import Sample, load_sample
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import (
    add_outer_product,
    add_product,
    allocate_aligned_zeros,
    assign_values,
    copy_strided,
    fill_cross_products,
    gather_values,
    matvec,
    subtract_values,
    sum_values,
)

_MAX_COMPRESSED_COLUMNS = 500


class FoldWorkspace(NamedTuple):
    """The fold of each row, and the current fold's held-out and compressed training rows.

    In an axis of length columns + 1, the response comes last.
    """

    is_stratified: bool
    fold_by_row: Ints  # (rows,) in the order of the loaded rows
    partitioned_row_indices: Ints  # (rows,) the training rows, and then those held out
    held_out_values: Floats  # (columns + 1, max held-out rows)
    held_out_response: Response  # its `y` is the last row of `held_out_values`
    held_out_count: Ints  # (1,)
    overall_means: Floats  # (columns + 1,) over all rows, if the folds are compressed
    # The next three have length 0 unless the data are suitable for compression.
    total_gram: Floats  # (columns + 1, columns + 1) cross products about `overall_means`
    gram: Floats  # the same, for one fold
    compressed_values: Floats  # (columns + 1, columns + 3)
    compressed_response: Response  # its `y` is the last row of `compressed_values`
    workspace: Floats  # (3, columns + 1)
    compressed_row_indices: Ints  # (columns + 3,) 0, 1, 2, …


def allocate_fold_workspace(
    column_count: int, response: Response, is_stratified: bool, has_quadratic_loss: bool
) -> FoldWorkspace:
    """Return a workspace for two or more folds of up to len(`response.y`) rows."""
    row_count = len(response.y)
    held_out_values = allocate_aligned_zeros(column_count + 1, row_count // 2 + 2)
    held_out_response = allocate_response_like(response, held_out_values.shape[1])
    is_compressible = (
        has_quadratic_loss
        and column_count <= _MAX_COMPRESSED_COLUMNS
        and 4 * (column_count + 3) <= row_count
    )
    gram_order = column_count + 1 if is_compressible else 0
    compressed_values = np.zeros((gram_order, gram_order + 2))
    return FoldWorkspace(
        is_stratified=is_stratified,
        fold_by_row=np.zeros(row_count, np.int64),
        partitioned_row_indices=np.zeros(row_count, np.int64),
        held_out_values=held_out_values,
        held_out_response=held_out_response._replace(y=held_out_values[column_count]),
        held_out_count=np.zeros(1, np.int64),
        overall_means=np.zeros(column_count + 1),
        total_gram=np.zeros((gram_order, gram_order)),
        gram=np.zeros((gram_order, gram_order)),
        compressed_values=compressed_values,
        compressed_response=Response(compressed_values[-1] if is_compressible else np.zeros(0)),
        workspace=np.zeros((3, column_count + 1)),
        compressed_row_indices=np.arange(gram_order + 2, dtype=np.int64),
    )


@kernel
def assign_folds(folds: FoldWorkspace, y: Floats, fold_count: int) -> bool:
    """Fill `folds.fold_by_row` for the loaded response `y`, without shuffling, and return True.

    Stratified folds require a 0/1 response. Return False if one of them would lack a class.
    """
    row_count = len(y)
    # The first class is that of the first row. Without stratification, it has every row.
    first_class_count = row_count
    if folds.is_stratified:
        first_class_count = int(sum_values(y) if y[0] else row_count - sum_values(y))
        if min(first_class_count, row_count - first_class_count) < fold_count:
            return False
    for is_first_class in (True, False):
        fold = -1
        remaining_quota = 0
        for row in range(row_count):
            if (y[row] == y[0] or not folds.is_stratified) == is_first_class:
                while remaining_quota == 0:
                    fold += 1
                    fold_size = (row_count - fold + fold_count - 1) // fold_count
                    first_quota = (first_class_count - fold + fold_count - 1) // fold_count
                    remaining_quota = first_quota if is_first_class else fold_size - first_quota
                folds.fold_by_row[row] = fold
                remaining_quota -= 1
    return True


@kernel
def hold_out_fold(
    folds: FoldWorkspace, x: Floats, response: Response, row_indices: Ints, fold: int
) -> int:
    """Copy the rows of `fold` to the held-out arrays, and return the number of training rows.

    `folds.partitioned_row_indices` then begins with the indices of those training rows.
    """
    training_count = 0
    held_out_start = len(row_indices)
    for i in range(len(row_indices)):
        if folds.fold_by_row[i] == fold:
            held_out_start -= 1
            folds.partitioned_row_indices[held_out_start] = row_indices[i]
        else:
            folds.partitioned_row_indices[training_count] = row_indices[i]
            training_count += 1
    held_out_indices = folds.partitioned_row_indices[training_count : len(row_indices)]
    held_out_count = len(held_out_indices)
    folds.held_out_count[0] = held_out_count
    for column in range(len(x)):
        gather_values(folds.held_out_values[column, :held_out_count], x[column], held_out_indices)
    gather_response(folds.held_out_response, response, held_out_indices)
    return training_count


@kernel
def compute_total_gram(
    folds: FoldWorkspace,
    sample: Sample,
    x: Floats,
    response: Response,
    row_indices: Ints,
    fold_count: int,
) -> None:
    """Fill `folds.overall_means` and `folds.total_gram`, for `load_compressed_sample`.

    `sample` must hold all of `row_indices`, and their folds must have been assigned.
    """
    row_count = len(row_indices)
    assign_values(folds.overall_means[: len(x)], sample.means)
    folds.overall_means[len(x)] = sum_values(sample.response.y[:row_count]) / row_count
    flat_total_gram = folds.total_gram.reshape(folds.total_gram.size)
    assign_values(flat_total_gram, 0.0)
    for fold in range(fold_count):
        hold_out_fold(folds, x, response, row_indices, fold)
        _compute_held_out_gram(folds)
        add_product(flat_total_gram, 1.0, folds.gram.reshape(folds.gram.size))


@kernel
def load_compressed_sample(folds: FoldWorkspace, sample: Sample, training_count: int) -> None:
    """Load synthetic rows with the means and centred cross products of the fold's training rows.

    Least squares, with any penalty, gives the same estimates on them. They are the rows of a
    Cholesky factor, reflected so that each column sums to zero, plus the means. Call this once
    after `hold_out_fold`, which returns `training_count`. Both the synthetic and the held-out rows
    are then expressed as deviations from `overall_means`.
    """
    gram = folds.gram
    order = len(gram)
    factor = folds.compressed_values
    means = folds.workspace[0]
    _compute_held_out_gram(folds)
    for i in range(order):
        means[i] = -sum_values(folds.held_out_values[i, : folds.held_out_count[0]]) / training_count
        subtract_values(gram[i, : i + 1], folds.total_gram[i], gram[i])
    add_outer_product(gram, -float(training_count), means, means)

    # A Cholesky factorisation that leaves a column of zeros where the pivot is negligible.
    assign_values(factor.reshape(factor.size), 0.0)
    for i in range(order):
        pivot_column = folds.workspace[1, : order - i]
        scratch = folds.workspace[2, : order - i]
        copy_strided(pivot_column, gram[i:, i])
        matvec(scratch, factor[i:], factor[i, :i])
        add_product(pivot_column, -1.0, scratch)
        if pivot_column[0] > 1e-12 * folds.total_gram[i, i]:
            assign_values(scratch, 0.0)
            add_product(scratch, 1 / math.sqrt(pivot_column[0]), pivot_column)
            copy_strided(factor[i:, i], scratch)

    sqrt_row_count = math.sqrt(order + 2)
    for i in range(order):
        if gram[i, i] < 1e-10 * folds.total_gram[i, i]:  # it varies only among the held-out rows
            assign_values(factor[i], 0.0)
        row_sum = sum_values(factor[i])
        add_product(factor[i], 1.0, means[i] - row_sum / (sqrt_row_count * (sqrt_row_count + 1)))
        factor[i, order + 1] = means[i] - row_sum / sqrt_row_count
    load_sample(sample, factor, folds.compressed_response, folds.compressed_row_indices)


@kernel
def _compute_held_out_gram(folds: FoldWorkspace) -> None:
    """Subtract `overall_means` from `held_out_values`, and fill `gram` with the cross products."""
    values = folds.held_out_values
    held_out_count = folds.held_out_count[0]
    for column in range(len(values)):
        add_product(values[column, :held_out_count], -1.0, folds.overall_means[column])
    fill_cross_products(folds.gram, values, values, len(values), held_out_count)
