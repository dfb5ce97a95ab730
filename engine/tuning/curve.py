"""Compute the held-out loss at each point of a path, and select a point from that curve."""

import math

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.likelihood import replace_by_row_losses
from stepaway.engine.fitting.model import Fit
from stepaway.engine.fitting.response import Response, add_offset
from stepaway.engine.fitting.sample import Sample, load_sample
from stepaway.engine.numerics.kernel import (
    Floats,
    Ints,
    Values,
    elementwise,
    kernel,
    primitive,
    tuning_kernel,
)
from stepaway.engine.numerics.linalg import add_product, assign_values, dot, sum_values, where
from stepaway.engine.search.criteria import CV
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.state import Search, record_fit_failure
from stepaway.engine.tuning.folds import (
    assign_folds,
    compute_total_gram,
    hold_out_fold,
    load_compressed_sample,
)
from stepaway.engine.tuning.paths import (
    HAS_DATA_DEPENDENT_GRID,
    INITIAL_MAX_COMPLEXITY,
    IS_DESCENDING,
    NO_LIMIT,
    advance_path,
    begin_path,
    fit_selected_point,
)
from stepaway.engine.tuning.workspace import (
    FIRST_MOMENT,
    PATH_ESTIMATE,
    REFIT_ESTIMATE,
    RELAXATION_GAMMAS,
    SECOND_MOMENT,
    SELECTED_GAMMA,
    SELECTED_POINT,
    Tuning,
    ValidationCurve,
)


