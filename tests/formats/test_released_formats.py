"""Tests that files written by earlier releases still load. Each format has a numbered directory."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import stepaway
from stepaway.engine.store.database import FORMAT_VERSION
from stepaway.teaching.handout import build_handout
from stepaway.teaching.lessons import load_lesson

FORMAT_DIRECTORIES = [
    Path(__file__).with_name(str(version)) for version in range(1, FORMAT_VERSION + 1)
]
RESUMABLE_DIRECTORIES = [directory / "continued" for directory in FORMAT_DIRECTORIES]
COMPARED_METRICS = ("selected", "nuisance_share", "rmse_out", "log_loss_out")


def list_estimates(run):
    return [
        [record["metric"], record["estimate"], record["mcse"]]
        for record in json.loads(run.render("json"))
        if record["metric"] in COMPARED_METRICS
    ]


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda path: path.name)
def test_released_run_scenario_and_lesson_files_load_without_loss(directory):
    run = stepaway.open_run(shutil.copy(directory / "run.sqlite", "run.sqlite"))
    assert list_estimates(run) == json.loads((directory / "estimates.json").read_text())
    scenario = stepaway.load_scenario(directory / "scenario.toml")
    assert run.scenario.study.to_identity() == scenario.study.to_identity()
    assert "A guess" in run.render()
    assert len(run.results.load_retained_outcomes(3)) == 12
    stored_outcome = run.results.load_retained_outcomes(3, ["selected", "log_loss_out"])[5, 0]
    state = stepaway.trace(run.scenario, 5, 3).trace.final_state
    traced_outcome = [len(state.term_indices), state.fit_measures["log_loss_out"]]
    assert traced_outcome == pytest.approx(stored_outcome, rel=1e-5)
    assert "…" not in str(build_handout(load_lesson(directory / "lesson.toml")).to_report().blocks)


@pytest.mark.usefixtures("compiled")
def test_seed_reproduces_the_estimates_of_the_first_release():
    actual = list_estimates(stepaway.run(FORMAT_DIRECTORIES[0] / "scenario.toml"))
    expected = json.loads((FORMAT_DIRECTORIES[0] / "estimates.json").read_text())
    assert actual == [pytest.approx(row) for row in expected]


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("directory", RESUMABLE_DIRECTORIES, ids=lambda path: path.parent.name)
def test_resumed_released_run_matches_a_new_run(directory):
    shutil.copy(directory / "run.sqlite", "run.sqlite")
    stepaway.run(directory / "scenario.toml", replicates=30, out="run.sqlite")
    resumed_run = stepaway.open_run("run.sqlite")
    new_run = stepaway.run(directory / "scenario.toml", replicates=30)
    assert list_estimates(resumed_run) == [pytest.approx(row) for row in list_estimates(new_run)]
    actual = resumed_run.results.load_retained_outcomes(3)
    expected = new_run.results.load_retained_outcomes(3)
    np.testing.assert_allclose(actual[12:], expected[12:], rtol=1e-5)
    # For the 12 stored replicates, compare only the 24 fields that every format has.
    np.testing.assert_allclose(actual[:12, :, :24], expected[:12, :, :24], rtol=1e-5)
    for kind in ("worst", "longest", "lucky"):
        expected_index = new_run.results.get_accumulator(0, 0).get_extreme_replicate(kind)
        assert (
            resumed_run.results.get_accumulator(0, 0).get_extreme_replicate(kind) == expected_index
        )
    assert resumed_run.results.get_accumulator(1, 1).get_value_counts("selected").total() == 30


@pytest.mark.usefixtures("compiled")
def test_metric_missing_from_a_released_run_is_null_before_and_after_resuming():
    shutil.copy(RESUMABLE_DIRECTORIES[0] / "run.sqlite", "run.sqlite")
    scenario_path = RESUMABLE_DIRECTORIES[0] / "scenario.toml"
    stored_run = stepaway.open_run("run.sqlite")
    resumed_run = stepaway.run(scenario_path, replicates=30, out="run.sqlite")
    new_run = stepaway.run(scenario_path)
    for run, is_null in ((stored_run, True), (resumed_run, True), (new_run, False)):
        records = [record for record in json.loads(run.render("json")) if record["metric"] == "fdr"]
        assert {record["estimate"] is None for record in records} == {is_null}


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("directory", RESUMABLE_DIRECTORIES, ids=lambda path: path.parent.name)
def test_by_variable_suggests_a_new_run_file_for_formats_before_3(directory, cli):
    shutil.copy(directory / "run.sqlite", "run.sqlite")
    result = cli("run", directory / "scenario.toml", "--out", "run.sqlite", "--by", "variable")
    lacks_variable_results = int(directory.parent.name) < 3
    assert result.code == (2 if lacks_variable_results else 0)
    assert ("give another --out" in result.err) == lacks_variable_results


@pytest.mark.parametrize("directory", FORMAT_DIRECTORIES, ids=lambda path: path.name)
def test_released_logistic_run_that_may_have_missed_a_move_cannot_be_resumed(directory):
    shutil.copy(directory / "run.sqlite", "run.sqlite")
    with pytest.raises(stepaway.InputError, match="It can be reported, but not continued"):
        stepaway.run(directory / "scenario.toml", replicates=30, out="run.sqlite")


def test_remedies_scenario_keeps_the_method_labels_of_the_first_release():
    labels = {"stepwise", "oracle", "full", "shortlist", "split", "lasso", "ridge", "rfe", "bayes"}
    assert labels <= set(stepaway.load_scenario("remedies").study.method_labels)


def test_study_fingerprint_matches_the_first_release():
    study = stepaway.load_scenario(FORMAT_DIRECTORIES[0] / "scenario.toml").study
    assert study.compute_fingerprint().startswith("b08318a3dbf99d78")
