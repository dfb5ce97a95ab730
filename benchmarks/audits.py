"""Time audits and selections on tables of several sizes, from files and in Python."""

from functools import partial

import numpy as np
import pandas as pd
from command import COMMAND
from peers import time_r_peer
from timing import format_duration, format_ratio, measure_command, print_table, time_call

import stepaway


def generate_table(row_count, column_count):
    """Return normal predictors, and a response "y" that depends on the first five."""
    rng = np.random.default_rng(1)
    x = (5 * rng.standard_normal((row_count, column_count))).round(5)
    y = x[:, :5] @ rng.uniform(1, 2, 5) + 20 * rng.standard_normal(row_count)
    return pd.DataFrame(x, columns=[f"x{index}" for index in range(column_count)]).assign(y=y)


def measure_audit_command(table, file_format, *options):
    """Save `table` as "csv" or "parquet", and return the seconds and peak bytes of its audit."""
    path = f"table.{file_format}"
    if file_format == "csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path)
    return measure_command([*COMMAND, "audit", path, "--response", "y", *options])


def format_row(label, seconds, peak_bytes=None, peer_name="", peer_seconds=None):
    peer_cells = ["", ""]
    if peer_name:
        peer_cells = [format_duration(peer_seconds), format_ratio(peer_seconds, seconds)]
    memory = f"{peak_bytes / 1e6:,.0f} MB" if peak_bytes else ""
    return [label, peer_name, *peer_cells, format_duration(seconds), memory]


def compare_with_r_step():
    """Yield rows that compare an audit of 1,000 × 50 with 20 fits by R's `step`."""
    table = generate_table(1000, 50)
    stepaway.audit(table, "y", resamples=1)  # This warm-up loads the compiled kernels.
    for method_name, method, r_peer_name in (
        ("forward", {}, "step-forward"),
        ("backward by AIC", {"procedure": "backward", "criterion": "aic"}, "step-default"),
    ):
        fit_seconds = time_r_peer(r_peer_name, 1000, 50)
        peer = {
            "peer_name": "20 fits by R step",
            "peer_seconds": None if fit_seconds is None else 20 * fit_seconds,
        }
        options = [f"--set=method.{key}={value}" for key, value in method.items()]
        usage = measure_audit_command(table, "csv", *options)
        yield format_row(f"audit of 1,000 × 50, {method_name}, from CSV", *usage, **peer)
        seconds = time_call(partial(stepaway.audit, table, "y", method=method))
        yield format_row("the same, in Python", seconds, **peer)


def measure_large_tables():
    """Yield rows for the audits of two larger tables, and for one selection on 100,000 × 200."""
    for row_count, column_count in ((10_000, 50), (1000, 500)):
        usage = measure_audit_command(generate_table(row_count, column_count), "csv")
        yield format_row(f"audit of {row_count:,} × {column_count:,}, from CSV", *usage)
    table = generate_table(100_000, 200)
    leaps_seconds = time_r_peer("leaps-forward", 100_000, 200)
    yield format_row(
        "one path on 100,000 × 200, in Python",
        time_call(lambda: stepaway.select(table, "y")),
        peer_name="R leaps",
        peer_seconds=leaps_seconds,
    )
    for file_format in ("parquet", "csv"):
        usage = measure_audit_command(table, file_format, "--resamples", 0)
        yield format_row(f"the same, from {file_format}", *usage)


def benchmark_audits():
    """Print the time and peak memory of audits, and the speed-up over R."""
    rows = [*compare_with_r_step(), *measure_large_tables()]
    print_table("Audits", ["", "peer", "its time", "speed-up", "ours", "memory"], rows, 2)
