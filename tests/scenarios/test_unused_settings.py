"""Tests that a setting with no effect is rejected, or omitted from the labels of results."""

import pytest

import stepaway
from stepaway import InputError, load_scenario, make_scenario

LOGISTIC_DATA = {"response": "logistic", "candidates": 8}


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"data": LOGISTIC_DATA | {"r_squared": [0.2, 0.6]}}, "data.r_squared"),
        ({"data": {"correlation": [0.2, 0.6], "candidates": [10, 20]}}, "data.correlation"),
        ({"data": {"snr": 1, "sigma_y": [1, 2]}}, "data.sigma_y"),
        ({"data": {"validation": [50, 100]}}, "data.validation"),
        ({"data": {"true_variables": 0, "effect": [{"max": 2}, {"max": 3}]}}, "data.effect"),
        (
            {"data": {"true_variables": [1, 2], "effect": {"by_position": [1]}}},
            "data.true_variables",
        ),
        ({"method": {"procedure": "lasso", "enter": [0.01, 0.05]}}, "method.enter"),
        ({"method": {"test": ["score", "likelihood-ratio"]}}, "method.test"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_axis_with_no_effect_is_rejected(settings, key):
    with pytest.raises(InputError, match=f"{key}.*would give the same results.*--set {key}=none"):
        make_scenario(**settings)


@pytest.mark.parametrize(
    ("method", "key"),
    [
        ({"procedure": "lasso", "criterion": "bic"}, "criterion"),
        ({"procedure": ["forward", "ridge"], "criterion": "aic"}, "criterion"),
        ({"procedure": "marginal", "criterion": "aic"}, "criterion"),
        ({"procedure": "marginal", "test": "likelihood-ratio"}, "test"),
        ({"procedure": "ridge", "relax": True}, "relax"),
        ({"criterion": "aic", "adjust": "sidak"}, "adjust"),
        ({"criterion": "cv", "confirm": 0.05}, "confirm"),
        ({"rule": "one-se"}, "rule"),
        ({"start": "full"}, "start"),
        ({"search": "backward"}, "search"),
        ({"screen_in": "full"}, "screen_in"),
    ],
    ids=str,
)
def test_key_that_selects_inapplicable_analysis_is_rejected(method, key):
    with pytest.raises(InputError, match=f"method.{key}"):
        make_scenario(data=LOGISTIC_DATA, method=method)


@pytest.mark.parametrize(
    "method",
    [
        {"procedure": "backward", "start": "full"},
        {"criterion": "aic", "test": "likelihood-ratio"},
        {"procedure": "lasso", "criterion": "p-value", "enter": 0.01},
        {"procedure": ["forward", "oracle"], "criterion": "bic"},
    ],
    ids=str,
)
def test_key_that_matches_analysis_or_only_sets_parameter_is_accepted(method):
    assert make_scenario(data=LOGISTIC_DATA, method=method).study.methods


def test_overrides_and_select_also_detect_unused_settings():
    with pytest.raises(InputError, match="lasso is tuned by"):
        load_scenario("smith-2018", {"method.procedure": "lasso", "method.criterion": "bic"})
    with pytest.raises(InputError, match="lasso is tuned by"):
        stepaway.select(
            [[i, i % 3] for i in range(20)], range(20), procedure="lasso", criterion="bic"
        )
    assert "changed" not in load_scenario("smith-2018", {"data.correlation": 0.9}).title
    assert "changed" in load_scenario("smith-2018", {"data.candidates": 20}).title


@pytest.mark.usefixtures("compiled")
def test_axis_does_not_label_cells_on_which_it_has_no_effect():
    data = {"candidates": 8, "response": ["linear", "logistic"], "r_squared": [0.2, 0.6]}
    scenario = make_scenario(replicates=20, data=data, table={"metrics": ["selected"]})
    (table,) = (
        block for block in stepaway.run(scenario).build_report().blocks if hasattr(block, "rows")
    )
    assert [row[:2] for row in table.rows] == [["linear", "0.2"], ["", "0.6"], ["logistic", "–"]]
