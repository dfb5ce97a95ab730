"""Present the students' scores as a summary and a table."""

from collections.abc import Sequence
from typing import Any

from stepaway.reports.document import Block, Table
from stepaway.reports.numbers import MISSING_TEXT, format_count, format_list, format_percent
from stepaway.teaching.homework.variables import split_names

_SYMBOLS = {True: "✓", False: "✗", None: MISSING_TEXT}


def build_score_blocks(records: Sequence[dict[str, Any]]) -> list[Block]:
    """Return the summary, a table for each part that is scored, and any matches of keys."""
    has_part_1 = records[0]["part_1_score"] is not None
    has_part_2 = records[0]["part_2_score"] is not None
    tables = []
    if has_part_1:
        headers = ["student", "score", "model", "R²", "believed", ""]
        rows = list(map(_build_part_1_row, records))
        tables.append(Table("Part 1" if has_part_2 else "", headers, rows, len(headers)))
    if has_part_2:
        headers = ["student", "score", "holdout measure", "believed now"]
        headers.append("both parts" if has_part_1 else "")
        rows = [_build_part_2_row(record, has_part_1) for record in records]
        tables.append(Table("Part 2", headers, rows, len(headers)))
    matches = [
        f"The answer of {record['student']} matches the key of "
        f"{format_list(split_names(record['matches_key_of']), 3)}."
        for record in records
        if record["matches_key_of"]
    ]
    return [_summarize_scores(records), *tables, *matches]


def _build_part_1_row(record: dict[str, Any]) -> list[str]:
    return [
        record["student"],
        format_percent(record["part_1_score"]),
        _SYMBOLS[record["selected_right"]],
        _SYMBOLS[record["r_squared_right"]],
        _format_belief_counts(record),
        _format_notes(record),
    ]


def _build_part_2_row(record: dict[str, Any], has_part_1: bool) -> list[str]:
    belief_score = record["belief_score"]
    return [
        record["student"],
        format_percent(record["part_2_score"]),
        _SYMBOLS[record["holdout_error_right"]],
        MISSING_TEXT if belief_score is None else format_percent(belief_score),
        format_percent(record["score"]) if has_part_1 else _format_notes(record),
    ]


def _summarize_scores(records: Sequence[dict[str, Any]]) -> str:
    answered = [
        record
        for record in records
        if record["selected_right"] is not None or record["belief_score"] is not None
    ]
    summary = f"{len(answered):,} of {format_count(len(records), 'student')} answered."
    if not answered:
        return summary
    mean_score = format_percent(sum(record["score"] for record in answered) / len(answered))
    if records[0]["part_1_score"] is None:
        return f"{summary} The mean score for part 2 is {mean_score}."
    correct_count = sum(bool(record["selected_right"]) for record in answered)
    scope = "" if records[0]["part_2_score"] is None else " for both parts"
    return (
        f"{summary} {correct_count:,} had the right model, and the mean score{scope} is "
        f"{mean_score}."
    )


def _format_belief_counts(record: dict[str, Any]) -> str:
    true_count = record["believed_true"]
    nuisance_count = record["believed_nuisance"]
    return MISSING_TEXT if true_count is None else f"{true_count} true, {nuisance_count} not"


def _format_notes(record: dict[str, Any]) -> str:
    lists = (
        f"{name} {format_list(split_names(record[name]), 3)}"
        for name in ("missing", "extra")
        if record[name]
    )
    return "; ".join(filter(None, [*lists, record["note"]]))
