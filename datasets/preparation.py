"""Fix the rows once, before any step is taken, and build the design matrix."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepaway.datasets.candidates import Exclusion, read_candidate
from stepaway.datasets.cells import Mask, RawTable, check_shape
from stepaway.datasets.columns import MAX_CATEGORY_CODES, Column, infer_column_type
from stepaway.datasets.margins import drop_non_data_rows
from stepaway.datasets.options import TableOptions
from stepaway.datasets.parsing import ParsedColumn, ParsedTable, parse_table
from stepaway.datasets.questions import (
    Question,
    collect_question,
    format_option,
    make_question,
    raise_questions,
)
from stepaway.datasets.response import (
    TypedResponse,
    check_response_family,
    get_requested_family,
    read_response,
)
from stepaway.datasets.spelling import normalize_text
from stepaway.engine.audit.clustering import Partition, has_arbitrary_levels, is_clustering
from stepaway.engine.audit.ranks import compute_standardised_ranks, sample_columns
from stepaway.engine.designs.design import Candidate
from stepaway.engine.errors import InputError
from stepaway.engine.families import get_default_family
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.dataset import Dataset, Term

_MIN_ROWS = 4


@dataclass(frozen=True)
class PreparedTable:
    """A table's design matrix and response, and a record of what was omitted or recoded."""

    dataset: Dataset
    parsed_table: ParsedTable  # without its non-data rows
    is_complete_row: Mask  # which of its rows are used
    missing_counts: Mapping[str, int]  # cells by column, of the columns in use
    exclusions: Mapping[str, Exclusion]  # by column
    checkbox_columns: Collection[str]  # columns in which a mark is 1 and a blank is 0
    level_codes: Mapping[str, Mapping[float, str]]  # by column, where the file stores numbers
    event: str | None  # the value of a two-valued response that is coded as 1
    missing_data_advice: str  # which columns to drop to recover incomplete rows, or ""


def prepare_table(raw: RawTable, options: TableOptions, is_fitted: bool = True) -> PreparedTable:
    """Return the design matrix and the response; or raise all the table's questions as one.

    Unless `is_fitted`, the table only supplies candidates to a simulation, so no question is asked
    about the model of its own response.
    """
    get_requested_family(options)  # a wrong name is reported before any question
    table = drop_non_data_rows(parse_table(raw, options))
    _require_unique_names(table.source, list(filter(None, table.header.names)))
    questions: list[Question] = []
    response = None
    typed_columns: dict[str, Column | Exclusion] = {}
    for number, column in enumerate(table.columns, 1):
        with collect_question(questions):
            if column.options.has_role("response"):
                response = _infer_response_type(table, column)
                if is_fitted:
                    check_response_family(table, column, response)
            else:
                typed_columns[column.name or f"column {number}"] = read_candidate(
                    table, column, is_fitted
                )
    if response or options.response is None:
        try:
            prepared = _build_design(table, response, typed_columns)
            if is_fitted:
                questions += _make_category_code_questions(prepared)
        except Question as question:
            questions.insert(0, question)
        except InputError:
            if not questions:  # otherwise the unresolved columns may have caused it
                raise
    raise_questions(table.source, questions)
    return prepared


def _infer_response_type(table: ParsedTable, column: ParsedColumn) -> Column:
    if column.metadata.stored_type == "unsupported":
        raise InputError(f'The response "{column.name}" holds neither numbers nor words.')
    is_typed = column.options.has_role("categorical", "numeric", "include")
    if not is_typed and column.metadata.stored_type == "date":
        option = format_option("numeric", column.name)
        raise make_question(
            f'The response "{column.name}" holds dates or times.',
            {option: "fit the numbers that stand for them"},
        )
    return infer_column_type(table, column)


