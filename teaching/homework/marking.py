"""Score students' answers against the key."""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stepaway.datasets.spelling import parse_number
from stepaway.engine.errors import InputError
from stepaway.reports.document import Report
from stepaway.reports.numbers import format_list
from stepaway.teaching.homework.answers import Answers, KeyEntry, collect_answers
from stepaway.teaching.homework.assignment import KEY_FILE_NAME, STUDENTS_DIRECTORY
from stepaway.teaching.homework.headers import PART_2_ROLES, ColumnRole
from stepaway.teaching.homework.marks_table import build_score_blocks
from stepaway.teaching.homework.normalization import normalize_name, strip_punctuation
from stepaway.teaching.homework.part_2 import is_measure_correct, parse_measure, score_beliefs
from stepaway.teaching.homework.student_table import read_student_table
from stepaway.teaching.homework.variables import VariableParser, format_names, split_names

_REQUIRED_KEY_COLUMNS = ("student", "file", "selected", "true", "r_squared")
_KEY_ROLES = {
    name: ColumnRole((strip_punctuation(name),))
    for name in (
        *_REQUIRED_KEY_COLUMNS,
        "response",
        "stop_reason",
        "holdout_error",
        "holdout_significant",
    )
}
_R_SQUARED_TOLERANCE = 0.0101  # whether it was rounded or truncated to two decimals
_MIN_DISTINCTIVE_SIZE = 3  # a smaller model often equals another student's by chance


def score_answers(directory: Path, answer_paths: Sequence[Path]) -> tuple[Report, list[str]]:
    """Return a report of the scores, and a notice for everything that was not scored.

    `directory` holds the output of `write_homework`. `answer_paths` are CSV files of answers, or
    directories of them.
    """
    key = [row.cells for row in read_student_table(directory / KEY_FILE_NAME, _KEY_ROLES).rows]
    if not key or not key[0].keys() >= set(_REQUIRED_KEY_COLUMNS):
        raise InputError(
            f"{directory / KEY_FILE_NAME} is not a key that `stepaway homework` wrote."
        )
    answers_by_index, answered_roles, notices = collect_answers(
        answer_paths, key, directory / KEY_FILE_NAME
    )
    # R², and each part, are scored if anyone answered them.
    scores_part_2 = bool(answered_roles & PART_2_ROLES.keys())
    scores_part_1 = bool(answered_roles - PART_2_ROLES.keys()) or not scores_part_2
    entries_by_model: dict[frozenset[str], list[KeyEntry]] = {}
    for entry in key:
        entries_by_model.setdefault(frozenset(split_names(entry["selected"])), []).append(entry)
    records = []
    unusable_files = []
    for index, entry in enumerate(key):
        parser = _load_parser(directory / STUDENTS_DIRECTORY / entry["file"], entry)
        if parser is None:
            unusable_files.append(entry["file"])
            parser = VariableParser(_list_key_names(entry), entry.get("response", "y"))
        answers = answers_by_index.get(index)
        record = _score_part_1(entry, parser, answers, "r_squared" in answered_roles)
        record["part_1_score"] = record["score"] if scores_part_1 else None
        record |= dict.fromkeys(("part_2_score", "holdout_error_right", "belief_score"))
        if scores_part_2:
            record |= _score_part_2(entry, parser, answers or {}, record)
        record["matches_key_of"] = format_names(
            _find_matching_students(entry, parser, answers or {}, entries_by_model)
        )
        records.append(record)
    if unusable_files:
        notices.append(
            f"{format_list(unusable_files, 3)} in {directory / STUDENTS_DIRECTORY} cannot be read "
            "or had columns changed, so those answers were compared only with the variable names "
            "in the key."
        )
    title = f"Marks for {format_list([path.name or str(path) for path in answer_paths], 3)}"
    return Report(title, build_score_blocks(records), lambda: records), notices


def _list_key_names(entry: KeyEntry) -> list[str]:
    return [*split_names(entry["selected"]), *split_names(entry["true"])]


def _load_parser(path: Path, entry: KeyEntry) -> VariableParser | None:
    """Return a parser for the columns of a student's file; None if it lacks those of `entry`."""
    try:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            response, *names = map(normalize_name, next(csv.reader(file), []) or [""])
    except OSError, csv.Error:
        return None
    parser = VariableParser(names, response)
    is_stale = any(parser.parse_list(entry[column]).unresolved for column in ("selected", "true"))
    return None if is_stale or not names else parser


