"""The panel that lists the current model's estimates beside their true values."""

import math
from collections.abc import Sequence
from textwrap import wrap

from rich.text import Text

from stepaway.engine.trace.dataset import TermRole
from stepaway.reports.numbers import format_count, format_fixed
from stepaway.tui.stepper.model_table import ModelTable
from stepaway.tui.stepper.scrolling import ScrollingPanel
from stepaway.tui.stepper.text_fitting import BORDER_LABEL_MARGIN, choose_fitting_text
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.lines import fit_text_to_width

_NULL_MODEL_TEXT = "The null model has no variables: it predicts the same for every row."
_MIN_LEGEND_WIDTH = 63


class ModelPanel(ScrollingPanel):
    """Shows one row for each coefficient, in the view state's `display_order`."""

    @property
    def is_marking(self) -> bool:
        """Whether the user can mark terms, which is at the verdict while the truth is hidden."""
        view_state = self.view_state
        return bool(
            view_state
            and view_state.narrator.hides_truth
            and view_state.is_at_end
            and view_state.marked_terms is not None
        )

    @property
    def has_cursor(self) -> bool:
        return self.is_marking or super().has_cursor

    @property
    def cursor_term(self) -> int | None:
        terms = _list_row_terms(self.view_state) if self.view_state else []
        return terms[min(self.cursor_index, len(terms) - 1)] if terms else None

    def watch_view_state(
        self, previous: StepViewState | None, view_state: StepViewState | None
    ) -> None:
        if view_state is None:
            return
        if previous and previous.trace is not view_state.trace:
            self.cursor_index = 0
        if previous is None or previous.frame is not view_state.frame:
            self._scroll_to_frame_term(view_state)
        self.invalidate_lines()

    def _scroll_to_frame_term(self, view_state: StepViewState) -> None:
        """Scroll just far enough to show the frame's term, or to the top if it is not listed."""
        terms = _list_row_terms(view_state)
        term = view_state.frame.term_index
        self.top_index = 0
        if term in terms:
            visible_row_count = self.size.height - 2  # without the heading and the footer
            self.top_index = max(terms.index(term) + 1 - visible_row_count, 0)

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        view_state = self.view_state
        if view_state is None:
            return []
        self.border_title = self._render_title(view_state, width - BORDER_LABEL_MARGIN)
        self.border_subtitle = Text(_format_fit_summary(view_state, width - BORDER_LABEL_MARGIN))
        row_count = len(view_state.state.column_indices)
        if row_count == 0:
            return self._render_null_model(view_state, width)

        coverage_text = _format_interval_misses(view_state)
        has_footer = bool(coverage_text) or row_count >= height
        available_height = max(height - 2 if has_footer else height - 1, 1)
        self.scroll_to_cursor(row_count, available_height)
        visible_indices = view_state.display_order[self.top_index :][:available_height]
        table = ModelTable(view_state, width, self.palette, visible_indices)
        shows_cursor = self.is_marking or (self.has_cursor and self.has_focus)
        lines = [table.render_heading()]
        for row_index, coefficient_index in enumerate(visible_indices, self.top_index):
            is_under_cursor = shows_cursor and row_index == self.cursor_index
            lines.append(table.render_row(coefficient_index, is_under_cursor))
        if (
            view_state.frame.action == "remove"
            and view_state.frame.term_index not in view_state.model_terms
            and row_count < available_height
        ):
            lines.append(table.render_removed_row())

        below_count = row_count - self.top_index - len(visible_indices)
        shows_legend = table.has_interval_plot and width >= _MIN_LEGEND_WIDTH
        return [*lines, self._render_footer(below_count, coverage_text, shows_legend)]

    def _render_title(self, view_state: StepViewState, width: int) -> Text:
        """Return the response's name, and the number of model terms with each role."""
        roles = [view_state.narrator.get_truth(term) for term in view_state.state.term_indices]
        proxy_count = roles.count(TermRole.PROXY)
        noise_count = roles.count(TermRole.NOISE)
        title = Text(f"{fit_text_to_width(view_state.response_name or 'Model', 16).strip()} · ")
        if not view_state.narrator.shows_truth:
            if noise_count:
                return title.append(
                    f"○ {format_count(noise_count, 'decoy')}", self.palette.nuisance
                )
            return title.append(format_count(len(roles), "variable"))

        counts = [("●", roles.count(TermRole.TRUE), "true", self.palette.true)]
        if proxy_count:
            counts.append(("◐", proxy_count, "proxy", self.palette.nuisance))
        if noise_count or not proxy_count:
            counts.append(("○", noise_count, "noise", self.palette.nuisance))
        # The roles' names are omitted from left to right, until the title fits in `width`.
        for unnamed_count in range(len(counts) + 1):
            labels = Text("  ").join(
                Text(f"{glyph} {count}" + ("" if index < unnamed_count else f" {name}"), colour)
                for index, (glyph, count, name, colour) in enumerate(counts)
            )
            if title.cell_len + labels.cell_len <= width:
                break
        return title.append(labels)

    def _render_footer(self, below_count: int, coverage_text: str, shows_legend: bool) -> Text:
        """Return the counts of rows scrolled out of view, then `coverage_text` and its legend."""
        parts = []
        if self.top_index > 0:
            parts.append(f"↑ {self.top_index}")
        if below_count > 0:
            parts.append(f"↓ {below_count}")
        if parts and not coverage_text:
            parts.append("more")
        scroll_text = f"{' '.join(parts)}  " if parts else ""
        legend = "  ━ 95% interval  ◆ truth" if shows_legend and coverage_text else ""
        muted = self.palette.muted
        return Text.assemble((scroll_text, muted), (coverage_text, "bold"), (legend, muted))

    def _render_null_model(self, view_state: StepViewState, width: int) -> list[Text]:
        palette = self.palette
        if math.isnan(view_state.state.intercept):
            return [Text(), Text("No model can be fitted.")]
        lines = [Text(), *map(Text, wrap(_NULL_MODEL_TEXT, max(width, 1))), Text()]
        if view_state.narrator.shows_truth:
            lines.append(Text.assemble(("● true   ", palette.true), "affects the response"))
            if any(term.role == TermRole.PROXY for term in view_state.trace.dataset.terms):
                lines.append(Text.assemble(("◐ proxy  ", palette.nuisance), "resembles a true one"))
            lines.append(Text.assemble(("○ noise  ", palette.nuisance), "has no effect"))
        return lines


