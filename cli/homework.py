"""Define the `homework` and `mark` commands."""

from pathlib import Path
from typing import Annotated

import typer

from stepaway.cli import options
from stepaway.cli.options import SCENARIO_HELP, OutputFormat, make_option
lazy from stepaway.api.selection import Replicate
lazy from stepaway.cli.console import print_message, print_report
lazy from stepaway.reports.numbers import format_count
lazy from stepaway.scenarios.loading import load_scenario
lazy from stepaway.teaching.homework import marking
lazy from stepaway.teaching.homework.assignment import (
    HOLDOUT_DIRECTORY,
    KEY_FILE_NAME,
    STUDENTS_DIRECTORY,
    write_homework,
)
lazy from stepaway.teaching.homework.roster import read_roster


def run_homework_command(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help=SCENARIO_HELP)],
    students: Annotated[
        str, make_option("--students", "N|FILE", "How many; or a CSV of their names.")
    ],
    out: Annotated[Path, make_option("--out", "DIR", "The directory to write.")],
    theme: Annotated[
        str, make_option("--theme", "NAME", "Of the names: travel, health, markets or none.")
    ] = "travel",
    cell: options.CellIndex = 0,
    method: options.MethodName = None,
    seed: Annotated[
        int | None, make_option("--seed", "N", "Else one that cannot be guessed.")
    ] = None,
    settings: options.SettingOverrides = None,
    force: options.Force = False,
) -> None:
    """Give each student their own training and holdout data, with question sheets and a key."""
    overrides = options.parse_overrides(settings, seed)
    names, notices = read_roster(students)
    for notice in notices:
        print_message(notice)
    replicate = Replicate.from_scenario(load_scenario(scenario, overrides), 0, cell, method)
    seed = replicate.scenario.study.seed if "seed" in overrides else None
    write_homework(replicate, names, out, theme.lower(), seed, force)
    print_message(
        f"Wrote homework for {format_count(len(names), 'student')}. "
        f"Hand out {out / STUDENTS_DIRECTORY} for part 1, and {out / HOLDOUT_DIRECTORY} only "
        f"after part 1 is handed in. Keep {out / KEY_FILE_NAME} "
        f"to yourself. To score it: stepaway mark {out} answers.csv"
    )


def run_mark_command(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="That `homework` wrote.")],
    answers: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV files of answers, or directories of them."),
    ],
    format: options.FormatOption = OutputFormat.table,
) -> None:
    """Score students' answers to either part, or both, against the key."""
    report, notes = marking.score_answers(directory, answers)
    print_report(report, format)
    for note in notes:
        print_message(note)
