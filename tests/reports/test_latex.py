"""Tests of LaTeX output. Those that typeset it are skipped without pdflatex and pdftotext."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import stepaway
from stepaway.reports.document import Report, Table
from stepaway.reports.formats.rendering import render_report

WIDE_TABLE = Table(
    "Wide",
    ["", *(f"a rather long heading {i}" for i in range(20))],
    [["row", *(f"{i}.00 ± 0.01" for i in range(100, 120))]],
)
SYMBOLS = '● ○ ■ ◆ ◐ σ β Σ Α ς χ² ≥ é ß ą þ « опыт 研究 😀 50% & $5_x^2 \\input{x} "q" `a` !` ~ € ™'


def typeset_latex(latex):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or pdftotext is not installed")
    Path("t.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{latex}\end{{document}}", "utf-8"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout[-1500:]
    assert "vbox" not in result.stdout
    return subprocess.check_output(["pdftotext", "-layout", "t.pdf", "-"], text=True)


def test_large_tables_are_split_to_fit_page():
    long_table = Table("Long", ["", "n"], [[f"row {i}", str(i)] for i in range(97)])
    tables = re.findall(
        r"begin\{tabular\}\{(\w+)\}(.*?)end",
        render_report(Report("", [long_table, WIDE_TABLE]), "latex"),
        re.S,
    )
    assert sum(len(column_spec) - 1 for column_spec, _ in tables[3:]) == 20
    assert all(len(column_spec) < 7 and body.count(r"\\") < 40 for column_spec, body in tables)


def test_unicode_and_special_characters_typeset():
    characters = "".join(
        f"{chr(code_point)} " for code_point in (*range(32, 0x400), *range(0x1E00, 0x2300))
    )
    text = typeset_latex(
        render_report(
            Report(SYMBOLS, [characters, Table(SYMBOLS, [SYMBOLS, "n"], [[SYMBOLS, "1"]])]), "latex"
        )
    )
    assert all(substring in text for substring in ("σ", "[U+7814]", "50% &"))


def test_long_selection_path_and_wide_table_typeset_every_cell():
    selection = stepaway.trace(stepaway.load_scenario("smith-2018", {"data.candidates": 1000}))
    text = typeset_latex(
        render_report(selection.build_report(is_narrated=True), "latex")
        + render_report(Report("", [WIDE_TABLE]), "latex")
    )
    assert len(re.findall(r"^\s*enter\s+x\d+", text, re.M)) == len(selection.steps) > 80
    overflow_widths = re.findall(r"Overfull .hbox \(([\d.]+)pt", Path("t.log").read_text("latin-1"))
    assert max(map(float, overflow_widths), default=0) < 30
    assert all(f"{i}.00" in text for i in range(100, 120))
