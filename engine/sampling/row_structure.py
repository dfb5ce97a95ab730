"""Permute, subsample and cross-validate a table's rows in ways that respect their dependence."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
lazy from scipy.fft import dct, idct

from stepaway.engine.numerics.kernel import Floats, Ints

# Draws surrogate columns, (columns, rows), that resemble the originals but are unrelated to the
# response.
type Permuter = Callable[[np.random.Generator], Floats]
type Fold = tuple[Ints, Ints]  # the indices of the training rows, and of the held-out rows

MIN_GROUPS = 6  # with fewer, no rearrangement of the groups is rarer than 1 in 20
_MAX_FOLDS = 10
_MAX_REPEATS = 5  # further repeats of cross-validation add nothing


@dataclass(frozen=True)
class IndependentRows:
    """Each row is its own sampling unit. Subclasses describe dependent rows."""

    kind: ClassVar[str] = "independent"
    unit_indices: Ints  # (rows,) each row's sampling unit, from 0
    column_name: str | None = None  # the column that defines the structure
    is_user_specified: bool = False  # False if the structure was detected

    @cached_property
    def unit_count(self) -> int:
        return int(self.unit_indices.max()) + 1

    def make_permuter(self, x: Floats, forced_x: Floats) -> Permuter:
        """Return a function that draws permuted versions of `x`.

        Both arrays are (columns, rows). The component of `x` that the forced columns `forced_x`
        explain is held fixed, so that only the residual is permuted and tested.
        """
        fixed_component = self._compute_fixed_component(x, forced_x)
        if fixed_component is None:
            return self._make_residual_permuter(x)
        permute_residuals = self._make_residual_permuter(x - fixed_component)
        return lambda generator: fixed_component + permute_residuals(generator)

    def draw_subsample(self, generator: np.random.Generator, proportion: float) -> Ints:
        """Return the row indices of a random `proportion` of the units, omitting at least one."""
        sampled_count = min(round(proportion * self.unit_count), self.unit_count - 1)
        sampled_mask = generator.permutation(self.unit_count) < sampled_count
        return np.flatnonzero(sampled_mask[self.unit_indices])

    def compute_fold_order(self) -> Ints:
        """Return a row order in which any contiguous range is a valid cross-validation fold.

        A unit's rows are adjacent, and the units are in a fixed random order.
        """
        unit_ranks = np.random.default_rng(0).permutation(self.unit_count)
        return np.argsort(unit_ranks[self.unit_indices], kind="stable")

    def count_cv_repeats(self, target_fit_count: int) -> int:
        """Return how often to repeat cross-validation to make about `target_fit_count` fits."""
        if self.unit_count <= _MAX_FOLDS:  # leave-one-out, so every repeat has the same folds
            return 1
        return min(math.ceil(target_fit_count / _MAX_FOLDS), _MAX_REPEATS)

    @property
    def fold_count(self) -> int:
        return min(_MAX_FOLDS, self.unit_count)

    def draw_fold(self, generator: np.random.Generator, fold_index: int) -> Fold:
        """Return one fold of a random partition of the units.

        The folds of one partition need generators in the same state.
        """
        fold_by_unit = generator.permutation(self.unit_count) % self.fold_count
        held_out_mask = (fold_by_unit == fold_index)[self.unit_indices]
        return np.flatnonzero(~held_out_mask), np.flatnonzero(held_out_mask)

    def _compute_fixed_component(self, x: Floats, forced_x: Floats) -> Floats | None:
        """Return the component of `x` that is not permuted, or None if there is none."""
        return project_onto_basis(x, forced_x) if len(forced_x) else None

    def _make_residual_permuter(self, x: Floats) -> Permuter:
        return lambda generator: np.take(x, generator.permutation(self.unit_count), axis=1)


@dataclass(frozen=True)
class GroupedRows(IndependentRows):
    """Rows within a group are correlated, and the groups are independent sampling units."""

    kind: ClassVar[str] = "groups"
    # (rows,) each row's period, in a panel whose groups are observed at the same times
    period_indices: Ints | None = None

    def _compute_fixed_component(self, x: Floats, forced_x: Floats) -> Floats:
        """Return the projection of `x` onto `forced_x` and, in a panel, the period effects."""
        period_indices = self.period_indices
        if period_indices is None:
            return project_onto_basis(x, forced_x)
        if 2 * period_indices.max() > len(period_indices):
            # Periods have too few rows to estimate their means, so use a linear trend.
            return project_onto_basis(x, np.vstack([forced_x, period_indices]))
        period_means = compute_group_means(period_indices, x)[:, period_indices]
        forced_period_means = compute_group_means(period_indices, forced_x)[:, period_indices]
        return period_means + project_onto_basis(x - period_means, forced_x - forced_period_means)

    def _make_residual_permuter(self, x: Floats) -> Permuter:
        """Permute the group means, and give each group's deviations from its mean a random sign."""
        group_means = compute_group_means(self.unit_indices, x)
        deviations = x - group_means[:, self.unit_indices]

        def permute_groups(generator: np.random.Generator) -> Floats:
            source_groups = generator.permutation(self.unit_count)[self.unit_indices]
            signs = _draw_signs(generator, self.unit_count)[self.unit_indices]
            return np.asarray(group_means[:, source_groups] + deviations * signs)

        return permute_groups


