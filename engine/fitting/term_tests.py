"""The test statistic of each term, for its entry or its removal."""

from typing import NamedTuple

import numpy as np

from stepaway.engine.numerics.kernel import Floats, Ints


class TermTests(NamedTuple):
    """Each term's F statistic, or its χ² statistic where the dispersion is known."""

    statistic: Floats  # (columns,) UNTESTABLE, which is negative, where there is no test
    df: Ints  # (columns,) differs from 1 only for terms of several columns


def allocate_term_tests(column_count: int) -> TermTests:
    """Return storage for the tests of `column_count` columns' terms, with every df set to 1."""
    return TermTests(np.zeros(column_count), np.ones(column_count, np.int64))
