"""Each sentence of an audit's summary appears exactly when the data make it true."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import tables
from refits import assert_matches_template
from sentences import (
    CYCLING_METHOD,
    extract_narration,
    format_expected_count,
    format_expected_list,
    make_table_with_min_p,
    requires_compiled,
    to_reference_data,
)

import stepaway


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def run_audit(table, **options):
    """Return the audit of `table`, and its summary as one string."""
    audit = stepaway.audit(table, "y", **{"resamples": 99, "workers": 1} | options)
    return audit, " ".join(audit.summary)


@requires_compiled
def test_permutation_verdict_accounts_for_the_number_of_candidates(rng):
    _, text = run_audit(make_table_with_min_p(rng, 1e-12))
    assert "The result is better than what this search finds by chance in permuted data" in text
    assert_matches_template(text, "permuted data ({p}).", 1 / 100)
    assert "Subsamples gave" in text
    assert "In at least 90% of subsamples, x0 was selected again." in text
    assert "under 60%" not in text
    assert "That gain may" not in text
    assert text.endswith("No check can show that a column has a real effect.")

    # The minimum of 20 p-values is at most 0.045 in 1 − 0.955²⁰ = 60% of permutations.
    _, text = run_audit(make_table_with_min_p(rng, 0.045))
    match = re.search(r"The result is within what .* permuted data \(p = ([\d.]+)\)", text)
    assert float(match[1]) == pytest.approx(0.6, abs=4 * np.sqrt(0.6 * 0.4 / 99))
    assert "In under 60% of subsamples, x0 was selected again." in text
    assert "at least 90%" not in text

    _, text = run_audit(make_table_with_min_p(rng, 0.06))
    assert text.startswith("The search selected nothing. That is no proof that nothing matters.")
    assert "by chance" not in text


@requires_compiled
def test_stable_column_is_not_listed_if_the_permutation_test_is_not_significant(rng):
    # With 110 columns a subsample has 90% of the rows, so its strongest column rarely changes.
    audit, text = run_audit(make_table_with_min_p(rng, 0.002, 200, 110), method={"enter": 0.03})
    assert audit.to_frame().subsample_chosen[0] >= 0.9
    # The minimum of 110 p-values is at most 0.002 in 1 − 0.998¹¹⁰ = 20% of permutations.
    assert "The result is within what" in text
    assert "at least 90%" not in text


@requires_compiled
def test_permutation_verdict_requires_19_resamples_and_a_search(rng):
    table = make_table_with_min_p(rng, 1e-12)
    _, text = run_audit(table, resamples=19)
    assert_matches_template(
        text, "is better than what this search finds by chance in permuted data ({p})", 1 / 20
    )
    _, text = run_audit(table, resamples=18)
    assert "There is no permutation test, as it takes at least 19" in text
    _, text = run_audit(table, resamples=0)
    assert text == "No checks were run. Any p-values above overstate the evidence."
    _, text = run_audit(table, method={"procedure": "full"}, resamples=19)
    assert "chance" not in text
    assert "permutation" not in text


@requires_compiled
def test_permutation_verdict_excludes_forced_columns(rng):
    table = make_table_with_min_p(rng, 1e-12)
    assert "The search selected nothing." in run_audit(table, keep=["x0"])[1]
    assert "What it added to the kept columns is better than" in run_audit(table, keep=["x1"])[1]


@requires_compiled
@pytest.mark.parametrize("column_count", [2, 40])
def test_decoy_selection_rate_matches_the_familywise_error_rate(rng, column_count):
    _, text = run_audit(make_table_with_min_p(rng, 1e-12, 200, column_count), resamples=200)
    pattern = r"A decoy, which is known to be noise, entered the model in ([\d.]+)% of runs"
    rate = float(re.search(pattern, text)[1]) / 100
    expected = 1 - 0.95**column_count
    assert rate == pytest.approx(expected, abs=4 * np.sqrt(expected * (1 - expected) / 200))


@requires_compiled
def test_cross_validated_error_is_close_to_leave_one_out_error(rng):
    table = make_table_with_min_p(rng, 1e-30, 200, 1)
    dataset = to_reference_data(table)
    _, text = run_audit(table)
    pattern = (
        r"On new rows, expect RMSE nearer the cross-validated (\S+) than the training \S+, "
        r"against (\S+) for the null model"
    )
    for printed, model in zip(re.search(pattern, text).groups(), (["x0"], []), strict=True):
        press_residuals = dataset.fit(model).get_influence().resid_press
        assert float(printed) == pytest.approx(np.sqrt(np.mean(press_residuals**2)), rel=0.01)
    assert_matches_template(text, "than the training {n},", dataset.compute_error(["x0"]))


@requires_compiled
def test_audit_summary_agrees_with_the_json_report(rng):
    covered_cases = set()
    random_tables = [tables.make_independent_table(rng, 50, 6, effect=0.35) for _ in range(24)]
    # Here x0 is selected in every fold, although a third of permutations give as small a p-value.
    borderline_table = make_table_with_min_p(rng, 0.005, 200, 80)
    for table in [*random_tables, borderline_table]:
        audit, text = run_audit(table, resamples=39)
        selected = audit.selection.selected
        checks = json.loads(audit.render("json"))["checks"]
        terms = audit.to_frame()
        errors = checks["error"]
        is_nonsignificant = checks["shuffles"]["p_value"] > 0.05
        beats_null_model = errors["cross_validated"] < errors["no_model"]
        assert_matches_template(
            text,
            "expect RMSE nearer the cross-validated {n} than the training {n}, "
            f"{'against' if beats_null_model else 'no better than'} {{n}} for the null model.",
            errors["cross_validated"],
            to_reference_data(table).compute_error(selected),
            errors["no_model"],
        )
        assert ("That gain may also be due to chance." in text) == (
            beats_null_model and is_nonsignificant
        )
        if not selected:
            continue
        assert f"The result is {'within' if is_nonsignificant else 'better than'} what" in text
        stability = checks["stability"]
        model_count_text = format_expected_count(stability["models"], "different model")
        template = f"Subsamples gave {model_count_text}, and this one {{%}} of the time."
        assert_matches_template(text, template, stability["same_model"]["value"])
        frequencies = terms.set_index("term").subsample_chosen[selected]
        stable_names = [] if is_nonsignificant else list(frequencies[frequencies >= 0.9].index)
        unstable_names = list(frequencies[frequencies < 0.6].index)
        for label, names in (("at least 90%", stable_names), ("under 60%", unstable_names)):
            matches = re.findall(rf"In {label} of subsamples, (.*?) selected again\.", text)
            verb = "was" if len(names) == 1 else "were"
            assert matches == ([f"{format_expected_list(names, 4)} {verb}"] if names else [])
        covered_cases.add((beats_null_model, is_nonsignificant))
    assert covered_cases >= {(True, True), (True, False), (False, True)}


@requires_compiled
def test_audit_summary_names_the_row_structure_and_the_error_measure(rng):
    table = make_table_with_min_p(rng, 1e-12, 96, 3)
    cases = {
        "in permuted data": ("On new rows", table, {}),
        "in unrelated series": ("On later rows", table, {"time": "rows"}),
        "in unrelated data with such groups": (
            "On new groups",
            table.assign(g=np.arange(96) // 8),
            {"group": "g"},
        ),
    }
    for permutation_phrase, (holdout_phrase, case_table, options) in cases.items():
        _, text = run_audit(case_table, resamples=19, **options)
        assert [phrase for phrase in cases if phrase in text] == [permutation_phrase]
        assert f"{holdout_phrase}, expect RMSE" in text
    _, text = run_audit(tables.binarize_response(rng, table), resamples=19)
    assert "On new rows, expect log loss nearer" in text


@pytest.mark.parametrize("missing_count", [10, 11])
def test_incomplete_rows_are_reported_only_above_20_percent(rng, missing_count):
    table = tables.make_independent_table(rng, 50, 3)
    _, text = run_audit(table.assign(x1=table.x1.where(table.index >= missing_count)), resamples=0)
    sentence = f"{missing_count} of 50 rows were lost to missing cells."
    assert (sentence in text) == (missing_count > 10)


def test_leak_warning_replaces_the_verdict(rng):
    table = tables.make_independent_table(rng, 50, 3)
    for noise_scale in (0, 0.3):
        transformed_response = np.exp(table.y + noise_scale * table.x0)
        _, text = run_audit(table.assign(copy=transformed_response), resamples=0)
        is_leak = (transformed_response.rank() == table.y.rank()).all()
        assert text.startswith("A leak: copy is the response") == is_leak == (noise_scale == 0)
        assert text.endswith("There is no verdict while a leak is among the candidates.") == is_leak


@pytest.mark.parametrize(
    ("column_count", "noise_scale", "reason"),
    [
        (3, 0.02, "check that no selected column is made from the response."),
        (16, 0.02, "16 columns can fit almost any 30 rows."),
        (3, 0.2, None),
    ],
)
def test_perfect_fit_is_attributed_to_a_leak_or_too_many_columns(
    rng, column_count, noise_scale, reason
):
    table = tables.make_independent_table(rng, 30, column_count)
    table["y"] = table.x0 + table.x1 + noise_scale * table.y
    _, text = run_audit(table, method={"procedure": "full"}, resamples=0)
    dataset = to_reference_data(table)
    assert (dataset.fit(dataset.names).rsquared > 0.999) == bool(reason)
    matches = re.findall(r"The fit is suspiciously perfect: (.*?\.)", text)
    assert matches == ([reason] if reason else [])


@pytest.mark.parametrize("p_value", [0.01, 0.1])
def test_audit_reports_a_cycle_if_the_p_value_is_between_the_thresholds(rng, p_value):
    _, text = run_audit(make_table_with_min_p(rng, p_value), method=CYCLING_METHOD, resamples=0)
    assert ("The search cycled, so its final model" in text) == (0.05 < p_value < 0.15)


@requires_compiled
@pytest.mark.parametrize("flipped_count", [0, 1, 20])
def test_audit_reports_separation_in_the_table_or_in_subsamples(rng, flipped_count):
    table = tables.make_independent_table(rng, 80, 2)
    score = table.x0 + table.x1
    table["y"] = ((score > 0) ^ (score.rank(ascending=False) <= flipped_count)).astype(int)
    is_separated = to_reference_data(table).is_separated(["x0", "x1"])
    assert is_separated == (flipped_count == 0)
    _, text = run_audit(table, resamples=0)
    assert bool(re.search(r"stopped early, as adding x[01] gives separation", text)) == is_separated
    assert ("There may be too few rows for so many columns" in text) == is_separated
    _, text = run_audit(table, method={"procedure": "backward"})
    assert ("The model cannot be fitted" in text) == is_separated
    # With one flipped row, 30% of subsamples omit it and so are separated.
    percentages = list(map(int, re.findall(r"(\d+)% of subsamples gave no model", text)))
    assert percentages == pytest.approx([30] if flipped_count == 1 else [], abs=4 * 4.6)


@pytest.mark.parametrize("event_count", [5, 6])
def test_category_with_only_events_has_no_finite_estimate(event_count):
    site = ["a"] * 20 + ["b"] * 20 + ["c"] * 6
    y = [1] * 4 + [0] * 16 + [1] * 10 + [0] * 10 + [1] * event_count + [0] * (6 - event_count)
    table = pd.DataFrame({"site": site, "y": y})
    audit, text = run_audit(table, resamples=0, time="none", group="none")
    assert ("The response never varies within site[c] (6 rows)." in text) == (event_count == 6)
    _, verdict = extract_narration(audit.selection)
    assert ("no finite estimate for site[c]." in verdict) == (event_count == 6)


@requires_compiled
@pytest.mark.parametrize("procedure", ["forward", "lasso", "ridge", "rfe", "split"])
def test_audit_reports_the_errors_of_the_lasso_and_the_full_model(rng, procedure):
    x = rng.standard_normal((60, 40))
    table = tables.make_frame(x, 2 * x[:, 0] + rng.standard_normal(60))
    audit = stepaway.audit(table, response="y", method={"procedure": procedure}, resamples=20)
    errors = json.loads(audit.render("json"))["checks"]["error"]
    assert errors["lasso"] < 1.4 < errors["full"]
    assert (errors["cross_validated"] == errors["lasso"]) == (procedure == "lasso")
    text = " ".join(audit.render().split())
    assert_matches_template(
        text, "the lasso has {n} and the full model has {n}.", errors["lasso"], errors["full"]
    )
