"""Describe the steps of a path, such as the lasso's or ridge's, and the point that is chosen."""

import math

import numpy as np

from stepaway.engine.trace.frames import Frame, ModelState
from stepaway.engine.tuning import paths
from stepaway.reports.narration.context import NarrationContext, format_model_error
from stepaway.reports.numbers import (
    capitalise_first,
    format_count,
    format_list,
    format_number,
    format_percent,
    get_tuning_name,
)


def describe_path_step(context: NarrationContext, frame: Frame) -> str:
    """Return sentences on a path point, or on an entry or removal that no test decided."""
    method = context.trace.method
    state = frame.state
    term_index = frame.term_index
    path_kind = method.kind.get_path_kind(method)
    penalty = format_number(frame.penalty)
    if path_kind == paths.SUBSETS:
        names = context.format_terms(state.term_indices, 6)
        return f"The best subset of {len(state.term_indices):,} is {names}."
    if path_kind == paths.PRIOR:
        weight = format_percent(frame.penalty or 0)
        return (
            f"The prior has {weight} of its weight. {_describe_estimate_distance(context, state)}"
        )
    if path_kind == paths.RIDGE:
        if frame.penalty == math.inf:
            return "At the limit of the penalty, every estimate is 0."
        return f"The penalty grows to {penalty}. {_describe_estimate_distance(context, state)}"
    if term_index is None:
        return f"The penalty falls to {penalty}. {_describe_true_effect_ratio(context, state)}"
    name = context.term_names[term_index]
    if path_kind != paths.ELIMINATION and frame.action == "enter":
        role_text = context.describe_entered_term(term_index, state)
        shrinkage_text = "" if context.is_brief else _describe_true_effect_ratio(context, state)
        return f"The penalty falls to {penalty}, and lets {name} in. {role_text} {shrinkage_text}"
    role_text = context.describe_removed_term(term_index, state)
    is_single_level = term_index in state.term_indices  # the term's other levels remain
    if path_kind == paths.ELIMINATION:
        removed = f"A level of {name}" if is_single_level else name
        return f"{removed} had the smallest standardised estimate, and left{role_text}"
    removed = f"a level of {name}" if is_single_level else name
    return f"At a penalty of {penalty}, {removed} shrinks back to 0 and leaves{role_text}"


def describe_path_errors(context: NarrationContext, frame_index: int) -> str:
    """Return a sentence with the frame's training error, and any tuning and holdout errors."""
    trace = context.trace
    frame = trace.frames[frame_index]
    parts = [f"{format_model_error(trace, frame.state, 'in')} in training"]
    if math.isfinite(frame.tuning_error):
        tuning_name = get_tuning_name(trace.method, include_fold_count=False)
        tuning_text = f"{format_number(frame.tuning_error)} by {tuning_name}"
        if trace.tuning_choice and trace.tuning_choice.frame_index == frame_index:
            tuning_text += " (its choice)"
        parts.append(tuning_text)
    if context.shows_truth:
        parts.append(f"{format_model_error(trace, frame.state, 'out')} on the holdout")
    return f"{capitalise_first(context.error_name)} is {format_list(parts)}."


def describe_chosen_point(context: NarrationContext, frame: Frame) -> str:
    """Return the narration of a "chosen" frame: the step that tuning chose, why, and its model."""
    method = context.trace.method
    choice = context.trace.tuning_choice
    assert choice is not None
    error = format_number(frame.tuning_error)
    size_text = format_count(len(frame.state.term_indices), "variable")
    reason = f"where its {context.error_name} is lowest, {error}"
    if frame.tuning_error > choice.min_error * (1 + 1e-9):
        if method.rule == "min":
            reason = "where the path on all the rows comes to an end"
        else:
            min_error = format_number(choice.min_error)
            reason = (
                f"the simplest whose {context.error_name}, {error}, is within one standard error "
                f"of the lowest, {min_error}"
            )
    step_number = context.trace.count_steps_through(choice.frame_index)
    text = f"{capitalise_first(get_tuning_name(method))} picks step {step_number}, {reason}."
    if not method.kind.selects_terms:
        return f"{text} {_describe_estimate_distance(context, frame.state)}"
    if not frame.state.term_indices:
        return f"{text} That model has no variables."
    if method.build_parameters().is_relaxed:
        return (
            f"{text} It has {size_text}, each estimated as {choice.relaxation_gamma:.0%} of the "
            f"lasso's value and {1 - choice.relaxation_gamma:.0%} of the unpenalised refit's."
        )
    if not method.kind.has_tests:
        return f"{text} It has {size_text}. {_describe_true_effect_ratio(context, frame.state)}"
    if method.build_parameters().splits_sample:
        return f"{text} It has {size_text}."
    return f"{text} It has {size_text}. Its naive p-values still ignore the search."


def _standardise_coefficients(
    context: NarrationContext, state: ModelState
) -> tuple[np.ndarray, np.ndarray]:
    """Return the estimated and true coefficients of all columns, per standard deviation."""
    dataset = context.trace.dataset
    estimates = np.zeros(len(dataset.x))
    estimates[state.column_indices] = state.estimates
    standard_deviations = dataset.candidate_covariance.standard_deviations
    return estimates * standard_deviations, dataset.true_coefficients * standard_deviations


def _describe_true_effect_ratio(context: NarrationContext, state: ModelState) -> str:
    """Return a sentence on the shrinkage b·β / β·β of the standardised coefficients, or ""."""
    if not (context.shows_truth and context.trace.dataset.true_term_indices):
        return ""
    estimates, true_coefficients = _standardise_coefficients(context, state)
    ratio = float(estimates @ true_coefficients / (true_coefficients @ true_coefficients))
    return (
        f"True effects are estimated at {ratio:z.0%} of their size." if abs(ratio) >= 0.005 else ""
    )


def _describe_estimate_distance(context: NarrationContext, state: ModelState) -> str:
    """Return a sentence on the standardised ‖b − β‖, relative to the path's start.

    Unless `context.shows_truth`, it describes ‖b‖ instead.
    """
    start_state = next(frame.state for frame in context.trace.frames if frame.action == "start")
    if not context.shows_truth:
        standard_deviations = context.trace.dataset.x.std(axis=1)
        norm, start_norm = (
            np.linalg.norm(model.estimates * standard_deviations[model.column_indices])
            for model in (state, start_state)
        )
        if not start_norm:
            return ""
        return f"Estimates are at {norm / start_norm:.0%} of their starting size."
    distance = np.linalg.norm(np.subtract(*_standardise_coefficients(context, state)))
    start_distance = np.linalg.norm(np.subtract(*_standardise_coefficients(context, start_state)))
    if not start_distance or abs(distance / start_distance - 1) < 0.005:
        return "Estimates have hardly moved."
    if distance < start_distance:
        change = f"{format_percent(1 - distance / start_distance)} nearer"
    else:
        change = f"{distance / start_distance - 1:.0%} further from"
    return f"Estimates are {change} the truth than at the start."
