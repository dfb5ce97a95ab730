"""The scores in the candidate panel. A term's strength is its score scaled to a threshold of 1."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from stepaway.engine.numerics.distributions import compute_sidak_alpha, get_critical_value
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.search.criteria import CRITERION_NAMES
from stepaway.engine.trace.frames import ModelState, TermTest
from stepaway.engine.tuning import paths
from stepaway.reports.numbers import MISSING_TEXT, format_fixed, format_number, format_p_value
from stepaway.tui.stepper.view_state import StepViewState

_HYPOTHETICAL_TERM = -1  # the index of a term that is in no model
_EXCLUDED_TITLE = "Left out"


class TermScorer(ABC):
    """Ranks and scores the terms at one frame. `is_wide` allows an extra column of numbers."""

    threshold_label = ""  # "" if there is no threshold; strengths then lie in [0, 1]
    pass_label = ""  # what happens to a term whose strength exceeds 1
    captions: tuple[str, ...] = ()  # explain the scores: alternative wordings, longest first
    null_max_strength: float | None = None  # the median of the maximum if all candidates are noise

    def __init__(self, view_state: StepViewState, is_wide: bool) -> None:
        self.view_state = view_state
        self._is_wide = is_wide
        self._method = view_state.trace.method

    @cached_property
    def is_screening(self) -> bool:
        return self.view_state.frame.action in ("candidates", "screen")

    @cached_property
    def is_removing(self) -> bool:
        """Whether the model's terms are ranked for removal, instead of candidates for entry."""
        method = self._method
        action = self.view_state.frame.action
        if self.is_screening or self.view_state.is_manual or action in ("chosen", "fit", "verdict"):
            return False
        if method.kind.get_path_kind(method) == paths.ELIMINATION or (
            method.removes_terms and not method.adds_terms
        ):
            return True
        return method.removes_terms and (
            action in ("remove", "no removal") or (action == "start" and method.starts_from_full)
        )

    @cached_property
    def state(self) -> ModelState:
        """The model to score. For a removal it is the preceding one, which still has the term."""
        if self.is_removing and self.view_state.frame.action == "remove":
            return self.view_state.previous_state
        return self.view_state.state

    @property
    def title(self) -> str:
        """The heading of the ranked list of terms at this step, such as "Weakest first"."""
        method = self._method
        if self.is_screening:
            return "Each in the full model" if method.screen_in == "full" else "Each tested alone"
        if self.is_removing:
            return "Weakest first"
        can_add = method.adds_terms or self.view_state.state.residual_correlations is not None
        return "Candidates" if can_add and not self.view_state.is_at_end else _EXCLUDED_TITLE

    def format_titles(self, ranked_count: int) -> list[str]:
        """Return `title` with a count of terms, in alternative wordings, longest first.

        If the method is offered only some of the candidates, the count says how many.
        """
        method = self._method
        title = self.title
        plain_title = f"{title} · {ranked_count:,}"
        if self.is_removing or not (method.limits_nuisance or method.kind.uses_true_model):
            return [plain_title]
        offered_mask = self.view_state.trace.frames[0].state.allowed_mask
        offered_count = int(offered_mask.sum())
        if offered_count == len(offered_mask):
            return [plain_title]
        if title != _EXCLUDED_TITLE:
            short_title = f"{title} · {offered_count:,} of {len(offered_mask):,}"
            return [f"{short_title} offered", short_title]
        if method.limits_nuisance:  # the list omits the terms that were not offered
            return [f"{plain_title} of {offered_count:,} offered", plain_title]
        return [plain_title]

    def rank_eligible_terms(self) -> list[int]:
        """Return the removable terms, weakest first, or else the candidates, strongest first."""
        trace = self.view_state.trace
        ranking = self.rank_all_terms()
        model_terms = set(self.state.term_indices)
        if self.is_removing:
            return [
                term
                for term in reversed(ranking)
                if term in model_terms and not trace.dataset.terms[term].is_forced
            ]
        candidates = [term for term in ranking if term not in model_terms]
        if self._method.limits_nuisance:
            offered_mask = trace.frames[0].state.allowed_mask
            return [term for term in candidates if offered_mask[term]]
        return candidates

    @abstractmethod
    def rank_all_terms(self) -> list[int]:
        """Return the indices of all terms, strongest first."""

    @abstractmethod
    def format_heading(self) -> str:
        """Return the heading for the text that `score_term` returns."""

    @abstractmethod
    def score_term(self, term: int) -> tuple[float, str] | None:
        """Return the strength of `term` and its formatted score, or None if it has no score."""


