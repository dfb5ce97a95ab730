"""The operations of `fitting/model.py` for least squares, by updating and never by refitting.

A step updates an orthonormal basis of the model and each candidate's residualized products, so it
costs one matrix-vector product. The residual is reorthogonalised as it shrinks, since with more
columns than rows the residual sum of squares (RSS) can fall to 1e-16 of the total.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from stepaway.engine.families.linear.likelihood import Gaussian
from stepaway.engine.fitting.codes import COLLINEARITY_TOLERANCE, PERFECT_FIT, RUNNING, UNTESTABLE
from stepaway.engine.fitting.factor import apply_householder, extend_factor, shrink_factor
from stepaway.engine.fitting.likelihood import convert_loss_to_deviance
from stepaway.engine.fitting.model import (
    FOR_ENTRY_TESTS,
    FOR_REENTRY,
    FOR_REMOVAL,
    Model,
    allocate_model,
    compress_fit,
    compute_deviance,
    compute_entry_tests,
    compute_joint_statistic,
    drop_column,
    drop_slot,
    get_residual_df,
    initialize_fit,
    is_compressible,
    prepare_column_slot,
    refit_model,
    restore_fit,
    save_fit,
    try_add_column,
    update_estimates,
)
from stepaway.engine.fitting.residualized import (
    ResidualizedCandidates,
    allocate_residualized,
    fill_entry_gains,
    initialize_residualized,
    update_residualized,
)
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import Sample, allocate_sample
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.kernel import Floats, Ints, Values, in_place, kernel
from stepaway.engine.numerics.linalg import (
    add_product,
    add_weighted_rows,
    allocate_aligned_zeros,
    assign_values,
    dot,
    matvec,
    scale_values,
    subtract_values,
    sum_column_squares,
    sum_values,
    where,
)

_EPSILON = sys.float_info.epsilon
# Updated products lose digits as the RSS shrinks, and are recomputed once it does by this ratio.
_REFRESH_RSS_RATIO = 1e-5


class SumsOfSquares(NamedTuple):
    """The response's sums of squares. Each array is (1,)."""

    residual: Floats
    total: Floats  # about the mean
    residual_at_refresh: Floats  # the RSS when the products with the residual were last recomputed


class LinearFit(NamedTuple):
    """A `Fit` by least squares, with all the workspace that its operations need."""

    likelihood: Gaussian
    sample: Sample
    model: Model
    residualized_candidates: ResidualizedCandidates
    basis: Floats  # (slots, rows) orthonormal, and spanning the model's columns
    response_coordinates: Floats  # (slots,) the centred response's coordinates in `basis`
    residual: Floats  # (rows,)
    sums_of_squares: SumsOfSquares
    purpose: Ints  # (1,) FOR_REMOVAL, FOR_REENTRY or FOR_ENTRY_TESTS
    unit_weights: Floats  # (rows,) all 1
    scratch: Floats  # (rows,)
    saved_slots: Ints  # (columns,) a copy of `model.slot_by_column`, made by `save_fit`
    # Each column's coordinates in `basis` at its entry. It has capacity only if there are more than
    # twice as many rows as columns. After `compress_fit`, vectors hold these coordinates instead
    # of one element for each row, and so no longer sum to 0.
    compressed_sample: Sample


def allocate_linear_fit(sample: Sample) -> LinearFit:
    """Return a least-squares fit with capacity for all the rows and columns of `sample`."""
    model = allocate_model(sample)
    slot_count = len(model.inverse_factor)
    row_count = len(sample.response.y)
    is_tall = row_count > 2 * len(sample.x)
    return LinearFit(
        likelihood=Gaussian(),
        sample=sample,
        model=model,
        residualized_candidates=allocate_residualized(sample),
        basis=allocate_aligned_zeros(slot_count, row_count),
        response_coordinates=np.zeros(slot_count),
        residual=np.zeros(row_count),
        sums_of_squares=SumsOfSquares(*np.zeros((3, 1))),
        purpose=np.zeros(1, np.int64),
        unit_weights=np.ones(row_count),
        scratch=allocate_aligned_zeros(1, row_count)[0],
        saved_slots=np.zeros(len(sample.x), np.int64),
        compressed_sample=allocate_sample(
            sample.terms.column_counts[sample.terms.column_counts > 0],
            Response(np.zeros(slot_count + 1 if is_tall else 0)),
        ),
    )


