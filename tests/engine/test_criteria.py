"""Tests of EBIC, adjusted R², fixed size, forced terms and full-model screening against refits."""

from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import make_dataset, make_dataset_from_blocks, make_study, run_trace
from reference import ReferenceStepwise
from scipy import special, stats

from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.methods import Method

DATA_SETTINGS = {"observations": 50, "candidates": 7, "true_variables": 3, "process": "correlated"}


def make_scorer(dataset, criterion, forced_terms, size):
    """Return a function that refits a set of terms and scores it by `criterion`, lowest best."""
    reference = ReferenceStepwise(dataset, None)
    row_count = len(dataset.y)
    unforced_count = len(dataset.terms) - len(forced_terms)

    def score_model(model):
        fit = reference.fit(tuple(sorted(model)))
        if criterion == "adjusted-r2":
            return -fit.rsquared_adj
        if criterion == "size":
            return -fit.llf + 1e6 * abs(len(model) - size)
        subset_count = special.comb(unforced_count, len(model) - len(forced_terms))
        return -2 * fit.llf + len(fit.params) * np.log(row_count) + 2 * np.log(subset_count)

    return score_model


def run_greedy_search(score_model, procedure, all_terms, forced_terms):
    """Return the set of terms at which no single move of `procedure` lowers the score."""
    model = all_terms if procedure == "backward" else forced_terms
    while True:
        neighbors = []
        if procedure != "backward":
            neighbors += [model | {term} for term in all_terms - model]
        if procedure != "forward":
            neighbors += [model - {term} for term in model - forced_terms]
        best_model = min(neighbors, key=score_model, default=model)
        if score_model(best_model) >= score_model(model):
            return model
        model = best_model


def list_subsets(terms):
    return [set(subset) for size in range(len(terms) + 1) for subset in combinations(terms, size)]


@given(
    replicate=st.integers(0, 10_000),
    response=st.sampled_from(["linear", "linear", "logistic"]),
    criterion=st.sampled_from(["ebic", "adjusted-r2", "size"]),
    procedure=st.sampled_from(["forward", "backward", "bidirectional", "best-subset"]),
    forced_terms=st.sets(st.integers(0, 6), max_size=2),
    size=st.integers(2, 6),
)
def test_selected_terms_and_criterion_changes_match_refits(
    replicate, response, criterion, procedure, forced_terms, size
):
    if (criterion, procedure) == ("size", "bidirectional"):
        procedure = "forward"
    if criterion == "adjusted-r2":
        response = "linear"
    row_count = 150 if response == "logistic" else 50
    settings = DATA_SETTINGS | {"response": response, "observations": row_count}
    dataset = make_dataset(replicate, **settings)
    score_model = make_scorer(dataset, criterion, forced_terms, size)
    all_terms = set(range(7))
    if procedure == "best-subset":
        models = [subset | forced_terms for subset in list_subsets(all_terms - forced_terms)]
        expected = min(models, key=score_model)
    else:
        expected = run_greedy_search(score_model, procedure, all_terms, forced_terms)
    keep = [f"x{term + 1}" for term in forced_terms]
    trace = run_trace(dataset, procedure=procedure, criterion=criterion, size=size, keep=keep)
    assert set(trace.final_state.term_indices) == expected
    for previous_frame, frame in pairwise(trace.frames):
        if frame.action in ("enter", "remove") and criterion != "size":
            before = previous_frame.state
            after = frame.state
            expected_change = abs(
                score_model(after.term_indices) - score_model(before.term_indices)
            )
            difference = trace.compute_criterion(after) - trace.compute_criterion(before)
            assert abs(difference) == pytest.approx(expected_change)
            reported_change = trace.compute_criterion_change(after, frame.term_index, frame.test)
            assert abs(reported_change) == pytest.approx(expected_change)


