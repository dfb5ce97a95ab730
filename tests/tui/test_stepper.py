"""The Step tab: stepping, settings, blind mode, commands and exports."""

import re
from pathlib import Path

import pytest
from screen import run_app

import stepaway
from stepaway.engine.methods import PROCEDURES
from stepaway.scenarios.catalogue import get_data_directory
from stepaway.tui.stepper.form import PROCEDURE_DESCRIPTIONS

BASE_SELECTION = stepaway.trace("smith-2018")


def count_true_terms(trace_view):
    """Return the number of true variables in the model that `trace_view` displays."""
    model_terms = trace_view.view_state.model_terms
    return sum(trace_view.narrator.get_truth(term) == "true" for term in model_terms)


@pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)
async def test_stepping_shows_a_noise_variable_entering_and_ends_with_the_verdict(size):
    step_number, noise_step = next(
        (number, step)
        for number, step in enumerate(BASE_SELECTION.steps, 1)
        if step["truth"] == "nuisance"
    )
    noise_name = noise_step["variable"]
    async with run_app(size=size) as user:
        assert "smith-2018 · seed 2018 · replicate 0" in user.screen
        assert "q quit" in user.screen.splitlines()[-1]
        await user.press_keys(*["right"] * step_number)
        assert (
            f"{noise_name} entered with p = {noise_step['p_value']:.3f}, but the best of 97"
            in user.unwrapped_text
        )
        assert f"○ {noise_name} new" in user.screen
        await user.press_keys("left")
        assert f"Step {step_number - 1} of" in user.screen
        await user.press_keys("end")
        assert "It found 4 of 5 true variables, missed x43" in user.unwrapped_text
        assert all(
            re.search(rf"{name} +{coefficient:.2f}", user.screen)
            for name, coefficient in BASE_SELECTION.coefficients.items()
        )
        await user.press_keys("g", "home", "down", "down", "enter")
        assert "Step 2 of" in user.screen
        await user.press_keys("home")
        assert "Start" in user.screen


async def test_playback_stops_at_the_verdict():
    async with run_app() as user:
        await user.press_keys("space", "+", "+", "+")
        await user.wait_until("Verdict")
        assert "a step" not in user.screen


async def test_bidirectional_search_shows_removal_checks_and_removals():
    async with run_app("add-and-drop") as user:
        screen_texts = []
        while "Verdict" not in user.screen:
            await user.press_keys("right")
            screen_texts.append(user.unwrapped_text)
    assert "Nothing leaves: the weakest, x18" in screen_texts[1]
    assert any("left with p" in text and re.search(r"x18 .* leaves", text) for text in screen_texts)


async def test_unselected_true_variables_are_listed_among_1000_candidates():
    async with run_app(settings={"data.candidates": 1000}) as user:
        await user.press_keys("end", "/", "enter")
        trace = user.app.active_tab.trace_view.view_state.trace
        missed_names = [
            trace.dataset.terms[index].name
            for index in trace.dataset.true_term_indices
            if index not in trace.final_state.term_indices
        ]
        assert missed_names
        assert all(f"● {name} " in user.screen for name in missed_names)
        await user.press_keys("escape", "left")
        assert all(f"● {name} " in user.screen for name in missed_names[:3])


async def test_next_then_previous_replicate_restores_the_screen():
    async with run_app() as user:
        initial_screen = user.screen
        await user.press_keys("n")
        assert "replicate 1" in user.screen
        await user.press_keys("N")
        assert user.screen == initial_screen


async def test_settings_form_shows_field_errors_then_applies_and_saves_valid_settings():
    async with run_app() as user:
        await user.press_keys("e", "down", "down", "down")
        await user.submit_text("many")
        assert re.search(r"candidates +many +✗ it must be a whole number", user.screen)
        await user.press_keys("ctrl+u")
        user.type_text("12")
        await user.wait_until_idle()
        user.app.screen.field_list.focus_field("data.response")
        await user.press_keys("right", "ctrl+s", "enter", "enter")
        assert await user.wait_for_text("Candidates · 12")
        await user.press_keys("end")
        assert await user.wait_for_text("odds ratio")
        displayed_coefficients = user.app.active_tab.trace_view.view_state.trace.coefficients
    assert (get_data_directory("scenarios") / "my-smith-2018.toml").exists()
    assert stepaway.trace("my-smith-2018").coefficients == displayed_coefficients


async def test_settings_form_shows_an_infeasible_method_error_beside_its_field():
    async with run_app() as user:
        await user.press_keys("e", "right", "enter")
        assert re.search(r"‹ backward › +✗ backward begins with all 100", user.screen)


