"""Selection by a regularized tree ensemble (Deng and Runger, 2012), followed by an unpenalised fit.

LightGBM penalises the first split on each column. Cross-validation tunes that penalty and the
number of trees jointly. The trees are stumps, since the final fit is additive too; deeper trees
overfit so early that cross-validation selects the empty model.
"""

import math
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import lightgbm

from stepaway.engine.families import Family
from stepaway.engine.fitting.response import Response
from stepaway.engine.methods.procedure import DataShape, MethodSettings, PythonSelector
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.settings import SettingError
from stepaway.engine.tuning.folds import allocate_fold_workspace, assign_folds

_TREE_COUNTS = (5, 10, 20, 35, 50)
# Multiples of the gain that the best split would have if all the columns were noise.
_FEATURE_PENALTIES = (4.0, 2.0, 1.4, 1.0, 0.7, 0.5, 0.25)
_LIGHTGBM_PARAMETERS = {
    **{"num_leaves": 2, "min_data_in_leaf": 5, "learning_rate": 0.15, "max_bin": 63},
    **{"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbosity": -1},
}


class TreeEnsemble(PythonSelector):
    """Selects the columns on which the tuned ensemble splits."""

    name = "trees"
    supports_user_data = True

    def get_effective_keys(self, method: MethodSettings, family: Family) -> set[str]:
        return {"folds"}

    def check_data_shape(self, method: MethodSettings, shape: DataShape) -> None:
        if find_spec("lightgbm") is None:
            raise SettingError("procedure", 'it needs the extra "trees": pip install ".[trees]"')
        if shape.row_count < 2 * method.folds:
            raise SettingError(
                "folds",
                f"{shape.row_count} rows are too few for {method.folds} folds; "
                "each fold needs at least 2",
            )

    def describe_settings(self, method: MethodSettings) -> str:
        return f" by {method.folds}-fold cross-validation"

    def select_columns(
        self, x: Floats, y: Floats, method: MethodSettings, family: Family, user_estimator: Any
    ) -> NDArray[Any]:
        if family.has_dispersion:
            y = (y - y.mean()) / (y.std() or 1)
        null_max_gain = 2 * math.log(x.shape[1] + 1)
        row_indices = np.arange(len(y))

        def train_ensemble(training_indices: Ints, penalty: float, tree_count: int) -> Any:
            parameters = _LIGHTGBM_PARAMETERS | {
                "objective": family.lightgbm_objective,
                "cegb_penalty_feature_coupled": [penalty * null_max_gain] * x.shape[1],
            }
            dataset = lightgbm.Dataset(x[training_indices], y[training_indices])
            return lightgbm.train(parameters, dataset, tree_count)

        folds = allocate_fold_workspace(0, Response(y), family.is_binary, False)
        if not assign_folds(folds, y, method.folds):  # too few events to stratify
            assign_folds(folds._replace(is_stratified=False), y, method.folds)
        losses = dict.fromkeys(product(_FEATURE_PENALTIES, _TREE_COUNTS), 0.0)
        for penalty, fold in product(_FEATURE_PENALTIES, range(method.folds)):
            is_held_out = folds.fold_by_row == fold
            ensemble = train_ensemble(row_indices[~is_held_out], penalty, max(_TREE_COUNTS))
            for tree_count in _TREE_COUNTS:
                scores = ensemble.predict(x[is_held_out], raw_score=True, num_iteration=tree_count)
                losses[penalty, tree_count] += family.compute_loss(scores, Response(y[is_held_out]))
        penalty, tree_count = min(losses, key=losses.__getitem__)
        gains = train_ensemble(row_indices, penalty, tree_count).feature_importance("gain")
        max_column_count = len(y) - 2 - len(method.keep)  # the most that the final fit can test
        top_columns = np.argsort(-gains, kind="stable")[:max_column_count]
        return np.isin(np.arange(len(gains)), top_columns[gains[top_columns] > 0])

    def describe_final_model(self, method: MethodSettings, size_text: str, row_count: int) -> str:
        return (
            "Trees were grown with a penalty on the first use of each candidate. "
            f"They used {size_text}, which the regression now fits."
        )


COMPONENTS = [TreeEnsemble()]
