"""Time the app on a pseudo-terminal, from sending a key to receiving its output."""

import asyncio
import sys
import time

import numpy as np
import psutil
from screen import run_app
from terminal import PseudoTerminal
from timing import format_duration, print_table

from stepaway.scenarios.catalogue import list_bundled_lessons
from stepaway.teaching.lessons import load_lesson

RIGHT = "\x1b[C"
LEFT = "\x1b[D"
DOWN = "\x1b[B"
HOME = "\x1b[H"
PAGE_DOWN = "\x1b[6~"
CTRL_P = "\x10"
ESCAPE = "\x1b[27u"  # the kitty encoding, which needs no timeout to tell it from other sequences
KEYS_BY_GROUP = {
    "the verdict, and back": ["v", LEFT, PAGE_DOWN],
    "the data": ["d", DOWN, "d", "d", ESCAPE, HOME],
    "manual mode": ["c", "\r", "u", "c", HOME],
    "new data, less noise, blind mode": ["n", "<", ">", "h", "h", HOME],
    "compare, step the pair, stop comparing": ["p", RIGHT, "p", HOME],
    "help, settings, find, go to": ["?", ESCAPE, "e", DOWN, ESCAPE, "/", ESCAPE, "g", ESCAPE],
    "export, open, names, screenshot": ["x", ESCAPE, "o", ESCAPE, "m", ESCAPE, "S", ESCAPE],
    "the list of commands": [CTRL_P, ESCAPE],
    "the replicates, and other tabs": ["w", ESCAPE, "]", "]", "]"],
    "light or dark": ["t", "t"],
}
MIN_PAINT_BYTES = 1500  # more than a line or two
EMPTY_APP = """
from textual.app import App
from textual.widgets import Label
class Empty(App):
    def compose(self): yield Label("ready")
    def on_key(self): self.query_one(Label).update("pressed")
Empty().run()
"""


def time_response(terminal, keys, expected_text):
    """Return the seconds from sending `keys` to receiving `expected_text`."""
    start_time = time.perf_counter()
    output_length = len(terminal.output)
    terminal.send_keys(keys)
    terminal.wait_until(expected_text, output_length)
    return time.perf_counter() - start_time


def time_first_key(ready_text, expected_text, **options):
    """Return the seconds from launch to the response to →, sent once `ready_text` appears."""
    start_time = time.perf_counter()
    with PseudoTerminal(**options) as terminal:
        terminal.wait_until(ready_text)
        time_response(terminal, RIGHT, expected_text)
        return time.perf_counter() - start_time


def measure_step_latency(terminal):
    """Return the median and the 95th percentile of the latency of 60 steps, as text."""
    latencies = []
    for step in range(1, 61):
        terminal.drain_output(0.05)
        latencies.append(time_response(terminal, RIGHT, f"Step {step} "))
    return (
        f"{format_duration(np.median(latencies))}, {format_duration(np.quantile(latencies, 0.95))}"
    )


def time_first_paint(terminal, key):
    """Return the seconds from sending `key` to the end of its first substantial paint."""
    terminal.drain_output(0.3)
    start_time = time.perf_counter()
    last_output_time = start_time
    output_length = len(terminal.output)
    terminal.send_keys(key)
    timeout = 1
    while time.perf_counter() - last_output_time < timeout:
        if terminal.read_output(0.001):
            last_output_time = time.perf_counter()
        if len(terminal.output) - output_length > MIN_PAINT_BYTES:
            timeout = 0.004
    return last_output_time - start_time


def measure_key_latencies(size):
    """Return, for each group of keys, the largest of its keys' median latencies in five rounds."""
    with PseudoTerminal("demo", "--set", "data.candidates=1000", size=size) as terminal:
        terminal.wait_until("Start")
        terminal.drain_output(2)
        results = {"a step: median, 95th percentile": measure_step_latency(terminal)}
        rounds_by_group = {group: [] for group in KEYS_BY_GROUP}
        for _ in range(5):
            for group, group_keys in KEYS_BY_GROUP.items():
                latencies = [time_first_paint(terminal, key) for key in group_keys]
                rounds_by_group[group].append(latencies)
        for group, rounds in rounds_by_group.items():
            results[group] = format_duration(np.median(rounds, axis=0).max())
        time_response(terminal, "b", "/s, ")
        terminal.send_keys("[")
        terminal.drain_output(0.2)
        return results | {"a step with a batch on every core": measure_step_latency(terminal)}


async def time_slowest_page(lesson_name):
    """Return the longest wait for a page's first results, when each page is read for a second."""
    lesson = load_lesson(lesson_name)
    wait_times = []
    async with run_app(lesson=lesson, tab_name="lessons") as user:
        player = user.app.active_tab.player
        for page in lesson.pages:
            start_time = time.perf_counter()
            if page.needs_batch:
                await user.wait_until(
                    lambda: min(player.page_evaluator.results.completed_counts) > 1
                )
            wait_times.append(time.perf_counter() - start_time)
            await asyncio.sleep(1)
            await user.press_keys("1", "enter")
    return max(wait_times)


def benchmark_app():
    """Print the launch time, the waits for batch results, and the cost of an idle app."""
    launch_times = [
        (
            time_first_key("ready", "pressed", command=[sys.executable, "-c", EMPTY_APP]),
            time_first_key("Start", "Step 1"),
        )
        for _ in range(15)
    ]
    baseline_time, launch_time = np.median(launch_times, axis=0)
    comparison = f"{launch_time / baseline_time:.2f}× an empty Textual app"
    rows = [["launch to the first step", f"{format_duration(launch_time)}; {comparison}"]]
    with PseudoTerminal() as terminal:
        terminal.wait_until("Start")
        terminal.drain_output()
        batch_time = time_response(terminal, "b", " ± 0.")
        rows.append(["from b to the first results", format_duration(batch_time)])
    page_time = max(asyncio.run(time_slowest_page(name)) for name in list_bundled_lessons())
    rows.append(["the longest wait for a lesson page's numbers", format_duration(page_time)])
    with PseudoTerminal() as terminal:
        terminal.wait_until("Start")
        terminal.drain_output(2.5)  # until the app has built its other tabs
        process = psutil.Process(terminal.process.pid)
        process.cpu_percent()
        byte_count = len(terminal.read_output(5))
        rows.append(["idle", f"{process.cpu_percent():.1f}% of a core, {byte_count} bytes written"])
    print_table("The app", ["", ""], rows, 2)


def benchmark_keys():
    """Print the latency of each group of keys, at two terminal sizes."""
    small_results = measure_key_latencies((80, 24))
    large_results = measure_key_latencies((160, 45))
    rows = [[group, small_results[group], large_results[group]] for group in small_results]
    print_table("Keys, at 1,000 candidates", ["", "80×24", "160×45"], rows)
