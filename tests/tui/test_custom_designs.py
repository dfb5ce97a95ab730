"""User-defined designs and per-variable results in the app."""

import re
from collections import Counter

import pandas as pd
import pytest
from screen import run_app

import stepaway


async def focus_field(user, key):
    user.app.screen.field_list.focus_field(key)
    await user.wait_until_idle()


async def test_form_applies_and_saves_named_effects_a_correlation_matrix_and_forced_terms():
    async with run_app() as user:
        await user.press_keys("e")
        await focus_field(user, "data.process")
        await user.press_keys("right", "right")
        await focus_field(user, "data.structure")
        await user.press_keys("left")
        for key, text in {
            "data.effect.by_name": "dose = 2, age = 0",
            "data.r_squared": "0.5",
            "method.keep": "age",
            "data.matrix": "[[1, 0.6], [0.5, 1]]",
        }.items():
            await focus_field(user, key)
            user.type_text(text)
            await user.wait_until_idle()
        assert "✗ it must be symmetric" in user.screen
        assert not re.search("sigma_y|effect.min|true_variables", user.screen)
        await user.press_keys("ctrl+u")
        user.type_text("[[1], [0.6, 1]]")
        await user.press_keys("ctrl+s", "enter", "enter")
        assert await user.wait_for_text("100 candidates; 1 is true")
        terms = user.app.active_tab.trace_view.view_state.trace.dataset.terms
        assert Counter(term.role for term in terms) == {"true": 1, "proxy": 1, "noise": 98}
        assert re.search("◐ age kept", user.screen)
        displayed_coefficients = user.app.active_tab.trace_view.view_state.trace.coefficients
    assert stepaway.trace("my-smith-2018").coefficients == displayed_coefficients


async def test_table_design_with_a_categorical_term_works_in_the_stepper_and_in_blind_mode():
    table = pd.DataFrame(
        {"size": range(60), "kind": ["oak", "elm", "ash"] * 20, "age": [3, 5, 4, 1] * 15}
    )
    table.to_csv("t.csv", index=False)
    settings = {
        "data.table": "t.csv",
        "data.effect.by_name": {"kind[oak]": 40},
        "data.sigma_y": 5,
        "data.process": "table",
        "data.candidates": None,
    }
    async with run_app("add-and-drop", settings) as user:
        await user.press_keys("end")
        assert re.search(r"● kind\[oak\] +[34]\d\.\d\d +40.00", user.screen)
        await user.press_keys("e", "enter", "h", "down", "enter", "r")
        assert await user.wait_for_text("You marked 1 of 1 true variable")


@pytest.mark.usefixtures("compiled")
async def test_batch_shows_inclusion_rates_and_estimates_by_variable():
    run = stepaway.run("confounders", replicates=500, out="r.sqlite")
    inclusion = run.to_frame(by="variable").query("method == 'stepwise' and metric == 'inclusion'")
    age_percent = 100 * inclusion.set_index("variable").estimate.age
    async with run_app(tab_name="batches") as user:
        await user.press_keys("o")
        await user.submit_text("r.sqlite")
        await user.wait_until("Estimates")
        await user.press_keys("left", "left")
        assert await user.wait_for_text(f"● age {age_percent:.0f} ± 2")
        assert "○ x5" in user.screen
        await user.press_keys("right")
        assert await user.wait_for_text("exposure (true coefficient 0.3)")
        assert re.search("true value ◆.*▼ mean", user.screen)
        await user.press_keys("V", "down", "enter")
        assert await user.wait_for_text(
            f"age (true coefficient 0.3): not selected in {100 - age_percent:.0f}%"
        )
