"""Tests that the manual's examples run and that its tables list every name."""

import re
import shlex
from pathlib import Path

import pytest

from stepaway import load_scenario
from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.fitting.codes import STOP_REASONS
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.metrics import METRICS
from stepaway.teaching.lessons import PageSettings, load_lesson

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def read_page(page):
    return (DOCS_DIRECTORY / page).read_text("utf-8")


def extract_examples(page, language):
    examples = re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)
    assert examples
    return examples


@pytest.mark.usefixtures("compiled")
def test_python_examples_run(capsys):
    exec("\n".join(extract_examples("python.md", "python")), {"__name__": "example"})
    assert "top five" in capsys.readouterr().out


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    "page",
    ["scenarios.md", "servers.md", "teaching.md", "homework.md", "auditing.md", "studies.md"],
)
def test_shell_examples_exit_with_0(page, cli):
    Path("paper.toml").write_text(extract_examples("studies.md", "toml")[0], "utf-8")
    for line in "".join(extract_examples(page, "sh")).splitlines():
        program, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
        result = cli(*arguments)
        assert (program, result.code) == ("stepaway", 0), result.err


@pytest.mark.parametrize(
    ("page", "load_file"), [("scenarios.md", load_scenario), ("teaching.md", load_lesson)]
)
def test_toml_examples_load(page, load_file):
    for example in extract_examples(page, "toml"):
        Path("example.toml").write_text(example, "utf-8")
        assert load_file("example.toml").name == "example"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "scenarios.md",
            [f"`{key}`" for key in (*DataSettings.model_fields, *Method.model_fields)],
        ),
        ("teaching.md", [f"`{key}`" for key in PageSettings.model_fields]),
        (
            "definitions.md",
            [*(f"`{name}`" for name in METRICS | VARIABLE_METRICS), *STOP_REASONS[1:]],
        ),
    ],
    ids=["scenarios", "teaching", "definitions"],
)
def test_every_key_metric_and_stop_reason_is_documented(page, names):
    assert [name for name in names if name not in read_page(page)] == []
