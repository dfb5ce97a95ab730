"""Tests of audit verdicts on simulated tables. `make bench` runs larger samples of each kind."""

import json

import numpy as np
import pandas as pd
import pytest
import tables
from calibration import (
    compute_mean_model_sizes,
    count_dependent_tables,
    count_significant_tables,
    load_simulated_tables,
)
from scipy import stats
from tables import EFFECT_TABLES, NULL_TABLES, get_exclusion_reasons

import stepaway
from stepaway.api.auditing import load_table
from stepaway.datasets.options import TableOptions

pytestmark = pytest.mark.usefixtures("compiled")


def run_audit(table, **options):
    return stepaway.audit(table, "y", **{"resamples": 99} | options)


def get_audit_summary(table, **options):
    return " ".join(run_audit(table, **options).summary)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", NULL_TABLES)
def test_false_positive_rate_on_null_tables_is_consistent_with_alpha(kind):
    significant_count = count_significant_tables(load_simulated_tables(NULL_TABLES[kind], 24), 19)
    assert stats.binom.sf(significant_count - 1, 24, 0.05) > 1e-3


@pytest.mark.parametrize("kind", EFFECT_TABLES)
def test_strong_effect_is_significant(kind):
    assert count_significant_tables(load_simulated_tables(EFFECT_TABLES[kind], 5), 59) == 5


@pytest.mark.parametrize("sort_key", [None, "y", "x0", ["job", "age"], ["rating", "y"]], ids=str)
def test_sorted_independent_rows_are_rarely_classified_as_dependent(sort_key):
    def make_table(random):
        table = tables.make_survey_table(random).assign(y=lambda frame: frame.y + frame.x0)
        return table.sort_values(sort_key) if sort_key else table

    assert count_dependent_tables(load_simulated_tables(make_table, 40)) <= 2


@pytest.mark.parametrize("shape", [(200, 20), (100, 100)])
def test_mean_model_size_on_subsamples_matches_full_null_tables(shape):
    full_model_size, subsample_model_size = compute_mean_model_sizes(
        load_simulated_tables(lambda random: tables.make_independent_table(random, *shape), 60), 3
    )
    assert subsample_model_size == pytest.approx(full_model_size, rel=1 / 3)


def test_summary_states_significance_and_null_distribution(random):
    effect_table = tables.make_independent_table(random, effect=1)
    random_walk_table = tables.make_random_walk_table(random)
    assert "is better than what this search finds by chance in permuted data" in get_audit_summary(
        effect_table
    )
    assert "In at least 90% of subsamples, x0" in get_audit_summary(effect_table)
    assert "is within what this search finds by chance in unrelated series" in get_audit_summary(
        tables.add_date_column(random_walk_table)
    )
    assert "at least 90%" not in get_audit_summary(random_walk_table)
    assert "is better than what" in get_audit_summary(random_walk_table, time="none", group="none")


def test_time_series_cross_validation_does_not_underestimate_forecast_rmse():
    cross_validated_rmses = []
    holdout_rmses = []
    training_rmses = []
    for seed in range(30):
        table = tables.make_random_walk_table(np.random.default_rng(seed), 140)
        audit = run_audit(table[:120], resamples=1, time="rows")
        cross_validated_rmses.append(audit.checks.error.cross_validated)
        residuals = table.y - audit.selection.predict(table)
        training_rmses.append(np.sqrt((residuals[:120] ** 2).mean()))
        holdout_rmses.append(np.sqrt((residuals[120:] ** 2).mean()))
    assert "On later rows" in " ".join(audit.summary)
    assert np.mean(cross_validated_rmses) > np.mean(holdout_rmses) > 2.5 * np.mean(training_rmses)


def test_folds_and_subsamples_preserve_groups_and_time_order(random):
    table = tables.shuffle_rows(random, tables.make_clustered_table(random))
    group_structure = load_table(table, TableOptions("y")).structure
    for row_indices in (
        *group_structure.draw_fold(random, 3),
        group_structure.draw_subsample(random, 0.7),
    ):
        assert set(table.clinic.iloc[row_indices].value_counts()) == {10}
    table = tables.shuffle_rows(
        random, tables.add_date_column(tables.make_random_walk_table(random))
    )
    time_structure = load_table(table, TableOptions("y")).structure
    training_indices, holdout_indices = time_structure.draw_fold(random, 3)
    assert table.date.iloc[training_indices].max() < table.date.iloc[holdout_indices].min()
    assert set(np.diff(table.index[time_structure.draw_subsample(random, 0.7)])) == {1}


