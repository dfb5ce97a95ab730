"""The panel that ranks the terms eligible to enter, or to be removed, against the threshold."""

import math
from collections.abc import Sequence

from rich.text import Text
from textual.reactive import var

from stepaway.engine.trace.dataset import TermRole
from stepaway.tui.stepper.scrolling import ScrollingPanel
from stepaway.tui.stepper.term_scores import TermScorer, make_term_scorer
from stepaway.tui.stepper.text_fitting import BORDER_LABEL_MARGIN, choose_fitting_text
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.lines import fit_text_to_width, render_bar

# The proportion of a bar's width up to its last marker. Beyond that the scale is compressed, so
# that any strength fits.
_LAST_MARKER_PROPORTION = 0.62
_THRESHOLD_MARKER = "│"
_NULL_MAX_MARKER = "┊"
_MIN_WIDE_WIDTH = 50  # from this width, rows include the test statistic
_MAX_SHORT_HEIGHT = 10  # up to this height, a full panel has its caption in the bottom border


class CandidatePanel(ScrollingPanel):
    """Lists terms with their scores and bars. A rank is an index into `_ranked_terms`."""

    filter_text = var("", init=False)  # part of a name, or a role; "" matches every term
    _ranked_terms: Sequence[int] = ()
    _matching_ranks: Sequence[int] = ()  # of the terms that match `filter_text`
    _titles: Sequence[str] = ()  # alternative wordings, longest first

    @property
    def cursor_term(self) -> int | None:
        if not (self._matching_ranks and self.has_cursor):
            return None
        rank = self._matching_ranks[min(self.cursor_index, len(self._matching_ranks) - 1)]
        return self._ranked_terms[rank]

    def watch_filter_text(self) -> None:
        self.watch_view_state(self.view_state)

    def watch_view_state(self, view_state: StepViewState | None) -> None:
        if view_state is None:
            return
        query = self.filter_text
        self.top_index = 0
        scorer = make_term_scorer(view_state, is_wide=False)
        self._ranked_terms = scorer.rank_eligible_terms()
        self._titles = scorer.format_titles(len(self._ranked_terms))
        self._matching_ranks = [
            rank
            for rank, term in enumerate(self._ranked_terms)
            if not query or _matches_query(view_state, term, query)
        ]
        self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        view_state = self.view_state
        if view_state is None:
            return []
        scorer = make_term_scorer(view_state, is_wide=width >= _MIN_WIDE_WIDTH)
        has_caption = bool(scorer.captions or scorer.null_max_strength)
        is_short_and_full = height <= _MAX_SHORT_HEIGHT and len(self._matching_ranks) > height - 2
        has_border_caption = has_caption and is_short_and_full and not self.filter_text
        has_caption_row = has_caption and not has_border_caption
        available_height = max(height - 2 if has_caption_row else height - 1, 1)
        self.scroll_to_cursor(len(self._matching_ranks), available_height)
        ranks = list(self._matching_ranks[self.top_index :])
        if self.has_cursor:
            visible_ranks = ranks[:available_height]
        else:
            visible_ranks = self._select_visible_ranks(view_state, ranks, available_height)
        visible_terms = [self._ranked_terms[rank] for rank in visible_ranks]
        hidden_ranks = set(self._matching_ranks).difference(visible_ranks)

        layout = _BarLayout(scorer, width, visible_terms, len(self._ranked_terms))
        hidden_terms = [self._ranked_terms[rank] for rank in hidden_ranks]
        if has_border_caption:
            self._label_border_with_caption(scorer, layout, hidden_terms, width)
        else:
            self._label_border(scorer, hidden_terms, width)
        lines = [self._render_row(scorer, layout, rank, width) for rank in visible_ranks]
        if not lines:
            empty_text = "No variable matches." if self._ranked_terms else "There are none."
            lines = [Text(empty_text, self.palette.muted)]
        headings = [""]
        if any(scorer.score_term(term) for term in visible_terms):
            headings = [layout.format_heading()]
            if has_caption_row:
                headings.insert(0, layout.format_caption("↓", width))
        return [*(Text(heading, self.palette.muted) for heading in headings), *lines]

    def _select_visible_ranks(
        self, view_state: StepViewState, ranks: list[int], available_height: int
    ) -> list[int]:
        """Return at most `available_height` of `ranks`.

        The leading ranks fill at least half of the rows. The frame's term and the true terms
        follow, however low they rank.
        """
        frame_term = view_state.frame.term_index
        priority_terms = {frame_term, *view_state.true_terms}
        priority_ranks = [rank for rank in ranks if self._ranked_terms[rank] in priority_terms]
        priority_ranks.sort(key=lambda rank: self._ranked_terms[rank] != frame_term)
        min_leading_count = (available_height + 1) // 2
        for leading_count in range(min(available_height, len(ranks)), min_leading_count - 1, -1):
            extra_ranks = [rank for rank in priority_ranks if rank > ranks[leading_count - 1]]
            free_row_count = available_height - leading_count
            if len(extra_ranks) <= free_row_count or leading_count == min_leading_count:
                return ranks[:leading_count] + sorted(extra_ranks[:free_row_count])
        return ranks

    def _label_border(self, scorer: TermScorer, hidden_terms: Sequence[int], width: int) -> None:
        """Set the title, and a subtitle with the count of `hidden_terms` and any filter."""
        hidden_true_count = len(scorer.view_state.true_terms.intersection(hidden_terms))
        prefix = f"{len(hidden_terms):,} more, " if hidden_terms else ""
        if self.filter_text:
            filter_label = f"only {fit_text_to_width(self.filter_text, 12).strip()} (esc)"
            subtitles = [prefix + filter_label, filter_label]
        elif hidden_true_count:
            subtitle = f"{prefix}{hidden_true_count:,} true"
            subtitles = [f"{subtitle} (/ finds them)", subtitle]
        else:
            subtitles = [prefix.removesuffix(", ")]
        self.border_title = Text(choose_fitting_text(self._titles, width - BORDER_LABEL_MARGIN))
        self.border_subtitle = Text(choose_fitting_text(subtitles, width - BORDER_LABEL_MARGIN))

    def _label_border_with_caption(
        self, scorer: TermScorer, layout: _BarLayout, hidden_terms: Sequence[int], width: int
    ) -> None:
        """Set the caption as the subtitle, and count the true `hidden_terms` in the title."""
        label_width = width - BORDER_LABEL_MARGIN
        titles = self._titles
        if hidden_true_count := len(scorer.view_state.true_terms.intersection(hidden_terms)):
            suffix = f" · {hidden_true_count:,} true not shown"
            titles = [titles[0] + suffix, scorer.title + suffix, *titles]
        self.border_title = Text(choose_fitting_text(titles, label_width))
        caption = layout.format_caption("↑", label_width)
        # A subtitle ends one cell before the content does. Padding keeps the arrow in its column.
        padding = " " * (width - 1 - len(caption)) if scorer.null_max_strength else ""
        self.border_subtitle = Text(caption.lstrip() + padding)

    def _render_row(self, scorer: TermScorer, layout: _BarLayout, rank: int, width: int) -> Text:
        view_state = scorer.view_state
        palette = self.palette
        term = self._ranked_terms[rank]
        colour = view_state.get_term_colour(term, palette)
        is_leaving = (
            term == view_state.frame.term_index
            and view_state.frame.action == "remove"
            and not view_state.is_manual
        )
        is_highlighted = is_leaving or (term == self.cursor_term and self.has_focus)
        name = fit_text_to_width(view_state.get_term_name(term), layout.name_width)
        name_style = f"{colour} bold reverse" if is_highlighted else colour
        line = Text.assemble(
            (f"{rank + 1:>{layout.rank_width}} ", palette.muted),
            (f"{view_state.get_term_glyph(term)} {name}", name_style),
        )
        score = scorer.score_term(term)
        if score is None:
            return line.append(f" {_get_untested_reason(view_state, term)}", palette.muted)

        strength, score_text = score
        exceeds_threshold = strength > 1 and bool(scorer.threshold_label)
        qualifies = not exceeds_threshold if scorer.is_removing else exceeds_threshold
        line.append(score_text, "bold" if qualifies and scorer.pass_label else "").append(" ")

        tag = ""
        if is_leaving:
            tag = "leaves"
        elif not view_state.state.allowed_mask[term]:
            tag = "fails"
        bar_text = layout.render_bar(strength)
        start = 0
        for column, marker in sorted(layout.markers.items()):
            line.append(bar_text[start:column], colour or palette.muted)
            line.append(marker, palette.accent if marker == _THRESHOLD_MARKER else "bold")
            start = column + 1
            if tag and _has_room_for_tag(line, bar_text[start:], tag, width):
                break
        if tag and _has_room_for_tag(line, bar_text[start:], tag, width):
            return line.append(f" {tag}", "bold" if is_leaving else palette.muted)
        return line.append(bar_text[start:], colour)


