"""Tests of the command line: imports, exit codes, output formats and batch commands."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.api as sm
from command import spawn_cli

FORMATS = ["table", "json", "csv", "markdown", "latex"]


@pytest.mark.parametrize(
    ("arguments", "excluded_modules"),
    [
        (["--help"], "numba scipy numpy textual pydantic"),
        (["list"], "numba scipy numpy textual"),
        (["trace", "smith-2018"], "numba scipy pandas textual"),
        (["demo"], "numba scipy pandas"),
    ],
    ids=str,
)
def test_commands_do_not_import_unneeded_modules(arguments, excluded_modules):
    script = f"""
import sys
from stepaway.cli.main import main
sys.argv[1:] = {arguments}
try:
    main()
except SystemExit:
    if sys.argv[1] == "demo":
        import stepaway.tui.app
    print("loaded:", *set({excluded_modules.split()}) & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("loaded:\n")


@pytest.mark.parametrize(
    "arguments", [[], ["demo"], ["learn"], ["audit", "x.csv", "--response", "y", "--app"]], ids=str
)
def test_app_without_terminal_suggests_trace_and_run(cli, arguments):
    result = cli(*arguments)
    assert result.code == 2
    assert all(
        phrase in result.err for phrase in ("needs a terminal", "stepaway trace", "stepaway run")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run smith-2081", 'Did you mean "smith-2018"'),
        ("run smith-2018 --set data.candidats=5", 'Did you mean "candidates"'),
        ("run smith-2018 --set data.candidates", "KEY=VALUE"),
        ("run smith-2018 --replicates 0", "at least 1"),
        ("run smith-2018 --rows rows.txt", ".csv or .parquet"),
        ("run smith-2018 --out nowhere/run.sqlite", "no directory"),
        ("run smith-2018 --format yaml", "--format"),
        ("run .", "no .toml files"),
        ("trace smith-2018 --cell 3", "no cell 3"),
        ("trace smith-2018 --method lasso", "one of forward"),
        ("trace smith-2018 --replicate -1", "replicate must be an integer from 0"),
        ("trace smith-2018 --save-data nowhere/data.csv", "Cannot write"),
        ("report nothing.sqlite", "no run file"),
        ("audit nothing.csv --response y", "Cannot read"),
        ("audit nothing.csv --response y --set data.candidates=3", "only a method's keys"),
        ("learn 16 --format markdown", "no lesson"),
    ],
)
def test_invalid_input_exits_with_2_and_reports_cause(cli, arguments, message):
    result = cli(*arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_trace_matches_statsmodels_fit_of_saved_data(cli):
    trace = cli(
        "trace", "smith-2018", "--replicate", 7, "--save-data", "d.csv", "--format", "json"
    ).json
    data = pd.read_csv("d.csv")
    assert list(data) == ["sample", "y", *(f"x{i}" for i in range(1, 101))]
    train = data[data["sample"] == "train"]
    holdout = data[data["sample"] == "holdout"]
    fit = sm.OLS(train.y, sm.add_constant(train[trace["selected"]])).fit()
    assert {"const": trace["intercept"], **trace["coefficients"]} == pytest.approx(dict(fit.params))
    residuals = holdout.y - fit.predict(sm.add_constant(holdout[trace["selected"]]))
    assert trace["fit"]["rmse_out"] == pytest.approx((residuals**2).mean() ** 0.5)
    assert trace["steps"][-1]["p_value"] == pytest.approx(fit.pvalues.iloc[-1])
    assert {step["truth"] for step in trace["steps"]} == {"true", "nuisance"}


@pytest.mark.parametrize("output_format", FORMATS)
@pytest.mark.parametrize("scenario", ["pure-noise", "logistic-backward-stepwise", "best-subset"])
def test_trace_renders_in_every_format_without_nan(cli, scenario, output_format):
    result = cli("trace", scenario, "--replicate", 4, "--format", output_format)
    assert (result.code, result.err, "x" in result.out) == (0, "", True)
    assert "nan" not in result.out.lower()


def test_new_does_not_overwrite_existing_file(cli):
    assert cli("new", "mine.toml", "--from", "cycling", "--set", "data.candidates=9").code == 0
    original_text = Path("mine.toml").read_text()
    assert "candidates = 9" in original_text
    assert cli("new", "mine.toml").code == 2
    assert Path("mine.toml").read_text() == original_text


def test_list_starts_with_scenarios_and_includes_all_lessons(cli):
    kinds = [row["kind"] for row in cli("list", "--format", "json").json]
    assert (kinds[0], kinds.count("lesson")) == ("scenario", 18)


@pytest.mark.parametrize(
    ("locale", "expected_ascii"),
    [
        ({}, True),
        ({"LANG": "C"}, True),
        ({"LC_ALL": "C", "LANG": "C.UTF-8"}, True),
        ({"LC_CTYPE": "POSIX", "LANG": "C.UTF-8"}, True),
        ({"LANG": "C.UTF-8"}, False),
        ({"LC_CTYPE": "C.UTF-8"}, False),
        ({"LANG": "xx_XX.UTF-8"}, False),  # SSH can forward a locale that the server lacks.
    ],
    ids=str,
)
def test_output_is_ascii_unless_locale_is_utf_8(locale, expected_ascii):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))
    }
    with spawn_cli("trace", "logistic-forward-only", env=environment | locale) as process:
        stdout, _ = process.communicate()
    assert (process.returncode, stdout.isascii(), "Verdict" in stdout) == (0, expected_ascii, True)


