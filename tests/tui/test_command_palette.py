"""Textual's command palette, with the app's commands and themes."""

import re

from screen import run_app


async def test_commands_are_listed_with_their_keys_and_no_text_is_markup():
    async with run_app() as user:
        await user.press_keys("ctrl+p")
        await user.wait_until("→ Take one step")
        user.type_text("previous tab")
        await user.wait_until("[ Go to the previous tab")
        await user.press_keys("ctrl+u")
        await user.submit_text("[/b][red")
        await user.wait_until("No matches found")
        assert "[/b][red" in user.screen


async def test_a_clicked_command_runs():
    async with run_app() as user:
        await user.press_keys("ctrl+p")
        user.type_text("take one step")
        await user.wait_until_idle()
        await user.wait_until(lambda: "Take one step" in user.screen and "Play," not in user.screen)
        await user.pilot.click("CommandList", offset=(20, 1))
        assert await user.wait_for_text("x84 entered")


async def test_a_command_that_depends_on_the_focus_runs():
    async with run_app(tab_name="batches") as user:
        await user.press_keys("ctrl+p")
        await user.submit_text("scenario in the Step tab")
        await user.wait_until(lambda: user.app.active_tab.id == "step")


async def test_any_theme_can_be_chosen_on_an_ascii_terminal():
    async with run_app(ascii_only=True) as user:
        await user.press_keys("ctrl+p")
        await user.wait_until("Take one step")
        assert user.screen.isascii()
        assert not re.search(r"\?\?", user.screen)  # the fallback for an emoji
        await user.submit_text("colour themes")
        await user.wait_until("Search for themes")
        await user.submit_text("nord")
        await user.wait_until(lambda: user.app.theme == "nord")


async def test_the_palette_does_not_open_over_a_dialog():
    async with run_app() as user:
        await user.press_keys("e", "ctrl+p")
        assert len(user.app.screen_stack) == 2
