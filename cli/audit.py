"""Define the `audit` command."""

import threading
from pathlib import Path
from typing import Annotated

import typer

from stepaway.cli import options
from stepaway.cli.options import OutputFormat, make_option
lazy from stepaway.api.auditing import audit_table, load_table
lazy from stepaway.cli.console import display_progress, print_message, print_report
lazy from stepaway.datasets.options import TableOptions
lazy from stepaway.engine.progress import Progress
lazy from stepaway.scenarios.building import build_table_method, list_table_method_notes
lazy from stepaway.scenarios.overrides import extract_method_settings
lazy from stepaway.tui.data_sources import UserTableSource
lazy from stepaway.tui.launch import launch_app, require_terminal


def run_audit_command(
    path: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx, Parquet, Stata, SPSS or SAS.")
    ],
    response: Annotated[str, make_option("--response", "COLUMN", "The column to explain.")],
    keep: options.ForcedColumns = None,
    drop: options.DroppedColumns = None,
    use: options.CandidateColumns = None,
    categorical: options.CategoricalColumns = None,
    numeric: options.NumericColumns = None,
    include: options.IncludedColumns = None,
    missing: options.MissingCodes = None,
    family: options.FamilyName = None,
    event: options.EventValue = None,
    time: options.TimeColumn = None,
    group: options.GroupColumn = None,
    sheet: options.SheetName = None,
    decimal: options.DecimalMark = None,
    encoding: options.Encoding = None,
    resamples: Annotated[
        int, make_option("--resamples", "N", "For each check; 0 skips them.")
    ] = 500,
    app: Annotated[bool, typer.Option("--app", help="Open the table in the stepper.")] = False,
    ascii_only: options.AsciiFlag = False,
    workers: options.WorkerCount = None,
    seed: Annotated[
        int, make_option("--seed", "N", "For the permutations and resamples.", min=0)
    ] = 2018,
    settings: Annotated[
        options.ColumnNames,
        make_option("--set", "KEY=VALUE", "Such as method.procedure=backward. Repeatable."),
    ] = None,
    format: options.FormatOption = OutputFormat.table,
) -> None:
    """Run stepwise selection on your own table, then check what its result hides."""
    if app:
        require_terminal()
    method_settings = extract_method_settings(options.parse_overrides(settings, None))
    table_options = TableOptions(
        response,
        keep=keep or (),
        drop=drop or (),
        use=use or (),
        categorical=categorical or (),
        numeric=numeric or (),
        include=include or (),
        missing=missing or (),
        family=family,
        event=event,
        time=time,
        group=group,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
    )
    table = load_table(path, table_options)
    method = build_table_method(method_settings, table.dataset)
    for note in list_table_method_notes(method, table.dataset):
        print_message(note)
    if app:
        launch_app(ascii_only, UserTableSource(table, method, seed, resample_count=resamples))

    with display_progress(path.name) as update_progress:
        lock = threading.Lock()

        def report_progress(progress: Progress) -> bool:
            """Display `progress` from any worker thread. Return True, so the audit continues."""
            with lock:
                update_progress(progress)
            return True

        audit = audit_table(table, method, resamples, seed, workers, report_progress)
    print_report(audit.build_report(), format)
