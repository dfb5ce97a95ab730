"""Describe the user's moves in manual mode, and compare the result with the automatic search."""

from collections.abc import Iterator

from stepaway.engine.trace.frames import Frame, ModelState
from stepaway.reports.narration.context import NarrationContext, format_model_error
from stepaway.reports.narration.steps import describe_error_change
from stepaway.reports.narration.verdict import describe_verdict
from stepaway.reports.numbers import format_count, format_number, format_p_phrase


def describe_manual_move(
    context: NarrationContext, frame: Frame, previous_state: ModelState
) -> str:
    """Return the user's move and the change in error; or instructions, if `frame` has no move."""
    trace = context.trace
    if frame.term_index is None or frame.test is None:
        challenge = ""
        if trace.dataset.replicate_data:
            challenge = "Can you predict the holdout rows better than the search?"
        return f"In manual mode, you add or remove any variable. {challenge}"
    name = context.term_names[frame.term_index]
    p_phrase = format_p_phrase(frame.test.p_value)
    if frame.action == "enter":
        role_text = context.describe_entered_term(frame.term_index, frame.state)
        text = f"You added {name}, which had {p_phrase}. {role_text}"
    else:
        role_text = context.describe_removed_term(frame.term_index, frame.state)
        text = f"You removed {name}, which had {p_phrase}{role_text}"
    if error_change := describe_error_change(context, previous_state, frame.state):
        return f"{text} {error_change}"
    training_error = format_model_error(trace, frame.state, "in")
    return f"{text} Training {context.error_name} is {training_error}."


def describe_manual_verdict(context: NarrationContext) -> Iterator[str]:
    """Yield sentences that compare the user's holdout error with that of `reference_trace`.

    If the holdout is not visible or the search failed, yield the ordinary verdict.
    """
    trace = context.trace
    reference_trace = trace.reference_trace
    assert reference_trace is not None
    if not context.shows_truth or reference_trace.has_failed:
        yield from describe_verdict(context)
        return
    metric = f"{trace.dataset.error_metric}_out"
    user_error = trace.final_state.fit_measures[metric]
    search_error = reference_trace.final_state.fit_measures[metric]
    outcome = "You beat the search" if user_error < search_error else "The search wins"
    if abs(user_error - search_error) <= 1e-9 * search_error:
        outcome = "You tie with the search"
    # Use the fewest significant digits that distinguish the two errors.
    digits = next(
        (n for n in (3, 4, 5) if format_number(user_error, n) != format_number(search_error, n)), 3
    )
    yield (
        f"{outcome}: holdout {context.error_name} is {format_number(user_error, digits)} with your "
        f"{format_count(len(trace.final_state.term_indices), 'variable')}, and "
        f"{format_number(search_error, digits)} with its "
        f"{len(reference_trace.final_state.term_indices):,}."
    )
    if trace.is_worse_than_null_model(trace.final_state):
        text = f"Your {context.error_name} is worse than the null model's"
        if trace.dataset.family.is_binary:
            text += ": unlike AUC, it punishes overconfidence"
        yield f"{text}."
    yield next(describe_verdict(context))
