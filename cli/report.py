"""Define the `report` command."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.live import Live

from stepaway.cli import options
from stepaway.cli.options import OutputFormat, make_option
lazy from stepaway.api.runs import Run, open_run
lazy from stepaway.cli.console import display_progress, print_message, print_report, to_rich_text
lazy from stepaway.engine.errors import InputError
lazy from stepaway.engine.progress import Progress
lazy from stepaway.engine.store.run_file import read_run_info
lazy from stepaway.reports.document import Report
lazy from stepaway.reports.formats.images import check_image_path
lazy from stepaway.reports.formats.terminal import to_lines
lazy from stepaway.reports.numbers import format_progress
lazy from stepaway.reports.tables.batch import describe_batch_size
lazy from stepaway.scenarios.stored_runs import find_run

_NOT_SAVING_MESSAGE = "The run is alive, but is not saving: it is starting, compiling or suspended."


def run_report_command(
    source: Annotated[str, typer.Argument(metavar="RUN", help="A run file, or a scenario.")],
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep it current until the run stops.")
    ] = False,
    plot: options.PlotPath = None,
    chart: Annotated[
        str | None,
        make_option(
            "--chart", "NAME", "One of size, true, scatter, grid, methods, inclusion, estimates."
        ),
    ] = None,
    metric: Annotated[str | None, make_option("--metric", "NAME", "The metric to plot.")] = None,
    axis: Annotated[
        str | None, make_option("--axis", "KEY", "The grid axis to plot along.")
    ] = None,
    variable: options.VariableName = None,
    by: options.Breakdown = None,
    cell: Annotated[
        int | None,
        make_option("--cell", "I", "The cell to plot, or to give --by variable; from 0."),
    ] = None,
    method: Annotated[
        str | None, make_option("--method", "NAME", "The method to plot, or to give --by variable.")
    ] = None,
    force: options.Force = False,
    format: options.FormatOption = OutputFormat.table,
) -> None:
    """Show a run's results: finished, partial or still running."""
    if plot:
        check_image_path(plot, force)
    elif chart or metric or axis or variable:
        raise InputError("--chart, --metric, --axis and --variable choose what --plot shows.")
    elif (cell or method) and not by:
        raise InputError("--cell and --method choose what --plot or --by variable shows.")

    def build_run_report(run: Run) -> Report:
        if by:
            return run.build_report(format, by, cell=cell, method=method)
        return run.build_report(format)

    path, scenario = find_run(source)
    if path != Path(source):
        print_message(f"Reading {path}")
    if follow:
        _follow_run(path, format, lambda: build_run_report(open_run(path)))
    run = open_run(path)
    notes = []
    if scenario and scenario.study.to_identity() == run.results.study.to_identity():
        run = replace(run, scenario=replace(scenario, study=run.results.study))
    elif scenario:
        notes = [f"This run has other settings than {source} has now. `stepaway run` runs those."]
    if plot:
        run.plot(
            plot,
            chart,
            cell=cell or 0,
            method=method,
            metric=metric,
            axis=axis,
            variable=variable,
            force=force,
        )
    if format in (OutputFormat.json, OutputFormat.csv):  # these omit the report's text blocks
        for note in notes:
            print_message(note)
        if not run.complete:
            print_message(describe_batch_size(run.results))
    report = build_run_report(run)
    print_report(replace(report, blocks=[*notes, *report.blocks]), format)
    if follow and not run.complete:
        print_message("The run stopped before it was complete.")
        raise typer.Exit(1)


def _poll_progress(path: Path) -> Iterator[Progress]:
    """Yield the run's progress every half second, until no writer holds the file."""
    while (info := read_run_info(path)).is_running:
        yield Progress(
            info.completed_count,
            info.total_count,
            info.rate,
            wait_message="" if info.is_saving else _NOT_SAVING_MESSAGE,
        )
        time.sleep(0.5)


def _follow_run(path: Path, format: OutputFormat, load_report: Callable[[], Report]) -> None:
    """Block until the run stops, showing a live table on a terminal, or else only progress."""
    console = Console()
    if format != OutputFormat.table or not console.is_terminal:
        with display_progress(path.stem) as update_progress:
            for progress in _poll_progress(path):
                update_progress(progress)
        return
    with Live(
        console=console, auto_refresh=False, transient=True, vertical_overflow="crop"
    ) as live:
        for progress in _poll_progress(path):
            report = load_report()
            status = f"{format_progress(progress)} {progress.wait_message}".strip()
            lines = to_lines(replace(report, blocks=[status, *report.blocks]), console.width)
            live.update(to_rich_text(lines[: console.height]), refresh=True)
