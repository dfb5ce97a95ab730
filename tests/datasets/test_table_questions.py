"""Tests that ambiguous columns raise a Question, and that each suggested option resolves it."""

import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from tables import get_exclusion_reasons

import stepaway
from stepaway.api.auditing import load_table
from stepaway.datasets.options import TableOptions
from stepaway.datasets.questions import Question

RANDOM = np.random.default_rng(0)
ROW_COUNT = 240
BASE_TABLE = pd.DataFrame(
    RANDOM.normal(50, 9, (ROW_COUNT, 3)).round(1), columns=["dose", "age", "y"]
)
CODES = RANDOM.integers(1, 7, ROW_COUNT)
FLAGS = RANDOM.integers(0, 2, ROW_COUNT)
SERIAL_NUMBERS = np.arange(ROW_COUNT)
ARM_EFFECTS = np.array([0, 0, 25, 5, 30, 0, 20])[CODES]

AMBIGUOUS_TABLES = {
    "arms": (
        BASE_TABLE.assign(arm=CODES, y=BASE_TABLE.y + ARM_EFFECTS),
        "y",
        '"arm" has 6 whole numbers',
    ),
    "classes": (BASE_TABLE.assign(y=CODES % 3), "y", "codes of classes"),
    "named classes": (BASE_TABLE.assign(cause=CODES), "cause", "codes of classes"),
    "censored": (
        BASE_TABLE.assign(OS_months=BASE_TABLE.y, dead=FLAGS).drop(columns="y"),
        "OS_months",
        "Censoring is not",
    ),
    "censored at the end": (
        BASE_TABLE.assign(week=np.where(FLAGS, BASE_TABLE.y // 2, 52), arrest=FLAGS),
        "week",
        '"arrest" saying which',
    ),
    "serial numbers": (
        BASE_TABLE.assign(ref=RANDOM.permutation(SERIAL_NUMBERS) + 900),
        "y",
        "as an identifier",
    ),
    "numbered blocks": (BASE_TABLE.assign(g=SERIAL_NUMBERS // 6), "y", "numbers 40 groups"),
    "numbered labels": (
        BASE_TABLE.assign(strip=[f"S{i % 30}" for i in SERIAL_NUMBERS]),
        "y",
        "numbers 30 groups",
    ),
    "flags": (
        BASE_TABLE.assign(dose=BASE_TABLE.dose.astype(str) + np.where(CODES == 1, " p", "")),
        "y",
        "unit or a word",
    ),
    "words": (BASE_TABLE.assign(n=np.where(CODES == 1, "no reply", CODES)), "y", "is not a number"),
    "not applicable": (
        BASE_TABLE.assign(ear=np.array(["N/A", "low", "high"])[CODES % 3]),
        "y",
        "a level of its own",
    ),
    "missing code": (
        BASE_TABLE.assign(age=BASE_TABLE.age.mask(CODES == 1, -999)),
        "y",
        "looks like a code",
    ),
}
UNAMBIGUOUS_TABLES = {
    "a slope": BASE_TABLE.assign(arm=CODES, y=BASE_TABLE.y + 10 * CODES),
    "a threshold": BASE_TABLE.assign(arm=CODES, y=BASE_TABLE.y + 40 * (CODES > 4)),
    "a parabola": BASE_TABLE.assign(arm=CODES, y=BASE_TABLE.y + 8 * (CODES - 3.5) ** 2),
    "weak differences": BASE_TABLE.assign(arm=CODES, y=BASE_TABLE.y + ARM_EFFECTS / 8),
    "a rating as the response": BASE_TABLE.assign(y=CODES),
    "a status but no time": BASE_TABLE.assign(status=FLAGS),
    "a counter of weeks": BASE_TABLE.assign(week=SERIAL_NUMBERS),
    "sorted by age": BASE_TABLE.assign(score=np.sort(RANDOM.integers(18, 60, ROW_COUNT))),
    "years of school": BASE_TABLE.assign(school=RANDOM.integers(6, 19, ROW_COUNT)),
    "an index of prices": BASE_TABLE.assign(price_index=100 + RANDOM.integers(0, 40, ROW_COUNT)),
}


def list_offered_options(message):
    """Return the options of each answer, as a shell would split them."""
    lines = (line.strip() for line in message.splitlines() if line.startswith("  --"))
    return [shlex.split(line.partition("  ")[0]) for line in lines]


@pytest.mark.parametrize(
    ("table", "response", "message"), AMBIGUOUS_TABLES.values(), ids=AMBIGUOUS_TABLES
)
def test_every_offered_option_resolves_question(cli, table, response, message):
    table.to_csv("t.csv", index=False)
    command = "audit", "t.csv", "--response", response, "--resamples", 0
    question_result = cli(*command)
    assert (question_result.code, message in question_result.err, question_result.out) == (
        2,
        True,
        "",
    )
    answers = list_offered_options(question_result.err)
    assert len(answers) >= 2
    for options in answers:
        answer_result = cli(*command, *options)
        assert answer_result.code == 0, answer_result.err


@pytest.mark.parametrize("table", UNAMBIGUOUS_TABLES.values(), ids=UNAMBIGUOUS_TABLES)
def test_unambiguous_table_loads_without_question_or_exclusion(table):
    table.to_csv("t.csv", index=False)
    assert load_table("t.csv", TableOptions("y")).exclusions == {}


def test_questions_are_raised_together_and_resolved_by_keyword_arguments():
    table = BASE_TABLE.assign(
        time=BASE_TABLE.y + ARM_EFFECTS, status=FLAGS, arm=CODES, ref=SERIAL_NUMBERS
    ).drop(columns="y")
    with pytest.raises(stepaway.InputError, match=r"(?s)raises 3 questions.*time.*ref.*arm"):
        stepaway.select(table, "time")
    answers = {"family": "linear", "categorical": ["arm"], "drop": ["ref"]}
    assert stepaway.select(table, "time", **answers).selected[0] == "arm"
    assert stepaway.audit(table, "time", resamples=0, **answers).selection.selected[0] == "arm"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("pid", 100 + 3 * SERIAL_NUMBERS),
        ("Subject", SERIAL_NUMBERS // 40),
        ("patient no", CODES * 10 + FLAGS),
        ("store_id", SERIAL_NUMBERS % 30),
        ("litter", SERIAL_NUMBERS // 3),
        ("ID", [f"X{i // 5}" for i in SERIAL_NUMBERS]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_identifier_column_is_excluded_unless_listed_in_include(name, values):
    table = BASE_TABLE.assign(**{name: values})
    table["y"] += 3 * table[name].rank(method="dense")
    audit = stepaway.audit(table, "y", resamples=0)
    assert name not in audit.selection.selected
    assert f"Set aside: {name} (identifier-like)." in audit.summary
    assert name in stepaway.select(table, "y", include=[name]).selected


def test_table_scenario_skips_response_question_and_retains_all_candidates():
    BASE_TABLE.assign(y=CODES % 3, pid=SERIAL_NUMBERS).to_csv("t.csv", index=False)
    data = {"table": {"file": "t.csv", "response": "y"}, "true_variables": 1}
    data_settings = stepaway.make_scenario(data=data).study.cells[0]
    assert data_settings.list_column_labels() == ["dose", "age", "pid"]


def test_family_option_overrides_inferred_family_and_is_validated():
    table = BASE_TABLE.assign(y=FLAGS * 10.0)
    selection = stepaway.select(table, "y", family="linear", keep=["dose"], enter=1e-9)
    assert selection.coefficients["dose"] == pytest.approx(np.polyfit(table.dose, table.y, 1)[0])
    for family, message in [
        ("logistic", "An event needs two"),
        ("cox", "Censoring is not supported"),
    ]:
        with pytest.raises(stepaway.InputError, match=message):
            stepaway.select(BASE_TABLE, "y", family=family)


def test_numeric_option_extracts_number_from_text_in_fit_and_predict():
    annotated_codes = pd.Series(CODES).astype(str).replace({"1": "1 - Not at all", "6": "6 (top)"})
    table = BASE_TABLE.assign(q=annotated_codes, y=BASE_TABLE.y + 5 * CODES)
    selection = stepaway.select(table, "y", numeric=["q"])
    expected = stepaway.select(table.assign(q=CODES), "y")
    assert selection.coefficients == expected.coefficients
    assert selection.predict(table) == pytest.approx(expected.predict(table.assign(q=CODES)))
    with pytest.raises(Question, match='"2 or 3" is not a number'):
        stepaway.select(table.assign(q=annotated_codes.replace("2", "2 or 3")), "y", numeric=["q"])


def test_empty_missing_code_makes_only_blank_cells_missing():
    region = np.array(["NA", "EMEA", "APAC", "", "EMEA", "APAC", "9"])[CODES]
    BASE_TABLE.assign(region=np.where(FLAGS & (CODES == 2), "NA", region)).to_csv(
        "t.csv", index=False
    )
    table = load_table("t.csv", TableOptions("y", missing=["region=", 9]))
    assert table.dataset.terms[-1].levels == ("9", "APAC", "EMEA", "NA")
    assert table.missing_counts == {"region": (CODES == 3).sum()}
    assert "NA" not in load_table("t.csv", TableOptions("y")).dataset.terms[-1].levels


def test_value_labels_that_are_not_scale_points_raise_question():
    def load_labelled_table(codes, labels, **options):
        pyreadstat.write_dta(
            BASE_TABLE.assign(q=codes), "t.dta", variable_value_labels={"q": labels}
        )
        return load_table("t.dta", TableOptions("y", **options))

    assert (
        not load_labelled_table(CODES, {1: "Low", 3: "Middling", 6: "High"})
        .dataset.terms[-1]
        .levels
    )
    for labels in ({1: "Low", 5: "High", 6: "Refused"}, {1: "Oak", 2: "Elm", 3: "Ash", 4: "Fir"}):
        with pytest.raises(Question, match=f'"{labels[1]}"'):
            load_labelled_table(CODES, labels)
    with pytest.raises(Question, match=r'8 "Ei tiedä".*\n  --missing q=8'):
        load_labelled_table(np.where(CODES == 6, 8, CODES), {8: "Ei tiedä"})
    for missing in ("q=6", "refused"):
        table = load_labelled_table(CODES, {1: "Low", 5: "High", 6: "Refused"}, missing=[missing])
        assert table.missing_counts == {"q": (CODES == 6).sum()}
        assert get_exclusion_reasons(table) == {}
