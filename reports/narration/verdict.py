"""Describe the final model of a selection."""

import math
from collections.abc import Iterator, Sequence

from stepaway.engine.fitting.codes import StopReason
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import ModelState
from stepaway.reports.narration.context import NarrationContext, format_model_error
from stepaway.reports.narration.definitions import AUC_DEFINITION
from stepaway.reports.numbers import format_count, format_fixed, format_list, format_number

SUSPICIOUS_R_SQUARED = 0.999  # on real data, a higher R² suggests a leak or a saturated model
_STOP_MESSAGES: dict[StopReason | None, str] = {
    StopReason.NO_CANDIDATES: "No candidate is left to test.",
    StopReason.NO_DEGREES_OF_FREEDOM: (
        "The rows have run out: one more variable could not be tested."
    ),
    StopReason.PERFECT_FIT: "A perfect fit ended it.",
    StopReason.CYCLE: "The search cycled: the same moves would repeat for ever.",
    StopReason.SEPARATION: "It stopped at separation.",
    StopReason.NO_CONVERGENCE: "It stopped because a fit did not converge.",
}
_FAILURE_MESSAGES: dict[StopReason | None, str] = {
    StopReason.SEPARATION: "its variables split events from non-events perfectly (separation)",
    StopReason.NO_CONVERGENCE: "its estimates did not converge",
    StopReason.NO_DEGREES_OF_FREEDOM: "it has too many variables for its rows",
    StopReason.TOO_FEW_EVENTS: "there are too few events to cross-validate",
}


def describe_verdict(context: NarrationContext) -> Iterator[str]:
    """Yield sentences on what was selected, any separation, the fit and an abnormal stop reason."""
    trace = context.trace
    state = trace.final_state
    if trace.has_failed:
        yield f"The model cannot be fitted: {_FAILURE_MESSAGES[trace.stop_reason]}."
        return
    unforced_terms = [i for i in state.term_indices if not trace.dataset.terms[i].is_forced]
    noise_terms = [i for i in unforced_terms if context.get_truth(i) == TermRole.NOISE]
    if math.isnan(state.intercept):
        yield "It predicts without coefficients, so nothing counts as selected."
    elif not trace.method.kind.selects_terms:
        if unforced_terms:
            term_count = len(state.term_indices)
            yield f"It keeps all {term_count:,} variables, and shrinks their estimates."
        else:
            yield "It shrinks every penalised estimate to 0."
    elif context.shows_truth:
        proxy_terms = [i for i in unforced_terms if context.get_truth(i) == TermRole.PROXY]
        yield _describe_support_recovery(context, state, noise_terms, proxy_terms)
    else:
        text = f"The model has {format_count(len(state.term_indices), 'variable')}"
        if trace.method.kind.has_tests:
            text += f", {len(state.significant_terms)} with p < 0.05"
        yield f"{text}."
        if (
            trace.dataset.family.is_perfect_fit(state.fit_measures, 1 - SUSPICIOUS_R_SQUARED)
            and not context.hides_truth
        ):
            yield "Its fit is suspiciously perfect."
        if noise_terms:
            decoys = format_count(len(noise_terms), "decoy")
            yield f"{decoys} got in: {context.format_terms(noise_terms)}."
    if diverged_columns := state.column_indices[state.diverged_mask[1:]].tolist():
        labels = format_list(list(map(context.get_column_label, diverged_columns)))
        yield f"Partial separation leaves no finite estimate for {labels}."
    if state.term_indices or math.isnan(state.intercept):
        yield describe_fit_quality(context, state)
    if stop_message := _STOP_MESSAGES.get(trace.stop_reason):
        yield stop_message


def _describe_support_recovery(
    context: NarrationContext,
    state: ModelState,
    noise_terms: Sequence[int],
    proxy_terms: Sequence[int],
) -> str:
    """Return a sentence on the true terms found and missed, and the nuisance terms selected."""
    subject = "Your model" if context.trace.reference_trace else "It"
    true_terms = context.trace.dataset.true_term_indices
    missed_terms = [index for index in true_terms if index not in state.term_indices]
    noise_text = format_count(len(noise_terms), "noise variable")
    if not true_terms and not noise_terms:
        return "No variable is true here, and this time nothing was selected."
    if not true_terms:
        return f"No variable is true here, yet {subject.lower()} kept {noise_text}."
    recovered_count = len(true_terms) - len(missed_terms)
    text = f"{subject} found {recovered_count} of {format_count(len(true_terms), 'true variable')}"
    if context.is_brief:
        if proxy_terms:
            noise_text = format_count(len(noise_terms) + len(proxy_terms), "nuisance variable")
        return f"{text} and let in {noise_text if noise_terms or proxy_terms else 'no noise'}."
    if missed_terms:
        text += f", missed {context.format_terms(missed_terms, 3)},"
    nuisance_parts = []
    if proxy_terms:
        pairs = [
            f"{context.term_names[index]} for {context.get_proxied_name(index, state)}"
            for index in proxy_terms
        ]
        proxy_text = format_count(len(proxy_terms), "proxy", "proxies")
        nuisance_parts.append(f"{proxy_text} ({format_list(pairs, 2)})")
    if noise_terms:
        max_items = 2 if proxy_terms else 3
        nuisance_parts.append(f"{noise_text} ({context.format_terms(noise_terms, max_items)})")
    return f"{text} and let in {' and '.join(nuisance_parts) or 'no noise'}."


def describe_fit_quality(context: NarrationContext, state: ModelState) -> str:
    """Return sentences with the training fit and, if visible, the training and holdout errors."""
    trace = context.trace
    family = trace.dataset.family
    fit_value = format_fixed(trace.compute_fit_measures(state)[0])
    fit_name = family.labels.fit_measure
    if family.is_binary:
        fit_name += f", {AUC_DEFINITION},"
    if not context.shows_truth:
        return f"{fit_name} is {fit_value}."
    training_text = format_model_error(trace, state, "in")
    training_error = state.fit_measures[f"{family.error_metric}_in"]
    holdout_error = state.fit_measures[f"{family.error_metric}_out"]
    holdout_text = format_number(holdout_error)
    is_worse = trace.is_worse_than_null_model(state)
    if is_worse and family.is_binary:
        return (
            f"AUC, which only scores ranking, is {fit_value}. Log loss also punishes "
            f"overconfidence: it is {training_text} in training but {holdout_text} on the "
            "holdout, worse than the null model's."
        )
    conjunction = "but" if holdout_error > 1.1 * training_error else "and"
    text = (
        f"{fit_name} is {fit_value}, {conjunction} {context.error_name} goes from {training_text} "
        f"in training to {holdout_text} on the holdout"
    )
    if is_worse:
        text += ": worse than the null model, which has no variables"
    return f"{text}."
