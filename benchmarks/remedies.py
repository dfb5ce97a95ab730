"""Time the cross-validated methods on one core with five folds, and compare them with peers."""

from functools import partial

from peers import time_r_peer, time_rfecv
from timing import (
    build_scenario,
    format_duration,
    format_ratio,
    format_shape,
    print_table,
    time_call,
)

from stepaway.engine.batch.chunk import simulate_outcomes

SHAPES = [
    (30, 10),
    (100, 100),
    (60, 400),
    (100, 1000),
    (30, 10_000),
    (500, 100),
    (1000, 1000),
    (10_000, 10),
    (10_000, 300),
]
MAX_RFECV_COST = 10**8  # Above this value of rows × candidates², RFECV takes minutes.


def time_replicate(scenario):
    """Return the mean seconds per replicate of `scenario` over about 0.3 s, after a warm-up."""
    study = scenario.study
    simulate_outcomes(study, 0, 1)
    replicate_count = max(int(0.3 / time_call(lambda: simulate_outcomes(study, 0, 1))), 2)
    return time_call(lambda: simulate_outcomes(study, 0, replicate_count)) / replicate_count


def compare_with_peer(procedure, family, time_peer):
    """Yield, for each shape, the time of `procedure` and its speed-up over `time_peer`, as text."""
    for row_count, candidate_count in SHAPES:
        if procedure == "rfe" and row_count * candidate_count**2 > MAX_RFECV_COST:
            yield "–"
            continue
        method = {"procedure": procedure}
        seconds = time_replicate(
            build_scenario(row_count, candidate_count, method, response=family)
        )
        peer_seconds = time_peer(row_count, candidate_count)
        yield f"{format_duration(seconds)}, {format_ratio(peer_seconds, seconds)}"


def benchmark_remedies():
    """Print the times of lasso, ridge and RFE, and the cost of cross-validating forward search."""
    rows = []
    for family in ("linear", "logistic"):
        for procedure in ("lasso", "ridge"):
            time_glmnet = partial(time_r_peer, f"glmnet-{procedure}-{family}")
            cells = compare_with_peer(procedure, family, time_glmnet)
            rows.append([f"{family} {procedure}; cv.glmnet", *cells])
        cells = compare_with_peer("rfe", family, partial(time_rfecv, family))
        rows.append([f"{family} rfe; RFECV", *cells])
    cv_ratios = [
        format_ratio(
            time_replicate(build_scenario(*shape, {"criterion": "cv"})),
            time_replicate(build_scenario(*shape)),
        )
        for shape in SHAPES
    ]
    rows.append(["forward by cv, over plain forward", *cv_ratios])
    headers = ["method; peer", *(format_shape(*shape) for shape in SHAPES)]
    print_table("Our time, and the speed-up", headers, rows)
