"""A table as its file stores it: cells, and whatever the file declares about each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stepaway.datasets.options import Header
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Ints

MAX_ROWS = 2_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
SAMPLE_ROWS = 500  # leading rows from which a table's layout and decimal mark are inferred

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Metadata:
    """What a file declares about a column. A text file declares nothing."""

    # Dates and times are held as numbers. "text" is a format's own string type.
    stored_type: Literal["undeclared", "text", "date", "unsupported"] = "undeclared"
    measurement: str | None = None  # "nominal", "ordinal" or "scale"
    value_labels: Mapping[float, str] = field(default_factory=dict)
    levels: Sequence[str] = ()  # of a categorical type, in its own order


@dataclass(frozen=True)
class RawColumn:
    """One column's cells, before any text is parsed."""

    values: pd.Series  # numbers or objects; null where a cell is blank
    metadata: Metadata = field(default_factory=Metadata)
    declared_missing: Mask | None = None  # cells that hold a missing-value code or an error


@dataclass(frozen=True)
class RawTable:
    """A table's header and columns, before any text is parsed."""

    header: Header
    columns: Sequence[RawColumn]  # more than the header names, if some row is too long
    row_numbers: Ints  # as the user would count them
    format: Literal["delimited", "workbook", "package", "parquet", "frame"]
    separator: str = ""  # `separator` and `decimal` are set only for a delimited file
    decimal: str | None = None  # None if it is not clear
    path: str = ""  # as the user gave it

    @property
    def has_nulls(self) -> bool:
        """Whether its format has a null of its own, so that a word such as "NA" is only a word."""
        return self.format not in ("delimited", "workbook")


def check_shape(source: str, row_count: int, column_count: int) -> None:
    """Raise `InputError` if the table named `source` has too many rows, columns or cells."""
    if row_count > MAX_ROWS or column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{source} has {row_count:,} rows and {column_count:,} columns. The limits are "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )
