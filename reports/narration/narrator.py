"""Choose the heading and the sentences for each frame of a trace."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace

from stepaway.engine.trace.frames import STEP_ACTIONS, Trace
from stepaway.reports.narration import fits, introduction, manual_mode, steps, tuned
from stepaway.reports.narration.context import NarrationContext
from stepaway.reports.narration.verdict import describe_verdict

# The narration's box in a terminal of 80 columns and 24 rows.
_BOX_WIDTH = 78
_BOX_LINE_COUNT = 3
_ACTION_HEADINGS = {
    "no entry": "Check",
    "no removal": "Check",
    "fit": "Final fit",
    "chosen": "Choice",
}


class Narrator(NarrationContext):
    """Explains what each frame of a trace did and why, from its statistics."""

    @classmethod
    def from_trace(cls, trace: Trace) -> Narrator:
        """Return a narrator that uses the dataset's names and does not hide the truth."""
        return cls(trace, [term.name for term in trace.dataset.terms])

    def narrate_frame(self, frame_index: int) -> str:
        """Return the frame's narration as one paragraph that fits the stepper's box.

        One that is too long loses its details first, and then whole sentences from its end.
        """
        text = self.narrate_frame_in_full(frame_index)
        if _fits_box(text):
            return text
        sentences = list(replace(self, is_brief=True)._generate_sentences(frame_index))
        while len(sentences) > 1 and not _fits_box(_join_sentences(sentences)):
            sentences.pop()
        return _join_sentences(sentences)

    def narrate_frame_in_full(self, frame_index: int) -> str:
        """Return the frame's narration as one paragraph of any length."""
        return _join_sentences(self._generate_sentences(frame_index))

    def narrate_verdict(self) -> Iterator[str]:
        """Return the sentences on the final model."""
        if self.trace.reference_trace:
            return manual_mode.describe_manual_verdict(self)
        return describe_verdict(self)

    def get_frame_heading(self, frame_index: int) -> str:
        """Return the frame's heading, such as "Step 3" or "Check"."""
        action = self.trace.frames[frame_index].action
        if action in STEP_ACTIONS:
            return f"Step {self.trace.count_steps_through(frame_index)}"
        return _ACTION_HEADINGS.get(action, action.capitalize())

    def _generate_sentences(self, frame_index: int) -> Iterator[str]:
        trace = self.trace
        frame = trace.frames[frame_index]
        previous_state = trace.frames[max(frame_index - 1, 0)].state
        if frame.action == "verdict" or (trace.has_failed and frame is trace.frames[-2]):
            yield from self.narrate_verdict()
        elif trace.reference_trace:
            yield manual_mode.describe_manual_move(self, frame, previous_state)
        elif frame.action in ("candidates", "start"):
            yield from introduction.describe_start(self, frame)
        elif frame.action == "screen":
            yield introduction.describe_screening(self, frame)
        elif frame.action in ("no entry", "no removal"):
            yield steps.describe_rejected_move(self, frame)
        elif frame.action == "chosen":
            yield tuned.describe_chosen_point(self, frame)
        elif frame.action == "fit":
            yield fits.describe_fit(self, frame.state)
        elif frame.test is None:
            yield tuned.describe_path_step(self, frame)
            yield tuned.describe_path_errors(self, frame_index)
        else:
            yield steps.describe_move(self, frame, previous_state)
            if trace.method.tuning_criterion:
                yield tuned.describe_path_errors(self, frame_index)
            else:
                yield steps.describe_error_change(self, previous_state, frame.state)


def _join_sentences(sentences: Iterable[str]) -> str:
    """Return `sentences` as one paragraph, with whitespace normalised."""
    return " ".join(" ".join(sentences).split())


def _fits_box(text: str) -> bool:
    """Return whether `text`, wrapped at spaces, fits the narration's box."""
    return len(textwrap.wrap(text, _BOX_WIDTH, break_on_hyphens=False)) <= _BOX_LINE_COUNT
