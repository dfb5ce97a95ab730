"""ASCII fallbacks for terminals without Unicode. Each is as wide as the glyph that it replaces."""

import codecs
import locale
import os
import sys
import unicodedata
from functools import cache

from rich.cells import cell_len
lazy import psutil

# Python sets LC_CTYPE to one of these when it starts in the C locale (PEP 538).
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")

_GLYPHS_BY_ASCII = {
    "=": "━",
    "-": "─┈╌╍╴╶╸╺–—−▁▔",
    "|": "╷│┃┆┊╎▏▕▊▎",
    "+": "╭╮╰╯┌┐└┘├┤┬┴┼┏┓┗┛┣┫┳┻╋┠┨┯┷┝┥┰┸╂┿",
    "#": "█▉▋▌▐▀▄▂▃▅▆▇■",
    "*": "●◆",
    "o": "○",
    "c": "◐",
    ".": "·•…░",
    "<": "←‹◀≤",
    ">": "→›▶▸≥",
    "^": "↑▲",
    "v": "↓▼✓",
    "x": "×✗χ",
    "2": "²",
    "~": "±≈",
    "'": "’‘",
    '"': "“”",
}


def _braille_to_ascii(bits: int) -> str:
    """Return the ASCII character that best resembles the braille dot pattern `bits`."""
    top_dots = bits & 0b00001001
    middle_dots = bits & 0b00110110
    bottom_dots = bits & 0b11000000
    if bits.bit_count() > 3 or (top_dots and bottom_dots):
        return ":"
    if middle_dots:
        return "-"
    if top_dots:
        return "'"
    return "." if bottom_dots else " "


class _AsciiFallbackTable(dict[int, str]):
    """A table for `str.translate` that computes and caches the fallback of an unlisted glyph."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        plain = unicodedata.normalize("NFKD", character)[0]
        if "\u2800" <= character <= "\u28ff":  # braille patterns
            plain = _braille_to_ascii(code - 0x2800)
        elif "\u2500" <= character <= "\u259f":  # box drawing, then block elements
            plain = "#" if character >= "\u2580" else "+"
        elif plain >= "\x7f":
            plain = "?"
        self[code] = character if character.isascii() else plain * cell_len(character)
        return self[code]


_ASCII_FALLBACKS = _AsciiFallbackTable(
    {ord(glyph): plain for plain, group in _GLYPHS_BY_ASCII.items() for glyph in group}
)


def to_ascii(text: str) -> str:
    """Return `text` in ASCII, with the same width in terminal cells."""
    return text if text.isascii() else text.replace(" ± ", "+/-").translate(_ASCII_FALLBACKS)


def has_unicode_terminal() -> bool:
    """Return whether stdout and the user's locale are both UTF-8.

    Python writes UTF-8 in any locale, but a terminal in the C locale may not decode it.
    """
    if not _is_utf8(sys.stdout.encoding):
        return False
    if sys.platform == "win32":
        return True
    if os.environ.get("LC_CTYPE") in _COERCED_LOCALES:
        name = os.environ.get("LC_ALL") or _get_initial_lc_ctype() or os.environ.get("LANG", "")
        return "utf" in name.lower()
    return _is_utf8(locale.getencoding())


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


@cache
def _get_initial_lc_ctype() -> str:
    """Return LC_CTYPE as the process received it, before Python could overwrite it."""
    return str(psutil.Process().environ().get("LC_CTYPE", ""))
