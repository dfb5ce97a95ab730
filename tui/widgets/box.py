"""Containers that never scroll. app.tcss gives them their layouts."""

from stepaway.tui.textual_overrides import SinglePaintWidget


class Column(SinglePaintWidget):
    """A container that stacks its children vertically."""


class Row(SinglePaintWidget):
    """A container that arranges its children side by side."""
