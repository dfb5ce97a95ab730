"""Time one replicate on one core: against peers, by design, and by method and shape."""

from functools import partial
from statistics import median

import numpy as np
import pandas as pd
from peers import time_numpy_script, time_r_peer, time_rng_baseline, time_statsmodels_loop
from timing import (
    build_scenario,
    format_duration,
    format_ratio,
    format_shape,
    print_table,
    time_batch_replicate,
    time_call,
)

from stepaway import InputError
from stepaway.engine.batch.chunk import simulate_outcomes

BIDIRECTIONAL = {"procedure": "bidirectional"}
BACKWARD = {"procedure": "backward"}
AIC = {"criterion": "aic"}
LOGISTIC = {"response": "logistic"}
PURE_NOISE = {"true_variables": 0, "sigma_x": 1, "sigma_y": 1}

FORWARD_PEERS = {
    "the yardstick": time_rng_baseline,
    "NumPy script": time_numpy_script,
    "R leaps": partial(time_r_peer, "leaps-forward"),
}
SLOW_FORWARD_PEERS = {
    "R step": partial(time_r_peer, "step-forward"),
    "statsmodels loop": time_statsmodels_loop,
}
BACKWARD_PEERS = {"R leaps": partial(time_r_peer, "leaps-backward")}
LOGISTIC_AIC_PEERS = {"R step, glm": partial(time_r_peer, "step-logistic")}
LOGISTIC_P_VALUE_PEERS = {"R step, glm, k = 3.84": partial(time_r_peer, "step-logistic-0.05")}
PURE_NOISE_PEERS = {"R stepAIC": partial(time_r_peer, "pure-noise")}
# Each case is (name, shape, method settings, data settings, timing functions by peer name).
PEER_CASES = [
    ("forward", (100, 100), {}, {}, FORWARD_PEERS | SLOW_FORWARD_PEERS),
    ("forward", (100, 1000), {}, {}, FORWARD_PEERS),
    ("forward", (730, 270), {}, {}, FORWARD_PEERS),
    ("backward", (100, 50), BACKWARD, {}, BACKWARD_PEERS),
    ("backward", (500, 100), BACKWARD, {}, BACKWARD_PEERS),
    ("backward", (3000, 40), BACKWARD, {}, BACKWARD_PEERS),
    ("backward", (1000, 400), BACKWARD, {}, BACKWARD_PEERS),
    (
        "logistic, bidirectional",
        (500, 50),
        BIDIRECTIONAL,
        LOGISTIC,
        LOGISTIC_AIC_PEERS | LOGISTIC_P_VALUE_PEERS,
    ),
    (
        "logistic, bidirectional by AIC",
        (500, 50),
        BIDIRECTIONAL | AIC,
        LOGISTIC,
        LOGISTIC_AIC_PEERS,
    ),
    ("pure-noise", (100, 50), BACKWARD | AIC | {"screen": 0.1}, PURE_NOISE, PURE_NOISE_PEERS),
]

DESIGN_SHAPES = [(100, 100), (30, 10), (730, 270), (100, 1000)]

METHOD_SHAPES = [
    (30, 10),
    (100, 100),
    (170, 60),
    (100, 1000),
    (30, 10_000),
    (1000, 300),
    (10_000, 10),
    (10_000, 300),
]
# Each value is (method settings, data settings).
METHOD_CASES = {
    "forward": ({}, {}),
    "forward, AIC": (AIC, {}),
    "forward, BIC": ({"criterion": "bic"}, {}),
    "bidirectional": (BIDIRECTIONAL, {}),
    "bidirectional, AIC": (BIDIRECTIONAL | AIC, {}),
    "bidirectional from full": (BIDIRECTIONAL | {"start": "full"}, {}),
    "backward": (BACKWARD, {}),
    "forward, screened": ({"screen": 0.1}, {}),
    "random walk": ({}, {"process": "random-walk"}),
    "autoregressive": ({}, {"process": "correlated"}),
    "exchangeable": ({}, {"process": "correlated", "structure": "exchangeable"}),
    "logistic, forward": ({}, LOGISTIC),
    "logistic, bidirectional": (BIDIRECTIONAL, LOGISTIC),
    "logistic, forward, BIC": ({"criterion": "bic"}, LOGISTIC),
    "logistic, backward": (BACKWARD, LOGISTIC),
    **{name: ({"procedure": name}, {}) for name in ("oracle", "full", "shortlist", "split")},
    "best-subset": ({"procedure": "best-subset", "criterion": "bic"}, {}),
    **{name: ({"procedure": name}, {}) for name in ("lasso", "ridge", "rfe")},
    "bayes": ({"procedure": "bayes", "prior_sd": 1, "prior_sigma": 20}, {}),
}