class _BarLayout:
    """The field widths of the panel's rows, and the scale and markers of their bars.

    `markers` maps a screen column within the bar to the glyph drawn there.
    """

    def __init__(
        self, scorer: TermScorer, width: int, visible_terms: Sequence[int], ranked_count: int
    ) -> None:
        view_state = scorer.view_state
        self._scorer = scorer
        self.rank_width = len(str(ranked_count))
        name_lengths = (len(view_state.get_term_name(term)) for term in visible_terms)
        default_name_width = len(f"x{len(view_state.state.allowed_mask)}")
        self.name_width = min(max(max(name_lengths, default=4), default_name_width), width // 3 + 4)
        self._prefix_width = self.rank_width + 3 + self.name_width
        self._bar_width = max(width - self._prefix_width - len(scorer.format_heading()) - 1, 4)
        self._max_marker_strength = max(scorer.null_max_strength or 1, 1)

        threshold_column = self._get_column(1)
        self.markers = {threshold_column: _THRESHOLD_MARKER} if scorer.threshold_label else {}
        if scorer.null_max_strength:
            column = self._get_column(scorer.null_max_strength)
            if column == threshold_column:
                column += 1 if scorer.null_max_strength > 1 else -1
            self.markers[column] = _NULL_MAX_MARKER

    def _scale_strength(self, strength: float) -> float:
        """Return the proportion of the bar's width for `strength`: linear up to the last marker."""
        if not self._scorer.threshold_label:
            return strength
        excess = 1 - math.sqrt(self._max_marker_strength / max(strength, self._max_marker_strength))
        return (
            _LAST_MARKER_PROPORTION * min(strength / self._max_marker_strength, 1)
            + (1 - _LAST_MARKER_PROPORTION) * excess
        )

    def _get_column(self, strength: float) -> int:
        return round(self._bar_width * self._scale_strength(strength))

    def render_bar(self, strength: float) -> str:
        """Return a bar that extends past a marker if and only if `strength` exceeds its value."""
        length = self._bar_width * self._scale_strength(strength)
        for column, marker in self.markers.items():
            is_threshold = marker == _THRESHOLD_MARKER
            marker_strength = 1 if is_threshold else self._scorer.null_max_strength or 1
            length = (
                max(length, column + 1.5) if strength > marker_strength else min(length, column)
            )
        return render_bar(length / self._bar_width, self._bar_width)

    def format_caption(self, arrow: str, width: int) -> str:
        """Return the scorer's caption for `width` cells, or else the label of the null maximum.

        That label lies on the side that chance reaches, and ends with `arrow` at the marker.
        """
        scorer = self._scorer
        for column, marker in self.markers.items():
            if marker == _NULL_MAX_MARKER:
                label_width = self._prefix_width + len(scorer.format_heading()) + 1 + column
                label = choose_fitting_text(["best by chance ", "by chance "], label_width)
                return label.rjust(label_width) + arrow
        return choose_fitting_text(scorer.captions, width)

    def format_heading(self) -> str:
        """Return the line above the rows: the score headings, then the markers and their labels."""
        scorer = self._scorer
        cells = [" "] * (self._bar_width + 1)  # cell 0 is the gap before the bar

        def write_label(label: str, *start_columns: int) -> None:
            """Write `label` at the first of `start_columns` where it fits, if any."""
            for column in start_columns:
                start = column + 1
                if start > 0 and cells[start : start + len(label)] == [" "] * len(label):
                    cells[start : start + len(label)] = label
                    return

        for column, marker in self.markers.items():
            cells[column + 1] = "╷" if marker == _THRESHOLD_MARKER else marker
        columns_by_marker = {marker: column for column, marker in self.markers.items()}
        if _THRESHOLD_MARKER in columns_by_marker:
            column = columns_by_marker[_THRESHOLD_MARKER]
            write_label(scorer.pass_label, column + 1)
            if scorer.pass_label == "enters":
                write_label("in", column + 1)  # fits only if the longer label was not written
            label_column = column - len(scorer.threshold_label)
            write_label(scorer.threshold_label, label_column - 1, label_column)
        if _NULL_MAX_MARKER in columns_by_marker:
            column = columns_by_marker[_NULL_MAX_MARKER]
            write_label("better than chance", column + 1)
        return f"{'':{self._prefix_width}}{scorer.format_heading()}{''.join(cells)}"


def _has_room_for_tag(line: Text, remaining_bar: str, tag: str, width: int) -> bool:
    """Return whether `remaining_bar` is blank, and `line`, a space and `tag` fit in `width`."""
    return not remaining_bar.strip() and line.cell_len + 1 + len(tag) <= width


def _matches_query(view_state: StepViewState, term: int, query: str) -> bool:
    """Return whether the case-folded `query` is the role of `term` or part of its name."""
    role = view_state.narrator.get_truth(term)
    role_names = [role, "nuisance"] if role in (TermRole.PROXY, TermRole.NOISE) else [role]
    return query in role_names or query in view_state.get_term_name(term).casefold()


def _get_untested_reason(view_state: StepViewState, term: int) -> str:
    """Return the text that replaces the score of a term that has no test."""
    state = view_state.state
    if not state.allowed_mask[term]:
        return "screened out" if view_state.trace.method.screen else "not offered"
    if math.isnan(state.deviance):
        return ""
    available_df = state.row_count - 2 - len(state.column_indices)
    return "too few rows" if state.dfs[term] > available_df else "collinear"
