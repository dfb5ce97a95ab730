"""The binomial likelihood with a logit link, for a response of 0 or 1."""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.families.glm import hooks
from stepaway.engine.fitting.likelihood import (
    compute_link,
    compute_mean,
    compute_row_loss,
    compute_variance,
    fill_derivatives,
    fit_null_intercept,
)
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.exponential import exp
from stepaway.engine.numerics.kernel import Floats, Values, elementwise, in_place, kernel, summed
from stepaway.engine.numerics.linalg import sum_values


class Binomial(NamedTuple):
    """The record on which generic functions dispatch to the formulas of logistic regression."""


@kernel
def expit(log_odds: Values) -> Values:
    """Return the probability 1 / (1 + exp(−`log_odds`)), without overflow."""
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700.0)))


@kernel
def logit(probability: float) -> float:
    """Return the log odds, log(p / (1 − p))."""
    return math.log(probability / (1 - probability))


@compute_mean.register(Binomial)
def _compute_mean(likelihood: Binomial, eta: Values) -> Values:
    return expit(eta)


@compute_link.register(Binomial)
def _compute_link(likelihood: Binomial, mean: float) -> float:
    return logit(mean)


@compute_variance.register(Binomial)
def _compute_variance(likelihood: Binomial, mean: Values) -> Values:
    return mean * (1 - mean)


@compute_row_loss.register(Binomial)
def _compute_row_loss(likelihood: Binomial, eta: Values, y: Values) -> Values:
    """Return the log loss, log(1 + odds against the observed outcome), without overflow."""
    log_odds_against = (1 - 2 * y) * eta
    return np.maximum(log_odds_against, 0.0) + np.log1p(np.exp(-np.abs(log_odds_against)))


@fit_null_intercept.register(Binomial)
def _fit_null_intercept(likelihood: Binomial, response: Response, row_count: int) -> float:
    """Return log(events / non-events), with a count of 0 replaced by 0.5 so that it is finite."""
    event_count = sum_values(response.y[:row_count])
    return math.log(max(event_count, 0.5) / max(row_count - event_count, 0.5))


@hooks.compute_null_deviance.register(Binomial)
def _compute_null_deviance(likelihood: Binomial, response: Response, row_count: int) -> float:
    rate = sum_values(response.y[:row_count]) / row_count
    return -2 * row_count * (rate * math.log(rate) + (1 - rate) * math.log1p(-rate))


@fill_derivatives.register(Binomial)
def _fill_derivatives(
    likelihood: Binomial, eta: Floats, response: Response, residual: Floats, weight: Floats
) -> None:
    """Compute both from the observed outcome's odds, since y − μ cancels near separation."""
    _fill_outcome_odds(weight, eta, response.y)
    _fill_residuals(residual, weight, response.y)
    _convert_odds_to_weight(weight, residual)


@elementwise
def _fill_outcome_odds(log_odds: Values, y: Values) -> Values:
    """Return the odds of the observed outcome `y`, clipped to avoid overflow and underflow."""
    return exp(np.maximum(np.minimum((2 * y - 1) * log_odds, 200.0), -700.0))


@elementwise
def _fill_residuals(odds: Values, y: Values) -> Values:
    return (2 * y - 1) / (1 + odds)


@in_place
def _convert_odds_to_weight(odds: Values, residual: Values) -> Values:
    """Return μ (1 − μ), which equals `odds` × `residual`²."""
    return odds * residual * residual


@hooks.is_completely_separated.register(Binomial)
def _is_completely_separated(likelihood: Binomial, residual: Floats) -> bool:
    return _count_misclassified(residual) == 0


@summed
def _count_misclassified(residual: Values) -> Values:
    """Count the rows whose observed outcome has a fitted probability below 0.501."""
    return np.abs(residual) > 0.499


@hooks.has_finite_slope.register(Binomial)
def _has_finite_slope(likelihood: Binomial, predictor: Floats, y: Floats) -> bool:
    """Return whether the ranges of `predictor` for events and for non-events overlap."""
    return _compute_margin(predictor, y, 1.0) < 0 and _compute_margin(predictor, y, -1.0) < 0


@kernel
def _compute_margin(predictor: Floats, y: Floats, sign: float) -> float:
    """Return the minimum of `sign` × `predictor` over events minus its maximum over non-events."""
    event_minimum = math.inf
    non_event_maximum = -math.inf
    for row in range(len(y)):
        if y[row]:
            event_minimum = min(event_minimum, sign * predictor[row])
        else:
            non_event_maximum = max(non_event_maximum, sign * predictor[row])
    return event_minimum - non_event_maximum
