"""Build a `Scenario` from a parsed document, and check that its settings are consistent."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.naming import find_index_by_name
from stepaway.engine.methods import PROCEDURES, Method
from stepaway.engine.methods.bayes import build_prior_array
from stepaway.engine.metrics import DISTRIBUTION_METRICS, METRICS
from stepaway.engine.settings import SettingError, wrap_in_list
from stepaway.engine.study import Study
from stepaway.engine.trace.dataset import Dataset
from stepaway.scenarios.grids import (
    check_data_keys,
    expand_grid,
    find_cell,
    find_matching_cells,
    format_axis_suffix,
    get_method_axes,
)
from stepaway.scenarios.notices import (
    check_data_axes,
    check_method_keys,
    list_data_notes,
    list_random_position_notes,
    list_unused_method_notes,
)
from stepaway.scenarios.overrides import apply_settings
from stepaway.scenarios.schema import (
    MAX_CELL_METHOD_PAIRS,
    MAX_GRID_CELLS,
    MAX_METHODS,
    Expectation,
    ExpectedFigure,
    Scenario,
    ScenarioFile,
    TableLayout,
)
from stepaway.scenarios.sources import FILE_KEYS, expand_source_shorthand, read_source
from stepaway.scenarios.validation import (
    InvalidKeyError,
    format_value_preview,
    list_choices,
    require_choice,
    validate_settings,
)

TABLE_PROCEDURES = tuple(
    name for name, procedure in PROCEDURES.items() if procedure.supports_user_data
)


def build_scenario(
    name: str,
    document: Mapping[str, Any],
    settings: Mapping[str, Any] | None = None,
    directory: Path = Path(),
) -> Scenario:
    """Return the validated scenario that `document` defines, with the overrides in `settings`.

    Paths in `document` are relative to `directory`; paths in `settings` are relative to the working
    directory. An invalid key raises `InvalidKeyError`.
    """
    settings = settings or {}
    file = validate_settings(ScenarioFile, apply_settings(document, settings))
    directories = {
        key: Path() if {f"data.{key}", f"data.{key}.file"} & set(settings) else directory
        for key in FILE_KEYS
    }
    study, notes = _build_study(file, directories, settings)
    # Table layouts and expected figures refer to the file without overrides. A figure is retained
    # only if the overrides leave its cell and method unchanged.
    original_study = study
    if settings and (file.expect or any(layout.where or layout.variables for layout in file.table)):
        original_study, _ = _build_study(
            validate_settings(ScenarioFile, document), dict.fromkeys(FILE_KEYS, directory), {}
        )
    for number, layout in enumerate(file.table, 1):
        _check_layout(layout, original_study, f"table[{number}].")
    unused_keys = {note.partition(" has no effect")[0] for note in notes}
    changed_keys = [key for key in settings if "." in key and key not in unused_keys]
    changes = [f"{key}={format_value_preview(settings[key])}" for key in changed_keys]
    figures = [
        _resolve_expectation(expected, original_study, study, f"expect[{number}].")
        for number, expected in enumerate(file.expect, 1)
    ]
    return Scenario(
        name=name,
        study=study,
        title=f"{file.title} (changed: {', '.join(changes)})".strip() if changes else file.title,
        description=file.description.strip(),
        figures=tuple(figure for figure in figures if figure),
        tables=file.table,
        notes=tuple(notes),
    )


def build_method(settings: Mapping[str, Any], prefix: str = "method.") -> Method:
    """Return the validated method that `settings` define. Errors put `prefix` before the key."""
    method = validate_settings(Method, settings, prefix)
    require_choice(f"{prefix}procedure", method.procedure, list_choices(Method, "procedure"))
    return method


def build_table_method(settings: Mapping[str, Any], dataset: Dataset) -> Method:
    """Return a method for a user's table, which has no known true model and no validation rows."""
    method = build_method(settings)
    require_choice("method.procedure", method.procedure, TABLE_PROCEDURES)
    check_method_keys(settings, [method], [dataset.family], "method.")
    with prefix_setting_errors("method."):
        method.check_data_shape(len(dataset.y), len(dataset.x), 0, dataset.family)
        dataset.force_terms(method.keep)
        if method.limits_nuisance:
            raise SettingError("nuisance", "it needs the true model, which is unknown for a table")
        if method.needs_validation_rows:
            key = "confirm" if method.confirms_entries else "criterion"
            raise SettingError(key, 'a table has no validation rows. Use criterion = "cv"')
        if method.kind.has_posterior:
            build_prior_array(method, dataset.list_column_labels(), dataset.forced_column_mask)
    return method


def list_table_method_notes(method: Method, dataset: Dataset) -> list[str]:
    """Return a note for each explicitly set key of `method` that has no effect on `dataset`."""
    explicit_keys = [key for key in Method.model_fields if key in method.model_fields_set]
    return list(list_unused_method_notes(explicit_keys, [method], [dataset.family], "method."))


