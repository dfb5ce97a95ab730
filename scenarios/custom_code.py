"""Add user-defined Python selectors, estimators and data generators to a study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepaway.engine.designs.function import CustomGeneratorDesign
from stepaway.engine.errors import InputError
from stepaway.engine.generate.custom_generator import CustomGenerator
from stepaway.engine.methods import Method
from stepaway.engine.methods.custom import UserEstimator, UserSelector
from stepaway.engine.study import CustomSelector, Study
from stepaway.scenarios.validation import validate_settings


def add_custom_code(
    study: Study,
    selectors: Mapping[str, CustomSelector] | None,
    estimators: Mapping[str, Any] | None,
    generate: CustomGenerator | None,
) -> Study:
    """Return `study` with one more method for each entry of `selectors` and of `estimators`.

    Both map method names to objects. If `generate` is not None, it replaces the data-generating
    process of every cell.
    """
    for parameter, objects in {"selectors": selectors, "estimators": estimators}.items():
        if not isinstance(objects or {}, Mapping):
            raise InputError(
                f'`{parameter}` must be a mapping by name, as in {parameter}={{"mine": …}}, '
                f"got {type(objects).__name__}."
            )
        for name, implementation in (objects or {}).items():
            if isinstance(implementation, type):
                raise InputError(f'"{name}" is a class. Give an instance of it, with ().')
    for name, selector in (selectors or {}).items():
        if not callable(selector) and not hasattr(selector, "get_support"):
            raise InputError(
                f'"{name}" is neither a function nor a selector. Give an estimator in `estimators`.'
            )
        study = _add_custom_method(study, name, UserSelector.name, selector)
    for name, estimator in (estimators or {}).items():
        for family in {cell.family for cell in study.cells}:
            if not (
                hasattr(estimator, "fit") and hasattr(estimator, family.prediction_method_name)
            ):
                required_methods = f"fit and {family.prediction_method_name}"
                raise InputError(
                    f'For a {family.name} response, "{name}" needs {required_methods}.'
                )
        study = _add_custom_method(study, name, UserEstimator.name, estimator)
    if generate is None:
        return study
    if not callable(generate):
        raise InputError(
            f"`generate` must be a function of (random, rows, data), got {type(generate).__name__}."
        )
    if (
        any(cell.design.get_candidates(cell) for cell in study.cells)
        or "process" in study.data_axes
    ):
        raise InputError("`generate` replaces `process` and `table`. Leave those keys out.")
    cells = tuple(
        cell.model_copy(update={"process": CustomGeneratorDesign.process}) for cell in study.cells
    )
    return replace(study, cells=cells, custom_generator=generate)


def _add_custom_method(study: Study, name: str, procedure: str, implementation: Any) -> Study:
    if not name or name in study.method_labels:
        raise InputError(f'A method name must be unique and not empty, got "{name}".')
    methods = *study.methods, validate_settings(Method, {"name": name, "procedure": procedure})
    return replace(study, methods=methods, selectors={**study.selectors, name: implementation})
