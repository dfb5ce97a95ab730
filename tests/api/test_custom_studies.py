"""Tests of studies with a user-supplied table, generator, estimator or expected values."""

import json
import shlex
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from problems import snapshot_accumulator
from refits import TracedReplicate
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import stepaway

pytestmark = pytest.mark.usefixtures("compiled")


@pytest.fixture
def shops():
    random = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "price": random.lognormal(3, 0.5, 150).round(4),
            "ad spend": random.exponential(900, 150).round(2),
            "region": random.choice(["Northumbria", "Mercia", "Wessex"], 150),
            "staff": random.poisson(6, 150),
        }
    )
    signal = 0.02 * table["ad spend"] + 15 * (table.region == "Wessex")
    table["sales"] = (signal + random.normal(0, 12, 150)).round(2)
    table.to_csv("my shops.csv", index=False)
    return table


@pytest.mark.parametrize("is_logistic", [False, True])
def test_audit_next_command_writes_scenario_with_selected_model_as_true_model(
    shops, cli, is_logistic
):
    sales = (shops.sales > 20).astype(int) if is_logistic else shops.sales
    shops.assign(sales=sales).to_csv("my shops.csv", index=False)
    options = "--response", "sales", "--drop", "staff", "--set", "method.criterion=aic"
    audit = cli("audit", "my shops.csv", *options, "--resamples", 0, "--format", "json").json
    assert cli(*shlex.split(audit["next"])[1:]).code == 0
    scenario = stepaway.load_scenario("study.toml")
    data = scenario.study.cells[0]
    table = pd.read_csv("my shops.csv")
    assert dict(data.effect.by_name) == pytest.approx(audit["coefficients"], rel=1e-5)
    assert (data.candidates, data.observations) == (3, 150)
    assert scenario.study.methods[0].criterion == "aic"
    formula = "sales ~ " + " + ".join(f"Q('{name}')" for name in audit["selected"])
    if is_logistic:
        assert data.base_rate == pytest.approx(table.sales.mean(), rel=1e-5)
    else:
        assert data.sigma_y == pytest.approx(np.sqrt(smf.ols(formula, table).fit().scale), rel=1e-5)
    records = cli(
        "run", "study.toml", "--replicates", 200, "--by", "variable", "--format", "json"
    ).json
    assert {record["variable"] for record in records} == {
        "price",
        "ad spend",
        "region[Northumbria]",
        "region[Wessex]",
    }


def test_audit_next_command_preserves_per_variable_prior(shops, cli):
    prior = {"ad spend": {"mean": 0.02, "sd": 0.01}}
    method = {"procedure": "bayes", "prior_sd": 5, "prior_sigma": 12, "prior": prior}
    audit = stepaway.audit("my shops.csv", "sales", method=method, resamples=0)
    result = cli(*shlex.split(json.loads(audit.render("json"))["next"])[1:])
    assert result.code == 0, result.err
    assert (
        stepaway.load_scenario("study.toml").study.methods[0].get_document_value("prior") == prior
    )


def test_categorical_column_is_one_candidate_with_one_test(shops):
    data = {"table": {"file": "my shops.csv", "drop": ["sales"]}, "sigma_y": 30}
    data["effect"] = {"by_name": {"region[Wessex]": 15}}
    scenario = stepaway.make_scenario(replicates=25, data=data, method={"enter": 0.2})
    stepaway.run(scenario, rows="rows.csv")
    for row in pd.read_csv("rows.csv").itertuples():
        trace = stepaway.trace(scenario, row.replicate).trace
        final_state = trace.final_state
        assert np.isin(trace.dataset.x[0], shops.price).all()
        assert row.selected == len(final_state.term_indices)
        assert row.coefficients == len(final_state.column_indices)
        assert row.true_variables == 1
        assert row.true_selected == ("region" in trace.selected_names)
        assert row.significant == len(final_state.significant_terms)
        assert row.rmse_out == pytest.approx(final_state.fit_measures["rmse_out"])
    with pytest.raises(stepaway.InputError, match=r"is a category. Name its levels: region\[North"):
        stepaway.make_scenario(data=data | {"effect": {"by_name": {"region": 1}}})


