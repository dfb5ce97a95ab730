"""Define the `run` and `reproduce` commands."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stepaway.cli import options
from stepaway.cli.options import OutputFormat, make_option
lazy from stepaway.api.runs import BatchJob, Run
lazy from stepaway.cli.console import display_progress, print_message, print_report
lazy from stepaway.cli.reproduction import build_reproduction_report, load_scenarios_with_figures
lazy from stepaway.engine.errors import InputError
lazy from stepaway.engine.jit.builds import list_required_builds
lazy from stepaway.engine.jit.compiler import is_compiled
lazy from stepaway.reports.document import Block, Heading, RecordBatch, Report
lazy from stepaway.reports.narration.batch_summary import summarise_partial_batch
lazy from stepaway.scenarios.catalogue import list_bundled_scenarios, list_toml_files
lazy from stepaway.scenarios.loading import load_scenario
lazy from stepaway.scenarios.stored_runs import make_default_run_path
lazy from stepaway.tui.signals import handle_stop_signals

INTERRUPTED_EXIT_CODE = 130


def run_batch_command(
    scenarios: Annotated[
        list[str],
        typer.Argument(metavar="SCENARIO...", help="Bundled names, files or directories."),
    ],
    replicates: options.ReplicateCount = None,
    workers: options.WorkerCount = None,
    output_path: Annotated[
        str | None,
        make_option(
            "--out", "FILE", "The run file, or a directory for several; else in the data directory."
        ),
    ] = None,
    rows: Annotated[
        Path | None,
        make_option("--rows", "FILE", "Also write every replicate, as .csv or .parquet."),
    ] = None,
    estimates: Annotated[
        Path | None,
        make_option("--estimates", "FILE", "Also write every estimate, as .csv or .parquet."),
    ] = None,
    by: options.Breakdown = None,
    scheduler: Annotated[
        str | None, make_option("--scheduler", "ADDRESS", "Run on this Dask cluster.")
    ] = None,
    force: options.Force = False,
    seed: options.Seed = None,
    settings: options.SettingOverrides = None,
    format: options.FormatOption = OutputFormat.table,
) -> None:
    """Run a Monte Carlo batch. The same command resumes it."""
    if scheduler:
        logging.disable()  # Dask logs a traceback for each failure that is reported here in a line
    overrides = options.parse_overrides(settings, seed, replicates)
    loaded_scenarios = [
        load_scenario(source, overrides) for source in _expand_directories(scenarios)
    ]
    has_several = len(loaded_scenarios) > 1
    out = Path(output_path) if output_path else None
    for name, count in Counter(scenario.name for scenario in loaded_scenarios).items():
        if count > 1:
            raise InputError(
                f'{count} of these scenarios have the same name, "{name}". '
                "Rename them, or run them separately."
            )
    if has_several and (rows or estimates):
        raise InputError(
            f"--rows and --estimates take one scenario at a time, got {len(loaded_scenarios)}."
        )
    if out and (has_several or str(output_path).endswith(("/", os.sep))) and not out.is_dir():
        raise InputError(f"--out must be a directory here, and there is no directory {out}.")
    jobs = []
    for scenario in loaded_scenarios:
        run_path = out if out and not out.is_dir() else make_default_run_path(scenario, out)
        needs_previews = not scheduler and not all(
            map(is_compiled, list_required_builds(scenario.study))
        )
        jobs.append(
            BatchJob(
                scenario,
                workers=workers,
                out=run_path,
                rows=rows,
                estimates=estimates,
                scheduler=scheduler,
                shows_previews=needs_previews,
                force=force,
            )
        )
    runs = _run_jobs(jobs)
    report = _combine_reports(runs, format, by) if has_several else runs[0].build_report(format, by)
    print_report(report, format)


def run_reproduce_command(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SCENARIO]...", help="Names, files or directories; else the bundled."
        ),
    ] = None,
    replicates: options.ReplicateCount = None,
    workers: options.WorkerCount = None,
    seed: options.Seed = None,
    format: options.FormatOption = OutputFormat.table,
) -> None:
    """Compare expected figures with ours. Exits 1 on an unexplained disagreement."""
    sources = list(_expand_directories(scenarios or ()))
    if not replicates:
        replicates = None if sources else "10000"
    overrides = options.parse_overrides((), seed, replicates)
    jobs = [
        BatchJob(scenario, workers=workers)
        for scenario in load_scenarios_with_figures(sources, overrides)
    ]
    report, has_failed = build_reproduction_report(_run_jobs(jobs), include_exact=not sources)
    print_report(report, format)
    if has_failed:
        raise typer.Exit(1)


def _expand_directories(sources: Sequence[str]) -> Iterator[str | Path]:
    """Yield `sources`, with each directory replaced by its TOML files.

    A bundled scenario takes precedence over a directory of the same name.
    """
    for source in sources:
        if source in list_bundled_scenarios() or not os.path.isdir(source):
            yield source
        elif files := list_toml_files(Path(source)):
            yield from files
        else:
            raise InputError(f"The directory {source} has no .toml files.")


def _run_jobs(jobs: Sequence[BatchJob]) -> list[Run]:
    """Run `jobs` in order, showing progress. A stop signal exits with `INTERRUPTED_EXIT_CODE`."""
    runs = []
    stop_event = threading.Event()
    with handle_stop_signals(stop_event.set):
        for job in jobs:
            job.stop_event = stop_event
            for note in job.scenario.notes:
                print_message(f"{job.scenario.name}: {note}")
            get_preview = partial(_format_provisional_results, job)
            with display_progress(job.scenario.name, get_preview) as update_progress:
                runs.append(job.run_batch(update_progress, print_message))
            if stop_event.is_set():
                message = (
                    f"Stopped at {job.progress.completed_count:,} "
                    f"of {job.progress.total_count:,} replicates."
                )
                if job.output_path:
                    message += f" The same command resumes {job.output_path}"
                print_message(message)
                raise typer.Exit(INTERRUPTED_EXIT_CODE)
            if job.output_path:
                print_message(f"Saved in {job.output_path}")
    return runs


def _format_provisional_results(job: BatchJob) -> str:
    """Return a summary once every cell has a replicate or over 20 are complete; until then, ""."""
    results = job.latest_run.results
    if min(results.completed_counts) > 0 or results.completed_count > 20:
        return summarise_partial_batch(results)
    return ""


def _combine_reports(runs: Sequence[Run], format: str, by: str | None) -> Report:
    """Return one report with a section for each run, and a "scenario" field in each record."""
    reports = [run.build_report(format, by) for run in runs]

    def generate_records() -> Iterator[RecordBatch]:
        for run, report in zip(runs, reports, strict=True):
            for batch in report.get_records():
                assert isinstance(batch, RecordBatch)
                shared_fields = {"scenario": run.scenario.name, **batch.shared_fields}
                yield RecordBatch(shared_fields, batch.columns)

    blocks: list[Block] = []
    for report in reports:
        blocks += [Heading(report.title), *report.blocks]
    return Report("", blocks, generate_records)
