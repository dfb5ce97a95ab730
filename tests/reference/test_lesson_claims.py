"""Each page's replicate shows its claim, and each effect disappears without its stated cause."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

import stepaway
from stepaway.engine.trace.added_variable import compute_added_variable
from stepaway.teaching.lessons import load_lesson
from stepaway.teaching.pages import compute_page_traces, resolve_step_specifier

pytestmark = pytest.mark.usefixtures("compiled")


def estimate_metric(metric, methods=({},), scenario="smith-2018", replicate_count=1000, **data):
    """Return the estimate of `metric` for each of `methods`, with `data` overriding `scenario`."""
    named_methods = [{"name": str(index)} | method for index, method in enumerate(methods)]
    settings = {f"data.{key}": value for key, value in data.items()}
    settings |= {"method": named_methods, "replicates": replicate_count, "baseline": None}
    results = stepaway.run(stepaway.load_scenario(scenario, settings)).results
    return [
        results.get_accumulator(0, index).estimate_metric(metric).value
        for index in range(len(methods))
    ]


def test_lesson_1_noise_raises_holdout_error_and_a_single_test_has_nominal_size():
    rmse_with_noise, rmse_without_noise = estimate_metric("rmse_out", [{}, {"nuisance": 0}])
    assert rmse_without_noise < 21.5 < 24 < rmse_with_noise
    assert estimate_metric("nuisance_selected", [{"nuisance": 1}], replicate_count=4000)[0] < 0.07


def test_lesson_2_false_positives_persist_without_a_screen_but_not_if_prespecified():
    aic_method = {"procedure": "backward", "criterion": "aic"}
    methods = [aic_method | {"screen": 0.1}, aic_method, {"procedure": "full", "nuisance": 1}]
    screened, unscreened, prespecified = estimate_metric("significant", methods, "pure-noise", 4000)
    assert unscreened > 2 * screened > 4
    assert prespecified == pytest.approx(0.05, abs=0.012)


def test_lesson_3_model_stays_small_if_entry_tests_use_the_true_error_variance():
    scenario = stepaway.load_scenario("smith-2018", {"data.candidates": 500})
    dataset = stepaway.trace(scenario).trace.dataset
    x = dataset.x.T - dataset.x.mean(axis=1)
    y = dataset.y - dataset.y.mean()
    threshold = 20**2 * stats.chi2.isf(0.05, 1)
    model_size = 0
    while (rss_reductions := (y @ x) ** 2 / (x**2).sum(axis=0)).max() > threshold:
        best_index = rss_reductions.argmax()
        unit_vector = x[:, best_index] / np.linalg.norm(x[:, best_index])
        x = np.delete(x, best_index, axis=1)
        x = x - np.outer(unit_vector, unit_vector @ x)
        y = y - unit_vector * (unit_vector @ y)
        model_size += 1
    assert model_size < 25


def test_lesson_4_missed_variable_is_selected_without_noise_candidates():
    without_noise = stepaway.trace(stepaway.load_scenario("smith-2018", {"method.nuisance": 0}))
    assert "x43" in set(without_noise.selected) - set(stepaway.trace("smith-2018").selected)


def test_lesson_5_validation_rejects_noise_if_there_are_few_candidates():
    (empty_rate,) = estimate_metric(
        "empty", [{"confirm": 0.05}], replicate_count=2000, candidates=8, true_variables=0
    )
    assert empty_rate > 0.98


def test_lesson_6_true_model_forecasts_random_walks_well():
    methods = [{}, {"procedure": "oracle"}]
    stepwise_ratio, true_model_ratio = estimate_metric("rmse_ratio", methods, process="random-walk")
    assert true_model_ratio < 1.5 < 3 < stepwise_ratio


def test_lesson_7_validation_removes_noise_and_bidirectional_search_does_not():
    methods = [{"procedure": "bidirectional"}, {"confirm": 0.05}]
    bidirectional_proportion, validated_proportion = estimate_metric("nuisance_share", methods)
    assert validated_proportion < 0.1 < 0.5 < bidirectional_proportion


def test_lesson_9_best_subset_is_no_worse_than_forward_without_noise_candidates():
    methods = [{"criterion": "aic"}, {"procedure": "best-subset", "criterion": "aic"}]
    forward_rmse, best_subset_rmse = estimate_metric("rmse_out", methods, "best-subset", 3000)
    noise_free_methods = [method | {"nuisance": 0} for method in methods]
    noise_free_rmses = estimate_metric("rmse_out", noise_free_methods, "best-subset", 3000)
    assert best_subset_rmse - forward_rmse > 0.2 > 0.1 > noise_free_rmses[1] - noise_free_rmses[0]


def test_lesson_10_effect_that_is_always_selected_has_no_selection_bias():
    data = {"candidates": 1, "effect": {"by_position": [1.5]}}
    assert abs(estimate_metric("selection_bias", sigma_y=5, **data)[0]) < 0.02
    assert estimate_metric("selection_bias", sigma_y=50, **data)[0] > 0.8


def test_lesson_13_shortlist_without_the_true_variables_raises_holdout_error():
    def select_first_ten(x, y):
        return range(10)

    selectors = {"wrong": select_first_ten}
    run = stepaway.run("smith-2018", replicates=200, selectors=selectors, workers=1)
    assert run.results.get_accumulator(0, 1).estimate_metric("rmse_out").value > 25


def test_lesson_14_proxy_is_significant_on_holdout_data_and_noise_is_not():
    for scenario, method, frame_index, is_proxy in (
        ("add-and-drop", {}, 1, True),
        ("smith-2018", {}, 4, False),
    ):
        trace = stepaway.trace(stepaway.load_scenario(scenario, {"method": [method]})).trace
        frame = trace.frames[frame_index]
        x, y = trace.dataset.get_holdout()
        assert trace.dataset.terms[frame.term_index].role == ("proxy" if is_proxy else "noise")
        columns = list(x[frame.state.column_indices])
        holdout_result = compute_added_variable(trace.dataset.family, columns, y)
        assert (holdout_result.test.p_value < 0.05) == is_proxy


def test_lesson_15_omitting_variables_uncorrelated_with_the_exposure_causes_no_bias():
    def estimate_variable_metric(correlation_rows, metric, name):
        settings = {"replicates": 2000, "data.matrix": {"rows": correlation_rows}}
        table = stepaway.run(stepaway.load_scenario("confounders", settings)).to_frame("variable")
        return table.set_index(["method", "variable", "metric"]).estimate["stepwise", name, metric]

    assert abs(estimate_variable_metric([[1]], "bias", "exposure")) < 0.015
    correlated_inclusion = estimate_variable_metric([[1], [0.8, 1]], "inclusion", "age")
    assert correlated_inclusion < estimate_variable_metric([[1]], "inclusion", "age") - 0.1


def load_page_model(lesson_number, page_number):
    """Return the dataset of a page's replicate, and the model's columns at the page's last step."""
    page = load_lesson(lesson_number).pages[page_number - 1]
    trace = compute_page_traces(page)[page.scope.cell_index, page.scope.method_index]
    frame = trace.frames[resolve_step_specifier(trace, page.settings.then or page.settings.step)]
    return trace.dataset, list(frame.state.column_indices)


