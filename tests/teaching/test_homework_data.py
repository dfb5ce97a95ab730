"""Each student's dataset has a model, and its column scales do not reveal the true variables."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from refits import ReferenceData, TracedReplicate

import stepaway
from stepaway.teaching.homework import generation

LOGISTIC_BACKWARD_SETTINGS = (
    "data.response=logistic",
    "method.procedure=backward",
    "data.candidates=8",
)
MATRIX_SETTINGS = "data.process=correlated", "data.structure=matrix"
# These are SHA-256 prefixes of the files that version 0.4.1 wrote for 32 rows and seed 1.
# None marks a replicate that had no model.
RELEASED_DIGESTS = [
    "c4643b148b62",
    "2b38a3ef09bf",
    "1dcb05404b5c",
    "db767cb6b868",
    "3c687ea0f15b",
    "988a14963075",
    None,
    "8a6787ffa173",
]


def generate_homework(cli, student_count, *settings):
    options = [argument for setting in settings for argument in ("--set", setting)]
    arguments = "--students", student_count, "--seed", 1, "--out", "hw", "--force"
    return cli("homework", "smith-2018", *arguments, *options)


def read_key():
    return pd.read_csv("hw/key.csv", keep_default_na=False)


def read_student_data(entry):
    table = pd.read_csv(f"hw/students/{entry.file}").rename(columns={entry.response: "y"})
    return ReferenceData({name: table[name].to_numpy(float) for name in table})


def test_failed_replicate_is_redrawn_without_changing_other_students_data(cli):
    assert generate_homework(cli, 8, *LOGISTIC_BACKWARD_SETTINGS, "data.observations=32").code == 0
    key = read_key()
    for index, entry in key.iterrows():
        dataset = read_student_data(entry)
        assert not dataset.is_separated(dataset.names)
        model = list(dataset.names)
        while model and (p_values := dataset.fit(model).pvalues[1:]).max() > 0.1:
            del model[p_values.argmax()]
        assert set(filter(None, entry.selected.split(";"))) == set(model)
        assert entry.r_squared == pytest.approx(dataset.fit(model).prsquared, abs=1e-4)
        if RELEASED_DIGESTS[index]:
            text = Path("hw/students", entry.file).read_text()
            assert hashlib.sha256(text.encode()).hexdigest()[:12] == RELEASED_DIGESTS[index]
            assert entry.replicate == index
        else:
            assert entry.replicate >= 5000
            assert entry.replicate % 5000 == index


def test_scenario_that_mostly_fails_is_rejected_before_any_file_is_written(cli):
    result = generate_homework(cli, 8, *LOGISTIC_BACKWARD_SETTINGS, "data.observations=20")
    assert result.code == 2
    assert "of 40 replicates (separation: " in result.err
    assert not Path("hw").exists()


def test_redraws_per_student_are_limited_by_max_attempts(cli, monkeypatch):
    monkeypatch.setattr(generation, "MAX_ATTEMPTS", 1)
    result = generate_homework(cli, 8, *LOGISTIC_BACKWARD_SETTINGS, "data.observations=32")
    assert result.code == 2
    assert "in 1 of 1 replicates" in result.err
    assert not Path("hw").exists()


@pytest.mark.parametrize("combine", ["first", "second"])
@pytest.mark.parametrize(
    "design",
    [
        ["data.process=independent"],
        ["data.process=random-walk"],
        ["data.process=correlated", "data.correlation=-0.9"],
        ["data.process=correlated", "data.structure=exchangeable", "data.correlation=0.8"],
        ["data.process=correlated", "data.structure=blocks", "data.block_size=2"],
        [*MATRIX_SETTINGS, "data.matrix={rows=[[1, 0.6], [0.6, 1]]}", "data.centre=true"],
    ],
    ids=lambda design: design[-1],
)
def test_combined_column_has_the_same_scale_and_precision_as_other_columns(cli, design, combine):
    settings = "data.candidates=4", "data.observations=4000", "data.effect={by_position=[2, 1]}"
    result = generate_homework(
        cli, 1, *settings, *design, "data.sigma_x=8", f"data.combine={combine}"
    )
    assert result.code == 0, result.err
    table = pd.read_csv("hw/students/student-1.csv").iloc[:, 1:]
    if design == ["data.process=random-walk"]:
        table = table.diff()
    else:
        # An unscaled sum would have a standard deviation above 10, and so one decimal fewer.
        assert not any(table[name].round(1).equals(table[name]) for name in table)
    assert table.std().tolist() == pytest.approx([8] * 4, rel=0.1)
    assert (table.std() - 8).abs().min() > 1e-3


def test_key_uses_the_units_of_the_student_file_for_a_combined_column(cli):
    settings = {"data.candidates": 6, "data.combine": "first", "data.sigma_y": 2}
    generate_homework(cli, 1, *(f"{name}={value}" for name, value in settings.items()))
    entry = read_key().iloc[0]
    dataset = read_student_data(entry)
    model = entry.selected.split(";")
    coefficients = list(map(float, entry.coefficients.strip("()").split(";")))
    assert coefficients == pytest.approx(dataset.fit(model).params[1:], rel=1e-3)
    # The file's columns are matched to the replicate's by correlation, to rescale its holdout.
    source = TracedReplicate(stepaway.load_scenario("smith-2018", settings | {"seed": 1})).rows
    dataset.holdout = {"y": source.holdout["y"]}
    scales = []
    for name in model:
        values = dataset.train[name]
        source_name = max(
            source.names, key=lambda candidate: np.corrcoef(values, source.train[candidate])[0, 1]
        )
        scales.append(values.std() / source.train[source_name].std())
        dataset.holdout[name] = source.holdout[source_name] * scales[-1]
    assert min(scales) == pytest.approx(0.5**0.5, rel=1e-3)
    assert entry.fresh_error == pytest.approx(
        dataset.compute_error(model, use_holdout=True), rel=1e-3
    )


def test_constant_combined_column_is_rejected(cli):
    settings = "data.matrix={rows=[[1, -1], [-1, 1]]}", "data.effect={by_position=[2, 1]}"
    result = generate_homework(cli, 1, *MATRIX_SETTINGS, *settings, "data.combine=first")
    assert result.code == 2
    assert "correlation is -1" in result.err
