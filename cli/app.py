"""Define `demo` and `learn`, the commands that open the app."""

from pathlib import Path
from typing import Annotated

import typer

from stepaway.cli import options
from stepaway.cli.options import SCENARIO_HELP, OutputFormat
from stepaway.tui.launch import launch_app
lazy from stepaway.api.selection import Replicate
lazy from stepaway.cli.console import print_message, print_report
lazy from stepaway.engine.errors import InputError
lazy from stepaway.engine.jit.compiler import make_compile_notifier
lazy from stepaway.scenarios.loading import load_scenario
lazy from stepaway.teaching.handout import build_handout
lazy from stepaway.teaching.lessons import load_lesson
lazy from stepaway.tui.data_sources import GeneratedSource


def run_demo_command(
    scenario: Annotated[
        str, typer.Argument(metavar="[SCENARIO]", help=SCENARIO_HELP)
    ] = "smith-2018",
    replicate: options.ReplicateIndex = 0,
    cell: options.CellIndex = 0,
    method: options.MethodName = None,
    seed: options.Seed = None,
    settings: options.SettingOverrides = None,
    ascii_only: options.AsciiFlag = False,
) -> None:
    """Watch selection take one step at a time."""
    loaded_scenario = load_scenario(scenario, options.parse_overrides(settings, seed))
    data_source = GeneratedSource(Replicate.from_scenario(loaded_scenario, replicate, cell, method))
    launch_app(ascii_only, data_source)


def run_learn_command(
    lesson: Annotated[
        str | None,
        typer.Argument(metavar="[LESSON]", help="A bundled lesson's number or name, or a file."),
    ] = None,
    format: Annotated[
        OutputFormat | None,
        typer.Option("--format", case_sensitive=False, help="Print it as a handout instead."),
    ] = None,
    out: Annotated[
        Path | None,
        options.make_option("--out", "FILE", "Write its handout, answers and pictures."),
    ] = None,
    force: options.Force = False,
    ascii_only: options.AsciiFlag = False,
) -> None:
    """Take guided lessons of about three minutes each."""
    loaded_lesson = load_lesson(lesson) if lesson else None
    if format is None and out is None:
        launch_app(ascii_only, lesson=loaded_lesson, tab_name="lessons")
    if loaded_lesson is None:
        raise InputError("--format and --out need a LESSON. `stepaway list` shows the lessons.")
    handout = build_handout(loaded_lesson, make_compile_notifier())
    if out:
        written_paths = handout.write_files(out, force)
        print_message(f"Wrote {' and '.join(map(str, written_paths))}, with pictures beside.")
    if format:
        print_report(handout.to_report(), format)