@pytest.mark.usefixtures("compiled")
class TestBatches:
    def test_run_json_matches_run_csv_and_report_json(self, cli):
        run_arguments = (
            "run",
            "smith-2018",
            "--set",
            "data.candidates=[10,20]",
            "--replicates",
            "1,000",
        )
        rows = cli(*run_arguments, "--format", "json").json
        assert "method,metric,estimate,mcse,replicates,procedure" in ",".join(rows[0])
        assert (rows[0]["candidates"], rows[0]["replicates"]) == (10, 1000)
        assert next(row for row in rows if row["metric"] == "screened")["estimate"] is None
        csv_rows = list(csv.DictReader(io.StringIO(cli(*run_arguments, "--format", "csv").out)))
        csv_errors = [float(row["mcse"]) if row["mcse"] else None for row in csv_rows]
        assert csv_errors == [row["mcse"] for row in rows]
        assert cli("report", "smith-2018", "--format", "json").json == rows

    def test_per_variable_report_filters_by_cell_and_method(self, cli):
        grid_options = "--set", "data.candidates=[6,8]", "--set", "method.enter=[0.01,0.2]"
        cli("run", "smith-2018", *grid_options, "--replicates", 20, "--out", "r.sqlite")
        report_arguments = ("report", "r.sqlite", "--by", "variable")
        method_name = "forward enter=0.2"
        all_rows = cli(*report_arguments, "--format", "json").json
        for options, expected in {
            ("--cell", 0): {"candidates": 6},
            ("--method", method_name): {"method": method_name},
            ("--cell", 1, "--method", method_name): {"candidates": 8, "method": method_name},
        }.items():
            rows = cli(*report_arguments, *options, "--format", "json").json
            assert rows == [row for row in all_rows if expected.items() <= row.items()]
            titles = [
                line
                for line in cli(*report_arguments, *options).out.splitlines()
                if ", cand" in line
            ]
            assert set(titles) == {
                f"{row['method']}, candidates {row['candidates']}" for row in rows
            }
        assert "no cell 2" in cli(*report_arguments, "--cell", 2).err
        assert "--plot or --by variable" in cli(*report_arguments[:2], "--cell", 1).err

    def test_run_accepts_directory_or_several_scenario_files(self, cli):
        for name in ("a", "b"):
            Path(f"{name}.toml").write_text(f'title = "Study {name}"\nreplicates = 20')
        assert {row["scenario"] for row in cli("run", ".", "--format", "json").json} == {"a", "b"}
        assert "Study b" in cli("run", "a.toml", "b.toml").out

    @pytest.mark.parametrize(
        ("scenario", "table_numbers"),
        [("smith-2018-full", range(1, 5)), ("smith-2020", range(2, 8))],
    )
    def test_published_study_prints_its_numbered_tables(self, cli, scenario, table_numbers):
        stdout = cli("run", scenario, "--replicates", 3).out
        assert all(f"Table {number}." in stdout for number in table_numbers)

    def test_report_writes_png_svg_and_pdf_plots(self, cli):
        cli("run", "income", "--replicates", 50, "--out", "run.sqlite")
        for suffix, signature in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
            assert cli("report", "run.sqlite", "--plot", f"f.{suffix}", "--chart", "grid").code == 0
            assert Path(f"f.{suffix}").read_bytes().startswith(signature)

    def test_every_published_figure_agrees_or_is_known_difference(self, cli):
        figures = cli("reproduce", "--replicates", 5000, "--format", "json").json
        assert len(figures) == 54
        mismatches = [
            figure
            for figure in figures
            if figure["verdict"] != "agrees" and "most" not in figure["figure"]
        ]
        assert all(figure["verdict"] == "known difference" for figure in mismatches)
        assert {figure["scenario"] for figure in mismatches} <= {
            "smith-2020-stated",
            "smith-2018-holdout",
        }

    def test_reproduce_exits_with_1_on_unexplained_disagreement(self, cli, monkeypatch):
        Path("wrong.toml").write_text('[[expect]]\nmetric = "selected"\nvalue = 5')
        monkeypatch.setattr(
            "stepaway.cli.reproduction.list_bundled_scenarios", lambda: ["wrong.toml"]
        )
        result = cli("reproduce", "--replicates", 200)
        assert (result.code, "1 disagree" in result.out) == (1, True)

    @pytest.mark.parametrize("output_format", FORMATS)
    def test_audit_renders_special_characters_in_every_format(self, cli, output_format):
        cli("trace", "cycling", "--save-data", "d.csv")
        names = {"x18": "a[/b] $é%", "y": "net income"}
        pd.read_csv("d.csv").rename(columns=names).to_csv("d.csv", index=False)
        original_bytes = Path("d.csv").read_bytes()
        result = cli(
            "audit",
            "d.csv",
            "--response",
            "Net Income",
            "--resamples",
            20,
            "--format",
            output_format,
        )
        assert (result.code, "/b" in result.out) == (0, True)
        assert Path("d.csv").read_bytes() == original_bytes
