"""Tests of the logistic likelihood-ratio and Wald bounds against refits, in borderline cases."""

import itertools

import numpy as np
import pytest
from problems import make_dataset, make_dataset_from_blocks, make_study, run_trace
from scipy.special import expit

from stepaway.engine.audit.resampler import ResamplingWorkspace
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.families.glm import likelihood_ratio, wald_bounds
from stepaway.engine.methods import Method
from stepaway.engine.search.path import get_move
from stepaway.engine.search.ranking import score_entries, score_removals
from stepaway.engine.trace.tracer import Tracer

PROCESSES = [
    {},
    {"base_rate": 0.15},
    {"process": "random-walk"},
    {"process": "correlated", "correlation": 0.99},
    {"process": "correlated", "correlation": 0.8, "structure": "exchangeable"},
]


def fit_reference(dataset, terms):
    """Return the minimum deviance and the Wald statistics, or (0, None) under separation.

    This uses Newton's method with step halving, because statsmodels fails near separation.
    """
    y = dataset.y
    x = np.column_stack([np.ones(len(y)), dataset.x[list(terms)].T])
    x /= np.linalg.norm(x, axis=0)
    coefficients = np.zeros(len(terms) + 1)

    def compute_deviance(trial_coefficients):
        return 2 * np.logaddexp(0, (1 - 2 * y) * (x @ trial_coefficients)).sum()

    for _ in range(500):
        if ((2 * y - 1) * (x @ coefficients) > 0).all():
            return 0.0, None
        probabilities = expit(x @ coefficients)
        covariance = np.linalg.inv(x.T * (probabilities * (1 - probabilities)) @ x)
        step = covariance @ x.T @ (y - probabilities)
        if np.abs(x @ step).max() < 1e-9:
            break
        while compute_deviance(coefficients + step) > compute_deviance(coefficients) + 1e-10:
            step /= 2
        coefficients += step
    return compute_deviance(coefficients), (coefficients**2 / covariance.diagonal())[1:]


def compute_likelihood_ratios(dataset, terms):
    """Return the likelihood-ratio statistic for adding each term to `terms`, or removing it."""
    neighbors = (sorted(set(terms) ^ {term}) for term in range(len(dataset.x)))
    neighbor_deviances = np.array([fit_reference(dataset, model)[0] for model in neighbors])
    return np.abs(neighbor_deviances - fit_reference(dataset, terms)[0])


@pytest.mark.parametrize("process", PROCESSES, ids=str)
@pytest.mark.parametrize(
    ("row_count", "candidate_count", "replicate_count"), [(30, 10, 20), (70, 50, 2)]
)
def test_every_aic_move_matches_refits_until_separation(
    row_count, candidate_count, replicate_count, process
):
    settings = {"response": "logistic", "observations": row_count, "candidates": candidate_count}
    method = Method(procedure="bidirectional", criterion="aic")
    for replicate in range(replicate_count):
        dataset = make_dataset(replicate, **settings, **process)
        frames = Tracer(dataset, method).complete_trace().frames[:-1]
        for previous_frame, frame in itertools.pairwise(frames):
            terms = previous_frame.state.term_indices
            expected = compute_likelihood_ratios(dataset, terms)
            gains = (expected - 2) * np.where(np.isin(range(candidate_count), terms), -1, 1)
            assert frame.term_index == (gains > gains.max() - 1e-8).argmax()
            assert frame.test.statistic == pytest.approx(expected[frame.term_index], abs=1e-6)


@pytest.mark.parametrize("process", PROCESSES, ids=str)
def test_every_likelihood_ratio_lies_within_its_bounds(process):
    settings = {"response": "logistic", "observations": 60, "candidates": 30} | process
    for replicate, size in itertools.product(range(5), (2, 5, 8)):
        dataset = make_dataset(replicate, **settings)
        method = Method(criterion="size", size=size)
        workspace = ResamplingWorkspace(dataset, method, is_compiled=False)
        workspace.run_selection()
        fit = workspace.selector.fit
        search = workspace.selector.search
        score_entries(fit, search, True, False)
        score_removals(fit, search, True, fit.model.included_mask, np.inf)
        expected = compute_likelihood_ratios(dataset, np.flatnonzero(workspace.selected_mask))
        assert (fit.lr_bounds.lower_bound < expected + 1e-6).all()
        assert (fit.lr_bounds.upper_bound > expected - 1e-6).all()


def record_results(monkeypatch, module, function_name):
    """Patch a function of `module`, and return the list to which its results are appended."""
    original_function = getattr(module, function_name)
    results = []

    def record_call(*arguments):
        results.append(original_function(*arguments))
        return results[-1]

    monkeypatch.setattr(module, function_name, record_call)
    return results


