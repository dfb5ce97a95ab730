"""Tests of fixed effects, correlation matrices and signal strength in scenarios."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import make_dataset
from sentences import extract_narration

import stepaway
from stepaway import InputError, load_scenario, make_scenario
from stepaway.engine.trace.dataset import TermRole

MATRIX = [[1, 0.6, -0.25], [0.6, 1, 0], [-0.25, 0, 1]]


def make_data_settings(**data):
    return make_scenario(data=data).study.cells[0]


@pytest.mark.parametrize("overrides", [{}, {"true_variables": 8}, {"true_variables": 3}])
def test_zero_coefficient_is_not_counted_as_true_variable(overrides):
    data = {
        "candidates": 8,
        "sigma_y": 1,
        "effect": {"values": [3, 1.5, 0, 0, 2, 0, 0, 0]},
    } | overrides
    assert (
        make_data_settings(**data).true_variables
        == len(make_dataset(**data).true_term_indices)
        == 3
    )


@pytest.mark.usefixtures("compiled")
def test_coefficient_drawn_as_zero_or_cancelled_is_not_counted_as_true_variable():
    for data in (
        {"effect": {"min": 0, "max": 0}},
        {"effect": {"values": [1, 1]}, "combine": "first"},
    ):
        scenario = make_scenario(data={"candidates": 5} | data, method={"procedure": "oracle"})
        estimates = stepaway.run(scenario, replicates=5).to_frame().set_index("metric").estimate
        assert (estimates.selected, estimates.exact_model) == ("combine" in data, 1)


def test_effects_by_position_and_by_name_generate_same_data():
    by_position = make_dataset(candidates=5, effect={"by_position": [0, 2, -1]})
    by_name = make_dataset(candidates=5, effect={"by_name": {"a": 0, "b": 2, "c": -1}})
    assert [term.name for term in by_name.terms] == ["a", "b", "c", "x4", "x5"]
    assert (by_position.true_coefficients.tolist(), by_position.true_term_indices) == (
        [0, 2, -1, 0, 0],
        [1, 2],
    )
    np.testing.assert_array_equal(by_position.y, by_name.y)


def test_order_of_effect_names_changes_study_fingerprint():
    study = make_scenario(data={"effect": {"by_name": {"a": 1, "b": 2}}}).study
    reordered_study = make_scenario(data={"effect": {"by_name": {"b": 2, "a": 1}}}).study
    assert study.compute_fingerprint() != reordered_study.compute_fingerprint()
    assert not study.has_identity(reordered_study.to_identity())


@pytest.mark.parametrize("data", [{"snr": 0.25}, {"r_squared": 0.2}])
def test_signal_explains_requested_proportion_of_variance_in_every_replicate(data):
    for replicate in range(3):
        dataset = make_dataset(
            replicate, observations=50_000, candidates=6, process="correlated", **data
        )
        assert (dataset.true_coefficients @ dataset.x).var() / dataset.y.var() == pytest.approx(
            0.2, abs=0.01
        )


def test_validation_sample_is_separate_and_leaves_training_and_holdout_unchanged():
    baseline = make_dataset(candidates=6)
    dataset = make_dataset(candidates=6, validation=30_000)
    np.testing.assert_array_equal(
        np.r_[baseline.x, baseline.get_holdout()[0]], np.r_[dataset.x, dataset.get_holdout()[0]]
    )
    x = dataset.replicate_data.validation.x
    y = dataset.replicate_data.validation.response.y
    assert (y - dataset.true_coefficients @ x).std() == pytest.approx(20, rel=0.02)
    assert not np.isin(x, np.r_[baseline.x, baseline.get_holdout()[0]]).any()
    stepaway.trace(make_scenario(data={"validation": 7})).save_data("rows.csv")
    assert Path("rows.csv").read_text().count("\nvalidation,") == 7


def test_proxies_correlate_with_response_and_map_to_true_variable():
    dataset = make_dataset(
        candidates=12, process="correlated", effect={"by_position": [2, 0, 0, 0, 0, 0, 0, 0, -2]}
    )
    role_initials = "".join(term.role[0] for term in dataset.terms)
    # The correlation of x4 with the signal is only (0.125 − 0.031) / √2. For x5, the correlations
    # with the two true variables cancel.
    assert role_initials == "tppnnnpptppn"
    assert [dataset.find_proxied_term(term) for term in (1, 2, 4, 7, 10)] == [0, 0, None, 8, 8]
    for process in ("independent", "random-walk"):
        assert TermRole.PROXY not in {term.role for term in make_dataset(process=process).terms}


def test_term_highly_correlated_with_weak_true_variable_is_proxy():
    data = make_data_settings(matrix=[[1], [0.9, 1]], effect={"by_position": [1, 0, 30]})
    assert make_dataset(**dict(data)).terms[1].role == TermRole.PROXY


def test_narration_identifies_proxies_and_their_true_variables():
    steps, _ = extract_narration(stepaway.trace("add-and-drop"))
    assert "It is only a proxy for x15, which is still outside." in steps[1]
    assert "it was a proxy for x15" in steps[6]
    assert "It is only a proxy for x7, which is still outside." in steps[9]
    data = {"matrix": [[1], [0.8, 1]], "candidates": 2, "effect": {"by_position": [3]}}
    selection = stepaway.trace(make_scenario(data=data, method={"enter": 1}))
    steps, verdict = extract_narration(selection)
    assert "only a proxy for x1, which is already in." in steps[2]
    assert "let in 1 proxy (x2 for x1)." in verdict
    assert [(step["truth"], step["proxy_for"]) for step in selection.steps] == [
        ("true", None),
        ("nuisance", "x1"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "1,0.6,-0.25\n0.6,1,0\n-0.25,0,1\n",
        '"","a","b","c"\r\n"a",1,0.6,-0.25\r\n"b",0.6,1,0\r\n"c",-0.25,0,1\r\n',
        '"a" "b" "c"\n"a" 1 0.6 -0.25\n"b" 0.6 1 0\n"c" -0.25 0 1\n',
        "\ufeffa;b;c\n1;0,6;-0,25\n0,6;1;0\n-0,25;0;1\n;;\n",
        ",0,1,2\n0,1.0,0.6,-0.25\n1,0.6,1.0,0.0\n2,-0.25,0.0,1.0\n",
        "1\n.6\t1\n−.25\t0\t1",
        "a,1,,\nb,0.6,1,\nc,-0.25,0,1\n",
        "1,0.6,-0.25\n,1,0\n,,1\n",
        "# from NumPy\n1.0e+00 6.0e-01 -2.5e-01\n6.0e-01 1e+00 0e+00\n-2.5e-01 0e+00 1e+00\n",
    ],
)
def test_matrix_file_loads_from_common_layouts(text):
    Path("in").mkdir()
    Path("in/r.csv").write_text(text, "utf-8")
    Path("in/s.toml").write_text('[data]\nmatrix = { file = "r.csv" }')
    data = load_scenario("in/s.toml").study.cells[0]
    assert (data.structure, data.matrix.get_document_value("rows")) == ("matrix", MATRIX)


def test_matrix_dataframe_columns_must_match_order_of_effect_names():
    frame = pd.DataFrame(MATRIX, columns=["age", "dose", "sex"])
    assert (
        make_data_settings(matrix=frame, effect={"by_name": {"age": 0, "dose": 1}}).true_variables
        == 1
    )
    with pytest.raises(InputError, match='"dose" is number 2 in it, and number 1'):
        make_data_settings(matrix=frame, effect={"by_name": {"dose": 1}})
    assert make_data_settings(matrix=pd.DataFrame(MATRIX)) == make_data_settings(matrix=MATRIX)


def test_singular_matrix_generates_exactly_collinear_columns():
    x = make_dataset(
        **dict(make_data_settings(matrix=[[1], [0, 1], [0.6, 0.8, 1], [0.3, 0, 0.18, 1]]))
    ).x
    np.testing.assert_allclose(x[2], 0.6 * x[0] + 0.8 * x[1], atol=1e-12)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"matrix": [[1, 0.6], [0.5, 1]]},
            "symmetric, but row 1, column 2 is 0.6 and row 2, column 1 is 0.5",
        ),
        ({"matrix": [[1, 0.6], [0.6, 4]]}, "diagonal must be 1, but row 2, column 2 is 4"),
        ({"matrix": [[1], [1.2, 1]]}, "between -1 and 1, but row 1, column 2 is 1.2"),
        ({"matrix": [[1, 0.6], [0.6]]}, "square, but row 2 of 2 has 1 numbers"),
        ({"matrix": [[1], [0.9, 1], [0.9, -0.9, 1]]}, "row 3 contradicts .* eigenvalue of -0.8"),
        ({"matrix": [[1], [1, 1], [0.5, 0, 1]]}, "row 3 contradicts"),
        (
            {"matrix": MATRIX, "candidates": 2, "true_variables": 1},
            "3 rows, and there are 2 candidates",
        ),
        ({"matrix": "gone.csv"}, "data.matrix: Cannot read gone.csv"),
        ({"process": "correlated", "structure": "matrix"}, "data.matrix: give its rows"),
        ({"process": "table"}, "data.table: name the file"),
        ({"process": "function"}, "data.process"),
        ({"snr": 1, "r_squared": 0.5}, "either this or snr"),
        ({"snr": 1, "true_variables": 0}, "no signal"),
        ({"snr": 1, "process": "random-walk"}, "no fixed variance"),
        ({"effect": {"by_position": [1, 2, 3]}, "candidates": 2}, "3 numbers, for 2 candidates"),
        ({"effect": {"by_position": [1], "values": [1]}}, "either this or values"),
        ({"effect": {"by_name": {"x7": 1}}}, "both number 1 and number 7"),
        ({"effect": {"by_name": {"a": "big"}}}, "data.effect.by_name"),
    ],
)
def test_invalid_design_raises_input_error_with_cause(data, message):
    with pytest.raises(InputError, match=message):
        make_scenario(data=data)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"keep": ["dosage"]}, 'no candidate "dosage". Did you mean "dose"'),
        ({"criterion": "size", "size": 11}, "only 10 candidates"),
        ({"criterion": "size", "procedure": "bidirectional"}, "forward or backward"),
        ({"criterion": "size", "size": 1, "keep": ["dose", "x2"]}, "size includes forced terms"),
        ({"enter": [0.1, 0.1]}, "listed twice"),
        ({"enter": []}, "at least one value"),
    ],
)
def test_invalid_method_raises_input_error_with_cause(method, message):
    with pytest.raises(InputError, match=message):
        make_scenario(data={"candidates": 10, "effect": {"by_name": {"dose": 1}}}, method=method)


def test_list_values_expand_into_methods_and_method_axis():
    methods = [{"enter": [0.01, 0.157], "keep": ["x1", "x2"]}, {"procedure": ["oracle", "full"]}]
    study = make_scenario(data={"candidates": 9}, method=methods).study
    assert study.method_labels == ["forward enter=0.01", "forward enter=0.157", "oracle", "full"]
    assert (study.method_axes, study.methods[1].keep) == (["enter"], ("x1", "x2"))


@pytest.mark.parametrize(
    ("keys", "expected_note"),
    [
        (
            {"method": {"procedure": "backward", "enter": 0.05}},
            "method.enter has no effect on backward, which only removes; remove is",
        ),
        ({"method": {"remove": 0.2}}, "only adds; enter is its threshold"),
        (
            {"method": {"criterion": "aic", "enter": 0.01}},
            'by aic; criterion = "p-value" would use it',
        ),
        ({"method": {"size": 3}}, 'without criterion = "size"'),
        ({"method": {"screen_in": "alone"}}, "without screen"),
        ({"method": {"others": 3}}, "it is for shortlist"),
        ({"data": {"snr": 1, "sigma_y": 3}}, "data.sigma_y has no effect beside snr"),
        ({"data": {"snr": 1, "response": "logistic"}}, 'without response = "linear"'),
        (
            {"data": {"true_variables": 4, "effect": {"by_position": [1]}}},
            "effect.by_position decides",
        ),
        ({"method": {"procedure": "bidirectional", "enter": 0.1, "remove": 0.2}}, None),
    ],
)
def test_note_for_unused_key_names_applicable_key(keys, expected_note):
    notes = make_scenario(**keys | {"data": {"candidates": 9} | keys.get("data", {})}).notes
    assert [expected_note in note for note in notes] == ([True] if expected_note else [])


def test_method_override_gives_note_only_if_no_method_uses_it():
    assert load_scenario("best-subset", {"method.criterion": "bic"}).notes == ()
    assert len(load_scenario("best-subset", {"method.enter": 0.1}).notes) == 1