async def test_screening_step_and_separation_are_narrated():
    async with run_app("pure-noise") as user:
        await user.press_keys("right")
        assert re.search(r"\d of 50 passed the screen", user.unwrapped_text)
    async with run_app(
        "logistic-forward-only", {"data.observations": 20, "method.enter": 0.5}
    ) as user:
        await user.press_keys("end", "left")
        assert "separates events from non-events" in user.unwrapped_text


@pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)
async def test_blind_mode_hides_the_true_model_until_the_reveal_and_scores_the_marks(size):
    async with run_app(size=size) as user:
        await user.press_keys("h")
        trace_view = user.app.active_tab.trace_view
        view_state = trace_view.view_state
        names = [
            view_state.get_term_name(view_state.state.term_indices[index])
            for index in view_state.display_order
        ]
        assert names == sorted(names, key=str.casefold)
        for keys in (["home"], ["right"] * 4, ["/", "enter"], ["escape", "end"]):
            await user.press_keys(*keys)
            assert not re.search(r"[●○◆]|holdout|truth|true var|\bx\d", user.screen)
        await user.press_keys(*["enter"] * len(names), "r")
        true_count = count_true_terms(trace_view)
        noise_count = len(names) - true_count
        assert (
            f"You scored 0 of 100. You marked {true_count} of {true_count} true variables and "
            f"{noise_count} of {noise_count} noise variables."
        ) in user.unwrapped_text
        assert "minus the % of noise marked. The least score is 0." in user.unwrapped_text
        await user.press_keys("n", "r")
        true_count = count_true_terms(trace_view)
        assert "You scored 0 of 100. You marked no variable." in user.unwrapped_text
        assert (f"missed {5 - true_count} true" in user.unwrapped_text) == (true_count < 5)
        assert "holdout" in user.screen


async def test_applying_settings_keeps_the_themed_names_until_candidates_are_named():
    async with run_app() as user:
        await user.press_keys("h", "r")
        trace_view = user.app.active_tab.trace_view
        themed_names = trace_view.narrator.term_names
        await user.press_keys("e", "down")
        await user.submit_text("0.01")
        assert "p < 0.01" in user.screen
        assert trace_view.narrator.term_names == themed_names
        await user.press_keys("p", "<")
        for view in user.app.active_tab.trace_views:
            assert view.narrator.term_names == themed_names
        await user.press_keys("p", "e")
        user.app.screen.field_list.focus_field("data.effect.by_name")
        await user.submit_text("dose = 2")
        assert trace_view.narrator.term_names[:2] == ["dose", "x2"]


async def test_settings_form_lists_the_settings_that_lessons_change_first():
    async with run_app() as user:
        await user.press_keys("e")
        labels = re.findall(r"^│ (\w+)", user.screen, re.MULTILINE)
    assert " ".join(labels[:9]) == (
        "Main procedure enter criterion candidates observations true_variables sigma_y process"
    )


@pytest.mark.parametrize(("size", "arrow"), [((80, 24), "↑"), ((160, 45), "↓")], ids=str)
async def test_best_by_chance_label_points_at_its_marker(size, arrow):
    async with run_app(size=size) as user:
        lines = user.screen.splitlines()
    (label_line,) = (line for line in lines if f"best by chance {arrow}" in line)
    (heading_line,) = (line for line in lines if "╷" in line and "┊" in line)
    assert label_line.index(arrow) == heading_line.index("┊")
    assert ("better" in heading_line) == ("┊better than chance" in heading_line)


async def test_long_note_grows_and_then_omits_whole_sentences():
    sentence = "This sentence is long enough to fill most of a line of the screen, number {}."
    async with run_app() as user:
        user.app.active_tab.show_note(" ".join(map(sentence.format, range(5))))
        await user.wait_until(sentence.format(2))
        assert user.screen.splitlines()[-2].rstrip().endswith("number 2.")


async def test_help_theme_toggle_command_palette_and_exports_work_from_the_stepper():
    async with run_app() as user:
        await user.press_keys("?", "pagedown")
        assert await user.wait_for_text("Manual mode")
        await user.press_keys("escape", "t")
        assert not user.app.current_theme.dark
        await user.press_keys("ctrl+p")
        user.type_text("jump to the verdict")
        await user.wait_until(
            lambda: "Jump to the verdict" in user.screen and "start" not in user.screen[:800]
        )
        await user.press_keys("enter")
        await user.wait_until("It found 4 of 5")
        await user.press_keys("x", "enter", "S", "enter")
    assert "Step 4: x19 entered" in Path("smith-2018-trace.md").read_text("utf-8")
    assert "Verdict" in Path("stepaway.svg").read_text("utf-8")


