"""Maximum likelihood by Newton's method (IRLS), starting from the model's current estimates.

Under quasi-complete separation, only some rows are fitted exactly in the limit, as when the
response is 0 throughout one level of a factor. The likelihood still has a finite limit, and the fit
stops there: those rows have negligible weight, and only the estimates that separate them diverge.
"""

import math

import numpy as np

from stepaway.engine.families.glm import hooks
from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.fitting.codes import (
    COLLINEARITY_TOLERANCE,
    NO_CONVERGENCE,
    RUNNING,
    SEPARATION,
)
from stepaway.engine.fitting.factor import factorise_gram, solve_with_factor
from stepaway.engine.fitting.likelihood import (
    compute_total_loss,
    convert_loss_to_deviance,
    fill_derivatives,
    fit_null_intercept,
)
from stepaway.engine.fitting.response import add_offset
from stepaway.engine.numerics.kernel import Floats, Ints, kernel, primitive
from stepaway.engine.numerics.linalg import (
    add_product,
    add_weighted_rows,
    assign_values,
    dot,
    fill_cross_products,
    find_max_abs,
    matvec,
    multiply_values,
    subtract_values,
    sum_values,
)

_MAX_ITERATIONS = 200
CONVERGENCE_TOLERANCE = 1e-8  # on the largest change in any row's η
MAX_SAFE_ETA_CHANGE = 1.7  # a Newton step that changes no η by more than this cannot overshoot
_MAX_ETA_CHANGE = 30.0  # a step may change η by this much, or by the largest |η| if that is more
_SINGULARITY_TOLERANCE = 1e-3 * COLLINEARITY_TOLERANCE


@kernel
def reset_estimates(fit: GlmFit) -> None:
    """Set the estimates to the null model's, and refactorise under equal weights.

    Collinearity is then assessed under those weights, until the next fit.
    """
    model = fit.model
    row_count = fit.sample.row_count[0]
    model.intercept[0] = fit_null_intercept(fit.likelihood, fit.sample.response, row_count)
    assign_values(model.coefficients[: model.column_count[0]], 0.0)
    assign_values(fit.irls_state.weight[:row_count], 0.25)
    fit.irls_state.is_quasi_separated[0] = False
    refactorise_information(fit)


@kernel
def maximise_likelihood(fit: GlmFit, tolerance: float, target_deviance: float) -> int:
    """Update the estimates until a Newton step would change no η by `tolerance` or more.

    Return RUNNING on success, or else SEPARATION or NO_CONVERGENCE. If `tolerance` is above
    `CONVERGENCE_TOLERANCE`, the final factor may be that of earlier weights.

    Stop early, with RUNNING, once the deviance provably cannot decrease to `target_deviance`. An
    infinite `target_deviance` disables that check.
    """
    if fit.irls_state.is_quasi_separated[0]:
        # Further iterations from these estimates would drive the separated rows' weights to 0.
        if _run_newton_iterations(fit, tolerance, 1, math.inf) == RUNNING:
            return RUNNING
        reset_estimates(fit)
    return _run_newton_iterations(fit, tolerance, _MAX_ITERATIONS, target_deviance)


