"""Compute exact sums, and the estimates and standard errors that follow from them.

A sum is stored as a floating-point expansion: a few doubles that add up to it without rounding.
It is therefore the same however replicates are split among chunks, workers and resumed runs, so
chunks can be sized by measured speed. NumPy merges thousands of sums at once, with no Python loop
over them.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from stepaway.engine.numerics.kernel import Floats

_SCRATCH_BUFFERS = threading.local()


@dataclass(frozen=True)
class Estimate:
    """A metric's estimate and Monte Carlo standard error. Either is None if it is undefined."""

    value: float | None = None
    mcse: float | None = None
    replicates: int = 0  # the number in which the metric is defined

    @classmethod
    def from_floats(cls, value: float, mcse: float, replicate_count: float) -> Self:
        """Return an estimate from floats that are NaN where they are undefined."""
        return cls(
            None if math.isnan(value) else value,
            None if math.isnan(mcse) else mcse,
            int(replicate_count),
        )


class Estimates(NamedTuple):
    """The fields of `Estimate` as arrays of one shape, with NaN where undefined."""

    value: Floats
    mcse: Floats
    replicates: Floats


@dataclass(frozen=True, eq=False)
class ExactSums:
    """The first and second moments of 1, 2 or 4 series, for each metric and method.

    One series a gives a mean; two give the ratio Σa / Σb; and four give Σa / Σb − Σc / Σd. The
    moments are the count n and then, for each series, its sum, its sum of squares, and its sums of
    products with the earlier series.
    """

    names: tuple[str, ...]  # of the metrics
    expansions: Floats  # (3, 6 or 15 moments, names, methods, expansion length)

    @classmethod
    def from_values(cls, names: Sequence[str], *series: Floats) -> Self:
        """Sum `series`, each (names, methods, replicates), where all of them are finite."""
        finite_mask = np.isfinite(series[0])
        for values in series[1:]:
            finite_mask &= np.isfinite(values)
        summands = get_scratch_array("series", (_get_series_offset(len(series)), *series[0].shape))
        for i, values in enumerate(series):
            offset = _get_series_offset(i)
            masked_values = summands[offset]
            masked_values[:] = 0.0
            np.copyto(masked_values, values, where=finite_mask)
            np.square(masked_values, out=summands[offset + 1])
            for j in range(i):
                earlier_values = summands[_get_series_offset(j)]
                np.multiply(masked_values, earlier_values, out=summands[offset + 2 + j])
        totals = compute_exact_sums(summands)
        counts = np.zeros_like(totals[:1])
        counts[..., 0] = finite_mask.sum(axis=-1)
        return cls(tuple(names), np.concatenate([counts, totals]))

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return name in self._index_by_name

    def __add__(self, other: ExactSums) -> ExactSums:
        """Merge the sums. A name that either lacks is dropped, as it would miss some replicates."""
        names = tuple(name for name in self.names if name in other)
        if not names:
            return ExactSums((), self.expansions[:, :0])
        summands = np.concatenate(
            [self._get_expansions(names), other._get_expansions(names)], axis=-1
        )
        return ExactSums(names, compute_exact_sums(summands))

    def _get_expansions(self, names: Sequence[str]) -> Floats:
        if names == self.names:
            return self.expansions
        return self.expansions[:, [self._index_by_name[name] for name in names]]

    def compute_estimates(self, names: Sequence[str]) -> Estimates:
        """Return estimates, (names, methods). A ratio's standard error is by the delta method.

        The arithmetic is on Python integers, so it is exact until the final divisions.
        """
        (n, *totals), scale = _to_scaled_integers(self._get_expansions(names))
        counts = (n // scale).astype(np.float64)
        value, variance = np.full((2, *n.shape), np.nan)
        series_sums = _get_series_sums(totals)
        denominators = series_sums[1::2] if len(series_sums) > 1 else [n]
        defined_mask = np.all([denominator != 0 for denominator in denominators], axis=0)
        n = n[defined_mask]
        totals = [total[defined_mask] for total in totals]
        value[defined_mask], numerator, denominator = _linearise_estimate(n, totals)
        variance_mask = defined_mask & (counts > 1)
        subset_mask = variance_mask[defined_mask]
        # Restore the units, and apply Bessel's correction n / (n − 1).
        numerator = numerator * scale * n
        denominator = (n - scale) * denominator
        variance[variance_mask] = numerator[subset_mask] / denominator[subset_mask]
        return Estimates(value, np.sqrt(variance.clip(0)), counts)


def _get_series_offset(series_index: int) -> int:
    """Return the index of a series' sum among the moments that follow n."""
    return series_index * (series_index + 3) // 2


def _get_series_sums(totals: Sequence[Any]) -> list[Any]:
    """Return the sum of each series, given `totals`, the moments that follow n."""
    return [totals[offset] for offset in map(_get_series_offset, range(4)) if offset < len(totals)]


def _linearise_estimate(n: Any, totals: Sequence[Any]) -> tuple[Any, Any, Any]:
    """Return the estimate, and the numerator and denominator of its variance.

    The variance is the sum of squares of each replicate's first-order influence on the estimate.
    `n` and `totals`, the moments that follow it, are arrays of scaled integers.
    """
    if len(totals) == 2:
        total, sum_of_squares = totals
        return total / n, sum_of_squares * n - total * total, n**3
    # The gradient of the estimate with respect to the sums is `weights` / `weight_denominator`.
    a, b, *baseline_sums = _get_series_sums(totals)
    if baseline_sums:
        c, d = baseline_sums
        value = (a * d - c * b) / (b * d)
        weights = [b * d * d, -a * d * d, -d * b * b, c * b * b]
        weight_denominator = (b * d) ** 2
    else:
        value = a / b
        weights = [b, -a]
        weight_denominator = b * b
    numerator = 0
    for i in range(len(weights)):
        offset = _get_series_offset(i)
        for j in range(i):
            numerator += weights[i] * weights[j] * (2 * totals[offset + 2 + j])
        numerator += weights[i] * weights[i] * totals[offset + 1]
    return value, numerator, weight_denominator * weight_denominator


def compute_exact_sums(summands: Floats) -> Floats:
    """Return expansions of the exact sums along the last axis of `summands`, which is overwritten.

    Adding and subtracting a large power of two splits off each value's leading bits, on a grid
    coarse enough that their sum is exact (Rump, Ogita and Oishi's error-free extraction).
    """
    shape = summands.shape[:-1]
    headroom_bits = summands.shape[-1].bit_length() + 1
    sum_count = int(np.prod(shape))
    remainders = summands.reshape(sum_count, summands.shape[-1])
    sum_indices = np.arange(sum_count)  # the sum to which each row of `remainders` belongs
    workspace = get_scratch_array("extraction", remainders.shape)
    components: list[Floats] = []
    while True:
        max_magnitudes = np.maximum(
            remainders.max(axis=1, initial=0), -remainders.min(axis=1, initial=0)
        )
        active_mask = max_magnitudes > 0
        if not active_mask.any():
            break
        if not active_mask.all():  # copy the unfinished rows to the other buffer, and swap buffers
            sum_indices = sum_indices[active_mask]
            max_magnitudes = max_magnitudes[active_mask]
            active_rows = workspace[: len(sum_indices)]
            remainders.take(np.flatnonzero(active_mask), axis=0, out=active_rows, mode="clip")
            workspace = remainders
            remainders = active_rows
        splitter = np.ldexp(1.0, np.frexp(max_magnitudes)[1] + headroom_bits)[:, None]
        leading_bits = np.add(remainders, splitter, out=workspace[: len(remainders)])
        leading_bits -= splitter
        remainders -= leading_bits
        component = np.zeros(sum_count)
        component[sum_indices] = leading_bits.sum(axis=1)
        components.append(component)
    if not components:
        return np.zeros((*shape, 1))
    return np.stack(components, axis=-1).reshape(*shape, len(components))


def get_scratch_array(name: str, shape: tuple[int, ...]) -> Floats:
    """Return an uninitialised array that is valid until this thread next asks for `name`.

    The memory is reused, because freeing it each time would hold the GIL.
    """
    size = math.prod(shape)
    buffers = vars(_SCRATCH_BUFFERS)
    if name not in buffers or len(buffers[name]) < size:
        buffers[name] = np.empty(size)
    return np.reshape(buffers[name][:size], shape)


def _to_scaled_integers(expansions: Floats) -> tuple[np.ndarray, int]:
    """Return the sums times `scale` as exact Python integers, and `scale`, a power of two."""
    fractions, exponents = np.frexp(expansions)
    min_exponent = min(int(exponents.min(initial=0)) - 53, 0)
    totals = np.zeros(expansions.shape[:-1], object)
    for fraction, exponent in zip(
        np.moveaxis(fractions, -1, 0), np.moveaxis(exponents, -1, 0), strict=True
    ):
        nonzero_mask = fraction != 0
        mantissas = np.ldexp(fraction[nonzero_mask], 53).astype(np.int64).astype(object)
        shifts = (exponent[nonzero_mask] - 53 - min_exponent).astype(object)
        totals[nonzero_mask] += mantissas << shifts
    return totals, 1 << -min_exponent


def estimate_mean(values: ArrayLike) -> Estimate:
    """Return the mean of the finite `values`, with standard error s / √n."""
    sums = ExactSums.from_values([""], np.asarray(values, np.float64).reshape(1, 1, -1))
    return Estimate.from_floats(*(array.item() for array in sums.compute_estimates([""])))


def estimate_proportion(success_count: int, replicate_count: int) -> Estimate:
    """Return the proportion p of successes, with standard error √(p (1 − p) / (n − 1))."""
    n = replicate_count
    if n < 2:
        return Estimate(success_count / n if n else None, None, n)
    variance = success_count * (n - success_count) / ((n - 1) * n**2)
    return Estimate(success_count / n, math.sqrt(variance), n)