@tuning_kernel
def run_tuned_search(
    fit: Fit,
    search: Search,
    tuning: Tuning,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> None:
    """Select the path point with the best held-out loss, and fit it on `row_indices`.

    `x` is (columns, rows). `fit.sample` must hold `row_indices` on entry, and holds them on return.
    """
    select_path_point(fit, search, tuning, parameters, x, response, row_indices)
    if not search.status.has_failed[0]:
        fit_selected_point(fit, search, tuning, parameters)


@kernel
def select_path_point(
    fit: Fit,
    search: Search,
    tuning: Tuning,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
) -> None:
    """Compute `tuning.curve`, and store the selected point and gamma in its `selected_indices`.

    Cross-validation follows a path until its complexity is twice that of the best point, or it
    ends. A method with a posterior is not tuned: it selects point 1, where the prior has its full
    weight. A failure is recorded in `search.status`. The rows are as for `run_tuned_search`.
    """
    path_position = tuning.path_position
    curve = tuning.curve
    status = search.status
    row_count = len(row_indices)
    assign_values(tuning.unscreened_mask, search.allowed_mask)
    _fill_standard_deviations(tuning.column_sds, fit.sample.scales, math.sqrt(row_count))
    path_position.max_penalty[0] = 0.0
    path_position.row_count[0] = row_count
    path_position.is_final_fit[0] = True
    status.has_failed[0] = False
    _set_selected_indices(curve, 1, 0)
    curve.point_count[0] = 0
    if parameters.has_posterior:
        return
    if HAS_DATA_DEPENDENT_GRID[parameters.path_kind]:  # set the grid from all the rows
        begin_path(fit, search, tuning, parameters)
    if parameters.criterion == CV:
        if not assign_folds(tuning.folds, fit.sample.response.y[:row_count], parameters.fold_count):
            record_fit_failure(search, codes.TOO_FEW_EVENTS)
        max_complexity = INITIAL_MAX_COMPLEXITY[parameters.path_kind]
        loss_count = parameters.fold_count
    else:
        max_complexity = NO_LIMIT
        loss_count = len(tuning.validation_response.y)
    max_point = NO_LIMIT
    if parameters.has_tests:  # tests need a residual degree of freedom
        max_point = row_count - 2 - int(sum_values(search.forced_mask))
    while not status.has_failed[0]:
        is_truncated = compute_validation_curve(
            fit, search, tuning, parameters, x, response, row_indices, max_complexity
        )
        _select_min_loss_point(curve, parameters, max_point)
        best_complexity = curve.mean_complexities[curve.selected_indices[SELECTED_POINT]]
        if not is_truncated or 2 * best_complexity <= max_complexity:
            break
        max_complexity *= 2
    if parameters.uses_one_se_rule and not status.has_failed[0]:
        _apply_one_se_rule(curve, parameters, loss_count)


@kernel
def compute_validation_curve(
    fit: Fit,
    search: Search,
    tuning: Tuning,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_indices: Ints,
    max_complexity: int,
) -> bool:
    """Fill `tuning.curve` with the held-out losses of the path, up to `max_complexity`.

    The losses are those of the assigned folds under the CV criterion, and otherwise those of the
    validation rows. Return whether any fold's path was truncated before its end. The rows are as
    for `run_tuned_search`.
    """
    folds = tuning.folds
    curve = tuning.curve
    path_position = tuning.path_position
    fold_count = parameters.fold_count if parameters.criterion == CV else 1
    is_compressed = (
        fold_count > 2
        and len(folds.total_gram) > 0
        and parameters.screening_alpha == 0
        and len(fit.sample.terms.multicolumn_terms) == 0
    )
    if is_compressed:
        compute_total_gram(folds, fit.sample, x, response, row_indices, fold_count)
    assign_values(curve.mean_loss_moments.reshape(curve.mean_loss_moments.size), 0.0)
    assign_values(curve.mean_complexities, 0.0)
    max_point_count = 0
    min_truncated_point_count = NO_LIMIT
    is_truncated = False
    path_position.is_final_fit[0] = False
    for fold in range(fold_count):
        held_out_x = tuning.validation_x
        held_out_response = tuning.validation_response
        held_out_count = len(held_out_response.y)
        if parameters.criterion == CV:
            training_count = hold_out_fold(folds, x, response, row_indices, fold)
            held_out_x = folds.held_out_values
            held_out_response = folds.held_out_response
            held_out_count = folds.held_out_count[0]
            path_position.row_count[0] = training_count
            if is_compressed:
                load_compressed_sample(folds, fit.sample, training_count)
            else:
                load_sample(fit.sample, x, response, folds.partitioned_row_indices[:training_count])
        point_count = _score_path(
            fit,
            search,
            tuning,
            parameters,
            held_out_x,
            held_out_response,
            held_out_count,
            max_complexity,
            1 / fold_count,
        )
        if search.status.has_failed[0]:
            break
        max_point_count = max(max_point_count, point_count)
        if search.status.stop_code[0] == codes.RUNNING:
            min_truncated_point_count = min(min_truncated_point_count, point_count)
            is_truncated = True
        _accumulate_fold_losses(curve, parameters, point_count, fold_count)
    curve.point_count[0] = min(max_point_count, min_truncated_point_count)
    path_position.row_count[0] = len(row_indices)
    path_position.is_final_fit[0] = True
    if parameters.criterion == CV:
        load_sample(fit.sample, x, response, row_indices)
    return is_truncated


@kernel
def _score_path(
    fit: Fit,
    search: Search,
    tuning: Tuning,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_count: int,
    max_complexity: int,
    fold_weight: float,
) -> int:
    """Follow the path on the loaded rows, score each point, and return the number of points.

    The held-out rows are the first `row_count` of `x` and `response`. Each point's complexity is
    added to `mean_complexities` with the weight `fold_weight`.
    """
    path_position = tuning.path_position
    status = search.status
    direction = -1 if IS_DESCENDING[parameters.path_kind] else 1
    begin_path(fit, search, tuning, parameters)
    last_scored_point = -1
    max_point = 0
    while not status.has_failed[0]:
        point = path_position.point_index[0]
        if point != last_scored_point:
            _score_point(fit, tuning, parameters, x, response, row_count)
            tuning.curve.mean_complexities[point] += fold_weight * path_position.complexity[0]
            last_scored_point = point
            max_point = max(max_point, point)
            if path_position.complexity[0] >= max_complexity:
                break
        if status.stop_code[0] != codes.RUNNING:
            break
        advance_path(parameters.path_kind, fit, search, tuning, parameters, point + direction)
    if direction < 0:  # if the path ended early, the smaller models take its last model's losses
        for point in range(last_scored_point):
            _copy_point_losses(tuning.curve, point, last_scored_point)
    return max_point + 1


@kernel
def _score_point(
    fit: Fit,
    tuning: Tuning,
    parameters: MethodParameters,
    x: Floats,
    response: Response,
    row_count: int,
) -> None:
    """Store in `fold_loss_moments` the current point's loss on the first `row_count` rows.

    An undefined loss, as of a refit with no estimates, is stored as infinity.
    """
    predictions = tuning.predictions
    for estimate_kind in range(2 if parameters.is_relaxed else 1):
        _fill_predictions(
            predictions[estimate_kind, :row_count],
            tuning.intercepts[estimate_kind],
            tuning.coefficients[estimate_kind],
            fit.sample,
            x,
        )
    losses = predictions[2, :row_count]
    moments = tuning.curve.fold_loss_moments
    point = tuning.path_position.point_index[0]
    for gamma_index in range(_get_gamma_count(parameters)):
        # The first gamma is 1, and must not read the refit's predictions, which may be NaN.
        other_kind = REFIT_ESTIMATE if gamma_index > 0 else PATH_ESTIMATE
        gamma = RELAXATION_GAMMAS[gamma_index]
        _fill_convex_combination(losses, predictions[PATH_ESTIMATE], predictions[other_kind], gamma)
        add_offset(losses, response)
        replace_by_row_losses(fit.likelihood, losses, response)
        mean_loss = sum_values(losses) / row_count
        moments[FIRST_MOMENT, gamma_index, point] = math.inf if math.isnan(mean_loss) else mean_loss
        if parameters.criterion == CV:
            moments[SECOND_MOMENT, gamma_index, point] = mean_loss * mean_loss
        else:
            moments[SECOND_MOMENT, gamma_index, point] = dot(losses, losses) / row_count


@primitive(f"{__name__}:_fill_predictions_compiled")
def _fill_predictions(
    out: Floats, intercept: float, coefficients: Floats, sample: Sample, x: Floats
) -> None:
    """Fill `out` with the linear predictor, without any offset, of the leading rows of `x`.

    `intercept` and `coefficients` are for the standardised columns of `sample`. `x` is in the
    original units.
    """
    slopes = coefficients[: len(sample.means)] * sample.scales
    out[:] = slopes @ x[: len(slopes), : len(out)] + (intercept - slopes @ sample.means)


def _fill_predictions_compiled(
    out: Floats, intercept: float, coefficients: Floats, sample: Sample, x: Floats
) -> None:
    assign_values(out, 0.0)
    for column in range(len(sample.means)):
        if coefficients[column]:
            slope = coefficients[column] * sample.scales[column]
            add_product(out, slope, x[column])
            intercept -= slope * sample.means[column]
    add_product(out, 1.0, intercept)


@kernel
def _get_gamma_count(parameters: MethodParameters) -> int:
    return len(RELAXATION_GAMMAS) if parameters.is_relaxed else 1


@kernel
def _accumulate_fold_losses(
    curve: ValidationCurve, parameters: MethodParameters, point_count: int, fold_count: int
) -> None:
    """Add `fold_loss_moments` / `fold_count` to `mean_loss_moments`.

    The fold's path has `point_count` points. Later points take the losses of its last model.
    """
    for moment in range(2):
        for gamma_index in range(_get_gamma_count(parameters)):
            fold_moments = curve.fold_loss_moments[moment, gamma_index]
            assign_values(fold_moments[point_count:], fold_moments[point_count - 1])
            add_product(curve.mean_loss_moments[moment, gamma_index], 1 / fold_count, fold_moments)


@kernel
def _copy_point_losses(curve: ValidationCurve, target_point: int, source_point: int) -> None:
    moments = curve.fold_loss_moments
    for moment in range(2):
        moments[moment, 0, target_point] = moments[moment, 0, source_point]


@kernel
def _set_selected_indices(curve: ValidationCurve, point: int, gamma_index: int) -> None:
    curve.selected_indices[SELECTED_POINT] = point
    curve.selected_indices[SELECTED_GAMMA] = gamma_index


@kernel
def _select_min_loss_point(
    curve: ValidationCurve, parameters: MethodParameters, max_point: int
) -> None:
    """Select the point, up to `max_point`, and the gamma of minimum loss. The first wins a tie."""
    min_loss = math.inf
    _set_selected_indices(curve, 0, 0)
    for point in range(min(curve.point_count[0], max_point + 1)):
        for gamma_index in range(_get_gamma_count(parameters)):
            loss = curve.mean_loss_moments[FIRST_MOMENT, gamma_index, point]
            if loss < min_loss * (1 - 1e-12):
                min_loss = loss
                _set_selected_indices(curve, point, gamma_index)


@kernel
def _apply_one_se_rule(
    curve: ValidationCurve, parameters: MethodParameters, loss_count: int
) -> None:
    """Select the simplest point whose loss is within one standard error of the selected minimum.

    `loss_count` is the number of losses in each mean: folds, or validation rows.
    """
    best_point = curve.selected_indices[SELECTED_POINT]
    best_gamma_index = curve.selected_indices[SELECTED_GAMMA]
    min_loss = curve.mean_loss_moments[FIRST_MOMENT, best_gamma_index, best_point]
    second_moment = curve.mean_loss_moments[SECOND_MOMENT, best_gamma_index, best_point]
    variance = max(second_moment - min_loss * min_loss, 0.0)
    threshold = min_loss + math.sqrt(variance / (loss_count - 1))
    for point in range(best_point + 1):
        for gamma_index in range(_get_gamma_count(parameters)):
            if curve.mean_loss_moments[FIRST_MOMENT, gamma_index, point] <= threshold:
                _set_selected_indices(curve, point, gamma_index)
                return


@elementwise
def _fill_standard_deviations(scale: Values, sqrt_row_count: float) -> Values:
    return where(scale > 0, 1 / (where(scale > 0, scale, 1.0) * sqrt_row_count), 0.0)


@elementwise
def _fill_convex_combination(first: Values, second: Values, first_weight: float) -> Values:
    return first_weight * first + (1 - first_weight) * second