def test_decoys_for_random_walks_are_autocorrelated(random):
    decoys = run_audit(
        tables.add_date_column(tables.make_random_walk_table(random, column_count=3))
    ).checks.decoys
    # With independent decoys, at least one would be selected in 14% of the resamples.
    assert decoys.any_in.value > 0.6


def test_repeated_identifier_defines_groups_and_is_excluded_unless_requested(random):
    table = tables.make_clustered_table(random)
    audit = run_audit(table)
    assert get_exclusion_reasons(audit.result.table) == {
        "clinic": "identifier-like, 12 labels in 120 rows"
    }
    assert "Set aside: clinic (identifier-like)." in audit.summary
    assert "On new groups" in " ".join(audit.summary)
    assert audit.checks.alternative is None
    assert run_audit(table, categorical="clinic").selection.selected[0] == "clinic"
    assert run_audit(table, drop="clinic").result.table.structure.column_name == "clinic"


def test_identifier_without_intraclass_correlation_defines_no_groups(random):
    table = tables.make_independent_table(random, 120, 5).assign(id=np.arange(120) // 3)
    assert load_table(table, TableOptions("y")).structure.kind == "independent"


def test_suspected_group_column_remains_candidate(random):
    table = tables.make_clustered_table(random).rename(columns={"clinic": "area"})
    table["area"] = [f"the {'abcdefghijkl'[label - 101]}" for label in table.area]
    audit = run_audit(tables.shuffle_rows(random, table))
    report = json.loads(audit.render("json"))
    assert (audit.selection.selected[0], report["data"]["set_aside"]) == ("area", {})
    assert report["data"]["structure"]["kind"] == "independent"
    assert report["checks"]["alternative"]["structure"]["column"] == "area"


def test_numeric_measurement_is_not_excluded_as_group_column(random):
    table = tables.make_clustered_table(random, 30, 6)
    beds = table.groupby("clinic").y.transform("mean").mul(100).round()
    loaded_table = load_table(
        tables.drop_cluster_labels(table).assign(beds=beds), TableOptions("y")
    )
    assert (loaded_table.suspected_structure.kind, loaded_table.exclusions) == ("groups", {})
    tied_table = tables.make_independent_table(random, 32, 4).assign(
        hp=lambda frame: (8 * frame.y).round()
    )
    assert load_table(tied_table, TableOptions("y")).suspected_structure is None


def test_time_structure_is_suspected_despite_year_and_quarter_columns(random):
    table = tables.make_random_walk_table(random).assign(
        year=np.arange(120) // 4, quarter=np.arange(120) % 4
    )
    assert load_table(table, TableOptions("y")).suspected_structure.kind == "time"


def test_suspected_structure_reports_same_results_as_explicit_options(random):
    table = tables.make_random_walk_table(random)
    audit = run_audit(table)
    checks = json.loads(audit.render("json"))["checks"]
    independent_checks = run_audit(table, time="none", group="none").checks
    ordered_checks = run_audit(table, time="rows").checks
    assert audit.result.table.structure.kind == "independent"
    assert checks["shuffles"]["independent_p_value"] == independent_checks.shuffles.p_value <= 0.05
    assert checks["shuffles"]["p_value"] == ordered_checks.shuffles.p_value > 0.05
    assert checks["error"]["cross_validated"] == independent_checks.error.cross_validated
    assert checks["alternative"]["error"]["cross_validated"] == ordered_checks.error.cross_validated
    summary = " ".join(audit.summary)
    assert "The verdict depends on the assumption" in summary
    assert "give --time rows; or, for independent rows, --time none --group none" in summary
    assert "better than what" not in summary
    assert (independent_checks.alternative, ordered_checks.alternative) == (None, None)


def test_summary_states_when_verdict_holds_under_both_structures(random):
    summary = get_audit_summary(tables.make_random_walk_table(random, effect=10))
    assert (
        "better than what this search finds by chance, whether the rows are independent" in summary
    )
    assert "depends" not in summary


def test_too_few_suspected_groups_give_only_independent_p_value(random):
    table = tables.shuffle_rows(
        random, tables.make_clustered_table(random, 5, 30, intraclass_correlation=0.8)
    )
    audit = run_audit(
        table.assign(clinic=table.clinic.map(dict(zip(range(101, 106), "abcde", strict=True))))
    )
    assert audit.checks.shuffles.p_value is None
    assert audit.checks.shuffles.independent_p_value <= 0.05
    assert "there is no verdict, as 5 groups are too few" in " ".join(audit.summary)


def test_time_and_group_options_set_structure_and_are_validated(random):
    table = tables.make_independent_table(random, 60, 3).assign(
        t=random.permutation(60), g=np.arange(60) % 3
    )
    time_audit = run_audit(table, time="T")
    group_audit = run_audit(table, group="g")
    assert time_audit.result.table.structure.unit_indices.tolist() == table.t.tolist()
    assert get_exclusion_reasons(time_audit.result.table) == {"t": "gives the order in time"}
    assert run_audit(table, time="rows").result.table.structure.kind == "time"
    assert group_audit.checks.shuffles.p_value is None
    assert "Withheld: 3 groups are too few" in group_audit.render()
    days = pd.date_range("2020-01-01", periods=60)[table.t]
    day_first_audit = run_audit(table.assign(t=days.strftime("%d/%m/%Y")), time="t")
    assert day_first_audit.result.table.structure.unit_indices.tolist() == table.t.tolist()
    for column, options, message in [
        (["soon"] * 60, {"time": "t"}, 'row 1, column "t": "soon" is not a number or a date'),
        ([f"{i % 11 + 1}/{i % 7 + 1}/2020" for i in table.t], {"time": "t"}, "day or its month"),
        (table.g.where(table.index != 4), {"group": "t"}, "row 5.*every row needs a group"),
        (table.t, {"time": "y"}, "The response cannot also"),
    ]:
        with pytest.raises(stepaway.InputError, match=message):
            run_audit(table.assign(t=column), **options)


def test_common_shock_in_panel_data_is_rarely_significant():
    def make_table(random):
        common_shocks = np.tile(3 * random.standard_normal((12, 6)).cumsum(axis=0), (10, 1))
        values = common_shocks + random.standard_normal((120, 6))
        table = tables.make_frame(values[:, 1:], values[:, 0])
        return table.assign(firm=np.arange(120) // 12, year=np.arange(120) % 12)

    audits = [
        run_audit(make_table(np.random.default_rng(seed)), time="year", group="firm", resamples=19)
        for seed in range(20)
    ]
    assert sum(audit.checks.shuffles.p_value <= 0.05 for audit in audits) <= 5


LEAK_TRANSFORMS = {
    "logarithm": lambda y: np.log(y).round(2),
    "reciprocal": lambda y: 1 / y,
    "rank": lambda y: y.rank(),
    "bands": lambda y: pd.qcut(y, 3, labels=["low", "mid", "high"]).astype(str),
    "above the median": lambda y: y > y.median(),
}


@pytest.mark.parametrize("transform_response", LEAK_TRANSFORMS.values(), ids=LEAK_TRANSFORMS)
def test_target_leakage_is_reported_and_suppresses_verdict(random, transform_response):
    table = tables.make_independent_table(random, 80, 3, effect=1).assign(
        y=lambda frame: np.exp(frame.y / 2)
    )
    leaked_column = transform_response(table.y)
    audit = run_audit(
        table.assign(copy=leaked_column), numeric=["copy"] if leaked_column.dtype == float else []
    )
    assert audit.summary[0].startswith("A leak: copy is the response in another form")
    assert audit.checks.shuffles.p_value is None
    assert not any(
        phrase in audit.render() for phrase in ("better than", "selected again", "expect")
    )
    assert "better than" in get_audit_summary(
        table.assign(copy=transform_response(table.y)), drop="copy"
    )


def test_source_of_dichotomized_response_is_leak_but_strong_effect_is_not(random):
    table = tables.make_independent_table(random, 60, 3)
    assert "A leak: x0" in get_audit_summary(table.assign(y=table.x0 > 0))
    assert "better than" in get_audit_summary(table.assign(y=table.x0**3), include="x0")
    dose = np.arange(60) % 3
    assert "better than" in get_audit_summary(table.assign(dose=dose, y=table.y + 10 * dose))
    assert "leak" not in get_audit_summary(tables.make_rare_flag_table(random, intercept=-3))


def test_separated_rare_level_is_reported_with_infinite_estimate_and_no_p_value(random):
    table = tables.binarize_response(
        random, tables.make_independent_table(random, 120, 2, effect=1)
    )
    site = np.where(table.y / 2 + random.random(120) > 0.7, "north", "south").astype(object)
    site[np.flatnonzero(table.y)[:2]] = "east"
    audit = run_audit(table.assign(site=site))
    assert {"site", "x0"} <= set(audit.selection.selected)
    assert "never varies within site[east] (2 rows)" in audit.summary[0]
    assert "better than" in " ".join(audit.summary)
    rows = {row.name: row for row in audit.coefficient_table.rows}
    assert (rows["site[east]"].estimate, np.isnan(rows["site[east]"].p_value)) == (np.inf, True)
    assert np.isfinite([rows["intercept"].p_value, rows["site[south]"].p_value]).all()
    assert '"site[east]": null' in audit.render("json")
