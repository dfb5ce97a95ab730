"""Export the screen as an SVG whose layout does not depend on the renderer or its fonts.

Each word has its own x coordinate, because some renderers collapse spaces and ignore `textLength`.
Borders, bars and braille dots are drawn as shapes, so that they join up in any font.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from typing import Any

from rich.cells import cell_len
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.app import App

from stepaway.tui.textual_overrides import render_screen_lines

_CELL_WIDTH = 12
_CELL_HEIGHT = 24
_BASELINE = 18
_MARGIN = 12
_FONT = 'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="20"'
# A run of one box or block glyph; a word in ASCII; or one other glyph, with its combining marks.
_TOKEN_PATTERN = re.compile(r"([\u2500-\u259f])\1*|[!-~]+|[^\x00-\x20][\u0300-\u036f]*")

type _Rectangle = tuple[int, int, int, int]  # x, y, width, height, within a cell

_ARMS: dict[str, _Rectangle] = {
    "─╴╮╯┐┘┤┬┴┼": (0, 11, 7, 2),
    "─╶╭╰┌└├┬┴┼": (5, 11, 7, 2),
    "│╵╰╯└┘├┤┴┼": (5, 0, 2, 13),
    "│╷╭╮┌┐├┤┬┼": (5, 11, 2, 13),
    "━╸┓┛": (0, 10, 8, 4),
    "━╺┏┗": (4, 10, 8, 4),
    "┃┗┛": (4, 0, 4, 14),
    "┃┏┓": (4, 10, 4, 14),
}
_RECTANGLES_BY_GLYPH: dict[str, list[_Rectangle]] = {
    **{
        glyph: [arm for glyphs, arm in _ARMS.items() if glyph in glyphs] for glyph in "".join(_ARMS)
    },
    **{glyph: [(0, 24 - 3 * size, 12, 3 * size)] for size, glyph in enumerate("▁▂▃▄▅▆▇█", 1)},
    **{glyph: [(0, 0, 3 * size // 2, 24)] for size, glyph in enumerate("▏▎▍▌▋▊▉", 1)},
    "─": [(0, 11, 12, 2)],
    "━": [(0, 10, 12, 4)],
    "│": [(5, 0, 2, 24)],
    "▀": [(0, 0, 12, 12)],
    "▔": [(0, 0, 12, 3)],
    "▐": [(6, 0, 6, 24)],
    "▕": [(10, 0, 2, 24)],
}
# The (x, y) of the dot for each bit of a braille pattern, from the least significant.
_BRAILLE_DOTS = ((1, 1), (1, 7), (1, 13), (7, 1), (7, 7), (7, 13), (1, 19), (7, 19))


def export_screen_svg(app: App[Any]) -> str:
    """Return the current screen of `app` as a self-contained SVG document."""
    theme = app.ansi_theme
    background_paths: dict[str, list[str]] = defaultdict(list)  # path data, by colour
    shape_paths: dict[str, list[str]] = defaultdict(list)
    text_elements = []
    for row, segments in enumerate(render_screen_lines(app)):
        x = _MARGIN
        y = _MARGIN + row * _CELL_HEIGHT
        for text, segment_style, _ in segments:
            style = segment_style or Style()
            foreground, background = _resolve_colours(style, theme)
            width = cell_len(text) * _CELL_WIDTH
            background_paths[background].append(_format_rectangle(x, y, width, _CELL_HEIGHT))
            if style.underline:
                shape_paths[foreground].append(_format_rectangle(x, y + _BASELINE + 3, width, 1))
            spans = []
            for token_x, token in _locate_tokens(text, x):
                if path_data := _format_shapes(token, token_x, y):
                    shape_paths[foreground].append(path_data)
                else:
                    spans.append(f'<tspan x="{token_x}">{escape(token, quote=False)}</tspan>')
            if spans:
                attributes = f'y="{y + _BASELINE}" fill="{foreground}"{_format_font_style(style)}'
                text_elements.append(f"<text {attributes}>{' '.join(spans)}</text>")
            x += width
    image_width = app.size.width * _CELL_WIDTH + 2 * _MARGIN
    image_height = app.size.height * _CELL_HEIGHT + 2 * _MARGIN
    # The most frequent background also fills the margin.
    base_colour = max(background_paths, key=lambda colour: len(background_paths[colour]))
    del background_paths[base_colour]
    paths = [
        f'<path fill="{colour}" d="{"".join(path_data)}"/>'
        for colour, path_data in (*background_paths.items(), *shape_paths.items())
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {image_width} {image_height}" '
            f"{_FONT}>",
            f'<rect width="{image_width}" height="{image_height}" rx="8" fill="{base_colour}"/>',
            *paths,
            *text_elements,
            "</svg>\n",
        ]
    )


def _resolve_colours(style: Style, theme: TerminalTheme) -> tuple[str, str]:
    """Return the foreground and background of `style` in hexadecimal, with defaults of `theme`."""
    foreground = style.color.get_truecolor(theme) if style.color else theme.foreground_color
    background = theme.background_color
    if style.bgcolor:
        background = style.bgcolor.get_truecolor(theme, foreground=False)
    return (background.hex, foreground.hex) if style.reverse else (foreground.hex, background.hex)


def _format_font_style(style: Style) -> str:
    """Return the SVG attributes for the weight, slant and dimness of `style`."""
    attributes = (
        (style.bold, ' font-weight="bold"'),
        (style.italic, ' font-style="italic"'),
        (style.dim, ' opacity="0.6"'),
    )
    return "".join(attribute for is_set, attribute in attributes if is_set)


def _locate_tokens(text: str, start_x: int) -> Iterator[tuple[int, str]]:
    """Yield the x coordinate and text of each token. Only horizontal bars stay in runs."""
    for match in _TOKEN_PATTERN.finditer(text):
        x = start_x + cell_len(text[: match.start()]) * _CELL_WIDTH
        if match[1] and not _is_full_width(match[1]):
            yield from ((x + index * _CELL_WIDTH, glyph) for index, glyph in enumerate(match[0]))
        else:
            yield x, match[0]


def _is_full_width(glyph: str) -> bool:
    """Return whether `glyph` is drawn as one rectangle that spans the width of its cell."""
    return [width for _, _, width, _ in _RECTANGLES_BY_GLYPH.get(glyph, [])] == [_CELL_WIDTH]


def _format_shapes(token: str, x: int, y: int) -> str:
    """Return the path data of `token` in the cell at (`x`, `y`), or "" if it is drawn as text."""
    rectangles = _RECTANGLES_BY_GLYPH.get(token[0], [])
    if "\u2800" <= token[0] <= "\u28ff":
        bits = ord(token[0])
        rectangles = [(*dot, 4, 4) for bit, dot in enumerate(_BRAILLE_DOTS) if bits >> bit & 1]
    return "".join(
        _format_rectangle(x + left, y + top, width * len(token), height)
        for left, top, width, height in rectangles
    )


def _format_rectangle(x: int, y: int, width: int, height: int) -> str:
    return f"M{x} {y}h{width}v{height}h-{width}z"
