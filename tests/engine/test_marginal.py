"""Tests of marginal screening, which selects the candidates most correlated with the response."""

import numpy as np
import pytest
import statsmodels.api as sm
from problems import make_dataset, make_study, run_trace

import stepaway
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS

MARGINAL_METHOD = {"procedure": "marginal", "size": 4}


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(("response", "model_class"), [("linear", sm.OLS), ("logistic", sm.Logit)])
def test_marginal_fits_the_candidates_most_correlated_with_the_response(response, model_class):
    settings = {"candidates": 150, "process": "correlated", "response": response}
    outcomes = simulate_outcomes(make_study(methods=[MARGINAL_METHOD], **settings), 0, 5)[:, 0]
    for replicate, outcome in enumerate(outcomes):
        dataset = make_dataset(replicate, **settings)
        state = run_trace(dataset, **MARGINAL_METHOD).frames[-1].state
        correlations = np.corrcoef(dataset.y, dataset.x)[0, 1:]
        expected_terms = np.sort(np.argsort(-abs(correlations))[:4])
        assert list(state.term_indices) == expected_terms.tolist()
        refit = model_class(dataset.y, sm.add_constant(dataset.x[expected_terms].T)).fit(disp=0)
        np.testing.assert_allclose(state.estimates, refit.params[1:], rtol=1e-6)
        assert outcome[OUTCOME_FIELDS.index("significant")] == sum(refit.pvalues[1:] < 0.05)
        true_count = sum(dataset.true_coefficients[term] != 0 for term in expected_terms)
        assert outcome[OUTCOME_FIELDS.index("true_selected")] == true_count


def test_marginal_selects_all_candidates_when_size_exceeds_their_count():
    state = (
        run_trace(make_dataset(candidates=3, true_variables=1), **MARGINAL_METHOD).frames[-1].state
    )
    assert sorted(state.term_indices) == [0, 1, 2]


def test_marginal_rejects_a_size_too_large_for_the_row_count():
    with pytest.raises(
        stepaway.StepawayError, match=r"size.*5 rows can fit and test 3 terms at most, got 4"
    ):
        stepaway.make_scenario(data={"observations": 5}, method=[MARGINAL_METHOD])
