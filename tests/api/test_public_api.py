"""Tests of the public functions `select`, `audit`, `trace` and `run`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.metrics import roc_auc_score

import stepaway


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.standard_normal((80, 4)), columns=["a", "b", "c", "d"])
    frame["group"] = random.choice(["p", "q", "r"], 80)
    return frame.assign(y=2 * frame.a + 2 * (frame.group == "q") + random.standard_normal(80))


def test_every_public_name_is_importable():
    assert all(getattr(stepaway, name) for name in stepaway.__all__)


def test_array_and_dataframe_inputs_give_same_selection_path(table):
    frame_selection = stepaway.select(table.drop(columns="group"), "y")
    array_selection = stepaway.select(table[list("abcd")].to_numpy(), table.y.tolist())
    assert (frame_selection.selected[0], array_selection.selected[0]) == ("a", "x1")
    assert (
        frame_selection.to_frame().statistic.tolist()
        == array_selection.to_frame().statistic.tolist()
    )


def test_forced_terms_are_selected_and_input_dataframe_is_not_modified(table):
    original_table = table.copy()
    for method in (
        {},
        {"procedure": "backward"},
        {"screen": 0.01},
        {"procedure": "best-subset", "criterion": "bic"},
    ):
        assert "d" not in stepaway.select(table, "y", **method).selected
        assert {"d", "a"} <= set(stepaway.select(table, "y", keep=["d"], **method).selected)
    pd.testing.assert_frame_equal(table, original_table)


def test_coefficient_table_matches_statsmodels(table):
    audit = stepaway.audit(table.assign(a=table.a + 1e3), "y", resamples=0)
    fit = smf.ols(
        "y ~ " + " + ".join(audit.selection.selected), table.assign(a=table.a + 1e3)
    ).fit()
    rows = {row.name: row for row in audit.coefficient_table.rows}
    for name, reference_name in {
        "intercept": "Intercept",
        "a": "a",
        "group[q]": "group[T.q]",
    }.items():
        expected = (
            fit.params[reference_name],
            fit.bse[reference_name],
            *fit.conf_int().loc[reference_name],
        )
        row = rows[name]
        assert (row.estimate, row.standard_error, row.low, row.high) == pytest.approx(expected)


def test_linear_transform_of_response_is_flagged_as_perfect_fit(table):
    audit = stepaway.audit(table.assign(fahrenheit=1.8 * table.y + 32), "y", resamples=10)
    assert audit.selection.selected == ["fahrenheit"]
    assert audit.selection.stop_reason == "perfect fit"
    assert "suspiciously perfect" in audit.summary[1]


def test_separation_is_reported_without_divergent_coefficients(table):
    separated_table = table.assign(y=table.a > 0, a=table.a + np.sign(table.a))
    forward_audit = stepaway.audit(separated_table, "y", resamples=10)
    assert "adding a gives separation" in forward_audit.summary[0]
    assert [row.name for row in forward_audit.coefficient_table.rows] == ["intercept"]
    backward_audit = stepaway.audit(separated_table, "y", method={"procedure": "backward"})
    assert (backward_audit.coefficient_table, "separation" in backward_audit.summary[0]) == (
        None,
        True,
    )


@pytest.mark.parametrize("is_logistic", [False, True])
def test_predictions_standard_errors_and_p_values_match_statsmodels(table, is_logistic):
    table = table.assign(y=(table.y > 1).astype(int)) if is_logistic else table
    selection = stepaway.select(table[:60], "y", keep=["a", "group"], enter=1e-9)
    make_model = smf.logit if is_logistic else smf.ols
    fit = make_model("y ~ a + group", table[:60]).fit(**{"disp": 0} if is_logistic else {})
    holdout = table[60:].assign(group=table.group.str.upper())[["group", "a"]]
    np.testing.assert_allclose(selection.predict(holdout), fit.predict(table[60:]), rtol=1e-6)
    assert selection.standard_errors["group[q]"] == pytest.approx(fit.bse["group[T.q]"])
    assert selection.p_values["a"] == pytest.approx(fit.pvalues["a"])
    assert np.isnan(selection.predict(holdout.assign(a=np.nan))).all()
    with pytest.raises(stepaway.InputError, match='"z" is not a level'):
        selection.predict(holdout.assign(group="z"))
    with pytest.raises(stepaway.InputError, match='no column "a"'):
        selection.predict(holdout[["group"]])


def test_predict_accepts_arrays_and_generated_replicates(table):
    x = table[list("abcd")].to_numpy()
    selection = stepaway.select(x, table.y)
    assert selection.predict(x) == pytest.approx(
        stepaway.select(table[list("abcdy")], "y").predict(table)
    )
    with pytest.raises(stepaway.InputError, match="must have 4 columns"):
        selection.predict(x[:, :2])
    replicate_selection = stepaway.trace("smith-2018")
    x, y = replicate_selection.trace.dataset.get_holdout()
    rmse = np.sqrt(np.mean((replicate_selection.predict(x.T) - y) ** 2))
    assert rmse == pytest.approx(replicate_selection.trace.final_state.fit_measures["rmse_out"])


@pytest.mark.parametrize("method", [{}, {"procedure": "backward"}, {"screen": 0.01}], ids=str)
def test_entry_tests_of_unselected_terms_match_statsmodels(table, method):
    audit = stepaway.audit(table, "y", method=method, resamples=0)
    terms = audit.to_frame().set_index("term")
    formula_terms = " + ".join(audit.selection.selected)
    for name in set(terms.index) - set(audit.selection.selected):
        full_fit = smf.ols(f"y ~ {formula_terms} + {name}", table).fit()
        reduced_fit = smf.ols(f"y ~ {formula_terms}", table).fit()
        expected = full_fit.compare_f_test(reduced_fit)
        assert tuple(
            terms.loc[name, "entry_statistic":"entry_p_value"].iloc[[0, 2, 1]]
        ) == pytest.approx(expected)
    assert "Left out" in audit.render()


def test_logistic_bic_search_reports_likelihood_ratio_for_unselected_terms(table):
    table = table.assign(y=(table.y > 1).astype(int))
    audit = stepaway.audit(table, "y", method={"criterion": "bic"}, resamples=0)
    formula_terms = " + ".join(audit.selection.selected)
    full_fit = smf.logit(f"y ~ {formula_terms} + c", table).fit(disp=0)
    reduced_fit = smf.logit(f"y ~ {formula_terms}", table).fit(disp=0)
    statistic = audit.to_frame().set_index("term").entry_statistic["c"]
    assert statistic == pytest.approx(2 * (full_fit.llf - reduced_fit.llf), abs=1e-6)


def test_backward_audit_reports_untested_collinear_column(table):
    table = table.assign(total=table.a + table.b)
    audit = stepaway.audit(table, "y", method={"procedure": "backward"}, resamples=0)
    assert "never tested: total." in " ".join(audit.render().split())


def test_masked_array_entries_are_treated_as_missing(table):
    x = table[list("abcd")].to_numpy()
    y = table.y.to_numpy()
    row_mask = np.arange(80) < 5
    masked_selection = stepaway.select(np.ma.array(x, mask=np.outer(row_mask, [0, 1, 0, 0])), y)
    assert masked_selection.coefficients == stepaway.select(x[5:], y[5:]).coefficients
    assert (
        stepaway.select(x, np.ma.array(y, mask=row_mask)).coefficients
        == masked_selection.coefficients
    )


def test_numpy_values_and_ranges_are_accepted_as_settings_and_indices():
    overrides = {"data.candidates": np.array([10, 20]), "data.observations": range(50, 70, 10)}
    scenario = stepaway.load_scenario("smith-2018", overrides)
    assert scenario.title.endswith("data.candidates=[10, 20], data.observations=[50, 60])")
    assert stepaway.trace(scenario, *np.array([3, 1])).steps == stepaway.trace(scenario, 3, 1).steps


@pytest.mark.usefixtures("compiled")
def test_marginal_procedure_ranks_categorical_terms_by_joint_test(table):
    p_values = {name: smf.ols(f"y ~ {name}", table).fit().f_pvalue for name in table.columns[:-1]}
    for size in (2, 3):
        method = {"procedure": "marginal", "size": size}
        audit = stepaway.audit(table, "y", method=method, resamples=10)
        assert set(audit.selection.selected) == set(sorted(p_values, key=p_values.get)[:size])
        assert audit.checks.stability.size.value == size


def test_more_columns_than_rows_allows_forward_and_rejects_backward():
    random = np.random.default_rng(0)
    x = random.standard_normal((12, 40))
    y = random.standard_normal(12)
    selection = stepaway.select(x, y, enter=0.5)
    assert len(selection.steps) >= 8
    assert selection.stop_reason in ("perfect fit", "no degrees of freedom left")
    with pytest.raises(stepaway.InputError, match=r"at least 42 rows.*Use forward"):
        stepaway.select(x, y, procedure="backward")


@pytest.mark.parametrize(
    ("call_api", "message"),
    [
        (lambda table: stepaway.select(table.a, table.y), "rows and columns"),
        (lambda table: stepaway.select(table[["a"]], [1, 2]), "one value for each"),
        (lambda table: stepaway.select(table[["a"]], table.y[::-1]), "different indexes"),
        (lambda table: stepaway.select(table[["a"]], table[["y"]][::-1]), "different indexes"),
        (lambda table: stepaway.select(table, "y", entr=0.1), 'Did you mean "enter"'),
        (lambda table: stepaway.select(table, "y", procedure="oracle"), "one of forward"),
        (lambda table: stepaway.run("cycling", selectors={"mine": 3}), "neither a function"),
        (lambda table: stepaway.run("cycling", selectors={"mine": len}, out="x"), "cannot be kept"),
        (lambda table: stepaway.trace("cycling", cell=1), "no cell 1"),
        (lambda table: stepaway.trace("cycling", 1.5), "replicate must be an integer from 0"),
    ],
)
def test_invalid_arguments_raise_input_error_with_cause(table, call_api, message):
    with pytest.raises(stepaway.InputError, match=message):
        call_api(table)


@pytest.mark.usefixtures("compiled")
def test_custom_selectors_run_on_same_data_as_built_in_methods():
    scenario = stepaway.make_scenario(data={"candidates": 8}, method={"procedure": "full"})
    selectors = {"all": lambda x, y: range(x.shape[1]), "three": SelectKBest(f_regression, k=3)}
    frame = stepaway.run(scenario, replicates=12, selectors=selectors, workers=1).to_frame()
    estimates = frame.set_index(["method", "metric"]).estimate
    assert estimates["all", "rmse_out"] == pytest.approx(estimates["full", "rmse_out"])
    assert estimates["three", "selected"] == 3


@pytest.mark.usefixtures("compiled")
def test_failing_selector_stops_run_and_is_named_in_error():
    with pytest.raises(stepaway.StepawayError, match='"mine" failed: it must return 20 booleans'):
        stepaway.run("cycling", selectors={"mine": lambda x, y: [99]}, workers=1)


@pytest.mark.parametrize("procedure", ["lasso", "split"])
def test_select_and_audit_partition_sorted_table_identically(procedure):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, 10))).add_prefix("x")
    frame = frame.assign(y=frame.x0 + random.normal(size=400)).sort_values("y")
    selection = stepaway.select(frame, "y", procedure=procedure)
    audit = stepaway.audit(frame, "y", method={"procedure": procedure}, resamples=0)
    assert selection.coefficients == audit.selection.coefficients
    assert selection.coefficients["x0"] == pytest.approx(1, abs=0.25)
    assert len(selection.selected) < 10


@pytest.mark.parametrize("procedure", ["forward", "backward", "bidirectional"])
@pytest.mark.parametrize("is_logistic", [False, True])
def test_forced_column_keeps_estimate_when_aliased_with_categorical_term(procedure, is_logistic):
    random = np.random.default_rng(0)
    region = random.choice(list("abcd"), 400)
    frame = pd.DataFrame({"region": region, "treated": (region == "c").astype(float)})
    y = 2 * frame.treated - 1.5 * (region == "d") + random.logistic(size=400)
    frame["y"] = (y > 0).astype(int) if is_logistic else y
    selection = stepaway.select(frame, "y", keep=["treated"], procedure=procedure)
    design = sm.add_constant(np.column_stack([frame.treated, region == "b", region == "d"]))
    expected_fit = (
        sm.Logit(frame.y, design).fit(disp=0) if is_logistic else sm.OLS(frame.y, design).fit()
    )
    names = ["treated", "region[b]", "region[d]"]
    assert selection.coefficients == pytest.approx(
        dict(zip(names, expected_fit.params[1:], strict=True))
    )


def test_auc_treats_scores_that_differ_by_rounding_error_as_ties():
    # Levels a and b have the same event rate, so their estimates are equal in theory.
    frame = pd.DataFrame({"level": list("a" * 9 + "b" * 21 + "c" * 20)})
    frame["y"] = [1] * 3 + [0] * 6 + [1] * 7 + [0] * 14 + [1] * 17 + [0] * 3
    fit_measures = stepaway.select(frame, "y", procedure="full").trace.final_state.fit_measures
    assert fit_measures["auc_in"] == pytest.approx(roc_auc_score(frame.y, frame.level == "c"))
