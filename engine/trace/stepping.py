"""Convert the latest entry or removal check of a stepwise search into a frame."""

from stepaway.engine.fitting import codes
from stepaway.engine.search.path import get_move
from stepaway.engine.trace.frames import Action, Frame, ModelState, TermTest
from stepaway.engine.trace.snapshot import StateExtractor

# Indexed by the action codes ENTER, REMOVE, NO_ENTRY and NO_REMOVAL of `fitting/codes.py`.
ACTIONS: tuple[Action, ...] = ("enter", "remove", "no entry", "no removal")


def build_latest_frame(extractor: StateExtractor, previous_state: ModelState) -> Frame | None:
    """Return the frame of the search's latest check, or None if the check had no term to test.

    The frame reuses `previous_state` unless a term entered or was removed.
    """
    search = extractor.selector.search
    move = get_move(search.path, search.path.length[0] - 1)
    action = ACTIONS[move.action]
    tested_count = int(search.status.tested_term_count[0])
    if move.term == codes.NO_TERM:
        # Candidates may have been tested, with none confirmed on the validation rows.
        is_unconfirmed = (
            extractor.parameters.confirmation_alpha
            and action == "no entry"
            and search.status.untestable_code[0] == codes.RUNNING
        )
        if is_unconfirmed and tested_count:
            return Frame(action, previous_state, tested_term_count=tested_count)
        return None
    if action in ("remove", "no removal"):
        tested_count = int((search.removal_tests.statistic >= 0).sum())
    return Frame(
        action,
        extractor.extract_tested_state() if action in ("enter", "remove") else previous_state,
        int(extractor.dataset.term_by_column[move.term]),
        TermTest(move.statistic, move.df, move.residual_df),
        tested_count,
        is_refused=search.status.stop_code[0] in (codes.SEPARATION, codes.NO_CONVERGENCE),
    )
