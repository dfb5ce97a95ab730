"""Marking handles special characters and ambiguity in variable, student and column names."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stepaway.teaching.homework.students import get_identity_key
from stepaway.teaching.homework.variables import VariableParser, format_names

EDGE_CASE_VARIABLE_NAMES = [
    *("km/h", "km", "h", "income", "income_%", "Income", "a", "b", "a;b", "a,b", "a+b", "a~b"),
    *("a b", "a_b", "=cost", "'=cost", "-x", "'tis", '"a"', '"a;b"', "none", "and", "1", "+"),
    *(";", "c(a)", "C++", "R&D", "é", "student", "selected", "r2", "x;name;model;r2;real;x"),
]
EDGE_CASE_STUDENT_NAMES = [
    *("कमल", "कमला", "Lê An", "Lệ An", "Le An", "An Le", "Li Na", "Lina", "=cmd", "'t Hart"),
    *("1", "01", "student-1", "lina.csv", "Ng, Zoë", 'Al "Bo"', "a;b", "#7", "_", "-1"),
]
KEY_HEADER = (
    "student,file,response,selected,true,r_squared,fitted_error,fresh_error,coefficients,"
    "stop_reason,seed,replicate\n"
)
# Version 0.4.1 wrote these key rows, and the headers of the student files below.
RELEASED_KEY = KEY_HEADER + (
    "Zoë Ng,zoe-ng.csv,y,'=cost;km/h;income_%;'tis;a;b,'=cost;km/h;income_%;a;b;'tis,0.9575,"
    "0.8403,1.045,(2.756;2.119;1.911;1.038;0.9842),nothing qualifies,1,0\n"
    "'=cmd,cmd.csv,y,'=cost;income_%;km/h;a;b;'tis,'=cost;km/h;income_%;a;b;'tis,0.9731,"
    "0.7814,1.046,(3.258;1.966;1.749;0.9754;1.074),nothing qualifies,1,1\n"
    "student-1,student-1.csv,booked_a_trip,,weight;suitcases;height;wine;postcards,,,,(),"
    "no model,1,0\n"
)
RELEASED_HEADERS = {
    "zoe-ng.csv": "y,'=cost,km/h,income,income_%,a;b,'tis,none",
    "cmd.csv": "y,'=cost,km/h,income,income_%,a;b,'tis,none",
    "student-1.csv": "booked_a_trip,weight,car_age,suitcases,team_size,home_size,height,wine,"
    "postcards",
}


def write_csv(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def mark_file(cli, path):
    """Mark the answers in `path`, and return the JSON records and the standard error text."""
    result = cli("mark", "hw", path, "--format", "json")
    assert result.code == 0, result.err
    return json.loads(result.out), result.err


def mark_rows(cli, *rows):
    write_csv("answers.csv", rows)
    return mark_file(cli, "answers.csv")


def generate_homework(cli, students, scenario="smith-2018"):
    """Generate homework for `students` in the directory hw, and return the rows of its key."""
    shutil.rmtree("hw", ignore_errors=True)
    write_csv("roster.csv", [[name] for name in ("student", *students)])
    options = ["--set", "data.candidates=6"] if scenario == "smith-2018" else []
    result = cli("homework", scenario, *options, "--students=roster.csv", "--seed=1", "--out=hw")
    assert result.code == 0, result.err
    return read_csv(Path("hw/key.csv").read_text("utf-8"))


@pytest.fixture
def released_homework():
    """Write the key and the student file headers of version 0.4.1 to the directory hw."""
    Path("hw/students").mkdir(parents=True)
    Path("hw/key.csv").write_text(RELEASED_KEY, "utf-8")
    for file_name, header in RELEASED_HEADERS.items():
        Path("hw/students", file_name).write_text(f"{header}\n", "utf-8")


def write_scenario(names, source, response, forced_count):
    """Write a scenario in which the first two `names` have effects, unless `response` is "noise".

    The first `forced_count` of `names` are forced into the model.
    """

    def quote_toml_string(name):
        return '"' + "".join(f"\\U{ord(character):08x}" for character in name) + '"'

    effects = [0, 0] if response == "noise" else [2, 1]
    effects += [0] * (len(names) - 2)
    lines = ["[data]", "observations = 50"]
    if source == "by_name":
        lines += [f"candidates = {len(names) + 1}", "sigma_x = 1"]
        forced_count = len(names)  # Only forced variables retain their names.
    else:
        table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, len(names))), columns=names)
        if source == "categories":
            table[names[0]] = ["north", "=south", "a;b"] * 20
            effects.insert(0, -effects[0])
        table.to_parquet("table.parquet")
        lines.append('table = { file = "table.parquet" }')
    if source == "by_name":
        pairs = (
            f"{quote_toml_string(name)} = {effect}"
            for name, effect in zip(names, effects, strict=True)
        )
        lines.append(f"effect.by_name = {{ {', '.join(pairs)} }}")
    else:
        lines.append(f"effect.by_position = {effects}")
    noise_setting = "sigma_y = 1e-6" if response == "perfect" else "sigma_y = 1"
    lines.append('response = "logistic"' if response == "logistic" else noise_setting)
    lines += ["[[method]]", f"keep = [{', '.join(map(quote_toml_string, names[:forced_count]))}]"]
    Path("edge-cases.toml").write_text("\n".join(lines), "utf-8")


random_names = st.text("aAé1;,+~/%=-'\"(|& _", min_size=1, max_size=5).map(
    lambda text: " ".join(text.split()) or "_"
)
variable_names = st.lists(
    st.sampled_from(EDGE_CASE_VARIABLE_NAMES) | random_names, min_size=2, max_size=6, unique=True
)


@given(
    names=variable_names,
    students=st.lists(
        st.sampled_from(EDGE_CASE_STUDENT_NAMES) | random_names.map("{}z".format),
        min_size=1,
        max_size=3,
        unique_by=get_identity_key,
    ),
    source=st.sampled_from(["table", "categories", "by_name"]),
    response=st.sampled_from(["linear", "logistic", "noise", "perfect"]),
    forced_count=st.integers(0, 2),
)
@example(["km/h", "km", "h"], ["कमल", "कमला", "1z"], "categories", "logistic", 0)
@example(["a;b", "km/h", "a", "b"], ["Lê An", "Le An"], "table", "linear", 0)
@example(["x;name;model;r2;real;x", "b"], ["कमल", "कमला"], "table", "perfect", 0)
@example(["a b", "a  b", " ", "a\tb", "\x01", "\x02"], ["1", "01"], "by_name", "linear", 0)
@example(["travel_spending", "=cost", "'=cost"], ["lina.csv", "Lina"], "by_name", "linear", 0)
def test_key_submitted_as_answers_always_gets_full_marks(
    cli, names, students, source, response, forced_count
):
    write_scenario(names, source, response, forced_count)
    key = generate_homework(cli, students, "edge-cases.toml")
    records, notices = mark_file(cli, "hw/key.csv")
    assert [(record["score"], record["note"]) for record in records] == [(1, "")] * len(students)
    assert "not marked" not in notices
    # Full marks are not vacuous: an empty answer misses exactly the columns that the key lists.
    empty_answers = [[student, "", "0"] for student in students]
    records, _ = mark_rows(cli, ["student", "selected", "r2"], *empty_answers)
    for entry, record in zip(key, records, strict=True):
        header = next(csv.reader(io.StringIO(Path("hw/students", entry["file"]).read_text())))
        assert len(set(header)) == len(header)
        missing = next(csv.reader([record["missing"]], delimiter=";"))
        assert all(name in header or f"'{name}" in header for name in missing)
        column_count = len(entry["coefficients"].split(";")) if entry["selected"] else 0
        has_category = source == "categories" and any(
            header[1] in (name, f"'{name}") for name in missing
        )
        assert len(missing) == column_count - int(has_category)


@given(names=variable_names, data=st.data())
def test_name_list_round_trips_through_formatting_and_parsing(names, data):
    names = [name for name in names if not name.startswith("'")]
    selected = data.draw(st.permutations(names))[: data.draw(st.integers(0, len(names)))]
    assert VariableParser(names).parse_list(format_names(selected)).names == tuple(selected)


def test_key_from_version_0_4_1_gets_full_marks_and_is_parsed_correctly(cli, released_homework):
    records, _ = mark_file(cli, "hw/key.csv")
    assert [record["score"] for record in records] == [1, 1, 1]
    assert "no model" in records[2]["note"]
    answer = "y ~ `a;b` + KM/H + income + `'tis` + =cost"
    record = mark_rows(cli, ["student", "selected"], ["=cmd", answer])[0][1]
    assert (record["missing"], record["extra"], record["note"]) == ("income_%", "income", "")


def test_key_gets_full_marks_without_the_student_files(cli, released_homework):
    shutil.rmtree("hw/students")
    records, notices = mark_file(cli, "hw/key.csv")
    assert [record["score"] for record in records] == [1, 1, 1]
    assert "compared only with the variable names in the key" in notices


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["km/h", "km", "h"], "km/h", ["km/h"]),
        (["km/h", "km", "h"], "KM, H", ["km", "h"]),
        (["km/h", "age"], "km h / Age", ["km/h", "age"]),
        (["income", "income_%"], "income", ["income"]),
        (["income", "income_%"], "INCOME.", ["income"]),
        (["income", "income_%"], "Income %", ["income_%"]),
        (["income", "income_%"], "income_.", ["income_%"]),
        (["income", "income_%"], "income income_%", ["income", "income_%"]),
        (["Age", "age"], "Age, age", ["Age", "age"]),
        (["a", "b", "a;b"], "a;b", ["a", "b"]),
        (["a", "b", "a;b"], 'b, "a;b"', ["b", "a;b"]),
        (["a", "b", "a+b"], "y ~ a + b", ["a", "b"]),
        (["a", "b", "a+b"], "y ~ a+b + A", ["a+b", "a"]),
        (["weight, kg", "b"], "b, Weight, kg", ["b", "weight, kg"]),
        (["a~b", "b", "c"], "a~b, c", ["a~b", "c"]),
        (["a~b", "b", "c"], "y ~ a~b + c", ["a~b", "c"]),
        (["C", "C++"], "C++ + C", ["C++", "C"]),
        (["=a", "-b", "'c", "c"], "'=a, -b, 'c", ["=a", "-b", "'c"]),
        (["none", "and", "1"], "none, and, 1", ["none", "and", "1"]),
        (["a", "b", "and"], "a and b", ["a", "b"]),
        (["a", "b", "a b"], "a\nb", ["a", "b"]),
        (["tax", "rate", "tax_rate"], "tax rate; tax", ["tax_rate", "tax"]),
        (["a", "b"], 'c("a", "b")', ["a", "b"]),
        (["a", "b"], "['a', 'b']", ["a", "b"]),
        (["a", "b"], "y = a + b", ["a", "b"]),
        (["a", "b"], "a, and b.", ["a", "b"]),
        (["âge", "कमल", "कमला"], "AGE, कमला", ["âge", "कमला"]),
        (["Na"], "N/A", []),
        *((["a"], text, []) for text in ("None", "N/A", "-", "y ~ 1", "intercept only", "c()")),
    ],
)
def test_variable_list_parser_prefers_the_most_exact_match(names, text, expected):
    parsed = VariableParser(names).parse_list(text)
    assert (list(parsed.names), parsed.unresolved) == (expected, ())


def test_ambiguous_variable_name_gets_no_credit_and_a_note(cli, released_homework):
    record = mark_rows(cli, ["student", "selected"], ["=cmd", "km/h; income$"])[0][1]
    assert record["score"] == pytest.approx(1 / 6, abs=1e-4)
    assert record["note"] == '"income$" is ambiguous: it matches income and income_%'


def test_sheet_explains_how_to_write_reserved_and_delimited_names(cli):
    write_scenario(["None", "a;b"], "table", "noise", 0)
    generate_homework(cli, ["Ann"], "edge-cases.toml")
    sheet = Path("hw/students/sheet.md").read_text()
    assert 'write "nothing" if there are none. Put double quotes around' in sheet


@pytest.mark.parametrize(
    "header",
    [
        ["Student name", "Selected variables", "R-squared value", "Believed variables"],
        ["Your name", "Final model", "Model R^2 (2 dp)", "Real effects"],
        ["Name (as on the roster)", "Predictors", "McFadden's R²", "Beliefs"],
        ["Email address", "Question 1", "Question 2", "Q3: which, and why?"],
        [
            "Your file's name",
            "1. Which variables does your final model have?",
            "2. What is its R² to two decimal places?",
            "3. Which of its variables do you believe have a real effect? Say why.",
        ],
    ],
    ids=lambda header: header[0],
)
def test_answer_columns_are_recognized_under_common_header_variants(cli, released_homework, header):
    records, notices = mark_rows(cli, header, ["Zoë Ng", "km/h", "0.96", "km/h, income"])
    record = records[0]
    assert record["score"] == pytest.approx((2 * 1 / 5 + 1) / 3, abs=1e-4)
    assert (record["believed_true"], record["believed_nuisance"], notices) == (1, 1, "")


def test_every_unread_column_is_reported(cli, released_homework):
    header = ["student", "selected", "Adjusted R²", "Fit", "", "Unused", "Number of variables"]
    records, notices = mark_rows(cli, header, ["Zoë Ng", "km/h", "0.96", "0.96", "x", "", "1"])
    assert records[0]["r_squared_right"] is None
    assert 'not read: "Adjusted R²", "Fit", column 5 (no header), "Number of variables".' in notices


def test_id_column_is_not_a_fallback_for_a_missing_student_name(cli, released_homework):
    records, notices = mark_rows(cli, ["ID", "Name", "selected"], ["1", "", "none"])
    assert [record["note"] for record in records] == ["no answer"] * 3
    assert 'not read: "ID"' in notices
    assert "Row 2 is not marked" in notices


def test_two_columns_for_one_question_are_rejected(cli, released_homework):
    write_csv("answers.csv", [["name", "model", "My R2", "Final R2"], ["Zoë Ng", "none", 0, 1]])
    result = cli("mark", "hw", "answers.csv")
    assert result.code == 2
    assert '"My R2" and "Final R2"' in result.err


def test_student_names_that_differ_by_a_diacritic_get_distinct_files(cli):
    students = ["कमल", "कमला", "Lê An", "Lệ An", "Nguyễn Đức", "Li Na", "Lina"]
    key = generate_homework(cli, students)
    stems = ["कमल", "कमला", "lê-an", "lệ-an", "nguyen-đuc", "li-na", "lina"]
    assert [entry["file"] for entry in key] == [f"{stem}.csv" for stem in stems]


@pytest.mark.parametrize(
    ("submitted_name", "expected"),
    [
        ("कमला", "कमला"),
        ("LE\u0323\u0302 AN", "Lệ An"),
        ("an lê", "Lê An"),
        ("lệ-an.csv", "Lệ An"),
        ("Duc Nguyen", "Nguyễn Đức"),
        ("José", "Jose"),
        ("Le An", 'matches "Lê An" and "Lệ An"'),
        ("Lè An", "is no student"),
        ("कमल", "is no student"),
    ],
)
def test_answer_is_assigned_only_if_exactly_one_student_matches(cli, submitted_name, expected):
    students = ["कमला", "Lê An", "Lệ An", "Nguyễn Đức", "Jose"]
    generate_homework(cli, students)
    records, notices = mark_rows(cli, ["student", "selected"], [submitted_name, "none"])
    marked_students = [
        record["student"] for record in records if record["selected_right"] is not None
    ]
    if expected in students:
        assert (marked_students, notices) == ([expected], "")
    else:
        assert marked_students == []
        assert expected in notices


@pytest.mark.parametrize(
    "text",
    [
        "#,Name\n1,Zoë Ng\n2,Al Bo\n",
        "Name,Surname\nZoë,Ng\nAl,Bo\n",
        "Students\n\nName\nZoë Ng\nAl Bo\n",
        "Zoë Ng,\nAl Bo,\n",
        "# Students\nZoë Ng\nAl Bo\n",
        "Student number,Name of student\n1,Zoë Ng\n2,Al Bo\n",
    ],
)
def test_roster_parser_returns_full_names_and_skips_the_header(cli, text):
    Path("roster.csv").write_text(text, "utf-8")
    cli("homework", "income", "--students", "roster.csv", "--out", "hw")
    key = read_csv(Path("hw/key.csv").read_text("utf-8"))
    assert [entry["student"] for entry in key] == ["Zoë Ng", "Al Bo"]
    records, _ = mark_rows(cli, ["Surname", "First name", "model"], ["Bo", "Al", "none"])
    assert [record["note"] for record in records] == ["no answer", ""]


def test_roster_without_a_header_is_read_with_a_notice(cli):
    Path("roster.csv").write_text("Week 5\n\nZoë Ng\nAl Bo,late\n", "utf-8")
    result = cli("homework", "income", "--students", "roster.csv", "--out", "hw")
    assert 'each whole line is a name, from "Week 5" to "Al Bo,late"' in result.err
