"""The Batches tab: running, queueing, viewing and exporting batches and audits."""

import json
import re
from pathlib import Path

import pytest
from command import count_saved_replicates, spawn_cli
from screen import run_app

import stepaway
from stepaway.api.auditing import load_table
from stepaway.datasets.options import TableOptions
from stepaway.engine.methods import Method
from stepaway.scenarios.loading import list_scenarios
from stepaway.scenarios.stored_runs import list_stored_runs
from stepaway.tui.batches.differences import describe_differences
from stepaway.tui.data_sources import UserTableSource

pytestmark = pytest.mark.usefixtures("compiled")


async def queue_batch(user, scenario_name, replicate_count):
    await user.press_keys("o")
    await user.submit_text(scenario_name)
    await user.submit_text(str(replicate_count))


async def test_batch_key_runs_the_current_scenario_and_replicates_reopen_in_the_stepper():
    async with run_app(settings={"data.candidates": 10}) as user:
        await user.press_keys("b")
        await user.wait_until("100,000 replicates;")
        await user.wait_until(" done ")
        accumulator = stepaway.open_run(list_stored_runs()[0]).results.get_accumulator(0, 0)
        await user.wait_until(f"{accumulator.estimate_metric('selected').value:.3f} ±")
        await user.press_keys("s", "down", "enter")
        await user.wait_until(f"replicate {accumulator.get_extreme_replicate('worst')}")
        await user.wait_until("Of 100,000 replicates")
        assert await user.wait_for_text(" 0% have a higher holdout RMSE than this one")
        fit_measures = user.app.active_tab.trace_view.view_state.state.fit_measures
        assert fit_measures["rmse_out"] == pytest.approx(accumulator.get_max_score("worst"))
        await user.press_keys("]", "s", "end", "enter")
        await user.submit_text("77")
        assert await user.wait_for_text("replicate 77")


async def test_batches_can_be_queued_paused_resumed_and_cancelled_and_are_saved_on_exit():
    async with run_app(tab_name="batches") as user:
        await queue_batch(user, "smith-2018", "1e9")
        await user.wait_until("left")
        await user.press_keys("escape")
        await queue_batch(user, "cycling", 500)
        await user.wait_until("queued")
        await user.press_keys("escape", "down", "space")
        await user.wait_until(lambda: re.search(r"cycling .* done 500 of 500", user.screen))
        assert re.search(r"smith-2018 .* paused", user.screen)
        (path,) = (path for path in list_stored_runs() if "smith" in path.name)
        paused_count = count_saved_replicates(path)
        await user.press_keys("space")
        await user.wait_until(lambda: count_saved_replicates(path) > paused_count > 0)
        await user.press_keys("k")
        await user.wait_until("cancelled")
        await user.press_keys("space")
        await user.wait_until("running")
    async with run_app(tab_name="batches") as user:
        assert await user.wait_for_text(
            f"partial {count_saved_replicates(path):,} of 1,000,000,000"
        )


async def test_grid_run_shows_every_view_and_exports_every_format():
    stepaway.run("false-confidence", replicates=200, out="grid.sqlite")
    async with run_app(tab_name="batches") as user:
        await user.wait_until("done 1,200")
        await user.press_keys("shift+tab", "enter")
        await user.wait_until("Coverage and bias of the naive estimates")
        for suffix in ("csv", "json", "md", "tex"):
            await user.press_keys("x")
            await user.submit_text(f"out.{suffix}")
        await user.press_keys("x")
        await user.submit_text("out.csv")
        assert "exists already" in user.unwrapped_text
        await user.press_keys("escape")
        user.app.clear_notifications()
        for title in (
            "Model size (largest",
            "True variables found",
            "holdout = training",
            "Selected by candidates",
        ):
            await user.press_keys("right")
            await user.wait_until(title)
        await user.press_keys("Y", "down", "enter", "A", "home", "enter")
        await user.wait_until("True found by true_variables")
        await user.press_keys("x", "enter", "right")
        await user.wait_until("True found by method")
    expected_report = json.loads(stepaway.open_run("grid.sqlite").render("json"))
    assert json.loads(Path("out.json").read_text()) == expected_report
    assert all(
        Path(name).stat().st_size
        for name in ("out.csv", "out.md", "out.tex", "false-confidence-grid.png")
    )


