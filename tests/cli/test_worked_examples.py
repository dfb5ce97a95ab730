"""Tests that the command line reproduces published analyses of public data."""

import pandas as pd
import pytest


@pytest.fixture
def run_audit(cli, worked_examples):
    def run_command(file_name, response, *options, **method):
        settings = [f"--set=method.{key}={value}" for key, value in method.items()]
        arguments = worked_examples / file_name, "--response", response, "--resamples", 0, *options
        return cli("audit", *arguments, *settings, "--format", "json").json

    return run_command


def list_moves(result):
    signs = {"enter": "+", "remove": "-"}
    return [
        (signs[step["action"]] + step["variable"], round(step["statistic"], 4))
        for step in result["steps"]
    ]


def test_cement_bidirectional_selection_matches_published_analysis(run_audit):
    result = run_audit("cement.csv", "y", procedure="bidirectional", enter=0.06, remove=0.1)
    assert list_moves(result) == [
        ("+x4", 22.7985),
        ("+x1", 108.2239),
        ("+x2", 5.0259),
        ("-x4", 1.8633),
    ]
    assert result["intercept"] == pytest.approx(52.5773, abs=5e-5)
    assert result["coefficients"] == pytest.approx({"x1": 1.46831, "x2": 0.66225}, abs=5e-6)
    assert run_audit("cement.csv", "y", procedure="bidirectional")["selected"] == ["x4", "x1"]
    aic_result = run_audit("cement.csv", "y", procedure="bidirectional", criterion="aic")
    assert sorted(aic_result["selected"]) == ["x1", "x2", "x4"]
    assert round(aic_result["fit"]["aic"], 4) == 63.8663


def test_fitness_forward_and_backward_paths_match_published_analysis(run_audit):
    assert list_moves(run_audit("fitness.csv", "oxygen", enter=0.5)) == [
        ("+runtime", 84.0076),
        ("+age", 2.4783),
        ("+runpulse", 6.6959),
        ("+maxpulse", 4.0986),
        ("+weight", 1.8394),
    ]
    backward_result = run_audit("fitness.csv", "oxygen", procedure="backward", remove=0.1)
    assert [name for name, _ in list_moves(backward_result)] == ["-restpulse", "-weight"]
    assert round(backward_result["final_table"]["r_squared"], 4) == 0.8368


def test_remission_logistic_selection_matches_published_analysis(run_audit):
    method = {"procedure": "bidirectional", "enter": 0.3, "remove": 0.35}
    result = run_audit("remission.csv", "remiss", **method)
    assert list_moves(result) == [("+li", 7.9311), ("+temp", 1.2591), ("+cell", 1.4701)]
    expected = {"intercept": 67.6339, "li": 3.8671, "temp": -82.0738, "cell": 9.6522}
    assert {"intercept": result["intercept"], **result["coefficients"]} == pytest.approx(
        expected, abs=5e-5
    )
    second_step = run_audit("remission.csv", "remiss", test="likelihood-ratio", **method)["steps"][
        1
    ]
    # The statistic is the difference of R's deviances, 26.072964505 − 24.340718810.
    # Rounding the deviances first would give 1.7323.
    assert (second_step["variable"], second_step["statistic"]) == (
        "cell",
        pytest.approx(1.732245695),
    )


def test_birth_weight_backward_aic_path_matches_published_analysis(
    run_audit, worked_examples, tmp_path
):
    births = pd.read_csv(worked_examples / "birthwt.csv")
    visits = births.ftv.map(lambda count: "2+" if count > 1 else count)
    births.assign(ptl=births.ptl > 0, ftv=visits).to_csv(tmp_path / "births.csv", index=False)
    options = "--drop", "bwt", "--categorical", "race,ftv"
    result = run_audit(
        tmp_path / "births.csv", "low", *options, procedure="backward", criterion="aic"
    )
    assert round(result["start"]["aic"], 4) == 217.4755
    steps = [(step["variable"], step["df"], round(step["aic"], 4)) for step in result["steps"]]
    assert steps == [("ftv", 2, 214.8337), ("age", 1, 213.8516)]
