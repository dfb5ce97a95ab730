"""The history of a trace: as one line of labels, and as a log of narrations on wide screens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.text import Text
from textual.events import Click
from textual.message import Message
from textual.reactive import var

from stepaway.reports.colours import Palette
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.lines import LineWidget, fit_text_to_width

_ACTION_SIGNS = {"enter": "+", "remove": "−"}
_ACTION_LABELS = {"no entry": "·", "no removal": "✓", "candidates": "all", "point": "›"}
_MAX_NAME_WIDTH = 16
_LOOKAHEAD_WIDTH = 12  # terminal cells kept free to the right of the current label


@dataclass
class FrameSelected(Message):
    """The user has clicked the label of the frame at `frame_index`."""

    frame_index: int


def render_frame_label(view_state: StepViewState, frame_index: int, palette: Palette) -> Text:
    """Return a short label for the frame at `frame_index`, such as "+x3●" for an entry."""
    frame = view_state.trace.frames[frame_index]
    term = frame.term_index
    if frame.action not in _ACTION_SIGNS or term is None:
        return Text(_ACTION_LABELS.get(frame.action, frame.action), palette.muted)
    glyph = view_state.get_term_glyph(term) if view_state.narrator.get_truth(term) else ""
    name = fit_text_to_width(view_state.get_term_name(term), _MAX_NAME_WIDTH).rstrip()
    colour = view_state.get_term_colour(term, palette)
    return Text(f"{_ACTION_SIGNS[frame.action]}{name}{glyph}", colour)


class HistoryStrip(LineWidget):
    """A line of clickable frame labels. Unvisited frames are dots, which reveal nothing."""

    view_state: var[StepViewState | None] = var(None, init=False)
    _max_seen_index = 0
    _label_end_columns: Sequence[tuple[int, int]] = ()  # (last screen column, frame index)

    def watch_view_state(
        self, previous: StepViewState | None, view_state: StepViewState | None
    ) -> None:
        if view_state is None:
            return
        if previous is None or previous.trace is not view_state.trace or view_state.is_manual:
            self._max_seen_index = 0
        is_blind_verdict = view_state.narrator.hides_truth and view_state.is_at_end
        if not (view_state.is_placeholder or is_blind_verdict):
            self._max_seen_index = max(self._max_seen_index, view_state.frame_index)
        self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        view_state = self.view_state
        if view_state is None:
            return []
        palette = self.palette
        current_index = view_state.frame_index
        frame_count = len(view_state.trace.frames)
        seen_count = min(max(self._max_seen_index, current_index) + 1, frame_count)
        start = max(current_index - width // 4, 0)
        stop = min(current_index + max(width // 2, 1), seen_count)
        labels = {i: render_frame_label(view_state, i, palette) for i in range(start, stop)}
        labels[current_index] = Text.assemble("[", labels[current_index], "]", style="bold")

        used_width = sum(len(labels[i]) + 1 for i in range(start, current_index + 1))
        while start < current_index and used_width > width - _LOOKAHEAD_WIDTH:
            used_width -= len(labels[start]) + 1
            start += 1

        line = Text.assemble(Text("… " if start > 0 else "", palette.muted))
        end_columns = []
        for frame_index in range(start, stop):
            line.append(labels[frame_index]).append(" ")
            end_columns.append((line.cell_len, frame_index))
        unseen_indices = range(stop, min(stop + width // 2, frame_count))
        for dot_count, frame_index in enumerate(unseen_indices, 1):
            end_columns.append((line.cell_len + 2 * dot_count, frame_index))
        self._label_end_columns = end_columns
        line.append("· " * len(unseen_indices), palette.muted)
        line.truncate(width, overflow="ellipsis")
        return [line]

    def on_click(self, event: Click) -> None:
        for end_column, frame_index in self._label_end_columns:
            if event.x <= end_column:
                self.post_message(FrameSelected(frame_index))
                return


class StepLog(LineWidget):
    """The narrations of as many frames as fit, ending with the current one."""

    view_state: var[StepViewState | None] = var(None, init=False)

    def on_mount(self) -> None:
        self.border_title = "Steps so far"

    def watch_view_state(self) -> None:
        self.invalidate_lines()

    def draw_lines(self, width: int, height: int) -> Sequence[Text]:
        view_state = self.view_state
        if view_state is None:
            return []
        lines: list[Text] = []
        for frame_index in range(view_state.frame_index, -1, -1):
            narration = replace(view_state, frame_index=frame_index).render_narration(self.palette)
            wrapped_lines = narration.wrap(self.app.console, max(width - 4, 1))
            if len(lines) + len(wrapped_lines) > height:
                break
            step_number = view_state.narrator.get_frame_heading(frame_index).partition("Step ")[2]
            prefixes = [f"{step_number:>3} ", *["    "] * len(wrapped_lines)]
            lines[:0] = [
                Text.assemble((prefix, self.palette.muted), line)
                for prefix, line in zip(prefixes, wrapped_lines, strict=False)
            ]
        return lines
