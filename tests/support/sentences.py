"""Settings and helpers that the tests of narration share."""

import re

import numpy as np
import pytest
import tables
from refits import ReferenceData, TracedReplicate
from scipy import stats

import stepaway

requires_compiled = pytest.mark.usefixtures("compiled")
SMALL_DATA = {"observations": 30, "candidates": 6, "true_variables": 2}
LOGISTIC_DATA = SMALL_DATA | {"response": "logistic", "observations": 80}
SEPARATING_DATA = LOGISTIC_DATA | {"observations": 20, "effect": {"min": 0.3, "max": 0.6}}
CYCLING_METHOD = {"procedure": "bidirectional", "enter": 0.15, "remove": 0.05}
_STEP_HEADING_PATTERN = r"(Step \d+|Start|Candidates|Screen|Check|Choice|Final fit): "


def trace_replicates(replicate_count, data, **method):
    """Return the first `replicate_count` replicates of a scenario with `data` and `method`."""
    scenario = stepaway.make_scenario(data=data, method=[method])
    return [TracedReplicate(scenario, index) for index in range(replicate_count)]


def extract_narration(selection):
    """Return the list of step narrations of `selection`, without headings, and its verdict."""
    blocks = selection.build_report(is_narrated=True).blocks
    texts = [block for block in blocks if isinstance(block, str)]
    step_texts = [text.split(": ", 1)[1] for text in texts if re.match(_STEP_HEADING_PATTERN, text)]
    return step_texts, texts[-1]


def format_expected_count(count, noun):
    """Return `count` followed by `noun`, which is plural unless `count` is 1."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_expected_list(names, max_items=3):
    """Join `names` as an English list, truncated to `max_items` with a final "N more"."""
    if len(names) > max_items:
        names = [*names[: max_items - 1], f"{len(names) - max_items + 1} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def to_reference_data(table):
    """Return the DataFrame `table` as `ReferenceData` with training rows only."""
    return ReferenceData({name: table[name].to_numpy(float) for name in table})


def make_table_with_min_p(rng, p_value, row_count=60, column_count=20):
    """Return a table of orthogonal columns. Only x0 correlates with y, with exactly `p_value`."""
    random_columns = rng.standard_normal((row_count, column_count + 1))
    basis = np.linalg.qr(np.c_[np.ones(row_count), random_columns])[0]
    slope = stats.t.isf(p_value / 2, row_count - 2) / np.sqrt(row_count - 2)
    return tables.make_frame(100 * basis[:, 2:], 10 * (basis[:, 1] + slope * basis[:, 2]))
