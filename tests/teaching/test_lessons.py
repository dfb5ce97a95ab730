"""Loading lessons, and evaluating their placeholders and correct choices."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import stepaway
from stepaway import InputError
from stepaway.engine.aggregation.results import Results
from stepaway.scenarios.catalogue import list_bundled_lessons
from stepaway.teaching.lessons import PageSettings, load_lesson
from stepaway.teaching.pages import PageEvaluator, compute_page_traces


def load_single_page_lesson(**page_settings):
    Path("mine.toml").write_text(tomli_w.dumps({"title": "Mine", "page": [page_settings]}), "utf-8")
    return load_lesson("mine.toml")


def make_evaluator(**page_settings):
    """Return the evaluator of a page with `page_settings`, with traces but no batch results."""
    (page,) = load_single_page_lesson(**page_settings).pages
    return PageEvaluator(page, Results.make_empty(page.scenario.study), compute_page_traces(page))


def test_lesson_loads_by_number_or_name():
    assert load_lesson("4") == load_lesson("crowding-out") == load_lesson("4-crowding-out")


@pytest.mark.parametrize("name", list_bundled_lessons())
def test_bundled_lesson_has_a_question_and_ends_with_an_exercise(name):
    pages = load_lesson(name).pages
    assert any(page.question for page in pages)
    assert pages[-1].settings.title == "Try it yourself"


def test_placeholders_are_replaced_by_computed_values():
    text = "{{{data.candidates}}} {exact.forward_fits 100 10} {run.missed} {batch.selected}"
    evaluator = make_evaluator(text=text)
    assert evaluator.format_text(evaluator.page.text) == "{100} 955 x43 (computing)"


def test_exact_value_and_cuts_determine_the_correct_choice():
    question = {"question": "?", "choices": ["a", "b", "c"], "decide": "exact.likely_streak 100"}
    choices = [
        make_evaluator(**question, cuts=cuts).find_correct_choice()
        for cuts in ([8, 9], [5, 9], [1, 2])
    ]
    assert choices == [0, 1, 2]


def test_data_setting_and_cuts_determine_the_correct_choice():
    question = {"question": "?", "choices": ["a", "b", "c"], "decide": "data.candidates"}
    choices = [
        make_evaluator(
            **question, cuts=[50, 150], set={"data": {"candidates": candidate_count}}
        ).find_correct_choice()
        for candidate_count in (10, 100, 200)
    ]
    assert choices == [0, 1, 2]


@pytest.mark.parametrize(
    ("page_settings", "expected"),
    [
        ({"txt": ""}, r'page\[1\].txt: unknown key. Did you mean "text"'),
        ({"text": "{batch.selectd}"}, 'Did you mean "selected"'),
        ({"text": "{run.__class__}"}, "must be one of"),
        ({"text": "a { b"}, "is unmatched"),
        ({"text": "{batch.selected candidates=7}"}, "matches 0"),
        ({"text": "{exact.streak_chance 1e99 2}"}, "up to 100,000"),
        ({"text": "{difference.rmse_out}"}, "baseline"),
        ({"step": "finish"}, "one of start, end"),
        ({"question": "Well?"}, "two to six choices"),
        ({"question": "?", "choices": ["a", "b"], "correct": 3}, "number of a choice"),
        ({"scenario": "smith-2081"}, 'Did you mean "smith-2018"'),
        ({"set": {"data": {"candidates": -1}}}, "data.candidates"),
    ],
    ids=str,
)
def test_invalid_lesson_error_names_the_file_and_the_cause(page_settings, expected):
    with pytest.raises(InputError, match=f"mine.toml: .*{expected}"):
        load_single_page_lesson(**page_settings)


placeholder_tokens = st.sampled_from(
    [
        "{",
        "}",
        " ",
        "=",
        "run.selected",
        "batch.empty",
        "exact.one_in",
        "exact.possible_models",
        "1",
        "0.5",
        "-1",
        "nan",
        "true",
        "at_least",
        "method",
        "candidates",
        '"',
        "steps",
        "\x1b",
    ]
)
placeholder_texts = st.lists(placeholder_tokens, max_size=8).map("".join)
setting_values = st.one_of(
    placeholder_texts,
    st.integers(-1, 9),
    st.lists(placeholder_texts, max_size=3),
    st.lists(st.lists(placeholder_texts, max_size=2), max_size=2),
)


@settings(max_examples=5 * settings().max_examples)
@given(
    placeholder_texts,
    st.dictionaries(st.sampled_from(list(PageSettings.model_fields)), setting_values, max_size=2),
)
def test_arbitrary_page_evaluates_or_raises_input_error(placeholder_text, page_settings):
    with suppress(InputError):
        evaluator = make_evaluator(**{"text": f"{{{placeholder_text}}}"} | page_settings)
        assert isinstance(evaluator.format_text(evaluator.page.text), str)
        assert evaluator.find_correct_choice() in (None, *range(6))
        assert all(table.headers for table in evaluator.build_tables())


def test_correct_choice_is_undecided_below_100_replicates():
    page = load_lesson("1").pages[5]
    sufficient_results = stepaway.run(page.scenario, replicates=100).results
    insufficient_results = stepaway.run(page.scenario, replicates=99).results
    choices = [
        PageEvaluator(page, replace(results, study=page.scenario.study), {}).find_correct_choice()
        for results in (insufficient_results, sufficient_results)
    ]
    assert choices == [None, 2]


@pytest.mark.parametrize(
    "name", ["13-what-to-do", "13a-stopping-sooner", "14-proxies", "15-confounders"]
)
def test_split_of_lesson_13_keeps_numbers_and_names(name):
    assert {load_lesson(alias).key for alias in (name, *name.split("-", 1))} == {name}
