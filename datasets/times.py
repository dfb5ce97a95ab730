"""Put a table's rows in the order of a column of dates or numbers."""

import warnings

import numpy as np
import pandas as pd

from stepaway.datasets.cells import Mask
from stepaway.datasets.parsing import ParsedColumn, ParsedTable
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Ints


def rank_times(table: ParsedTable, column: ParsedColumn, is_complete: Mask) -> Ints:
    """Return each complete row's rank in time, from 0. Rows at one time share a rank.

    The day and the month may stand either way round, if only one way is valid or in order.
    """
    row_indices = np.flatnonzero(is_complete)
    readings = [pd.Series(column.numbers[row_indices])]
    if column.texts is not None and column.is_non_numeric[row_indices].any():
        texts = pd.Series(column.texts[row_indices], dtype=str)
        for is_day_first in (False,) if texts.str.match(r"\d{4}").all() else (False, True):
            with warnings.catch_warnings(action="ignore"):  # about the formats that it tries
                readings.append(
                    pd.to_datetime(texts, errors="coerce", dayfirst=is_day_first, utc=True)
                )
    rankings = [pd.factorize(reading, sort=True)[0] for reading in readings]
    valid = [ranks for ranks in rankings if ranks.min() >= 0]
    if not valid:
        is_unparsed = min((ranks < 0 for ranks in rankings), key=np.sum)
        cell = table.describe_cell(column, row_indices[is_unparsed.argmax()])
        raise InputError(f"{cell} is not a number or a date like the others.")
    monotonic = [ranks for ranks in valid if np.ptp(np.sign(np.diff(ranks))) < 2]
    ranks = (monotonic or valid)[0]
    if not monotonic and (ranks != valid[-1]).any():
        cell = table.describe_cell(column, row_indices[(ranks != valid[-1]).argmax()])
        raise InputError(
            f"{cell} could have its day or its month first. Write dates as 2020-12-31."
        )
    if ranks.max() < 3:
        raise InputError(
            f'"{column.name}" has too few different times: {ranks.max() + 1}, and the minimum is 4.'
        )
    return np.asarray(ranks)
