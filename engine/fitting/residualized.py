"""The inner products of the candidates after the model is projected out of them.

Entry tests need nothing else. Updating them for one basis vector costs one matrix-vector product.
"""

from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.codes import COLLINEARITY_TOLERANCE, UNTESTABLE
from stepaway.engine.fitting.factor import JointTestWorkspace, compute_quadratic_form
from stepaway.engine.fitting.sample import Sample, TermStructure
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.kernel import Floats, Ints, Values, elementwise, in_place, kernel
from stepaway.engine.numerics.linalg import (
    add_product,
    assign_values,
    compute_blocked_matvec,
    matvec,
    multiply_values,
    where,
)


class ResidualizedCandidates(NamedTuple):
    """Inner products of each column's component orthogonal to the model."""

    residual_product: Floats  # (columns,) inner product with the residual
    squared_norm: Floats  # (columns,) of the orthogonal component
    total_squared_norm: Floats  # (columns,) before any projection
    # (columns, most columns in a term) inner products with the earlier columns of the same term
    within_term_gram: Floats
    projection: Floats  # (columns,) each column's coordinate on the latest basis vector
    matvec_count: Ints  # (1,) its parity alternates the direction of `compute_blocked_matvec`


def allocate_residualized(sample: Sample) -> ResidualizedCandidates:
    """Return zeroed storage for the columns of `sample`."""
    column_count = len(sample.x)
    return ResidualizedCandidates(
        residual_product=np.zeros(column_count),
        squared_norm=np.zeros(column_count),
        total_squared_norm=np.zeros(column_count),
        within_term_gram=np.zeros((column_count, sample.terms.column_counts.max())),
        projection=np.zeros(column_count),
        matvec_count=np.zeros(1, np.int64),
    )


@kernel
def initialize_residualized(
    candidates: ResidualizedCandidates, sample: Sample, weights: Floats, workspace: Floats
) -> None:
    """Set `squared_norm` and `within_term_gram` to their values with nothing projected out.

    The caller must have filled `total_squared_norm`. `weights` and `workspace` are (rows in use,).
    """
    assign_values(candidates.squared_norm, candidates.total_squared_norm)
    for term in sample.terms.multicolumn_terms:
        for i in range(1, sample.terms.column_counts[term]):
            multiply_values(workspace, weights, sample.x[term + i])
            matvec(candidates.within_term_gram[term + i, :i], sample.x[term : term + i], workspace)


@kernel
def update_residualized(
    candidates: ResidualizedCandidates,
    x: Floats,
    terms: TermStructure,
    basis_vector: Floats,
    sign: float,
) -> None:
    """Project `basis_vector` out of every column of `x` (`sign` −1), or undo that (`sign` +1).

    It sets `projection` to x @ basis_vector, from which the caller updates `residual_product`.
    """
    projection = candidates.projection
    candidates.matvec_count[0] += 1
    compute_blocked_matvec(projection, x, basis_vector, candidates.matvec_count[0] % 2 == 1)
    _add_signed_squares(candidates.squared_norm, sign, projection)
    for term in terms.multicolumn_terms:
        for i in range(1, terms.column_counts[term]):
            gram_row = candidates.within_term_gram[term + i, :i]
            add_product(gram_row, sign * projection[term + i], projection[term:])


@in_place
def _add_signed_squares(value: Values, sign: float, projection: Values) -> Values:
    return value + sign * projection * projection


@kernel
def fill_entry_gains(
    candidates: ResidualizedCandidates,
    terms: TermStructure,
    joint_test: JointTestWorkspace,
    candidate_mask: Floats,
    max_rank: int,
    tests: TermTests,
) -> None:
    """Fill `tests` with the gain uᵀG⁻¹u of each term in `candidate_mask`.

    u is the term's `residual_product`, and G is the Gram matrix of its residualized columns. Under
    equal weights the gain is the decrease in the residual sum of squares; under a likelihood's
    weights it is the score statistic. A term is UNTESTABLE unless G has rank 1 to `max_rank`.
    """
    _fill_single_column_gains(
        tests.statistic,
        candidates.residual_product,
        candidates.squared_norm,
        candidates.total_squared_norm,
        candidate_mask,
        max_rank,
    )
    for term in terms.multicolumn_terms:
        if not candidate_mask[term]:
            continue
        column_count = terms.column_counts[term]
        for i in range(column_count):
            column = term + i
            assign_values(joint_test.gram[i, :i], candidates.within_term_gram[column, :i])
            joint_test.gram[i, i] = candidates.squared_norm[column]
            joint_test.vector[i] = candidates.residual_product[column]
            joint_test.min_squared_norms[i] = (
                COLLINEARITY_TOLERANCE * candidates.total_squared_norm[column]
            )
        gain, rank = compute_quadratic_form(joint_test, column_count)
        tests.statistic[term] = gain if 0 < rank <= max_rank else UNTESTABLE
        tests.df[term] = rank


@elementwise
def _fill_single_column_gains(
    residual_product: Values,
    squared_norm: Values,
    total_squared_norm: Values,
    candidate_mask: Values,
    max_rank: int,
) -> Values:
    min_squared_norm = COLLINEARITY_TOLERANCE * total_squared_norm
    is_testable = (candidate_mask * squared_norm > min_squared_norm) & (max_rank > 0)
    gain = residual_product * residual_product / np.maximum(squared_norm, 1e-300)
    return where(is_testable, gain, UNTESTABLE)
