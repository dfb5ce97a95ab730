"""Read run files of format 1, and migrate them to the current format when they are resumed."""

import json
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stepaway.engine.aggregation.accumulator import CellAccumulator
from stepaway.engine.aggregation.sums import ExactSums
from stepaway.engine.store.encoding import encode_accumulator

# Format 1 did not store the names of its outcomes. They were in this order.
FIELDS = (
    "stop_reason failed steps screened selected true_selected significant covered excess "
    "overall_significant r_squared adjusted_r_squared "
    "rmse_in mae_in correlation_in log_loss_in brier_in auc_in "
    "rmse_out mae_out correlation_out log_loss_out brier_out auc_out"
)


def migrate_database(connection: sqlite3.Connection) -> None:
    """Convert the tables to the current format, within the caller's transaction."""
    connection.execute(f"ALTER TABLE kept ADD COLUMN fields TEXT NOT NULL DEFAULT '{FIELDS}'")
    for (cell_index,) in connection.execute("SELECT cell FROM tallies").fetchall():
        (blob,) = connection.execute(
            "SELECT tallies FROM tallies WHERE cell = ?", [cell_index]
        ).fetchone()
        row = encode_accumulator(decode_accumulator(blob)), cell_index
        connection.execute("UPDATE tallies SET tallies = ? WHERE cell = ?", row)


def decode_accumulator(blob: bytes) -> CellAccumulator:
    """Decode a compressed JSON list with an object for each method, whose sums are fractions."""
    methods = json.loads(zlib.decompress(blob))
    sums_by_method = [method["sums"] for method in methods]
    extremes = {}
    for kind in ("worst", "longest", "all-nuisance", "lucky"):
        pairs = [method["extremes"].get(kind, (-np.inf, 0)) for method in methods]
        extremes[kind] = np.array(
            [(score, -negated_index) for score, negated_index in pairs], float
        ).T
    return CellAccumulator(
        replicate_count=methods[0]["replicates"],
        means=_decode_sums(sums_by_method, 3),
        ratios=_decode_sums(sums_by_method, 6),
        differences=_decode_sums([method["differences"] for method in methods], 3),
        ratio_differences=CellAccumulator.make_empty(len(methods)).means,
        value_counts={
            name: _decode_counts([method["counts"][name] for method in methods])
            for name in methods[0]["counts"]
        },
        extremes=extremes,
    )


def _decode_sums(
    sums_by_method: Sequence[Mapping[str, Sequence[str]]], moment_count: int
) -> ExactSums:
    """Decode the metrics that have `moment_count` moments: 3 for a mean, and 6 for a ratio."""
    names = tuple(name for name, sums in sums_by_method[0].items() if len(sums) == moment_count)
    expansions = [
        _fraction_to_expansion(method_sums[name][moment_index])
        for moment_index in range(moment_count)
        for name in names
        for method_sums in sums_by_method
    ]
    length = max([1, *map(len, expansions)])
    padded = np.array([expansion + [0.0] * (length - len(expansion)) for expansion in expansions])
    return ExactSums(names, padded.reshape(moment_count, len(names), len(sums_by_method), length))


def _fraction_to_expansion(fraction: str) -> list[float]:
    """Return doubles whose exact sum is `fraction`: "p" or "p/q", where q is a power of two."""
    numerator_text, _, denominator_text = fraction.partition("/")
    numerator = int(numerator_text)
    denominator = int(denominator_text or 1)
    expansion = []
    while numerator:
        shift = max(numerator.bit_length() - 52, 0)
        leading_bits = numerator >> shift << shift
        expansion.append(leading_bits / denominator)
        numerator -= leading_bits
    return expansion


def _decode_counts(counts_by_method: Sequence[Mapping[str, int]]) -> Any:
    """Convert sparse frequency tables to a dense array, (methods, values)."""
    bin_count = 1 + max((int(value) for counts in counts_by_method for value in counts), default=-1)
    rows = [
        [counts.get(str(value), 0) for value in range(bin_count)] for counts in counts_by_method
    ]
    return np.array(rows, np.int64).reshape(len(counts_by_method), bin_count)
