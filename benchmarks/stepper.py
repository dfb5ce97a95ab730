"""Time the computation of the stepper's steps on one core, without painting them."""

import time

import numpy as np
from timing import build_scenario, format_duration, format_shape, print_table

from stepaway.api.selection import Replicate

SHAPES = [(100, 300), (100, 1000), (250, 400), (500, 300)]
# Each value is (method settings, response family).
CASES = {
    "forward": ({}, "linear"),
    "forward by cv": ({"criterion": "cv"}, "linear"),
    "lasso": ({"procedure": "lasso"}, "linear"),
    "ridge": ({"procedure": "ridge"}, "linear"),
    "rfe": ({"procedure": "rfe"}, "linear"),
    "logistic, forward": ({}, "logistic"),
    "logistic, forward by AIC": ({"criterion": "aic"}, "logistic"),
    "logistic, bidirectional by AIC": (
        {"procedure": "bidirectional", "criterion": "aic"},
        "logistic",
    ),
    "logistic lasso": ({"procedure": "lasso"}, "logistic"),
}


def measure_step_times(scenario):
    """Return the median and the maximum time to compute a step of `scenario`, as text."""
    timestamps = [time.perf_counter()]
    for _ in Replicate(scenario).make_tracer():
        timestamps.append(time.perf_counter())
    step_times = np.diff(timestamps)
    return f"{format_duration(np.median(step_times))}, {format_duration(step_times.max())}"


def benchmark_stepper():
    """Print the step times of each case at each shape."""
    rows = []
    for name, (method, family) in CASES.items():
        scenarios = [build_scenario(*shape, method, response=family) for shape in SHAPES]
        rows.append([name, *map(measure_step_times, scenarios)])
    headers = ["", *(format_shape(*shape) for shape in SHAPES)]
    print_table("A step: the median, and the slowest", headers, rows)