@dataclass(frozen=True)
class TimeOrderedRows(IndependentRows):
    """Rows are autocorrelated in time. `unit_indices` are time ranks, which rows may share."""

    kind: ClassVar[str] = "time"

    @cached_property
    def _time_order(self) -> Ints:
        return np.argsort(self.unit_indices, kind="stable")

    def draw_subsample(self, generator: np.random.Generator, proportion: float) -> Ints:
        """Return the row indices of a random time window that holds `proportion` of the rows."""
        row_count = len(self.unit_indices)
        window_length = min(round(proportion * row_count), row_count - 1)
        start = generator.integers(row_count - window_length + 1)
        return self._time_order[start : start + window_length]

    def compute_fold_order(self) -> Ints:
        """Return the row indices in time order."""
        return self._time_order

    def count_cv_repeats(self, target_fit_count: int) -> int:
        """Return 1, since the folds are deterministic."""
        return 1

    @property
    def fold_count(self) -> int:
        return min(_MAX_FOLDS, self.unit_count // 2)

    def draw_fold(self, generator: np.random.Generator, fold_index: int) -> Fold:
        """Return the training and the holdout row indices of a split in time. It is not random.

        The holdout is the last (`fold_index` + 1) / `fold_count` of the second half of the times.
        """
        held_out_time_count = (self.unit_count // 2) * (fold_index + 1) // self.fold_count
        held_out_mask = self.unit_indices >= self.unit_count - held_out_time_count
        return np.flatnonzero(~held_out_mask), np.flatnonzero(held_out_mask)

    def _compute_fixed_component(self, x: Floats, forced_x: Floats) -> Floats:
        """Return the projection of `x` onto `forced_x` and a linear trend.

        Any two trending series are correlated, so a shared trend is no evidence of association.
        """
        return project_onto_basis(x, np.vstack([forced_x, self.unit_indices]))

    def _make_residual_permuter(self, x: Floats) -> Permuter:
        """Give each coefficient of the series' discrete cosine transform a random sign.

        That preserves every autocorrelation. The coefficients of a random walk are independent.
        """
        dct_coefficients = dct(x[:, self._time_order])
        inverse_order = np.argsort(self._time_order)

        def randomise_signs(generator: np.random.Generator) -> Floats:
            signs = _draw_signs(generator, len(inverse_order))
            return np.asarray(idct(dct_coefficients * signs, overwrite_x=True)[:, inverse_order])

        return randomise_signs


type RowStructure = IndependentRows


def compute_group_means(group_indices: Ints, x: Floats) -> Floats:
    """Return the means, (columns, groups), of `x`, (columns, rows), given each row's group."""
    group_sizes = np.bincount(group_indices)
    means = [np.bincount(group_indices, column) / group_sizes for column in x]
    return np.reshape(means, (len(x), len(group_sizes)))


def project_onto_basis(x: Floats, basis: Floats) -> Floats:
    """Return the least-squares fitted values of each `x[i]` on a constant and all `basis[j]`."""
    means = x.mean(axis=1, keepdims=True)
    basis = basis - basis.mean(axis=1, keepdims=True)
    basis = basis / np.maximum(np.linalg.norm(basis, axis=1, keepdims=True), 1e-300)
    return np.asarray(means + (x - means) @ np.linalg.pinv(basis, rcond=1e-8) @ basis)


def _draw_signs(generator: np.random.Generator, sign_count: int) -> Floats:
    return generator.choice(np.array([-1.0, 1.0]), sign_count)
