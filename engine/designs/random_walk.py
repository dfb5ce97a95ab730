"""Each candidate is a random walk from 0, and its holdout continues from its training rows."""

from stepaway.engine.designs.design import DataSplit, Design, DesignParameters
from stepaway.engine.numerics.kernel import kernel
from stepaway.engine.numerics.linalg import compute_cumulative_sum


class RandomWalk(Design):
    """Each column is the cumulative sum of independent normal steps."""

    process = "random-walk"
    may_have_proxies = False
    has_independent_rows = False
    no_covariance_reason = "a random walk has no fixed variance"

    @staticmethod
    @kernel
    def transform_column(
        parameters: DesignParameters, split: DataSplit, column_index: int, previous_value: float
    ) -> None:
        compute_cumulative_sum(split.x[column_index], previous_value)


COMPONENTS = [RandomWalk()]
