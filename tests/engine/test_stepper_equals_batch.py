"""Tests that tracing any replicate of a batch reproduces its path and estimates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import stepaway
from stepaway.api.selection import Replicate
from stepaway.engine.batch.chunk import Chunk, run_chunk
from stepaway.engine.evaluate.outcome import FAMILY_FIELDS, OUTCOME_FIELDS
from stepaway.engine.evaluate.variable_accumulator import RECORD_FIELDS
from stepaway.engine.fitting.codes import STOP_REASONS
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import PROCEDURES, Method
from stepaway.engine.search.criteria import CRITERIA

pytestmark = pytest.mark.usefixtures("compiled")

# The third candidate is a linear combination of the first two, and the fourth duplicates the first.
SINGULAR_MATRIX = [[1, 0, 0.6, 1], [0, 1, 0.8, 0], [0.6, 0.8, 1, 0.6], [1, 0, 0.6, 1]]
DATA_CHOICES = {
    "observations": [20, 36, 60, 120],
    "holdout": [10, 40],
    "validation": [None, 30],
    "candidates": [5, 8, 14, 45],
    "true_variables": [0, 2, 4],
    "response": ["linear", "logistic"],
    "correlation": [0.3, 0.9],
    "block_size": [2, 4],
    "sampling": [None, "with-replacement"],
    "sigma_x": [1, 5],
    "sigma_y": [1, 20],
    "snr": [None, None, 2],
    "r_squared": [None, None, None, 0.4],
    "base_rate": [0.25, 0.5],
    "effect": [None, {"by_position": [0.5, 0, -0.3]}, {"values": [0.4, 0.2]}],
    "centre": [False, False, True],
    "combine": ["none"] * 4 + ["first", "second"],
}
DESIGNS = [
    {"process": "independent"},
    {"process": "random-walk"},
    *(
        {"process": "correlated", "structure": structure}
        for structure in ("autoregressive", "exchangeable")
    ),
    {"process": "correlated", "structure": "blocks"},
    {"matrix": SINGULAR_MATRIX},
    {"table": "discrete.csv"},
    {"table": "aliased.csv"},
]
METHOD_CHOICES = {
    "procedure": [
        name for name, procedure in PROCEDURES.items() if procedure.is_builtin and name != "trees"
    ],
    "start": ["empty", "full"],
    "criterion": [*CRITERIA, "p-value", "p-value"],
    "size": [2, 4],
    "folds": [3, 5],
    "rule": ["min", "one-se"],
    "enter": [0.05, 0.4],
    "remove": [0.1, 0.5],
    "adjust": ["none", "none", "sidak"],
    "confirm": [None, None, 0.4],
    "keep": [[], [], ["x2"]],
    "nuisance": [None, None, 2],
    "screen": [None, None, None, 0.5],
    "screen_in": ["alone", "full"],
    "test": ["score", "likelihood-ratio"],
    "search": ["forward", "backward", "bidirectional"],
    "others": [1, 5],
    "relax": [False, True],
    "prior_mean": [0, 0.2],
    "prior_sd": [1],
    "prior_sigma": [2],
    "prior": [{}, {"x1": {"mean": 1, "sd": 0.5}}],
}


def write_tables():
    """Write one table with many repeated rows, and one whose columns are linearly dependent."""
    rng = np.random.default_rng(5)
    discrete_table = pd.DataFrame(
        {f"x{number}": rng.integers(2, size=80) for number in range(1, 5)}
    )
    discrete_table.assign(x5=rng.choice(list("abc"), 80)).to_csv("discrete.csv", index=False)
    aliased_table = pd.DataFrame(
        {f"x{number}": rng.normal(size=80).round(2) for number in (1, 3, 4)}
    )
    aliased_table["x5"] = rng.choice(list("abcd"), 80)
    aliased_table.insert(1, "x2", (aliased_table.x5 == "c").astype(int))
    aliased_table = aliased_table.assign(
        x6=aliased_table.x1 - aliased_table.x3, x7=-2 * aliased_table.x4
    )
    aliased_table.to_csv("aliased.csv", index=False)


def draw_scenario(rng):
    """Return a scenario with a random value for every effective key, or None if it is invalid."""

    def draw_values(choices):
        drawn_values = {key: values[rng.integers(len(values))] for key, values in choices.items()}
        return {key: value for key, value in drawn_values.items() if value is not None}

    data = draw_values(DATA_CHOICES) | DESIGNS[rng.integers(len(DESIGNS))]
    if "table" in data:
        del data["candidates"], data["combine"]
    if "values" in data.get("effect", ()):
        del data["true_variables"]
    if data["response"] == "logistic":
        del data["centre"]
    try:
        family = stepaway.make_scenario(data=data).study.cells[0].family
        method = Method(**draw_values(METHOD_CHOICES)).get_effective_settings(family)
        return stepaway.make_scenario(seed=int(rng.integers(2**32)), data=data, method=method)
    except ValueError:
        return None


def assert_stepper_equals_batch(scenario, replicate_count):
    chunk = Chunk(
        scenario.study, 0, replicate_count, returns_all_outcomes=True, returns_all_estimates=True
    )
    (cell,) = run_chunk(chunk).cells
    selected_records = pd.DataFrame(cell.coefficient_records, columns=RECORD_FIELDS).query(
        "selected == 1"
    )
    for replicate in range(replicate_count):
        outcome = dict(zip(OUTCOME_FIELDS, cell.outcomes[replicate, 0], strict=True))
        trace = Replicate(scenario, replicate).make_tracer().complete_trace()
        assert trace.has_failed == outcome["failed"]
        assert trace.stop_reason == STOP_REASONS[int(outcome["stop_reason"])]
        if trace.has_failed:
            continue
        if not (np.isnan(outcome["steps"]) or trace.method.tuning_criterion):
            assert len(trace.move_frames) == outcome["steps"]
        records = selected_records[selected_records.replicate == replicate]
        state = trace.final_state
        expected = dict(zip(records.column.astype(int), records.estimate, strict=True))
        coefficients = dict(
            zip(state.column_indices.tolist(), state.limiting_coefficients[1:], strict=True)
        )
        assert coefficients == pytest.approx(expected, rel=1e-5, abs=1e-7)
        # With a diverged coefficient, predictions depend on the iteration at which IRLS stopped.
        if not state.diverged_mask.any():
            measures = {key: state.fit_measures[key] for key in FAMILY_FIELDS}
            expected = {key: outcome[key] for key in FAMILY_FIELDS}
            assert measures == pytest.approx(expected, rel=1e-5, abs=1e-7, nan_ok=True)


def test_random_scenarios_cover_every_setting():
    design_keys = {key for design in DESIGNS for key in design}
    assert {*DATA_CHOICES, *design_keys} == set(DataSettings.model_fields)
    assert {*METHOD_CHOICES, "name"} == set(Method.model_fields)


@settings(max_examples=4 * settings.default.max_examples)
@given(st.integers(0, 2**32))
def test_stepper_matches_batch_on_random_scenarios(seed):
    write_tables()
    scenario = draw_scenario(np.random.default_rng(seed))
    if scenario is None:
        reject()
    assert_stepper_equals_batch(scenario, 2)


def test_stepper_matches_batch_for_the_relaxed_logistic_lasso():
    data = {"response": "logistic", "candidates": 10, "true_variables": 2}
    scenario = stepaway.make_scenario(data=data, method={"procedure": "lasso", "relax": True})
    assert_stepper_equals_batch(scenario, 25)