def test_run_file_stores_table_path_and_hash_but_no_values(shops, cli):
    Path("s.toml").write_text(
        '[data]\ntable = "my shops.csv"\neffect = { by_name = { price = 1 } }'
    )
    assert cli("run", "s.toml", "--replicates", 50, "--out", "r.sqlite").code == 0
    with closing(sqlite3.connect("r.sqlite")) as connection:
        metadata = str(connection.execute("SELECT * FROM run").fetchall())
        blobs = connection.execute("SELECT tallies FROM tallies").fetchall()
    stored_bytes = metadata.encode() + b"".join(zlib.decompress(blob) for (blob,) in blobs)
    assert "my shops.csv" in metadata
    assert not any(
        value in stored_bytes
        for value in (b"Wessex", str(shops.price[0]).encode(), shops.price.to_numpy()[0].tobytes())
    )

    run = stepaway.open_run("r.sqlite")
    assert "region[Wessex]" in run.render(by="variable")
    assert stepaway.trace(run.scenario, 3).steps == stepaway.trace("s.toml", 3).steps
    Path("moved").mkdir()
    for name in ("s.toml", "my shops.csv"):
        shutil.move(name, "moved")
    assert "region[level 3]" in stepaway.open_run("r.sqlite").render(by="variable")
    assert "Resuming" in cli("run", "moved/s.toml", "--replicates", 60, "--out", "r.sqlite").err
    shops[1:].to_csv("moved/my shops.csv", index=False)
    assert "as it was before it changed" in cli("run", "moved/s.toml", "--out", "r.sqlite").err
    with pytest.raises(stepaway.InputError, match="has changed since"):
        stepaway.trace(stepaway.open_run("r.sqlite").scenario)


def test_run_file_stores_matrix_once_and_scenario_copy_resolves_matrix_path(cli):
    np.savetxt("r.csv", 0.5 + 0.5 * np.eye(30), delimiter=",")
    Path("s.toml").write_text('[data]\nmatrix = "r.csv"\nsigma_y = [1, 2, 3]')
    Path("sub").mkdir()
    assert cli("new", "sub/copy.toml", "--from", "s.toml").code == 0
    assert stepaway.load_scenario("sub/copy.toml").study.cells[0].matrix.rows[0][1] == 0.5
    steps = stepaway.trace(
        stepaway.run("s.toml", replicates=5, out="r.sqlite").scenario, 1, 2
    ).steps
    Path("r.csv").unlink()
    assert stepaway.trace(stepaway.open_run("r.sqlite").scenario, 1, 2).steps == steps
    assert Path("r.sqlite").read_bytes().count(b'"rows": [[') == 1


def test_per_variable_results_do_not_depend_on_worker_count_or_resumption(cli):
    single_run = stepaway.run("confounders", replicates=3000, workers=1, estimates="single.parquet")
    for replicate_count in (7, 1100, 3000):
        resumed_run = stepaway.run(
            "confounders", replicates=replicate_count, workers=3, out="r.sqlite", estimates="e.csv"
        )
    assert snapshot_accumulator(single_run.results.cells[0].accumulator) == snapshot_accumulator(
        resumed_run.results.cells[0].accumulator
    )
    assert single_run.render("json", "variable") == stepaway.open_run("r.sqlite").render(
        "json", "variable"
    )
    pd.testing.assert_frame_equal(
        pd.read_csv("e.csv"), pd.read_parquet("single.parquet"), check_dtype=False
    )


def test_run_file_stays_small_with_100_000_candidates():
    data = {"observations": 12, "candidates": 100_000, "effect": {"by_position": [0] * 5000 + [90]}}
    run = stepaway.run(stepaway.make_scenario(data=data), replicates=20, out="r.sqlite")
    inclusion_rates = (
        run.to_frame(by="variable").query("metric == 'inclusion'").set_index("variable").estimate
    )
    assert (len(inclusion_rates), inclusion_rates["x5001"], inclusion_rates.index[-1]) == (
        1001,
        1,
        "other nuisance",
    )
    mean_model_size = run.to_frame().set_index("metric").estimate.selected
    assert inclusion_rates[:-1].sum() + 99_000 * inclusion_rates.iloc[-1] == pytest.approx(
        mean_model_size
    )
    assert Path("r.sqlite").stat().st_size < 200_000


def test_exports_include_method_settings_and_omit_unused_settings():
    methods = [{"enter": [0.01, 0.2]}, {"procedure": "backward", "criterion": "bic"}]
    run = stepaway.run(
        stepaway.make_scenario(data={"candidates": 9, "snr": 2}, method=methods), replicates=20
    )
    records = {record["method"]: record for record in json.loads(run.render("json"))}
    assert [(record["enter"], record["criterion"]) for record in records.values()] == [
        (0.01, "p-value"),
        (0.2, "p-value"),
        (None, "bic"),
    ]
    assert (
        not {"remove", "folds", "correlation", "structure", "base_rate", "sigma_y"}
        & records["backward"].keys()
    )
    assert "backward by BIC" in run.render()


