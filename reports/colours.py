"""Define the colour palettes.

Blue and orange are distinguishable with colour blindness. Colour never carries a meaning alone.
"""

from dataclasses import dataclass

from stepaway.engine.trace.dataset import TermRole


@dataclass(frozen=True)
class Palette:
    """Holds Rich styles. Those that begin with # are also valid Matplotlib colours."""

    true: str
    nuisance: str
    training: str
    holdout: str
    accent: str
    muted: str

    def get_truth_colour(self, truth: TermRole | None) -> str:
        """Return the colour of a true or nuisance term, or "" if `truth` is None."""
        if truth is None:
            return ""
        return self.true if truth == TermRole.TRUE else self.nuisance

    def get_role_colour(self, role: str) -> str:
        """Return the colour of a series with this `Series.role`; an unknown role is muted."""
        if role in tuple(TermRole):
            return self.get_truth_colour(TermRole(role))
        colour_by_role = {"fitted": self.training, "fresh": self.holdout, "tuning": self.accent}
        return colour_by_role.get(role, self.muted)

    @property
    def series_colours(self) -> tuple[str, ...]:
        """Return the colour cycle for series that have no role."""
        return self.true, self.nuisance, self.training, self.holdout, self.accent


DARK_PALETTE = Palette("#5fafff", "#ff9f43", "#6fd7a0", "#d7a0ff", "#ffd75f", "#8d96a5")
LIGHT_PALETTE = Palette("#005fc7", "#c24e00", "#0a7a48", "#8626c9", "#8a5a00", "#666e7a")