@pytest.mark.parametrize("criterion", ["ebic", "adjusted-r2", "size"])
@pytest.mark.parametrize("seed", range(4))
def test_best_subset_of_multi_column_terms_matches_exhaustive_search(criterion, seed):
    rng = np.random.default_rng(seed)
    blocks = [rng.normal(size=(40, width)) for width in (1, 3, 2, 1, 4)]
    y = blocks[0][:, 0] + blocks[1].sum(axis=1) / 3 + rng.normal(size=40)
    dataset = make_dataset_from_blocks(blocks, y)
    expected = min(list_subsets(range(5)), key=make_scorer(dataset, criterion, (), 3))
    trace = run_trace(dataset, procedure="best-subset", criterion=criterion, size=3)
    assert set(trace.final_state.term_indices) == expected


@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_full_model_screening_keeps_terms_with_p_values_below_the_threshold(response):
    settings = DATA_SETTINGS | {"response": response, "observations": 150}
    differs_from_univariate = False
    for replicate in range(5):
        dataset = make_dataset(replicate, **settings)
        expected_p_values = ReferenceStepwise(dataset, None).fit(tuple(range(7))).pvalues[1:]
        expected_terms = np.flatnonzero(expected_p_values < 0.25).tolist()
        trace = run_trace(dataset, procedure="full", screen=0.25, screen_in="full")
        assert sorted(trace.final_state.term_indices) == expected_terms
        p_values = [trace.frames[0].state.get_term_test(term).p_value for term in range(7)]
        np.testing.assert_allclose(p_values, expected_p_values, rtol=1e-5)
        univariate_trace = run_trace(dataset, procedure="full", screen=0.25)
        differs_from_univariate |= trace.selected_names != univariate_trace.selected_names
    assert differs_from_univariate


@pytest.mark.usefixtures("compiled")
def test_r_squared_of_freedman_second_pass_matches_an_independent_simulation():
    rng = np.random.default_rng(0)
    expected = []
    for _ in range(3000):
        x = rng.normal(size=(100, 50))
        y = rng.normal(size=100)
        x -= x.mean(axis=0)
        y -= y.mean()
        inverse_gram = np.linalg.inv(x.T @ x)
        coefficients = inverse_gram @ x.T @ y
        residual_variance = ((y - x @ coefficients) ** 2).sum() / 49
        t_statistics = coefficients / np.sqrt(inverse_gram.diagonal() * residual_variance)
        x = x[:, abs(t_statistics) > 1.1642]  # This is p < 0.25 on 49 degrees of freedom.
        expected.append(y @ x @ np.linalg.solve(x.T @ x, x.T @ y) / (y @ y))
    method = {"procedure": "full", "screen": 0.25, "screen_in": "full"}
    study = make_study(methods=[method], candidates=50, true_variables=0)
    actual = simulate_outcomes(study, 0, 3000)[:, 0, OUTCOME_FIELDS.index("r_squared")]
    assert stats.ttest_ind(expected, actual).pvalue > 1e-3


@pytest.mark.usefixtures("compiled")
def test_batch_matches_trace_for_criteria_forced_terms_and_full_model_screening():
    methods = [{"criterion": name, "size": 3} for name in ("ebic", "adjusted-r2", "size")]
    methods += [
        {"procedure": name, "keep": ["x2"]} for name in ("backward", "oracle", "marginal", "split")
    ]
    methods += [{"screen": 0.3, "screen_in": "full"}]
    outcomes = simulate_outcomes(make_study(methods=methods, **DATA_SETTINGS), 0, 6)
    for replicate, replicate_outcomes in enumerate(outcomes):
        for method, outcome in zip(methods, replicate_outcomes, strict=True):
            trace = run_trace(make_dataset(replicate, **DATA_SETTINGS), **method)
            expected = outcome[OUTCOME_FIELDS.index("rmse_out")]
            assert trace.final_state.fit_measures["rmse_out"] == pytest.approx(expected)
            assert set(Method(**method).keep) <= set(trace.selected_names)
