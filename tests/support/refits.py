"""Refit a replicate with statsmodels, and compare printed numbers with the results.

This module uses only stepaway's public API, so that it is independent of the internals.
"""

import json
import re
import warnings
from decimal import Decimal
from functools import cached_property

import numpy as np
import statsmodels.api as sm
from scipy import optimize, special, stats

import stepaway


class ReferenceData:
    """Training and holdout data, each a mapping from column name to values.

    `truth` maps the name of each true variable to its coefficient. In the methods, `names` lists
    a model's variables.
    """

    def __init__(self, train, holdout=None, truth=None):
        self.train = train
        self.holdout = holdout
        self.truth = truth
        self.names = [name for name in train if name != "y"]
        self.y = np.asarray(train["y"], float)
        self.logistic = set(self.y) <= {0, 1}
        self._fit_cache = {}

    def take_second_half(self):
        """Return a copy that has only the second half of the training rows."""
        second_half = {name: values[len(self.y) // 2 :] for name, values in self.train.items()}
        return ReferenceData(second_half, self.holdout, self.truth)

    def build_design_matrix(self, names, use_holdout=False):
        """Return the design matrix with an intercept, for the holdout rows if `use_holdout`."""
        columns = self.holdout if use_holdout else self.train
        return np.column_stack([np.ones(len(columns["y"])), *(columns[name] for name in names)])

    def fit(self, names):
        """Return the cached statsmodels fit of the model to the training rows."""
        if (key := tuple(names)) not in self._fit_cache:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._fit_cache[key] = (
                    sm.Logit(self.y, self.build_design_matrix(names)).fit(
                        disp=0, tol=1e-12, maxiter=200
                    )
                    if self.logistic
                    else sm.OLS(self.y, self.build_design_matrix(names)).fit()
                )
        return self._fit_cache[key]

    def compute_scores(self, names, use_holdout=False):
        """Return the response and the model's linear predictor."""
        y = self.holdout["y"] if use_holdout else self.y
        return y, self.build_design_matrix(names, use_holdout) @ self.fit(names).params

    def compute_error(self, names, use_holdout=False):
        """Return the RMSE, or the log loss if logistic, on the holdout rows if `use_holdout`."""
        y, scores = self.compute_scores(names, use_holdout)
        if self.logistic:
            return -special.log_expit(np.where(y > 0, scores, -scores)).mean()
        return np.sqrt(np.mean((y - scores) ** 2))

    def compute_null_model_error(self):
        """Return the holdout error of predicting the mean of the training response."""
        y = self.holdout["y"]
        training_mean = self.y.mean()
        if self.logistic:
            return -np.log(np.where(y > 0, training_mean, 1 - training_mean)).mean()
        return np.sqrt(np.mean((y - training_mean) ** 2))

    def compute_entry_p_value(self, model, name):
        """Return the p-value for adding `name` to `model`: a t test, or a logistic score test."""
        if not self.logistic:
            return self.fit([*model, name]).pvalues[-1]
        x = self.build_design_matrix([*model, name])
        probabilities = self.fit(model).predict()
        score = x.T @ (self.y - probabilities)
        information = (x.T * probabilities * (1 - probabilities)) @ x
        return stats.chi2.sf(score @ np.linalg.solve(information, score), 1)

    def screen_candidates(self, alpha):
        """Return the names of the candidates whose univariate p-value is below `alpha`."""
        return [name for name in self.names if self.compute_entry_p_value([], name) < alpha]

    def is_separated(self, names):
        """Return whether a hyperplane completely separates the events from the non-events."""
        signed_design = self.build_design_matrix(names) * (2 * self.y - 1)[:, None]
        objective = np.zeros(len(names) + 1)
        upper_bounds = -np.ones(len(self.y))
        result = optimize.linprog(objective, -signed_design, upper_bounds, bounds=(None, None))
        return result.status == 0

    def filter_noise(self, names):
        """Return those of `names` that are not true variables."""
        return [name for name in names if name not in self.truth]


class TracedReplicate:
    """The selection that stepaway reports for a replicate, and the data on which to verify it.

    `trace_options`, such as `cell` and `method`, are passed to `stepaway.trace`.
    """

    def __init__(self, scenario, index=0, **trace_options):
        self.selection = stepaway.trace(scenario, index, **trace_options)
        self.json_report = json.loads(self.selection.render("json"))
        self.index = index
        self.selected = self.json_report["selected"]

    @cached_property
    def rows(self):
        """The replicate's `ReferenceData`, read from the CSV file that `save_data` writes."""
        self.selection.save_data("replicate.csv", force=True)
        with open("replicate.csv", encoding="utf-8") as file:
            (_, *names), *records = (line.strip().split(",") for line in file)

        def extract_columns(split):
            rows = [values for record_split, *values in records if record_split == split]
            return dict(zip(names, np.array(rows, float).T, strict=True))

        true_coefficients = self.json_report["true_coefficients"]
        return ReferenceData(
            extract_columns("train"), extract_columns("holdout"), true_coefficients
        )

    def has_cycle(self, entry_alpha, removal_alpha, allowed_names=None):
        """Return whether a bidirectional search by p-value among `allowed_names` cycles."""
        dataset = self.rows
        model = []
        visited_models = set()
        while tuple(model) not in visited_models:
            visited_models.add(tuple(model))
            candidates = [name for name in allowed_names or dataset.names if name not in model]
            min_p_value, best_name = min(
                ((dataset.compute_entry_p_value(model, name), name) for name in candidates),
                default=(1, ""),
            )
            has_moved = min_p_value < entry_alpha
            if has_moved:
                if dataset.logistic and dataset.is_separated([*model, best_name]):
                    return False
                model = sorted([*model, best_name])
            if model and (p_values := dataset.fit(model).pvalues[1:]).max() > removal_alpha:
                has_moved = True
                del model[p_values.argmax()]
            if not has_moved:
                return False
        return True


_NUMBER_PATTERN = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?"
_PLACEHOLDER_PATTERNS = {
    "{n}": f"({_NUMBER_PATTERN})",
    "{p}": f"p ([=<] {_NUMBER_PATTERN})",
    "{%}": f"({_NUMBER_PATTERN}%)",
}


def matches_printed_value(value, printed):
    """Return whether `value` rounds to the text `printed`, or is below it if it starts with "<"."""
    if printed.startswith("< "):
        return value < float(printed[2:])
    printed_number = Decimal(printed.strip("= %").replace(",", ""))
    scaled_value = 100 * value if printed.endswith("%") else value
    tolerance = 0.5 * 10.0 ** printed_number.as_tuple().exponent * (1 + 1e-9)
    return abs(scaled_value - float(printed_number)) <= tolerance


def assert_matches_template(text, template, *values):
    """Assert that `text` contains `template`, with the rounded `values` for its placeholders.

    The placeholder `{n}` is a number, `{p}` is a p-value and `{%}` is a percentage.
    """
    parts = re.split(r"(\{[np%]\})", template)
    pattern = "".join(_PLACEHOLDER_PATTERNS.get(part) or re.escape(part) for part in parts)
    match = re.search(pattern, text)
    assert match, f"{template!r} is not in {text!r}"
    for printed, value in zip(match.groups(), values, strict=True):
        assert matches_printed_value(value, printed), f"{printed} should be {value} in {match[0]!r}"
