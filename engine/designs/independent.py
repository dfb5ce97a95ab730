"""Candidates are independent of each other, and so are rows."""

from stepaway.engine.designs.design import DataSplit, Design, DesignParameters
from stepaway.engine.numerics.kernel import kernel


class Independent(Design):
    """Every value is an independent normal draw."""

    process = "independent"
    may_have_proxies = False

    @staticmethod
    @kernel
    def transform_column(
        parameters: DesignParameters, split: DataSplit, column_index: int, previous_value: float
    ) -> None:
        """Leave the draws unchanged."""


COMPONENTS = [Independent()]
