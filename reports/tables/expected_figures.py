"""Tabulate a scenario's expected figures beside the simulated estimates."""

from collections.abc import Sequence
from typing import Any

from stepaway.engine.study import Study
from stepaway.reports.document import Block, Table
from stepaway.reports.numbers import format_estimate, format_number, format_setting
from stepaway.scenarios.figures import Comparison
from stepaway.scenarios.schema import ExpectedFigure

_SETTING_TEMPLATES = {
    "candidates": "{} candidates",
    "observations": "{} rows",
    "true_variables": "{} true",
}


def build_figure_blocks(
    pairs: Sequence[tuple[ExpectedFigure, Comparison]],
    study: Study,
    title: str = "Expected figures",
) -> list[Block]:
    """Return `build_comparison_blocks` for `pairs`, grouped by each figure's cell and method."""
    labelled_pairs = [
        (_describe_cell_and_method(figure, study), comparison) for figure, comparison in pairs
    ]
    return build_comparison_blocks(labelled_pairs, title)


def build_comparison_blocks(pairs: Sequence[tuple[str, Comparison]], title: str) -> list[Block]:
    """Return a table of (group label, comparison) `pairs`, and footnotes on known differences.

    A subheading row appears wherever the group label changes. Without pairs, return [].
    """
    if not pairs:
        return []
    figures = [comparison.expected for _, comparison in pairs]
    notes = list(
        dict.fromkeys(
            comparison.expected.known_difference
            for _, comparison in pairs
            if _is_known_difference(comparison)
        )
    )
    sources = "; ".join(dict.fromkeys(figure.source for figure in figures if figure.source))
    shows_tolerance = any(figure.replicates or figure.se is not None for figure in figures)
    has_failures = any(comparison.failure_count for _, comparison in pairs)
    headers = ["", "published" if sources else "expected", "ours"]
    if shows_tolerance:
        headers.append("allowed gap")
    if has_failures:
        headers.append("no model")
    headers.append("verdict")
    rows = []
    previous_label = ""
    for group_label, comparison in pairs:
        if group_label != previous_label:
            rows.append([group_label, *[""] * (len(headers) - 1)])
        previous_label = group_label
        row = [
            ("  " if group_label else "") + comparison.label,
            _format_expected_value(comparison.expected.value, comparison.is_proportion),
            format_estimate(comparison.estimate, comparison.is_proportion),
        ]
        if shows_tolerance:
            row.append(_format_tolerance(comparison))
        if has_failures:
            row.append(f"{comparison.failure_count:,}")
        if _is_known_difference(comparison):
            row.append(f"known ({notes.index(comparison.expected.known_difference) + 1})")
        else:
            row.append(comparison.verdict)
        rows.append(row)
    blocks: list[Block] = [Table(f"{title}: {sources}" if sources else title, headers, rows)]
    if has_failures:
        blocks.append('Our figures leave out the replicates that are counted under "no model".')
    return [*blocks, *(f"({i}) Known difference. {note}" for i, note in enumerate(notes, 1))]


def _is_known_difference(comparison: Comparison) -> bool:
    return comparison.verdict.startswith("known")


def build_comparison_record(comparison: Comparison) -> dict[str, Any]:
    """Return the CSV or JSON record of one comparison."""
    expected = comparison.expected
    estimate = comparison.estimate
    return {
        "figure": comparison.label,
        "metric": expected.metric,
        "variable": expected.variable,
        "published": expected.value,
        "estimate": estimate.value,
        "mcse": estimate.mcse,
        "replicates": estimate.replicates or None,
        "failed_replicates": comparison.failure_count,
        "tolerance": comparison.tolerance,
        "verdict": comparison.verdict,
        "source": expected.source,
        "known_difference": expected.known_difference or None,
    }


def _format_tolerance(comparison: Comparison) -> str:
    if comparison.tolerance and comparison.is_proportion:
        return f"{comparison.tolerance * 100:.1f}%"
    return format_number(comparison.tolerance, 2)


def _format_expected_value(value: float, is_proportion: bool) -> str:
    if is_proportion:
        return f"{value * 100:g}%"
    return format_number(value) if value > 1e9 else f"{value:,.8g}"


def _describe_cell_and_method(figure: ExpectedFigure, study: Study) -> str:
    """Return the settings that identify the figure's cell, and its method if there are several."""
    parts = []
    for key in figure.expected.cell:
        text = format_setting(getattr(study.cells[figure.cell], key))
        default_template = "{}" if text[0].isalpha() else key + " {}"
        parts.append(_SETTING_TEMPLATES.get(key, default_template).format(text))
    if len(study.methods) > 1:
        parts.append(study.method_labels[figure.method])
    return ", ".join(parts)
