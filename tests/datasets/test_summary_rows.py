"""Tests that summary rows, such as totals and means, are dropped and data rows are retained."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stepaway.datasets.frames import read_frame
from stepaway.datasets.margins import drop_non_data_rows
from stepaway.datasets.options import TableOptions
from stepaway.datasets.parsing import parse_table

STATISTICS = ["sum", "mean", "std", "var", "sem", "count", "median", "min", "max"]


def make_table(seed, row_count=24, column_count=3):
    random = np.random.default_rng(seed)
    values = random.normal(50, 10, (row_count, column_count)).round(1)
    frame = pd.DataFrame(values, columns=[*(f"x{i}" for i in range(1, column_count)), "y"])
    return frame.assign(name=[f"P{i}" for i in range(row_count)])


def make_summary_rows(frame, statistics, labels="甲乙丙丁戊己庚辛壬"):
    rows = frame.drop(columns="name").agg(statistics).round(2)
    return rows.assign(name=list(labels[: len(rows)]))


def get_retained_responses(*parts):
    """Concatenate `parts`, drop the summary rows and return the remaining values of `y`."""
    frame = pd.concat(parts, ignore_index=True)
    raw_table = replace(read_frame(frame), format="workbook")
    row_numbers = drop_non_data_rows(parse_table(raw_table, TableOptions("y"))).row_numbers
    return frame.iloc[row_numbers - 1].y.tolist()


@given(
    st.integers(0, 10**6),
    st.lists(st.sampled_from(STATISTICS), min_size=1, max_size=4, unique=True),
    st.booleans(),
)
@example(10**6, ["min", "var"], False)  # The "min" row is not detectable by itself.
def test_labelled_summary_rows_are_dropped_above_or_below_data(seed, statistics, is_above):
    data = make_table(seed)
    summary_rows = make_summary_rows(data, statistics)
    parts = (summary_rows, data) if is_above else (data, summary_rows)
    assert get_retained_responses(*parts) == data.y.tolist()


@pytest.mark.parametrize("row_index", [0, 9, 24])
@pytest.mark.parametrize("statistic", ["sum", "mean", "std"])
def test_unlabelled_summary_row_is_dropped_at_any_index(statistic, row_index):
    data = make_table(0, column_count=4)
    parts = data[:row_index], make_summary_rows(data, [statistic]), data[row_index:]
    assert get_retained_responses(*(part.drop(columns="name") for part in parts)) == data.y.tolist()


@pytest.mark.parametrize("statistics", [["sum"], ["mean", "std"]], ids=str)
@pytest.mark.parametrize("is_above", [False, True])
def test_subtotals_and_grand_total_are_dropped(statistics, is_above):
    data = make_table(1, column_count=4)
    groups = [data[:5], data[5:14], data[14:]]
    parts = [part for group in groups for part in (group, make_summary_rows(group, statistics))]
    parts.append(make_summary_rows(data, statistics, "总计"))
    if is_above:
        assert (
            get_retained_responses(*(part[::-1] for part in parts[::-1])) == data.y.tolist()[::-1]
        )
    else:
        assert get_retained_responses(*parts) == data.y.tolist()


def test_total_above_and_means_below_data_are_dropped():
    data = make_table(2)
    parts = (
        make_summary_rows(data, ["sum"], ["All"]),
        data,
        make_summary_rows(data, ["mean", "std"]),
    )
    assert get_retained_responses(*parts) == data.y.tolist()


def test_total_row_with_mean_in_one_column_is_dropped():
    data = make_table(3, column_count=4)
    assert (
        get_retained_responses(
            data, make_summary_rows(data, ["sum"]).assign(y=round(data.y.mean(), 1))
        )
        == data.y.tolist()
    )


DATA_GENERATORS = {
    "normal": lambda random, shape: random.standard_normal(shape).round(1),
    "small counts": lambda random, shape: random.poisson(2, shape),
    "ratings": lambda random, shape: random.integers(1, 6, shape),
    "flags": lambda random, shape: random.integers(0, 2, shape),
    "correlated lognormal": lambda random, shape: np.exp(
        3 + 2 * random.standard_normal((shape[0], 1)) + random.standard_normal(shape) / 5
    ).round(),
    "running totals": lambda random, shape: random.poisson(1, shape).cumsum(axis=0),
    "random walks": lambda random, shape: random.standard_normal(shape).cumsum(axis=0).round(1),
}


@pytest.mark.parametrize("kind", DATA_GENERATORS)
def test_data_rows_are_not_dropped(kind):
    for seed in range(12):
        row_count = (8, 30, 300)[seed % 3]
        column_count = (2, 3, 5, 8)[seed % 4]
        frame = pd.DataFrame(
            DATA_GENERATORS[kind](np.random.default_rng(seed), (row_count, column_count))
        )
        assert len(get_retained_responses(frame.rename(columns={0: "y"}))) == len(frame)


def test_centre_point_of_factorial_design_is_not_dropped():
    corners = np.array(np.meshgrid(*[[-1, 1]] * 4)).reshape(4, -1).T
    frame = pd.DataFrame(np.vstack([corners, np.zeros(4)])).assign(y=make_table(0, 17).y)
    assert len(get_retained_responses(frame)) == 17
