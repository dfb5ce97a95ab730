"""Tests that layout variants load identically, and that fuzzed tables raise only InputError."""

import contextlib
import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stepaway
from stepaway.api.auditing import load_table
from stepaway.datasets.options import TableOptions

VALUES = np.random.default_rng(0).normal(50, 9, (30, 4)).round(1)
ROWS = [list(map(str, row)) for row in VALUES]
MORE_EXAMPLES = settings(max_examples=4 * settings.default.max_examples)


def load_rows(rows, response, separator=",", **options):
    Path("t.csv").write_text("\n".join(separator.join(row) for row in rows) + "\n")
    return load_table("t.csv", TableOptions(response, **options))


def assert_has_values(table, names):
    assert [term.name for term in table.dataset.terms] == names
    np.testing.assert_array_equal(np.vstack([table.dataset.x, table.dataset.y]).T, VALUES)


@pytest.mark.parametrize(
    ("upper_header", "lower_header", "response", "expected"),
    [
        ("Rate,,Age,Score", "Price,Speed,Response,Response", "Score", "Price,Speed,Age"),
        ("Before,,After,", "Mass,Pulse,Mass,Score", "Score", "Before Mass,Pulse,After Mass"),
        ("Before,,After,", "Mass,Pulse,Mass,Score", "after score", "Before Mass,Pulse,After Mass"),
        ("A,A,B,B", "low,high,low,high", "B high", "A low,A high,B low"),
        (",,Visit,", "age,dose,mass,score", "score", "age,dose,mass"),
        ("a,b,c,y", "kg,m,s,points", "y", "a,b,c"),
    ],
)
def test_two_header_rows_resolve_to_column_names(upper_header, lower_header, response, expected):
    table = load_rows([upper_header.split(","), lower_header.split(","), *ROWS], response)
    assert_has_values(table, expected.split(","))


@given(
    st.sampled_from([",", ";", "\t", "|", " ", "  ", " \t", "\t\t "]),
    st.lists(st.sampled_from(["Survey", ""]), max_size=2),
    st.sampled_from([[], [[""], ["Checked", "by", "the", "lab"]], [[""], ["Updated", "2020"]]]),
    st.sampled_from(["{}", '"{}"']),
)
def test_separators_titles_footnotes_and_quoting_do_not_change_values(
    separator, titles, footnotes, line_template
):
    if separator == "\t\t ":
        # The header uses spaces, because two tabs in it would denote an empty column.
        lines = ["a b c y", *(separator.join(row) for row in [*ROWS, *footnotes])]
    else:
        lines = [separator.join(row) for row in [list("abcy"), *ROWS, *footnotes]]
    rows = [[line_template.format(line) if line else ""] for line in [*titles, *lines]]
    assert_has_values(load_rows(rows, "y"), list("abc"))


def test_footnote_with_extra_fields_below_long_table_is_ignored():
    rows = [list("abcy"), *ROWS * 20, [], ["Note: one", " two", " three", " four", " five"]]
    assert len(load_rows(rows, "y").dataset.y) == 600


@pytest.mark.parametrize("leading_cells", [["Points Possible", "1"], ["Best", ""]], ids=str)
def test_gradebook_row_of_maximum_scores_is_dropped(leading_cells):
    students = [[f"Pupil {chr(97 + i)}", str(4000 + 7 * i), *row] for i, row in enumerate(ROWS)]
    header = ["Student", "ID", "a", "b", "c", "y"]
    table = load_rows([header, [*leading_cells, "100", "100", "100", "100"], *students], "y")
    assert_has_values(table, list("abc"))
    best_student = ["Pupil", "1", "100", "100", "100", "100"]
    assert len(load_rows([header, best_student, *students], "y").dataset.y) == 31


