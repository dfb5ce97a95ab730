"""Draw a binary response whose log odds are the signal Xβ plus an intercept."""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.families.family import calibrate_response, draw_response
from stepaway.engine.families.logistic.likelihood import expit, logit
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats, Values, summed
from stepaway.engine.numerics.linalg import sum_values


class EventParameters(NamedTuple):
    """The setting that determines the intercept."""

    base_rate: float  # the mean probability of an event over the training rows


@draw_response.register(EventParameters)
def _draw_response(
    parameters: EventParameters,
    response: Response,
    intercept: float,
    generator: np.random.Generator,
) -> None:
    signal = response.y
    for row in range(len(signal)):
        signal[row] = generator.random() < expit(signal[row] + intercept)


@calibrate_response.register(EventParameters)
def _solve_intercept(parameters: EventParameters, signal: Floats, signal_variance: float) -> float:
    """Return the intercept at which the mean of expit(`signal` + intercept) is the base rate.

    It uses the secant method on the logit scale, and bisects when a step leaves the bracket.
    """
    row_count = len(signal)
    target_log_odds = logit(parameters.base_rate)
    intercept = target_log_odds - sum_values(signal) / row_count
    lower_bound = -math.inf
    upper_bound = math.inf
    slope = 1.0
    previous_intercept = intercept
    previous_error = 0.0
    for iteration in range(200):
        rate = min(max(_sum_probabilities(signal, intercept) / row_count, 1e-12), 1 - 1e-12)
        error = logit(rate) - target_log_odds
        if abs(error) < 1e-9 or intercept in (lower_bound, upper_bound):
            break
        if error > 0:
            upper_bound = intercept
        else:
            lower_bound = intercept
        if iteration > 0:
            # The floor is needed because the secant is flat where probabilities are near 0 or 1.
            slope = max((error - previous_error) / (intercept - previous_intercept), slope / 4)
        previous_intercept = intercept
        previous_error = error
        intercept -= error / slope
        if not lower_bound < intercept < upper_bound:
            midpoint = (lower_bound + upper_bound) / 2
            intercept = midpoint if math.isfinite(midpoint) else previous_intercept
    return intercept


@summed
def _sum_probabilities(signal: Values, intercept: float) -> Values:
    return expit(signal + intercept)
