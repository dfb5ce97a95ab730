"""Fit any family under a quadratic penalty, for ridge, Bayes and recursive feature elimination.

All three use conjugate gradients, which need no factorisation and so suit any shape and family.
Once the iterations have cost as much as factorising the Hessian would, that factor is built and
used as the preconditioner.
"""

from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.likelihood import fill_derivatives
from stepaway.engine.fitting.model import NO_SLOT, Fit
from stepaway.engine.fitting.response import add_offset
from stepaway.engine.numerics.kernel import (
    Floats,
    Ints,
    Values,
    elementwise,
    in_place,
    kernel,
    poll_cancellation,
)
from stepaway.engine.numerics.linalg import (
    add_product,
    add_weighted_rows,
    allocate_aligned_zeros,
    assign_values,
    compute_weighted_dot,
    dot,
    find_max_abs,
    matvec,
    sum_values,
)
from stepaway.engine.tuning.preconditioner import (
    NOT_BUILT,
    HessianPreconditioner,
    allocate_preconditioner,
    apply_preconditioner,
    build_preconditioner,
    downdate_preconditioner,
)

_MAX_ITERATIONS = 2000
_MAX_SAFE_ETA_CHANGE = 1.5  # per step in any row's linear predictor, if the loss is not quadratic


class PenalisedFit(NamedTuple):
    """The state of minimising deviance / 2 + Σ penalty × (coefficient − prior mean)² / 2."""

    column_count: Ints  # (1,) slots in use
    column_indices: Ints  # (slots,)
    design: Floats  # (slots, rows)
    coefficients: Floats  # (slots,) of the scaled columns
    penalties: Floats  # (slots,)
    prior_means: Floats  # (slots,)
    gradient: Floats  # (slots,) of minus the objective
    direction: Floats  # (slots,) of the line search
    preconditioned_gradient: Floats  # (slots,) an approximate inverse Hessian times `gradient`
    intercept: Floats  # (1,) unpenalised
    predictions: Floats  # (rows,) the linear predictor η, including any offset
    residual: Floats  # (rows,)
    weight: Floats  # (rows,)
    eta_change: Floats  # (rows,) per unit step along `direction`
    initial_deviance: Floats  # (1,) approximate, of the starting model; it scales the tolerance
    excess_iteration_count: Ints  # (1,) iterations that a rebuilt preconditioner would have saved
    has_quadratic_loss: bool
    preconditioner: HessianPreconditioner


def allocate_penalised_fit(
    column_count: int, row_count: int, has_quadratic_loss: bool
) -> PenalisedFit:
    """Return a zeroed state for a design of up to `column_count` columns and `row_count` rows."""
    coefficients, penalties, prior_means, gradient, direction, preconditioned_gradient = np.zeros(
        (6, column_count)
    )
    predictions, residual, weight, eta_change = allocate_aligned_zeros(4, row_count)
    return PenalisedFit(
        column_count=np.zeros(1, np.int64),
        column_indices=np.zeros(column_count, np.int64),
        design=allocate_aligned_zeros(column_count, row_count),
        coefficients=coefficients,
        penalties=penalties,
        prior_means=prior_means,
        gradient=gradient,
        direction=direction,
        preconditioned_gradient=preconditioned_gradient,
        intercept=np.zeros(1),
        predictions=predictions,
        residual=residual,
        weight=weight,
        eta_change=eta_change,
        initial_deviance=np.zeros(1),
        excess_iteration_count=np.zeros(1, np.int64),
        has_quadratic_loss=has_quadratic_loss,
        preconditioner=allocate_preconditioner(column_count, row_count),
    )


