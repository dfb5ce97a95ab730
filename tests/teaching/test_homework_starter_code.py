"""The code on the sheets, run on the students' files, gives the key's answers."""

import contextlib
import csv
import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stepaway
from stepaway.api.selection import Replicate
from stepaway.teaching.homework.assignment import write_homework
from stepaway.teaching.homework.normalization import normalize_name
from stepaway.teaching.homework.variables import split_names

SEARCHES = [
    {"procedure": "forward"},
    {"procedure": "backward"},
    {"procedure": "bidirectional"},
    {"procedure": "bidirectional", "start": "full"},
    {"procedure": "best-subset"},
]
VARIANTS = [
    {"test": "likelihood-ratio", "procedure": "bidirectional", "enter": 0.3, "remove": 0.35},
    {"procedure": "bidirectional", "enter": 0.5, "remove": 0.02},  # cycles
    {"adjust": "sidak", "enter": 0.3},
    {"screen": 0.3, "criterion": "ebic"},
    {"screen": 0.3, "procedure": "backward"},
    {"screen": 0.2, "screen_in": "full", "enter": 0.5},
]
ODD_NAMES = ["région", "a;b", "=cost", 'say "x" \\', "NA", "km/h `2`", "code"]


def list_methods(response):
    """Return the settings of every combination of a procedure and a criterion, and `VARIANTS`."""
    criteria = ["p-value", "aic", "bic", "ebic", "size"]
    if response == "linear":
        criteria.append("adjusted-r2")
    unsupported = {("best-subset", "p-value"), ("bidirectional", "size")}
    return VARIANTS + [
        search | {"criterion": criterion, "size": 3}
        for search in SEARCHES
        for criterion in criteria
        if (search["procedure"], criterion) not in unsupported
    ]


def write_table(path):
    """Write a table with odd names, a numeric category, a rare level and a duplicated column."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(120, len(ODD_NAMES))), columns=ODD_NAMES)
    table["région"] = random.choice(["NA", "=south", "é;b", "rare"], 120, p=[0.4, 0.3, 0.26, 0.04])
    table["code"] = random.choice(["1", "2", "3"], 120)
    table["NA"] = table["=cost"]
    table.to_parquet(path)


def write_assignments(root, seed):
    """Write one student's homework for each case, and return the directories."""
    write_table(root / "table.parquet")
    (root / "table.toml").write_text(
        '[data]\ntable = { file = "table.parquet", categorical = ["code"] }\n'
        'effect.by_name = { "région[rare]" = 3, "=cost" = 0.8, "code[2]" = 0.7 }\n',
        "utf-8",
    )
    cases = []
    for response in ("linear", "logistic"):
        for index, method in enumerate(list_methods(response)):
            settings = {f"method.{key}": value for key, value in method.items()}
            settings["data.response"] = response
            if index % 3 == 0:
                settings["method.keep"] = ["a;b"]
            noise = {"data.sigma_y": 1.5} if response == "linear" else {}
            cases.append((root / "table.toml", settings | noise))
    cases += [
        ("smith-2018", {"data.candidates": 20, "method.keep": ["x3"]}),
        ("smith-2018", {"data.candidates": 6, "data.true_variables": 0, "method.enter": 1e-6}),
        ("smith-2018", {"data.candidates": 12, "data.observations": 8, "method.enter": 0.9}),
    ]
    separating = {"data.response": "logistic", "data.candidates": 12, "data.observations": 20}
    cases += [
        ("smith-2018", separating | {"method.enter": 0.6, "method.test": test})
        for test in ("score", "likelihood-ratio")
    ]
    directories = {}
    for index, (scenario, settings) in enumerate(cases):
        directory = root / f"case-{index}"
        replicate = Replicate.from_scenario(stepaway.load_scenario(scenario, settings), 0, 0, None)
        write_homework(replicate, ["ann"], directory, seed=seed + index)
        directories[directory] = settings
    return directories


@pytest.fixture(scope="module")
def assignments(tmp_path_factory):
    return write_assignments(tmp_path_factory.mktemp("homework"), seed=0)


def read_program(directory, language):
    """Return the code of both sheets, with the student's files in place of the placeholders."""
    sheets = directory / "students/sheet.md", directory / "holdout/sheet-part-2.md"
    pattern = rf"^```{language}\n(.*?)^```$"
    flags = re.DOTALL | re.MULTILINE
    code = "".join(re.search(pattern, path.read_text("utf-8"), flags)[1] for path in sheets)
    code = code.replace("your-file.csv", f"{directory}/students/ann.csv")
    return code.replace("your-file-holdout.csv", f"{directory}/holdout/ann-holdout.csv")


def read_key_entry(directory):
    return next(csv.DictReader(io.StringIO((directory / "key.csv").read_text("utf-8"))))


def assert_output_matches_key(output, directory, settings):
    entry = read_key_entry(directory)
    selected, r_squared, error = (line.partition(": ")[2] for line in output.splitlines()[:3])
    assert set(split_names(selected)) == set(split_names(entry["selected"])), settings
    assert float(r_squared) == pytest.approx(float(entry["r_squared"]), abs=2e-4), settings
    if entry["holdout_error"] != "NA":
        assert float(error) == pytest.approx(float(entry["holdout_error"]), rel=2e-3), settings
    if p_values := re.findall(r"^p = (\S+) for (.*)$", output, re.MULTILINE):
        significant = [name for p_value, name in p_values if float(p_value) < 0.05]
        expected = split_names(entry["holdout_significant"])
        if settings.get("data.observations") is None:  # a small holdout may be separated
            assert set(map(normalize_name, significant)) == set(expected), settings


def run_python_program(directory):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(read_program(directory, "python"), {})
    return output.getvalue()


def run_r_programs(directories):
    """Return each program's output. They share one R process, but no variables."""
    for directory in directories:
        (directory / "program.R").write_text(read_program(directory, "r"), "ascii")
    driver = 'for (path in commandArgs(TRUE)) { source(path, local = new.env()); cat("\\f") }'
    paths = [directory / "program.R" for directory in directories]
    result = subprocess.run(
        ["Rscript", "-e", driver, *paths],
        env=os.environ | {"LC_ALL": "C"},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split("\f")[:-1]


def test_python_code_gives_the_answers_of_the_key(assignments):
    for directory, settings in assignments.items():
        assert_output_matches_key(run_python_program(directory), directory, settings)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="Rscript is not installed")
def test_r_code_gives_the_answers_of_the_key(assignments):
    outputs = run_r_programs(assignments)
    for output, (directory, settings) in zip(outputs, assignments.items(), strict=True):
        assert_output_matches_key(output, directory, settings)


def test_cases_include_every_way_that_a_search_ends(assignments):
    entries = list(map(read_key_entry, assignments))
    expected = {"nothing qualifies", "size reached", "cycle", "separation"}
    assert {entry["stop_reason"] for entry in entries} >= expected
    assert any("inf" in entry["coefficients"] for entry in entries)
    assert any(not entry["selected"] for entry in entries)
    assert sum(entry["holdout_error"] != "NA" for entry in entries) > len(entries) / 2


def test_sheet_warns_that_the_step_function_of_r_uses_aic(assignments):
    sheet = Path(next(iter(assignments)), "students/sheet.md").read_text("utf-8")
    assert "R's step function in its place: that selects by AIC" in sheet
