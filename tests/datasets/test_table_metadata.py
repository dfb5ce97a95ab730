"""Tests that the metadata in Stata, SPSS, SAS, Parquet and workbook files is applied."""

import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from tables import get_exclusion_reasons

import stepaway
from stepaway.api.auditing import load_table
from stepaway.datasets.options import TableOptions
from stepaway.datasets.questions import Question

RANDOM = np.random.default_rng(0)
BASE_TABLE = pd.DataFrame(RANDOM.normal(5, 1, (60, 2)).round(3), columns=["dose", "y"])
CODES = RANDOM.permutation(np.arange(60) % 4 + 1.0)
LABELS = {1: "Low", 2: "Fair", 3: "Good", 4: "High"}


def load_file(path, response="y", **options):
    return load_table(path, TableOptions(response, **options))


def get_levels(table):
    return table.dataset.terms[-1].levels


@pytest.mark.parametrize(
    ("measurement", "labels", "expected"),
    [
        ("nominal", {}, ("1", "2", "3", "4")),
        ("ordinal", {1: "Low", 2: "Fair"}, ("Low", "Fair", "3", "4")),
        ("scale", LABELS, ()),
        ("unknown", LABELS, ("Low", "Fair", "Good", "High")),
        ("unknown", LABELS | {3: "Fair"}, ("Low", "Fair (2)", "Fair (3)", "High")),
        ("unknown", {}, ()),
    ],
    ids=str,
)
def test_measurement_level_and_value_labels_determine_column_type(measurement, labels, expected):
    metadata = {"variable_measure": {"q": measurement}, "variable_value_labels": {"q": labels}}
    pyreadstat.write_sav(BASE_TABLE.assign(q=CODES), "t.sav", **metadata)
    table = load_file("t.sav")
    assert get_levels(table) == expected
    assert load_file("t.sav", numeric=["q"]).dataset.x[-1].tolist() == CODES.tolist()
    assert "Case weights are not applied" in stepaway.audit("t.sav", "y", resamples=0).render()


def test_continuous_column_declared_nominal_raises_question():
    pyreadstat.write_sav(BASE_TABLE, "t.sav", variable_measure={"dose": "nominal"})
    with pytest.raises(Question, match='"dose" is declared nominal'):
        load_file("t.sav")


def test_predict_accepts_codes_or_labels_for_labelled_column():
    table = BASE_TABLE.assign(q=CODES, y=BASE_TABLE.y + 3 * (CODES == 2))
    pyreadstat.write_dta(table, "t.dta", variable_value_labels={"q": LABELS})
    selection = stepaway.audit("t.dta", "y", use=["q"], resamples=0).selection
    expected = table.groupby("q").y.transform("mean").to_numpy()
    assert selection.predict(table) == pytest.approx(expected)
    assert selection.predict(table.assign(q=table.q.map(LABELS))) == pytest.approx(expected)


def test_labelled_response_uses_code_for_event_or_linear_family_on_request():
    labels = {"jobless": {0: "Employed", 1: "Unemployed"}, "q": LABELS}
    pyreadstat.write_dta(
        BASE_TABLE.assign(jobless=CODES % 2, q=CODES), "t.dta", variable_value_labels=labels
    )
    assert load_file("t.dta", "jobless").event == "Unemployed"
    assert load_file("t.dta", "jobless", event="0").event == "Employed"
    with pytest.raises(Question, match="--family linear"):
        load_file("t.dta", "q")
    assert load_file("t.dta", "q", family="linear").dataset.y.tolist() == CODES.tolist()


def test_declared_missing_value_in_indicator_column_stays_missing():
    flags = np.array([np.nan, 1, 1, np.nan, 9])[CODES.astype(int)]
    expected = {"flag": (CODES == 4).sum()}
    pyreadstat.write_sav(BASE_TABLE.assign(flag=flags), "t.sav", missing_ranges={"flag": [9]})
    table_with_missing_code = BASE_TABLE.assign(flag=pd.Series(flags, dtype=object).replace(9, "a"))
    pyreadstat.write_dta(table_with_missing_code, "t.dta", missing_user_values={"flag": ["a"]})
    table_with_missing_code.replace("a", "NA").to_csv("t.csv", index=False)
    table_with_missing_code.replace("a", "#DIV/0!").to_excel("t.xlsx", index=False)
    for path in ("t.sav", "t.dta", "t.csv", "t.xlsx"):
        table = load_file(path)
        assert table.missing_counts == expected
        assert table.dataset.x[-1].tolist() == (CODES[CODES < 4] < 3).tolist()


