"""Tests of batch results against the stepper, statsmodels and exact theory."""

from dataclasses import replace

import numpy as np
import pytest
from problems import STEPWISE_METHODS, make_dataset, make_study, run_trace, snapshot_accumulator
from reference import ReferenceStepwise
from scipy import special, stats
from sklearn import metrics

from stepaway.engine.batch.chunk import Chunk, run_chunk, simulate_outcomes
from stepaway.engine.batch.plan import ChunkPlanner
from stepaway.engine.batch.runner import BatchRunner
from stepaway.engine.batch.shared_designs import group_cells_by_design
from stepaway.engine.evaluate.outcome import FAMILY_FIELDS, OUTCOME_FIELDS
from stepaway.engine.fitting.codes import STOP_REASONS
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.numerics.exponential import _exp
from stepaway.engine.trace.tracer import trace_selection

pytestmark = pytest.mark.usefixtures("compiled")

SEARCH_METHODS = [
    *STEPWISE_METHODS,
    *({**search, "criterion": "aic"} for search in STEPWISE_METHODS),
    {"procedure": "bidirectional", "test": "likelihood-ratio", "enter": 0.3, "remove": 0.1},
    {"procedure": "backward", "criterion": "bic", "screen": 0.3},
    {"procedure": "split"},
    {"procedure": "shortlist", "others": 2},
    {"procedure": "oracle"},
    {"procedure": "full"},
    {"procedure": "best-subset", "criterion": "bic"},
]
NOISE_SETTINGS = [{"sigma_y": 5}, {"snr": 0.5}, {"r_squared": 0.8}]


def label_outcome(outcome_row):
    return dict(zip(OUTCOME_FIELDS, outcome_row, strict=True))


def run_single_method(replicate_count, method, **settings):
    """Run a study of one cell and one method, and return its metric accumulator."""
    study = make_study(replicate_count, [method], **settings)
    return BatchRunner(study).run_study().get_accumulator(0, 0)


def make_grid_study(cell_overrides, replicate_count=100, methods=({},), **settings):
    """Return a study with one cell for each dict of data settings in `cell_overrides`."""
    shared_settings = {"candidates": 12} | settings
    cells = tuple(DataSettings(**shared_settings | overrides) for overrides in cell_overrides)
    return replace(make_study(replicate_count, methods), cells=cells)


def assert_within_monte_carlo_error(estimate, expected):
    assert abs(estimate.value - expected) < 4 * estimate.mcse


@pytest.mark.parametrize(
    ("settings", "methods"),
    [
        ({"candidates": 10, "process": "random-walk", "centre": True}, SEARCH_METHODS),
        ({"candidates": 10, "process": "correlated"}, SEARCH_METHODS),
        ({"candidates": 9, "response": "logistic", "observations": 120}, SEARCH_METHODS),
        ({"candidates": 8, "response": "logistic", "observations": 24}, SEARCH_METHODS),
        ({"candidates": 500}, [{}, {"procedure": "bidirectional"}]),
        (
            {"candidates": 6},
            [{"procedure": "ridge"}, {"procedure": "lasso", "screen": 0.5}, {"procedure": "rfe"}],
        ),
    ],
    ids=["random-walk", "correlated", "logistic", "separation", "wide", "penalized"],
)
def test_batch_outcomes_match_the_traces_of_the_same_replicates(settings, methods):
    outcomes = simulate_outcomes(make_study(methods=methods, **settings), 1234, 4)
    for replicate, outcome_rows in enumerate(outcomes, start=1234):
        for method, outcome in zip(methods, map(label_outcome, outcome_rows), strict=True):
            trace = trace_selection(make_dataset(replicate, **settings), Method(**method))
            selected_count = len(trace.final_state.term_indices)
            assert trace.stop_reason == STOP_REASONS[int(outcome["stop_reason"])]
            assert trace.has_failed == outcome["failed"]
            assert np.isnan(outcome["steps"]) or outcome["steps"] == len(trace.move_frames)
            assert np.isnan(outcome["selected"]) or outcome["selected"] == selected_count
            measures = {key: trace.final_state.fit_measures[key] for key in FAMILY_FIELDS}
            expected = {key: outcome[key] for key in FAMILY_FIELDS}
            assert measures == pytest.approx(expected, rel=1e-5, nan_ok=True)


