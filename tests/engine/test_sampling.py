"""Tests of sampling a table's rows, and of resuming runs stored before `sampling` existed."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import stepaway
from stepaway.engine.sampling.streams import sample_without_replacement

ROW_COUNT = 30
RELEASED_RUN_DIRECTORY = Path(__file__).parents[1] / "formats" / "3" / "table"


@pytest.fixture
def make_table_scenario():
    noise = np.random.default_rng(0).normal(size=ROW_COUNT)
    pd.DataFrame({"a": np.arange(ROW_COUNT) + 0.5, "b": noise}).to_csv("t.csv", index=False)
    base_settings = {"table": "t.csv", "effect": {"by_name": {"b": 1}}}
    return lambda **data: stepaway.make_scenario(data=base_settings | data)


def get_row_indices(scenario, replicate=0):
    """Return the table rows of the training sample and of the holdout."""
    dataset = stepaway.trace(scenario, replicate).trace.dataset
    return dataset.x[0].astype(int), dataset.get_holdout()[0][0].astype(int)


def test_default_sampling_uses_every_row_once_in_each_sample(make_table_scenario):
    training, holdout = get_row_indices(make_table_scenario())
    assert sorted(training) == sorted(holdout) == list(range(ROW_COUNT))
    assert list(training) != list(holdout)


def test_holdout_larger_than_the_table_uses_rows_evenly(make_table_scenario):
    training, holdout = get_row_indices(make_table_scenario(observations=10, holdout=70))
    assert len(set(training)) == 10
    assert set(np.bincount(holdout)) == {2, 3}


def test_sampling_is_with_replacement_if_requested_or_if_the_table_is_too_small(
    make_table_scenario,
):
    scenario = make_table_scenario(sampling="with-replacement")
    assert len(set(get_row_indices(scenario)[0])) < ROW_COUNT
    grid_scenario = make_table_scenario(observations=[20, 60])
    assert [cell.sampling for cell in grid_scenario.study.cells] == [
        "without-replacement",
        "with-replacement",
    ]
    assert grid_scenario.study.data_axes == ["observations"]
    assert "with replacement" in grid_scenario.notes[0]
    with pytest.raises(stepaway.InputError, match=r"observations = 31 cannot .* table's 30 rows"):
        make_table_scenario(observations=31, sampling="without-replacement")


@given(st.integers(1, 40), st.integers(1, 100), st.integers(0, 2**32))
def test_sampling_without_replacement_restores_the_pool_and_uses_indices_evenly(
    pool_size, draw_count, seed
):
    pool = np.arange(pool_size)
    uniforms = np.random.default_rng(seed).random(draw_count)
    sample_without_replacement(uniforms, pool)
    assert np.array_equal(pool, np.arange(pool_size))
    assert np.ptp(np.bincount((uniforms * pool_size).astype(int), minlength=pool_size)) <= 1


def test_every_ordered_pair_of_rows_is_equally_likely():
    pool = np.arange(5)
    draws = np.random.default_rng(0).random((10_000, 2))
    for uniforms in draws:
        sample_without_replacement(uniforms, pool)
    counts = np.unique((draws * 5).astype(int), axis=0, return_counts=True)[1]
    assert len(counts) == 20
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.usefixtures("compiled")
def test_run_stored_without_the_sampling_key_resumes_with_replacement(cli):
    shutil.copytree(RELEASED_RUN_DIRECTORY, ".", dirs_exist_ok=True)
    stored_run = stepaway.open_run("run.sqlite")
    assert stored_run.scenario.study.cells[0].sampling == "with-replacement"
    result = cli("run", "scenario.toml", "--out", "run.sqlite", "--replicates", 20)
    assert result.code == 0
    assert '"with-replacement"' in result.err
    resumed_outcomes = stepaway.open_run("run.sqlite").results.load_retained_outcomes(0)
    explicit_scenario = stepaway.load_scenario(
        "scenario.toml", {"data.sampling": "with-replacement"}
    )
    expected = stepaway.run(explicit_scenario, replicates=20).results.load_retained_outcomes(0)
    np.testing.assert_allclose(resumed_outcomes, expected, rtol=1e-5)
    assert not np.allclose(
        stepaway.run("scenario.toml", replicates=20).results.load_retained_outcomes(0),
        expected,
        equal_nan=True,
    )
