"""An entering term is narrated as a proxy according to its population partial correlation."""

import numpy as np
import pytest

import stepaway
from stepaway.reports.narration.narrator import Narrator


def compute_partial_correlation(covariance, effects, column_index, model):
    """Return the correlation of `column_index` with the signal, given the columns of `model`."""
    explained_covariance = covariance[:, model] @ np.linalg.solve(
        covariance[np.ix_(model, model)], covariance[model]
    )
    partial_covariance = covariance - explained_covariance
    signal_variance = effects @ partial_covariance @ effects
    if signal_variance < 1e-9:
        return 0.0
    column_variance = partial_covariance[column_index, column_index]
    return partial_covariance[column_index] @ effects / np.sqrt(column_variance * signal_variance)


def test_variable_whose_marginal_correlations_cancel_is_a_proxy_given_the_model():
    selection = stepaway.trace("add-and-drop")
    (entry,) = (
        step for step in selection.steps if (step["variable"], step["action"]) == ("x6", "enter")
    )
    assert entry["proxy_for"] == "x7"


@pytest.mark.parametrize("correlation", [0.5, 0.8])
def test_entry_is_narrated_as_a_proxy_exactly_when_it_correlates_with_the_omitted_signal(
    correlation,
):
    scenario = stepaway.load_scenario("add-and-drop", {"data.correlation": correlation})
    covariance = correlation ** abs(np.subtract.outer(np.arange(30), np.arange(30)))
    covered_cases = set()
    for replicate_index in range(60):
        trace = stepaway.trace(scenario, replicate_index).trace
        narrator = Narrator.from_trace(trace)
        effects = trace.dataset.true_coefficients
        for frame in trace.move_frames:
            if frame.action != "enter" or effects[frame.term_index]:
                continue
            model = [term for term in frame.state.term_indices if term != frame.term_index]
            partial_correlation = compute_partial_correlation(
                covariance, effects, frame.term_index, model
            )
            is_proxy = abs(partial_correlation) >= 0.1
            sentence = narrator.describe_entered_term(frame.term_index, frame.state)
            assert ("which is still outside" in sentence) == is_proxy
            if is_proxy:
                proxied_index = trace.dataset.find_proxied_term(
                    frame.term_index, frame.state.term_indices
                )
                assert effects[proxied_index]
                assert proxied_index not in model
            covered_cases.add(is_proxy)
    assert covered_cases == {True, False}