@contextmanager
def prefix_setting_errors(prefix: str) -> Iterator[None]:
    """Re-raise a `SettingError` from the block as an `InvalidKeyError` for `prefix` + its key."""
    try:
        yield
    except SettingError as error:
        raise InvalidKeyError(prefix + error.key, f"{error}.") from None


def _build_study(
    file: ScenarioFile, directories: Mapping[str, Path], settings: Mapping[str, Any]
) -> tuple[Study, list[str]]:
    """Return the study that `file` defines, and notes on the keys that have no effect.

    `directories` gives the base directory for each of `FILE_KEYS`. `settings` are the overrides
    that were already applied to `file`.
    """
    axes = _read_data_axes(file.data, directories)
    cells = _build_cells(axes)
    families = list(dict.fromkeys(cell.family for cell in cells))
    notes = list(list_data_notes(file.data, cells))
    # An override applies to every method, but only one of them has to use it.
    shared_keys = [
        key.removeprefix("method.")
        for key in settings
        if key.startswith("method.") and key.removeprefix("method.") in Method.model_fields
    ]
    methods: list[Method] = []
    for number, section in enumerate(file.method, 1):
        prefix = f"method[{number}]." if len(file.method) > 1 else "method."
        variants = list(_build_methods(section, prefix, cells))
        # With an overridden procedure or criterion, the file's keys were meant for another method.
        if not {"procedure", "criterion"} & set(shared_keys):
            file_settings = {key: value for key, value in section.items() if key not in shared_keys}
            check_method_keys(file_settings, variants, families, prefix)
            notes += list_unused_method_notes(list(file_settings), variants, families, prefix)
        for method in variants:
            if method.label in (other.label for other in methods):
                if "name" in section:
                    raise InvalidKeyError(
                        f"{prefix}name", "another method has this name.", method.name
                    )
                method = method.model_copy(update={"name": f"{method.label} {number}"})
            methods.append(method)
    notes += list_random_position_notes(methods, cells)
    shared_settings = {
        key: value for key in shared_keys if (value := settings[f"method.{key}"]) is not None
    }
    check_method_keys(shared_settings, methods, families, "method.")
    notes += list_unused_method_notes(list(shared_settings), methods, families, "method.")
    check_data_axes(axes, cells, methods)
    if len(methods) > MAX_METHODS or len(cells) * len(methods) > MAX_CELL_METHOD_PAIRS:
        raise InvalidKeyError(
            "method",
            f"there are {len(methods):,} methods on {len(cells):,} cells; the limits are "
            f"{MAX_METHODS} methods, and {MAX_CELL_METHOD_PAIRS:,} for cells × methods.",
        )
    study = Study(file.seed, file.replicates, cells, tuple(methods), file.baseline)
    if file.baseline is not None:
        require_choice("baseline", file.baseline, study.method_labels)
    return study, notes


def _read_data_axes(data: Mapping[str, Any], directories: Mapping[str, Path]) -> dict[str, Any]:
    """Return the list of values of each key of `data`, with the files that they name loaded."""
    axes = {key: wrap_in_list(value) for key, value in data.items()}
    if any(isinstance(effect, int | float) for effect in axes.get("effect", ())):
        raise InvalidKeyError(
            "data.effect", "write coefficients as { by_position = [3, 1.5, 0, 2] }."
        )
    for key in axes.keys() & FILE_KEYS:
        axes[key] = [
            read_source(key, value, directories[key])
            for value in wrap_in_list(expand_source_shorthand(key, data[key]))
        ]
    return axes


def _build_cells(axes: Mapping[str, Sequence[Any]]) -> tuple[DataSettings, ...]:
    """Return the validated data settings for each combination of the values in `axes`."""
    cells = tuple(
        validate_settings(DataSettings, combination, "data.")
        for combination in expand_grid(axes, "data.", MAX_GRID_CELLS, "cells")
    )
    for cell in cells:
        require_choice("data.process", cell.process, list_choices(DataSettings, "process"))
    return cells


def _build_methods(
    section: Mapping[str, Any], prefix: str, cells: Sequence[DataSettings]
) -> Iterator[Method]:
    """Yield each distinct method of one `[[method]]` section, validated against all `cells`.

    A method's name gets a suffix for each axis that it uses.
    """
    axes = get_method_axes(section)
    axis_keys = [key for key, values in axes.items() if len(values) > 1]
    families = {data.family for data in cells}
    seen_values: set[tuple[Any, ...]] = set()
    for combination in expand_grid(axes, prefix, MAX_METHODS, "methods"):
        method = build_method(combination, prefix)
        # Combinations that differ only in keys that the method does not use are duplicates.
        keys = [
            key for key in axis_keys if any(method.uses_setting(key, family) for family in families)
        ]
        if (values := tuple((key, getattr(method, key)) for key in keys)) in seen_values:
            continue
        seen_values.add(values)
        keys = [key for key in keys if method.name or key != "procedure"]
        if suffix := "".join(format_axis_suffix(key, getattr(method, key)) for key in keys):
            method = method.model_copy(update={"name": (method.label + suffix)[:200]})
        with prefix_setting_errors(prefix):
            for data in cells:
                method.check_data_shape(
                    data.observations, data.column_count, data.true_variables, data.family
                )
                if method.keep:
                    data.find_forced_columns(method.keep)
                if method.kind.has_posterior and method.get_document_value("prior"):
                    build_prior_array(
                        method, data.list_column_labels(), np.zeros(data.column_count)
                    )
        yield method


