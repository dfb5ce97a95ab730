"""The accuracy measures, R², overall F test and calibration slope of a linear response."""

import math

import numpy as np

from stepaway.engine.families.family import fit_calibration_slope, measure_fit
from stepaway.engine.families.linear.fit import LinearFit
from stepaway.engine.families.linear.likelihood import Gaussian
from stepaway.engine.fitting.likelihood import compute_total_loss, measure_accuracy
from stepaway.engine.fitting.model import get_residual_df
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats, Values, kernel, summed
from stepaway.engine.numerics.linalg import sum_values

ACCURACY_MEASURES = ("rmse", "mae", "correlation")
RMSE, MAE, CORRELATION = range(3)
FIT_OUTCOMES = ("r_squared", "adjusted_r_squared")
R_SQUARED, ADJUSTED_R_SQUARED = range(2)


@measure_accuracy.register(Gaussian)
def _measure_accuracy(
    likelihood: Gaussian, predictions: Floats, response: Response, out: Floats
) -> None:
    """Fill `out` with `ACCURACY_MEASURES`. The correlation is NaN if either vector is constant."""
    row_count = len(predictions)
    y = response.y[:row_count]
    out[RMSE] = math.sqrt(compute_total_loss(likelihood, predictions, response) / row_count)
    out[MAE] = _sum_absolute_errors(predictions, y) / row_count
    out[CORRELATION] = math.nan
    if _sum_squared_deviations(predictions, predictions[0]) > 0:
        prediction_mean = sum_values(predictions) / row_count
        y_mean = sum_values(y) / row_count
        prediction_norm = math.sqrt(_sum_squared_deviations(predictions, prediction_mean))
        norm_product = prediction_norm * math.sqrt(compute_total_sum_of_squares(y))
        if norm_product > 0:
            cross_product = _sum_cross_deviations(predictions, prediction_mean, y, y_mean)
            out[CORRELATION] = cross_product / norm_product


@measure_fit.register(LinearFit)
def _measure_fit(fit: LinearFit, measures: Floats, out: Floats, has_tests: bool) -> float:
    """Fill `out` with R² and adjusted R², and return the overall F statistic."""
    model_size = fit.model.column_count[0]
    row_count = fit.sample.row_count[0]
    residual_df = get_residual_df(fit, 0)
    total_sum_of_squares = compute_total_sum_of_squares(fit.sample.response.y[:row_count])
    unexplained = 1.0  # RSS / total, which is exactly 1 for the null model
    if model_size or not has_tests:
        unexplained = row_count * measures[RMSE] ** 2 / total_sum_of_squares
    out[R_SQUARED] = 1 - unexplained
    out[ADJUSTED_R_SQUARED] = (
        1 - unexplained * (row_count - 1) / residual_df if has_tests else math.nan
    )
    return float((1 - unexplained) * residual_df / max(unexplained * model_size, 1e-30))


@fit_calibration_slope.register(LinearFit)
def _fit_calibration_slope(fit: LinearFit, predictions: Floats, response: Response) -> float:
    y = response.y[: len(predictions)]
    if _sum_squared_deviations(predictions, predictions[0]) == 0:
        return math.nan
    prediction_mean = sum_values(predictions) / len(y)
    y_mean = sum_values(y) / len(y)
    cross_product = _sum_cross_deviations(predictions, prediction_mean, y, y_mean)
    return cross_product / _sum_squared_deviations(predictions, prediction_mean)


@kernel
def compute_total_sum_of_squares(y: Floats) -> float:
    """Return Σ (y − ȳ)²."""
    return _sum_squared_deviations(y, sum_values(y) / len(y))


@summed
def _sum_squared_deviations(value: Values, centre: float) -> Values:
    return (value - centre) * (value - centre)


@summed
def _sum_absolute_errors(prediction: Values, y: Values) -> Values:
    return np.abs(prediction - y)


@summed
def _sum_cross_deviations(
    prediction: Values, prediction_mean: float, y: Values, y_mean: float
) -> Values:
    return (prediction - prediction_mean) * (y - y_mean)
