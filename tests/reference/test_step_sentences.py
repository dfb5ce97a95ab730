"""Each sentence that narrates a step appears exactly when the data make it true."""

import re

import pytest
from refits import assert_matches_template
from sentences import (
    LOGISTIC_DATA,
    SMALL_DATA,
    extract_narration,
    format_expected_count,
    trace_replicates,
)


def assert_error_changes_narrated(text, dataset, old_model, new_model):
    """Assert that `text` gives the new training and holdout errors, and return their directions."""
    training_error = dataset.compute_error(new_model)
    holdout_error = dataset.compute_error(new_model, use_holdout=True)
    training_direction = "rose" if training_error > dataset.compute_error(old_model) else "fell"
    holdout_direction = (
        "rose" if holdout_error > dataset.compute_error(old_model, use_holdout=True) else "fell"
    )
    conjunction = "and" if training_direction == holdout_direction else "but"
    assert_matches_template(
        text,
        f"{'Log loss' if dataset.logistic else 'RMSE'} {training_direction} to "
        f"{{n}} in training, {conjunction} {holdout_direction} to {{n}} on the holdout.",
        training_error,
        holdout_error,
    )
    return training_direction, holdout_direction


def assert_entry_narrated(text, name, p_value, test_count):
    """Assert that `text` reports the entry of `name`, the best of `test_count` candidates."""
    if test_count == 1:
        assert_matches_template(text, f"{name} entered with {{p}}, as the", p_value)
        return
    familywise_p_value = 1 - (1 - p_value) ** test_count
    conjunction = "but" if familywise_p_value >= 0.05 else "and"
    assert_matches_template(
        text,
        f"{name} entered with {{p}}, {conjunction} the best of {test_count} would do as well",
        p_value,
    )
    match = re.search(r"as well (under )?([\d.]+)% of the time by chance", text)
    assert float(match[2]) == pytest.approx(100 * familywise_p_value, abs=0.5)


@pytest.mark.parametrize("data", [SMALL_DATA, LOGISTIC_DATA], ids=["linear", "logistic"])
@pytest.mark.parametrize("procedure", ["forward", "backward"])
def test_step_narration_reports_the_variable_p_value_and_error_changes(data, procedure):
    is_forward = procedure == "forward"
    covered_cases = set()
    for replicate in trace_replicates(14, data, procedure=procedure, enter=0.15, remove=0.08):
        dataset = replicate.rows
        steps, _ = extract_narration(replicate.selection)
        model = [] if is_forward else dataset.names
        for text in steps[1:]:
            if is_forward:
                p_values = {
                    candidate: dataset.compute_entry_p_value(model, candidate)
                    for candidate in dataset.names
                    if candidate not in model
                }
                name = min(p_values, key=p_values.get)
            else:
                p_values = dict(zip(model, dataset.fit(model).pvalues[1:], strict=True))
                name = max(p_values, key=p_values.get)
            p_value = p_values[name]
            is_true = name in dataset.truth
            is_move = p_value < 0.15 if is_forward else p_value > 0.08
            if is_forward and is_move:
                assert_entry_narrated(text, name, p_value, len(p_values))
                assert (". It is a true variable." if is_true else ". It is noise.") in text
            elif is_move:
                suffix = ", but it is a true variable" if is_true else "; it was noise"
                template = f"{name}, the weakest of {len(p_values)}, left with {{p}}{suffix}."
                assert_matches_template(text, template, p_value)
            elif is_forward:
                template = f"Nothing enters: the best candidate, {name}, has {{p}}, not below 0.15."
                assert_matches_template(text, template, p_value)
                assert ("It is a true variable, and stays outside." in text) == is_true
            else:
                template = f"Nothing leaves: the weakest, {name}, has {{p}}, not above 0.08."
                assert_matches_template(text, template, p_value)
                assert ("It is noise, and it stays." in text) != is_true
            covered_cases.add((bool(is_move), is_true))
            if is_move:
                new_model = (
                    [*model, name] if is_forward else [term for term in model if term != name]
                )
                covered_cases.add(assert_error_changes_narrated(text, dataset, model, new_model))
                model = new_model
        assert model == replicate.selected
    training_direction = "fell" if is_forward else "rose"
    assert covered_cases >= {(training_direction, "rose"), (training_direction, "fell")}
    assert covered_cases >= {(True, True), (True, False), (False, True), (False, False)}


def test_entry_of_the_only_candidate_is_narrated_without_multiplicity():
    for true_count, expected in (
        (1, "as the only one left"),
        (0, "as the only one left. It is noise."),
    ):
        data = SMALL_DATA | {"candidates": 1, "true_variables": true_count}
        (replicate,) = trace_replicates(1, data, enter=0.999)
        steps, verdict = extract_narration(replicate.selection)
        assert expected in steps[1]
        assert verdict.endswith("No candidate is left to test.")


