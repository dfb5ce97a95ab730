"""Read a CSV with a row for each student: a roster, their answers, or the key."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stepaway.datasets.spelling import normalize_text
from stepaway.datasets.user_files import check_input_file, decode_text
from stepaway.engine.errors import InputError
from stepaway.teaching.homework.headers import IDENTITY_ROLES, ColumnRole, find_columns

_MAX_BYTES = 20_000_000
_MAX_TITLE_ROWS = 20


class StudentRow(NamedTuple):
    """One row of a student table."""

    number: int  # from 1, as a spreadsheet shows it
    cells: dict[str, str]  # by role


class StudentTable(NamedTuple):
    """The rows of a roster, an answers file or a key."""

    rows: list[StudentRow]
    unread_columns: list[str]  # descriptions of those that hold text and have no role
    has_header: bool = True


class _Layout(NamedTuple):
    """One interpretation of a file: its records under some separator, and a header row."""

    records: list[list[str]]
    header_index: int
    columns: dict[str, list[int]]  # the indices of the best columns for each role


def read_student_table(
    path: Path, roles: Mapping[str, ColumnRole], allow_list: bool = False
) -> StudentTable:
    """Read the columns that have one of `roles`. At least one must identify the student.

    With `allow_list`, a file with no such header may have one name on each line.
    """
    check_input_file(path, _MAX_BYTES)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".zip", ".gz"):
        raise InputError(f"{path}: save it as CSV first.")
    text = re.sub(r"\Asep=.(\r\n?|\n)", "\n", decode_text(path.read_bytes(), path))
    if layouts := list(_find_layouts(path, text, roles)):
        return _read_table(path, max(layouts, key=_rank_layout))
    lines = ["" if line.startswith("#") else line.rstrip(",;\t ") for line in text.splitlines()]
    if allow_list and not any(re.search(r"[;\t|]|,.*,", line) for line in lines):
        names = enumerate((normalize_text(line).strip('"') for line in lines), 1)
        rows = [StudentRow(number, {"student": name}) for number, name in names if name]
        return StudentTable(rows, [], has_header=False)
    raise InputError(f'{path} needs a header row, with a column called "student".')


def get_student_name(row: StudentRow) -> str:
    """Return the name in `row`, which may be in two columns; or else its id."""
    name, first, last = (
        normalize_text(row.cells.get(role)) for role in ("student", "first", "last")
    )
    if name and "first" not in row.cells and last.casefold() not in name.casefold():
        return f"{name} {last}"  # the columns are "name" and "surname"
    return name or normalize_text(f"{first} {last}") or normalize_text(row.cells.get("id"))


def _find_layouts(path: Path, text: str, roles: Mapping[str, ColumnRole]) -> Iterator[_Layout]:
    """Yield every combination of a separator and a header row that identifies the student."""
    for separator in ",;\t|":
        file = io.StringIO(text, newline="")
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        try:
            records = [list(map(_normalize_lines, record)) for record in reader]
        except csv.Error as error:
            raise InputError(f"{path} cannot be read as CSV: {error}.") from None
        for index, record in enumerate(records[:_MAX_TITLE_ROWS]):
            columns = find_columns(record, roles)
            if columns.keys() & IDENTITY_ROLES.keys() and not _is_title(records, index):
                yield _Layout(records, index, columns)


def _is_title(records: Sequence[list[str]], index: int) -> bool:
    """Return True for a lone cell, such as "Students", that is a comment or precedes a header."""
    text, *other_cells = filter(None, records[index])
    following = next(filter(any, records[index + 1 :]), [])
    return not other_cells and (
        text.startswith("#") or "student" in find_columns(following, IDENTITY_ROLES)
    )


def _normalize_lines(cell: str) -> str:
    """Tidy each line of `cell`. Its line breaks remain, as they may separate variable names."""
    return "\n".join(filter(None, map(normalize_text, cell.splitlines())))


def _rank_layout(layout: _Layout) -> tuple[int, ...]:
    """Return a sort key that is highest for the most plausible layout.

    The first header with a list of variables ranks highest: later rows may hold such words as data.
    """
    detail = len(layout.columns), len(layout.records[layout.header_index])
    if layout.columns.keys() & {"selected", "believed_now"}:
        return 1, -layout.header_index, *detail
    return 0, *detail, -layout.header_index


def _read_table(path: Path, layout: _Layout) -> StudentTable:
    """Return the rows below the header of `layout`, skipping blank rows and repeated headers."""
    header = layout.records[layout.header_index]
    indices: dict[str, int] = {}
    for role, (index, *ties) in layout.columns.items():
        if role == "id" and "student" in layout.columns:
            continue  # a form's serial number must not stand in for a missing name
        if ties:
            raise InputError(
                f'{path} has two columns for "{role}": "{header[index]}" and '
                f'"{header[ties[0]]}". Rename or delete one.'
            )
        indices[role] = index
    rows = []
    filled_indices: set[int] = set()
    column_count = len(header)
    for number, record in enumerate(layout.records, 1):
        if number <= layout.header_index + 1 or not any(record) or record[:column_count] == header:
            continue
        if column_count == 1:  # so a comma is part of a name
            record = [", ".join(filter(None, record))]
        if any(record[column_count:]):
            raise InputError(
                f"{path}, row {number} has more cells than the header. Put quotes around a cell "
                "that holds the separator."
            )
        filled_indices |= {index for index, cell in enumerate(record) if cell}
        cells = {role: record[i] if i < len(record) else "" for role, i in indices.items()}
        rows.append(StudentRow(number, cells))
    unread = sorted(filled_indices - set(indices.values()))
    return StudentTable(rows, [_describe_column(header, index) for index in unread])


def _describe_column(header: Sequence[str], index: int) -> str:
    return (
        f'"{normalize_text(header[index])}"' if header[index] else f"column {index + 1} (no header)"
    )
