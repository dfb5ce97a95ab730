"""Describe a stepwise search's entries and removals, and the moves that it rejected."""

from stepaway.engine.fitting.codes import StopReason
from stepaway.engine.methods import Method
from stepaway.engine.numerics.distributions import compute_sidak_p_value
from stepaway.engine.search.criteria import CRITERION_NAMES
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import Frame, ModelState, TermTest
from stepaway.reports.narration.context import NarrationContext, format_model_error
from stepaway.reports.numbers import (
    capitalise_first,
    format_number,
    format_p_phrase,
    format_percent,
    get_criterion_name,
)


def get_improvement_verb(method: Method, opposite: bool = False) -> str:
    """Return "raise" or "lower", whichever improves the criterion; with `opposite`, the other."""
    is_maximised = method.criterion == "adjusted-r2"
    return "raise" if is_maximised != opposite else "lower"


def describe_move(context: NarrationContext, frame: Frame, previous_state: ModelState) -> str:
    """Return sentences on an entry or removal that a test decided, with the term's visible role."""
    term_index, test = _get_term_and_test(frame)
    name = context.term_names[term_index]
    evidence = _describe_evidence(context, frame)
    tested_count = frame.tested_term_count
    if frame.action == "remove":
        role_text = context.describe_removed_term(term_index, frame.state)
        return f"{name}, the weakest of {tested_count:,}, left {evidence}{role_text}"
    if validation_test := previous_state.get_validation_test(term_index):
        qualifier = (
            f", and {format_p_phrase(validation_test.p_value)} on the validation rows: "
            f"the best of {tested_count:,} to pass both"
        )
    else:
        qualifier = describe_multiplicity(context, test, tested_count) or ", as the only one left"
    role_text = context.describe_entered_term(term_index, frame.state)
    return f"{name} entered {evidence}{qualifier}. {role_text}".strip()


def describe_multiplicity(context: NarrationContext, test: TermTest, tested_count: int) -> str:
    """Return a closing clause with the Šidák-adjusted p-value of the best of `tested_count` tests.

    Terms that a screen rejected also count as tests. With fewer than two tests, return "".
    """
    dataset = context.trace.dataset
    test_count = context.trace.count_total_tests(tested_count)
    if test_count < 2:
        return ""
    if not dataset.has_independent_rows:
        return f", but it is the best of {test_count:,}, on rows that are not independent"
    adjusted_p_value = compute_sidak_p_value(test.p_value, test_count)
    frequency = "under 0.1%"
    if adjusted_p_value >= 0.0005:
        frequency = format_percent(adjusted_p_value)
        # Correlated candidates give fewer effective tests, so the adjustment is an upper bound.
        if not dataset.has_independent_candidates:
            frequency = f"up to {frequency}"
    conjunction = "but" if adjusted_p_value >= 0.05 else "and"
    return (
        f", {conjunction} the best of {test_count:,} would do as well {frequency} "
        "of the time by chance"
    )


def describe_error_change(
    context: NarrationContext, previous_state: ModelState, state: ModelState
) -> str:
    """Return how the training and holdout errors changed, or "" unless `context.shows_truth`."""
    if not context.shows_truth:
        return ""
    trace = context.trace

    def get_direction(sample: str) -> str:
        metric = f"{trace.dataset.error_metric}_{sample}"
        change = state.fit_measures[metric] - previous_state.fit_measures[metric]
        return "rose" if change > 0 else "fell"

    training_direction = get_direction("in")
    holdout_direction = get_direction("out")
    conjunction = "and" if training_direction == holdout_direction else "but"
    return (
        f"{capitalise_first(context.error_name)} {training_direction} "
        f"to {format_model_error(trace, state, 'in')} in training, {conjunction} "
        f"{holdout_direction} to {format_model_error(trace, state, 'out')} on the holdout."
    )


def describe_rejected_move(context: NarrationContext, frame: Frame) -> str:
    """Return the narration of a "no entry" or "no removal" frame: why its best move failed."""
    if frame.term_index is None:
        return (
            f"Nothing enters: none of the {frame.tested_term_count:,} is confirmed "
            "on the validation rows."
        )
    term_index, test = _get_term_and_test(frame)
    method = context.trace.method
    name = context.term_names[term_index]
    is_entry = frame.action == "no entry"
    if frame.is_refused:
        if context.trace.stop_reason == StopReason.NO_CONVERGENCE:
            return f"{name} qualifies, but the fit with it does not converge. The search stops."
        return (
            f"{name} qualifies, but with it the model separates events from non-events, so "
            "its odds ratio has no finite estimate. The search stops without it."
        )
    if not method.uses_p_values:
        noun = "confirmed move" if method.confirms_entries else "move"
        return (
            f"No {noun} {get_improvement_verb(method)}s {get_criterion_name(method)}: "
            f"the best, {'adding' if is_entry else 'removing'} {name}, "
            f"{get_improvement_verb(method, opposite=True)}s it by "
            f"{_format_criterion_change(context, frame)}."
        )
    alpha = method.enter if is_entry else method.remove
    p_phrase = format_p_phrase(test.p_value, alpha)
    truth = context.get_truth(term_index)
    if not is_entry:
        text = f"Nothing leaves: the weakest, {name}, has {p_phrase}, not above {alpha:g}."
        if truth in (TermRole.NOISE, TermRole.PROXY):
            text += f" It is {context.describe_truth(term_index, frame.state)}, and it stays."
        return text
    candidate_text = (
        "the best that is confirmed" if method.confirms_entries else "the best candidate"
    )
    reason = f", not below {alpha:g}"
    if method.uses_sidak and test.p_value < alpha:
        reason = describe_multiplicity(context, test, frame.tested_term_count)
        reason = reason.replace(", and", ", but", 1)
    text = f"Nothing enters: {candidate_text}, {name}, has {p_phrase}{reason}."
    if truth == TermRole.TRUE:
        text += " It is a true variable, and stays outside."
    return text


def _get_term_and_test(frame: Frame) -> tuple[int, TermTest]:
    assert frame.term_index is not None
    assert frame.test is not None
    return frame.term_index, frame.test


def _format_criterion_change(context: NarrationContext, frame: Frame) -> str:
    """Return the magnitude of the change in the criterion from moving the frame's term."""
    change = context.trace.compute_criterion_change(frame.state, *_get_term_and_test(frame))
    return format_number(abs(change))


def _describe_evidence(context: NarrationContext, frame: Frame) -> str:
    """Return a phrase to follow "entered" or "left": the p-value or the change in the criterion."""
    method = context.trace.method
    _, test = _get_term_and_test(frame)
    if test.df == 0:
        return "as it adds nothing to the others"
    if method.criterion in CRITERION_NAMES:
        verb = "cut" if get_improvement_verb(method) == "lower" else "raised"
        change = _format_criterion_change(context, frame)
        return f"and {verb} {get_criterion_name(method)} by {change}"
    alpha = method.enter if frame.action == "enter" else method.remove
    return f"with {format_p_phrase(test.p_value, alpha if method.uses_p_values else 0.05)}"
