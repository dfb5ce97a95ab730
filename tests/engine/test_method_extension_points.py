"""Tests of a method's random stream, inner method and custom intervals, in traces and batches."""

from dataclasses import replace

import numpy as np
import pytest
from problems import make_dataset, make_study, run_trace
from subsampling_method import register_random_half

from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.fitting.response import slice_response
from stepaway.engine.methods import Method
from stepaway.engine.sampling.streams import METHOD_SUBSTREAM
from stepaway.engine.trace.tracer import trace_selection

DATA_SETTINGS = {"candidates": 10, "sigma_y": 5}


@pytest.fixture
def method(monkeypatch):
    return register_random_half(monkeypatch)


def draw_first_uniform(random_key):
    """Return the first uniform draw of the method substream, which follows 18 warm-up draws."""
    bit_generator = np.random.SFC64(0)
    state_words = np.array([*random_key, (METHOD_SUBSTREAM << 40) + 1], np.uint64)
    bit_generator.state = bit_generator.state | {"state": {"state": state_words}}
    return np.random.Generator(bit_generator).random(19)[-1]


def test_inner_method_runs_on_rows_drawn_from_the_method_substream(method):
    start_indices = set()
    for replicate in range(4):
        dataset = make_dataset(replicate, **DATA_SETTINGS)
        start_index = int(draw_first_uniform(dataset.random_key) * 50)
        start_indices.add(start_index)
        row_slice = slice(start_index, start_index + 50)
        half_dataset = replace(
            dataset, x=dataset.x[:, row_slice], response=slice_response(dataset.response, row_slice)
        )
        expected = run_trace(half_dataset, criterion="bic").coefficients
        assert trace_selection(dataset, method).coefficients == pytest.approx(expected)
    assert len(start_indices) > 1


def test_trace_and_batch_use_the_custom_intervals(method):
    study = replace(make_study(**DATA_SETTINGS), methods=(method,))
    outcomes = simulate_outcomes(study, 0, 4, is_compiled=False)[:, 0]
    for replicate, outcome in enumerate(outcomes):
        dataset = make_dataset(replicate, **DATA_SETTINGS)
        trace = trace_selection(dataset, method)
        is_covered = dataset.true_coefficients[trace.final_state.column_indices] >= 0
        assert set(trace.p_values.values()) == {0.5}
        noncoverage_mask = trace.compute_noncoverage_mask(trace.final_state)
        assert (~noncoverage_mask).tolist() == is_covered.tolist()
        assert outcome[OUTCOME_FIELDS.index("covered")] == is_covered.sum()
        assert outcome[OUTCOME_FIELDS.index("significant")] == 0


def test_method_draws_are_independent_of_other_methods_and_of_the_data(method):
    def run_methods(*methods):
        return simulate_outcomes(
            replace(make_study(**DATA_SETTINGS), methods=methods), 0, 4, is_compiled=False
        )

    combined = run_methods(method.model_copy(update={"name": "duplicate"}), Method(), method)
    np.testing.assert_array_equal(combined[:, 2], run_methods(method)[:, 0])
    np.testing.assert_array_equal(combined[:, 1], run_methods(Method())[:, 0])