async def test_headless_run_is_listed_and_shows_results_but_cannot_be_paused():
    with spawn_cli(
        "run", "cycling", "--replicates", "1e9", "--workers", 1, "--out", "run.sqlite"
    ) as process:
        try:
            async with run_app(tab_name="batches") as user:
                await user.wait_until("headless")
                await user.press_keys("shift+tab", "enter")
                await user.wait_until("noise share")
                await user.press_keys("space")
                assert await user.wait_for_text("Another process")
        finally:
            process.terminate()


async def test_invalid_user_scenario_is_listed_with_its_error():
    Path("a[b].toml").write_text("[data]\ncandidats = 3")
    async with run_app(tab_name="batches") as user:
        assert await user.wait_for_text(
            'a[b].toml: data.candidats: unknown key. Did you mean "candidates"'
        )


async def test_audit_runs_in_the_background_and_shows_its_report():
    stepaway.trace("cycling").save_data("d.csv")
    table = load_table("d.csv", TableOptions("y"))
    data_source = UserTableSource(table, Method(), 1, resample_count=50)
    async with run_app(data_source=data_source) as user:
        await user.press_keys("a")
        await user.wait_until("Selection: forward")
        await user.press_keys("end")
        assert await user.wait_for_text("No check can show")


@pytest.mark.parametrize("run_count", [0, 2])
@pytest.mark.parametrize("key", ["up", "down"])
async def test_either_arrow_reaches_every_run_and_scenario(key, run_count):
    for seed in range(run_count):
        stepaway.run(
            stepaway.load_scenario("cycling", {"seed": seed}), replicates=10, out=f"{seed}.sqlite"
        )
    async with run_app(tab_name="batches") as user:
        await user.wait_until(lambda: user.screen.count("done 10 of 10") == run_count)
        expected_rows = {("runs", index) for index in range(run_count)}
        expected_rows |= {("scenarios", index) for index in range(len(list_scenarios()))}
        visited_rows = set()
        for _ in expected_rows:
            await user.press_keys(key)
            visited_rows.add((user.app.focused.id, user.app.focused.highlighted))
    assert visited_rows == expected_rows


async def test_runs_of_one_scenario_are_listed_with_what_differs():
    for file_name, candidate_count in (("a", 10), ("b", 20), ("c", 20)):
        scenario = stepaway.load_scenario("smith-2018", {"data.candidates": candidate_count})
        stepaway.run(scenario, replicates=10, out=f"{file_name}.sqlite")
    stepaway.run("cycling", replicates=10, out="d.sqlite")
    async with run_app(tab_name="batches", size=(100, 40)) as user:
        await user.wait_until(lambda: user.screen.count("done 10 of 10") == 4)
        assert re.search(r"candidates 10 +│", user.screen)
        assert re.search(r"candidates 20, in \S+/b.sqlite", user.screen)
        assert re.search(r"candidates 20, in \S+/c.sqlite", user.screen)
        assert "d.sqlite" not in user.screen


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        ([{"a": "1"}], [""]),
        ([{"a": "1", "b": "2"}, {"a": "1", "b": "3"}], ["b 2", "b 3"]),
        ([{"a": "1", "b": "2"}, {"a": "2", "b": "3"}], ["a 1", "a 2"]),
        ([{"a": "1"}, {"a": "1", "b": "3"}], ["b default", "b 3"]),
        ([{"a": "x" * 30, "b": "2"}, {"a": "y", "b": "3"}], ["b 2", "b 3"]),
    ],
)
def test_differences_name_only_the_settings_that_separate_runs(group, expected):
    assert describe_differences(group) == expected
