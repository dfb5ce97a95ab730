"""Build charts of a trace's steps up to any frame, for the app and for image files."""

import math

import numpy as np

from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import STEP_ACTIONS, Frame
from stepaway.reports.charts.chart import Chart, Series
from stepaway.reports.narration.context import NarrationContext, format_model_error
from stepaway.reports.numbers import capitalise_first, format_number

_MAX_PLOTTED_COEFFICIENTS = 40
# On a tuned path the y axis ends at this multiple of the null model's error. Otherwise the error
# of a nearly unpenalised fit would flatten the rest of the curve.
_MAX_NULL_ERROR_RATIO = 1.6
_NULL_MODEL_LABEL = "null model"
_SAMPLE_LABELS = {"in": "training", "out": "holdout"}


def _get_plotted_steps(
    context: NarrationContext, frame_index: int
) -> tuple[list[Frame], Floats, int, int]:
    """Return the path's frames, their step numbers, the visible count and the current index.

    A tuned path continues past its chosen point. From the "chosen" frame on, the whole path is
    visible and the current index is that of the chosen point.
    """
    frames = list(context.trace.frames)
    choice = context.trace.tuning_choice
    path_end = next((i for i, frame in enumerate(frames) if frame.action == "chosen"), len(frames))
    frames = frames[:path_end]
    steps = np.cumsum([frame.action in (*STEP_ACTIONS, "fit") for frame in frames], dtype=float)
    if choice is None or frame_index < path_end:
        return frames, steps, frame_index + 1, frame_index
    return frames, steps, path_end, choice.frame_index


def _build_chosen_step_line(
    context: NarrationContext, steps: Floats, visible_count: int
) -> list[tuple[float, str]]:
    """Return the reference line at the step that tuning chose, if that step is visible."""
    choice = context.trace.tuning_choice
    if choice and choice.frame_index < visible_count:
        return [(steps[choice.frame_index], "chosen")]
    return []


def build_errors_chart(context: NarrationContext, frame_index: int) -> Chart:
    """Return the training, holdout and tuning errors by step, up to `frame_index`.

    The holdout curve and the horizontal baselines appear only if `context.shows_truth`.
    """
    trace = context.trace
    frames, steps, visible_count, current_index = _get_plotted_steps(context, frame_index)
    curves = _build_error_curves(context, frames, frame_index, current_index)
    baselines = _get_baseline_errors(context)
    series = [
        Series(label, steps[[0, -1]], np.full(2, error), draw_style="level")
        for label, error in baselines.items()
        if math.isfinite(error)
    ]
    # The limits cover the whole path, so that they do not change from step to step.
    errors = np.concatenate([y for _, y in curves.values()] + [line.y for line in series])
    y_limits: tuple[float, float] = (0, 1)
    if np.isfinite(errors).any():
        y_limits = (np.nanmin(errors), np.nanmax(errors))
    if trace.method.kind.get_path_kind(trace.method) is not None:
        choice = trace.tuning_choice
        reference_error = baselines.get(_NULL_MODEL_LABEL) or (
            choice.min_error if choice else math.inf
        )
        final_index = choice.frame_index if choice else -1
        final_error = np.nanmax([0, *(y[final_index] for _, y in curves.values())])
        upper_bound = max(_MAX_NULL_ERROR_RATIO * reference_error, 1.1 * final_error)
        y_limits = (y_limits[0], min(y_limits[1], upper_bound))
    # Models that were fitted only to screen the candidates are not part of the search.
    search_start = next(
        (i for i, frame in enumerate(frames) if frame.action == "start"), current_index
    )
    first_index = min(search_start, current_index)
    visible = slice(first_index, visible_count)
    series += [
        Series(
            label, steps[visible], y[visible], role=role, marker_index=current_index - first_index
        )
        for role, (label, y) in curves.items()
    ]
    error_name = trace.dataset.family.labels.error_name
    if len(curves) == 1:  # no legend names the sample
        error_name = f"training {error_name}"
    return Chart(
        "layers",
        f"{capitalise_first(error_name)} by step",
        "step",
        error_name,
        series,
        reference_lines=_build_chosen_step_line(context, steps, visible_count),
        x_limits=(0, max(steps[-1], 1)),
        y_limits=y_limits,
        has_integer_x=True,
        quotes_markers=True,
    )


def _build_error_curves(
    context: NarrationContext, frames: list[Frame], frame_index: int, current_index: int
) -> dict[str, tuple[str, Floats]]:
    """Return each error curve's legend label and its value at each of `frames`, by role.

    The labels quote the errors of the trace's frame at `frame_index`, and the tuning error of
    `frames[current_index]`.
    """
    trace = context.trace
    criterion = trace.method.tuning_criterion
    sample_by_role = {"fitted": "in", "fresh": "out"} if context.shows_truth else {"fitted": "in"}
    curves = {}
    for role, sample in sample_by_role.items():
        error_text = format_model_error(trace, trace.frames[frame_index].state, sample)
        label = f"{_SAMPLE_LABELS[sample]} {error_text}"
        metric = f"{trace.dataset.error_metric}_{sample}"
        curves[role] = (label, np.array([frame.state.fit_measures[metric] for frame in frames]))
    if criterion:
        name = "cross-validated" if criterion == "cv" else "validation"
        label = f"{name} {format_number(frames[current_index].tuning_error)}"
        curves["tuning"] = (label, np.array([frame.tuning_error for frame in frames]))
    return curves


