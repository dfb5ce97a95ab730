"""Metrics of selection: the true and nuisance variables in the final model."""

import numpy as np

from stepaway.engine.metric import Metric, make_mean_metric, make_proportion_metric

COMPONENTS = [
    make_mean_metric("selected", "selected", "variables in the final model"),
    make_mean_metric("true_selected", "true found", "true variables in the final model"),
    Metric(
        "nuisance_selected",
        "nuisance kept",
        "nuisance variables in the final model",
        lambda outcomes: outcomes.selected - outcomes.true_selected,
    ),
    Metric(
        "nuisance_share",
        "nuisance share",
        "share of all selected variables that are nuisance, pooled over replicates",
        lambda outcomes: outcomes.selected - outcomes.true_selected,
        denominator=lambda outcomes: outcomes.selected,
        is_proportion=True,
    ),
    Metric(
        "true_missed",
        "true missed",
        "true variables left out of the final model",
        lambda outcomes: outcomes.true_variables - outcomes.true_selected,
    ),
    make_proportion_metric(
        "all_true",
        "all true found",
        "share with every true variable",
        lambda outcomes: outcomes.true_selected == outcomes.true_variables,
        "selected",
    ),
    make_proportion_metric(
        "exact_model",
        "exact model",
        "share with the true variables and no others",
        lambda outcomes: (
            (outcomes.true_selected == outcomes.true_variables)
            & (outcomes.selected == outcomes.true_variables)
        ),
        "selected",
    ),
    make_proportion_metric(
        "empty",
        "empty",
        "share that selected nothing",
        lambda outcomes: outcomes.selected == 0,
        "selected",
    ),
    # Unlike `nuisance_share`, this gives every replicate the same weight.
    Metric(
        "fdr",
        "false discoveries",
        "mean share of nuisance in the final model; 0 for an empty one",
        lambda outcomes: (
            (outcomes.selected - outcomes.true_selected) / np.maximum(outcomes.selected, 1)
        ),
        is_proportion=True,
    ),
]