def _check_layout(layout: TableLayout, study: Study, prefix: str) -> None:
    """Raise `InvalidKeyError` unless the table that `layout` defines can be built for `study`."""
    if bool(layout.metrics or layout.medians) == bool(layout.distribution):
        raise InvalidKeyError(f"{prefix}metrics", "a table needs either metrics or a distribution.")
    if layout.variables and (layout.medians or layout.distribution):
        raise InvalidKeyError(f"{prefix}variables", "results for each variable take metrics alone.")
    for metric in layout.metrics:
        _check_metric(metric, bool(layout.variables), f"{prefix}metrics", "variables")
    for metric in layout.medians:
        mean_metrics = [
            name
            for name, definition in METRICS.items()
            if not (definition.denominator or definition.is_proportion)
        ]
        require_choice(f"{prefix}medians", metric, mean_metrics)
    for variable in layout.variables:
        check_variable(variable, study.cells, prefix, "variables")
    if layout.distribution:
        require_choice(f"{prefix}distribution", layout.distribution, DISTRIBUTION_METRICS)
    column_axes = ["metric", "method"]
    if layout.variables:
        column_axes.append("variable")
    column_axes += DataSettings.model_fields
    require_choice(f"{prefix}columns", layout.columns, column_axes)
    check_data_keys(layout.where, f"{prefix}where.")
    if layout.where and not find_matching_cells(study.cells, layout.where):
        raise InvalidKeyError(f"{prefix}where", "it matches no cell of the grid.", layout.where)


def _check_metric(metric: str, is_per_variable: bool, key: str, variable_key: str) -> None:
    """Raise `InvalidKeyError` for `key` unless `metric` is a metric of the required kind.

    `variable_key` is the key that selects per-variable results, which the message suggests.
    """
    if not is_per_variable and metric in VARIABLE_METRICS.keys() - METRICS.keys():
        raise InvalidKeyError(
            key, f"it is a result for each variable, so give {variable_key} too.", metric
        )
    require_choice(key, metric, list(VARIABLE_METRICS if is_per_variable else METRICS))


def check_variable(name: str, cells: Sequence[DataSettings], prefix: str, key: str) -> None:
    """Raise `InvalidKeyError` for `prefix + key` unless `cells` have results for variable `name`.

    Cells with fixed true columns have results by column label. The others have results for the
    groups "true" and "nuisance".
    """
    fixed_cells = [cell for cell in cells if cell.has_fixed_true_columns]
    labels = []
    if fixed_cells:
        labels += max(fixed_cells, key=lambda cell: cell.candidates).list_column_labels()
    if len(fixed_cells) < len(cells):
        labels += ["true", "nuisance"]
    with prefix_setting_errors(prefix):
        find_index_by_name(name, dict.fromkeys(labels, 0), key)


def _resolve_expectation(
    expected: Expectation, original_study: Study, study: Study, prefix: str
) -> ExpectedFigure | None:
    """Validate `expected` against `original_study`, and locate its cell and method in `study`.

    Return None if an override has changed or removed either of them.
    """
    if expected.maximum:
        require_choice(f"{prefix}metric", expected.metric, DISTRIBUTION_METRICS)
    _check_metric(expected.metric, bool(expected.variable), f"{prefix}metric", "variable")
    if expected.variable and expected.at_least is not None:
        raise InvalidKeyError(f"{prefix}at_least", "it is not for the results of one variable.")
    if expected.replicates and expected.se is not None:
        raise InvalidKeyError(f"{prefix}se", "give either this or replicates.")
    if expected.method is None and len(original_study.methods) > 1:
        raise InvalidKeyError(
            f"{prefix}method", "this key is required where there are several methods."
        )
    label = expected.method or original_study.method_labels[0]
    require_choice(f"{prefix}method", label, original_study.method_labels)
    metric = (VARIABLE_METRICS if expected.variable else METRICS)[expected.metric]
    if (metric.is_proportion or expected.at_least is not None) and expected.value > 1:
        raise InvalidKeyError(
            f"{prefix}value", "it must be a proportion from 0 to 1, such as 0.495.", expected.value
        )
    cell = original_study.cells[find_cell(original_study, expected.cell, f"{prefix}cell")]
    method = original_study.methods[original_study.method_labels.index(label)]
    if expected.variable:
        check_variable(expected.variable, [cell], prefix, "variable")
    if cell not in study.cells or method not in study.methods:
        return None
    return ExpectedFigure(
        cell=study.cells.index(cell), method=study.methods.index(method), expected=expected
    )
