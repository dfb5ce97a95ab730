"""Blind mode, in which the truth is hidden until the user has marked the terms believed true."""

from dataclasses import replace

from stepaway.reports.numbers import format_count
from stepaway.tui.data_sources import GeneratedSource
from stepaway.tui.stepper.blind_score import MAX_POINTS, BlindScore
from stepaway.tui.stepper.modes.base import Mode, ModeHost
from stepaway.tui.stepper.modes.stepping import SteppingMode
lazy from stepaway.teaching.progress_file import edit_progress
lazy from stepaway.tui.stepper.prompts import make_blind_theme_picker

_DISABLED_WHILE_ACTIVE = ("open_previous_replicate", "toggle_comparison", "change_nuisance_count")
_DISABLED_WHILE_HIDDEN = (
    "edit_settings",
    "export_trace",
    "toggle_playback",
    "run_batch",
    "toggle_grid",
)


class BlindMode(Mode):
    """Runs rounds of marking and revealing, and keeps the score in the progress file."""

    def __init__(self, host: ModeHost, stepping: SteppingMode) -> None:
        super().__init__(host)
        self._stepping = stepping
        self.is_active = False  # stays true after a reveal, so that the next replicate is hidden
        self.theme = "travel"  # supplies the names that replace x1, x2, ...

    @property
    def is_truth_hidden(self) -> bool:
        """Whether the mode is active and the current replicate has not been revealed."""
        narrator = self._trace_view.narrator
        return self.is_active and (narrator is None or narrator.hides_truth)

    @property
    def _is_available(self) -> bool:
        """Whether the data have a known truth of which the method makes no use."""
        data_source = self._host.data_source
        method = data_source.method
        uses_truth = method.kind.uses_true_model or method.limits_nuisance
        return isinstance(data_source, GeneratedSource) and not uses_truth

    def allows_action(self, action: str) -> bool:
        if action in ("toggle_blind_mode", "pick_theme"):
            return self._is_available
        if action in ("toggle_mark", "reveal_truth"):
            return self.is_truth_hidden
        if action == "undo_move":  # manual moves are final once the truth has been revealed
            return self.is_truth_hidden or not self.is_active
        if action in _DISABLED_WHILE_HIDDEN:
            return not self.is_truth_hidden
        return not (self.is_active and action in _DISABLED_WHILE_ACTIVE)

    def get_hint(self) -> str:
        if self.is_truth_hidden:
            return "That key does nothing in blind mode. enter marks, r reveals, and h leaves."
        if self.is_active:
            return "That key does nothing in blind mode. n starts a round, and h leaves."
        return ""

    def handle_clicker(self, direction: int) -> bool:
        if not (direction > 0 and self._stepping.is_at_end and self.is_truth_hidden):
            return False
        self.action_reveal_truth(records_score=bool(self._trace_view.marked_terms))
        return True

    def action_toggle_blind_mode(self) -> None:
        """Leave the mode, or enter it on the next replicate, whose truth has not been shown."""
        self._stepping.pause_playback()
        data_source = self._host.data_source
        assert isinstance(data_source, GeneratedSource)
        index = data_source.index if self.is_active else data_source.index + 1
        unthemed_source = replace(data_source.replace_index(index), theme="")
        self._host.open_source(unthemed_source, at_end=True, blind=not self.is_active)

    def action_toggle_mark(self) -> None:
        self._trace_view.toggle_term_mark()

    def action_reveal_truth(self, records_score: bool = True) -> None:
        """Reveal the true terms. At the last step, save the score if `records_score`."""
        self._trace_view.reveal_truth()
        view_state = self._trace_view.view_state
        if view_state and view_state.is_at_end and records_score:
            self._record_score(view_state.blind_score)
        self._trace_view.refresh_bindings()

    def action_pick_theme(self) -> None:
        data_source = self._host.data_source
        assert isinstance(data_source, GeneratedSource)
        picker = make_blind_theme_picker(data_source.family, self.theme, self._apply_theme)
        self._trace_view.app.push_screen(picker)

    def _apply_theme(self, theme: str) -> None:
        """Rename the terms by `theme`, entering the mode if it is not active."""
        self.theme = theme
        if not self.is_active:
            self.action_toggle_blind_mode()
        elif narrator := self._trace_view.narrator:
            self._trace_view.apply_name_theme(narrator, theme, self._host.data_source.index)

    def _record_score(self, score: BlindScore) -> None:
        """Add the points of `score`, if it has any, to the progress file and show the mean."""
        points = score.points
        if points is None:
            self._host.show_note("Press n for another round.")
            return
        with edit_progress() as progress:
            progress.blind_scored_rounds += 1
            progress.blind_points += points
        mean_points = progress.blind_points / progress.blind_scored_rounds
        rounds = format_count(progress.blind_scored_rounds, "round")
        self._host.show_note(
            f"The score is the % of true variables marked, minus the % of {score.nuisance_label} "
            "marked. The least score is 0. "
            f"Your mean over {rounds} is {mean_points:.0f} of {MAX_POINTS}. "
            "Press n for another round."
        )