def _get_baseline_errors(context: NarrationContext) -> dict[str, float]:
    """Return the holdout errors of the null and true models and any reference trace, by label."""
    if not context.shows_truth:
        return {}
    trace = context.trace
    baselines = {
        _NULL_MODEL_LABEL: trace.dataset.null_model_error,
        "true model": trace.oracle_error,
    }
    if trace.reference_trace:
        fit_measures = trace.reference_trace.final_state.fit_measures
        baselines["the search"] = fit_measures[f"{trace.dataset.error_metric}_out"]
    return baselines


def build_path_chart(context: NarrationContext, frame_index: int) -> Chart:
    """Return the coefficient paths by step, up to `frame_index`.

    Estimates are multiplied by their columns' standard deviations, unless those are all equal.
    """
    trace = context.trace
    dataset = trace.dataset
    frames, steps, visible_count, current_index = _get_plotted_steps(context, frame_index)
    if dataset.replicate_data:
        standard_deviations = dataset.candidate_covariance.standard_deviations
    else:
        standard_deviations = dataset.x.std(axis=1)
    is_standardised = np.ptp(standard_deviations) != 0
    scales = standard_deviations if is_standardised else np.ones(len(standard_deviations))
    column_indices = _choose_path_columns(context, frames, scales)
    paths = np.zeros((len(frames), len(column_indices)))
    coefficients = np.zeros(len(scales))
    for row, frame in zip(paths, frames, strict=True):
        coefficients[:] = 0.0
        coefficients[frame.state.column_indices] = frame.state.estimates
        row[:] = coefficients[column_indices] * scales[column_indices]
    series = []
    for column_index, y in zip(column_indices.tolist(), paths.T, strict=True):
        truth = context.get_truth(int(dataset.term_by_column[column_index]))
        # A line of one point is invisible without a marker.
        has_marker = truth == TermRole.TRUE or visible_count == 1
        series.append(
            Series(
                str(truth or ""),
                steps[:visible_count],
                y[:visible_count],
                role=truth or "fitted",
                marker_index=current_index if has_marker else None,
            )
        )
    y_bound = float(abs(paths).max(initial=0))
    if trace.method.kind.get_path_kind(trace.method) is not None:
        final_index = trace.tuning_choice.frame_index if trace.tuning_choice else -1
        max_final = abs(paths[final_index]).max(initial=0)
        max_true = abs(dataset.true_coefficients * scales).max() if context.shows_truth else 0
        y_bound = min(y_bound, 3 * float(max(max_final, max_true)) or y_bound)
    return Chart(
        "layers",
        "Estimates by step",
        "step",
        "estimate per SD" if is_standardised else "estimate",
        series,
        reference_lines=_build_chosen_step_line(context, steps, visible_count),
        x_limits=(0, max(steps[-1], 1)),
        y_limits=(max(-y_bound, paths.min(initial=0)), min(y_bound, paths.max(initial=0))),
        has_integer_x=True,
    )


def _choose_path_columns(context: NarrationContext, frames: list[Frame], scales: Floats) -> Ints:
    """Return the indices of the columns to plot, in drawing order: the highest priority last.

    True columns have priority if `context.shows_truth`. The others are ranked by their largest
    |estimate| × `scales` over a sample of about 50 frames.
    """
    dataset = context.trace.dataset
    priorities = np.zeros(len(dataset.x))
    for frame in frames[:: len(frames) // 50 + 1] + frames[-1:]:
        in_model = frame.state.column_indices
        priorities[in_model] = np.maximum(priorities[in_model], abs(frame.state.estimates))
    priorities *= scales
    if context.shows_truth:
        priorities[dataset.true_coefficients != 0] = np.inf
    column_count = min(_MAX_PLOTTED_COEFFICIENTS, np.count_nonzero(priorities))
    return np.argsort(-priorities, kind="stable")[:column_count][::-1]


def build_intervals_chart(context: NarrationContext, frame_index: int) -> Chart:
    """Return the estimates and 95% intervals at `frame_index`, with any visible true values."""
    state = context.trace.frames[frame_index].state
    dataset = context.trace.dataset
    model_size = len(state.column_indices)
    plotted_indices = np.arange(min(model_size, _MAX_PLOTTED_COEFFICIENTS))
    column_indices = state.column_indices[plotted_indices]
    x = plotted_indices.astype(float)
    roles = [context.get_truth(int(dataset.term_by_column[index])) for index in column_indices]
    truths = [role for role in roles if role] if context.shows_truth else []
    bounds = (state.intervals.lower[plotted_indices], state.intervals.upper[plotted_indices])
    estimates = state.estimates[plotted_indices]
    series = [Series("estimate", x, estimates, truths=truths, interval_bounds=bounds)]
    if context.shows_truth:
        series.append(Series("true value", x, dataset.true_coefficients[column_indices]))
    if not state.has_interval.any():
        title = "Estimates"
    elif context.shows_truth:
        miss_count = context.trace.compute_noncoverage_mask(state).sum()
        title = f"{miss_count:,} of {model_size:,} intervals miss the true value"
    else:
        title = "Estimates, with 95% intervals"
    if len(plotted_indices) < model_size:
        title += f" (the first {len(plotted_indices)})"
    labels = list(map(context.get_column_label, column_indices))
    return Chart("intervals", title, "estimate", "", series, labels)
