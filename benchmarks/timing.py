"""Helpers to time functions, batches and commands, and to print the results as tables."""

import subprocess
import tempfile
import threading
import time

import psutil

import stepaway
from stepaway.api.runs import override_replicate_count
from stepaway.engine.batch.runner import BatchRunner
from stepaway.reports.document import Report, Table
from stepaway.reports.formats.rendering import to_markdown
from stepaway.reports.numbers import format_number


def time_call(function):
    """Return the seconds that one call of `function` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_repeated_calls(function, budget_seconds):
    """Return the mean seconds per call of `function`, called repeatedly for `budget_seconds`.

    The first call is a warm-up. If it exhausts `budget_seconds`, its time is returned instead.
    """
    warmup_seconds = time_call(function)
    if warmup_seconds >= budget_seconds:
        return warmup_seconds
    call_count = 0
    total_seconds = 0.0
    while total_seconds < budget_seconds:
        call_count += 1
        total_seconds += time_call(function)
    return total_seconds / call_count


def build_scenario(row_count, candidate_count, method=None, **data):
    """Return a scenario with one method. `data` holds further keys of `[data]`."""
    data |= {"observations": row_count, "candidates": candidate_count}
    return stepaway.make_scenario(data=data, method=method or {})


def time_batch_replicate(scenario, budget_seconds=0.5, worker_count=1):
    """Return the seconds per replicate of a batch of `scenario` that runs for `budget_seconds`.

    The time includes data generation, selection, holdout evaluation, metrics and aggregation.
    """
    runner = BatchRunner(override_replicate_count(scenario, 10**9).study, worker_count=worker_count)
    sample_times = []
    sample_counts = []

    def record_progress(progress):
        # Sampling starts after the first `worker_count` replicates, when all workers are running.
        previous_count = sample_counts[-1] if sample_counts else worker_count
        if progress.completed_count > previous_count:
            sample_times.append(time.perf_counter())
            sample_counts.append(progress.completed_count)
            if sample_times[-1] - sample_times[0] > budget_seconds:
                runner.stop_event.set()

    thread_count = threading.active_count()
    runner.run_study(record_progress)
    # A chunk in progress runs to completion, and would distort the next measurement.
    while threading.active_count() > thread_count and not runner.study.needs_processes:
        time.sleep(0.01)
    return (sample_times[-1] - sample_times[0]) / (sample_counts[-1] - sample_counts[0])


def measure_command(command):
    """Run `command`, and return its elapsed seconds and its peak resident memory in bytes."""
    start_time = time.perf_counter()
    peak_bytes = 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.005)
        log.seek(0)
        assert process.returncode == 0, log.read()
    return time.perf_counter() - start_time, peak_bytes


def format_duration(seconds):
    """Return `seconds` in µs, ms or s, or "absent" if it is None."""
    if seconds is None:
        return "absent"
    for unit, unit_seconds in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 1000 * unit_seconds:
            return f"{format_number(seconds / unit_seconds)} {unit}"
    return f"{format_number(seconds)} s"


def format_resource_usage(seconds, peak_bytes):
    """Return the result of `measure_command` as text."""
    return f"{format_duration(seconds)}, {peak_bytes / 1e6:.0f} MB"


def format_ratio(numerator, denominator):
    """Return `numerator / denominator` as a multiple, or a dash if `numerator` is None."""
    if numerator is None:
        return "–"
    ratio = numerator / denominator
    digit_count = 3 if 0.4 < ratio < 2 else 2
    return f"{format_number(ratio, digit_count)}×"


def format_shape(row_count, candidate_count):
    return f"{row_count:,} × {candidate_count:,}"


def print_table(title, headers, rows, label_column_count=1):
    """Print a Markdown table whose first `label_column_count` columns are left-aligned."""
    table = Table(title, headers, list(rows), label_column_count)
    print(to_markdown(Report("", [table])), flush=True)
