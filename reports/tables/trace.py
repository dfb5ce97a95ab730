"""Build the report of one selection: its steps, its final model and its verdict."""

import math
from typing import Any

from stepaway.engine.search.criteria import CRITERION_NAMES
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import Frame, ModelState, TermTest, Trace
from stepaway.reports.document import Block, Heading, Report, Table
from stepaway.reports.narration.context import NarrationContext, format_model_error
from stepaway.reports.narration.definitions import SIGN_PROBABILITY_DEFINITION
from stepaway.reports.narration.narrator import Narrator
from stepaway.reports.numbers import (
    MISSING_TEXT,
    describe_method,
    format_count,
    format_list,
    format_number,
    format_p_value,
    format_percent,
    get_tuning_name,
)
from stepaway.reports.tables.reported_vs_true import build_reported_vs_true_table

_MAX_UNSELECTED_TERMS = 40
_MAX_CANDIDATE_ROWS = 6
STEP_KEYS = ("action", "variable", "statistic", "df", "p_value", "truth", "proxy_for")


def build_trace_report(trace: Trace, title: str, narrated: bool = False) -> Report:
    """Return the report of a finished trace. `narrated` adds each frame's narration."""
    narrator = Narrator.from_trace(trace)
    trace_record = build_trace_record(trace)
    blocks: list[Block] = [
        f"Method: {'manual mode' if trace.reference_trace else describe_method(trace.method)}.",
        *build_path_blocks(trace),
    ]
    if not trace.has_failed:
        blocks.append(build_model_table(trace))
        if trace.final_state.has_posterior:
            blocks.append(SIGN_PROBABILITY_DEFINITION)
        if not trace.dataset.replicate_data:
            blocks += build_unselected_blocks(trace)
    if narrated:
        blocks.append(Heading("Step by step"))
        blocks += [
            f"{narrator.get_frame_heading(i)}: {narrator.narrate_frame_in_full(i)}"
            for i in range(len(trace.frames) - 1)
        ]
    blocks += [Heading("Verdict"), " ".join(narrator.narrate_verdict())]
    if narrated and trace.dataset.replicate_data and not trace.has_failed:
        blocks.append(build_reported_vs_true_table(narrator))
    return Report(title, blocks, lambda: get_step_records(trace_record), trace_record)