CELL_STRINGS = [
    "",
    " ",
    "NA",
    "N/A",
    "x",
    "X",
    "a",
    "1",
    "2",
    "1.5",
    "1,5",
    "1,000",
    "-999",
    "5%",
    "$3",
]
CELL_STRINGS += [
    "1e400",
    "inf",
    "01",
    "2020-01-02",
    "3/4/21",
    "Total",
    '"',
    "y",
    "70 kg",
    "\n",
    "é",
    ":",
]
COLUMN_GENERATORS = [
    lambda random, row_count: random.normal(size=row_count).round(2),
    lambda random, row_count: random.integers(0, random.integers(1, 9), row_count),
    lambda random, row_count: np.arange(row_count),
    lambda random, row_count: np.where(
        random.random(row_count) < 0.3, np.nan, random.integers(1, 3, row_count)
    ),
    lambda random, row_count: np.full(row_count, np.nan),
    lambda random, row_count: random.random(row_count) < 0.5,
    lambda random, row_count: random.choice(random.choice(CELL_STRINGS, 3), row_count),
    lambda random, row_count: np.where(
        random.random(row_count) < 0.1,
        random.choice(CELL_STRINGS),
        random.integers(99, size=row_count),
    ),
    lambda random, row_count: pd.Categorical(
        random.choice(random.choice([*CELL_STRINGS, None], 3), row_count)
    ),
    lambda random, row_count: pd.Categorical(random.integers(3, size=row_count)),
    lambda random, row_count: pd.array(
        [None if draw < 0.2 else int(9 * draw) for draw in random.random(row_count)], "Int64"
    ),
    lambda random, row_count: pd.array(
        [None if draw < 0.2 else draw < 0.6 for draw in random.random(row_count)], "boolean"
    ),
    lambda random, row_count: pd.date_range(
        "2020", periods=row_count, tz=random.choice([None, "Asia/Tokyo"])
    ),
    lambda random, row_count: pd.period_range("2020-01", periods=row_count, freq="M"),
    lambda random, row_count: pd.to_timedelta(random.random(row_count), "h"),
    lambda random, row_count: [datetime.time(hour % 24) for hour in range(row_count)],
    lambda random, row_count: [
        None if draw < 0.2 else Decimal(f"{draw:.3f}") for draw in random.random(row_count)
    ],
    lambda random, row_count: [[1, 2][: i % 3] for i in range(row_count)],
    lambda random, row_count: [
        [{"a": 1}, b"x", 1.5, "z", None, datetime.date.min][i]
        for i in random.integers(6, size=row_count)
    ],
    lambda random, row_count: random.normal(size=row_count) * 1j,
    lambda random, row_count: pd.cut(np.arange(row_count + 2.0), 3)[:row_count],
    lambda random, row_count: (
        random.normal(size=row_count) * random.choice([1e-200, 1e200, np.inf])
    ),
]
NAMES = ["a", "b", "c", "id", "date", "time", "status", "clinic", "", "a", "a[1]", "a;b", "x=1"]
WRITERS = {
    "t.csv": lambda frame: frame.to_csv("t.csv", index=False),
    "t.txt": lambda frame: frame.to_csv("t.txt", sep=" "),
    "t.tsv": lambda frame: frame.to_csv("t.tsv", sep=";", decimal=",", index=False),
    "t.xlsx": lambda frame: frame.to_excel("t.xlsx", index=False),
    "t.parquet": lambda frame: frame.to_parquet("t.parquet"),
    "t.sav": lambda frame: pyreadstat.write_sav(
        frame, "t.sav", variable_value_labels={"y": {1: "a"}}
    ),
    "t.dta": lambda frame: pyreadstat.write_dta(frame, "t.dta"),
}


def draw_options(random, names):
    """Return random table options that refer to columns in `names`."""
    roles = ["keep", "drop", "use", "categorical", "numeric", "include", "time", "group"]
    options = {
        str(role): str(random.choice(names)) for role in random.choice(roles, random.integers(3))
    }
    extra_options = [
        {},
        {},
        {"family": "linear"},
        {"missing": [f"{names[-1]}=", "x"]},
        {"decimal": ","},
    ]
    return options | extra_options[random.integers(len(extra_options))]


def assert_report_or_specific_error(source, options):
    try:
        audit = stepaway.audit(source, "y", resamples=0, **options)
    except stepaway.InputError as error:
        message = str(error)
    else:
        message = audit.render()
        assert np.isfinite(audit.selection.trace.dataset.x).all()
        assert "data" in audit.render("json")
    # The generic error message is allowed only for errors from the third-party CSV parser.
    assert (
        "cannot be read as a table" not in message
        or "EOF inside" in message
        or "Expected" in message
    )


@MORE_EXAMPLES
@given(st.integers(0, 2**32))
def test_fuzzed_column_types_give_report_or_input_error(seed):
    random = np.random.default_rng(seed)
    row_count = random.choice([0, 1, 3, 6, 25, 60])
    names = ["y", *map(str, random.choice(NAMES, random.integers(1, 5), replace=False))]
    generator_indices = random.integers(len(COLUMN_GENERATORS), size=len(names))
    if random.random() >= 0.4:
        generator_indices[0] = 0  # A numeric response lets most tables pass response validation.
    frame = pd.DataFrame(
        {
            i: COLUMN_GENERATORS[generator_index](random, row_count)
            for i, generator_index in enumerate(generator_indices)
        }
    )
    frame.columns = names
    source = frame
    path = str(random.choice([*WRITERS, "", ""]))
    # If `path` is empty or its format cannot store the columns, `source` remains the DataFrame.
    with contextlib.suppress(Exception):
        WRITERS[path](frame)
        source = path
    assert_report_or_specific_error(source, draw_options(random, names))


@MORE_EXAMPLES
@given(st.integers(0, 2**32))
def test_corrupted_text_file_gives_report_or_input_error(seed):
    random = np.random.default_rng(seed)
    rows = [list(row) for row in [list("abcy"), *ROWS[: random.integers(12)]]]
    for _ in range(random.integers(5)):
        random_cells = list(map(str, random.choice(CELL_STRINGS, random.integers(7))))
        row_index = random.integers(len(rows))
        if random.random() < 0.5:
            rows.insert(row_index + random.integers(2), random_cells)
        else:
            rows[row_index][random.integers(4) :] = random_cells
    separator = random.choice(list(",;\t |"))
    Path("t.csv").write_text("\n".join(separator.join(row) for row in rows))
    assert_report_or_specific_error("t.csv", draw_options(random, list("abcy")))


@pytest.mark.parametrize("spelling", ["north.", "ｎｏｒｔｈ", "NORTH", "north\0"])
def test_spelling_variant_does_not_create_extra_level(spelling):
    frame = pd.DataFrame({"region": [spelling, *["north", "south"] * 6], "y": np.arange(13) ** 2})
    (term,) = load_table(frame, TableOptions("y")).dataset.terms
    assert len(term.levels) == 2
