"""Measure complete runs: parallel speed-up, memory, storage overhead and start-up time."""

from pathlib import Path
from statistics import median

from command import COMMAND
from timing import (
    build_scenario,
    format_duration,
    format_resource_usage,
    measure_command,
    print_table,
    time_batch_replicate,
    time_call,
)

import stepaway
from stepaway.api.runs import override_replicate_count


def measure_parallel_speedup(method):
    """Return the speed-up of two workers over one, as the median of three rounds."""
    scenario = build_scenario(100, 100, method)
    return median(
        time_batch_replicate(scenario, 3) / time_batch_replicate(scenario, 3, worker_count=2)
        for _ in range(3)
    )


def measure_storage_overhead(output_path):
    """Return the relative increase in a run's time when it is saved to `output_path`."""
    saved_seconds = time_call(
        lambda: stepaway.run("smith-2018", replicates=60_000, out=output_path)
    )
    in_memory_seconds = time_call(lambda: stepaway.run("smith-2018", replicates=60_000))
    return saved_seconds / in_memory_seconds - 1


def benchmark_scaling():
    """Print how runs scale with workers, replicates and candidates, and the commands' times."""
    rows = []
    for name, method in {"forward": {}, "lasso": {"procedure": "lasso"}}.items():
        rows.append(
            [f"two workers against one, {name}", f"{measure_parallel_speedup(method):.2f}×"]
        )

    overhead = median(measure_storage_overhead(f"{index}.sqlite") for index in range(11))
    rows.append(["cost of storing, median of 11 pairs", f"{overhead:.1%}"])

    run_command = [*COMMAND, "run", "smith-2018"]
    for count in (10_000, 1_000_000):
        usage = measure_command([*run_command, "--replicates", count, "--seed", count])
        rows.append([f"a new run of {count:,} base replicates", format_resource_usage(*usage)])
    usage = measure_command([*run_command, "--set", "data.candidates=1000"])
    rows.append(["10,000 at 1,000 candidates", format_resource_usage(*usage)])

    run_path = Path("long.sqlite")
    stepaway.run(build_scenario(30, 5), replicates=10_000_000, out=run_path)
    seconds, _ = measure_command([*COMMAND, "report", run_path])
    result = f"{format_duration(seconds)}; the file is {run_path.stat().st_size / 1e6:.1f} MB"
    rows.append(["report on ten million replicates", result])

    for arguments in (["--help"], ["list"], ["trace", "smith-2018"], ["reproduce"]):
        seconds, _ = measure_command([*COMMAND, *arguments])
        rows.append([f"stepaway {' '.join(arguments)}", format_duration(seconds)])

    # The full study has 1,000,000 replicates per cell, which is 500 times this sample.
    sample_scenario = override_replicate_count(stepaway.load_scenario("smith-2018-full"), 2_000)
    hours = time_call(lambda: stepaway.run(sample_scenario)) * 500 / 3600
    rows.append(["the 2018 study's 42 million, projected from 84,000", f"{hours:.1f} hours"])
    print_table("Batches, on every core", ["", ""], rows, 2)
