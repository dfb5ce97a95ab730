"""The record of a search: each check that it made, in order.

A check is one iteration of the search. It tests terms for entry or removal, and moves at most one.
"""

from typing import NamedTuple

import numpy as np

from stepaway.engine.numerics.kernel import Floats, Ints, kernel

MAX_CYCLE_LENGTH = 4096  # checks that `is_model_repeated` looks back over


class Move(NamedTuple):
    """The result of one check, with the test of its term."""

    action: int  # ENTER, REMOVE, NO_ENTRY or NO_REMOVAL
    term: int  # if nothing moved, the term that came closest, or NO_TERM
    statistic: float
    df: int
    residual_df: int


class SearchPath(NamedTuple):
    """The fields of a `Move` at each index below `length`."""

    length: Ints  # (1,)
    action: Ints
    term: Ints
    statistic: Floats
    df: Ints
    residual_df: Ints
    model_hash: Ints  # of the model after the check


def allocate_search_path(slot_count: int) -> SearchPath:
    """Return an empty path for a search whose models have up to `slot_count` columns."""
    capacity = 8 * slot_count + 2 * MAX_CYCLE_LENGTH
    action, term, df, residual_df, model_hash = np.zeros((5, capacity), np.int64)
    return SearchPath(
        np.zeros(1, np.int64), action, term, np.zeros(capacity), df, residual_df, model_hash
    )


@kernel
def record_move(path: SearchPath, move: Move, model_hash: int) -> None:
    """Append `move` and the resulting `model_hash` to `path`, which must not be full."""
    check_index = path.length[0]
    path.action[check_index] = move.action
    path.term[check_index] = move.term
    path.statistic[check_index] = move.statistic
    path.df[check_index] = move.df
    path.residual_df[check_index] = move.residual_df
    path.model_hash[check_index] = model_hash
    path.length[0] = check_index + 1


def get_move(path: SearchPath, check_index: int) -> Move:
    """Return the move at `check_index`, with Python scalars as its fields."""
    fields = path.action, path.term, path.statistic, path.df, path.residual_df
    return Move(*(field[check_index].item() for field in fields))


@kernel
def is_model_repeated(path: SearchPath) -> bool:
    """Return whether the last check gave the same model as an earlier one in the same direction.

    It assumes that entry and removal checks alternate.
    """
    last_index = path.length[0] - 1
    for check_index in range(last_index - 2, max(last_index - MAX_CYCLE_LENGTH, -1), -2):
        if path.model_hash[check_index] == path.model_hash[last_index]:
            return True
    return False
