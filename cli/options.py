"""Define the options that several commands share."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

lazy from stepaway.scenarios.overrides import parse_count, parse_settings


class OutputFormat(StrEnum):
    """Lists the values of --format."""

    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


class BreakdownKey(StrEnum):
    """Lists the values of --by."""

    variable = "variable"


def make_option(flag: str, metavar: str, help: str, **kwargs: Any) -> Any:
    """Return a `typer.Option` for a flag that takes a value, shown in help as `metavar`."""
    return typer.Option(flag, metavar=metavar, help=help, **kwargs)


SCENARIO_HELP = "A bundled name (see `stepaway list`) or the path of a scenario file."
FormatOption = Annotated[
    OutputFormat, typer.Option("--format", case_sensitive=False, help="How to print the results.")
]
Breakdown = Annotated[
    BreakdownKey | None,
    typer.Option("--by", case_sensitive=False, help="Give results for each variable."),
]
Seed = Annotated[int | None, make_option("--seed", "N", "Use another seed.")]
SettingOverrides = Annotated[
    list[str] | None,
    make_option("--set", "KEY=VALUE", "Override a key, such as data.candidates=500. Repeatable."),
]
ReplicateIndex = Annotated[int, make_option("--replicate", "I", "Which replicate, from 0.")]
CellIndex = Annotated[int, make_option("--cell", "I", "Which cell of a grid, from 0.")]
MethodName = Annotated[str | None, make_option("--method", "NAME", "Which method; else the first.")]
ReplicateCount = Annotated[
    str | None, make_option("--replicates", "N", "For each cell, such as 1e6.")
]
WorkerCount = Annotated[int | None, make_option("--workers", "N", "Cores to use; else all.", min=1)]
PlotPath = Annotated[
    Path | None, make_option("--plot", "FILE", "Also save plots, as .png, .svg or .pdf.")
]
VariableName = Annotated[str | None, make_option("--variable", "NAME", "The variable to plot.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite an existing file.")]
AsciiFlag = Annotated[bool, typer.Option("--ascii", help="Draw with ASCII characters only.")]

# These options become the fields of `TableOptions`.
ColumnNames = list[str] | None
ForcedColumns = Annotated[
    ColumnNames, make_option("--keep", "COLUMN", "Keep it in the model. Repeatable.")
]
DroppedColumns = Annotated[
    ColumnNames, make_option("--drop", "COLUMN", "Leave it out. Repeatable.")
]
CandidateColumns = Annotated[
    ColumnNames, make_option("--use", "COLUMN", "Choose only among these. Repeatable.")
]
CategoricalColumns = Annotated[
    ColumnNames,
    make_option("--categorical", "COLUMN", "Read its values as categories. Repeatable."),
]
NumericColumns = Annotated[
    ColumnNames,
    make_option("--numeric", "COLUMN", "Use its codes, or the one number in each cell."),
]
FamilyName = Annotated[
    str | None, make_option("--family", "NAME", "linear or logistic; else logistic for two values.")
]
IncludedColumns = Annotated[
    ColumnNames, make_option("--include", "COLUMN", "Take it as it stands, whatever it looks like.")
]
MissingCodes = Annotated[
    ColumnNames,
    make_option(
        "--missing", "CODE", "Stands for no value; or COLUMN=CODE; or COLUMN= for only a blank."
    ),
]
EventValue = Annotated[
    str | None, make_option("--event", "VALUE", "Which of a response's two values is the event.")
]
TimeColumn = Annotated[
    str | None, make_option("--time", "COLUMN", 'Orders the rows in time; or "rows", or "none".')
]
GroupColumn = Annotated[
    str | None, make_option("--group", "COLUMN", 'Names groups of rows that are alike; or "none".')
]
SheetName = Annotated[str | None, make_option("--sheet", "NAME", "Which sheet of a workbook.")]
DecimalMark = Annotated[
    str | None, make_option("--decimal", "MARK", "Point or comma, if the file leaves it in doubt.")
]
Encoding = Annotated[
    str | None, make_option("--encoding", "NAME", "Of the text, such as cp1251 or shift_jis.")
]


def parse_overrides(
    assignments: Sequence[str] | None, seed: int | None, replicates: str | None = None
) -> dict[str, Any]:
    """Return scenario overrides by dotted key, from --set, --seed and --replicates."""
    settings = parse_settings(assignments or ())
    if seed is not None:
        settings["seed"] = seed
    if replicates is not None:
        settings["replicates"] = parse_count(replicates)
    return settings
