"""Evaluate a fitted model against the true model and the holdout rows.

Unless stated otherwise, `out` is an outcome row, whose layout is defined in `outcome.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.evaluate import outcome
from stepaway.engine.evaluate.population import (
    PopulationWorkspace,
    allocate_population,
    evaluate_model_error,
    fill_omitted_variable_bias,
)
from stepaway.engine.evaluate.variable_accumulator import (
    TRUE_GROUP,
    UNTRACKED,
    CoefficientRecord,
    VariableAccumulator,
    accumulate_estimate,
    accumulate_pooled_groups,
)
from stepaway.engine.families.family import Family, fit_calibration_slope, measure_fit
from stepaway.engine.fitting.likelihood import measure_accuracy
from stepaway.engine.fitting.model import Fit, get_divergence_variance, get_residual_df
from stepaway.engine.fitting.removal_tests import compute_removal_tests
from stepaway.engine.fitting.response import add_offset
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.replicate import ReplicateData, ensure_column_drawn
from stepaway.engine.inference.intervals import (
    ALPHA,
    is_p_value_below,
    measure_coverage,
)
from stepaway.engine.methods.selector import Selector
from stepaway.engine.numerics.kernel import Floats, Values, in_place, kernel
from stepaway.engine.numerics.linalg import add_product, assign_values, dot, sum_values
from stepaway.engine.search.parameters import (
    MethodParameters,
    allocate_critical_value_cache,
    is_significant,
)
from stepaway.engine.search.state import Search

# The posterior probability of a coefficient's sign above which it counts as "probable". The value
# is that of the blog post in docs/reproduction.md.
SIGN_PROBABILITY_THRESHOLD = 0.9


class EvaluationWorkspace(NamedTuple):
    """The arrays that evaluation reuses, and the indices of the family's outcomes in a row."""

    predictions: Floats  # (the larger of training and holdout rows,) the linear predictor
    critical_value_cache: Floats  # for tests at ALPHA
    sign_critical_value_cache: Floats  # for SIGN_PROBABILITY_THRESHOLD
    population: PopulationWorkspace
    fit_outcomes_offset: int  # the index of the family's first fit outcome
    training_offset: int  # the index of its first accuracy measure on the training rows
    holdout_offset: int  # the index of its first accuracy measure on the holdout rows


def allocate_evaluation(
    row_count: int, family: Family, data: DataSettings | None = None
) -> EvaluationWorkspace:
    """Return a workspace for models fitted on up to `row_count` rows.

    Without `data`, it supports only the training rows, and not the holdout or the true model.
    """
    column_count = data.column_count if data else 0
    holdout_row_count = data.holdout if data else 0
    has_covariance = data is not None and not data.design.no_covariance_reason
    fields = outcome.OUTCOME_FIELDS
    return EvaluationWorkspace(
        predictions=np.zeros(max(row_count, holdout_row_count)),
        critical_value_cache=allocate_critical_value_cache(),
        sign_critical_value_cache=allocate_critical_value_cache(),
        population=allocate_population(
            column_count, min(column_count, row_count), has_covariance, family.is_collapsible
        ),
        fit_outcomes_offset=fields.index(family.fit_outcomes[0]) if family.fit_outcomes else 0,
        training_offset=fields.index(f"{family.error_metric}_in"),
        holdout_offset=fields.index(f"{family.error_metric}_out"),
    )


@kernel
def evaluate_method(
    evaluation: EvaluationWorkspace,
    accumulator: VariableAccumulator,
    replicate_data: ReplicateData,
    selector: Selector,
    parameters: MethodParameters,
    out: Floats,
) -> None:
    """Fill `out` with the outcomes of the model in `selector`, and add it to `accumulator`.

    Undefined outcomes are NaN. If the fit failed, that is all but `stop_reason` and `failed`.
    """
    fit = selector.fit
    search = selector.search
    true_mask = replicate_data.true_model.is_true
    assign_values(out, math.nan)
    out[outcome.STOP_REASON] = search.status.stop_code[0]
    out[outcome.FAILED] = search.status.has_failed[0]
    if search.status.has_failed[0]:
        return
    if parameters.adds_terms or parameters.removes_terms:
        out[outcome.STEPS] = search.status.move_count[0]
    if parameters.screening_alpha:
        out[outcome.SCREENED] = search.status.allowed_term_count[0]
    out[outcome.TRUE_VARIABLES] = sum_values(true_mask)
    out[outcome.SELECTED] = sum_values(fit.model.included_mask)
    out[outcome.TRUE_SELECTED] = dot(fit.model.included_mask, true_mask)
    _evaluate_coefficients(evaluation, accumulator, replicate_data, selector, parameters, out)
    _accumulate_missed_columns(accumulator, replicate_data, fit, out)
    if not out[outcome.INFINITE]:
        _record_pooled_errors(accumulator, replicate_data, fit, out)
    accumulate_pooled_groups(accumulator)
    if evaluation.population.has_covariance and not out[outcome.INFINITE]:
        evaluate_model_error(evaluation.population, replicate_data, fit, out)
    evaluate_training_fit(evaluation, fit, out, parameters.has_tests)
    evaluate_holdout(evaluation, replicate_data, fit, out)
    holdout_response = replicate_data.holdout.response
    out[outcome.CALIBRATION_SLOPE] = fit_calibration_slope(
        fit, evaluation.predictions[: len(holdout_response.y)], holdout_response
    )
    if parameters.has_tests and len(fit.sample.terms.multicolumn_terms):
        out[outcome.SIGNIFICANT] = _count_significant_terms(evaluation, fit, search)
    if not parameters.has_tests:
        out[outcome.SIGNIFICANT] = math.nan
    if not parameters.selects_terms:
        for index in (
            outcome.SELECTED,
            outcome.TRUE_SELECTED,
            outcome.EXCESS,
            outcome.SIGNED_ERROR,
        ):
            out[index] = math.nan


