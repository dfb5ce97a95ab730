"""The homework and mark commands, from generating student files to scoring answers."""

import io
from pathlib import Path

import pandas as pd
import pytest
from refits import ReferenceData


def generate_homework(cli, students, *options):
    """Run the homework command for `students`, a count or a roster path, into the directory hw."""
    arguments = ("--set", "data.candidates=12", "--out", "hw", "--students", students)
    return cli("homework", "smith-2018", *arguments, *options)


def read_key():
    return pd.read_csv("hw/key.csv", keep_default_na=False, dtype=str)


def mark_answers(cli, text, encoding="utf-8"):
    """Mark the CSV `text`, and return the marks by student and the standard error text."""
    Path("answers.csv").write_bytes(text.encode(encoding))
    result = cli("mark", "hw", "answers.csv", "--format", "csv")
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out)).set_index("student"), result.err


def run_forward_selection(dataset):
    """Return the names that forward selection enters at p < 0.05, by refitting."""
    model = []
    while p_values := {
        name: dataset.compute_entry_p_value(model, name)
        for name in dataset.names
        if name not in model
    }:
        if min(p_values.values()) >= 0.05:
            break
        model.append(min(p_values, key=p_values.get))
    return model


@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_key_matches_forward_selection_on_each_student_file(cli, response):
    assert generate_homework(cli, 3, "--seed", 1, "--set", f"data.response={response}").code == 0
    for _, entry in read_key().iterrows():
        table = pd.read_csv(f"hw/students/{entry.file}").rename(columns={entry.response: "y"})
        dataset = ReferenceData({name: table[name].to_numpy(float) for name in table})
        model = run_forward_selection(dataset)
        assert entry.selected == ";".join(model)
        fit = dataset.fit(model)
        r_squared = 1 - fit.llf / dataset.fit([]).llf if dataset.logistic else fit.rsquared
        assert float(entry.r_squared) == pytest.approx(r_squared, abs=1e-4)
        assert table.shape == (100, 13)
        assert table.round(2).equals(table)


def test_student_files_hide_the_true_model_and_the_default_seed_is_random(cli):
    options = ("--set", "data.effect={by_position=[3, 3]}", "--set", "data.sigma_y=5")
    generate_homework(cli, 8, *options)
    true_index_tuples = set()
    for _, entry in read_key().iterrows():
        table = pd.read_csv(f"hw/students/{entry.file}")
        true_names = entry["true"].split(";")
        assert set(table.corr()[entry.response].abs().nlargest(3).index[1:]) == set(true_names)
        true_index_tuples.add(tuple(map(table.columns.get_loc, true_names)))
    assert len(true_index_tuples) > 3
    seed = read_key().seed[0]
    student_text = "".join(path.read_text() for path in Path("hw/students").iterdir())
    assert not any(word in student_text for word in (seed, "seed", "true", "holdout", "smith"))
    assert generate_homework(cli, 8).code == 2
    assert generate_homework(cli, 8, *options, "--force").code == 0
    assert read_key().seed[0] != seed
    assert "also holds" in generate_homework(cli, 2, "--force").err


@pytest.mark.parametrize(
    "text",
    [
        "Zoë Ng\n../Al, Bo\n=cmd\n",
        'id,Name\r\n1,Zoë Ng\r\n2,"../Al, Bo"\r\n3,=cmd\r\n,\r\n',
        "\ufeffFirst name;Surname\nZoë;Ng\n../Al,;Bo\n=cmd;\n",
    ],
    ids=["bare", "excel", "two columns"],
)
def test_roster_formats_are_parsed_and_names_are_sanitized(cli, text):
    Path("roster.csv").write_text(text, "utf-8", newline="")
    assert generate_homework(cli, "roster.csv").code == 0
    assert read_key().student.tolist() == ["Zoë Ng", "../Al, Bo", "'=cmd"]
    assert read_key().file.tolist() == ["zoe-ng.csv", "al-bo.csv", "cmd.csv"]
    table, _ = mark_answers(cli, "id,model\nNG zoe,none\n=cmd,none")
    assert table.selected_right.notna().sum() == 2


def test_correct_answers_get_full_marks_in_any_notation_and_encoding(cli):
    generate_homework(cli, 4, "--seed", 1)
    first, second, third, fourth = (entry for _, entry in read_key().iterrows())
    uppercase_names = second.selected.replace(";", ", ").replace("_", " ").upper()
    formula = f"y ~ {' + '.join(reversed(third.selected.split(';')))}"
    lines = [
        "Student;Selected;R²",
        f'{first.student};"{first.selected}";{float(first.r_squared):.2f}'.replace("0.", "0,"),
        f"2;{uppercase_names};{100 * float(second.r_squared):.0f}%",
        f"{third.file};{formula};R2 = {third.r_squared}",
        f"Student 4;{fourth.selected.replace(';', ' and ')};{fourth.r_squared}",
    ]
    for encoding in ("utf-8-sig", "cp1252", "utf-16"):
        table, _ = mark_answers(cli, "\r\n".join(lines), encoding)
        assert table.score.tolist() == [1] * 4


def test_marking_distinguishes_wrong_answers_missing_answers_and_unknown_students(cli):
    generate_homework(cli, 3, "--seed", 1)
    entry = read_key().iloc[0]
    omitted_name, *listed_names = entry.selected.split(";")
    text = f"student,selected,believed\n1,{';'.join(listed_names)};wibble,{entry['true']};wibble"
    table, notices = mark_answers(cli, f"{text}\n2,none,\n9,none,")
    first, second, third = (row for _, row in table.iterrows())
    assert first.score == pytest.approx(len(listed_names) / (len(listed_names) + 2), abs=1e-4)
    assert (first.missing, first.extra) == (omitted_name, "wibble")
    assert first.note == 'no variable "wibble"'
    assert (first.believed_true, first.believed_nuisance) == (5, 1)
    assert (second.score, second.selected_right, third.note) == (0, False, "no answer")
    assert 'Row 4 is not marked: "9"' in notices


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("student,selected\n1,age\n1,rent", "different answers"),
        ("student,selected\n1,age,rent", "Put quotes"),
        ("who,what\n1,age", 'a column called "student"'),
        ("student,what\n1,age", 'a column called "selected"'),
    ],
)
def test_ambiguous_answer_file_is_rejected_with_the_cause(cli, text, expected_message):
    generate_homework(cli, 1)
    Path("answers.csv").write_text(text)
    result = cli("mark", "hw", "answers.csv")
    assert result.code == 2
    assert expected_message in result.err


def test_oracle_method_is_rejected_before_any_file_is_written(cli):
    assert "could not repeat" in generate_homework(cli, 2, "--set", "method.procedure=oracle").err
    assert not Path("hw").exists()
