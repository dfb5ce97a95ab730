"""Define a report and its blocks, independently of the output format."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    """Holds a table whose cells are already formatted as text."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int = 1  # leading columns that name a row; the others hold numbers


@dataclass(frozen=True)
class Heading:
    """Holds a section heading."""

    text: str


@dataclass(frozen=True)
class Command:
    """Holds a shell command. It must remain valid when copied, so it is not wrapped as prose."""

    text: str


@dataclass(frozen=True)
class RecordBatch:
    """Stores CSV or JSON records by column, so that a million need little time and memory."""

    shared_fields: Mapping[str, Any]  # the leading fields, which are equal in all the records
    columns: Mapping[str, Any]  # lists or arrays of equal length; NaN is written as null


@dataclass(frozen=True)
class ImageBlock:
    """Refers to an image file in the same directory as the report."""

    file_name: str
    title: str


type Block = Table | Heading | Command | ImageBlock | str


@dataclass(frozen=True)
class Report:
    """Holds `blocks` for the text formats, and records for CSV and JSON.

    `get_records` is called only when the records are written.
    """

    title: str
    blocks: Sequence[Block]
    get_records: Callable[[], Iterable[Mapping[str, Any] | RecordBatch]] = tuple
    json_data: Any = None  # the JSON output; if None, that is the list of records
