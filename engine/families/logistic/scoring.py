"""The accuracy measures of a binary response: log loss, Brier score and AUC."""

import math

import numpy as np

from stepaway.engine.families.logistic.likelihood import Binomial, expit
from stepaway.engine.fitting.likelihood import compute_total_loss, measure_accuracy
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats, Values, allocating_kernel, summed

ACCURACY_MEASURES = ("log_loss", "brier", "auc")
LOG_LOSS, BRIER, AUC = range(3)
# A fit converges to 1e-8 in the log odds, so a difference below this is numerical error.
_LOG_ODDS_TIE_TOLERANCE = 1e-7


@measure_accuracy.register(Binomial)
def _measure_accuracy(likelihood: Binomial, eta: Floats, response: Response, out: Floats) -> None:
    y = response.y[: len(eta)]
    out[LOG_LOSS] = compute_total_loss(likelihood, eta, response) / len(y)
    out[BRIER] = _sum_brier_losses(eta, y) / len(y)
    out[AUC] = compute_auc(eta, y)


@allocating_kernel
def compute_auc(scores: Floats, y: Floats) -> float:
    """Return the probability that an event has a higher score than a non-event, with ties as half.

    `scores` are log odds. Return NaN if `y` has no events or no non-events.
    """
    event_scores = np.sort(scores[y > 0])
    non_event_scores = np.sort(scores[y == 0])
    if len(event_scores) == 0 or len(non_event_scores) == 0:
        return math.nan
    lower_limits = event_scores - _LOG_ODDS_TIE_TOLERANCE
    upper_limits = event_scores + _LOG_ODDS_TIE_TOLERANCE
    concordant_count = np.searchsorted(non_event_scores, lower_limits, side="left").sum()
    concordant_or_tied_count = np.searchsorted(non_event_scores, upper_limits, side="right").sum()
    pair_count = len(event_scores) * len(non_event_scores)
    return float(concordant_count + concordant_or_tied_count) / (2 * pair_count)


@summed
def _sum_brier_losses(log_odds: Values, y: Values) -> Values:
    error = expit(log_odds) - y
    return error * error
