"""Fit and evaluate the methods that run in Python, outside the compiled search loop."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
lazy from threadpoolctl import threadpool_limits

from stepaway.engine.evaluate import outcome
from stepaway.engine.evaluate.evaluation import EvaluationWorkspace, evaluate_method
from stepaway.engine.evaluate.variable_accumulator import VariableAccumulator
from stepaway.engine.families.family import Family, fit_calibration_slope, measure_fit
from stepaway.engine.fitting import codes
from stepaway.engine.fitting.likelihood import measure_accuracy
from stepaway.engine.fitting.model import set_model
from stepaway.engine.fitting.response import Response, add_offset
from stepaway.engine.generate.replicate import ReplicateData, ensure_column_drawn
from stepaway.engine.methods import Method
from stepaway.engine.methods.execution import run_method
from stepaway.engine.methods.procedure import (
    Coefficients,
    Predictor,
    PythonEstimator,
    PythonSelector,
)
from stepaway.engine.methods.selector import Selector, fill_default_intervals, load_rows
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.screening import screen_candidates
from stepaway.engine.search.state import record_fit_failure

_PYTHON_METHOD_LOCK = threading.Lock()


@contextmanager
def lock_python_methods() -> Iterator[None]:
    """Hold a process-wide lock, and limit BLAS to one thread.

    Python methods share the process's random state and BLAS settings, so they run one at a time.
    """
    with _PYTHON_METHOD_LOCK, threadpool_limits(1):
        yield


def fit_python_method(
    selector: Selector,
    family: Family,
    method: Method,
    parameters: MethodParameters,
    user_estimator: Any,
    training_data: tuple[Floats, Response, Ints],
) -> Predictor | None:
    """Run any screen and then `method`, leave its model in `selector`, and return None.

    If the model has no coefficients, return its predictor instead, which takes all the columns.
    `training_data` is x, (columns, rows), the response, and the indices of the rows to use. The
    search's `allowed_mask` and `forced_mask` must already be set. `user_estimator` is the user's
    selector or estimator, or None for a built-in procedure.
    """
    fit = selector.fit
    search = selector.search
    procedure = method.kind
    x, response, row_indices = training_data
    column_counts = fit.sample.terms.column_counts
    term_by_column = np.repeat(np.arange(len(column_counts)), column_counts)
    search.status.stop_code[0] = codes.NO_SEARCH
    search.status.has_failed[0] = False
    load_rows(selector, parameters, x, response, row_indices)
    if parameters.screening_alpha:
        record_fit_failure(search, screen_candidates(fit, search, parameters))
    if search.status.has_failed[0]:
        return None
    column_indices = np.flatnonzero(search.allowed_mask[term_by_column])
    allowed_term_count = int(search.allowed_mask.sum())
    allowed_x = x[np.ix_(column_indices, row_indices)].T
    y = response.y[row_indices]

    if len(column_indices) and isinstance(procedure, PythonEstimator):
        result = procedure.estimate_model(allowed_x, y, method, family, user_estimator)
        if not isinstance(result, Coefficients):
            set_model(fit, np.nan, np.zeros(len(x)), np.zeros(len(x)))
            return lambda new_x: result(new_x[:, column_indices])
        scales = fit.sample.scales[column_indices]
        scaled_slopes = np.zeros(len(x))
        scaled_slopes[column_indices] = result.slopes / np.where(scales, scales, np.inf)
        intercept = result.intercept + float(result.slopes @ fit.sample.means[column_indices])
        set_model(fit, intercept, scaled_slopes, scaled_slopes)  # the support is the nonzero slopes
        fill_default_intervals(selector, False)
    else:
        if len(column_indices) and isinstance(procedure, PythonSelector):
            selected_mask = procedure.select_columns(allowed_x, y, method, family, user_estimator)
            search.allowed_mask[:] = search.forced_mask
            search.allowed_mask[term_by_column[column_indices[selected_mask]]] = 1.0
        run_method(selector, parameters._replace(screening_alpha=0.0), x, response, row_indices)
    search.status.allowed_term_count[0] = allowed_term_count
    return None


def evaluate_python_method(
    evaluation: EvaluationWorkspace,
    accumulator: VariableAccumulator,
    replicate_data: ReplicateData,
    selector: Selector,
    parameters: MethodParameters,
    predictor: Predictor | None,
    out: Floats,
) -> None:
    """Fill the outcome row `out` after `fit_python_method`, whose result is `predictor`.

    If `predictor` is None, this is `evaluate_method`. Otherwise only the outcomes of predictions
    are defined, and `accumulator` is unchanged.
    """
    fit = selector.fit
    if predictor is None:
        evaluate_method(evaluation, accumulator, replicate_data, selector, parameters, out)
        return
    out[:] = np.nan
    out[outcome.STOP_REASON] = codes.NO_SEARCH
    out[outcome.FAILED] = False
    holdout = replicate_data.holdout
    for column in range(len(holdout.x)):
        ensure_column_drawn(replicate_data, holdout, column)
    # The holdout comes last, so its predictions remain for the calibration slope.
    for split, outcome_offset in (
        (replicate_data.training, evaluation.training_offset),
        (holdout, evaluation.holdout_offset),
    ):
        predictions = predictor(split.x.T)
        add_offset(predictions, split.response)
        measure_accuracy(fit.likelihood, predictions, split.response, out[outcome_offset:])
    measure_fit(
        fit, out[evaluation.training_offset :], out[evaluation.fit_outcomes_offset :], False
    )
    out[outcome.CALIBRATION_SLOPE] = fit_calibration_slope(fit, predictions, holdout.response)