@initialize_fit.register(LinearFit)
def _initialize_fit(fit: LinearFit, purpose: int) -> None:
    sample = fit.sample
    row_count = sample.row_count[0]
    residual = fit.residual[:row_count]
    fit.compressed_sample.row_count[0] = 0
    # Subtracting the first value first preserves the digits of small deviations from a large mean.
    subtract_values(residual, sample.response.y, sample.response.y[0])
    shift = sum_values(residual) / row_count
    add_product(residual, -1.0, shift)
    fit.model.intercept[0] = sample.response.y[0] + shift
    total_sum_of_squares = dot(residual, residual)
    fit.sums_of_squares.residual[0] = total_sum_of_squares
    fit.sums_of_squares.total[0] = total_sum_of_squares
    fit.sums_of_squares.residual_at_refresh[0] = total_sum_of_squares
    fit.purpose[0] = purpose
    if purpose == FOR_REMOVAL and len(sample.terms.multicolumn_terms) > 0:
        # Multi-column terms can be aliased, and each is then tested by dropping and re-adding it.
        fit.purpose[0] = FOR_REENTRY
    if purpose == FOR_ENTRY_TESTS:
        candidates = fit.residualized_candidates
        matvec(candidates.residual_product, sample.x, residual)
        _fill_total_squared_norms(candidates.total_squared_norm, sample.scales)
        initialize_residualized(
            candidates, sample, fit.unit_weights[:row_count], fit.scratch[:row_count]
        )


@in_place
def _fill_total_squared_norms(squared_norm: Values, column_scale: Values) -> Values:
    """Return a standardised column's squared norm: 1, or 0 if the column is constant."""
    return where(column_scale > 0, 1.0, 0.0)


@prepare_column_slot.register(LinearFit)
def _prepare_column_slot(fit: LinearFit, column: int) -> bool:
    """Extend the basis and the factor by `column`, by Gram–Schmidt, and update the residual."""
    model = fit.model
    model_size = model.column_count[0]
    row_count = _get_active_sample(fit).row_count[0]
    vector = fit.basis[model_size, :row_count]
    projections = model.projections[:model_size]
    workspace = model.scratch[:model_size]
    assign_values(vector, _get_active_sample(fit).x[column])
    assign_values(projections, 0.0)
    squared_norm = _orthogonalise_vector(vector, fit.basis, projections, workspace)
    if squared_norm < 0.1:  # cancellation has lost digits; a second pass always restores them
        _recentre_vector(fit, vector)
        squared_norm = _orthogonalise_vector(vector, fit.basis, projections, workspace)
    if len(fit.compressed_sample.response.y) and fit.purpose[0] != FOR_ENTRY_TESTS:
        assign_values(fit.compressed_sample.x[column], 0.0)
        assign_values(fit.compressed_sample.x[column, :model_size], projections)
        fit.compressed_sample.x[column, model_size] = (
            math.sqrt(squared_norm) if squared_norm > COLLINEARITY_TOLERANCE else 0.0
        )
    if squared_norm <= COLLINEARITY_TOLERANCE:
        return False
    scale_values(vector, 1 / math.sqrt(squared_norm))
    extend_factor(model.inverse_factor, projections, squared_norm)
    fit.response_coordinates[model_size] = dot(vector, fit.residual)
    _update_residual(fit, model_size, -1.0)
    return True


@is_compressible.register(LinearFit)
def _is_compressible(fit: LinearFit) -> bool:
    return len(fit.compressed_sample.response.y) > 0


