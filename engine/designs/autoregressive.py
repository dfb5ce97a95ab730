"""Candidates i and j have correlation ρ^|i − j|."""

import math

import numpy as np

from stepaway.engine.designs.design import DataSplit, Design, DesignParameters, apply_weighted_sum
from stepaway.engine.numerics.kernel import Floats, kernel
from stepaway.engine.numerics.linalg import assign_values
from stepaway.engine.shared_data_settings import SharedDataSettings

_UNDERFLOW_THRESHOLD = 1e-200  # smaller sums are set to 0, since subnormal arithmetic is slow


class Autoregressive(Design):
    """Columns follow an AR(1) recursion, xⱼ = ρ xⱼ₋₁ + √(1 − ρ²) zⱼ. `scalars` holds ρ."""

    process = "correlated"
    structure = "autoregressive"
    has_sequential_columns = True
    data_keys = ("sigma_x", "structure", "correlation")

    def build_parameters(self, data: SharedDataSettings) -> DesignParameters:
        return DesignParameters(np.array([data.correlation]))

    @staticmethod
    @kernel
    def transform_column(
        parameters: DesignParameters, split: DataSplit, column_index: int, previous_value: float
    ) -> None:
        rho = parameters.scalars[0]
        if column_index > 0:
            apply_weighted_sum(
                split.x[column_index], math.sqrt(1 - rho * rho), split.x[column_index - 1], rho
            )

    @staticmethod
    @kernel
    def multiply_by_covariance(parameters: DesignParameters, vector: Floats, out: Floats) -> None:
        """Set `out` to Σ `vector` in linear time, by a forward and a backward recursion."""
        rho = parameters.scalars[0]
        last_index = len(vector) - 1
        forward_sum = 0.0
        backward_sum = 0.0
        assign_values(out, vector)
        for i in range(last_index):
            forward_sum = rho * (forward_sum + vector[i])
            backward_sum = rho * (backward_sum + vector[last_index - i])
            if abs(forward_sum) < _UNDERFLOW_THRESHOLD or abs(backward_sum) < _UNDERFLOW_THRESHOLD:
                forward_sum *= 0.0 if abs(forward_sum) < _UNDERFLOW_THRESHOLD else 1.0
                backward_sum *= 0.0 if abs(backward_sum) < _UNDERFLOW_THRESHOLD else 1.0
            out[i + 1] += forward_sum
            out[last_index - i - 1] += backward_sum


COMPONENTS = [Autoregressive()]
