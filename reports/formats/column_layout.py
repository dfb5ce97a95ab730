"""Fit a table's columns to a width, in characters."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

COLUMN_GAP = 2


def measure_text_width(text: str) -> int:
    """Return the width of `text` in terminal cells, with a fast path for ASCII and "±"."""
    return len(text) if text.isascii() or text.replace("±", "").isascii() else cell_len(text)


def compute_column_widths(
    headers: Sequence[str],
    rows: Sequence[Sequence[str]],
    label_column_count: int,
    max_width: int,
    max_label_width: int,
) -> list[int]:
    """Return the width of each column. The caller wraps text that is wider than its column.

    If the table exceeds `max_width`, headers wrap between words. Label columns are limited to
    `max_label_width`. If all columns are labels, only the last is limited: to the remaining width,
    or 20 if that is more. The total may still exceed `max_width`; see `split_column_groups`.
    """
    cell_widths = [
        max(map(measure_text_width, {row[i] for row in rows}), default=0)
        for i in range(len(headers))
    ]
    widths = [
        max(cell_width, measure_text_width(header))
        for cell_width, header in zip(cell_widths, headers, strict=True)
    ]
    total_gap = COLUMN_GAP * (len(widths) - 1)
    if sum(widths) + total_gap > max_width:
        widths = [
            max([cell_width, *map(measure_text_width, header.split())])
            for cell_width, header in zip(cell_widths, headers, strict=True)
        ]
    if label_column_count < len(headers):
        for i in range(label_column_count):
            widths[i] = min(widths[i], max_label_width)
    else:
        widths[-1] = min(widths[-1], max(max_width - sum(widths[:-1]) - total_gap, 20))
    return widths


def split_column_groups(
    widths: Sequence[int], label_column_count: int, max_width: int
) -> Iterator[list[int]]:
    """Yield groups of column indices that fit in `max_width`, each led by the label columns.

    A group always takes its first value column, even if that does not fit.
    """
    group = list(range(label_column_count))
    for column_index in range(label_column_count, len(widths)):
        used_width = sum(widths[i] + COLUMN_GAP for i in group)
        if len(group) > label_column_count and used_width + widths[column_index] > max_width:
            yield group
            group = list(range(label_column_count))
        group.append(column_index)
    yield group
