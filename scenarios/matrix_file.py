"""Read a correlation matrix from a text file. Names are optional; one triangle may be blank."""

import csv
from pathlib import Path
from typing import Any

from stepaway.datasets.spelling import find_decimal_mark, parse_number
from stepaway.datasets.user_files import check_input_file, decode_text
from stepaway.engine.designs.matrix import MAX_MATRIX_SIZE
from stepaway.engine.errors import InputError


def read_matrix(path: Path) -> dict[str, Any]:
    """Return the `rows` and `names` settings of a `CorrelationMatrix`, read from `path`."""
    check_input_file(path, 30 * MAX_MATRIX_SIZE**2)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".dat", ""):
        raise InputError(f"{path}: save the matrix as CSV first.")
    lines = [line.strip(" ") for line in decode_text(path.read_bytes(), path).splitlines()]
    lines = [line for line in lines if line.strip("\t,;") and not line.startswith(("#", "sep="))]
    separator = next((character for character in "\t;," if character in "".join(lines[-1:])), " ")
    rows = [
        list(map(str.strip, row))
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
    ]
    if not 0 < len(rows) <= MAX_MATRIX_SIZE + 1:
        raise InputError(f"{path} has {len(rows):,} rows; a matrix has 1 to {MAX_MATRIX_SIZE:,}.")
    filled_indices = sorted({index for row in rows for index, cell in enumerate(row) if cell})
    rows = [[row[index] for index in filled_indices if index < len(row)] or [""] for row in rows]
    decimal_mark = find_decimal_mark(rows[-20:], separator) or ("." if separator == "," else ",")

    def is_word(cell: str) -> bool:
        """Return whether `cell` is neither blank nor a number."""
        return bool(cell) and parse_number(cell, decimal_mark) is None

    names = []
    while len(rows) > 1 and (not rows[0][0] or all(map(is_word, filter(None, rows[0])))):
        # Titles may precede the header, so the last of these rows gives the names.
        names = list(filter(None, rows.pop(0)))[-len(rows) :]
    if all(map(is_word, filter(None, rows[0]))):
        raise InputError(f"{path} has names, but no numbers.")
    if all(is_word(row[0]) for row in rows) or (names and any(rows[-1][len(rows) :])):
        row_names = [row[0] for row in rows]
        rows = [row[1:] for row in rows]
        if row_names != names and sorted(row_names) == sorted(names):
            raise InputError(f"{path} has its rows in another order than its columns.")
        names = names or row_names
    if (column_count := max(sum(map(bool, row)) for row in rows)) != len(rows):
        shape = f"{len(rows):,} by {column_count:,}"
        raise InputError(f"{path} has {shape} numbers; a matrix is square, with nothing around it.")

    def parse_entry(i: int, j: int) -> float:
        """Return the number at row `i` and column `j`, or at (`j`, `i`) if that cell is blank."""
        if not "".join(rows[i][j : j + 1]):
            i, j = j, i
        if (value := parse_number(cell := "".join(rows[i][j : j + 1]), decimal_mark)) is None:
            raise InputError(f'{path}, row {i + 1}, column {j + 1}: "{cell[:40]}" is not a number.')
        return value

    return {
        "rows": [[parse_entry(i, j) for j in range(len(rows))] for i in range(len(rows))],
        "names": names,
    }