def _build_design(
    table: ParsedTable, response: Column | None, typed_columns: Mapping[str, Column | Exclusion]
) -> PreparedTable:
    """Return the prepared table of the complete rows, with indicator columns for each category.

    `typed_columns` has every column but the response, by name. If `response` is None, the data set
    gets a placeholder response.
    """
    source = table.source
    forced_names = table.get_names("keep")
    typed_columns = {
        name: _exclude_if_constant(column, "constant") for name, column in typed_columns.items()
    }
    columns = [
        column for column in (response, *typed_columns.values()) if isinstance(column, Column)
    ]
    missing_masks = {column.name: np.isnan(column.values) for column in columns}
    is_complete = ~np.any([np.zeros(len(table.row_numbers), bool), *missing_masks.values()], axis=0)
    response_name = response.name if response else ""
    advice = _suggest_columns_to_drop(missing_masks, {response_name, *forced_names})
    missing_counts = {name: int(mask.sum()) for name, mask in missing_masks.items() if mask.any()}
    if (row_count := int(is_complete.sum())) < _MIN_ROWS:
        if response and not advice:
            advice = f'"{response_name}" has {(~missing_masks[response_name]).sum():,} values.'
        raise InputError(
            f"{source} has {row_count} complete rows; the minimum is {_MIN_ROWS}. {advice}"
        )
    typed_response = TypedResponse(np.arange(float(row_count)), get_default_family(False))
    if response:
        if np.ptp(response.values[is_complete]) == 0:
            first_value = response.values[is_complete][0].item()
            value = (
                response.levels[int(first_value)]
                if response.levels
                else normalize_text(first_value)
            )
            error_message = f'The response "{response_name}" is {value} in every complete row.'
            raise InputError(f"{error_message} {advice}".strip())
        typed_response = read_response(response, is_complete, table.options)

    candidates = []
    exclusions = {}
    for name, column in typed_columns.items():
        if isinstance(column, Column) and missing_counts:
            complete_column = replace(column, values=column.values[is_complete])
            column = _exclude_if_constant(complete_column, "constant in the complete rows")
        if isinstance(column, Column):
            candidates.append(column)
        elif name in forced_names:
            raise InputError(f'"{name}" cannot be kept in the model: {column.reason}.')
        else:
            exclusions[name] = column
    if not candidates:
        reasons = "; ".join(
            f"{name}: {exclusion.reason}" for name, exclusion in list(exclusions.items())[:8]
        )
        raise InputError(f"{source} has no column to select from. {reasons}".strip())

    level_orders = [_order_levels(column, typed_response) for column in candidates]
    terms = [
        Term.from_candidate(
            Candidate(column.name, tuple(column.levels[i] for i in order)),
            None,
            column.name in forced_names,
        )
        for column, order in zip(candidates, level_orders, strict=True)
    ]
    labels = [label for term in terms for label in term.column_labels]
    _require_unique_names(source, labels)
    check_shape(f"{source}, with its categories,", row_count, len(labels))
    blocks = [
        column.values == np.array(order[1:])[:, None] if order else column.values
        for column, order in zip(candidates, level_orders, strict=True)
    ]
    x = np.vstack(blocks, dtype=np.float64)
    dataset = Dataset(
        terms, x, Response(typed_response.values), typed_response.family, response_name
    )
    checkbox_columns = [column.name for column in columns if column.kind == "tick"]
    level_codes = {
        column.name: dict(zip(column.codes, column.levels, strict=True))
        for column in candidates
        if column.codes
    }
    return PreparedTable(
        dataset,
        table,
        is_complete,
        missing_counts,
        exclusions,
        checkbox_columns,
        level_codes,
        typed_response.event,
        advice,
    )


