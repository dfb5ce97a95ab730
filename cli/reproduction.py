"""Compare published or expected figures with simulated estimates, for `reproduce`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from stepaway.api.runs import Run
from stepaway.engine.errors import InputError
from stepaway.reports.document import Block, Report
from stepaway.reports.numbers import format_list
from stepaway.reports.tables.expected_figures import (
    build_comparison_blocks,
    build_comparison_record,
    build_figure_blocks,
)
from stepaway.scenarios.catalogue import list_bundled_scenarios
from stepaway.scenarios.figures import compare_figure
from stepaway.scenarios.loading import load_scenario
from stepaway.scenarios.schema import Scenario
from stepaway.teaching.exact import compare_exact_figures


def load_scenarios_with_figures(
    sources: Sequence[str | Path], overrides: dict[str, object]
) -> Iterator[Scenario]:
    """Yield each scenario, reduced to the cells that have an expected figure.

    Empty `sources` means all bundled scenarios. A figure that two scenarios state for the same
    seed, cell and method is kept only in the first.
    """
    seen_keys = set()
    for source in sources or list_bundled_scenarios():
        scenario = load_scenario(source, overrides)
        if sources and not scenario.figures:
            raise InputError(f"{source} has no [[expect]] figures to compare with.")
        study = scenario.study
        figures = []
        for figure in scenario.figures:
            figure_study = replace(
                study.select_cells(figure.cell),
                methods=(study.methods[figure.method],),
                baseline=None,
            )
            expected_json = figure.expected.model_dump_json(exclude={"cell"})
            key = (figure_study.compute_fingerprint(), expected_json)
            if key not in seen_keys:
                seen_keys.add(key)
                figures.append(figure)
        if cell_indices := sorted({figure.cell for figure in figures}):
            yield replace(
                scenario,
                study=replace(study, cells=tuple(study.cells[index] for index in cell_indices)),
                figures=tuple(
                    figure.model_copy(update={"cell": cell_indices.index(figure.cell)})
                    for figure in figures
                ),
            )


def build_reproduction_report(runs: Sequence[Run], include_exact: bool) -> tuple[Report, bool]:
    """Return the report, and whether any figure disagrees or could not be tested as required.

    `include_exact` is for a run of all bundled scenarios. It adds the figures that are computed
    exactly, and titles the figures as published.
    """
    blocks: list[Block] = []
    records = []
    has_untested = False
    for run in runs:
        study = run.results.study
        pairs = [(figure, compare_figure(figure, run.results)) for figure in run.scenario.figures]
        has_untested |= any(
            comparison.verdict == "not tested" and not comparison.expected.maximum
            for _, comparison in pairs
        )
        blocks += build_figure_blocks(pairs, study, run.scenario.name)
        records += [
            {"scenario": run.scenario.name, "cell": figure.expected.cell}
            | {"method": study.method_labels[figure.method]}
            | build_comparison_record(comparison)
            for figure, comparison in pairs
        ]
    exact_comparisons = compare_exact_figures() if include_exact else []
    blocks += build_comparison_blocks(
        [("", comparison) for comparison in exact_comparisons], "Exact figures"
    )
    records += [
        dict.fromkeys(("scenario", "cell", "method")) | build_comparison_record(comparison)
        for comparison in exact_comparisons
    ]
    verdicts = [record["verdict"] for record in records]
    replicate_counts = sorted({run.results.study.replicate_count for run in runs})
    introduction = (
        f"{format_list([f'{count:,}' for count in replicate_counts])} replicates a cell. "
        "A figure agrees within three "
        "standard errors plus 1% of a mean, 0.005 on a correlation or one point on a share."
    )
    summary = (
        f"{verdicts.count('agrees')} agree, {verdicts.count('known difference')} are known "
        f"differences and {verdicts.count('disagrees')} disagree. "
        f"{verdicts.count('not tested')} are shown but not tested."
    )
    title = f"{'Published' if include_exact else 'Expected'} figures beside ours"
    report = Report(title, [introduction, *blocks, summary], lambda: records)
    return report, has_untested or "disagrees" in verdicts
