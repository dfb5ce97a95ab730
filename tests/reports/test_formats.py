"""Tests of number formatting, and of escaping user text in every output format."""

import csv
import io
import json

import pytest
from markdown_it import MarkdownIt

from stepaway.engine.aggregation.sums import Estimate
from stepaway.reports.document import Report, Table
from stepaway.reports.formats.rendering import render_report, to_html
from stepaway.reports.formats.terminal import to_lines
from stepaway.reports.numbers import format_estimate, format_number, format_p_value, format_percent

MARKUP_STRINGS = [
    "beta[x1]",
    "a[/b]",
    "=SUM(A1)",
    "50% & $5_x^2 #1",
    r"\input{x}",
    "<b>|*a*|</b>",
    "- [x](y)",
    "1. one",
]


def make_report(text):
    return Report(
        text, [text, Table(text, [text, "n"], [[text, "1"]])], lambda: [{"name": text, "n": -1.5}]
    )


@pytest.mark.parametrize(
    ("estimate", "is_proportion", "expected"),
    [
        (Estimate(10.7049, 0.032), False, "10.70 ± 0.03"),
        (Estimate(10.7049, 0.096), False, "10.7 ± 0.1"),
        (Estimate(0.49531, 0.005), True, "49.5% ± 0.5"),
        (Estimate(1234.5, 12), False, "1,234 ± 12"),
        (Estimate(1.304e-7, 4e-9), False, "1.30e-7 ± 4e-9"),
        (Estimate(5, 0), False, "5"),
        (Estimate(), False, "–"),
    ],
)
def test_estimate_precision_follows_standard_error(estimate, is_proportion, expected):
    assert format_estimate(estimate, is_proportion) == expected


def test_rounding_preserves_comparison_with_thresholds():
    assert format_p_value(0.04996) == "0.04996"
    assert format_p_value(0.0004) == "<0.001"
    assert format_p_value(0.00004, 0.001) == "<0.0001"
    assert format_percent(0.9999) == ">99.9%"
    assert format_percent(0.0001) == "<0.1%"
    assert format_percent(1) == "100%"
    assert format_number(9.996) == "10.0"


@pytest.mark.parametrize("text", MARKUP_STRINGS)
def test_user_text_is_not_interpreted_as_markup(text):
    assert render_report(make_report(text), "table").count(text) >= 4
    assert json.loads(render_report(make_report(text), "json")) == [{"name": text, "n": -1.5}]
    (row,) = csv.DictReader(io.StringIO(render_report(make_report(text), "csv")))
    expected_name = f"'{text}" if text[0] in "=-" else text
    assert row == {"name": expected_name, "n": "-1.5"}
    tokens = MarkdownIt().enable("table").parse(render_report(make_report(text), "markdown"))
    rendered_texts = [
        "".join(child.content for child in token.children) for token in tokens if token.children
    ]
    assert rendered_texts == [text, text, text, text, "n", text, "1"]
    assert "<b>" not in to_html(make_report(text))


def test_latex_special_characters_are_escaped():
    latex = render_report(make_report(r"50% & $5_x^2 \input{x}"), "latex")
    assert r"50\% \& \$5\_x\textasciicircum{}2 \textbackslash{}input\{x\} & 1 \\" in latex


@pytest.mark.parametrize("output_format", ["table", "json", "csv", "markdown", "latex"])
def test_output_contains_no_terminal_control_characters(output_format):
    assert not set(render_report(make_report("a\x1b[2Jb\x9bc\x07"), output_format)) & set(
        "\x1b\x9b\x07"
    )


def test_wide_table_wraps_to_terminal_width_and_keeps_every_cell():
    cells = [f"{i}.00 ± 0.01" for i in range(100, 112)]
    lines = to_lines(Report("", [Table("", ["", *"abcdefghijkl"], [["row", *cells]])]), 60)
    assert max(len(line.plain) for line in lines) <= 60
    assert all(any(cell in line.plain for line in lines) for cell in cells)
