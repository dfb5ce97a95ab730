"""Retain the outcomes of a cell's first replicates, compressed until a plot needs them."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.evaluate.variable_accumulator import MAX_PLOTTED_GROUPS, POOLED_GROUPS
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.study import Study

MAX_RETAINED_REPLICATES = 10_000  # for each cell
_MAX_IN_MEMORY_BYTES = 100_000_000  # before compression
# b − β for each of the leading groups of `VariableAccumulator`. They follow `OUTCOME_FIELDS`.
ESTIMATION_ERROR_FIELDS = tuple(f"error_{group_index}" for group_index in range(MAX_PLOTTED_GROUPS))


@dataclass(frozen=True)
class RetainedChunk:
    """The outcomes of consecutive replicates, as float32. zlib's checksum detects corruption."""

    start_index: int  # of its first replicate
    fields: tuple[str, ...]  # as named by the release that wrote it
    compressed_outcomes: bytes

    @classmethod
    def from_outcomes(cls, start_index: int, outcomes: Floats) -> Self:
        """Compress `outcomes`, (replicates, methods, fields).

        They are stored field by field, which compresses several times better than by replicate.
        """
        with np.errstate(over="ignore"):
            compressed_outcomes = zlib.compress(np.ascontiguousarray(outcomes.T, "<f4").data, 1)
        fields = (*OUTCOME_FIELDS, *ESTIMATION_ERROR_FIELDS)[: outcomes.shape[-1]]
        return cls(start_index, fields, compressed_outcomes)

    def decompress_outcomes(
        self, method_count: int, fields: Sequence[str] = OUTCOME_FIELDS
    ) -> NDArray[np.float32]:
        """Return the outcomes, (replicates, methods, fields), with NaN for a field it lacks."""
        values = np.frombuffer(zlib.decompress(self.compressed_outcomes), "<f4")
        values_by_field = dict(
            zip(self.fields, values.reshape(len(self.fields), method_count, -1), strict=True)
        )
        missing_values = np.full_like(values_by_field[self.fields[0]], np.nan)
        return np.array([values_by_field.get(name, missing_values) for name in fields]).T


type RetainedReader = Callable[[int], list[RetainedChunk]]  # reads the chunks of a cell index


def can_retain_in_memory(study: Study) -> bool:
    """Return whether the retained outcomes of all cells fit in `_MAX_IN_MEMORY_BYTES`."""
    field_count = 0
    for cell in study.cells:
        tracked_count = cell.candidates if cell.has_fixed_true_columns else 0
        plotted_count = min(len(POOLED_GROUPS) + tracked_count, MAX_PLOTTED_GROUPS)
        field_count += len(OUTCOME_FIELDS) + plotted_count
    retained_count = min(study.replicate_count, MAX_RETAINED_REPLICATES)
    return 4 * field_count * len(study.methods) * retained_count <= _MAX_IN_MEMORY_BYTES
