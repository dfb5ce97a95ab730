"""The overall test and the calibration slope of a GLM."""

import math

from stepaway.engine.families.family import fit_calibration_slope, measure_fit
from stepaway.engine.families.glm import hooks
from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.fitting.likelihood import compute_link, compute_mean, compute_variance
from stepaway.engine.fitting.model import compute_deviance
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.numerics.linalg import sum_values


@measure_fit.register(GlmFit)
def _measure_fit(fit: GlmFit, measures: Floats, out: Floats, has_tests: bool) -> float:
    """Return the likelihood-ratio statistic against the null model, or NaN unless `has_tests`."""
    if not has_tests:
        return math.nan
    sample = fit.sample
    null_deviance = hooks.compute_null_deviance(
        fit.likelihood, sample.response, sample.row_count[0]
    )
    return float(null_deviance - compute_deviance(fit))


@fit_calibration_slope.register(GlmFit)
def _fit_calibration_slope(fit: GlmFit, predictions: Floats, response: Response) -> float:
    """Fit the slope by Newton's method, starting from 0. The offset keeps its coefficient of 1."""
    likelihood = fit.likelihood
    row_count = len(predictions)
    y = response.y[:row_count]
    if not hooks.has_finite_slope(likelihood, predictions, y):
        return math.nan
    has_offset = len(response.offset) > 0
    mean_prediction = sum_values(predictions) / row_count
    intercept = compute_link(likelihood, sum_values(y) / row_count)
    slope = 0.0
    for _ in range(100):
        intercept_score = 0.0
        slope_score = 0.0
        weight_sum = 0.0
        weighted_x = 0.0
        weighted_squares = 0.0
        for row in range(row_count):
            offset = response.offset[row] if has_offset else 0.0
            x = predictions[row] - offset - mean_prediction
            mean = compute_mean(likelihood, offset + intercept + slope * x)
            weight = compute_variance(likelihood, mean)
            intercept_score = intercept_score + y[row] - mean
            slope_score += (y[row] - mean) * x
            weight_sum += weight
            weighted_x += weight * x
            weighted_squares += weight * x * x
        information = weighted_squares - weighted_x * weighted_x / weight_sum
        slope_step = (slope_score - intercept_score * weighted_x / weight_sum) / information
        intercept_step = (intercept_score - weighted_x * slope_step) / weight_sum
        decrement_squared = intercept_score * intercept_step + slope_score * slope_step
        # The full step overshoots where the weights are small, as with a mean response near 0.
        step_size = min(1.0, 2 / abs(intercept_step)) if intercept_step else 1.0
        intercept += step_size * intercept_step
        slope += step_size * slope_step
        if decrement_squared < 1e-9:
            return slope
    return math.nan
