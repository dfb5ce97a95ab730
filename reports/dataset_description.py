"""Describe how a user's table was read: its rows, its columns and its row structure."""

from collections.abc import Iterator, Sequence
from typing import Any

from stepaway.datasets.preparation import PreparedTable
from stepaway.datasets.questions import format_option
from stepaway.datasets.row_structure import StructuredTable
from stepaway.engine.audit.leaks import find_leaks
from stepaway.engine.sampling.row_structure import GroupedRows, RowStructure, TimeOrderedRows
from stepaway.engine.trace.dataset import Dataset, Term
from stepaway.reports.document import Block, Table
from stepaway.reports.numbers import format_count, format_list

_MAX_LISTED_NAMES = 60
_MAX_LISTED_NOTES = 12


def build_dataset_blocks(table: PreparedTable) -> list[Block]:
    """Return a table of how each column was read, followed by sentences on the rows."""
    return [
        Table("", ["read as", "columns"], _build_column_rows(table), label_column_count=2),
        *describe_rows(table),
    ]


def describe_dataset(table: PreparedTable) -> list[str]:
    """Return sentences on any leaks, on the rows used and on how each column was read."""
    leak_terms = find_leaks(table.dataset, table.parsed_table.get_names("include"))
    return [
        *describe_leaks(table.dataset, leak_terms),
        *describe_rows(table),
        *(f"{read_as.capitalize()}: {text}." for read_as, text in _build_column_rows(table)),
    ]


def _build_column_rows(table: PreparedTable) -> list[list[str]]:
    """Return a row [read as, names] for each set of columns that were read in the same way."""
    names_by_reading: dict[tuple[str, str], list[str]] = {}
    for record in build_column_records(table):
        reading = (record["read_as"], record["detail"])
        names_by_reading.setdefault(reading, []).append(record["column"])
    return [
        [read_as, format_list(names, _MAX_LISTED_NAMES) + (f" ({detail})" if detail else "")]
        for (read_as, detail), names in names_by_reading.items()
    ]


def build_column_records(table: PreparedTable) -> list[dict[str, str]]:
    """Return a record for each column, with the keys "column", "read_as" and "detail".

    The order is the response, numeric terms, categorical terms and excluded columns.
    """
    dataset = table.dataset
    readings = [(dataset.response_name, "response", _describe_response_coding(table))]
    readings += [
        (term.name, "category" if term.levels else "number", _describe_term_coding(term, table))
        for term in sorted(dataset.terms, key=lambda term: bool(term.levels))
    ]
    readings += [
        (name, "set aside", reason) for name, reason in _get_exclusion_reasons(table).items()
    ]
    return [
        {"column": name, "read_as": read_as, "detail": detail} for name, read_as, detail in readings
    ]


def _describe_response_coding(table: PreparedTable) -> str:
    """Return a phrase with the response's type, the model family and any event value."""
    dataset = table.dataset
    text = f"a number, so the model is {dataset.family.name}"
    if table.event:
        event_rows = format_count(int(dataset.y.sum()), "row")
        event = "a mark" if dataset.response_name in table.checkbox_columns else f'"{table.event}"'
        text = (
            f"two values, so the model is {dataset.family.name}; "
            f"{event} is the event, in {event_rows}"
        )
    if table.parsed_table.options.family:
        text = text.replace(", so the model is", "; as you said, the model is")
    return text


def _get_exclusion_reasons(table: PreparedTable) -> dict[str, str]:
    """Return the reason for each excluded column, by name.

    A column with neither a header nor a value, as after a trailing comma, is omitted.
    """
    header_names = set(table.parsed_table.header.names)
    return {
        name: exclusion.reason
        for name, exclusion in table.exclusions.items()
        if name in header_names or exclusion.reason != "empty"
    }


def describe_excluded_columns(table: PreparedTable) -> list[str]:
    """Return one sentence that names the excluded columns, or an empty list if there are none."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in _get_exclusion_reasons(table).items():
        short_reason = "identifier-like" if table.exclusions[name].kind == "identifier" else reason
        names_by_reason.setdefault(short_reason, []).append(name)
    parts = [
        f"{format_list(names, _MAX_LISTED_NAMES)} ({reason})"
        for reason, names in names_by_reason.items()
    ]
    return [f"Set aside: {'; '.join(parts)}."] if parts else []


def _describe_term_coding(term: Term, table: PreparedTable) -> str:
    """Return a phrase on the term's levels, checkbox coding and forced status, or ""."""
    parts = []
    if term.levels:
        parts.append(f'{len(term.levels)} levels, against "{term.levels[0]}"')
    if term.name in table.checkbox_columns:
        parts.append("a mark is 1 and a blank is 0")
    if term.is_forced:
        parts.append("kept in the model")
    return "; ".join(parts)


def count_incomplete_rows(table: PreparedTable) -> int:
    """Return the number of rows that were dropped for missing values."""
    return int((~table.is_complete_row).sum())


