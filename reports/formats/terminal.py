"""Render a report as terminal lines, with a horizontal rule under each table's headers."""

import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

from rich.text import Text

from stepaway.engine.text import sanitise_line
from stepaway.reports.document import Command, Heading, ImageBlock, Report, Table
from stepaway.reports.formats.column_layout import (
    COLUMN_GAP,
    compute_column_widths,
    measure_text_width,
    split_column_groups,
)

_MAX_LABEL_WIDTH = 44
_STANDARD_ERROR_PATTERN = re.compile(r" ± \S+")


class Line(NamedTuple):
    """Holds one line of output. Styling is deferred, as a large grid has many thousands."""

    plain: str = ""
    style: str = ""
    is_table_row: bool = False

    def to_rich_text(self) -> Text:
        """Return the styled line. In a table row, standard errors are dimmed."""
        text = Text(self.plain, self.style)
        if self.is_table_row:
            text.highlight_regex(_STANDARD_ERROR_PATTERN, "dim")
        return text


def to_lines(report: Report, width: int) -> list[Line]:
    """Return the report's title and blocks as lines, wrapped to `width` terminal cells."""
    lines = _wrap_text(report.title, width, "bold")
    is_after_heading = True
    for block in report.blocks:
        if lines and not (is_after_heading and isinstance(block, str)):
            lines.append(Line())
        is_after_heading = isinstance(block, Heading)
        if isinstance(block, Table):
            lines += _render_table(block, width)
        elif isinstance(block, Heading):
            lines += _wrap_text(block.text, width, "bold underline")
        elif isinstance(block, Command):
            lines += _wrap_command(sanitise_line(block.text), width)
        elif isinstance(block, ImageBlock):
            lines += _wrap_text(f"{block.title}: see {block.file_name}", width)
        else:
            lines += _wrap_text(block, width)
    return lines


def _render_table(table: Table, width: int) -> list[Line]:
    """Return the table's lines. Columns beyond `width` continue below, with the labels repeated."""
    headers = [sanitise_line(header) for header in table.headers]
    columns = [_align_standard_errors([row[i] for row in table.rows]) for i in range(len(headers))]
    rows = list(zip(*columns, strict=True))
    widths = compute_column_widths(headers, rows, table.label_column_count, width, _MAX_LABEL_WIDTH)

    @cache
    def wrap_cell(text: str, column_index: int) -> list[str]:
        """Return the cell's lines, padded so that labels align left and values align right."""
        column_width = widths[column_index]
        parts = [text]
        if measure_text_width(text) > column_width:
            parts = textwrap.wrap(text, column_width) or [""]
        padded = [(part, " " * (column_width - measure_text_width(part))) for part in parts]
        if column_index < table.label_column_count:
            return [part + padding for part, padding in padded]
        return [padding + part for part, padding in padded]

    def join_cells(cells: Sequence[list[str]], column_indices: Sequence[int]) -> Iterator[str]:
        """Yield the lines of one row, with its wrapped `cells` aligned at the top."""
        for line_parts in zip_longest(*cells):
            parts = (
                part or " " * widths[i] for part, i in zip(line_parts, column_indices, strict=True)
            )
            yield (" " * COLUMN_GAP).join(parts).rstrip()

    lines = _wrap_text(table.title, width, "bold")
    column_groups = split_column_groups(widths, table.label_column_count, width)
    for group_index, column_indices in enumerate(column_groups):
        if group_index > 0:
            lines.append(Line())
        if any(headers):
            # Reversing twice aligns wrapped headers at the bottom, next to the rule.
            reversed_cells = [wrap_cell(headers[i], i)[::-1] for i in column_indices]
            lines += [Line(text, "bold") for text in join_cells(reversed_cells, column_indices)][
                ::-1
            ]
        rule_width = sum(widths[i] + COLUMN_GAP for i in column_indices) - COLUMN_GAP
        lines.append(Line("─" * rule_width, "dim"))
        for row in rows:
            cells = [wrap_cell(row[i], i) for i in column_indices]
            lines += [Line(text, is_table_row=True) for text in join_cells(cells, column_indices)]
    return lines


def _align_standard_errors(cells: Sequence[str]) -> list[str]:
    """Return `cells` padded on the right so that the ± signs of a right-aligned column line up."""
    suffix_lengths = {
        cell: len(cell) - cell.index(" ± ") if " ± " in cell else 0 for cell in set(cells)
    }
    max_length = max(suffix_lengths.values(), default=0)
    padded_cells = {
        cell: sanitise_line(cell) + " " * (max_length - length)
        for cell, length in suffix_lengths.items()
    }
    return [padded_cells[cell] for cell in cells]


def _wrap_command(command: str, width: int) -> list[Line]:
    """Return `command` wrapped between arguments, with shell line continuations."""
    lines = [" "]
    for argument in map(shlex.quote, shlex.split(command)):
        if len(lines[-1]) + len(argument) + 3 > width and lines[-1].strip():
            lines[-1] += " \\"
            lines.append("   ")
        lines[-1] += f" {argument}"
    return [Line(line) for line in lines]


def _wrap_text(text: str, width: int, style: str = "") -> list[Line]:
    lines = textwrap.wrap(sanitise_line(text), max(width, 10), break_on_hyphens=False)
    return [Line(line, style) for line in lines]
