"""Build a plasmode scenario: a user's columns, with the model selected on them as the truth."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stepaway.datasets.row_structure import StructuredTable
from stepaway.engine.audit.leaks import find_leaks
from stepaway.engine.designs.table import TableSource
from stepaway.engine.errors import InputError
from stepaway.engine.trace.frames import Trace
from stepaway.engine.trace.tracer import trace_selection
from stepaway.reports.dataset_description import describe_leaks
from stepaway.reports.narration.narrator import Narrator
from stepaway.reports.numbers import describe_method, format_count, format_list
from stepaway.scenarios.building import build_table_method
from stepaway.scenarios.grids import get_method_axes

_SIGNIFICANT_DIGITS = 6


def build_plasmode_scenario(
    path: Path, table: StructuredTable, method_settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a scenario document whose true model is the one selected on `table`, read from `path`.

    Where `method_settings` lists several values of a key, the selection uses the first. Raise
    InputError if the table has a leak, the selection fails or an estimate is infinite.
    """
    dataset = table.dataset
    leak_terms = find_leaks(dataset, table.parsed_table.get_names("include"))
    if leak_terms:
        raise InputError(next(describe_leaks(dataset, leak_terms)))
    first_settings = {
        key: values[0] for key, values in get_method_axes(method_settings).items() if values
    }
    trace = trace_selection(dataset, build_table_method(first_settings, dataset))
    _require_finite_estimates(trace)
    method_section = dict(method_settings)
    if forced_names := [term.name for term in trace.dataset.terms if term.is_forced]:
        method_section["keep"] = forced_names
    fitted_settings = dataset.family.estimate_data_settings(
        dataset.y, trace.final_state.fit_measures, trace.final_state.residual_df
    )
    data_section = {
        "process": "table",
        "table": _build_table_source(path, table),
        "observations": len(dataset.y),
        "response": dataset.family.name,
        "effect": {"by_name": _round_values(trace.coefficients)},
        **_round_values(fitted_settings),
    }
    title = f"If the model of {dataset.response_name} were true, would the search find it?"
    return {
        "title": title[:200],
        "description": _describe_scenario(trace, path)[:2000],
        "data": data_section,
        "method": [method_section],
    }


def _build_table_source(path: Path, table: StructuredTable) -> dict[str, Any]:
    """Return the `data.table` settings, with explicit names so that the columns are the audit's."""
    dataset = table.dataset
    options = table.parsed_table.options
    source = {"file": str(path)} | asdict(options) | {"response": dataset.response_name}
    if options.use:
        source |= {"use": [term.name for term in dataset.terms], "drop": []}
    else:
        source["drop"] = [
            name for name in table.exclusions if name in table.parsed_table.header.names
        ]
    return {
        key: value for key, value in source.items() if value and key in TableSource.model_fields
    }


def _describe_scenario(trace: Trace, path: Path) -> str:
    """Return the scenario's description, with a warning if selection inflated the estimates."""
    method = trace.method
    text = (
        f"The truth is the model of {format_count(len(trace.selected_names), 'term')} "
        f"fitted to {path.name} ({describe_method(method)})."
    )
    if not trace.selected_names:
        return f"{text} So nothing is true, and whatever a search finds here is false."
    parameters = method.build_parameters()
    has_selected_terms = parameters.is_data_dependent and not all(
        trace.dataset.terms[term_index].is_forced for term_index in trace.final_state.term_indices
    )
    if has_selected_terms and method.kind.has_tests and not parameters.splits_sample:
        text += " Its estimates are likely to be too large, so these results flatter the search."
    return text


def _round_values(values: Mapping[str, float]) -> dict[str, float]:
    return {key: float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for key, value in values.items()}


def _require_finite_estimates(trace: Trace) -> None:
    """Raise InputError if the trace has no model, or an estimate diverged."""
    state = trace.final_state
    if trace.has_failed:
        raise InputError(next(Narrator.from_trace(trace).narrate_verdict()))
    diverged_labels = [
        trace.dataset.get_column_label(column_index)
        for column_index in state.column_indices[state.diverged_mask[1:]]
    ]
    if diverged_labels:
        raise InputError(
            f"The model has no finite estimate for {format_list(diverged_labels)}, so it cannot "
            "be the truth. Leave that column out with --drop, or merge its rare levels."
        )
