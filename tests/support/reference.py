"""Reference stepwise selection, in which statsmodels refits every candidate model at every step."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import statsmodels.api as sm
from scipy import stats


@dataclass
class ReferenceStep:
    action: str
    term: int
    statistic: float
    p_value: float


class ReferenceStepwise:
    """Runs `method` on `dataset`. `fit(terms)` returns the cached fit for a tuple of terms."""

    def __init__(self, dataset, method):
        self.dataset = dataset
        self.method = method
        self.term_blocks = np.split(dataset.x.T, dataset.first_column_indices[1:], axis=1)
        self.row_count = len(dataset.y)
        self.fit = cache(self._fit_model)
        self.steps = []

    def build_design_matrix(self, terms):
        """Return the intercept and the columns of `terms`, without aliased columns."""
        blocks = [self.term_blocks[term] for term in terms]
        design = np.column_stack([np.ones(self.row_count), *blocks])
        if all(block.shape[1] == 1 for block in blocks):
            return design
        basis_columns = []
        for column in range(design.shape[1]):
            if np.linalg.matrix_rank(design[:, [*basis_columns, column]]) > len(basis_columns):
                basis_columns.append(column)
        return design[:, basis_columns]

    def _fit_model(self, terms):
        design = self.build_design_matrix(terms)
        if self.dataset.family.name != "logistic":
            return sm.OLS(self.dataset.y, design).fit(method="qr")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return sm.Logit(self.dataset.y, design).fit(disp=0, tol=1e-12)

    def compute_term_test(self, reduced_terms, term, is_entry):
        """Return the statistic, log p-value and AIC or BIC decrease for adding `term`."""
        reduced_fit = self.fit(tuple(reduced_terms))
        full_fit = self.fit((*reduced_terms, term))
        df = len(full_fit.params) - len(reduced_fit.params)
        if df == 0:
            return 0.0, 0.0, -np.inf
        deviance_decrease = 2 * (full_fit.llf - reduced_fit.llf)
        penalty = 2 if self.method.criterion == "aic" else np.log(self.row_count)
        criterion_decrease = deviance_decrease - df * penalty
        if self.dataset.family.name != "logistic":
            statistic = (reduced_fit.ssr - full_fit.ssr) / df / (full_fit.ssr / full_fit.df_resid)
            return statistic, stats.f.logsf(statistic, df, full_fit.df_resid), criterion_decrease
        if self.method.criterion != "p-value" or self.method.test == "likelihood-ratio":
            statistic = deviance_decrease
        elif is_entry:
            null_coefficients = np.r_[reduced_fit.params, np.zeros(df)]
            score = full_fit.model.score(null_coefficients)
            statistic = score @ np.linalg.solve(-full_fit.model.hessian(null_coefficients), score)
        else:
            restriction_matrix = np.eye(len(full_fit.params))[-df:]
            statistic = float(full_fit.wald_test(restriction_matrix, scalar=True).statistic)
        return statistic, stats.chi2.logsf(statistic, df), criterion_decrease

    def generate_moves(self, model, candidates, is_entry):
        """Yield (priority, qualifies, step) for each entry if `is_entry`, else for each removal."""
        uses_p_value = self.method.criterion == "p-value"
        terms = [term for term in candidates if term not in model] if is_entry else sorted(model)
        if is_entry and len(self.fit(tuple(model)).params) > self.row_count - 2:
            return
        for term in terms:
            reduced_terms = [model_term for model_term in model if model_term != term]
            statistic, log_p, criterion_decrease = self.compute_term_test(
                reduced_terms, term, is_entry
            )
            step = ReferenceStep("enter" if is_entry else "remove", term, statistic, np.exp(log_p))
            if is_entry and not criterion_decrease > -np.inf:
                continue
            if is_entry and uses_p_value:
                yield -log_p, step.p_value < self.method.enter, step
            elif is_entry:
                yield criterion_decrease, criterion_decrease > 0, step
            elif uses_p_value:
                yield log_p, step.p_value > self.method.remove, step
            else:
                yield -criterion_decrease, criterion_decrease < 0, step

    def run(self):
        """Append the path to `steps`. Return the final terms, and an early stop reason or None."""
        method = self.method
        candidates = list(range(len(self.term_blocks)))
        if method.screen:
            candidates = [
                term
                for term in candidates
                if np.exp(self.compute_term_test([], term, True)[1]) < method.screen
            ]
        starts_full = method.procedure == "backward" or method.start == "full"
        model = list(candidates) if starts_full else []
        # The phases alternate. Each lists the values of `is_entry` whose moves compete in it.
        if method.procedure != "bidirectional":
            phases = [[not starts_full]]
        elif method.criterion == "p-value":
            phases = [[not starts_full], [starts_full]]
        else:
            phases = [[False, True]]

        visited_models = [set() for _ in phases]
        has_recurred = [False] * len(phases)
        idle_phase_count = 0
        for iteration in range(10_000):
            phase_index = iteration % len(phases)
            if self.is_perfect_fit(model):
                return model, "perfect fit"
            moves = [
                move
                for is_entry in phases[phase_index]
                for move in self.generate_moves(model, candidates, is_entry)
            ]
            _, qualifies, step = max(moves, key=lambda move: move[0], default=(0, False, None))
            idle_phase_count = 0 if qualifies else idle_phase_count + 1
            if qualifies:
                self.steps.append(step)
                remaining_terms = [term for term in model if term != step.term]
                model = [*model, step.term] if step.action == "enter" else remaining_terms
            if idle_phase_count == len(phases):
                return model, None
            has_recurred[phase_index] = frozenset(model) in visited_models[phase_index]
            visited_models[phase_index].add(frozenset(model))
            if len(phases) == 2 and all(has_recurred):
                return model, "cycle"
        raise AssertionError("The reference search did not terminate within 10,000 iterations.")

    def is_perfect_fit(self, model):
        if self.dataset.family.name == "logistic":
            return False
        fit = self.fit(tuple(model))
        return fit.ssr <= np.finfo(float).eps * fit.centered_tss
