"""The rows of the model panel: each coefficient's numbers, and a plot of its interval."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from rich.text import Text

from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.text import sanitise_line
from stepaway.reports.colours import Palette
from stepaway.reports.numbers import MISSING_TEXT, format_number, format_p_value, format_percent
from stepaway.reports.tables.trace import compute_odds_ratio
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.lines import fit_text_to_width

# Widths are in terminal cells.
_GLYPH_WIDTH = 2
_CHECKBOX_WIDTH = 4
_TAG_WIDTH = 5
_MISS_MARKER_WIDTH = 2
_MIN_NAME_WIDTH = 3
_MAX_NAME_WIDTH = 32
_MIN_INTERVAL_WIDTH = 11
_MIN_WIDTH_FOR_STANDARD_ERRORS = 64
_TAGS_BY_ACTION = {"enter": " new", "no removal": " weak"}


class _TableColumn(NamedTuple):
    """A column of numbers. `format_cell` takes a coefficient index."""

    heading: str
    width: int
    format_cell: Callable[[int], str]


class ModelTable:
    """Lays out the coefficients at `visible_indices` in `width` terminal cells.

    A coefficient index is an index into the model's `column_indices` and `estimates`.
    """

    def __init__(
        self,
        view_state: StepViewState,
        width: int,
        palette: Palette,
        visible_indices: Sequence[int],
    ) -> None:
        state = view_state.state
        dataset = view_state.trace.dataset
        self._view_state = view_state
        self._palette = palette
        self._shows_truth = view_state.narrator.shows_truth
        self._ratio_label = dataset.family.labels.exp_coefficient  # set if exp(b) is displayed
        self._shows_checkboxes = view_state.marked_terms is not None and view_state.is_at_end
        self._prefix_width = _GLYPH_WIDTH + (_CHECKBOX_WIDTH if self._shows_checkboxes else 0)
        if self._shows_truth:
            self._true_effects = dataset.true_coefficients[state.column_indices]
        else:
            self._true_effects = np.zeros_like(state.estimates)
        self._noncoverage_mask = None
        if self._shows_truth and state.has_interval.any():
            self._noncoverage_mask = view_state.trace.compute_noncoverage_mask(state)
        self._miss_marker_width = 0 if self._noncoverage_mask is None else _MISS_MARKER_WIDTH
        self._columns = self._choose_columns(width)
        self._name_width, self._interval_width = self._allocate_widths(width, visible_indices)
        self._column_scales = self._compute_column_scales()
        self._axis_limit = self._compute_axis_limit()

    def _choose_columns(self, width: int) -> list[_TableColumn]:
        """Return the columns of numbers that apply to this model and fit in `width`."""
        state = self._view_state.state
        columns = []

        def add_coefficient_column(heading: str, values: Floats) -> None:
            column_width = 7 if state.first_half_estimates is None else 6
            columns.append(
                _TableColumn(heading, column_width, lambda i: self._format_coefficient(values[i]))
            )

        def format_standard_error(index: int) -> str:
            return format_number(state.standard_errors[index], 2)

        def format_sign_probability(index: int) -> str:
            return format_percent(min(state.compute_sign_probability(index), 0.9999))

        estimate_heading = self._ratio_label or "estimate"
        if state.first_half_estimates is not None:
            add_coefficient_column("1st half", state.first_half_estimates)
            estimate_heading = "2nd"
        add_coefficient_column(estimate_heading, state.limiting_coefficients[1:])
        if self._shows_truth:
            add_coefficient_column("truth", self._true_effects)
        if width >= _MIN_WIDTH_FOR_STANDARD_ERRORS and state.has_interval.any():
            columns.append(_TableColumn("s.e.", 8, format_standard_error))
        if state.has_posterior:
            columns.append(_TableColumn("P(sign)", 8, format_sign_probability))
        elif np.isfinite(state.deviance):
            columns.append(_TableColumn("p", 7, self._format_p_value))
        return columns

    def _allocate_widths(self, width: int, visible_indices: Sequence[int]) -> tuple[int, int]:
        """Return the widths of the names and of the interval plot, which is 0 if it is omitted."""
        trace = self._view_state.trace
        numbers_width = sum(column.width for column in self._columns)
        free_width = width - self._prefix_width - numbers_width - self._miss_marker_width
        label_width = max(len(self._get_label(index)) for index in visible_indices)
        if not self._view_state.is_at_end and trace.method.kind.selects_terms:
            label_width += _TAG_WIDTH
        is_generated = trace.dataset.replicate_data is not None
        has_plot = is_generated and free_width - label_width > _MIN_INTERVAL_WIDTH
        preferred_width = max(label_width, 5) if has_plot else free_width
        name_width = max(min(preferred_width, free_width, _MAX_NAME_WIDTH), _MIN_NAME_WIDTH)
        return name_width, free_width - name_width - 1 if has_plot else 0

    def _compute_column_scales(self) -> Floats:
        """Return each coefficient's multiplier on the shared axis of the interval plot.

        If the candidates have different standard deviations, the plot shows the effect of one
        standard deviation. Otherwise every multiplier is 1.
        """
        dataset = self._view_state.trace.dataset
        column_indices = self._view_state.state.column_indices
        if dataset.replicate_data:
            standard_deviations = dataset.candidate_covariance.standard_deviations
            if np.ptp(standard_deviations):
                return standard_deviations[column_indices]
        return np.ones(len(column_indices))

    def _compute_axis_limit(self) -> float:
        """Return the largest scaled absolute value to plot, ignoring diverged coefficients."""
        state = self._view_state.state
        values = [state.estimates, state.intervals.lower, state.intervals.upper, self._true_effects]
        magnitudes = np.fmax.reduce(np.abs(values)) * self._column_scales
        return max(float(np.where(state.diverged_mask[1:], 0, magnitudes).max()), 1e-300)

    @property
    def has_interval_plot(self) -> bool:
        return self._interval_width >= _MIN_INTERVAL_WIDTH

    @property
    def _half_axis_width(self) -> int:
        return (self._interval_width - 1) // 2

    def render_heading(self) -> Text:
        """Return the column headings, followed by the axis of any interval plot."""
        first_column, *other_columns = self._columns
        first_width = self._prefix_width + self._name_width + first_column.width
        text = f"{first_column.heading:>{first_width}}"
        text += "".join(f"{column.heading:>{column.width}}" for column in other_columns)
        if self.has_interval_plot:
            text += " " * (1 + self._miss_marker_width) + self._format_axis()
        return Text(text, self._palette.muted)

    def _format_axis(self) -> str:
        half_width = self._half_axis_width
        left_label, right_label = (
            format_number(compute_odds_ratio(limit) if self._ratio_label else limit, 2)
            for limit in (-self._axis_limit, self._axis_limit)
        )
        if max(len(left_label), len(right_label)) >= half_width:
            left_label = ""
            right_label = ""
        if half_width >= 16 and (self._column_scales != 1).any():
            right_label += " for one s.d."
        return f"{left_label:<{half_width}}{self._format_coefficient(0)}{right_label:>{half_width}}"

    def render_row(self, coefficient_index: int, is_under_cursor: bool) -> Text:
        """Return the row for `coefficient_index`: its name, numbers and any interval plot."""
        view_state = self._view_state
        frame = view_state.frame
        term = self._get_term(coefficient_index)
        label = self._get_label(coefficient_index)
        colour = view_state.get_term_colour(term, self._palette)
        tag = _TAGS_BY_ACTION.get(frame.action, "") if term == frame.term_index else ""
        is_forced = view_state.trace.dataset.terms[term].is_forced
        if is_forced and len(label) + _TAG_WIDTH <= self._name_width:
            tag = " kept"
        style = ""
        if is_under_cursor or (tag == " new" and not view_state.is_manual):
            style = "bold reverse"
        elif tag in _TAGS_BY_ACTION.values():
            style = "bold"

        line = Text(style=style)
        if self._shows_checkboxes:
            line.append("[x] " if term in (view_state.marked_terms or ()) else "[ ] ")
        line.append(self._format_name(term, label, tag), colour)
        numbers = "".join(
            f"{column.format_cell(coefficient_index):>{column.width}}" for column in self._columns
        )
        line.append(numbers, colour if style else "")
        line = Text.assemble(line)  # so that `style` does not apply to what follows
        if self._noncoverage_mask is not None:
            shows_misses = self.has_interval_plot or frame.action in ("fit", "verdict")
            is_flagged = shows_misses and self._noncoverage_mask[coefficient_index]
            line.append(" ✗" if is_flagged else "  ", f"bold {self._palette.accent}")
        if self.has_interval_plot:
            line.append(" ").append(self._render_interval(coefficient_index, colour))
        return line

    def render_removed_row(self) -> Text:
        """Return a struck-through row for the term that this frame removed."""
        view_state = self._view_state
        term = view_state.frame.term_index
        assert term is not None
        name = self._format_name(term, view_state.get_term_name(term), "").rstrip()
        colour = view_state.get_term_colour(term, self._palette)
        return Text.assemble(
            (name, f"{colour} strike"), " ", (" removed ", f"{colour} bold reverse")
        )

    def _get_term(self, coefficient_index: int) -> int:
        column = self._view_state.state.column_indices[coefficient_index]
        return int(self._view_state.trace.dataset.term_by_column[column])

    def _get_label(self, coefficient_index: int) -> str:
        column = int(self._view_state.state.column_indices[coefficient_index])
        return sanitise_line(self._view_state.narrator.get_column_label(column))

    def _format_name(self, term: int, label: str, tag: str) -> str:
        """Return the glyph of `term`, then `label`, truncated so that `tag` fits after it."""
        label = fit_text_to_width(label, self._name_width - len(tag)).rstrip()
        glyph = self._view_state.get_term_glyph(term).replace("·", " ")
        return f"{glyph} {fit_text_to_width(label + tag, self._name_width)}"

    def _format_p_value(self, coefficient_index: int) -> str:
        """Return the p-value. A one-column term shows its removal test, which the search uses."""
        state = self._view_state.state
        trace = self._view_state.trace
        term = self._get_term(coefficient_index)
        if trace.dataset.term_widths[term] == 1:
            test = state.get_term_test(term)
            p_value = test.p_value if test else None
        else:
            p_value = state.get_coefficient_p_value(coefficient_index)
        return MISSING_TEXT if p_value is None else format_p_value(p_value, trace.method.remove)

    def _format_coefficient(self, value: float) -> str:
        """Return `value` as text, exponentiated if the family reports ratios."""
        if value == 0:
            return "1" if self._ratio_label else "0"
        value = compute_odds_ratio(value) if self._ratio_label else value
        fits_two_decimals = 0.1 <= abs(value) < 100 or (
            0.005 <= abs(value) < 0.1 and self._axis_limit > 0.5
        )
        if fits_two_decimals and not (self._ratio_label and value < 0.1):
            return f"{value:.2f}"
        return format_number(value, 1 if abs(value) < 0.005 else 2)

    def _render_interval(self, coefficient_index: int, colour: str) -> Text:
        """Return a one-line plot of the interval, with marks at 0 and at any true value."""

        def get_cell_index(value: float) -> int:
            scaled = value * self._column_scales[coefficient_index] / self._axis_limit
            return self._half_axis_width + round(self._half_axis_width * min(max(scaled, -1), 1))

        intervals = self._view_state.state.intervals
        bounds = intervals.lower[coefficient_index], intervals.upper[coefficient_index]
        has_interval = not np.isnan(bounds[0])
        zero_index = get_cell_index(0)
        cells = [(" ", "")] * self._interval_width
        cells[zero_index] = "│", self._palette.muted
        # An estimate without an interval is a bar from 0, which shows it growing or shrinking.
        low, high = sorted(bounds if has_interval else (0, intervals.estimates[coefficient_index]))
        for cell_index in range(get_cell_index(low), get_cell_index(high) + 1):
            if has_interval:
                cells[cell_index] = "━", colour
            else:
                cells[cell_index] = "│" if cell_index == zero_index else "■", colour
        if self._shows_truth:
            cells[get_cell_index(self._true_effects[coefficient_index])] = "◆", "bold"
        runs = [(glyph * len(list(run)), style) for (glyph, style), run in groupby(cells)]
        return Text.assemble(*runs)
