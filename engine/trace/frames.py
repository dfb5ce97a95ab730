"""Define a trace: one frame for each event of a selection, with the model after that event."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.fitting.codes import StopReason
from stepaway.engine.fitting.likelihood import compute_deviance_gain
from stepaway.engine.inference.intervals import ALPHA, Intervals, get_p_value
from stepaway.engine.methods import Method
from stepaway.engine.numerics.distributions import KNOWN_SCALE, compute_log_p_value
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.search.criteria import (
    CRITERIA,
    ModelDimensions,
    compute_criterion_penalty,
    compute_model_penalty,
)
from stepaway.engine.trace.dataset import Dataset

type Action = Literal[
    "candidates",  # the state before screening
    "screen",  # the state after screening
    "start",
    "enter",
    "remove",
    "no entry",
    "no removal",
    "point",  # a point on a path that is not reached by a single move
    "chosen",  # the point that tuning selected
    "fit",  # a model reached without steps, or refitted on other rows
    "verdict",  # the final model
]
STEP_ACTIONS = ("enter", "remove", "point")


@dataclass(frozen=True)
class TermTest:
    """Holds one term's F test, or its chi-squared test if `residual_df` is KNOWN_SCALE."""

    __test__ = False  # stops pytest from collecting it

    statistic: float
    df: int
    residual_df: int

    @cached_property
    def log_p(self) -> float:
        """The natural logarithm of the p-value, which does not underflow."""
        return compute_log_p_value(self.statistic, self.df, self.residual_df)

    @property
    def p_value(self) -> float:
        return math.exp(self.log_p)


@dataclass(frozen=True)
class ValidationTests:
    """Holds the candidates' entry tests on the validation rows."""

    statistics: Floats  # (terms,) negative where there is no test
    residual_df: int
    confirmed_mask: NDArray[np.bool_]  # (terms,) significant there, with the same sign


@dataclass(frozen=True)
class ModelState:
    """Holds a fitted model, with a test of each term.

    A term in the model has its removal test, and a candidate has its entry test. A negative
    statistic means that the term has no test.
    """

    dimensions: ModelDimensions
    term_indices: tuple[int, ...]  # the terms in the model, in order of entry
    allowed_mask: NDArray[np.bool_]  # (terms,) the terms that the method may use
    statistics: Floats  # (terms,)
    dfs: Ints  # (terms,)
    residual_df: int
    column_indices: Ints  # the columns in the model
    intervals: Intervals  # in the order of `column_indices`
    intercept: float
    diverged_mask: NDArray[np.bool_]  # the intercept, then each slope: its MLE is infinite
    deviance: float
    fit_measures: Mapping[str, float]  # outcome fields such as rmse_in; NaN where undefined
    screen_df: int | None = None  # residual df of every test, if all were made in the full model
    # (terms,) a score or Wald test is reported instead of the likelihood-ratio test.
    approximate_mask: NDArray[np.bool_] | None = None
    has_posterior: bool = False  # the standard errors are posterior SDs, which give no tests
    # (terms,) |correlation with the lasso's residual| / penalty. A candidate enters at 1.
    residual_correlations: Floats | None = None
    validation_tests: ValidationTests | None = None
    # After sample splitting, the estimates on the half of the rows that made the selection.
    first_half_estimates: Floats | None = None

    @property
    def row_count(self) -> int:
        return self.dimensions.row_count

    def get_term_test(self, term_index: int) -> TermTest | None:
        """Return a term's removal or entry test, or None if it has no test."""
        if self.statistics[term_index] < 0:
            return None
        df = int(self.dfs[term_index])
        if self.screen_df:
            residual_df = self.screen_df
        elif term_index in self.term_indices:
            residual_df = self.residual_df
        else:
            residual_df = max(self.residual_df - df, KNOWN_SCALE)
        return TermTest(float(self.statistics[term_index]), df, residual_df)

    @cached_property
    def limiting_coefficients(self) -> Floats:
        """The intercept and then the slopes, with ±inf for those that diverge."""
        values = np.append(self.intercept, self.estimates)
        return np.where(self.diverged_mask, np.copysign(np.inf, values), values)

    @property
    def estimates(self) -> Floats:
        """The slopes in the columns' original units, in the order of `column_indices`."""
        return self.intervals.estimates

    @cached_property
    def standard_errors(self) -> Floats:
        """The standard error of each slope; NaN if the method gives none."""
        return np.sqrt(self.intervals.variances)

    @property
    def has_interval(self) -> NDArray[np.bool_]:
        """Whether each slope has a confidence interval."""
        return ~np.isnan(self.intervals.lower)

    @property
    def significant_terms(self) -> list[int]:
        """The indices of the model's terms with p < ALPHA, by the tests of the final table.

        Those are the coefficients' tests if every term has one column, and else joint tests.
        """
        if len(self.column_indices) == len(self.term_indices):
            p_values = [self.get_coefficient_p_value(i) for i in range(len(self.term_indices))]
        else:
            p_values = [
                test.p_value if test else None
                for test in map(self.get_term_test, self.term_indices)
            ]
        pairs = zip(self.term_indices, p_values, strict=True)
        return [index for index, p_value in pairs if p_value is not None and p_value < ALPHA]

    def get_coefficient_p_value(self, index: int) -> float | None:
        """Return the p-value of `estimates[index]`, or None if it has no test."""
        p_value = math.nan if self.has_posterior else get_p_value(self.intervals, index)
        return None if math.isnan(p_value) else p_value

    def compute_sign_probability(self, index: int) -> float:
        """Return the posterior probability that a slope has the sign of `estimates[index]`."""
        return 1 - get_p_value(self.intervals, index) / 2

    def get_validation_test(self, term_index: int) -> TermTest | None:
        """Return a candidate's entry test on the validation rows, or None if it has no test."""
        tests = self.validation_tests
        if tests is None or tests.statistics[term_index] < 0:
            return None
        df = int(self.dfs[term_index])
        residual_df = max(tests.residual_df - df, KNOWN_SCALE)
        return TermTest(float(tests.statistics[term_index]), df, residual_df)


