"""Each sentence that narrates a remedy appears exactly when the data make it true."""

import re

import numpy as np
import pytest
from problems import make_dataset, run_trace
from scipy import stats
from sentences import SMALL_DATA, extract_narration

import stepaway
from stepaway.reports.narration.narrator import Narrator


def narrate_replicate(data, index=0, **method):
    """Return the trace of the replicate at `index`, and the narration of each of its steps."""
    selection = stepaway.trace(stepaway.make_scenario(data=data, method=method), index)
    return selection.trace, extract_narration(selection)[0]


def extract_number(text, pattern):
    """Return the number in `text` that matches the # in the regular expression `pattern`."""
    return float(re.search(pattern.replace("#", r"(-?[\d.]+\d|\d)"), text)[1])


@pytest.mark.parametrize(
    ("data", "expected_pattern", "unexpected_text"),
    [
        ({}, r"the best of 20 would do as well \d", "up to"),
        ({"process": "correlated"}, "would do as well up to", "independent"),
        ({"process": "random-walk"}, "on rows that are not independent", "of the time"),
    ],
    ids=["independent", "correlated", "walks"],
)
def test_familywise_probability_is_quoted_only_where_it_is_valid(
    data, expected_pattern, unexpected_text
):
    _, steps = narrate_replicate({"candidates": 20, "true_variables": 0} | data, enter=0.9)
    assert re.search(expected_pattern, steps[1])
    assert unexpected_text not in steps[1]


def test_familywise_probability_counts_candidates_that_the_screen_rejected():
    _, steps = narrate_replicate({"candidates": 60, "true_variables": 0}, screen=0.2, enter=0.5)
    assert "the best of 60 would" in steps[3]


def test_sidak_narration_explains_the_rejection_of_a_nominally_significant_candidate():
    data = {"candidates": 12, "true_variables": 0}
    covered_cases = set()
    for index in range(12):
        trace, steps = narrate_replicate(data, index, adjust="sidak")
        p_value = trace.frames[-2].test.p_value
        if not trace.move_frames:
            assert ("but the best of 12 would" in steps[-1]) == (p_value < 0.05)
            assert ("not below 0.05" in steps[-1]) == (p_value >= 0.05)
            covered_cases.add(p_value < 0.05)
    assert covered_cases == {True, False}


def test_confirmation_narration_reports_the_validation_p_value_or_that_none_passed():
    trace, steps = narrate_replicate({"candidates": 3000, "true_variables": 0}, confirm=0.05)
    validation = trace.dataset.replicate_data.validation
    term_index = trace.move_frames[0].term_index
    expected = stats.pearsonr(validation.x[term_index], validation.response.y).pvalue
    printed = extract_number(steps[1], "and p [=<] # on the validation")
    assert printed == pytest.approx(expected, abs=1e-3)
    _, steps = narrate_replicate({"candidates": 3, "true_variables": 0}, confirm=1e-6)
    assert steps[1] == "Nothing enters: none of the 3 is confirmed on the validation rows."


@pytest.mark.parametrize(
    "method", [{"criterion": "cv"}, {"procedure": "lasso"}, {"procedure": "rfe"}]
)
def test_tuning_selects_the_step_with_the_minimum_narrated_error(method):
    _, steps = narrate_replicate({"candidates": 15}, **method)
    selected_index = int(extract_number(steps[-1], "picks step #"))
    errors = {
        index: extract_number(text, "# by cross-v")
        for index, text in enumerate(steps)
        if " by cross-v" in text
    }
    printed_minimum = extract_number(steps[-1], "is lowest, #")
    assert errors[selected_index] == min(errors.values()) == printed_minimum
    assert [index for index, text in enumerate(steps) if "(its choice)" in text] == [selected_index]
    assert max(errors) > selected_index
    _, steps = narrate_replicate({"candidates": 15}, rule="one-se", **method)
    assert "within one standard error" in steps[-1]


def test_lasso_narration_reports_the_shrinkage_of_the_true_effects():
    trace, steps = narrate_replicate({"candidates": 15, "sigma_y": 8}, procedure="lasso")
    effects = trace.dataset.true_coefficients
    state = trace.final_state
    proportion = state.estimates @ effects[state.column_indices] / (effects @ effects)
    assert extract_number(steps[-1], "are estimated at #%") == pytest.approx(
        100 * proportion, abs=0.5
    )
    _, steps = narrate_replicate(SMALL_DATA | {"true_variables": 0}, procedure="lasso")
    assert "True effects" not in " ".join(steps)


def test_bayes_narration_reports_whether_the_prior_improves_the_estimates():
    data = {"candidates": 40, "effect": {"by_position": [1]}}
    for prior_mean, expected in ((0, "nearer"), (9, "further from")):
        _, steps = narrate_replicate(
            data, procedure="bayes", prior_mean=prior_mean, prior_sd=0.1, prior_sigma=20
        )
        assert f"{expected} the truth" in steps[-2]


def test_bayes_narration_counts_probable_signs_and_covering_intervals():
    trace, steps = narrate_replicate(
        {"candidates": 30}, procedure="bayes", prior_sd=1, prior_sigma=20
    )
    x = trace.dataset.x.T - trace.dataset.x.T.mean(axis=0)
    y = trace.dataset.y - trace.dataset.y.mean()
    effects = trace.dataset.true_coefficients
    inverse = np.linalg.inv(x.T @ x + 400 * np.eye(30))
    means = inverse @ x.T @ y
    posterior = stats.t(99, means, np.sqrt(inverse.diagonal() * (y @ y - y @ x @ means) / 99))
    probable_mask = abs(posterior.cdf(0) - 0.5) > 0.4
    probable_noise_count = (probable_mask & (effects == 0)).sum()
    lower, upper = posterior.interval(0.95)
    covered_count = ((lower < effects) & (effects < upper)).sum()
    assert steps[-1].endswith(
        f"For {probable_mask.sum()} of 30 estimates, the posterior probability of the sign is over "
        f"90%; {probable_noise_count} of those have a true effect of 0. "
        f"Of the 95% intervals, {covered_count} cover the truth."
    )


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"sigma_y": 40}, "These intervals are valid."),
        ({"process": "correlated", "sigma_y": 2}, "These intervals are valid."),
        ({"process": "correlated", "sigma_y": 40}, "this model's own coefficients"),
        ({"response": "logistic"}, "this model's own coefficients"),
        ({"process": "random-walk"}, "still too narrow"),
    ],
)
def test_split_narration_states_what_its_intervals_cover(data, expected):
    trace, steps = narrate_replicate({"candidates": 10} | data, procedure="split", enter=0.1)
    assert trace.final_state.term_indices
    assert expected in steps[-1]


def test_split_narration_reports_the_mean_noise_estimate_in_both_halves():
    trace = run_trace(make_dataset(true_variables=0), procedure="split")
    selection_estimates = trace.frames[-3].state.estimates
    final_estimates = trace.final_state.estimates
    text = Narrator.from_trace(trace).narrate_frame(len(trace.frames) - 2)
    expected_before = abs(selection_estimates).mean()
    expected_after = (np.sign(selection_estimates) * final_estimates).mean()
    assert extract_number(text, "go from #") == pytest.approx(expected_before, rel=0.05)
    assert extract_number(text, "to # on average") == pytest.approx(expected_after, rel=0.05)