class ValueScorer(TermScorer):
    """Ranks terms by one number for each."""

    @property
    @abstractmethod
    def values(self) -> Floats:
        """The scores, of shape (terms,). A negative value means that the term has none."""

    def rank_all_terms(self) -> list[int]:
        return list(np.argsort(-self.values, kind="stable").tolist())


class CorrelationScorer(ValueScorer):
    """Scores the lasso's terms by residual correlation over the penalty. A term enters at 1."""

    threshold_label = "penalty"
    pass_label = "in"
    captions = (
        "correlation with the residual, as % of the penalty",
        "correlation with the residual",
        "residual correlation",
    )

    @property
    def values(self) -> Floats:
        assert self.state.residual_correlations is not None
        return self.state.residual_correlations

    def format_heading(self) -> str:
        return f"{'corr.':>6}"

    def score_term(self, term: int) -> tuple[float, str] | None:
        strength = min(float(self.values[term]), 1.0)
        return (strength, f"{strength:>6.0%}") if strength >= 0 else None


class CoefficientScorer(ValueScorer):
    """Scores each model term by the least absolute standardised coefficient of its columns."""

    captions = ("size of the standardised coefficient", "standardised coefficient")

    @cached_property
    def values(self) -> Floats:
        state = self.state
        dataset = self.view_state.trace.dataset
        magnitudes = np.full(len(dataset.terms), np.inf)
        standardised = abs(state.estimates) * dataset.x[state.column_indices].std(axis=1)
        np.minimum.at(magnitudes, dataset.term_by_column[state.column_indices], standardised)
        return np.where(np.isfinite(magnitudes), magnitudes, -1.0)

    def format_heading(self) -> str:
        return f"{'size':>8}"

    def score_term(self, term: int) -> tuple[float, str] | None:
        magnitude = float(self.values[term])
        if magnitude < 0:
            return None
        return magnitude / (self.values.max() or 1), f"{format_number(magnitude, 2):>8}"


