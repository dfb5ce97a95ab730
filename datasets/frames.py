"""Convert DataFrames, arrays and Parquet files to raw tables, without changing the originals."""

from dataclasses import replace
from datetime import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy from pyarrow.parquet import ParquetFile

from stepaway.datasets.cells import Metadata, RawColumn, RawTable, check_shape
from stepaway.datasets.options import Header
from stepaway.datasets.spelling import normalize_text
from stepaway.engine.errors import InputError

_DAY = pd.Timedelta(days=1)


def read_frame(frame: pd.DataFrame, source: str = "The table") -> RawTable:
    """Return `frame` as a raw table, joining multi-level column labels. `source` names it."""
    check_shape(source, *frame.shape)
    names = [
        normalize_text(" ".join(map(normalize_text, label)) if isinstance(label, tuple) else label)
        for label in frame.columns
    ]
    columns = [convert_series(values) for _, values in frame.items()]
    return RawTable(Header(source, names), columns, np.arange(1, len(frame) + 1), "frame")


def read_parquet(path: Path) -> RawTable:
    """Return the table in a Parquet file. Named pandas index levels become columns."""
    with ParquetFile(path, pre_buffer=False) as file:
        check_shape(path.name, file.metadata.num_rows, file.metadata.num_columns)
        column_metadata = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
        frame = file.read().to_pandas(split_blocks=True, self_destruct=True)  # with no second copy
    if index_names := [
        name for name in frame.index.names if name is not None and name not in frame
    ]:
        frame = frame.reset_index(index_names)
    # Parquet restores only the categories of strings. pandas' metadata names the others.
    categorical = [
        column["name"] for column in column_metadata if column["pandas_type"] == "categorical"
    ]
    frame = frame.astype({name: "category" for name in categorical if name in frame})
    table = read_frame(frame, path.name)
    return replace(table, columns=list(map(declare_text, table.columns)), format="parquet")


def convert_series(values: pd.Series) -> RawColumn:
    """Return `values` as numbers or scalar objects, with what its dtype declares."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = values.cat.categories
        levels = tuple(dict.fromkeys(map(normalize_text, categories.tolist())))
        is_numeric = categories.dtype.kind in "iuf"
        column = convert_series(values.astype(float if is_numeric else object))
        if column.metadata.stored_type != "undeclared":
            return column
        return RawColumn(column.values, Metadata(levels=levels))
    if values.dtype.kind in "iuf" or isinstance(values.dtype, pd.StringDtype):
        return RawColumn(values)
    kind = pd.api.types.infer_dtype(values)
    if kind.startswith(("date", "time", "period")):
        return RawColumn(_convert_to_days(values, kind), Metadata("date"))
    values = values.astype(object)
    if kind in ("complex", "bytes") or not all(map(pd.api.types.is_scalar, values)):
        return RawColumn(pd.Series(np.zeros(len(values))), Metadata("unsupported"))
    if kind in ("decimal", "floating", "integer", "mixed-integer-float"):
        return RawColumn(values.where(values.notna(), np.nan).astype(float))
    return RawColumn(values)


def declare_text(column: RawColumn) -> RawColumn:
    """Return `column` with the stored type "text", if it holds strings and has no levels.

    It is for formats that could have stored numbers. `columns.py` reads it when it types a column.
    """
    if column.metadata.levels or pd.api.types.infer_dtype(column.values) != "string":
        return column
    return replace(column, metadata=replace(column.metadata, stored_type="text"))


def _convert_to_days(values: pd.Series, kind: str) -> pd.Series:
    """Return dates as days since 1970, and durations and times of day as days."""
    if kind == "time":
        return values.astype(object).map(_get_fraction_of_day, na_action="ignore").astype(float)
    if kind.startswith("timedelta"):
        return pd.to_timedelta(values) / _DAY
    if kind == "period":
        values = values.astype(object).map(lambda period: period.start_time, na_action="ignore")
    timestamps = pd.to_datetime(values, errors="coerce", utc=True)
    return (timestamps - pd.Timestamp("1970-01-01", tz="UTC")) / _DAY


def _get_fraction_of_day(time_of_day: time) -> float:
    return (time_of_day.hour + time_of_day.minute / 60 + time_of_day.second / 3600) / 24


def join_response_column(x: Any, y: Any) -> tuple[pd.DataFrame, str]:
    """Return a DataFrame with the columns of `x` and the response, and the response's name.

    `y` is the name of a column of `x`, or the response's values.
    """
    has_indexes = isinstance(x, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)
    if has_indexes and not y.index.equals(x.index):
        raise InputError("x and y have different indexes, so their rows may not correspond.")
    x = to_dataframe(x)
    if isinstance(y, str):
        return x, y
    response = y.array if isinstance(y, pd.Series) else _to_array(y, "y").squeeze()
    if response.shape != (len(x),):
        raise InputError(
            f"y must have one value for each of x's {len(x):,} rows, got shape {response.shape}."
        )
    name = normalize_text(getattr(y, "name", None)) or "y"
    while name.casefold() in (normalize_text(column).casefold() for column in x.columns):
        name += "_"
    return x.assign(**{name: response}), name


def to_dataframe(x: Any) -> pd.DataFrame:
    """Return `x` itself if it is a DataFrame, or else a DataFrame with columns x1, x2, …."""
    if isinstance(x, pd.DataFrame):
        return x
    if (values := _to_array(x, "x")).ndim != 2:
        raise InputError(f"x must have rows and columns; its shape is {values.shape}.")
    return pd.DataFrame(values, columns=[f"x{i + 1}" for i in range(values.shape[1])], copy=False)


def _to_array(values: Any, name: str) -> np.ndarray:
    """Return `values` as an array, with masked entries as nulls. `name` is for error messages."""
    try:
        array = np.ma.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    null_value: Any = np.nan if array.dtype.kind in "iuf" else None
    return (
        np.where(array.mask, null_value, array.data)
        if np.ma.is_masked(array)
        else np.asarray(array)
    )
