"""Copy a selector's current model into a `ModelState`, between two checks of a search."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.evaluate import outcome
from stepaway.engine.evaluate.evaluation import (
    allocate_evaluation,
    evaluate_holdout,
    evaluate_training_fit,
)
from stepaway.engine.evaluate.python_methods import evaluate_python_method
from stepaway.engine.evaluate.variable_accumulator import allocate_variable_accumulator
from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import (
    Fit,
    compute_deviance,
    get_divergence_variance,
    get_residual_df,
)
from stepaway.engine.inference.intervals import (
    Intervals,
    allocate_intervals,
    copy_intervals,
    fill_naive_intervals,
    fill_wald_intervals,
)
from stepaway.engine.methods.procedure import Predictor
from stepaway.engine.methods.selector import Selector
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.search.confirmation import confirm_candidates
from stepaway.engine.search.criteria import ModelDimensions
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.ranking import score_entries, score_removals
from stepaway.engine.search.state import get_model_dimensions
from stepaway.engine.trace.dataset import HOLDOUT_LOCK, Dataset
from stepaway.engine.trace.frames import ModelState, ValidationTests

# With more terms than this, a trial fit for each one would make every step slow.
_MAX_REFITTED_TERMS = 20


class StateExtractor:
    """Builds `ModelState` snapshots of one selector, and tracks the order in which terms enter."""

    def __init__(
        self,
        dataset: Dataset,
        selector: Selector,
        parameters: MethodParameters,
        uses_likelihood_ratio: bool,
    ) -> None:
        """Without `uses_likelihood_ratio`, states get score and Wald tests, which need no refit."""
        self.dataset = dataset
        self.selector = selector
        self.parameters = parameters
        self.uses_likelihood_ratio = uses_likelihood_ratio
        self.refits_all_terms = False  # if True, _MAX_REFITTED_TERMS does not apply
        self._evaluation_workspace = allocate_evaluation(
            len(dataset.y), dataset.family, dataset.data_settings
        )
        self._intervals = allocate_intervals(len(dataset.x))
        self.entry_order: list[int] = []  # indices of the model's terms

    def extract_tested_state(self, has_own_intervals: bool = False) -> ModelState:
        """Return the unpenalised fit with a test of every term, overwriting the search's tests.

        The intervals are naive, or with `has_own_intervals` those that the method has stored.
        """
        fit = self.selector.fit
        search = self.selector.search
        if search.status.has_failed[0]:
            return self._build_state(fit, self._intervals, has_tests=False)
        first_columns = self.dataset.first_column_indices
        refits_every_term = self.uses_likelihood_ratio and (
            self.refits_all_terms
            or len(first_columns) <= _MAX_REFITTED_TERMS
            or not self.dataset.family.needs_trial_fits
        )
        score_entries(fit, search, refits_every_term, True)
        validation_tests = None
        if self.parameters.confirmation_alpha:
            validation_tests = self._compute_validation_tests()
        score_removals(fit, search, refits_every_term, fit.model.included_mask, -1.0)
        in_model = fit.model.included_mask[first_columns] > 0
        entry_tests = search.entry_tests
        removal_tests = search.removal_tests
        statistics = np.where(
            in_model, removal_tests.statistic[first_columns], entry_tests.statistic[first_columns]
        )
        approximate_mask = None
        if self.uses_likelihood_ratio and not refits_every_term:
            approximate_mask = self._refit_eligible_terms(statistics, in_model)
        fill_naive_intervals(self._intervals, fit)
        intervals = self.selector.intervals if has_own_intervals else self._intervals
        state = self._build_state(fit, intervals, has_tests=True)
        diverged_mask = self._compute_diverged_mask(
            state.column_indices, state.estimates, state.intercept
        )
        return replace(
            state,
            statistics=statistics,
            approximate_mask=approximate_mask,
            dfs=np.where(in_model, removal_tests.df[first_columns], entry_tests.df[first_columns]),
            diverged_mask=diverged_mask,
            deviance=compute_deviance(fit),
            validation_tests=validation_tests,
        )

    def _refit_eligible_terms(
        self, statistics: Floats, in_model: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Write likelihood-ratio tests into `statistics` for the terms that could move next.

        Return the mask of the terms that keep a score or Wald test. All arrays are (terms,).
        """
        fit = self.selector.fit
        search = self.selector.search
        first_columns = self.dataset.first_column_indices
        exact_statistics = np.zeros(len(first_columns))
        if self.parameters.adds_terms:
            score_entries(fit, search, True, False)
            exact_statistics = np.where(in_model, 0.0, search.entry_tests.statistic[first_columns])
        if self.parameters.removes_terms:
            score_removals(fit, search, True, fit.model.included_mask, np.inf)
            exact_statistics = np.where(
                in_model, search.removal_tests.statistic[first_columns], exact_statistics
            )
        exact_mask = (exact_statistics > 0) & np.isfinite(exact_statistics)
        statistics[exact_mask] = exact_statistics[exact_mask]
        return np.asarray(~exact_mask & (statistics >= 0))

    def extract_untested_state(self, fit: Fit) -> ModelState:
        """Return the model in `fit` without tests, as for penalised or posterior coefficients."""
        df = int(self.selector.search.status.posterior_df[0])
        fill_wald_intervals(self._intervals, fit, 1.0, df, np.inf)
        return self._build_state(fit, self._intervals, has_tests=False)

    def extract_final_state(self) -> ModelState:
        """Return the selector's model, with tests if the method has any."""
        status = self.selector.search.status
        if self.parameters.has_tests or status.has_failed[0]:
            return self.extract_tested_state()
        state = self.extract_untested_state(self.selector.fit)
        if self.parameters.has_posterior:
            return replace(state, has_posterior=True, residual_df=int(status.posterior_df[0]))
        return state

    def extract_predictor_state(self, predictor: Predictor, start_state: ModelState) -> ModelState:
        """Return `start_state` with no terms, and with the fit measures of `predictor`.

        This represents a model that predicts but has no coefficients. The data must be generated.
        """
        replicate_data = self.dataset.replicate_data
        assert replicate_data is not None
        outcome_values = np.empty(len(outcome.OUTCOME_FIELDS) + 2)
        accumulator = allocate_variable_accumulator(len(self.dataset.x), np.zeros(0, np.int64), 1)
        with HOLDOUT_LOCK:
            evaluate_python_method(
                self._evaluation_workspace,
                accumulator,
                replicate_data,
                self.selector,
                self.parameters,
                predictor,
                outcome_values,
            )
        return replace(
            start_state,
            term_indices=(),
            statistics=np.full(len(start_state.statistics), codes.UNTESTABLE),
            column_indices=start_state.column_indices[:0],
            intervals=allocate_intervals(0),
            intercept=np.nan,
            diverged_mask=np.zeros(1, bool),
            deviance=np.nan,
            fit_measures=_extract_fit_measures(outcome_values),
        )

    def _build_state(self, fit: Fit, intervals: Intervals, has_tests: bool) -> ModelState:
        """Return the coefficients and fit measures of `fit`, and update `entry_order`.

        The state has no term tests and no deviance. A failed search gives a state with no terms.
        """
        dataset = self.dataset
        search = self.selector.search
        model = fit.model
        first_columns = dataset.first_column_indices
        term_count = len(first_columns)
        has_failed = bool(search.status.has_failed[0])
        outcome_values = np.full(len(outcome.OUTCOME_FIELDS), np.nan)
        if not has_failed:
            evaluate_training_fit(self._evaluation_workspace, fit, outcome_values, has_tests)
            if dataset.replicate_data:
                with HOLDOUT_LOCK:
                    evaluate_holdout(
                        self._evaluation_workspace, dataset.replicate_data, fit, outcome_values
                    )

        in_model = (model.included_mask[first_columns] > 0) & (not has_failed)
        model_terms = np.flatnonzero(in_model).tolist()
        self.entry_order = [
            index for index in dict.fromkeys(self.entry_order + model_terms) if in_model[index]
        ]
        entry_ranks = np.zeros(term_count, np.int64)
        entry_ranks[self.entry_order] = np.arange(len(self.entry_order))
        column_indices = model.column_indices[: model.column_count[0] if model_terms else 0]
        column_ranks = entry_ranks[dataset.term_by_column[column_indices]]
        column_indices = column_indices[np.lexsort((column_indices, column_ranks))]
        intervals = copy_intervals(intervals, model.slot_by_column[column_indices])
        intercept = model.intercept[0] - intervals.estimates @ fit.sample.means[column_indices]
        return ModelState(
            dimensions=ModelDimensions(
                *map(int, get_model_dimensions(fit, search, self.parameters))
            ),
            term_indices=tuple(self.entry_order),
            allowed_mask=search.allowed_mask[first_columns] > 0,
            statistics=np.full(term_count, codes.UNTESTABLE),
            dfs=np.ones(term_count, np.int64),
            residual_df=get_residual_df(fit, 0),
            column_indices=column_indices,
            intervals=intervals,
            diverged_mask=np.zeros(len(column_indices) + 1, bool),
            intercept=np.nan if has_failed else float(intercept),
            deviance=np.nan,
            fit_measures=_extract_fit_measures(outcome_values),
        )

    def _compute_validation_tests(self) -> ValidationTests:
        """Return the entry test of every candidate on the validation rows."""
        fit = self.selector.fit
        search = self.selector.search
        first_columns = self.dataset.first_column_indices
        tester = search.validation_tester
        candidate_mask = search.allowed_mask - fit.model.included_mask
        confirm_candidates(
            tester,
            fit,
            candidate_mask,
            self.parameters.method_index,
            self.parameters.confirmation_alpha,
        )
        return ValidationTests(
            tester.tests.statistic[first_columns],
            get_residual_df(tester.fit, 0),
            tester.confirmed_mask[first_columns] > 0,
        )

    def _compute_diverged_mask(
        self, column_indices: Ints, estimates: Floats, intercept: float
    ) -> NDArray[np.bool_]:
        """Return whether the intercept, and then each slope, has no finite estimate."""
        fit = self.selector.fit
        variances = fit.model.variances[fit.model.slot_by_column[column_indices]]
        slope_mask = variances > get_divergence_variance(fit)
        if not slope_mask.any():
            return np.append(False, slope_mask)
        # If the diverging slopes add a large amount to the linear predictor of a row that is not
        # separated, the intercept must diverge to cancel it.
        x = self.dataset.x[column_indices]
        unseparated_row = x[:, np.abs(intercept + estimates @ x).argmin()]
        return np.append(abs(estimates[slope_mask] @ unseparated_row[slope_mask]) > 5, slope_mask)


def _extract_fit_measures(outcome_values: Floats) -> dict[str, float]:
    """Return the overall test and the family's outcomes by name, from a row of OUTCOME_FIELDS."""
    names = ("overall_significant", *outcome.FAMILY_FIELDS)
    return {name: float(outcome_values[outcome.OUTCOME_FIELDS.index(name)]) for name in names}