class SignificanceScorer(TermScorer):
    """Scores terms by their tests: as p-values, or as changes in the method's criterion."""

    def __init__(self, view_state: StepViewState, is_wide: bool) -> None:
        super().__init__(view_state, is_wide)
        method = self._method
        state = self.state
        self._uses_p_value = self.is_screening or method.criterion not in CRITERION_NAMES
        tests_removal = self.is_removing or (method.removes_terms and not method.adds_terms)
        tests_entry = method.adds_terms and not (
            tests_removal or self.is_screening or state.first_half_estimates is not None
        )
        has_decision_rule = method.uses_p_values or not self._uses_p_value
        candidate_count = int((np.delete(state.statistics, state.term_indices) >= 0).sum())

        self._alpha = method.remove if tests_removal else method.enter
        if self.is_screening:
            self._alpha = method.screen or 0
            self.pass_label = "passes"
        elif tests_entry and method.uses_sidak:
            self._alpha = compute_sidak_alpha(method.enter, candidate_count)
            self.pass_label = "enters"
        elif has_decision_rule and not view_state.is_manual:
            if self.is_removing:
                self.pass_label = "stays"
            elif tests_entry:
                self.pass_label = "enters"
        digit_count = 2 if method.uses_sidak else 6
        self.threshold_label = f"{self._alpha:.{digit_count}g}" if self._uses_p_value else "0"

        if self._shows_validation:
            self.captions = ("2nd p is on the validation rows", "2nd p: validation rows")
        if (
            tests_entry
            and candidate_count > 1
            and view_state.trace.dataset.has_independent_rows
            and not method.confirms_entries
        ):
            self.null_max_strength = self._compute_null_max_strength(candidate_count)

    def _compute_null_max_strength(self, candidate_count: int) -> float:
        """Return the strength at the median of the least p-value of independent null tests."""
        test_count = self.view_state.trace.count_total_tests(candidate_count)
        p_value = compute_sidak_alpha(0.5, test_count)
        residual_df = max(self.state.residual_df - 1, 0)
        test = TermTest(get_critical_value(p_value, 1, residual_df), 1, residual_df)
        return self._compute_strength(_HYPOTHETICAL_TERM, test)

    def rank_all_terms(self) -> list[int]:
        state = self.state
        trace = self.view_state.trace

        def get_strength_key(term: int) -> float:
            test = state.get_term_test(term)
            return -self._compute_strength(term, test) if test else 1

        # Untested terms, such as those screened out, come last, in their order at frame 0.
        initial_statistics = trace.frames[0].state.statistics
        ranking: list[int] = np.lexsort((-initial_statistics, -state.statistics)).tolist()
        if trace.dataset.term_widths.max() > 1:  # statistics with different df are not comparable
            ranking.sort(key=get_strength_key)
        if state.approximate_mask is not None:  # an approximated term is known not to move next
            ranking.sort(key=(state.approximate_mask != self.is_removing).tolist().__getitem__)
        if state.validation_tests and not self.is_removing:
            ranking.sort(key=(~state.validation_tests.confirmed_mask).tolist().__getitem__)
        return ranking

    def format_heading(self) -> str:
        heading = ""
        if self._is_wide:
            heading += f"{self.view_state.trace.dataset.family.labels.statistic:>8}"
        if self._uses_p_value:
            label = "p"
        else:
            label = CRITERION_NAMES[self._method.criterion].replace("usted", ".")
        heading += f"{label:>{self._value_width + 1}}"
        if self._shows_validation:
            heading += f"{'2nd p ':>8}"
        return heading

    @property
    def _value_width(self) -> int:
        return len(format_p_value(0, self._alpha)) if self._uses_p_value else 6

    @property
    def _shows_validation(self) -> bool:
        return self.state.validation_tests is not None and not (
            self.is_removing or self.is_screening
        )

    def score_term(self, term: int) -> tuple[float, str] | None:
        state = self.state
        test = state.get_term_test(term)
        if test is None:
            return None
        text = f"{format_fixed(test.statistic):>8}" if self._is_wide else ""
        if self._uses_p_value:
            text += f" {format_p_value(test.p_value, self._alpha):>{self._value_width}}"
        else:
            text += f" {self._format_criterion_change(term, test)}"
        if state.approximate_mask is not None and state.approximate_mask[term]:
            prefix, _, value_text = text.rpartition(" ")
            text = f"{prefix}≈{value_text}"
        if state.validation_tests and self._shows_validation:
            validation_test = state.get_validation_test(term)
            p_text = format_p_value(validation_test.p_value) if validation_test else MISSING_TEXT
            tick = "✓" if state.validation_tests.confirmed_mask[term] else " "
            text += f"{p_text:>7}{tick}"
        return self._compute_strength(term, test), text

    def _format_criterion_change(self, term: int, test: TermTest) -> str:
        change = self.view_state.trace.compute_criterion_change(self.state, term, test)
        if self._method.criterion == "adjusted-r2":
            return f"{change:>+6.4f}"
        return f"{change:>+6.2f}" if abs(change) < 100 else f"{change:>+6.0f}"

    def _compute_strength(self, term: int, test: TermTest) -> float:
        """Return log(p) / log(alpha), or the reduction in deviance over the criterion's penalty."""
        if self._uses_p_value:
            return test.log_p / min(math.log(self._alpha), -1e-9)
        gain, penalty = self.view_state.trace.compute_gain_and_penalty(self.state, term, test)
        return gain / max(penalty, 1e-9)


def make_term_scorer(view_state: StepViewState, is_wide: bool) -> TermScorer:
    """Return the scorer for the quantity by which the method decides at this frame."""
    if view_state.state.residual_correlations is not None:
        return CorrelationScorer(view_state, is_wide)
    method = view_state.trace.method
    scorer = CoefficientScorer(view_state, is_wide)
    if method.kind.get_path_kind(method) == paths.ELIMINATION and scorer.is_removing:
        return scorer
    return SignificanceScorer(view_state, is_wide)
