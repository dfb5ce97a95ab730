"""Tests of term hierarchy, where a term needs its parents, and of families with no intercept."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from problems import STEPWISE_METHODS, make_dataset_from_blocks, run_trace

from stepaway.engine.families.linear import LinearFamily
from stepaway.engine.trace.manual import ManualSelection
from stepaway.reports.tables.trace import build_model_table


def make_interaction_dataset(is_logistic=False):
    """Return a dataset with the parents of t3 declared, and the same dataset without them.

    t3 is the product of t0 and t1 and has a strong effect. t1 has no main effect.
    """
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, 300))
    y = a + a * b + noise
    dataset = make_dataset_from_blocks([a, b, c, a * b], y > 0 if is_logistic else y, is_logistic)
    terms = [*dataset.terms[:3], replace(dataset.terms[3], parent_names=("t0", "t1"))]
    return replace(dataset, terms=terms), dataset


@pytest.mark.parametrize("is_logistic", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"criterion": "bic"}, {"screen": 0.01, "screen_in": "full"}], ids=str
)
@pytest.mark.parametrize("search", STEPWISE_METHODS, ids=str)
def test_every_model_on_a_path_is_hierarchical(search, options, is_logistic):
    dataset, unconstrained_dataset = make_interaction_dataset(is_logistic)
    assert set(run_trace(unconstrained_dataset, **search, **options).final_state.term_indices) == {
        0,
        3,
    }
    trace = run_trace(dataset, **search, **options)
    for frame in trace.frames:
        assert 3 not in frame.state.term_indices or {0, 1} <= set(frame.state.term_indices)
    assert set(trace.final_state.term_indices) == (
        {0, 1, 3} if trace.method.starts_from_full else {0}
    )


def test_best_subset_selects_the_hierarchical_model_with_minimum_bic():
    dataset, _ = make_interaction_dataset()
    subsets = (subset for size in range(1, 5) for subset in combinations(range(4), size))
    bic_by_subset = {
        subset: sm.OLS(dataset.y, sm.add_constant(dataset.x[list(subset)].T)).fit().bic
        for subset in subsets
        if 3 not in subset or {0, 1} <= set(subset)
    }
    trace = run_trace(dataset, procedure="best-subset", criterion="bic")
    assert tuple(sorted(trace.final_state.term_indices)) == min(
        bic_by_subset, key=bic_by_subset.get
    )


def test_forcing_a_term_forces_its_parents():
    dataset, _ = make_interaction_dataset()
    assert set(run_trace(dataset, keep=["t3"]).final_state.term_indices) == {0, 1, 3}


def test_manual_mode_rejects_moves_that_violate_the_hierarchy():
    dataset, _ = make_interaction_dataset()
    selection = ManualSelection(run_trace(dataset), 0)
    messages = [selection.toggle_term(term) for term in (3, 0, 1, 3, 1)]
    assert messages == ["it needs t0", "", "", "", "t3 needs it"]


def test_family_without_an_intercept_omits_it_from_aic_and_the_model_table():
    class NoInterceptFamily(LinearFamily):
        has_intercept = False

    _, dataset = make_interaction_dataset()
    intercept_trace = run_trace(dataset, criterion="aic")
    trace = run_trace(replace(dataset, family=NoInterceptFamily()), criterion="aic")
    assert trace.compute_criterion(trace.final_state) == pytest.approx(
        intercept_trace.compute_criterion(intercept_trace.final_state) - 2
    )
    assert build_model_table(intercept_trace).rows[0][0] == "intercept"
    assert build_model_table(trace).rows == build_model_table(intercept_trace).rows[1:]