def _list_row_terms(view_state: StepViewState) -> list[int]:
    """Return the term index of each row of the panel."""
    columns = view_state.state.column_indices[view_state.display_order]
    return list(view_state.trace.dataset.term_by_column[columns].tolist())


def _format_interval_misses(view_state: StepViewState) -> str:
    """Return how many of the final model's intervals miss the truth, or "" if not applicable."""
    state = view_state.state
    is_final = view_state.frame.action in ("fit", "verdict")
    if not (is_final and view_state.narrator.shows_truth and state.has_interval.any()):
        return ""
    miss_count = view_state.trace.compute_noncoverage_mask(state).sum()
    if miss_count == 0:
        return "Every interval covers"
    return f"✗ {miss_count:,} of {len(state.column_indices):,} intervals miss"


def _format_fit_summary(view_state: StepViewState, width: int) -> str:
    """Return the training fit measure, with its holdout value or else any adjusted R²."""
    if not view_state.model_terms:
        return ""
    name = view_state.trace.dataset.family.labels.fit_measure
    training_value, holdout_value = view_state.trace.compute_fit_measures(view_state.state)
    summary = f"{name} {format_fixed(training_value)}"
    if view_state.narrator.shows_truth:
        holdout_text = f"{format_fixed(holdout_value)} holdout"
        alternatives = [f"{summary} training, {holdout_text}", f"{name} {holdout_text}"]
        return choose_fitting_text(alternatives, width)
    adjusted_r_squared = view_state.state.fit_measures["adjusted_r_squared"]
    if math.isfinite(adjusted_r_squared):
        return f"{summary}, adjusted {format_fixed(adjusted_r_squared)}"
    return summary