def test_failures_are_reported_by_cell():
    data = {"observations": [20, 400], "candidates": 6, "response": "logistic"}
    run = stepaway.run(
        stepaway.make_scenario(data=data, method={"procedure": "full"}), replicates=50
    )
    failure_count = round(50 * run.to_frame().query("metric == 'failed'").estimate.iloc[0])
    table = run.render("markdown").partition("Where that happened")[2]
    assert f"| observations 20 | full | {failure_count} | {failure_count} |" in table
    assert "observations 400" not in table


@pytest.mark.parametrize(
    ("expectation", "exit_code"),
    [
        ("metric = 'selected'\nvalue = 0.5", 0),
        ("metric = 'selected'\nvalue = 0.7", 1),
        ("metric = 'selected'\nvalue = 0.7\nreplicates = 50", 0),  # Its standard error is 0.1.
        ("metric = 'selected'\nvalue = 0.7\nreplicates = 5000", 1),
        ("metric = 'selected'\nvalue = 0.7\nse = 0.1", 0),
        ("metric = 'inclusion'\nvariable = 'x3'\nvalue = 0.05", 0),
        ("metric = 'inclusion'\nvariable = 'x3'\nvalue = 0.15", 1),
        ("metric = 'coverage_true'\nvalue = 0.95", 1),  # The metric is undefined.
        ("", 2),
    ],
)
def test_reproduce_exit_code_reflects_user_expectations(cli, expectation, exit_code):
    text = "replicates = 3000\n[data]\ncandidates = 10\neffect = { by_position = [0] }\n"
    if expectation:
        text += f"[[expect]]\n{expectation}"
    Path("s.toml").write_text(text)
    assert cli("reproduce", "s.toml").code == exit_code


def test_bundled_studies_agree_with_published_figures(cli):
    figures = cli("reproduce", "harrell", "lockhart", "freedman", "--format", "json").json
    assert [figure["verdict"] for figure in figures] == ["agrees"] * 5


def test_custom_generator_supplies_replicate_data():
    def generate_heavy_tailed_data(random, row_count, data):
        x = random.standard_t(4, (row_count, data.candidates))
        return x, x[:, 1] + data.sigma_y * random.standard_t(5, row_count), [0, 1]

    scenario = stepaway.make_scenario(replicates=12, data={"candidates": 5, "sigma_y": [1, 4]})
    run = stepaway.run(scenario, generate=generate_heavy_tailed_data, rows="rows.csv", workers=1)
    for row in pd.read_csv("rows.csv").itertuples():
        replicate = TracedReplicate(run.scenario, row.replicate, cell=row.cell)
        assert row.rmse_out == pytest.approx(
            replicate.rows.compute_error(replicate.selected, use_holdout=True)
        )
        assert (row.true_selected, replicate.rows.truth) == ("x2" in replicate.selected, {"x2": 1})
        assert np.isnan(row.model_error)
    assert list(run.to_frame(by="variable").true_coefficient[:16]) == [0] * 8 + [1] * 8
    with pytest.raises(stepaway.StepawayError, match="x must be 300 rows by 5 candidates"):
        stepaway.run(scenario, generate=lambda *_: (np.ones((9, 2)), np.ones(9), []), workers=1)


def test_custom_estimator_coefficients_are_reported_without_refitting():
    scenario = stepaway.make_scenario(replicates=4, data={"candidates": 8})
    estimators = {
        "unscaled": Lasso(15),
        "scaled": make_pipeline(StandardScaler(), Lasso(3)),
        "neighbors": KNeighborsRegressor(),
    }
    stepaway.run(scenario, estimators=estimators, rows="rows.csv", estimates="e.csv", workers=1)
    estimates = (
        pd.read_csv("e.csv").query("selected == 1").set_index(["replicate", "method"]).sort_index()
    )
    for row in pd.read_csv("rows.csv").query("method != 'forward'").itertuples():
        reference_data = TracedReplicate(scenario, row.replicate).rows
        x = reference_data.build_design_matrix(reference_data.names, False)[:, 1:]
        holdout_x = reference_data.build_design_matrix(reference_data.names, True)[:, 1:]
        estimator = estimators[row.method].fit(x, reference_data.y)
        assert row.rmse_out == pytest.approx(
            np.sqrt(np.mean((estimator.predict(holdout_x) - reference_data.holdout["y"]) ** 2))
        )
        if row.method == "neighbors":
            assert np.isnan([row.selected, row.model_error]).all()
            continue
        slopes = (
            estimator.coef_
            if row.method == "unscaled"
            else estimator[1].coef_ / estimator[0].scale_
        )
        assert 0 < row.selected == np.count_nonzero(slopes) < 8
        np.testing.assert_allclose(
            estimates.estimate[row.replicate, row.method], slopes[slopes != 0]
        )
        assert np.isnan([row.covered, row.significant, row.adjusted_r_squared]).all()


