"""Tests of reading tables in common file formats, encodings and layouts."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from tables import get_exclusion_reasons

from stepaway import InputError
from stepaway.api.auditing import load_table
from stepaway.datasets.options import TableOptions

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "Größe (cm)": RANDOM.normal(0, 9, 12).round(2),
        "income": RANDOM.normal(5000, 900, 12).round(1),
        "region": ["north", "south", "île"] * 4,
        "Sales €": RANDOM.normal(size=12).round(4),
    }
)
CANONICAL_CSV = TABLE.to_csv(index=False)
EUROPEAN_CSV = TABLE.to_csv(index=False, sep=";", decimal=",")


def load_content(content, name="table.csv", response="Sales €", **options):
    """Write `content` to the file `name`, unless it is None, and load that file."""
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_table(name, TableOptions(response, **options))


def assert_same_dataset(actual, expected=None):
    expected = (expected or load_table(TABLE, TableOptions("Sales €"))).dataset
    assert actual.dataset.terms == expected.terms
    np.testing.assert_array_equal(actual.dataset.x, expected.x)
    np.testing.assert_array_equal(actual.dataset.y, expected.y)


def make_csv_with_cell(row_index, column, value, table=TABLE, **options):
    """Return `table` as CSV text, with one cell replaced by `value`."""
    modified_table = table.astype(object)
    modified_table.loc[row_index, column] = value
    return modified_table.to_csv(index=False, **options)


def format_summary_row(statistic, label):
    size, income, sales = TABLE.drop(columns="region").agg(statistic)
    return f"{size:.2f},{income:.1f},{label},{sales:.3f}\n"


FILE_VARIANTS = {
    "clean": CANONICAL_CSV,
    "semicolons and decimal commas": EUROPEAN_CSV,
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "byte-order mark": CANONICAL_CSV.encode("utf-8-sig"),
    "Windows": EUROPEAN_CSV.replace("\n", "\r\n").encode("cp1252"),
    "Excel's Unicode text": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "title": "Survey, wave 2\nSales €,,,\n\n" + CANONICAL_CSV,
    "separator hint": "sep=;\n" + EUROPEAN_CSV,
    "blank rows": CANONICAL_CSV.replace("\n", "\n\n,,,\n"),
    "trailing separators": CANONICAL_CSV.replace("\n", ",\n"),
    "row numbers": TABLE.to_csv(),
    "write.table": TABLE.to_csv(sep=" ", index_label=False),
    "spaces": CANONICAL_CSV.replace(",", " , "),
    "letter case": make_csv_with_cell(3, "region", "North"),
    "thousands": TABLE.assign(income=TABLE.income.map("${:,}".format)).to_csv(index=False),
    "European thousands": re.sub(r";(\d)(\d{3}),", r";\1.\2,", EUROPEAN_CSV),
    "total and footnote": CANONICAL_CSV
    + format_summary_row("sum", "Total")
    + "\nSource: a survey\n",
    "means and a source": CANONICAL_CSV
    + format_summary_row("mean", "Moyenne")
    + format_summary_row("std", "É.-t.")
    + "Source: Smith, 2020\n",
    "questions and units below the header": CANONICAL_CSV.replace(
        "\n", "\nHow tall?,Pay,Where?,Sold\ncm,€,,€\n", 1
    ),
    "the header again": CANONICAL_CSV + CANONICAL_CSV.splitlines()[0],
    "row names in words": TABLE.set_axis(list("abcdefghijkl")).to_csv(index_label=False),
    "comment that lists the columns": "# columns: size, income, region, Sales €\n" + CANONICAL_CSV,
    "identifier": TABLE.assign(name=list("abcdefghijkl"), person_id=range(900, 0, -75)).to_csv(
        index=False
    ),
}


@pytest.mark.parametrize("content", FILE_VARIANTS.values(), ids=FILE_VARIANTS)
def test_text_file_variants_load_same_dataset(content):
    assert_same_dataset(load_content(content, response="  sales € "))


def test_workbook_and_parquet_load_same_dataset_as_text():
    with pd.ExcelWriter("table.xlsx") as writer:
        pd.DataFrame({"notes": ["none"]}).to_excel(writer, sheet_name="Read me")
        TABLE.assign(day=pd.Timestamp(2020, 1, 1)).to_excel(
            writer, sheet_name="Data", startrow=2, startcol=1, index=False
        )
    TABLE.to_parquet("table.parquet")
    assert_same_dataset(load_content(None, "table.xlsx"))
    assert_same_dataset(load_content(None, "table.parquet"))


@pytest.mark.parametrize("spelling", ["", "NA", "na", "N/A", " NaN", "#N/A", "null", "."])
def test_rows_with_missing_cells_are_dropped_and_counted_by_column(spelling):
    table = load_content(make_csv_with_cell(4, "income", spelling))
    assert (len(table.is_complete_row), table.missing_counts) == (12, {"income": 1})
    assert_same_dataset(table, load_table(TABLE.drop(4), TableOptions("Sales €")))


def test_string_none_is_valid_category_level():
    assert (
        "region[north]"
        in load_content(CANONICAL_CSV.replace("île", "None")).dataset.terms[2].column_labels
    )


def test_level_without_complete_rows_is_dropped():
    table = TABLE.assign(income=TABLE.income.where(TABLE.region != "south"))
    assert load_table(table, TableOptions("Sales €")).dataset.term_widths.tolist() == [1, 1, 1]


def test_columns_are_excluded_with_reason_unless_requested():
    content = TABLE.assign(
        one=1, blank=None, row=range(1, 13), day=["5.3.2020", "6.3.2020"] * 6
    ).to_csv(index=False)
    reasons = get_exclusion_reasons(load_content(content, drop=["REGION"]))
    assert reasons == {
        "region": "left out on request",
        "one": "constant",
        "blank": "empty",
        "row": "identifier-like, 12 labels in 12 rows",
        "day": "dates or times",
    }
    assert load_content(content, keep=["row"]).dataset.terms[-1].is_forced
    assert load_content(content, include="row", categorical="day").exclusions.keys() == {
        "one",
        "blank",
    }
    with pytest.raises(InputError, match='"day" cannot be kept in the model: dates'):
        load_content(content, keep=["day"])


def test_category_codes_are_compared_as_strings():
    content = TABLE.assign(code=["1.1", "1.10", "01", "1"] * 3, salt=["Na", "K"] * 6).to_csv()
    assert load_content(content, categorical=["code"]).dataset.term_widths.tolist()[-2:] == [3, 1]


def test_mostly_missing_numeric_column_stays_numeric():
    table = load_content(TABLE.assign(dose=["-"] * 7 + [1.5, 2, 3, 4, 6]).to_csv(), missing="-")
    assert (table.missing_counts, table.dataset.terms[-1].levels) == ({"dose": 7}, ())


@pytest.mark.parametrize(
    ("values", "requested_event", "expected_event"),
    [
        ([0, 1], None, "1"),
        (["Yes", "no"], None, "Yes"),
        (["dead", "well"], None, "dead"),
        (["Cancer", "No cancer"], None, "Cancer"),
        (["NoDisease", "Disease"], None, "Disease"),
        (["smoker", "non-smoker"], None, "smoker"),
        (["relapse", "relapse-free"], None, "relapse"),
        ([1, 2], "1", "1"),
    ],
)
def test_binary_response_selects_logistic_family_and_event(values, requested_event, expected_event):
    table = load_content(
        TABLE.assign(y=values * 6).to_csv(index=False), response="y", event=requested_event
    )
    assert (table.event, table.dataset.family.name) == (expected_event, "logistic")
    assert table.dataset.y.tolist() == [float(str(value) == expected_event) for value in values] * 6


AMBIGUOUS_DECIMAL_CSV = "a;y\n" + "".join(f"{i},{i}00;{i * i * 3}\n" for i in range(1, 8))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            make_csv_with_cell(4, "income", "refused"),
            'row 6, column "income": "refused" is not a number',
        ),
        (
            "Title\n\n" + make_csv_with_cell(4, "income", "12 ish"),
            'row 8, column "income": "12 ish"',
        ),
        (make_csv_with_cell(4, "income", "inf"), "row 6.*too extreme"),
        (make_csv_with_cell(4, "income", "1,5"), 'row 6.*"1,5" does not fit the decimal mark'),
        (AMBIGUOUS_DECIMAL_CSV.replace("y", "Sales €"), 'row 2.*"1,100" could be read in two ways'),
        (
            CANONICAL_CSV.replace("Sales €", "Sales $"),
            'no column "Sales €". Did you mean "Sales \\$"',
        ),
        (CANONICAL_CSV.replace("income", "region"), '2 columns named "region"'),
        (CANONICAL_CSV + "1,2,north,3,4\n", 'row 14: "4" lies beyond'),
        (CANONICAL_CSV.replace("north", "M").replace("south", "m"), "only in case"),
        (CANONICAL_CSV.splitlines()[0], "0 complete rows"),
        (TABLE.assign(**{"Sales €": 1}).to_csv(), "is 1 in every complete row"),
        (TABLE.assign(**{"Sales €": TABLE.region}).to_csv(), "must be numbers, or have two values"),
        (make_csv_with_cell(4, "income", "5%"), 'row 6.*"5%" is in a column where only some'),
        (CANONICAL_CSV.replace("south", '"south', 2), "Close its quote"),
        (
            make_csv_with_cell(4, "income", -999),
            r'row 6, column "income": "-999" looks like a code.\s+--missing income=-999',
        ),
        (make_csv_with_cell(4, "Sales €", 99), 'row 6, column "Sales €": "99" looks like a code'),
        (
            TABLE.assign(n=[1, 2, 3, 4, 5, 9] * 2).to_csv(),
            'row 7, column "n": "9" looks like a code',
        ),
        (TABLE.assign(n=["none"] * 9 + [5, 10, 20]).to_csv(), 'row 2.*"none".*If it means 0'),
        (make_csv_with_cell(4, "income", "-"), 'row 6.*"-".*If it means 0'),
        (TABLE.assign(w=["70 kg", "82 kg", "65 kg"] * 4).to_csv(), 'row 2.*"70 kg".*has a unit'),
        (CANONICAL_CSV.replace("Sales €", "y").replace("south", "Sales €"), 'no column "Sales €"'),
        ("a,Sales €\n" + "".join(f"{i * i},20,{i}\n" for i in range(9)), "lies beyond"),
        ("", "no header row"),
        (bytes(range(256)) * 4, "table.csv"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_invalid_table_raises_input_error_with_location(content, expected):
    with pytest.raises(InputError, match=expected):
        load_content(content)


def test_decimal_option_resolves_ambiguous_numbers():
    assert load_content(AMBIGUOUS_DECIMAL_CSV, response="y", decimal=",").dataset.x[0, 0] == 1.1
    assert load_content(AMBIGUOUS_DECIMAL_CSV, response="y", decimal=".").dataset.x[0, 0] == 1100


def test_decimal_comma_is_parsed_in_dataframe_strings():
    frame = TABLE.assign(income=TABLE.income.astype(str).str.replace(".", ","))
    assert_same_dataset(load_table(frame, TableOptions("Sales €")))


def test_table_above_column_limit_is_rejected():
    with pytest.raises(InputError, match="10,000 columns"):
        load_content(",".join(["y", *(f"x{i}" for i in range(10_001))]), response="y")


def test_sentinel_code_is_missing_or_numeric_according_to_options():
    content = make_csv_with_cell(4, "income", -999)
    expected = load_table(TABLE.drop(4), TableOptions("Sales €"))
    for missing in (-999, ["-999.0"], "income=-999"):
        assert_same_dataset(load_content(content, missing=missing), expected)
    assert load_content(content, include="income").dataset.x[1, 4] == -999
    assert_same_dataset(
        load_content(make_csv_with_cell(4, "region", "Refused"), missing="refused"), expected
    )
    with pytest.raises(InputError, match="looks like a code"):
        load_content(content, missing="Sales €=-999")


@pytest.mark.parametrize("values", [[-1, 0, 1], [-1, 1, 1], [0, 9, 9], [80, 99, 60]], ids=str)
def test_ordinary_numbers_are_not_treated_as_sentinel_codes(values):
    assert load_content(TABLE.assign(n=values * 4).to_csv()).dataset.x[-1, :3].tolist() == values


def test_use_option_restricts_candidates_and_ignores_errors_in_unused_columns():
    table = load_content(
        make_csv_with_cell(4, "income", "refused"), use="region", keep="Größe (cm)"
    )
    assert [term.name for term in table.dataset.terms] == ["Größe (cm)", "region"]
    assert get_exclusion_reasons(table) == {"income": "left out on request"}


def test_counters_check_marks_and_zero_padded_codes_get_correct_types():
    extra_columns = {
        "smoker": ["x", "", "X"] * 4,
        "month": ["01", "02", "10"] * 4,
        "class": ["1st", "2nd", "3rd"] * 4,
    }
    table = load_content(TABLE.assign(**extra_columns).rename_axis("week").to_csv())
    terms = {term.name: (i, term.levels) for i, term in enumerate(table.dataset.terms)}
    assert terms["week"] == (0, ())
    assert table.dataset.get_term_values(terms["smoker"][0]).tolist() == [1, 0, 1] * 4
    assert (terms["month"][1], terms["class"][1]) == (("01", "02", "10"), ("1st", "2nd", "3rd"))


def test_missing_data_advice_restores_stated_row_count():
    row_indices = np.arange(12)
    sparse_table = TABLE.assign(
        pool=np.where(row_indices < 2, row_indices, np.nan),
        **{"front yard": np.where(row_indices % 2, row_indices, np.nan)},
        income=TABLE.income.where(row_indices != 11),
    )
    with pytest.raises(
        InputError, match="--drop 'pool,front yard' would bring back 10 rows, for 11"
    ):
        load_content(sparse_table.to_csv())
    assert len(load_content(None, drop="pool,front yard").dataset.y) == 11
    sparse_response_table = TABLE.assign(**{"Sales €": TABLE["Sales €"].where(row_indices < 6)})
    assert load_content(sparse_response_table.to_csv()).missing_data_advice == ""


def test_encoding_option_is_applied_and_validated():
    content = (
        CANONICAL_CSV.replace("Größe", "рост").replace("île", "юг").replace("Sales €", "доход")
    )
    table = load_content(content.encode("cp1251"), response="доход", encoding="windows-1251")
    assert table.dataset.terms[0].name == "рост (cm)"
    with pytest.raises(InputError, match="--encoding"):
        load_content(None, response="доход")
    with pytest.raises(InputError, match="klingon"):
        load_content(None, encoding="klingon")


def test_hidden_sheets_are_ignored_and_merged_cells_are_filled():
    sorted_table = TABLE.sort_values("region", kind="stable")
    with pd.ExcelWriter("table.xlsx") as writer:
        sorted_table.to_excel(writer, sheet_name="Data", index=False, startrow=1)
        TABLE.to_excel(writer, sheet_name="Old")
        writer.sheets["Old"].sheet_state = "hidden"
        writer.sheets["Data"]["A1"] = "Sales €"
        for cell_range in ("A1:D1", "C3:C6", "C7:C10", "C11:C14"):
            writer.sheets["Data"].merge_cells(cell_range)
    assert_same_dataset(
        load_content(None, "table.xlsx"), load_table(sorted_table, TableOptions("Sales €"))
    )
    assert_same_dataset(load_content(None, "table.xlsx", sheet="old"))


def test_gzip_stata_spss_and_sas_files_load_same_dataset():
    assert_same_dataset(load_content(gzip.compress(EUROPEAN_CSV.encode("cp1252")), "table.csv.gz"))
    ascii_table = TABLE.set_axis(["size", "income", "region", "y"], axis="columns").replace(
        "île", "west"
    )
    expected = load_table(ascii_table, TableOptions("y"))
    coded_table = ascii_table.assign(region=[1, 2, 3] * 4)
    labels = {"region": {1: "north", 2: "south", 3: "west"}}
    pyreadstat.write_dta(coded_table, "table.dta", variable_value_labels=labels)
    pyreadstat.write_sav(coded_table, "table.sav", variable_value_labels=labels)
    pyreadstat.write_xport(ascii_table, "table.xpt")
    for name in ("table.dta", "table.sav", "table.xpt"):
        assert_same_dataset(load_content(None, name, "y"), expected)
    with pytest.raises(InputError, match="cannot be read as a table"):
        load_content(CANONICAL_CSV, "table.sas7bdat")


def test_dataframe_skips_summary_row_and_sentinel_code_detection():
    frame = pd.concat([TABLE, TABLE.sum(numeric_only=True).to_frame().T.assign(region="Total")])
    frame.iloc[0, 1] = -999
    dataset = load_table(frame, TableOptions("Sales €")).dataset
    assert (len(dataset.y), dataset.x[1, 0]) == (13, -999)
