"""The state from which every panel draws: a frame of a trace, and what may be shown of it."""

import re
from dataclasses import dataclass
from functools import cached_property

from rich.text import Text

from stepaway.engine.text import sanitise_line
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import Frame, ModelState, Trace
from stepaway.reports.colours import Palette
from stepaway.reports.narration.narrator import Narrator
from stepaway.reports.narration.verdict import describe_fit_quality
from stepaway.tui.palette import TRUTH_GLYPHS
from stepaway.tui.stepper.blind_score import BlindScore

_MAX_COLUMNS_IN_ENTRY_ORDER = 15  # larger models list their true terms first
_MARKING_PROMPT = "Which do you believe? Mark them with ↑ ↓ and enter, then press r to reveal."


@dataclass(frozen=True, eq=False)
class StepViewState:
    """Frame `frame_index` of the trace in `narrator`. A term is an index into `dataset.terms`."""

    narrator: Narrator
    frame_index: int
    marked_terms: frozenset[int] | None = None  # believed true by the user; None if marking is off
    response_name: str = ""  # "" unless the response has a meaningful name
    is_placeholder: bool = False  # shown only until a later, requested frame has been computed

    @property
    def trace(self) -> Trace:
        return self.narrator.trace

    @property
    def frame(self) -> Frame:
        return self.trace.frames[self.frame_index]

    @property
    def state(self) -> ModelState:
        return self.frame.state

    @property
    def previous_state(self) -> ModelState:
        """The model at the preceding frame; at frame 0, the current model."""
        return self.trace.frames[max(self.frame_index - 1, 0)].state

    @cached_property
    def model_terms(self) -> frozenset[int]:
        return frozenset(self.state.term_indices)

    @cached_property
    def display_order(self) -> list[int]:
        """The indices into the model's coefficients, in the order in which they are listed."""
        terms = self.trace.dataset.term_by_column[self.state.column_indices].tolist()
        indices = range(len(terms))
        if self.marked_terms is not None and not self.trace.reference_trace:
            # The order of entry would suggest which terms are true.
            return sorted(indices, key=lambda i: self.get_term_name(terms[i]).casefold())
        is_large = self.trace.method.starts_from_full or len(terms) > _MAX_COLUMNS_IN_ENTRY_ORDER
        if self.narrator.shows_truth and is_large:
            return sorted(indices, key=lambda i: self.narrator.get_truth(terms[i]) != TermRole.TRUE)
        return list(indices)

    @property
    def is_at_end(self) -> bool:
        return self.frame.action == "verdict"

    @property
    def is_manual(self) -> bool:
        """Whether the user is making the moves and has not finished."""
        return self.trace.reference_trace is not None and not self.is_at_end

    @property
    def true_terms(self) -> frozenset[int]:
        """The terms with a true effect. It is empty if the truth is hidden or unknown."""
        return frozenset(self.trace.dataset.true_term_indices if self.narrator.shows_truth else ())

    @property
    def blind_score(self) -> BlindScore:
        """The score of `marked_terms` against the true model."""
        marked_terms = self.marked_terms or frozenset()
        return BlindScore.from_marks(self.trace.dataset, self.model_terms, marked_terms)

    def get_term_glyph(self, term: int) -> str:
        """Return the symbol for the role of `term`, or a neutral one if the role is not shown."""
        return TRUTH_GLYPHS[self.narrator.get_truth(term)]

    def get_term_name(self, term: int) -> str:
        """Return the displayed name of `term`, without control characters."""
        return sanitise_line(self.narrator.term_names[term])

    def get_term_colour(self, term: int, palette: Palette) -> str:
        """Return the colour for the role of `term`."""
        return palette.get_truth_colour(self.narrator.get_truth(term))

    def render_narration(self, palette: Palette) -> Text:
        """Return the frame's narration, with the names of terms in the colours of their roles."""
        text = Text(sanitise_line(self._format_narration()))
        frame_term = self.frame.term_index
        terms = {*self.model_terms, *self.true_terms} if self.is_at_end else {frame_term}
        if frame_term is not None and self.narrator.shows_truth:
            terms |= {self.trace.dataset.find_proxied_term(frame_term, self.state.term_indices)}
        for term in terms:
            if term is not None and (name := self.get_term_name(term)) in text.plain:
                pattern = rf"(?<!\w){re.escape(name)}(?!\w)"
                text.highlight_regex(pattern, f"bold {self.get_term_colour(term, palette)}")
        return text

    def _format_narration(self) -> str:
        """Return the narration. At a blind verdict, ask for the marks or give their score."""
        narration = self.narrator.narrate_frame(self.frame_index)
        if not self.is_at_end or self.marked_terms is None or not self.model_terms:
            return narration
        if self.narrator.hides_truth:
            return f"{narration} {_MARKING_PROMPT}"
        score_text = self.blind_score.describe_round()
        return f"{score_text} {describe_fit_quality(self.narrator, self.state)}"
