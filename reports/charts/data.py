"""Build charts of the observations under a trace's model at any frame."""

import numpy as np

from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.added_variable import compute_added_variable
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import ModelState
from stepaway.reports.charts.chart import Chart, Series
from stepaway.reports.narration.context import NarrationContext
from stepaway.reports.numbers import format_fixed, format_number, format_p_phrase
from stepaway.reports.samples import get_sample_data

_MAX_ADJUSTED_COLUMNS = 200
_MAX_PLOTTED_ROWS = 5000
_SAMPLE_TITLES = {"fitted": "Training", "fresh": "Holdout"}


def choose_default_column(context: NarrationContext, frame_index: int) -> int:
    """Return the index of the first column of the term to plot by default.

    In order of preference, that is the frame's term, the model's first nuisance term, the model's
    first term, or the term with the largest test statistic.
    """
    frame = context.trace.frames[frame_index]
    state = frame.state
    preferred_terms = [] if frame.term_index is None else [frame.term_index]
    preferred_terms += [
        term_index
        for term_index in state.term_indices
        if context.get_truth(term_index) not in (TermRole.TRUE, None)
    ]
    preferred_terms += [*state.term_indices, int(state.statistics.argmax())]
    return int(context.trace.dataset.first_column_indices[preferred_terms[0]])


def get_adjustment_columns(
    context: NarrationContext, state: ModelState, column_index: int
) -> list[int]:
    """Return the model's column indices except `column_index`; or [] if too many to refit."""
    other_indices = [index for index in state.column_indices.tolist() if index != column_index]
    replicate_data = context.trace.dataset.replicate_data
    row_count = state.row_count
    if replicate_data and context.shows_truth:
        row_count = min(row_count, len(replicate_data.holdout.response.y))
    can_refit = np.isfinite(state.deviance) or 2 * len(other_indices) < row_count
    if can_refit and len(other_indices) <= min(row_count - 4, _MAX_ADJUSTED_COLUMNS):
        return other_indices
    return []


def build_added_variable_charts(
    context: NarrationContext, frame_index: int, column_index: int
) -> list[Chart]:
    """Return the column's added-variable plot for each sample, with common axis limits."""
    state = context.trace.frames[frame_index].state
    dataset = context.trace.dataset
    adjustment_indices = get_adjustment_columns(context, state, column_index)
    samples = get_sample_data(context, state, [*adjustment_indices, column_index])
    fit_by_role = {
        role: compute_added_variable(dataset.family, list(x), y) for role, (x, y) in samples.items()
    }
    fits = [fit for fit in fit_by_role.values() if fit]
    x_limits = _compute_symmetric_limits([fit.x[:_MAX_PLOTTED_ROWS] for fit in fits])
    y_limits = _compute_symmetric_limits([fit.y[:_MAX_PLOTTED_ROWS] for fit in fits])
    x_label = context.get_column_label(column_index)
    if adjustment_indices:
        x_label += ", adjusted"
    line_x = np.array(x_limits)
    line_role = context.get_truth(int(dataset.term_by_column[column_index])) or "tuning"
    charts = []
    for role, fit in fit_by_role.items():
        title = f"{_SAMPLE_TITLES[role]}: no slope can be fitted"
        series = []
        if fit:
            p_phrase = format_p_phrase(fit.test.p_value)
            title = f"{_SAMPLE_TITLES[role]}: slope {_format_slope(fit.slope)}, {p_phrase}"
            series = [
                _build_dot_series(fit.x, fit.y, role),
                Series("", line_x, fit.slope * line_x, role=line_role),
            ]
        y_label = context.response_name
        charts.append(
            Chart("layers", title, x_label, y_label, series, x_limits=x_limits, y_limits=y_limits)
        )
    return charts


def _build_dot_series(x: Floats, y: Floats, role: str) -> Series:
    return Series("", x[:_MAX_PLOTTED_ROWS], y[:_MAX_PLOTTED_ROWS], role=role, draw_style="dots")


def _format_slope(slope: float) -> str:
    return format_fixed(slope) if 0.1 <= abs(slope) < 100 else format_number(slope, 2)


def _compute_symmetric_limits(arrays: list[Floats]) -> tuple[float, float]:
    max_magnitude = max((float(abs(values).max()) for values in arrays), default=1.0)
    return -max_magnitude, max_magnitude


def _compute_predictions(
    context: NarrationContext, state: ModelState
) -> dict[str, tuple[Floats, Floats]]:
    """Return the predicted means and the actual responses, keyed as by `get_sample_data`."""
    family = context.trace.dataset.family
    return {
        role: (family.apply_inverse_link(state.intercept + state.estimates @ x), y)
        for role, (x, y) in get_sample_data(context, state, state.column_indices.tolist()).items()
    }


def build_prediction_charts(context: NarrationContext, frame_index: int) -> list[Chart]:
    """Return actual against predicted responses for each sample, with common axis limits."""
    state = context.trace.frames[frame_index].state
    family = context.trace.dataset.family
    if np.isnan(state.intercept):
        return [Chart("layers", "There are no coefficients to predict with", "", "", [])]
    predictions = _compute_predictions(context, state)
    all_values = np.concatenate([values for pair in predictions.values() for values in pair])
    limits = (all_values.min(), all_values.max())
    diagonal = Series("", np.array(limits), np.array(limits))
    fit_measures = context.trace.compute_fit_measures(state)
    charts = []
    for (role, (predicted, y)), fit_measure in zip(predictions.items(), fit_measures, strict=False):
        if family.is_binary:  # without jitter, all the points would lie on y = 0 and y = 1
            y = y + np.random.default_rng(0).uniform(0, 0.12, len(y)) * (1 - 2 * y)
        title = f"{_SAMPLE_TITLES[role]}: {family.labels.fit_measure} {format_fixed(fit_measure)}"
        series = [diagonal, _build_dot_series(predicted, y, role)]
        charts.append(
            Chart(
                "layers", title, "predicted", "observed", series, x_limits=limits, y_limits=limits
            )
        )
    return charts


def build_time_series_charts(
    context: NarrationContext, frame_index: int, column_index: int
) -> list[Chart]:
    """Return two charts in row order: the response with its predictions, and one column.

    Any holdout rows follow the training rows. Long series are thinned to `_MAX_PLOTTED_ROWS`.
    """
    state = context.trace.frames[frame_index].state
    predictions = _compute_predictions(context, state)
    predicted, actual = map(np.concatenate, zip(*predictions.values(), strict=True))
    column_samples = get_sample_data(context, state, [column_index])
    column_values = np.concatenate([x[0] for x, _ in column_samples.values()])
    stride = len(actual) // _MAX_PLOTTED_ROWS + 1
    time = np.arange(1.0, len(actual) + 1)[::stride]
    reference_lines = [(state.row_count + 0.5, "holdout →")] if "fresh" in predictions else []
    response_series = [
        Series(f"observed {context.response_name}", time, actual[::stride], role="fitted"),
        Series("predicted", time, predicted[::stride], role="fresh"),
    ]
    term_index = int(context.trace.dataset.term_by_column[column_index])
    truth = context.get_truth(term_index)
    column_label = context.get_column_label(column_index)
    column_title = column_label
    if truth:
        column_title += f", {context.describe_truth(term_index, state)}"
    column_series = [Series("", time, column_values[::stride], role=truth or "tuning")]
    return [
        Chart("layers", title, "time", y_label, series, reference_lines=reference_lines)
        for title, y_label, series in (
            ("The response over time", context.response_name, response_series),
            (column_title, column_label, column_series),
        )
    ]