@compress_fit.register(LinearFit)
def _compress_fit(fit: LinearFit) -> None:
    """Express the basis and the residual in the coordinates of `fit.compressed_sample`.

    Each vector then has one element for each column of the full model, and one for its residual.
    So the cost of a later step does not depend on the number of rows.
    """
    candidates = fit.residualized_candidates
    model_size = fit.model.column_count[0]
    fit.compressed_sample.row_count[0] = model_size + 1
    fit.purpose[0] = FOR_ENTRY_TESTS
    for slot in range(model_size):
        assign_values(fit.basis[slot, : model_size + 1], 0.0)
        fit.basis[slot, slot] = 1.0
        fit.residual[slot] = 0.0
    fit.residual[model_size] = math.sqrt(fit.sums_of_squares.residual[0])
    _fill_total_squared_norms(candidates.total_squared_norm, fit.sample.scales)
    assign_values(candidates.squared_norm, 0.0)
    assign_values(candidates.residual_product, 0.0)
    assign_values(candidates.within_term_gram.reshape(candidates.within_term_gram.size), 0.0)


@kernel
def _get_active_sample(fit: LinearFit) -> Sample:
    """Return the sample in whose coordinates the basis and the residual are expressed."""
    return fit.compressed_sample if fit.compressed_sample.row_count[0] else fit.sample


@kernel
def _recentre_vector(fit: LinearFit, vector: Floats) -> None:
    """Subtract the mean that rounding has left in `vector`, unless the fit is compressed."""
    if not fit.compressed_sample.row_count[0]:
        add_product(vector, -1.0, sum_values(vector) / len(vector))


@kernel
def _orthogonalise_vector(
    vector: Floats, basis: Floats, projections: Floats, workspace: Floats
) -> float:
    """Project the first len(`workspace`) vectors of `basis` out of `vector`, in place.

    Add the removed coordinates to `projections`, and return the remaining squared norm.
    """
    matvec(workspace, basis, vector)
    add_weighted_rows(vector, -1.0, workspace, basis)
    add_product(projections, 1.0, workspace)
    return dot(vector, vector)


@drop_slot.register(LinearFit)
def _drop_slot(fit: LinearFit, slot: int) -> None:
    """Reflect the basis so that only its last vector involves `slot`, and discard that vector."""
    model = fit.model
    model_size = model.column_count[0]
    reflector = model.projections[:model_size]  # the Householder vector, set by `shrink_factor`
    coordinates = fit.response_coordinates[:model_size]
    shrink_factor(model.inverse_factor, slot, reflector, model.scratch)
    add_product(
        coordinates, -2 * dot(reflector, coordinates) / dot(reflector, reflector), reflector
    )
    if fit.purpose[0] == FOR_REMOVAL:  # the basis and the residual will not be needed again
        fit.sums_of_squares.residual[0] += coordinates[model_size - 1] ** 2
    else:
        apply_householder(fit.basis, reflector, fit.scratch[: _get_active_sample(fit).row_count[0]])
        _update_residual(fit, model_size - 1, 1.0)


@kernel
def _update_residual(fit: LinearFit, basis_index: int, sign: float) -> None:
    """Project a basis vector out of the residual and the candidates, or add its component back.

    `sign` is −1 to project it out, and +1 to add it back.
    """
    sample = _get_active_sample(fit)
    row_count = sample.row_count[0]
    vector = fit.basis[basis_index, :row_count]
    residual = fit.residual[:row_count]
    signed_coordinate = sign * fit.response_coordinates[basis_index]
    add_product(residual, signed_coordinate, vector)
    fit.sums_of_squares.residual[0] = dot(residual, residual)
    if fit.purpose[0] == FOR_ENTRY_TESTS:
        candidates = fit.residualized_candidates
        update_residualized(candidates, sample.x, fit.sample.terms, vector, sign)
        add_product(candidates.residual_product, signed_coordinate, candidates.projection)


@refit_model.register(LinearFit)
def _refit_model(fit: LinearFit) -> int:
    """Reorthogonalise the residual if it has shrunk enough. Return PERFECT_FIT or RUNNING."""
    sums = fit.sums_of_squares
    if sums.residual[0] < _REFRESH_RSS_RATIO * sums.residual_at_refresh[0]:
        model_size = fit.model.column_count[0]
        residual = fit.residual[: _get_active_sample(fit).row_count[0]]
        _recentre_vector(fit, residual)
        rss = _orthogonalise_vector(
            residual,
            fit.basis,
            fit.response_coordinates[:model_size],
            fit.model.projections[:model_size],
        )
        sums.residual[0] = rss
        sums.residual_at_refresh[0] = rss
        if fit.purpose[0] == FOR_ENTRY_TESTS:
            matvec(
                fit.residualized_candidates.residual_product, _get_active_sample(fit).x, residual
            )
    return PERFECT_FIT if sums.residual[0] <= _EPSILON * sums.total[0] else RUNNING