@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_batch_outcomes_match_statsmodels_and_scikit_learn(response):
    settings = {"candidates": 15, "holdout": 70, "response": response}
    for replicate, (outcome_row,) in enumerate(simulate_outcomes(make_study(**settings), 0, 6)):
        dataset = make_dataset(replicate, **settings)
        is_logistic = dataset.family.name == "logistic"
        reference = ReferenceStepwise(dataset, Method())
        model, _ = reference.run()
        fit = reference.fit(tuple(model))
        true_coefficients = dataset.true_coefficients[model]
        lower, upper = fit.conf_int()[1:].T
        overall_p_value = fit.llr_pvalue if is_logistic else fit.f_pvalue
        expected = {
            "selected": len(model),
            "true_selected": (true_coefficients != 0).sum(),
            "significant": (fit.pvalues[1:] < 0.05).sum(),
            "covered": ((lower < true_coefficients) & (true_coefficients < upper)).sum(),
            "excess": (abs(fit.params[1:]) - abs(true_coefficients)).sum(),
            "overall_significant": overall_p_value < 0.05,
        }
        for suffix, (x, y) in {"in": (dataset.x, dataset.y), "out": dataset.get_holdout()}.items():
            predicted = fit.params[0] + fit.params[1:] @ x[model]
            if is_logistic:
                expected[f"auc_{suffix}"] = metrics.roc_auc_score(y, predicted)
                expected[f"log_loss_{suffix}"] = metrics.log_loss(y, special.expit(predicted))
                expected[f"brier_{suffix}"] = metrics.brier_score_loss(y, special.expit(predicted))
            else:
                expected[f"rmse_{suffix}"] = metrics.root_mean_squared_error(y, predicted)
                expected[f"mae_{suffix}"] = metrics.mean_absolute_error(y, predicted)
                expected[f"correlation_{suffix}"] = stats.pearsonr(y, predicted).statistic
                expected |= {"r_squared": fit.rsquared, "adjusted_r_squared": fit.rsquared_adj}
        outcome = label_outcome(outcome_row)
        assert {key: outcome[key] for key in expected} == pytest.approx(
            {key: float(value) for key, value in expected.items()}, rel=1e-6
        )


def test_oracle_intervals_have_95_percent_coverage():
    accumulator = run_single_method(20_000, {"procedure": "oracle"}, candidates=8)
    assert_within_monte_carlo_error(accumulator.estimate_metric("coverage"), 0.95)


def test_split_intervals_have_95_percent_coverage_on_pure_noise_unlike_stepwise_intervals():
    settings = {"candidates": 30, "true_variables": 0}
    split = run_single_method(20_000, {"procedure": "split"}, **settings)
    assert_within_monte_carlo_error(split.estimate_metric("coverage"), 0.95)
    stepwise = run_single_method(2_000, {}, **settings)
    assert stepwise.estimate_metric("coverage").value < 0.1


def test_full_model_metrics_on_pure_noise_match_theory():
    accumulator = run_single_method(
        20_000, {"procedure": "full"}, observations=30, candidates=6, true_variables=0
    )
    assert_within_monte_carlo_error(accumulator.estimate_metric("overall_significant"), 0.05)
    assert_within_monte_carlo_error(accumulator.estimate_metric("significant"), 0.3)
    assert_within_monte_carlo_error(accumulator.estimate_metric("r_squared"), 6 / 29)
    assert_within_monte_carlo_error(accumulator.estimate_metric("adjusted_r_squared"), 0)


