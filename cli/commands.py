"""Register the commands and the global options."""

from typing import Annotated
lazy from importlib import metadata

import typer

from stepaway.cli import app, audit, batches, homework, options, report, scenarios

cli = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
cli.command("demo")(app.run_demo_command)
cli.command("learn")(app.run_learn_command)
cli.command("trace")(scenarios.run_trace_command)
cli.command("run")(batches.run_batch_command)
cli.command("report")(report.run_report_command)
cli.command("reproduce")(batches.run_reproduce_command)
cli.command("audit")(audit.run_audit_command)
cli.command("list")(scenarios.run_list_command)
cli.command("new")(scenarios.run_new_command)
cli.command("homework")(homework.run_homework_command)
cli.command("mark")(homework.run_mark_command)


@cli.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def handle_global_options(
    context: typer.Context,
    ascii_only: options.AsciiFlag = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Watch stepwise regression fool itself, then measure how often it does.

    With no command, opens the app on smith-2018.
    """
    if version:
        print("stepaway", metadata.version("stepaway"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        app.run_demo_command(ascii_only=ascii_only)
    elif ascii_only:
        context.default_map = {context.invoked_subcommand: {"ascii_only": True}}
