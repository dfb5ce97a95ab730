"""The parts of a `Family` that all generalised linear models share."""

from collections.abc import Mapping

from stepaway.engine.families.family import Family
from stepaway.engine.families.glm import (  # noqa: F401 (they register the fit's operations)
    fit,
    lasso,
    likelihood_ratio,
    scoring,
    wald_bounds,
)
from stepaway.engine.families.glm.state import allocate_glm_fit
from stepaway.engine.fitting.model import Fit
from stepaway.engine.fitting.sample import Sample


class GlmFamily(Family):
    """A family fitted by IRLS. A subclass supplies its likelihood, its draws and its metrics."""

    method_keys = ("test",)

    def allocate_fit(self, sample: Sample) -> Fit:
        return allocate_glm_fit(sample, self.likelihood)

    def count_workspace_values(self, row_count: int, column_count: int) -> int:
        """Count the weighted copies of the model's columns, and the copy that undoes a trial."""
        slot_count = min(row_count, column_count)
        values_per_slot = 2 * row_count + 2 * slot_count + column_count
        return slot_count * values_per_slot + 32 * (row_count + column_count)

    def convert_loss_to_error(self, mean_loss: float) -> float:
        return mean_loss

    def compute_r_squared(
        self, deviance_gain: float, baseline_deviance: float, row_count: int
    ) -> float:
        """Return McFadden's R², `deviance_gain` / `baseline_deviance`."""
        return deviance_gain / baseline_deviance

    def is_perfect_fit(self, outcomes: Mapping[str, float], tolerance: float) -> bool:
        """Return False: an exact fit is treated as complete separation, which has no estimates."""
        return False
