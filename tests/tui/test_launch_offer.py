"""The welcome on a first launch, and the offer to resume a batch that an exit interrupted."""

import json
from pathlib import Path

import pytest
from command import count_saved_replicates
from screen import run_app
from terminal import PseudoTerminal

import stepaway
from stepaway.scenarios.catalogue import get_data_directory
from stepaway.scenarios.stored_runs import list_stored_runs
from stepaway.teaching.lessons import load_lesson
from stepaway.teaching.progress_file import edit_progress, load_progress
from stepaway.tui.launch_offer import take_launch_offer

RIGHT = "\x1b[C"


def write_progress_file(text):
    path = get_data_directory("progress.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


async def queue_long_batch(user, scenario_name):
    await user.press_keys("o")
    await user.submit_text(scenario_name)
    await user.submit_text("1e9")


def test_only_the_first_launch_shows_the_welcome_and_the_right_arrow_steps_at_once():
    for expects_welcome in (True, False):
        with PseudoTerminal(is_new_user=True) as terminal:
            terminal.wait_until("Start")
            terminal.send_keys(RIGHT)
            terminal.wait_until("Step 1")
        assert (b"Welcome to stepaway" in terminal.output) == expects_welcome


@pytest.mark.parametrize("is_prebuilt", [False, True])
async def test_enter_on_the_welcome_opens_lesson_1(is_prebuilt):
    async with run_app(offer=take_launch_offer(can_welcome=True)) as user:
        if is_prebuilt:
            await user.app._get_or_mount_tab("lessons")
        assert "Stepwise regression builds a model" in user.screen
        await user.press_keys("enter")
        assert user.app.active_tab.player.lesson.key == load_lesson("1").key
        assert await user.wait_for_text("page 1 of")
        assert "Welcome to stepaway" not in user.screen
        await user.press_keys("escape")
        assert not user.app.active_tab.player.display


async def test_another_key_closes_the_welcome_and_enter_then_opens_no_lesson():
    async with run_app(offer=take_launch_offer(can_welcome=True)) as user:
        await user.press_keys("right", "enter")
        assert "Step 1 " in user.screen
        assert "Welcome to stepaway" not in user.screen


def test_a_launch_that_cannot_welcome_leaves_the_welcome_for_a_later_one():
    assert take_launch_offer(can_welcome=False) is None
    assert take_launch_offer(can_welcome=True).title == "Welcome to stepaway"


def test_an_older_progress_file_is_kept_whole_and_its_user_is_not_welcomed():
    stored = {
        "format": 1,
        "lessons": {"a": {"page": 2, "finished": True, "predictions": {"q": True}}},
        "blind_rounds": 1,
        "blind_right": 7,
        "blind_judged": 10,
    }
    path = write_progress_file(json.dumps(stored))
    assert take_launch_offer(can_welcome=True) is None
    with edit_progress() as progress:
        progress.interrupted_runs = ["run.sqlite"]
    assert stored.items() <= json.loads(path.read_text()).items()


def test_an_unreadable_progress_file_is_kept_and_gives_no_welcome():
    path = write_progress_file("{")
    assert take_launch_offer(can_welcome=True) is None
    assert path.read_text() == "{"


@pytest.mark.usefixtures("compiled")
def test_quitting_in_mid_batch_says_what_is_saved_and_the_next_launch_resumes_it():
    with PseudoTerminal("demo", "--set", "data.candidates=1000") as terminal:
        terminal.wait_until("Start")
        terminal.send_keys("b")
        terminal.wait_until("/s, ")
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0
    (path,) = list_stored_runs()
    saved_count = count_saved_replicates(path)
    sentence = f"is saved, with {saved_count:,} of 100,000 replicates done."
    assert terminal.output.decode().endswith(
        f"{sentence}\r\nStart stepaway again to resume it.\r\n"
    )
    with PseudoTerminal() as terminal:
        terminal.wait_until(sentence)
        terminal.send_keys("\r")
        terminal.wait_until("/s, ")
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0
    assert count_saved_replicates(path) > saved_count
    assert list_stored_runs() == [path]


@pytest.mark.usefixtures("compiled")
async def test_a_queued_batch_is_not_called_saved_and_a_declined_offer_is_not_repeated():
    async with run_app(tab_name="batches") as user:
        await queue_long_batch(user, "smith-2018")
        await user.wait_until("left")
        await user.press_keys("escape")
        await queue_long_batch(user, "cycling")
        await user.wait_until("queued")
    saved_sentence, queued_sentence, _ = user.app.exit_sentences
    assert saved_sentence.startswith("The batch smith-2018 is saved")
    assert queued_sentence == "The batch cycling was stopped before any of it was saved."
    async with run_app(offer=take_launch_offer(can_welcome=False)) as user:
        assert "Press enter to resume it." in user.screen
        await user.press_keys("]")
        await user.wait_until("partial")
    assert user.app.exit_sentences == []
    assert take_launch_offer(can_welcome=False) is None


@pytest.mark.usefixtures("compiled")
def test_finished_deleted_and_damaged_runs_are_not_offered():
    stepaway.run("cycling", replicates=10, out="done.sqlite")
    Path("damaged.sqlite").write_text("not a database")
    with edit_progress() as progress:
        progress.interrupted_runs = ["done.sqlite", "deleted.sqlite", "damaged.sqlite"]
    assert take_launch_offer(can_welcome=False) is None
    assert load_progress().interrupted_runs == []