async def test_user_table_opens_with_decoys_and_column_names_are_not_parsed_as_markup():
    stepaway.trace("cycling").save_data("d.csv")
    text = Path("d.csv").read_text().replace("x18,", "a[/b],").replace("x8,", "b[x1]\x1b[2J,")
    Path("d.csv").write_text(text)
    async with run_app() as user:
        await user.press_keys("o")
        await user.submit_text("d.csv")
        await user.submit_text("why")
        await user.wait_until('no column "why"')
        await user.press_keys("ctrl+u")
        await user.submit_text("y")
        await user.wait_until("decoy permutation 0")
        user.app.clear_notifications()
        await user.press_keys("end")
        assert await user.wait_for_text("○ decoy x")
        assert "a[/b]" in user.screen
        assert "b[x1]\ufffd" in user.screen
        await user.press_keys("D")
        assert "decoy x" not in user.screen


async def test_palette_filters_commands_and_runs_them_by_key_or_click():
    async with run_app() as user:
        await user.press_keys("ctrl+p")
        await user.submit_text("no such thing")
        assert await user.wait_for_text("No matches found")
        await user.press_keys("ctrl+u")
        user.type_text("one STEP")
        await user.wait_until(lambda: "Take one step" in user.screen and "Quit" not in user.screen)
        await user.press_keys("up")  # The cursor wraps from the first match to the last.
        command_list = user.app.screen.query_one("CommandList")
        assert command_list.highlighted == command_list.option_count - 1 > 0
        await user.press_keys("down")
        assert command_list.highlighted == 0
        await user.press_keys("down", "enter")  # "Take one step" follows "Go back one step".
        await user.wait_until("x84 entered")
        await user.press_keys("ctrl+p")
        user.type_text("colour")
        await user.wait_until_idle()
        await user.wait_until(
            lambda: "colour themes" in user.screen and "Take one" not in user.screen
        )
        await user.pilot.click("CommandList", offset=(20, 1))
        await user.wait_until("Search for themes")
        first_theme = min(user.app.available_themes)
        await user.submit_text(first_theme)
        await user.wait_until(lambda: user.app.theme == first_theme)


async def test_key_is_handled_when_no_widget_has_the_focus():
    async with run_app() as user:
        user.send_key("e")
        user.app.screen.set_focus(None)  # Hiding the focused panel has the same effect.
        await user.wait_until("observations")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "Candidates · 100 ─"),
        ({"data.true_variables": 12}, r"Candidates · \d true not shown ─"),
        ({"method.procedure": "shortlist"}, "Candidates · 10 of 100 offered ─"),
        ({"method.nuisance": 5}, "Candidates · 10 of 100 offered ─"),
    ],
)
async def test_candidate_title_counts_offered_and_hidden_true_candidates(settings, expected):
    async with run_app(settings=settings) as user:
        assert re.search(expected, user.screen)


async def test_verdict_counts_the_terms_left_out_of_all_and_of_those_offered():
    async with run_app(settings={"method.nuisance": 5}, size=(160, 45)) as user:
        await user.press_keys("v")
        assert "95 left out │ none is true" in user.unwrapped_text
        candidate_panel = user.app.active_tab.trace_view.candidate_panel
        assert candidate_panel._titles[0] == "Left out · 5 of 10 offered"


@pytest.mark.parametrize(("size", "has_tag"), [((80, 24), False), ((160, 45), True)], ids=str)
async def test_screening_tag_is_whole_or_omitted(size, has_tag):
    async with run_app("pure-noise", size=size) as user:
        await user.press_keys("h", "r", "home", "right")
        assert not re.search(r"│ (f|fa|fai|fail)\b", user.screen)
        assert ("fails" in user.screen) == has_tag


async def test_disabled_key_in_blind_mode_names_the_key_that_leaves_the_mode():
    async with run_app() as user:
        await user.press_keys("h", "p")
        assert "does nothing in blind mode. enter marks, r reveals, and h leaves." in user.screen
        await user.press_keys("r", "p")
        assert "does nothing in blind mode. n starts a round, and h leaves." in user.screen
        await user.press_keys("h", "p")
        assert user.app.active_tab.comparison_mode.is_active


async def test_settings_form_describes_the_selected_procedure():
    assert PROCEDURE_DESCRIPTIONS.keys() == PROCEDURES.keys()
    async with run_app() as user:
        await user.press_keys("e")
        assert re.search("‹ forward › +start empty, and add one at a time", user.screen)
        await user.press_keys("o")
        assert re.search("‹ oracle › +fit the true model, with no search", user.screen)