@kernel
def _run_newton_iterations(
    fit: GlmFit, tolerance: float, max_iterations: int, target_deviance: float
) -> int:
    """Run `maximise_likelihood` from the current estimates, for at most `max_iterations` steps."""
    model = fit.model
    state = fit.irls_state
    model_size = model.column_count[0]
    row_count = fit.sample.row_count[0]
    eta = state.eta[:row_count]
    residual = state.residual[:row_count]
    y = fit.sample.response.y[:row_count]
    coefficients = model.coefficients[:model_size]
    eta_change = fit.eta_change[:row_count]
    assign_values(eta, model.intercept[0] + dot(coefficients, state.weighted_means))
    add_weighted_rows(eta, 1.0, coefficients, fit.centred_design)
    add_offset(eta, fit.sample.response)
    update_irls_state(fit)

    # The factor of earlier weights is reused while each step is shorter than the previous one by
    # `contraction_ratio`. A larger model accepts slower convergence, as a new factor costs more.
    contraction_ratio = 0.25 if model_size > 24 else 0.03
    refactorisation_threshold = 0.5
    state.newton_decrement_squared[0] = 0.0
    for _ in range(max_iterations):
        if hooks.is_completely_separated(fit.likelihood, residual):
            # The deviance decreases to 0 in the limit.
            state.newton_decrement_squared[0] = compute_current_deviance(fit)
            return SEPARATION
        intercept_step, max_abs_eta_change = compute_newton_step(fit, fit.coefficient_step[:0])
        if (
            not max_abs_eta_change < refactorisation_threshold
            or max_abs_eta_change < tolerance <= CONVERGENCE_TOLERANCE
        ):
            if not refactorise_information(fit):
                return SEPARATION
            intercept_step, max_abs_eta_change = compute_newton_step(fit, fit.coefficient_step[:0])
            if target_deviance < math.inf:
                max_decrease = hooks.bound_deviance_decrease(
                    fit.likelihood, eta_change, residual, y
                )
                if (
                    max_decrease < math.inf
                    and compute_current_deviance(fit) - max_decrease > target_deviance
                ):
                    return RUNNING
        # A long step that barely decreases the deviance moves only separated rows.
        is_quasi_separated = max_abs_eta_change > 0.5 and dot(
            residual, eta_change
        ) < compute_deviance_tolerance(row_count)
        if max_abs_eta_change < tolerance or is_quasi_separated:
            state.newton_decrement_squared[0] = dot(residual, eta_change)
            state.is_quasi_separated[0] = is_quasi_separated
            return RUNNING
        step_size = 1.0
        refactorisation_threshold = min(contraction_ratio * max_abs_eta_change, 0.5)
        if max_abs_eta_change > _MAX_ETA_CHANGE:
            step_size = min(1.0, max(_MAX_ETA_CHANGE, find_max_abs(eta)) / max_abs_eta_change)
        apply_newton_step(fit, intercept_step, step_size)
        # Halve a long step while it overshoots the maximum along its direction.
        while (
            step_size * max_abs_eta_change > MAX_SAFE_ETA_CHANGE and dot(residual, eta_change) < 0
        ):
            step_size /= 2
            apply_newton_step(fit, intercept_step, -step_size)
    return NO_CONVERGENCE


@kernel
def compute_deviance_tolerance(row_count: int) -> float:
    """Return the decrease in deviance below which a quasi-separated fit stops.

    It is too small to affect a test, yet the separated rows' weights still exceed rounding error.
    """
    return max(1e-8, 1e-11 * row_count)


@kernel
def compute_newton_step(fit: GlmFit, penalty_gradient: Floats) -> tuple[float, float]:
    """Fill `fit.coefficient_step` with a Newton step, and `fit.eta_change` with its change in η.

    `penalty_gradient` is (slots,), or empty for an unpenalised fit. Return the step of the
    intercept at the columns' weighted means, and the largest absolute change in η.
    """
    model_size = fit.model.column_count[0]
    row_count = fit.sample.row_count[0]
    step = fit.coefficient_step[:model_size]
    eta_change = fit.eta_change[:row_count]
    residual = fit.irls_state.residual[:row_count]
    matvec(step, fit.centred_design, residual)
    if len(penalty_gradient):
        add_product(step, -1.0, penalty_gradient)
    solve_with_factor(step, fit.model.inverse_factor, step, fit.model.scratch)
    intercept_step = sum_values(residual) / sum_values(fit.irls_state.weight[:row_count])
    assign_values(eta_change, intercept_step)
    add_weighted_rows(eta_change, 1.0, step, fit.centred_design)
    return intercept_step, find_max_abs(eta_change)


