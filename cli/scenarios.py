"""Define the `trace`, `list` and `new` commands."""

from pathlib import Path
from typing import Annotated

import typer

from stepaway.cli import options
from stepaway.cli.options import SCENARIO_HELP, OutputFormat, make_option
lazy import stepaway
lazy from stepaway.api.auditing import load_table
lazy from stepaway.cli.console import print_message, print_report
lazy from stepaway.cli.plasmode import build_plasmode_scenario
lazy from stepaway.datasets.options import TableOptions
lazy from stepaway.engine.errors import InputError
lazy from stepaway.engine.files import check_output_path, write_text
lazy from stepaway.reports.document import Report, Table
lazy from stepaway.scenarios.building import build_scenario
lazy from stepaway.scenarios.catalogue import (
    list_bundled_lessons,
    list_bundled_scenarios,
    locate_scenario,
    read_title,
)
lazy from stepaway.scenarios.loading import load_scenario, read_toml
lazy from stepaway.scenarios.overrides import apply_settings, extract_method_settings
lazy from stepaway.scenarios.writing import format_scenario_toml, rebase_file_paths


def run_trace_command(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help=SCENARIO_HELP)],
    replicate: options.ReplicateIndex = 0,
    cell: options.CellIndex = 0,
    method: options.MethodName = None,
    save_data: Annotated[
        Path | None, make_option("--save-data", "FILE", "Also write the replicate's rows as CSV.")
    ] = None,
    plot: options.PlotPath = None,
    chart: Annotated[
        str | None,
        make_option(
            "--chart", "NAME", "One of errors, intervals, path, data, predictions, series."
        ),
    ] = None,
    variable: options.VariableName = None,
    force: options.Force = False,
    seed: options.Seed = None,
    settings: options.SettingOverrides = None,
    format: options.FormatOption = OutputFormat.table,
) -> None:
    """Print one replicate's steps. As Markdown or LaTeX it is a narrated handout."""
    if (chart or variable) and not plot:
        raise stepaway.InputError("--chart and --variable choose what --plot shows.")
    loaded_scenario = stepaway.load_scenario(scenario, options.parse_overrides(settings, seed))
    selection = stepaway.trace(loaded_scenario, replicate, cell, method)
    if plot:
        selection.plot(plot, chart, variable=variable, force=force)
    if save_data:
        selection.save_data(save_data, force)
    is_handout = format in (OutputFormat.markdown, OutputFormat.latex)
    print_report(selection.build_report(is_narrated=is_handout), format)


def run_list_command(format: options.FormatOption = OutputFormat.table) -> None:
    """List the bundled scenarios and lessons."""
    paths_by_kind = {"scenario": list_bundled_scenarios(), "lesson": list_bundled_lessons()}
    rows = {
        kind: [(name, read_title(path)) for name, path in paths.items()]
        for kind, paths in paths_by_kind.items()
    }
    tables = [
        Table(
            "Scenarios, for demo, trace and run", ["", ""], rows["scenario"], label_column_count=2
        ),
        Table("Lessons, for learn", ["", ""], rows["lesson"], label_column_count=2),
    ]
    records = [
        {"kind": kind, "name": name, "title": title} for kind in rows for name, title in rows[kind]
    ]
    print_report(Report("", tables, lambda: records), format)


def run_new_command(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")],
    source: Annotated[
        str,
        make_option(
            "--from", "SCENARIO|TABLE", "Start from this scenario, or from a table of yours."
        ),
    ] = "smith-2018",
    response: Annotated[
        str | None, make_option("--response", "COLUMN", "A table's column to explain.")
    ] = None,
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
    force: options.Force = False,
    seed: options.Seed = None,
    settings: options.SettingOverrides = None,
) -> None:
    """Write a commented scenario file to edit. From a table, its own fitted model is the truth."""
    check_output_path(path, force)
    overrides = options.parse_overrides(settings, seed)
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
    is_table = Path(source).suffix.lower() not in ("", ".toml")
    if response and is_table:
        table = load_table(source, table_options)
        method_settings = extract_method_settings(
            {key: value for key, value in overrides.items() if key.startswith("method.")}
        )
        document = build_plasmode_scenario(Path(source), table, method_settings)
        print_message(document["description"])
        if table.structure.kind != "independent":
            print_message(
                "Your rows are not independent, but the scenario draws them as if they were."
            )
    elif is_table or table_options != TableOptions(None):
        raise InputError("A scenario from a table needs --from FILE and --response COLUMN.")
    else:
        load_scenario(source, overrides)  # validate here, so that an error names the source file
        source_path = locate_scenario(source)
        document = rebase_file_paths(read_toml(source_path), source_path.parent, Path())
    document = apply_settings(document, overrides)
    study = build_scenario(path.stem, document).study  # validate before writing
    text = format_scenario_toml(rebase_file_paths(document, Path(), path.parent), study)
    write_text(path, [text], force)
    command = f"run {path} --by variable" if response else f"demo {path}"
    print_message(f"Wrote {path}. Edit it, or try it as it is: stepaway {command}")
