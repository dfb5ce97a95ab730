"""Read text files whose cells are separated by commas, semicolons, tabs, bars or white space."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, NamedTuple
from warnings import catch_warnings

import numpy as np
import pandas as pd

from stepaway.datasets.cells import SAMPLE_ROWS, RawColumn, RawTable, check_shape
from stepaway.datasets.header import find_header, get_median_width, make_missing_header_error
from stepaway.datasets.options import Header, TableOptions, resolve_options
from stepaway.datasets.spelling import MISSING_TOKENS, find_decimal_mark

_SAMPLE_CHARACTERS = 2_000_000  # past which a very wide file's sample is cut short
_FOOTNOTE_LINES = 20
_WHITE_SPACE = " "
_QUOTED_LINE = re.compile(rb'(?m)^"((?:[^"\r\n]|"")*)"[,;]*(?=\r?$)')


class _Layout(NamedTuple):
    """The separator and header of a delimited file, inferred from its first lines."""

    separator: str
    header: Header
    body_start: int  # the index of the first record after the header
    body: list[list[str]]  # a sample of the records that are not blank


def read_delimited(source: str, utf8: bytes, options: TableOptions) -> RawTable:
    """Return the table in the text `utf8`, inferring its separator, header and decimal mark.

    `source` is the file's name, for messages.
    """
    file = io.TextIOWrapper(io.BytesIO(_unquote_rows(utf8)), "utf-8")
    lines = file.readlines(_SAMPLE_CHARACTERS)
    layout = _find_layout(source, lines[:SAMPLE_ROWS], options.required_header)
    file.seek(0)
    last_lines = deque(enumerate(file, 1), _FOOTNOTE_LINES)
    header = layout.header
    if _has_row_names(layout, lines[:SAMPLE_ROWS]):
        header = replace(header, names=["", *header.names], full_names=())
    footnotes = [row for _, line in last_lines for row in _split_lines([line], layout.separator)]
    column_count = max(len(header.names), *map(len, [*layout.body, *footnotes]))
    check_shape(source, last_lines[-1][0] - layout.body_start, column_count)

    def read_columns(**arguments: Any) -> pd.DataFrame:
        """Return the records after the header. `arguments` are passed to `pd.read_csv`."""
        file.seek(0)
        deque(islice(_split_lines(iter(file.readline, ""), layout.separator), layout.body_start), 0)
        with catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == _WHITE_SPACE else layout.separator,
                names=range(column_count),
                index_col=False,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                **arguments,
            )

    # For speed, pandas parses the unambiguous numbers. All other cells remain text.
    samples = dict(enumerate(zip_longest(*layout.body, fillvalue="")))
    text_indices = {i for i, cells in samples.items() if re.search(r"(?m)^0\d+$", "\n".join(cells))}
    for index, column_options in enumerate(resolve_options(header, options)):
        if column_options.has_role("categorical") or column_options.only_blank_is_missing:
            text_indices.add(index)
        if column_options.has_role("categorical", "drop"):
            samples.pop(index, None)
    decimal = options.decimal or find_decimal_mark(samples.values(), layout.separator)
    text_indices = text_indices if decimal else set(range(column_count))
    frame = read_columns(
        decimal=decimal or ".",
        dtype=dict.fromkeys(text_indices, str),
        na_values={
            index: [""] if index in text_indices else list(MISSING_TOKENS)
            for index in range(column_count)
        },
    )
    # "NA" may be a level among words; and among ticks it is missing, where a blank is 0.
    if reread_indices := [
        index
        for index, values in frame.items()
        if index not in text_indices
        and (_is_possible_checkbox(values) or (values.dtype.kind == "O" and values.hasnans))
    ]:
        frame[reread_indices] = read_columns(dtype=str, na_values=[""])[reread_indices]
    columns = [RawColumn(values) for _, values in frame.items()]
    row_numbers = layout.body_start + 1 + np.arange(len(frame))
    return RawTable(header, columns, row_numbers, "delimited", layout.separator, decimal)


def _unquote_rows(utf8: bytes) -> bytes:
    """Undo what a spreadsheet does when it opens a file as one column and saves it again."""
    lines = list(filter(None, utf8[:_SAMPLE_CHARACTERS].splitlines()[:SAMPLE_ROWS]))
    if sum(bool(_QUOTED_LINE.fullmatch(line)) for line in lines) <= len(lines) / 2:
        return utf8
    return _QUOTED_LINE.sub(lambda match: match[1].replace(b'""', b'"'), utf8)


def _split_lines(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == _WHITE_SPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_layout(source: str, lines: Sequence[str], required_name: str | None) -> _Layout:
    """Return the layout for the first separator that splits the body and yields a header.

    The header must contain `required_name`, unless that is None.
    """
    grids: dict[str, list[list[str]]] = {}
    layouts: list[_Layout] = []
    for separator in ("\t", ";", ",", "|", _WHITE_SPACE):
        rows = list(_split_lines(lines, separator))
        if separator == _WHITE_SPACE and (layouts or _has_visible_separator(grids)):
            break
        grids[separator] = rows
        if match := find_header(source, rows, required_name):
            header, body_start = match
            body = list(filter(None, rows[body_start:]))
            layouts.append(_Layout(separator, header, body_start, body))
            if get_median_width(body) > 1:
                return layouts[-1]
    if layouts and layouts[0].separator != _WHITE_SPACE:
        return layouts[0]
    if get_median_width(grids["\t"]) > 1:
        grids.pop(_WHITE_SPACE, None)
    raise make_missing_header_error(source, required_name, list(grids.values()))


def _has_visible_separator(grids: dict[str, list[list[str]]]) -> bool:
    """Return whether a mark other than a tab splits nearly every line, so spaces are in names."""
    for separator in ";,|":
        widths = [len(row) for row in grids[separator] if row]
        if widths and get_median_width(grids[separator]) > 1 and widths[0] > 1:
            return True
    return False


def _has_row_names(layout: _Layout, lines: Sequence[str]) -> bool:
    """Return whether each record starts with a row name that the header omits.

    R's `write.table` writes such files. Row names are consecutive numbers, or are distinct and
    either quoted or words.
    """
    body = layout.body
    if not all(len(row) == len(layout.header.names) + 1 for row in body):
        return False
    if not any(row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    are_counted = any(names == [str(start + i) for i in range(len(names))] for start in (0, 1))
    are_words = lines[-1].startswith('"') or all(re.search(r"[^\W\d]", name) for name in names)
    return are_counted or (are_words and len(set(names)) == len(names))


def _is_possible_checkbox(values: pd.Series) -> bool:
    """Return whether a column that pandas read as numbers has nulls, and only 1 besides."""
    if values.dtype.kind != "f":
        return False
    numbers = values.to_numpy()
    is_one = numbers == 1
    return bool(is_one.any() and not is_one.all() and np.isnan(numbers[~is_one]).all())