@kernel
def apply_newton_step(fit: GlmFit, intercept_step: float, step_size: float) -> None:
    """Add `step_size` times the latest Newton step to the estimates, and update `fit.irls_state`.

    `intercept_step` is the first result of `compute_newton_step`.
    """
    model = fit.model
    state = fit.irls_state
    step = fit.coefficient_step[: model.column_count[0]]
    add_product(model.coefficients[: len(step)], step_size, step)
    model.intercept[0] += step_size * (intercept_step - dot(step, state.weighted_means))
    add_product(state.eta[: fit.sample.row_count[0]], step_size, fit.eta_change)
    update_irls_state(fit)


@kernel
def update_irls_state(fit: GlmFit) -> None:
    """Compute each row's residual and weight from its linear predictor."""
    state = fit.irls_state
    row_count = fit.sample.row_count[0]
    fill_derivatives(
        fit.likelihood,
        state.eta,
        fit.sample.response,
        state.residual[:row_count],
        state.weight[:row_count],
    )


@kernel
def compute_current_deviance(fit: GlmFit) -> float:
    """Return the deviance at the current estimates, whether or not they have converged."""
    row_count = fit.sample.row_count[0]
    loss = compute_total_loss(fit.likelihood, fit.irls_state.eta[:row_count], fit.sample.response)
    return convert_loss_to_deviance(fit.likelihood, loss, row_count)


@kernel
def refactorise_information(fit: GlmFit) -> bool:
    """Recentre the model's columns and factorise the information XᵀWX under the current weights.

    Return False if it is numerically singular: the columns are collinear on the rows whose weight
    is not negligible.
    """
    model = fit.model
    state = fit.irls_state
    model_size = model.column_count[0]
    row_count = fit.sample.row_count[0]
    weight = state.factored_weight[:row_count]
    assign_values(weight, state.weight)
    centre_columns(
        fit.centred_design,
        fit.weighted_design,
        state.weighted_means,
        fit.sample.x,
        model.column_indices[:model_size],
        weight,
    )
    fill_cross_products(fit.gram, fit.weighted_design, fit.centred_design, model_size, row_count)
    factorise_gram(model.inverse_factor, fit.gram, model.scratch[:model_size])
    weight_sum = sum_values(weight)
    for slot in range(model_size):
        total_squared_norm = fit.gram[slot, slot] + weight_sum * state.weighted_means[slot] ** 2
        variance_inflation = total_squared_norm * model.inverse_factor[slot, slot] ** 2
        if not 0 < variance_inflation < 1 / _SINGULARITY_TOLERANCE:
            return False
    return True


def _centre_columns(
    centred_design: Floats,
    weighted_design: Floats,
    means: Floats,
    x: Floats,
    column_indices: Ints,
    weight: Floats,
) -> None:
    weight_sum = sum_values(weight)
    for slot in range(len(column_indices)):
        means[slot] = dot(weight, x[column_indices[slot]]) / weight_sum
        subtract_values(centred_design[slot, : len(weight)], x[column_indices[slot]], means[slot])
        multiply_values(weighted_design[slot, : len(weight)], weight, centred_design[slot])


@primitive(_centre_columns)
def centre_columns(
    centred_design: Floats,
    weighted_design: Floats,
    means: Floats,
    x: Floats,
    column_indices: Ints,
    weight: Floats,
) -> None:
    """Centre `x[column_indices]` on their weighted means, over the first len(`weight`) rows.

    Fill `means` with those means, `centred_design` with the centred columns, and `weighted_design`
    with the centred columns times `weight`. Each matrix is (columns, rows).
    """
    column_count = len(column_indices)
    row_count = len(weight)
    selected_columns = x[column_indices, :row_count]
    centred_columns = centred_design[:column_count, :row_count]
    means[:column_count] = selected_columns @ weight / weight.sum()
    np.subtract(selected_columns, means[:column_count, None], out=centred_columns)
    np.multiply(centred_columns, weight, out=weighted_design[:column_count, :row_count])