def test_empty_model_rate_of_forward_selection_on_pure_noise_matches_theory():
    accumulator = run_single_method(20_000, {}, candidates=20, true_variables=0)
    assert_within_monte_carlo_error(accumulator.estimate_metric("empty"), 0.95**20)


def test_failed_replicates_are_counted_and_not_redrawn():
    accumulator = run_single_method(
        500, {"procedure": "backward"}, observations=25, candidates=8, response="logistic"
    )
    failure_rate = accumulator.estimate_metric("failed")
    assert failure_rate.replicates == 500
    assert 0 < failure_rate.value == accumulator.estimate_metric("separation").value < 1
    assert accumulator.estimate_metric("selected").replicates == round(
        500 * (1 - failure_rate.value)
    )


def test_results_do_not_depend_on_the_worker_count():
    serial = BatchRunner(make_study(3_000), worker_count=1).run_study()
    parallel = BatchRunner(make_study(3_000), worker_count=3).run_study()
    expected = snapshot_accumulator(serial.cells[0].accumulator)
    assert snapshot_accumulator(parallel.cells[0].accumulator) == expected
    np.testing.assert_array_equal(
        serial.load_retained_outcomes(0), parallel.load_retained_outcomes(0)
    )


def test_adding_replicates_cells_or_methods_leaves_existing_outcomes_unchanged():
    small_study = make_study(200, candidates=20)
    large_study = replace(
        small_study,
        replicate_count=900,
        cells=(DataSettings(), *small_study.cells),
        methods=(Method(procedure="split"), *small_study.methods),
    )
    np.testing.assert_array_equal(
        BatchRunner(small_study).run_study().load_retained_outcomes(0)[:, 0],
        BatchRunner(large_study).run_study().load_retained_outcomes(1)[:200, 1],
    )


def test_every_cell_has_results_when_a_run_is_stopped_early():
    cells = (DataSettings(candidates=5), DataSettings(candidates=100))
    runner = BatchRunner(replace(make_study(10**9), cells=cells))
    results = runner.run_study(
        lambda progress: progress.completed_count > 90_000 and runner.stop_event.set()
    )
    assert min(results.completed_counts) > 10_000


@pytest.mark.parametrize(
    "settings",
    [{"candidates": 30}, {"observations": 12, "candidates": 60}, {"response": "logistic"}],
    ids=str,
)
def test_forward_methods_sharing_a_path_match_separate_runs(settings):
    methods = [{"enter": alpha} for alpha in (0.157, 0.001, 0.05, 0.05, 0.9)]
    methods += [{"criterion": name} for name in ("aic", "ebic", "bic")]
    methods += [{"criterion": "size", "size": size} for size in (2, 6)]
    methods += [{"enter": alpha, "screen": 0.3, "keep": ["x2"]} for alpha in (0.1, 0.01)]
    combined = simulate_outcomes(make_study(methods=methods, **settings), 0, 40)
    for method_index, method in enumerate(methods):
        separate = simulate_outcomes(make_study(methods=[method], **settings), 0, 40)
        np.testing.assert_array_equal(combined[:, method_index], separate[:, 0])


@pytest.mark.parametrize(
    "study",
    [
        make_grid_study(NOISE_SETTINGS, methods=[{"enter": 0.3}, {}, {"procedure": "backward"}]),
        make_grid_study(
            NOISE_SETTINGS, methods=[{}, {"procedure": "split"}], centre=True, combine="first"
        ),
        make_grid_study(
            NOISE_SETTINGS, methods=[{"criterion": "validation"}, {"procedure": "lasso"}]
        ),
        make_grid_study(NOISE_SETTINGS, process="correlated", effect={"by_name": {"a": 1, "b": 2}}),
        make_grid_study([{"sigma_y": 5}, {"sigma_y": 50}], process="random-walk", centre=True),
        make_grid_study([{"base_rate": 0.2}, {"base_rate": 0.5}], response="logistic"),
    ],
    ids=["stepwise", "reparameterized", "tuned", "named-effects", "random-walk", "logistic"],
)
def test_chunk_of_cells_sharing_a_design_matches_separate_chunks(study):
    def run_cells(chunk_study):
        chunk = Chunk(chunk_study, 7, 20, returns_all_outcomes=True, returns_all_estimates=True)
        return run_chunk(chunk).cells

    for cell_index, combined in enumerate(run_cells(study)):
        (separate,) = run_cells(study.select_cells(cell_index))
        np.testing.assert_array_equal(combined.outcomes, separate.outcomes)
        np.testing.assert_array_equal(combined.coefficient_records, separate.coefficient_records)
        assert snapshot_accumulator(combined.accumulator) == snapshot_accumulator(
            separate.accumulator
        )
        assert combined.retained_chunk == separate.retained_chunk
        np.testing.assert_equal(
            combined.accumulator.variable_sums.moments.sums,
            separate.accumulator.variable_sums.moments.sums,
        )


