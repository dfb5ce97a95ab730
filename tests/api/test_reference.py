"""The public API is typed, its TypedDicts match the models, and docs/reference.md matches both."""

import ast
import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Literal, TypeAliasType, get_args, get_origin, get_type_hints

import pytest

import stepaway
from stepaway.api.annotations import ReportFormat, Step
from stepaway.engine.designs.matrix import CorrelationMatrix
from stepaway.engine.designs.table import TableSource
from stepaway.engine.families import FAMILIES
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.methods.bayes import NormalPrior
from stepaway.engine.settings import Effect
from stepaway.reports.formats.rendering import FORMAT_BY_SUFFIX
from stepaway.scenarios import keys
from stepaway.scenarios.schema import Expectation, ScenarioFile, TableLayout
from stepaway.scenarios.validation import list_choices

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")
CODE_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
FUNCTION_NAMES = [name for name in stepaway.__all__ if name.islower()]
CLASS_NAMES = ["Selection", "Run", "Audit", "Scenario"]


def find_documentation(name):
    """Return the syntax tree of the stub of `name`, and the other text of its section."""
    (section,) = (
        section
        for section in re.split(r"^#+ ", REFERENCE, flags=re.MULTILINE)
        if re.search(rf"^(def|class) {name}\b", section, re.MULTILINE)
    )
    (stub,) = ast.parse(CODE_BLOCK.search(section)[1]).body
    return stub, CODE_BLOCK.sub("", section)


def parse_definition(definition):
    return ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0]


def format_signature(node):
    return f"({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"


def assert_function_is_documented(function, stub, text):
    assert format_signature(stub) == format_signature(parse_definition(function))
    parameter_names = inspect.signature(function).parameters.keys() - {"self"}
    assert [name for name in parameter_names if f"`{name}`" not in text] == []


def format_attribute_type(owner, name):
    attribute = getattr(owner, name, None)
    if isinstance(attribute, property):
        return ast.unparse(parse_definition(attribute.fget).returns)
    (field,) = (
        node
        for node in parse_definition(owner).body
        if isinstance(node, ast.AnnAssign) and node.target.id == name
    )
    return ast.unparse(field.annotation)


def collect_literals(annotation):
    """Return the values of every Literal in `annotation`, as strings."""
    if isinstance(annotation, TypeAliasType):
        return collect_literals(annotation.__value__)
    if get_origin(annotation) is Literal:
        return set(map(str, get_args(annotation)))
    return {value for argument in get_args(annotation) for value in collect_literals(argument)}


@pytest.mark.parametrize(
    ("typed_dict", "model", "omitted_keys"),
    [
        (keys.ScenarioKeys, ScenarioFile, set()),
        (keys.DataKeys, DataSettings, set()),
        (keys.MethodKeys, Method, set()),
        (keys.MethodGridKeys, Method, set()),
        (keys.SelectKeys, Method, {"keep"}),  # a named parameter of select
        (keys.EffectKeys, Effect, set()),
        (keys.PriorKeys, NormalPrior, set()),
        (keys.MatrixKeys, CorrelationMatrix, set()),
        (keys.TableSourceKeys, TableSource, {"found"}),  # set by the loader
        (keys.ExpectationKeys, Expectation, set()),
        (keys.TableLayoutKeys, TableLayout, set()),
    ],
)
def test_typed_dict_has_the_keys_and_choices_of_its_model(typed_dict, model, omitted_keys):
    annotations = get_type_hints(typed_dict)
    assert annotations.keys() == model.model_fields.keys() - omitted_keys
    required_keys = {key for key, field in model.model_fields.items() if field.is_required()}
    if model is CorrelationMatrix:
        required_keys.remove("rows")  # the loader can read them from `file`
    assert typed_dict.__required_keys__ == required_keys
    for key, annotation in annotations.items():
        if choices := list_choices(model, key):
            assert collect_literals(annotation) == set(choices), key


def test_report_format_lists_every_format():
    assert collect_literals(ReportFormat) == set(FORMAT_BY_SUFFIX.values())


def test_step_lists_the_keys_of_every_family():
    actual_keys = set()
    for family_name in FAMILIES:
        scenario = stepaway.make_scenario(
            data={"candidates": 6, "response": family_name}, method={"criterion": "cv"}
        )
        step = stepaway.trace(scenario).steps[0]
        assert step.keys() >= Step.__required_keys__
        actual_keys.update(step)
    assert actual_keys == get_type_hints(Step).keys()
    assert [key for key in actual_keys if f"`{key}`" not in REFERENCE] == []


def test_every_exported_name_is_documented():
    assert [name for name in stepaway.__all__ if f"`{name}`" not in REFERENCE] == []


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_function_is_documented_with_its_signature_and_parameters(name):
    assert_function_is_documented(getattr(stepaway, name), *find_documentation(name))


@pytest.mark.parametrize("class_name", CLASS_NAMES)
def test_documented_members_match_the_class(class_name):
    owner = getattr(stepaway, class_name)
    stub, text = find_documentation(class_name)
    for member in stub.body:
        if isinstance(member, ast.FunctionDef):
            name = member.name
            assert_function_is_documented(getattr(owner, name), member, text)
        else:
            name = member.target.id
            assert ast.unparse(member.annotation) == format_attribute_type(owner, name)
        assert f"`{name}`" in text


def test_no_public_signature_uses_any():
    assert not re.search(r"\bAny\b", "".join(CODE_BLOCK.findall(REFERENCE)))


def test_importing_the_package_imports_no_submodule_or_dependency():
    code = "import sys, stepaway; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    prefixes = ("stepaway.", "numpy", "pandas", "pydantic")
    assert [name for name in module_names if name.startswith(prefixes)] == []