@kernel
def initialize_penalised_fit(
    penalised_fit: PenalisedFit, fit: Fit, free_mask: Floats, forced_column_mask: Floats
) -> None:
    """Load the columns in `free_mask` and `forced_column_mask`, with all penalties set to 0.

    `fit` must hold the estimated model of the forced terms, which gives the starting values. Free
    columns start at 0, and aliased forced columns are omitted.
    """
    sample = fit.sample
    model = fit.model
    row_count = sample.row_count[0]
    predictions = penalised_fit.predictions[:row_count]
    assign_values(predictions, model.intercept[0])
    add_offset(predictions, sample.response)
    slot = 0
    for column in range(len(free_mask)):
        model_slot = model.slot_by_column[column]
        if free_mask[column] or (forced_column_mask[column] and model_slot != NO_SLOT):
            assign_values(penalised_fit.design[slot, :row_count], sample.x[column])
            penalised_fit.column_indices[slot] = column
            penalised_fit.coefficients[slot] = 0.0
            penalised_fit.penalties[slot] = 0.0
            penalised_fit.prior_means[slot] = 0.0
            if not free_mask[column]:
                coefficient = model.coefficients[model_slot]
                penalised_fit.coefficients[slot] = coefficient
                add_product(predictions, coefficient, penalised_fit.design[slot])
            slot += 1
    penalised_fit.column_count[0] = slot
    penalised_fit.intercept[0] = model.intercept[0]
    penalised_fit.preconditioner.state[0] = NOT_BUILT
    penalised_fit.excess_iteration_count[0] = 0
    residual = penalised_fit.residual[:row_count]
    weight = penalised_fit.weight[:row_count]
    fill_derivatives(fit.likelihood, predictions, sample.response, residual, weight)
    penalised_fit.initial_deviance[0] = dot(residual, residual) * row_count / sum_values(weight)


@kernel
def minimise_penalised_loss(penalised_fit: PenalisedFit, fit: Fit, tolerance: float) -> None:
    """Minimise the objective from the current estimates, by preconditioned conjugate gradients.

    It uses the Polak–Ribière update, and one Newton step along each direction. It stops when the
    squared Newton decrement, as the preconditioner estimates it, is at most `tolerance` ×
    `initial_deviance`; or silently after _MAX_ITERATIONS. `fit` gives the likelihood and response.
    """
    column_count = penalised_fit.column_count[0]
    row_count = fit.sample.row_count[0]
    preconditioner = penalised_fit.preconditioner
    design = penalised_fit.design
    coefficients = penalised_fit.coefficients[:column_count]
    penalties = penalised_fit.penalties[:column_count]
    gradient = penalised_fit.gradient[:column_count]
    direction = penalised_fit.direction[:column_count]
    preconditioned = penalised_fit.preconditioned_gradient[:column_count]
    residual = penalised_fit.residual[:row_count]
    weight = penalised_fit.weight[:row_count]
    eta_change = penalised_fit.eta_change[:row_count]
    min_dimension = min(column_count, row_count)
    max_dimension = max(column_count, row_count)
    # The approximate cost of building the preconditioner, in iterations.
    rebuild_cost = 4 + min_dimension // 10 + min_dimension * min_dimension // (4 * max_dimension)
    previous_decrement = 0.0  # 0 restarts the sequence of conjugate directions
    intercept_direction = 0.0
    intercept_preconditioned = 0.0
    if preconditioner.state[0] == NOT_BUILT:
        penalised_fit.excess_iteration_count[0] = 0
    for iteration in range(_MAX_ITERATIONS):
        poll_cancellation()
        if iteration > 2:
            penalised_fit.excess_iteration_count[0] += 1
        if penalised_fit.excess_iteration_count[0] > rebuild_cost:
            rebuild_preconditioner(penalised_fit, row_count)
            previous_decrement = 0.0

        matvec(gradient, design, residual)
        _subtract_penalty_gradient(gradient, penalties, coefficients, penalised_fit.prior_means)
        intercept_gradient = sum_values(residual)
        total_weight = sum_values(weight)
        cross_product = 0.0  # of this gradient and the previous preconditioned one
        if previous_decrement:
            cross_product = (
                dot(gradient, preconditioned) + intercept_gradient * intercept_preconditioned
            )
        if preconditioner.state[0] == NOT_BUILT:
            _precondition_by_diagonal(preconditioned, gradient, penalties, total_weight / row_count)
        else:
            apply_preconditioner(preconditioner, design, row_count, gradient, preconditioned)
        intercept_preconditioned = intercept_gradient / total_weight
        decrement = dot(gradient, preconditioned) + intercept_gradient * intercept_preconditioned
        if decrement <= tolerance * penalised_fit.initial_deviance[0]:
            return

        momentum = 0.0
        if previous_decrement:
            momentum = max((decrement - cross_product) / previous_decrement, 0.0)
        _update_search_direction(direction, momentum, preconditioned)
        intercept_direction = intercept_preconditioned + momentum * intercept_direction
        previous_decrement = decrement

        assign_values(eta_change, intercept_direction)
        add_weighted_rows(eta_change, 1.0, direction, design)
        loss_curvature = compute_weighted_dot(weight, eta_change, eta_change)
        curvature = loss_curvature + compute_weighted_dot(penalties, direction, direction)
        slope = dot(gradient, direction) + intercept_gradient * intercept_direction
        step_size = slope / curvature
        if not penalised_fit.has_quadratic_loss:
            step_size /= max(abs(step_size) * find_max_abs(eta_change) / _MAX_SAFE_ETA_CHANGE, 1.0)
        add_product(coefficients, step_size, direction)
        penalised_fit.intercept[0] += step_size * intercept_direction
        _update_predictions(penalised_fit, fit, step_size, eta_change)


