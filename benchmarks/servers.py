"""Measure throughput with many workers, the largest grid, and the app's exit time."""

import signal
import threading
import time
from pathlib import Path

from command import COMMAND
from terminal import PseudoTerminal
from timing import format_duration, format_resource_usage, measure_command, print_table

import stepaway
from stepaway.api.runs import override_replicate_count
from stepaway.engine.batch.runner import BatchRunner

THRESHOLD_METHODS = [
    {"enter": 0.01 * percent, "name": f"at {percent}%"} for percent in range(1, 21)
]
SMALL_DATA = {"observations": 30, "candidates": 10}
GRID_AXES = {"candidates": range(6, 16), "observations": range(30, 40), "sigma_y": range(11, 21)}
CTRL_C = "\x03"
ESCAPE = "\x1b"


def measure_throughput(scenario, worker_count):
    """Return the replicates per second of a batch of `scenario`, after a warm-up."""
    runner = BatchRunner(override_replicate_count(scenario, 10**9).study, worker_count=worker_count)
    thread_count = threading.active_count()
    threading.Thread(target=runner.run_study).start()
    time.sleep(4)
    initial_count = runner.progress.completed_count
    start_time = time.perf_counter()
    time.sleep(8)
    rate = (runner.progress.completed_count - initial_count) / (time.perf_counter() - start_time)
    runner.stop_event.set()
    while threading.active_count() > thread_count:
        time.sleep(0.05)
    return rate


def benchmark_worker_counts():
    """Print the throughput of 2 workers, and that of 16 workers relative to it."""
    rows = []
    for label, data, methods in (
        ("100 × 100, 1 method", {}, [{}]),
        ("30 × 10, 1 method", SMALL_DATA, [{}]),
        ("30 × 10, 20 methods", SMALL_DATA, THRESHOLD_METHODS),
    ):
        scenario = stepaway.make_scenario(data=data, method=methods)
        baseline_rate = measure_throughput(scenario, worker_count=2)
        oversubscribed_rate = measure_throughput(scenario, worker_count=16)
        rows.append([label, f"{baseline_rate:,.0f}", f"{oversubscribed_rate / baseline_rate:.2f}×"])
    print_table("Many workers", ["", "a second, on two", "16 against two"], rows)


def write_grid_scenario(path):
    lines = ['baseline = "at 1%"', "[data]"]
    lines += [f"{key} = {list(values)}" for key, values in GRID_AXES.items()]
    for method in THRESHOLD_METHODS:
        lines += ["[[method]]", f'name = "{method["name"]}"', f"enter = {method['enter']}"]
    Path(path).write_text("\n".join(lines))


def time_key_response(terminal, key, expected_text):
    """Return the seconds from sending `key` to receiving `expected_text`."""
    output_length = len(terminal.output)
    start_time = time.perf_counter()
    terminal.send_keys(key)
    terminal.wait_until(expected_text, output_length)
    return time.perf_counter() - start_time


def time_slowest_help_screen():
    """Return the longest time to show the help screen while the app opens the stored run."""
    latencies = []
    with PseudoTerminal() as terminal:
        terminal.wait_until("Start")
        terminal.send_keys("]")
        terminal.wait_until("done")
        terminal.send_keys("\t\r")
        terminal.wait_until("Working")
        while b"replicates in each" not in terminal.output:
            latencies.append(time_key_response(terminal, "?", "Keys"))
            time_key_response(terminal, ESCAPE, "quit")
    return max(latencies)


def benchmark_largest_grid():
    """Print the time and peak memory to run and report 1,000 cells × 20 methods."""
    write_grid_scenario("grid.toml")
    commands = [["run", "grid.toml", "--replicates", "1000"]]
    commands += [
        ["report", "grid.toml", "--format", report_format]
        for report_format in ("table", "json", "csv", "markdown", "latex")
    ]
    rows = []
    for arguments in commands:
        usage = measure_command([*COMMAND, *arguments])
        rows.append([" ".join(arguments), format_resource_usage(*usage)])
    help_duration = format_duration(time_slowest_help_screen())
    rows.append(["the app's slowest help screen while it opens that run", help_duration])
    print_table("1,000 cells × 20 methods", ["", ""], rows, 2)


def time_exit(settings, keys, busy_text, exit_request):
    """Return the seconds from `exit_request`, a key or a signal, until the app has exited.

    The app starts with `settings` and receives `keys`. The request follows `busy_text`.
    """
    with PseudoTerminal("demo", *(f"--set={setting}" for setting in settings)) as terminal:
        terminal.wait_until("Step")
        terminal.send_keys(keys)
        terminal.wait_until(busy_text)
        start_time = time.perf_counter()
        if isinstance(exit_request, str):
            terminal.send_keys(exit_request)
        else:
            terminal.process.send_signal(exit_request)
        terminal.wait_for_exit()
    return time.perf_counter() - start_time


def benchmark_exit():
    """Print the app's exit time during a long step and during a batch."""
    rows = []
    for activity, settings, keys, busy_text in (
        ("a long step", ["method.procedure=rfe", "data.candidates=5000"], "", "esc stops it"),
        ("a batch", ["data.candidates=1000"], "b", "/s, "),
    ):
        durations = [
            format_duration(time_exit(settings, keys, busy_text, exit_request))
            for exit_request in ("q", CTRL_C, signal.SIGTERM)
        ]
        rows.append([activity, *durations])
    print_table("Leaving the app during", ["", "q", "Ctrl+C", "SIGTERM"], rows)


def benchmark_servers():
    benchmark_worker_counts()
    benchmark_largest_grid()
    benchmark_exit()
