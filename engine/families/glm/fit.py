"""The operations of `fitting/model.py` for a GLM. Each fit starts from the previous estimates."""

import math

import numpy as np

from stepaway.engine.families.glm.irls import (
    CONVERGENCE_TOLERANCE,
    centre_columns,
    compute_current_deviance,
    compute_deviance_tolerance,
    maximise_likelihood,
    reset_estimates,
)
from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.fitting.codes import COLLINEARITY_TOLERANCE, RUNNING
from stepaway.engine.fitting.factor import extend_factor, shrink_factor
from stepaway.engine.fitting.model import (
    compute_deviance,
    compute_entry_tests,
    compute_joint_statistic,
    drop_slot,
    get_divergence_variance,
    get_residual_df,
    initialize_fit,
    prepare_column_slot,
    refit_model,
    update_estimates,
)
from stepaway.engine.fitting.removal_tests import fill_covariances
from stepaway.engine.fitting.residualized import fill_entry_gains, initialize_residualized
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.blocks import (
    add_row_squares,
    multiply_by_transpose,
    multiply_matrices,
    rowwise,
)
from stepaway.engine.numerics.distributions import KNOWN_SCALE
from stepaway.engine.numerics.kernel import Floats, Values, in_place, kernel
from stepaway.engine.numerics.linalg import (
    add_product,
    assign_values,
    dot,
    matvec,
    sum_column_squares,
    sum_values,
    sum_weighted_squares,
    where,
)


@initialize_fit.register(GlmFit)
def _initialize_fit(fit: GlmFit, purpose: int) -> None:
    reset_estimates(fit)


@prepare_column_slot.register(GlmFit)
def _prepare_column_slot(fit: GlmFit, column: int) -> bool:
    """Centre `column` in the next slot and extend the factor, both under the factor's weights."""
    model = fit.model
    slot = model.column_count[0]
    row_count = fit.sample.row_count[0]
    weight = fit.irls_state.factored_weight[:row_count]
    means = fit.irls_state.weighted_means[slot:]
    cross_products = model.projections[: slot + 1]
    projections = model.scratch[:slot]
    model.column_indices[slot] = column
    fit.contrasts.is_valid[0] = False
    column_indices = model.column_indices[slot : slot + 1]
    centre_columns(
        fit.centred_design[slot:], fit.weighted_design, means, fit.sample.x, column_indices, weight
    )
    matvec(cross_products, fit.centred_design, fit.weighted_design[0, :row_count])
    matvec(projections, model.inverse_factor, cross_products[:slot])
    squared_norm = cross_products[slot] - dot(projections, projections)
    total_squared_norm = cross_products[slot] + sum_values(weight) * means[0] ** 2
    if squared_norm <= COLLINEARITY_TOLERANCE * total_squared_norm:
        return False
    extend_factor(model.inverse_factor, projections, squared_norm)
    return True


@drop_slot.register(GlmFit)
def _drop_slot(fit: GlmFit, slot: int) -> None:
    model = fit.model
    means = fit.irls_state.weighted_means
    model_size = model.column_count[0]
    if model.coefficients[slot] and not fit.irls_state.is_quasi_separated[0]:
        # Start the next fit from the least-squares update for a coefficient constrained to 0.
        covariances = model.scratch[:model_size]
        fill_covariances(covariances, model, slot)
        multiplier = model.coefficients[slot] / covariances[slot]
        add_product(model.coefficients[:model_size], -multiplier, covariances)
        model.intercept[0] += multiplier * dot(covariances, means)
    shrink_factor(model.inverse_factor, slot, model.projections[:model_size], model.scratch)
    assign_values(fit.centred_design[slot], fit.centred_design[model_size - 1])
    means[slot] = means[model_size - 1]
    if fit.contrasts.is_valid[0]:
        assign_values(fit.contrasts.vectors[slot], fit.contrasts.vectors[model_size - 1])


@refit_model.register(GlmFit)
def _refit_model(fit: GlmFit) -> int:
    """Discard the previous model's likelihood-ratio bounds, and maximise the likelihood."""
    assign_values(fit.lr_bounds.lower_bound, 0.0)
    assign_values(fit.lr_bounds.upper_bound, math.inf)
    status_code = maximise_likelihood(fit, CONVERGENCE_TOLERANCE, math.inf)
    if status_code != RUNNING:  # diverged estimates are unusable as the next fit's starting values
        reset_estimates(fit)
    return status_code


