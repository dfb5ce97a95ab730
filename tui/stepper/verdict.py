"""The panel that compares what a paper would report about the final model with the truth."""

from collections.abc import Sequence

from rich.text import Text
from textual.reactive import var

from stepaway.reports.tables.reported_vs_true import build_reported_vs_true_table
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.lines import LineWidget, fit_text_to_width

_DIVIDER = "│ "


class VerdictPanel(LineWidget):
    """Draws two columns: reported results on the left, and true ones on the right."""

    view_state: var[StepViewState | None] = var(None, init=False)

    @staticmethod
    def is_applicable(view_state: StepViewState) -> bool:
        """Return whether `view_state` is the last frame of a successful fit, with truth shown."""
        return (
            view_state.is_at_end
            and view_state.narrator.shows_truth
            and not view_state.trace.has_failed
        )

    def on_mount(self) -> None:
        self.border_title = "If this were published"

    def watch_view_state(self) -> None:
        self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        if not (self.view_state and self.is_applicable(self.view_state)):
            return []
        table = build_reported_vs_true_table(self.view_state.narrator)
        palette = self.palette
        left_text_width, right_text_width = (
            max(map(len, cells)) for cells in zip(table.headers, *table.rows, strict=True)
        )
        spare_width = width - len(_DIVIDER) - right_text_width
        left_width = max(min(width // 2, spare_width), left_text_width)

        def render_row(cells: Sequence[str], left_style: str, right_style: str) -> Text:
            return Text.assemble(
                (fit_text_to_width(cells[0], left_width), left_style),
                (_DIVIDER, palette.muted),
                (cells[1], right_style),
            )

        heading = render_row(
            table.headers, f"bold underline {palette.training}", f"bold underline {palette.holdout}"
        )
        lines = [heading]
        is_double_spaced = height > 2 * len(table.rows)
        for row in table.rows:
            if is_double_spaced:
                lines.append(render_row(["", ""], "", ""))
            lines.append(render_row(row, "", "bold"))
        return lines
