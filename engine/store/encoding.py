"""Serialise a `CellAccumulator`. The encoding names its arrays, so new metrics keep the format."""

import json
import math
import zlib
from collections import defaultdict

import numpy as np

from stepaway.engine.aggregation.accumulator import CellAccumulator
from stepaway.engine.aggregation.sums import ExactSums
from stepaway.engine.aggregation.variables import VariableSums

_SUM_FIELDS = ("means", "ratios", "differences", "ratio_differences")


def encode_accumulator(accumulator: CellAccumulator) -> bytes:
    """Return a JSON line of names and shapes, followed by the arrays as doubles, compressed."""
    sums_by_field: dict[str, ExactSums] = {
        field: getattr(accumulator, field) for field in _SUM_FIELDS
    }
    variable_arrays: dict[str, np.ndarray] = {}
    if accumulator.variable_sums:
        variable_arrays["columns"] = accumulator.variable_sums.column_indices
        variable_arrays["parts"] = accumulator.variable_sums.expansions
    sections = {
        "sums": {field: sums.expansions for field, sums in sums_by_field.items()},
        "counts": accumulator.value_counts,
        "extremes": accumulator.extremes,
        "variables": variable_arrays,
    }
    entries = [
        (section, name, array)
        for section, arrays in sections.items()
        for name, array in arrays.items()
    ]
    header = {
        "replicates": accumulator.replicate_count,
        "metrics": {field: sums.names for field, sums in sums_by_field.items()},
        "arrays": [(section, name, array.shape) for section, name, array in entries],
    }
    body = (array.astype("<f8").tobytes() for *_, array in entries)
    return zlib.compress(b"".join([json.dumps(header).encode(), b"\n", *body]), 1)


def decode_accumulator(blob: bytes) -> CellAccumulator:
    """Invert `encode_accumulator`. A corrupt `blob` fails zlib's checksum, and raises an error."""
    header_line, _, body = zlib.decompress(blob).partition(b"\n")
    header = json.loads(header_line)
    values = np.frombuffer(body, "<f8")
    sections: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for section, name, shape in header["arrays"]:
        size = math.prod(shape)
        sections[section][name] = values[:size].reshape(shape)
        values = values[size:]
    sums_by_field = {
        field: ExactSums(tuple(names), sections["sums"][field])
        for field, names in header["metrics"].items()
    }
    method_count = sums_by_field["means"].expansions.shape[2]
    empty_sums = CellAccumulator.make_empty(method_count).means
    for field in _SUM_FIELDS:  # an older file may lack some
        sums_by_field.setdefault(field, empty_sums)
    variable_sums = None
    if variable_arrays := sections["variables"]:
        column_indices = variable_arrays["columns"].astype(np.int64)
        variable_sums = VariableSums(column_indices, variable_arrays["parts"])
    return CellAccumulator(
        replicate_count=header["replicates"],
        value_counts={name: counts.astype(np.int64) for name, counts in sections["counts"].items()},
        extremes=sections["extremes"],
        variable_sums=variable_sums,
        **sums_by_field,
    )