def refit_model(dataset, columns, model_class=sm.OLS):
    """Return a statsmodels fit of `columns`, its holdout predictions, and the holdout response."""
    fit = model_class(dataset.y, sm.add_constant(dataset.x[columns].T)).fit(disp=False)
    x, y = dataset.get_holdout()
    return fit, fit.predict(sm.add_constant(x[columns].T)), y


def compute_entry_p_values(dataset, columns):
    """Return the entry p-value of each candidate outside `columns`, by name, in ascending order."""
    p_values = {
        term.name: refit_model(dataset, [*columns, index])[0].pvalues[-1]
        for index, term in enumerate(dataset.terms)
        if index not in columns
    }
    return dict(sorted(p_values.items(), key=lambda item: item[1]))


def test_lesson_4_true_variable_ranks_second_and_fails_after_four_noise_entries():
    dataset, early_columns = load_page_model("4", 2)
    p_values = compute_entry_p_values(dataset, early_columns)
    assert len(early_columns) == 6
    assert list(p_values)[1] == "x43"
    assert p_values["x43"] < 0.05
    _, final_columns = load_page_model("4", 3)
    assert [dataset.terms[index].role for index in final_columns[6:]] == ["noise"] * 4
    assert min(compute_entry_p_values(dataset, final_columns).values()) > 0.05
    assert len(load_page_model("4", 4)[1]) == 5


def test_lesson_6_noise_walk_follows_the_response_in_training_and_diverges_on_the_holdout():
    dataset, (column,) = load_page_model("6", 1)
    x, y = dataset.get_holdout()
    assert dataset.terms[column].role == "noise"
    assert np.corrcoef(dataset.x[column], dataset.y)[0, 1] > 0.9
    assert np.corrcoef(x[column], y)[0, 1] < -0.5
    for page_number in (1, 4):
        fit, predictions, y = refit_model(*load_page_model("6", page_number))
        assert np.std(fit.resid) * 4 < np.sqrt(np.mean((y - predictions) ** 2))


def test_lesson_8_stepwise_predictions_depend_on_the_columns_and_full_predictions_do_not():
    stepwise_rmses = []
    full_predictions = []
    for page_number in (2, 3):
        dataset, columns = load_page_model("8", page_number)
        _, predictions, y = refit_model(dataset, columns)
        stepwise_rmses.append(np.sqrt(np.mean((y - predictions) ** 2)))
        full_predictions.append(refit_model(dataset, [0, 1])[1])
    assert stepwise_rmses[1] > 1.2 * stepwise_rmses[0]
    np.testing.assert_allclose(*full_predictions)


def test_lesson_8_rate_of_keeping_both_columns_depends_on_the_pair():
    rates = [
        estimate_metric("all_true", scenario="income", combine=combine)[0]
        for combine in ("second", "none", "first")
    ]
    assert min(np.diff(rates)) > 0.08


def test_lesson_12_model_ranks_better_than_chance_but_has_higher_log_loss_than_the_null_model():
    dataset, columns = load_page_model("12", 5)
    _, probabilities, y = refit_model(dataset, columns, sm.Logit)
    assert roc_auc_score(y, probabilities) > 0.7
    assert log_loss(y, probabilities) > 2 * log_loss(y, np.full(len(y), dataset.y.mean()))


def test_lesson_13a_search_stops_after_two_true_variables_at_the_sidak_threshold():
    dataset, columns = load_page_model("13a", 1)
    assert [dataset.terms[index].role for index in columns] == ["true"] * 2
    assert min(compute_entry_p_values(dataset, columns).values()) > 1 - 0.95 ** (1 / 98)
