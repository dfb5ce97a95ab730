"""Tests that no command overwrites one of its input files, even with --force."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stepaway


@pytest.fixture(autouse=True)
def input_files():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "y"])
    table.to_csv("t.csv", index=False)
    Path("s.toml").write_text(
        'replicates = 5\n[data]\ntable = { file = "t.csv", response = "y" }\ntrue_variables = 1'
    )
    Path("r.csv").write_text("1,0.5\n0.5,1\n")
    Path("link.csv").symlink_to("t.csv")
    os.link("t.csv", "hard.csv")
    Path("week/students").mkdir(parents=True)
    Path("week/key.csv").write_text("student\nA\nB\n")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run s.toml --out s.toml",
        "run s.toml --out t.csv",
        "run s.toml --out run.sqlite --rows t.csv",
        "run s.toml --out run.sqlite --estimates link.csv",
        "trace s.toml --save-data hard.csv",
        "trace s.toml --save-data week/../s.toml",
        "trace smith-2018 --set data.matrix=r.csv --save-data r.csv",
        "new s.toml --from s.toml",
        "new t.csv --from t.csv --response y",
        "homework s.toml --students week/key.csv --out week",
    ],
)
def test_force_does_not_overwrite_an_input_file(cli, command):
    original_contents = read_all_files()
    result = cli(*command.split(), "--force")
    assert result.code == 2
    assert "is an input of this command" in result.err
    assert "--force" not in result.err
    assert read_all_files() == original_contents


def test_python_api_protects_only_the_input_files_of_the_scenario():
    scenario = stepaway.load_scenario("s.toml")
    with pytest.raises(stepaway.InputError, match="is an input"):
        stepaway.run(scenario, rows="t.csv", force=True)
    with pytest.raises(stepaway.InputError, match="is an input"):
        stepaway.trace(scenario).save_data("s.toml", force=True)
    stepaway.trace("smith-2018").save_data("t.csv", force=True)
    assert Path("t.csv").read_text().startswith("sample,")
