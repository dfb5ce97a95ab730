"""Tests of the distributions and reproducibility of generated data."""

import numpy as np
import pytest
from problems import make_dataset, make_study
from scipy import special, stats

from stepaway.engine.batch import chunk
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.generate.replicate import ensure_column_drawn


def get_samples(dataset):
    """Return (x, y) of the training sample and of the holdout."""
    return [(dataset.x, dataset.y), dataset.get_holdout()]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, np.eye(4)),
        ({"process": "correlated", "correlation": -0.6}, (-0.6) ** abs(np.c_[:4] - np.r_[:4])),
        ({"process": "correlated", "structure": "exchangeable"}, 0.5 + 0.5 * np.eye(4)),
        (
            {"process": "correlated", "structure": "blocks", "block_size": 3},
            [[1, 0.5, 0.5, 0], [0.5, 1, 0.5, 0], [0.5, 0.5, 1, 0], [0, 0, 0, 1]],
        ),
    ],
)
def test_candidates_have_the_specified_covariance(settings, expected):
    dataset = make_dataset(observations=40_000, candidates=4, true_variables=1, **settings)
    for x, y in get_samples(dataset):
        np.testing.assert_allclose(np.cov(x) / 25, expected, atol=0.03)
        noise = y - dataset.true_coefficients @ x
        assert stats.kstest(noise, stats.norm(0, 20).cdf).pvalue > 1e-4


def test_random_walk_holdout_continues_the_training_walk():
    dataset = make_dataset(process="random-walk", candidates=2000)
    increments = np.diff(np.hstack([dataset.x, dataset.get_holdout()[0]]), prepend=0)
    np.testing.assert_allclose(increments.std(axis=0), 5, rtol=0.08)


def test_holdout_columns_do_not_depend_on_the_draw_order():
    expected_x, _ = make_dataset().get_holdout()
    replicate_data = make_dataset().replicate_data
    for column in (70, 3, 41):
        ensure_column_drawn(replicate_data, replicate_data.holdout, column)
        np.testing.assert_array_equal(replicate_data.holdout.x[column], expected_x[column])


def test_adjacent_substreams_and_replicates_are_uncorrelated():
    settings = {"observations": 4, "candidates": 60, "true_variables": 0}
    first_draws = np.zeros((600, 62))
    for replicate in range(600):
        dataset = make_dataset(replicate, **settings)
        holdout_x, holdout_y = dataset.get_holdout()
        first_draws[replicate] = [dataset.x[0, 0], holdout_y[0], *holdout_x[:, 0]]
    z_scores = np.corrcoef(first_draws.T)[np.triu_indices(62, 1)] * np.sqrt(600)
    assert stats.kstest(z_scores, "norm").pvalue > 1e-4
    lag_correlation = np.corrcoef(first_draws[1:, 2:].ravel(), first_draws[:-1, 2:].ravel())[0, 1]
    assert abs(lag_correlation) < 0.02


def test_true_coefficients_have_random_indices_magnitudes_and_signs():
    effects = np.array(
        [make_dataset(index, candidates=10).true_coefficients for index in range(400)]
    )
    assert ((effects != 0).sum(axis=1) == 5).all()
    assert stats.chisquare((effects != 0).sum(axis=0)).pvalue > 1e-4
    assert stats.kstest(abs(effects[effects != 0]), stats.uniform(1, 1).cdf).pvalue > 1e-4
    assert stats.binomtest((effects > 0).sum(), 2000).pvalue > 1e-4


@pytest.mark.parametrize("process", ["independent", "random-walk"])
@pytest.mark.parametrize("base_rate", [0.02, 0.3, 0.9])
def test_logistic_event_rate_matches_base_rate(base_rate, process):
    settings = {"observations": 20_000, "candidates": 5, "process": process}
    dataset = make_dataset(response="logistic", base_rate=base_rate, **settings)
    assert dataset.y.mean() == pytest.approx(base_rate, abs=0.012)


def test_logistic_effects_are_log_odds():
    dataset = make_dataset(response="logistic", observations=50_000, candidates=5)
    x, y = dataset.get_holdout()
    probabilities = special.expit(dataset.true_coefficients @ x)
    for row_indices in np.array_split(np.argsort(probabilities), 5):
        assert y[row_indices].mean() == pytest.approx(probabilities[row_indices].mean(), abs=0.02)


@pytest.mark.parametrize("process", ["independent", "random-walk", "correlated"])
def test_centering_subtracts_the_mean_of_each_sample(process):
    raw_samples = get_samples(make_dataset(process=process))
    centered_samples = get_samples(make_dataset(process=process, centre=True))
    for (x, y), (centered_x, centered_y) in zip(raw_samples, centered_samples, strict=True):
        np.testing.assert_allclose(centered_x, x - x.mean(axis=1, keepdims=True), atol=1e-10)
        np.testing.assert_allclose(centered_y, y - y.mean(), atol=1e-10)


@pytest.mark.parametrize("combine", ["first", "second"])
def test_combining_columns_preserves_the_signal(combine):
    signals = [
        [dataset.true_coefficients @ x for x, _ in get_samples(dataset)]
        for dataset in (make_dataset(), make_dataset(combine=combine))
    ]
    np.testing.assert_allclose(*signals)


@pytest.mark.usefixtures("compiled")
def test_compiled_draws_are_bit_identical_to_numpy():
    study = make_study(observations=2000, candidates=500)
    simulate_outcomes(study, 3, 1)
    interpreted_dataset = make_dataset(3, observations=2000, candidates=500)
    np.testing.assert_array_equal(
        chunk._get_workspace(study).replicate_data.training.x, interpreted_dataset.x
    )
