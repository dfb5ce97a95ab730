"""Estimate per-variable metrics from the sums of a `VariableAccumulator`.

No standard error assumes normality. For a pooled group, the standard errors allow for dependence
between the variables of one replicate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stepaway.engine.aggregation.sums import Estimates, compute_exact_sums
from stepaway.engine.evaluate.variable_accumulator import (
    MOMENTS,
    POOLED_GROUPS,
    VariableAccumulator,
)
from stepaway.engine.numerics.kernel import Floats, Ints


@dataclass(frozen=True, eq=False)
class VariableSums:
    """The exact sums of `MOMENTS` for each method and group. `+` merges disjoint replicates."""

    column_indices: Ints  # the column of each group after the pooled ones
    expansions: Floats  # (moments, methods, groups, expansion length)

    @classmethod
    def from_accumulator(cls, accumulator: VariableAccumulator) -> VariableSums:
        """Return an independent copy of the sums in `accumulator`."""
        tracked_columns = np.flatnonzero(accumulator.group_indices >= 0)
        group_order = accumulator.group_indices[tracked_columns].argsort()
        expansions = compute_exact_sums(np.moveaxis(accumulator.sums, -1, 0).copy())
        return cls(tracked_columns[group_order], expansions)

    def __add__(self, other: VariableSums) -> VariableSums:
        return VariableSums(
            self.column_indices,
            compute_exact_sums(np.concatenate([self.expansions, other.expansions], -1)),
        )

    @cached_property
    def moments(self) -> Moments:
        """The sums, each rounded to one double."""
        expansions = self.expansions.reshape(-1, self.expansions.shape[-1]).tolist()
        values = np.reshape(list(map(math.fsum, expansions)), self.expansions.shape[:-1])
        sums = dict(zip(MOMENTS, values, strict=True))
        # A tracked column is accumulated only in replicates where it is selected or true, so its
        # counts are completed here from the total number of replicates.
        tracked_groups = np.s_[:, len(POOLED_GROUPS) :]
        sums["one", "one"][tracked_groups] = sums["one", "one"][:, :1]
        finite_counts = sums["one", "one"] - sums["one", "infinite"]
        for pair in (("one", "count"), ("count", "count")):
            sums[pair][tracked_groups] = finite_counts[tracked_groups]
        return Moments(sums)


@dataclass(frozen=True)
class Moments:
    """Sums over replicates of products of two per-replicate totals, named as in `TOTAL_NAMES`."""

    sums: dict[tuple[str, str], Floats]  # each is (methods, groups)

    def get_total(self, name: str) -> Floats:
        """Return the sum over replicates of the total `name`."""
        return self.sums["one", name]

    def compute_sum_of_squares(self, **weights: Any) -> Floats:
        """Return the sum over replicates of (Σₖ `weights[k]` · total k)²."""
        products = (
            weights[a] * weights[b] * self.sums[(a, b) if (a, b) in self.sums else (b, a)]
            for a in weights
            for b in weights
        )
        return np.asarray(np.maximum(sum(products), 0.0))

    def estimate_ratio(
        self, numerator: str, denominator: str, is_proportion: bool = False
    ) -> Estimates:
        """Return Σ `numerator` / Σ `denominator`, with a delta-method standard error.

        The variance has Bessel's correction unless `is_proportion`.
        """
        denominator_total = self.get_total(denominator)
        value = self.get_total(numerator) / denominator_total
        replicate_counts = self.get_total("one" if denominator == "count" else "any_selected")
        n = np.minimum(replicate_counts, denominator_total)
        residual_squares = self.compute_sum_of_squares(**{numerator: 1, denominator: -value})
        variance = residual_squares / denominator_total**2
        return Estimates(value, np.sqrt(variance * (n / (n if is_proportion else n - 1))), n)


def _estimate_square_root(square: Estimates) -> Estimates:
    """Return the square root of an estimate, with a delta-method standard error."""
    value = np.sqrt(square.value)
    return Estimates(
        value, np.where(value, square.mcse / (2 * value), square.mcse), square.replicates
    )


def _estimate_inclusion(moments: Moments) -> Estimates:
    """Return the selection frequency, counting an infinite estimate as selected."""
    trial_count = moments.get_total("count") + moments.get_total("infinite")
    value = (moments.get_total("selected") + moments.get_total("infinite")) / trial_count
    residual_squares = moments.compute_sum_of_squares(selected=1, infinite=1 - value, count=-value)
    mcse = np.sqrt(residual_squares) / trial_count
    return Estimates(value, mcse, np.where(trial_count > 0, moments.get_total("one"), 0.0))


def _estimate_empirical_se(moments: Moments) -> Estimates:
    """Return the standard deviation s of b − β, with a delta-method standard error.

    That is √((m₄ − s⁴) / n) / 2s for one variable, where m₄ is the fourth central moment. The
    normal-theory s / √(2n) is far too small for estimates that are usually exactly 0.
    """
    bias, _, replicate_counts = moments.estimate_ratio("error", "count")
    estimate_count = moments.get_total("count")
    mse = moments.get_total("squared_error") / estimate_count
    value = np.sqrt(np.maximum(mse - bias**2, 0) * estimate_count / (estimate_count - 1))
    influence_squares = moments.compute_sum_of_squares(
        squared_error=1, error=-2 * bias, count=2 * bias**2 - mse
    )
    mcse = np.where(value, np.sqrt(influence_squares) / estimate_count / (2 * value), value)
    return Estimates(value, mcse, replicate_counts)


@dataclass(frozen=True)
class VariableMetric:
    """A performance measure that is estimated for each variable."""

    name: str
    label: str
    description: str
    formula: Callable[[Moments], Estimates]
    is_proportion: bool = False
    required_capability: str = ""  # a `Procedure` attribute that must be true for the method

    def compute_estimates(self, moments: Moments) -> Estimates:
        """Return estimates, (methods, groups), with NaN for a non-finite standard error."""
        with np.errstate(all="ignore"):
            value, mcse, replicates = self.formula(moments)
        return Estimates(value, np.where(np.isfinite(mcse), mcse, np.nan), replicates)


_METRICS = [
    VariableMetric(
        "inclusion",
        "selected",
        "share of replicates that selected it",
        _estimate_inclusion,
        is_proportion=True,
        required_capability="selects_terms",
    ),
    VariableMetric(
        "bias",
        "bias",
        "mean of b − β, with b = 0 if left out",
        lambda moments: moments.estimate_ratio("error", "count"),
    ),
    VariableMetric(
        "bias_if_selected",
        "bias if selected",
        "mean of b − β, where it was selected",
        lambda moments: moments.estimate_ratio("selected_error", "selected"),
    ),
    VariableMetric(
        "empirical_se", "empirical s.e.", "standard deviation of b − β", _estimate_empirical_se
    ),
    VariableMetric(
        "model_se",
        "model s.e.",
        "root mean square of its naive standard error, where it was selected",
        lambda moments: _estimate_square_root(moments.estimate_ratio("variance", "selected")),
        required_capability="has_intervals",
    ),
    VariableMetric(
        "rmse",
        "RMSE",
        "root mean square of b − β",
        lambda moments: _estimate_square_root(moments.estimate_ratio("squared_error", "count")),
    ),
    VariableMetric(
        "coverage",
        "95% coverage",
        "share of its intervals that cover β, where it was selected",
        lambda moments: moments.estimate_ratio("covered", "selected", is_proportion=True),
        is_proportion=True,
        required_capability="has_intervals",
    ),
    VariableMetric(
        "rejection",
        "p < 0.05",
        "share in which it is significant, where it was selected",
        lambda moments: moments.estimate_ratio("rejected", "selected", is_proportion=True),
        is_proportion=True,
        required_capability="has_tests",
    ),
]
VARIABLE_METRICS = {metric.name: metric for metric in _METRICS}