def test_bounds_avoid_most_trial_fits_near_separation(monkeypatch):
    trial_fits = record_results(monkeypatch, likelihood_ratio, "run_trial_fit")
    dataset = make_dataset(response="logistic", candidates=300)
    assert Tracer(dataset, Method(criterion="aic")).complete_trace().stop_reason == "separation"
    assert len(trial_fits) < 300


def make_near_tie_dataset(seed, perturbation_sd):
    """Return a dataset whose columns form pairs with nearly equal test statistics.

    Swapping the two halves of the rows swaps the columns of each pair and leaves y unchanged.
    """
    rng = np.random.default_rng(seed)
    first_block, second_block = rng.standard_normal((2, 25, 150))
    x = np.block([[first_block, second_block], [second_block, first_block]])
    y = np.tile(first_block[0] + second_block[0] + rng.logistic(size=150) > 0, 2)
    return make_dataset_from_blocks(x + perturbation_sd * rng.standard_normal(x.shape), y, True)


def verify_backward_search(dataset, monkeypatch, **method_settings):
    """Assert that an untraced search matches refits; return how many moves the bounds decided."""
    method = Method(procedure="backward", **method_settings)
    bound_results = record_results(monkeypatch, wald_bounds, "_find_min_wald_term")
    forced_dataset = dataset.force_terms(method.keep)
    workspace = ResamplingWorkspace(forced_dataset, method, is_compiled=False)
    terms = list(range(len(dataset.x)))
    if not workspace.run_selection():
        assert fit_reference(dataset, terms)[0] == 0
        return 0
    trace = run_trace(dataset, procedure="backward", **method_settings)
    forced_terms = np.flatnonzero(forced_dataset.forced_mask)
    for move_index, frame in enumerate(trace.move_frames):
        move = get_move(workspace.selector.search.path, move_index)
        _, wald_statistics = fit_reference(dataset, terms)
        wald_statistics[np.isin(terms, forced_terms)] = np.inf
        min_statistic = wald_statistics.min()
        expected_term = terms.pop((wald_statistics <= min_statistic * (1 + 1e-9)).argmax())
        assert move.term == frame.term_index == expected_term
        assert move.statistic > min_statistic * (1 - 1e-6) - 1e-9
    assert np.flatnonzero(workspace.selected_mask).tolist() == terms
    assert workspace.compute_deviance() == pytest.approx(fit_reference(dataset, terms)[0], abs=1e-8)
    return sum(term >= 0 for term, _ in bound_results)


@pytest.mark.parametrize("method", [{}, {"remove": 0.6, "keep": ["x7", "x8"]}], ids=str)
@pytest.mark.parametrize("process", PROCESSES, ids=str)
def test_removals_decided_by_wald_bounds_match_refits(process, method, monkeypatch):
    decided_count = 0
    for replicate, row_count in enumerate([200, 250, 300, 600]):
        settings = {"response": "logistic", "observations": row_count, "candidates": 60} | process
        dataset = make_dataset(replicate, **settings)
        with monkeypatch.context() as patch:
            decided_count += verify_backward_search(dataset, patch, **method)
    # With random walks, the IRLS weights are too close to 0 for the bounds to decide a move.
    assert decided_count > 0 or "random-walk" in process.values()


@pytest.mark.parametrize("perturbation_sd", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("seed", range(4))
def test_nearly_tied_removals_match_refits(seed, perturbation_sd, monkeypatch):
    assert verify_backward_search(make_near_tie_dataset(seed, perturbation_sd), monkeypatch) > 0


@pytest.mark.parametrize("seed", range(4))
def test_wald_bounds_hold_with_a_loose_fit_tolerance(seed, monkeypatch):
    monkeypatch.setattr(wald_bounds, "_APPROXIMATE_FIT_TOLERANCE", 3e-3)
    assert verify_backward_search(make_near_tie_dataset(seed, 0.1), monkeypatch) > 0


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("process", PROCESSES, ids=str)
@pytest.mark.parametrize(
    ("row_count", "method"),
    [(300, {"procedure": "backward"}), (80, {"procedure": "bidirectional", "criterion": "aic"})],
    ids=str,
)
def test_batch_holdout_log_loss_matches_the_trace(row_count, method, process):
    settings = {"response": "logistic", "observations": row_count, "candidates": 70} | process
    outcomes = simulate_outcomes(make_study(methods=[method], **settings), 0, 5)[:, 0]
    for replicate, log_loss in enumerate(outcomes[:, OUTCOME_FIELDS.index("log_loss_out")]):
        trace = run_trace(make_dataset(replicate, **settings), **method)
        expected = trace.final_state.fit_measures["log_loss_out"]
        assert log_loss == pytest.approx(expected, nan_ok=True)
