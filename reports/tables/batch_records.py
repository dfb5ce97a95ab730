"""Build a batch's CSV and JSON records, in long format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.sums import Estimates
from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.metrics import list_family_metrics
from stepaway.engine.settings import Settings
from stepaway.reports.document import RecordBatch

# A nested setting whose JSON has more characters than this is exported as its label only.
_MAX_SETTING_LENGTH = 500


def build_batch_records(results: Results) -> Iterator[RecordBatch]:
    """Yield a `RecordBatch` for each cell, with a record for each method and metric."""
    study = results.study
    settings = _export_settings(study.cells, study.methods)
    for cell_index, (data_settings, method_settings) in enumerate(settings):
        accumulator = results.cells[cell_index].accumulator
        metrics = [metric.name for metric in list_family_metrics(study.cells[cell_index].family)]
        columns = _repeat_values({"method": study.method_labels}, len(metrics))
        columns["metric"] = metrics * len(study.method_labels)
        estimates = accumulator.compute_estimates(metrics)
        columns |= _build_estimate_columns(Estimates(*(array.T for array in estimates)))
        if study.baseline:
            differences = accumulator.compute_estimates(metrics, differences=True)
            columns["difference"] = differences.value.T.ravel()
            columns["difference_mcse"] = differences.mcse.T.ravel()
        yield RecordBatch(data_settings, columns | _repeat_values(method_settings, len(metrics)))


def build_variable_records(
    results: Results, cell_indices: Sequence[int], method_indices: Sequence[int]
) -> Iterator[RecordBatch]:
    """Yield a `RecordBatch` for each cell, with a record for each method, variable and metric."""
    study = results.study
    metrics = list(VARIABLE_METRICS)
    methods = [study.methods[index] for index in method_indices]
    settings = _export_settings([study.cells[index] for index in cell_indices], methods)
    for cell_index, (data_settings, method_settings) in zip(cell_indices, settings, strict=True):
        variable_results = VariableResults(results, cell_index)
        names = variable_results.names
        if not names:
            continue
        rows_per_method = len(names) * len(metrics)
        true_coefficients = variable_results.true_coefficients.repeat(len(metrics))
        columns = _repeat_values({"method": [method.label for method in methods]}, rows_per_method)
        columns["variable"] = [name for name in names for _ in metrics] * len(methods)
        columns["true_coefficient"] = np.tile(true_coefficients, len(methods))
        columns["metric"] = metrics * (len(methods) * len(names))
        estimates = np.stack(  # (fields, methods, variables, metrics)
            [variable_results.compute_estimates(metric) for metric in metrics], axis=-1
        )
        columns |= _build_estimate_columns(Estimates(*estimates[:, method_indices]))
        columns |= _repeat_values(method_settings, rows_per_method)
        yield RecordBatch(data_settings, columns)


def _export_settings(
    cells: Sequence[DataSettings], methods: Sequence[Method]
) -> Iterator[tuple[dict[str, Any], dict[str, list[Any]]]]:
    """Yield each cell's data settings, and the method settings as lists with a value per method.

    Settings that have no effect are omitted, or None for a method that does not use them.
    """
    method_settings_by_family = {}
    exported_by_id = {}  # cells share nested settings, so each object is exported once

    def export_value(settings: Settings, key: str) -> Any:
        value = getattr(settings, key)
        if not isinstance(value, Settings):
            return settings.get_document_value(key)
        if id(value) not in exported_by_id:
            document = value.to_document()
            is_short = len(json.dumps(document)) <= _MAX_SETTING_LENGTH
            exported_by_id[id(value)] = document if is_short else str(value)
        return exported_by_id[id(value)]

    for data in cells:
        if data.response not in method_settings_by_family:
            effective = [method.get_effective_settings(data.family) for method in methods]
            method_keys = dict.fromkeys(key for settings in effective for key in settings)
            method_settings_by_family[data.response] = {
                key: [settings.get(key) for settings in effective] for key in method_keys
            }
        data_keys = (key for key, value in data if value is not None and data.uses_setting(key))
        data_settings = {key: export_value(data, key) for key in data_keys}
        yield data_settings, method_settings_by_family[data.response]


def _repeat_values(columns: Mapping[str, Sequence[Any]], repeat_count: int) -> dict[str, Any]:
    """Return `columns` with each value repeated `repeat_count` times consecutively."""
    return {
        key: [value for value in values for _ in range(repeat_count)]
        for key, values in columns.items()
    }


def _build_estimate_columns(estimates: Estimates) -> dict[str, Any]:
    return {
        "estimate": estimates.value.ravel(),
        "mcse": estimates.mcse.ravel(),
        "replicates": estimates.replicates.ravel().astype(np.int64),
    }