@kernel
def _evaluate_coefficients(
    evaluation: EvaluationWorkspace,
    accumulator: VariableAccumulator,
    replicate_data: ReplicateData,
    selector: Selector,
    parameters: MethodParameters,
    out: Floats,
) -> None:
    """Fill in the outcomes that are sums over the model's coefficients, and accumulate each one.

    A coefficient with no finite estimate counts only towards the outcome `infinite`.
    """
    fit = selector.fit
    search = selector.search
    intervals = selector.intervals
    model = fit.model
    true_model = replicate_data.true_model
    population = evaluation.population
    has_submodel_coverage = parameters.has_tests and population.has_submodel_coefficients
    if has_submodel_coverage:
        fill_omitted_variable_bias(population, replicate_data, fit)

    if parameters.has_posterior:
        out[outcome.PROBABLE] = 0.0
        out[outcome.PROBABLE_NUISANCE] = 0.0
    initial_count = 0.0 if parameters.has_tests or parameters.has_posterior else math.nan
    out[outcome.SIGNIFICANT] = initial_count
    out[outcome.COVERED] = initial_count
    out[outcome.COVERED_TRUE] = initial_count
    out[outcome.COVERED_SUBMODEL] = 0.0 if has_submodel_coverage else math.nan
    out[outcome.EXCESS] = 0.0
    out[outcome.SIGNED_ERROR] = 0.0
    out[outcome.TRUE_COEFFICIENTS] = 0.0
    out[outcome.COEFFICIENTS] = model.column_count[0]
    out[outcome.INFINITE] = 0.0

    divergence_variance = get_divergence_variance(fit) if parameters.has_tests else math.inf
    for slot in range(model.column_count[0]):
        column = model.column_indices[slot]
        term = true_model.term_indices[column]
        estimate = intervals.estimates[slot]
        true_value = true_model.coefficients[column]
        if model.variances[slot] > divergence_variance:
            limit = math.copysign(math.inf, estimate)
            record = CoefficientRecord(column, true_value, 1.0, limit, math.nan, math.nan, math.nan)
            accumulate_estimate(accumulator, record, out)
            out[outcome.COEFFICIENTS] -= 1
            out[outcome.INFINITE] += 1
            continue
        variance = intervals.variances[slot]
        error = estimate - true_value
        is_covered = measure_coverage(intervals, slot, true_value)  # 1, 0 or NaN
        is_rejected = math.nan
        if parameters.has_tests and not math.isnan(is_covered):
            is_rejected = (
                1.0
                if is_p_value_below(intervals, slot, ALPHA, evaluation.critical_value_cache)
                else 0.0
            )
        if parameters.has_posterior:
            sign_alpha = 2 - 2 * SIGN_PROBABILITY_THRESHOLD
            if is_p_value_below(intervals, slot, sign_alpha, evaluation.sign_critical_value_cache):
                out[outcome.PROBABLE] += 1
                out[outcome.PROBABLE_NUISANCE] += 1 - true_model.is_true[term]
        record = CoefficientRecord(
            column, true_value, 1.0, estimate, variance, is_covered, is_rejected
        )
        accumulate_estimate(accumulator, record, out)
        out[outcome.SIGNIFICANT] += is_rejected
        out[outcome.COVERED] += is_covered
        out[outcome.COVERED_TRUE] += is_covered * true_model.is_true[term]
        out[outcome.TRUE_COEFFICIENTS] += true_model.is_true[term]
        out[outcome.EXCESS] += abs(estimate) - abs(true_value)
        # The error takes the sign of the estimate that caused the selection. If the data did not
        # select the term, it takes the sign of the true value.
        direction = search.selection_estimates[column] if parameters.splits_sample else estimate
        if search.forced_mask[term] or not parameters.is_data_dependent:
            direction = true_value
        out[outcome.SIGNED_ERROR] += -error if direction < 0 else error
        if has_submodel_coverage:
            submodel_value = true_value + population.omitted_variable_bias[slot]
            out[outcome.COVERED_SUBMODEL] += measure_coverage(intervals, slot, submodel_value)


