"""Tests of charts, lesson handouts and batch summaries."""

import re
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from problems import make_dataset, run_trace

import stepaway
from stepaway.engine.trace.added_variable import compute_added_variable
from stepaway.reports.charts.by_name import TRACE_CHARTS, build_trace_charts
from stepaway.reports.narration.batch_summary import summarise_batch
from stepaway.reports.narration.narrator import Narrator


@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_added_variable_plot_slope_equals_coefficient_estimate(response):
    dataset = make_dataset(candidates=6, response=response, process="correlated")
    plot = compute_added_variable(dataset.family, list(dataset.x), dataset.y)
    estimate = run_trace(dataset, procedure="full").coefficients["x6"]
    assert plot.slope == pytest.approx(estimate)
    assert plot.x @ plot.y / (plot.x @ plot.x) == pytest.approx(estimate, rel=1e-5)


@pytest.mark.parametrize(
    "method",
    [{}, {"enter": 1e-30}, {"procedure": "split"}, {"procedure": "ridge"}, {"procedure": "rfe"}],
    ids=str,
)
def test_every_chart_has_finite_axes_at_every_frame(method):
    narrator = Narrator.from_trace(run_trace(make_dataset(candidates=8), **method))
    for frame_index in range(len(narrator.trace.frames)):
        for name in set(TRACE_CHARTS) - {"intervals"}:
            for chart in build_trace_charts(narrator, frame_index, name):
                assert not chart.series or np.isfinite(chart.axis_limits).all()


@pytest.mark.parametrize("chart", TRACE_CHARTS)
def test_trace_command_saves_every_chart(cli, chart):
    assert cli("trace", "smith-2018", "--plot", "f.svg", "--chart", chart).code == 0
    expected_texts = {
        "errors": "null model",
        "intervals": "7 of 10 intervals miss",
        "data": "Holdout: slope",
    }
    assert expected_texts.get(chart, "<svg") in Path("f.svg").read_text("utf-8")


def test_handout_writes_images_and_separate_answer_file(cli, compiled):
    assert cli("learn", 8, "--out", "my class.md").code == 0
    questions = Path("my class.md").read_text("utf-8")
    answers = Path("my class-answers.md").read_text("utf-8")
    assert "Predict:" in questions
    assert not re.search("opposite|not fooled|only current", questions)
    assert "the opposite of her finding" in answers
    image_paths = re.findall(r"!\[.*\]\((.*)\)", questions + answers)
    assert len(image_paths) >= 3
    assert all(Path(image_path).is_file() for image_path in image_paths)
    assert cli("learn", 8, "--out", "my class.md").code == 2


def test_batch_summary_matches_metric_estimates(compiled):
    def run_batch(**keys):
        results = stepaway.run(stepaway.make_scenario(replicates=300, **keys)).results
        return summarise_batch(results), results

    text, results = run_batch(data={"candidates": 20})
    estimates = {
        name: results.get_accumulator(0, 0).estimate_metric(name).value
        for name in ("selected", "nuisance_share", "rmse_out")
    }
    assert (
        f"selected {estimates['selected']:.1f} variables, and {estimates['nuisance_share']:.0%} of"
        in text
    )
    assert text.endswith(f"and {estimates['rmse_out']:.1f} on the holdout rows.")
    for candidate_count, best_method in ((90, "forward"), (5, "full")):
        text, _ = run_batch(
            data={"candidates": candidate_count}, method={"procedure": ["forward", "full"]}
        )
        assert f"was lowest for {best_method}" in text
    text, _ = run_batch(data={"candidates": [50, 5], "process": "correlated"})
    assert re.search(r"nuisance ranged from 0% \(candidates 5\) to \d+% \(candidates 50\)", text)
    assert "the same for every" in run_batch(method=[{"name": "a"}, {"name": "b"}])[0]
    assert "selected nothing" in run_batch(method={"enter": 1e-30})[0]


def test_rmse_prints_as_zero_for_perfect_fit_but_not_for_small_noise(compiled):
    def render_run(**data):
        return stepaway.run(stepaway.make_scenario(replicates=20, data=data)).render()

    assert re.search("training RMSE +≈ 0", render_run(candidates=500))
    assert "≈ 0" not in render_run(candidates=5, sigma_y=1e-6)


def test_handout_shows_only_initial_state_of_page_before_first_question(cli):
    page = {"show": "steps", "text": "Look. Press → to step."}
    question = {"question": "Well?", "choices": ["a", "b"], "show": "steps", "then": "end"}
    Path("l.toml").write_text(tomli_w.dumps({"title": "T", "page": [page, question]}), "utf-8")
    questions, answers = cli("learn", "l.toml", "--format", "markdown").out.split("## Answers")
    assert not re.search("[Ff]ound|entered|Final model|Press", questions)
    assert "It found 4 of 5" in answers