@pytest.mark.parametrize(
    ("suffix", "date_format"),
    [
        *(("dta", name) for name in ("%tm", "%tq", "%tdDD/NN/CCYY", "%-tw")),
        *(("sav", name) for name in ("MOYR8", "QYR6", "ADATE10")),
        *(("xpt", name) for name in ("MONYY7", "YYQ6", "DATE9")),
    ],
)
def test_column_with_date_format_is_parsed_as_date_and_can_order_rows(suffix, date_format):
    times = RANDOM.permutation(60)
    write_file = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write_file(
        BASE_TABLE.assign(when=600.0 + times), f"t.{suffix}", variable_format={"when": date_format}
    )
    assert get_exclusion_reasons(load_file(f"t.{suffix}")) == {"when": "dates or times"}
    assert load_file(f"t.{suffix}", time="when").structure.unit_indices.tolist() == times.tolist()
    assert (
        load_file(f"t.{suffix}", include=["when"]).dataset.x[-1].tolist() == (600 + times).tolist()
    )


def test_spss_portable_and_latin1_sas_transport_files_load():
    pyreadstat.write_por(BASE_TABLE, "t.por")
    assert load_file("t.por").dataset.x[0] == pytest.approx(BASE_TABLE.dose)
    pyreadstat.write_xport(BASE_TABLE.assign(site=["Cafe", "Bar"] * 30), "t.xpt")
    with open("t.xpt", "r+b") as file:
        content = file.read().replace(b"Cafe", b"Caf\xe9")
        file.seek(0)
        file.write(content)
    with pytest.raises(stepaway.InputError, match="--encoding latin1"):
        load_file("t.xpt")
    assert get_levels(load_file("t.xpt", encoding="latin1")) == ("Bar", "Café")


PARQUET_COLUMNS = {
    "text that spells NA": (["NA", "EMEA", "APAC"] * 20, ("APAC", "EMEA", "NA")),
    "integer categories": (pd.Categorical([3, 1, 2] * 20), ("1", "2", "3")),
    "levels that differ by a space": (pd.Categorical(["a", "a ", "b"] * 20), ("a", "b")),
    "codes stored as text": (["1", "2", "3"] * 20, ("1", "2", "3")),
}


@pytest.mark.parametrize(("values", "expected"), PARQUET_COLUMNS.values(), ids=PARQUET_COLUMNS)
def test_parquet_column_types_are_preserved(values, expected):
    BASE_TABLE.assign(q=values).to_parquet("t.parquet")
    table = load_file("t.parquet")
    assert (get_levels(table), table.missing_counts) == (expected, {})


def test_parquet_with_decimals_lists_dates_and_index_copy_of_column_loads():
    decimals = [Decimal(f"{dose:.3f}") for dose in BASE_TABLE.dose]
    days = [datetime.date(2020, 1, 1 + day % 28) for day in range(60)]
    table = BASE_TABLE.assign(
        dose=decimals, note=["1,5", "2,5"] * 30, tags=[["a"], []] * 30, day=days
    )
    table.set_index("y", drop=False).to_parquet("t.parquet")
    loaded_table = load_file("t.parquet")
    assert loaded_table.dataset.x[0].tolist() == BASE_TABLE.dose.tolist()
    assert get_exclusion_reasons(loaded_table) == {
        "tags": "neither numbers nor words",
        "day": "dates or times",
    }


def test_numbers_stored_as_text_raise_question():
    BASE_TABLE.assign(dose=BASE_TABLE.dose.astype(str)).to_parquet("t.parquet")
    with pytest.raises(Question, match='"dose" is stored as text'):
        load_file("t.parquet")
    assert (
        load_file("t.parquet", numeric=["dose"]).dataset.x[0].tolist() == BASE_TABLE.dose.tolist()
    )


def test_workbook_with_large_unused_sheet_loads_and_reports_uncalculated_formulas():
    BASE_TABLE.assign(square=[f"=A{row}^2" for row in range(2, 62)]).to_excel("t.xlsx", index=False)
    workbook = openpyxl.load_workbook("t.xlsx")
    workbook.create_sheet("Scratch")["ZZ100000"] = "stray"
    workbook.save("t.xlsx")
    summary = " ".join(stepaway.audit("t.xlsx", "y", resamples=0).summary)
    assert "square (empty, or formulas that were never calculated)" in summary
