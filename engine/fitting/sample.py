"""The rows that a model is fitted on, and how their columns group into terms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.response import Response, gather_response
from stepaway.engine.numerics.kernel import (
    Floats,
    Ints,
    Values,
    elementwise,
    kernel,
    primitive,
    summed,
)
from stepaway.engine.numerics.linalg import allocate_aligned_zeros, gather_values


class TermStructure(NamedTuple):
    """The grouping of columns into terms. Kernels identify a term by its first column's index."""

    column_counts: Ints  # (columns,) a term's column count at its first column, 0 at its others
    single_column_mask: Floats  # (columns,) 1 at each term of one column
    multicolumn_terms: Ints  # the terms of several columns
    # (pairs, 2) a term, and a term that must be in the model while it is. Stepwise searches,
    # screens and best subset keep this hierarchy; penalised fits ignore it.
    parent_pairs: Ints


class Sample(NamedTuple):
    """The loaded rows, with each column centred and scaled to unit norm.

    The scaling makes every tolerance independent of the columns' units.
    """

    x: Floats  # (columns, at least max rows)
    response: Response
    means: Floats  # (columns,)
    scales: Floats  # (columns,) 1 / centred norm, or 0 for a constant column
    row_count: Ints  # (1,) rows in use
    column_scratch: Floats  # (max rows,) workspace for the selected rows of one column
    terms: TermStructure


def allocate_sample(
    term_column_counts: Sequence[int] | Ints,
    response: Response,
    parent_pairs: Sequence[tuple[int, int]] = (),
) -> Sample:
    """Allocate a sample around the workspace `response`, whose length is the maximum row count.

    `term_column_counts` is each term's number of columns. `parent_pairs` has pairs of indices into
    it: a term, and a term that it requires.
    """
    max_row_count = len(response.y)
    counts_by_term = np.asarray(term_column_counts, np.int64)
    column_count = int(counts_by_term.sum())
    first_columns = counts_by_term.cumsum() - counts_by_term
    counts_by_column = np.zeros(column_count, np.int64)
    counts_by_column[first_columns] = counts_by_term
    terms = TermStructure(
        column_counts=counts_by_column,
        single_column_mask=(counts_by_column == 1).astype(np.float64),
        multicolumn_terms=np.flatnonzero(counts_by_column > 1),
        parent_pairs=first_columns[np.array(parent_pairs, np.int64).reshape(-1, 2)],
    )
    return Sample(
        x=allocate_aligned_zeros(column_count, max_row_count),
        response=response,
        means=np.zeros(column_count),
        scales=np.zeros(column_count),
        row_count=np.zeros(1, np.int64),
        column_scratch=np.zeros(max_row_count),
        terms=terms,
    )


@kernel
def load_sample(sample: Sample, x: Floats, response: Response, row_indices: Ints) -> None:
    """Copy `x`, (columns, rows), and `response` at `row_indices` into `sample`.

    The columns are centred and scaled on those rows.
    """
    sample.row_count[0] = len(row_indices)
    gather_response(sample.response, response, row_indices)
    _load_columns(sample, x, row_indices)


@primitive(f"{__name__}:_load_columns_compiled")
def _load_columns(sample: Sample, x: Floats, row_indices: Ints) -> None:
    """Fill `sample.x` with the standardised columns, and store their means and scales."""
    block = sample.x[:, : len(row_indices)]
    block[:] = x[: len(block), row_indices]
    origins = block[:, 0].copy()
    block -= origins[:, None]
    shifts = block.mean(axis=1)
    block -= shifts[:, None]
    norms = np.sqrt((block * block).sum(axis=1))
    sample.means[:] = origins + shifts
    sample.scales[:] = 1 / np.where(norms > 0, norms, np.inf)
    block *= sample.scales[:, None]


def _load_columns_compiled(sample: Sample, x: Floats, row_indices: Ints) -> None:
    row_count = len(row_indices)
    first_row = row_indices[0]
    is_consecutive = _is_consecutive(row_indices)
    for column in range(len(sample.means)):
        if is_consecutive:
            values = x[column, first_row : first_row + row_count]
        else:
            values = sample.column_scratch[:row_count]
            gather_values(values, x[column], row_indices)
        origin = values[0]
        shift = _sum_deviations(values, origin) / row_count
        squared_norm = _sum_squared_deviations(values, origin, shift)
        scale = 1 / math.sqrt(squared_norm) if squared_norm > 0 else 0.0
        _standardise_values(sample.x[column, :row_count], values, origin, shift, scale)
        sample.means[column] = origin + shift
        sample.scales[column] = scale


@kernel
def _is_consecutive(row_indices: Ints) -> bool:
    mismatch_bits = 0
    for i in range(len(row_indices)):
        mismatch_bits |= row_indices[i] - row_indices[0] - i
    return mismatch_bits == 0


# `origin` is a column's first value, and `shift` is its mean minus `origin`. Subtracting them in
# turn preserves precision when the variance is small relative to the mean, and makes a constant
# column exactly zero.
@summed
def _sum_deviations(value: Values, origin: float) -> Values:
    return value - origin


@summed
def _sum_squared_deviations(value: Values, origin: float, shift: float) -> Values:
    deviation = value - origin - shift
    return deviation * deviation


@elementwise
def _standardise_values(value: Values, origin: float, shift: float, scale: float) -> Values:
    return (value - origin - shift) * scale