def test_custom_classifier_coefficients_are_on_log_odds_scale():
    scenario = stepaway.make_scenario(
        replicates=3, data={"candidates": 5, "response": "logistic"}, method={"procedure": "full"}
    )
    classifier = make_pipeline(
        StandardScaler(), LogisticRegression(alpha=1e-12, tol=1e-10, max_iter=1000)
    )
    frame = stepaway.run(scenario, estimators={"custom": classifier}, workers=1).to_frame(
        by="variable"
    )
    full_model_bias = frame.query("metric == 'bias' and method == 'full'").estimate
    classifier_bias = frame.query("metric == 'bias' and method == 'custom'").estimate
    np.testing.assert_allclose(classifier_bias, full_model_bias, atol=1e-5)
    with pytest.raises(stepaway.InputError, match="predict_proba"):
        stepaway.run(scenario, estimators={"custom": Lasso()})


def test_infinite_estimate_counts_as_selected_but_is_excluded_from_means(tmp_path, compiled):
    random = np.random.default_rng(0)
    pd.DataFrame({"rare": np.arange(60) < 5, "z": random.normal(size=60)}).astype(float).to_csv(
        tmp_path / "t.csv", index=False
    )
    data = {"table": tmp_path / "t.csv", "response": "logistic"}
    data["effect"] = {"by_name": {"rare": 2, "z": 0.5}}
    scenario = stepaway.make_scenario(data=data, replicates=400)
    run = stepaway.run(scenario, estimates=tmp_path / "e.csv")
    rare_rows = pd.read_csv(tmp_path / "e.csv").query("variable == 'rare'")
    finite_rows = rare_rows[np.isfinite(rare_rows.estimate)]
    metrics = run.to_frame("variable").query("variable == 'rare'").set_index("metric")
    assert 20 < len(rare_rows) - len(finite_rows) < 300
    assert metrics.estimate["inclusion"] == pytest.approx(rare_rows.selected.mean())
    assert metrics.mcse["inclusion"] == pytest.approx(
        rare_rows.selected.std(ddof=0) / len(rare_rows) ** 0.5
    )
    assert metrics.estimate["bias"] == pytest.approx(finite_rows.estimate.mean() - 2)
    assert metrics.mcse["bias"] == pytest.approx(finite_rows.estimate.sem())
    assert abs(finite_rows.estimate).max() < 10
    assert (
        f"In {len(rare_rows) - len(finite_rows)} replicates, forward had an estimate"
        in " ".join(run.render().split())
    )


def test_custom_generator_terms_are_classified_as_true_proxy_or_noise(compiled):
    def generate_data(random, row_count, data):
        x = random.normal(size=(row_count, 3))
        x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
        return x, x[:, 0] + random.normal(size=row_count), [1]

    scenario = stepaway.make_scenario(data={"candidates": 3, "true_variables": 1}, replicates=2)
    dataset = stepaway.trace(stepaway.run(scenario, generate=generate_data).scenario).trace.dataset
    assert [term.role for term in dataset.terms] == ["true", "proxy", "noise"]
    assert dataset.find_proxied_term(1) == 0


def test_list_value_does_not_duplicate_method_that_ignores_its_key():
    method = {"procedure": ["forward", "backward"], "enter": np.array([0.01, 0.1])}
    labels = stepaway.make_scenario(data={"candidates": 9}, method=method).study.method_labels
    assert list(labels) == ["forward enter=0.01", "forward enter=0.1", "backward"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"effect": [3, 1.5, 0, 0]}, "by_position"),
        ({"effect": {"by_name": {"y": 1}}}, 'need the name "y"'),
        ({"matrix": [[1, 1], [1, 1]], "effect": {"by_position": [1, -1]}, "snr": 1}, "cancel"),
    ],
)
def test_common_design_errors_report_their_cause(data, message):
    with pytest.raises(stepaway.InputError, match=message):
        stepaway.make_scenario(data=data)
