"""The Lessons tab, including every page of every bundled lesson at 80×24."""

import json
import re

import pytest
from answers import EXPECTED_ANSWERS
from screen import run_app

from stepaway.scenarios.catalogue import get_data_directory, list_bundled_lessons
from stepaway.teaching.lessons import load_lesson

pytestmark = pytest.mark.usefixtures("compiled")


async def assert_fully_displayed(user, *templates):
    """Assert that each of `templates` is on the screen in full, with its values computed."""
    player = user.app.active_tab.player
    await user.wait_until(lambda: not player.batch_cache.get_batch(player.page.scenario).is_active)
    for template in templates:
        expected_text = " ".join(player.page_evaluator.format_text(template).split())
        assert "…" not in expected_text.removesuffix("…")
        await user.wait_until(expected_text)
    await user.wait_until("q quit")


@pytest.mark.parametrize("lesson_name", list_bundled_lessons())
async def test_every_lesson_page_fits_80_by_24_and_shows_its_computed_values(lesson_name):
    lesson = load_lesson(lesson_name)
    answers = EXPECTED_ANSWERS[lesson.name.partition("-")[0]]
    async with run_app(lesson=lesson, tab_name="lessons") as user:
        player = user.app.active_tab.player
        for page_number, page in enumerate(lesson.pages, 1):
            await user.wait_until(f"page {page_number} of {len(lesson.pages)}")
            await assert_fully_displayed(user, page.text, page.question, *page.choices)
            assert bool(page.question) == (page_number in answers)
            if page.question:
                assert "These results were computed" not in user.screen
                await user.press_keys("enter")  # Enter must not skip the question.
                assert "Predict first" in user.screen
                await user.press_keys(str(answers[page_number][0]))
                await assert_fully_displayed(user, page.answer)
                assert "✓ Right." in user.screen
            if page.settings.replicate:
                await user.wait_until("This replicate was hand-picked.")
            if page.shows_trace and "end" in (page.settings.step, page.settings.then):
                await user.wait_until("than this one.")
            if page.settings.show == "table" or page.rows:
                last_row = player.page_evaluator.build_tables()[0].rows[-1]
                await user.wait_until(" ".join(" ".join(last_row).split()))
            await user.press_keys("enter")
        assert "✓" in user.screen


async def test_incorrect_answer_is_marked_incorrect():
    correct_choice, correct_text = EXPECTED_ANSWERS["11"][1]
    async with run_app(lesson=load_lesson("11"), tab_name="lessons") as user:
        await user.wait_until("page 1 of")
        await user.press_keys(str(correct_choice - 1))
        await user.wait_until(f"You said: about 20%. ✗ Answer: {correct_text}.")
        assert "✓ Right." not in user.screen


@pytest.mark.parametrize(("size", "shows_text"), [((80, 24), False), ((160, 45), True)])
async def test_answered_page_shows_the_question_and_in_a_large_terminal_the_page_text(
    size, shows_text
):
    async with run_app(lesson=load_lesson("11"), tab_name="lessons", size=size) as user:
        await user.wait_until("page 1 of")
        await user.press_keys("1")
        await user.wait_until("You said")
        assert "In 1,000 flips, what is the chance" in user.screen
        assert ("Flip a coin ten times" in user.screen) == shows_text


async def test_lesson_page_embeds_the_stepper_and_opens_it_in_the_step_tab():
    async with run_app(tab_name="lessons") as user:
        await user.press_keys("enter", "enter", "right")
        await user.wait_until("x84 entered")
        await user.press_keys("s")
        assert await user.wait_for_text("smith-2018 · seed 2018 · replicate 0")


def write_progress(lesson_key, **lesson_progress):
    path = get_data_directory("progress.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": 1, "lessons": {lesson_key: lesson_progress}}), "utf-8")


async def test_list_shows_every_lesson_under_its_part_at_80_by_24():
    async with run_app(tab_name="lessons") as user:
        for expected in ("The problem 1 One", "A closer look 6 Random", "Remedies 13 What"):
            assert expected in user.unwrapped_text
        assert "Causation 14 Proxies 15 Confounders" in user.unwrapped_text
        assert "…" not in user.screen


async def test_progress_in_the_unsplit_lesson_13_opens_and_keeps_its_first_prediction():
    key = "Choose candidates for a reason: the same search, run on that shortlist, will come…"
    write_progress("13-what-to-do", page=8, predictions={key: False})
    async with run_app(lesson=load_lesson("13"), tab_name="lessons") as user:
        await user.wait_until("page 1 of 4")
        await user.press_keys("1")
        await user.wait_until("✓ Right.")
        await user.press_keys("enter", "escape")
        await user.wait_until("What to do instead at page 2, 0 of 1 right")


async def test_list_omits_a_stored_page_that_the_lesson_no_longer_has():
    write_progress("13-what-to-do", page=8)
    async with run_app(tab_name="lessons") as user:
        assert "What to do instead" in user.screen
        assert "at page" not in user.screen


async def test_reworded_question_is_not_scored_twice():
    key = "How many places can a model hide?: how many models is that?"
    write_progress("11-streaks-and-models", page=1, predictions={key: False})
    async with run_app(lesson=load_lesson("11"), tab_name="lessons") as user:
        await user.press_keys("3", "escape")
        await user.wait_until("0 of 1 right")


async def test_footnote_describes_the_final_model_only_at_the_verdict():
    write_progress("4-crowding-out", page=1)
    async with run_app(lesson=load_lesson("4"), tab_name="lessons") as user:
        await assert_fully_displayed(user, user.app.active_tab.player.page.text)
        assert re.search(r"1 ○ x14 .* 2 ● x43 0\.0[0-4]", user.unwrapped_text)
        assert "replicates" not in user.screen
        await user.press_keys("v")
        await user.wait_until("select 6 or more noise variables, and")
        await user.press_keys("left")
        assert "replicates" not in user.screen
