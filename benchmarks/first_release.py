"""Compare speed with release 0.1.0, installed for the interpreter in $STEPAWAY_BASELINE.

Both interpreters run this file as a script. That part must be valid Python 3.11, and may use only
names that both releases define, so the imports of stepaway and `timing` are local.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from statistics import median

DIRECTORY_VARIABLES = ("XDG_CACHE_HOME", "STEPAWAY_CACHE", "STEPAWAY_DATA")
# The fourth positional argument of `Chunk`. Release 0.1.0 requires it, as the number of replicates
# whose outcomes are returned. It is now `max_tracked_count`, for which this value is the default.
CHUNK_DETAIL_LIMIT = 1000
# A batch compresses and retains its first replicates. Starting after them excludes that cost.
START_INDEX = 100_000
LOGISTIC = {"response": "logistic"}
THRESHOLD_METHODS = [
    {"name": str(alpha), "enter": alpha} for alpha in (0.001, 0.01, 0.05, 0.1, 0.157)
]
# Each value holds the arguments of `time_replicate`.
CASES = {
    "forward, 100 × 100": ({}, [{}], 4000),
    "forward, 730 × 270": ({"observations": 730, "candidates": 270}, [{}], 150),
    "forward, 100 × 1,000": ({"candidates": 1000}, [{}], 150),
    "the 2018 grid, one replicate of each cell": (None, None, 30),
    "forward at 0.157, 100 × 100": ({}, THRESHOLD_METHODS[-1:], 2000),
    "that and four stricter thresholds": ({}, THRESHOLD_METHODS, 2000),
    "logistic backward, 1,000 × 300": (
        {"observations": 1000, "candidates": 300} | LOGISTIC,
        [{"procedure": "backward"}],
        1,
    ),
    "logistic forward by BIC, 100 × 1,000": (
        {"candidates": 1000} | LOGISTIC,
        [{"criterion": "bic"}],
        15,
    ),
    "bidirectional from full, 10,000 × 300": (
        {"observations": 10_000, "candidates": 300},
        [{"procedure": "bidirectional", "start": "full"}],
        1,
    ),
}


def compare_with_first_release():
    """Print each case's time in both releases, as the median of three alternating rounds."""
    from timing import format_duration, format_ratio, print_table

    if not (baseline_python := os.environ.get("STEPAWAY_BASELINE")):
        print("Skipping the first release: set STEPAWAY_BASELINE.", file=sys.stderr)
        return

    def format_row(label, baseline_seconds, current_seconds):
        speedup = format_ratio(baseline_seconds, current_seconds)
        return [label, format_duration(baseline_seconds), format_duration(current_seconds), speedup]

    baseline_rounds = []
    current_rounds = []
    for _ in range(3):
        baseline_rounds.append(time_cases_in_subprocess(baseline_python))
        current_rounds.append(time_cases_in_subprocess(sys.executable))
    rows = [
        format_row(
            name,
            median(seconds_by_case[name] for seconds_by_case in baseline_rounds),
            median(seconds_by_case[name] for seconds_by_case in current_rounds),
        )
        for name in CASES
    ]
    cold_seconds = [time_cold_run(python) for python in (baseline_python, sys.executable)]
    rows.append(format_row("the first run, with nothing compiled", *cold_seconds))
    print_table("Beside the first release", ["", "then", "now", "speed-up"], rows)


def time_cases_in_subprocess(python):
    """Run this file with the interpreter `python`, and return the seconds by case name."""
    return json.loads(subprocess.check_output([python, __file__]))


def time_cold_run(python):
    """Return the seconds that `stepaway run smith-2018` takes in `python` with an empty cache."""
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | dict.fromkeys(DIRECTORY_VARIABLES, directory)
        command = [python, "-m", "stepaway", "run", "smith-2018"]
        start_time = time.perf_counter()
        subprocess.run(command, env=environment, capture_output=True, check=True)
        return time.perf_counter() - start_time


def time_replicate(data, methods, replicate_count):
    """Return the seconds for one replicate of every cell, averaged over `replicate_count`.

    The time includes aggregation. If `methods` is None, the scenario is smith-2018-full.
    """
    import stepaway
    from stepaway.engine.batch.chunk import Chunk, run_chunk

    if methods is None:
        scenario = stepaway.load_scenario("smith-2018-full")
    else:
        scenario = stepaway.make_scenario(data=data, method=methods)
    study = scenario.study
    total_seconds = 0.0
    for cell_indices in group_cells(study):
        group_study = replace(study, cells=tuple(study.cells[index] for index in cell_indices))
        run_chunk(Chunk(group_study, START_INDEX, 1, CHUNK_DETAIL_LIMIT))
        start_time = time.perf_counter()
        run_chunk(Chunk(group_study, START_INDEX, replicate_count, CHUNK_DETAIL_LIMIT))
        total_seconds += time.perf_counter() - start_time
    return total_seconds / replicate_count


def group_cells(study):
    """Return the groups of cell indices that share a chunk in a batch of `study`."""
    try:
        from stepaway.engine.batch.shared_designs import group_cells_by_design
    except ModuleNotFoundError:  # Release 0.1.0 ran each cell in separate chunks.
        return [(index,) for index in range(len(study.cells))]
    return group_cells_by_design(study, [0] * len(study.cells))


if __name__ == "__main__":
    print(json.dumps({name: time_replicate(*case) for name, case in CASES.items()}))