def _require_unique_names(source: str, names: Sequence[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f'{source} has {count} columns named "{name}". Rename one.')


def _exclude_if_constant(column: Column | Exclusion, reason: str) -> Column | Exclusion:
    if isinstance(column, Exclusion):
        return column
    low = np.fmin.reduce(column.values, initial=np.inf)
    return column if low < np.fmax.reduce(column.values, initial=-np.inf) else Exclusion(reason)


def _suggest_columns_to_drop(missing_masks: Mapping[str, Mask], required_names: set[str]) -> str:
    """Return advice on the fewest columns to drop to recover 80% of the recoverable rows.

    Return "" if at most a tenth of the rows can be recovered. `required_names` are never suggested.
    """
    optional_names = sorted(
        (name for name in missing_masks if name not in required_names),
        key=lambda name: missing_masks[name].sum(),
    )
    if not optional_names:
        return ""
    is_incomplete = np.zeros(len(missing_masks[optional_names[0]]), bool)
    for name in required_names & missing_masks.keys():
        is_incomplete |= missing_masks[name]
    row_counts = []  # the complete rows after each optional column is included
    for name in optional_names:
        is_incomplete |= missing_masks[name]
        row_counts.append(int((~is_incomplete).sum()))
    max_row_count = row_counts[0]
    min_row_count = row_counts[-1]
    if max_row_count - min_row_count <= len(is_incomplete) / 10:
        return ""
    last_retained = np.flatnonzero(
        np.array(row_counts) >= min_row_count + 0.8 * (max_row_count - min_row_count)
    )[-1]
    names = shlex.quote(",".join(optional_names[:last_retained:-1]))
    gain = row_counts[last_retained] - min_row_count
    return (
        f"--drop {names} would bring back {gain:,} rows, for {row_counts[last_retained]:,} in all."
    )


def _order_levels(column: Column, response: TypedResponse) -> list[int]:
    """Return the indices of the levels that have rows, with the reference level first.

    No odds can be compared with those of a level whose rows are all events, or all not.
    """
    if not column.levels:
        return []
    indices = column.values.astype(np.int64)
    sizes = np.bincount(indices)
    order: list[int] = np.flatnonzero(sizes).tolist()
    if response.family.is_binary:
        events = np.bincount(indices, response.values)
        reference = next((i for i in order if 0 < events[i] < sizes[i]), order[0])
        order.sort(key=lambda index: index != reference)
    return order


def _make_category_code_questions(table: PreparedTable) -> list[Question]:
    """Return a question for each candidate with a few integer values that act as category codes.

    Such a candidate has an effect on the response that no slope or simple curve explains.
    """
    dataset = table.dataset
    has_declared_type = {
        column.name: column.metadata.measurement == "scale"
        or column.options.has_role("numeric", "include", "time", "group")
        for column in table.parsed_table.columns
    }
    partitions = [
        partition
        for index, term in enumerate(dataset.terms)
        if not (term.levels or has_declared_type[term.name])
        if (partition := _partition_by_codes(term.name, dataset.get_term_values(index)))
    ]
    test_count = len(partitions)
    if partitions:
        response_ranks = compute_standardised_ranks(dataset.y[None])
        partitions = [
            partition
            for partition in partitions
            if has_arbitrary_levels(partition, response_ranks, test_count)
        ]
    if not partitions:
        return []
    values, term_names = sample_columns(dataset)
    ranks = compute_standardised_ranks(values)
    questions = []
    for partition in partitions:
        if is_clustering(partition, ranks, term_names, test_count):
            continue
        name = partition.column_name
        evidence = (
            f'"{name}" has {len(partition.group_sizes)} whole numbers, between which '
            f'"{dataset.response_name}" rises and falls as no slope or simple curve would.'
        )
        answers = {
            format_option("categorical", name): "they are codes of categories",
            format_option("numeric", name): "they are quantities, with one slope",
        }
        questions.append(make_question(evidence, answers))
    return questions


def _partition_by_codes(name: str, values: Floats) -> Partition | None:
    """Return the groups that `values` make, if they are a few nearly consecutive whole numbers."""
    if (values[:20] % 1).any() or np.ptp(values) >= 2 * MAX_CATEGORY_CODES or (values % 1).any():
        return None
    distinct, labels = np.unique(values, return_inverse=True)
    are_codes = 3 <= len(distinct) <= min(MAX_CATEGORY_CODES, len(values) / 3)
    return (
        Partition(name, labels, True) if are_codes and np.ptp(values) < 2 * len(distinct) else None
    )