@pytest.mark.parametrize(
    ("process", "true_count", "has_proxy"),
    [("correlated", 2, True), ("correlated", 0, False), ("independent", 2, False)],
)
def test_proxy_is_narrated_only_if_candidates_correlate_with_a_true_variable(
    process, true_count, has_proxy
):
    data = SMALL_DATA | {"process": process, "true_variables": true_count}
    (replicate,) = trace_replicates(1, data, enter=0.99)
    steps, _ = extract_narration(replicate.selection)
    assert ("only a proxy for" in " ".join(steps)) == has_proxy


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("procedure", ["forward", "backward"])
def test_step_narration_reports_the_change_in_the_information_criterion(procedure, criterion):
    is_forward = procedure == "forward"
    label = criterion.upper()
    covered_cases = set()
    for replicate in trace_replicates(3, SMALL_DATA, procedure=procedure, criterion=criterion):
        dataset = replicate.rows
        introduction, *steps = extract_narration(replicate.selection)[0]
        assert (f"enters if it lowers {label}." in introduction) == is_forward
        model = set() if is_forward else set(dataset.names)
        for text in steps:
            scores = {
                name: getattr(dataset.fit(sorted(model ^ {name})), criterion)
                for name in dataset.names
                if (name in model) != is_forward
            }
            name = min(scores, key=scores.get)
            change = scores[name] - getattr(dataset.fit(sorted(model)), criterion)
            covered_cases.add(change < 0)
            if change < 0:
                assert re.match(rf"{name}( entered|, the weakest of \d+, left) and cut", text)
                assert_matches_template(text, f"and cut {label} by {{n}}", -change)
                model ^= {name}
            else:
                move = f"{'adding' if is_forward else 'removing'} {name}"
                assert_matches_template(
                    text, f"No move lowers {label}: the best, {move}, raises it by {{n}}.", change
                )
    assert covered_cases == {True, False}


@pytest.mark.parametrize(
    ("true_count", "method", "expected_name", "expected_suffix"),
    [
        (
            2,
            {"enter": 0.02},
            "Forward stepwise regression",
            ": 2 are true and 4 are noise, but it cannot see which. "
            "The strongest enters if its p-value is below 0.02.",
        ),
        (
            1,
            {"procedure": "full"},
            "The full model",
            ": 1 is true and 5 are noise, but it cannot see which. All are fitted together.",
        ),
        (
            6,
            {"procedure": "backward"},
            "Backward stepwise regression",
            ", all true. All start in the model; the weakest is tested first.",
        ),
        (
            0,
            {"screen": 0.2},
            "Forward stepwise regression",
            ", all pure noise. First, each is tested alone against p < 0.2.",
        ),
    ],
    ids=["forward", "full", "backward", "screen"],
)
def test_first_narration_describes_the_candidates_and_the_method(
    true_count, method, expected_name, expected_suffix
):
    (replicate,) = trace_replicates(1, SMALL_DATA | {"true_variables": true_count}, **method)
    assert len(replicate.rows.truth) == true_count
    steps, _ = extract_narration(replicate.selection)
    assert steps[0] == (
        f"{expected_name} has 30 rows and 6 candidates{expected_suffix} "
        "RMSE is the typical size of a prediction error."
    )


def test_screen_narration_counts_the_passing_candidates_and_the_noise_among_them():
    covered_cases = set()
    for replicate in trace_replicates(30, SMALL_DATA | {"sigma_y": 30}, screen=0.2):
        passed_names = replicate.rows.screen_candidates(0.2)
        text = extract_narration(replicate.selection)[0][1]
        noise_count = len(replicate.rows.filter_noise(passed_names))
        assert text.startswith(f"{len(passed_names)} of 6 passed the screen at p < 0.2.")
        verb = "is" if noise_count == 1 else "are"
        noise_sentence = f" {noise_count} of them {verb} noise that looked good by chance."
        assert (noise_sentence in text) == bool(passed_names)
        covered_cases.add(min(noise_count, 2) if passed_names else None)
    assert covered_cases == {None, 0, 1, 2}


def test_split_best_subset_and_bayes_narrations_describe_their_results():
    data = SMALL_DATA | {"observations": 31, "sigma_y": 5}

    (replicate,) = trace_replicates(1, data, procedure="split")
    steps, _ = extract_narration(replicate.selection)
    assert steps[-1].startswith("The other 16 rows, unused so far")

    (replicate,) = trace_replicates(1, data, procedure="best-subset", criterion="bic")
    steps, verdict = extract_narration(replicate.selection)
    dataset = replicate.rows
    subsets = (
        [name for index, name in enumerate(dataset.names) if mask >> index & 1]
        for mask in range(64)
    )
    assert sorted(replicate.selected) == min(subsets, key=lambda subset: dataset.fit(subset).bic)
    size_text = format_expected_count(len(replicate.selected), "variable")
    assert steps[-1] == f"Of all subsets, this one of {size_text} has the lowest BIC."
    assert "shrinks" not in verdict

    (replicate,) = trace_replicates(1, data, procedure="bayes", prior_sd=1, prior_sigma=5)
    _, verdict = extract_narration(replicate.selection)
    assert verdict.startswith("It keeps all 6 variables, and shrinks their estimates.")