def describe_rows(table: PreparedTable) -> list[str]:
    """Return a paragraph on the rows used and dropped, followed by notes on ignored content."""
    dataset = table.dataset
    text = (
        f"{format_count(len(dataset.y), 'row')} used, "
        f"with {format_count(len(dataset.terms), 'candidate')}."
    )
    if table.missing_counts:
        descending_counts = sorted(table.missing_counts.items(), key=lambda item: -item[1])
        counts_text = format_list([f"{name} {count:,}" for name, count in descending_counts], 30)
        text += (
            f" {format_count(count_incomplete_rows(table), 'row')} lost to missing cells: "
            f"{counts_text}. {table.missing_data_advice}"
        )
    paragraphs = [text.strip()]
    if notes := table.parsed_table.notes:
        paragraphs.append(f"Not read as data: {format_list(notes, _MAX_LISTED_NOTES)}.")
    if table.parsed_table.format == "package":
        paragraphs.append("Case weights are not applied: every row counts once.")
    return paragraphs


def describe_row_assumptions(table: StructuredTable) -> str:
    """Return sentences on the row structure that the checks assume, and how to override it."""
    structure = table.structure
    if isinstance(structure, GroupedRows):
        groups = format_count(structure.unit_count, "group")
        text = f"The rows fall into {groups}, by {structure.column_name}"
        effect = "The checks keep each group whole."
        if structure.is_user_specified:
            return f"{text}. {effect}"
        return f"{text}, and are alike within them. {effect} If that is wrong, give --group none."
    if isinstance(structure, TimeOrderedRows):
        order = f"by {structure.column_name}" if structure.column_name else "as they stand"
        effect = "The checks respect that order, and discount any steady trend."
        if structure.is_user_specified:
            return f"The rows are in time order, {order}. {effect}"
        text = f"Rows are like their neighbours, {order}, as in a time series."
        return f"{text} {effect} If that is wrong, give --time none."
    if structure.is_user_specified:
        return "The rows are taken to be independent, as you said."
    if suspected := table.suspected_structure:
        evidence = "neighbours in the file are alike"
        if suspected.column_name:
            evidence = f"those with the same {suspected.column_name} are alike"
        return (
            f"The rows are taken to be independent, but {evidence}. So the permutation test and "
            f"the cross-validation are also made as if they were {describe_structure(suspected)}. "
            f"{describe_structure_options(suspected)}"
        )
    return (
        "No time order or groups were detected, so the rows are taken to be independent. "
        "If they are not, give --time or --group."
    )


def describe_structure(structure: RowStructure) -> str:
    """Return a phrase to follow "the rows are", for grouped or time-ordered rows."""
    if isinstance(structure, GroupedRows):
        basis = f"by {structure.column_name}" if structure.column_name else "of neighbours"
        return f"in {format_count(structure.unit_count, 'group')} {basis}"
    return "in time order"


def describe_structure_options(structure: RowStructure) -> str:
    """Return a sentence with the options that confirm or reject the suspected `structure`."""
    option = "--time rows"
    if structure.column_name:
        option = format_option("group", structure.column_name)
    elif isinstance(structure, GroupedRows):
        option = "--group and a column that names them"
    return f"To settle it, give {option}; or, for independent rows, --time none --group none."


def build_structure_record(structure: RowStructure) -> dict[str, Any]:
    """Return the JSON record of a row structure."""
    return {
        "kind": structure.kind,
        "column": structure.column_name,
        "groups": structure.unit_count if isinstance(structure, GroupedRows) else None,
        "given": structure.is_user_specified,
    }


def describe_leaks(dataset: Dataset, leak_terms: Sequence[int]) -> Iterator[str]:
    """Yield one warning that names the terms at the indices `leak_terms`, if there are any."""
    if leak_terms:
        names = format_list([dataset.terms[term_index].name for term_index in leak_terms], 8)
        verb = "is" if len(leak_terms) == 1 else "are"
        pronoun = "it" if len(leak_terms) == 1 else "them"
        yield (
            f"A leak: {names} {verb} the response in another form, moving with "
            f"{dataset.response_name} in every pair of rows. The fit means nothing, so leave "
            f"{pronoun} out with --drop; or, if the relation is real, give --include."
        )


def build_dataset_record(table: PreparedTable, structure: RowStructure) -> dict[str, Any]:
    """Return the JSON record of how `table` was read."""
    dataset = table.dataset
    return {
        "response": dataset.response_name,
        "model": dataset.family.name,
        "event": table.event,
        "rows_used": len(dataset.y),
        "rows_lost": count_incomplete_rows(table),
        "columns": build_column_records(table),
        "missing": table.missing_counts,
        "advice": table.missing_data_advice or None,
        "set_aside": _get_exclusion_reasons(table),
        "notes": describe_rows(table)[1:],
        "reference_levels": {term.name: term.levels[0] for term in dataset.terms if term.levels},
        "structure": build_structure_record(structure),
    }
