"""Part 2 of the homework, several answer files, and answers that match another student's key."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from stepaway.teaching.homework.part_2 import is_measure_correct, score_beliefs

PART_2_HEADER = "student,holdout_rmse,believed_now"


@pytest.fixture
def key(cli):
    """Write homework for three students to the directory hw, and return the rows of its key."""
    options = "--set", "data.candidates=30", "--set", "method.enter=0.2", "--seed", 1
    assert cli("homework", "smith-2018", "--students", 3, "--out", "hw", *options).code == 0
    return [entry for _, entry in pd.read_csv("hw/key.csv", dtype=str).iterrows()]


def write_lines(path, *lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines), "utf-8")
    return path


def mark_paths(cli, *paths):
    result = cli("mark", "hw", *paths, "--format", "json")
    assert result.code == 0, result.err
    return json.loads(result.out), result.err


def test_holdout_files_are_apart_from_part_1_and_give_the_measure_in_the_key(key):
    names = {path.name for path in Path("hw/students").iterdir()}
    assert names == {"sheet.md", *(entry.file for entry in key)}
    for entry in key:
        training = pd.read_csv(f"hw/students/{entry.file}")
        holdout = pd.read_csv(f"hw/holdout/{entry.student}-holdout.csv")
        assert list(holdout) == list(training)
        assert training.merge(holdout).empty
        model = entry.selected.split(";")
        fit = sm.OLS(training[entry.response], sm.add_constant(training[model])).fit()
        residuals = holdout[entry.response] - fit.predict(sm.add_constant(holdout[model]))
        rmse = np.sqrt(np.mean(residuals**2))
        assert float(entry.holdout_error) == pytest.approx(rmse, rel=5e-4)
        assert float(entry.fresh_error) == pytest.approx(rmse, rel=5e-3)
        assert set(entry.believed_now.split(";")) == set(model) & set(entry["true"].split(";"))


def test_beliefs_that_follow_the_holdout_tests_get_full_marks(cli):
    # With so few holdout rows, the tests miss some true variables.
    options = "--set", "data.candidates=30", "--set", "data.holdout=40", "--seed", 1
    assert cli("homework", "smith-2018", "--students", 3, "--out", "hw", *options).code == 0
    key = [entry for _, entry in pd.read_csv("hw/key.csv", dtype=str).iterrows()]
    rows = []
    for entry in key:
        holdout = pd.read_csv(f"hw/holdout/{entry.student}-holdout.csv")
        design = sm.add_constant(holdout[entry.selected.split(";")])
        p_values = sm.OLS(holdout[entry.response], design).fit().pvalues.drop("const")
        significant = p_values.index[p_values < 0.05]
        assert set(entry.holdout_significant.split(";")) == set(significant)
        rows.append(f"{entry.student},,{';'.join(significant)}")
    assert any(
        set(row.holdout_significant.split(";")) != set(row.believed_now.split(";")) for row in key
    )
    records, _ = mark_paths(cli, write_lines("answers.csv", PART_2_HEADER, *rows))
    assert [record["belief_score"] for record in records] == [1] * 3


def test_holdout_that_is_too_small_to_refit_is_scored_against_the_truth(cli):
    options = "--set", "data.holdout=2", "--set", "data.candidates=8", "--seed", 1
    assert cli("homework", "smith-2018", "--students", 1, "--out", "hw", *options).code == 0
    entry = pd.read_csv("hw/key.csv").iloc[0]
    assert entry.holdout_significant == entry.believed_now


def test_stale_holdout_file_is_rejected(cli, key):
    write_lines("hw/holdout/old-holdout.csv", "y")
    result = cli("homework", "smith-2018", "--students", 3, "--out", "hw", "--force")
    assert "also holds old-holdout.csv" in result.err


def test_believing_nothing_or_everything_earns_no_marks(cli, key):
    candidates = ";".join(pd.read_csv(f"hw/students/{key[2].file}").columns[1:])
    rows = "1,,none", f"2,,{key[1].selected}", f"3,,{candidates}"
    records, _ = mark_paths(cli, write_lines("answers.csv", PART_2_HEADER, *rows))
    assert [(record["score"], record["belief_score"]) for record in records] == [(0, 0)] * 3


@pytest.mark.parametrize(
    ("believed", "model", "has_correct_measure", "expected"),
    [
        ("AB", "ABxy", False, 1),
        ("A", "ABxy", True, 0.5),
        ("ABx", "ABxy", True, 0.5),
        ("ABz", "ABxy", True, 0.5),
        ("ABC", "ABxy", True, 1),
        ("xy", "ABxy", True, 0),
        ("ABxy", "ABxy", True, 0),
        ("", "ABxy", True, 0),
        ("AB", "AB", False, 0),
        ("AB", "AB", True, 1),
        ("", "AB", True, 0),
        ("", "xy", False, 0),
        ("", "xy", True, 1),
        ("xy", "xy", True, 0),
        ("", "", False, 0),
        ("", "", True, 1),
        ("x", "", True, 0),
    ],
)
def test_belief_score_is_youdens_j(believed, model, has_correct_measure, expected):
    assert score_beliefs(set(believed), set(model), set("ABC"), has_correct_measure) == expected


@pytest.mark.parametrize(
    ("text", "key_text", "expected"),
    [
        ("21.3", "21.37", True),
        ("RMSE = 21,4", "21.37", True),
        ("holdout_log_loss: 0.693", "0.6931", True),
        ("1,230", "1234", True),
        ("20.9", "21.37", False),
        ("high", "21.37", False),
        ("3", "NA", True),
        ("NA", "NA", True),
        ("NA", "21.37", False),
        ("", "NA", False),
    ],
)
def test_holdout_measure_must_be_within_one_percent(text, key_text, expected):
    assert is_measure_correct(text, key_text) is expected


def test_parts_in_separate_files_and_directories_are_merged(cli, key):
    first, second, third = key
    for entry in (first, second):
        path = f"answers/{entry.student}/part-1.csv"
        write_lines(path, "student,selected", f"{entry.file},{entry.selected}")
    write_lines("answers/essay.txt", "I think so.")
    write_lines("answers/.hidden", "ignored")
    rows = (
        f"student-1-holdout.csv,{first.holdout_error},{first.believed_now}",
        f"3,{third.fitted_error},{third.believed_now}",
    )
    paths = "answers", write_lines("part-2.csv", PART_2_HEADER, *rows)
    records, notices = mark_paths(cli, *paths)
    fields = "score", "part_1_score", "part_2_score", "note"
    assert [tuple(map(record.get, fields)) for record in records] == [
        (1, 1, 1, ""),
        (0.5, 1, 0, "no answer to part 2"),
        (0.3333, 0, 0.6667, "no answer to part 1"),
    ]
    assert "A file is not marked. answers/essay.txt" in notices
    assert "hidden" not in notices
    assert "mean score for both parts is 61%" in cli("mark", "hw", *paths).out
    assert "mean score for part 2 is 83%" in cli("mark", "hw", "part-2.csv").out
    assert "mean score is 100%" in cli("mark", "hw", "answers").out


@pytest.mark.parametrize(
    "header",
    [
        "Name,Question 5,Question 6",
        "Name,RMSE on the holdout data,Which variables do you now believe?",
        "student,Test RMSE,believed",
    ],
)
def test_part_2_columns_are_recognized_under_common_headers(cli, key, header):
    row = f"1,{key[0].holdout_error},{key[0].believed_now}"
    records, notices = mark_paths(cli, write_lines("answers.csv", header, row))
    assert (records[0]["score"], records[0]["part_1_score"], notices) == (1, None, "")


def test_key_without_part_2_does_not_read_its_columns(cli, key):
    pd.DataFrame(key).iloc[:, :-3].to_csv("hw/key.csv", index=False)
    lines = "student,selected,holdout_rmse", f"1,{key[0].selected},1"
    records, notices = mark_paths(cli, write_lines("answers.csv", *lines))
    assert (records[0]["score"], records[0]["part_2_score"]) == (1, None)
    assert 'not read: "holdout_rmse"' in notices


def test_conflicting_files_and_an_empty_directory_are_rejected(cli, key):
    write_lines("a.csv", "student,selected", "1,none")
    write_lines("b.csv", "student,selected", f"1,{key[0].selected}")
    assert "a.csv and b.csv have different answers" in cli("mark", "hw", "a.csv", "b.csv").err
    Path("empty").mkdir()
    assert "holds no files of answers" in cli("mark", "hw", "empty").err


def test_answer_that_matches_another_key_is_pointed_out(cli, key):
    rows = f"1,{key[1].selected}", f"2,{key[1].selected}", "3,none"
    path = write_lines("answers.csv", "student,selected", *rows)
    records, _ = mark_paths(cli, path)
    assert [record["matches_key_of"] for record in records] == ["student-2", "", ""]
    assert "The answer of student-1 matches the key of student-2." in cli("mark", "hw", path).out
    assert "matches the key" not in cli("mark", "hw", "hw/key.csv").out


def test_shared_model_matches_another_key_only_with_its_r_squared(cli):
    lines = "ann,ann.csv,a;b;c,a,0.3", "bo,bo.csv,a;b;c,a,0.6", "cy,cy.csv,a;b;c,a,0.9"
    write_lines("hw/key.csv", "student,file,selected,true,r_squared", *lines)
    rows = "ann,a;b;c,0.6", "bo,a;b;c,0.6", "cy,a;b;c,0.1"
    records, _ = mark_paths(cli, write_lines("answers.csv", "student,selected,r_squared", *rows))
    assert [record["matches_key_of"] for record in records] == ["bo", "", ""]
