"""Each sentence of the verdict on a final model appears exactly when the data make it true."""

import re

import numpy as np
import pandas as pd
import pytest
import tables
from refits import assert_matches_template
from screen import run_app
from sentences import (
    CYCLING_METHOD,
    LOGISTIC_DATA,
    SEPARATING_DATA,
    SMALL_DATA,
    extract_narration,
    format_expected_count,
    format_expected_list,
    make_table_with_min_p,
    to_reference_data,
    trace_replicates,
)

import stepaway


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def extract_verdict(selection):
    return extract_narration(selection)[1]


@pytest.mark.parametrize("data", [SMALL_DATA, LOGISTIC_DATA], ids=["linear", "logistic"])
def test_verdict_counts_true_and_noise_variables_and_reports_holdout_error(data):
    covered_cases = set()
    for replicate in trace_replicates(30, data, enter=0.1):
        dataset = replicate.rows
        model = replicate.selected
        verdict = extract_verdict(replicate.selection)
        missed_names = [name for name in dataset.truth if name not in model]
        noise_names = dataset.filter_noise(model)
        true_text = f"It found {2 - len(missed_names)} of 2 true variables"
        if missed_names:
            true_text += f", missed {format_expected_list(missed_names)},"
        noise_text = "no noise"
        if noise_names:
            count_text = format_expected_count(len(noise_names), "noise variable")
            noise_text = f"{count_text} ({format_expected_list(noise_names)})"
        assert verdict.startswith(f"{true_text} and let in {noise_text}.")
        assert ("on the holdout" in verdict) == bool(model)
        if not model:
            continue
        training_error = dataset.compute_error(model)
        holdout_error = dataset.compute_error(model, use_holdout=True)
        conjunction = "but" if holdout_error > 1.1 * training_error else "and"
        is_worse = holdout_error > dataset.compute_error([], use_holdout=True)
        error_template = "goes from {n} in training to {n} on the holdout"
        if dataset.logistic:
            y, scores = dataset.compute_scores(model)
            fit_measure = np.mean(scores[y == 1, None] > scores[y == 0])
            template = (
                "AUC, the chance that an event outranks a non-event, is {n}, "
                f"{conjunction} log loss {error_template}."
            )
            if is_worse:
                template = (
                    "AUC, which only scores ranking, is {n}. Log loss also punishes "
                    "overconfidence: it is {n} in training but {n} on the holdout, "
                    "worse than the null model's."
                )
        else:
            fit_measure = dataset.fit(model).rsquared
            ending = ": worse than the null model, which has no variables." if is_worse else "."
            template = f"R² is {{n}}, {conjunction} RMSE {error_template}{ending}"
        covered_cases.add(("worse than the null model", bool(is_worse)))
        assert_matches_template(verdict, template, fit_measure, training_error, holdout_error)
        covered_cases |= {("missed", bool(missed_names)), ("noise", bool(noise_names)), conjunction}
        if training_error < holdout_error < 1.1 * training_error:
            covered_cases.add("slightly worse")
    assert len(covered_cases) == 9


def test_published_table_counts_the_omitted_variables_and_the_true_ones_among_them():
    covered_cases = set()
    for replicate in trace_replicates(30, SMALL_DATA, enter=0.1):
        missed_count = len(set(replicate.rows.truth) - set(replicate.selected))
        omitted_count = 6 - len(replicate.selected)
        table = replicate.selection.build_report(is_narrated=True).blocks[-1]
        assert table.rows[1] == [
            f"{omitted_count} left out",
            ("none is true", "1 is true", "2 are true")[missed_count],
        ]
        covered_cases.add(missed_count)
    assert covered_cases == {0, 1, 2}


def test_verdict_without_true_variables_reports_whether_noise_was_selected():
    covered_cases = set()
    for replicate in trace_replicates(12, SMALL_DATA | {"true_variables": 0}, enter=0.1):
        has_selection = bool(replicate.rows.screen_candidates(0.1))
        if has_selection:
            count_text = format_expected_count(len(replicate.selected), "noise variable")
            expected = f"No variable is true here, yet it kept {count_text}."
        else:
            expected = "No variable is true here, and this time nothing was selected."
        assert extract_verdict(replicate.selection).startswith(expected)
        covered_cases.add(has_selection)
    assert covered_cases == {True, False}


def test_verdict_reports_a_cycle_exactly_when_the_search_cycles():
    replicates = trace_replicates(12, SMALL_DATA, **CYCLING_METHOD)
    expected = [replicate.has_cycle(0.15, 0.05) for replicate in replicates]
    verdicts = [extract_verdict(replicate.selection) for replicate in replicates]
    assert ["The search cycled" in verdict for verdict in verdicts] == expected
    assert set(expected) == {True, False}


