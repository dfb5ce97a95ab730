"""Tests of the SVG of the screen."""

import re
from xml.etree import ElementTree

import pytest
from screen import run_app

from stepaway.tui.screenshot import export_screen_svg


@pytest.mark.parametrize("keys", [["end"], ["?"]], ids=["verdict", "dialog"])
async def test_each_word_has_the_coordinates_of_its_cell(keys):
    async with run_app() as user:
        await user.press_keys(*keys)
        rows = user.screen.split("\n")
        root = ElementTree.fromstring(export_screen_svg(user.app))
    svg_rows = [[" "] * 80 for _ in rows]
    for text in root.findall("{*}text"):
        for span in text:
            assert " " not in span.text
            column = int(span.get("x")) // 12 - 1
            svg_rows[int(text.get("y")) // 24 - 1][column : column + len(span.text)] = span.text
    shape_pattern = "[\u2500-\u259f\u2800-\u28ff]"
    assert [re.sub(shape_pattern, " ", "".join(row)) for row in svg_rows] == [
        re.sub(shape_pattern, " ", row) for row in rows
    ]


async def test_borders_are_shapes_at_the_coordinates_of_their_cells():
    async with run_app() as user:
        rows = user.screen.split("\n")
        svg = export_screen_svg(user.app)
    expected_corners = {
        (12 * column + 17, 24 * row + 12)
        for row, line in enumerate(rows)
        for column, glyph in enumerate(line)
        if glyph == "│"
    }
    corners = {(int(x), int(y)) for x, y in re.findall(r"M(\d+) (\d+)h2v24", svg)}
    assert expected_corners
    assert corners == expected_corners
