"""Read the list of students who get homework."""

import re
from collections.abc import Sequence
from pathlib import Path

from stepaway.engine.errors import InputError
from stepaway.teaching.homework.headers import IDENTITY_ROLES
from stepaway.teaching.homework.student_table import (
    StudentRow,
    get_student_name,
    read_student_table,
)
from stepaway.teaching.homework.students import get_identity_key

MAX_STUDENTS = 5000  # also the stride between one student's replicates: a change alters redraws


def read_roster(argument: str) -> tuple[list[str], list[str]]:
    """Return the students' names and any notices. `argument` is a count, or a roster's path."""
    notices = []
    if argument.strip().isdecimal():
        size = min(int(argument), MAX_STUDENTS + 1) if len(argument) < 9 else MAX_STUDENTS + 1
        students = [f"student-{number:0{len(str(size))}}" for number in range(1, size + 1)]
    else:
        table = read_student_table(Path(argument).expanduser(), IDENTITY_ROLES, allow_list=True)
        students = _collect_names(argument, table.rows)
        if students and not table.has_header:
            notices.append(
                f'{argument} has no column called "student", so each whole line is a name, from '
                f'"{students[0]}" to "{students[-1]}". If that is wrong, add that header.'
            )
    if not 0 < len(students) <= MAX_STUDENTS:
        raise InputError(
            f'--students must give from 1 to {MAX_STUDENTS:,} students, got "{argument}".'
        )
    return students, notices


def _collect_names(source: str, rows: Sequence[StudentRow]) -> list[str]:
    """Return the name in each of `rows`. A missing or duplicate name raises `InputError`."""
    row_numbers: dict[str, int] = {}
    names = []
    for row in rows:
        if not re.search(r"\w", name := get_student_name(row)):
            raise InputError(f"{source}, row {row.number} has no name.")
        if (
            first_row_number := row_numbers.setdefault(get_identity_key(name), row.number)
        ) != row.number:
            raise InputError(
                f'{source} has "{name}" twice, in rows {first_row_number} and {row.number}. '
                "Make the two differ."
            )
        names.append(name)
    return names