def test_verdict_reports_exhausted_degrees_of_freedom():
    for row_count in (6, 9):
        (replicate,) = trace_replicates(1, SMALL_DATA | {"observations": row_count}, enter=0.9999)
        assert len(replicate.selected) == min(row_count - 2, 6)
        verdict = extract_verdict(replicate.selection)
        assert ("The rows have run out" in verdict) == (row_count == 6)


def test_verdict_reports_separation_exactly_when_the_classes_are_separable():
    forward_cases = set()
    for replicate in trace_replicates(12, SEPARATING_DATA):
        dataset = replicate.rows
        model = replicate.selected
        steps, verdict = extract_narration(replicate.selection)
        p_value, name = min(
            (dataset.compute_entry_p_value(model, candidate), candidate)
            for candidate in dataset.names
            if candidate not in model
        )
        is_separated = bool(p_value < 0.05 and dataset.is_separated([*model, name]))
        prefix = f"{name} qualifies, but with it the model separates"
        assert steps[-1].startswith(prefix) == is_separated
        assert verdict.endswith("It stopped at separation.") == is_separated
        forward_cases.add(is_separated)
    backward_cases = set()
    for replicate in trace_replicates(12, SEPARATING_DATA, procedure="backward"):
        is_separated = replicate.rows.is_separated(replicate.rows.names)
        prefix = "The model cannot be fitted: its variables split events from non-events perfectly"
        assert extract_verdict(replicate.selection).startswith(prefix) == is_separated
        backward_cases.add(is_separated)
    assert forward_cases == backward_cases == {True, False}


@pytest.mark.parametrize("noise_scale", [0, 0.02, 0.05, 2])
def test_table_verdict_counts_significant_variables_and_flags_a_perfect_fit(rng, noise_scale):
    table = tables.make_independent_table(rng, 40, 6)
    table["y"] = table.x0 + 0.5 * table.x1 + noise_scale * table.y
    selection = stepaway.select(table, "y", enter=0.6)
    fit = to_reference_data(table).fit(selection.selected)
    verdict = extract_verdict(selection)
    significant_count = (fit.pvalues[1:] < 0.05).sum()
    assert verdict.startswith(
        f"The model has {len(selection.selected)} variables, {significant_count} with p <"
    )
    assert_matches_template(verdict, "R² is {n}.", fit.rsquared)
    assert ("suspiciously perfect" in verdict) == (fit.rsquared > 0.999) == (noise_scale < 0.03)
    assert ("A perfect fit ended it." in verdict) == (noise_scale == 0)
    assert "holdout" not in verdict


@pytest.mark.parametrize("p_value", [0.049, 0.051])
def test_table_verdict_counts_only_p_values_below_5_percent(rng, p_value):
    selection = stepaway.select(make_table_with_min_p(rng, p_value), "y", enter=0.2)
    expected = f"The model has 1 variable, {int(p_value < 0.05)} with p < 0.05."
    assert expected in extract_verdict(selection)


@pytest.mark.parametrize("is_perfect_fit", [False, True])
async def test_verdict_counts_decoys_only_if_they_are_selected(rng, is_perfect_fit):
    """A perfect fit ends the search before a decoy enters. With 60 noise columns, some enter."""
    table = tables.make_independent_table(rng, 80, 3 if is_perfect_fit else 60)
    table.assign(y=table.x0 + table.x1 if is_perfect_fit else table.y).to_csv("d.csv", index=False)
    async with run_app(size=(200, 60)) as user:
        await user.press_keys("o")
        await user.submit_text("d.csv")
        await user.submit_text("y")
        await user.wait_until("are decoys, shuffled copies that can only be noise")
        await user.press_keys("end")
        await user.wait_until("The model has")
        decoy_lines = re.findall(r"│ ○ decoy x\d+ +-?\d\.\d+ +\d\.\d+ +[<\d]", user.screen)
        printed_counts = re.findall(r"(\d+) decoys? got in", user.unwrapped_text)
    expected = (False, []) if is_perfect_fit else (True, [str(len(decoy_lines))])
    assert (bool(decoy_lines), printed_counts) == expected


def test_verdict_reports_too_few_events_only_if_there_are_fewer_events_than_folds():
    data = LOGISTIC_DATA | {"observations": 30, "base_rate": 0.15}
    scenario = stepaway.make_scenario(data=data, method=[{"procedure": "ridge"}])
    covered_cases = set()
    for index in range(6):
        selection = stepaway.trace(scenario, index)
        selection.save_data(f"{index}.csv")
        has_too_few_events = pd.read_csv(f"{index}.csv").y[:30].sum() < 5
        verdict = extract_verdict(selection)
        assert ("too few events to cross-validate" in verdict) == has_too_few_events
        covered_cases.add(has_too_few_events)
    assert covered_cases == {True, False}