def _score_part_1(
    entry: KeyEntry, parser: VariableParser, answers: Answers | None, scores_r_squared: bool
) -> dict[str, Any]:
    """Return one student's record for part 1. `answers` is None if the student has no row.

    The score is the Jaccard index J of the submitted and the expected variables. If
    `scores_r_squared`, it is (2·J + 1) / 3 for a correct R², and 2·J / 3 otherwise.
    """
    record: dict[str, Any] = {"student": normalize_name(entry["student"]), "score": 0.0}
    record |= dict.fromkeys(("selected_right", "r_squared_right", "missing", "extra"))
    record |= dict.fromkeys(("believed_true", "believed_nuisance")) | {"note": "no answer"}
    if (
        answers is not None and entry.get("stop_reason") == "no model"
    ):  # only in keys of 0.4.1 and earlier
        note = "these data have no model, so any answer gets full marks"
        return record | {"score": 1.0, "selected_right": True, "note": note}
    if not answers or answers.keys() <= PART_2_ROLES.keys():
        return record
    # The key is parsed like an answer, as 0.4.1 did not quote a name that holds a semicolon.
    expected, true_names = (
        set(parser.parse_list(entry[name]).names) for name in ("selected", "true")
    )
    lists = [parser.parse_list(answers.get(role, "")) for role in ("selected", "believed")]
    selected, believed = ({*parsed.names, *parsed.unresolved} for parsed in lists)
    unresolved = sorted({item for parsed in lists for item in parsed.unresolved})
    notes = [_describe_unresolved(item, parser) for item in unresolved]
    union = selected | expected
    score = len(selected & expected) / len(union) if union else 1.0
    if scores_r_squared:
        text = answers.get("r_squared", "")
        value = _parse_proportion(text)
        key_value = _parse_proportion(entry["r_squared"])
        is_correct = abs(value - key_value) <= _R_SQUARED_TOLERANCE or math.isnan(key_value)
        record["r_squared_right"] = is_correct
        score = (2 * score + float(is_correct)) / 3
        if text and not math.isfinite(value):
            notes.append(f'"{text}" is no number')
    if "believed" in answers:
        record |= {
            "believed_true": len(believed & true_names),
            "believed_nuisance": len(believed - true_names),
        }
    return record | {
        "score": round(score, 4),
        "selected_right": selected == expected,
        "missing": format_names(sorted(expected - selected)),
        "extra": format_names(sorted(selected - expected)),
        "note": "; ".join(notes),
    }


def _score_part_2(
    entry: KeyEntry, parser: VariableParser, answers: Answers, record: dict[str, Any]
) -> dict[str, Any]:
    """Return the fields that part 2 adds to or changes in `record`, the student's for part 1.

    A third of the part is for the holdout measure, and the rest for `score_beliefs`, against the
    truth or the holdout tests, whichever is higher: a test may err by chance. The overall
    score is the mean of the parts that are scored.
    """
    has_part_1 = record["selected_right"] is not None
    notes = [record["note"]] if has_part_1 else []
    fields: dict[str, Any] = {}
    score = 0.0
    if answers.keys() & PART_2_ROLES.keys():
        if not has_part_1 and record["part_1_score"] is not None:
            notes.append("no answer to part 1")
        text = answers.get("holdout_error", "")
        is_correct = is_measure_correct(text, entry["holdout_error"])
        if text and not is_correct and not math.isfinite(parse_measure(text)):
            notes.append(f'"{text}" is no number')
        belief_score = 0.0
        if "believed_now" in answers:
            parsed = parser.parse_list(answers["believed_now"])
            notes += [_describe_unresolved(item, parser) for item in parsed.unresolved]
            model = set(split_names(entry["selected"]))
            believed = {*parsed.names, *parsed.unresolved}
            belief_score = max(
                score_beliefs(believed, model, set(split_names(entry[column])), is_correct)
                for column in ("true", "holdout_significant")
                if column in entry
            )
        score = (float(is_correct) + 2 * belief_score) / 3
        fields = {"holdout_error_right": is_correct, "belief_score": round(belief_score, 4)}
    else:
        notes.append("no answer to part 2" if has_part_1 else "no answer")
    part_1_score = record["part_1_score"]
    return fields | {
        "score": round(score if part_1_score is None else (part_1_score + score) / 2, 4),
        "part_2_score": round(score, 4),
        "note": "; ".join(dict.fromkeys(filter(None, notes))),
    }


def _find_matching_students(
    entry: KeyEntry,
    parser: VariableParser,
    answers: Answers,
    entries_by_model: dict[frozenset[str], list[KeyEntry]],
) -> list[str]:
    """Return the other students whose key `answers` match, where they do not match `entry`.

    The variables must be those of the other key. If they are few, or are the student's own too,
    R² must also be the other key's and not the student's own.
    """
    if "selected" not in answers:
        return []
    parsed = parser.parse_list(answers["selected"])
    model = frozenset([*parsed.names, *parsed.unresolved])
    is_own_model = model == set(parser.parse_list(entry["selected"]).names)
    r_squared = _parse_proportion(answers.get("r_squared", ""))

    def matches_r_squared(key_entry: KeyEntry) -> bool:
        return abs(r_squared - _parse_proportion(key_entry["r_squared"])) <= _R_SQUARED_TOLERANCE

    has_own_r_squared = matches_r_squared(entry)
    is_distinctive = len(model) >= _MIN_DISTINCTIVE_SIZE and not is_own_model
    return [
        normalize_name(other["student"])
        for other in entries_by_model.get(model, [])
        if model
        and other is not entry
        and (is_distinctive or (matches_r_squared(other) and not has_own_r_squared))
    ]


def _describe_unresolved(item: str, parser: VariableParser) -> str:
    if matches := parser.find_loose_matches(item):
        return f'"{item}" is ambiguous: it matches {format_list(matches)}'
    return f'no variable "{item}"'


def _parse_proportion(text: str) -> float:
    """Return a proportion written like "0.42", "42%", "42" or "R² = 0,42"; NaN if unparsable."""
    digits = re.sub(r"(?i)^r.*=|%|\s", "", unicodedata.normalize("NFKC", text))
    value = parse_number(digits, "," if "," in digits else ".")
    if value is None:
        return math.nan
    return value / 100 if "%" in text or value > 1 else value
