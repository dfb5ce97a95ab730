"""Reports on a method that fails in some replicates agree with the per-replicate rows."""

import json
from pathlib import Path

import pandas as pd
import pytest

import stepaway
from stepaway.reports.charts.batch import build_batch_chart, list_chart_names
from stepaway.reports.charts.chart import ChartOptions
from stepaway.reports.narration.batch_summary import summarise_batch
from stepaway.reports.replicate_grid import ReplicateGrid

pytestmark = pytest.mark.usefixtures("compiled")

SEPARATING_DATA = {
    "response": "logistic",
    "observations": 50,
    "candidates": 20,
    "true_variables": 3,
}
METHODS = [{"procedure": "forward"}, {"procedure": "backward"}]


def run_with_rows(data=SEPARATING_DATA, methods=METHODS, **settings):
    """Return the run, and each replicate's holdout log loss by method."""
    scenario = stepaway.make_scenario(replicates=1000, data=data, method=methods, **settings)
    run = stepaway.run(scenario, rows="rows.csv")
    rows = pd.read_csv("rows.csv")
    return run, rows.pivot_table("log_loss_out", "replicate", "method", dropna=False)


def test_summary_and_chart_rank_methods_on_their_common_replicates():
    run, losses = run_with_rows()
    common_losses = losses.dropna()
    # Backward has the lower mean only because it fails on the hardest replicates.
    assert losses.mean().idxmin() == "backward"
    assert common_losses.mean().idxmin() == "forward"
    failure_text = f"{losses.backward.isna().mean():.0%} for backward"
    summary = summarise_batch(run.results)
    assert f"the {len(common_losses)} replicates in which every method had a model" in summary
    assert f"lowest for forward, {common_losses.forward.mean():.3g}" in summary
    assert failure_text in summary
    chart = build_batch_chart("methods", run.results, ChartOptions())
    assert chart.series[0].y == pytest.approx(
        common_losses.mean()[["forward", "backward"]], rel=1e-6
    )
    assert failure_text in chart.note
    assert "On the same replicates" in run.render()
    failure_chart = build_batch_chart("methods", run.results, ChartOptions(metric="failed"))
    assert failure_chart.series[0].y == pytest.approx([0, 100 * losses.backward.isna().mean()])


def test_reports_do_not_mention_failures_if_no_replicate_fails():
    run, losses = run_with_rows(SEPARATING_DATA | {"observations": 300})
    assert losses.notna().all(axis=None)
    assert "a model" not in summarise_batch(run.results)
    assert "no model" not in run.render()
    assert not any(
        build_batch_chart(name, run.results, ChartOptions()).note
        for name in list_chart_names(run.results, 0)
    )


def test_every_chart_of_a_failing_method_reports_its_failures():
    run, losses = run_with_rows()
    for name in list_chart_names(run.results, 0):
        assert "no model" in build_batch_chart(name, run.results, ChartOptions(method=1)).note
    assert not build_batch_chart("size", run.results, ChartOptions(method=0)).note
    totals_text = ReplicateGrid.from_results(run.results, 0, 1).describe_totals()
    assert totals_text.startswith(f"{losses.backward.count()} of 1,000")


def test_method_that_nearly_always_fails_is_excluded_from_the_comparison():
    methods = [*METHODS, {"name": "strict", "enter": 0.001}]
    run, losses = run_with_rows(SEPARATING_DATA | {"observations": 23}, methods)
    assert losses.backward.count() < 20
    summary = summarise_batch(run.results)
    assert "the 1,000 replicates in which every method but backward had a model" in summary
    assert f"lowest for strict, {losses.strict.mean():.3g}" in summary


def test_median_distribution_and_difference_tables_report_replicate_counts():
    tables = [{"medians": ["log_loss_out"]}, {"title": "Sizes", "distribution": "selected"}]
    run, losses = run_with_rows(table=tables, baseline="forward")
    blocks = {getattr(block, "title", ""): block for block in run.build_report().blocks}
    assert f"(n = {losses.backward.count()})" in run.render()
    assert "(n = 1,000)" in run.render()
    assert blocks["Sizes"].headers[-1] == "failed"
    (paired_table,) = (block for title, block in blocks.items() if str(title).startswith("Paired"))
    assert paired_table.headers[-1] == "both had a model"
    assert paired_table.rows[0][-1] == str(losses.backward.count())


def test_reproduce_counts_the_failed_replicates_of_an_expected_figure(cli):
    _, losses = run_with_rows()
    data = "\n".join(f"{key} = {json.dumps(value)}" for key, value in SEPARATING_DATA.items())
    expectation = f'metric = "log_loss_out"\nvalue = {losses.backward.mean()}'
    method = 'procedure = "backward"'
    Path("s.toml").write_text(
        f"replicates = 1000\n[data]\n{data}\n[[method]]\n{method}\n[[expect]]\n{expectation}"
    )
    (record,) = cli("reproduce", "s.toml", "--format", "json").json
    assert record["failed_replicates"] == losses.backward.isna().sum()
    assert 'counted under "no model"' in cli("reproduce", "s.toml").out
