"""Narration fits the stepper's box at 80×24, and its first frame introduces the method."""

import re

import pytest
from rich.console import Console
from rich.text import Text
from sentences import SMALL_DATA

import stepaway
from stepaway.reports.narration.narrator import Narrator

_CORRELATED_DATA = {"candidates": 12, "process": "correlated"}
_BAYES_METHOD = {"procedure": "bayes", "prior_sd": 1, "prior_sigma": 5}
_STEPWISE_METHODS = [
    {"procedure": "forward"},
    {"procedure": "backward"},
    {"procedure": "bidirectional"},
    {"procedure": "split"},
    {"procedure": "shortlist"},
    {"criterion": "aic"},
    {"criterion": "cv", "rule": "one-se"},
    {"adjust": "sidak"},
    {"confirm": 0.05},
    {"screen": 0.2},
]
_OTHER_METHODS = [
    {"procedure": "best-subset", "criterion": "bic"},
    {"procedure": "full"},
    {"procedure": "lasso"},
    {"procedure": "lasso", "relax": True},
    {"procedure": "marginal", "size": 3},
    {"procedure": "oracle"},
    {"procedure": "rfe"},
    {"procedure": "ridge"},
    {"procedure": "trees"},
]
_CASES = [
    (response, method)
    for response in ("linear", "logistic")
    for method in _STEPWISE_METHODS + _OTHER_METHODS
]


def count_wrapped_lines(text):
    """Return the number of lines that `text` takes in the box, which is 78 cells wide."""
    return len(Text(text).wrap(Console(), 78))


def trace_first_replicate(data, method):
    return stepaway.trace(stepaway.make_scenario(data=data, method=[method]), 0).trace


@pytest.mark.parametrize(("response", "method"), [*_CASES, ("linear", _BAYES_METHOD)], ids=str)
def test_every_frame_fits_in_whole_sentences_and_keeps_its_definitions(response, method):
    trace = trace_first_replicate(_CORRELATED_DATA | {"response": response}, method)
    narrator = Narrator.from_trace(trace)
    texts = [narrator.narrate_frame(index) for index in range(len(trace.frames))]
    for text in texts:
        assert count_wrapped_lines(text) <= 3, text
        assert text.endswith(".")
        assert not re.search(r"fresh|luck|guessing|fitted data", text)
    introduction = texts[0]
    is_logistic = response == "logistic"
    assert ("stepwise regression has" in introduction) == (method in _STEPWISE_METHODS)
    assert ("RMSE is the typical size of a prediction error." in introduction) != is_logistic
    assert ("Log loss measures error in predicted probabilities." in introduction) == is_logistic
    residual_definition = "correlation with the residual (what is not yet explained)"
    assert (residual_definition in introduction) == (method.get("procedure") == "lasso")
    assert ("P(sign) is the posterior probability" in introduction) == (method == _BAYES_METHOD)
    assert bool(re.search("AUC, (which only scores|the chance that)", texts[-1])) == is_logistic
    is_worse = trace.is_worse_than_null_model(trace.final_state)
    assert ("worse than the null model" in texts[-1]) == is_worse
    assert ("Log loss also punishes overconfidence" in texts[-1]) == (is_worse and is_logistic)


@pytest.mark.parametrize(("name_length", "is_abridged"), [(2, False), (90, True)])
def test_narration_loses_whole_sentences_only_if_it_does_not_fit(name_length, is_abridged):
    trace = trace_first_replicate(SMALL_DATA, {"enter": 0.5})
    narrator = Narrator(trace, [letter * name_length for letter in "abcdef"])
    text = narrator.narrate_frame(1)
    full_text = narrator.narrate_frame_in_full(1)
    assert count_wrapped_lines(text) <= 3
    assert text.endswith(".")
    assert full_text.startswith(text)
    assert "on the holdout" in full_text
    assert ("on the holdout" not in text) == is_abridged
