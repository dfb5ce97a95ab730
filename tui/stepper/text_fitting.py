"""Fit text to the available space by choosing shorter wording, instead of truncating it."""

import re
from collections.abc import Sequence

from rich.cells import cell_len
from rich.text import Text

from stepaway.tui.widgets.lines import Paragraph

BORDER_LABEL_MARGIN = 2  # a border's title or subtitle is this much narrower than the content
_SENTENCE_END_PATTERN = re.compile(r"(?<!s\.d)(?<!s\.e)[.?!](?= )")


def choose_fitting_text(alternatives: Sequence[str], width: int) -> str:
    """Return the first of `alternatives` that fits in `width` cells, or else the last."""
    return next((text for text in alternatives if cell_len(text) <= width), alternatives[-1])


class SentenceParagraph(Paragraph):
    """A paragraph that omits the final sentences that do not fit in its height."""

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        plain = self._text.plain
        sentence_ends = [match.end() for match in _SENTENCE_END_PATTERN.finditer(plain)]
        for end in (len(plain), *reversed(sentence_ends)):
            text = self._text if end == len(plain) else self._text[:end]
            lines = list(text.wrap(self.app.console, max(width, 1)))
            if len(lines) <= height:
                return lines
        return super().draw_lines(width, height)


class GrowingParagraph(SentenceParagraph):
    """A paragraph that grows to `MAX_LINE_COUNT` lines before it omits a sentence."""

    MAX_LINE_COUNT = 3
    _line_count = 1

    def show_text(self, text: Text | str) -> None:
        super().show_text(text)
        self._update_min_height()

    def on_resize(self) -> None:
        self._update_min_height()

    def _update_min_height(self) -> None:
        """Set the minimum height to that of the wrapped text. Only a change causes a layout."""
        # A hidden paragraph has no size yet. Assuming the screen's width avoids a second layout.
        width = self.size.width or self.app.size.width - self.styles.gutter.width
        line_count = 1
        if 0 < width < self._text.cell_len:
            line_count = min(len(self._text.wrap(self.app.console, width)), self.MAX_LINE_COUNT)
        if line_count != self._line_count:
            self._line_count = line_count
            self.styles.min_height = line_count