@get_divergence_variance.register(GlmFit)
def _get_divergence_variance(fit: GlmFit) -> float:
    if fit.irls_state.is_quasi_separated[0]:
        return 0.01 / compute_deviance_tolerance(fit.sample.row_count[0])
    return math.inf


@update_estimates.register(GlmFit)
def _update_estimates(fit: GlmFit) -> float:
    sum_column_squares(fit.model.variances[: fit.model.column_count[0]], fit.model.inverse_factor)
    if fit.irls_state.is_quasi_separated[0]:
        _zero_rounding_errors(fit.model.coefficients[: fit.model.column_count[0]])
    return 1.0


@in_place
def _zero_rounding_errors(coefficient: Values) -> Values:
    """Return 0 for a `coefficient` that differs from 0 only by numerical error.

    Separation can leave an estimate undetermined at 0, and rounding must not give its limit a sign.
    """
    return where(np.abs(coefficient) < 100 * CONVERGENCE_TOLERANCE, 0.0, coefficient)


@compute_entry_tests.register(GlmFit)
def _compute_entry_tests(fit: GlmFit, candidate_mask: Floats, tests: TermTests) -> None:
    """Fill `tests` with Rao's score statistic for each term in `candidate_mask`."""
    sample = fit.sample
    candidates = fit.residualized_candidates
    model_size = fit.model.column_count[0]
    row_count = sample.row_count[0]
    weight = fit.irls_state.weight[:row_count]
    weighted_basis = fit.weighted_design[: model_size + 1]
    projections = fit.candidate_projections
    matvec(candidates.residual_product, sample.x, fit.irls_state.residual[:row_count])
    sum_weighted_squares(candidates.total_squared_norm, sample.x, weight)
    initialize_residualized(candidates, sample, weight, fit.row_scratch[:row_count])
    fill_basis(fit)
    _fill_weighted_rows(weighted_basis, fit.basis, weight)
    multiply_by_transpose(projections, weighted_basis, sample.x, row_count)
    add_row_squares(candidates.squared_norm, -1.0, projections[: model_size + 1])
    for term in sample.terms.multicolumn_terms:
        for i in range(1, sample.terms.column_counts[term]):
            for basis_index in range(model_size + 1):
                term_projections = projections[basis_index, term:]
                add_product(
                    candidates.within_term_gram[term + i, :i],
                    -term_projections[i],
                    term_projections,
                )
    max_added_columns = row_count - 2 - model_size
    fill_entry_gains(
        candidates, sample.terms, fit.model.joint_test, candidate_mask, max_added_columns, tests
    )


@kernel
def fill_basis(fit: GlmFit) -> None:
    """Fill `fit.basis` with a basis of the model that is orthonormal under the weights.

    It has one vector for each slot, followed by the intercept's.
    """
    model_size = fit.model.column_count[0]
    row_count = fit.sample.row_count[0]
    multiply_matrices(
        fit.basis[:model_size], fit.model.inverse_factor, fit.centred_design[:model_size], row_count
    )
    weight_sum = sum_values(fit.irls_state.weight[:row_count])
    assign_values(fit.basis[model_size, :row_count], 1 / math.sqrt(weight_sum))


@rowwise
def _fill_weighted_rows(value: Values, weight: Values) -> Values:
    return value * weight


@get_residual_df.register(GlmFit)
def _get_residual_df(fit: GlmFit, added_column_count: int) -> int:
    return KNOWN_SCALE


@compute_joint_statistic.register(GlmFit)
def _compute_joint_statistic(
    fit: GlmFit, quadratic_form: float, dispersion: float, df: int
) -> float:
    """Return Wald's χ², which is `quadratic_form` itself because the dispersion is 1."""
    return quadratic_form


@compute_deviance.register(GlmFit)
def _compute_deviance(fit: GlmFit) -> float:
    """Return the current deviance, less the decrease that further iterations would achieve."""
    return float(compute_current_deviance(fit) - fit.irls_state.newton_decrement_squared[0])
