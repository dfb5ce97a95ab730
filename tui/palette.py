"""The app's Textual themes, and the colour palette for each."""

from textual.theme import Theme

from stepaway.engine.trace.dataset import TermRole
from stepaway.reports.colours import DARK_PALETTE, LIGHT_PALETTE, Palette

TRUTH_GLYPHS = {TermRole.TRUE: "●", TermRole.PROXY: "◐", TermRole.NOISE: "○", None: "·"}

DARK_THEME = Theme(
    "stepaway-dark",
    primary="#5fafff",
    secondary="#d7a0ff",
    accent="#ffd75f",
    foreground="#e4e6eb",
    background="#14171c",
    surface="#1c2027",
    panel="#262b35",
    error="#ff7b72",
)
LIGHT_THEME = Theme(
    "stepaway-light",
    primary="#005fc7",
    secondary="#8626c9",
    accent="#8a5a00",
    foreground="#1c2027",
    background="#fcfcfa",
    surface="#f0f1f2",
    panel="#e1e4e8",
    error="#c21d1d",
    dark=False,
)


_ANSI_DARK_PALETTE = Palette(
    "bright_cyan", "bright_yellow", "bright_green", "bright_magenta", "bright_white", "dim"
)
_ANSI_LIGHT_PALETTE = Palette("blue", "red", "green", "magenta", "black", "dim")


def get_palette(theme: Theme) -> Palette:
    """Return the colours for drawing under `theme`: named ANSI colours for an ANSI theme."""
    if theme.ansi:
        return _ANSI_DARK_PALETTE if theme.dark else _ANSI_LIGHT_PALETTE
    return DARK_PALETTE if theme.dark else LIGHT_PALETTE