@dataclass(frozen=True)
class Frame:
    """Holds one event of a selection, and the model after it."""

    action: Action
    state: ModelState
    term_index: int | None = None  # the term that moved, or came closest to moving
    test: TermTest | None = None  # of that term
    tested_term_count: int = 0  # how many terms were tested to find it
    is_refused: bool = False  # the term qualified, but the model with it cannot be fitted
    penalty: float | None = None  # per row, on standardised columns; or the weight of a prior
    tuning_error: float = math.nan  # cross-validated or validation error, in the family's units


@dataclass(frozen=True)
class TuningChoice:
    """Describes the point on a path that tuning selected."""

    frame_index: int  # of the frame at that point
    min_error: float  # over the path; the one-SE rule may select a point with a larger error
    relaxation_gamma: float = 1.0  # the weight of the lasso estimate in a relaxed lasso


@dataclass
class Trace:
    """Holds the frames of one selection.

    Frames are appended as they are computed. `stop_reason` is None until the last one is added.
    """

    dataset: Dataset
    method: Method
    frames: list[Frame] = field(default_factory=list)
    stop_reason: StopReason | None = None
    has_failed: bool = False  # no model could be fitted
    oracle_error: float = math.nan  # holdout error of the fitted true model, if it was computed
    reference_trace: Trace | None = None  # in manual mode, the automatic search on the same data
    tuning_choice: TuningChoice | None = None  # set when the path reaches the selected point

    def add_frame(self, frame: Frame) -> None:
        """Append `frame`, and relabel noise as a proxy where it replaces an omitted true term."""
        term_indices: Sequence[int] = () if frame.term_index is None else [frame.term_index]
        if frame.action == "verdict":
            term_indices = frame.state.term_indices
        self.dataset = self.dataset.mark_proxies(term_indices, frame.state.term_indices)
        self.frames.append(frame)

    @property
    def refused_term_index(self) -> int | None:
        """The index of the term whose entry caused separation or non-convergence, if any."""
        return next((frame.term_index for frame in self.frames[-3:] if frame.is_refused), None)

    @property
    def final_state(self) -> ModelState:
        """The model of the latest frame."""
        return self.frames[-1].state

    @property
    def move_frames(self) -> list[Frame]:
        """The frames in which a term entered or was removed."""
        return [frame for frame in self.frames if frame.action in ("enter", "remove")]

    @property
    def selected_names(self) -> list[str]:
        """The names of the final model's terms, in order of entry."""
        return [self.dataset.terms[index].name for index in self.final_state.term_indices]

    @property
    def coefficients(self) -> dict[str, float]:
        """The final model's slopes by column label, with ±inf for those that diverge."""
        pairs = zip(
            self.final_state.column_indices.tolist(),
            self.final_state.limiting_coefficients[1:].tolist(),
            strict=True,
        )
        return {self.dataset.get_column_label(index): estimate for index, estimate in pairs}

    def rename_terms(self, names: Sequence[str]) -> Trace:
        """Return a copy of this finished trace in which the terms are called `names`."""
        terms = [
            term if name == term.name else term.copy_with_name(name)
            for term, name in zip(self.dataset.terms, names, strict=True)
        ]
        return replace(self, dataset=replace(self.dataset, terms=terms))

    @property
    def standard_errors(self) -> dict[str, float]:
        """The final model's standard errors by column label."""
        return dict(zip(self.coefficients, self.final_state.standard_errors.tolist(), strict=True))

    @property
    def p_values(self) -> dict[str, float | None]:
        """The final model's p-values by column label; None where there is no test."""
        state = self.final_state
        p_values = map(state.get_coefficient_p_value, range(len(state.column_indices)))
        return dict(zip(self.coefficients, p_values, strict=True))

    def compute_criterion(self, state: ModelState, name: str = "") -> float:
        """Return the value of the criterion `name`, by default the method's, for `state`.

        An information criterion uses the full likelihood, and counts the intercept and any
        variance as parameters. "adjusted-r2" gives adjusted R² itself.
        """
        name = name or self.method.criterion
        if name == "adjusted-r2":
            return state.fit_measures["adjusted_r_squared"]
        parameter_count = state.dimensions.column_count + self.dataset.family.extra_parameter_count
        dimensions = state.dimensions._replace(column_count=parameter_count)
        return state.deviance + compute_model_penalty(CRITERIA[name], dimensions)

    def compute_gain_and_penalty(
        self, state: ModelState, term_index: int, test: TermTest
    ) -> tuple[float, float]:
        """Return the decrease in deviance due to a term, and the criterion's penalty for it."""
        gain = compute_deviance_gain(
            self.dataset.family.likelihood,
            test.statistic,
            test.df,
            test.residual_df,
            state.row_count,
        )
        penalty = compute_criterion_penalty(
            CRITERIA[self.method.criterion],
            state.dimensions,
            test.df,
            term_index in state.term_indices,
        )
        return gain, penalty

    def compute_criterion_change(self, state: ModelState, term_index: int, test: TermTest) -> float:
        """Return the method's criterion with a term, minus the criterion without it."""
        gain, penalty = self.compute_gain_and_penalty(state, term_index, test)
        if self.method.criterion != "adjusted-r2":
            return penalty - gain
        unexplained_proportion = 1 - self.compute_criterion(state)
        # The log of (1 − adjusted R² without the term) / (1 − adjusted R² with it).
        log_ratio = min((gain - penalty) / state.row_count, 100)
        if term_index in state.term_indices:
            return unexplained_proportion * math.expm1(log_ratio)
        return unexplained_proportion * -math.expm1(-log_ratio)

    def count_steps_through(self, frame_index: int) -> int:
        """Return the number of frames in STEP_ACTIONS up to and including `frame_index`."""
        return sum(frame.action in STEP_ACTIONS for frame in self.frames[: frame_index + 1])

    def truncate_at_frame(self, frame_index: int) -> Trace:
        """Return an unfinished copy of the trace that ends with the frame at `frame_index`."""
        choice = self.tuning_choice
        if choice and choice.frame_index > frame_index:
            choice = None
        return replace(
            self, frames=self.frames[: frame_index + 1], stop_reason=None, tuning_choice=choice
        )

    def count_total_tests(self, tested_count: int) -> int:
        """Return `tested_count` plus the number of candidates that screening rejected."""
        return tested_count + self._screened_out_count

    @property
    def _screened_out_count(self) -> int:
        if not self.method.screen or len(self.frames) < 2:
            return 0
        return int(
            self.frames[0].state.allowed_mask.sum() - self.frames[1].state.allowed_mask.sum()
        )

    def compute_noncoverage_mask(self, state: ModelState) -> NDArray[np.bool_]:
        """Return, for each column in the model, whether its interval misses the true value."""
        true_values = self.dataset.true_coefficients[state.column_indices]
        return (true_values < state.intervals.lower) | (true_values > state.intervals.upper)

    def compute_fit_measures(self, state: ModelState) -> tuple[float, float]:
        """Return R², or the family's counterpart, on the training rows and on any holdout."""
        dataset = self.dataset
        null_model_error = dataset.null_model_error if dataset.replicate_data else np.nan
        return dataset.family.compute_fit_measures(state.fit_measures, null_model_error)

    def is_worse_than_null_model(self, state: ModelState) -> bool:
        """Return whether the holdout error exceeds the null model's by more than rounding."""
        holdout_error = state.fit_measures[f"{self.dataset.error_metric}_out"]
        return holdout_error > self.dataset.null_model_error * (1 + 1e-9)

    def find_aliased_candidates(self, state: ModelState) -> list[int]:
        """Return the indices of the candidates that are constant or collinear with the model.

        Candidates that lack a test only for want of degrees of freedom are not included.
        """
        available_df = state.row_count - 2 - len(state.column_indices)
        if available_df <= 0 or self.has_failed or math.isnan(state.deviance):
            return []
        untested_indices = np.flatnonzero(state.allowed_mask & (state.statistics < 0)).tolist()
        return [
            index
            for index in untested_indices
            if index not in state.term_indices and state.dfs[index] <= available_df
        ]
