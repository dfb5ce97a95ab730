"""Helpers to build datasets, studies and traces, and to compare accumulators."""

from fractions import Fraction

import numpy as np

from stepaway.engine.families import get_default_family
from stepaway.engine.fitting.response import Response
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.study import Study
from stepaway.engine.trace.dataset import Dataset, Term, generate_dataset
from stepaway.engine.trace.tracer import trace_selection

STEPWISE_METHODS = [
    {"procedure": "forward"},
    {"procedure": "backward"},
    {"procedure": "bidirectional"},
    {"procedure": "bidirectional", "start": "full"},
]


def make_dataset(replicate=0, **settings):
    """Generate the dataset of `replicate` from the data `settings`, with seed 1."""
    return generate_dataset(1, DataSettings(**settings), replicate)


def make_dataset_from_blocks(blocks, y, logistic=False):
    """Return a dataset with one term per block, which is a vector or a (rows, columns) matrix."""
    blocks = [np.asarray(block, float).reshape(len(y), -1) for block in blocks]
    terms = [
        Term(f"t{i}", tuple(f"t{i}.{j}" for j in range(block.shape[1])))
        for i, block in enumerate(blocks)
    ]
    return Dataset(
        terms,
        np.hstack(blocks).T.copy(),
        Response(np.asarray(y, float)),
        get_default_family(logistic),
    )


def run_trace(dataset, **method):
    """Return the trace of the method with the settings `method` on `dataset`."""
    return trace_selection(dataset, Method(**method))


def list_moves(trace):
    """Return (action, term index) for each move in `trace`."""
    return [(frame.action, frame.term_index) for frame in trace.move_frames]


def make_study(replicates=100, methods=({},), seed=1, baseline=None, **settings):
    """Return a study with one cell, which has the data `settings`."""
    methods = tuple(Method(**method) for method in methods)
    return Study(seed, replicates, (DataSettings(**settings),), methods, baseline)


def snapshot_accumulator(accumulator):
    """Return the full state of `accumulator`, in a form that compares exactly."""
    exact_sums = {}
    for kind in ("means", "ratios", "differences", "ratio_differences"):
        sums = getattr(accumulator, kind)
        for index, name in enumerate(sums.names):
            expansions = sums.expansions[:, index].reshape(-1, sums.expansions.shape[-1])
            exact_sums[kind, name] = [sum(map(Fraction, expansion)) for expansion in expansions]
    value_counts = {
        name: np.argwhere(counts).tolist() + counts[counts > 0].tolist()
        for name, counts in accumulator.value_counts.items()
    }
    extremes = {
        kind: values[:, values[0] > -np.inf].tolist()
        for kind, values in accumulator.extremes.items()
    }
    return accumulator.replicate_count, exact_sums, value_counts, extremes