@save_fit.register(LinearFit)
def _save_fit(fit: LinearFit) -> None:
    assign_values(fit.saved_slots, fit.model.slot_by_column)


@restore_fit.register(LinearFit)
def _restore_fit(fit: LinearFit) -> None:
    """Drop the columns that had no slot at `save_fit`, and re-add those that had one."""
    model = fit.model
    initial_size = model.column_count[0]
    for column in range(len(model.slot_by_column)):
        if model.slot_by_column[column] >= 0 and fit.saved_slots[column] < 0:
            drop_column(fit, column)
    if model.column_count[0] < initial_size:
        for column in range(len(model.slot_by_column)):
            if fit.saved_slots[column] >= 0:
                try_add_column(fit, column)
        model.aliased_count[0] += initial_size - model.column_count[0]
        refit_model(fit)


@update_estimates.register(LinearFit)
def _update_estimates(fit: LinearFit) -> float:
    model = fit.model
    model_size = model.column_count[0]
    coefficients = model.coefficients[:model_size]
    assign_values(coefficients, 0.0)
    add_weighted_rows(
        coefficients, 1.0, fit.response_coordinates[:model_size], model.inverse_factor
    )
    sum_column_squares(model.variances[:model_size], model.inverse_factor)
    return _get_rss(fit) / max(fit.sample.row_count[0] - 1 - model_size, 1)


@compute_entry_tests.register(LinearFit)
def _compute_entry_tests(fit: LinearFit, candidate_mask: Floats, tests: TermTests) -> None:
    """Fill `tests` with the partial F statistic for each term in `candidate_mask`."""
    terms = fit.sample.terms
    rss = _get_rss(fit)
    residual_df = fit.sample.row_count[0] - 1 - fit.model.column_count[0]  # before any entry
    fill_entry_gains(
        fit.residualized_candidates,
        terms,
        fit.model.joint_test,
        candidate_mask,
        residual_df - 1,
        tests,
    )
    _convert_gain_to_f(tests.statistic, rss, residual_df - 1)
    # That conversion assumed one column, so correct both degrees of freedom of the other terms.
    for term in terms.multicolumn_terms:
        if tests.statistic[term] > 0:
            term_df = tests.df[term]
            tests.statistic[term] *= (residual_df - term_df) / ((residual_df - 1) * term_df)


@in_place
def _convert_gain_to_f(gain: Values, rss: float, residual_df: int) -> Values:
    """Return F(1, `residual_df`) for a column that decreases the RSS from `rss` by `gain`."""
    # A candidate that fits perfectly leaves only rounding error, which could be negative.
    remaining_rss = np.maximum(rss - gain, 1e-14 * rss)
    return where(gain < 0, UNTESTABLE, gain * residual_df / remaining_rss)


@get_residual_df.register(LinearFit)
def _get_residual_df(fit: LinearFit, added_column_count: int) -> int:
    return max(int(fit.sample.row_count[0] - 1 - fit.model.column_count[0] - added_column_count), 1)


@compute_joint_statistic.register(LinearFit)
def _compute_joint_statistic(
    fit: LinearFit, quadratic_form: float, dispersion: float, df: int
) -> float:
    """Return the F statistic, `quadratic_form` / (`dispersion` × `df`)."""
    return quadratic_form / (dispersion * max(df, 1))


@compute_deviance.register(LinearFit)
def _compute_deviance(fit: LinearFit) -> float:
    return convert_loss_to_deviance(fit.likelihood, _get_rss(fit), fit.sample.row_count[0])


@kernel
def _get_rss(fit: LinearFit) -> float:
    """Return the RSS, bounded away from 0 so that a perfect fit has large, finite statistics."""
    return float(
        max(fit.sums_of_squares.residual[0], _EPSILON**2 * fit.sums_of_squares.total[0], 1e-280)
    )