@kernel
def _accumulate_missed_columns(
    accumulator: VariableAccumulator, replicate_data: ReplicateData, fit: Fit, out: Floats
) -> None:
    """Accumulate an estimate of 0 for each true column that is not in the model."""
    true_model = replicate_data.true_model
    for column in true_model.column_indices[: true_model.true_column_count[0]]:
        true_value = true_model.coefficients[column]
        if true_value and fit.model.slot_by_column[column] < 0:
            record = CoefficientRecord(column, true_value, 0.0, 0.0, math.nan, math.nan, math.nan)
            accumulate_estimate(accumulator, record, out)


@kernel
def _record_pooled_errors(
    accumulator: VariableAccumulator, replicate_data: ReplicateData, fit: Fit, out: Floats
) -> None:
    """Store in `out`, for plots, the estimation error of one column of each pooled group.

    The groups are represented by the first untracked true column and the first untracked nuisance
    column. An error is stored only if its column is in the model, and is signed by the true value.
    """
    true_model = replicate_data.true_model
    column_count = len(true_model.coefficients)
    true_column = column_count  # either index is `column_count` if its group is empty
    for column in true_model.column_indices[: true_model.true_column_count[0]]:
        if true_model.coefficients[column] and accumulator.group_indices[column] == UNTRACKED:
            true_column = column
            break
    nuisance_column = 0
    while nuisance_column < column_count and (
        true_model.coefficients[nuisance_column]
        or accumulator.group_indices[nuisance_column] != UNTRACKED
    ):
        nuisance_column += 1
    for group in range(2):
        column = true_column if group == TRUE_GROUP else nuisance_column
        if column < column_count and fit.model.slot_by_column[column] >= 0:
            slot = fit.model.slot_by_column[column]
            true_value = true_model.coefficients[column]
            error = fit.model.coefficients[slot] * fit.sample.scales[column] - true_value
            out[outcome.FIRST_ERROR_INDEX + group] = -error if true_value < 0 else error


@kernel
def _count_significant_terms(evaluation: EvaluationWorkspace, fit: Fit, search: Search) -> int:
    """Return the number of terms with p < ALPHA, using one joint test for a multi-column term."""
    tests = search.removal_tests
    compute_removal_tests(fit, tests)
    residual_df = get_residual_df(fit, 0)
    significant_count = 0
    for term in range(len(tests.statistic)):
        statistic = tests.statistic[term]
        df = tests.df[term]
        if is_significant(evaluation.critical_value_cache, ALPHA, statistic, df, residual_df):
            significant_count += 1
    return significant_count


@kernel
def evaluate_training_fit(
    evaluation: EvaluationWorkspace, fit: Fit, out: Floats, has_tests: bool
) -> None:
    """Fill `out` with the training accuracy and the fit outcomes.

    The overall test is included if `has_tests`. The estimates in `fit.model` must be up to date.
    """
    model = fit.model
    model_size = model.column_count[0]
    predictions = evaluation.predictions[: fit.sample.row_count[0]]
    assign_values(predictions, model.intercept[0])
    for slot in range(model_size):
        add_product(predictions, model.coefficients[slot], fit.sample.x[model.column_indices[slot]])
    add_offset(predictions, fit.sample.response)
    measures = out[evaluation.training_offset :]
    measure_accuracy(fit.likelihood, predictions, fit.sample.response, measures)
    overall_statistic = measure_fit(fit, measures, out[evaluation.fit_outcomes_offset :], has_tests)
    if has_tests:
        residual_df = get_residual_df(fit, 0)
        out[outcome.OVERALL_SIGNIFICANT] = is_significant(
            evaluation.critical_value_cache, ALPHA, overall_statistic, model_size, residual_df
        )


@kernel
def evaluate_holdout(
    evaluation: EvaluationWorkspace, replicate_data: ReplicateData, fit: Fit, out: Floats
) -> None:
    """Fill `out` with the holdout accuracy, drawing only the holdout columns that the model uses.

    The holdout rows' linear predictor is left in `evaluation.predictions`.
    """
    holdout = replicate_data.holdout
    predictions = evaluation.predictions[: len(holdout.response.y)]
    for slot in range(fit.model.column_count[0]):
        ensure_column_drawn(replicate_data, holdout, fit.model.column_indices[slot])
    fill_linear_predictor(predictions, fit, holdout.x)
    add_offset(predictions, holdout.response)
    measure_accuracy(
        fit.likelihood, predictions, holdout.response, out[evaluation.holdout_offset :]
    )


@kernel
def fill_linear_predictor(out: Floats, fit: Fit, x: Floats) -> None:
    """Fill `out` with the linear predictor, without any offset, of the first len(`out`) rows.

    `x` is (columns, rows), in the columns' original units.
    """
    model = fit.model
    sample = fit.sample
    assign_values(out, model.intercept[0])
    for slot in range(model.column_count[0]):
        column = model.column_indices[slot]
        slope = model.coefficients[slot] * sample.scales[column]
        _add_effect(out, slope, x[column, : len(out)], sample.means[column])


@in_place
def _add_effect(prediction: Values, slope: float, value: Values, mean: float) -> Values:
    return prediction + slope * (value - mean)
