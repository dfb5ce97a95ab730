"""Render a report's records as JSON or CSV, in chunks."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

lazy import numpy as np

from stepaway.engine.text import escape_spreadsheet_cell, format_csv_boolean
from stepaway.reports.document import RecordBatch, Report


def to_json(report: Report) -> Iterator[str]:
    """Yield `report.json_data` as JSON; if it is None, a list with one record on each line."""
    if report.json_data is not None:
        yield json.dumps(_replace_non_finite(report.json_data), indent=1, allow_nan=False) + "\n"
        return
    prefix = "[\n"
    for batch in map(_to_record_batch, report.get_records()):
        shared_text = "".join(
            f"{_encode_json_value(key)}: {_encode_json_value(value)}, "
            for key, value in batch.shared_fields.items()
        )
        placeholders = ", ".join(
            f"{_encode_json_value(key).replace('%', '%%')}: %s" for key in batch.columns
        )
        template = f" {{{shared_text.replace('%', '%%')}{placeholders}}}"
        columns = [
            _encode_column(column, _encode_json_value, "null") for column in batch.columns.values()
        ]
        yield prefix + ",\n".join([template % row for row in zip(*columns, strict=True)])
        prefix = ",\n"
    yield "[]\n" if prefix == "[\n" else "\n]\n"


def to_csv(report: Report) -> Iterator[str]:
    """Yield the records as CSV. The header is the union of their keys; absent fields are empty."""
    batches = [_to_record_batch(record) for record in report.get_records()]
    keys = list(
        dict.fromkeys(key for batch in batches for key in (*batch.shared_fields, *batch.columns))
    )
    yield ",".join(map(_encode_csv_value, keys)) + "\n"
    for batch in batches:
        encoded_columns = {
            key: _encode_column(column, _encode_csv_value, "")
            for key, column in batch.columns.items()
        }
        row_count = len(next(iter(encoded_columns.values())))
        columns = [
            encoded_columns.get(key)
            or [_encode_csv_value(batch.shared_fields.get(key))] * row_count
            for key in keys
        ]
        yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _to_record_batch(record: Mapping[str, Any] | RecordBatch) -> RecordBatch:
    if isinstance(record, RecordBatch):
        return record
    return RecordBatch({}, {key: [value] for key, value in record.items()})


def _encode_column(column: Any, encode_value: Callable[[Any], str], null_text: str) -> list[str]:
    """Return the text of each value in `column`.

    A list goes through `encode_value`. A numeric array goes through `repr`, with `null_text` for
    values that are not finite.
    """
    if not isinstance(column, list):
        texts = np.full(len(column), null_text, object)
        is_finite = np.isfinite(column)
        texts[is_finite] = list(map(repr, column[is_finite].tolist()))
        return list(texts)
    # A list repeats a few objects many times, so each distinct object is encoded once.
    object_ids = list(map(id, column))
    value_by_id = dict(zip(object_ids, column, strict=True))
    text_by_id = {object_id: encode_value(value) for object_id, value in value_by_id.items()}
    return list(map(text_by_id.__getitem__, object_ids))


def _encode_json_value(value: Any) -> str:
    return json.dumps(_replace_non_finite(value), allow_nan=False)


def _encode_csv_value(value: Any) -> str:
    """Return one CSV field. Strings are escaped for spreadsheets; dicts and lists become JSON."""
    value = _replace_non_finite(value)
    if isinstance(value, bool):
        return format_csv_boolean(value)
    if not isinstance(value, str | dict | list):
        return "" if value is None else str(value)
    text = escape_spreadsheet_cell(value) if isinstance(value, str) else json.dumps(value)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


def _replace_non_finite(value: Any) -> Any:
    """Return `value` with None in place of each NaN or infinity, at any depth."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return value
