"""Tests of the contracts for registered procedures, designs, families and settings."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import Field, ValidationError, create_model

from stepaway import make_scenario
from stepaway.engine.designs import DESIGNS, Design
from stepaway.engine.families import FAMILIES, Family
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.replicate import multiply_by_covariance
from stepaway.engine.methods import Method
from stepaway.engine.methods.procedure import CompiledProcedure, PythonEstimator, PythonSelector
from stepaway.engine.study import to_identity_dict
from stepaway.engine.trace.dataset import generate_dataset

PROJECT_ROOT = Path(__file__).parents[2]
PACKAGE_NAMES = ("api", "cli", "datasets", "engine", "reports", "scenarios", "teaching", "tui")


def test_family_names_appear_only_in_the_families_package():
    names = "|".join(FAMILIES)
    family_pattern = re.compile(
        rf"""["']({names})["']|families\.({names})|\b({names.title()})\b[^ ]"""
    )
    matches = [
        (path.name, line.split(":")[0].strip())
        for package_name in PACKAGE_NAMES
        for path in (PROJECT_ROOT / package_name).rglob("*.py")
        if "families" not in path.parts
        for line in path.read_text("utf-8").splitlines()
        if family_pattern.search(line)
    ]
    # The only match is the default value of the `response` setting.
    assert matches == [("shared_data_settings.py", "response")]


@pytest.mark.parametrize(
    "base_class", [CompiledProcedure, PythonSelector, PythonEstimator, Design, Family]
)
def test_subclass_without_its_abstract_methods_cannot_be_instantiated(base_class):
    with pytest.raises(TypeError, match="abstract"):
        type("Incomplete", (base_class,), {})()


@pytest.mark.parametrize(
    ("settings_class", "key"), [(Method, "procedure"), (DataSettings, "response")]
)
def test_unregistered_component_name_is_rejected(settings_class, key):
    with pytest.raises(ValidationError):
        settings_class(**{key: "unregistered"})


def test_new_setting_affects_the_identity_only_when_it_differs_from_its_default():
    extended_class = create_model("Extended", __base__=DataSettings, new_setting=(int, Field(3)))
    base_identity = to_identity_dict(DataSettings())
    assert to_identity_dict(extended_class()) == base_identity
    assert to_identity_dict(extended_class(new_setting=3)) == base_identity
    assert to_identity_dict(extended_class(new_setting=4)) == base_identity | {"new_setting": 4}


DESIGN_INPUTS = {
    "matrix": [[1], [0.6, 1], [-0.3, 0.2, 1], [0, 0, 0.5, 1], [0, 0, 0, 0.4, 1]],
    "table": "t.csv",
}


@pytest.mark.parametrize("combine", ["none", "second"])
@pytest.mark.parametrize(
    "design",
    [design for design in DESIGNS if not design.no_covariance_reason],
    ids=lambda design: type(design).__name__,
)
def test_design_draws_match_its_declared_covariance(design, combine):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.exponential(size=(50, 7)) @ rng.normal(size=(7, 7)))
    table.add_prefix("c").to_csv("t.csv", index=False)
    data = {"process": design.process, "structure": design.structure or "autoregressive"}
    data |= {"observations": 40_000, "validation": 40_000, "candidates": 7, "true_variables": 2}
    data |= {key: DESIGN_INPUTS[key] for key in DESIGN_INPUTS if key in design.data_keys}
    if "table" not in data:
        data["combine"] = combine
    dataset = generate_dataset(1, make_scenario(data=data).study.cells[0], 0)
    declared_covariance = np.zeros((7, 7))
    for unit_vector, row in zip(np.eye(7), declared_covariance, strict=True):
        multiply_by_covariance(dataset.replicate_data, unit_vector, row)
    np.testing.assert_allclose(
        dataset.replicate_data.true_model.signal_covariances,
        declared_covariance @ dataset.true_coefficients,
        atol=1e-9,
    )
    sd_products = np.sqrt(np.outer(declared_covariance.diagonal(), declared_covariance.diagonal()))
    for x in (dataset.x, dataset.get_holdout()[0], dataset.replicate_data.validation.x):
        np.testing.assert_allclose(
            np.cov(x) / sd_products, declared_covariance / sd_products, atol=0.04
        )


def test_nuisance_becomes_noise_except_in_a_method_label():
    text = "nuisance kept by no nuisance"
    method = {"name": "no nuisance"}
    assert (
        make_scenario(method=method).study.adapt_nuisance_term(text) == "noise kept by no nuisance"
    )
    correlated = make_scenario(data={"process": "correlated"}, method=method).study
    assert correlated.adapt_nuisance_term(text) == text
