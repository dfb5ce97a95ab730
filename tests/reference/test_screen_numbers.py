"""The Step tab's holdout measures, 95% intervals and null model comparison match refits."""

import re

import numpy as np
import pytest
from refits import TracedReplicate, assert_matches_template
from scipy import stats
from screen import run_app

import stepaway


def trace_replicate(settings, index=0):
    return TracedReplicate(stepaway.load_scenario("smith-2018", settings), index)


def build_settings(procedure, **data):
    return {"method.procedure": procedure} | {f"data.{key}": value for key, value in data.items()}


async def capture_final_screen(settings, index=0, width=200):
    """Return the screen's text at the last step of the replicate at `index`."""
    async with run_app(settings=settings, size=(width, 30)) as user:
        await user.press_keys(*["n"] * index, "end")
        await user.wait_until("Verdict")
        return user.screen


@pytest.mark.parametrize(
    "data",
    [
        # Centred data have the same mean in both samples, so either mean gives the same R².
        pytest.param({"centre": True, "sigma_y": 10}, id="centred, above 0"),
        pytest.param({"centre": True, "true_variables": 0}, id="centred, below 0"),
        pytest.param({"process": "random-walk"}, id="walks"),
        pytest.param({"holdout": 5}, id="small holdout"),
    ],
)
async def test_holdout_r_squared_compares_the_model_with_the_training_mean(data):
    settings = build_settings("full", observations=30, candidates=8, **data)
    dataset = trace_replicate(settings).rows
    error_ratio = (
        dataset.compute_error(dataset.names, use_holdout=True) / dataset.compute_null_model_error()
    )
    holdout_r_squared = 1 - error_ratio**2
    if "centre" in data:
        assert (holdout_r_squared < 0) == ("true_variables" in data)
    training_r_squared = dataset.fit(dataset.names).rsquared
    screen = await capture_final_screen(settings)
    assert_matches_template(
        screen, "R² {n} training, {n} holdout", training_r_squared, holdout_r_squared
    )


async def test_logistic_model_shows_training_and_holdout_auc():
    settings = build_settings("full", response="logistic", candidates=8)
    dataset = trace_replicate(settings).rows
    expected_aucs = []
    for use_holdout in (False, True):
        y, scores = dataset.compute_scores(dataset.names, use_holdout)
        expected_aucs.append(np.mean(scores[y == 1, None] > scores[y == 0]))
    screen = await capture_final_screen(settings)
    assert_matches_template(screen, "AUC {n} training, {n} holdout", *expected_aucs)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param({"observations": 1000, "sigma_y": 40}, id="many rows"),
        pytest.param({"observations": 30, "response": "logistic"}, id="logistic"),
        pytest.param({"observations": 6, "sigma_y": 1}, id="3 df"),
        pytest.param({"observations": 13, "sigma_y": 2}, id="10 df"),
    ],
)
async def test_drawn_interval_uses_the_t_quantile_or_the_normal_quantile_if_logistic(data):
    effect = {"values": [0.25, -0.25]}
    settings = build_settings("full", candidates=2, true_variables=2, effect=effect, **data)
    dataset = trace_replicate(settings).rows
    screen = await capture_final_screen(settings, width=400)
    fit = dataset.fit(dataset.names)
    quantile = stats.norm.ppf(0.975) if dataset.logistic else stats.t.ppf(0.975, len(dataset.y) - 3)
    lines = [re.search(rf"● {name} .*◆.*", screen)[0] for name in dataset.names]

    # The two ◆ markers are at the true coefficients, and so determine the axis scale.
    marker_columns = [line.index("◆") for line in lines]
    column_span = marker_columns[1] - marker_columns[0]
    beta = [dataset.truth[name] for name in dataset.names]
    assert abs(column_span) > 30
    for line, estimate, standard_error in zip(lines, fit.params[1:], fit.bse[1:], strict=True):
        for end_column, sign in ((line.index("━"), -1), (line.rindex("━"), 1)):
            bound = estimate + sign * quantile * standard_error
            fraction = (bound - beta[0]) / (beta[1] - beta[0])
            # The endpoint and both markers are rounded to a cell, and a ◆ may hide the endpoint.
            tolerance = (1 + abs(fraction) + abs(1 - fraction)) / 2
            if line[end_column + sign] == "◆":
                tolerance += 1
            expected_column = marker_columns[0] + fraction * column_span
            assert end_column == pytest.approx(expected_column, abs=tolerance)


def find_replicates_by_null_comparison(settings, is_worse):
    """Return those of the first 30 replicates whose comparison with the null model is `is_worse`.

    Replicates with an empty model are excluded.
    """
    matches = []
    for index in range(30):
        replicate = trace_replicate(settings, index)
        if not replicate.selected:
            continue
        holdout_error = replicate.rows.compute_error(replicate.selected, use_holdout=True)
        if (holdout_error > replicate.rows.compute_null_model_error()) == is_worse:
            matches.append(replicate)
    assert matches
    return matches


@pytest.mark.parametrize("response", ["linear", "logistic"])
@pytest.mark.parametrize(
    ("procedure", "is_worse"),
    [
        ("forward", True),
        ("forward", False),
        ("backward", True),
        ("backward", False),
        ("full", True),
    ],
)
async def test_null_model_warning_appears_exactly_when_holdout_error_is_larger(
    response, procedure, is_worse
):
    settings = build_settings(
        procedure, response=response, observations=50, candidates=6, true_variables=1
    )
    replicates = find_replicates_by_null_comparison(settings, is_worse)
    for replicate in replicates:
        report = replicate.selection.render("markdown")
        assert ("worse than the null model" in report) == is_worse, replicate.index
    if response == "linear":
        screen = await capture_final_screen(settings, replicates[0].index, width=300)
        assert ("worse than the null model" in screen) == is_worse
