"""Regenerate the images in docs/captures from the real app: `make captures`."""

import asyncio
import os
import re
import tempfile
import tomllib
from pathlib import Path

from screen import run_app

import stepaway
from stepaway.teaching.lessons import load_lesson
from stepaway.tui.screenshot import export_screen_svg

CAPTURES_DIRECTORY = Path(__file__).parents[2] / "docs" / "captures"
FRAME_SECONDS = 1.6


async def capture_screenshot(user):
    """Return the current screen as SVG."""
    await user.pilot.pause(0.3)
    return export_screen_svg(user.app)


async def save_screenshot(user, name):
    (CAPTURES_DIRECTORY / f"{name}.svg").write_text(await capture_screenshot(user), "utf-8")


async def save_animation(user, name, keys):
    """Save a looping SVG of the current screen, followed by the screen after each of `keys`.

    Each frame is a layer that covers the earlier ones. The last is shown three times as long.
    """
    frames = [await capture_screenshot(user)]
    for key in keys:
        await user.press_keys(key)
        frames.append(await capture_screenshot(user))
    total_seconds = FRAME_SECONDS * (len(frames) + 2)
    layers = [f"<g>{frames[0]}</g>"]
    for index, frame in enumerate(frames[1:], 1):
        animate_tag = (
            '<animate attributeName="opacity" values="0;1" calcMode="discrete" '
            f'keyTimes="0;{FRAME_SECONDS * index / total_seconds:.3f}" dur="{total_seconds:.1f}s" '
            'repeatCount="indefinite"/>'
        )
        layers.append(f"<g>{animate_tag}{frame}</g>")
    view_box = re.search(r'viewBox="[^"]*"', frames[0])[0]
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {view_box}>{"".join(layers)}</svg>'
    (CAPTURES_DIRECTORY / f"{name}.svg").write_text(re.sub(r"\n\s*", "\n", svg), "utf-8")


def save_figures():
    """Run the first scenario in docs/studies.md, and save the plot of its estimates of x2."""
    markdown = (CAPTURES_DIRECTORY.parent / "studies.md").read_text("utf-8")
    scenario_toml = re.search(r"```toml\n(.*?)```", markdown, re.DOTALL)[1]
    run = stepaway.run(stepaway.make_scenario(**tomllib.loads(scenario_toml)))
    run.plot(CAPTURES_DIRECTORY / "estimates.png", "estimates", variable="x2", force=True)


async def main():
    save_figures()
    async with run_app() as user:
        await save_animation(user, "stepper", [*["right"] * 10, "v"])
        await user.press_keys("b")
        await user.wait_until("done")
        await user.wait_until("100,000 replicates;")
        await save_screenshot(user, "batch")
    async with run_app(size=(160, 45)) as user:
        await user.press_keys("end")
        await save_screenshot(user, "stepper-wide")
    async with run_app(lesson=load_lesson("3"), tab_name="lessons") as user:
        await user.press_keys("2")
        await user.wait_until("1,000 replicates of each setting.")
        await save_screenshot(user, "lesson")


if __name__ == "__main__":
    CAPTURES_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ.update(STEPAWAY_DATA=data_directory, COLORTERM="truecolor", FORCE_COLOR="1")
        asyncio.run(main())