@kernel
def rebuild_preconditioner(penalised_fit: PenalisedFit, row_count: int) -> None:
    """Factorise the Hessian at the current weights and penalties, on `row_count` rows."""
    weight = penalised_fit.weight[:row_count]
    penalties = penalised_fit.penalties[: penalised_fit.column_count[0]]
    build_preconditioner(penalised_fit.preconditioner, penalised_fit.design, weight, penalties)
    penalised_fit.excess_iteration_count[0] = 0


@kernel
def drop_penalised_slot(penalised_fit: PenalisedFit, fit: Fit, slot: int) -> None:
    """Remove the column in `slot`, and move the last slot's column there, without refitting.

    `prior_means` is not moved, so it must be the same in both slots.
    """
    row_count = fit.sample.row_count[0]
    column_count = penalised_fit.column_count[0]
    last_slot = column_count - 1
    design = penalised_fit.design
    _update_predictions(penalised_fit, fit, -penalised_fit.coefficients[slot], design[slot])
    downdate_preconditioner(penalised_fit.preconditioner, design, row_count, slot, column_count)
    assign_values(design[slot, :row_count], design[last_slot])
    penalised_fit.column_indices[slot] = penalised_fit.column_indices[last_slot]
    penalised_fit.coefficients[slot] = penalised_fit.coefficients[last_slot]
    penalised_fit.penalties[slot] = penalised_fit.penalties[last_slot]
    penalised_fit.column_count[0] = last_slot


@kernel
def _update_predictions(
    penalised_fit: PenalisedFit, fit: Fit, step_size: float, eta_change: Floats
) -> None:
    """Add `step_size` × `eta_change` to the predictions, and update the residuals and weights."""
    row_count = fit.sample.row_count[0]
    predictions = penalised_fit.predictions[:row_count]
    residual = penalised_fit.residual[:row_count]
    weight = penalised_fit.weight[:row_count]
    add_product(predictions, step_size, eta_change)
    fill_derivatives(fit.likelihood, predictions, fit.sample.response, residual, weight)


@in_place
def _subtract_penalty_gradient(
    gradient: Values, penalty: Values, coefficient: Values, prior_mean: Values
) -> Values:
    return gradient - penalty * (coefficient - prior_mean)


@elementwise
def _precondition_by_diagonal(gradient: Values, penalty: Values, mean_weight: float) -> Values:
    return gradient / (mean_weight + penalty)


@in_place
def _update_search_direction(
    direction: Values, momentum: float, preconditioned_gradient: Values
) -> Values:
    return momentum * direction + preconditioned_gradient