def test_planner_groups_cells_with_the_same_design_and_progress():
    distinct_designs = [
        {"sigma_x": 2},
        {"centre": True},
        {"true_variables": 1},
        {"response": "logistic"},
    ]
    study = make_grid_study(
        [*distinct_designs, *({"sigma_y": noise_sd} for noise_sd in range(1, 14))]
    )
    planner = ChunkPlanner(study, [0] * 17, [0] * 16 + [50])
    cell_groups = [planner.pop_next_chunk(1)[0] for _ in range(7)]
    assert cell_groups == [(0,), (1,), (2,), (3,), tuple(range(4, 14)), (14, 15), (16,)]


def test_cells_are_grouped_unless_aggregating_many_methods_costs_more():
    def group_cells(method_count, **settings):
        methods = [{"enter": 0.01 * (index + 1)} for index in range(method_count)]
        study = make_grid_study(NOISE_SETTINGS[:2], methods=methods, **settings)
        return group_cells_by_design(study, [0, 0])

    assert group_cells(1, observations=30, candidates=10) == [(0, 1)]
    assert group_cells(20, observations=30, candidates=10) == [(0,), (1,)]
    assert group_cells(20, observations=500, candidates=100) == [(0, 1)]


def test_accumulators_of_grouped_cells_match_separate_runs():
    study = make_grid_study([NOISE_SETTINGS[0], {"candidates": 6}, *NOISE_SETTINGS[1:]], 300)
    assert max(map(len, group_cells_by_design(study, [0] * len(study.cells)))) > 1
    for cell_index, combined in enumerate(BatchRunner(study, worker_count=3).run_study().cells):
        separate = BatchRunner(study.select_cells(cell_index)).run_study().cells[0]
        assert snapshot_accumulator(combined.accumulator) == snapshot_accumulator(
            separate.accumulator
        )


@pytest.mark.parametrize("criterion", ["p-value", "aic"])
def test_search_from_the_full_model_on_condensed_rows_matches_the_trace(criterion):
    settings = {"candidates": 25, "process": "correlated", "correlation": 0.9}
    method = {"procedure": "bidirectional", "start": "full", "criterion": criterion}
    method |= {"enter": 0.3, "remove": 0.3}  # Equal thresholds let removed terms re-enter.
    outcomes = simulate_outcomes(make_study(methods=[method], **settings), 0, 25)[:, 0]
    reentry_count = 0
    for replicate, outcome in enumerate(map(label_outcome, outcomes)):
        trace = run_trace(make_dataset(replicate, **settings), **method)
        reentry_count += sum(frame.action == "enter" for frame in trace.move_frames)
        assert outcome["steps"] == len(trace.move_frames)
        assert outcome["rmse_out"] == pytest.approx(trace.final_state.fit_measures["rmse_out"])
    assert reentry_count > 0


def test_kernel_exponential_matches_numpy_within_rounding_error():
    values = np.random.default_rng(0).uniform(-700, 700, 2000) * np.repeat([1, 1e-3], 1000)
    np.testing.assert_allclose(list(map(_exp, values)), np.exp(values), rtol=5e-16)
