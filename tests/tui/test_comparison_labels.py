"""The labels of two compared methods name only the settings in which they differ."""

import pytest

from stepaway.engine.families import FAMILIES
from stepaway.engine.methods import Method
from stepaway.tui.stepper.comparison_labels import label_differences


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"remove": 0.5}, None),  # Forward selection does not use this setting.
        ({"enter": 0.01}, ("entry at p < 0.05", "entry at p < 0.01")),
        ({"procedure": "bidirectional"}, ("forward", "bidirectional")),
        ({"criterion": "aic"}, ("by p-values", "by AIC")),
        ({"procedure": "lasso"}, ("forward, by p-values", "lasso, by cross-validation")),
        ({"adjust": "sidak"}, ("no correction", "Šidák correction")),
        ({"nuisance": 0}, ("all candidates", "true candidates only")),
        ({"nuisance": 5}, ("all candidates", "true + 5 others")),
        ({"screen": 0.25}, ("screen = none", "screen = 0.25")),
        ({"keep": ["x1"]}, ("keep = none", 'keep = ["x1"]')),
        ({"keep": [f"x{number}" for number in range(1, 30)]}, ("original keep", "changed keep")),
    ],
)
def test_labels_name_the_differences(changes, expected):
    assert label_differences(Method(), Method(**changes), FAMILIES["linear"], False) == expected


@pytest.mark.parametrize(
    ("count", "expected"), [(50, "true + 50 noise"), (0, "true candidates only")]
)
def test_labels_say_noise_if_no_proxy_is_possible(count, expected):
    labels = label_differences(Method(), Method(nuisance=count), FAMILIES["linear"], True)
    assert labels == ("all candidates", expected)
