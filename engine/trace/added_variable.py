"""Compute the points of an added-variable (partial regression) plot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepaway.engine.families import Family
from stepaway.engine.fitting.likelihood import fill_derivatives
from stepaway.engine.fitting.model import get_divergence_variance, get_residual_df, update_estimates
from stepaway.engine.fitting.response import Response
from stepaway.engine.methods import Method
from stepaway.engine.methods.execution import run_method
from stepaway.engine.methods.selector import allocate_selector, load_rows
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.frames import TermTest

_FULL_MODEL_PARAMETERS = Method(procedure="full").build_parameters()


class AddedVariable(NamedTuple):
    """Holds one column and the response, each residualised on the model's other columns.

    Rows are weighted as in the fit, so the least-squares slope of `y` on `x` equals the column's
    coefficient.
    """

    x: Floats  # (rows,)
    y: Floats  # (rows,)
    slope: float
    test: TermTest  # Wald test of the coefficient


def compute_added_variable(
    family: Family, columns: Sequence[Floats], y: Floats
) -> AddedVariable | None:
    """Regress `y` on all `columns`, and return the added-variable plot of the last one.

    Return None if the fit fails, or if that column is collinear or has an infinite estimate.
    """
    response = Response(y)
    x = np.array(columns)
    row_count = len(y)
    last_column = len(columns) - 1
    selector = allocate_selector(np.ones(len(x), np.int64), row_count, family)
    load_rows(selector, _FULL_MODEL_PARAMETERS, x, response, selector.all_row_indices)
    run_method(selector, _FULL_MODEL_PARAMETERS, x, response, selector.all_row_indices)
    fit = selector.fit
    model = fit.model
    slot = model.slot_by_column[last_column]
    if (
        selector.search.status.has_failed[0]
        or slot < 0
        or model.variances[slot] > get_divergence_variance(fit)
    ):
        return None
    coefficient = model.coefficients[slot]
    variance = model.variances[slot] * update_estimates(fit)
    model_columns = model.column_indices[: model.column_count[0]]
    linear_predictor = (
        model.intercept[0]
        + model.coefficients[: len(model_columns)] @ fit.sample.x[model_columns, :row_count]
    )
    residuals, weights = np.zeros((2, row_count))
    fill_derivatives(family.likelihood, linear_predictor, response, residuals, weights)
    sqrt_weights = np.sqrt(np.maximum(weights, 1e-12))
    other_x = fit.sample.x[model_columns[model_columns != last_column], :row_count]
    weighted_design = np.vstack([np.ones(row_count), other_x]) * sqrt_weights
    x_residuals = (x[last_column] - x[last_column].mean()) * sqrt_weights
    x_residuals -= np.linalg.lstsq(weighted_design.T, x_residuals, rcond=None)[0] @ weighted_design
    slope = float(coefficient * fit.sample.scales[last_column])
    test = TermTest(float(coefficient**2 / max(variance, 1e-300)), 1, get_residual_df(fit, 0))
    return AddedVariable(x_residuals, slope * x_residuals + residuals / sqrt_weights, slope, test)
