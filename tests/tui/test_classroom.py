"""Classroom features: data view, comparison, manual mode, replicate grid and saved progress."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from refits import TracedReplicate, assert_matches_template
from screen import run_app

import stepaway
from stepaway.scenarios.catalogue import get_data_directory
from stepaway.teaching.lessons import load_lesson

TERMINAL_SIZES = [(80, 24), (100, 30), (160, 45)]


@pytest.mark.parametrize("scenario", ["smith-2018", "logistic-forward-only"])
async def test_data_view_slopes_match_refits_on_training_and_holdout_rows(scenario):
    replicate = TracedReplicate(scenario)
    reference = replicate.rows
    model = replicate.selected
    noise_names = reference.filter_noise(model)
    name = noise_names[0] if noise_names else model[0]
    x, y = replicate.selection.trace.dataset.get_holdout()
    design = sm.add_constant(x[[reference.names.index(term_name) for term_name in model]].T)
    holdout_fit = sm.Logit(y, design).fit(disp=0) if reference.logistic else sm.OLS(y, design).fit()
    async with run_app(scenario) as user:
        await user.press_keys("v", "d", "/")
        await user.submit_text(name)
        index = model.index(name) + 1  # The intercept has index 0.
        for label, fit in (("Training", reference.fit(model)), ("Holdout", holdout_fit)):
            assert_matches_template(
                user.unwrapped_text,
                label + ": slope {n}, {p}",
                fit.params[index],
                fit.pvalues[index],
            )
        assert ("with no effect of its own" in user.unwrapped_text) == (name not in reference.truth)
        await user.press_keys("/")
        await user.submit_text("true")
        assert "It is a true variable, with an effect of" in user.unwrapped_text


@pytest.mark.parametrize("size", TERMINAL_SIZES, ids=str)
async def test_data_key_cycles_through_the_data_pages_and_escape_returns_to_the_verdict(size):
    async with run_app(settings={"data.process": "random-walk"}, size=size) as user:
        await user.press_keys("v")
        for text in ("Holdout: slope", "Holdout: R²", "holdout →", "predicted", "The true model"):
            await user.press_keys("d")
            assert text in user.unwrapped_text
        assert "+ chance" in user.unwrapped_text
        await user.press_keys("escape")
        assert "If this were published" in user.screen


async def test_data_view_hides_the_true_model_in_blind_mode():
    async with run_app(size=(160, 45)) as user:
        await user.press_keys("h")
        for _ in range(5):
            assert not re.search(r"[●○◆]|[Hh]oldout|truth|true var|noise|\bx\d", user.screen)
            await user.press_keys("d")


async def test_verdict_compares_significance_and_interval_coverage_with_the_true_model():
    replicate = TracedReplicate("smith-2018")
    reference = replicate.rows
    model = replicate.selected
    fit = reference.fit(model)
    true_coefficients = np.array([reference.truth.get(name, 0) for name in model])
    lower_bounds, upper_bounds = fit.conf_int()[1:].T
    covered_count = ((lower_bounds < true_coefficients) & (true_coefficients < upper_bounds)).sum()
    is_significant = fit.pvalues[1:] < 0.05
    true_positive_count = (true_coefficients[is_significant] != 0).sum()
    async with run_app() as user:
        await user.press_keys("v")
        assert (
            f"{is_significant.sum()} significant │ {true_positive_count} are true"
            in user.unwrapped_text
        )
        assert f"│ {covered_count} of {len(model)} cover" in user.unwrapped_text
        assert user.screen.count("✗") == len(model) - covered_count + 1
    async with run_app(settings={"data.candidates": 5, "data.sigma_y": 1}) as user:
        await user.press_keys("v")
        assert "5 significant │ 5 are true" in user.unwrapped_text
        assert "0 left out │ –" in user.unwrapped_text


async def test_backward_search_ranks_the_terms_and_marks_the_removed_term():
    async with run_app(settings={"data.candidates": 12, "method.procedure": "backward"}) as user:
        assert "Weakest first · 12" in user.screen
        await user.press_keys("right")
        name = re.search(r"(x\d+), the weakest", user.unwrapped_text)[1]
        assert re.search(rf"1 . {name} .* leaves", user.screen)
        assert re.search(rf"{name} +removed", user.screen)


async def test_replicate_grid_totals_match_traces_and_a_row_opens_in_the_stepper(compiled):
    traces = [stepaway.trace("smith-2018", index).trace for index in range(3)]
    model_sizes = [len(trace.final_state.term_indices) for trace in traces]
    true_counts = [
        len(set(trace.final_state.term_indices) & set(trace.dataset.true_term_indices))
        for trace in traces
    ]
    async with run_app() as user:
        await user.press_keys("w", "space")
        await user.wait_until(lambda: user.app.active_tab.grid_mode.page.grid_batch.state == "done")
        while "3 replicates" not in user.unwrapped_text:
            await user.press_keys("right")
        selected_count = sum(model_sizes)
        noise_percent = round(100 * (1 - sum(true_counts) / selected_count))
        assert (
            f"3 replicates: {selected_count} variables selected, {noise_percent}% of them noise"
            in user.unwrapped_text
        )
        noise_count = model_sizes[2] - true_counts[2]
        assert f"2 {'●' * true_counts[2]:·<5} {'○' * noise_count} " in user.screen
        await user.press_keys("up", "up", "enter")
        assert "replicate 1 Verdict" in user.unwrapped_text
        await user.press_keys("w", "v")
        assert await user.wait_for_text("10,000 replicates")


async def test_comparison_steps_two_methods_on_the_same_data_and_runs_as_a_paired_batch(compiled):
    async with run_app(settings={"data.candidates": 30}) as user:
        await user.press_keys("p", "<", "<", "<", "<", "right")
        assert re.search("all candidates .* true candidates only", user.screen)
        assert user.screen.count("Step 1 of") == 2
        await user.press_keys("<")
        assert "No noise candidate is offered now" in user.screen
        await user.press_keys("n", "v")
        changed_trace, reference_trace = (
            view.view_state.trace for view in user.app.active_tab.trace_views
        )
        assert np.array_equal(reference_trace.dataset.x, changed_trace.dataset.x)
        expected_selection = stepaway.trace(user.app._data_source.replicate.scenario, 1)
        assert reference_trace.selected_names == expected_selection.selected
        true_term_indices = set(changed_trace.dataset.true_term_indices)
        assert set(changed_trace.final_state.term_indices) <= true_term_indices
        await user.press_keys("b")
        await user.wait_until(
            "On the holdout rows, RMSE was lowest for forward (true candidates only)"
        )
        report_text = user.app.active_tab.results_view._report_view.plain_text
        assert "Paired differences from forward (all candidates)" in report_text


async def test_manual_moves_match_refits_and_are_compared_with_the_search():
    reference = TracedReplicate("smith-2018").rows

    async def add_term(name):
        await user.press_keys("/")
        await user.submit_text(name)
        await user.press_keys("enter")

    async with run_app() as user:
        await user.press_keys("c")
        for name in ("x19", "x84", "x23"):
            await add_term(name)
        await user.press_keys("right", "enter")
        assert "You removed x19" in user.unwrapped_text
        assert_matches_template(
            user.unwrapped_text,
            "to {n} on the holdout",
            reference.compute_error(["x84", "x23"], use_holdout=True),
        )
        await user.press_keys("v")
        assert "You beat the search" in user.unwrapped_text
        assert "Your model found 2 of 5 true variables" in user.unwrapped_text
        assert "Your RMSE is worse" not in user.unwrapped_text
        await user.press_keys("u", "u", "u", "u", "left")
        for name in ("x95", "x98", "x49", "x39", "x14"):
            await add_term(name)
        trace = user.app.active_tab.trace_view.view_state.trace
        assert trace.selected_names == ["x19", "x95", "x98", "x49", "x39", "x14"]
        await user.press_keys("v")
        assert "The search wins" in user.unwrapped_text
        assert "Your RMSE is worse than the null model's" in user.unwrapped_text
        await user.press_keys("escape", "v", "c", "v")
        assert "You tie with the search" in user.unwrapped_text


async def test_manual_mode_hides_the_true_model_in_blind_mode():
    async with run_app() as user:
        await user.press_keys("h", "c", "enter", "enter")
        assert "Your move 3" in user.screen
        assert not re.search(r"[●○◆]|holdout|truth", user.screen)
        await user.press_keys("v")
        assert "If this were published" in user.screen


async def test_page_keys_navigate_the_stepper_and_a_complete_lesson(compiled):
    async with run_app() as user:
        await user.press_keys(*["pagedown"] * 3, "pageup")
        assert "Step 2 of 10" in user.screen
        await user.press_keys(*["pagedown"] * 11)
        assert "replicate 1 Start" in user.unwrapped_text
    async with run_app(lesson=load_lesson("11"), tab_name="lessons") as user:
        await user.press_keys("pagedown")
        assert "Answer: more than half" in user.unwrapped_text
        while "page " in user.screen.splitlines()[0]:
            await user.press_keys("pagedown")
        assert "✓ 11" in user.screen


async def test_lesson_progress_blind_scores_and_user_lessons_persist_across_launches():
    Path("mine.toml").write_text('title = "Mine"\n[[page]]\ntext = "Hello"', "utf-8")
    async with run_app(lesson=load_lesson("11"), tab_name="lessons") as user:
        await user.press_keys("3", "enter", "1", "escape", "o")
        await user.submit_text("mine.toml")
        await user.press_keys("[", "[", "h", "r")
        assert "Your mean over 1 round is 0 of 100." in user.unwrapped_text
    async with run_app(tab_name="lessons") as user:
        assert "at page 2, 1 of 2 right" in user.screen
        await user.press_keys("end", "enter")
        assert "Hello" in user.screen
        await user.press_keys("[", "[", "h")
        trace_view = user.app.active_tab.trace_view
        true_terms = set(trace_view.narrator.trace.dataset.true_term_indices)
        for _ in trace_view.view_state.model_terms:
            is_true = trace_view.model_panel.cursor_term in true_terms
            await user.press_keys("enter" if is_true else "down")
        await user.press_keys("r")
        assert "You scored 100 of 100." in user.unwrapped_text
        assert "Your mean over 2 rounds is 50 of 100." in user.unwrapped_text


async def test_earlier_blind_tallies_are_preserved_and_excluded_from_the_mean_score():
    path = get_data_directory("progress.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    earlier_tallies = {"blind_rounds": 4, "blind_right": 28, "blind_judged": 40}
    path.write_text(json.dumps({"format": 1, **earlier_tallies}))
    async with run_app() as user:
        await user.press_keys("h", "r")
        assert "Your mean over 1 round is 0 of 100." in user.unwrapped_text
    assert earlier_tallies.items() <= json.loads(path.read_text()).items()


async def test_unanswered_question_hides_later_steps(compiled):
    async with run_app(lesson=load_lesson("3"), tab_name="lessons", size=(160, 45)) as user:
        await user.press_keys("3", "enter", "enter")
        await user.wait_until("Step 12 ")
        assert not re.search(r"Step 12 of|· ·| (60|80) ", user.screen)


async def test_inactive_key_shows_a_hint():
    async with run_app() as user:
        await user.press_keys("enter")
        assert "→ takes a step" in user.screen.splitlines()[-1]
        await user.press_keys("v")
        assert "q quit" in user.screen
        await user.press_keys("right")
        assert "That was the last step. n draws new data" in user.screen


async def test_help_defines_the_displayed_metrics(compiled):
    async with run_app(settings={"data.candidates": 6}) as user:
        await user.press_keys("b")
        await user.wait_until("On average, forward")
        await user.press_keys("?")
        assert "noise share" in user.unwrapped_text
        assert "share of all selected variables that are noise" in user.unwrapped_text


@pytest.mark.parametrize("keys", [["p"], ["v", "tab"]])
async def test_keys_work_after_a_resize_hides_the_focused_panel(keys):
    async with run_app(size=(160, 45)) as user:
        await user.press_keys(*keys)
        await user.pilot.resize_terminal(100, 30)
        await user.wait_until(lambda: user.app.focused and user.app.focused.region.area)
        await user.press_keys("home", "right")
        assert await user.wait_for_text("Step 1 of")


async def test_compared_error_plots_share_a_y_axis_until_the_comparison_ends():
    async with run_app(size=(160, 45)) as user:
        await user.press_keys("p", *"<<<<<", "v")
        right_plot, left_plot = (view.error_plot for view in user.app.active_tab.trace_views)
        limits = [*left_plot.default_y_span, *right_plot.default_y_span]
        assert left_plot.default_y_span != right_plot.default_y_span
        assert left_plot.y_span_override == right_plot.y_span_override == (min(limits), max(limits))
        await user.press_keys("p")
        assert right_plot.y_span_override is None


async def test_page_up_returns_to_the_verdict_of_the_previous_replicate():
    async with run_app() as user:
        await user.press_keys("v", "pagedown")
        assert await user.wait_for_text("replicate 1 Start")
        await user.press_keys("pageup")
        assert await user.wait_for_text("replicate 0 Verdict")


async def test_opening_the_stepper_from_a_lesson_ends_the_previous_comparison():
    async with run_app(lesson=load_lesson("1"), tab_name="lessons") as user:
        await user.press_keys("enter", "s", "p", "[", "s")
        assert await user.wait_for_text("[ goes back to the lesson")
        assert len(user.app.active_tab.trace_views) == 1


async def test_stopped_reference_trace_restarts_when_the_compared_settings_change():
    async with run_app() as user:
        await user.press_keys("p")
        tab = user.app.active_tab
        reference_view = tab.trace_views[1]
        reference_view.open_source(tab.data_source, 0)
        reference_view.stop_tracing()
        await user.wait_until_idle()
        assert not reference_view.is_trace_complete
        await user.press_keys("<")
        assert reference_view.is_trace_complete


async def test_scatter_plot_uses_full_cell_markers_only_in_a_large_terminal():
    for size, uses_full_cells in [((80, 24), False), ((160, 45), True)]:
        async with run_app(size=size) as user:
            await user.press_keys("right", "d")
            assert (150 < user.screen.count("•") <= 200) == uses_full_cells


async def test_stacked_series_share_a_time_axis():
    async with run_app(settings={"data.process": "random-walk"}) as user:
        await user.press_keys("v", "d", "d", "d")
        await user.wait_until("The response over time")
        assert len({row.index("┊") for row in user.screen.split("\n") if "┊" in row}) == 1


async def test_reference_lines_on_the_same_row_share_a_label():
    # This scenario has no true variables, so its true model is the null model.
    async with run_app("smith-2018-holdout") as user:
        await user.wait_until("null model, true model")


async def test_blind_mode_is_refused_with_a_hint_while_noise_candidates_are_limited():
    async with run_app() as user:
        await user.press_keys("<", "h")
        await user.wait_until("Blind mode needs every candidate")
        await user.press_keys(">", "h")
        await user.wait_until("Which do you believe?")
        # Long names narrow the candidate panel's header, whose labels must stay separated.
        assert "p0.05" not in user.screen