def time_alternately(scenario, time_peer, shape):
    """Return the median seconds per replicate of `scenario` and of the peer, timed alternately.

    The peer's time is None if the peer is not installed.
    """
    round_count = 7 if time_peer is time_rng_baseline else 1
    stepaway_times = []
    peer_times = []
    for _ in range(round_count):
        stepaway_times.append(time_batch_replicate(scenario))
        peer_times.append(time_peer(*shape))
    stepaway_times.append(time_batch_replicate(scenario))
    peer_seconds = None if None in peer_times else median(peer_times)
    return median(stepaway_times), peer_seconds


def compare_with_peers():
    """Print the time of a replicate in a batch, and its speed-up over each peer."""
    rows = []
    for name, shape, method, data, peers in PEER_CASES:
        scenario = build_scenario(*shape, method, **data)
        labels = [name, format_shape(*shape)]
        for peer_name, time_peer in peers.items():
            seconds, peer_seconds = time_alternately(scenario, time_peer, shape)
            durations = [format_duration(peer_seconds), format_duration(seconds)]
            rows.append([*labels, peer_name, *durations, format_ratio(peer_seconds, seconds)])
            labels = ["", ""]
    headers = ["method", "rows × candidates", "peer", "its time", "ours", "speed-up"]
    print_table("Beside the peers", headers, rows, 3)


def build_design_cases(row_count, candidate_count):
    """Return data settings by design name, and write the table that the last design reads."""
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(2000, candidate_count))
    table_path = f"{row_count}x{candidate_count}.parquet"
    pd.DataFrame(5 * values / values.std()).add_prefix("c").to_parquet(table_path)
    correlations = np.corrcoef(rng.normal(size=(min(candidate_count, 100), 400)))
    fixed_effects = {"effect": {"by_position": [1.5, -1.2, 1, 2, -1.8]}}
    return {
        "random positions": {},
        "by position": fixed_effects,
        "with snr": fixed_effects | {"snr": 0.75},
        "autoregressive": fixed_effects | {"process": "correlated"},
        "a dense matrix of up to 100": fixed_effects | {"matrix": correlations},
        "a table's rows": fixed_effects | {"table": table_path},
    }


def benchmark_designs():
    """Print each design's time, per-variable results included, relative to the default design."""
    rows = []
    for shape in DESIGN_SHAPES:
        cases = build_design_cases(*shape)
        rounds = [
            [time_batch_replicate(build_scenario(*shape, **data), 0.3) for data in cases.values()]
            for _ in range(3)
        ]
        default_seconds, *design_times = np.median(rounds, axis=0)
        ratios = [format_ratio(seconds, default_seconds) for seconds in design_times]
        rows.append([format_shape(*shape), format_duration(default_seconds), *ratios])
    print_table("Each design", ["rows × candidates", *cases], rows)


def measure_relative_time(shape, method, data):
    """Return a replicate's time over `time_rng_baseline` as text; a dash if `shape` is invalid."""
    try:
        study = build_scenario(*shape, method, **data).study
    except InputError:
        return "–"
    seconds = time_call(lambda: simulate_outcomes(study, 0, 1))
    if seconds < 3:  # The first call is then only a warm-up.
        replicate_count = max(int(0.3 / time_call(lambda: simulate_outcomes(study, 0, 1))), 2)
        seconds = time_call(lambda: simulate_outcomes(study, 0, replicate_count)) / replicate_count
    return format_ratio(seconds, time_rng_baseline(*shape)).removesuffix("×")


def benchmark_shapes():
    """Print each method's time at each shape, as a multiple of `time_rng_baseline`."""
    baseline_cells = [format_duration(time_rng_baseline(*shape)) for shape in METHOD_SHAPES]
    rows = [["the yardstick", *baseline_cells]]
    for name, (method, data) in METHOD_CASES.items():
        cells = [measure_relative_time(shape, method, data) for shape in METHOD_SHAPES]
        rows.append([name, *cells])
    headers = ["rows × candidates", *(format_shape(*shape) for shape in METHOD_SHAPES)]
    print_table("Every method, in yardsticks", headers, rows)
