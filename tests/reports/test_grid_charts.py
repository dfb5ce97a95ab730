"""Tests of the scales and layouts of charts along a grid axis."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import stepaway
from stepaway.reports.charts.batch import build_batch_chart
from stepaway.reports.charts.chart import ChartOptions

SIX_METHODS = [{"name": f"m{index}", "enter": index / 20} for index in range(1, 7)]


def run_batch(**keys):
    return stepaway.run(stepaway.make_scenario(replicates=40, **keys))


def estimate_model_size(run, cell_index, method_index=0):
    return run.results.get_accumulator(cell_index, method_index).estimate_metric("selected").value


@pytest.fixture
def saved_figures(monkeypatch):
    figures = []
    original_savefig = Figure.savefig

    def record_savefig(figure, path):
        figures.append(figure)
        original_savefig(figure, path)

    monkeypatch.setattr(Figure, "savefig", record_savefig)
    return figures


@pytest.mark.parametrize(
    ("candidate_counts", "scale", "x_label"),
    [([50, 10, 20], "linear", "candidates"), ([100, 5, 10, 50], "log", "candidates (log scale)")],
)
def test_numeric_axis_is_to_scale(
    compiled, saved_figures, tmp_path, candidate_counts, scale, x_label
):
    run = run_batch(data={"candidates": candidate_counts})
    run.plot(tmp_path / "grid.png", "grid")
    (axes,) = saved_figures[0].axes
    assert (axes.get_xscale(), axes.get_xlabel()) == (scale, x_label)
    expected_points = sorted(
        [count, estimate_model_size(run, index)] for index, count in enumerate(candidate_counts)
    )
    assert axes.lines[0].get_xydata().tolist() == expected_points


def test_method_axis_is_to_scale(compiled):
    run = run_batch(data={"candidates": 10}, method={"enter": [0.2, 0.05, 0.1]})
    (series,) = build_batch_chart("grid", run.results, ChartOptions()).series
    assert series.x.tolist() == [0.05, 0.1, 0.2]
    assert series.y.tolist() == [estimate_model_size(run, 0, index) for index in (1, 2, 0)]


def test_axis_begins_at_zero_only_for_shares(compiled, saved_figures, tmp_path):
    run = run_batch(data={"candidates": [50, 60]})
    run.plot(tmp_path / "share.png", "grid", metric="nuisance_share")
    run.plot(tmp_path / "rmse.png", "grid", metric="rmse_out")
    share_figure, rmse_figure = saved_figures
    assert share_figure.axes[0].get_ylim()[0] == 0
    assert rmse_figure.axes[0].get_ylim()[0] > 0


def test_many_methods_at_few_values_get_a_panel_of_bars_for_each_value(compiled):
    run = run_batch(data={"candidates": [20, 10]}, method=SIX_METHODS)
    chart = build_batch_chart("grid", run.results, ChartOptions())
    assert chart.kind == "bars"
    assert chart.tick_labels == [method["name"] for method in SIX_METHODS]
    assert [series.label for series in chart.series] == ["10", "20"]
    assert chart.x_label == "candidates"
    for series, cell_index in zip(chart.series, (1, 0), strict=True):
        assert series.y.tolist() == [estimate_model_size(run, cell_index, i) for i in range(6)]


@pytest.mark.parametrize(("method_count", "panel_count"), [(5, 1), (6, 6)])
def test_more_than_five_lines_get_small_multiples(
    compiled, saved_figures, tmp_path, method_count, panel_count
):
    run = run_batch(data={"candidates": [5, 10, 15, 20]}, method=SIX_METHODS[:method_count])
    run.plot(tmp_path / "grid.png", "grid")
    limits = np.array([axes.get_ylim() for axes in saved_figures[0].axes])
    assert len(limits) == panel_count
    assert (limits == limits[0]).all()
