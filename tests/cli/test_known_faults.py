"""Regression tests for tables that release 0.4.1 misread, with values from statsmodels or R."""

import pytest

EXPECTED_ESTIMATES = {
    "region-is-a-predictor.csv outcome": {"income": 0.4837},
    "paired-eyes.csv score": {"age": 0.3365, "risk": 0.5513},
    "kept-column-aliased.csv y --keep treated": {"treated": 2.0727},
    "labelled-non-answers.dta wellbeing --missing trust=8 --missing trust=9": {"trust": 2.3979},
    "nominal-one-label-missing.sav cost": {"size": 0.5833},
    "two-codes-one-label.dta score": {"size": 0.5699},
    "event-is-code-0.dta jobless": {"score": 0.1064},
    "labelled-scale-response.sav satisfaction": {"pay": 0.09054, "hours": -0.01705},
    "decimal-column.parquet y": {"dose": 1.8301},
    "north-america.parquet total": {"staff": 0.6465},
    "repeated-subheadings.xlsx Score": {"Before Weight": 0.7404},
    "note-across-cells.xlsx result": {"dose": 0.7404},
    "rows-in-quotes.csv result": {"dose": 0.7404},
    "spaces-and-tabs.txt result": {"dose": 0.7404},
    "portable.por result": {"DOSE": 0.7404},
    "worded-ends.csv satisfaction --numeric satisfaction": {"pay": 0.09054},
    "flags-and-colons.tsv result --numeric dose --missing :": {"dose": 0.7579},
}
EXPECTED_OPTIONS = {
    "eight-arms.csv y": "--categorical arm",
    "censored-times.csv time": "--family linear",
    "three-codes.csv outcome": "--family linear",
    "labelled-non-answers.dta wellbeing": "--missing trust=8",
    "latin1.xpt result": "--encoding",
    "worded-ends.csv satisfaction": "--numeric satisfaction",
}


@pytest.fixture
def run_audit(cli, worked_examples):
    def run_case(case):
        name, response, *options = case.split()
        path = worked_examples.parent / "faults" / name
        return cli(
            "audit", path, "--response", response, *options, "--resamples", 0, "--format", "json"
        )

    return run_case


@pytest.mark.parametrize(("case", "expected"), EXPECTED_ESTIMATES.items(), ids=EXPECTED_ESTIMATES)
def test_audit_estimates_match_reference_values(run_audit, case, expected):
    coefficients = run_audit(case).json["coefficients"]
    assert {name: coefficients[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("case", "option"), EXPECTED_OPTIONS.items(), ids=EXPECTED_OPTIONS)
def test_ambiguous_table_exits_with_2_and_suggests_option(run_audit, case, option):
    result = run_audit(case)
    assert (result.code, option in result.err) == (2, True)
