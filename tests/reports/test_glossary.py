"""A report defines the accuracy measures that it shows, and no others."""

import re

import numpy as np
import pytest
import tables

import stepaway


def list_defined_measures(report_text):
    pattern = r"(RMSE|MAE|AUC) \([\w ]+\) is the|(Log loss|Brier score) is the"
    return ["".join(groups) for groups in re.findall(pattern, " ".join(report_text.split()))]


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize(
    ("response", "metrics", "expected"),
    [
        ("linear", None, ["RMSE"]),
        ("logistic", None, ["Log loss", "AUC"]),
        ("linear", ["mae_out"], ["RMSE", "MAE"]),
        ("logistic", ["brier_out"], ["Log loss", "Brier score"]),
        (["linear", "logistic"], None, ["RMSE", "Log loss", "AUC"]),
    ],
)
def test_batch_report_defines_the_measures_that_it_shows(response, metrics, expected):
    scenario = stepaway.make_scenario(
        replicates=5,
        data={"response": response, "candidates": 4, "true_variables": 1},
        table=[{"metrics": metrics}] if metrics else [],
    )
    assert list_defined_measures(stepaway.run(scenario, workers=1).render()) == expected


@pytest.mark.parametrize(("is_binary", "expected"), [(False, ["RMSE"]), (True, ["Log loss"])])
def test_audit_report_defines_the_error_measure_of_its_family(is_binary, expected):
    rng = np.random.default_rng(0)
    table = tables.make_independent_table(rng, 80, 3, effect=1)
    if is_binary:
        table = tables.binarize_response(rng, table)
    assert list_defined_measures(stepaway.audit(table, "y", resamples=0).render()) == expected
