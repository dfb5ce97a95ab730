"""Each lesson's handout gives the independently derived answers."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from answers import EXPECTED_ANSWERS
from refits import TracedReplicate, assert_matches_template
from scipy import stats

import stepaway
from stepaway.scenarios.catalogue import list_bundled_lessons, locate_lesson

# These counts, by lesson and page number, speed up the slow lessons.
# tests/tui/test_lessons.py runs the lessons with their full counts.
REDUCED_REPLICATE_COUNTS = {
    "3": {1: 100, 3: 2},
    "4": {1: 1000},
    "6": {3: 1000},
    "7": {3: 1000},
    "9": {4: 3000},
    "13": {1: 1000},
    "13c": {3: 100},
}

# Each entry has a phrase of an explanation, with # for the quoted number, and the lower and upper
# bounds that the correct choice implies for that number.
EXPECTED_FIGURE_RANGES = {
    "1": [("variables, # are noise", 5, 95), ("#% of them are noise", 50, 100)],
    "2": [("#% do, and", 85, 95)],
    "3": [("% to #%. Each extra", 90, 100), ("It ends with #.", 75, 98)],
    "4": [("missing in #% of replicates", 40, 60)],
    "5": [("About #% pass.", 4, 10)],
    "6": [("# times, although", 3, np.inf)],
    "7": [("It is #%.", 50, 70)],
    "9": [("higher by # ±", 0, 1)],
    "10": [
        ("Only #% do,", 0, 50),
        ("against #% for the true model", 94, 96),
        ("large by # on", 0.5, 2),
    ],
    "12": [("It falls to #,", 0.5, 0.8)],
    "13": [("Its holdout RMSE is #.", 20, 21.9)],
    "13a": [("It finds only #.", 1.5, 2.5)],
    "13b": [("The coverage is #%,", 94, 96)],
}


def write_reduced_lesson(lesson_number):
    """Write a copy of a lesson in which only question pages run a batch, and return its path."""
    document = tomllib.loads(locate_lesson(lesson_number).read_text("utf-8"))
    replicate_counts = REDUCED_REPLICATE_COUNTS[lesson_number]
    document["page"] = [
        page | {"set": page.get("set", {}) | {"replicates": replicate_counts[page_number]}}
        if "question" in page
        else {"title": page["title"]}
        for page_number, page in enumerate(document["page"], 1)
    ]
    Path("short.toml").write_text(tomli_w.dumps(document), "utf-8")
    return "short.toml"


def run_forward_selection(dataset):
    """Return the names that forward selection enters at p < 0.05, by Gram-Schmidt updates."""
    x = dataset.build_design_matrix(dataset.names)[:, 1:]
    x = x - x.mean(axis=0)
    y = dataset.y - dataset.y.mean()
    candidates = list(dataset.names)
    model = []
    for residual_df in range(len(y) - 2, 0, -1):
        rss_reductions = (y @ x) ** 2 / (x**2).sum(axis=0)
        best_index = rss_reductions.argmax()
        reduction = rss_reductions[best_index]
        f_statistic = reduction * residual_df / max(y @ y - reduction, 1e-300)
        if stats.f.sf(f_statistic, 1, residual_df) >= 0.05:
            break
        model.append(candidates.pop(best_index))
        unit_vector = x[:, best_index] / np.linalg.norm(x[:, best_index])
        x = np.delete(x, best_index, axis=1)
        x = x - np.outer(unit_vector, unit_vector @ x)
        y = y - unit_vector * (unit_vector @ y)
    return model


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("lesson_number", EXPECTED_ANSWERS)
def test_handout_gives_the_expected_answer_to_every_question(cli, lesson_number):
    is_slow = lesson_number in REDUCED_REPLICATE_COUNTS
    lesson = write_reduced_lesson(lesson_number) if is_slow else lesson_number
    handout = cli("learn", lesson, "--format", "markdown")
    assert handout.code == 0, handout.err
    expected = EXPECTED_ANSWERS[lesson_number]
    matches = re.findall(r"^## Answer to (\d+)\..*\n\n\((\d)\) (.*)", handout.out, re.MULTILINE)
    assert {int(page): (int(choice), text) for page, choice, text in matches} == expected
    assert handout.out.count("Predict: ") == len(expected)
    questions, _, explanations = handout.out.partition("## Answer to")
    assert not re.search(r"(?i)\bpress\b|[←→↑↓]", handout.out)
    assert all(f"({choice}) {text}" in questions for choice, text in expected.values())
    for phrase, lower_bound, upper_bound in EXPECTED_FIGURE_RANGES.get(lesson_number, []):
        prefix, suffix = map(re.escape, phrase.split("#"))
        match = re.search(rf"{prefix}(-?\d+(?:\.\d+)?){suffix}", explanations)
        assert lower_bound <= float(match[1]) <= upper_bound, match[0]


def test_run_placeholders_match_a_refit_of_the_replicate(cli):
    dataset = TracedReplicate("smith-2018").rows
    model = run_forward_selection(dataset)
    noise_count = len(dataset.filter_noise(model))
    fit = dataset.fit(model)
    expected = {
        "selected": len(model),
        "true_selected": len(model) - noise_count,
        "nuisance_selected": noise_count,
        "true_missed": len(set(dataset.truth) - set(model)),
        "significant": (fit.pvalues[1:] < 0.05).sum(),
        "steps": len(model),
        "r_squared": fit.rsquared,
        "rmse_out": dataset.compute_error(model, use_holdout=True),
    }
    page = {"text": "; ".join(f"is {{run.{name}}}" for name in expected)}
    Path("mine.toml").write_text(tomli_w.dumps({"title": "Mine", "page": [page]}), "utf-8")
    handout = cli("learn", "mine.toml", "--format", "markdown").out
    assert_matches_template(handout, "; ".join(["is {n}"] * len(expected)), *expected.values())


def test_expected_answers_cover_every_bundled_lesson():
    assert [name.partition("-")[0] for name in list_bundled_lessons()] == list(EXPECTED_ANSWERS)


def test_lesson_1_replicate_selects_at_least_five_noise_variables():
    dataset = TracedReplicate("smith-2018").rows
    assert len(dataset.filter_noise(run_forward_selection(dataset))) >= 5


def test_lesson_3_replicate_selects_more_than_75_variables():
    dataset = TracedReplicate(stepaway.load_scenario("smith-2018", {"data.candidates": 500})).rows
    assert len(run_forward_selection(dataset)) > 75