def get_step_records(trace_record: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the step records; or one blank record if there are none, so that CSV has a header."""
    return list(trace_record["steps"]) or [dict.fromkeys(STEP_KEYS)]


def build_path_blocks(trace: Trace) -> list[Block]:
    """Return any screening result, the table of moves, any tuning choice and the stop reason."""
    blocks: list[Block] = []
    if trace.method.screen:
        names = _list_screened_names(trace)
        blocks.append(f"{len(names):,} passed the screen: {format_list(names, 20) or 'none'}.")
    if rows := [_build_path_row(trace, frame) for frame in trace.move_frames]:
        label_column_count = 3 if "truth" in rows[0] else 2
        cells = [list(row.values()) for row in rows]
        blocks.append(Table("Path", list(rows[0]), cells, label_column_count))
    blocks += [
        _describe_chosen_model(trace, frame) for frame in trace.frames if frame.action == "chosen"
    ]
    return [*blocks, _describe_stop_reason(trace)]


def _build_path_row(trace: Trace, frame: Frame) -> dict[str, str]:
    """Return the cells of one entry or removal, by header. Those that do not apply are absent."""
    assert frame.term_index is not None
    dataset = trace.dataset
    method = trace.method
    labels = dataset.family.labels
    row = {"step": frame.action, "variable": dataset.terms[frame.term_index].name}
    if (truth_label := _get_truth_label(trace, frame.term_index, frame.state)) is not None:
        row["truth"] = truth_label
    if test := frame.test:
        row[labels.statistic] = format_number(test.statistic, 4)
        if dataset.term_widths.max() > 1:
            row["df"] = str(test.df)
        alpha = method.enter if frame.action == "enter" else method.remove
        row["p"] = format_p_value(test.p_value, alpha)
    if frame.penalty is not None:
        row["penalty"] = format_number(frame.penalty, 4)
    if method.tuning_criterion:
        source = "CV" if method.tuning_criterion == "cv" else "validation"
        row[f"{source} {labels.error_name}"] = format_number(frame.tuning_error, 4)
    if method.criterion in CRITERION_NAMES:
        decimal_places = 4 if method.criterion == "adjusted-r2" else 2
        criterion_value = trace.compute_criterion(frame.state)
        row[CRITERION_NAMES[method.criterion]] = f"{criterion_value:.{decimal_places}f}"
    row[f"training {labels.error_name}"] = format_model_error(trace, frame.state, "in", 4)
    if dataset.replicate_data:
        row[f"holdout {labels.error_name}"] = format_model_error(trace, frame.state, "out", 4)
    return row


def _describe_stop_reason(trace: Trace) -> str:
    """Return the stop reason, with any refused term and any terms skipped as collinear."""
    text = f"Stop reason: {trace.stop_reason}"
    if trace.refused_term_index is not None:
        text += f", on adding {trace.dataset.terms[trace.refused_term_index].name}"
    collinear_names = _list_collinear_names(trace)
    if not collinear_names:
        return f"{text}."
    detail = "with the model" if trace.method.adds_terms else "with the others, and so never tested"
    if trace.final_state.diverged_mask.any():
        detail += " (in the rows that are not separated)"
    return f"{text}. Passed over as collinear {detail}: {format_list(collinear_names, 12)}."


def _describe_chosen_model(trace: Trace, frame: Frame) -> str:
    parts = []
    if trace.move_frames:
        parts.append(f"after {format_count(_count_moves_to_choice(trace) or 0, 'move')}")
    if frame.penalty is not None:
        parts.append(f"at a penalty of {format_number(frame.penalty, 4)}")
    error_name = trace.dataset.family.labels.error_name
    parts.append(f"whose {error_name} is {format_number(frame.tuning_error, 4)}")
    return f"Chosen by {get_tuning_name(trace.method)}: the model {', '.join(parts)}."


def _count_moves_to_choice(trace: Trace) -> int | None:
    """Return the number of moves that lead to the model chosen by tuning, or None if untuned."""
    if trace.tuning_choice is None:
        return None
    frames = trace.frames[: trace.tuning_choice.frame_index + 1]
    return sum(frame.action in ("enter", "remove") for frame in frames)


def build_model_table(trace: Trace, frame_index: int = -1, include_truth: bool = True) -> Table:
    """Return the coefficient table at `frame_index`.

    `include_truth` adds the true coefficients, if the data were generated.
    """
    dataset = trace.dataset
    frame = trace.frames[frame_index]
    state = frame.state
    coefficient_indices = range(len(state.column_indices))
    estimates = state.limiting_coefficients[1:]
    columns = {"": list(map(dataset.get_column_label, state.column_indices.tolist()))}
    if state.first_half_estimates is not None:
        columns["first half"] = [format_number(value, 4) for value in state.first_half_estimates]
    columns["estimate"] = [format_number(value, 4) for value in estimates]
    if state.has_posterior:
        columns["posterior s.d."] = list(map(format_number, state.standard_errors))
        columns["P(sign)"] = [
            format_percent(state.compute_sign_probability(i)) for i in coefficient_indices
        ]
    elif trace.method.kind.has_tests:
        columns["std. error"] = list(map(format_number, state.standard_errors))
        p_values = map(state.get_coefficient_p_value, coefficient_indices)
        columns["p"] = [MISSING_TEXT if p is None else format_p_value(p) for p in p_values]
    if ratio_header := dataset.family.labels.exp_coefficient:
        columns[ratio_header] = [format_number(compute_odds_ratio(value)) for value in estimates]
    if dataset.replicate_data and include_truth:
        columns["truth"] = [
            format_number(value, 4) for value in dataset.true_coefficients[state.column_indices]
        ]
    rows = list(map(list, zip(*columns.values(), strict=True)))
    if dataset.family.has_intercept:
        intercept = {"": "intercept", "estimate": format_number(state.limiting_coefficients[0], 4)}
        rows.insert(0, [intercept.get(header, "") for header in columns])
    title = "Final model" if frame.action == "verdict" else "The model so far"
    return Table(title, list(columns), rows)


def _list_entry_tests(state: ModelState) -> list[tuple[int, TermTest]]:
    """Return the index and entry test of each testable term outside the model, by ascending p."""
    entry_tests = [
        (term_index, test)
        for term_index in range(len(state.allowed_mask))
        if term_index not in state.term_indices and (test := state.get_term_test(term_index))
    ]
    return sorted(entry_tests, key=lambda pair: pair[1].log_p)


def build_candidate_table(context: NarrationContext, frame_index: int) -> Table:
    """Return the candidates with the smallest p-values to enter at `frame_index`."""
    state = context.trace.frames[frame_index].state
    rows = []
    for term_index, test in _list_entry_tests(state)[:_MAX_CANDIDATE_ROWS]:
        row = [context.term_names[term_index]]
        if context.shows_truth:
            row.append(context.describe_truth(term_index, context.trace.final_state))
        rows.append([*row, format_p_value(test.p_value)])
    headers = ["", "", "p"] if context.shows_truth else ["", "p"]
    return Table(
        "The strongest candidates outside", headers, rows, label_column_count=len(headers) - 1
    )


def build_unselected_blocks(trace: Trace) -> list[Block]:
    """Return a table of the unselected terms' tests to enter the final model, or [] if none."""
    entry_tests = _list_entry_tests(trace.final_state)
    if not entry_tests:
        return []
    rows = [
        [
            trace.dataset.terms[term_index].name,
            format_number(test.statistic, 4),
            str(test.df),
            format_p_value(test.p_value),
        ]
        for term_index, test in entry_tests[:_MAX_UNSELECTED_TERMS]
    ]
    headers = ["", trace.dataset.family.labels.statistic, "df", "p"]
    blocks: list[Block] = [
        Table("Left out: each term's test to enter the final model", headers, rows)
    ]
    if omitted_count := len(entry_tests) - len(rows):
        blocks.append(f"The other {omitted_count:,} are weaker; JSON and CSV have them all.")
    return blocks


def compute_odds_ratio(log_odds: float) -> float:
    """Return exp(`log_odds`), or NaN if `log_odds` is not finite or is 700 or more."""
    return math.exp(log_odds) if -math.inf < log_odds < 700 else math.nan


def build_trace_record(trace: Trace) -> dict[str, Any]:
    """Return the JSON record of a finished trace."""
    dataset = trace.dataset
    final_state = trace.final_state
    choice = trace.tuning_choice
    refused_index = trace.refused_term_index
    true_coefficients = None
    if dataset.replicate_data:
        true_coefficients = {
            dataset.get_column_label(column_index): float(dataset.true_coefficients[column_index])
            for column_index in dataset.true_coefficients.nonzero()[0].tolist()
        }
    fit_measures = {
        name: value for name, value in final_state.fit_measures.items() if math.isfinite(value)
    }
    return {
        "steps": [_build_step_record(trace, frame) for frame in trace.move_frames],
        "selected": trace.selected_names,
        "intercept": float(final_state.limiting_coefficients[0]),
        "coefficients": trace.coefficients,
        "stop_reason": trace.stop_reason,
        "standard_errors": trace.standard_errors,
        "p_values": trace.p_values,
        "true_coefficients": true_coefficients,
        "screened": _list_screened_names(trace) if trace.method.screen else None,
        "passed_over": _list_collinear_names(trace),
        "refused": None if refused_index is None else dataset.terms[refused_index].name,
        "failed": trace.has_failed,
        "chosen_step": _count_moves_to_choice(trace),
        "penalty": trace.frames[choice.frame_index].penalty if choice else None,
        "start": _compute_information_criteria(trace, _get_start_state(trace)),
        "fit": _compute_information_criteria(trace, final_state) | fit_measures,
    }


def _build_step_record(trace: Trace, frame: Frame) -> dict[str, Any]:
    """Return the record of one move: `STEP_KEYS`, AIC, BIC, errors and any tuning fields."""
    assert frame.term_index is not None
    term = trace.dataset.terms[frame.term_index]
    test = frame.test
    truth = None
    if term.role:
        truth = "true" if term.role == TermRole.TRUE else "nuisance"
    proxied_name = _get_proxied_name(trace, frame.term_index, frame.state)
    test_fields = (test.statistic, test.df, test.p_value) if test else (None, None, None)
    values = (frame.action, term.name, *test_fields, truth, proxied_name)
    record: dict[str, Any] = dict(zip(STEP_KEYS, values, strict=True))
    record |= _compute_information_criteria(trace, frame.state)
    for sample in ("in", "out"):
        metric = f"{trace.dataset.error_metric}_{sample}"
        record[metric] = frame.state.fit_measures[metric]
    if trace.tuning_choice:
        record |= {"penalty": frame.penalty, "tuning_error": frame.tuning_error}
    return record


def _compute_information_criteria(trace: Trace, state: ModelState) -> dict[str, float]:
    return {name: trace.compute_criterion(state, name) for name in ("aic", "bic")}


def _get_start_state(trace: Trace) -> ModelState:
    return next(frame.state for frame in trace.frames if frame.action == "start")


def _get_proxied_name(trace: Trace, term_index: int, state: ModelState) -> str | None:
    """Return the name of the true term that this term is a proxy for, or None if it is no proxy."""
    proxied_index = trace.dataset.find_proxied_term(term_index, state.term_indices)
    return None if proxied_index is None else trace.dataset.terms[proxied_index].name


def _get_truth_label(trace: Trace, term_index: int, state: ModelState) -> str | None:
    """Return "true", "noise" or "proxy for NAME"; or None if the term's role is unknown."""
    proxied_name = _get_proxied_name(trace, term_index, state)
    if proxied_name is None:
        return trace.dataset.terms[term_index].role
    return f"proxy for {proxied_name}"


def _list_collinear_names(trace: Trace) -> list[str]:
    """Return the names of aliased candidates, and the labels of selected terms' aliased columns."""
    terms = trace.dataset.terms
    coefficients = trace.coefficients
    aliased_labels = [
        label
        for term_index in trace.final_state.term_indices
        for label in terms[term_index].column_labels
        if label not in coefficients
    ]
    # A search that only removes never reconsiders a term that was aliased in its first model.
    state = trace.final_state if trace.method.adds_terms else _get_start_state(trace)
    return [terms[index].name for index in trace.find_aliased_candidates(state)] + aliased_labels


def _list_screened_names(trace: Trace) -> list[str]:
    """Return the names of the terms that passed the screen, which is the trace's second frame."""
    passed_mask = trace.frames[1].state.allowed_mask
    return [
        term.name for term, passed in zip(trace.dataset.terms, passed_mask, strict=True) if passed
    ]
