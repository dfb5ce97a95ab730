"""The score of a round in blind mode, and the sentences that describe it."""

import pytest

import stepaway
from stepaway.tui.stepper.blind_score import BlindScore

SETTINGS = {
    "data.process": "correlated",
    "data.structure": "blocks",
    "data.correlation": 0.8,
}


@pytest.fixture(scope="module")
def dataset():
    return stepaway.trace(stepaway.load_scenario("smith-2018", SETTINGS)).trace.dataset


def score_marks(dataset, model_counts, marked_counts):
    """Return the score for these counts of true, proxy and noise terms."""

    def select_terms(counts):
        selected = set()
        for role, count in zip(("true", "proxy", "noise"), counts, strict=True):
            terms = [index for index, term in enumerate(dataset.terms) if term.role == role]
            selected.update(terms[:count])
        assert len(selected) == sum(counts)
        return selected

    return BlindScore.from_marks(dataset, select_terms(model_counts), select_terms(marked_counts))


@pytest.mark.parametrize(
    ("marked_counts", "expected"),
    [((0, 0, 0), 0), ((4, 2, 3), 0), ((4, 0, 0), 100), ((3, 1, 0), 55), ((1, 2, 2), 0)],
)
def test_points_are_the_true_rate_less_the_false_rate_and_at_least_0(
    dataset, marked_counts, expected
):
    assert score_marks(dataset, (4, 2, 3), marked_counts).points == expected


@pytest.mark.parametrize(
    ("marked_counts", "expected"),
    [
        ((3, 1, 0), "1 of 5 nuisance variables (1 proxy)."),
        ((3, 0, 1), "1 of 5 nuisance variables (1 noise)."),
        ((3, 2, 1), "3 of 5 nuisance variables (2 proxies, 1 noise)."),
        ((3, 0, 0), "0 of 5 nuisance variables."),
    ],
)
def test_marked_proxies_are_distinguished_from_noise(dataset, marked_counts, expected):
    text = score_marks(dataset, (4, 2, 3), marked_counts).describe_round()
    assert text.endswith(
        f"You marked 3 of 4 true variables and {expected} The search missed 1 true variable."
    )


@pytest.mark.parametrize(("counts", "quantifier"), [((5, 0, 0), "every"), ((0, 1, 2), "no")])
def test_model_with_only_true_or_only_nuisance_terms_has_no_score(dataset, counts, quantifier):
    score = score_marks(dataset, counts, counts)
    assert score.points is None
    assert f"no score, because {quantifier} variable in the model is true" in score.describe_round()
    assert ("missed" in score.describe_round()) == (quantifier == "no")
