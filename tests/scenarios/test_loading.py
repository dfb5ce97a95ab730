"""Tests of loading, validating, overriding and writing scenario files."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stepaway
from stepaway import InputError, load_scenario
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.settings import Effect
from stepaway.scenarios.building import build_scenario
from stepaway.scenarios.catalogue import list_bundled_scenarios
from stepaway.scenarios.loading import read_toml
from stepaway.scenarios.overrides import parse_settings
from stepaway.scenarios.schema import ScenarioFile
from stepaway.scenarios.writing import format_scenario_toml

CANONICAL_TOML = """title = "Café"
replicates = 1000000
[data]
process = "random-walk"
[[method]]
criterion = "aic"
"""


def load_from_content(content):
    Path("mine.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_scenario("mine.toml")


def test_default_settings_equal_smith_2018_scenario():
    assert (
        load_from_content("format = 1").study.to_identity()
        == load_scenario("smith-2018").study.to_identity()
    )


def test_grid_has_every_combination_with_dependent_defaults_per_cell():
    study = load_from_content(
        '[data]\nresponse = ["linear", "logistic"]\nobservations = [50, 80]'
    ).study
    assert [(cell.holdout, cell.effect.max) for cell in study.cells] == [
        (50, 2),
        (80, 2),
        (50, 0.2),
        (80, 0.2),
    ]
    assert study.data_axes == ["response", "observations"]


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_TOML.encode("utf-8-sig"),
        CANONICAL_TOML.encode("utf-16"),
        CANONICAL_TOML.encode("cp1252"),
        CANONICAL_TOML.replace("\n", "\r\n"),
        CANONICAL_TOML.replace("\n", "\r"),
        CANONICAL_TOML.replace("1000000", "1e6"),
        CANONICAL_TOML.replace("random-walk", "Random Walk").replace("aic", "AIC"),
        CANONICAL_TOML.replace("[[method]]", "[method]"),
    ],
)
def test_encoding_and_syntax_variants_load_same_scenario(content):
    assert load_from_content(content) == load_from_content(CANONICAL_TOML)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "[data]\ncandidats = 5",
            r'data.candidats: unknown key. Did you mean "candidates"\? Allowed: obs',
        ),
        ("candidates = 5", 'Did you mean "data.candidates"'),
        ("[data]\nseed = 5", "belongs at the top"),
        ("[[methods]]", 'Did you mean "method"'),
        ('[[method]]\nprocedure = "foward"', 'one of forward, backward.*Did you mean "forward"'),
        ('[[method]]\nprocedure = "custom"', "one of forward"),
        ("[[method]]\nenter = 5", "method.enter = 5: it must be a number, above 0 and at most 1"),
        (f"[[method]]\nsize = {[*range(1, 102)]}", "101 methods; the limit is 100"),
        ("[data]\ncandidates = 2.5", "whole number"),
        ("[data]\ncandidates = true", "not true or false"),
        ("[data]\nsigma_y = nan", "data.sigma_y"),
        ("[data]\ncandidates = 3", "data.true_variables: it is 5, and must not exceed candidates"),
        ("[data]\ncandidates = []", "at least one value"),
        ("[data]\neffect = { min = 3 }", "data.effect.min: it is 3, and must not exceed max"),
        ("[data]\neffect = { mn = 3 }", 'data.effect.mn: unknown key. Did you mean "min"'),
        ('[[method]]\nprocedure = "backward"', "at least 102 rows.*Use forward"),
        ('[[method]]\nprocedure = "best-subset"\ncriterion = "bic"', "at most 20 candidates"),
        ('[[method]]\nprocedure = "bayes"', "prior_sd: bayes needs it"),
        ('[[method]]\nname = "a"\n[[method]]\nname = "a"', r"method\[2\].name"),
        ("[data]\nobservations = 1e6\ncandidates = 1e5", "the limit is 200,000,000"),
        (f"[data]\nsigma_x = {[*range(1, 40)]}\nsigma_y = {[*range(1, 40)]}", "1,521 cells"),
        ("replicates = 10,000", "line 1.*10_000"),
        ("[data]\nprocess = independent", "Put words in quotes"),
        ("title = “Mine”", "straight quotes"),
        ('[[expect]]\nmetric = "selectd"\nvalue = 1', 'Did you mean "selected"'),
        ('[[expect]]\nmetric = "all_true"\nvalue = 49.5', "a proportion from 0 to 1"),
        ('data.sigma_y = [1, 2]\n[[expect]]\nmetric = "empty"\nvalue = 1', "matches 2"),
        ("\n", "is empty"),
        ("seed =\xa01", "non-breaking space"),
        ('[[table]]\nmetrics = "empty"\nwhere = { candidates = 7 }', "matches no cell"),
        ("format = 2", "newer stepaway"),
        ("#" * 1_000_001, "limit of 1 MB"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_file_error_includes_path_and_cause(content, expected):
    with pytest.raises(InputError, match=re.compile(f"mine.toml.*{expected}", re.DOTALL)):
        load_from_content(content)


def test_overrides_apply_to_every_method_and_accept_unquoted_strings():
    overrides = ["method.enter=0.1", "data.process=[independent, random-walk]", "data.effect.max=3"]
    study = load_scenario("false-confidence", parse_settings(overrides)).study
    assert [method.enter for method in study.methods] == [0.1, 0.1]
    assert {(cell.process, cell.effect.max) for cell in study.cells} == {
        ("independent", 3),
        ("random-walk", 3),
    }
    assert (
        load_scenario("pure-noise", parse_settings(["method.screen=none"])).study.methods[0].screen
        is None
    )


def test_none_override_restores_default_of_key_absent_from_file():
    assert (
        load_scenario("smith-2018", parse_settings(["data.combine=none"])).study.cells[0].combine
        == "none"
    )
    with pytest.raises(InputError, match="unknown key"):
        load_scenario("smith-2018", parse_settings(["data.combne=none"]))


def test_overriding_data_or_method_drops_published_figures():
    assert len(load_scenario("smith-2018", {"seed": 1}).figures) == 3
    assert load_scenario("smith-2018", {"data.sigma_y": 30}).figures == ()
    assert load_scenario("smith-2018", {"method.enter": 0.1}).figures == ()


def test_overriding_effect_min_keeps_logistic_default_of_effect_max():
    effect = load_scenario("logistic-forward-only", {"data.effect.min": 0.05}).study.cells[0].effect
    assert (effect.min, effect.max) == (0.05, 0.2)


def test_title_lists_overrides():
    assert load_scenario("smith-2018", {"data.candidates": 9}).title.endswith("data.candidates=9)")


def test_unused_setting_produces_note():
    assert "has no effect" in load_from_content("data.correlation = 0.9").notes[0]


@pytest.mark.parametrize("name", list_bundled_scenarios())
def test_formatted_scenario_round_trips_to_same_study(name):
    text = format_scenario_toml(
        read_toml(list_bundled_scenarios()[name]), load_scenario(name).study
    )
    assert load_from_content(text).study.to_identity() == load_scenario(name).study.to_identity()


@pytest.mark.parametrize("name", ["smith-2018", "logistic-forward-only"])
def test_commented_out_keys_show_default_values(name):
    text = format_scenario_toml(
        read_toml(list_bundled_scenarios()[name]), load_scenario(name).study
    )
    optional_keys = [
        key for key, field in DataSettings.model_fields.items() if field.default is None
    ]
    skipped_keys = "name|screen |confirm|nuisance|effect = ..by|" + "|".join(optional_keys)
    text = re.sub(rf"(?m)^# (?!{skipped_keys})(?=\w+ =)", "", text)
    assert len(tomllib.loads(text)["data"]) + len(optional_keys) == len(DataSettings.model_fields)
    assert load_from_content(text).study.to_identity() == load_scenario(name).study.to_identity()


def test_first_replicates_of_demonstration_scenarios_show_removal_and_cycle():
    assert "remove" in [step["action"] for step in stepaway.trace("add-and-drop").steps]
    assert stepaway.trace("cycling").stop_reason == "cycle"


KEYS = [*ScenarioFile.model_fields, *DataSettings.model_fields, *Method.model_fields]
KEYS += [*Effect.model_fields, "metric", "value", "cell", "where", "metrics"]
STRING_VALUES = ["backward", "logistic", "correlated", "bayes", "split", "selected", "aic", "none"]
SCALAR_STRATEGY = st.one_of(
    st.integers(-3, 200),
    st.floats(),
    st.booleans(),
    st.sampled_from(STRING_VALUES),
    st.text(max_size=4),
    st.dates(),
)
VALUE_STRATEGY = st.recursive(
    SCALAR_STRATEGY,
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS), children, max_size=3)
    ),
    max_leaves=5,
)
KEY_PATH_STRATEGY = st.builds(
    str.__add__,
    st.sampled_from(["", "data.", "method.", "data.effect.", "expect.", "table."]),
    st.sampled_from(KEYS),
)


@settings(max_examples=10 * settings().max_examples)
@given(
    st.sampled_from(list(list_bundled_scenarios().values())),
    st.dictionaries(KEY_PATH_STRATEGY, VALUE_STRATEGY, max_size=2),
)
def test_fuzzed_overrides_give_serializable_study_or_input_error(path, overrides):
    with suppress(InputError):
        study = build_scenario("fuzzed", read_toml(path), overrides).study
        assert (
            type(study).from_identity(study.to_identity(), 1).to_identity() == study.to_identity()
        )


@settings(max_examples=5 * settings().max_examples)
@given(KEY_PATH_STRATEGY | st.text(max_size=6), st.text("[]{}=,.\"'\\ -_e019anif\n", max_size=10))
def test_fuzzed_set_option_gives_study_or_input_error(key, text):
    with suppress(InputError):
        assert load_scenario("cycling", parse_settings([f"{key}={text}"])).study.cells


@given(st.integers(0, len(CANONICAL_TOML)), st.integers(0, 5), st.binary(max_size=5))
def test_corrupted_file_gives_study_or_input_error(offset, deleted_count, inserted_bytes):
    with suppress(InputError):
        assert load_from_content(
            CANONICAL_TOML.encode()[:offset]
            + inserted_bytes
            + CANONICAL_TOML.encode()[offset + deleted_count :]
        ).study.cells
