"""Trial fits: fit the model with one term added or removed, and then restore it.

The model is restored from a copy, and not by reversing the change. Under the factor of the trial's
weights, the next candidate could wrongly appear collinear.
"""

from stepaway.engine.families.glm.irls import centre_columns, maximise_likelihood
from stepaway.engine.families.glm.state import GlmFit, IrlsState
from stepaway.engine.fitting.model import (
    Model,
    add_term,
    compute_deviance,
    drop_term,
    restore_fit,
    save_fit,
)
from stepaway.engine.numerics.blocks import gather_rows
from stepaway.engine.numerics.kernel import Ints, kernel, poll_cancellation
from stepaway.engine.numerics.linalg import assign_values

_TRIAL_FIT_TOLERANCE = 1e-4  # in η; the error in the deviance is below its square


@kernel
def run_trial_fit(fit: GlmFit, term: int, current_deviance: float, threshold: float) -> None:
    """Store the likelihood-ratio statistic G of `term` in `fit.lr_bounds`, unless it is known.

    The trial removes `term` if it is in the model, and otherwise adds it. If that decreases the
    deviance from `current_deviance` by no more than `threshold`, only the implied bound on G is
    stored. A removal's decrease is negative.
    """
    bounds = fit.lr_bounds
    if bounds.lower_bound[term] == bounds.upper_bound[term]:
        return
    poll_cancellation()
    is_removal = fit.model.included_mask[term] > 0
    save_fit(fit)
    if is_removal:
        drop_term(fit, term)
    else:
        add_term(fit, term)
    maximise_likelihood(fit, _TRIAL_FIT_TOLERANCE, current_deviance - threshold)
    deviance_decrease = current_deviance - compute_deviance(fit)
    if deviance_decrease > threshold:
        statistic = max(-deviance_decrease if is_removal else deviance_decrease, 0.0)
        bounds.lower_bound[term] = statistic
        bounds.upper_bound[term] = statistic
    elif is_removal:
        bounds.lower_bound[term] = -threshold
    else:
        bounds.upper_bound[term] = threshold
    restore_fit(fit)


@save_fit.register(GlmFit)
def _save_fit(fit: GlmFit) -> None:
    fit.contrasts.is_valid[0] = False
    slot_indices = fit.slot_indices[: fit.model.column_count[0]]
    _copy_fit_state(fit.saved_model, fit.saved_irls_state, fit.model, fit.irls_state, slot_indices)


@restore_fit.register(GlmFit)
def _restore_fit(fit: GlmFit) -> None:
    """Copy the saved state back, and recompute the centred columns, which are not saved."""
    model = fit.model
    state = fit.irls_state
    slot_indices = fit.slot_indices[: fit.saved_model.column_count[0]]
    _copy_fit_state(model, state, fit.saved_model, fit.saved_irls_state, slot_indices)
    weight = state.factored_weight[: fit.sample.row_count[0]]
    centre_columns(
        fit.centred_design,
        fit.weighted_design,
        state.weighted_means,
        fit.sample.x,
        model.column_indices[: len(slot_indices)],
        weight,
    )


@kernel
def _copy_fit_state(
    model: Model, state: IrlsState, source_model: Model, source_state: IrlsState, slot_indices: Ints
) -> None:
    """Copy `source_model` to `model` and `source_state` to `state`.

    `slot_indices` is 0, 1, …, with one element for each column of `source_model`.
    """
    model_size = len(slot_indices)
    model.column_count[0] = model_size
    model.aliased_count[0] = source_model.aliased_count[0]
    model.intercept[0] = source_model.intercept[0]
    assign_values(model.column_indices[:model_size], source_model.column_indices)
    assign_values(model.slot_by_column, source_model.slot_by_column)
    assign_values(model.included_mask, source_model.included_mask)
    assign_values(model.coefficients[:model_size], source_model.coefficients)
    gather_rows(model.inverse_factor, source_model.inverse_factor, slot_indices, model_size)
    assign_values(state.eta, source_state.eta)
    assign_values(state.residual, source_state.residual)
    assign_values(state.weight, source_state.weight)
    assign_values(state.factored_weight, source_state.factored_weight)
    state.newton_decrement_squared[0] = source_state.newton_decrement_squared[0]
    state.is_quasi_separated[0] = source_state.is_quasi_separated[0]
