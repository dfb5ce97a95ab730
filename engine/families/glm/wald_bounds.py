"""Find the column with the smallest Wald statistic, without a new factor or an exact fit.

In backward elimination, a new factor costs rows × (model size)² operations at every removal. These
bounds avoid it:

- Approximate estimates lie within a distance d of the exact ones, in the metric of the information.
  So each z is correct to within d, and each row's η to within d / √weight.
- A contrast is a vector over the rows whose product with one column is 1, and with the intercept
  and the others 0. That column's variance is at most Σ contrast² / weight (Gauss–Markov). It stays
  a contrast as other columns are removed, so it is recomputed only when its bound is inconclusive.
- The variance is at least vⱼ² / vᵀHv, for the information H and any v (Cauchy–Schwarz).

An outdated factor gives contrasts and a v that are nearly optimal. A new factor and an exact fit
are needed only for the last step, and where the bounds overlap, as in a near tie. For each other
step the path records an upper bound on the statistic, so a traced search does not use this module.
"""

import math

import numpy as np

from stepaway.engine.families.glm.irls import maximise_likelihood, reset_estimates
from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.fitting.codes import NO_TERM, RUNNING
from stepaway.engine.fitting.model import find_removal_by_bounds
from stepaway.engine.fitting.removal_tests import fill_covariances
from stepaway.engine.numerics.kernel import Floats, Values, elementwise, in_place, kernel
from stepaway.engine.numerics.linalg import (
    add_weighted_rows,
    assign_values,
    compute_weighted_dot,
    find_first_at_least,
    find_max,
    gather_values,
    scale_values,
    sum_values,
    sum_weighted_squares,
    where,
)

_MIN_COLUMN_COUNT = 30  # for a smaller model, a new factor costs less than the bounds
_APPROXIMATE_FIT_TOLERANCE = 3e-5  # in η
_BOUND_MARGIN = 1e-5  # in z; far above the rounding error of a bound


@find_removal_by_bounds.register(GlmFit)
def _find_removal_by_bounds(fit: GlmFit, forced_mask: Floats) -> tuple[int, float]:
    model = fit.model
    terms = fit.sample.terms
    bounds_apply = not (
        len(terms.multicolumn_terms)
        or len(terms.parent_pairs)
        or model.aliased_count[0]
        or fit.irls_state.is_quasi_separated[0]
    )
    if model.column_count[0] < _MIN_COLUMN_COUNT or not bounds_apply:
        return NO_TERM, 0.0
    if maximise_likelihood(fit, _APPROXIMATE_FIT_TOLERANCE, math.inf) != RUNNING:
        reset_estimates(fit)
        return NO_TERM, 0.0
    distance = _bound_distance_to_mle(fit)
    if distance < math.inf:
        return _find_min_wald_term(fit, forced_mask, distance)
    return NO_TERM, 0.0


@kernel
def _bound_distance_to_mle(fit: GlmFit) -> float:
    """Return an upper bound on how far the current estimates lie from the exact ones.

    The metric is that of the information. It is infinite if the Newton decrement is too large.
    """
    state = fit.irls_state
    row_count = fit.sample.row_count[0]
    weight = state.weight[:row_count]
    factored_weight = state.factored_weight[:row_count]
    workspace = fit.row_scratch[:row_count]
    intercept_part = sum_values(state.residual[:row_count]) ** 2 / sum_values(factored_weight)
    # The squared decrement under the factor's weights, and then a bound under the current ones.
    factored_decrement_squared = abs(state.newton_decrement_squared[0]) + intercept_part
    _divide_values(workspace, factored_weight, weight)
    decrement = math.sqrt(factored_decrement_squared * find_max(workspace))
    _fill_max_inverse_weights(workspace, weight, 0.0)
    max_row_norm = math.sqrt(find_max(workspace))  # bounds a row's change in η per unit of d
    if decrement * max_row_norm < 0.4:
        return -math.log1p(-decrement * max_row_norm) / max_row_norm
    return math.inf


