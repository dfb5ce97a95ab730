"""Read files of answers, and collect each student's answers from all of them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stepaway.engine.errors import InputError, suggest_spelling
from stepaway.reports.numbers import format_list
from stepaway.teaching.homework.headers import ANSWER_ROLES, IDENTITY_ROLES, PART_2_ROLES
from stepaway.teaching.homework.student_table import (
    StudentRow,
    get_student_name,
    read_student_table,
)
from stepaway.teaching.homework.students import StudentIndex

type KeyEntry = dict[str, str]
type Answers = dict[str, str]  # by role


class Submissions(NamedTuple):
    """The answers in all files."""

    answers: dict[int, Answers]  # by the student's index in the key
    answered_roles: set[str]  # those that any row fills, even one that matches no student
    notices: list[str]


def collect_answers(paths: Sequence[Path], key: Sequence[KeyEntry], key_path: Path) -> Submissions:
    """Read `paths`, which are files or directories. `key_path` is never read from a directory.

    A file that is found in a directory and cannot be read gives a notice, not an `InputError`.
    """
    files = _list_files(paths, key_path)
    students = StudentIndex(key)
    submissions = Submissions({}, set(), [])
    sources: dict[tuple[int, str], Path] = {}  # by student index and role
    unreadable_messages = []
    for path in files:
        try:
            rows, notices = _read_rows(path, has_part_2="holdout_error" in key[0])
        except InputError as error:
            if path in paths:
                raise
            unreadable_messages.append(str(error))
            continue
        matched_rows, row_notices = _match_rows(path, key, students, rows)
        prefix = "" if [path] == list(paths) else f"{path}: "
        submissions.notices.extend(prefix + notice for notice in [*notices, *row_notices])
        submissions.answered_roles.update(role for row in rows for role in _get_answers(row))
        for index, row in matched_rows.items():
            answers = submissions.answers.setdefault(index, {})
            for role, text in _get_answers(row).items():
                source = sources.setdefault((index, role), path)
                if answers.setdefault(role, text) != text:
                    raise InputError(
                        f'{source} and {path} have different answers for "{key[index]["student"]}"'
                        f' in the column "{role}". Keep one.'
                    )
    if len(unreadable_messages) == len(files):
        raise InputError(unreadable_messages[0])
    submissions.notices.extend(f"A file is not marked. {text}" for text in unreadable_messages)
    return submissions


def _list_files(paths: Sequence[Path], key_path: Path) -> list[Path]:
    """Return `paths`, with each directory replaced by the visible files in its tree."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        visible_files = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and not file.samefile(key_path)
        ]
        if not visible_files:
            raise InputError(f"{path} holds no files of answers.")
        files += visible_files
    return list(dict.fromkeys(files))


def _read_rows(path: Path, has_part_2: bool) -> tuple[list[StudentRow], list[str]]:
    """Return the rows of one file, and a notice if it has columns that are not read."""
    roles = PART_2_ROLES | ANSWER_ROLES if has_part_2 else ANSWER_ROLES
    rows, unread_columns, _ = read_student_table(path, roles)
    unread_note = (
        f" Columns that are not read: {', '.join(unread_columns)}." if unread_columns else ""
    )
    if not rows or not rows[0].cells.keys() & {"selected", *PART_2_ROLES}:
        alternative = ' (or "believed_now", for part 2)' if has_part_2 else ""
        raise InputError(
            f'{path} needs a column called "selected"{alternative}, and a row of answers.'
            f"{unread_note}"
        )
    if not rows[0].cells.keys() & {"selected", "believed_now"}:  # so the beliefs are part 2's
        for row in rows:
            row.cells["believed_now"] = row.cells.pop("believed", "")
    names = '"selected", "r_squared" or "believed"'
    if has_part_2:
        names += '; or, for part 2, "holdout_error" or "believed_now"'
    advice = f"If one holds answers, rename it {names}."
    return rows, [f"{unread_note.strip()} {advice}"] if unread_note else []


def _match_rows(
    source: Path, key: Sequence[KeyEntry], students: StudentIndex, rows: Sequence[StudentRow]
) -> tuple[Mapping[int, StudentRow], list[str]]:
    """Return each student's row by index in `key`, and a notice for each unmatched row."""
    matched_rows: dict[int, StudentRow] = {}
    notices = []
    for row in rows:
        name = get_student_name(row)
        indices = students.find_students(name)
        if not indices and "id" in row.cells:  # the roster may have had only ids
            indices = students.find_students(row.cells["id"])
        if not indices:  # the name of the holdout file identifies a student too
            indices = students.find_students(re.sub(r"(?i)-holdout(\.csv)?$", ".csv", name))
        if len(indices) > 1:
            names = format_list([f'"{key[index]["student"]}"' for index in sorted(indices)])
            notices.append(f'Row {row.number} is not marked: "{name}" matches {names}.')
        elif not indices:
            hint = suggest_spelling(name, [entry["student"] for entry in key])
            notices.append(
                f'Row {row.number} is not marked: "{name}" is no student in the key.{hint}'
            )
        elif _get_answers(first := matched_rows.setdefault(min(indices), row)) != _get_answers(row):
            raise InputError(
                f'{source} has different answers for "{name}" in rows {first.number} and '
                f"{row.number}. Keep one."
            )
    return matched_rows, notices


def _get_answers(row: StudentRow) -> Answers:
    return {role: text for role, text in row.cells.items() if text and role not in IDENTITY_ROLES}