@kernel
def _find_min_wald_term(fit: GlmFit, forced_mask: Floats, distance: float) -> tuple[int, float]:
    """Return the unforced term with the smallest Wald statistic, and an upper bound on that z².

    `distance` bounds how far the approximate estimates lie from the exact ones, in the metric of
    the information. The term is `NO_TERM` if its bounds overlap another's.
    """
    model = fit.model
    contrasts = fit.contrasts
    model_size = model.column_count[0]
    row_count = fit.sample.row_count[0]
    max_inverse_weights = fit.row_scratch[:row_count]
    max_weights = fit.eta_change[:row_count]
    _fill_max_inverse_weights(max_inverse_weights, fit.irls_state.weight, distance)
    _fill_max_weights(max_weights, fit.irls_state.weight, distance)
    variance_bounds = contrasts.variance_bounds[:model_size]
    negated_z_bounds = contrasts.negated_z_bounds[:model_size]
    if not contrasts.is_valid[0]:
        for slot in range(model_size):
            _recompute_contrast(fit, slot, max_weights)
        contrasts.is_valid[0] = True
    sum_weighted_squares(variance_bounds, contrasts.vectors, max_inverse_weights)
    gather_values(negated_z_bounds, forced_mask, model.column_indices[:model_size])
    _replace_by_negated_z_bounds(negated_z_bounds, model.coefficients, variance_bounds, distance)

    # Recompute contrasts in increasing order of their lower bound on |z|, until each remaining
    # lower bound is at least the smallest upper bound.
    weakest_term = NO_TERM
    weakest_max_z = math.inf
    weakest_min_z = math.inf
    others_min_z = math.inf
    while -find_max(negated_z_bounds) < weakest_max_z:
        slot = find_first_at_least(negated_z_bounds, find_max(negated_z_bounds))
        min_variance = _recompute_contrast(fit, slot, max_weights)
        contrast = contrasts.vectors[slot]
        max_variance = compute_weighted_dot(max_inverse_weights, contrast, contrast)
        abs_estimate = abs(model.coefficients[slot])
        negated_z_bounds[slot] = -math.inf
        min_z = _compute_z_lower_bound(abs_estimate, max_variance, distance)
        max_z = (abs_estimate + distance * math.sqrt(max_variance)) / math.sqrt(min_variance)
        max_z += _BOUND_MARGIN * (1 + max_z)
        if max_z < weakest_max_z:
            weakest_term = model.column_indices[slot]
            weakest_max_z = max_z
            weakest_min_z, min_z = min_z, weakest_min_z  # the previous weakest joins the others
        others_min_z = min(others_min_z, min_z)
    term = weakest_term if weakest_max_z < others_min_z else NO_TERM
    return term, weakest_max_z**2


@kernel
def _recompute_contrast(fit: GlmFit, slot: int, max_weights: Floats) -> float:
    """Compute the contrast of `slot` from the factor, and return a lower bound on its variance.

    `max_weights`, (rows,), holds upper bounds on the weights at the exact estimates.
    """
    contrast = fit.contrasts.vectors[slot, : len(max_weights)]
    covariances = fit.model.scratch[: fit.model.column_count[0]]
    fill_covariances(covariances, fit.model, slot)
    assign_values(contrast, 0.0)
    add_weighted_rows(contrast, 1.0, covariances, fit.centred_design)
    min_variance = covariances[slot] ** 2 / compute_weighted_dot(max_weights, contrast, contrast)
    scale_values(contrast, fit.irls_state.factored_weight)
    return float(min_variance)


@kernel
def _compute_z_lower_bound(estimate: Values, max_variance: Values, distance: float) -> Values:
    """Return a lower bound on the exact |z|, from an approximate `estimate`."""
    return np.abs(estimate) / np.sqrt(max_variance) - distance


@in_place
def _replace_by_negated_z_bounds(
    is_forced: Values, estimate: Values, max_variance: Values, distance: float
) -> Values:
    """Return minus the lower bound on |z|, or −∞ for a forced term."""
    return where(
        is_forced > 0, -math.inf, -_compute_z_lower_bound(estimate, max_variance, distance)
    )


# These two bound 1 / weight and the weight at the exact estimates. They hold because log(weight)
# changes no faster than η, and 1 − t ≤ exp(−t).
@elementwise
def _fill_max_inverse_weights(weight: Values, distance: float) -> Values:
    return 1 / (weight - distance * np.sqrt(weight))


@elementwise
def _fill_max_weights(weight: Values, distance: float) -> Values:
    return weight / (1 - distance / np.sqrt(weight))


@elementwise
def _divide_values(numerator: Values, denominator: Values) -> Values:
    return numerator / denominator
